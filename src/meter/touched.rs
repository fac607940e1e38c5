//! `resident`: the pages that the subject has touched, in what it has reserved.

use std::collections::HashMap;

use super::pages::page_size;
use super::resident::{PageMap, Reserved, Touched, reserved};
use crate::readings::Reservation;

/// A reading can take milliseconds, and whole pages show nothing in a few laps. So the short runs,
/// which are most of a search, take none.
const LAPS_WITHOUT_READINGS: u32 = 16;

/// One reservation at one reading.
struct Seen {
    reserved: Reserved,
    touched: Touched,
    /// How many of its pages count.
    pages: usize,
}

/// By the first page of each reservation.
type Reading = HashMap<usize, Seen>;

#[derive(Default)]
pub(crate) struct Resident {
    /// The bytes at the first reading.
    first: Option<i64>,
    /// For what is older than the run, the pages that it shared when it was first seen.
    shared: HashMap<usize, usize>,
    /// Two earlier readings with their laps, of which the first is at most half as late as the last.
    earlier: [(u32, Reading); 2],
}

impl Resident {
    pub fn can_be_read() -> bool {
        PageMap::open().is_some_and(|map| map.works())
    }

    /// Four times in each doubling window, and where the parent will judge the run.
    pub fn is_due(lap: u32, is_last: bool) -> bool {
        lap > LAPS_WITHOUT_READINGS + 1
            && (is_last || lap.is_multiple_of(lap.next_power_of_two() / 8))
    }

    /// The bytes that have been touched since the first reading.
    pub fn read(&mut self, lap: u32) -> Option<i64> {
        let now = self.look()?;
        let bytes = (now.values().map(|it| it.pages).sum::<usize>() * page_size()) as i64;
        if lap / 2 >= self.earlier[1].0 {
            self.earlier = [std::mem::take(&mut self.earlier[1]), (lap, now)];
        }
        Some(bytes - *self.first.get_or_insert(bytes))
    }

    /// The reservation that has gained most pages lately.
    pub fn fullest(&mut self) -> Option<Reservation> {
        let (now, earlier) = (self.look()?, &self.earlier[0].1);
        let gain = |(start, it): &(&usize, &Seen)| {
            it.pages.saturating_sub(earlier.get(start).map_or(0, |it| it.pages))
        };
        let (start, Seen { reserved, touched, .. }) = now.iter().max_by_key(gain)?;
        let page = touched.new_page(earlier.get(start).map(|it| &it.touched))?;
        Some(Reservation { bytes: reserved.bytes as u64, by: reserved.reserver(page) })
    }

    fn look(&mut self) -> Option<Reading> {
        // It is opened anew each time, since it would count as one of the subject's descriptors.
        let map = PageMap::open()?;
        let see = |reserved: Reserved| {
            let (start, touched) = (reserved.pages.start, map.touched(reserved.pages.clone()));
            // A write to a page from before the fork only moves it from `shared` to `own`, as in a
            // ring that was full from the start. Further shared pages are zeros, which cost nothing.
            let inherited = match reserved.is_older() {
                true => touched.shared.min(*self.shared.entry(start).or_insert(touched.shared)),
                false => 0,
            };
            (start, Seen { pages: touched.own() + inherited, reserved, touched })
        };
        Some(reserved().into_iter().map(see).collect())
    }
}
