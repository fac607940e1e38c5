//! The search: saved traces, systematic traces and random cases in; findings out.
//!
//! `schedule` decides what runs when, and `lanes` what runs side by side.
//! `screen` runs a trace and hands a suspect to `pursue`,
//! which has it confirmed (`confirm`), shrunk (`minimise`) and explained. `faults` does the same
//! for crashes, hangs and panics. `conclude` turns it all into a report.

mod clock;
mod conclude;
mod confirm;
mod coverage;
mod faults;
mod known;
mod lanes;
mod last_holder;
mod merge;
mod minimise;
mod notes;
mod pursue;
mod saved;
mod schedule;
mod screen;
mod soak;
mod target;

use std::time::Duration;

pub(crate) use saved::Store;

use crate::explain::{Place, Symbols};
use crate::meter::Detail;
use crate::random::Random;
use crate::readings::Fault;
use crate::report::{Finding, Frame, Report, Soak};
use crate::schema::Schema;
use crate::settings::Settings;
use crate::subject::{Patience, Run, Workers, interrupts};
use crate::trace::{Draws, Recipes, Systematic, Trace};
use crate::worker::{Job, Purpose};
use clock::Clock;
use coverage::Coverage;
use known::Known;
use notes::Notes;

/// A short run, and the least that each operation must get for a clean verdict.
const SCREEN_LAPS: u32 = 16;

/// The tool's own failure, which ends the search.
type Result<T> = std::result::Result<T, String>;

/// A finding, with what is needed to compare it with others and to save it.
struct Found {
    finding: Finding,
    trace: Trace,
    identity: Identity,
}

enum Identity {
    Fault(Fault),
    /// With the stack before folding, for allowances.
    Growth(Box<Place>, Vec<Frame>),
}

struct Search<'a> {
    schema: &'a Schema,
    systematic: Systematic<'a>,
    settings: &'a Settings,
    workers: Workers,
    symbols: Symbols,
    seed: u64,
    /// Give each screen, and each other run, its own draws of `any`.
    case_seeds: Random,
    draw_seeds: Random,
    clock: Clock,
    coverage: Coverage,
    notes: Notes,
    known: Known,
    found: Vec<Found>,
    /// Reasons why the outcome cannot be clean.
    doubts: Vec<String>,
    warnings: Vec<String>,
    soak: Option<Soak>,
}

/// Runs a whole check in the parent.
pub(crate) fn search(
    schema: &Schema,
    settings: &Settings,
    workers: Workers,
    subject: String,
    store: &Store,
) -> Report {
    let recipes = Recipes::new(schema);
    let seed = settings.seed.unwrap_or_else(Random::fresh_seed);
    let mut search = Search {
        schema,
        systematic: Systematic { schema, recipes: &recipes },
        settings,
        workers,
        symbols: Symbols::default(),
        seed,
        case_seeds: Random::branch(seed, 3),
        draw_seeds: Random::branch(seed, 0),
        clock: Clock::start(settings.time),
        coverage: Coverage::new(schema),
        notes: Notes::default(),
        known: Known::default(),
        found: Vec::new(),
        doubts: Vec::new(),
        warnings: Vec::new(),
        soak: None,
    };
    let result = match (&settings.replay, settings.soak) {
        (Some(text), _) => search.replay(text),
        (_, Some(limit)) => search.soak(limit),
        _ => search.explore(store),
    };
    search.conclude(subject, store, result.err())
}

impl<'a> Search<'a> {
    fn job(&self, trace: &Trace, detail: Detail) -> Job {
        let memory_limit = self.settings.memory_limit;
        Job { trace: trace.clone(), detail, memory_limit, purpose: Purpose::Readings }
    }

    fn patience(&self) -> Patience {
        Patience { call: self.settings.call_timeout, deadlock: Duration::from_millis(30) }
    }

    fn start_with(&mut self, job: &Job, seed: u64, patience: Patience) -> Result<Run<'a>> {
        if interrupts::has_come() {
            return Err("it was interrupted".into());
        }
        Run::start(&mut self.workers, job, Draws::new(self.schema, &job.trace, seed), patience)
    }

    /// Starts a trace in a fresh process, with draws that no other run has had.
    fn start(&mut self, trace: &Trace, detail: Detail) -> Result<Run<'a>> {
        let seed = self.draw_seeds.word();
        self.start_with(&self.job(trace, detail), seed, self.patience())
    }

    fn end(&mut self, run: &mut Run<'_>) {
        run.end(&mut self.workers);
    }

    fn doubt(&mut self, reason: String) {
        const MOST_SHOWN: usize = 3;
        if self.doubts.len() < MOST_SHOWN && !self.doubts.contains(&reason) {
            self.doubts.push(reason);
        }
    }

    /// A trace, to end a doubt with.
    fn quote(&self, trace: &Trace) -> String {
        trace.print(self.schema).lines().map(|line| format!("\n    {line}")).collect()
    }

    fn announce(&self, activity: &str) {
        if let Some(progress) = &self.settings.progress {
            progress(activity, self.coverage.random_cases, self.settings.cases);
        }
    }

    /// The laps at which a run is judged: the horizon and its halves, then its doubles.
    fn checkpoints(&self) -> impl Iterator<Item = u32> + use<> {
        let horizon = self.settings.laps;
        let halves = (1..u32::BITS).rev().map(move |n| horizon >> n).filter(|n| *n >= SCREEN_LAPS);
        halves.chain(std::iter::successors(Some(horizon), |laps| laps.checked_mul(2)))
    }
}

/// The lap at which to judge a run that ended before the checkpoint that it was aiming for.
fn last_whole_window(laps: u32) -> u32 {
    laps.checked_ilog2().map_or(0, |bits| 1 << bits)
}
