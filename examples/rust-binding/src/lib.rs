//! A small binding of Flashlight Text, over `shim.cpp`. Its check is in `tests/leaks.rs`.

use std::ffi::{c_int, c_void};
use std::num::NonZeroU8;
use std::ptr::NonNull;

/// Token 0 is silence, the last is CTC's blank, and the rest are letters.
pub const TOKENS: usize = 8;

/// A score for each token.
pub type Frame = [f32; TOKENS];

type Pointer = NonNull<c_void>;

unsafe extern "C" {
    safe fn shim_trie_new() -> Pointer;
    fn shim_trie_free(trie: Pointer);
    fn shim_insert(trie: Pointer, tokens: *const c_int, length: usize, word: c_int) -> bool;
    fn shim_search(trie: Pointer, tokens: *const c_int, length: usize) -> bool;
    fn shim_smear(trie: Pointer);
    fn shim_decoder_new(trie: Pointer, beam: c_int) -> Pointer;
    fn shim_decoder_free(decoder: Pointer);
    fn shim_decode(decoder: Pointer, emissions: *const Frame, frames: c_int) -> usize;
    fn shim_begin(decoder: Pointer);
    fn shim_step(decoder: Pointer, emissions: *const Frame, frames: c_int);
    fn shim_prune(decoder: Pointer);
    fn shim_end(decoder: Pointer);
    fn shim_last_word(decoder: Pointer) -> c_int;
}

/// Frames in which each of `tokens` in turn is the likeliest.
pub fn speak(tokens: impl IntoIterator<Item = usize>) -> Vec<Frame> {
    let frame = |spoken| std::array::from_fn(|token| if token == spoken { 0.0 } else { -3.0 });
    tokens.into_iter().map(frame).collect()
}

pub struct Trie(Pointer);

impl Default for Trie {
    fn default() -> Self {
        Self(shim_trie_new())
    }
}

impl Trie {
    /// Fails if a token is out of range.
    pub fn insert(&mut self, spelling: &[i32], word: i32) -> Option<()> {
        // SAFETY: the trie is live, and the shim copies the slice.
        unsafe { shim_insert(self.0, spelling.as_ptr(), spelling.len(), word) }.then_some(())
    }

    pub fn contains(&self, spelling: &[i32]) -> bool {
        // SAFETY: as in `insert`.
        unsafe { shim_search(self.0, spelling.as_ptr(), spelling.len()) }
    }

    pub fn smear(&mut self) {
        // SAFETY: the trie is live.
        unsafe { shim_smear(self.0) }
    }
}

impl Drop for Trie {
    fn drop(&mut self) {
        // SAFETY: `self` owns this share of the trie.
        unsafe { shim_trie_free(self.0) }
    }
}

pub struct Decoder(Pointer);

impl Decoder {
    pub fn new(trie: &Trie, beam: NonZeroU8) -> Self {
        // SAFETY: the trie is live, and the decoder takes a share of it.
        Self(unsafe { shim_decoder_new(trie.0, beam.get().into()) })
    }

    /// Decodes a whole utterance, and gives the number of hypotheses.
    pub fn decode(&mut self, frames: &[Frame]) -> usize {
        // SAFETY: the decoder is live, and reads the frames during the call only.
        unsafe { shim_decode(self.0, frames.as_ptr(), frames.len().try_into().unwrap()) }
    }

    pub fn begin(&mut self) {
        // SAFETY: the decoder is live.
        unsafe { shim_begin(self.0) }
    }

    /// # Safety
    /// A stream has begun, and has not ended.
    pub unsafe fn step(&mut self, frames: &[Frame]) {
        // SAFETY: as in `decode`, and the caller's promise.
        unsafe { shim_step(self.0, frames.as_ptr(), frames.len().try_into().unwrap()) }
    }

    /// # Safety
    /// A stream has begun, and has not ended.
    pub unsafe fn prune(&mut self) {
        // SAFETY: the caller's promise.
        unsafe { shim_prune(self.0) }
    }

    /// # Safety
    /// A stream has begun, and has not ended.
    pub unsafe fn end(&mut self) {
        // SAFETY: the caller's promise.
        unsafe { shim_end(self.0) }
    }

    /// The last word of the best hypothesis.
    ///
    /// # Safety
    /// `begin` or `decode` has been called. Until then the decoder's counters are uninitialised.
    pub unsafe fn last_word(&self) -> Option<i32> {
        // SAFETY: the caller's promise.
        Some(unsafe { shim_last_word(self.0) }).filter(|word| *word >= 0)
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: `self` owns it.
        unsafe { shim_decoder_free(self.0) }
    }
}
