//! oneTBB, which by default opens its allocator in a way that bypasses the meter.

use crate::{Library, build_from, quick};

#[test]
#[ignore = "needs a C++ compiler and oneTBB"]
fn a_library_that_uses_one_tbb_is_checked() {
    let path = build_from("tests/native/tbb.cpp", "parallel", &["-O1", "-ltbb"], |_| {});
    let library = Library::new(path, 0);
    let check = |lost_bytes: usize| {
        quick().laps(1024).run(|api| {
            api.call("sum", (), move |()| _ = library.call(c"tbb_sum", lost_bytes as _));
        })
    };
    check(0).assert_clean();
    let report = check(72);
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!((found.resource(), found.per_lap()), (Some("c-heap"), Some(72.0)), "{report}");
}
