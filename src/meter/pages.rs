//! A vector in pages straight from the kernel, for use where `malloc` may not be called.

use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

/// The hooks call this, so it must not allocate.
pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Must grow and be dropped only while the thread is in the meter, or the `mmap` hook sees it.
pub(super) struct Pages<T: Copy> {
    start: NonNull<T>,
    len: usize,
    capacity: usize,
}

// SAFETY: it owns its items, as a `Vec` does.
unsafe impl<T: Copy + Send> Send for Pages<T> {}

impl<T: Copy> Pages<T> {
    pub const fn new() -> Self {
        Self { start: NonNull::dangling(), len: 0, capacity: 0 }
    }

    pub fn with_capacity(capacity: usize) -> Self {
        let capacity = capacity.max(4096 / size_of::<T>()).max(1);
        Self { start: map(capacity * size_of::<T>()).cast(), len: 0, capacity }
    }

    /// No page is touched.
    ///
    /// # Safety
    /// All zeros must be a valid `T`.
    pub unsafe fn zeroed(len: usize) -> Self {
        let mut pages = Self::with_capacity(len);
        pages.len = len;
        pages
    }

    /// Gives the whole pages of these items back to the kernel. They read as zeros afterwards.
    ///
    /// # Safety
    /// All zeros must be a valid `T`.
    pub unsafe fn discard_first(&mut self, items: usize) {
        let bytes = items.min(self.len) * size_of::<T>();
        let _errno = super::errno::Kept::new();
        let whole = bytes - bytes % page_size();
        // SAFETY: the range is inside this mapping, and the caller's promise.
        unsafe { libc::madvise(self.start.as_ptr().cast(), whole, libc::MADV_DONTNEED) };
    }

    pub fn push(&mut self, item: T) {
        if self.len == self.capacity {
            let mut larger = Self::with_capacity(self.capacity * 2);
            // SAFETY: the two mappings are distinct, and both hold `len` items.
            unsafe { self.start.copy_to_nonoverlapping(larger.start, self.len) };
            larger.len = self.len;
            *self = larger;
        }
        // SAFETY: `len` is below the capacity.
        unsafe { self.start.add(self.len).write(item) };
        self.len += 1;
    }

    pub fn pop(&mut self) -> Option<T> {
        let last = *self.last()?;
        self.len -= 1;
        Some(last)
    }

    pub fn insert(&mut self, index: usize, item: T) {
        let end = self.len;
        self.push(item);
        self.copy_within(index..end, index + 1);
        self[index] = item;
    }

    pub fn remove(&mut self, index: usize) {
        self.copy_within(index + 1.., index);
        self.len -= 1;
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }
}

impl<T: Copy> Deref for Pages<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items are written.
        unsafe { &*ptr::slice_from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Copy> DerefMut for Pages<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `self` is borrowed uniquely.
        unsafe { &mut *ptr::slice_from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T: Copy> Drop for Pages<T> {
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: this is the mapping that `with_capacity` made.
            unsafe { libc::munmap(self.start.as_ptr().cast(), self.capacity * size_of::<T>()) };
        }
    }
}

/// A value in pages of its own, which are never given back.
///
/// # Safety
/// All zeros must be a valid `T`.
pub(super) unsafe fn leak_zeroed<T>() -> &'static T {
    // SAFETY: the mapping is large enough, aligned to a page and zero.
    unsafe { map(size_of::<T>()).cast().as_ref() }
}

fn map(bytes: usize) -> NonNull<libc::c_void> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping touches no existing memory.
    let start = unsafe { libc::mmap(ptr::null_mut(), bytes, protection, flags, -1, 0) };
    NonNull::new(start).filter(|_| start != libc::MAP_FAILED).unwrap_or_else(|| out_of_memory())
}

fn out_of_memory() -> ! {
    let message = b"leakproof: no memory is left for the table of live blocks\n";
    // SAFETY: the buffer is valid for its length.
    unsafe { libc::write(2, message.as_ptr().cast(), message.len()) };
    std::process::abort()
}

/// The addresses of a value's own bytes.
pub(super) fn place_of<T>(value: &T) -> std::ops::Range<usize> {
    let start = ptr::from_ref(value).addr();
    start..start + size_of::<T>()
}
