use crate::Api;
pub use crate::meter::Installation;
#[cfg(c_hooks)]
pub use crate::meter::c_heap;
pub use crate::meter::interposed;
pub use crate::meter::is_on as meter_is_on;
pub use crate::meter::rust_heap::{Counted, Recorder};
use crate::schema::Schema;
use crate::trace::{Trace, TraceFile, shrink};
pub use crate::worker::hooks as resource_hooks;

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
