//! Crashes, hangs and panics.

use std::sync::Mutex;
use std::time::Duration;

use leakproof::{Api, Check, Kind, Outcome, arg};

use crate::engine::{CBlock, engine};
use crate::{Expected, twins};

fn double_free(api: &mut Api, faulty: bool) {
    engine(api);
    let buffer = api.handle_with("buffer", CBlock::free);
    api.create("new_buffer", buffer, (), |()| CBlock::new(200));
    api.create(
        "share",
        buffer,
        buffer.read(),
        move |b| if faulty { b.alias() } else { CBlock::new(200) },
    );
}
twins!(
    double_free,
    Expected::fault(Kind::Crash, "buffer0 = new_buffer() buffer1 = share(buffer0)")
);

fn abort(api: &mut Api, faulty: bool) {
    let tensor = engine(api).tensor;
    api.call("pack", tensor.read(), move |tensor| {
        if faulty && tensor.0.len() > 40 {
            eprintln!("pack: too wide");
            std::process::abort();
        }
    });
}
twins!(abort, Expected::fault(Kind::Crash, "tensor0 = zeros(batch: 41) pack(tensor0)"));

fn deadlock(api: &mut Api, faulty: bool) {
    let session = engine(api).session;
    api.call("cancel", session.write(), move |session| {
        let lock: &Mutex<()> = session.extra();
        crate::engine::drop_unless(faulty, lock.lock().unwrap());
    });
}
twins!(
    deadlock,
    Expected::fault(
        Kind::Hang,
        "model0 = load() session0 = open(model0) repeat { cancel(session0) }"
    )
);

fn panic(api: &mut Api, faulty: bool) {
    engine(api);
    api.call("seek", arg("to", 0..100u8), move |to| assert!(!faulty || to < 30, "past the end"));
}
twins!(panic, Expected::fault(Kind::Panic, "seek(to: 30)"));

fn exit(api: &mut Api, faulty: bool) {
    engine(api);
    api.call("quit", (), move |()| {
        if faulty {
            std::process::exit(0);
        }
    });
}
twins!(exit, Expected::fault(Kind::Crash, "quit()"));

#[test]
fn an_endless_loop_is_a_hang() {
    let report =
        Check::new().seed(1).save(false).cases(8).call_timeout(Duration::from_secs(2)).run(|api| {
            let model = api.handle::<()>("model");
            api.create("load", model, (), |()| ());
            api.call("spin", model.read(), |()| {
                while std::hint::black_box(true) {
                    std::hint::spin_loop();
                }
            });
        });
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!((found.kind(), found.trace()), (Kind::Hang, "model0 = load()\nspin(model0)\n"));
    assert_eq!(found.message(), Some("in spin, did not return within 2s"));
}

#[test]
fn a_call_that_only_the_meter_holds_up_is_no_hang() {
    let check = Check::new().save(false).call_timeout(Duration::from_secs(2)).replay("load()");
    let report = check.run(|api| {
        api.call("load", (), |()| {
            while leakproof::__private::meter_is_on() {
                std::thread::sleep(Duration::from_millis(10));
            }
        });
    });
    assert_eq!(report.outcome(), Outcome::Inconclusive, "{report}");
    assert!(
        report.to_string().contains("with the meter off; if the call is only slow"),
        "{report}"
    );
}

#[test]
fn a_hang_is_not_shrunk_to_a_call_that_is_only_slow() {
    let check = Check::new().save(false).call_timeout(Duration::from_secs(5));
    let report = check.replay("log()\ndecode(steps: 99)\nlog()").run(|api| {
        api.call("log", (), |()| {});
        api.call("decode", arg("steps", 0..100u8), |steps| {
            std::thread::sleep(Duration::from_millis(if steps < 99 { 600 } else { 3_600_000 }));
        });
    });
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!((found.kind(), found.trace()), (Kind::Hang, "decode(steps: 99)\n"));
}

#[test]
fn one_corrupted_heap_is_one_finding_whatever_the_signal() {
    let report = crate::run(7, |api| double_free(api, true));
    assert_eq!(report.findings().len(), 1, "{report}");
}

#[test]
fn crashes_in_two_operations_are_two_findings() {
    let report = crate::run(1, |api| {
        abort(api, true);
        api.call("quit", (), |()| -> () { std::process::abort() });
    });
    assert_eq!(report.findings().len(), 2, "{report}");
}

#[test]
fn a_crash_quotes_the_subjects_last_words() {
    let report = crate::run(1, |api| abort(api, true));
    assert_eq!(
        report.findings()[0].message(),
        Some("in pack, the worker died of SIGABRT\npack: too wide")
    );
}
