//! A profile, as one page.

use askama::Template;

use super::page::{self, Stack};
use super::plot::{Plot, Unit};
use super::units::{bytes, count, number};
use crate::report::{ProfileRecord, RowRecord, Spread, StackRecord};

const FRAMES_SHOWN: usize = 6;
const TITLE: &str = "Allocations per call in";

pub(crate) fn is_profile_page(text: &str) -> bool {
    page::title_of(text).is_some_and(|title| title.starts_with(TITLE))
}

pub(crate) fn profile_html(profile: &ProfileRecord) -> String {
    page::finish(&Page { title: format!("{TITLE} {}", profile.subject), profile })
}

#[derive(Template)]
#[template(path = "profile.html")]
struct Page<'a> {
    title: String,
    profile: &'a ProfileRecord,
}

struct Bar<'a> {
    name: &'a str,
    /// As a share of the longest bar.
    percent: f64,
    label: String,
}

impl Page<'_> {
    fn cells(&self, row: &RowRecord) -> Vec<String> {
        let cell = |spread: Spread| {
            let [median, min, max] =
                [spread.median, spread.min, spread.max].map(|figure| number(figure as f64));
            if min == max { median } else { format!("{median} ({min} to {max})") }
        };
        let both = row.both_heaps;
        let spreads = [
            both.allocations,
            both.bytes,
            both.peak_bytes,
            both.retained_bytes,
            row.c_heap.allocations,
        ];
        spreads.into_iter().map(cell).chain([number(row.first_call_allocations as f64)]).collect()
    }

    fn charts(&self) -> [(&'static str, Vec<Bar<'_>>); 2] {
        [
            ("Allocations per call", self.bars(|row| row.allocations, number)),
            ("Bytes per call", self.bars(|row| row.bytes, bytes)),
        ]
    }

    fn bars(&self, figure: fn(&RowRecord) -> i64, label: fn(f64) -> String) -> Vec<Bar<'_>> {
        let rows = self.profile.operations.iter().filter(|row| figure(row) > 0);
        let most = rows.clone().map(figure).max().unwrap_or(1) as f64;
        let bars = rows.map(|row| {
            let value = figure(row) as f64;
            Bar { name: &row.name, percent: value / most * 100.0, label: label(value) }
        });
        bars.collect()
    }

    fn along(&self, row: &RowRecord, argument: &str) -> Plot {
        let points: Vec<_> =
            row.along.iter().map(|(size, at)| (*size as f64, at.bytes.median as f64)).collect();
        let caption = format!("Bytes per call of {}", row.name);
        Plot::new(&caption, (Unit::Named(argument), Unit::Bytes), &points)
    }

    fn heading(&self, busy: &StackRecord) -> String {
        format!("{} and {} per call, by", count(busy.allocations, "allocation"), bytes(busy.bytes))
    }

    fn stack<'a>(&self, busy: &'a StackRecord) -> Stack<'a> {
        Stack::new(&busy.stack, FRAMES_SHOWN)
    }
}
