//! Whether two reports show the same fault, though they are of two builds of a runtime.
//!
//! A signature holds lines or offsets, which move with every build. So a fault is also known by its
//! function, or by its minimal trace.

use crate::readings::Metered;
use crate::report::{Finding, Kind, Note, Reachability, Report};

/// Anything in a report that a later one may have too. One growth can be a finding, a suspect or a
/// note, depending on how far it was followed.
pub(crate) enum Symptom<'a> {
    Finding(&'a Finding),
    Suspect(&'a Finding),
    Allowed(&'a Finding),
    Note(&'a Note),
}

impl<'a> Symptom<'a> {
    pub fn all_of(report: &'a Report) -> Vec<Self> {
        (report.findings.iter().map(Self::Finding))
            .chain(report.suspects.iter().map(Self::Suspect))
            .chain(report.allowed.iter().map(Self::Allowed))
            .chain(report.notes.iter().filter(|note| note.per_lap.is_some()).map(Self::Note))
            .collect()
    }

    fn finding(&self) -> Result<&'a Finding, &'a Note> {
        match *self {
            Self::Finding(finding) | Self::Suspect(finding) | Self::Allowed(finding) => Ok(finding),
            Self::Note(note) => Err(note),
        }
    }

    pub fn trace(&self) -> &'a str {
        self.finding().map_or_else(|note| note.trace.as_deref().unwrap_or_default(), Finding::trace)
    }

    /// Its growth per lap, or the bytes that it retains.
    pub fn amount(&self) -> Option<f64> {
        let of_finding =
            |it: &Finding| it.per_lap().or(it.retained_bytes().map(|bytes| bytes as f64));
        self.finding().map_or_else(|note| note.per_lap, of_finding)
    }

    /// What grows, and the operation that allocates it.
    fn source(&self) -> Option<(&'a Metered, Option<&'a str>)> {
        match self.finding() {
            Ok(finding) => {
                finding.growth.as_ref().map(|it| (&it.resource, it.head.operation.as_deref()))
            }
            Err(note) => Some((&note.resource, note.operation.as_deref())),
        }
    }

    /// How unlike two symptoms are, or `None` if they cannot be one.
    pub fn distance(&self, other: &Self) -> Option<f64> {
        let has_same_source = self.source() == other.source();
        let rank = match (self.finding(), other.finding()) {
            (Ok(a), Ok(b)) if a.kind != b.kind => return None,
            (Ok(a), Ok(b)) if a.signature == b.signature => 0.0,
            (Ok(a), Ok(b)) => {
                let function =
                    |it: &'a Finding| it.stack().first()?.function().filter(|name| *name != "?");
                // A suspect's trace may not have been shrunk to the end.
                let has_same_trace =
                    a.trace == b.trace || a.shrinking_was_cut || b.shrinking_was_cut;
                match function(a).zip(function(b)) {
                    Some((a, b)) if a == b && has_same_source => 1.0,
                    None if has_same_trace && has_same_source => 2.0,
                    Some(_) if a.trace == b.trace && has_same_source => 3.0,
                    _ => return None,
                }
            }
            (Ok(it), _) | (_, Ok(it))
                if it.reachability() == Reachability::Lost || it.kind == Kind::Retained =>
            {
                return None;
            }
            _ if has_same_source => 4.0,
            _ => return None,
        };
        let amounts = self.amount().zip(other.amount());
        Some(rank + amounts.map_or(0.0, |(a, b)| (a - b).abs() / (a + b).max(f64::MIN_POSITIVE)))
    }
}

/// Pairs the items of two lists, the closest first. What is left over has no partner. The new list's
/// items come first, in its order.
pub(crate) fn pair_up<'a, T>(
    old: &'a [T],
    new: &'a [T],
    distance: impl Fn(&T, &T) -> Option<f64>,
) -> Vec<(Option<&'a T>, Option<&'a T>)> {
    let all = (0..old.len()).flat_map(|a| (0..new.len()).map(move |b| (a, b)));
    let mut close: Vec<_> =
        all.filter_map(|(a, b)| Some((distance(&old[a], &new[b])?, a, b))).collect();
    close.sort_by(|x, y| x.0.total_cmp(&y.0));
    let (mut left, mut partners): (Vec<_>, _) =
        (old.iter().map(Some).collect(), vec![None; new.len()]);
    for (_, a, b) in close {
        if partners[b].is_none() {
            partners[b] = left[a].take();
        }
    }
    let gone = left.into_iter().flatten().map(|it| (Some(it), None));
    partners.into_iter().zip(new.iter().map(Some)).chain(gone).collect()
}
