//! A stack, as text.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use super::names::short_name;
use super::units::count;
use crate::report::Frame;

/// A longer name, as templates have, is not allowed to push every other line's file aside.
const WIDEST_NAME: usize = 64;

/// A frame of a stripped library has no name, and is known by its library and offset alone.
pub(super) fn name(frame: &Frame) -> String {
    frame.function().map_or_else(|| "?".into(), short_name)
}

/// The positions of `most` frames. They are the innermost ones, but for lines of Python, which may
/// lie under any number of native frames, and say more than all but the first few of those.
fn frames_shown(stack: &[Frame], most: usize) -> Vec<usize> {
    let own = Frame::own_lines(stack).take(most.div_ceil(2));
    let python = (0..stack.len()).filter(|at| stack[*at].is_python());
    let innermost = 0..stack.len().min(most.div_ceil(3));
    let mut shown = BTreeSet::new();
    for at in own.chain(innermost).chain(python).chain(0..stack.len()) {
        if shown.len() < most {
            shown.insert(at);
        }
    }
    shown.into_iter().collect()
}

pub(crate) fn write_stack(out: &mut String, stack: &[Frame], most: usize) -> fmt::Result {
    let next = write_frames(out, stack, most)?;
    match stack.len() - next {
        0 => Ok(()),
        more => writeln!(out, "    and {}", count(more as f64, "more frame")),
    }
}

/// Returns the position after the last that is shown.
pub(super) fn write_frames(
    out: &mut String,
    stack: &[Frame],
    most: usize,
) -> Result<usize, fmt::Error> {
    let shown = frames_shown(stack, most);
    let widths = shown.iter().map(|at| name(&stack[*at]).chars().count());
    let width = widths.filter(|width| *width <= WIDEST_NAME).max().unwrap_or(0);
    shown.into_iter().try_fold(0, |next, at| {
        if at > next {
            writeln!(out, "    ({} between)", count((at - next) as f64, "frame"))?;
        }
        writeln!(out, "    {:width$}   {}", name(&stack[at]), stack[at].place()).map(|()| at + 1)
    })
}
