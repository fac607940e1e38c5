//! A trace as a Rust program, in all that does not depend on the runtime.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::time::Duration;

use super::{Project, Script};
use crate::Kind;
use crate::inference::feed;
use crate::inference::operations::Mistake;
use crate::inference::{Element, HostTensor};
use crate::trace::{Call, HandleId, Input, Step, handle_names};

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

/// All of a program but the trace.
pub(in crate::inference) struct Frame<'a> {
    pub main: String,
    /// Functions that it gets if it calls them.
    pub helpers: &'a [(&'a str, &'a str)],
    /// The module that counts live bytes.
    pub live: &'a str,
    /// Other modules, by name.
    pub modules: Vec<(&'a str, String)>,
    pub dependencies: String,
}

pub(in crate::inference) fn project(
    script: &Script<'_>,
    dialect: &dyn Dialect,
    mut frame: Frame<'_>,
) -> Option<Project> {
    let names = handle_names(script.schema, script.trace);
    let mut writer = Writer { script, dialect, names, draws: 0, files: Vec::new() };
    let (body, mut watch) = writer.body()?;
    if script.trace.new_thread {
        _ = write!(watch, "\n{}", include_str!("templates/on_new_thread.rs.in"));
    }
    frame.modules.push(("watch", watch));
    frame.modules.extend(script.finding.growth.as_ref().map(|_| ("live", frame.live.to_owned())));
    frame.modules.sort();

    let fault = if script.finding.growth.is_some() { "growing memory" } else { "a failure" };
    let modules: String = frame.modules.iter().map(|(name, _)| format!("mod {name};\n")).collect();
    let mut main = (frame.main.replace("@FAULT@", fault))
        .replace("@MODULES@", &modules)
        .replace("@PATH@", if body.contains("path") { "path" } else { "_path" })
        .replace("@BODY@\n", &body)
        .replace("@MODEL@", script.model);
    if body.contains("make_inputs(") {
        main.push_str(&writer.make_inputs());
    }
    let shuffled = ("shuffled(", include_str!("templates/shuffled.rs.in"));
    for (call, helper) in frame.helpers.iter().chain([&shuffled]) {
        if main.contains(call) {
            _ = write!(main, "\n{helper}");
        }
    }
    let sources = frame.modules.into_iter().chain([("main", main)]);
    writer.files.extend(sources.map(|(name, text)| (format!("src/{name}.rs"), text.into_bytes())));
    Some(Project { dependencies: frame.dependencies, files: writer.files, advice: String::new() })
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
    /// The body of `exercise`, and the module that watches its laps.
    fn body(&mut self) -> Option<(String, String)> {
        let Script { schema, trace, finding, .. } = self.script;
        let setup = self.steps(trace.setup(), 4)?;
        let lap = self.steps(trace.lap(), if trace.new_thread { 12 } else { 8 })?;
        let lap_name = if self.draws > 0 { "lap" } else { "_" };

        let mut body = String::new();
        if trace.calls().any(|call| schema.operations[call.operation].name.starts_with("load_")) {
            body.push_str("    let bytes = std::fs::read(path)?;\n");
        }
        body.push_str(&setup);
        let lap = match trace.new_thread {
            true => format!(
                "        watch::on_new_thread(|| {{\n{lap}            Ok(())\n        }})\n"
            ),
            false => format!("{lap}        Ok(())\n"),
        };
        let (watcher, watch) = match &finding.growth {
            Some(growth) => {
                let laps = growth.laps.clamp(16, 4096);
                (format!("watch::grows({laps}, "), include_str!("templates/grows.rs.in"))
            }
            None => ("watch::repeat(4096, ".to_owned(), include_str!("templates/faults.rs.in")),
        };
        _ = write!(body, "\n    {watcher}|{lap_name}| {{\n{lap}    }})\n");
        // Only a hang is about time.
        let limit = match finding.kind {
            Kind::Hang => self.script.call_timeout,
            _ => Duration::from_secs(300),
        };
        Some((body, watch.replace("@CALL_LIMIT@", &limit.as_millis().to_string())))
    }

    fn steps(&mut self, steps: &[Step], indent: usize) -> Option<String> {
        let mut text = String::new();
        for step in steps {
            let code = match step {
                Step::Drop(handle) => format!("drop({});", self.names[handle]),
                Step::Call(call) => self.statement(call)?,
            };
            code.lines().for_each(|line| _ = writeln!(text, "{:indent$}{line}", ""));
        }
        Some(text)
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

    fn make_inputs(&mut self) -> String {
        let Script { feed, sets, .. } = self.script;
        let names =
            parameter_names(feed.dimensions.iter().map(|dimension| dimension.name.as_str()));
        let [_, first, result, list] = self.dialect.make_inputs();
        let parameters: Vec<String> = names.iter().map(|name| format!("{name}: usize")).collect();
        let mut text =
            format!("\nfn make_inputs({first}{}) -> Result<{result}> {{\n", parameters.join(", "));
        for set in (0..sets.len().max(1)).rev() {
            let tensors = feed.inputs.iter().map(|input| self.tensor(input, set, &names));
            let tensors: String = tensors.map(|tensor| format!("        {tensor},\n")).collect();
            _ = match set {
                0 => write!(text, "    Ok({list}![\n{tensors}    ])\n}}\n"),
                _ => write!(
                    text,
                    "    if {} == {set} {{ return Ok({list}![\n{tensors}    ]); }}\n",
                    names[0]
                ),
            };
        }
        text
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
