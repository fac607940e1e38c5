//! Random traces, as a proptest strategy that yields only valid ones.

use proptest::collection::vec;
use proptest::prelude::{Just, Strategy, any, prop_oneof};

use super::build::{Builder, Choices};
use super::scope::Part;
use super::{HandleId, HangUp, Input, Recipes, Step, Trace};
use crate::random::Random;
use crate::schema::{Domain, Schema};

/// Each case enables a random subset of the operations. A fault that needs a few given calls, and
/// that another call undoes, is then far likelier than with all of them in play.
pub(crate) fn traces<'a>(
    schema: &'a Schema,
    recipes: &'a Recipes,
) -> impl Strategy<Value = Trace> + 'a {
    let setup = prop_oneof![Just(Vec::new()), vec(any::<u64>(), 1..=6)];
    let lap = prop_oneof![vec(any::<u64>(), 1..=4), vec(any::<u64>(), 4..=20)];
    (any::<u64>(), setup, lap, proptest::bool::weighted(0.1)).prop_map(
        move |(seed, setup, lap, new_thread)| {
            let mut choices = Chance::new(seed, schema, recipes, !setup.is_empty());
            let mut builder =
                Builder::new(schema, recipes, new_thread && !schema.stays_on_its_thread);
            for (part, seeds) in [(Part::Setup, setup), (Part::Lap, lap)] {
                seeds.into_iter().for_each(|seed| choices.add_step(&mut builder, part, seed));
            }
            builder.finish(&mut choices)
        },
    )
}

struct Chance {
    random: Random,
    enabled: Vec<usize>,
    /// Error paths are poor at making the handles that other calls need.
    reliable: Vec<usize>,
    has_setup: bool,
    /// Arguments with equal strategies get equal values from it, since sizes often must agree.
    sample: u64,
}

impl Chance {
    fn new(seed: u64, schema: &Schema, recipes: &Recipes, has_setup: bool) -> Self {
        let mut random = Random::new(seed);
        let mut enabled: Vec<usize> = recipes.callable().collect();
        random.shuffle(&mut enabled);
        let most = if random.percent(60) { enabled.len().min(6) } else { enabled.len() };
        enabled.truncate(1 + random.below(most.max(1)));
        let reliable =
            enabled.iter().copied().filter(|o| !schema.operations[*o].may_fail).collect();
        let sample = random.word() % Domain::SAMPLES;
        Self { random, enabled, reliable, has_setup, sample }
    }

    fn add_step(&mut self, builder: &mut Builder<'_>, part: Part, seed: u64) {
        self.random = Random::new(seed);
        if self.random.percent(15)
            && let Some(handle) = self.random.pick(&builder.droppable(part))
        {
            builder.push(part, Step::Drop(handle));
        } else if let Some(operation) = self.random.pick(&self.enabled) {
            builder.call(part, operation, &[], self);
        }
    }
}

impl Choices for Chance {
    fn reuse(&mut self, _: usize, candidates: &[HandleId]) -> Option<HandleId> {
        match self.random.below(10) {
            0 => None,
            1..5 => candidates.last().copied(),
            _ => self.random.pick(candidates),
        }
    }

    fn prefers_setup(&mut self, _: usize) -> bool {
        self.has_setup && self.random.percent(60)
    }

    fn creator(&mut self, creators: &[usize]) -> usize {
        let enabled: Vec<usize> =
            creators.iter().copied().filter(|creator| self.reliable.contains(creator)).collect();
        self.random.pick(&enabled).unwrap_or(creators[0])
    }

    fn hang_up(&mut self, schema: &Schema, operation: usize) -> Option<HangUp> {
        let is_due = schema.allows_a_hang_up(operation) && self.random.percent(15);
        is_due.then(|| self.random.pick(&HangUp::ALL)).flatten()
    }

    fn value(&mut self, domain: &Domain) -> Input {
        Input::Value(match self.random.below(10) {
            0..3 => return Input::Any,
            3..5 => domain.simplest().to_owned(),
            5..8 => domain.sample(self.sample),
            _ => domain.sample(self.random.word() % Domain::SAMPLES),
        })
    }
}
