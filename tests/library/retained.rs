//! `max_retained`, on a declared API.

use leakproof::{Api, Kind, Outcome, arg};

use crate::{lose, quick};

/// A session whose scratch buffer stays as large as the largest run needed.
fn arena(api: &mut Api) {
    let session = api.handle::<Vec<u8>>("session");
    api.create("open", session, (), |()| Vec::new());
    api.call("describe", session.read(), |it| drop(it.len().to_string()));
    api.call("run", (session.write(), arg("len", 1..=4_000_000usize)), |(scratch, len)| {
        scratch.reserve_exact(len);
    });
}

#[test]
fn a_high_water_mark_is_a_finding_only_above_the_limit() {
    quick().run(arena).assert_clean();
    // Traces with several sessions keep more, and must not count.
    quick().cases(64).max_retained(4_000_000).run(arena).assert_clean();

    let report = quick().max_retained(3_999_999).run(arena);
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!((found.kind(), found.retained_bytes()), (Kind::Retained, Some(4_000_000)));
    assert_eq!(found.trace(), "session0 = open()\nrepeat {\n    run(session0, len: 4000000)\n}\n");
    assert!(
        found.stack().iter().any(|frame| frame.to_string().contains("retained.rs")),
        "{report}"
    );

    let again = quick().max_retained(3_999_999).replay(found.trace()).run(arena);
    assert_eq!(again.findings()[0].trace(), found.trace());
}

#[test]
fn a_cache_that_needs_many_calls_to_fill_keeps_its_any() {
    let report = quick().max_retained(50_000).run(|api| {
        let cache = api.handle::<[Option<Vec<u8>>; 100]>("cache");
        api.create("open", cache, (), |()| [const { None }; 100]);
        api.call("get", (cache.write(), arg("key", 0..100usize)), |(cache, key)| {
            cache[key].get_or_insert_with(|| vec![0; 1000]);
        });
    });
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!(found.retained_bytes(), Some(100_000));
    assert!(found.trace().contains("get(cache0, key: any)"), "{report}");
}

#[test]
fn a_leak_is_not_also_reported_as_retained() {
    let report = quick().max_retained(1000).run(|api| {
        api.call("greet", (), |()| lose(600));
    });
    let kinds: Vec<_> = report.findings().iter().map(|found| found.kind()).collect();
    assert_eq!((report.outcome(), kinds), (Outcome::Findings, vec![Kind::Leak]));
}

#[test]
fn only_growth_counts_against_the_memory_limit() {
    // The arena takes a large step while a cache of 100 entries is still filling.
    let report = quick().laps(512).memory_limit(1 << 20).run(|api| {
        let session = api.handle::<(Vec<u8>, Vec<Box<[u8; 64]>>)>("session");
        api.create("open", session, (), |()| (Vec::new(), Vec::with_capacity(100)));
        api.call("run", session.write(), |(arena, cache)| {
            cache.extend((cache.len() < 100).then(|| Box::new([0; 64])));
            arena.reserve_exact(if cache.len() > 40 { 2 << 20 } else { 0 });
        });
    });
    report.assert_clean();
}
