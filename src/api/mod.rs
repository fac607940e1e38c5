//! What a user declares: kinds of handle, operations and gauges.

mod domain;
mod inputs;
mod returns;
mod schema;

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::marker::PhantomData;

pub(crate) use domain::Domain;
pub use inputs::{Arg, Inputs, Read, Take, Write, arg};
pub(crate) use inputs::{Slot, Supply, Trailing};
pub use returns::{Called, Created};
pub(crate) use returns::{Failure, Returned};
pub(crate) use schema::{Access, Budget, Param, Schema, Signature, sanitise_name};

/// A kind of handle, such as a model or a tensor. Made by [`Api::handle`].
pub struct Handle<T> {
    kind: usize,
    holds: PhantomData<fn() -> T>,
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle<{}>", std::any::type_name::<T>())
    }
}

type Call = Box<dyn Fn(&mut Supply<'_>) -> Returned + Send + Sync>;
type Destroy = Box<dyn Fn(Box<dyn Any>) + Send + Sync>;
type Gauge = Box<dyn Fn() -> u64 + Send + Sync>;

/// The declared closures, in the order of the [`Schema`]. Only a worker calls them.
#[derive(Default)]
pub(crate) struct Subject {
    pub calls: Vec<Call>,
    pub destroyers: Vec<Destroy>,
    pub gauges: Vec<Gauge>,
}

/// The API under test, as you declare it. [`check`](crate::check) hands you an empty one.
///
/// Declaring runs nothing: the closures are called in worker processes only.
pub struct Api {
    pub(crate) schema: Schema,
    pub(crate) subject: Subject,
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.fmt(f)
    }
}

/// An operation that has just been declared.
#[derive(Debug)]
pub struct Operation<'a>(&'a mut Signature);

impl Operation<'_> {
    /// Marks an error path: it need never succeed, and a panic in it counts as an error.
    pub fn may_fail(self) -> Self {
        self.0.may_fail = true;
        self
    }

    /// A budget for [`profile`](crate::profile): once warm, no call may allocate at all.
    pub fn allocates_nothing(self) -> Self {
        self.max_allocations(0)
    }

    /// A budget for [`profile`](crate::profile): once warm, no call may allocate more often.
    pub fn max_allocations(self, allocations: u64) -> Self {
        self.0.budget.allocations = Some(allocations);
        self
    }

    /// A budget for [`profile`](crate::profile): once warm, no call may ask for more bytes in all.
    pub fn max_bytes(self, bytes: u64) -> Self {
        self.0.budget.bytes = Some(bytes);
        self
    }
}

impl Api {
    pub(crate) fn declare(declare: impl FnOnce(&mut Self)) -> Self {
        let mut api = Self { schema: Schema::default(), subject: Subject::default() };
        declare(&mut api);
        api
    }

    /// Declares a kind of handle that is destroyed by `Drop`.
    pub fn handle<T: 'static>(&mut self, name: &str) -> Handle<T> {
        self.handle_with(name, drop)
    }

    /// Declares a kind of handle with its own destroy function, as C handles have.
    pub fn handle_with<T: 'static>(
        &mut self,
        name: &str,
        destroy: impl Fn(T) + Send + Sync + 'static,
    ) -> Handle<T> {
        self.schema.kinds.push(name.to_owned());
        self.subject.destroyers.push(Box::new(move |handle| destroy(inputs::unbox(handle))));
        Handle { kind: self.schema.kinds.len() - 1, holds: PhantomData }
    }

    /// Declares an operation that makes a handle. `operation` returns `T`, `Option<T>` or
    /// `Result<T, E>`; any `T` is a success, a null pointer too.
    pub fn create<T: 'static, I: Inputs, R: Created<T>>(
        &mut self,
        name: &str,
        handle: Handle<T>,
        inputs: I,
        operation: impl for<'a> Fn(I::Item<'a>) -> R + Send + Sync + 'static,
    ) -> Operation<'_> {
        let call = move |supply: &mut Supply<'_>| match operation(I::fetch(supply)).into_made() {
            Some(made) => returns::made(made),
            None => Err(Failure::default()),
        };
        self.add(name, Some(handle.kind), inputs, Box::new(call))
    }

    /// Declares an operation that makes no handle. `operation` returns `()` or `Result<(), E>`,
    /// so that no C handle is dropped unseen: write `.map(drop)` to discard a value.
    pub fn call<I: Inputs, R: Called>(
        &mut self,
        name: &str,
        inputs: I,
        operation: impl for<'a> Fn(I::Item<'a>) -> R + Send + Sync + 'static,
    ) -> Operation<'_> {
        let call = move |supply: &mut Supply<'_>| {
            if operation(I::fetch(supply)).succeeded() { Ok(None) } else { Err(Failure::default()) }
        };
        self.add(name, None, inputs, Box::new(call))
    }

    /// Like [`create`](Self::create), with an error type that lets `?` work unannotated. If the
    /// operation never succeeds, the report quotes its error.
    pub fn try_create<T: 'static, I: Inputs>(
        &mut self,
        name: &str,
        handle: Handle<T>,
        inputs: I,
        operation: impl for<'a> Fn(I::Item<'a>) -> Result<T, Box<dyn Error>> + Send + Sync + 'static,
    ) -> Operation<'_> {
        let call = move |supply: &mut Supply<'_>| match operation(I::fetch(supply)) {
            Ok(made) => returns::made(made),
            Err(error) => Err(Failure(Some(error))),
        };
        self.add(name, Some(handle.kind), inputs, Box::new(call))
    }

    /// Like [`call`](Self::call), with the error type of [`try_create`](Self::try_create).
    pub fn try_call<I: Inputs>(
        &mut self,
        name: &str,
        inputs: I,
        operation: impl for<'a> Fn(I::Item<'a>) -> Result<(), Box<dyn Error>> + Send + Sync + 'static,
    ) -> Operation<'_> {
        let call = move |supply: &mut Supply<'_>| match operation(I::fetch(supply)) {
            Ok(()) => Ok(None),
            Err(error) => Err(Failure(Some(error))),
        };
        self.add(name, None, inputs, Box::new(call))
    }

    /// Declares a count that the subject keeps itself, such as device memory or live executors.
    /// It is read after every lap and judged like a heap.
    pub fn gauge(&mut self, name: &str, read: impl Fn() -> u64 + Send + Sync + 'static) {
        self.schema.gauges.push(name.to_owned());
        self.subject.gauges.push(Box::new(read));
    }

    fn add(
        &mut self,
        name: &str,
        makes: Option<usize>,
        inputs: impl Inputs,
        call: Call,
    ) -> Operation<'_> {
        let mut params = inputs::Params::default();
        inputs.describe(&mut params);
        self.subject.calls.push(call);
        let signature = Signature {
            name: name.to_owned(),
            params: params.0,
            makes,
            may_fail: false,
            budget: Budget::default(),
        };
        Operation(self.schema.operations.push_mut(signature))
    }
}
