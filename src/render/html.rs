//! The results of checks, as one page.

use askama::Template;

use super::Renderer;
use super::finding_text::{self as words, Standing};
use super::memory_html::{Cures, MemoryPart};
use super::note_text::by_urgency;
use super::page::{self, Stack};
use super::plot::{Plot, Unit};
use super::profile_html::is_profile_page;
use super::stack_text;
use super::text::size_ranges;
use super::units::{bytes, count, number, resource_name};
use crate::report::{
    Accumulation, Finding, Group, Link, Outcome, Reachability, Report, Results, Sample,
};

pub(super) const RENDERER: Renderer = Renderer {
    flag: "html",
    help: "Write it as one page that needs no network",
    name: "the HTML report of a check",
    render,
    recognises: |text| page::title_of(text).is_some() && !is_profile_page(text),
};

/// With more checks than this, what the clean ones covered is folded away.
const MOST_UNFOLDED: usize = 3;
const FRAMES_SHOWN: usize = 12;
const LAPS: Unit<'_> = Unit::Named("laps");

fn render(results: &Results) -> String {
    let mut faults = results.faults();
    // The table of faults says nothing new unless some subjects share one.
    if faults.iter().all(|(_, group)| group.subjects.len() == 1) {
        faults.clear();
    }
    let is_one_of_many = results.checks.len() > MOST_UNFOLDED;
    let checks =
        results.gravest_first().map(|(index, report)| Check { index, report, is_one_of_many });
    page::finish(&Page { title: results.tally(), faults, checks: checks.collect() })
}

fn points(curve: &[(u32, i64)]) -> Vec<(f64, f64)> {
    curve.iter().map(|(lap, amount)| (f64::from(*lap), *amount as f64)).collect()
}

/// The id of a finding's heading. `position` is that of its check, and its own in its list.
fn anchor(standing: Standing, (check, finding): (usize, usize)) -> String {
    let list = match standing {
        Standing::Confirmed => "finding",
        Standing::Suspect => "suspect",
        Standing::Allowed => "allowed",
    };
    format!("{list}-{check}-{finding}")
}

#[derive(Template)]
#[template(path = "results.html")]
struct Page<'a> {
    title: String,
    faults: Vec<(Standing, Group<'a>)>,
    checks: Vec<Check<'a>>,
}

impl Page<'_> {
    fn anchor(&self, standing: &Standing, group: &Group<'_>) -> String {
        anchor(*standing, group.position)
    }

    fn subjects(&self, group: &Group<'_>) -> String {
        count(group.subjects.len() as f64, "subject")
    }
}

#[derive(Template)]
#[template(path = "check.html")]
struct Check<'a> {
    index: usize,
    report: &'a Report,
    is_one_of_many: bool,
}

impl Check<'_> {
    fn findings(&self) -> Vec<Found<'_>> {
        let mut all: Vec<Found<'_>> = Vec::new();
        for (standing, finding) in self.report.all_findings() {
            let position = all.iter().filter(|earlier| earlier.standing == standing).count();
            let anchor = anchor(standing, (self.index, position));
            all.push(Found { anchor, standing, finding, replay: self.report.replay_line(finding) });
        }
        all
    }

    fn memory(&self) -> Option<MemoryPart<'_>> {
        let shows_cures = !self.report.has_retention();
        self.report.memory.as_ref().map(|memory| MemoryPart { memory, shows_cures })
    }

    fn is_folded(&self) -> bool {
        self.is_one_of_many || self.report.outcome == Outcome::Findings
    }

    fn covered(&self) -> String {
        let coverage = &self.report.coverage;
        let ranges = match &coverage.dimensions[..] {
            [] => String::new(),
            ranges => format!(" Dimensions: {}.", size_ranges(ranges)),
        };
        let tried = match &coverage.sizes_tried[..] {
            [] => String::new(),
            tried => format!(" Sizes tried: {}.", size_ranges(tried)),
        };
        format!(
            "{} in {:.1} s, with a horizon of {}.{ranges}{tried} Meters: {}.",
            count(coverage.cases, "case"),
            coverage.seconds,
            count(coverage.horizon, "lap"),
            coverage.meters.iter().map(resource_name).collect::<Vec<_>>().join(", "),
        )
    }

    fn longest_run(&self) -> Plot {
        let caption = "Live bytes in the longest run that was cleared";
        Plot::new(caption, (LAPS, Unit::Bytes), &points(&self.report.coverage.curve))
    }

    fn soak_plots(&self, samples: &[Sample]) -> [Plot; 2] {
        let plot = |caption, measure: fn(&Sample) -> i64| {
            let points: Vec<_> =
                samples.iter().map(|at| (at.seconds, measure(at) as f64)).collect();
            Plot::new(caption, (Unit::Seconds, Unit::Bytes), &points)
        };
        [plot("Live bytes", |at| at.live_bytes), plot("Resident memory", |at| at.resident_bytes)]
    }

    /// Each operation's name, and its calls, successes and longest run.
    fn operations(&self) -> Vec<(String, [String; 3])> {
        let rows = self.report.coverage.operations.iter().map(|it| {
            let figures = [it.calls, it.successes, it.longest_run.into()];
            let mark = if it.may_fail { " (error path)" } else { "" };
            (format!("{}{mark}", it.name), figures.map(|figure| number(figure as f64)))
        });
        rows.collect()
    }
}

#[derive(Template)]
#[template(path = "finding.html")]
struct Found<'a> {
    anchor: String,
    standing: Standing,
    finding: &'a Finding,
    replay: Option<String>,
}

impl Found<'_> {
    fn stack(&self) -> Stack<'_> {
        Stack::new(self.finding.stack(), FRAMES_SHOWN)
    }

    fn curve(&self, growth: &Accumulation) -> Plot {
        let (caption, unit) = match growth.resource.wording() {
            Some(it) if it.unit.is_none() => ("Live bytes of this finding".into(), Unit::Bytes),
            Some(it) => (format!("Live {}", it.label), Unit::Named(it.label)),
            None => ("The gauge".into(), Unit::Named(growth.resource.name())),
        };
        let Some(sighting) = &growth.sighting else {
            return Plot::new(&caption, (LAPS, unit), &points(&growth.curve));
        };
        let in_seconds =
            |(lap, amount)| (sighting.from_second + lap / growth.laps_per_second(), amount);
        let points: Vec<_> = points(&growth.curve).into_iter().map(in_seconds).collect();
        Plot::new(&caption, (Unit::Seconds, unit), &points)
    }

    /// The root, and then each block on the way from it.
    fn holders(&self, growth: &Accumulation) -> Vec<String> {
        let link = |link: &Link| {
            let frame =
                link.frame.as_ref().map(|it| format!("{} ({})", stack_text::name(it), it.place()));
            let unknown = if growth.sighting.is_some() { "the program" } else { "no operation" };
            let by = frame.or(link.operation.clone()).unwrap_or_else(|| unknown.into());
            format!("through {} allocated by {by}", bytes(link.bytes as f64))
        };
        let root = match growth.reachability {
            Reachability::Lost => Some("nothing: these blocks are lost".to_owned()),
            _ => {
                growth.holder.as_ref().map(|it| it.expression.as_ref().unwrap_or(&it.root).clone())
            }
        };
        root.into_iter().chain(growth.holder.iter().flat_map(|it| &it.path).map(link)).collect()
    }
}
