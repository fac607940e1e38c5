//! What a run has cost so far, in forms that do not depend on how busy the machine is.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::protocol::Effort;
use crate::meter;

/// How long the calling thread has been ready to run while other work had every core. It is zero
/// where the kernel does not say.
pub(crate) fn time_without_a_core() -> Duration {
    use procfs::FromRead;
    let statistics = procfs::process::Schedstat::from_file("/proc/thread-self/schedstat");
    Duration::from_nanos(statistics.map_or(0, |it| it.run_delay))
}

pub(crate) fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// Reading the kernel's statistics costs more than this much waiting could matter.
const NEGLIGIBLE: Duration = Duration::from_millis(2);

/// Times a runner while it works on requests, and not while it waits for the next.
pub(super) struct Stopwatch {
    cpu_before: Duration,
    /// What the process had waited before the run began. A fork has only just begun itself.
    waited_before: Duration,
    earlier_requests: Duration,
    request_began: Instant,
}

impl Stopwatch {
    pub fn start() -> Self {
        let cpu_before = cpu_time();
        Self {
            cpu_before,
            waited_before: if cpu_before < NEGLIGIBLE {
                Duration::ZERO
            } else {
                time_without_a_core()
            },
            earlier_requests: Duration::ZERO,
            request_began: Instant::now(),
        }
    }

    pub fn resume(&mut self) {
        self.request_began = Instant::now();
    }

    pub fn pause(&mut self) -> Effort {
        let effort = self.read();
        self.earlier_requests = effort.wall;
        effort
    }

    pub fn has_worked_for(&self, allowance: Duration) -> bool {
        self.wall() > allowance && self.read().work > allowance
    }

    fn wall(&self) -> Duration {
        self.earlier_requests + self.request_began.elapsed()
    }

    fn read(&self) -> Effort {
        let (wall, cpu) = (self.wall(), cpu_time().saturating_sub(self.cpu_before));
        let waited = match wall < NEGLIGIBLE {
            true => Duration::ZERO,
            false => time_without_a_core().saturating_sub(self.waited_before),
        };
        let own = cpu + meter::clock::slept();
        Effort { wall, own, work: wall.saturating_sub(waited).max(own.min(wall)), waited }
    }
}
