//! An operation's inputs: how they are declared, and how a call receives them.

use std::any::Any;
use std::fmt::Debug;
use std::marker::PhantomData;

use proptest::strategy::Strategy;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::meter::as_harness;
use crate::schema::{Access, Domain, Param, Terms};
use crate::worker::Supply;

pub(super) const FOREIGN_HANDLE: &str =
    "a handle was used with an API other than the one that declared it";

pub(super) fn unbox<T: 'static>(handle: Box<dyn Any>) -> T {
    *handle.downcast().expect(FOREIGN_HANDLE)
}

#[derive(Debug, Default)]
pub struct Params(pub(super) Vec<(Param, Terms)>);

impl Params {
    pub(super) fn add_handle(&mut self, kind: usize, access: Access, terms: Terms) {
        self.0.push((Param::Handle { kind, access }, terms));
    }
}

/// What an operation can take: `()`, a handle, an [`arg`], or a tuple of up to 8 of those. It
/// cannot be implemented outside this crate.
#[diagnostic::on_unimplemented(
    note = "an input is `()`, `h.read()`, `h.write()`, `h.take()`, `h.parent()` or `arg(..)`"
)]
pub trait Inputs: 'static {
    /// What the operation's closure receives.
    type Item<'a>;

    #[doc(hidden)]
    fn describe(self, params: &mut Params);

    #[doc(hidden)]
    fn fetch<'a>(supply: &mut Supply<'a>) -> Self::Item<'a>;
}

/// A value as an input. Made by [`arg`].
#[derive(Debug)]
pub struct Arg<T> {
    name: String,
    domain: Domain,
    gives: PhantomData<fn() -> T>,
}

/// An input drawn from a proptest strategy, such as `arg("batch", 1..=64usize)`.
///
/// Traces hold its values as text, in [RON](https://docs.rs/ron) notation.
pub fn arg<S>(name: &str, strategy: S) -> Arg<S::Value>
where
    S: Strategy + 'static,
    S::Value: Debug + Serialize + DeserializeOwned,
{
    Arg { name: name.to_owned(), domain: Domain::new(strategy), gives: PhantomData }
}

/// The size of one of a model's free dimensions.
pub(crate) fn size_arg(name: &str, sizes: crate::schema::SizeRange) -> Arg<usize> {
    Arg { name: name.to_owned(), domain: Domain::of_sizes(sizes), gives: PhantomData }
}

impl<T: DeserializeOwned + 'static> Inputs for Arg<T> {
    type Item<'a> = T;

    fn describe(self, params: &mut Params) {
        params.0.push((Param::Value { name: self.name, domain: self.domain }, Terms::default()));
    }

    fn fetch(supply: &mut Supply<'_>) -> T {
        let text = supply.values.next().copied().unwrap_or_default();
        let value = if supply.charges_values {
            ron::from_str(text)
        } else {
            as_harness(|| ron::from_str(text))
        };
        value.unwrap_or_else(|error| panic!("the argument {text} cannot be read: {error}"))
    }
}

/// Arguments whose number is known only at run time, such as a model's free dimensions. No other
/// argument may follow them.
pub(crate) struct Trailing<T>(pub Vec<Arg<T>>);

impl<T: DeserializeOwned + 'static> Inputs for Trailing<T> {
    type Item<'a> = Vec<T>;

    fn describe(self, params: &mut Params) {
        self.0.into_iter().for_each(|arg| arg.describe(params));
    }

    fn fetch(supply: &mut Supply<'_>) -> Vec<T> {
        as_harness(|| (0..supply.values.len()).map(|_| Arg::fetch(supply)).collect())
    }
}

macro_rules! tuple_inputs {
    ($($input:ident $index:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($input: Inputs),*> Inputs for ($($input,)*) {
            type Item<'a> = ($($input::Item<'a>,)*);

            fn describe(self, params: &mut Params) {
                $(self.$index.describe(params);)*
            }

            fn fetch<'a>(supply: &mut Supply<'a>) -> Self::Item<'a> {
                ($($input::fetch(supply),)*)
            }
        }
    };
}

tuple_inputs!();
tuple_inputs!(A 0);
tuple_inputs!(A 0, B 1);
tuple_inputs!(A 0, B 1, C 2);
tuple_inputs!(A 0, B 1, C 2, D 3);
tuple_inputs!(A 0, B 1, C 2, D 3, E 4);
tuple_inputs!(A 0, B 1, C 2, D 3, E 4, F 5);
tuple_inputs!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
tuple_inputs!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
