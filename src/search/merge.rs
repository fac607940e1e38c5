//! Makes one finding of a fault that was reached by several loops.

use std::cell::OnceCell;
use std::time::Duration;

use super::findings::Found;
use super::{Coverage, Lab};
use crate::identity::{is_plainer_route, is_same_fault, is_tidy_caller};
use crate::meter::{Detail, Stacks};
use crate::readings::Site;
use crate::report::{Frame, Kind, Route};
use crate::subject::Leg;

/// Taking a stack for every block of a trace that is dearer than this would take too long.
const DEAREST: Duration = Duration::from_secs(1);

/// Of the routes to one fault, the plainest becomes the finding, and lists the others.
pub(super) fn merge_routes(lab: &Lab<'_>, coverage: &Coverage<'_>, all: Vec<Found>) -> Vec<Found> {
    let leaking: Vec<Vec<Frame>> =
        all.iter().filter_map(Found::place).map(|it| it.stack.clone()).collect();
    let tidy = [OnceCell::new(), OnceCell::new()];
    let mut kept: Vec<Found> = Vec::new();
    for mut found in all {
        let is_growth = found.finding.kind == Kind::Growth;
        let serves_tidy_callers = |shared: &[Frame]| {
            let sites: &Vec<Site> =
                tidy[usize::from(is_growth)].get_or_init(|| tidy_sites(lab, coverage, is_growth));
            let mut symbols = lab.symbols();
            sites.iter().any(|site| {
                symbols.innermost(&site.stack).is_some_and(|frame| frame.is_same_place(&shared[0]))
                    && is_tidy_caller(&symbols.stack(&site.stack), shared, &leaking)
            })
        };
        let same = kept.iter_mut().find(|other| {
            let (Some(a), Some(b)) = (other.place(), found.place()) else { return false };
            other.finding.is_allowed() == found.finding.is_allowed()
                && is_same_fault(a, b, serves_tidy_callers)
        });
        let Some(same) = same else {
            kept.push(found);
            continue;
        };
        let is_better = match (found.is_suspect, same.is_suspect) {
            (true, false) | (false, true) => same.is_suspect,
            _ => is_plainer_route(lab.schema, &found.trace, &same.trace),
        };
        if is_better {
            std::mem::swap(same, &mut found);
        }
        let (Some(growth), Some(other)) = (&mut same.finding.growth, found.finding.growth) else {
            continue;
        };
        let route = Route {
            operation: other.head.operation,
            trace: found.finding.trace,
            per_lap: other.per_lap,
        };
        for route in [route].into_iter().chain(other.routes) {
            let is_new = |name: &String| {
                growth.head.operation.as_ref() != Some(name) && !growth.other_routes.contains(name)
            };
            growth.other_routes.extend(route.operation.clone().filter(is_new));
            if route.trace != same.finding.trace
                && growth.routes.iter().all(|it| it.trace != route.trace)
            {
                growth.routes.push(route);
            }
        }
    }
    kept
}

/// The sites that free all they allocate, over one whole lifetime of each operation. Growth
/// is freed with its owner too, so beside that a site must do so while its handles are kept.
fn tidy_sites(lab: &Lab<'_>, coverage: &Coverage<'_>, keeps_handles: bool) -> Vec<Site> {
    lab.announce("comparing findings");
    let (api, until, mut sites) = (lab.systematic(), lab.step_ends(0.8), Vec::new());
    for operation in api.recipes.callable() {
        let trace = if keeps_handles { api.constant(operation) } else { api.lifetime(operation) };
        if coverage.estimate(&trace, 1) > DEAREST || lab.timer.now() > until {
            continue;
        }
        let Ok(mut run) = lab.start(&trace, Detail { stacks: Stacks::Early, for_scan: false })
        else {
            break;
        };
        sites.extend(
            run.advance(Leg::to(1).until(until))
                .and_then(|()| run.tidy_sites())
                .unwrap_or_default(),
        );
    }
    sites.sort();
    sites.dedup();
    sites
}
