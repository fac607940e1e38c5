use std::alloc::{GlobalAlloc, Layout, System};

/// Asks for more than it needs, as real allocators do.
struct Padded(usize);

// SAFETY: the system allocator gets the same, larger layout for both calls.
unsafe impl GlobalAlloc for Padded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe {
            System.alloc(Layout::from_size_align_unchecked(layout.size() + self.0, layout.align()))
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe {
            System.dealloc(
                block,
                Layout::from_size_align_unchecked(layout.size() + self.0, layout.align()),
            )
        }
    }
}

leakproof::install!(rust_only, Padded = Padded(32));

#[test]
fn the_rust_heap_alone_is_metered_and_the_report_says_so() {
    let report = leakproof::Check::new().save(false).run(|api| {
        api.call("lose", (), |()| std::mem::forget(std::hint::black_box(vec![0u8; 24])));
    });
    assert_eq!(report.findings()[0].per_lap(), Some(24.0));
    assert!(report.to_string().contains("the C heap and mappings were NOT metered"), "{report}");
}
