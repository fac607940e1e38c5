//! The Python frames of the calling thread, read straight from the interpreter's memory.
//!
//! The public functions for this allocate, and need the interpreter's lock. A thread's own frames
//! do not change while it is in a hook, and they keep their code and its names alive.

use std::ffi::c_int;
use std::ops::Range;

use super::layout::{Chain, Layout};
use super::{INTERPRETER, Interpreter, TYPE_OF_OBJECT, Text, field};
use crate::meter::table::mix;

/// An `owner` from this one up marks a frame that runs no code of the program's.
const OWNED_BY_INTERPRETER: u8 = 3;
/// A frame's reference to its code may have flags in its lowest bits.
const FLAGS_IN_REFERENCE: usize = 3;
const BYTES_PER_INSTRUCTION: isize = 2;

/// Valid until the hook, or the signal handler, returns.
pub(crate) struct Frame {
    pub file: Text<'static>,
    pub function: Text<'static>,
    pub line: u32,
    /// An address on the native stack, in the call of the interpreter that runs this frame.
    pub call: usize,
}

/// Innermost first.
#[derive(Clone)]
pub(crate) struct Frames {
    interpreter: &'static Interpreter,
    layout: &'static Layout,
    /// Zero after the last.
    frame: usize,
    /// As in [`Frame`], or zero if it is yet to be looked for.
    call: usize,
}

impl Frames {
    /// `None` unless a known version of Python is attached.
    pub fn of_this_thread() -> Option<Self> {
        let interpreter = INTERPRETER.get()?;
        let layout = interpreter.layout?;
        // SAFETY: any thread may ask for its state, and the layout is this version's.
        let (frame, call) = unsafe {
            match ((interpreter.this_thread)(), layout.chain) {
                (0, _) => (0, 0),
                (state, Chain::CallPerFrame { frame, record, .. }) => {
                    (field(state, frame), field(state, record))
                }
                (state, Chain::Records { record, frame, .. }) => {
                    (field(field(state, record), frame), field(state, record))
                }
                (state, Chain::EntryFrames { frame, is_in_record: true, .. }) => {
                    (field(field(state, frame), 0), 0)
                }
                (state, Chain::EntryFrames { frame, .. }) => (field(state, frame), 0),
            }
        };
        Some(Self { interpreter, layout, frame, call })
    }

    /// The addresses of the interpreter's own native code.
    pub fn interpreter(&self) -> Range<usize> {
        self.interpreter.module.clone()
    }

    /// A hash of the instruction that each frame is at. It needs no lines or names, so it is many
    /// times as quick as the frames themselves, but it means nothing in another process.
    pub fn fingerprint(mut self) -> u64 {
        let mut hash = 1;
        while let frame @ 1.. = self.frame {
            // SAFETY: these frames are used only by the hook that asked for them.
            unsafe {
                if self.pass().is_some() {
                    let instruction = field::<u32>(frame, self.layout.instruction);
                    hash = mix(mix(hash, field(frame, self.layout.code)), instruction.into());
                }
            }
        }
        hash
    }

    /// Moves on from the current frame, and returns its call if it is one of the program's.
    ///
    /// # Safety
    /// There is a current frame, and the hook that asked for these frames has not returned.
    unsafe fn pass(&mut self) -> Option<usize> {
        let (frame, call, previous) = (self.frame, self.call, self.layout.previous);
        // SAFETY: the caller's promise. Records and frames stay while their calls last.
        unsafe {
            self.frame = field(frame, previous);
            match self.layout.chain {
                Chain::Records { is_entry, .. } if !field::<bool>(frame, is_entry) => Some(call),
                Chain::CallPerFrame { previous_record, .. }
                | Chain::Records { previous_record, .. } => {
                    self.call = if call == 0 { 0 } else { field(call, previous_record) };
                    Some(call)
                }
                Chain::EntryFrames { owner, .. } => {
                    let is_entry = |frame| field::<u8>(frame, owner) >= OWNED_BY_INTERPRETER;
                    if is_entry(frame) {
                        self.call = 0;
                        return None;
                    } else if call == 0 {
                        self.call = self.frame;
                        while self.call != 0 && !is_entry(self.call) {
                            self.call = field(self.call, previous);
                        }
                    }
                    Some(self.call)
                }
            }
        }
    }

    /// # Safety
    /// `frame` is a live frame of this thread.
    unsafe fn describe(&self, frame: usize, call: usize) -> Option<Frame> {
        let layout = self.layout;
        // SAFETY: the caller's promise. A frame holds an object, which is checked to be code.
        unsafe {
            let code = field::<usize>(frame, layout.code) & !FLAGS_IN_REFERENCE;
            if code == 0 || field::<usize>(code, TYPE_OF_OBJECT) != self.interpreter.code_type {
                return None;
            }
            let byte = match layout.bytecode {
                Some(start) => field::<isize>(frame, layout.instruction) - (code + start) as isize,
                None => field::<c_int>(frame, layout.instruction) as isize * BYTES_PER_INSTRUCTION,
            };
            Some(Frame {
                file: Text::of(field(code, layout.file), layout),
                function: Text::of(field(code, layout.name), layout),
                line: (self.interpreter.line_at)(code, byte as c_int).max(0) as u32,
                call,
            })
        }
    }
}

impl Iterator for Frames {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        while let frame @ 1.. = self.frame {
            // SAFETY: these frames are used only by the hook that asked for them.
            let found = unsafe { self.pass().and_then(|call| self.describe(frame, call)) };
            if found.is_some() {
                return found;
            }
        }
        None
    }
}
