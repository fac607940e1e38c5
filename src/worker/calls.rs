//! How a worker calls a subject. A front end fills in [`Calls`], in the order of its [`Schema`].

use std::any::Any;
use std::collections::BTreeMap;
use std::error::Error;
use std::slice;

use crate::readings::{Clues, Named};
use crate::schema::Schema;

/// A subject as a worker needs it: what its operations are, and how to call them.
#[derive(Default)]
pub(crate) struct Declaration {
    pub schema: Schema,
    pub calls: Calls,
    /// The same calls under each of the schema's settings.
    pub variants: Vec<Calls>,
}

pub(crate) type Call = Box<dyn Fn(&mut Supply<'_>) -> Returned + Send + Sync>;
type Destroy = Box<dyn Fn(Box<dyn Any>) + Send + Sync>;
pub(crate) type Cross = fn(Box<dyn Any>) -> Box<dyn Any + Send>;
type Listener = Box<dyn Fn(Event) -> Result<(), String> + Send + Sync>;
type NameHolders = Box<dyn Fn(&[Clues], &[(&str, &dyn Any)]) -> Vec<Option<Named>> + Send + Sync>;
type Gauge = Box<dyn Fn() -> u64 + Send + Sync>;

/// The declared closures, in the order of the [`Schema`]. Only a worker calls them.
#[derive(Default)]
pub(crate) struct Calls {
    pub operations: Vec<Call>,
    pub destroyers: Vec<Destroy>,
    /// For each kind, lets go of a handle that the subject now owns.
    pub releasers: Vec<fn(Box<dyn Any>)>,
    /// For each kind that may cross threads, makes a handle fit to send.
    pub crossers: BTreeMap<usize, Cross>,
    /// For a front end that keeps each handle in a box of its own, the address of that.
    pub own_box: Option<fn(&dyn Any) -> usize>,
    pub gauges: Vec<Gauge>,
    /// Runs once in each worker, before its first trace.
    pub start: Option<Box<dyn Fn() + Send + Sync>>,
    /// For a subject in a language that has a runtime of its own, with a garbage collector.
    pub on_event: Option<Listener>,
    /// Names holders in that language. It also gets the live handles, with their names.
    pub name_holders: Option<NameHolders>,
}

impl Calls {
    /// An error ends the check.
    pub(super) fn notify(&self, event: Event) -> Result<(), String> {
        self.on_event.as_ref().map_or(Ok(()), |listener| listener(event))
    }
}

/// A moment at which the runtime of the subject's language may have something to do. The numbers
/// are part of the shared library's interface.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) enum Event {
    /// Once in each worker, before its first trace.
    Start = 0,
    BeforeFork = 1,
    AfterForkInParent = 2,
    AfterForkInChild = 3,
    /// A reading is about to be taken, so garbage should be collected.
    BeforeReading = 4,
    /// On the new thread of a lap, before and after the lap.
    ThreadBegins = 5,
    ThreadEnds = 6,
}

/// Where the harness keeps a handle. Empty if its operation failed, or it is gone.
pub(crate) type Slot = Option<Box<dyn Any>>;

/// The inputs of one call, each list in the order of the parameters.
#[derive(Debug)]
pub struct Supply<'a> {
    pub(crate) slots: &'a [Slot],
    /// Indices into `slots`.
    pub(crate) shared: slice::Iter<'a, usize>,
    /// Written and taken handles, moved out of `slots` for the call.
    pub(crate) exclusive: slice::IterMut<'a, Slot>,
    pub(crate) values: slice::Iter<'a, &'a str>,
    /// Whether a value's memory is the subject's. It is in a check, since the subject may keep
    /// it, and not in a profile, since the subject did not make it.
    pub(crate) charges_values: bool,
    /// Whether the text of an error is wanted. Making it may allocate for good.
    pub(crate) quotes_errors: bool,
}

impl Supply<'_> {
    /// What the call returns if it has failed.
    pub(crate) fn failure(&self, text: impl FnOnce() -> Option<String>) -> Failure {
        Failure(self.quotes_errors.then(text).flatten().map(Into::into))
    }
}

/// An operation's error, if it has a type that can be shown.
#[derive(Default)]
pub(crate) struct Failure(pub Option<Box<dyn Error>>);

/// The handle that an operation made, if any. Several are boxed as one [`Bundle`].
pub(crate) type Returned = Result<Option<Box<dyn Any>>, Failure>;

/// The handles of an operation that makes several.
pub(crate) type Bundle = Vec<Box<dyn Any>>;
