//! The runner: carries out the parent's requests for one trace, and reads the meters.

use std::collections::HashSet;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Declaration;
use super::counts::Counts;
use super::effort::{Stopwatch, cpu_time};
use super::execute::{Drawn, Executor};
use super::garbage;
use super::protocol::{self, Job, Progress, Purpose, Reply, Request, Stop, Timing, Variant};
use super::pulse::Pulse;
use super::settle::{Settler, is_at_a_standstill};
use crate::meter::clock::Mover;
use crate::meter::{self, Detail, Installation, Meters, Stacks, process, scan};
use crate::readings::{Limit, Resource, Site};

/// Linux allows a process 65,530 mappings by default.
pub(crate) const MOST_MAPPINGS: usize = 32_000;

/// Until this lap, a screen reads counts that have never changed only at the end of each window.
const EARLY_LAPS: u32 = 16;

const SLOW_LAP: Duration = Duration::from_millis(500);
/// About what it costs to take a stack.
const ONE_STACK: Duration = Duration::from_micros(15);

const FREED_BEHIND_HOOKS: &str = "the allocator handed out an address that was still counted as \
    live, so something frees memory without passing the meter. A library opened with \
    RTLD_DEEPBIND does: open it without that flag";

/// What all the runs of one worker have in common.
pub(super) struct Host<'a> {
    pub api: &'a Declaration,
    pub meters: &'a Meters,
    pub socket: &'a UnixStream,
    pub pulse: &'a Pulse,
    /// The stack above this address is the user's. Below it are only the harness and the subject's calls.
    pub floor: usize,
}

/// The memory that was still allocated after a teardown.
pub(super) struct Left {
    pub bytes: i64,
    pub blocks: i64,
}

/// Returns when the parent ends the run. There is a result only for a screen that was torn down, and
/// holds nothing but memory.
pub(super) fn run(host: &Host<'_>, job: &Job) -> Option<Left> {
    let Host { api, meters, socket, pulse, floor } = *host;
    let mut runner = Runner {
        job,
        pulse,
        executor: Executor::new(api, job, pulse),
        counts: Counts::new(api, &meters.resources, pulse),
        installation: meters.installation,
        settler: Settler::new(),
        clock: Mover::default(),
        still_since: None,
        stopwatch: Stopwatch::start(),
        affords_every_stack: false,
        laps: None,
        is_torn_down: false,
        first_lap_bytes: 0,
        spared: 0,
        described: HashSet::new(),
        allocations: 0,
    };
    if job.variant == Some(Variant::OneArena) {
        process::use_one_arena();
    }
    if job.detail.for_scan {
        scan::note_stale_words(floor);
    }
    match job.purpose {
        Purpose::Timing => meter::stop(),
        _ => meter::start(job.detail),
    }
    if job.is_judged() {
        meter::resident::turn_off_huge_pages();
    }
    while let Ok(request) = protocol::receive(socket) {
        let reply = match request {
            Request::Laps { to, values, allowance, timing, spared } => {
                runner.spared = spared;
                runner.measure(&|runner| runner.laps(to, &values, allowance, timing))
            }
            Request::Teardown => runner.measure(&Runner::teardown),
            Request::Scan { sites, since } => {
                Reply::Scans(scan::scan(&sites, since, &runner.executor.live_handles(), floor))
            }
            Request::Holders { clues, handles } => {
                Reply::Holders(runner.executor.name_holders(&clues, &handles))
            }
            Request::TidySites => Reply::Sites(meter::tidy_sites(&runner.described)),
            Request::BusySites => Reply::Allocations(meter::busy_sites()),
            Request::Examples(of) => Reply::Examples(runner.counts.examples(of)),
            Request::Reservation => Reply::Reservation(runner.counts.fullest_reservation()),
            Request::Resident => Reply::Resident(process::resident(std::process::id())),
            Request::End => break,
        };
        if protocol::send(socket, &reply).is_err() {
            break;
        }
    }
    if job.purpose == Purpose::Screen && runner.is_torn_down && runner.counts.are_as_at_the_start()
    {
        return Some(Left { bytes: meter::live_bytes_now(), blocks: meter::live_blocks() });
    }
    // A handle that is left after a fault is not safe to destroy.
    std::mem::forget(runner);
    None
}

struct Runner<'a> {
    job: &'a Job,
    pulse: &'a Pulse,
    executor: Executor<'a>,
    counts: Counts<'a>,
    installation: Installation,
    settler: Settler,
    clock: Mover,
    /// When the last laps ended, if the clock is being moved and nothing can read it before the next.
    still_since: Option<Instant>,
    stopwatch: Stopwatch,
    affords_every_stack: bool,
    /// `None` before the setup.
    laps: Option<u32>,
    is_torn_down: bool,
    first_lap_bytes: i64,
    spared: u64,
    described: HashSet<u32>,
    allocations: u64,
}

impl Runner<'_> {
    fn measure(&mut self, work: &dyn Fn(&mut Self) -> Result<(), Stop>) -> Reply {
        let mut stop = None;
        self.stopwatch.resume();
        let stats = (self.installation.region)(&mut || stop = work(self).err());
        self.allocations += stats.allocations as u64;
        let (effort, uses_clock) = (self.stopwatch.pause(), meter::clock::is_used());
        if meter::freed_behind_hooks() {
            stop = Some(Stop::Error(FREED_BEHIND_HOOKS.into()));
        }
        let mut changes = meter::take_changes();
        let new = changes.iter().map(|change| change.site).filter(|id| self.described.insert(*id));
        let mut sites: Vec<(u32, Site)> = new.map(|id| (id, meter::describe_site(id))).collect();
        self.counts.report(&mut sites, &mut changes);
        let (laps, tallies) = (self.laps.unwrap_or(0), self.executor.tallies());
        let (samples, allocations) = (self.executor.take_samples(), self.allocations);
        Reply::Progress(Progress {
            laps,
            sites,
            changes,
            tallies,
            samples,
            allocations,
            effort,
            uses_clock,
            uses_wall_clock: meter::clock::is_wall_clock_used(),
            moved: self.clock.moved(),
            stop,
        })
    }

    fn laps(
        &mut self,
        to: u32,
        values: &str,
        allowance: Duration,
        timing: Timing,
    ) -> Result<(), Stop> {
        let done = match self.laps {
            Some(done) => done,
            None => {
                self.pulse.lap.store(0, Relaxed);
                self.executor.setup()?;
                self.read(0, true)?;
                *self.laps.insert(0)
            }
        };
        let values = &mut values.split('\n');
        self.settler.pace_from(done, timing.is_paced, &mut self.clock);
        // A subject that tidies up when it is idle must not see how long the parent took.
        if let Some(since) = self.still_since.take() {
            self.clock.hide(since.elapsed());
        }
        for lap in done + 1..=to {
            self.pulse.lap.store(lap, Relaxed);
            if lap == 1 && self.job.detail.for_scan {
                self.first_lap_of_a_close_run(values)?;
            } else {
                self.executor.lap(lap, values)?;
            }
            if self.job.variant == Some(Variant::Trim) {
                process::trim_heap();
            }
            if let Some(step) = timing.step.filter(|_| meter::clock::is_used()) {
                self.clock.step(step);
            }
            self.settler.keep_pace(lap);
            let is_spent = lap < to && self.stopwatch.has_worked_for(allowance);
            let is_last = lap == to || is_spent;
            // The first lap after a checkpoint has a growing series' lowest reading in its window.
            let is_due = is_last || lap == done + 1 || Settler::is_due(lap);
            let near_limit = if is_due || self.job.purpose != Purpose::FewReadings {
                self.read(lap, is_last)?
            } else {
                meter::skip_lap();
                None
            };
            self.laps = Some(lap);
            if lap == 1 && self.affords_every_stack {
                meter::start(Detail { stacks: Stacks::All, ..self.job.detail });
            }
            if let Some(limit) = self.over_memory_limit(lap).or(near_limit) {
                return Err(Stop::Limit(limit));
            }
            if is_spent {
                return Err(Stop::Spent);
            }
        }
        self.still_since = (timing.step.is_some() && is_at_a_standstill()).then(Instant::now);
        Ok(())
    }

    /// Stacks are usually taken only where a block has outlived a lap before, so a site's history
    /// starts in the third lap. A very slow subject may get only eight, and needs them all.
    fn first_lap_of_a_close_run(&mut self, values: &mut Drawn<'_>) -> Result<(), Stop> {
        let before = cpu_time();
        meter::take_usage();
        self.executor.lap(1, values)?;
        let allocations = u32::try_from(meter::take_usage().both.allocations).unwrap_or(u32::MAX);
        self.affords_every_stack = cpu_time() - before > SLOW_LAP.max(ONE_STACK * allocations);
        Ok(())
    }

    fn teardown(&mut self) -> Result<(), Stop> {
        self.executor.teardown()?;
        self.read(self.laps.map_or(0, |laps| laps + 1), true)?;
        self.is_torn_down = true;
        Ok(())
    }

    /// `is_last` says that the parent will judge the run at this lap.
    fn read(&mut self, lap: u32, is_last: bool) -> Result<Option<Limit>, Stop> {
        let has_garbage = self.executor.has_garbage();
        // Garbage that only waits for a collection must not end the run either.
        let collects = has_garbage
            && (is_last
                || garbage::is_due(lap, meter::live_blocks())
                || self.over_memory_limit(lap).is_some());
        if collects {
            self.executor.collect_garbage()?;
        }
        let mut near_limit = None;
        if is_last || Settler::is_due(lap) {
            // The collection may have told a thread to end, and a thread may leave garbage behind.
            if self.settler.settle(&mut self.clock) && collects {
                self.executor.collect_garbage()?;
            }
            // PERF: most runs are short screens that never change a count, and these would be half their time.
            let may_wait = self.job.purpose == Purpose::Screen && lap < EARLY_LAPS && !is_last;
            if !may_wait || lap == 0 || lap.is_power_of_two() || self.counts.have_ever_changed() {
                near_limit = self.counts.read_process(lap);
            }
        }
        let is_watched = self.job.is_judged();
        let touched = is_watched.then(|| self.counts.read_resident(lap, is_last)).flatten();
        if touched.is_some_and(|bytes| self.is_too_much(bytes)) {
            near_limit.get_or_insert(Limit::Counted(Resource::Resident));
        }
        let takes_reading = collects || !has_garbage;
        if takes_reading {
            self.counts.read_gauges(lap)?;
        }
        meter::next_lap(takes_reading);
        Ok(near_limit)
    }

    fn is_too_much(&self, gained_bytes: i64) -> bool {
        gained_bytes.max(0) as u64 > self.job.memory_limit.saturating_add(self.spared)
    }

    fn over_memory_limit(&mut self, lap: u32) -> Option<Limit> {
        let (mut bytes, mappings) = meter::live_bytes_and_mappings();
        if self.job.purpose == Purpose::Timing {
            bytes = process::resident_bytes(std::process::id()).unwrap_or(0) as i64;
        }
        if lap == 1 {
            self.first_lap_bytes = bytes;
        }
        if self.is_too_much(bytes - self.first_lap_bytes) {
            return Some(Limit::Memory);
        }
        (mappings > MOST_MAPPINGS).then_some(Limit::Mappings)
    }
}
