//! Tells a call that loses a block from a handle whose destruction does.
//!
//! Both have the same trace and the same stack. So the lap's calls are made once more, and memory
//! is scanned before any of their handles is destroyed.

use super::{Result, Search};
use crate::meter::{Detail, Stacks};
use crate::readings::Site;
use crate::readings::{Root, SiteScan};
use crate::subject::Halt;
use crate::trace::{Step, Trace, handle_names};

impl Search<'_> {
    /// The lap's handle that holds the blocks of `lost` for as long as it lives, if there is one.
    pub(super) fn last_holder(&mut self, trace: &Trace, lost: &Site) -> Result<Option<String>> {
        let made: Vec<_> = trace.lap().iter().flat_map(Step::makes).collect();
        if made.is_empty() || trace.new_thread {
            return Ok(None);
        }
        let once =
            Trace { setup_len: trace.steps.len(), ..trace.as_in_lap(self.schema, self.seed, 1) };
        let mut run = self.start(&once, Detail { stacks: Stacks::Early, for_scan: true })?;
        let scans = run.advance(0, false, self.clock.shrink_deadline()).and_then(|()| {
            let sites = run.readings.select(|site| *site == Site { early: true, ..lost.clone() });
            run.scan(&sites, 0)
        });
        self.end(&mut run);
        let scan = match scans {
            Err(Halt::Error(error)) => return Err(error),
            scans => scans.ok().flatten().and_then(|mut scans| scans.pop()),
        };
        Ok(match scan {
            Some(SiteScan { lost_blocks: 0, path: Some(path), .. }) => match path.root {
                Root::Handle(id) if made.contains(&&id) => {
                    handle_names(self.schema, trace).remove(&id)
                }
                _ => None,
            },
            _ => None,
        })
    }
}
