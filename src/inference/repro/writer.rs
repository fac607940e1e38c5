//! A trace as a Rust program, in all that does not depend on the runtime.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use askama::Template;

use super::Script;
use super::project::filled_in;
use crate::Kind;
use crate::inference::feed;
use crate::inference::operations::Mistake;
use crate::inference::{Element, HostTensor};
use crate::trace::{Call, HandleId, Input, Step, handle_names};

const MOST_LAPS: u32 = 4096;

/// How a program says things to one runtime.
pub(in crate::inference) trait Dialect {
    /// An operation, on the inputs `a` and `b`. `None` if there is no such operation.
    fn statement(&self, name: &str, a: &str, b: &str) -> Option<String>;

    /// A run that is meant to fail.
    fn bad_run(&self, session: &str, tensors: &str) -> String;

    /// A tensor of ones, or for integers perhaps of zeros.
    fn made_up(&self, element: Element, shape: &str, zeros: bool) -> String;

    /// A tensor with this data. `bytes` is an expression for those of a tensor of numbers.
    fn real(&self, data: &HostTensor, bytes: &str) -> String;

    /// `make_inputs`: the arguments before the sizes, as passed and as declared, its result, and
    /// the macro that lists its tensors.
    fn make_inputs(&self) -> [&'static str; 4];
}

/// A trace as statements, for a runtime's template of `main.rs` to lay out. Its own template is
/// the module that watches the laps.
#[derive(Template)]
#[template(path = "repro/templates/watch.rs.in")]
pub(in crate::inference) struct Program<'a> {
    /// The model's file name in the project.
    pub model: &'a str,
    pub is_growth: bool,
    pub laps: u32,
    pub new_thread: bool,
    call_limit: Duration,
    /// Whether the statements need the model's bytes.
    pub reads_model: bool,
    /// Whether they need the number of the lap, to draw a value.
    pub counts_laps: bool,
    pub setup: Vec<String>,
    pub lap: Vec<String>,
    pub maker: Option<Maker>,
    /// The modules that are plain copies, by name.
    modules: Vec<(&'a str, &'a str)>,
    /// The real inputs, by their paths in the project.
    data: Vec<(String, Vec<u8>)>,
}

/// The function `make_inputs`.
pub(in crate::inference) struct Maker {
    /// The parameters before the sizes, as declared.
    pub first: &'static str,
    /// The names of the sizes.
    pub names: Vec<String>,
    pub result: &'static str,
    /// The macro that lists tensors.
    pub list: &'static str,
    /// For each set of inputs, an expression for each tensor. There is at least one set.
    pub sets: Vec<Vec<String>>,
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
        let Script { schema, trace, finding, model, call_timeout, .. } = *script;
        let names = handle_names(schema, trace);
        let mut writer = Writer { script, dialect, names, draws: 0, files: Vec::new() };
        let (setup, lap) = (writer.steps(trace.setup())?, writer.steps(trace.lap())?);
        let operations = || trace.calls().map(|call| &schema.operations[call.operation].name);
        modules.extend(finding.growth.as_ref().map(|_| ("live", live)));
        Some(Self {
            model,
            is_growth: finding.growth.is_some(),
            laps: finding.growth.as_ref().map_or(MOST_LAPS, |it| it.laps.clamp(16, MOST_LAPS)),
            new_thread: trace.new_thread,
            // Only a hang is about time.
            call_limit: match finding.kind {
                Kind::Hang => call_timeout,
                _ => Duration::from_secs(300),
            },
            reads_model: operations().any(|name| name.starts_with("load_")),
            counts_laps: writer.draws > 0,
            setup,
            lap,
            maker: operations().any(|name| name == "make_inputs").then(|| writer.maker()),
            modules,
            data: writer.files,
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
    #[cfg(feature = "tract")]
    pub fn uses_path(&self) -> bool {
        self.reads_model || self.setup.iter().chain(&self.lap).any(|code| code.contains("path"))
    }

    /// Each file's path in the project, and its contents.
    pub fn files(&self, main: &impl Template) -> Vec<(String, Vec<u8>)> {
        let copies = self.modules.iter().map(|(name, source)| (*name, (*source).to_owned()));
        let sources = copies.chain([("watch", filled_in(self)), ("main", filled_in(main))]);
        let sources = sources.map(|(name, text)| (format!("src/{name}.rs"), text.into_bytes()));
        self.data.iter().cloned().chain(sources).collect()
    }
}

struct Writer<'a> {
    script: &'a Script<'a>,
    dialect: &'a dyn Dialect,
    names: HashMap<HandleId, String>,
    /// How many `any` have been written.
    draws: usize,
    files: Vec<(String, Vec<u8>)>,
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
            format!("make_inputs({}{})?", self.dialect.make_inputs()[0], inputs.join(", "))
        } else if let Some(mistake) = Mistake::ALL.into_iter().find(|m| m.operation() == name) {
            let tensor = |(element, shape): (Element, Vec<usize>)| {
                self.dialect.made_up(element, &format!("{shape:?}"), self.script.feed.zeros)
            };
            let tensors: Vec<String> =
                mistake.inputs(self.script.feed).into_iter().map(tensor).collect();
            self.dialect.bad_run(a, &tensors.join(", "))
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
        let name = self.script.schema.operations[call.operation].name.as_str();
        match &call.inputs[index] {
            Input::Handle(handle) => self.names[handle].clone(),
            Input::Value(text) => text.clone(),
            Input::Any => {
                self.draws += 1;
                let lap = if self.draws == 1 {
                    "lap".into()
                } else {
                    format!("lap * {}", self.draws * 2 - 1)
                };
                match (name, index) {
                    ("make_inputs", _) => {
                        let dimension = &self.script.feed.dimensions[index];
                        format!("shuffled({lap}, {}..={})", dimension.low, dimension.high)
                    }
                    ("load_damaged", 1) => format!("shuffled({lap}, 0..=255) as u8"),
                    _ => format!("shuffled({lap}, 0..=bytes.len() - 1)"),
                }
            }
        }
    }

    fn maker(&mut self) -> Maker {
        let Script { feed, sets, .. } = self.script;
        let names =
            parameter_names(feed.dimensions.iter().map(|dimension| dimension.name.as_str()));
        let [_, first, result, list] = self.dialect.make_inputs();
        let tensors =
            |set| feed.inputs.iter().map(|input| self.tensor(input, set, &names)).collect();
        let sets = (0..sets.len().max(1)).map(tensors).collect();
        Maker { first, names, result, list, sets }
    }

    fn tensor(&mut self, input: &feed::Input, set: usize, names: &[String]) -> String {
        if let Some(position) = input.given.get(set) {
            let (data, file) =
                (&self.script.sets[set][*position].1, format!("input-{set}-{position}.bin"));
            let bytes = format!("include_bytes!(\"../{file}\")");
            self.files.push((file, data.bytes().to_vec()));
            return self.dialect.real(data, &bytes);
        }
        let axis = |(constant, terms): &(i64, Vec<(usize, i64)>)| {
            let term = |&(index, times): &(usize, i64)| match times.abs() {
                1 => (times, names[index].clone()),
                factor => (times, format!("{factor} * {}", names[index])),
            };
            let mut parts: Vec<(i64, String)> = terms.iter().map(term).collect();
            parts.extend(
                (*constant != 0 || parts.is_empty())
                    .then(|| (*constant, constant.abs().to_string())),
            );
            // Additions first, since sizes are unsigned.
            parts.sort_by_key(|(sign, _)| *sign < 0);
            let signed = parts
                .iter()
                .map(|(sign, text)| format!(" {} {text}", if *sign < 0 { '-' } else { '+' }));
            signed.collect::<String>()[3..].to_owned()
        };
        let shape = format!("[{}]", input.axes.iter().map(axis).collect::<Vec<_>>().join(", "));
        self.dialect.made_up(input.element, &shape, self.script.feed.zeros)
    }
}

/// A model's names for its dimensions where they are safe as Rust names, and `dimN` elsewhere.
fn parameter_names<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = BTreeSet::new();
    let name = |(index, name): (usize, &str)| {
        let name = name.to_ascii_lowercase();
        let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        // No keyword is one letter long, or has an underscore inside.
        let is_safe = is_plain && (name.len() == 1 || name.contains('_') || name == "batch");
        if is_safe && taken.insert(name.clone()) { name } else { format!("dim{index}") }
    };
    names.enumerate().map(name).collect()
}
