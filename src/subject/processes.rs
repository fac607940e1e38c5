//! The usual way to run a subject: in workers, which are this program started again.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::launch::{POLL, Worker};
use super::watchdog::Watchdog;
use super::{Halt, Patience, RunId, Subject, Workers};
use crate::worker::closed::EverClosed;
use crate::worker::protocol::{self, Ended, Ready, Reply, Request};
use crate::worker::{Job, Purpose, os};

pub(crate) struct Processes {
    workers: Workers,
    runs: BTreeMap<RunId, Process>,
    started: usize,
}

struct Process {
    worker: Worker,
    patience: Patience,
    /// Watches the request that has not been answered yet.
    watchdog: Option<Watchdog>,
    /// What is wrong, once the runner is known to hang.
    hang: Option<String>,
}

impl Process {
    fn send(&mut self, request: &impl Serialize) {
        self.worker.pulse.cut.store(0, Relaxed);
        // If this fails the worker has died, which the wait for the reply finds out.
        _ = protocol::send(&self.worker.socket, request);
        self.watchdog = Some(Watchdog::new(self.patience, &self.worker.pulse));
    }

    fn will_not_answer(&mut self) -> bool {
        let due = self.watchdog.as_mut().filter(|watchdog| watchdog.is_due());
        if let Some(watchdog) = due.filter(|_| self.hang.is_none()) {
            self.hang = watchdog.look(&self.worker.pulse);
        }
        self.hang.is_some() || self.worker.has_ended()
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        self.watchdog = None;
        self.worker.receive()
    }

    /// Sends what ends a run or a runner, and returns whether the worker can take another job.
    fn end(&mut self, message: &impl Serialize) -> bool {
        self.send(message);
        while !os::becomes_readable(&self.worker.socket, POLL) && !self.will_not_answer() {}
        let ended = self.receive::<Ended>();
        self.worker.has_a_runner = ended == Some(Ended::InARunnerThatStays);
        ended.is_some()
    }
}

impl Processes {
    pub fn new(workers: Workers) -> Self {
        Self { workers, runs: BTreeMap::new(), started: 0 }
    }
}

impl Subject for Processes {
    fn start(&mut self, job: &Job, patience: Patience, within: Duration) -> Result<RunId, String> {
        self.workers.longest_start = self.workers.longest_start.min(within);
        let mut process = loop {
            let worker = self.workers.take()?;
            let mut process = Process { worker, patience, watchdog: None, hang: None };
            let fits = !process.worker.has_a_runner || job.purpose == Purpose::Screen;
            if fits || process.end(&None::<Job>) {
                break process;
            }
        };
        process.worker.forget_output();
        _ = protocol::send(&process.worker.socket, &Some(job));
        self.started += 1;
        self.runs.insert(self.started, process);
        Ok(self.started)
    }

    fn send(&mut self, run: RunId, request: &Request) {
        let Some(process) = self.runs.get_mut(&run) else { return };
        if let Request::Resident = request {
            // A soak asks this often. What its subject prints in a night must not fill the disk.
            process.worker.forget_output();
        }
        process.send(request);
    }

    fn poll(&mut self, runs: &[RunId]) -> Option<usize> {
        if self.workers.go_on().is_err() {
            return Some(0);
        }
        let is_stuck = |run: &RunId| self.runs.get_mut(run).is_none_or(Process::will_not_answer);
        runs.iter().position(is_stuck).or_else(|| {
            os::first_readable(runs.iter().map(|run| self.runs[run].worker.socket.as_fd()), POLL)
        })
    }

    fn receive(&mut self, run: RunId) -> Result<Reply, Halt> {
        let mut process = self.runs.remove(&run).ok_or(Halt::Error("the worker is gone".into()))?;
        self.workers.go_on().map_err(Halt::Error)?;
        let reply =
            process.receive().ok_or_else(|| process.worker.post_mortem(process.hang.take()))?;
        self.runs.insert(run, process);
        Ok(reply)
    }

    fn cut(&mut self, run: RunId) {
        self.runs.get(&run).into_iter().for_each(|it| it.worker.pulse.cut.store(1, Relaxed));
    }

    fn end(&mut self, run: RunId) {
        let Some(mut process) = self.runs.remove(&run) else { return };
        if process.worker.forks && process.watchdog.is_none() && process.end(&Request::End) {
            self.workers.give_back(process.worker);
        }
    }

    fn ready(&self) -> Ready {
        self.workers.ready.clone()
    }

    fn closed_libraries(&self) -> EverClosed {
        self.workers.closed.clone()
    }
}
