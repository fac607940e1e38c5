//! A trace as a Rust program, in all that does not depend on the runtime.

mod inputs;

use std::collections::{BTreeSet, HashMap};

use askama::Template;

use super::draw::Draw;
use super::{Script, Watch, filled_in};
use crate::models::feed;
use crate::models::operations::Mistake;
use crate::trace::{Call, HandleId, Input, Step, handle_names};
use inputs::Maker;

/// How a program says things to one runtime.
pub(crate) trait Dialect {
    /// An operation, on the inputs `a` and `b`. `None` if there is no such operation.
    fn statement(&self, name: &str, a: &str, b: &str) -> Option<String>;

    /// A run that may fail, on a list of tensors.
    fn failing_run(&self, session: &str, inputs: &str) -> String;

    /// The same, on an expression for each tensor.
    fn bad_run(&self, session: &str, tensors: &[String]) -> String {
        let list = format!("{}![{}]", self.list().1, tensors.join(", "));
        format!("let tensors = {list};\n{}", self.failing_run(session, "tensors"))
    }

    /// A tensor of the runtime's. `host` is an expression of the type `Result<HostTensor>`.
    fn tensor(&self, host: &str) -> String;

    /// The shape of a tensor, as a slice.
    fn shape_of(&self, tensor: &str) -> String;

    /// The type of a list of tensors, and the macro that makes one.
    fn list(&self) -> (&'static str, &'static str);
}

/// A trace as statements, for a runtime's template of `main.rs` to lay out. Its own template is
/// the module that watches the laps.
#[derive(Template)]
#[template(path = "repro/templates/watch.rs.in")]
pub(crate) struct Program<'a> {
    /// The model's file name in the project.
    pub model: &'a str,
    pub watch: Watch,
    pub new_thread: bool,
    /// Whether the statements need the model's bytes.
    pub reads_model: bool,
    /// Whether they need the number of the lap, to draw a value.
    pub counts_laps: bool,
    pub setup: Vec<String>,
    pub lap: Vec<String>,
    pub maker: Option<Maker>,
    /// The modules that are plain copies, by name.
    modules: Vec<(&'a str, &'a str)>,
}

impl<'a> Program<'a> {
    /// `live` is the module that counts live bytes, and `modules` are any others, by name. Returns
    /// `None` if the dialect lacks one of the trace's operations.
    pub fn new(
        script: &'a Script<'a>,
        dialect: &dyn Dialect,
        live: &'a str,
        mut modules: Vec<(&'a str, &'a str)>,
    ) -> Option<Self> {
        let Script { schema, trace, model, .. } = *script;
        let names = handle_names(schema, trace);
        let mut writer = Writer { script, dialect, names, draws: 0 };
        let (setup, lap) = (writer.steps(trace.setup())?, writer.steps(trace.lap())?);
        let operations = || trace.calls().map(|call| &schema.operations[call.operation].name);
        let watch = Watch::new(script);
        modules.extend([
            ("fill", include_str!("../../fill.rs")),
            ("host", include_str!("../../host.rs")),
        ]);
        let live =
            if watch.is_resident { include_str!("../templates/resident.rs.in") } else { live };
        modules.extend((watch.watcher != "repeat").then_some(("live", live)));
        let maker =
            operations().any(|name| name == "make_inputs").then(|| Maker::new(script, dialect));
        Some(Self {
            model,
            watch,
            new_thread: trace.new_thread,
            reads_model: operations().any(|name| name.starts_with("load_")),
            counts_laps: writer.draws > 0,
            setup,
            lap,
            maker,
            modules,
        })
    }

    pub fn module_names(&self) -> BTreeSet<&str> {
        self.modules.iter().map(|(name, _)| *name).chain(["watch"]).collect()
    }

    /// Whether a statement calls this helper function. A program gets only the helpers that it calls.
    pub fn calls(&self, helper: &str) -> bool {
        let tensors = self.maker.iter().flat_map(|maker| maker.sets.iter().flatten());
        let call = format!("{helper}(");
        self.setup.iter().chain(&self.lap).chain(tensors).any(|code| code.contains(&call))
    }

    /// Whether a statement needs the model's path.
    pub fn uses_path(&self) -> bool {
        self.reads_model || self.setup.iter().chain(&self.lap).any(|code| code.contains("path"))
    }

    /// Each file's path in the project, and its contents.
    pub fn files(&self, main: &impl Template) -> Vec<(String, Vec<u8>)> {
        let copies = self.modules.iter().map(|(name, source)| (*name, (*source).to_owned()));
        let sources = copies.chain([("watch", filled_in(self)), ("main", filled_in(main))]);
        let sources = sources.map(|(name, text)| (format!("src/{name}.rs"), text.into_bytes()));
        self.maker.iter().filter_map(|maker| maker.recorded.clone()).chain(sources).collect()
    }
}

struct Writer<'a> {
    script: &'a Script<'a>,
    dialect: &'a dyn Dialect,
    names: HashMap<HandleId, String>,
    /// How many `any` have been written.
    draws: usize,
}

impl Writer<'_> {
    /// The lines of code for these steps.
    fn steps(&mut self, steps: &[Step]) -> Option<Vec<String>> {
        let mut lines = Vec::new();
        for step in steps {
            let code = match step {
                Step::Drop(handle) => format!("drop({});", self.names[handle]),
                Step::Call(call) => self.statement(call)?,
            };
            lines.extend(code.lines().map(str::to_owned));
        }
        Some(lines)
    }

    fn statement(&mut self, call: &Call) -> Option<String> {
        let name = self.script.schema.operations[call.operation].name.as_str();
        let inputs: Vec<String> =
            (0..call.inputs.len()).map(|index| self.input(call, index)).collect();
        let [a, b] = [0, 1].map(|index| inputs.get(index).map_or("", String::as_str));
        let code = if name == "make_inputs" {
            format!("make_inputs({})?", inputs.join(", "))
        } else if let Some(mistake) = Mistake::ALL.into_iter().find(|m| m.operation() == name) {
            let tensor = |input| {
                let shape = format!("&{:?}", feed::Input::shape(input, &[]));
                inputs::made_up(self.dialect, input, &shape, "0")
            };
            let tensors: Vec<String> =
                mistake.inputs(self.script.feed).iter().map(tensor).collect();
            self.dialect.bad_run(a, &tensors)
        } else if name == "run_failing" {
            self.dialect.failing_run(a, b)
        } else if name == "vary_inputs" {
            inputs::vary(self.script, self.dialect, a, b)
        } else if name == "generate" && self.script.feed.cache.is_some() {
            inputs::generate(self.script, self.dialect, a, b)?
        } else {
            self.dialect.statement(name, a, b)?
        };
        Some(match call.makes.first() {
            Some(handle) => format!("let {} = {code};", self.binding(*handle)),
            None => format!("{code};"),
        })
    }

    /// With `mut` if it is written, and an underscore if it is only kept alive.
    fn binding(&self, handle: HandleId) -> String {
        let Script { schema, trace, .. } = self.script;
        let is_written = trace.calls().any(|call| {
            let mut handles = schema.operations[call.operation].handles();
            handles.any(|(at, _, access)| {
                access == crate::schema::Access::Write && call.inputs[at] == Input::Handle(handle)
            })
        });
        let is_used = trace.steps.iter().any(|step| step.uses(|used| used == handle));
        format!(
            "{}{}",
            if is_written {
                "mut "
            } else if is_used {
                ""
            } else {
                "_"
            },
            self.names[&handle]
        )
    }

    fn input(&mut self, call: &Call, index: usize) -> String {
        match &call.inputs[index] {
            Input::Handle(handle) => self.names[handle].clone(),
            Input::Value(text) => text.clone(),
            Input::Any => {
                self.draws += 1;
                let Draw { lap, low, high, scale, is_byte } =
                    self.script.draw(call, index, self.draws, "bytes.len()");
                let cast = if is_byte { " as u8" } else { "" };
                format!("{scale}shuffled({lap}, {low}..={high}){cast}")
            }
        }
    }
}
