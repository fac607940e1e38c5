//! A trace as text.

use std::collections::HashMap;
use std::fmt::Write;

use super::{HandleId, HangUp, Input, Step, Trace};
use crate::schema::{Param, Schema};

pub(super) const REPEAT: &str = "repeat {";

/// What opens a loop whose laps are apart.
pub(super) fn repeat_apart(schema: &Schema) -> &'static str {
    if schema.is_remote { "repeat on a new connection {" } else { "repeat on a new thread {" }
}

impl HangUp {
    /// The line that follows its call.
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Reading => "hang up",
            Self::Waiting => "hang up while waiting",
            Self::Sending => "hang up while sending",
        }
    }
}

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
        let lines = |steps: &[Step], indent: &str| {
            let hang_up = |step: &Step| Some(step.call()?.hang_up?.words().to_owned());
            let lines =
                steps.iter().flat_map(|it| [Some(print_step(schema, &names, it)), hang_up(it)]);
            lines.flatten().map(|line| format!("{indent}{line}\n")).collect::<String>()
        };
        let mut text = lines(self.setup(), "");
        if !self.lap().is_empty() {
            _ = writeln!(text, "{}", if self.new_thread { repeat_apart(schema) } else { REPEAT });
            _ = writeln!(text, "{}}}", lines(self.lap(), "    "));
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
