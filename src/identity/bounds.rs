//! The caches that were followed until they levelled off.
//!
//! Following one can take half a minute, and it turns up in many traces. So it is followed once.
//! From then on, reachable memory from the same code is no lead while it stays under that mark.

use std::collections::HashMap;

use crate::readings::{Actor, Resource, Site};
use crate::report::Frame;

/// The code that allocates.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin(Resource, Option<Actor>, Vec<(Option<String>, u64)>);

impl Origin {
    /// The innermost frame alone may be a helper that every allocation goes through.
    const FRAMES: usize = 4;

    /// `stack` is the subject's own frames, innermost first. Without one there is no origin, but
    /// all touched pages have one together.
    ///
    /// Compiled code is known by its innermost frames, whichever operation called it. Under an
    /// interpreter those are the same for every array or tensor, so a full cache would hide a
    /// smaller leak. There the operation and the whole stack count.
    pub fn new(site: &Site, stack: &[Frame], is_interpreted: bool) -> Option<Self> {
        let most = if is_interpreted { stack.len() } else { Self::FRAMES };
        let place = |it: &Frame| (it.library.clone().or_else(|| it.file.clone()), it.offset);
        let frames = stack.iter().take(most).map(place);
        let actor = is_interpreted.then_some(site.actor);
        (!stack.is_empty() || site.resource == Resource::Resident)
            .then(|| Self(site.resource, actor, frames.collect()))
    }
}

#[derive(Default)]
pub(crate) struct Bounds(HashMap<Origin, i64>);

impl Bounds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn holds(&self, origin: &Origin, bytes: i64) -> bool {
        self.0.get(origin).is_some_and(|bound| bytes <= *bound)
    }

    /// Returns whether that was news.
    pub fn raise(&mut self, origin: Origin, bytes: i64) -> bool {
        !self.holds(&origin, bytes) && {
            self.0.insert(origin, bytes);
            true
        }
    }
}
