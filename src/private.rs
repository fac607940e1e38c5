use std::path::Path;

#[cfg(c_hooks)]
pub use crate::meter::c_heap;
pub use crate::meter::interposed;
pub use crate::meter::is_on as meter_is_on;
pub use crate::meter::rust_heap::{Counted, Installation, Recorder};
pub use crate::render::{bytes, count, number, printable};
use crate::schema::Schema;
pub use crate::settings::{Invocation, parse_time, shell_word};
pub use crate::text_file::{read as read_text, read_up_to as read_text_up_to};
use crate::trace::{Trace, TraceFile, shrink};
pub use crate::worker::hooks as resource_hooks;
pub use crate::worker::os::die_with_this_thread;
use crate::{Api, Report};

/// The report of a check that could not be made.
pub fn error_report(subject: String, error: String) -> Report {
    Report::of_error(subject, None, error)
}

/// A saved trace's text, and the model that it names.
pub fn read_trace(path: &Path) -> Result<(String, Option<String>), String> {
    let text = read_text(path)?;
    let model = TraceFile::read(&text)?.provenance.model;
    Ok((text, model))
}

/// The traces of one API as text, for the fuzzer and the benchmarks.
#[derive(Debug)]
pub struct TraceReader(Schema);

impl TraceReader {
    pub fn new(declare: fn(&mut Api)) -> Self {
        Self(Api::declare(declare).schema)
    }

    fn read(&self, text: &str) -> Result<Trace, String> {
        TraceFile::read(text)?.trace(&self.0)
    }

    pub fn reprint(&self, text: &str) -> Result<String, String> {
        self.read(text).map(|trace| trace.print(&self.0))
    }

    pub fn shrink(
        &self,
        text: &str,
        still_fails: &mut dyn FnMut(&str) -> bool,
    ) -> Result<String, String> {
        let still_fails = &mut |trace: &Trace| still_fails(&trace.print(&self.0));
        Ok(shrink(&self.0, self.read(text)?, still_fails).print(&self.0))
    }
}

/// Runs a trace in this process with no meter, for another tool to watch, and then exits.
pub fn plain_loop(declare: impl FnOnce(&mut Api), trace: &str, laps: u32, tears_down: bool) -> ! {
    crate::worker::plain_loop(Api::declare(declare), trace, laps, tears_down)
}
