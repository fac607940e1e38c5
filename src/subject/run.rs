//! One trace in one fresh process, as the parent drives it.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde::de::DeserializeOwned;

use super::launch::{POLL, Worker};
use super::watchdog::Watchdog;
use super::{Patience, Workers, interrupts};
use crate::readings::SiteScan;
use crate::readings::{Fault, Limit};
use crate::readings::{Level, Readings, Resource, Series, Site};
use crate::trace::Draws;
use crate::worker::protocol::{self, Progress, Request, Stop};
use crate::worker::{Job, Sample, Tally, os};

/// Why a run did not get as far as it was asked.
#[derive(Debug)]
pub(crate) enum Halt {
    /// The deadline passed. The run may have stopped within a lap, so it can only be torn down.
    Cut,
    Limit(Limit),
    Fault(Fault),
    /// The tool's failure, not the subject's.
    Error(String),
}

struct Pending {
    watchdog: Watchdog,
    deadline: Option<Instant>,
    /// What is wrong, once the runner is known to hang.
    hang: Option<String>,
}

pub(crate) struct Run<'a> {
    /// `None` once it has died.
    worker: Option<Worker>,
    patience: Patience,
    /// The request that has not been answered yet.
    pending: Option<Pending>,
    pub draws: Draws<'a>,
    pub readings: Readings,
    pub tallies: Vec<Tally>,
    pub samples: Vec<Sample>,
    pub allocations: u64,
    pub started: Instant,
}

impl<'a> Run<'a> {
    pub fn start(
        workers: &mut Workers,
        job: &Job,
        draws: Draws<'a>,
        patience: Patience,
    ) -> Result<Self, String> {
        let mut worker = workers.take()?;
        worker.forget_output();
        // If this fails the worker has died, which the first request finds out.
        _ = protocol::send(&worker.socket, job);
        let looped = job.trace.lap_calls().map(|call| call.operation).collect();
        let readings = Readings { looped, ..Readings::default() };
        let (tallies, started) = (Vec::new(), Instant::now());
        Ok(Self {
            worker: Some(worker),
            patience,
            pending: None,
            draws,
            readings,
            tallies,
            samples: Vec::new(),
            allocations: 0,
            started,
        })
    }

    /// Runs on to lap `to`. If `paced`, a subject with threads on a timer is given time for them.
    pub fn advance(&mut self, to: u32, paced: bool, deadline: Instant) -> Result<(), Halt> {
        self.ask_to_advance(to, paced, deadline);
        self.progress()
    }

    /// Destroys every handle that is left, and takes a last reading.
    pub fn teardown(&mut self) -> Result<(), Halt> {
        self.ask_for_teardown();
        self.progress()
    }

    /// The first half of [`Self::advance`]. [`Self::progress`] is the second.
    pub fn ask_to_advance(&mut self, to: u32, paced: bool, deadline: Instant) {
        let values = self.draws.next_laps(to - self.readings.laps);
        self.send(&Request::Laps { to, values, paced }, Some(deadline));
    }

    pub fn ask_for_teardown(&mut self) {
        self.send(&Request::Teardown, None);
    }

    pub fn progress(&mut self) -> Result<(), Halt> {
        let progress = self.answer()?;
        self.record(progress)
    }

    /// Replaces the deadline of the request that is under way.
    pub fn cut_at(&mut self, deadline: Instant) {
        let pending = self.pending.as_mut().and_then(|pending| pending.deadline.as_mut());
        pending.into_iter().for_each(|old| *old = deadline);
    }

    /// The position of a run whose answer need not be waited for. There must be at least one run.
    pub fn first_ready(runs: &mut [&mut Self]) -> usize {
        loop {
            if let Some(stuck) = runs.iter_mut().position(|run| run.will_not_answer()) {
                return stuck;
            }
            let workers = runs.iter().filter_map(|run| run.worker.as_ref());
            if let Some(ready) = os::first_readable(workers.map(|w| w.socket.as_fd()), POLL) {
                return ready;
            }
        }
    }

    /// `None` if memory could not be scanned.
    pub fn scan(&mut self, sites: &[u32], since: u32) -> Result<Option<Vec<SiteScan>>, Halt> {
        self.ask(&Request::Scan { sites: sites.to_vec(), since })
    }

    pub fn tidy_sites(&mut self) -> Result<Vec<Site>, Halt> {
        self.ask(&Request::TidySites)
    }

    /// Each site with its allocations and bytes so far.
    pub fn busy_sites(&mut self) -> Result<BTreeMap<Site, (i64, i64)>, Halt> {
        self.ask(&Request::BusySites)
    }

    pub fn examples(&mut self, resource: Resource) -> Result<Vec<String>, Halt> {
        self.ask(&Request::Examples(resource))
    }

    /// `None` once the runner has died.
    pub fn resident_bytes(&self) -> Option<u64> {
        crate::meter::process::resident_bytes(self.worker.as_ref()?.pulse.runner.load(Relaxed))
    }

    /// Keeps what the subject prints in a long run from filling the disk.
    pub fn forget_output(&mut self) {
        self.worker.iter_mut().for_each(Worker::forget_output);
    }

    /// Ends the runner, and frees its worker for the next run.
    pub fn end(&mut self, workers: &mut Workers) {
        if self.pending.is_some() {
            self.cut_at(Instant::now());
            _ = self.progress();
        }
        if self.worker.as_ref().is_some_and(|worker| worker.forks)
            && self.ask::<()>(&Request::End).is_ok()
        {
            self.worker.take().into_iter().for_each(|worker| workers.give_back(worker));
        }
        self.worker = None;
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
        match progress.stop {
            None => Ok(()),
            Some(Stop::Cut) => Err(Halt::Cut),
            Some(Stop::Limit(limit)) => Err(Halt::Limit(limit)),
            Some(Stop::Fault(fault)) => Err(Halt::Fault(fault)),
            Some(Stop::Error(error)) => Err(Halt::Error(error)),
        }
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, Halt> {
        self.send(request, None);
        self.answer()
    }

    fn send(&mut self, request: &Request, deadline: Option<Instant>) {
        let Some(worker) = &self.worker else { return };
        worker.pulse.cut.store(0, Relaxed);
        _ = protocol::send(&worker.socket, request);
        let watchdog = Watchdog::new(self.patience, &worker.pulse);
        self.pending = Some(Pending { watchdog, deadline, hang: None });
    }

    /// Whether the runner has died or hangs. It is also told here when its time is up.
    fn will_not_answer(&mut self) -> bool {
        let (Some(worker), Some(pending)) = (&self.worker, &mut self.pending) else { return true };
        if pending.hang.is_some() || !pending.watchdog.is_due() {
            return pending.hang.is_some() || worker.has_ended();
        }
        if pending
            .deadline
            .is_some_and(|deadline| Instant::now() > deadline || interrupts::has_come())
        {
            worker.pulse.cut.store(1, Relaxed);
        }
        pending.hang = pending.watchdog.look(&worker.pulse);
        pending.hang.is_some() || worker.has_ended()
    }

    fn answer<T: DeserializeOwned>(&mut self) -> Result<T, Halt> {
        Self::first_ready(&mut [self]);
        let hang = self.pending.take().and_then(|pending| pending.hang);
        let mut worker = self.worker.take().ok_or(Halt::Error("the worker is gone".into()))?;
        if let Some(answer) = worker.receive() {
            self.worker = Some(worker);
            return Ok(answer);
        }
        Err(worker.post_mortem(hang))
    }
}
