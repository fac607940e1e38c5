//! The ways in which an operation can use a handle.

use super::Handle;
use super::inputs::{FOREIGN_HANDLE, Inputs, Params, unbox};
use crate::schema::{Access, Terms};
use crate::worker::Supply;

/// A handle as an input that arrives as `&T`.
#[derive(Debug)]
pub struct Read<T>(Handle<T>, Terms, Access);

/// A handle as an input that arrives as `&mut T`.
#[derive(Debug)]
pub struct Write<T>(Handle<T>, Terms);

/// A handle as an input that arrives as `T`.
#[derive(Debug)]
pub struct Take<T>(Handle<T>, Terms);

/// A handle as an input that arrives as `&T`, and is the subject's if the call succeeds.
#[derive(Debug)]
pub struct TakeIfOk<T>(Handle<T>, Terms);

impl<T> Handle<T> {
    /// The closure gets `&T`.
    pub fn read(self) -> Read<T> {
        Read(self, Terms::default(), Access::Read)
    }

    /// The closure gets `&T`, and the handle that it makes depends on this one, which is never
    /// destroyed or taken first. Other calls may still write it.
    pub fn parent(self) -> Read<T> {
        Read(self, Terms::default(), Access::Parent)
    }

    /// The closure gets `&T`, and each handle that the call writes or makes keeps a pointer to it,
    /// as a binding does to a tensor. It is never destroyed or taken before they are.
    pub fn kept(self) -> Read<T> {
        Read(self, Terms::default(), Access::Keep)
    }

    /// The closure gets `&mut T`. The handle is no other input of that call.
    pub fn write(self) -> Write<T> {
        Write(self, Terms::default())
    }

    /// The closure gets `T`, and owns it whether or not the call succeeds. A handle made by that
    /// call inherits its parents.
    pub fn take(self) -> Take<T> {
        Take(self, Terms::default())
    }

    /// The closure gets `&T`. If the call succeeds the subject owns the handle, so its destroy
    /// function, or else its `Drop`, never runs. If it fails, the harness destroys it. The handles
    /// that the call writes or makes inherit its parents.
    pub fn take_if_ok(self) -> TakeIfOk<T> {
        TakeIfOk(self, Terms { only_if_ok: true, ..Terms::default() })
    }
}

macro_rules! when {
    ($($input:ident),*) => {$(
        impl<T> $input<T> {
            /// The call is made only while the handle is in one of these states. A handle begins
            /// in the state `"new"`, [`Write::then`] changes it, and it may be destroyed in any.
            #[must_use]
            pub fn when<'a>(mut self, states: impl IntoIterator<Item = &'a str>) -> Self {
                self.1.when.extend(states.into_iter().map(str::to_owned));
                self
            }
        }
    )*};
}

when!(Read, Write, Take, TakeIfOk);

impl<T> Write<T> {
    /// A call that succeeds leaves the handle in this state. One that fails leaves it as it was.
    #[must_use]
    pub fn then(mut self, state: &str) -> Self {
        self.1.then = Some(state.to_owned());
        self
    }
}

impl<T: 'static> Inputs for Read<T> {
    type Item<'a> = &'a T;

    fn describe(self, params: &mut Params) {
        params.add_handle(self.0.kind, self.2, self.1);
    }

    fn fetch<'a>(supply: &mut Supply<'a>) -> &'a T {
        let handle = supply.shared.next().and_then(|slot| supply.slots[*slot].as_ref());
        handle.and_then(|handle| handle.downcast_ref()).expect(FOREIGN_HANDLE)
    }
}

impl<T: 'static> Inputs for Write<T> {
    type Item<'a> = &'a mut T;

    fn describe(self, params: &mut Params) {
        params.add_handle(self.0.kind, Access::Write, self.1);
    }

    fn fetch<'a>(supply: &mut Supply<'a>) -> &'a mut T {
        let handle = supply.exclusive.next().and_then(Option::as_mut);
        handle.and_then(|handle| handle.downcast_mut()).expect(FOREIGN_HANDLE)
    }
}

impl<T: 'static> Inputs for Take<T> {
    type Item<'a> = T;

    fn describe(self, params: &mut Params) {
        params.add_handle(self.0.kind, Access::Take, self.1);
    }

    fn fetch(supply: &mut Supply<'_>) -> T {
        unbox(supply.exclusive.next().and_then(Option::take).expect(FOREIGN_HANDLE))
    }
}

impl<T: 'static> Inputs for TakeIfOk<T> {
    type Item<'a> = &'a T;

    fn describe(self, params: &mut Params) {
        params.add_handle(self.0.kind, Access::Take, self.1);
    }

    fn fetch<'a>(supply: &mut Supply<'a>) -> &'a T {
        Write::<T>::fetch(supply)
    }
}
