//! A profile against a baseline.

use std::cmp::Ordering;
use std::fmt;

use super::Profile;
use super::statistics::Spread;
use crate::render::{number, printable};

/// What changed between a baseline and a later profile. `Display` lists it.
#[derive(Clone, Debug)]
pub struct Comparison {
    lines: Vec<String>,
    has_risen: bool,
}

impl Comparison {
    /// Whether some operation now allocates more often, asks for more bytes, or peaks higher. It
    /// is also true if nothing could be compared.
    pub fn has_risen(&self) -> bool {
        self.has_risen
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lines.is_empty() {
            return f.write_str("nothing has changed since the baseline");
        }
        f.write_str(&printable(&format!("since the baseline:\n  {}", self.lines.join("\n  "))))
    }
}

/// A figure that never varied must stay as it was. One that did has changed when its median
/// leaves the baseline's range by more than that range is wide.
fn change(before: Spread, now: Spread) -> Ordering {
    let width = before.max.saturating_sub(before.min);
    let (low, high) = (before.min.saturating_sub(width), before.max.saturating_add(width));
    now.median.cmp(&now.median.min(high).max(low))
}

impl Profile {
    /// Compares the warm figures with those of an earlier profile, operation by operation.
    pub fn compare(&self, baseline: &Self) -> Comparison {
        let (mut lines, mut has_risen, mut has_compared) = (Vec::new(), false, false);
        for row in &self.rows {
            let Some(old) = baseline.row(&row.name) else {
                lines.push(format!("{}: new", row.name));
                continue;
            };
            has_compared = true;
            if old.trace != row.trace {
                lines.push(format!("{}: measured in another trace, or at another size", row.name));
            }
            // What a call retains also rises when it frees less of what others made.
            for ((name, before), (_, now)) in
                old.both.named().into_iter().zip(row.both.named()).take(3)
            {
                let verb = match change(before, now) {
                    Ordering::Equal => continue,
                    Ordering::Greater => "ROSE",
                    Ordering::Less => "fell",
                };
                has_risen |= now.median > before.median;
                let [from, to] = [before, now].map(|spread| number(spread.median as f64));
                lines.push(format!("{}: {name} {verb} from {from} to {to}", row.name));
            }
        }
        let gone = baseline.rows.iter().filter(|old| self.row(&old.name).is_none());
        lines.extend(gone.map(|old| format!("{}: gone", old.name)));
        if !has_compared {
            lines.push("no operation is in both, so nothing was compared".into());
        }
        Comparison { lines, has_risen: has_risen || !has_compared }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_figure_is_exact_and_a_varying_one_has_a_range() {
        let spread = |min, median, max| Spread { min, median, max, first_call: 0 };
        for (before, now, expected) in [
            (spread(24, 24, 24), 24, Ordering::Equal),
            (spread(24, 24, 24), 25, Ordering::Greater),
            (spread(24, 24, 24), 23, Ordering::Less),
            (spread(990, 1000, 1020), 1050, Ordering::Equal),
            (spread(990, 1000, 1020), 1051, Ordering::Greater),
            (spread(990, 1000, 1020), 959, Ordering::Less),
        ] {
            assert_eq!(change(before, spread(now, now, now)), expected, "{before:?} {now}");
        }
    }
}
