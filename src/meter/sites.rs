//! Sites: the places that blocks are charged to, each with its live bytes and blocks.

use std::ops::RangeInclusive;

use super::pages::Pages;
use super::table::{Table, mix};
use crate::readings::{Actor, Change, Resource};

/// The site of blocks that are the harness's, or older than the run.
pub(super) const UNCOUNTED: u32 = 0;

/// A watched program's samples get no new stacks beyond so many frames in all, since a recursion has
/// no end of them, and the meter must not grow all night.
const MOST_SAMPLED_FRAMES: usize = 1 << 18;

#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub resource: Resource,
    pub actor: Actor,
    /// Made in the setup or the first lap.
    pub early: bool,
    /// How deep in the stack. It tells most calling contexts apart and costs nothing to read.
    pub depth: usize,
    /// In a watched program, the site of its depth that a stack was sampled from. Otherwise 0.
    pub sampled_from: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Site {
    pub origin: Origin,
    frames: (usize, usize),
    /// How many modules were known when the stack was taken.
    pub modules: usize,
    pub has_survivors: bool,
    /// Allocations and bytes, whether freed since or not.
    pub allocated: (i64, i64),
    live: (i64, i64),
    read: (i64, i64),
    touched: bool,
}

impl Site {
    pub fn has_stack(&self) -> bool {
        self.frames.0 < self.frames.1
    }
}

pub(super) struct Sites {
    /// Site n is at index n - 1.
    sites: Pages<Site>,
    /// The sites up to this one are from earlier epochs, and no longer count.
    retired: u32,
    by_key: Table<u32>,
    frames: Pages<usize>,
    touched: Pages<u32>,
    pub live_bytes: i64,
    pub live_blocks: i64,
}

impl Sites {
    pub const fn new() -> Self {
        Self {
            sites: Pages::new(),
            retired: UNCOUNTED,
            by_key: Table::new(),
            frames: Pages::new(),
            touched: Pages::new(),
            live_bytes: 0,
            live_blocks: 0,
        }
    }

    pub fn len(&self) -> u32 {
        self.sites.len() as u32
    }

    #[inline(always)]
    pub fn counts(&self, id: u32) -> bool {
        id > self.retired
    }

    pub fn of_this_epoch(&self) -> RangeInclusive<u32> {
        self.retired + 1..=self.len()
    }

    /// Retires every site. They stay in the list, since live blocks still name them.
    pub fn begin_epoch(&mut self) {
        (self.retired, self.by_key) = (self.len(), Table::new());
        (self.live_bytes, self.live_blocks) = (0, 0);
        self.touched.clear();
    }

    #[inline(always)]
    pub fn get(&self, id: u32) -> &Site {
        &self.sites[id as usize - 1]
    }

    pub fn frames(&self, site: &Site) -> &[usize] {
        &self.frames[site.frames.0..site.frames.1]
    }

    #[inline(always)]
    pub fn key(origin: Origin, frames: &[usize]) -> u64 {
        let tag = (origin.actor.code() as u64) << 8 | (origin.resource.code() as u64) << 1;
        let mut key = mix(1, (origin.sampled_from as u64) << 32 | tag | origin.early as u64);
        if frames.is_empty() {
            return mix(key, if origin.early { 0 } else { origin.depth as u64 }) | 1 << 63;
        }
        for frame in frames {
            key = mix(key, *frame as u64);
        }
        key | 1 << 63
    }

    pub fn find(&self, origin: Origin, frames: &[usize]) -> Option<u32> {
        self.by_key.get(Self::key(origin, frames))
    }

    /// A library that is opened again may be given other addresses. `anywhere` is a hash of the
    /// stack that does not depend on them.
    pub fn add_stack(
        &mut self,
        origin: Origin,
        frames: &[usize],
        anywhere: u64,
        modules: usize,
    ) -> u32 {
        let key = Self::key(origin, &[anywhere as usize]);
        let id = self.by_key.get(key).unwrap_or_else(|| self.find_or_add(origin, frames, modules));
        self.by_key.insert(key, id);
        self.by_key.insert(Self::key(origin, frames), id);
        id
    }

    /// The site that [`Self::remember`] was last given for this origin, depth and fingerprint.
    pub fn recall(&self, origin: Origin, fingerprint: u64) -> Option<u32> {
        self.find(origin, &[fingerprint as usize, origin.depth])
    }

    pub fn remember(&mut self, origin: Origin, fingerprint: u64, id: u32) {
        self.by_key.insert(Self::key(origin, &[fingerprint as usize, origin.depth]), id);
    }

    pub fn find_or_add(&mut self, origin: Origin, frames: &[usize], modules: usize) -> u32 {
        let key = Self::key(origin, frames);
        if let Some(id) = self.by_key.get(key) {
            return id;
        }
        let first = self.frames.len();
        frames.iter().for_each(|frame| self.frames.push(*frame));
        self.sites.push(Site {
            origin,
            frames: (first, self.frames.len()),
            modules,
            has_survivors: false,
            allocated: (0, 0),
            live: (0, 0),
            read: (0, 0),
            touched: false,
        });
        self.by_key.insert(key, self.len());
        self.len()
    }

    pub fn charge(&mut self, id: u32, bytes: i64, blocks: i64) {
        if !self.counts(id) {
            return;
        }
        self.live_bytes += bytes;
        self.live_blocks += blocks;
        let site = &mut self.sites[id as usize - 1];
        site.live = (site.live.0 + bytes, site.live.1 + blocks);
        if !site.touched {
            site.touched = true;
            self.touched.push(id);
        }
    }

    pub fn has_room_for_samples(&self) -> bool {
        self.frames.len() < MOST_SAMPLED_FRAMES
    }

    /// The next reading has every site that holds something.
    #[cfg(all(c_hooks, feature = "ffi"))]
    pub fn forget_readings(&mut self) {
        for id in self.of_this_epoch() {
            self.sites[id as usize - 1].read = (0, 0);
            self.charge(id, 0, 0);
        }
    }

    pub fn count_allocation(&mut self, id: u32, bytes: i64) {
        let allocated = &mut self.sites[id as usize - 1].allocated;
        *allocated = (allocated.0 + 1, allocated.1 + bytes);
    }

    /// Appends the counts that differ from the last reading.
    pub fn read(&mut self, lap: u32, changes: &mut Pages<Change>) {
        while let Some(id) = self.touched.pop() {
            let site = &mut self.sites[id as usize - 1];
            site.touched = false;
            if site.live.0 != site.read.0 || site.live.1 != site.read.1 {
                site.read = site.live;
                site.has_survivors = true;
                changes.push(Change { site: id, lap, amount: site.live.0, blocks: site.live.1 });
            }
        }
    }
}
