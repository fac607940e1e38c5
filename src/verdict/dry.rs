//! Whether an operation that used to work has stopped for good, as it does when a pool runs dry.

use super::thresholds::{FEWEST_GOOD_LAPS, LONGER_THAN_USUAL, SAME_LAP, SCREEN_LAPS};

/// How one operation fared in a run. A lap is good if any of its calls succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    pub good_laps: u32,
    pub last_good_lap: u32,
    /// The laps in which all its calls failed, before the last good one and after it.
    pub bad_before: u32,
    pub bad_since: u32,
}

impl Record {
    /// Whether it has failed for longer than its earlier failures would explain.
    pub fn looks_dry(self) -> bool {
        let usual = f64::from(self.bad_before) / f64::from(self.good_laps.max(1));
        self.good_laps >= FEWEST_GOOD_LAPS && f64::from(self.bad_since) > usual * LONGER_THAN_USUAL
    }

    /// Whether it has also failed for about as long as it worked.
    pub fn is_dry(self) -> bool {
        self.looks_dry() && self.bad_since >= self.last_good_lap.max(SCREEN_LAPS)
    }

    /// The laps after which a run like this one is dry, if it stays as it is.
    pub fn laps_to_be_sure(self) -> u32 {
        self.last_good_lap.saturating_mul(2).saturating_add(SCREEN_LAPS)
    }

    /// Whether two runs stopped working at about the same lap.
    pub fn agrees_with(self, other: Self) -> bool {
        let (a, b) = (self.last_good_lap, other.last_good_lap);
        a.max(b) <= a.min(b).saturating_mul(SAME_LAP)
    }

    /// Whether it still worked well after the `dry` run had stopped.
    pub fn outlasts(self, dry: Self) -> bool {
        self.last_good_lap > dry.last_good_lap.saturating_mul(SAME_LAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(good_laps: u32, bad_before: u32, bad_since: u32) -> Record {
        Record { good_laps, last_good_lap: good_laps + bad_before, bad_before, bad_since }
    }

    #[test]
    fn only_a_long_and_unusual_run_of_failures_is_dry() {
        for (name, it, looks_dry, is_dry) in [
            ("it always works", record(4096, 0, 0), false, false),
            ("it never works", record(0, 0, 4096), false, false),
            ("it works once, as `start` does", record(1, 0, 4095), false, false),
            ("a pool of four", record(4, 0, 16), true, true),
            ("a pool that has just run dry", record(4095, 0, 1), true, false),
            ("a pool that has long been dry", record(1024, 0, 1024), true, true),
            ("bad luck, where every other call fails", record(500, 500, 8), false, false),
            ("a pool, where every other call fails", record(500, 500, 1000), true, true),
            ("it seldom works", record(4, 400, 600), false, false),
        ] {
            assert_eq!((it.looks_dry(), it.is_dry()), (looks_dry, is_dry), "{name}");
        }
    }

    #[test]
    fn runs_agree_within_a_factor_of_two() {
        for (laps, agrees, outlasts) in [(49, false, false), (50, true, false), (201, false, true)]
        {
            let (first, other) = (record(100, 0, 100), record(laps, 0, 100));
            assert_eq!((other.agrees_with(first), other.outlasts(first)), (agrees, outlasts));
        }
    }
}
