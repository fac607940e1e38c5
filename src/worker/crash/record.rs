//! The stack of a crash, in memory that the parent can read once the runner is gone.

use std::ffi::{c_int, c_void};
use std::iter::Peekable;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicUsize};

use crate::meter::cpython::{self, Frames, Text};
use crate::readings::Address;
use crate::worker::loaded;

const MOST_FRAMES: usize = 128;
const PATH_BYTES: usize = 8192;
const GO_ON: c_int = 0;
const END_OF_STACK: c_int = 5;

type Visit = extern "C" fn(*mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, data: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, was_interrupted: *mut c_int) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

#[repr(C)]
struct Frame {
    /// In a module, the address in its file. For Python, the line.
    offset: AtomicUsize,
    /// One more than the position of the module's path, or zero outside any module.
    path: AtomicUsize,
    /// For Python, one more than the position of the function's name. Otherwise zero.
    function: AtomicUsize,
}

#[repr(C)]
pub(crate) struct CrashRecord {
    /// The signal whose stack is being taken, and zero before and after.
    taking: AtomicI32,
    length: AtomicUsize,
    frames: [Frame; MOST_FRAMES],
    paths_length: AtomicUsize,
    /// Each path is followed by a zero.
    paths: [AtomicU8; PATH_BYTES],
}

/// A walk up the stack, from the signal handler.
struct Walk<'a> {
    record: &'a CrashRecord,
    /// Where the harness called the subject. On the subject's own threads it is never passed.
    floor: usize,
    /// The base of the last frame, once the handler's own frames have been passed.
    last_base: Option<usize>,
    /// The Python frames that are still to come, and where the interpreter's own code is.
    python: Option<(Peekable<Frames>, Range<usize>)>,
}

impl CrashRecord {
    /// Called in a signal handler. Each frame is stored as it is found, since the unwinder may
    /// itself crash on a stack that was overwritten.
    pub(super) fn take(&self, signal: c_int, floor: usize) {
        self.taking.store(signal, SeqCst);
        self.length.store(0, Relaxed);
        self.paths_length.store(0, Relaxed);
        let python = Frames::of_this_thread().map(|it| (it.clone().peekable(), it.interpreter()));
        let mut walk = Walk { record: self, floor, last_base: None, python };
        // SAFETY: `visit` takes the data for what it is, and `walk` outlives the call.
        unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
        self.taking.store(0, SeqCst);
    }

    /// Returns whether there is room for another.
    fn push(&self, address: usize) -> bool {
        let length = self.length.load(Relaxed);
        let Some(frame) = self.frames.get(length) else { return false };
        frame.offset.store(address, Relaxed);
        frame.path.store(0, Relaxed);
        frame.function.store(0, Relaxed);
        loaded::for_each(&mut |module| {
            if let Some(offset) = module.offset_of(address)
                && let Some(position) = self.store_path(module.path.iter().copied())
            {
                frame.offset.store(offset, Relaxed);
                frame.path.store(position + 1, Relaxed);
            }
        });
        self.length.store(length + 1, Relaxed);
        true
    }

    /// A line whose names there is no room for is left out.
    fn push_python(&self, line: &cpython::Frame) -> Option<()> {
        let store = |text: Text<'_>| {
            self.store_path(text.chars().flat_map(|character| {
                let mut bytes = [0; 4];
                let length = character.encode_utf8(&mut bytes).len();
                bytes.into_iter().take(length)
            }))
        };
        let frame = self.frames.get(self.length.load(Relaxed))?;
        frame.offset.store(line.line as usize, Relaxed);
        frame.path.store(store(line.file)? + 1, Relaxed);
        frame.function.store(store(line.function)? + 1, Relaxed);
        self.length.fetch_add(1, Relaxed);
        Some(())
    }

    fn path_at(&self, position: usize) -> impl Iterator<Item = u8> {
        let bytes = self.paths.iter().skip(position).map(|byte| byte.load(Relaxed));
        bytes.take_while(|byte| *byte != 0)
    }

    fn store_path(&self, path: impl Iterator<Item = u8> + Clone) -> Option<usize> {
        let frames = self.frames.iter().take(self.length.load(Relaxed));
        let mut stored = frames.filter_map(|frame| frame.path.load(Relaxed).checked_sub(1));
        stored.find(|position| self.path_at(*position).eq(path.clone())).or_else(|| {
            let position = self.paths_length.load(Relaxed);
            let room = self.paths.get(position..=position + path.clone().count())?;
            room.iter().zip(path.chain([0])).for_each(|(to, byte)| to.store(byte, Relaxed));
            self.paths_length.store(position + room.len(), Relaxed);
            Some(position)
        })
    }

    /// The signal that the runner was dying of, if something else ended it while its stack was
    /// being taken.
    pub fn signal_if_interrupted(&self) -> Option<i32> {
        Some(self.taking.load(SeqCst)).filter(|signal| *signal != 0)
    }

    /// Innermost first. Empty if no stack was taken.
    pub fn stack(&self) -> Vec<Address> {
        let path =
            |position| String::from_utf8_lossy(&Vec::from_iter(self.path_at(position))).into();
        let address = |frame: &Frame| {
            let text = |field: &AtomicUsize| field.load(Relaxed).checked_sub(1).map(path);
            match (text(&frame.path), text(&frame.function), frame.offset.load(Relaxed)) {
                (Some(file), Some(function), line) => {
                    Address::Python { file, function, line: line as u32 }
                }
                (module, _, offset) => Address::Native { module, offset: offset as u64 },
            }
        };
        self.frames.iter().take(self.length.load(Relaxed)).map(address).collect()
    }
}

extern "C" fn visit(frame: *mut c_void, data: *mut c_void) -> c_int {
    let mut was_interrupted = 0;
    // SAFETY: `take` passed its own `Walk`, and the unwinder passes a live frame.
    let (walk, address, base) = unsafe {
        let address = _Unwind_GetIPInfo(frame, &mut was_interrupted);
        (&mut *data.cast::<Walk<'_>>(), address, _Unwind_GetCFA(frame))
    };
    let address = match walk.last_base {
        // This is the faulting instruction itself, where a return address is one past a call.
        _ if was_interrupted != 0 => address + 1,
        None => return GO_ON,
        Some(last) if address == 0 || (last..base).contains(&walk.floor) => return END_OF_STACK,
        Some(_) => address,
    };
    walk.last_base = Some(base);
    if let Some((python, interpreter)) = &mut walk.python {
        while let Some(line) = python.next_if(|line| line.call < base) {
            walk.record.push_python(&line);
        }
        // Of the interpreter's own frames, only one that has crashed says anything.
        if interpreter.contains(&address) && was_interrupted == 0 {
            return GO_ON;
        }
    }
    if walk.record.push(address) { GO_ON } else { END_OF_STACK }
}
