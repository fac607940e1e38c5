//! Sums up a marked graph, site by site.

use std::collections::BTreeMap;

use super::mark::{FIRST_BYTES, Graph, Held, Node};
use super::roots::{RootKind, Roots};
use crate::meter::context::InMeter;
use crate::meter::ledger::{describe_site, lock};
use crate::meter::sites::UNCOUNTED;
use crate::readings::{Path, Root, SiteScan};

const SIZES_SHOWN: usize = 4;
const LONGEST_PATH: usize = 64;

pub(super) fn summarise(
    meter: &InMeter,
    graph: &Graph,
    roots: &Roots,
    sites: &[u32],
    since: u32,
) -> Vec<SiteScan> {
    let outermost = outermost_blocks(graph, sites);
    let mut by_site: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        if node.block.lap >= since && sites.contains(&node.block.site) {
            by_site.entry(node.block.site).or_default().push(index);
        }
    }
    let summarise_site = |(site, blocks): (u32, Vec<usize>)| {
        let nodes = || blocks.iter().map(|index| &graph.nodes[*index]);
        let mut scan = SiteScan { site, ..SiteScan::default() };
        nodes().for_each(|node| count(&mut scan, node));
        (scan.direct, scan.indirect) = lost_bytes(nodes());
        let tops = || blocks.iter().filter_map(|index| outermost[*index]);
        scan.owner = commonest(tops().map(|top| graph.nodes[top].block.site))[0];
        scan.sizes = commonest(nodes().map(|node| node.block.size as u64));
        scan.sizes.truncate(SIZES_SHOWN);
        if let Some(node) = nodes().min_by_key(|node| node.block.lap)
            && let Some(bytes) = node.first_bytes
        {
            scan.first_bytes = bytes[..node.block.size.min(FIRST_BYTES)].to_vec();
        }
        if !scan.is_lost() {
            let reachable = tops().filter(|top| graph.nodes[*top].reachable);
            let nearest =
                reachable.min_by_key(|top| way_up(graph, *top).take(LONGEST_PATH).count());
            scan.path = nearest.map(|top| path_to(meter, graph, roots, top));
        }
        scan
    };
    by_site.into_iter().map(summarise_site).collect()
}

fn count(scan: &mut SiteScan, node: &Node) {
    *(if node.reachable { &mut scan.reachable_blocks } else { &mut scan.lost_blocks }) += 1;
    scan.in_cycle |= node.in_cycle && node.held == Held::Not;
}

/// The bytes lost directly and indirectly. Where most laps lose the same, it is what one of those
/// loses, so that a lap which a stale word points into does not skew the proportion.
fn lost_bytes<'a>(nodes: impl Iterator<Item = &'a Node>) -> (u64, u64) {
    let mut laps: BTreeMap<u32, (u64, u64)> = BTreeMap::new();
    for node in nodes.filter(|node| !node.reachable) {
        let (direct, indirect) = laps.entry(node.block.lap).or_default();
        *(if node.held == Held::Not { direct } else { indirect }) += node.block.size as u64;
    }
    let is_usual =
        |lost: &(u64, u64)| laps.values().filter(|lap| *lap == lost).count() * 2 > laps.len();
    let total = || laps.values().fold((0, 0), |sum, lap| (sum.0 + lap.0, sum.1 + lap.1));
    commonest(laps.values().copied()).first().copied().filter(is_usual).unwrap_or_else(total)
}

/// Distinct values, the most frequent first.
fn commonest<T: Ord + Copy>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut counts: BTreeMap<T, usize> = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    let mut counts: Vec<(T, usize)> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.into_iter().map(|(value, _)| value).collect()
}

/// A block, the one that holds it, and so on up.
fn way_up(graph: &Graph, from: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(from), |index| match graph.nodes[*index].held {
        Held::ByBlock(holder) => Some(holder as usize),
        _ => None,
    })
}

/// For each block, the one nearest the root on its way up that belongs to one of `sites`.
fn outermost_blocks(graph: &Graph, sites: &[u32]) -> Vec<Option<usize>> {
    let mut outermost = vec![None; graph.nodes.len()];
    let mut known = vec![false; graph.nodes.len()];
    for from in 0..graph.nodes.len() {
        let unknown: Vec<usize> = way_up(graph, from).take_while(|index| !known[*index]).collect();
        for index in unknown.into_iter().rev() {
            let above = way_up(graph, index).nth(1).and_then(|holder| outermost[holder]);
            outermost[index] =
                above.or(sites.contains(&graph.nodes[index].block.site).then_some(index));
            known[index] = true;
        }
    }
    outermost
}

fn path_to(meter: &InMeter, graph: &Graph, roots: &Roots, target: usize) -> Path {
    let mut way: Vec<usize> = way_up(graph, target).collect();
    way.reverse();
    let root = match graph.nodes[way[0]].held {
        Held::ByRoot { range, address } => match roots.ranges[range as usize].kind {
            RootKind::Handle(id) => Root::Handle(id),
            RootKind::Static | RootKind::Libc => {
                let modules = &lock(meter).modules;
                Root::Static(modules.locate(address, modules.len()))
            }
            RootKind::ThreadLocal => Root::ThreadLocal,
            RootKind::Thread => Root::Thread,
            RootKind::Stack => Root::Stack,
        },
        _ => Root::Other,
    };
    way.pop();
    // A handle's first block is only the box that the harness keeps it in.
    let shown = way.iter().skip(matches!(root, Root::Handle(_)).into()).take(LONGEST_PATH);
    let through = shown.map(|index| {
        let block = graph.nodes[*index].block;
        (block.size as u64, (block.site != UNCOUNTED).then(|| describe_site(block.site)))
    });
    Path { through: through.collect(), root, holder: way.last().map(|index| *index as u32) }
}
