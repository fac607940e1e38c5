//! The pieces that every HTML page is made of.

use askama::Template;

use super::containers::is_container;
use super::stack_text::name;
use super::words::printable;
use crate::report::Frame;

/// The templates escape what has a meaning in HTML. This also takes out control characters.
pub(super) fn finish(page: &impl Template) -> String {
    printable(&page.render().expect("a string takes every write"))
}

/// The title and all that follows it, if the text is a page that `page.html` made.
pub(super) fn title_of(text: &str) -> Option<&str> {
    let (head, rest) = text.split_once("<title>leakproof: ")?;
    (head.starts_with("<!doctype html>") && head.contains("default-src 'none'")).then_some(rest)
}

/// A stack with short names. A frame's whole name is its tooltip.
#[derive(Template)]
#[template(path = "stack.html")]
pub(super) struct Stack<'a> {
    frames: &'a [Frame],
    left_out: usize,
}

impl<'a> Stack<'a> {
    /// Shows the frames as far as the `most`th of the subject's own. A container's do not count,
    /// or they could fill the list.
    pub fn new(frames: &'a [Frame], most: usize) -> Self {
        let mut own = frames.iter().enumerate().filter(|(_, frame)| !is_container(frame));
        let shown = own.nth(most).map_or(frames.len(), |(position, _)| position);
        // The user's own lines of Python may lie under any number of a library's.
        let shown = shown.max(Frame::own_lines(frames).next().map_or(0, |at| at + 1));
        Self { frames: &frames[..shown], left_out: frames.len() - shown }
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    fn class(&self, frame: &Frame) -> &'static str {
        if is_container(frame) { "container" } else { "own" }
    }

    fn name(&self, frame: &Frame) -> String {
        name(frame)
    }
}
