//! The values of `any`, lap by lap.
//!
//! They avoid repeats while they can, and come in shuffled order: a rising size would make every
//! high-water mark look like growth.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use proptest::test_runner::TestRunner;

use super::{Input, Step, Trace};
use crate::random::Random;
use crate::schema::{Domain, Schema};

/// How often a wide domain is asked for a value that it has not yet given.
const TRIES: usize = 32;

/// Beyond this many values of a wide domain, the earlier ones may come again.
const MOST_REMEMBERED: usize = 1 << 17;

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
            let unseen = values.find(|value| self.seen.insert(hash(value)));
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
        let (mut ahead, mut text, few) = (self.clone(), String::new(), lap / 16);
        while ahead.drawn < lap && ahead.repeats <= few {
            text.clear();
            ahead.write_next(&mut text);
        }
        ahead.repeats <= few
    }
}

/// One stream for each `any` in a trace, in the order of the trace.
pub(crate) struct Draws<'a>(Vec<Stream<'a>>);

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
        let mut streams = Vec::new();
        for call in trace.lap_calls() {
            for (position, argument, domain) in schema.operations[call.operation].values() {
                if call.inputs[position] == Input::Any {
                    let mut random = Random::branch(seed, streams.len() as u64);
                    let runner = random.runner();
                    let (seen, round) = (HashSet::new(), Vec::new());
                    let (repeats, drawn) = (0, 0);
                    streams.push(Stream {
                        argument,
                        domain,
                        random,
                        runner,
                        seen,
                        round,
                        repeats,
                        drawn,
                    });
                }
            }
        }
        Self(streams)
    }

    /// The values for the next `laps`, one to a line.
    pub fn next_laps(&mut self, laps: u32) -> String {
        let mut text = String::new();
        for _ in 0..laps {
            for stream in &mut self.0 {
                stream.write_next(&mut text);
                text.push('\n');
            }
        }
        text
    }

    /// Whether the trace has `any`, and each would be out of new values by this lap.
    pub fn run_out_by(&self, lap: u32) -> bool {
        !self.0.is_empty() && !self.0.iter().any(|stream| stream.stays_fresh_until(lap))
    }

    /// The argument that ran out of new values closest to `lap`, if one did so near it, and its
    /// number of values.
    pub fn ran_out_near(&self, lap: u32) -> Option<(&'a str, usize)> {
        let spent = self.0.iter().filter(|stream| stream.repeats > 0);
        let sizes = spent.filter_map(|s| Some((s.argument, s.domain.listed()?.len())));
        let lap = lap as usize;
        sizes
            .filter(|(_, size)| (size / 2..=size + 1).contains(&lap))
            .min_by_key(|s| s.1.abs_diff(lap))
    }
}
