//! A trace as a plain loop: in this process, and with no meter, for another tool to watch.

use std::time::Duration;

use super::Declaration;
use super::execute::Executor;
use super::pulse::Pulse;
use super::{Job, Purpose, os};
use crate::meter::{Detail, process};
use crate::trace::{Draws, TraceFile};

/// Runs `laps` of a trace, destroys the setup's handles if `tears_down`, and ends the process.
///
/// # Panics
/// If the trace does not fit the API, or a call panics.
pub(crate) fn plain_loop(api: Declaration, trace: &str, laps: u32, tears_down: bool) -> ! {
    let trace = TraceFile::read(trace).and_then(|file| file.trace(&api.schema));
    let trace = trace.unwrap_or_else(|why| panic!("the trace cannot be run: {why}"));
    let values = Draws::new(&api.schema, &trace, 0).next_laps(laps);
    let job = Job {
        trace,
        detail: Detail::PLAIN,
        memory_limit: u64::MAX,
        purpose: Purpose::Readings,
        variant: None,
    };
    let (pulse, values) = (Pulse::default(), &mut values.split('\n'));
    let mut executor = Executor::new(&api, &job, &pulse);
    let ran = executor
        .setup()
        .and_then(|()| (1..=laps).try_for_each(|lap| executor.lap(lap, values)))
        .and_then(|()| if tears_down { executor.teardown() } else { Ok(()) });
    assert!(ran.is_ok(), "a call in the trace panicked");
    // Under Valgrind a thread that waits for its turn looks idle, so go by its work instead.
    let mut worked = Duration::ZERO;
    while process::time_on_other_threads() > worked + Duration::from_millis(1) {
        worked = process::time_on_other_threads();
        std::thread::sleep(Duration::from_millis(500));
    }
    // The handles must still be on the stack when the other tool looks.
    std::hint::black_box(&executor);
    os::exit_at_once()
}
