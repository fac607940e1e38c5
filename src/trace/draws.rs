//! The values of `any`, lap by lap.
//!
//! They avoid repeats while they can, and come in shuffled order: a rising size would make every
//! high-water mark look like growth.

use std::collections::HashSet;
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use proptest::test_runner::TestRunner;

use super::sizes::Sizes;
use super::{Input, Step, Trace};
use crate::random::Random;
use crate::schema::{Domain, Schema};

/// How often a wide domain is asked for a value that it has not yet given.
const TRIES: usize = 32;

/// Beyond this many values of a wide domain, the earlier ones may come again.
const MOST_REMEMBERED: usize = 1 << 18;

/// Listing a domain takes many draws, which a short run can do without.
const LAPS_BEFORE_LISTING: u32 = 16;

#[derive(Clone)]
struct Stream<'a> {
    argument: &'a str,
    domain: &'a Domain,
    random: Random,
    runner: TestRunner,
    seen: HashSet<u64>,
    /// What is left of the current round through a listed domain.
    round: Vec<&'a str>,
    repeats: u32,
    drawn: u32,
    /// How often a wide domain gave a value that it had given before, and was asked again.
    retries: u32,
}

fn hash(value: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Stream<'_> {
    fn write_next(&mut self, text: &mut String) {
        self.drawn += 1;
        let listed = (self.drawn > LAPS_BEFORE_LISTING).then(|| self.domain.listed()).flatten();
        let Some(listed) = listed else {
            if self.seen.len() == MOST_REMEMBERED {
                self.seen.clear();
            }
            let mut values = (0..TRIES).map(|_| self.domain.draw(&mut self.runner));
            let unseen = values.find(|value| {
                let is_new = self.seen.insert(hash(value));
                self.retries += u32::from(!is_new);
                is_new
            });
            self.repeats += u32::from(unseen.is_none());
            text.push_str(&unseen.unwrap_or_else(|| self.domain.draw(&mut self.runner)));
            return;
        };
        if self.drawn == LAPS_BEFORE_LISTING + 1 {
            let all = listed.iter().map(String::as_str);
            self.round = all.filter(|value| !self.seen.contains(&hash(value))).collect();
        }
        if self.round.is_empty() {
            self.round = listed.iter().map(String::as_str).collect();
        }
        self.repeats = self.drawn.saturating_sub(listed.len() as u32);
        let chosen = self.random.below(self.round.len());
        text.push_str(self.round.swap_remove(chosen));
    }

    /// A few repeats do not count: they come by chance, long before a wide domain is used up, and
    /// are too few to put off a table's next doubling.
    fn stays_fresh_until(&self, lap: u32) -> bool {
        // PERF: a domain that has hardly given a value twice has several times as many.
        if self.domain.listed().is_none() && self.retries < self.drawn / 8 && lap / 2 <= self.drawn
        {
            return true;
        }
        let (mut ahead, mut text, few) = (self.clone(), String::new(), lap / 16);
        while ahead.drawn < lap && ahead.repeats <= few {
            text.clear();
            ahead.write_next(&mut text);
        }
        ahead.repeats <= few
    }
}

/// Where the values of one `any` come from, or those of all the axes in one call.
enum Source<'a> {
    One(Box<Stream<'a>>),
    Sizes(Sizes<'a>),
}

/// The sources of a trace's `any`, in the order of the trace.
pub(crate) struct Draws<'a>(Vec<Source<'a>>);

impl Trace {
    /// With each `any` replaced by the value that it has in this lap of a run with this seed.
    pub fn as_in_lap(&self, schema: &Schema, seed: u64, lap: u32) -> Self {
        let (mut draws, mut fixed) = (Draws::new(schema, self, seed), self.clone());
        let text = (0..lap).fold(String::new(), |_, _| draws.next_laps(1));
        let inputs = fixed.steps.iter_mut().flat_map(|step| match step {
            Step::Call(call) => &mut call.inputs[..],
            Step::Drop(_) => &mut [],
        });
        for (input, value) in inputs.filter(|input| **input == Input::Any).zip(text.lines()) {
            *input = Input::Value(value.to_owned());
        }
        fixed
    }
}

impl<'a> Draws<'a> {
    pub fn new(schema: &'a Schema, trace: &Trace, seed: u64) -> Self {
        let mut sources = Vec::new();
        for call in trace.lap_calls() {
            let arguments = schema.operations[call.operation].values();
            let varied: Vec<_> =
                arguments.filter(|(at, ..)| call.inputs[*at] == Input::Any).collect();
            let sizes = varied.iter().map(|(_, name, domain)| Some((*name, domain.sizes()?)));
            if let Some(axes) = sizes.collect::<Option<Vec<_>>>().filter(|axes| !axes.is_empty()) {
                // A number that is no length makes no new shape, so it must not take the turn of one.
                for alike in axes.chunk_by(|a, b| a.1.is_axis && b.1.is_axis) {
                    let random = Random::branch(seed, sources.len() as u64);
                    let mut sizes = Sizes::new(alike.to_vec(), random);
                    if trace.has_few_shapes && alike[0].1.is_axis {
                        sizes.keep_to_a_few();
                    }
                    sources.push(Source::Sizes(sizes));
                }
                continue;
            }
            for (_, argument, domain) in varied {
                let mut random = Random::branch(seed, sources.len() as u64);
                sources.push(Source::One(Box::new(Stream {
                    argument,
                    domain,
                    runner: random.runner(),
                    random,
                    seen: HashSet::new(),
                    round: Vec::new(),
                    repeats: 0,
                    drawn: 0,
                    retries: 0,
                })));
            }
        }
        Self(sources)
    }

    /// The values for the next `laps`, one to a line.
    pub fn next_laps(&mut self, laps: u32) -> String {
        let mut text = String::new();
        for _ in 0..laps {
            for source in &mut self.0 {
                match source {
                    Source::One(stream) => {
                        stream.write_next(&mut text);
                        text.push('\n');
                    }
                    Source::Sizes(sizes) => {
                        sizes.next().iter().for_each(|size| _ = writeln!(text, "{size}"));
                    }
                }
            }
        }
        text
    }

    /// How many different laps there can be, if the trace has `any` and they can be counted.
    pub fn combinations(&self) -> Option<u64> {
        let count = |source: &Source<'_>| match source {
            Source::One(stream) => stream.domain.listed().map(<[String]>::len),
            Source::Sizes(sizes) => Some(sizes.count_uncut()),
        };
        let product = self.0.iter().try_fold(1u64, |all, it| all.checked_mul(count(it)? as u64));
        product.filter(|_| !self.0.is_empty())
    }

    /// Whether the trace has `any`, and each would be out of new values by this lap.
    pub fn run_out_by(&self, lap: u32) -> bool {
        let stays_fresh = |source: &Source<'_>| match source {
            Source::One(stream) => stream.stays_fresh_until(lap),
            Source::Sizes(sizes) => sizes.count() >= (lap - lap / 16) as usize,
        };
        !self.0.is_empty() && !self.0.iter().any(stays_fresh)
    }

    /// Whether some sizes will have run out by this lap, only because their range was cut short.
    pub fn are_cut_short_by(&self, lap: u32) -> bool {
        let is_cut = |sizes: &Sizes<'_>| sizes.count() < sizes.count_uncut().min(lap as usize);
        self.0.iter().any(|source| matches!(source, Source::Sizes(sizes) if is_cut(sizes)))
    }

    /// The argument that ran out of new values closest to `lap`, if one did so near it, and its
    /// number of values.
    pub fn ran_out_near(&self, lap: u32) -> Option<(&'a str, usize)> {
        let spent = self.0.iter().filter_map(|source| match source {
            Source::One(stream) if stream.repeats == 0 => None,
            Source::One(stream) => Some((stream.argument, stream.domain.listed()?.len())),
            Source::Sizes(sizes) => {
                sizes.has_run_out().then(|| (sizes.longest_axis(), sizes.count()))
            }
        });
        let lap = lap as usize;
        spent
            .filter(|(_, size)| (size / 2..=size + 1).contains(&lap))
            .min_by_key(|(_, size)| size.abs_diff(lap))
    }

    /// For each size that varies, its name and the greatest value that it had in the first `laps`.
    pub fn largest_sizes(&self, laps: u32) -> impl Iterator<Item = (&'a str, usize)> {
        self.0.iter().flat_map(move |source| match source {
            Source::One(_) => Vec::new(),
            Source::Sizes(sizes) => sizes.largest_in(laps),
        })
    }
}
