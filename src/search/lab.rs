//! What every part of the search works with: the subject, the settings, seeds and symbols.

use std::cell::{Cell, RefCell, RefMut};
use std::time::Duration;

use super::Result;
use super::tuning::{LIKELY_DEADLOCK, LONGEST_STEP};
use crate::explain::Symbols;
use crate::meter::{Detail, process};
use crate::plan::{Goal, News, Plan};
use crate::random::Random;
use crate::readings::Limit;
use crate::render::bytes;
use crate::schema::Schema;
use crate::settings::Settings;
use crate::subject::{Patience, Run, Runs, Timer};
use crate::trace::{Recipes, Systematic, Trace};
use crate::verdict::MemoryLimit;
use crate::worker::{Job, Purpose};

pub(super) struct Lab<'a> {
    pub schema: &'a Schema,
    pub settings: &'a Settings,
    pub plan: &'a Plan,
    pub runs: &'a Runs<'a>,
    pub timer: &'a Timer<'a>,
    pub seed: u64,
    recipes: Recipes,
    /// Gives each run of an investigation its own draws of `any`.
    draw_seeds: RefCell<Random>,
    symbols: RefCell<Symbols>,
    /// How long a call may take. It is lowered once a hang has been found, so that the search need
    /// not sit out the whole limit for each case that has it too.
    pub call_limit: Cell<Duration>,
    pub memory_limit: MemoryLimit,
    /// The part of it that a run starts with. It is raised once the subject has shown that it needs
    /// more.
    pub room: Cell<u64>,
    /// What the survey saw kept for the largest shapes. That is no growth.
    pub arena_bytes: Cell<u64>,
    /// For the progress bar.
    pub random_cases: Cell<u32>,
}

impl<'a> Lab<'a> {
    pub fn new(runs: &'a Runs<'a>, settings: &'a Settings, plan: &'a Plan) -> Self {
        let seed = settings.seed.unwrap_or_else(Random::fresh_seed);
        let memory_limit = MemoryLimit::new(settings.memory_limit, process::available_memory());
        Self {
            schema: runs.schema,
            settings,
            plan,
            runs,
            timer: &runs.timer,
            seed,
            recipes: Recipes::new(runs.schema),
            draw_seeds: RefCell::new(Random::branch(seed, 0)),
            symbols: RefCell::new(Symbols::new(runs.closed_libraries())),
            call_limit: Cell::new(settings.call_timeout),
            memory_limit,
            room: Cell::new(memory_limit.first),
            arena_bytes: Cell::new(0),
            random_cases: Cell::new(0),
        }
    }

    pub fn systematic(&self) -> Systematic<'_> {
        Systematic { schema: self.schema, recipes: &self.recipes }
    }

    pub fn horizon(&self) -> u32 {
        self.settings.laps
    }

    pub fn main_operation(&self) -> Option<usize> {
        let name = self.plan.main_operation?;
        self.schema.operations.iter().position(|operation| operation.name == name)
    }

    pub fn is_replay(&self) -> bool {
        matches!(self.plan.goal, Goal::Replay(_))
    }

    pub fn symbols(&self) -> RefMut<'_, Symbols> {
        let mut symbols = self.symbols.borrow_mut();
        symbols.host = self.runs.ready().host.map(Into::into);
        symbols
    }

    pub fn job(&self, trace: &Trace, detail: Detail) -> Job {
        let memory_limit = self.room.get().saturating_add(self.arena_bytes.get());
        Job {
            trace: trace.clone(),
            detail,
            memory_limit,
            purpose: Purpose::Readings,
            variant: None,
        }
    }

    pub fn job_with_all_the_room(&self, trace: &Trace, detail: Detail) -> Job {
        let memory_limit = self.memory_limit.whole.saturating_add(self.arena_bytes.get());
        Job { memory_limit, ..self.job(trace, detail) }
    }

    pub fn patience(&self) -> Patience {
        Patience { call: self.call_limit.get(), deadlock: LIKELY_DEADLOCK }
    }

    /// A seed for draws that no other run has had.
    pub fn new_seed(&self) -> u64 {
        self.draw_seeds.borrow_mut().word()
    }

    /// Starts a trace in a fresh subject, with new draws.
    pub fn start(&self, trace: &Trace, detail: Detail) -> Result<Run<'a>> {
        self.runs.start(&self.job(trace, detail), self.new_seed(), self.patience())
    }

    /// The moment by which a step of an investigation must end. It gets `share` of the time left
    /// until the deadline, up to a limit.
    pub fn step_ends(&self, share: f64) -> Duration {
        let most = self.settings.search_time().max(LONGEST_STEP);
        self.timer.after(share).min(self.timer.now().saturating_add(most))
    }

    pub fn announce(&self, activity: &str) {
        let steps = (self.random_cases.get(), self.settings.cases);
        self.plan.tell(News::Doing { activity, steps });
    }

    /// A trace, indented to end a message.
    pub fn quote(&self, trace: &Trace) -> String {
        trace.print(self.schema).lines().map(|line| format!("\n    {line}")).collect()
    }

    /// `room` is the memory that the run had.
    pub fn describe_limit(&self, limit: Limit, room: u64) -> String {
        match limit {
            _ if limit.is_on_memory() => format!("the memory limit of {}", bytes(room as f64)),
            other => format!("the limit on {}", other.subject()),
        }
    }
}
