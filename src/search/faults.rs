//! From a crash, a hang or a panic to a finding.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::{Found, Identity, Result, SCREEN_LAPS, Search};
use crate::meter::Detail;
use crate::readings::Actor;
use crate::readings::{Cause, Fault};
use crate::report::{Finding, Kind};
use crate::subject::{Halt, Patience};
use crate::trace::{Input, Trace, shrink};
use crate::worker::{Job, Purpose};

/// A race does not strike every time.
const TRIES: usize = 5;
/// Once a hang is certain, a call counts as hanging after this many times the slowest good one.
const HASTY_FACTOR: u32 = 20;
const HASTY_LEAST: Duration = Duration::from_millis(200);
const SURE_DEADLOCK: Duration = Duration::from_secs(1);

/// A corrupted heap is noticed in whichever call comes next, so only a hang is tied to its call.
fn is_same(a: &Fault, b: &Fault) -> bool {
    a.cause == b.cause && (a.cause != Cause::Hang || a.actor == b.actor)
}

/// Each constant, with its operation and its place among that one's inputs.
fn constants(trace: &Trace) -> HashSet<(usize, usize, &Input)> {
    let inputs = trace.calls().flat_map(|call| {
        call.inputs.iter().enumerate().map(|(index, input)| (call.operation, index, input))
    });
    inputs.filter(|(.., input)| matches!(input, Input::Value(_))).collect()
}

impl Search<'_> {
    pub(super) fn pursue_fault(&mut self, trace: &Trace, fault: Fault, seed: u64) -> Result<()> {
        if self.is_known_fault(trace, &fault) {
            return Ok(());
        }
        let (started, findings) = (Instant::now(), self.found.len());
        let result = self.shrink_fault(trace, fault, seed);
        if self.found.len() > findings {
            self.clock.excuse(started.elapsed(), false);
        }
        result
    }

    fn shrink_fault(&mut self, trace: &Trace, fault: Fault, seed: u64) -> Result<()> {
        self.announce("shrinking");
        // A candidate with fewer calls in a lap may need more laps.
        let laps = fault.lap.saturating_mul(trace.lap().len() as u32).saturating_mul(2);
        let laps = laps.min(self.settings.laps.max(fault.lap)).max(SCREEN_LAPS);
        let (deadline, hasty, mut error) = (self.clock.shrink_deadline(), self.hasty(), None);
        let schema = self.schema;
        let mut still_fails = |candidate: &Trace| {
            if error.is_some() || Instant::now() > deadline {
                return false;
            }
            let repeated = self.repeat(candidate, &fault, (seed, laps), hasty, deadline);
            repeated.map_err(|why| error = Some(why)).is_ok_and(|fault| fault.is_some())
        };
        // A rare value is lost when the draws change, and no search among constants would find it.
        let fixed = Some(trace.as_in_lap(schema, seed, fault.lap))
            .filter(|it| it != trace && still_fails(it));
        let start = fixed.unwrap_or_else(|| trace.clone());
        // In haste, an argument can shrink from one that hangs to one that is only slow.
        let mut with_same_values = start.clone();
        let minimal = shrink(schema, start.clone(), &mut |candidate| {
            let fails = still_fails(candidate);
            if fails && constants(candidate).is_subset(&constants(&start)) {
                with_same_values = candidate.clone();
            }
            fails
        });
        error.map_or(Ok(()), Err)?;

        let mut candidates = vec![&minimal, &with_same_values, trace];
        candidates.dedup();
        let sure = Patience { call: self.settings.call_timeout, deadlock: SURE_DEADLOCK };
        for shown in candidates {
            let deadline = self.clock.shrink_deadline();
            for _ in (0..TRIES).take_while(|_| Instant::now() < deadline) {
                if let Some(held) = self.repeat(shown, &fault, (seed, laps), sure, deadline)? {
                    if !self.is_known_fault(shown, &held) {
                        self.record_fault(trace, shown, held);
                    }
                    return Ok(());
                }
            }
        }
        let text = self.quote(trace);
        let (place, what) = (self.place_of(&fault), fault.message.replace('\n', ": "));
        let advice = match fault.cause {
            Cause::Hang => " with the meter off; if the call is only slow, raise `call_timeout`",
            _ => "",
        };
        self.doubt(format!("{place}, {what}, but not again in a fresh process{advice}{text}"));
        Ok(())
    }

    /// After one hang the search need not sit out the whole limit for each case that has it too.
    pub(super) fn patience_in_search(&self) -> Patience {
        let has_hang = self.found.iter().any(|found| found.finding.kind == Kind::Hang);
        if has_hang { self.hasty() } else { self.patience() }
    }

    fn hasty(&self) -> Patience {
        let call = (self.coverage.slowest_call * HASTY_FACTOR).max(HASTY_LEAST);
        Patience { call: call.min(self.settings.call_timeout), ..self.patience() }
    }

    fn is_known_fault(&self, trace: &Trace, fault: &Fault) -> bool {
        self.found.iter().any(|found| {
            let Identity::Fault(known) = &found.identity else { return false };
            let has_its_calls =
                found.trace.calls().all(|call| trace.calls_operation(call.operation));
            match known.cause {
                // The calls that crash may have corrupted the process, and then anything can happen.
                Cause::Crash => {
                    has_its_calls || is_same(known, fault) && known.actor == fault.actor
                }
                Cause::Hang | Cause::Panic(_) => is_same(known, fault),
            }
        })
    }

    fn repeat(
        &mut self,
        trace: &Trace,
        fault: &Fault,
        (seed, laps): (u64, u32),
        patience: Patience,
        deadline: Instant,
    ) -> Result<Option<Fault>> {
        // The meter can make a call that holds tens of millions of blocks ten times as slow.
        let purpose = if fault.cause == Cause::Hang { Purpose::Timing } else { Purpose::Readings };
        let job = Job { purpose, ..self.job(trace, Detail::PLAIN) };
        let mut run = self.start_with(&job, seed, patience)?;
        let ran = match run.advance(laps, false, deadline) {
            Ok(()) | Err(Halt::Limit(_)) => run.teardown(),
            halted => halted,
        };
        self.end(&mut run);
        match ran {
            Err(Halt::Error(error)) => Err(error),
            Err(Halt::Fault(again)) if is_same(fault, &again) => Ok(Some(again)),
            _ => Ok(None),
        }
    }

    fn place_of(&self, fault: &Fault) -> String {
        match fault.actor.map(|actor| (actor, self.schema.actor_name(actor))) {
            Some((_, Some(name))) => format!("in {name}"),
            Some((Actor::Background, _)) => "as a lap's thread ended".into(),
            _ => "between calls".into(),
        }
    }

    fn record_fault(&mut self, original: &Trace, trace: &Trace, fault: Fault) {
        let kind = match fault.cause {
            Cause::Crash => Kind::Crash,
            Cause::Hang => Kind::Hang,
            Cause::Panic(_) => Kind::Panic,
        };
        let message = Some(format!("{}, {}", self.place_of(&fault), fault.message));
        let finding = Finding { message, ..self.finding(kind, original, trace) };
        self.found.push(Found { finding, trace: trace.clone(), identity: Identity::Fault(fault) });
    }
}
