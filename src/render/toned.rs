//! Text whose parts say how grave they are, so that a terminal can colour them.

use std::fmt;

use super::words::printable;
use crate::report::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Good,
    Bad,
    Caution,
    Faint,
    #[cfg(feature = "cli")]
    Heading,
}

impl Tone {
    pub fn of(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Clean => Self::Good,
            Outcome::Inconclusive => Self::Caution,
            Outcome::Findings | Outcome::Error => Self::Bad,
        }
    }
}

/// All that is added is made printable. `write!` adds plain text, and `Display` leaves the tones out.
#[derive(Debug, Default)]
pub(crate) struct Toned(Vec<(Tone, String)>);

impl Toned {
    /// Adds the text, and ends the line.
    pub fn line(&mut self, tone: Tone, text: &str) {
        self.0.extend([(tone, printable(text)), (Tone::Plain, "\n".into())]);
    }

    /// Adds lines, of which only the first has the tone.
    pub fn headed(&mut self, tone: Tone, text: &str) {
        let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
        self.line(tone, first);
        self.0.push((Tone::Plain, printable(rest)));
    }

    pub fn parts(&self) -> &[(Tone, String)] {
        &self.0
    }
}

impl fmt::Write for Toned {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push((Tone::Plain, printable(text)));
        Ok(())
    }
}

impl fmt::Display for Toned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts().iter().try_for_each(|(_, text)| f.write_str(text))
    }
}
