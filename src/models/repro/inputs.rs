//! The code with which a repro makes a model's inputs.

use std::collections::BTreeSet;

use super::Script;
use super::writer::Dialect;
use crate::models::expression::Expression;
use crate::models::feed::{Cache, Input};
use crate::models::partial::PartialRun;
use crate::models::{Container, Element, HostTensor};

const ABSENT: &str = "Result::Ok(HostTensor::absent())";

/// The function `make_inputs`.
pub(crate) struct Maker {
    /// The parameters before the sizes, as declared.
    pub first: &'static str,
    /// The names of the sizes.
    pub names: Vec<String>,
    pub result: &'static str,
    /// The macro that lists tensors.
    pub list: &'static str,
    /// An expression for each tensor. Strings are written into the code, and so is an input that
    /// is left out. With either, each set of real inputs has its own expressions.
    pub sets: Vec<Vec<String>>,
    /// The real tensors of numbers, as the template's function `recorded` reads them.
    recorded: Vec<u8>,
}

impl Maker {
    pub fn new(script: &Script<'_>, dialect: &dyn Dialect) -> Self {
        let (feed, data) = (script.feed, &script.material.data);
        let names = parameter_names(feed.dimensions.iter().map(|it| it.name.as_str()));
        let real =
            |set: usize, input: &Input| input.given.get(set)?.map(|at| &data.sets[set][at].1);
        let code = |axis: &Expression<usize>| axis.code(&|at| names[*at].clone());
        let tensor = |set: usize, (index, input): (usize, &Input)| {
            let host = match real(set, input) {
                Some(real) if real.element() == Element::String => {
                    let (shape, strings) = (real.shape(), real.strings());
                    format!(
                        "HostTensor::from_strings(&{shape:?}, {strings:?}.map(|text: &str| text.into()).into())"
                    )
                }
                Some(real) => {
                    let first =
                        data.argument().map(|_| format!("{} * {} + ", names[0], feed.inputs.len()));
                    let (element, first) = (real.element(), first.unwrap_or_default());
                    format!("recorded(Element::{element:?}, {first}{index})")
                }
                None if !input.given.is_empty() => return dialect.tensor(ABSENT),
                None => {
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
            let host = match axes.collect::<Vec<_>>().join(", ") {
                axes if axes.is_empty() => host,
                axes => format!("{host}.and_then(|it| fill::resized(&it, &[{axes}]))"),
            };
            dialect.tensor(&within_containers(host, input))
        };
        let differs =
            |input: &Input| input.element == Element::String || input.given.contains(&None);
        let sets = (0..if feed.inputs.iter().any(differs) { data.sets.len().max(1) } else { 1 })
            .map(|set| feed.inputs.iter().enumerate().map(|input| tensor(set, input)).collect())
            .collect();
        let all =
            (0..data.sets.len()).flat_map(|set| feed.inputs.iter().map(move |it| real(set, it)));
        let [_, first, result, list] = dialect.make_inputs();
        Self { first, result, list, sets, recorded: record(&all.collect::<Vec<_>>()), names }
    }

    /// Its path in the project, and its contents.
    pub fn file(&self) -> Option<(String, Vec<u8>)> {
        (!self.recorded.is_empty()).then(|| ("inputs.bin".into(), self.recorded.clone()))
    }
}

fn record(tensors: &[Option<&HostTensor>]) -> Vec<u8> {
    let (mut offsets, mut body) = (Vec::new(), Vec::new());
    for tensor in tensors {
        offsets.extend(((tensors.len() * 8 + body.len()) as u64).to_le_bytes());
        let Some(tensor) = tensor else { continue };
        let numbers = [&[tensor.shape().len()], tensor.shape(), &[tensor.bytes().len()]].concat();
        body.extend(numbers.into_iter().flat_map(|number| (number as u64).to_le_bytes()));
        body.extend(tensor.bytes());
    }
    [offsets, body].concat()
}

/// `shape` and `seed` are expressions.
pub(super) fn made_up(dialect: &dyn Dialect, input: &Input, shape: &str, seed: &str) -> String {
    let Input { element, fill, .. } = input;
    let host = format!("Fill::{fill:?}.tensor(Element::{element:?}, {shape}, {seed})");
    dialect.tensor(&within_containers(host, input))
}

fn within_containers(host: String, input: &Input) -> String {
    let each = input.containers.iter().map(|container| match container {
        Container::Sequence => "Container::Sequence".into(),
        Container::Map(keys) => format!("Container::Map(Element::{keys:?})"),
    });
    match each.collect::<Vec<_>>().join(", ") {
        all if all.is_empty() => host,
        all => format!("{host}.map(|it| it.within(&[{all}]))"),
    }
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

/// Runs on copies of the inputs that are not absent.
pub(super) fn run_partly(
    run: &PartialRun,
    dialect: &dyn Dialect,
    session: &str,
    inputs: &str,
) -> String {
    let tensor = |(index, is_absent): (usize, &bool)| match is_absent {
        true => dialect.tensor(ABSENT),
        false => dialect.tensor(&format!("{inputs}[{index}].to_host()")),
    };
    dialect.bad_run(session, &run.is_absent.iter().enumerate().map(tensor).collect::<Vec<_>>())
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
        format!("        let mut next = make_inputs({}{arguments})?;", dialect.make_inputs()[0]),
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
