//! A trace as Python: its setup, and a function `_lap`.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::ffi::spec::{InputSpec, OperationSpec};
use crate::schema::Schema;
use crate::trace::{Call, HandleId, Input, Step, Trace, handle_names};

/// How a script calls an operation.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Callee {
    callee: String,
    /// For each input, its name if it must be passed by that.
    keywords: Vec<Option<String>>,
    /// If it yields its handle, what follows the call to get the generator.
    generator: Option<String>,
}

pub(super) struct Calls<'a> {
    schema: &'a Schema,
    operations: &'a [OperationSpec],
    callees: &'a [Callee],
    /// The operations that have been seen to fail, or may.
    failing: &'a [&'a str],
    trace: &'a Trace,
    names: HashMap<HandleId, String>,
    live: HashSet<HandleId>,
    /// The handles that have a generator to finish, and those that may never have been made.
    yielded: HashSet<HandleId>,
    uncertain: HashSet<HandleId>,
}

impl<'a> Calls<'a> {
    pub fn new(
        (schema, operations): (&'a Schema, &'a [OperationSpec]),
        callees: &'a [Callee],
        failing: &'a [&'a str],
        trace: &'a Trace,
    ) -> Self {
        let [live, yielded, uncertain] = Default::default();
        let names = handle_names(schema, trace);
        Self { schema, operations, callees, failing, trace, names, live, yielded, uncertain }
    }

    pub fn text(mut self) -> String {
        let trace = self.trace;
        let setup: Vec<String> = trace.setup().iter().flat_map(|step| self.step(step)).collect();
        let mut lap: Vec<String> = trace.lap().iter().flat_map(|step| self.step(step)).collect();
        let made: Vec<HandleId> = trace.lap().iter().flat_map(Step::makes).copied().collect();
        for handle in trace.order_of_destruction(self.schema) {
            if made.contains(&handle) && self.live.contains(&handle) {
                lap.extend(self.end(handle, "next(_, None)"));
            }
        }
        let has_any = trace.calls().flat_map(|call| &call.inputs).any(|it| *it == Input::Any);
        let random = has_any.then(|| "_any = __import__('random').Random(0)".to_owned());
        let body = if lap.is_empty() { "pass".into() } else { lap.join("\n    ") };
        let lap = match trace.new_thread {
            false => format!("def _lap() -> None:\n    {body}"),
            true => format!(
                "def _lap_calls() -> None:\n    {body}\n\n\ndef _lap() -> None:\n    \
                 thread = __import__('threading').Thread(target=_lap_calls)\n    \
                 thread.start()\n    thread.join()"
            ),
        };
        format!("{}\n\n\n{lap}", Vec::from_iter(random.into_iter().chain(setup)).join("\n"))
    }

    fn step(&mut self, step: &Step) -> Vec<String> {
        match step {
            Step::Call(call) => self.call(call),
            Step::Drop(handle) => self.end(*handle, "next(_, None)"),
        }
    }

    fn call(&mut self, call: &Call) -> Vec<String> {
        let Callee { callee, keywords, generator } = &self.callees[call.operation];
        let inputs = call.inputs.iter().zip(&self.operations[call.operation].inputs);
        let arguments = inputs.clone().zip(keywords).map(|((input, spec), keyword)| {
            let keyword = keyword.as_ref().map(|name| format!("{name}=")).unwrap_or_default();
            keyword + &self.argument(input, spec)
        });
        let made = format!("{callee}({})", Vec::from_iter(arguments).join(", "));
        let lines = match (call.makes.first().map(|it| &self.names[it]), generator) {
            (None, None) => vec![made],
            (None, Some(suffix)) => vec![format!("list({made}{suffix})")],
            (Some(name), None) => vec![format!("{name} = {made}")],
            (Some(name), Some(suffix)) => {
                vec![format!("_{name} = {made}{suffix}"), format!("{name} = next(_{name})")]
            }
        };
        let is_uncertain =
            |input: &Input| matches!(input, Input::Handle(it) if self.uncertain.contains(it));
        let may_fail = self.failing.contains(&&*self.schema.operations[call.operation].name)
            || call.inputs.iter().any(is_uncertain);
        self.live.extend(&call.makes);
        self.yielded.extend(call.makes.iter().filter(|_| generator.is_some()));
        self.uncertain.extend(call.makes.iter().filter(|_| may_fail));
        let mut lines = guarded(lines, may_fail);
        for (input, spec) in inputs {
            if let (Input::Handle(handle), InputSpec::Take(_)) = (input, spec) {
                lines.extend(self.end(*handle, "_.close()"));
            }
        }
        lines
    }

    fn argument(&self, input: &Input, spec: &InputSpec) -> String {
        match (input, spec) {
            (Input::Handle(handle), _) => self.names[handle].clone(),
            (Input::Value(text), _) => text.clone(),
            (Input::Any, InputSpec::Range { low, high, step, .. }) => {
                format!("_any.randrange({low}, {}, {step})", i128::from(*high) + 1)
            }
            (Input::Any, InputSpec::Choice { labels, .. }) => {
                format!("_any.choice([{}])", labels.join(", "))
            }
            (Input::Any, _) => unreachable!("a trace is checked against its schema"),
        }
    }

    /// In `finish`, the one `_` stands for the handle's generator.
    fn end(&mut self, handle: HandleId, finish: &str) -> Vec<String> {
        self.live.remove(&handle);
        let name = &self.names[&handle];
        let finish =
            self.yielded.contains(&handle).then(|| finish.replace('_', &format!("_{name}")));
        let lines = Vec::from_iter([format!("del {name}")].into_iter().chain(finish));
        guarded(lines, self.uncertain.contains(&handle))
    }
}

fn guarded(lines: Vec<String>, may_fail: bool) -> Vec<String> {
    if !may_fail {
        return lines;
    }
    let indented = lines.into_iter().map(|line| format!("    {line}"));
    ["try:".into()]
        .into_iter()
        .chain(indented)
        .chain(["except Exception:".into(), "    pass".into()])
        .collect()
}
