//! A trace as statements of C, in all that does not depend on the runtime.
//!
//! Each operation is a function of its name. One that makes a handle returns null if it fails, and
//! any other that must succeed returns a `bool`. A kind `model` is a `Model *`, for `free_model`.

mod inputs;

use std::collections::{BTreeMap, HashMap};

use super::Script;
use super::draw::Draw;
use crate::trace::{Call, HandleId, Input, Step, handle_names};

#[derive(Default)]
pub(crate) struct Calls {
    /// The definitions of the operations that depend on the model.
    pub functions: Vec<String>,
    /// The declarations of the setup's handles.
    pub kept: Vec<String>,
    pub setup: Vec<String>,
    pub lap: Vec<String>,
    pub teardown: Vec<String>,
    /// Whether the statements need the number of the lap, to draw a value.
    pub counts_laps: bool,
    /// The file of real inputs, if they need one.
    pub recorded: Option<(String, Vec<u8>)>,
}

/// Any bytes as a string literal.
pub(crate) fn literal(text: impl AsRef<[u8]>) -> String {
    // A question mark could begin a trigraph.
    let escaped = text.as_ref().iter().map(|byte| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

impl Calls {
    /// `None` if an operation cannot be written.
    pub fn new(script: &Script<'_>) -> Option<Self> {
        let Script { schema, trace, .. } = *script;
        let kinds = trace.handles(schema).map(|(handle, kind)| (handle, &*schema.kinds[kind]));
        let mut writer = Writer {
            script,
            names: handle_names(schema, trace),
            kinds: kinds.collect(),
            functions: BTreeMap::new(),
            draws: 0,
        };
        let setup = writer.steps(trace.setup(), false)?;
        let mut lap = writer.steps(trace.lap(), true)?;
        let kept = Vec::from_iter(trace.setup().iter().flat_map(Step::makes).copied());
        let mut left = trace.order_of_destruction(schema);
        left.retain(|handle| !trace.steps.contains(&Step::Drop(*handle)));
        let (of_setup, of_lap): (Vec<_>, _) = left.into_iter().partition(|it| kept.contains(it));
        lap.extend(of_lap.into_iter().map(|handle| writer.free(handle)));
        let makes_inputs = writer.functions.contains_key(&(false, "make_inputs".into()));
        Some(Self {
            kept: kept.iter().map(|handle| writer.declaration(*handle)).collect(),
            setup,
            lap,
            teardown: of_setup.into_iter().map(|handle| writer.free(handle)).collect(),
            counts_laps: writer.draws > 0,
            recorded: makes_inputs.then(|| script.recorded()).flatten(),
            functions: writer.functions.into_values().collect(),
        })
    }
}

struct Writer<'a> {
    script: &'a Script<'a>,
    names: HashMap<HandleId, String>,
    kinds: HashMap<HandleId, &'a str>,
    /// By name. `make_inputs` comes first, since another may call it.
    functions: BTreeMap<(bool, String), String>,
    /// How many `any` have been written.
    draws: usize,
}

impl Writer<'_> {
    fn kind(&self, handle: HandleId) -> &str {
        match self.kinds[&handle] {
            "inputs" | "outputs" => "tensors",
            kind => kind,
        }
    }

    fn declaration(&self, handle: HandleId) -> String {
        let (first, rest) = self.kind(handle).split_at(1);
        format!("{}{rest} *{}", first.to_uppercase(), self.names[&handle])
    }

    fn free(&self, handle: HandleId) -> String {
        format!("free_{}({});", self.kind(handle), self.names[&handle])
    }

    fn steps(&mut self, steps: &[Step], is_lap: bool) -> Option<Vec<String>> {
        let line = |step: &Step| match step {
            Step::Drop(handle) => Some(self.free(*handle)),
            Step::Call(call) => self.statement(call, is_lap),
        };
        steps.iter().map(line).collect()
    }

    fn statement(&mut self, call: &Call, is_lap: bool) -> Option<String> {
        let operation = &self.script.schema.operations[call.operation];
        let function = match inputs::definition(self.script, &operation.name) {
            Some((name, text)) => {
                self.functions.insert((name != "make_inputs", name.clone()), text?);
                name
            }
            // POSIX has that name.
            None if operation.name == "open" => "open_session".into(),
            None => operation.name.clone(),
        };
        let inputs = Vec::from_iter((0..call.inputs.len()).map(|index| self.input(call, index)));
        let code = format!("{function}({})", inputs.join(", "));
        Some(match call.makes.first() {
            Some(handle) if is_lap => format!("{} = made({code});", self.declaration(*handle)),
            Some(handle) => format!("{} = made({code});", self.names[handle]),
            None if operation.may_fail => format!("{code};"),
            None => format!("must({code});"),
        })
    }

    fn input(&mut self, call: &Call, index: usize) -> String {
        match &call.inputs[index] {
            Input::Handle(handle) => self.names[handle].clone(),
            Input::Value(text) => text.clone(),
            Input::Any => {
                self.draws += 1;
                let Draw { lap, low, high, scale, .. } =
                    self.script.draw(call, index, self.draws, "model_bytes().size");
                format!("{scale}shuffled({lap}, {low}, {high})")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text() {
        assert_eq!(super::literal("a\"\\??/\né1"), r#""a\"\\\?\?/\012\303\2511""#);
    }
}
