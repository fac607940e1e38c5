//! The way into the subject: under the meter and the watchdog, with its panics caught.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use super::protocol::Stop;
use super::pulse::Pulse;
use super::{Calls, Event};
use crate::allow::shorten_path;
use crate::meter;
use crate::readings::{Actor, Cause, Fault};

/// The place and text of the last panic.
static LAST_PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

/// Replaces the panic hook. The default one keeps megabytes of symbols to print a backtrace.
pub(crate) fn record_panics() {
    panic::set_hook(Box::new(|info| {
        meter::as_harness(|| {
            let place = info.location().map(ToString::to_string).unwrap_or_default();
            let place = shorten_path(&place);
            let text =
                format!("panicked at {place}: {}", info.payload_as_str().unwrap_or("(no text)"));
            // If the panic ends in an abort, this is all that the parent hears of it.
            eprintln!("{text}");
            *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = (place, text);
        });
    }));
}

/// Ends a call as a panic would, for a subject in a language that has exceptions in their place.
#[cfg(feature = "ffi")]
pub(crate) fn fail(text: String) -> ! {
    // The first line may have values in it. The last one says where the exception came from.
    let place = meter::as_harness(|| text.lines().last().unwrap_or_default().to_owned());
    *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = (place, text);
    panic::resume_unwind(Box::new(()))
}

pub(crate) fn last_panic() -> (String, String) {
    LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Calls into the subject, under the meter and the watchdog.
pub(super) fn enter(pulse: &Pulse, actor: Actor, body: &mut dyn FnMut()) -> Result<(), Stop> {
    let outer = pulse.actor();
    pulse.floor.store((&raw const outer).addr(), Relaxed);
    pulse.set_actor(Some(actor));
    let result = panic::catch_unwind(AssertUnwindSafe(|| meter::as_subject(actor, body)));
    pulse.set_actor(outer);
    result.map_err(|_| {
        let ((place, message), lap) = (last_panic(), pulse.lap.load(Relaxed));
        Stop::Fault(Fault {
            cause: Cause::Panic(place),
            actor: Some(actor),
            lap,
            message,
            stack: Vec::new(),
        })
    })
}

/// Tells the subject's runtime of an event in which the subject's own code may run, as its
/// finalisers do in a collection.
pub(super) fn notify(pulse: &Pulse, calls: &Calls, event: Event) -> Result<(), Stop> {
    let mut result = Ok(());
    if calls.on_event.is_some() {
        enter(pulse, Actor::Background, &mut || result = calls.notify(event))?;
    }
    result.map_err(Stop::Error)
}
