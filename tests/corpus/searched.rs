//! Leaks that the search has to work for, and how findings with several parts are shown.

use std::collections::{BTreeMap, LinkedList};
use std::sync::Mutex;

use leakproof::{Allowance, Api, Check, Kind, Outcome, arg};

use crate::engine::{CBlock, buffer, engine};
use crate::{Expected, json, one_line, run, seeds, twins};

fn at_the_last_of_many_values(api: &mut Api, faulty: bool) {
    engine(api);
    api.call("reserve", arg("size", 1..=3_000_000u32), move |size| {
        CBlock::new(48).free_unless(faulty && size == 3_000_000)
    });
}
twins!(
    at_the_last_of_many_values,
    Expected::lost("c-heap", 48.0, "repeat { reserve(size: 3000000) }")
);

/// Loses a block when the steps of `fault` come in a row.
fn stream(api: &mut Api, steps: usize, fault: &'static [usize]) {
    let stream = api.handle::<Vec<usize>>("stream");
    api.create("open", stream, (), move |()| vec![usize::MAX; fault.len()]);
    for step in 0..steps {
        api.call(&format!("step{step}"), stream.write(), move |last| {
            last.rotate_left(1);
            last[fault.len() - 1] = step;
            CBlock::new(32).free_unless(last == fault);
        });
    }
}

#[test]
fn calls_that_must_come_in_a_row_are_found() {
    for (steps, fault) in [(7, &[5, 0, 3, 6, 1][..]), (36, &[29, 11])] {
        let report = run(1, |api| stream(api, steps, fault));
        let [found] = report.findings() else { panic!("{report}") };
        assert_eq!((found.calls(), found.per_lap()), (1 + fault.len(), Some(32.0)), "{report}");
    }
}

#[test]
fn a_value_reaches_the_call_that_uses_it_through_a_setter_or_a_creator() {
    type Session = (u32, BTreeMap<u32, Vec<u8>>);
    let plan =
        |plans: &mut BTreeMap<_, _>, shape| _ = plans.entry(shape).or_insert_with(|| buffer(64));
    for by_setter in [true, false] {
        let report = Check::new().seed(1).save(false).cases(0).laps(256).run(|api| {
            let session = api.handle::<Session>("session");
            let (shape, view) = (api.handle::<u32>("shape"), api.handle::<u32>("view"));
            api.create("open", session, (), |()| Session::default());
            api.call("set_shape", (session.write(), arg("len", 0..u32::MAX)), |(it, len)| {
                it.0 = len
            });
            api.call("reset", session.write(), |it| it.0 = 0);
            api.create("new_shape", shape, arg("len", 0..u32::MAX), |len| len);
            api.create("view", view, shape.read(), |len| *len);
            api.call("run", (session.write(), view.read()), move |(it, len)| {
                plan(&mut it.1, if by_setter { it.0 } else { *len })
            });
        });
        let [found] = report.findings() else { panic!("{report}") };
        let source =
            if by_setter { "set_shape(session0, len: any)" } else { "new_shape(len: any)" };
        assert!(found.kind() == Kind::Growth && found.trace().contains(source), "{report}");
    }
}

#[test]
fn a_setting_that_other_setters_undo_is_followed_into_a_tree() {
    let report = run(1, |api| {
        let session = api.handle::<(u64, BTreeMap<u64, u64>)>("session");
        api.create("open", session, (), |()| (0, BTreeMap::new()));
        api.call("set_rate", (session.write(), arg("rate", 0..1u64 << 40)), |(it, rate)| {
            it.0 = rate
        });
        for name in ["set_model", "set_voice", "set_device", "set_language"] {
            api.call(name, (session.write(), arg("choice", 0..4u8)), |(it, _)| it.0 = 0);
        }
        api.call("run", session.write(), |it| *it.1.entry(it.0).or_default() += 1);
    });
    let [found] = report.findings() else { panic!("{report}") };
    let trace = "session0 = open() repeat { set_rate(session0, rate: any) run(session0) }";
    assert_eq!((found.kind(), one_line(found)), (Kind::Growth, trace.into()), "{report}");
}

#[test]
fn a_cache_of_many_horizons_is_a_note_with_its_trace_and_rate() {
    static CACHE: Mutex<LinkedList<Vec<u8>>> = Mutex::new(LinkedList::new());
    for seed in seeds() {
        let report = Check::new().seed(seed).save(false).cases(8).run(|api| {
            api.call("lookup", (), |()| {
                let mut cache = CACHE.lock().unwrap();
                cache.push_back(buffer(60));
                if cache.len() > 50_000 {
                    cache.pop_front();
                }
            });
        });
        report.assert_clean();
        let note = &json(&report)["notes"][0];
        assert_eq!(
            (&note["per_lap"], &note["trace"]),
            (&100.0.into(), &"repeat {\n    lookup()\n}\n".into())
        );
        assert!(note["bytes"].as_u64() >= Some(4_999_000), "{report}");
    }
}

#[test]
fn an_allowance_for_one_list_of_an_object_does_not_hide_the_other() {
    #[inline(never)]
    fn log_time(times: &mut Vec<[u64; 4]>) {
        times.push([1; 4]);
    }
    type Lists = (Vec<[u64; 4]>, Vec<u64>);
    static LOG: Mutex<Option<Box<Lists>>> = Mutex::new(None);
    let check = Check::new().seed(1).save(false).cases(0).laps(256);
    let report = check.allow(Allowance::frame("log_time", "known")).run(|api| {
        api.call("run", (), |()| {
            let mut log = LOG.lock().unwrap();
            log_time(&mut log.get_or_insert_default().0);
            log.get_or_insert_default().1.push(2);
        });
    });
    let ([found], [allowed]) = (report.findings(), report.allowed()) else { panic!("{report}") };
    assert_eq!((found.per_lap(), allowed.per_lap()), (Some(8.0), Some(32.0)));
}

#[test]
fn a_finding_leads_with_its_largest_site() {
    #[inline(never)]
    fn weights() -> Vec<u8> {
        std::hint::black_box(buffer(9000))
    }
    let report = run(1, |api| {
        api.call("load", (), |()| std::mem::forget(std::hint::black_box(Box::new(weights()))));
    });
    let [found] = report.findings() else { panic!("{report}") };
    assert!(found.stack().iter().any(|it| it.function().unwrap().ends_with("weights")), "{report}");
    assert_eq!(
        (found.per_lap(), &json(&report)["findings"][0]["parts"][0]["per_lap"]),
        (Some(9024.0), &24.0.into())
    );
}

#[test]
fn the_largest_site_leads_though_its_owner_is_on_the_other_heap() {
    #[inline(never)]
    fn native_tensor() -> CBlock {
        std::hint::black_box(CBlock::new(9000))
    }
    let report = run(1, |api| {
        api.call("wrap", (), |()| {
            std::mem::forget(std::hint::black_box(Box::new((buffer(64), native_tensor()))));
        });
    });
    let [found] = report.findings() else { panic!("{report}") };
    let is_native = |frame: &leakproof::Frame| frame.to_string().contains("native_tensor");
    assert!(found.stack().iter().any(is_native), "{report}");
    assert_eq!((found.resource(), found.per_lap()), (Some("c-heap"), Some(9000.0)));
}

#[test]
fn a_lost_wrapper_leads_and_not_the_object_that_it_keeps_alive() {
    let trace = "repeat {\n tensor0 = zeros()\n wrap(tensor0)\n }";
    let report = Check::new().save(false).replay(trace).run(|api| {
        let tensor = api.handle::<Vec<u8>>("tensor");
        api.create("zeros", tensor, (), |()| buffer(9000));
        api.call("wrap", tensor.take(), |tensor| {
            std::mem::forget(std::hint::black_box(Box::new(tensor)));
        });
    });
    let found = &json(&report)["findings"][0];
    assert_eq!(found["operation"], "wrap", "{report}");
    assert_eq!(found["parts"][0]["per_lap"], 9000.0, "{report}");
}

#[test]
fn of_two_loops_with_one_fault_the_one_on_a_kept_handle_leads() {
    #[inline(never)]
    fn stage() -> u8 {
        std::hint::black_box(CBlock::new(80));
        std::hint::black_box(0)
    }
    let report = run(1, |api| {
        let model = api.handle::<()>("model");
        api.create("load", model, (), |()| _ = std::hint::black_box(stage()));
        api.call("run", model.read(), |()| (0..2).for_each(|_| _ = std::hint::black_box(stage())));
    });
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!(
        (&*one_line(found), found.per_lap()),
        ("model0 = load() repeat { run(model0) }", Some(160.0))
    );
    let route = &json(&report)["findings"][0]["routes"][0];
    assert_eq!((&route["operation"], &route["per_lap"]), (&"load".into(), &80.0.into()));
    assert!(
        found.to_string().contains("model0 = load()\n")
            && route["trace"].to_string().contains("repeat")
    );
}

#[test]
fn a_call_that_stops_growth_only_for_a_while_does_not_release_it() {
    let report = Check::new().seed(1).save(false).cases(0).laps(1024).run(|api| {
        let session = api.handle::<(u32, LinkedList<u64>)>("session");
        api.create("open", session, (), |()| (0, LinkedList::new()));
        api.call("step", session.write(), |it| it.1.push_back(1));
        api.call("prune", session.write(), |it| it.1.clear());
        api.call("prune_at_first", session.write(), |it| {
            std::thread::sleep(std::time::Duration::from_micros(400));
            it.0 += 1;
            if it.0 < 200 {
                it.1.clear();
            }
        });
    });
    assert_eq!(
        json(&report)["findings"][0]["released_by"],
        serde_json::json!(["prune"]),
        "{report}"
    );
}

#[test]
fn an_error_of_a_common_type_is_quoted() {
    let report = run(1, |api| {
        let model = api.handle::<()>("model");
        api.create("load", model, (), |()| Err::<(), String>("no such device".into()));
        api.call("flush", (), |()| Err::<(), &str>("not open"));
    });
    let text = report.to_string();
    assert_eq!(report.outcome(), Outcome::Inconclusive);
    assert!(text.contains("`load` never succeeded (no such device)"), "{text}");
    assert!(text.contains("`flush` never succeeded (not open)"), "{text}");
}

#[test]
fn a_very_large_subject_is_reported_on_by_the_deadline() {
    let report =
        Check::new().seed(1).save(false).deadline(std::time::Duration::from_secs(6)).run(|api| {
            let index = api.handle::<Vec<Box<u64>>>("index");
            api.create("build", index, (), |()| (0..50_000_000).map(Box::new).collect::<Vec<_>>());
            api.call("search", index.read(), |_| ());
        });
    assert_eq!(report.outcome(), Outcome::Inconclusive, "{report}");
    assert!(report.to_string().contains("the deadline came"), "{report}");
}

#[test]
fn a_leak_is_not_hidden_by_a_lease_that_expires_on_the_moved_clock() {
    use std::time::Instant;
    static LOG: Mutex<LinkedList<u64>> = Mutex::new(LinkedList::new());
    let report = Check::new().seed(1).save(false).cases(0).laps(256).run(|api| {
        let lease = api.handle::<Instant>("lease");
        api.create("acquire", lease, (), |()| Instant::now());
        api.call("run", lease.read(), |since| {
            (since.elapsed().as_secs() < 150)
                .then(|| LOG.lock().unwrap().push_back(1))
                .ok_or("expired")
        });
    });
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!(one_line(found), "lease0 = acquire() repeat { run(lease0) }");
}
