//! A Python string, read where it lies.

use super::field;
use super::layout::Layout;
use crate::meter::table::mix;

// In a string: the number of its characters, and the flags that say how they are stored.
const LENGTH: usize = 16;
const STATE: usize = 32;
const WIDTH_SHIFT: u32 = 2;
const IS_COMPACT: u8 = 0x20;
const IS_ASCII: u8 = 0x40;

#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    bytes: &'a [u8],
    /// How many bytes each character has.
    width: usize,
}

impl Text<'_> {
    /// An instance of a subclass keeps its characters elsewhere, and reads as empty.
    ///
    /// # Safety
    /// `string` is the address of a `str` that outlives the result.
    pub(super) unsafe fn of(string: usize, layout: &Layout) -> Self {
        // SAFETY: the caller's promise.
        let (length, state) =
            unsafe { (field::<usize>(string, LENGTH), field::<u8>(string, STATE)) };
        if state & IS_COMPACT == 0 {
            return Self { bytes: &[], width: 1 };
        }
        let (ascii, other) = layout.text_headers;
        let start = string + if state & IS_ASCII == 0 { other } else { ascii };
        let (start, width) =
            (std::ptr::with_exposed_provenance(start), usize::from(state >> WIDTH_SHIFT & 7));
        // SAFETY: a compact string's characters follow its header.
        Self { bytes: unsafe { std::slice::from_raw_parts(start, length * width) }, width }
    }

    pub fn hash(self, seed: u64) -> u64 {
        let (words, rest) = self.bytes.as_chunks();
        let hash = words.iter().fold(seed, |hash, word| mix(hash, u64::from_ne_bytes(*word)));
        rest.iter().fold(hash, |hash, byte| mix(hash, (*byte).into()))
    }

    pub fn chars(self) -> impl Iterator<Item = char> + Clone {
        self.bytes.chunks_exact(self.width).map(|bytes| {
            let code = match *bytes {
                [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]),
                [a, b] => u16::from_ne_bytes([a, b]).into(),
                _ => bytes[0].into(),
            };
            char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
        })
    }
}
