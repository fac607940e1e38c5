use std::time::Duration;

leakproof::install!();

#[test]
fn engine_does_not_leak() {
    leakproof::check(outside::declare);
}

#[test]
fn a_sibling_that_leaks() {
    let leaked: usize = (0..1000)
        .inspect(|_| std::thread::sleep(Duration::from_millis(1)))
        .map(|_| std::hint::black_box(vec![0u8; 1000].leak()).len())
        .sum();
    assert_eq!(leaked, 1_000_000);
}

#[test]
#[should_panic(expected = "leakproof: inconclusive")]
fn an_operation_that_always_errs() {
    leakproof::check(|api| {
        outside::declare(api);
        api.call("connect", (), |()| Err::<(), _>("no device"));
    });
}
