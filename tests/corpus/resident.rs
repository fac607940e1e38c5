//! Growth inside memory that is already reserved, which no allocator sees.

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use leakproof::{Api, Kind, Report, arg};

use crate::engine::engine;
use crate::{assert_clean, json, one_line, run, seeds};

/// Whole pages are counted, so a rate is exact only to a page in each window.
fn assert_fills(declare: impl Fn(&mut Api), kind: Kind, per_lap: f64, trace: &str) -> Report {
    let check = |seed| {
        let report = run(seed, &declare);
        let [found] = report.findings() else { panic!("expected one finding\n{report}") };
        assert_eq!(
            (found.kind(), found.resource(), &*one_line(found)),
            (kind, Some("resident"), trace),
            "\n{report}"
        );
        assert!((found.per_lap().unwrap() - per_lap).abs() <= 2.0, "{report}");
        report
    };
    seeds().map(check).reduce(|_, last| last).unwrap()
}

#[inline(never)]
fn reserve_history(entries: usize) -> Vec<[u8; 64]> {
    black_box(Vec::with_capacity(entries))
}

fn history(api: &mut Api, entries: usize, is_cut: bool) {
    let session = api.handle("session");
    api.create("open", session, (), move |()| reserve_history(entries));
    api.call("run", (session.write(), arg("key", 0..=255u8)), move |(history, key)| {
        if is_cut && history.len() == entries {
            history.clear();
        }
        black_box(history).push([key; 64]);
    });
}

const ONE_SESSION: &str = "session0 = open() repeat { run(session0, key: 0) }";

#[test]
fn the_report_names_the_block_and_who_reserved_it() {
    let report = assert_fills(|api| history(api, 1 << 23, false), Kind::Growth, 64.0, ONE_SESSION);
    let text = report.to_string();
    for words in ["a block of 512 MiB on the Rust heap", "allocated in open", "held by session0"] {
        assert!(text.contains(words), "{text}");
    }
    let stack = json(&report)["findings"][0]["stack"].to_string();
    assert!(stack.contains("reserve_history"), "{stack}");
}

/// A block of this size is zeroed for the scan, which must not touch its pages.
#[test]
fn a_history_that_outgrows_its_reservation_is_one_finding() {
    for seed in seeds() {
        let report = run(seed, |api| history(api, 10_000, false));
        let [found] = report.findings() else { panic!("expected one finding\n{report}") };
        assert_eq!((found.kind(), &*one_line(found)), (Kind::Growth, ONE_SESSION), "{report}");
    }
}

#[test]
fn a_history_that_is_cut_is_clean() {
    for entries in [2000, 50_000] {
        _ = assert_clean(|api| history(api, entries, true));
    }
}

/// A private allocator that never takes anything back.
struct Arena {
    start: usize,
    used: usize,
}

impl Arena {
    const SIZE: usize = 64 << 30;

    fn new() -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let start = unsafe { libc::mmap(std::ptr::null_mut(), Self::SIZE, access, flags, -1, 0) };
        assert_ne!(start, libc::MAP_FAILED);
        unsafe { libc::madvise(start, Self::SIZE, libc::MADV_HUGEPAGE) };
        Self { start: start as usize, used: 0 }
    }

    fn next(&mut self, bytes: usize) -> *mut u8 {
        self.used += bytes;
        (self.start + self.used - bytes) as *mut u8
    }
}

fn global_arena(api: &mut Api, visit: fn(*mut u8)) {
    static ARENA: Mutex<Option<Arena>> = Mutex::new(None);
    engine(api);
    api.call("intern", (), move |()| {
        visit(ARENA.lock().unwrap().get_or_insert_with(Arena::new).next(100))
    });
}

#[test]
fn an_arena_that_asks_for_huge_pages() {
    let declare = |api: &mut Api| global_arena(api, |at| unsafe { at.write_volatile(1) });
    let report = assert_fills(declare, Kind::Leak, 100.0, "repeat { intern() }");
    assert!(report.to_string().contains("a mapping of 64 GiB"), "{report}");
}

#[test]
fn an_arena_that_fills_the_limit_in_a_few_laps_is_not_clean() {
    let check = leakproof::Check::new().seed(1).save(false).cases(0).memory_limit(1 << 20);
    let report = check.run(|api| {
        let arena = api.handle("arena");
        api.create("open", arena, (), |()| black_box(Vec::<u8>::with_capacity(1 << 30)));
        api.call("run", arena.write(), |it| black_box(it).extend([1; 16 << 10]));
    });
    assert_eq!(report.outcome(), leakproof::Outcome::Inconclusive, "{report}");
    assert!(report.to_string().contains("raise `memory_limit`"), "{report}");
}

#[test]
fn pages_that_are_only_read_are_clean() {
    _ = assert_clean(|api| global_arena(api, |at| _ = unsafe { at.read_volatile() }));
}

static JOURNAL: [AtomicU8; 1 << 28] = [const { AtomicU8::new(0) }; 1 << 28];
static WRITTEN: AtomicUsize = AtomicUsize::new(0);

#[test]
fn a_static_array() {
    let declare = |api: &mut Api| {
        api.call("log", (), |()| {
            black_box(&JOURNAL)[WRITTEN.fetch_add(32, Relaxed)].store(1, Relaxed)
        });
    };
    let report = assert_fills(declare, Kind::Leak, 32.0, "repeat { log() }");
    assert!(report.to_string().contains("JOURNAL"), "{report}");
}

/// The first write to each page copies it in a runner, which is a fork. A server would not see that.
#[test]
fn memory_from_before_the_check_grows_only_if_it_was_untouched() {
    let declare = |api: &mut Api, filler: u8| {
        let memory = Mutex::new(black_box(vec![filler; 1 << 26]));
        api.call("log", (), move |()| memory.lock().unwrap()[WRITTEN.fetch_add(24, Relaxed)] = 2);
    };
    _ = assert_clean(|api| declare(api, 1));
    let report = assert_fills(|api| declare(api, 0), Kind::Leak, 24.0, "repeat { log() }");
    assert!(report.to_string().contains("the code before the check reserved"), "{report}");
}

#[test]
fn a_table_with_random_keys_is_clean() {
    _ = assert_clean(|api| {
        let table = api.handle("table");
        api.create("open", table, (), |()| black_box(vec![0u64; 1 << 23]));
        api.call("count", (table.write(), arg("key", 0..1usize << 23)), |(it, key)| it[key] += 1);
    });
}
