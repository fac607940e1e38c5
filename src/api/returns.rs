//! What an operation may return.

use std::any::Any;
use std::borrow::Cow;
use std::error::Error;
use std::fmt::Display;

use super::Handle;
use crate::meter;
use crate::worker::{Bundle, Returned};

pub(super) fn made<T: 'static>(handle: T) -> Returned {
    Ok(Some(meter::as_harness(|| Box::new(handle))))
}

/// The text of an error of a common type. An operation may fail with any type at all, so it cannot
/// be asked to implement `Display`.
#[allow(unsafe_code)]
fn text_of<E>(error: &E) -> Option<String> {
    fn if_it_is<T: Display, E>(error: &E) -> Option<String> {
        // SAFETY: the types are the same but for their lifetimes, and the reference ends here.
        let shown = || unsafe { &*std::ptr::from_ref(error).cast::<T>() }.to_string();
        (typeid::of::<E>() == typeid::of::<T>()).then(shown)
    }
    let known = [
        if_it_is::<String, E>,
        if_it_is::<&str, E>,
        if_it_is::<Cow<'_, str>, E>,
        if_it_is::<Box<dyn Error>, E>,
        if_it_is::<Box<dyn Error + Send + Sync>, E>,
        if_it_is::<std::io::Error, E>,
        if_it_is::<i32, E>,
    ];
    known.iter().find_map(|text| text(error))
}

/// What an operation that makes a `T` may return: `T`, `Option<T>` or `Result<T, E>`.
#[diagnostic::on_unimplemented(
    message = "this operation must return `{T}`, or an `Option` or `Result` of it"
)]
pub trait Created<T> {
    #[doc(hidden)]
    fn into_made(self) -> Option<T>;

    #[doc(hidden)]
    fn error_text(&self) -> Option<String> {
        None
    }
}

impl<T> Created<T> for T {
    fn into_made(self) -> Option<T> {
        Some(self)
    }
}

impl<T> Created<T> for Option<T> {
    fn into_made(self) -> Option<T> {
        self
    }
}

impl<T, E> Created<T> for Result<T, E> {
    fn into_made(self) -> Option<T> {
        self.ok()
    }

    fn error_text(&self) -> Option<String> {
        text_of(self.as_ref().err()?)
    }
}

/// What an operation that makes no handle may return: `()` or `Result<(), E>`.
#[diagnostic::on_unimplemented(
    message = "an operation declared with `call` must return `()` or `Result<(), E>`",
    note = "declare it with `create` if the value is a handle, or else discard it: `drop(value)`, or `result.map(drop)`"
)]
pub trait Called {
    #[doc(hidden)]
    fn succeeded(self) -> bool;

    #[doc(hidden)]
    fn error_text(&self) -> Option<String> {
        None
    }
}

impl Called for () {
    fn succeeded(self) -> bool {
        true
    }
}

impl<E> Called for Result<(), E> {
    fn succeeded(self) -> bool {
        self.is_ok()
    }

    fn error_text(&self) -> Option<String> {
        text_of(self.as_ref().err()?)
    }
}

/// A tuple of two to four kinds of handle, for [`create_several`](crate::Api::create_several).
pub trait Several: 'static {
    /// The tuple of handles that the operation returns.
    type Made: 'static;

    #[doc(hidden)]
    fn kinds(self) -> Vec<usize>;

    #[doc(hidden)]
    fn bundle(made: Self::Made) -> Vec<Box<dyn Any>>;
}

macro_rules! several {
    ($($handle:ident $index:tt),*) => {
        impl<$($handle: 'static),*> Several for ($(Handle<$handle>,)*) {
            type Made = ($($handle,)*);

            fn kinds(self) -> Vec<usize> {
                vec![$(self.$index.kind),*]
            }

            fn bundle(made: Self::Made) -> Bundle {
                meter::as_harness(|| vec![$(Box::new(made.$index) as Box<dyn Any>),*])
            }
        }
    };
}

several!(A 0, B 1);
several!(A 0, B 1, C 2);
several!(A 0, B 1, C 2, D 3);
