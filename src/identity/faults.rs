//! Whether two crashes, hangs or panics are one.

use crate::readings::{Cause, Fault};
use crate::trace::Trace;

/// A corrupted heap is noticed in whichever call comes next, so only a hang is tied to its call.
pub(crate) fn is_same(a: &Fault, b: &Fault) -> bool {
    a.cause == b.cause && (a.cause != Cause::Hang || a.actor == b.actor)
}

/// Whether a fault that is `known`, with its minimal trace, accounts for a `new` one.
pub(crate) fn accounts_for(
    (known, minimal): (&Fault, &Trace),
    (new, trace): (&Fault, &Trace),
) -> bool {
    match known.cause {
        // The calls that crash may have corrupted the process, and then anything can happen.
        Cause::Crash => {
            minimal.calls().all(|call| trace.calls_operation(call.operation))
                || is_same(known, new) && known.actor == new.actor
        }
        Cause::Hang | Cause::Panic(_) => is_same(known, new),
    }
}
