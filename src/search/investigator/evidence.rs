//! What a close run saw, and the scans and the teardown that gather it.

use std::collections::BTreeMap;

use super::explain;
use super::rising::Rising;
use super::scout::Followed;
use crate::explain::groups;
use crate::identity::{Group, Known, Leak};
use crate::readings::{
    ClockStep, Limit, Path, Readings, Reservation, Reserver, Resource, Site, SiteScan, Span,
};
use crate::search::clock::SubjectsClock;
use crate::search::{Findings, Lab};
use crate::subject::{Halt, Run};
use crate::trace::{Trace, handle_names};
use crate::verdict::{Decision, Fate, outlives_teardown, replaces_older_blocks};

/// What a scan found at each site.
pub(super) type Scans = BTreeMap<u32, SiteScan>;

#[derive(Clone)]
pub(super) struct Evidence {
    pub readings: Readings,
    /// The lap at which it was judged.
    pub laps: u32,
    /// All that grows and is not known yet, largest first.
    pub groups: Vec<Group>,
    pub scans: Scans,
    /// For each counted resource that grows, what its newest items are.
    pub examples: BTreeMap<Resource, Vec<String>>,
    /// If resident memory grows, where it does, and the way to that from a root.
    pub reservation: Option<(Reservation, Option<Path>)>,
    /// How much further a scout saw it grow, if one did.
    pub followed: Option<Followed>,
    pub limit: Option<Limit>,
    /// The memory that the run could gain.
    pub room: u64,
    /// Whether it was not followed far enough to be a finding.
    pub is_suspect: bool,
    /// Whether that was because a range of sizes had been cut short.
    pub ran_out_of_sizes: bool,
    /// Or because the machine is small.
    pub ran_out_of_memory: bool,
    pub clock_step: Option<ClockStep>,
    /// The sites that were rising before the clock was moved.
    pub rose_unaided: Vec<u32>,
    /// The time that passed for the subject, if it reads a clock.
    pub time_seen: Option<Span>,
}

impl Evidence {
    pub fn leak(&self, lab: &Lab<'_>, group: &Group) -> Leak {
        let is_subjects = |at: &_| lab.symbols().innermost(std::slice::from_ref(at)).is_some();
        let mut leak = Leak::of(group, (&self.readings, self.laps), is_subjects);
        leak.clock_step = self
            .clock_step
            .filter(|_| !group.sites.iter().any(|id| self.rose_unaided.contains(id)));
        leak
    }

    /// The group that has one of the leak's roots, or else anything that grew with them.
    pub fn group_of(&self, leak: &Leak) -> Option<&Group> {
        let with = |test: &dyn Fn(&Site) -> bool| {
            self.groups
                .iter()
                .find(|group| group.sites.iter().any(|id| test(self.readings.site(*id))))
        };
        // Many buffers may grow in one place, so the leak's own operation comes first.
        with(&|site| leak.is_own_root(site))
            .or_else(|| with(&|site| leak.is_root(site)))
            .or_else(|| with(&|site| leak.covers(site)))
    }
}

/// Scans the memory sites that rise, for the blocks of the last window.
pub(super) fn scan(run: &mut Run<'_>, rising: &Rising) -> Result<Scans, Halt> {
    let sites: Vec<u32> = rising.all.iter().flat_map(|rise| rise.sites.clone()).collect();
    run.scan(&sites, rising.laps / 2 + 1)
}

fn reservation(run: &mut Run<'_>) -> Result<Option<(Reservation, Option<Path>)>, Halt> {
    let Some(reservation) = run.fullest_reservation()? else { return Ok(None) };
    let path = match reservation.by {
        Reserver::Site(id, _) => run.scan(&[id], 0)?.remove(&id).and_then(|scan| scan.path),
        _ => None,
    };
    Ok(Some((reservation, path)))
}

/// Tells the growth that one run is about from what is known already.
pub(super) struct Examiner<'a, 'b> {
    pub lab: &'a Lab<'a>,
    pub findings: &'b mut Findings,
    pub trace: &'b Trace,
    /// The leak that a last run is about. A first run is about anything that is not yet known.
    pub leak: Option<&'b Leak>,
}

impl Examiner<'_, '_> {
    /// The groups that grow, and that the run is about.
    pub fn own_groups(
        &mut self,
        readings: &Readings,
        rising: &Rising,
        scans: &Scans,
    ) -> Vec<Group> {
        let mut groups = self.groups(readings, rising, scans);
        groups.retain(|group| self.is_own(readings, group));
        groups
    }

    /// The groups that grow, without those that a known leak holds.
    fn groups(&mut self, readings: &Readings, rising: &Rising, scans: &Scans) -> Vec<Group> {
        let lab = self.lab;
        let is_allowed = |site: &Site, symbols: &mut _| explain::is_allowed(lab, symbols, site);
        let mut groups =
            groups(readings, rising.laps, &rising.all, scans, &mut lab.symbols(), is_allowed);
        let findings = &mut *self.findings;
        let is_open = |known: &Known, group: &Group| {
            let (is_unknown, mut roots) =
                (known.filter(readings), group.roots.iter().map(|id| readings.site(*id)));
            roots.any(|site| is_unknown(site) && !rising.bounded.contains(site))
        };
        groups.retain(|group| match self.leak {
            Some(leak) => leak.covers_part_of(group, readings) || is_open(findings.known(), group),
            None => !findings.absorb(readings, group) && is_open(findings.known(), group),
        });
        groups
    }

    fn is_own(&self, readings: &Readings, group: &Group) -> bool {
        self.leak.is_none_or(|leak| leak.covers_part_of(group, readings))
    }

    /// Tears the run down, and scans again. `None` if the decision then covers no growth that the
    /// run is about.
    pub fn gather(
        &mut self,
        (run, clock): (&mut Run<'_>, &SubjectsClock),
        (rising, mut scans): (&Rising, Scans),
        decision: Decision,
        limit: Option<Limit>,
    ) -> Result<Option<Evidence>, Halt> {
        let (laps, before) = (rising.laps, self.groups(&run.readings, rising, &scans));
        let lost: Vec<u32> =
            before.iter().filter(|it| it.is_lost).flat_map(|it| it.sites.clone()).collect();
        let mut examples = BTreeMap::new();
        for id in before.iter().flat_map(|group| &group.sites) {
            let resource = run.readings.site(*id).resource;
            if resource.has_examples() && !examples.contains_key(&resource) {
                examples.insert(resource, run.examples(resource)?);
            }
        }
        let is_resident = |it: &Group| run.readings.site(it.head).resource == Resource::Resident;
        let reservation = if before.iter().any(is_resident) { reservation(run)? } else { None };
        let time_seen = run.time_seen();
        let handles = BTreeMap::from_iter(handle_names(self.lab.schema, self.trace));
        run.name_holders(scans.values_mut(), handles.clone())?;
        run.teardown()?;
        // What outlives its handles is best described by what holds it then, if anything does.
        let outlives = |id: &u32| outlives_teardown(run.readings.series(*id), laps);
        let outliving: Vec<u32> = scans.keys().copied().filter(outlives).collect();
        if !outliving.is_empty() {
            scans.extend(scan(run, rising)?.into_iter().filter(|(id, _)| outliving.contains(id)));
        }

        let readings = &run.readings;
        let mut groups = self.groups(readings, rising, &scans);
        groups.retain(|group| {
            // The roots may be a few bytes that hold far more, so all of the group is weighed.
            let is_alike =
                |id: &u32| readings.site(*id).resource == readings.site(group.head).resource;
            let alike: Vec<u32> = group.sites.iter().copied().filter(is_alike).collect();
            decision.covers(Fate {
                was_lost: group.sites.iter().any(|site| lost.contains(site)),
                is_lost: group.is_lost,
                only_replaces: replaces_older_blocks(readings, &alike, laps),
            })
        });
        if !groups.iter().any(|group| self.is_own(readings, group)) {
            return Ok(None);
        }
        let is_head =
            |site: u32| outliving.contains(&site) && groups.iter().any(|it| it.head == site);
        run.name_holders(scans.values_mut().filter(|it| is_head(it.site)), handles)?;
        Ok(Some(Evidence {
            readings: run.readings.clone(),
            laps,
            groups,
            scans,
            examples,
            reservation,
            followed: None,
            limit,
            room: self.lab.room.get(),
            ran_out_of_memory: decision == Decision::SuspectMemory,
            is_suspect: decision.is_suspicion(),
            ran_out_of_sizes: decision == Decision::SuspectSizes,
            clock_step: clock.step(),
            rose_unaided: clock.rose_unaided().to_vec(),
            time_seen,
        }))
    }
}
