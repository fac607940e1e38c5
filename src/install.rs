//! The `install!` macro.

/// Puts leakproof's meters into this executable. Write it once per test binary or program.
///
/// | Form | Rust heap | C heap and mappings |
/// |---|---|---|
/// | `install!()` | the system allocator | metered |
/// | `install!(MyAllocator)` | a unit struct, such as `Jemalloc` | metered |
/// | `install!(MyAllocator = EXPR)` | any allocator with a constant value | metered |
/// | `install!(rust_only)`, `install!(rust_only, ..)` | as above | left alone, for sanitizer builds |
///
/// It defines the global allocator, so it replaces your own `#[global_allocator]`. On Linux with
/// glibc, unless linked statically, it also defines the `malloc` and `mmap` families, and the
/// functions that read a clock or wait with a time limit. Outside a worker they pass straight
/// through.
///
/// ```
/// leakproof::install!(std::alloc::System);
/// # fn main() { leakproof::assert_no_leaks(|| drop(vec![0u8; 64])); }
/// ```
#[macro_export]
macro_rules! install {
    () => {
        $crate::install!(::std::alloc::System);
    };
    (rust_only) => {
        $crate::install!(rust_only, ::std::alloc::System);
    };
    (rust_only, $allocator:path) => {
        $crate::install!(rust_only, $allocator = $allocator);
    };
    (rust_only, $allocator:ty = $value:expr) => {
        $crate::__rust_hooks!($allocator, $value, false);
    };
    ($allocator:path) => {
        $crate::install!($allocator = $allocator);
    };
    ($allocator:ty = $value:expr) => {
        $crate::__both_hooks!($allocator, $value);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __rust_hooks {
    ($allocator:ty, $value:expr, $c_heap:expr) => {
        #[global_allocator]
        static LEAKPROOF_ALLOCATOR: $crate::__private::Counted<$allocator> =
            $crate::__private::Counted::new(&LEAKPROOF_RECORDER);
        static LEAKPROOF_RECORDER: $crate::__private::Recorder<$allocator> =
            $crate::__private::Recorder::new(
                $value,
                $crate::__private::Installation {
                    region: |body| LEAKPROOF_ALLOCATOR.region(body),
                    c_heap: $c_heap,
                    is_test: cfg!(test),
                },
            );
    };
}

#[cfg(not(c_hooks))]
#[doc(hidden)]
#[macro_export]
macro_rules! __both_hooks {
    ($allocator:ty, $value:expr) => {
        $crate::__rust_hooks!($allocator, $value, false);
    };
}

#[cfg(c_hooks)]
#[doc(hidden)]
#[macro_export]
macro_rules! __both_hooks {
    ($allocator:ty, $value:expr) => {
        $crate::__rust_hooks!($allocator, $value, true);
        $crate::__resource_hooks!();
        $crate::__heap_and_clock_hooks!();
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __heap_and_clock_hooks {
    () => {
        $crate::__with_interposed!(__export_interposed);
        const _: () = {
            type Block = *mut ::core::ffi::c_void;
            type Int = ::core::ffi::c_int;
            $crate::__c_hooks! {
                malloc = malloc(size: usize) -> Block;
                calloc = calloc(count: usize, size: usize) -> Block;
                realloc = realloc(old: Block, size: usize) -> Block;
                reallocarray = reallocarray(old: Block, count: usize, size: usize) -> Block;
                memalign = memalign(alignment: usize, size: usize) -> Block;
                aligned_alloc = memalign(alignment: usize, size: usize) -> Block;
                posix_memalign = posix_memalign(out: *mut Block, align: usize, size: usize) -> Int;
                valloc = valloc(size: usize) -> Block;
                pvalloc = pvalloc(size: usize) -> Block;
                free = free(block: Block) -> ();
                mmap = mmap(at: Block, len: usize, prot: Int, flags: Int, fd: Int, from: i64) -> Block;
                mmap64 = mmap(at: Block, len: usize, prot: Int, flags: Int, fd: Int, from: i64) -> Block;
                mremap = mremap(old: Block, old_len: usize, len: usize, flags: Int, at: Block) -> Block;
                munmap = munmap(at: Block, len: usize) -> Int;
            }
        };
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __c_hooks {
    ($($name:ident = $hook:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        // Where a sanitizer's `malloc` stands before these, a shared library must get its `free` too.
        #[inline(never)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the hook has the contract of the C function that it stands in for.
            let result = unsafe { $crate::__private::c_heap::$hook($($argument),*) };
            // A suppression can name this function. So the optimiser may neither take its frame
            // off the stack with a tail call, nor merge it with another of the same body.
            if const { ::core::mem::size_of::<$result>() > 0 } {
                ::core::hint::black_box(stringify!($name).as_ptr());
            }
            result
        }
    )*};
}
