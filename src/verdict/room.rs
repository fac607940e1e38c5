//! How much memory a run may gain.

use super::thresholds::{FIRST_ROOM, MOST_ROOM, SHARES_OF_THE_MACHINE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MemoryLimit {
    /// What a run gets at first.
    pub first: u64,
    /// What it gets if that much leaves its verdict open.
    pub whole: u64,
    /// Whether the whole is less than usual, because the machine is small.
    pub is_cut: bool,
}

impl MemoryLimit {
    /// `given` is the user's setting, which holds for every run alike.
    pub fn new(given: Option<u64>, available: Option<u64>) -> Self {
        if let Some(bytes) = given {
            return Self { first: bytes, whole: bytes, is_cut: false };
        }
        let whole = available.map_or(MOST_ROOM, |it| MOST_ROOM.min(it / SHARES_OF_THE_MACHINE));
        Self { first: whole.min(FIRST_ROOM), whole, is_cut: whole < MOST_ROOM }
    }

    /// What lies beyond a run's present limit of this many bytes.
    pub fn beyond(self, bytes: u64) -> Room {
        match (bytes < self.whole, self.is_cut) {
            (true, _) => Room::More,
            (false, true) => Room::OnALargerMachine,
            (false, false) => Room::None,
        }
    }
}

/// Whether a run could have more memory than its present limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    More,
    OnALargerMachine,
    None,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_four_gibibytes_or_a_quarter_of_what_is_available() {
        for (given, available, first, whole, beyond) in [
            (None, Some(64_000), 512, 4096, Room::None),
            (None, None, 512, 4096, Room::None),
            (None, Some(8000), 512, 2000, Room::OnALargerMachine),
            (None, Some(1000), 250, 250, Room::OnALargerMachine),
            (Some(9000), Some(1000), 9000, 9000, Room::None),
        ] {
            let bytes = |mebibytes: u64| mebibytes << 20;
            let limit = MemoryLimit::new(given.map(bytes), available.map(bytes));
            assert_eq!((limit.first, limit.whole), (bytes(first), bytes(whole)));
            assert_eq!(limit.beyond(limit.whole), beyond);
            assert_eq!(limit.beyond(limit.first) == Room::More, first < whole);
        }
    }
}
