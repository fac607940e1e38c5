//! A trace's steps, sorted once so that each lap has little to do.

use super::Declaration;
use crate::schema::{Access, Terms};
use crate::trace::{Call, Input};

/// A step, with its inputs sorted as `Supply` wants them. A handle's id is its slot.
pub(super) enum Planned<'a> {
    Drop(usize),
    Call(PlannedCall<'a>),
}

pub(super) struct PlannedCall<'a> {
    pub operation: usize,
    pub may_fail: bool,
    pub shared: Vec<usize>,
    pub exclusive: Vec<(usize, Access)>,
    /// The inputs that have any.
    pub terms: Vec<(usize, &'a Terms)>,
    /// `None` for `any`.
    pub values: Vec<Option<&'a str>>,
    pub makes: Vec<usize>,
}

impl<'a> PlannedCall<'a> {
    pub fn new(api: &'a Declaration, call: &'a Call) -> Self {
        let signature = &api.schema.operations[call.operation];
        let (mut shared, mut exclusive) = (Vec::new(), Vec::new());
        for (position, _, access) in signature.handles() {
            match call.inputs[position] {
                Input::Handle(id) if access.is_exclusive() => exclusive.push((id as usize, access)),
                Input::Handle(id) => shared.push(id as usize),
                _ => {}
            }
        }
        let terms = call.inputs.iter().zip(&signature.terms).filter_map(|pair| match pair {
            (Input::Handle(id), terms) if *terms != Terms::default() => Some((*id as usize, terms)),
            _ => None,
        });
        let values = signature.values().map(|(position, ..)| match &call.inputs[position] {
            Input::Value(text) => Some(text.as_str()),
            _ => None,
        });
        Self {
            operation: call.operation,
            may_fail: signature.may_fail,
            shared,
            exclusive,
            values: values.collect(),
            terms: terms.collect(),
            makes: call.makes.iter().map(|id| *id as usize).collect(),
        }
    }
}
