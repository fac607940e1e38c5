use std::path::Path;

use crate::api::Schema;
#[cfg(c_hooks)]
pub use crate::meter::c_heap;
pub use crate::meter::is_on as meter_is_on;
pub use crate::meter::rust_heap::{Counted, Installation, Recorder};
pub use crate::report::{bytes, count, number, printable};
pub use crate::settings::{Invocation, parse_time, shell_word};
pub use crate::text_file::{read as read_text, read_up_to as read_text_up_to};
use crate::trace::{Trace, TraceFile, shrink};
pub use crate::worker::{die_with_this_thread, plain_loop};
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
