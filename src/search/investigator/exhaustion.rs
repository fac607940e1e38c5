//! Takes a dry spell to a finding of the kind `exhausted`, or to the reason why it is none.
//!
//! A call can also stop working because of its values, because a container is simply full, or
//! because of time, as with a lease or a rate limit. Each of those is ruled out by a run of its own.

use std::time::Duration;

use super::minimise::Shrunk;
use super::{Investigator, explain};
use crate::meter::Detail;
use crate::readings::{ClockStep, Span};
use crate::render::count;
use crate::search::spells::{Reason, Spell, record};
use crate::search::tuning::{FAULT_AGAIN, REAL_WAIT, SHRINKING, WAITS_FOR_RENEWAL};
use crate::search::{Lab, Result};
use crate::subject::{Halt, Leg, Run};
use crate::trace::{Draws, Trace, shrink};
use crate::verdict::{FEWEST_LAPS, Record, SCREEN_LAPS};
use crate::worker::{Job, Purpose, Timing};

/// Why a spell could not be followed to its end.
enum Broken {
    OutOfTime,
    Error(String),
}

type Followed<T> = std::result::Result<T, Broken>;

/// Runs traces for the sake of one operation.
#[derive(Clone, Copy)]
struct Probe<'a> {
    lab: &'a Lab<'a>,
    operation: usize,
    until: Duration,
}

impl<'a> Probe<'a> {
    fn with_share(self, share: f64) -> Self {
        Self { until: self.lab.step_ends(share), ..self }
    }

    fn start(self, trace: &Trace, seed: u64) -> Followed<Run<'a>> {
        let job = Job { purpose: Purpose::Errors, ..self.lab.job(trace, Detail::PLAIN) };
        self.lab.runs.start(&job, seed, self.lab.patience()).map_err(Broken::Error)
    }

    /// Returns whether the run can go on. A fault or a limit is for other runs to report.
    fn advance(self, run: &mut Run<'_>, to: u32, step: Option<Span>) -> Followed<bool> {
        let step = step.map(|per_lap| ClockStep { per_lap, gentleness: 1 });
        let timing = Timing { step, is_paced: false };
        match run.advance(Leg { timing, ..Leg::to(to).until(self.until) }) {
            Ok(()) => Ok(true),
            Err(Halt::Error(error)) => Err(Broken::Error(error)),
            Err(Halt::Cut) => Err(Broken::OutOfTime),
            Err(_) => Ok(false),
        }
    }

    /// Runs on until the operation is dry, or still works at lap `laps`.
    fn watch(self, run: &mut Run<'_>, laps: u32) -> Followed<Record> {
        loop {
            let (done, so_far) = (run.readings.laps, record(run, self.operation));
            let to = match so_far.looks_dry() && so_far.last_good_lap <= laps {
                true => so_far.laps_to_be_sure(),
                false => done.saturating_mul(2).max(SCREEN_LAPS).min(laps),
            };
            if so_far.is_dry() || to <= done || !self.advance(run, to, None)? {
                return Ok(record(run, self.operation));
            }
        }
    }

    fn record(self, trace: &Trace, seed: u64, laps: u32) -> Followed<Record> {
        self.watch(&mut self.start(trace, seed)?, laps)
    }

    /// `trace`, with a call of `helper` in each lap if there is one.
    fn helped(self, trace: &Trace, helper: Option<usize>) -> Trace {
        let longer = |helper| self.lab.systematic().tended_by(trace, self.operation, helper);
        helper.map_or_else(|| trace.clone(), longer)
    }

    /// The smallest trace that runs dry, also with the call of `helper` that it then has.
    fn minimise(self, spell: &Spell, helper: Option<usize>) -> Followed<(Shrunk, Record)> {
        self.lab.announce("shrinking");
        // A candidate with fewer calls in a lap may need more laps.
        let laps = spell.record.last_good_lap.saturating_mul(spell.trace.lap().len() as u32 * 2);
        let laps = laps.min(self.lab.horizon().max(spell.record.laps_to_be_sure()));
        let (mut shown, mut broken) = (spell.record, None);
        let minimal = shrink(self.lab.schema, spell.trace.clone(), &mut |candidate| {
            if broken.is_some() || !candidate.lap_calls().any(|it| it.operation == self.operation) {
                return false;
            }
            let record = self.record(&self.helped(candidate, helper), spell.seed, laps);
            let dry = record.map_err(|why| broken = Some(why)).ok().filter(|it| it.is_dry());
            dry.map(|dry| shown = dry).is_some()
        });
        match broken {
            Some(error @ Broken::Error(_)) => Err(error),
            _ => Ok((
                Shrunk { trace: self.helped(&minimal, helper), was_cut: broken.is_some() },
                shown,
            )),
        }
    }

    /// Whether `any` stopped it: by coming back to values that work only once, or with one value
    /// that spoils the handle.
    fn is_down_to_values(self, trace: &Trace, seed: u64, dry: Record) -> Followed<bool> {
        if Draws::new(self.lab.schema, trace, seed).run_out_by(dry.laps_to_be_sure()) {
            return Ok(true);
        }
        for lap in [dry.last_good_lap, dry.last_good_lap + 1] {
            let fixed = trace.as_in_lap(self.lab.schema, seed, lap);
            if fixed != *trace && self.record(&fixed, seed, SCREEN_LAPS)?.last_good_lap < 2 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The operations that keep it working when they are added to the loop.
    fn makers_of_room(self, trace: &Trace, seed: u64, dry: Record) -> Followed<Vec<usize>> {
        let mut makers = Vec::new();
        for other in self.lab.systematic().recipes.callable().filter(|it| *it != self.operation) {
            let longer = self.helped(trace, Some(other));
            if self.record(&longer, seed, dry.laps_to_be_sure())?.outlasts(dry) {
                makers.push(other);
            }
        }
        Ok(makers)
    }

    /// Runs the trace in two fresh processes, with other draws and at different speeds.
    fn last_word(self, trace: &Trace, expected: Record) -> Followed<Word> {
        let (lab, laps) = (self.lab, expected.laps_to_be_sure().saturating_mul(2));
        let (began, mut run) = (lab.timer.now(), self.start(trace, lab.new_seed())?);
        let first = self.watch(&mut run, laps)?;
        let took = lab.timer.now() - began;
        if !first.is_dry() {
            return Ok(Word::NotAgain);
        }
        let error = run.tallies[self.operation].error.clone();
        if self.is_renewed(&mut run)? {
            return Ok(Word::Timed);
        }

        // A lease that ran out in the first run is over by the third lap of this one.
        run = self.start(trace, lab.new_seed())?;
        self.advance(&mut run, 1, None)?;
        lab.timer.sleep(took.min(REAL_WAIT));
        self.advance(&mut run, 2, Some(Span { monotonic: took, wall: took }))?;
        let second = self.watch(&mut run, laps)?;
        Ok(match second.is_dry() && second.agrees_with(first) {
            true => Word::Exhausted { lap: first.last_good_lap + 1, error },
            false if second.last_good_lap < first.last_good_lap => Word::Timed,
            false => Word::NotAgain,
        })
    }

    /// Whether a dry operation works again after some time, or after many more calls.
    fn is_renewed(self, run: &mut Run<'_>) -> Followed<bool> {
        let before = record(run, self.operation).last_good_lap;
        let works = |run: &Run<'_>| record(run, self.operation).last_good_lap > before;
        self.lab.timer.sleep(REAL_WAIT);
        for step in [None].into_iter().chain(WAITS_FOR_RENEWAL.map(Some)) {
            if !self.advance(run, run.readings.laps + FEWEST_LAPS, step)? || works(run) {
                return Ok(works(run));
            }
        }
        // It has failed for long enough already, so these laps get only what time there is.
        let horizon = self.lab.horizon().max(run.readings.laps);
        match self.with_share(SHRINKING).advance(run, horizon, None) {
            Err(error @ Broken::Error(_)) => Err(error),
            _ => Ok(works(run)),
        }
    }
}

/// What the last two runs showed.
enum Word {
    /// With the first lap of its failures.
    Exhausted {
        lap: u32,
        error: Option<String>,
    },
    Timed,
    NotAgain,
}

impl Investigator<'_, '_> {
    /// Follows the dry spells of the runs so far.
    pub fn follow_spells(&mut self) -> Result<()> {
        for spell in self.coverage.take_spells() {
            match self.follow_spell(&spell) {
                Ok(()) => {}
                Err(Broken::Error(error)) => return Err(error),
                Err(Broken::OutOfTime) => {
                    self.findings.spell_was_explained(spell.operation, Reason::Settled);
                    self.findings.doubt(format!(
                        "{}, and time ran out before that was explained; raise `time`{}",
                        self.describe(&spell),
                        self.lab.quote(&spell.trace)
                    ));
                }
            }
        }
        Ok(())
    }

    fn describe(&self, spell: &Spell) -> String {
        let name = &self.lab.schema.operations[spell.operation].name;
        format!("`{name}` stopped working after {}", count(spell.record.last_good_lap, "lap"))
    }

    fn probe(&self, spell: &Spell) -> Probe<'_> {
        Probe { lab: self.lab, operation: spell.operation, until: self.lab.step_ends(FAULT_AGAIN) }
    }

    fn follow_spell(&mut self, spell: &Spell) -> Followed<()> {
        let Spell { trace, seed, record, .. } = spell;
        match self.findings.reason_for_spells(spell.operation).cloned() {
            None => self.follow_trace(spell, trace.clone(), None),
            Some(Reason::Settled) => Ok(()),
            Some(Reason::Values) => {
                let fixed = trace.as_in_lap(self.lab.schema, *seed, record.last_good_lap);
                self.follow_trace(spell, fixed, None)
            }
            // It is exhausted only if it runs dry in spite of a call that makes room.
            Some(Reason::Full(makers)) => {
                let is_called = |maker: &usize| trace.lap_calls().any(|it| it.operation == *maker);
                let has_one = makers.iter().any(is_called);
                let mut helpers = makers.iter().filter(|it| !has_one || is_called(it));
                helpers.try_for_each(|it| self.follow_trace(spell, trace.clone(), Some(*it)))
            }
        }
    }

    fn follow_trace(&mut self, spell: &Spell, trace: Trace, helper: Option<usize>) -> Followed<()> {
        if matches!(self.findings.reason_for_spells(spell.operation), Some(Reason::Settled)) {
            return Ok(());
        }
        self.lab.announce("following an operation that stopped working");
        let (probe, seed) = (self.probe(spell), spell.seed);
        let laps = spell.laps.max(spell.record.laps_to_be_sure());
        let record = probe.record(&probe.helped(&trace, helper), seed, laps)?;
        if !record.is_dry() {
            return Ok(());
        }
        let (shrunk, dry) =
            probe.with_share(SHRINKING).minimise(&Spell { trace, record, ..*spell }, helper)?;
        let (probe, operation) = (probe.with_share(FAULT_AGAIN), spell.operation);
        if probe.is_down_to_values(&shrunk.trace, seed, dry)? {
            if helper.is_none() {
                self.findings.spell_was_explained(operation, Reason::Values);
            }
            return Ok(());
        }
        if helper.is_none()
            && let makers @ [_, ..] = &probe.makers_of_room(&shrunk.trace, seed, dry)?[..]
        {
            let names: Vec<_> =
                makers.iter().map(|it| &*self.lab.schema.operations[*it].name).collect();
            self.findings.warn(format!(
                "{}, but not with `{}` in the loop; so it is taken to be simply full, which is no finding",
                self.describe(spell),
                names.join("` or `")
            ));
            self.findings.spell_was_explained(operation, Reason::Full(makers.to_vec()));
            return self.follow_spell(spell);
        }
        match probe.with_share(FAULT_AGAIN).last_word(&shrunk.trace, dry)? {
            Word::NotAgain => return Ok(()),
            Word::Timed => self.findings.warn(format!(
                "{}, but only for a time, or only once time had passed, as with a rate limit or a \
                 lease; that is no finding",
                self.describe(spell)
            )),
            Word::Exhausted { lap, error } => {
                let found = explain::exhaustion(self.lab, spell, shrunk, lap, error);
                if !self.findings.has_the_same_pool(&found) {
                    self.report(found);
                }
            }
        }
        self.findings.spell_was_explained(operation, Reason::Settled);
        Ok(())
    }
}
