#[test]
#[should_panic(expected = "leakproof: error: it_says_what_to_add: a planted allocation did not \
                           show on the Rust heap: add `leakproof::install!();`")]
fn it_says_what_to_add() {
    leakproof::check(outside::declare);
}
