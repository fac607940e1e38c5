//! What a user declares: kinds of handle, operations and gauges.

mod handles;
mod inputs;
mod once;
mod returns;

use std::error::Error;
use std::fmt;
use std::marker::PhantomData;

pub use handles::{Read, Take, TakeIfOk, Write};
pub use inputs::{Arg, Inputs, arg};
pub(crate) use inputs::{Trailing, size_arg};
pub use once::Once;
pub use returns::{Called, Created, Several};

use crate::schema::Signature;
use crate::worker::{Call, Cross, Declaration, Failure, Supply};

/// A kind of handle, such as a model or a tensor. Made by [`Api::handle`].
pub struct Handle<T> {
    kind: usize,
    holds: PhantomData<fn() -> T>,
}

impl<T> Handle<T> {
    /// The same kind, for code that knows `U` to be `T` where the compiler does not.
    pub(crate) fn retyped<U>(self) -> Handle<U> {
        Handle { kind: self.kind, holds: PhantomData }
    }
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

/// The API under test, as you declare it. [`check`](crate::check) hands you an empty one.
///
/// Declaring runs nothing: the closures are called in worker processes only.
pub struct Api {
    declared: Declaration,
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.declared.schema.fmt(f)
    }
}

/// An operation that has just been declared.
#[derive(Debug)]
pub struct Operation<'a>(&'a mut Signature);

impl Operation<'_> {
    /// Marks an error path: it need never succeed, and a panic in it counts as an error. It is
    /// also no finding if it works at first, and then fails for good.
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
    pub(crate) fn declare(declare: impl FnOnce(&mut Self)) -> Declaration {
        let mut api = Self { declared: Declaration::default() };
        declare(&mut api);
        api.declared
    }

    /// Has each worker run `start` once, before its first trace.
    pub(crate) fn on_start(&mut self, start: impl Fn() + Send + Sync + 'static) {
        self.declared.calls.start = Some(Box::new(start));
    }

    /// Declares a kind of handle that is destroyed by `Drop`.
    pub fn handle<T: 'static>(&mut self, name: &str) -> Handle<T> {
        let handle = self.handle_with(name, drop);
        self.declared.calls.releasers[handle.kind] =
            |handle| std::mem::forget(inputs::unbox::<T>(handle));
        handle
    }

    /// Declares a kind of handle with its own destroy function, as C handles have.
    pub fn handle_with<T: 'static>(
        &mut self,
        name: &str,
        destroy: impl Fn(T) + Send + Sync + 'static,
    ) -> Handle<T> {
        self.declared.schema.kinds.push(name.to_owned());
        self.declared.calls.destroyers.push(Box::new(move |handle| destroy(inputs::unbox(handle))));
        self.declared.calls.releasers.push(drop);
        Handle { kind: self.declared.schema.kinds.len() - 1, holds: PhantomData }
    }

    /// No trace has more than `most` live handles of this kind, as when each is very large.
    pub fn at_most<T>(&mut self, handle: Handle<T>, most: usize) {
        self.declared.schema.most_live.insert(handle.kind, most);
    }

    /// Lets a lap on a new thread use the setup's handles of this kind, as a thread pool uses a
    /// session. Only one thread calls the subject at a time.
    pub fn crosses_threads<T: Send + 'static>(&mut self, handle: Handle<T>) {
        self.declared.schema.crossing.insert(handle.kind);
        let cross: Cross = |handle| handle.downcast::<T>().expect(inputs::FOREIGN_HANDLE);
        self.declared.calls.crossers.insert(handle.kind, cross);
    }

    /// Declares a value that operations share, such as a runtime's environment. It is made when an
    /// operation first dereferences it, so in a worker alone, and is never destroyed.
    pub fn once<T: Send + Sync>(&mut self, make: impl FnOnce() -> T + Send + 'static) -> Once<T> {
        Once::new(Box::new(make))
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
        let call = move |supply: &mut Supply<'_>| {
            let result = operation(I::fetch(supply));
            let failure = supply.failure(|| result.error_text());
            result.into_made().map_or(Err(failure), returns::made)
        };
        self.add(name, vec![handle.kind], inputs, Box::new(call))
    }

    /// Like [`create`](Self::create), for an operation that makes two to four handles at once. It
    /// returns them as a tuple, or an `Option` or `Result` of one.
    pub fn create_several<H: Several, I: Inputs, R: Created<H::Made>>(
        &mut self,
        name: &str,
        handles: H,
        inputs: I,
        operation: impl for<'a> Fn(I::Item<'a>) -> R + Send + Sync + 'static,
    ) -> Operation<'_> {
        let call = move |supply: &mut Supply<'_>| {
            let result = operation(I::fetch(supply));
            let failure = supply.failure(|| result.error_text());
            result.into_made().map_or(Err(failure), |made| returns::made(H::bundle(made)))
        };
        self.add(name, handles.kinds(), inputs, Box::new(call))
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
            let result = operation(I::fetch(supply));
            let failure = supply.failure(|| result.error_text());
            if result.succeeded() { Ok(None) } else { Err(failure) }
        };
        self.add(name, Vec::new(), inputs, Box::new(call))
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
        self.add(name, vec![handle.kind], inputs, Box::new(call))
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
        self.add(name, Vec::new(), inputs, Box::new(call))
    }

    /// Declares a count that the subject keeps itself, such as device memory or live executors.
    /// It is read after every lap and judged like a heap.
    pub fn gauge(&mut self, name: &str, read: impl Fn() -> u64 + Send + Sync + 'static) {
        self.declared.schema.gauges.push(name.to_owned());
        self.declared.calls.gauges.push(Box::new(read));
    }

    fn add(
        &mut self,
        name: &str,
        makes: Vec<usize>,
        inputs: impl Inputs,
        call: Call,
    ) -> Operation<'_> {
        let mut params = inputs::Params::default();
        inputs.describe(&mut params);
        self.declared.calls.operations.push(call);
        let (params, terms) = params.0.into_iter().unzip();
        let signature =
            Signature { name: name.to_owned(), params, terms, makes, ..Signature::default() };
        Operation(self.declared.schema.operations.push_mut(signature))
    }
}
