//! A front end's functions, as the [`Calls`] of a worker.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

use serde_json::json;

use super::spec::{InputSpec, Spec};
use crate::meter::{as_harness, as_subject};
use crate::readings::{Actor, Clues, Named};
use crate::worker::{Call, Calls, Cross, Event, Failure, Returned, Supply, enter, fork};

/// Each function gets the front end's context first. One that returns a `bool` says whether it
/// succeeded.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Callbacks {
    /// Calls an operation, with its handles and its values each in the order of its inputs. If the
    /// operation makes a handle, it is stored in `made`. The text of a failure need only be kept
    /// for `error_text` if `is_quoted` is set, since making it may allocate for good.
    call: unsafe extern "C" fn(
        context: *mut c_void,
        operation: usize,
        handles: *const Handle,
        values: *const i64,
        made: *mut Handle,
        is_quoted: bool,
    ) -> bool,
    /// Ends a handle. If `is_taken`, an operation has become its owner, so it is not cleaned up.
    destroy: unsafe extern "C" fn(context: *mut c_void, handle: Handle, is_taken: bool) -> bool,
    gauge: unsafe extern "C" fn(context: *mut c_void, gauge: usize, amount: *mut u64) -> bool,
    notify: unsafe extern "C" fn(context: *mut c_void, event: Event) -> bool,
    /// Why the last function failed, in UTF-8, and valid until the next call. The first line says
    /// what went wrong, and any others say where.
    error_text: unsafe extern "C" fn(context: *mut c_void) -> *const c_char,
    /// Takes JSON with `clues`, a list of [`Clues`], and `handles`, which has each live one by its
    /// name. Returns a list with a [`Named`] or null for each, as JSON that is valid until the next
    /// call, or else null.
    name_holders:
        unsafe extern "C" fn(context: *mut c_void, question: *const c_char) -> *const c_char,
}

/// Whatever the front end made. The engine only hands it back.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(super) struct Handle(pub *mut c_void);

// SAFETY: a handle leaves its thread only if the front end has declared that it may.
unsafe impl Send for Handle {}

#[derive(Clone, Copy)]
pub(super) struct Foreign {
    callbacks: Callbacks,
    context: *mut c_void,
    /// A check counts all that a callback allocates, since the subject may keep it. A profile counts
    /// only what the callback has measured.
    is_profile: bool,
}

thread_local! {
    /// In a callback of a profile, who is being measured.
    static MEASURED: Cell<Option<Actor>> = const { Cell::new(None) };
}

pub(super) fn measure(body: &mut dyn FnMut()) {
    match MEASURED.get() {
        Some(actor) => as_subject(actor, body),
        None => body(),
    }
}

// SAFETY: one thread calls at a time, and it is another than the first only with `new_threads`.
unsafe impl Send for Foreign {}
// SAFETY: as above.
unsafe impl Sync for Foreign {}

impl Foreign {
    /// # Safety
    /// The functions do as [`Callbacks`] says with this context, for as long as the result is used.
    pub unsafe fn new(callbacks: Callbacks, context: *mut c_void) -> Self {
        Self { callbacks, context, is_profile: false }
    }

    pub fn in_a_profile(self) -> Self {
        Self { is_profile: true, ..self }
    }

    fn as_callback_of<R>(self, actor: Actor, body: impl FnOnce() -> R) -> R {
        if !self.is_profile {
            return body();
        }
        as_harness(|| {
            MEASURED.set(Some(actor));
            body()
        })
    }

    pub fn calls(self, spec: &Spec) -> Calls {
        let operation = |(index, operation): (usize, &super::spec::OperationSpec)| -> Call {
            let (inputs, makes) = (operation.inputs.clone(), operation.makes.is_some());
            let actor = Actor::Operation(index as u16);
            Box::new(move |supply| {
                self.as_callback_of(actor, || self.call(index, &inputs, makes, supply))
            })
        };
        let (kinds, gauges) = (0..spec.kinds.len(), 0..spec.gauges.len());
        let destroyer = |kind: usize| {
            Box::new(move |handle: Box<dyn Any>| {
                self.as_callback_of(Actor::Destroy(kind as u16), || {
                    self.destroy(unbox(&*handle), false)
                });
            }) as _
        };
        Calls {
            operations: spec.operations.iter().enumerate().map(operation).collect(),
            destroyers: kinds.clone().map(destroyer).collect(),
            // No input is taken only if the call succeeds.
            releasers: Vec::new(),
            crossers: kinds.map(|kind| (kind, cross as Cross)).collect(),
            gauges: gauges.map(|index| Box::new(move || self.gauge(index)) as _).collect(),
            own_box: None,
            start: None,
            on_event: Some(Box::new(move |event| self.notify(event))),
            name_holders: Some(Box::new(move |clues, handles| {
                self.name_holders(clues, handles).unwrap_or_default()
            })),
        }
    }

    fn call(
        self,
        operation: usize,
        inputs: &[InputSpec],
        makes: bool,
        supply: &mut Supply<'_>,
    ) -> Returned {
        let Arguments { handles, values, taken } = as_harness(|| Arguments::fetch(inputs, supply));
        let mut made = Handle(ptr::null_mut());
        // SAFETY: the promise of `new`. The lists have an element for each input.
        let has_succeeded = unsafe {
            let (handles, values) = (handles.as_ptr(), values.as_ptr());
            let call = self.callbacks.call;
            call(self.context, operation, handles, values, &raw mut made, supply.quotes_errors)
        };
        let result: Result<_, Failure> = match has_succeeded {
            true => Ok(makes.then(|| as_harness(|| Box::new(made) as Box<dyn Any>))),
            false => Err(supply.failure(|| Some(self.error_text()))),
        };
        taken.into_iter().for_each(|handle| self.destroy(handle, true));
        result
    }

    fn destroy(self, handle: Handle, is_taken: bool) {
        // SAFETY: the promise of `new`. The engine ends each handle once.
        if !unsafe { (self.callbacks.destroy)(self.context, handle, is_taken) } {
            enter::fail(as_harness(|| self.error_text()));
        }
    }

    fn gauge(self, index: usize) -> u64 {
        let mut amount = 0;
        // SAFETY: the promise of `new`.
        if !unsafe { (self.callbacks.gauge)(self.context, index, &raw mut amount) } {
            enter::fail(as_harness(|| self.error_text()));
        }
        amount
    }

    fn notify(self, event: Event) -> Result<(), String> {
        // SAFETY: the promise of `new`.
        if !unsafe { (self.callbacks.notify)(self.context, event) } {
            return Err(as_harness(|| self.error_text()));
        }
        if event == Event::Start {
            fork::let_libraries_stop_their_threads();
        }
        Ok(())
    }

    fn name_holders(
        self,
        clues: &[Clues],
        handles: &[(&str, &dyn Any)],
    ) -> Option<Vec<Option<Named>>> {
        let addresses = handles.iter().map(|(name, handle)| (*name, unbox(*handle).0.addr()));
        let question = json!({"clues": clues, "handles": BTreeMap::from_iter(addresses)});
        let question = CString::new(question.to_string()).ok()?;
        // SAFETY: the promise of `new`. The answer is read before the next call.
        let answer = unsafe {
            CStr::from_ptr((self.callbacks.name_holders)(self.context, question.as_ptr()).as_ref()?)
        };
        serde_json::from_slice(answer.to_bytes()).ok()
    }

    fn error_text(self) -> String {
        // SAFETY: the promise of `new`. The text is copied before the next call.
        let text = unsafe {
            (self.callbacks.error_text)(self.context).as_ref().map(|text| CStr::from_ptr(text))
        };
        text.unwrap_or(c"it gave no reason").to_string_lossy().into_owned()
    }
}

const ONLY_POINTERS: &str = "a front end's handles are all of one type";

pub(super) fn cross(handle: Box<dyn Any>) -> Box<dyn Any + Send> {
    handle.downcast::<Handle>().expect(ONLY_POINTERS)
}

pub(super) fn unbox(handle: &dyn Any) -> Handle {
    *handle.downcast_ref().expect(ONLY_POINTERS)
}

#[derive(Default)]
struct Arguments {
    handles: Vec<Handle>,
    values: Vec<i64>,
    /// The handles that are gone after the call.
    taken: Vec<Handle>,
}

impl Arguments {
    fn fetch(inputs: &[InputSpec], supply: &mut Supply<'_>) -> Self {
        const CHECKED: &str = "a trace is checked against its schema before it is run";
        let mut all = Self::default();
        for input in inputs {
            match input {
                InputSpec::Read(_) | InputSpec::Parent(_) => {
                    let slot = supply.shared.next().and_then(|slot| supply.slots[*slot].as_deref());
                    all.handles.push(unbox(slot.expect(CHECKED)));
                }
                InputSpec::Take(_) => {
                    let slot = supply.exclusive.next().and_then(Option::take);
                    let handle = unbox(&*slot.expect(CHECKED));
                    all.handles.push(handle);
                    all.taken.push(handle);
                }
                InputSpec::Range { .. } => {
                    let value = supply.values.next().and_then(|text| text.parse::<i64>().ok());
                    all.values.push(value.expect(CHECKED));
                }
                InputSpec::Choice { labels, .. } => {
                    let text = supply.values.next().copied().unwrap_or_default();
                    let Some(position) = labels.iter().position(|label| label == text) else {
                        enter::fail(format!("the worker does not know the value {text}"))
                    };
                    all.values.push(position as i64);
                }
            }
        }
        all
    }
}
