//! Pools that run dry, and calls that stop working for other reasons.

use std::collections::HashSet;
use std::error::Error;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use leakproof::{Api, Handle, Kind, Report, arg};

use crate::{Expected, assert_clean, assert_found, json, twins};

/// How many blocks have been taken.
#[derive(Default)]
struct Pool(u32);

impl Pool {
    fn take(&mut self, blocks: u32, capacity: u32) -> Result<(), Box<dyn Error>> {
        self.0 = Some(self.0 + blocks).filter(|taken| *taken <= capacity).ok_or("out of blocks")?;
        Ok(())
    }
}

fn sessions<T: 'static>(api: &mut Api, open: fn() -> T) -> Handle<T> {
    let session = api.handle("session");
    api.create("open", session, (), move |()| open());
    api.call("describe", session.read(), |_| ());
    session
}

fn exhausted(trace: &'static str) -> Expected {
    Expected::fault(Kind::Exhausted, trace)
}

fn has_warned(report: &Report, words: &str) -> bool {
    json(report)["warnings"].to_string().contains(words)
}

#[test]
fn the_report_has_the_lap_and_the_error() {
    for capacity in [4, 1024, 4095] {
        let declare = |api: &mut Api| {
            let session = sessions(api, Pool::default);
            let inputs = (session.write(), arg("key", 0..1u64 << 40));
            api.try_call("run", inputs, move |(pool, _)| pool.take(1, capacity));
        };
        let trace = "session0 = open() repeat { run(session0, key: 0) }";
        let report = assert_found(declare, &exhausted(trace));
        assert_eq!(report.findings()[0].failing_from_lap(), Some(capacity + 1));
        assert_eq!(json(&report)["findings"][0]["error"], "out of blocks");
        assert!(report.to_string().contains("exhausted: run fails for good from lap"), "{report}");
    }
}

fn block_kept_on_an_error_path(api: &mut Api, faulty: bool) {
    let session = sessions(api, Pool::default);
    api.try_call("run", session.write(), |pool| pool.take(1, 100).map(|()| pool.0 -= 1));
    api.try_call("run_batch", session.write(), |pool| pool.take(4, 100).map(|()| pool.0 -= 4));
    api.try_call("run_bad", session.write(), move |pool| {
        pool.take(faulty.into(), 100).and(Err("bad input".into()))
    })
    .may_fail();
}

/// Either of the two that run may be the one that is seen to fail.
#[test]
fn a_block_that_an_error_path_keeps_is_one_finding() {
    for seed in crate::seeds() {
        let report = crate::run(seed, |api| block_kept_on_an_error_path(api, true));
        let [found] = report.findings() else { panic!("expected one finding\n{report}") };
        assert_eq!((found.kind(), found.calls()), (Kind::Exhausted, 3), "{report}");
        assert!(found.trace().contains("run_bad(session0)"), "{report}");
    }
}

#[test]
fn an_error_path_that_keeps_no_block_is_clean() {
    _ = assert_clean(|api| block_kept_on_an_error_path(api, false));
}

fn slot_of_a_handle(api: &mut Api, faulty: bool) {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let slot = api.handle_with("slot", move |()| _ = TAKEN.fetch_sub((!faulty).into(), Relaxed));
    api.try_create("acquire", slot, (), |()| {
        // A subject that reads a clock has it moved, which must not hide this.
        std::hint::black_box(Instant::now());
        let taken = TAKEN.fetch_update(Relaxed, Relaxed, |n| (n < 2000).then_some(n + 1));
        taken.map(drop).map_err(|_| "no slot".into())
    });
}
twins!(slot_of_a_handle, exhausted("repeat { slot0 = acquire() }"));

fn slot_for_each_key(api: &mut Api, faulty: bool) {
    let session = sessions(api, HashSet::<u64>::new);
    api.try_call("run", (session.write(), arg("key", 0..1u64 << 40)), move |(table, key)| {
        if !faulty {
            table.clear();
        }
        (table.len() < 50).then(|| _ = table.insert(key)).ok_or("no slot".into())
    });
}
twins!(slot_for_each_key, exhausted("session0 = open() repeat { run(session0, key: any) }"));

/// Without `clear` it is simply full, with or without the fault.
fn clear_that_keeps_a_block(api: &mut Api, faulty: bool) {
    let session = sessions(api, <(Pool, u32)>::default);
    api.try_call("decode", session.write(), |(pool, _)| pool.take(8, 256));
    api.call("clear", session.write(), move |(pool, kept)| {
        *kept += u32::from(faulty && pool.0 > *kept);
        pool.0 = *kept;
    });
}
twins!(
    clear_that_keeps_a_block,
    exhausted("session0 = open() repeat { decode(session0) clear(session0) }")
);

#[test]
fn a_queue_that_is_simply_full() {
    let report = assert_clean(|api| {
        let queue = sessions(api, Pool::default);
        api.try_call("push_three", queue.write(), |queue| queue.take(3, 15));
        api.call("pop", (queue.write(), arg("items", 0..3u32)), |(queue, items)| {
            queue.0 = queue.0.saturating_sub(items);
        });
    });
    assert!(has_warned(&report, "not with `pop` in the loop"), "{report}");
}

#[test]
fn a_call_that_may_fail() {
    _ = assert_clean(|api| {
        let session = sessions(api, Pool::default);
        api.try_call("next", session.write(), |pool| pool.take(1, 100)).may_fail();
    });
}

#[test]
fn calls_that_work_only_once() {
    _ = assert_clean(|api| {
        let session = sessions(api, HashSet::<u32>::new);
        let once =
            |names: &mut HashSet<u32>, name| names.insert(name).then_some(()).ok_or("again".into());
        api.try_call("start", session.write(), move |names| once(names, 300));
        let inputs = (session.write(), arg("name", 0..300u32));
        api.try_call("register", inputs, move |(names, name)| once(names, name));
    });
}

#[test]
fn a_value_that_spoils_the_handle() {
    _ = assert_clean(|api| {
        let session = sessions(api, || false);
        api.try_call("run", (session.write(), arg("id", 0..1u64 << 40)), |(is_spoilt, id)| {
            *is_spoilt |= id % 64 == 63;
            if *is_spoilt { Err("in an error state".into()) } else { Ok(()) }
        });
    });
}

#[test]
fn rate_limits() {
    for seconds in [1, 60, 24 * 3600] {
        let report = assert_clean(|api| {
            let session = sessions(api, || (Pool::default(), Instant::now()));
            api.try_call("run", session.write(), move |(pool, since)| {
                if since.elapsed() > Duration::from_secs(seconds) {
                    (*pool, *since) = (Pool::default(), Instant::now());
                }
                pool.take(1, 8)
            });
        });
        assert!(seconds == 1 || has_warned(&report, "rate limit"), "{report}");
    }
}

/// Calls that take a fixed time would reach its end in the same lap of every run.
#[test]
fn a_lease() {
    _ = assert_clean(|api| {
        let session = api.handle("session");
        api.create("open", session, (), |()| Instant::now());
        api.try_call("run", session.read(), |opened| {
            let is_valid = opened.elapsed() < Duration::from_millis(20);
            is_valid.then(|| std::thread::sleep(Duration::from_micros(200))).ok_or("expired".into())
        });
    });
}
