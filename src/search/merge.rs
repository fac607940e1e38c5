//! Makes one finding of a fault that was reached by several routes.

use std::cell::OnceCell;

use super::{Found, Identity, Search};
use crate::explain::{Place, is_same_fault};
use crate::meter::{Detail, Stacks};
use crate::readings::Site;
use crate::report::{Frame, Kind};

fn place(found: &Found) -> Option<&Place> {
    match &found.identity {
        Identity::Growth(place, _) => Some(place),
        Identity::Fault(_) => None,
    }
}

fn begins_with(stack: &[Frame], start: &[Frame]) -> bool {
    stack.len() >= start.len() && stack.iter().zip(start).all(|(a, b)| a.is_same_place(b))
}

impl Search<'_> {
    /// Of the routes to one fault, the shortest trace is kept, and the others are named.
    pub(super) fn merge_routes(&mut self, all: Vec<Found>) -> Vec<Found> {
        let leaking: Vec<Vec<Frame>> =
            all.iter().filter_map(place).map(|p| p.stack.clone()).collect();
        let tidy_sites = [OnceCell::new(), OnceCell::new()];
        let mut kept: Vec<Found> = Vec::new();
        for mut found in all {
            let same = kept.iter_mut().find(|other| {
                let (Some(a), Some(b)) = (place(other), place(&found)) else { return false };
                other.finding.is_allowed() == found.finding.is_allowed()
                    && is_same_fault(a, b, |shared| {
                        let is_growth = found.finding.kind == Kind::Growth;
                        let sites: &Vec<Site> = tidy_sites[usize::from(is_growth)]
                            .get_or_init(|| self.tidy_sites(is_growth));
                        sites.iter().any(|site| self.is_tidy_caller(site, shared, &leaking))
                    })
            });
            let Some(same) = same else {
                kept.push(found);
                continue;
            };
            // Of equally short ones, the operation that was declared first is the plainest.
            let rank =
                |it: &Found| (it.finding.calls, it.trace.calls().last().map(|c| c.operation));
            if rank(&found) < rank(same) {
                std::mem::swap(same, &mut found);
            }
            if let (Some(growth), Some(other)) = (&mut same.finding.growth, found.finding.growth) {
                for route in other.head.operation.into_iter().chain(other.other_routes) {
                    if growth.head.operation.as_ref() != Some(&route)
                        && !growth.other_routes.contains(&route)
                    {
                        growth.other_routes.push(route);
                    }
                }
            }
        }
        kept
    }

    fn is_tidy_caller(&mut self, site: &Site, shared: &[Frame], leaking: &[Vec<Frame>]) -> bool {
        self.symbols.innermost(&site.stack).is_some_and(|frame| frame.is_same_place(&shared[0]))
            && {
                let stack = self.symbols.stack(&site.stack);
                begins_with(&stack, shared) && !leaking.iter().any(|leak| begins_with(&stack, leak))
            }
    }

    /// The sites that free all they allocate, over one whole lifetime of each operation. Growth
    /// is freed with its owner too, so beside that a site must do so while its handles are kept.
    fn tidy_sites(&mut self, keeps_handles: bool) -> Vec<Site> {
        self.announce("comparing findings");
        let (deadline, mut sites) = (self.clock.shrink_deadline(), Vec::new());
        for operation in self.systematic.recipes.callable() {
            let trace = match keeps_handles {
                true => self.systematic.constant(operation),
                false => self.systematic.lifetime(operation),
            };
            let Ok(mut run) = self.start(&trace, Detail { stacks: Stacks::Early, for_scan: false })
            else {
                break;
            };
            sites.extend(
                run.advance(1, false, deadline).and_then(|()| run.tidy_sites()).unwrap_or_default(),
            );
            self.end(&mut run);
        }
        sites.sort();
        sites.dedup();
        sites
    }
}
