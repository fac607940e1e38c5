//! Memory that is kept but bounded: no finding, but worth its size.

use std::collections::BTreeMap;

use super::known::Known;
use super::last_whole_window;
use crate::readings::{Actor, Resource};
use crate::report::{Curve, Note, RanOut};
use crate::schema::Schema;
use crate::subject::Run;
use crate::trace::Trace;
use crate::verdict::steadily_growing;

/// With fewer entries, a table has not doubled often enough to show whether its growth is steady.
const FEWEST_VALUES: usize = 32;

struct Kept {
    amount: i64,
    /// The lap that reached it, and how long that run was.
    peak_lap: u32,
    laps: u32,
    ran_out: Option<RanOut>,
}

/// The most that each operation was seen to keep between laps.
#[derive(Default)]
pub(super) struct Notes {
    kept: BTreeMap<(Actor, Resource), Kept>,
    /// The live bytes of the longest run, which is known by its laps and its steps.
    pub longest: ((u32, usize), Curve),
}

impl Notes {
    /// Takes a run that was cleared.
    pub fn record(&mut self, run: &Run<'_>, trace: &Trace, known: &Known) {
        let readings = &run.readings;
        if known.shows_in(readings) {
            return;
        }
        let length = (readings.laps, trace.lap().len());
        if length > self.longest.0 && !trace.new_thread {
            let memory = readings.sum(&readings.select(|site| site.resource.is_memory()));
            self.longest = (length, memory.curve(readings.laps));
        }
        let mut sites: BTreeMap<(Actor, Resource), Vec<u32>> = BTreeMap::new();
        for (id, (site, _)) in readings.sites.iter().filter(|(_, (s, _))| s.resource.is_memory()) {
            sites.entry((site.actor, site.resource)).or_default().push(*id);
        }
        for (key @ (actor, _), ids) in sites {
            // What a call in the setup keeps is its handle.
            let is_in_setup =
                |call: &crate::trace::Call| actor == Actor::Operation(call.operation as u16);
            if trace.setup().iter().filter_map(|step| step.call()).any(is_in_setup) {
                continue;
            }
            let Some((peak_lap, amount)) = readings.sum(&ids).peak(readings.laps) else { continue };
            if self
                .kept
                .get(&key)
                .map_or(amount > 0, |kept| (amount, readings.laps) > (kept.amount, kept.laps))
            {
                let ran_out = run.draws.ran_out_near(peak_lap).filter(|_| peak_lap > 1);
                let ran_out = ran_out.and_then(|(argument, values)| {
                    // A high-water mark is reached late too, but not by steady growth.
                    let was_steady = steadily_growing(readings, last_whole_window(values as u32))
                        .any(|sites| sites.iter().any(|site| ids.contains(site)));
                    let ran_out = RanOut { argument: argument.to_owned(), values, was_steady };
                    (was_steady || values < FEWEST_VALUES).then_some(ran_out)
                });
                self.kept.insert(key, Kept { amount, peak_lap, laps: readings.laps, ran_out });
            }
        }
    }

    /// The largest first.
    pub fn report(self, schema: &Schema, is_explained: impl Fn(Actor) -> bool) -> Vec<Note> {
        let open = self.kept.into_iter().filter(|((actor, _), _)| !is_explained(*actor));
        let note = |((actor, resource), kept): ((Actor, Resource), Kept)| Note {
            operation: schema.actor_name(actor),
            resource: schema.resource_name(resource).to_owned(),
            bytes: kept.amount as u64,
            peak_lap: kept.peak_lap,
            laps: kept.laps,
            ran_out: kept.ran_out,
            ..Note::default()
        };
        let mut notes: Vec<Note> = open.map(note).collect();
        notes.sort_by_key(|note| std::cmp::Reverse(note.bytes));
        notes
    }
}
