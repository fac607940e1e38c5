//! A close run: a fresh subject with stacks, watched until [`decide`] has a verdict.

use std::collections::BTreeSet;
use std::time::Duration;

use super::evidence::{Evidence, Examiner, Scans, scan};
use super::losses::Losses;
use super::rising::{History, Rising};
use super::scout::{Followed, Scout, growing_in, may_be_sent};
use super::{Lead, small_cache};
use crate::identity::Leak;
use crate::meter::{Detail, Stacks, process};
use crate::readings::{Cause, Fault, Limit};
use crate::search::clock::{SubjectsClock, is_time_for_timers};
use crate::search::tuning::{
    BENEFIT_WITH_A_KNOWN_CACHE, DEAREST_WITH_STACKS, FIRST_RUN, LAST_RUN, PATIENCE,
};
use crate::search::{Coverage, Findings, Lab, Result};
use crate::subject::{FOREVER, Halt, Leg, Patience, Run};
use crate::trace::{Draws, Trace};
use crate::verdict::{
    Ahead, Blocks, Decision, End, FEWEST_LAPS, Pace, Question, SCREEN_LAPS, Sight, Stage, Trend,
    bytes_to_spare, checkpoints, decide, decide_after_broken_calls, decide_without_own_growth,
    rate, whole_window,
};
use crate::worker::Timing;

pub(super) enum Verdict {
    Growing(Box<Evidence>),
    /// Nothing grew any more after these laps.
    Cleared(u32),
    /// The run was cut off too soon, after these laps, by a limit or else by time.
    Undecided(u32, Option<Limit>),
    /// With the seed of the run's draws.
    Fault(Fault, u64),
}

type Halted<T> = std::result::Result<T, Halt>;

/// What follows a checkpoint.
enum Next {
    /// The laps up to this one.
    Laps(u32),
    /// Another run, with the clock moved more gently.
    StartAgain,
    Verdict(Verdict),
}

impl From<Verdict> for Next {
    fn from(verdict: Verdict) -> Self {
        Self::Verdict(verdict)
    }
}

pub(super) struct Confirmation<'a, 'b> {
    lab: &'a Lab<'a>,
    examiner: Examiner<'a, 'b>,
    run: Run<'a>,
    lead: Lead,
    question: Question,
    /// The moment by which the run must end.
    until: Duration,
    history: History,
    clock: SubjectsClock,
    /// The last lap at which the run was judged.
    judged: u32,
    /// Whether something is being followed, so that the search's allowance does not apply.
    is_open: bool,
    /// What grew steadily at the last checkpoint before a shortened range of sizes ran out.
    before_the_last_size: Option<Rising>,
    /// What a timer on the wall clock may have lost by the horizon.
    timed_losses: Option<Losses>,
    /// The memory that the run may gain.
    room: u64,
    ahead: Ahead,
    followed: Option<Followed>,
}

impl<'a, 'b> Confirmation<'a, 'b> {
    /// Runs the trace to a verdict. If stacks seem to have broken the subject, it is run again
    /// without them, and if the moved clock has upset it, at a gentler pace.
    pub fn run(
        lab: &'a Lab<'a>,
        coverage: &mut Coverage<'_>,
        findings: &mut Findings,
        trace: &Trace,
        lead: Lead,
        leak: Option<&Leak>,
    ) -> Result<Verdict> {
        let mut has_early_stacks =
            leak.is_some() && coverage.estimate(trace, 1) < DEAREST_WITH_STACKS;
        let mut pace = Pace::USUAL;
        loop {
            let stacks = if has_early_stacks { Stacks::Early } else { Stacks::Survivors };
            let (job, seed) = (lab.job(trace, Detail { stacks, for_scan: true }), lab.new_seed());
            let factor = if lead.first_allowance.is_some() { 1 } else { PATIENCE };
            let call = lab.patience().call.saturating_mul(factor);
            let run = lab.runs.start(&job, seed, Patience { call, ..lab.patience() })?;
            let mut this =
                Confirmation::new(Examiner { lab, findings, trace, leak }, run, lead, pace);
            let verdict = match this.watch() {
                Ok(verdict) => verdict,
                Err(Halt::Fault(_)) if this.clock.step().is_some() => None,
                Err(Halt::Error(error)) => return Err(error),
                Err(Halt::Fault(fault)) => Some(Verdict::Fault(fault, seed)),
                Err(_) => Some(Verdict::Undecided(this.run.readings.laps, None)),
            };
            this.run.end();
            let Some(verdict) = verdict else {
                pace = pace.gentler(lab.horizon());
                continue;
            };
            if has_early_stacks
                && matches!(&verdict, Verdict::Fault(it, _) if it.cause == Cause::Hang)
            {
                has_early_stacks = false;
            } else {
                if leak.is_none() || matches!(verdict, Verdict::Cleared(_)) {
                    coverage.record(&this.run, trace);
                    lab.room.set(this.room);
                }
                if let Verdict::Cleared(laps) = verdict {
                    // A cheap cache is quick to follow again, and is then judged afresh in each trace.
                    if leak.is_some() || this.run.effort.own > BENEFIT_WITH_A_KNOWN_CACHE {
                        this.history.learn_bounds(
                            lab,
                            this.examiner.findings,
                            &this.run.readings,
                            laps,
                        );
                    }
                    let was_moved = this.clock.step().is_some();
                    this.examiner.findings.record_cleared(lab, &this.run, trace, was_moved);
                }
                return Ok(verdict);
            }
        }
    }

    fn new(examiner: Examiner<'a, 'b>, run: Run<'a>, lead: Lead, pace: Pace) -> Self {
        let Examiner { lab, leak, .. } = examiner;
        let stage = match (leak, examiner.findings.was_misled()) {
            (Some(_), _) => Stage::Last,
            (None, true) => Stage::Wary,
            (None, false) => Stage::First,
        };
        // What is held, and level at the horizon, is bounded. A rare loss may not have begun by then.
        let (horizon, is_lost) = (lab.horizon(), leak.is_some_and(|leak| leak.is_lost));
        let seen_at = if is_lost { lead.seen_at } else { lead.seen_at.min(horizon) };
        Self {
            lab,
            examiner,
            run,
            lead,
            question: Question { stage, horizon, seen_at, wanted: lead.laps },
            until: lab.timer.after(if leak.is_some() { LAST_RUN } else { FIRST_RUN }),
            history: History::default(),
            clock: SubjectsClock::new(pace, horizon),
            judged: 0,
            is_open: lead.seen_at > 0,
            before_the_last_size: None,
            timed_losses: None,
            room: lab.room.get(),
            ahead: Ahead::Unseen,
            followed: None,
        }
    }

    /// `None` if the moved clock has upset the subject, so that the run shows nothing.
    fn watch(&mut self) -> Halted<Option<Verdict>> {
        let horizon = self.lab.horizon();
        // A very slow subject may get no further than the fewest laps that can show a trend.
        let early = Some(FEWEST_LAPS.min(horizon)).filter(|laps| self.lead.seen_at <= *laps);
        let mut to = early.or(checkpoints(horizon).next()).unwrap_or(horizon);
        loop {
            match self.run_to(to)? {
                Next::Laps(next) => to = next,
                Next::StartAgain => return Ok(None),
                Next::Verdict(verdict) => return Ok(Some(verdict)),
            }
        }
    }

    /// Runs the laps up to a checkpoint, or as many as it can, and has the run judged there.
    fn run_to(&mut self, to: u32) -> Halted<Next> {
        let (earlier_own_time, limit) = (self.run.effort.own, self.room);
        let end = match self.run.advance(self.leg(to)).err() {
            None => None,
            Some(Halt::Spent) => Some(End::Allowance),
            Some(Halt::Cut) => Some(End::Time),
            Some(Halt::Limit(Limit::Memory))
                if let Some(bytes) = bytes_to_spare(&self.run.readings, limit) =>
            {
                if !self.spare(bytes) {
                    return Ok(self.undecided(Some(Limit::Memory)).into());
                } else if self.run.readings.laps < to {
                    return Ok(Next::Laps(to));
                }
                None
            }
            Some(Halt::Limit(limit)) => Some(End::Limit(limit)),
            Some(other) => return Err(other),
        };
        if self.clock.has_broken_calls(&self.run) {
            let laps = self.clock.levelled_off_at;
            return Ok(match (decide_after_broken_calls(&self.question, laps.is_some()), laps) {
                (Decision::Clear, Some(laps)) => Verdict::Cleared(laps).into(),
                _ => Next::StartAgain,
            });
        }
        self.judged =
            if end.is_some() { whole_window(self.run.readings.laps).max(self.judged) } else { to };
        let (Examiner { findings, leak, .. }, at) = (&self.examiner, (self.judged, end.is_some()));
        let rising = self.history.rising(self.lab, findings, &mut self.run, *leak, at)?;
        let sight = self.sight(&rising, earlier_own_time, end);
        self.obey(to, rising, sight)
    }

    /// Does what [`decide`] says at one checkpoint. `to` is the lap that the run was aiming for.
    fn obey(&mut self, to: u32, rising: Rising, mut sight: Sight) -> Halted<Next> {
        let (mut decision, mut scans) = (decide(&self.question, &sight), None);
        if decision == Decision::Scan {
            sight.blocks = Some(match sight.trend {
                Trend::Steady => {
                    let scans = scans.insert(scan(&mut self.run, &rising)?);
                    let own = self.examiner.own_groups(&self.run.readings, &rising, scans);
                    if own.iter().any(|group| group.is_lost) { Blocks::Lost } else { Blocks::Held }
                }
                _ => Losses::scan(&mut self.run, &rising.late)?.blocks(),
            });
            decision = decide(&self.question, &sight);
        }
        if decision == Decision::Scout {
            self.send_a_scout(&rising, &mut sight)?;
            decision = decide(&self.question, &sight);
        }
        self.is_open = sight.laps < self.lead.seen_at
            || sight.is_eventful()
            || matches!(decision, Decision::Resume | Decision::MoreRoom);
        self.tend_clock(&rising, sight.trend);
        Ok(match decision {
            Decision::GoOn(next) => {
                self.remember(rising, sight.trend, next)?;
                Next::Laps(next)
            }
            Decision::Resume => Next::Laps(to),
            Decision::MoreRoom => {
                let whole = self.lab.memory_limit.whole;
                self.go_beyond_the_limit(self.run.spared + whole - self.room);
                self.room = whole;
                Next::Laps(to)
            }
            Decision::StartAgain => Next::StartAgain,
            Decision::Clear | Decision::Scan | Decision::Scout => {
                Verdict::Cleared(sight.laps).into()
            }
            Decision::Undecided => self.undecided(sight.limit()).into(),
            Decision::SuspectLateBlocks | Decision::SuspectWallClock => {
                self.suspect_losses(rising, decision)?.into()
            }
            Decision::SuspectSizes => {
                let rising = self.grown_until_the_last_size().unwrap_or(rising);
                let scans = scan(&mut self.run, &rising)?;
                self.report(&rising, scans, decision, None)?.into()
            }
            Decision::Suspect | Decision::SuspectMemory | Decision::Lost | Decision::Finding => {
                let scans = scans.map_or_else(|| scan(&mut self.run, &rising), Ok)?;
                if !self.examiner.own_groups(&self.run.readings, &rising, &scans).is_empty() {
                    return Ok(self.report(&rising, scans, decision, sight.limit())?.into());
                }
                match decide_without_own_growth(&self.question, &sight) {
                    Decision::GoOn(next) => Next::Laps(next),
                    _ => Verdict::Cleared(sight.laps).into(),
                }
            }
        })
    }

    /// Before a run goes on to lap `next`, keeps what the laps until then could hide.
    fn remember(&mut self, rising: Rising, trend: Trend, next: u32) -> Halted<()> {
        let horizon = self.lab.horizon();
        if rising.laps == horizon && trend != Trend::Steady {
            self.timed_losses = self.losses_by_the_wall_clock(&rising)?;
        }
        let is_cut = rising.laps < horizon && self.run.draws.are_cut_short_by(next);
        if trend == Trend::Steady && is_cut && !self.stays_small(&rising) {
            self.before_the_last_size = Some(rising);
        }
        Ok(())
    }

    fn grown_until_the_last_size(&self) -> Option<Rising> {
        self.before_the_last_size.clone()?.that_stayed(&self.run.readings)
    }

    /// Whether it would be a small cache, if it went on at this rate for every size there is.
    fn stays_small(&self, rising: &Rising) -> bool {
        let sites: BTreeSet<u32> = rising.open.iter().flat_map(|it| &it.sites).copied().collect();
        let per_lap = rate(&self.run.readings.sum(&Vec::from_iter(sites)), rising.laps).amount;
        small_cache::stays_small(self.lab, self.examiner.findings, &self.run.draws, per_lap)
    }

    /// Lets the run go on beyond these bytes, if the machine has room for that.
    fn spare(&mut self, bytes: u64) -> bool {
        self.go_beyond_the_limit(bytes + (self.room - self.lab.room.get()));
        let needed = bytes.saturating_add(self.room);
        process::available_memory().is_some_and(|memory| needed < memory / 2)
    }

    /// For a run that its limit on memory has stopped: raises the limit of its job by these bytes.
    fn go_beyond_the_limit(&mut self, bytes: u64) {
        self.run.spared = bytes;
        // The values of the laps that it did not get to are drawn again.
        self.run.draws = Draws::new(self.lab.schema, self.examiner.trace, self.run.seed);
        self.run.draws.next_laps(self.run.readings.laps);
    }

    fn send_a_scout(&mut self, rising: &Rising, sight: &mut Sight) -> Halted<()> {
        let scout = Scout {
            trace: self.examiner.trace,
            seen_for: rising.laps,
            growing: growing_in(&self.run, rising),
            clock: self.clock.course(),
            until: self.until,
        };
        (self.ahead, self.followed) = scout.send(self.lab).map_err(Halt::Error)?;
        sight.ahead = self.ahead;
        if let Some(limit) = self.followed.as_ref().and_then(|it| it.limit) {
            self.room = self.lab.memory_limit.whole;
            (sight.end, sight.room) =
                (Some(End::Limit(limit)), self.lab.memory_limit.beyond(self.room));
        }
        Ok(())
    }

    /// Tells the clock what a checkpoint showed, and starts to move it once there is a reason.
    fn tend_clock(&mut self, rising: &Rising, trend: Trend) {
        self.clock.observe(trend, rising.laps);
        let Lead { laps: wanted, allowance, is_timed, .. } = self.lead;
        if trend != Trend::Level
            || is_timed
            || is_time_for_timers(&self.run, self.lab.horizon(), wanted, allowance)
        {
            self.clock.start_moving(&self.run, &rising.open);
        }
    }

    /// What a timer on the wall clock may have lost by the horizon. That clock is moved no further,
    /// so it proves nothing if the losses stop there.
    fn losses_by_the_wall_clock(&mut self, rising: &Rising) -> Halted<Option<Losses>> {
        if self.clock.step().is_none() || !self.run.uses_wall_clock {
            return Ok(None);
        }
        // One lost block is no pattern, unless an earlier run has shown the pattern.
        let fewest = if self.examiner.leak.is_some_and(|leak| leak.is_lost) { 1 } else { 2 };
        Ok(Some(Losses::scan(&mut self.run, &rising.late)?).filter(|it| it.count() >= fewest))
    }

    fn leg(&self, to: u32) -> Leg {
        let Self { is_open, until, .. } = *self;
        let allowance = match self.lead.first_allowance {
            _ if is_open => FOREVER,
            Some(first) if self.run.readings.laps < SCREEN_LAPS => first,
            _ => self.lead.allowance,
        };
        Leg { to, allowance, until, timing: Timing { step: self.clock.step(), is_paced: is_open } }
    }

    fn sight(&self, rising: &Rising, earlier_own_time: Duration, end: Option<End>) -> Sight {
        let (laps, draws) = (rising.laps, &self.run.draws);
        let trend = rising.open.iter().map(|rise| rise.trend).max().unwrap_or(Trend::Level);
        // PERF: finding out whether values will run out can take as long as drawing them.
        let may_double =
            self.examiner.leak.is_some() && trend == Trend::Steady && laps >= self.lab.horizon();
        Sight {
            laps,
            own_time: self.run.effort.own,
            earlier_own_time,
            end,
            trend,
            is_fading: rising.is_fading,
            has_late_blocks: !rising.late.is_empty(),
            has_new_values: !(may_double && draws.run_out_by(laps.saturating_mul(2))),
            can_double: self.lab.timer.now() + self.run.effort.wall <= self.until,
            blocks: None,
            vanished_since: self.clock.vanished_since(&self.run, laps),
            grew_until_the_last_size: self.grown_until_the_last_size().is_some(),
            lost_by_the_wall_clock: self.timed_losses.is_some(),
            room: self.lab.memory_limit.beyond(self.room),
            ahead: match self.ahead {
                Ahead::Unseen if !may_be_sent(&self.run, rising) => Ahead::Unknown,
                ahead => ahead,
            },
        }
    }

    fn undecided(&self, limit: Option<Limit>) -> Verdict {
        Verdict::Undecided(self.run.readings.laps, limit)
    }

    /// For a run that could not be followed until its losses were steady, or over. They are a
    /// suspect, however few they are.
    fn suspect_losses(&mut self, rising: Rising, decision: Decision) -> Halted<Verdict> {
        let (losses, limit) = match self.timed_losses.take() {
            Some(losses) if decision == Decision::SuspectWallClock => {
                (losses, Some(Limit::WallClock))
            }
            _ => (Losses::scan(&mut self.run, &rising.late)?, None),
        };
        let undecided = self.undecided(limit);
        let Some((rising, scans)) = losses.into_growth(&self.run, rising) else {
            return Ok(undecided);
        };
        Ok(match self.report(&rising, scans, decision, limit)? {
            Verdict::Cleared(_) => undecided,
            suspect => suspect,
        })
    }

    fn report(
        &mut self,
        rising: &Rising,
        scans: Scans,
        decision: Decision,
        limit: Option<Limit>,
    ) -> Halted<Verdict> {
        let run = (&mut self.run, &self.clock);
        let evidence = self.examiner.gather(run, (rising, scans), decision, limit)?;
        let (room, followed) = (self.room, self.followed.take());
        let evidence = evidence.map(|it| Box::new(Evidence { room, followed, ..it }));
        Ok(evidence.map_or(Verdict::Cleared(rising.laps), Verdict::Growing))
    }
}
