//! When to collect, for a subject in a language that collects garbage.
//!
//! Garbage that waits for a collection would read as growth, so the heap of such a subject is read
//! only right after one.

/// A collection walks all that is live. This many blocks for each lap cost about as much as a call.
const BLOCKS_PER_LAP: u32 = 256;
/// However large the heap, the windows that a run is judged by each get this many readings.
const READINGS_PER_WINDOW: u32 = 8;

pub(super) fn is_due(lap: u32, live_blocks: i64) -> bool {
    let affordable = u32::try_from(live_blocks.max(0)).unwrap_or(u32::MAX) / BLOCKS_PER_LAP;
    let longest = lap.next_power_of_two() / 2 / READINGS_PER_WINDOW;
    lap.is_multiple_of(affordable.next_power_of_two().min(longest).max(1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_larger_heap_is_collected_less_often_but_in_every_window() {
        for (laps, blocks, collections) in [
            (2049..=4096, 0, 2048),
            (2049..=4096, 500, 2048),
            (2049..=4096, 4096, 128),
            (2049..=4096, i64::MAX, 8),
            (0..=16, i64::MAX, 17),
        ] {
            assert_eq!(laps.filter(|lap| super::is_due(*lap, blocks)).count(), collections);
        }
    }
}
