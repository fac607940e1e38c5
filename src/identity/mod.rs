//! Whether two things are the same fault.

mod routes;

pub(crate) use routes::{Place, is_same_fault};

use crate::report::{Finding, Frame, Part};

/// The same for one fault in any model and shard, with one build of the runtime.
pub(crate) fn signature(finding: &Finding) -> String {
    /// The innermost frame alone may be a helper that many callers share.
    const FRAMES: usize = 2;
    let place = match &finding.growth {
        Some(growth) => {
            let place = |part: &Part| {
                let frames = part.stack.iter().take(FRAMES).map(Frame::place);
                [part.resource.clone()].into_iter().chain(frames).collect::<Vec<_>>().join(" ")
            };
            // Of an object's several buffers, any may be the largest when a run ends.
            let is_buffer = |part: &&Part| part.blocks_per_lap <= 0.0 && !part.stack.is_empty();
            let others = growth.parts.iter().filter(|it| is_buffer(it) && is_buffer(&&growth.head));
            others.map(place).fold(place(&growth.head), String::min)
        }
        None => {
            let line = finding.message().and_then(|text| text.lines().next()).unwrap_or_default();
            // A panic is known by its place, and a crash by its call, whatever the signal.
            let (call, what) = line.split_once(", ").unwrap_or((line, ""));
            let at = what.strip_prefix("panicked ").and_then(|rest| rest.split(": ").next());
            at.unwrap_or(call).to_owned()
        }
    };
    format!("{} {place}", finding.kind)
}
