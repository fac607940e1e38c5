//! What a finding says beyond its trace, and how findings are told apart.

use std::collections::LinkedList;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use leakproof::{Check, Kind, Outcome, Reachability, Report};

use crate::engine::{CBlock, buffer, drop_unless, engine};
use crate::{json, run, seeds};

fn sizes(report: &Report) -> Vec<f64> {
    let mut sizes: Vec<f64> =
        report.findings().iter().filter_map(|found| found.per_lap()).collect();
    sizes.sort_by(f64::total_cmp);
    sizes
}

#[inline(never)]
fn stage_tensor() -> usize {
    std::hint::black_box(CBlock::new(144));
    144
}

#[test]
fn a_big_leak_hides_no_small_one_in_the_same_call() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    for seed in seeds() {
        let report = run(seed, |api| {
            engine(api);
            api.call("upload", (), |()| {
                CBlock::new(16_384).free_unless(true);
                CBlock::new(8).free_unless(true);
                drop_unless(CALLS.fetch_add(1, Relaxed) % 256 == 255, buffer(128));
            });
        });
        assert_eq!(sizes(&report), [0.5, 8.0, 16_384.0], "{report}");
    }
}

/// Their stacks have one depth, and differ only far from the allocator.
#[test]
fn two_callers_of_one_wrapper_keep_their_own_stacks() {
    #[inline(never)]
    fn lose(depth: u32, size: usize) {
        if depth == 0 {
            CBlock::new(size).free_unless(true)
        } else {
            lose(depth - 1, size)
        }
        std::hint::black_box(depth);
    }
    for seed in seeds() {
        let report = run(seed, |api| {
            api.call("upload", (), |()| {
                lose(8, std::hint::black_box(24));
                lose(8, std::hint::black_box(40));
                std::hint::black_box(());
            });
        });
        assert_eq!(sizes(&report), [24.0, 40.0], "{report}");
    }
}

#[test]
fn one_fault_by_two_routes_is_one_finding() {
    for seed in seeds() {
        let report = run(seed, |api| {
            let tensor = engine(api).tensor;
            api.call("upload", tensor.read(), |_| _ = std::hint::black_box(stage_tensor() + 1));
            api.call("warm_up", (), |()| _ = std::hint::black_box(stage_tensor() + 2));
        });
        let [found] = report.findings() else { panic!("{report}") };
        assert_eq!(found.calls(), 1);
        assert!(found.stack()[1].function().unwrap().ends_with("stage_tensor"), "{report}");
        assert_eq!(found.stack()[1].file(), Some("tests/corpus/explained.rs"));
        assert_eq!(json(&report)["findings"][0]["other_routes"][0], "upload");
    }
}

#[test]
fn a_destroy_function_that_loses_a_block_is_told_from_a_call_that_does() {
    const BLAME: &str = "buffer0 points to it until the lap ends, and is destroyed without freeing";
    for (seed, destroy_is_faulty) in seeds().flat_map(|seed| [(seed, true), (seed, false)]) {
        let report = run(seed, |api| {
            let buffer = api
                .handle_with("buffer", move |block: CBlock| block.free_unless(destroy_is_faulty));
            api.create("allocate", buffer, (), move |()| {
                CBlock::new(24).free_unless(!destroy_is_faulty);
                CBlock::new(24)
            });
        });
        let [found] = report.findings() else { panic!("{report}") };
        assert_eq!(found.to_string().contains(BLAME), destroy_is_faulty, "{report}");
    }
}

#[test]
fn several_sites_on_one_line_add_up() {
    macro_rules! unrolled {
        ($call:expr) => {
            _ = ($call, $call, $call)
        };
    }
    let report = run(1, |api| _ = api.call("fill", (), |()| unrolled!(CBlock::new(20))));
    assert_eq!(sizes(&report), [60.0], "{report}");
}

#[test]
fn a_leak_and_a_crash_are_both_found() {
    let report = run(1, |api| {
        engine(api);
        api.call("die", (), |()| -> () { std::process::abort() });
        api.call("lose", (), |()| CBlock::new(24).free_unless(true));
    });
    let kinds: Vec<Kind> = report.findings().iter().map(|found| found.kind()).collect();
    assert_eq!(kinds, [Kind::Crash, Kind::Leak], "{report}");
}

#[test]
fn a_cycle_is_called_one() {
    struct Node(std::cell::OnceCell<Rc<Node>>);
    let report = run(1, |api| {
        api.call("tie", (), |()| {
            let first = std::hint::black_box(Rc::new(Node(Default::default())));
            _ = first.0.set(Rc::new(Node(Rc::clone(&first).into())));
        });
    });
    let found = &json(&report)["findings"][0];
    assert_eq!(report.findings().len(), 1, "{report}");
    assert_eq!(found["cycle"], true);
    assert_eq!(
        (&found["direct_per_lap"], &found["indirect_per_lap"]),
        (&24.0.into(), &24.0.into())
    );
}

#[test]
fn a_static_is_named_as_holder_even_through_an_interior_pointer() {
    static REGISTRY: Mutex<LinkedList<&[u8]>> = Mutex::new(LinkedList::new());
    let report = run(1, |api| {
        _ = api.call("register", (), |()| {
            REGISTRY.lock().unwrap().push_back(&buffer(100).leak()[50..])
        })
    });
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!(
        (found.kind(), found.reachability(), found.per_lap()),
        (Kind::Leak, Reachability::Reachable, Some(132.0))
    );
    let root = json(&report)["findings"][0]["holder"]["root"].to_string();
    assert!(
        root.contains("the static corpus::explained::") && root.contains("::REGISTRY"),
        "{root}"
    );
}

#[test]
fn the_call_that_releases_growth_is_named() {
    for seed in seeds() {
        let report = run(seed, |api| {
            let session = engine(api).session;
            api.call("decode_step", session.write(), |session| {
                session.extra::<Vec<Vec<u8>>>().push(buffer(64))
            });
            api.call("annotate", session.write(), |session| {
                _ = session.extra::<Vec<Vec<u8>>>().len()
            });
            api.call("prune", session.write(), |session| session.extra::<Vec<Vec<u8>>>().clear());
        });
        let [found] = report.findings() else { panic!("{report}") };
        assert_eq!((found.kind(), found.per_lap()), (Kind::Growth, Some(88.0)), "{report}");
        let found = &json(&report)["findings"][0];
        assert_eq!(found["released_by"], serde_json::json!(["prune"]));
        assert_eq!(found["holder"]["root"], "session0");
        assert!(
            found["holder"]["path"][0]["frame"].as_str().unwrap().contains("Session::extra"),
            "{report}"
        );
    }
}

#[test]
fn memory_held_by_a_captured_value_is_not_lost() {
    let log = Arc::new(Mutex::new(LinkedList::new()));
    let report =
        run(1, move |api| _ = api.call("log", (), move |()| log.lock().unwrap().push_back(1u64)));
    assert_eq!(report.findings()[0].reachability(), Reachability::Reachable, "{report}");
}

#[test]
fn memory_held_by_another_threads_stack_is_not_lost() {
    static QUEUE: std::sync::LazyLock<std::sync::mpsc::SyncSender<u64>> =
        std::sync::LazyLock::new(|| {
            let (send, jobs) = std::sync::mpsc::sync_channel(64);
            std::thread::spawn(move || jobs.iter().collect::<LinkedList<u64>>());
            send
        });
    let check = Check::new().seed(1).save(false).cases(0);
    let report = check.run(|api| _ = api.call("submit", (), |()| QUEUE.send(1).unwrap()));
    assert_eq!(json(&report)["findings"][0]["holder"]["root"], "another thread", "{report}");
}

#[test]
fn a_slow_subject_that_loses_blocks_needs_no_horizon() {
    let report = Check::new().seed(1).save(false).time(Duration::from_secs(5)).run(|api| {
        api.call("run", (), |()| {
            std::thread::sleep(Duration::from_millis(30));
            CBlock::new(56).free_unless(true);
        });
    });
    assert_eq!(sizes(&report), [56.0], "{report}");
    assert!(json(&report)["findings"][0]["laps"].as_u64().unwrap() <= 128);
}

#[test]
fn a_run_that_reaches_the_memory_limit_is_judged_on_what_it_reached() {
    static KEPT: Mutex<LinkedList<Vec<u8>>> = Mutex::new(LinkedList::new());
    let with_limit = |bytes| {
        let check = Check::new().seed(1).save(false).cases(0).memory_limit(bytes);
        check.run(|api| {
            _ = api.call("keep", (), |()| KEPT.lock().unwrap().push_back(buffer(1 << 16)))
        })
    };
    let report = with_limit(4 << 20);
    assert_eq!(json(&report)["findings"][0]["ended_by"], "the memory limit of 4 MiB", "{report}");
    let report = with_limit(1 << 17);
    assert_eq!(report.outcome(), Outcome::Inconclusive);
    assert!(report.to_string().contains("raise `memory_limit`"), "{report}");
}

#[test]
fn a_pointer_with_a_tag_holds_its_block() {
    static KEPT: std::sync::Mutex<Vec<usize>> = std::sync::Mutex::new(Vec::new());
    let report = Check::new().seed(1).save(false).cases(0).laps(64).run(|api| {
        api.call("run", (), |()| {
            let address = std::hint::black_box(Box::into_raw(Box::new([1u8; 256]))) as usize;
            KEPT.lock().unwrap().push(address | 0xfff9 << 48);
        });
    });
    let [found] = report.findings() else { panic!("expected one finding\n{report}") };
    assert_eq!(found.reachability(), leakproof::Reachability::Reachable, "{report}");
}
