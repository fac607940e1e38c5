//! Blocks that are lost too seldom for a run to show steady growth.

use std::collections::BTreeMap;

use super::rising::Rising;
use crate::readings::SiteScan;
use crate::subject::{Halt, Run};
use crate::verdict::{Blocks, Rise, Trend};

/// The sites that had lost blocks after the warm-up, by some lap of a run.
pub(super) struct Losses {
    laps: u32,
    scans: BTreeMap<u32, SiteScan>,
}

impl Losses {
    /// `late` are the sites that have gained blocks since the first quarter of the run so far.
    pub fn scan(run: &mut Run<'_>, late: &[u32]) -> Result<Self, Halt> {
        let laps = run.readings.laps;
        Ok(Self { laps, scans: run.scan(late, laps / 4 + 1)? })
    }

    /// How many blocks are lost. Once one surely is, those that may be count too. So does a lone one
    /// of the same size, whatever holds it: that may be the pointer that the next one overwrites.
    pub fn count(&self) -> u64 {
        let lost = || self.scans.values().filter(|scan| scan.is_lost_but_for_one());
        let is_hidden = |scan: &&SiteScan| {
            scan.may_be_held_by_a_stale_word()
                || scan.reachable_blocks == 1 && lost().any(|it| it.sizes == scan.sizes)
        };
        match lost().map(|scan| scan.lost_blocks).sum() {
            0 => 0,
            lost => lost + self.scans.values().filter(is_hidden).count() as u64,
        }
    }

    pub fn blocks(&self) -> Blocks {
        if self.count() > 0 {
            Blocks::Lost
        } else if self.scans.values().any(SiteScan::may_be_held_by_a_stale_word) {
            Blocks::MaybeLost
        } else {
            Blocks::Held
        }
    }

    /// `rising`, with the losses in place of what grows steadily, and their scans. `None` if there
    /// are none.
    pub fn into_growth(
        self,
        run: &Run<'_>,
        rising: Rising,
    ) -> Option<(Rising, BTreeMap<u32, SiteScan>)> {
        let (readings, mut scans) = (&run.readings, self.scans);
        scans.retain(|_, scan| scan.is_lost_but_for_one());
        // A site's first block has no stack, and so a site of its own.
        let has_stack = |id: &u32| !readings.site(*id).stack.is_empty();
        if scans.keys().any(has_stack) {
            scans.retain(|id, _| has_stack(id));
        }
        let sites: Vec<u32> = scans.keys().copied().collect();
        let (last_loss, _) = readings.sum(&sites).peak(self.laps).filter(|_| !sites.is_empty())?;
        // The rate is that of the last window, which must hold a loss.
        let laps = self.laps.min(last_loss.saturating_mul(2).saturating_sub(1));
        let all = sites.iter().map(|id| Rise { sites: vec![*id], trend: Trend::Steady }).collect();
        Some((Rising { laps, all, ..rising }, scans))
    }
}
