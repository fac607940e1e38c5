//! The order in which a model's input sizes are drawn.
//!
//! Growth for each new shape shows as well on small shapes as on large ones, and a large one can
//! cost a hundred times as much. So shapes come in *tiers*: the 8 smallest, then the rest of the 32
//! smallest, and so on. The longest axis grows first, and the others once it is at its end.
//!
//! Rising sizes would make an arena's high-water mark look like growth. So each tier starts with
//! its two largest shapes, and the rest are shuffled. The mark then moves once in a tier, and a tier
//! lasts for at least two windows, where steady growth must show in three in a row. The second
//! largest does the same for what is held of the last run, in the short windows of the first tier.

use crate::random::Random;
use crate::schema::SizeRange;

/// How many shapes there are up to the end of each tier. The last three windows before the default
/// horizon lie in one, so that a cache of the last few shapes is level there too.
fn tiers() -> impl Iterator<Item = usize> {
    [8, 32, 128].into_iter().chain(std::iter::successors(Some(512usize), |n| n.checked_mul(16)))
}

/// Once every shape has been drawn, these many of the smallest come again and again.
const REPEATED: usize = 32;

pub(super) struct Sizes<'a> {
    axes: Vec<(&'a str, SizeRange)>,
    random: Random,
    drawn: usize,
    /// What is left of the current tier, as steps from each axis's low end. The next is last.
    queue: Vec<Vec<usize>>,
}

impl<'a> Sizes<'a> {
    pub fn new(axes: Vec<(&'a str, SizeRange)>, random: Random) -> Self {
        Self { axes, random, drawn: 0, queue: Vec::new() }
    }

    /// They have all come before the first checkpoint's last window.
    pub fn keep_to_a_few(&mut self) {
        let sides = self.sides(4);
        for ((_, range), side) in self.axes.iter_mut().zip(sides) {
            (range.high, range.uncut) = (range.nth(side - 1), None);
        }
    }

    fn len(&self, axis: usize) -> usize {
        self.axes[axis].1.count()
    }

    /// The longest first, and of two that are as long, the inner one.
    fn by_length(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.axes.len()).collect();
        order.sort_by_key(|axis| std::cmp::Reverse((self.len(*axis), *axis)));
        order
    }

    pub fn longest_axis(&self) -> &'a str {
        self.axes[self.by_length()[0]].0
    }

    /// How many shapes there are.
    pub fn count(&self) -> usize {
        (0..self.axes.len()).fold(1, |count, axis| count.saturating_mul(self.len(axis)))
    }

    /// How many there would be, if no range had been cut short.
    pub fn count_uncut(&self) -> usize {
        self.axes.iter().fold(1, |count, (_, range)| count.saturating_mul(range.whole().count()))
    }

    pub fn has_run_out(&self) -> bool {
        self.drawn > self.count()
    }

    /// How many sizes each axis needs, for there to be at least this many shapes.
    fn sides(&self, mut shapes: usize) -> Vec<usize> {
        let mut sides = vec![1; self.axes.len()];
        for axis in self.by_length() {
            sides[axis] = self.len(axis).min(shapes);
            shapes = shapes.div_ceil(sides[axis]);
        }
        sides
    }

    /// The sides of the tier that draw number `draw` is in, from 1, and of the tier before it.
    fn tier_of(&self, draw: usize) -> (Vec<usize>, Vec<usize>) {
        let (mut sides, mut before) = (vec![0; self.axes.len()], Vec::new());
        for shapes in tiers() {
            before = std::mem::replace(&mut sides, self.sides(shapes));
            if sides.iter().product::<usize>() >= draw.min(self.count()) {
                break;
            }
        }
        (sides, before)
    }

    pub fn largest_in(&self, draws: u32) -> Vec<(&'a str, usize)> {
        let sides = self.tier_of(draws as usize).0.into_iter().filter(|_| draws > 0);
        self.axes
            .iter()
            .zip(sides)
            .map(|((name, range), side)| (*name, range.nth(side - 1)))
            .collect()
    }

    /// The size of each axis in the next shape.
    pub fn next(&mut self) -> Vec<usize> {
        self.drawn += 1;
        if self.queue.is_empty() {
            self.fill_queue();
        }
        let offsets = self.queue.pop().unwrap_or_default();
        self.axes.iter().zip(offsets).map(|((_, range), offset)| range.nth(offset)).collect()
    }

    fn fill_queue(&mut self) {
        let (sides, before) = match self.has_run_out() {
            true => (self.sides(REPEATED), vec![0; self.axes.len()]),
            false => self.tier_of(self.drawn),
        };
        let offsets = |mut index: usize| -> Vec<usize> {
            let digit = |side: &usize| {
                let offset = index % side;
                index /= side;
                offset
            };
            sides.iter().map(digit).collect()
        };
        let is_new = |shape: &Vec<usize>| shape.iter().zip(&before).any(|(at, side)| at >= side);
        self.queue = (0..sides.iter().product()).map(offsets).filter(is_new).collect();
        let rest = self.queue.len().saturating_sub(2);
        self.random.shuffle(&mut self.queue[..rest]);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::readings::{Level, Series};
    use crate::verdict::{Trend, trend};

    fn shapes(seed: u64, draws: usize) -> Vec<Vec<usize>> {
        let mut sizes = Sizes::new(
            vec![("batch", (1..=4).into()), ("length", (3..=300).into())],
            Random::new(seed),
        );
        (0..draws).map(|_| sizes.next()).collect()
    }

    #[test]
    fn every_shape_comes_once_and_the_cheap_ones_first() {
        let all = shapes(1, 4 * 298 + 500);
        assert_eq!(all[..4 * 298].iter().collect::<HashSet<_>>().len(), 4 * 298);
        assert_eq!((&all[0], &all[8], &all[128]), (&vec![1, 10], &vec![1, 34], &vec![2, 300]));
        let is_cheap = |shape: &Vec<usize>| shape[0] == 1 && shape[1] <= 34;
        assert!(all[..32].iter().chain(&all[4 * 298..]).all(is_cheap));
    }

    #[test]
    fn the_last_shape_is_never_steady() {
        for seed in 0..200 {
            let mut series = Series::default();
            for (lap, shape) in (1..).zip(shapes(seed, 256)) {
                series.set(lap, Level { amount: (shape[0] * shape[1]) as i64, blocks: 0 });
            }
            assert!((3..=8).all(|power| trend(&series, 1 << power) != Trend::Steady), "{seed}");
        }
    }

    #[test]
    fn a_high_water_mark_is_never_steady() {
        for seed in 0..20 {
            let (mut series, mut most) = (Series::default(), 0);
            for (lap, shape) in (1..).zip(shapes(seed, 2048)) {
                most = most.max(shape[0] * shape[1]);
                series.set(lap, Level { amount: most as i64, blocks: 0 });
            }
            assert!((3..=11).all(|power| trend(&series, 1 << power) != Trend::Steady));
        }
    }
}
