//! The code with which a repro makes a model's inputs.

use std::collections::BTreeSet;

use super::Dialect;
use crate::models::expression::Expression;
use crate::models::feed::{Cache, Input};
use crate::models::repro::Script;
use crate::models::repro::sources::Source;

const ABSENT: &str = "Result::Ok(HostTensor::absent())";

/// The function `make_inputs`.
pub(crate) struct Maker {
    /// The names of the sizes.
    pub names: Vec<String>,
    pub result: &'static str,
    /// The macro that lists tensors.
    pub list: &'static str,
    /// An expression for each of the [sources](Script::sources).
    pub sets: Vec<Vec<String>>,
    pub recorded: Option<(String, Vec<u8>)>,
}

impl Maker {
    pub fn new(script: &Script<'_>, dialect: &dyn Dialect) -> Self {
        let names = parameter_names(script.feed.dimensions.iter().map(|it| it.name.as_str()));
        let code = |axis: &Expression<usize>| axis.code(&|at| names[*at].clone());
        let tensor = |(index, (input, source)): (usize, (&Input, &Source<'_>))| {
            let host = match source {
                Source::Strings(real) => {
                    let (shape, strings) = (real.shape(), real.strings());
                    format!(
                        "HostTensor::from_strings(&{shape:?}, {strings:?}.map(|text: &str| text.into()).into())"
                    )
                }
                Source::Recorded(element) => {
                    format!("recorded(Element::{element:?}, {})", script.position(index, &names))
                }
                Source::Absent => return dialect.tensor(ABSENT),
                Source::MadeUp => {
                    let axes: Vec<String> = input.axes.iter().map(code).collect();
                    let shape = format!("&[{}]", axes.join(", "));
                    let Some(argument) = input.argument.map(|at| &names[at]) else {
                        return made_up(dialect, input, &shape, "0");
                    };
                    let element = input.element;
                    format!("Fill::Constant({argument}).tensor(Element::{element:?}, {shape}, 0)")
                }
            };
            let axes = input.free_axes().filter(|_| !input.given.is_empty());
            let axes = axes.map(|at| format!("({at}, {})", code(&input.axes[at])));
            dialect.tensor(&match axes.collect::<Vec<_>>().join(", ") {
                axes if axes.is_empty() => host,
                axes => format!("{host}.and_then(|it| fill::resized(&it, &[{axes}]))"),
            })
        };
        let set = |sources: Vec<Source<'_>>| {
            script.feed.inputs.iter().zip(&sources).enumerate().map(tensor).collect()
        };
        let sets = script.sources().into_iter().map(set).collect();
        let (result, list) = dialect.list();
        Self { result, list, sets, recorded: script.recorded(), names }
    }
}

/// `shape` and `seed` are expressions.
pub(super) fn made_up(dialect: &dyn Dialect, input: &Input, shape: &str, seed: &str) -> String {
    let Input { element, fill, .. } = input;
    dialect.tensor(&format!("Fill::{fill:?}.tensor(Element::{element:?}, {shape}, {seed})"))
}

/// The operation `vary_inputs`.
pub(super) fn vary(script: &Script<'_>, dialect: &dyn Dialect, inputs: &str, seed: &str) -> String {
    let varied = script.feed.inputs.iter().enumerate().filter(|(_, input)| input.is_varied());
    let statements = varied.map(|(index, input)| {
        let shape = dialect.shape_of(&format!("{inputs}[{index}]"));
        format!("{inputs}[{index}] = {}", made_up(dialect, input, &shape, seed))
    });
    statements.collect::<Vec<_>>().join(";\n")
}

/// The operation `generate`.
pub(super) fn generate(
    script: &Script<'_>,
    dialect: &dyn Dialect,
    session: &str,
    inputs: &str,
) -> Option<String> {
    let (feed, Cache { past, step, pairs }) = (script.feed, script.feed.cache.as_ref()?);
    let size = |dimension: usize| {
        let sizes = feed.dimensions[dimension].sizes;
        if !sizes.is_axis {
            return Some(sizes.low.to_string());
        }
        let (input, axis) = feed.place_of(dimension)?;
        Some(format!("{}[{axis}]", dialect.shape_of(&format!("{inputs}[{input}]"))))
    };
    let dimensions = || 0..feed.dimensions.len();
    let sizes = dimensions().map(size).collect::<Option<Vec<_>>>()?.join(", ");
    let arguments = dimensions().map(|at| format!("sizes[{at}]")).collect::<Vec<_>>().join(", ");
    let added = step.map(|at| {
        format!("std::mem::replace(&mut sizes[{at}], {})", feed.dimensions[at].sizes.low)
    });
    let (first, next) =
        (dialect.statement("run", session, inputs)?, dialect.statement("run", session, "next")?);
    let lines = [
        "{".to_owned(),
        format!("    let (mut outputs, mut sizes) = ({first}, [{sizes}]);"),
        format!("    for _ in 0..{} {{", Cache::STEPS),
        format!("        sizes[{past}] += {};", added.as_deref().unwrap_or("1")),
        format!("        let mut next = make_inputs({arguments})?;"),
        format!("        for (input, output) in {pairs:?} {{"),
        "            std::mem::swap(&mut next[input], &mut outputs[output]);\n        }".into(),
        format!("        outputs = {next};\n    }}\n    outputs\n}}"),
    ];
    Some(lines.join("\n"))
}

/// A model's names for its dimensions where they are safe as Rust names, and `dimN` elsewhere.
fn parameter_names<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = BTreeSet::new();
    let name = |(index, name): (usize, &str)| {
        let name = name.to_ascii_lowercase();
        let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        // No keyword is one letter long, or has an underscore inside.
        let is_safe = is_plain
            && (name.len() == 1 || name.contains('_') || ["batch", "request"].contains(&&*name));
        if is_safe && taken.insert(name.clone()) { name } else { format!("dim{index}") }
    };
    names.enumerate().map(name).collect()
}
