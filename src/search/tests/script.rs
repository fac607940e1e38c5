//! A subject and a clock that follow a script, so that minutes of a search pass in milliseconds.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::meter::Stacks;
use crate::readings::{Actor, Address, Cause, Change, Fault, Resource, Site, SiteScan};
use crate::subject::{Clock, Halt, Patience, RunId, Subject};
use crate::trace::{Call, Step};
use crate::worker::protocol::{Progress, Ready, Reply, Request, Stop};
use crate::worker::{Job, Tally};

/// What one operation does.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub time: Duration,
    /// How many blocks of 100 bytes it holds after this many calls in one run.
    pub blocks: fn(u64) -> u64,
    pub is_lost: bool,
    /// Whether the call with this number, from 1, succeeds.
    pub succeeds: fn(u64) -> bool,
    /// Whether it hangs in a run that takes a stack for every block of the setup.
    pub hangs_with_stacks: bool,
}

impl Part {
    pub fn taking(milliseconds: f64) -> Self {
        let time = Duration::from_secs_f64(milliseconds / 1000.0);
        Self { time, blocks: |_| 0, is_lost: false, succeeds: |_| true, hangs_with_stacks: false }
    }

    pub fn keeping(self, blocks: fn(u64) -> u64) -> Self {
        Self { blocks, ..self }
    }

    pub fn losing(self, blocks: fn(u64) -> u64) -> Self {
        Self { blocks, is_lost: true, ..self }
    }
}

#[derive(Default)]
pub(super) struct Stage {
    now: Cell<Duration>,
    /// The operation of each call that took a second or more, in order.
    pub slow_calls: RefCell<Vec<usize>>,
}

impl Clock for Stage {
    fn now(&self) -> Duration {
        self.now.get()
    }

    fn waited(&self) -> Duration {
        Duration::ZERO
    }

    fn sleep(&self, time: Duration) {
        self.now.update(|now| now + time);
    }
}

pub(super) struct Script {
    pub stage: Rc<Stage>,
    pub parts: Vec<Part>,
    /// How many times as long everything takes, for want of a core.
    pub load: u32,
    pub runs: BTreeMap<RunId, Scene>,
}

pub(super) struct Scene {
    job: Job,
    /// `None` before the setup.
    laps: Option<u32>,
    progress: Progress,
    tallies: Vec<Tally>,
    has_described_sites: bool,
    /// The lap to reach and the allowance, while laps are under way.
    goal: Option<(u32, Duration)>,
    /// When the calls made so far are over.
    busy_until: Duration,
    reply: Option<Result<Reply, Halt>>,
}

/// What starting a run costs.
const START: Duration = Duration::from_millis(2);
/// The most time that passes in one poll.
const MOMENT: Duration = Duration::from_millis(100);

impl Scene {
    /// Makes the calls of the setup, or of the next lap.
    fn play(&mut self, parts: &[Part], load: u32, stage: &Stage) {
        let lap = self.laps.map_or(0, |laps| laps + 1);
        let steps = if lap == 0 { self.job.trace.setup() } else { self.job.trace.lap() };
        for &Call { operation, .. } in steps.iter().filter_map(Step::call) {
            let (part, tally) = (parts[operation], &mut self.tallies[operation]);
            if part.hangs_with_stacks && self.job.detail.stacks == Stacks::Early {
                let (actor, message) = (Some(Actor::Operation(operation as u16)), "is slow".into());
                let fault = Fault { cause: Cause::Hang, actor, lap, message, stack: Vec::new() };
                self.reply = Some(Err(Halt::Fault(fault)));
                return;
            }
            tally.calls += 1;
            tally.successes += u64::from((part.succeeds)(tally.calls));
            (tally.laps, tally.good_laps, tally.time) = (lap, lap, tally.time + part.time * load);
            (tally.last_good_lap, tally.laps_until_then) = (lap, lap);
            tally.error = Some("out of luck".into());
            let effort = &mut self.progress.effort;
            (effort.own, effort.work) = (effort.own + part.time, effort.work + part.time);
            (effort.wall, effort.waited) = (effort.work * load, effort.work * (load - 1));
            self.busy_until += part.time * load;
            stage.slow_calls.borrow_mut().extend((part.time.as_secs() > 0).then_some(operation));
            let blocks = (part.blocks)(tally.calls) as i64;
            if blocks != (part.blocks)(tally.calls - 1) as i64 {
                self.progress.changes.push(Change {
                    site: operation as u32,
                    lap,
                    amount: blocks * 100,
                    blocks,
                });
            }
        }
        self.laps = Some(lap);
    }

    fn stop(&mut self, stop: Option<Stop>) {
        let described = std::mem::replace(&mut self.has_described_sites, true);
        let site = |operation: usize| {
            let stack = vec![Address::Native { module: None, offset: operation as u64 }];
            let actor = Actor::Operation(operation as u16);
            (operation as u32, Site { resource: Resource::CHeap, actor, early: false, stack })
        };
        self.goal = None;
        self.reply = Some(Ok(Reply::Progress(Progress {
            laps: self.laps.unwrap_or(0),
            sites: (0..self.tallies.len()).filter(|_| !described).map(site).collect(),
            changes: std::mem::take(&mut self.progress.changes),
            tallies: self.tallies.clone(),
            effort: self.progress.effort,
            stop,
            ..Progress::default()
        })));
    }
}

impl Subject for Script {
    fn start(&mut self, job: &Job, _: Patience, _: Duration) -> Result<RunId, String> {
        self.stage.now.set(self.stage.now() + START);
        let id = self.runs.last_key_value().map_or(0, |(id, _)| id + 1);
        let scene = Scene {
            job: job.clone(),
            laps: None,
            progress: Progress::default(),
            tallies: vec![Tally::default(); self.parts.len()],
            has_described_sites: false,
            goal: None,
            busy_until: Duration::ZERO,
            reply: None,
        };
        self.runs.insert(id, scene);
        Ok(id)
    }

    fn send(&mut self, run: RunId, request: &Request) {
        let scene = self.runs.get_mut(&run).unwrap();
        scene.busy_until = scene.busy_until.max(self.stage.now());
        let scan = |site: &u32| {
            let is_lost = self.parts[*site as usize].is_lost;
            let (lost_blocks, reachable_blocks) = (is_lost.into(), (!is_lost).into());
            SiteScan {
                site: *site,
                owner: *site,
                lost_blocks,
                reachable_blocks,
                ..SiteScan::default()
            }
        };
        match request {
            Request::Laps { to, allowance, .. } => scene.goal = Some((*to, *allowance)),
            Request::Teardown => scene.stop(None),
            Request::Scan { sites, .. } => {
                scene.reply = Some(Ok(Reply::Scans(Some(sites.iter().map(scan).collect()))))
            }
            _ => scene.reply = Some(Ok(Reply::Sites(Vec::new()))),
        }
    }

    fn poll(&mut self, runs: &[RunId]) -> Option<usize> {
        let (scene, then) = (self.runs.get_mut(&runs[0]).unwrap(), self.stage.now() + MOMENT);
        while let Some((to, allowance)) =
            scene.goal.filter(|_| scene.reply.is_none() && scene.busy_until < then)
        {
            match scene.laps {
                Some(laps) if laps >= to => scene.stop(None),
                Some(1..) if scene.progress.effort.work > allowance => {
                    scene.stop(Some(Stop::Spent))
                }
                _ => scene.play(&self.parts, self.load, &self.stage),
            }
        }
        self.stage.now.set(scene.busy_until.min(then));
        (scene.reply.is_some() && scene.busy_until <= then).then_some(0)
    }

    fn receive(&mut self, run: RunId) -> Result<Reply, Halt> {
        self.runs.get_mut(&run).unwrap().reply.take().unwrap()
    }

    fn cut(&mut self, run: RunId) {
        let scene = self.runs.get_mut(&run).unwrap();
        if scene.reply.is_none() {
            scene.stop(Some(Stop::Cut));
        }
    }

    fn end(&mut self, run: RunId) {
        self.runs.remove(&run);
    }

    fn ready(&self) -> Ready {
        Ready { meters: vec![Resource::CHeap], ..Ready::default() }
    }
}
