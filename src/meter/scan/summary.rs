//! Sums up a marked graph, site by site.

use std::collections::BTreeMap;

use super::Wanted;
use super::mark::{Graph, Held, Node};
use super::memory::{Memory, read_constant};
use super::roots::{RootKind, Roots};
use crate::meter::context::InMeter;
use crate::meter::cpython::{Objects, name_of_type};
use crate::meter::ledger::{describe_site, lock};
use crate::meter::sites::UNCOUNTED;
use crate::readings::{Path, Root, SiteScan};

const SIZES_SHOWN: usize = 4;
const SAMPLES: usize = 3;
const TYPES_SHOWN: usize = 16;
const LONGEST_PATH: usize = 64;

pub(super) fn summarise(
    meter: &InMeter,
    (graph, memory): (&Graph, &Memory),
    roots: &Roots,
    wanted: &Wanted,
) -> Vec<SiteScan> {
    let (all, places) = (&*graph.nodes, places(graph, wanted));
    let mut by_site = vec![Vec::new(); wanted.sites.len()];
    for (index, node) in all.iter().enumerate() {
        if wanted.has(&node.block) {
            by_site[node.block.site as usize].push(index);
        }
    }
    let mut samples: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    let summarise_site = |(site, blocks): (u32, Vec<usize>)| {
        let mut scan = SiteScan { site, ..SiteScan::default() };
        let (mut owners, mut sizes, mut nearest) = (Tally::new(), Tally::new(), None);
        let mut types = Tally::new();
        for &index in &blocks {
            all[index].object.iter().for_each(|object| types.add(object.of_type));
            count(&mut scan, &all[index]);
            sizes.add(all[index].block.size as u64);
            let top = places[index].outermost.unwrap_or(index as u32) as usize;
            owners.add(all[top].block.site);
            if all[top].reachable && nearest.is_none_or(|(depth, _)| places[top].depth < depth) {
                nearest = Some((places[top].depth, top));
            }
        }
        (scan.direct, scan.indirect) = lost_bytes(blocks.iter().map(|index| &all[*index]));
        scan.owner = likeliest_owner(meter, &owners.commonest_first());
        scan.sizes = sizes.commonest_first().iter().take(SIZES_SHOWN).map(|it| it.0).collect();
        let named = |(of_type, count)| (name_of_type(of_type, &read_constant), count as u64);
        scan.objects = types.commonest_first().into_iter().take(TYPES_SHOWN).map(named).collect();
        if let Some(example) = graph.examples[site as usize] {
            scan.first_bytes = example.bytes[..example.len].to_vec();
        }
        if !scan.is_lost() {
            samples.entry(scan.owner).or_default().extend(some_objects(all, &blocks));
            scan.path = nearest.map(|(_, top)| path_to(meter, (graph, memory), roots, top));
        }
        scan
    };
    let sites = (0..).zip(by_site).filter(|(_, blocks)| !blocks.is_empty());
    let mut scans: Vec<SiteScan> = sites.map(summarise_site).collect();
    for SiteScan { site, path, .. } in &mut scans {
        if let (Some(path), Some(samples)) = (path, samples.remove(site)) {
            path.samples = samples;
        }
    }
    scans
}

/// The commonest of the sites. In a watched program most blocks may have no stack, and then the few
/// of that site's that have one say more.
fn likeliest_owner(meter: &InMeter, commonest_first: &[(u32, usize)]) -> u32 {
    let (commonest, ledger) = (commonest_first[0].0, lock(meter));
    let mut sites = commonest_first.iter().map(|(site, _)| *site);
    sites.find(|site| ledger.sites.get(*site).origin.sampled_from == commonest).unwrap_or(commonest)
}

/// The addresses of a few Python objects among these blocks, from laps far apart. The last lap is
/// left out, since what it has made may be held only until the next.
fn some_objects(all: &[Node], blocks: &[usize]) -> Vec<usize> {
    let nodes = blocks.iter().map(|index| &all[*index]).filter(|node| node.reachable);
    let address = |node: &Node| node.object.map(|_| (node.block.lap, node.own_address()));
    let mut objects: Vec<(u32, usize)> = nodes.filter_map(address).collect();
    objects.sort_unstable();
    objects.dedup_by_key(|(lap, _)| *lap);
    objects.pop();
    objects.iter().step_by(objects.len().div_ceil(SAMPLES).max(1)).map(|it| it.1).collect()
}

fn count(scan: &mut SiteScan, node: &Node) {
    *(if node.reachable { &mut scan.reachable_blocks } else { &mut scan.lost_blocks }) += 1;
    scan.in_cycle |= node.in_cycle && node.held == Held::Not;
}

/// The bytes lost directly and indirectly. Where most laps lose the same, it is what one of those
/// loses, so that a lap which a stale word points into does not skew the proportion.
fn lost_bytes<'a>(nodes: impl Iterator<Item = &'a Node>) -> (u64, u64) {
    let mut laps: Vec<Option<(u64, u64)>> = Vec::new();
    for node in nodes.filter(|node| !node.reachable) {
        let lap = node.block.lap as usize;
        if laps.len() <= lap {
            laps.resize(lap + 1, None);
        }
        let (direct, indirect) = laps[lap].get_or_insert_default();
        *(if matches!(node.held, Held::Not) { direct } else { indirect }) += node.block.size as u64;
    }
    let (mut amounts, mut count, mut total) = (Tally::new(), 0, (0, 0));
    for lost in laps.into_iter().flatten() {
        amounts.add(lost);
        (count, total) = (count + 1, (total.0 + lost.0, total.1 + lost.1));
    }
    match amounts.commonest_first().first() {
        Some(&(usual, laps)) if laps * 2 > count => usual,
        _ => total,
    }
}

/// How often each value occurs.
struct Tally<T> {
    counts: BTreeMap<T, usize>,
    /// PERF: most values are the same as the one before, and need no lookup.
    run: Option<(T, usize)>,
}

impl<T: Ord + Copy> Tally<T> {
    fn new() -> Self {
        Self { counts: BTreeMap::new(), run: None }
    }

    fn add(&mut self, value: T) {
        match &mut self.run {
            Some((last, count)) if *last == value => *count += 1,
            _ => {
                self.end_run();
                self.run = Some((value, 1));
            }
        }
    }

    fn end_run(&mut self) {
        if let Some((value, count)) = self.run.take() {
            *self.counts.entry(value).or_default() += count;
        }
    }

    fn commonest_first(mut self) -> Vec<(T, usize)> {
        self.end_run();
        let mut counts: Vec<(T, usize)> = self.counts.into_iter().collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts
    }
}

/// A block, the one that holds it, and so on up.
fn way_up(graph: &Graph, from: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(from), |index| match graph.nodes[*index].held {
        Held::ByBlock(holder) => Some(holder as usize),
        _ => None,
    })
}

/// Where a block is on the way from its root.
#[derive(Clone, Copy, Default)]
struct Place {
    /// How many blocks that way has, with this one. It is 0 until it is known.
    depth: u32,
    /// The first of them that belongs to a wanted site.
    outermost: Option<u32>,
}

fn places(graph: &Graph, wanted: &Wanted) -> Vec<Place> {
    let nodes = &*graph.nodes;
    let (mut all, mut unknown) = (vec![Place::default(); nodes.len()], Vec::new());
    let places = &mut *all;
    for from in 0..nodes.len() {
        let mut index = from;
        let mut place = loop {
            if places[index].depth > 0 {
                break places[index];
            }
            unknown.push(index);
            let Held::ByBlock(holder) = nodes[index].held else { break Place::default() };
            index = holder as usize;
        };
        while let Some(index) = unknown.pop() {
            place.depth += 1;
            if place.outermost.is_none() && wanted.may_own(&nodes[index].block) {
                place.outermost = Some(index as u32);
            }
            places[index] = place;
        }
    }
    all
}

fn path_to(
    meter: &InMeter,
    (graph, memory): (&Graph, &Memory),
    roots: &Roots,
    target: usize,
) -> Path {
    let mut way: Vec<usize> = way_up(graph, target).collect();
    way.reverse();
    let root = match graph.nodes[way[0]].held {
        Held::ByRoot { range, address } => match roots.ranges[range as usize].kind {
            RootKind::Handle(id) => Root::Handle(id),
            RootKind::Static | RootKind::Libc => {
                let modules = &lock(meter).modules;
                let (module, offset) = modules.place(address, modules.len());
                Root::Static { module: module.unwrap_or_default(), offset }
            }
            RootKind::ThreadLocal => Root::ThreadLocal,
            RootKind::Thread => Root::Thread,
            RootKind::Stack => Root::Stack,
        },
        _ => Root::Other,
    };
    let objects = objects_on(&way, graph, memory);
    way.pop();
    // A handle's first block is only the box that the harness keeps it in.
    let hidden = usize::from(matches!(root, Root::Handle(_)));
    // Of a way through Python's objects, only the end is of use.
    let first = objects.first().map_or(hidden, |(position, _)| *position.max(&hidden));
    let objects =
        objects.into_iter().map(|(position, id)| ((position + 1).saturating_sub(first), id));
    let shown = way.iter().skip(first).take(LONGEST_PATH);
    let through = shown.map(|index| {
        let block = graph.nodes[*index].block;
        (block.size as u64, (block.site != UNCOUNTED).then(|| describe_site(block.site)))
    });
    let holder = way.last().map(|index| *index as u32);
    let (through, objects) = (through.collect(), objects.collect());
    Path { through, root, holder, objects, samples: Vec::new(), named: None }
}

/// The position and the address of each Python object at the end of a way. An object from before
/// the run may have been reached by the collector's links, so what lies above one is left out.
fn objects_on(way: &[usize], graph: &Graph, memory: &Memory) -> Vec<(usize, usize)> {
    let (Some(mut objects), mut found) = (Objects::new(), Vec::new()) else { return Vec::new() };
    for (position, index) in way.iter().enumerate().rev().take(LONGEST_PATH) {
        let Node { start, block, object, .. } = graph.nodes[*index];
        let is_older = block.site == UNCOUNTED;
        let older =
            || objects.in_block(start..start + block.size, &|at| memory.word_if_still_there(at));
        if let Some(object) = object.or_else(|| is_older.then(older)?) {
            found.insert(0, (position, start + object.offset as usize));
            if is_older {
                break;
            }
        }
    }
    found
}
