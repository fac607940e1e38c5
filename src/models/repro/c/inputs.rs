//! The operations whose C depends on the model's inputs.

use super::literal;
use crate::models::expression::Expression;
use crate::models::feed::{Cache, Input};
use crate::models::fill::Fill;
use crate::models::operations::Mistake;
use crate::models::repro::Script;
use crate::models::repro::sources::Source;
use crate::models::{Container, Element, partial};

const ABSENT: &str = "absent()";

/// The name of the function for such an operation, and its definition if it can be written.
pub(super) fn definition(script: &Script<'_>, name: &str) -> Option<(String, Option<String>)> {
    let partial_runs = partial::runs(script.feed, &script.material.data);
    if let Some(index) = partial_runs.iter().position(|run| run.operation == name) {
        let hosts = partial_runs[index].is_absent.iter().enumerate().map(|(at, is_absent)| {
            if *is_absent { ABSENT.into() } else { format!("to_host(inputs->at[{at}])") }
        });
        // The operation is named after a signature, which may be any text.
        let name = format!("run_with_some_inputs_{index}");
        let head = format!("bool {name}(Session *session, const Tensors *inputs)");
        return Some((name, Some(run_once(&head, hosts.collect()))));
    }
    let text = match (name, Mistake::ALL.into_iter().find(|it| it.operation() == name)) {
        (_, Some(mistake)) => {
            let host = |input: &Input| made_up(input, &shape(&input.shape(&[])), "0");
            let hosts = mistake.inputs(script.feed).iter().map(host).collect();
            Some(run_once(&format!("bool {name}(Session *session)"), hosts))
        }
        ("make_inputs", _) => Some(make_inputs(script)),
        ("vary_inputs", _) => Some(vary_inputs(script)),
        ("generate", _) => generate(script, script.feed.cache.as_ref()?),
        _ => return None,
    };
    Some((name.into(), text))
}

fn function(head: &str, lines: impl IntoIterator<Item = String>) -> String {
    let body = lines.into_iter().map(|line| format!("    {}\n", line.replace('\n', "\n    ")));
    format!("static {head} {{\n{}}}", String::from_iter(body))
}

fn tensors(hosts: Vec<String>) -> String {
    let each = hosts.iter().map(|host| format!(",\n    tensor_of({host})"));
    format!("tensors({}{})", hosts.len(), String::from_iter(each))
}

fn run_once(head: &str, hosts: Vec<String>) -> String {
    function(head, [format!("return run_once(session, {});", tensors(hosts))])
}

fn shape(axes: &[impl ToString]) -> String {
    let sizes = Vec::from_iter(axes.iter().map(ToString::to_string)).join(", ");
    format!("(Shape){{{}, {{{}}}}}", axes.len(), if axes.is_empty() { "0" } else { &sizes })
}

fn element(element: Element) -> String {
    format!("{element:?}").to_uppercase()
}

/// `shape` and `seed` are expressions.
fn made_up(input: &Input, shape: &str, seed: &str) -> String {
    let fill = match input.fill {
        Fill::Constant(number) => format!("CONSTANT, {number}"),
        Fill::Varied(most) => format!("VARIED, {most}"),
        Fill::Words => "WORDS, 0".into(),
    };
    within(input, format!("made_up({}, {shape}, {fill}, {seed})", element(input.element)))
}

fn within(input: &Input, host: String) -> String {
    let letters = String::from_iter(input.containers.iter().map(|container| match container {
        Container::Sequence => 's',
        Container::Map(Element::String) => 'M',
        Container::Map(_) => 'm',
    }));
    if letters.is_empty() { host } else { format!("within(\"{letters}\", {host})") }
}

fn axis(expression: &Expression<usize>, names: &[String]) -> String {
    fn float(expression: &Expression<usize>, names: &[String]) -> String {
        match expression {
            Expression::Number(number) => format!("({number}.0)"),
            Expression::Dimension(at) => format!("(double){}", names[*at]),
            Expression::Binary(operator, left, right) => {
                format!("({} {operator} {})", float(left, names), float(right, names))
            }
            Expression::Floor(inner) => format!("round_down({})", float(inner, names)),
            Expression::Ceiling(inner) => format!("round_up({})", float(inner, names)),
        }
    }
    match expression {
        Expression::Number(number @ 0..) => number.to_string(),
        Expression::Dimension(at) => names[*at].clone(),
        _ => format!("size_from({})", float(expression, names)),
    }
}

fn make_inputs(script: &Script<'_>) -> String {
    // With the prefix, no name of a model's is one of C's.
    let names = script.feed.dimensions.iter().enumerate().map(|(index, it)| {
        let is_plain = it.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_plain { format!("dim_{}", it.name) } else { format!("dim{index}") }
    });
    let names = Vec::from_iter(names);
    let host = |(index, (input, source)): (usize, (&Input, &Source<'_>))| {
        let axes = Vec::from_iter(input.axes.iter().map(|it| axis(it, &names)));
        let real = match (source, input.argument) {
            (Source::Absent, _) => return ABSENT.into(),
            (Source::MadeUp, None) => return made_up(input, &shape(&axes), "0"),
            (Source::MadeUp, Some(at)) => {
                let (element, shape) = (element(input.element), shape(&axes));
                return format!("made_up({element}, {shape}, CONSTANT, (size_t){}, 0)", names[at]);
            }
            (Source::Strings(real), _) => {
                let texts = String::from_iter(real.strings().iter().map(|it| literal(it) + ", "));
                let (shape, count) = (shape(real.shape()), real.strings().len());
                format!("filled(STRING, {shape}, (const char *[]){{{texts}NULL}}, {count})")
            }
            (Source::Recorded(of), _) => {
                format!("recorded({}, (size_t)({}))", element(*of), script.position(index, &names))
            }
        };
        let free = Vec::from_iter(input.free_axes());
        let size =
            |(at, size): (usize, String)| if free.contains(&at) { size } else { "-1".into() };
        let sizes = shape(&Vec::from_iter(axes.into_iter().enumerate().map(size)));
        within(input, if free.is_empty() { real } else { format!("resized({real}, {sizes})") })
    };
    let sets = script.sources().into_iter().enumerate().rev().map(|(set, sources)| {
        let hosts = script.feed.inputs.iter().zip(&sources).enumerate().map(host);
        let condition =
            if set > 0 { format!("if ({} == {set}) ", names[0]) } else { String::new() };
        format!("{condition}return {};", tensors(hosts.collect()))
    });
    let sets = Vec::from_iter(sets);
    let is_unused = |name: &&String| {
        let mut words =
            sets.iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'));
        !words.any(|word| word == *name)
    };
    let unused = Vec::from_iter(names.iter().filter(is_unused).map(|it| format!("(void){it};")));
    let sizes = Vec::from_iter(names.iter().map(|name| format!("int64_t {name}"))).join(", ");
    let head = format!("Tensors *make_inputs({})", if names.is_empty() { "void" } else { &sizes });
    function(&head, [unused, sets].concat())
}

fn vary_inputs(script: &Script<'_>) -> String {
    let varied = script.feed.inputs.iter().enumerate().filter(|(_, input)| input.is_varied());
    let lines = varied.map(|(at, input)| {
        let host = made_up(input, &format!("shape_of(inputs->at[{at}])"), "seed");
        format!("replace(&inputs->at[{at}], {host});")
    });
    function("bool vary_inputs(Tensors *inputs, size_t seed)", lines.chain(["return true;".into()]))
}

/// Runs a decoder, and runs it again with the cache that the run before has given.
fn generate(script: &Script<'_>, Cache { past, step, pairs }: &Cache) -> Option<String> {
    let dimensions = &script.feed.dimensions;
    let size = |at: usize| match dimensions[at].sizes {
        sizes if !sizes.is_axis => Some(sizes.low.to_string()),
        _ => (script.feed.place_of(at))
            .map(|(input, axis)| format!("shape_of(inputs->at[{input}]).sizes[{axis}]")),
    };
    let sizes = (0..dimensions.len()).map(size).collect::<Option<Vec<_>>>()?.join(", ");
    let arguments = Vec::from_iter((0..dimensions.len()).map(|at| format!("sizes[{at}]")));
    let added = step.map(|at| format!("sizes[{at}], sizes[{at}] = {}", dimensions[at].sizes.low));
    let swaps =
        pairs.iter().map(|(to, from)| format!("    swap(&next->at[{to}], &outputs->at[{from}]);"));
    let lines = [
        format!("int64_t sizes[] = {{{sizes}}};"),
        "Tensors *outputs = run(session, inputs);".into(),
        format!("for (int step = 0; outputs && step < {}; step++) {{", Cache::STEPS),
        format!("    sizes[{past}] += {};", added.as_deref().unwrap_or("1")),
        format!("    Tensors *next = make_inputs({}), *last = outputs;", arguments.join(", ")),
        Vec::from_iter(swaps).join("\n"),
        "    outputs = run(session, next);\n    free_tensors(last), free_tensors(next);\n}".into(),
        "return outputs;".into(),
    ];
    Some(function("Tensors *generate(Session *session, const Tensors *inputs)", lines))
}
