//! Memory that is kept but bounded: no finding, but worth its size.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::memory::Patient;
use crate::identity::Known;
use crate::readings::{Actor, Resource};
use crate::report::{Cure, Curve, Note, RanOut};
use crate::schema::Schema;
use crate::subject::Run;
use crate::trace::{Call, Input, Step, Trace};
use crate::verdict::{Trend, plateau, trend};

/// With fewer entries, a table has not doubled often enough to show whether its growth is steady.
const FEWEST_VALUES: usize = 32;

/// What an operation was seen to keep between laps, in one run.
struct Kept {
    bytes: i64,
    /// The lap that reached it, and how long that run was.
    peak_lap: u32,
    laps: u32,
    ran_out: Option<RanOut>,
}

/// Growth that levelled off.
struct Grown {
    kept: Kept,
    trace: Trace,
    per_lap: f64,
    is_bounded_by_time: bool,
    cures: Vec<Cure>,
}

impl Grown {
    /// The plainest trace explains it best, and of those, the one that was followed furthest.
    fn rank(&self) -> impl Ord + use<> {
        let varied =
            self.trace.calls().flat_map(|call| &call.inputs).filter(|it| **it == Input::Any);
        (Reverse((self.trace.steps.len(), varied.count())), self.kept.bytes, self.kept.laps)
    }
}

/// Growth for each new shape, which stays small over all the shapes that are accepted.
pub(super) struct PerShape {
    pub key: (Actor, Resource),
    pub trace: Trace,
    pub per_lap: f64,
    /// The laps for which it was seen to grow.
    pub laps: u32,
    pub shapes: usize,
    /// What all those shapes would add up to.
    pub bytes: u64,
    pub cures: Vec<Cure>,
}

#[derive(Default)]
pub(super) struct Notes {
    per_shape: Vec<PerShape>,
    kept: BTreeMap<(Actor, Resource), Kept>,
    grown: BTreeMap<(Actor, Resource), Grown>,
    /// The live bytes of the longest run, which is known by its laps and its steps.
    pub longest: ((u32, usize), Curve),
}

impl Notes {
    /// Takes a run that was cleared.
    pub fn record(&mut self, run: &Run<'_>, trace: &Trace, known: &Known, clock_was_moved: bool) {
        let (readings, laps) = (&run.readings, run.readings.laps);
        if known.shows_in(readings) {
            return;
        }
        let length = (laps, trace.lap().len());
        if length > self.longest.0 && !trace.new_thread {
            let memory = readings.sum(&readings.select(|site| site.resource.is_memory()));
            self.longest = (length, memory.curve(laps));
        }
        let mut sites: BTreeMap<(Actor, Resource), Vec<u32>> = BTreeMap::new();
        for (id, (site, _)) in readings.sites.iter().filter(|(_, (s, _))| s.resource.is_memory()) {
            sites.entry((site.actor, site.resource)).or_default().push(*id);
        }
        let ran_out = |peak_lap: u32, was_steady| {
            let (argument, values) = run.draws.ran_out_near(peak_lap).filter(|_| peak_lap > 1)?;
            Some(RanOut { argument: argument.to_owned(), values, was_steady })
        };
        for (key @ (actor, _), ids) in sites {
            if let Some(found) = plateau(readings, &ids, |lap| ran_out(lap, true).is_some()) {
                let (bytes, peak_lap, per_lap) = (found.bytes, found.peak_lap, found.per_lap);
                let kept = Kept { bytes, peak_lap, laps, ran_out: ran_out(peak_lap, true) };
                let grown = Grown {
                    kept,
                    trace: trace.clone(),
                    per_lap,
                    is_bounded_by_time: clock_was_moved && ran_out(peak_lap, true).is_none(),
                    cures: Vec::new(),
                };
                // A cache that is still filling when its run is cleared has been noted in full before.
                let is_whole = peak_lap <= laps - laps / 8
                    || !self.grown.contains_key(&key)
                        && trend(&readings.sum(&ids), laps) != Trend::Steady;
                if is_whole && self.grown.get(&key).is_none_or(|best| grown.rank() > best.rank()) {
                    self.grown.insert(key, grown);
                }
            }
            // What a call in the setup keeps is its handle.
            let is_in_setup = |call: &Call| actor == Actor::Operation(call.operation as u16);
            if trace.setup().iter().filter_map(Step::call).any(is_in_setup) {
                continue;
            }
            let Some((peak_lap, bytes)) = readings.sum(&ids).peak(laps) else { continue };
            if self.kept.get(&key).map_or(bytes > 0, |kept| (bytes, laps) > (kept.bytes, kept.laps))
            {
                let ran_out = ran_out(peak_lap, false).filter(|it| it.values < FEWEST_VALUES);
                self.kept.insert(key, Kept { bytes, peak_lap, laps, ran_out });
            }
        }
    }

    pub fn add_per_shape(&mut self, new: PerShape) {
        match self.per_shape.iter_mut().find(|it| it.key == new.key) {
            Some(old) if old.bytes < new.bytes => *old = new,
            Some(_) => {}
            None => self.per_shape.push(new),
        }
    }

    /// Leaves out growth that only levelled off for want of the shapes that are noted.
    fn forget_what_is_noted(&mut self) {
        let is_noted =
            |key, bytes| self.per_shape.iter().any(|it| it.key == key && bytes <= it.bytes);
        self.grown.retain(|key, it| !is_noted(*key, it.kept.bytes as u64));
    }

    /// Each growth that levelled off.
    pub fn patients(&mut self) -> impl Iterator<Item = Patient<'_>> {
        self.forget_what_is_noted();
        let patient = |trace, (_, resource), per_lap, laps, cures| Patient {
            trace,
            resource,
            sites: None,
            per_lap,
            laps,
            cures,
        };
        let grown = self.grown.iter_mut().map(move |(key, it)| {
            patient(&it.trace, *key, it.per_lap, it.kept.peak_lap, &mut it.cures)
        });
        let per_shape = self
            .per_shape
            .iter_mut()
            .map(move |it| patient(&it.trace, it.key, it.per_lap, it.laps, &mut it.cures));
        grown.chain(per_shape)
    }

    /// The largest first. `is_explained` accepts the operations that have a finding.
    pub fn report(mut self, schema: &Schema, is_explained: impl Fn(Actor) -> bool) -> Vec<Note> {
        let note = |(actor, resource): (Actor, Resource), kept: Kept| Note {
            operation: schema.actor_name(actor),
            resource: schema.metered(resource),
            bytes: kept.bytes as u64,
            peak_lap: kept.peak_lap,
            laps: kept.laps,
            ran_out: kept.ran_out,
            ..Note::default()
        };
        self.forget_what_is_noted();
        // Growth says all about its operation, unless that keeps much more, as in an arena.
        self.kept.retain(|key @ (actor, _), kept| {
            !is_explained(*actor)
                && self.grown.get(key).is_none_or(|it| kept.bytes / 4 > it.kept.bytes)
        });
        let mut notes: Vec<Note> =
            self.kept.into_iter().map(|(key, kept)| note(key, kept)).collect();
        notes.extend(self.grown.into_iter().map(|(key, grown)| Note {
            trace: Some(grown.trace.print(schema)),
            per_lap: Some(grown.per_lap),
            is_bounded_by_time: grown.is_bounded_by_time,
            cures: grown.cures,
            ..note(key, grown.kept)
        }));
        notes.extend(self.per_shape.into_iter().map(|it| {
            let kept =
                Kept { bytes: it.bytes as i64, peak_lap: it.laps, laps: it.laps, ran_out: None };
            Note {
                trace: Some(it.trace.print(schema)),
                per_lap: Some(it.per_lap),
                shapes: Some(it.shapes as u64),
                cures: it.cures,
                ..note(it.key, kept)
            }
        }));
        notes.sort_by_key(|note| Reverse(note.bytes));
        notes
    }
}
