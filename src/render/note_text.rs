//! Notes, as text.

use std::fmt::{self, Write};

use super::memory_text::cures;
use super::toned::{Tone, Toned};
use super::units::{amount, bytes, count, number};
use super::words::indented;
use crate::report::{Note, RanOut};

/// Notes of growth that levelled off are all shown, however many there are.
const NOTES_SHOWN: usize = 5;

/// Growth that levelled off comes first, and then growth that only ran out of values.
pub(super) fn by_urgency(notes: &[Note]) -> Vec<&Note> {
    let mut notes: Vec<&Note> = notes.iter().collect();
    notes.sort_by_key(|note| (!note.is_growth(), note.ran_out.is_none()));
    notes
}

pub(super) fn write_notes(out: &mut Toned, notes: &[Note]) -> fmt::Result {
    if !notes.is_empty() {
        writeln!(out)?;
    }
    let shown = NOTES_SHOWN.max(notes.iter().filter(|note| note.is_growth()).count());
    for note in by_urgency(notes).into_iter().take(shown) {
        let tone = if note.is_growth() { Tone::Caution } else { Tone::Faint };
        out.line(tone, &format!("note: {}", note.text()));
        note.details().iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        note.trace.iter().try_for_each(|trace| out.write_str(&indented(trace, 6)))?;
        out.write_str(&indented(&cures(&note.cures), 2))?;
    }
    match notes.len().saturating_sub(shown) {
        0 => Ok(()),
        more => writeln!(out, "the JSON report has {}", count(more as f64, "more note")),
    }
}

impl Note {
    /// Whether it tells of growth that went on for long before it levelled off.
    pub(crate) fn is_growth(&self) -> bool {
        self.trace.is_some() || self.per_lap.is_some() || self.is_bounded_by_time
    }

    /// How fast it grew, and what stopped it, where that is known.
    pub(super) fn details(&self) -> Vec<String> {
        if self.shapes.is_some() {
            return vec!["a shape that comes again adds nothing".into()];
        }
        let rate = self.per_lap.map(|rate| {
            format!(
                "it grew by {} per lap until it levelled off",
                amount(&self.resource, rate, 0.0)
            )
        });
        let bound = self.is_bounded_by_time.then(|| {
            "it may be bounded by time: it levelled off once the subject's clock was moved forward"
                .into()
        });
        rate.into_iter().chain(bound).collect()
    }

    /// The note as one line.
    pub(crate) fn text(&self) -> String {
        if !self.message.is_empty() {
            return self.message.clone();
        }
        let who = self.operation.as_deref().unwrap_or("a thread of the subject's");
        if let (Some(shapes), Some(rate)) = (self.shapes, self.per_lap) {
            let (each, all) = (amount(&self.resource, rate, 0.0), bytes(self.bytes as f64));
            let shapes = number(shapes as f64);
            return format!(
                "{who} keeps {each} for each new shape, which is {all} over {shapes} of them"
            );
        }
        let amount = amount(&self.resource, self.bytes as f64, 0.0);
        if self.peak_lap <= 1 {
            return format!("{who} keeps {amount} from its first use");
        }
        let (peak, laps) = (number(self.peak_lap.into()), number(self.laps.into()));
        let text = format!("{who} keeps up to {amount}, reached in lap {peak} of {laps}");
        match &self.ran_out {
            Some(RanOut { argument, values, .. }) => format!(
                "{text}, as `{argument}` came to the end of its {}: with more it may grow on",
                count(*values as f64, "value")
            ),
            None => text,
        }
    }
}
