//! A name for a fault that is the same in any model and shard, with one build of the runtime.

use crate::readings::Cause;
#[cfg(feature = "cli")]
use crate::report::Finding;
use crate::report::{Accumulation, Frame, Kind, Part};

/// The innermost frame alone may be a helper that many callers share.
const FRAMES: usize = 2;

/// `growth` leads with the root of the leak, since its largest site can differ from model to model.
pub(crate) fn of_growth(kind: Kind, growth: &Accumulation) -> String {
    let place = |part: &Part| {
        // A library makes every array or tensor in one place, so the line that asked for it counts.
        let line = Frame::own_lines(&part.stack).next().filter(|at| *at >= FRAMES);
        let frames = part.stack.iter().take(FRAMES).chain(line.map(|at| &part.stack[at]));
        let frames = frames.map(Frame::place);
        [part.resource.to_string()].into_iter().chain(frames).collect::<Vec<_>>().join(" ")
    };
    // Of an object's several buffers, any may be the largest when a run ends.
    let is_buffer = |part: &&Part| part.blocks_per_lap <= 0.0 && !part.stack.is_empty();
    let others = growth.parts.iter().filter(|it| is_buffer(it) && is_buffer(&&growth.head));
    format!("{kind} {}", others.map(place).fold(place(&growth.head), String::min))
}

/// A panic is known by its place in the source, and a crash by its `call`, whatever the signal.
pub(crate) fn of_fault(kind: Kind, cause: &Cause, call: &str) -> String {
    match cause {
        Cause::Panic(place) => format!("{kind} at {place}"),
        Cause::Crash | Cause::Hang => format!("{kind} {call}"),
    }
}

/// For a finding from a stored report that has no signature.
#[cfg(feature = "cli")]
pub(crate) fn of_reported(finding: &Finding) -> String {
    match &finding.growth {
        Some(growth) => of_growth(finding.kind, growth),
        None => finding.headline(),
    }
}

/// Whether findings from two reports are one fault. Routes that one check has merged may come out
/// with either one first.
#[cfg(feature = "cli")]
pub(crate) fn is_same_reported(a: &Finding, b: &Finding) -> bool {
    let is_route_of = |a: &Finding, b: &Finding| {
        let operation = a.growth.as_ref().and_then(|growth| growth.head.operation.as_ref());
        operation.zip(b.growth.as_ref()).is_some_and(|(name, it)| it.other_routes.contains(name))
    };
    let has_same_site = match (a.stack().first(), b.stack().first()) {
        (Some(a), Some(b)) => (a.function(), a.place()) == (b.function(), b.place()),
        (a, b) => a == b,
    };
    a.signature == b.signature
        || a.kind == b.kind && has_same_site && (is_route_of(a, b) || is_route_of(b, a))
}
