//! Shrinking: small passes, looped until none gains anything. It knows only a predicate.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};

use super::{Call, HandleId, Input, Recipes, Step, Trace};
use crate::schema::{Domain, Param, Schema};

/// Passes that try every pair of steps wait until a trace is this short.
const SHORT: usize = 12;
/// How many constants are tried in place of an `any`, besides the extremes.
const CONSTANTS_TRIED: u64 = 12;
const MOST_VALUE_STEPS: usize = 256;

/// The smallest trace found for which `still_fails` holds. It is only given valid traces.
pub(crate) fn shrink(
    schema: &Schema,
    trace: Trace,
    still_fails: &mut dyn FnMut(&Trace) -> bool,
) -> Trace {
    let tried = HashSet::from([trace.clone()]);
    let recipes = Recipes::new(schema);
    let mut shrinker = Shrinker { schema, recipes, best: trace, tried, still_fails };
    loop {
        let before = shrinker.best.clone();
        shrinker.delete_operations();
        shrinker.delete_runs();
        shrinker.leave_thread();
        shrinker.stay_on_the_line();
        shrinker.merge_handles();
        shrinker.simplify_creators();
        shrinker.simplify_values();
        shrinker.lift_steps();
        shrinker.point_inputs_earlier();
        if shrinker.best == before && shrinker.best.steps.len() <= SHORT {
            shrinker.delete_pairs();
            shrinker.fold_setup_into_loop();
        }
        if shrinker.best == before {
            return shrinker.best;
        }
    }
}

struct Shrinker<'a> {
    schema: &'a Schema,
    recipes: Recipes,
    best: Trace,
    /// No trace is run twice, which also means that shrinking cannot go round in circles.
    tried: HashSet<Trace>,
    still_fails: &'a mut dyn FnMut(&Trace) -> bool,
}

impl Shrinker<'_> {
    /// Returns whether the candidate became the best trace.
    fn attempt(&mut self, candidate: Trace) -> bool {
        let candidate = candidate.canonical();
        let is_better = !candidate.steps.is_empty()
            && candidate.validate(self.schema).is_ok()
            && self.tried.insert(candidate.clone())
            && (self.still_fails)(&candidate);
        if is_better {
            self.best = candidate;
        }
        is_better
    }

    fn attempt_input(&mut self, position: usize, index: usize, input: Input) -> bool {
        let mut candidate = self.best.clone();
        if let Step::Call(call) = &mut candidate.steps[position] {
            call.inputs[index] = input;
        }
        candidate == self.best || self.attempt(candidate)
    }

    fn call_at(&self, position: usize) -> Option<Call> {
        self.best.steps.get(position)?.call().cloned()
    }

    /// The handle that a step makes, and its kind, if it makes exactly one.
    fn made_at(&self, position: usize) -> Option<(HandleId, usize)> {
        let call = self.best.steps.get(position)?.call()?;
        match (&call.makes[..], &self.schema.operations[call.operation].makes[..]) {
            (&[handle], &[kind]) => Some((handle, kind)),
            _ => None,
        }
    }

    /// The handles of a kind that steps before `position` make, oldest first.
    fn earlier_handles(&self, position: usize, kind: usize) -> Vec<HandleId> {
        let count = self.best.steps[..position].iter().flat_map(Step::makes).count();
        let earlier = self.best.handles(self.schema).take(count);
        earlier.filter(|(_, of)| *of == kind).map(|(handle, _)| handle).collect()
    }

    /// Deletes all drops, and then all calls of one operation at a time.
    fn delete_operations(&mut self) {
        let operation = |step: &Step| step.call().map(|call| call.operation);
        for doomed in self.best.steps.iter().map(operation).collect::<BTreeSet<_>>() {
            self.attempt(self.best.without(|at| operation(&self.best.steps[at]) == doomed));
        }
    }

    /// Deletes runs of steps, from half the trace down to one step, last first.
    fn delete_runs(&mut self) {
        let mut length = self.best.steps.len().div_ceil(2);
        while length > 0 {
            let mut end = self.best.steps.len();
            while end > 0 {
                let start = end.saturating_sub(length);
                self.attempt(self.best.without(|at| (start..end).contains(&at)));
                end = start.min(self.best.steps.len());
            }
            length /= 2;
        }
    }

    fn delete_pairs(&mut self) {
        for second in (1..self.best.steps.len()).rev() {
            for first in 0..second {
                self.attempt(self.best.without(|at| at == first || at == second));
            }
        }
    }

    fn leave_thread(&mut self) {
        self.attempt(Trace { new_thread: false, ..self.best.clone() });
    }

    fn stay_on_the_line(&mut self) {
        for position in 0..self.best.steps.len() {
            let mut candidate = self.best.clone();
            if let Step::Call(call) = &mut candidate.steps[position]
                && call.hang_up.take().is_some()
            {
                self.attempt(candidate);
            }
        }
    }

    /// Replaces a handle, in all its uses, by an earlier one of its kind.
    fn merge_handles(&mut self) {
        for position in (0..self.best.steps.len()).rev() {
            let Some((handle, kind)) = self.made_at(position) else { continue };
            for earlier in self.earlier_handles(position, kind) {
                let mut merged = self.best.without(|at| self.best.steps[at] == Step::Drop(handle));
                for step in &mut merged.steps {
                    step.map_uses(|used| if used == handle { earlier } else { used });
                }
                if self.attempt(merged.without(|at| at == position)) {
                    break;
                }
            }
        }
    }

    fn point_inputs_earlier(&mut self) {
        for position in 0..self.best.steps.len() {
            let Some(call) = self.call_at(position) else { continue };
            for (index, kind, _) in self.schema.operations[call.operation].handles() {
                for earlier in self.earlier_handles(position, kind) {
                    if self.attempt_input(position, index, Input::Handle(earlier)) {
                        break;
                    }
                }
            }
        }
    }

    /// Makes a handle with an operation that needs fewer others.
    fn simplify_creators(&mut self) {
        for position in 0..self.best.steps.len() {
            let Some(call) = self.call_at(position) else { continue };
            let kinds = &self.schema.operations[call.operation].makes;
            let options = call.makes.iter().zip(kinds).flat_map(|(handle, kind)| {
                let creators = self.recipes.creators(*kind).iter();
                creators.take_while(|simpler| **simpler != call.operation).map(|o| (*o, *handle))
            });
            for (operation, handle) in options.collect::<Vec<_>>() {
                let inputs =
                    self.schema.operations[operation].params.iter().map(|param| match param {
                        Param::Value { domain, .. } => {
                            Some(Input::Value(domain.simplest().to_owned()))
                        }
                        Param::Handle { kind, .. } => {
                            self.earlier_handles(position, *kind).last().copied().map(Input::Handle)
                        }
                    });
                let Some(inputs) = inputs.collect() else { continue };
                let mut candidate = self.best.clone();
                candidate.steps[position] =
                    Step::Call(Call { operation, inputs, makes: vec![handle], hang_up: None });
                if self.attempt(candidate) {
                    break;
                }
            }
        }
    }

    /// Moves steps from the loop to the setup, so that what stays in the loop is what leaks.
    fn lift_steps(&mut self) {
        for position in self.best.setup_len..self.best.steps.len() {
            let mut candidate = self.best.clone();
            candidate.steps[self.best.setup_len..=position].rotate_right(1);
            candidate.setup_len += 1;
            self.attempt(candidate);
        }
        self.attempt(Trace { setup_len: self.best.steps.len(), ..self.best.clone() });
    }

    /// A fault that needs the same call twice needs it only once in a loop.
    fn fold_setup_into_loop(&mut self) {
        for setup_len in (0..self.best.setup_len).rev() {
            let folded = Trace { setup_len, ..self.best.clone() };
            if (0..folded.steps.len()).any(|doomed| self.attempt(folded.without(|at| at == doomed)))
            {
                return;
            }
        }
    }

    fn simplify_values(&mut self) {
        let schema = self.schema;
        for position in 0..self.best.steps.len() {
            let Some(call) = self.call_at(position) else { continue };
            for (index, _, domain) in self.schema.operations[call.operation].values() {
                let mut accepts = |value| self.attempt_input(position, index, Input::Value(value));
                if accepts(domain.simplest().to_owned()) {
                    continue;
                }
                let sample = match &call.inputs[index] {
                    // A drawn value has no tree to go down, so the sample next below it stands in.
                    Input::Value(text) => {
                        sample_up_to(domain, text).filter(|sample| accepts(domain.sample(*sample)))
                    }
                    _ => samples_to_try(schema, domain)
                        .find(|sample| accepts(domain.sample(*sample))),
                };
                let Some(mut tree) = sample.and_then(|sample| domain.tree(sample)) else {
                    continue;
                };
                let mut failed = true;
                for _ in 0..MOST_VALUE_STEPS {
                    if !(if failed { tree.simplify() } else { tree.complicate() }) {
                        break;
                    }
                    failed = accepts(tree.current());
                }
            }
        }
    }
}

/// Texts in this order are whole numbers in theirs.
fn rank(text: String) -> (usize, String) {
    (text.len(), text)
}

/// The first sample with this text, or else the greatest one below it.
fn sample_up_to(domain: &Domain, text: &str) -> Option<u64> {
    let (most, mut below) = (rank(text.to_owned()), None);
    for sample in 0..=Domain::LOWEST {
        let ranked = rank(domain.sample(sample));
        match ranked.cmp(&most) {
            Ordering::Equal => return Some(sample),
            Ordering::Less => below = below.max(Some((ranked, sample))),
            Ordering::Greater => {}
        }
    }
    below.map(|(_, sample)| sample)
}

/// The samples with the greatest and least text, which for numbers are near the ends of the
/// range, and a few others.
fn samples_to_try(schema: &Schema, domain: &Domain) -> impl Iterator<Item = u64> + use<> {
    let ranked: Vec<_> = (0..Domain::SAMPLES).map(|it| (rank(domain.sample(it)), it)).collect();
    let extremes = [ranked.iter().max(), ranked.iter().min()].map(|found| found.map(|r| r.1));
    // Each size costs a run of a model, and the small ones are alike. Any value costs a new server.
    let others = if domain.sizes().is_some() || schema.is_remote { 0 } else { CONSTANTS_TRIED };
    extremes.into_iter().flatten().chain(0..others)
}
