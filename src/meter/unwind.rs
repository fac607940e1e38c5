//! Takes the current stack with the unwinder that the standard library already links.
//!
//! Python's frames take the place of the interpreter's native ones, which say nothing about the
//! program, and which change when the interpreter specialises a line.

use std::ffi::{c_int, c_void};
use std::iter::Peekable;
use std::ops::Range;

use super::cpython::{self, Frame, Frames};
use super::footprints::{Mark, word_at};
use super::lines;

const MOST_FRAMES: usize = 128;
/// However deep native code is, this many places are left for the Python that called it.
const KEPT_FOR_PYTHON: usize = 48;
/// A frame that seems larger is more likely to be a change of stacks.
const LARGEST_FRAME: usize = 64 << 10;
const WORD: usize = size_of::<usize>();
const GO_ON: c_int = 0;
const END_OF_STACK: c_int = 5;

type Visit = extern "C" fn(*mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// Return addresses and the words for lines of Python, innermost first.
pub(super) struct Stack {
    frames: [usize; MOST_FRAMES],
    len: usize,
    /// Where on the stack the return address of each native frame was.
    places: [usize; MOST_FRAMES],
    floor: usize,
    /// The Python frames that are still to come, if there were any.
    python: Option<Peekable<Frames>>,
    /// How many have been taken.
    python_len: usize,
    interpreter: Range<usize>,
}

impl Stack {
    /// Frames above `floor` are left out, so a stack is the same wherever the harness called from.
    #[inline(always)]
    pub fn take(floor: usize) -> Self {
        let floor = if floor == 0 { usize::MAX } else { floor };
        let python = Frames::of_this_thread();
        let interpreter = python.as_ref().map_or(0..0, Frames::interpreter);
        let mut python = python.map(Iterator::peekable);
        python.take_if(|frames| frames.peek().is_none_or(|first| first.call > floor));
        let mut stack = Self {
            frames: [0; MOST_FRAMES],
            len: 0,
            places: [0; MOST_FRAMES],
            floor,
            python,
            python_len: 0,
            interpreter,
        };
        // SAFETY: `visit` takes the data for what it is, and `stack` outlives the call.
        unsafe { _Unwind_Backtrace(visit, (&raw mut stack).cast()) };
        // The unwinder may have stopped early, at code that it has no tables for.
        stack.add_python_below(floor);
        stack
    }

    pub fn frames(&self) -> &[usize] {
        &self.frames[..self.len]
    }

    /// The frames from above `base`, which is in the frame that took the stack. `None` if some lie elsewhere,
    /// as with a signal or a coroutine, or if the process has an interpreter, whose frames are its own.
    pub fn footprint(&self, base: usize) -> Option<impl Iterator<Item = Mark>> {
        let frames = self.places.iter().zip(self.frames()).skip_while(move |it| *it.0 < base);
        let mut below = base;
        let is_in_place = |(&place, &address): (&usize, &usize)| {
            let is_next = (below..below + LARGEST_FRAME).contains(&place);
            below = place;
            // SAFETY: the unwinder has found a frame there.
            is_next && place.is_multiple_of(WORD) && unsafe { word_at(place) } == address
        };
        let is_plain = !cpython::is_attached() && frames.clone().next().is_some();
        (is_plain && frames.clone().all(is_in_place))
            .then(|| frames.map(move |(place, &address)| Mark { height: place - base, address }))
    }

    pub fn python_frames(&self) -> impl Iterator<Item = Frame> {
        Frames::of_this_thread().into_iter().flatten().take(self.python_len)
    }

    /// Adds the frames whose calls of the interpreter are nearer than `base`. Returns whether the
    /// last has been added. The native frames beyond it only lead into Python.
    fn add_python_below(&mut self, base: usize) -> bool {
        let Some(python) = &mut self.python else { return false };
        while self.len < MOST_FRAMES
            && let Some(frame) = python.next_if(|frame| frame.call < base)
        {
            self.frames[self.len] = lines::word(&frame);
            (self.len, self.python_len) = (self.len + 1, self.python_len + 1);
        }
        python.peek().is_none_or(|next| next.call > self.floor)
    }
}

extern "C" fn visit(frame: *mut c_void, data: *mut c_void) -> c_int {
    // SAFETY: `take` passed its own `Stack`, and the unwinder passes a live frame.
    let (stack, address, base) =
        unsafe { (&mut *data.cast::<Stack>(), _Unwind_GetIP(frame), _Unwind_GetCFA(frame)) };
    let room = MOST_FRAMES - if stack.python.is_some() { KEPT_FOR_PYTHON } else { 0 };
    if address == 0 || base > stack.floor || stack.add_python_below(base) || stack.len >= room {
        return END_OF_STACK;
    }
    if !stack.interpreter.contains(&address) {
        // That is where a call puts it on x86-64. A footprint is taken only if it is there.
        (stack.frames[stack.len], stack.places[stack.len]) = (address, base.wrapping_sub(WORD));
        stack.len += 1;
    }
    GO_ON
}
