//! Moves the clocks of all a server's processes alike.

use std::time::Duration;

use super::instance::Instance;
use crate::agent::protocol::Order;
use crate::readings::{ClockStep, MOST_WALL_CLOCK_OFFSET, Span};

/// The clocks are moved once this much is owed. A long jump could end a kept connection, or have a
/// supervisor take its workers for dead.
const MOVED_AT_ONCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Clocks {
    owed: Span,
    pub moved: Span,
}

impl Clocks {
    /// For the end of a lap. The server gets `time_to_finish` for what it is at.
    pub fn step(&mut self, server: &mut Instance, step: ClockStep, time_to_finish: Duration) {
        self.owed.monotonic += step.per_lap.monotonic;
        self.owed.wall += step.per_lap.wall;
        if self.owed.monotonic >= MOVED_AT_ONCE / step.gentleness {
            let per_lap = std::mem::take(&mut self.owed);
            self.jump(server, ClockStep { per_lap, ..step }, time_to_finish);
        }
    }

    /// Lets a second pass for its timers. The date stays.
    pub fn skip_a_second(&mut self, server: &mut Instance, time_to_finish: Duration) {
        let per_lap = Span { monotonic: Duration::from_secs(1), wall: Duration::ZERO };
        self.jump(server, ClockStep { per_lap, gentleness: 1 }, time_to_finish);
    }

    fn jump(&mut self, server: &mut Instance, step: ClockStep, time_to_finish: Duration) {
        // To a request that is still being served, the jump would be a timeout.
        server.await_idle(time_to_finish);
        server.agents.tell(&Order::MoveClock(step));
        self.moved.monotonic += step.per_lap.monotonic;
        self.moved.wall = (self.moved.wall + step.per_lap.wall).min(MOST_WALL_CLOCK_OFFSET);
    }
}
