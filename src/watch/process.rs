//! One watched process: its history, and what its agent is asked to do about it.
//!
//! Memory is scanned while it grows, and not as the process ends. By then `main` has returned or the
//! interpreter has gone, so what they held would seem lost, or be freed. And Ctrl-C or a lack of
//! memory leaves no time for a scan.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Instant;

use super::growth::{Growth, growing};
use super::history::History;
use crate::agent::protocol::{Ask, Hello, Scanned, TICK, Tell};
use crate::program::{command_of, obstacle};
use crate::readings::{Resource, SiteScan};
use crate::verdict::{Demise, LONGEST_EXPIRY};
use crate::wire;

/// A young process is judged this often, and an older one less often, down to the second figure.
const LAPS_BETWEEN_LOOKS: (u32, u32) = (8, 128);
/// A family goes on being sampled for this long after it last climbed, and for a quarter of the time
/// that it had climbed. A buffer that doubles does not climb at every moment.
const LAPS_OF_SAMPLING: u32 = 128;
/// A scan stops the process, and the next one waits this many times as long.
const REST_AFTER_A_SCAN: u32 = 20;

pub(super) struct Process {
    pub pid: u32,
    pub command: String,
    pub hello: Hello,
    pub history: History,
    pub end: Demise,
    /// The latest scan of each site.
    pub scans: BTreeMap<u32, SiteScan>,
    pub descriptors: Vec<String>,
    pub live_bytes: i64,
    /// `None` once the agent has gone.
    socket: Option<UnixStream>,
    next_look: u32,
    sampled: BTreeMap<u32, Sampled>,
    scanning_since: Option<Instant>,
    no_scan_before: Instant,
}

/// A family whose stacks are being taken.
struct Sampled {
    since: u32,
    until: u32,
    /// The lap of its next scan. `None` once more time would not change the answer.
    next_scan: Option<u32>,
}

impl Process {
    pub fn new(pid: u32, hello: Hello, socket: UnixStream) -> Self {
        // An agent that does not read must not hold up the others.
        _ = socket.set_write_timeout(Some(super::ROUND));
        Self {
            pid,
            command: command_of(pid),
            hello,
            history: History::default(),
            end: Demise::None,
            scans: BTreeMap::new(),
            descriptors: Vec::new(),
            live_bytes: 0,
            socket: Some(socket),
            next_look: 0,
            sampled: BTreeMap::new(),
            scanning_since: None,
            no_scan_before: Instant::now(),
        }
    }

    pub fn executable(&self) -> PathBuf {
        self.hello.executable.clone().into()
    }

    pub fn growing(&self) -> Vec<Growth<'_>> {
        growing(&self.history, &self.history.life(self.end))
    }

    pub fn is_being_scanned(&self) -> bool {
        self.scanning_since.is_some()
    }

    pub fn hear(&mut self, tell: Tell) {
        match tell {
            Tell::Tick(tick) => {
                self.live_bytes = tick.live_bytes;
                self.history.add(tick);
            }
            Tell::Scanned(scanned) => self.take_scans(scanned),
        }
    }

    /// Has stacks taken where something has begun to climb, and memory scanned where it goes on.
    pub fn steer(&mut self) {
        let laps = self.history.laps;
        if laps < self.next_look || self.is_being_scanned() {
            return;
        }
        self.next_look = laps + (laps / 32).clamp(LAPS_BETWEEN_LOOKS.0, LAPS_BETWEEN_LOOKS.1);
        let growing = self.growing().into_iter().filter(|it| it.resource != Resource::Resident);
        let climbs = growing.flat_map(|it| it.families.into_iter().map(move |id| (id, it.climb)));
        let climbs: Vec<_> = climbs.collect();

        let (before, mut is_due) = (self.sampled_families(), false);
        for (id, climb) in climbs {
            let first_scan = Some(laps + (climb.stretch.laps() / 2).max(2 * LAPS_BETWEEN_LOOKS.0));
            let new = Sampled { since: laps, until: 0, next_scan: first_scan };
            let sampled = self.sampled.entry(id).or_insert(new);
            sampled.until = laps + LAPS_OF_SAMPLING + climb.stretch.laps() / 4;
            is_due |= sampled.next_scan.is_some_and(|lap| lap <= laps);
        }
        self.sampled.retain(|_, sampled| sampled.until > laps);
        if self.sampled_families() != before {
            self.ask(&Ask::Stacks(self.sampled_families()));
        }
        if is_due && Instant::now() >= self.no_scan_before {
            self.scan();
        }
    }

    fn sampled_families(&self) -> Vec<u32> {
        let has_blocks = |id: &u32| self.history.families[id].site.resource.is_memory();
        self.sampled.keys().copied().filter(has_blocks).collect()
    }

    /// Asks for a reading, and for a scan of whatever grows.
    pub fn scan(&mut self) {
        let (laps, mut growing) = (self.history.laps, self.growing());
        growing.retain(|it| it.resource.is_memory());
        let since = growing.iter().map(|it| it.climb.stretch.from).min().unwrap_or(0);
        // Much of what Python has was made as it started, and would be taken for the holder.
        let since = if self.hello.is_python { since.midpoint(laps) } else { since };
        let names_holders = growing.iter().any(|it| it.climb.stands_out) && self.hello.is_python;
        let mut families = BTreeSet::from_iter(growing.iter().flat_map(|it| &it.families));
        // A slower part of the same leak may be seen to climb only when no scan is left to come.
        let gaining = self.history.families.iter().filter(|(_, it)| {
            it.site.resource.is_memory()
                && it.series.at(laps).blocks > it.series.at(laps / 2).blocks + 2
        });
        families.extend(gaining.map(|(id, _)| id).filter(|_| !growing.is_empty()));
        let with_samples = |id: &u32| [&[*id], &self.history.families[id].samples[..]].concat();
        let mut sites: Vec<u32> = families.into_iter().flat_map(with_samples).collect();
        if !sites.is_empty() && !obstacle::can_be_scanned(&self.executable()) {
            sites.clear();
        }
        // What is lost may have been held at first, so it is scanned again whenever its age has doubled.
        for sampled in
            self.sampled.values_mut().filter(|it| it.next_scan.is_some_and(|it| it <= laps))
        {
            let age = laps - sampled.since;
            sampled.next_scan = (TICK * age < LONGEST_EXPIRY).then_some(laps + age);
        }
        if self.ask(&Ask::Scan { sites, since, names_holders }) {
            self.scanning_since = Some(Instant::now());
        }
    }

    fn take_scans(&mut self, Scanned { scans, descriptors }: Scanned) {
        if let Some(began) = self.scanning_since.take() {
            self.no_scan_before = Instant::now() + began.elapsed() * REST_AFTER_A_SCAN;
        }
        let has_name =
            |scan: &SiteScan| scan.path.as_ref().is_some_and(|path| path.named.is_some());
        for scan in scans.into_iter().flatten() {
            // Python may have been too busy to say who the holder is.
            if scan.is_lost()
                || has_name(&scan)
                || !self.scans.get(&scan.site).is_some_and(has_name)
            {
                self.scans.insert(scan.site, scan);
            }
        }
        self.descriptors = descriptors;
    }

    fn ask(&self, ask: &Ask) -> bool {
        self.socket.as_ref().is_some_and(|socket| wire::send(socket, ask).is_ok())
    }

    /// An agent that is still there turns the meter off.
    pub fn hang_up(&mut self, end: Demise) {
        self.socket.take().inspect(|socket| _ = socket.shutdown(Shutdown::Both));
        (self.end, self.scanning_since) = (end, None);
    }
}
