//! Traces that carry a value to the call that uses it, however it gets there.

use super::{Fixed, SERVER, Systematic};
use crate::schema::Domain;
use crate::schema::SizeRange;
use crate::trace::build::Choices;
use crate::trace::scope::Part;
use crate::trace::{HandleId, Input, Step, Trace};

/// Makes handles of these kinds anew in each lap, with new values, and keeps all others.
struct Renewing(Vec<usize>);

impl Choices for Renewing {
    fn reuse(&mut self, _: usize, _: &[HandleId]) -> Option<HandleId> {
        None
    }

    fn prefers_setup(&mut self, kind: usize) -> bool {
        !self.0.contains(&kind)
    }

    fn value(&mut self, _: &Domain) -> Input {
        Input::Any
    }
}

/// The kinds from `kind` down to one whose plainest creator takes a value.
fn way_to_a_value(api: Systematic<'_>, kind: usize) -> Option<Vec<usize>> {
    let creator = &api.schema.operations[*api.recipes.creators(kind).first()?];
    let mut way = match creator.values().next() {
        Some(_) => Vec::new(),
        None => creator.handles().find_map(|(_, input, _)| way_to_a_value(api, input))?,
    };
    way.push(kind);
    Some(way)
}

/// Each operation, with one input that is made from new values in each lap while the others are
/// kept. This is how a server uses a model: one load, and many runs on inputs that vary. The
/// operation comes with each trace.
pub(crate) fn fed_by_creators(api: Systematic<'_>) -> Vec<(usize, Trace)> {
    let mut traces = Vec::new();
    for operation in api.recipes.callable() {
        for (_, kind, _) in api.schema.operations[operation].handles() {
            let Some(way) = way_to_a_value(api, kind) else { continue };
            let (mut builder, choices) = (api.builder(), &mut Renewing(way));
            builder.call(Part::Lap, operation, &[], choices);
            let fed = (operation, builder.finish(choices));
            if !traces.contains(&fed) {
                traces.push(fed);
            }
        }
    }
    traces
}

/// The operation as a server calls it: its last handle is new in each lap, and the others are kept.
pub(crate) fn served(api: Systematic<'_>, operation: usize) -> Trace {
    let request = api.schema.operations[operation].handles().last().map(|(_, kind, _)| kind);
    let (mut builder, choices) = (api.builder(), &mut Renewing(Vec::from_iter(request)));
    builder.call(Part::Lap, operation, &[], choices);
    builder.finish(choices)
}

/// Each operation right after each *setter*, on the same kept handles. A setter is an operation
/// that takes a value and makes nothing. Other setters come last, as they seldom use the value.
pub(crate) fn fed_by_setters(api: Systematic<'_>) -> impl Iterator<Item = Trace> {
    let signature = move |operation: &usize| &api.schema.operations[*operation];
    let is_setter = move |operation: &usize| {
        signature(operation).makes.is_empty() && signature(operation).values().next().is_some()
    };
    let mut users: Vec<usize> = api.recipes.callable().collect();
    users.sort_by_key(is_setter);
    users.into_iter().flat_map(move |user| {
        let setters = api.recipes.callable().filter(is_setter);
        setters.filter(move |setter| *setter != user && !signature(setter).may_fail).map(
            move |setter| {
                let (mut builder, choices) = (api.builder(), &mut Fixed { reuses: true, ..SERVER });
                builder.call(Part::Lap, setter, &[], choices);
                builder.call(Part::Lap, user, &[], choices);
                builder.finish(choices)
            },
        )
    })
}

/// The traces in which a value reaches a call, each with one `any` fixed at an end of its range.
/// Chance never draws the last of a million values, where an off-by-one error lives. One size at
/// its end is dear enough, so the others get their least. A model also gets the shape of its sample.
pub(crate) fn ends(api: Systematic<'_>) -> Vec<Trace> {
    let of_operation = |signature: &crate::schema::Signature| -> Vec<(usize, String)> {
        let ends = signature.values().map(|(at, _, domain)| (at, domain.ends()));
        ends.flat_map(|(at, ends)| ends.into_iter().map(move |end| (at, end))).collect()
    };
    let ends: Vec<_> = api.schema.operations.iter().map(of_operation).collect();
    let fed = fed_by_creators(api).into_iter().map(|(_, trace)| trace);
    let alone = api.recipes.callable().map(|operation| api.alone(operation));
    let mut traces = Vec::new();
    for trace in fed.chain(alone).chain(fed_by_setters(api).take(MOST_SETTER_PAIRS)) {
        for position in trace.setup_len..trace.steps.len() {
            let Some(call) = trace.steps[position].call() else { continue };
            for (at, end) in &ends[call.operation] {
                let mut fixed = trace.clone();
                if let Step::Call(call) = &mut fixed.steps[position] {
                    call.inputs[*at] = Input::Value(end.clone());
                }
                traces.push(with_sizes(api, fixed, |sizes| sizes.low));
            }
        }
        let usual = with_sizes(api, trace.clone(), |sizes| sizes.usual.unwrap_or(sizes.low));
        traces.extend((usual != with_sizes(api, trace, |sizes| sizes.low)).then_some(usual));
    }
    traces
}

const MOST_SETTER_PAIRS: usize = 16;

/// With each size that is `any` fixed.
fn with_sizes(api: Systematic<'_>, mut trace: Trace, pick: fn(SizeRange) -> usize) -> Trace {
    for step in &mut trace.steps {
        let Step::Call(call) = step else { continue };
        for (at, _, domain) in api.schema.operations[call.operation].values() {
            if let Some(sizes) = domain.sizes().filter(|_| call.inputs[at] == Input::Any) {
                call.inputs[at] = Input::Value(pick(sizes).to_string());
            }
        }
    }
    trace
}
