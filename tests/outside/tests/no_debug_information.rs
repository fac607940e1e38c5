//! `.ci/outside` runs this with optimisation and with no debug information, as a release is built.

leakproof::install!();

#[test]
#[ignore = "needs a build without debug information"]
fn the_report_names_the_operation_and_the_setting_that_gives_lines() {
    let report = leakproof::Check::new().save(false).run(|api| {
        api.call("lose", (), |()| std::mem::forget(std::hint::black_box(Box::new(1u64))));
    });
    let text = report.findings()[0].to_string();
    assert!(text.contains("allocated in lose"), "{text}");
    assert!(text.contains("`debug = \"limited\"`") && text.contains("[profile.release]"), "{text}");
}
