#![forbid(unsafe_code)]

leakproof::install!();

fn main() {
    leakproof::check(outside::declare);
    let leak = leakproof::Check::new().save(false).run(|api| {
        api.call("lose", (), |()| std::mem::forget(std::hint::black_box(Box::new(1u64))));
    });
    assert_eq!(leak.findings()[0].per_lap(), Some(8.0));
    println!("{leak}");
}
