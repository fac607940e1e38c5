use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use leakproof::{Api, Kind, Outcome, arg};
use proptest::prelude::*;

use crate::{lose, quick};

#[test]
fn a_parent_outlives_its_children_even_when_calls_fail() {
    type Children = Rc<Cell<u32>>;
    let report = quick().cases(256).laps(16).run(|api| {
        let parent = api.handle_with("parent", |children: Children| assert_eq!(children.get(), 0));
        let child = api.handle_with("child", |siblings: Children| siblings.set(siblings.get() - 1));
        let token = api.handle::<()>("token");
        api.create("new", parent, (), |()| Children::default());
        api.create("spawn", child, parent.parent(), |children| {
            children.set(children.get() + 1);
            Rc::clone(children)
        });
        api.create("token", token, arg("works", any::<bool>()), |works| works.then_some(()));
        api.create("convert", child, (child.take(), token.read()), |(child, ())| child);
        api.call("consume", parent.take(), |children| assert_eq!(children.get(), 0));
    });
    report.assert_clean();
}

#[test]
fn odd_but_legal_declarations_work() {
    #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
    enum Mode {
        Fast,
        Exact { digits: u8 },
    }
    let report = quick().run(|api| {
        let [a, b] = ["a", "b"].map(|name| api.handle::<*const u8>(name));
        let n = || arg("n", 0..3u8);
        api.create("null", a, (), |()| std::ptr::null());
        api.try_create("parse", b, arg("text", "[0-9]{1,2}"), |text: String| {
            Ok(text.parse::<usize>()? as *const u8)
        });
        api.try_call(
            "eight",
            (a.read(), b.write(), n(), n(), a.read(), n(), b.take(), n()),
            |_| Ok(()),
        );
        api.call(
            "mode",
            arg("mode", prop_oneof![Just(Mode::Fast), Just(Mode::Exact { digits: 3 })]),
            |mode| {
                if let Mode::Exact { digits } = mode {
                    lose(digits.into());
                }
            },
        );
    });
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!(found.trace(), "repeat {\n    mode(mode: Exact(digits:3))\n}\n");
}

#[test]
fn an_argument_that_the_subject_keeps_is_counted() {
    let report = quick()
        .run(|api| _ = api.call("keep", arg("name", "[a-z]{5}"), std::mem::forget::<String>));
    assert_eq!(report.findings()[0].kind(), Kind::Leak);
}

#[test]
fn a_bad_declaration_is_an_error_that_names_it() {
    type Declare = fn(&mut Api);
    let table: [(Declare, &str); 5] = [
        (|_| {}, "the API declares no operation"),
        (
            |api| (0..2).for_each(|_| _ = api.call("run", (), |()| {})),
            "the operation name `run` is used twice",
        ),
        (
            |api| _ = api.call("run()", (), |()| {}),
            "the operation name \"run()\" cannot be written in a trace",
        ),
        (
            |api| _ = api.call("run", arg("n", 1..1u8), |_| {}),
            "argument `n` of `run`: its strategy gives no value",
        ),
        (|api| _ = api.call("run", (), |()| {}), "`laps` is 0"),
    ];
    for (declare, expected) in table {
        let report = quick().laps(if expected.contains("laps") { 0 } else { 16 }).run(declare);
        assert_eq!(report.outcome(), Outcome::Error);
        assert!(report.error().unwrap().starts_with(expected), "{report}");
    }
}

#[test]
#[should_panic(expected = "leakproof: inconclusive")]
fn an_operation_that_always_errs_is_inconclusive() {
    leakproof::check(|api| _ = api.call("run", (), |()| Err::<(), _>(())));
}

#[test]
fn too_few_laps_are_inconclusive() {
    let report = quick().laps(15).run(|api| _ = api.call("run", (), |()| {}));
    assert!(report.to_string().contains("`run` ran fewer than 16 laps: raise `laps`"), "{report}");
    let slow = |api: &mut Api| {
        _ = api.call("run", (), |()| std::thread::sleep(Duration::from_millis(200)))
    };
    let report = quick().time(Duration::from_millis(100)).run(slow);
    assert_eq!(report.outcome(), Outcome::Inconclusive);
    assert!(report.to_string().contains("raise `time`"), "{report}");
}
