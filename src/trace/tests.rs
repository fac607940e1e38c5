//! Seeded properties of traces, over an API with every kind of input and over random APIs.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;
use proptest::strategy::ValueTree;

use super::*;
use crate::api::{Api, arg};
use crate::random::Random;
use crate::schema::{Access, Domain, Param, Schema, Signature, Terms};

fn schema() -> Schema {
    let api = Api::declare(|api| {
        let [model, session, tensor] =
            ["model", "session", "conv2"].map(|name| api.handle::<()>(name));
        api.create("load", model, (), |()| ());
        api.create("Model::parse", model, arg("text", any::<String>()), |_| ()).may_fail();
        api.create("open", session, model.parent(), |_| ());
        api.create("upgrade", session, session.take(), |()| ());
        api.create("zeros", tensor, arg("batch", 1..=64usize), |_| ());
        api.create(
            "view",
            tensor,
            (tensor.parent(), arg("range", (0..9u8, any::<Option<char>>()))),
            |_| (),
        );
        api.call("copy", (tensor.write(), tensor.read()), |_| ());
        api.create("run", tensor, (session.write(), tensor.take(), tensor.read()), |_| ());
        api.call(
            "scale by",
            (tensor.write(), arg("factors", proptest::collection::vec(any::<f32>(), 0..3))),
            |_| (),
        );
        api.call("drop", (model.take(), arg("tags", any::<BTreeMap<u8, bool>>())), |_| ());
    });
    api.schema.validate().unwrap();
    api.schema
}

fn random_schema(seed: u64) -> Schema {
    let random = &mut Random::new(seed);
    let kinds = 1 + random.below(3);
    let operations = (0..2 + random.below(7)).map(|index| {
        let params = (0..random.below(4).min(index)).map(|_| match random.below(5) {
            4 => Param::Value { name: "n".into(), domain: Domain::new(0..100u8) },
            access => Param::Handle {
                kind: random.below(kinds),
                access: [Access::Read, Access::Parent, Access::Write, Access::Take][access],
            },
        });
        let params: Vec<Param> = params.collect();
        let makes = (index == 0 || random.percent(60)).then(|| random.below(kinds));
        Signature {
            is_left_out: false,
            name: format!("op{index}"),
            terms: vec![Terms::default(); params.len()],
            params,
            makes: makes.into_iter().collect(),
            may_fail: random.percent(15),
            budget: Default::default(),
        }
    });
    let operations = operations.collect();
    let kinds = (0..kinds).map(|kind| format!("kind{kind}")).collect();
    Schema { kinds, operations, ..Schema::default() }
}

/// A random API that also has states, limits, kept inputs and calls that make two handles.
fn random_c_schema(seed: u64) -> Schema {
    let (mut schema, random) = (random_schema(seed), &mut Random::new(!seed));
    let kinds = schema.kinds.len();
    let state = |random: &mut Random| ["new", "open", "done"][random.below(3)].to_owned();
    for operation in &mut schema.operations {
        operation.makes.extend(random.percent(20).then(|| random.below(kinds)));
        for (param, terms) in operation.params.iter_mut().zip(&mut operation.terms) {
            let Param::Handle { access, .. } = param else { continue };
            terms.when.extend(random.percent(40).then(|| state(random)));
            match access {
                Access::Read if random.percent(50) => *access = Access::Keep,
                Access::Write if random.percent(70) => terms.then = Some(state(random)),
                Access::Take => terms.only_if_ok = random.percent(50),
                _ => {}
            }
        }
    }
    schema.most_live.insert(random.below(kinds), 1 + random.below(3));
    schema.crossing.insert(random.below(kinds));
    schema
}

#[test]
fn two_inputs_can_share_the_only_parent_there_may_be() {
    let api = Api::declare(|api| {
        let [runtime, network, id] =
            ["runtime", "network", "id"].map(|name| api.handle::<()>(name));
        api.at_most(runtime, 1);
        api.create("start", runtime, (), |()| ());
        api.create("optimise", network, runtime.parent(), |()| ());
        api.create("load", id, (runtime.parent(), network.take()), |_| ());
    });
    let alone = Systematic { schema: &api.schema, recipes: &Recipes::new(&api.schema) }.alone(2);
    assert_eq!((alone.setup_len, alone.lap_calls().last().unwrap().operation), (1, 2));
}

#[test]
fn the_rules_of_c_apis_hold_in_generation_and_shrinking() {
    let mut coin = Random::new(1);
    for (seed, schema) in (0..300).map(|seed| (seed, random_c_schema(seed))) {
        let recipes = Recipes::new(&schema);
        let systematic = Systematic { schema: &schema, recipes: &recipes };
        let all = [
            systematic::sweeps(systematic),
            systematic::orders(systematic, &mut coin),
            generated(&schema, seed, 4),
        ];
        for trace in all.concat().into_iter().filter(|trace| !trace.steps.is_empty()) {
            assert_eq!(parse(&schema, &trace.print(&schema)).as_ref(), Ok(&trace));
            let order = trace.order_of_destruction(&schema);
            assert_eq!(order.len(), trace.handles(&schema).count(), "{trace:?}");
            if trace.steps.len() < 12 {
                shrink(&schema, trace, &mut |candidate| {
                    assert_eq!(candidate.validate(&schema), Ok(()), "{candidate:?}");
                    coin.percent(30)
                });
            }
        }
    }
}

fn generated(schema: &Schema, seed: u64, count: usize) -> Vec<Trace> {
    let recipes = Recipes::new(schema);
    let (strategy, mut runner) = (traces(schema, &recipes), Random::new(seed).runner());
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

fn each_case(count: usize, mut test: impl FnMut(&Schema, Trace)) {
    let schemas = (0..100).map(|seed| (random_schema(seed), count / 50));
    for (seed, (schema, count)) in (0..).zip(schemas.chain([(schema(), count)])) {
        generated(&schema, seed, count).into_iter().for_each(|trace| test(&schema, trace));
    }
}

fn parse(schema: &Schema, text: &str) -> Result<Trace, String> {
    TraceFile::read(text)?.trace(schema)
}

#[test]
fn every_generated_trace_is_valid_and_reads_back() {
    each_case(1000, |schema, trace| {
        assert_eq!(trace.validate(schema), Ok(()), "{trace:?}");
        assert!(!trace.lap().is_empty());
        let provenance = Provenance {
            model: Some("a \"model\".onnx".into()),
            runtime: Some("tvm".into()),
            is_retained: true,
        };
        let text = TraceFile::write(schema, &trace, "a title", &provenance);
        assert_eq!(TraceFile::read(&text).unwrap().provenance, provenance);
        assert_eq!(parse(schema, &text).as_ref(), Ok(&trace), "{text}");
    });
}

#[test]
fn every_systematic_trace_is_valid_and_every_operation_is_swept() {
    for schema in (0..200).map(random_schema).chain([schema()]) {
        let recipes = Recipes::new(&schema);
        let systematic = Systematic { schema: &schema, recipes: &recipes };
        let sweeps = systematic::sweeps(systematic);
        for trace in sweeps.iter().chain(
            &[
                systematic::orders(systematic, &mut Random::new(1)),
                systematic::fed_by_creators(systematic).into_iter().map(|it| it.1).collect(),
                systematic::fed_by_setters(systematic).collect(),
                systematic::ends(systematic),
                systematic::sequences(systematic, 256, 1).collect(),
            ]
            .concat(),
        ) {
            assert_eq!(trace.validate(&schema), Ok(()), "{trace:?}");
        }
        for operation in recipes.callable() {
            assert_eq!(
                systematic.alone(operation).lap_calls().last().unwrap().operation,
                operation
            );
            assert!(sweeps.iter().any(|t| t.lap_calls().any(|call| call.operation == operation)));
            let longer = systematic.followed_by(&sweeps[0], operation);
            assert_eq!(longer.validate(&schema), Ok(()));
            assert_eq!(longer.lap_calls().last().unwrap().operation, operation);
        }
    }
}

#[test]
fn a_seed_fixes_the_cases_and_they_use_the_whole_language() {
    let schema = schema();
    let cases = generated(&schema, 7, 256);
    assert_eq!(cases, generated(&schema, 7, 256));
    assert_ne!(cases, generated(&schema, 8, 256));
    let text: String = cases.iter().map(|trace| trace.print(&schema)).collect();
    for word in
        ["batch: any", "    drop conv2.0", "repeat on a new thread", "}\nrepeat {", "upgrade("]
    {
        assert!(text.contains(word), "{word}");
    }
}

#[test]
fn shrinking_under_coin_flips_yields_only_valid_traces() {
    let mut coin = Random::new(1);
    each_case(100, |schema, trace| {
        let calls = trace.calls().count();
        let shrunk = shrink(schema, trace, &mut |candidate| {
            assert_eq!(candidate.validate(schema), Ok(()), "{candidate:?}");
            coin.percent(30)
        });
        assert_eq!(shrunk.validate(schema), Ok(()));
        assert!(shrunk.calls().count() <= calls);
    });
}

#[test]
fn every_trace_with_a_fault_shrinks_to_the_same_one() {
    let schema = schema();
    let copy = schema.operations.iter().position(|operation| operation.name == "copy").unwrap();
    let fails = |trace: &Trace| trace.lap_calls().any(|call| call.operation == copy);
    let failing: Vec<Trace> = generated(&schema, 3, 200).into_iter().filter(fails).collect();
    assert!(failing.len() > 20);
    for trace in failing {
        let expected =
            "conv2.0 = zeros(batch: 1)\nconv2.1 = zeros(batch: 1)\nrepeat {\n    copy(A, B)\n}\n";
        let shrunk = shrink(&schema, trace, &mut { fails }).print(&schema);
        assert_eq!(
            shrunk.replace("conv2.0, conv2.1", "A, B").replace("conv2.1, conv2.0", "A, B"),
            expected
        );
    }
}

#[test]
fn a_step_can_be_taken_with_only_what_it_needs() {
    let schema = schema();
    let text = "m = load()\na = zeros(batch: 1)\nrepeat {\ns = open(m)\nb = zeros(batch: 2)\ncopy(a, b)\nu = upgrade(s)\n}";
    let needed = parse(&schema, text).unwrap().needed_for(&schema, 5);
    assert_eq!(needed, parse(&schema, "m = load()\nrepeat {\ns = open(m)\nu = upgrade(s)\n}").ok());
}

#[test]
fn any_becomes_the_simplest_constant_that_still_fails() {
    let schema = schema();
    let trace = parse(&schema, "repeat {\nt = zeros(batch: any)\n}").unwrap();
    let shrunk = shrink(&schema, trace, &mut |trace| {
        trace.lap_calls().any(
            |call| !matches!(&call.inputs[0], Input::Value(n) if n.parse::<u8>().unwrap() < 47),
        )
    });
    assert_eq!(shrunk.print(&schema), "repeat {\n    conv2.0 = zeros(batch: 47)\n}\n");
}

#[test]
fn a_drawn_value_shrinks_unless_it_is_the_only_one_that_fails() {
    let schema = Api::declare(|api| _ = api.call("run", arg("n", 1..=1u32 << 30), |_| ())).schema;
    for (failing, expected) in [(3000..u32::MAX, 3000), (987_654_321..987_654_322, 987_654_321)] {
        let shrunk = shrink(&schema, parse(&schema, "run(n: 987654321)").unwrap(), &mut |trace| {
            trace.calls().any(
                |call| matches!(&call.inputs[0], Input::Value(n) if failing.contains(&n.parse().unwrap())),
            )
        });
        assert_eq!(shrunk.print(&schema), format!("run(n: {expected})\n"));
    }
}

#[test]
fn any_repeats_no_value_while_it_has_others_and_does_not_rise() {
    let schema = schema();
    let trace = parse(&schema, "repeat {\nt = zeros(batch: any)\n}").unwrap();
    let mut draws = Draws::new(&schema, &trace, 1);
    let text = draws.next_laps(16) + &draws.next_laps(112);
    let values: Vec<u8> = text.lines().map(|value| value.parse().unwrap()).collect();
    for round in values.chunks(64) {
        assert_eq!(round.iter().collect::<HashSet<_>>().len(), 64);
        assert!(!round.is_sorted());
    }
    assert_eq!(draws.ran_out_near(64), Some(("batch", 64)));
}

#[test]
fn a_few_repeats_are_not_the_end_of_the_values() {
    for (values, lap, has_run_out) in
        [(20_000u32, 16_384, false), (20_000, 32_768, true), (250, 256, false), (230, 256, true)]
    {
        let api =
            crate::Api::declare(|api| _ = api.call("put", crate::arg("key", 0..values), drop));
        let trace = parse(&api.schema, "repeat {\nput(key: any)\n}").unwrap();
        assert_eq!(
            Draws::new(&api.schema, &trace, 1).run_out_by(lap),
            has_run_out,
            "{values} {lap}"
        );
    }
}

#[test]
fn format_1_still_opens_however_it_was_saved() {
    let (schema, text) = (schema(), include_str!("../../tests/formats/trace-1.trace"));
    let trace = parse(&schema, text).unwrap();
    let provenance = Provenance { model: Some("models/mlp.onnx".into()), ..Provenance::default() };
    assert_eq!(TraceFile::write(&schema, &trace, "a sample of format 1", &provenance), text);
    assert_eq!(TraceFile::read(text).unwrap().provenance, provenance);
    for variant in [
        text.replace('\n', " \t\r\n\r\n"),
        format!("\u{feff}{text}"),
        text.replace("    ", "\t"),
        text.replace(": ", ":"),
    ] {
        assert_eq!(parse(&schema, &variant).as_ref(), Ok(&trace), "{variant:?}");
    }
}

#[test]
fn a_bad_trace_names_its_line_and_its_mistake() {
    let schema = schema();
    for (text, expected) in [
        ("", "it holds no step"),
        ("format: 2\nm = load()", "line 1: it has format 2"),
        ("m = unload()", "line 1: there is no operation `unload`; there are load, "),
        ("\nm = load(1)", "line 2: `load` takes 0 inputs, not 1"),
        ("load()", "line 1: the operation makes a handle, which needs a name"),
        ("t = zeros(size: 1)", "line 1: expected `batch: VALUE`"),
        ("t = zeros(batch: -1)", "line 1: `-1` is no value for `batch`"),
        ("t = zeros(batch: any)", "line 1: `any` is only allowed in the loop"),
        ("s = open(m)", "line 1: no earlier step makes the handle `m`"),
        ("m = load()\nm = load()", "line 2: the handle `m` is made twice"),
        ("t = zeros(batch: 1)\ns = open(t)", "line 2: a handle is of the wrong kind"),
        ("t = zeros(batch: 1)\ncopy(t, t)", "line 2: a written or taken handle is another input"),
        (
            "m = load()\ns = open(m)\nu = upgrade(s)\ndrop m",
            "line 4: a parent is taken or dropped before",
        ),
        ("m = load()\ndrop m\ndrop m", "line 3: a handle is used after it is gone"),
        (
            "m = load()\nrepeat {\ndrop m\n}",
            "line 3: the loop takes or drops a handle from the setup",
        ),
        (
            "m = load()\nrepeat on a new thread {\ns = open(m)\n}",
            "line 3: a lap on a new thread uses",
        ),
        ("repeat {\nm = load()", "line 2: the loop is not closed"),
        ("repeat {\n}\nm = load()", "line 3: nothing may follow the loop"),
        ("hello", "line 1: expected a call"),
    ] {
        let error = parse(&schema, text).unwrap_err();
        assert!(error.starts_with(expected), "{text:?} gave {error}");
    }
}

#[test]
fn no_damage_to_a_trace_makes_the_parser_panic() {
    let (schema, random) = (schema(), &mut Random::new(1));
    for trace in generated(&schema, 1, 2000) {
        let mut text: Vec<char> = trace.print(&schema).chars().collect();
        let at = random.below(text.len());
        text[at] = random.pick(&['(', ')', '"', '\\', ',', '=', '\n', '}', ':', 'é', '0']).unwrap();
        if let Ok(read) = parse(&schema, &text.into_iter().collect::<String>()) {
            assert_eq!(read.validate(&schema), Ok(()));
        }
    }
}
