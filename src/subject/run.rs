//! One trace in one subject, as the parent drives it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use super::{FOREVER, Halt, Patience, RunId, Subject, Timer, interrupts};
use crate::meter::process::ResidentBytes;
use crate::readings::{Level, Readings, Reservation, Resource, Series, Site, SiteScan, Span};
use crate::schema::Schema;
use crate::trace::Draws;
use crate::worker::closed::EverClosed;
use crate::worker::protocol::{Effort, Progress, Ready, Reply, Request, Stop};
use crate::worker::{Job, Sample, Tally, Timing};

/// Starts runs on a subject, and ends every one of them by the timer's deadline.
pub(crate) struct Runs<'a> {
    pub schema: &'a Schema,
    pub timer: Timer<'a>,
    subject: RefCell<Box<dyn Subject>>,
    /// How many runs are under way, and whether one ever was.
    live: Cell<u32>,
    has_started: Cell<bool>,
    has_missed_a_scan: Cell<bool>,
}

impl<'a> Runs<'a> {
    pub fn new(schema: &'a Schema, subject: impl Subject + 'static, timer: Timer<'a>) -> Self {
        let subject = RefCell::new(Box::new(subject) as _);
        Self {
            schema,
            timer,
            subject,
            live: Cell::new(0),
            has_started: Cell::new(false),
            has_missed_a_scan: Cell::new(false),
        }
    }

    pub fn ready(&self) -> Ready {
        self.subject.borrow().ready()
    }

    pub fn closed_libraries(&self) -> EverClosed {
        self.subject.borrow().closed_libraries()
    }

    /// Whether some run's memory could not be scanned. Nothing in it was then seen to be lost.
    pub fn has_missed_a_scan(&self) -> bool {
        self.has_missed_a_scan.get()
    }

    /// `seed` decides the values of `any`. After the deadline, the run is cut before its setup.
    pub fn start(&'a self, job: &Job, seed: u64, patience: Patience) -> Result<Run<'a>, String> {
        if interrupts::has_come() {
            return Err("it was interrupted".into());
        }
        let start = || self.subject.borrow_mut().start(job, patience, self.timer.left());
        let id = match (!self.timer.is_over()).then(start) {
            Some(Err(_)) if self.timer.is_over() && self.has_started.get() => None,
            started => started.transpose()?,
        };
        self.has_started.set(true);
        self.live.set(self.live.get() + u32::from(id.is_some()));
        let looped = job.trace.lap_calls().map(|call| call.operation).collect();
        Ok(Run {
            runs: self,
            id,
            cut_at: None,
            seed,
            draws: Draws::new(self.schema, &job.trace, seed),
            readings: Readings { looped, ..Readings::default() },
            tallies: Vec::new(),
            samples: Vec::new(),
            allocations: 0,
            effort: Effort::default(),
            uses_clock: false,
            uses_wall_clock: false,
            moved: Span::default(),
            spared: 0,
        })
    }
}

/// How far a run is to go next, and what may stop it sooner.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Leg {
    /// The last lap.
    pub to: u32,
    /// The run stops between two laps once its work since the setup began passes this.
    pub allowance: Duration,
    /// The moment at which it stops between two calls.
    pub until: Duration,
    pub timing: Timing,
}

impl Leg {
    pub fn to(lap: u32) -> Self {
        Self { to: lap, allowance: FOREVER, until: FOREVER, timing: Timing::default() }
    }

    pub fn until(self, until: Duration) -> Self {
        Self { until, ..self }
    }
}

/// The subject ends when this is dropped.
pub(crate) struct Run<'a> {
    runs: &'a Runs<'a>,
    /// `None` once it has ended.
    id: Option<RunId>,
    cut_at: Option<Duration>,
    pub seed: u64,
    pub draws: Draws<'a>,
    pub readings: Readings,
    pub tallies: Vec<Tally>,
    pub samples: Vec<Sample>,
    pub allocations: u64,
    pub effort: Effort,
    /// Whether the subject has read a clock, or waited on a timer.
    pub uses_clock: bool,
    pub uses_wall_clock: bool,
    /// How far its clocks have been moved.
    pub moved: Span,
    /// The bytes that are known to be no growth, and so do not count against the memory limit.
    pub spared: u64,
}

/// Sends a request, and takes the reply out of the variant that answers it.
macro_rules! ask {
    ($run:ident, $request:expr, $variant:ident) => {{
        $run.send(&$request, None);
        match $run.reply()? {
            Reply::$variant(answer) => Ok(answer),
            _ => Err(wrong_reply()),
        }
    }};
}

fn wrong_reply() -> Halt {
    Halt::Error("the worker answered another question than it was asked".into())
}

impl Run<'_> {
    pub fn advance(&mut self, leg: Leg) -> Result<(), Halt> {
        self.ask_to_advance(leg);
        self.progress()
    }

    /// Like [`Self::advance`], with these sizes in place of the `any` of every lap.
    pub fn advance_on(&mut self, sizes: &[usize], leg: Leg) -> Result<(), Halt> {
        let lap: String = sizes.iter().map(|size| format!("{size}\n")).collect();
        self.ask_for_laps(lap.repeat((leg.to - self.readings.laps) as usize), leg);
        self.progress()
    }

    /// Destroys every handle that is left, and takes a last reading.
    pub fn teardown(&mut self) -> Result<(), Halt> {
        self.ask_for_teardown();
        self.progress()
    }

    /// The first half of [`Self::advance`]. [`Self::progress`] is the second.
    pub fn ask_to_advance(&mut self, leg: Leg) {
        let values = self.draws.next_laps(leg.to - self.readings.laps);
        self.ask_for_laps(values, leg);
    }

    /// The same, with values that have been drawn already.
    pub fn ask_for_laps(&mut self, values: String, Leg { to, allowance, until, timing }: Leg) {
        self.send(
            &Request::Laps { to, values, allowance, timing, spared: self.spared },
            Some(until),
        );
    }

    pub fn ask_for_teardown(&mut self) {
        self.send(&Request::Teardown, None);
    }

    pub fn progress(&mut self) -> Result<(), Halt> {
        match self.reply()? {
            Reply::Progress(progress) => self.record(progress),
            _ => Err(wrong_reply()),
        }
    }

    /// The position of a run whose reply need not be waited for. There must be at least one run.
    pub fn first_ready(runs: &mut [&mut Self]) -> usize {
        let Runs { timer, subject, .. } = runs[0].runs;
        loop {
            if let Some(ended) = runs.iter().position(|run| run.id.is_none()) {
                return ended;
            }
            let ids: Vec<RunId> = runs.iter().filter_map(|run| run.id).collect();
            if let Some(ready) = subject.borrow_mut().poll(&ids) {
                return ready;
            }
            for (run, id) in runs.iter_mut().zip(ids) {
                if timer.is_over() {
                    run.end();
                } else if run.cut_at.is_some_and(|at| timer.now() > at || interrupts::has_come()) {
                    subject.borrow_mut().cut(id);
                }
            }
        }
    }

    /// What holds the blocks that `sites` made in lap `since` or later. A site that is only a
    /// count has no blocks, and is left out. The result is empty if memory could not be scanned.
    pub fn scan(&mut self, sites: &[u32], since: u32) -> Result<BTreeMap<u32, SiteScan>, Halt> {
        let mut sites = sites.to_vec();
        sites.retain(|id| self.readings.sites.get(id).is_none_or(|it| it.0.resource.is_memory()));
        if sites.is_empty() {
            return Ok(BTreeMap::new());
        }
        let scans = ask!(self, Request::Scan { sites, since }, Scans)?;
        self.runs.has_missed_a_scan.update(|before| before || scans.is_none());
        Ok(scans.into_iter().flatten().map(|scan| (scan.site, scan)).collect())
    }

    /// Has the subject's language name the holders that these scans lead to. That disturbs its heap,
    /// so only the teardown may follow. `handles` has the name of each.
    pub fn name_holders<'s>(
        &mut self,
        scans: impl Iterator<Item = &'s mut SiteScan>,
        handles: BTreeMap<u32, String>,
    ) -> Result<(), Halt> {
        let mut paths: Vec<_> = scans.filter_map(|scan| scan.path.as_mut()).collect();
        paths.retain(|path| !path.objects.is_empty() || !path.samples.is_empty());
        if !paths.is_empty() {
            let clues = paths.iter().map(|path| path.clues());
            let names = ask!(self, Request::Holders { clues: clues.collect(), handles }, Holders)?;
            paths.into_iter().zip(names).for_each(|(path, named)| path.named = named);
        }
        Ok(())
    }

    /// The sites whose blocks were all freed within their lap.
    pub fn tidy_sites(&mut self) -> Result<Vec<Site>, Halt> {
        ask!(self, Request::TidySites, Sites)
    }

    /// Each site with its allocations and bytes so far.
    pub fn busy_sites(&mut self) -> Result<BTreeMap<Site, (i64, i64)>, Halt> {
        ask!(self, Request::BusySites, Allocations)
    }

    pub fn examples(&mut self, resource: Resource) -> Result<Vec<String>, Halt> {
        ask!(self, Request::Examples(resource), Examples)
    }

    pub fn fullest_reservation(&mut self) -> Result<Option<Reservation>, Halt> {
        ask!(self, Request::Reservation, Reservation)
    }

    pub fn resident(&mut self) -> Result<Option<ResidentBytes>, Halt> {
        ask!(self, Request::Resident, Resident)
    }

    pub fn resident_bytes(&mut self) -> Result<Option<u64>, Halt> {
        Ok(self.resident()?.map(|bytes| bytes.all))
    }

    pub fn is_remote(&self) -> bool {
        self.runs.schema.is_remote
    }

    /// How many calls have failed.
    pub fn failures(&self) -> u64 {
        self.tallies.iter().map(|tally| tally.calls - tally.successes).sum()
    }

    /// The time that has passed for a subject that reads a clock.
    pub fn time_seen(&self) -> Option<Span> {
        let (Span { monotonic, wall }, real) = (self.moved, self.effort.wall);
        self.uses_clock.then_some(Span { monotonic: real + monotonic, wall: real + wall })
    }

    /// Ends the subject. The readings stay.
    pub fn end(&mut self) {
        if let Some(id) = self.id.take() {
            self.runs.subject.borrow_mut().end(id);
            self.runs.live.set(self.runs.live.get() - 1);
        }
    }

    fn send(&mut self, request: &Request, cut_at: Option<Duration>) {
        self.cut_at = cut_at;
        self.id.into_iter().for_each(|id| self.runs.subject.borrow_mut().send(id, request));
    }

    fn reply(&mut self) -> Result<Reply, Halt> {
        Self::first_ready(&mut [self]);
        let reply = self.runs.subject.borrow_mut().receive(self.id.ok_or(Halt::Cut)?);
        reply.inspect_err(|_| self.end())
    }

    fn record(&mut self, progress: Progress) -> Result<(), Halt> {
        let sites = &mut self.readings.sites;
        sites.extend(progress.sites.into_iter().map(|(id, site)| (id, (site, Series::default()))));
        for change in progress.changes {
            if let Some((_, series)) = sites.get_mut(&change.site) {
                series.set(change.lap, Level { amount: change.amount, blocks: change.blocks });
            }
        }
        self.readings.laps = progress.laps;
        self.samples.extend(progress.samples);
        (self.tallies, self.allocations) = (progress.tallies, progress.allocations);
        // Runs that wait side by side hold the check up only once.
        let waited = progress.effort.waited.saturating_sub(self.effort.waited);
        self.runs.timer.discount(waited / self.runs.live.get().max(1));
        (self.effort, self.moved) = (progress.effort, progress.moved);
        (self.uses_clock, self.uses_wall_clock) = (progress.uses_clock, progress.uses_wall_clock);
        match progress.stop {
            None => Ok(()),
            Some(Stop::Spent) => Err(Halt::Spent),
            Some(Stop::Cut) => Err(Halt::Cut),
            Some(Stop::Limit(limit)) => Err(Halt::Limit(limit)),
            Some(Stop::Fault(fault)) => Err(Halt::Fault(fault)),
            Some(Stop::Error(error)) => Err(Halt::Error(error)),
        }
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.end();
    }
}
