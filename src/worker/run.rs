//! One trace in one fresh process, as the parent drives it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde::de::DeserializeOwned;

use super::fault::describe_exit;
use super::launch::{POLL, Worker};
use super::protocol::{self, Progress, Request, Stop};
use super::watchdog::Watchdog;
use super::{Cause, Fault, Job, Limit, Patience, Sample, Tally, Workers, os};
use crate::meter::scan::SiteScan;
use crate::readings::{Level, Readings, Resource, Series, Site};
use crate::trace::Draws;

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

pub(crate) struct Run<'a> {
    /// `None` once it has died.
    worker: Option<Worker>,
    patience: Patience,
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
        let (readings, tallies, started) = (Readings::default(), Vec::new(), Instant::now());
        Ok(Self {
            worker: Some(worker),
            patience,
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
        let values = self.draws.next_laps(to - self.readings.laps);
        let progress = self.ask(&Request::Laps { to, values, paced }, Some(deadline))?;
        self.record(progress)
    }

    /// Destroys every handle that is left, and takes a last reading.
    pub fn teardown(&mut self) -> Result<(), Halt> {
        let progress = self.ask(&Request::Teardown, None)?;
        self.record(progress)
    }

    /// `None` if memory could not be scanned.
    pub fn scan(&mut self, sites: &[u32], since: u32) -> Result<Option<Vec<SiteScan>>, Halt> {
        self.ask(&Request::Scan { sites: sites.to_vec(), since }, None)
    }

    pub fn tidy_sites(&mut self) -> Result<Vec<Site>, Halt> {
        self.ask(&Request::TidySites, None)
    }

    /// Each site with its allocations and bytes so far.
    pub fn busy_sites(&mut self) -> Result<BTreeMap<Site, (i64, i64)>, Halt> {
        self.ask(&Request::BusySites, None)
    }

    pub fn examples(&mut self, resource: Resource) -> Result<Vec<String>, Halt> {
        self.ask(&Request::Examples(resource), None)
    }

    /// Ends the runner, and frees its worker for the next run.
    pub fn end(&mut self, workers: &mut Workers) {
        if let Some(worker) = self.worker.take()
            && protocol::send(&worker.socket, &Request::End).is_ok()
            && worker.forks
            && self.await_answer::<()>(&worker, None).is_ok_and(|answer| answer.is_some())
        {
            workers.give_back(worker);
        }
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

    fn ask<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        deadline: Option<Instant>,
    ) -> Result<T, Halt> {
        let mut worker = self.worker.take().ok_or(Halt::Error("the worker is gone".into()))?;
        worker.pulse.cut.store(0, Relaxed);
        _ = protocol::send(&worker.socket, request);
        let hang = match self.await_answer(&worker, deadline) {
            Ok(Some(answer)) => {
                self.worker = Some(worker);
                return Ok(answer);
            }
            Ok(None) => None,
            Err(hang) => Some(hang),
        };
        let (actor, lap) = (worker.pulse.actor(), worker.pulse.lap.load(Relaxed));
        let ending = describe_exit(worker.wait());
        let (cause, message) = match (hang, worker.last_words()) {
            (Some(hang), _) if actor.is_none() => {
                return Err(Halt::Error(format!("the worker stopped answering: it {hang}")));
            }
            (Some(hang), _) => (Cause::Hang, hang),
            (None, Some(words)) => {
                (Cause::Crash, format!("the worker {ending}\n{}", words.join("\n")))
            }
            (None, None) => (Cause::Crash, format!("the worker {ending}")),
        };
        Err(Halt::Fault(Fault { cause, actor, lap, message }))
    }

    /// `Ok(None)` if the worker died, and an error if it hangs.
    fn await_answer<T: DeserializeOwned>(
        &self,
        worker: &Worker,
        deadline: Option<Instant>,
    ) -> Result<Option<T>, String> {
        let mut watchdog = Watchdog::new(self.patience, &worker.pulse);
        while !os::becomes_readable(&worker.socket, POLL) && !worker.has_ended() {
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                worker.pulse.cut.store(1, Relaxed);
            }
            if let Some(hang) = watchdog.look(&worker.pulse) {
                return Err(hang);
            }
        }
        Ok(worker.receive())
    }
}
