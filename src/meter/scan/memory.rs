//! Reads the process's own memory for a scan, without a fault and without touching unused pages.
//!
//! Nothing here allocates, since a stopped thread may hold the allocator's lock.
//!
//! PERF: the loops are written out, so that they are quick in an unoptimised build too.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::meter::pages::Pages;
use crate::meter::pages::page_size;

const WORD: usize = size_of::<usize>();
/// How much is copied at once.
const CHUNK: usize = 64 << 10;
/// Less than this of ordinary memory is read directly, since a system call would cost more.
const SMALL: usize = 4096;
/// From this size on, it pays to ask which pages have ever been written.
const LARGE: usize = 64 << 10;
const PAGES_AT_ONCE: usize = 512;

/// A private writable mapping. No other kind is scanned.
#[derive(Clone, Copy)]
struct Region {
    start: usize,
    end: usize,
    /// Reading it faults if its file has been truncated.
    is_file: bool,
}

pub(in crate::meter) struct Memory {
    /// In rising order.
    regions: Pages<Region>,
    /// `None` where the kernel does not offer it. Every page is then read.
    page_map: Option<File>,
    page_size: usize,
    buffer: Pages<usize>,
}

impl Memory {
    /// The other threads should be stopped, so that the mappings stay as they are.
    pub fn now() -> Option<Self> {
        // `/proc/self` is the first thread's, and is empty once that has ended.
        let (mut maps, mut text) = (File::open("/proc/thread-self/maps").ok()?, Pages::new());
        let mut piece = [0; 4096];
        while let len @ 1.. = maps.read(&mut piece).ok()? {
            piece[..len].iter().for_each(|byte| text.push(*byte));
        }
        let mut regions = Pages::new();
        for line in text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            let mut fields = line.split(|byte| *byte == b' ').map(|it| str::from_utf8(it).ok());
            let (range, access, inode) = (fields.next()??, fields.next()??, fields.nth(2)??);
            if access.starts_with("rw") && access.ends_with('p') {
                let (start, end) = range.split_once('-')?;
                let [start, end] = [start, end].map(|it| usize::from_str_radix(it, 16).ok());
                regions.push(Region { start: start?, end: end?, is_file: inode != "0" });
            }
        }
        let page_map = File::open("/proc/thread-self/pagemap").ok();
        // SAFETY: zero is a valid word.
        let buffer = unsafe { Pages::zeroed(CHUNK / WORD) };
        Some(Self { regions, page_map, page_size: page_size(), buffer })
    }

    /// The index of the first region that ends above `address`.
    fn first_above(&self, address: usize) -> usize {
        let regions = &*self.regions;
        let (mut low, mut high) = (0, regions.len());
        while low < high {
            let middle = low + (high - low) / 2;
            if regions[middle].end <= address { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The whole mapping that an address is in.
    #[cfg(all(c_hooks, feature = "ffi"))]
    pub fn mapping_around(&self, address: usize) -> Range<usize> {
        self.regions.get(self.first_above(address)).map_or(0..0, |it| it.start..it.end)
    }

    /// What can be read from `address` up to the end of its mapping.
    pub fn rest_of_mapping(&self, address: usize) -> Range<usize> {
        let region = self.regions.get(self.first_above(address));
        region.map_or(0..0, |region| region.start.max(address)..region.end)
    }

    /// Whether all of a range is in private writable mappings.
    pub fn covers(&self, mut range: Range<usize>) -> bool {
        while range.start < range.end {
            let rest = self.rest_of_mapping(range.start);
            if !rest.contains(&range.start) {
                return false;
            }
            range.start = rest.end;
        }
        true
    }

    /// Shows `visit` the aligned words of a range that could hold a pointer, some at a time, with
    /// the address of the first.
    pub fn read(&mut self, range: Range<usize>, visit: &mut dyn FnMut(usize, &[usize])) {
        let (start, end) = ((range.start + WORD - 1) & !(WORD - 1), range.end & !(WORD - 1));
        let mut index = self.first_above(start);
        while index < self.regions.len() && self.regions[index].start < end {
            let region = self.regions[index];
            let from = if region.start > start { region.start } else { start };
            let to = if region.end < end { region.end } else { end };
            if region.is_file || to >= from + LARGE {
                self.read_written_pages(from..to, visit);
            } else if to >= from + SMALL {
                self.read_through_kernel(from..to, visit);
            } else if to > from {
                let buffer = &mut *self.buffer;
                // SAFETY: the range is mapped and readable, and smaller than the buffer.
                unsafe { libc::memcpy(buffer.as_mut_ptr().cast(), from as *const _, to - from) };
                visit(from, &buffer[..(to - from) / WORD]);
            }
            index += 1;
        }
    }

    /// A page that was never written holds zeros or a file's bytes, and so no pointer.
    fn read_written_pages(&mut self, range: Range<usize>, visit: &mut dyn FnMut(usize, &[usize])) {
        // The flags in the highest byte of a page's entry.
        const IN_MEMORY_OR_SWAPPED: u8 = 0xc0;
        const OF_A_FILE: u8 = 0x20;
        const HIGHEST: usize = if cfg!(target_endian = "little") { 7 } else { 0 };

        let (size, mut entries) = (self.page_size, [0; PAGES_AT_ONCE * 8]);
        let (mut first, end) = (range.start / size, range.end.div_ceil(size));
        // Every page from this address up to the current one has been written.
        let mut run = range.start;
        while first < end {
            let count = (end - first).min(PAGES_AT_ONCE);
            let entries = &mut entries[..count * 8];
            let read = |map: &File| map.read_exact_at(entries, first as u64 * 8).is_ok();
            let is_known = self.page_map.as_ref().is_some_and(read);
            let mut page = 0;
            while is_known && page < count {
                let (flags, address) = (entries[page * 8 + HIGHEST], (first + page) * size);
                if flags & IN_MEMORY_OR_SWAPPED == 0 || flags & OF_A_FILE != 0 {
                    if run < address {
                        self.read_through_kernel(run..address, visit);
                    }
                    run = address + size;
                }
                page += 1;
            }
            first += count;
        }
        self.read_through_kernel(run..range.end, visit);
    }

    /// Leaves out each page whose reading would fault.
    fn read_through_kernel(&mut self, range: Range<usize>, visit: &mut dyn FnMut(usize, &[usize])) {
        let mut from = range.start;
        while from < range.end {
            match copy(from, (range.end - from).min(CHUNK), self.buffer.as_mut_ptr().cast()) {
                0 => from = (from + 1).next_multiple_of(self.page_size),
                len => {
                    visit(from, &self.buffer[..len / WORD]);
                    from += len;
                }
            }
        }
    }

    /// The word at an aligned address. The other threads must be stopped.
    pub fn word(&self, address: usize) -> Option<usize> {
        let region = self.regions.get(self.first_above(address))?;
        if region.start > address || !address.is_multiple_of(WORD) {
            None
        } else if region.is_file {
            word_through_kernel(address)
        } else {
            // SAFETY: the address is aligned, mapped and readable.
            Some(unsafe { (address as *const usize).read_volatile() })
        }
    }

    /// The same, once other threads may have unmapped it.
    pub fn word_if_still_there(&self, address: usize) -> Option<usize> {
        self.rest_of_mapping(address).contains(&address).then(|| word_through_kernel(address))?
    }

    /// Fills `bytes` from an address, and leaves as they are those that cannot be read.
    pub fn read_bytes(&self, address: usize, bytes: &mut [u8]) {
        let readable = self.rest_of_mapping(address);
        if readable.start == address {
            copy(address, bytes.len().min(readable.len()), bytes.as_mut_ptr());
        }
    }
}

fn word_through_kernel(address: usize) -> Option<usize> {
    let mut word = [0; WORD];
    (copy(address, WORD, word.as_mut_ptr()) == WORD).then(|| usize::from_ne_bytes(word))
}

/// Fills `bytes` from memory that need not be writable, up to the first page that would fault.
pub(super) fn read_constant(address: usize, bytes: &mut [u8]) {
    copy(address, bytes.len(), bytes.as_mut_ptr());
}

/// Copies from a readable mapping to a buffer of the caller's, up to the first page that would
/// fault. Returns how many bytes that was.
fn copy(from: usize, len: usize, to: *mut u8) -> usize {
    #[cfg(target_os = "linux")]
    {
        let local = libc::iovec { iov_base: to.cast(), iov_len: len };
        let remote = libc::iovec { iov_base: from as *mut _, iov_len: len };
        // SAFETY: each caller passes a buffer with room for `len` bytes.
        match unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) } {
            copied @ 0.. => return copied as usize,
            _ if crate::meter::errno::get() == libc::EFAULT => return 0,
            // A sandbox or an emulator does not offer the call.
            _ => {}
        }
    }
    // SAFETY: as above, and the mapping is readable.
    unsafe { libc::memcpy(to.cast(), from as *const _, len) };
    len
}
