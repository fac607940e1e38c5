//! The readings of a server's processes, as those of one subject.
//!
//! Workers that run the same code share the requests unevenly. So the sites that have one stack are
//! added up, in whichever process they are.

use std::collections::{BTreeMap, HashMap};

use super::agents::{AgentId, Agents};
use crate::agent::protocol::{Order, Reading};
use crate::program::obstacle;
use crate::readings::{
    Actor, Address, Change, Clues, Level, Named, Reservation, Reserver, Resource, Root, Site,
    SiteScan,
};

#[derive(Default)]
pub(super) struct Books {
    /// By a site's number in the run.
    totals: Vec<Level>,
    with_stacks: HashMap<Site, u32>,
    counted: HashMap<Resource, u32>,
    /// For each process, by its own number for a site: the run's number, and its share.
    shares: BTreeMap<AgentId, BTreeMap<u32, (u32, Level)>>,
    /// Which process the addresses of each scan were in.
    clues: Vec<(Clues, AgentId)>,
    /// What the search has not been told yet.
    pub new_sites: Vec<(u32, Site)>,
    pub changes: Vec<Change>,
}

/// An address calls its own process's executable by an empty name.
fn name_executable(module: &mut String, agents: &Agents, agent: AgentId) {
    if let Some(agent) = agents.all.get(&agent).filter(|_| module.is_empty()) {
        *module = agent.hello.executable.to_string_lossy().into_owned();
    }
}

pub(super) fn in_full(mut site: Site, agents: &Agents, agent: AgentId) -> Site {
    for address in &mut site.stack {
        if let Address::Native { module: Some(module), .. } = address {
            name_executable(module, agents, agent);
        }
    }
    site
}

impl Books {
    fn add_site(&mut self, site: Site) -> u32 {
        self.new_sites.push((self.totals.len() as u32, site));
        self.totals.push(Level::default());
        self.totals.len() as u32 - 1
    }

    fn number(&mut self, site: Site) -> u32 {
        if site.stack.is_empty() {
            return self.add_site(site);
        }
        self.with_stacks.get(&site).copied().unwrap_or_else(|| {
            let number = self.add_site(site.clone());
            *self.with_stacks.entry(site).or_insert(number)
        })
    }

    fn change(&mut self, site: u32, lap: u32, from: Level, to: Level) {
        let total = &mut self.totals[site as usize];
        total.amount += to.amount - from.amount;
        total.blocks += to.blocks - from.blocks;
        self.changes.push(Change { site, lap, amount: total.amount, blocks: total.blocks });
    }

    pub fn enter(&mut self, agents: &Agents, agent: AgentId, reading: &mut Reading, lap: u32) {
        let mut shares = self.shares.remove(&agent).unwrap_or_default();
        for (own, site) in reading.sites.drain(..) {
            shares.insert(own, (self.number(in_full(site, agents, agent)), Level::default()));
        }
        for Change { site, amount, blocks, .. } in reading.changes.drain(..) {
            let Some((number, share)) = shares.get_mut(&site) else { continue };
            let now = Level { amount, blocks };
            self.change(*number, lap, std::mem::replace(share, now), now);
        }
        self.shares.insert(agent, shares);
    }

    /// A process that has ended holds nothing any more.
    pub fn strike_the_departed(&mut self, agents: &Agents, lap: u32) {
        let gone = self.shares.extract_if(.., |agent, _| !agents.all.contains_key(agent));
        for (site, share) in Vec::from_iter(gone.flat_map(|(_, shares)| shares.into_values())) {
            self.change(site, lap, share, Level::default());
        }
    }

    /// For a resource that is only a number.
    pub fn count(&mut self, resource: Resource, amount: i64, lap: u32) {
        let before = self.counted.get(&resource).map(|site| self.totals[*site as usize]);
        let (before, now) = (before.unwrap_or_default(), Level { amount, blocks: 0 });
        if before != now {
            let site = Site { resource, actor: Actor::Background, early: false, stack: Vec::new() };
            let site = self.counted.get(&resource).copied().unwrap_or_else(|| self.add_site(site));
            self.counted.insert(resource, site);
            self.change(site, lap, before, now);
        }
    }

    /// Of a site that several processes have, the one with most of its blocks speaks for it.
    pub fn scan(
        &mut self,
        agents: &mut Agents,
        sites: &[u32],
        since: u32,
    ) -> Option<Vec<SiteScan>> {
        let blocks = |scan: &SiteScan| scan.lost_blocks + scan.reachable_blocks;
        let mut best = BTreeMap::<u32, SiteScan>::new();
        for (&agent, shares) in &self.shares {
            let own = shares.iter().filter(|(_, (number, _))| sites.contains(number));
            let own: Vec<u32> = own.map(|(own, _)| *own).collect();
            let Some(process) = agents.all.get(&agent).filter(|_| !own.is_empty()) else {
                continue;
            };
            obstacle::can_be_scanned(process.hello.executable.as_ref()).then_some(())?;
            let scans = agents.order_one(agent, &Order::Scan { sites: own, since });
            let scans: Vec<SiteScan> = scans.unwrap_or(Some(Vec::new()))?;
            for mut scan in scans {
                let number = |own: u32| shares.get(&own).map(|(number, _)| *number);
                let Some(site) = number(scan.site) else { continue };
                (scan.site, scan.owner) = (site, number(scan.owner).unwrap_or(site));
                if let Some(path) = &mut scan.path {
                    for site in path.through.iter_mut().map(|link| &mut link.1) {
                        *site = site.take().map(|site| in_full(site, agents, agent));
                    }
                    if let Root::Static { module, .. } = &mut path.root {
                        name_executable(module, agents, agent);
                    }
                    // Each process numbers its holders from the bottom.
                    path.holder = path.holder.map(|it| it ^ agent.reverse_bits());
                    self.clues.push((path.clues(), agent));
                }
                if best.get(&site).is_none_or(|other| blocks(other) < blocks(&scan)) {
                    best.insert(site, scan);
                }
            }
        }
        Some(best.into_values().collect())
    }

    pub fn name_holders(&self, agents: &mut Agents, clues: &[Clues]) -> Vec<Option<Named>> {
        let mut asked = BTreeMap::<AgentId, Vec<usize>>::new();
        for (position, clue) in clues.iter().enumerate() {
            if let Some((_, agent)) = self.clues.iter().rfind(|(known, _)| known == clue) {
                asked.entry(*agent).or_default().push(position);
            }
        }
        let mut names = vec![None; clues.len()];
        for (agent, positions) in asked {
            let order = Order::Holders(positions.iter().map(|at| clues[*at].clone()).collect());
            let answers: Vec<Option<Named>> = agents.order_one(agent, &order).unwrap_or_default();
            positions.into_iter().zip(answers).for_each(|(at, named)| names[at] = named);
        }
        names
    }

    /// The block or mapping whose pages are filling fastest in one process.
    pub fn reservation(&self, agents: &mut Agents, agent: AgentId) -> Option<Reservation> {
        let Reservation { bytes, by } =
            agents.order_one::<Option<_>>(agent, &Order::Reservation)??;
        let by = match by {
            Reserver::Site(own, site) => {
                Reserver::Site(self.shares.get(&agent)?.get(&own)?.0, in_full(site, agents, agent))
            }
            Reserver::Static { mut module, offset } => {
                name_executable(&mut module, agents, agent);
                Reserver::Static { module, offset }
            }
            Reserver::Older => Reserver::Older,
        };
        Some(Reservation { bytes, by })
    }
}
