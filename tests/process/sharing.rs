//! Screens share a runner only if none of them could tell.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use leakproof::{Check, Outcome};

/// How many processes made the one call of an API, and in how many cases.
fn runners_and_cases(name: &str, call: impl Fn() + Send + Sync + 'static) -> (usize, usize) {
    let log = format!("{}/runners-{name}", env!("CARGO_TARGET_TMPDIR"));
    let path = log.clone();
    let report = Check::new().seed(1).save(false).cases(32).laps(16).run(|api| {
        api.call("call", (), move |()| {
            call();
            let mut log = std::fs::File::options().append(true).create(true).open(&path)?;
            log.write_all(format!("{}\n", std::process::id()).as_bytes())
        });
    });
    let runners = std::fs::read_to_string(&log).unwrap();
    std::fs::remove_file(log).unwrap();
    assert_eq!(report.outcome(), Outcome::Clean, "{report}");
    let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
    let cases = json["coverage"]["cases"].as_u64().unwrap() as usize;
    (BTreeSet::from_iter(runners.lines()).len(), cases)
}

#[test]
fn screens_that_leave_nothing_share_a_runner() {
    let (runners, cases) = runners_and_cases("nothing", || {
        let started = std::time::Instant::now();
        std::hint::black_box(std::collections::HashMap::from([(1, started)]));
    });
    assert!(runners * 4 < cases, "{runners} runners for {cases} cases");
}

macro_rules! ends_its_runner {
    ($($name:ident: $call:expr;)*) => {$(
        #[test]
        fn $name() {
            let (runners, cases) = runners_and_cases(stringify!($name), $call);
            assert!(runners >= cases, "{runners} runners for {cases} cases");
        }
    )*};
}

ends_its_runner! {
    a_change_to_a_static: || {
        static MODE: AtomicU8 = AtomicU8::new(0);
        MODE.store(std::hint::black_box(&MODE).load(Relaxed) | 1, Relaxed);
    };
    a_change_deep_in_a_large_static: || {
        static POOL: [AtomicU8; 1 << 22] = [const { AtomicU8::new(0) }; 1 << 22];
        std::hint::black_box(&POOL)[1 << 21].store(1, Relaxed);
    };
    a_change_to_a_thread_local: || {
        thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
        CALLS.set(std::hint::black_box(CALLS.get()) + 1);
    };
    a_change_to_a_captured_value: {
        let calls = Arc::new(AtomicU32::new(0));
        move || _ = calls.fetch_add(1, Relaxed)
    };
    a_change_to_the_environment: || unsafe { std::env::set_var("A_MODE_OF_THE_SUBJECT", "fast") };
    a_file_that_is_left: || std::fs::write(std::env::temp_dir().join("plan"), "").unwrap();
}
