//! What `install!` has put into the executable.

use std::sync::OnceLock;

use stats_alloc::Stats;

/// What `install!` tells the library about the executable.
#[derive(Clone, Copy, Debug)]
pub struct Installation {
    /// Runs a closure inside a stats_alloc `Region`.
    pub region: fn(&mut dyn FnMut()) -> Stats,
    /// Whether the `malloc` family is defined.
    pub c_heap: bool,
    /// Whether the executable was built as a test.
    pub is_test: bool,
}

static INSTALLATION: OnceLock<Installation> = OnceLock::new();

/// `None` if `install!` is missing.
pub(crate) fn installation() -> Option<Installation> {
    // The allocator announces itself when it is first used.
    drop(std::hint::black_box(Box::new(0u8)));
    INSTALLATION.get().copied()
}

/// Whether the executable was built as a test. It does not allocate.
pub(super) fn is_in_test() -> bool {
    INSTALLATION.get().is_some_and(|installation| installation.is_test)
}

/// The allocator calls this on each use.
#[inline(always)]
pub(super) fn announce(installation: &Installation) {
    #[cold]
    fn for_the_first_time(installation: &Installation) {
        INSTALLATION.get_or_init(|| *installation);
    }
    if INSTALLATION.get().is_none() {
        for_the_first_time(installation);
    }
}
