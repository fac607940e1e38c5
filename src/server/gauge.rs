//! Takes a reading of all a server's processes, once it has come to rest.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Brief;
use super::agents::AgentId;
use super::books::Books;
use super::clocks::Clocks;
use super::instance::Instance;
use crate::agent::protocol::{Live, Order, Reading};
use crate::meter::process;
use crate::program::command_of;
use crate::readings::{Actor, Limit, Resource};
use crate::verdict::SCREEN_LAPS;
use crate::worker::{MOST_MAPPINGS, Purpose, could_pass, newest_examples};

/// What is metered, beside Python's heap.
pub(super) const RESOURCES: [Resource; 6] = [
    Resource::CHeap,
    Resource::Mmap,
    Resource::Resident,
    Resource::Fd,
    Resource::Thread,
    Resource::Process,
];
/// More new threads or processes than this end a run, well before a container's limit would.
const MOST_TASKS: i64 = 512;
/// A reading costs as much as a few quick requests, so it is taken only after laps of about this long,
/// up to the widest gap. What a server pools for later use depends on the gap, so one that went on
/// widening would look like growth.
const BETWEEN_READINGS: Duration = Duration::from_millis(4);
const WIDEST_GAP: u32 = 8;
/// A collection walks all that a run has left. So the gap does widen, by a lap for this many blocks.
const BLOCKS_PER_LAP: u32 = 512;
/// However wide it is, the windows that a run is judged by each get this many readings.
const READINGS_PER_WINDOW: u32 = 8;
/// A backlog must shrink within this share of the time in which it built up.
const SHARE_TO_DRAIN: u32 = 16;
/// A server may keep what belongs to a broken connection until a timer ends. uvicorn does, for 5 s.
const LINGERING_SECONDS: u32 = 6;
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Gauge<'a> {
    brief: &'a Brief,
    pub books: Books,
    pub clocks: Clocks,
    pub uses_wall_clock: bool,
    /// The bytes that do not count against the memory limit.
    pub spared: u64,
    /// When a backlog was last waited for, and the blocks that were left then.
    drained: (Instant, i64),
    /// What was live after the first lap.
    first_lap: Live,
    /// The laps between two readings.
    gap: u32,
    touched: BTreeMap<AgentId, i64>,
    /// For each count, what it was at the first reading and at the latest.
    counts: BTreeMap<Resource, (i64, i64)>,
    descriptors: BTreeMap<AgentId, i64>,
}

impl<'a> Gauge<'a> {
    /// Begins an epoch.
    pub fn new(brief: &'a Brief, server: &mut Instance) -> Self {
        let this = Self {
            brief,
            books: Books::default(),
            clocks: Clocks::default(),
            uses_wall_clock: false,
            spared: 0,
            drained: (Instant::now(), 0),
            first_lap: Live::default(),
            gap: 1,
            touched: BTreeMap::new(),
            counts: BTreeMap::new(),
            descriptors: BTreeMap::new(),
        };
        server.look_around();
        this.enlist(server, &Vec::from_iter(server.agents.all.keys().copied()), Actor::Background);
        this
    }

    fn enlist(&self, server: &mut Instance, agents: &[AgentId], actor: Actor) {
        let first = match self.brief.job.purpose {
            Purpose::Timing => Order::StopCounting,
            _ => Order::Begin(self.brief.job.detail),
        };
        for order in [first, Order::ActAs(actor)] {
            server.agents.order_some::<()>(agents, &order);
        }
    }

    pub fn is_due(&self, lap: u32) -> bool {
        let gained =
            u32::try_from((self.drained.1 - self.first_lap.blocks).max(0)).unwrap_or(u32::MAX);
        let affordable = (gained / BLOCKS_PER_LAP).next_power_of_two().max(self.gap);
        lap.is_multiple_of(affordable.min(lap.next_power_of_two() / 2 / READINGS_PER_WINDOW).max(1))
    }

    /// Returns a limit that has been reached, or that the next reading could pass. `is_last` says
    /// that the run will be judged at this lap.
    pub fn read(
        &mut self,
        (server, actor): (&mut Instance, Actor),
        lap: u32,
        is_last: bool,
    ) -> Option<Limit> {
        let joined = server.look_around();
        self.enlist(server, &joined, actor);
        server.program.limit_output();
        // A worker that has ended without failing a request was only replaced.
        server.has_lost_a_listener();
        let mut live = self.collect(server);
        if self.brief.job.trace.hangs_up() && live.blocks > self.drained.1 && lap > 0 {
            for _ in 0..LINGERING_SECONDS {
                self.clocks.skip_a_second(server, self.brief.time_to_finish());
            }
            live = self.collect(server);
        }
        let ends_a_window = lap > 1 && (is_last || lap.is_power_of_two());
        if ends_a_window || self.is_too_much(live.bytes - self.first_lap.bytes) && lap > 1 {
            live = self.drain(server, live);
            server.list_processes();
        }
        if lap == SCREEN_LAPS {
            let laps = BETWEEN_READINGS.div_duration_f64(self.brief.time_of_a_lap()) as u32;
            self.gap = laps.clamp(1, WIDEST_GAP).next_power_of_two();
        } else if lap <= 1 {
            (self.first_lap, self.drained) = (live, (Instant::now(), live.blocks));
        }
        let limit = self.enter(server, lap, is_last);
        self.is_too_much(live.bytes - self.first_lap.bytes).then_some(Limit::Memory).or(limit)
    }

    fn is_too_much(&self, gained_bytes: i64) -> bool {
        gained_bytes.max(0) as u64 > self.brief.job.memory_limit.saturating_add(self.spared)
    }

    fn collect(&self, server: &mut Instance) -> Live {
        server.await_idle(self.brief.time_to_finish());
        let each = server.agents.order::<Live>(&Order::Collect).into_iter();
        each.fold(Live::default(), |sum, (_, one)| Live {
            bytes: sum.bytes + one.bytes,
            blocks: sum.blocks + one.blocks,
        })
    }

    /// A server whose threads all sleep may still have work queued, behind a timer. So if it has more
    /// blocks than before, it gets pauses for as long as they free some. Growth is judged by the
    /// lowest reading of each window too, so once in a window is enough.
    fn drain(&mut self, server: &mut Instance, mut live: Live) -> Live {
        let (began, time_to_finish) = (Instant::now(), self.brief.time_to_finish());
        let mut pause = (self.drained.0.elapsed() / SHARE_TO_DRAIN).max(SHORTEST_PAUSE);
        if self.brief.job.trace.hangs_up() {
            pause = pause.max(time_to_finish);
        }
        // While timers free memory, their time need not really pass.
        let mut is_falling = false;
        while live.blocks > self.drained.1 && began.elapsed() < self.brief.patience.call {
            match is_falling {
                true => self.clocks.skip_a_second(server, time_to_finish),
                false => std::thread::sleep(pause.min(LONGEST_PAUSE)),
            }
            let before = std::mem::replace(&mut live, self.collect(server));
            if !std::mem::replace(&mut is_falling, live.blocks < before.blocks) && !is_falling {
                break;
            }
        }
        self.drained = (Instant::now(), live.blocks);
        live
    }

    fn enter(&mut self, server: &mut Instance, lap: u32, is_last: bool) -> Option<Limit> {
        let (mut limit, mut descriptors) = (None, 0);
        for (agent, mut reading) in server.agents.order::<Reading>(&Order::Read { lap, is_last }) {
            self.books.enter(&server.agents, agent, &mut reading, lap);
            self.touched.extend(reading.touched.map(|bytes| (agent, bytes)));
            self.uses_wall_clock |= reading.uses_wall_clock;
            let (now, most) = (reading.descriptors as i64, reading.descriptor_limit.min(1 << 16));
            let before = self.descriptors.insert(agent, now).filter(|_| lap > 1);
            if before.is_some_and(|before| could_pass(before, now, most as i64 * 7 / 8)) {
                limit = Some(Limit::Counted(Resource::Fd));
            } else if reading.mappings > MOST_MAPPINGS {
                limit = Some(Limit::Mappings);
            }
            descriptors += now;
        }
        self.books.strike_the_departed(&server.agents, lap);
        self.touched.retain(|agent, _| server.agents.all.contains_key(agent));
        let touched = self.touched.values().sum();
        self.books.count(Resource::Resident, touched, lap);
        for (resource, now) in [
            (Resource::Fd, descriptors),
            (Resource::Process, server.family.len() as i64),
            (Resource::Thread, server.further_threads() as i64),
        ] {
            let (first, latest) = self.counts.entry(resource).or_insert((now, now));
            let is_near = could_pass(std::mem::replace(latest, now), now, *first + MOST_TASKS);
            if is_near && lap > 1 && resource != Resource::Fd {
                limit = Some(Limit::Counted(resource));
            }
            self.books.count(resource, now - *first, lap);
        }
        limit.or(self.is_too_much(touched).then_some(Limit::Counted(Resource::Resident)))
    }

    /// The process that has touched most pages.
    pub fn fullest(&self) -> Option<AgentId> {
        self.touched.iter().max_by_key(|(_, bytes)| **bytes).map(|(agent, _)| *agent)
    }
}

/// The names of some of the newest things that are held.
pub(super) fn examples(server: &mut Instance, resource: Resource) -> Vec<String> {
    let threads = |pid: &u32| process::threads_of(*pid).into_iter().filter_map(|it| it.name());
    let process = |pid: &u32| Some(command_of(*pid)).filter(|it| !it.is_empty());
    let each: Vec<Vec<String>> = match resource {
        Resource::Fd => {
            server.agents.order(&Order::Descriptors).into_iter().map(|it| it.1).collect()
        }
        Resource::Thread => server.family.iter().map(|pid| threads(pid).collect()).collect(),
        _ => {
            let name = |pid| process(pid).unwrap_or("(ended, and not waited for)".into());
            vec![server.family.iter().map(name).collect()]
        }
    };
    newest_examples(each.into_iter().max_by_key(Vec::len).unwrap_or_default())
}
