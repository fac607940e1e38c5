//! A trace as text.

use std::collections::HashMap;
use std::fmt::Write;

use super::{HandleId, Input, Step, Trace};
use crate::schema::{Param, Schema};

pub(super) const REPEAT: &str = "repeat {";
pub(super) const REPEAT_ON_THREAD: &str = "repeat on a new thread {";

/// Each handle's kind and a number, such as `tensor1`.
pub(crate) fn handle_names(schema: &Schema, trace: &Trace) -> HashMap<HandleId, String> {
    let mut counts = vec![0; schema.kinds.len()];
    let mut names = HashMap::new();
    for (handle, kind) in trace.handles(schema) {
        let kind_name = &schema.kinds[kind];
        let gap = if kind_name.ends_with(|c: char| c.is_ascii_digit()) { "." } else { "" };
        names.insert(handle, format!("{kind_name}{gap}{}", counts[kind]));
        counts[kind] += 1;
    }
    names
}

impl Trace {
    pub fn print(&self, schema: &Schema) -> String {
        let names = handle_names(schema, self);
        let mut text = String::new();
        for step in self.setup() {
            _ = writeln!(text, "{}", print_step(schema, &names, step));
        }
        if !self.lap().is_empty() {
            _ = writeln!(text, "{}", if self.new_thread { REPEAT_ON_THREAD } else { REPEAT });
            for step in self.lap() {
                _ = writeln!(text, "    {}", print_step(schema, &names, step));
            }
            text.push_str("}\n");
        }
        text
    }
}

fn print_step(schema: &Schema, names: &HashMap<HandleId, String>, step: &Step) -> String {
    let call = match step {
        Step::Drop(handle) => return format!("drop {}", names[handle]),
        Step::Call(call) => call,
    };
    let signature = &schema.operations[call.operation];
    let inputs = signature.params.iter().zip(&call.inputs).map(|(param, input)| {
        let text = match input {
            Input::Handle(handle) => &names[handle],
            Input::Value(value) => value,
            Input::Any => "any",
        };
        match param {
            Param::Value { name, .. } => format!("{name}: {text}"),
            Param::Handle { .. } => text.to_owned(),
        }
    });
    let made: Vec<&str> = call.makes.iter().map(|handle| names[handle].as_str()).collect();
    let target = if made.is_empty() { String::new() } else { format!("{} = ", made.join(", ")) };
    format!("{target}{}({})", signature.name, inputs.collect::<Vec<_>>().join(", "))
}
