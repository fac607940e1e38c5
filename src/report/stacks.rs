//! How frames are laid out in JSON: once as lines for people, and once as data.
//!
//! Reports of release 0.1 have only the lines, so frames are read from those where the data is
//! missing. The modules here are for serde's `with` attribute, on flattened fields.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Frame, Part};
use crate::readings::Metered;

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Stack {
    /// Innermost frame first, each as `function (file:line)` or `function (library+offset)`.
    stack: Vec<String>,
    /// The same frames, as data.
    frames: Vec<Frame>,
}

impl Stack {
    pub fn of(frames: &[Frame]) -> Self {
        Self { stack: frames.iter().map(Frame::to_string).collect(), frames: frames.to_vec() }
    }

    pub fn into_frames(self) -> Vec<Frame> {
        match self.frames.is_empty() {
            true => self.stack.iter().map(|line| read_frame(line)).collect(),
            false => self.frames,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct OneFrame {
    frame: Option<String>,
    /// The same frame, as data.
    place: Option<Frame>,
}

/// The largest site of a finding. Its operation and stack stand among the finding's own fields.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Head {
    /// Null on the subject's own threads, and for a count.
    operation: Option<String>,
    #[serde(flatten)]
    stack: Stack,
    #[serde(default)]
    share: Share,
}

/// What the site of `stack` alone adds to a finding.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Share {
    resource: Metered,
    per_lap: f64,
    blocks_per_lap: f64,
}

/// The frame whose `Display` gives this line.
fn read_frame(line: &str) -> Frame {
    let parts = line.strip_suffix(')').and_then(|line| line.rsplit_once(" ("));
    let (function, place) = parts.unwrap_or((line, "?"));
    let function = (function != "?").then(|| function.to_owned());
    let bare = Frame { function, file: None, line: None, library: None, offset: 0 };

    let (library, address) =
        place.rsplit_once('+').map_or((None, place), |(library, at)| (Some(library.into()), at));
    if let Some(offset) = address.strip_prefix("0x").and_then(|it| u64::from_str_radix(it, 16).ok())
    {
        return Frame { library, offset, ..bare };
    }
    match place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))) {
        Some((file, line)) => Frame { file: Some(file.into()), line: Some(line), ..bare },
        None => Frame { file: Some(place.into()), ..bare },
    }
}

/// Writes the lines alone.
pub(super) fn as_lines<S: Serializer>(frames: &[Frame], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(frames.iter().map(Frame::to_string))
}

pub(super) mod stack {
    use super::*;

    pub fn serialize<S: Serializer>(frames: &[Frame], to: S) -> Result<S::Ok, S::Error> {
        Stack::of(frames).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Frame>, D::Error> {
        Stack::deserialize(from).map(Stack::into_frames)
    }
}

pub(super) mod frame {
    use super::*;

    pub fn serialize<S: Serializer>(frame: &Option<Frame>, to: S) -> Result<S::Ok, S::Error> {
        OneFrame { frame: frame.as_ref().map(Frame::to_string), place: frame.clone() }.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Frame>, D::Error> {
        let OneFrame { frame, place } = OneFrame::deserialize(from)?;
        Ok(place.or_else(|| frame.as_deref().map(read_frame)))
    }
}

pub(super) mod head {
    use super::*;

    pub fn serialize<S: Serializer>(site: &Part, to: S) -> Result<S::Ok, S::Error> {
        let Part { resource, per_lap, blocks_per_lap, operation, stack } = site.clone();
        let share = Share { resource, per_lap, blocks_per_lap };
        Head { operation, stack: Stack::of(&stack), share }.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Part, D::Error> {
        let Head { operation, stack, share } = Head::deserialize(from)?;
        let Share { resource, per_lap, blocks_per_lap } = share;
        Ok(Part { resource, per_lap, blocks_per_lap, operation, stack: stack.into_frames() })
    }
}

#[cfg(test)]
mod tests {
    use super::read_frame;

    #[test]
    fn a_line_of_an_old_report_gives_its_frame() {
        for (line, function, file, library) in [
            ("a::b (src/a.rs:7)", Some("a::b"), Some("src/a.rs"), None),
            ("f(void (*)()) (c++/vector)", Some("f(void (*)())"), Some("c++/vector"), None),
            ("? (libstdc++.so.6+0x1a2b)", None, None, Some("libstdc++.so.6")),
            ("? (0x7f00)", None, None, None),
        ] {
            let frame = read_frame(line);
            assert_eq!((frame.function(), frame.file()), (function, file));
            assert_eq!((frame.library.as_deref(), frame.to_string()), (library, line.into()));
        }
    }
}
