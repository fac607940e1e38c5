//! Every sequence of a few calls in a row, for faults that need exactly those.
//!
//! A de Bruijn sequence has each word of a given length exactly once, so all 32,768 words of five
//! among eight operations take only that many calls.

use super::{Fixed, LIFETIME, Systematic};
use crate::random::Random;
use crate::schema::Access;
use crate::trace::Trace;
use crate::trace::scope::Part;

const DEEPEST: u32 = 5;
/// A long sequence is cut into laps of this many calls, which are quick to shrink.
const CALLS_PER_LAP: usize = 512;

/// An operation, and the position of the input that gets the sequence's handle, if it has one.
type Letter = (usize, Option<usize>);

/// The operations that use each kind of handle, and then those that use none.
fn alphabets(api: Systematic<'_>) -> Vec<(Option<usize>, Vec<Letter>)> {
    let letter = |kind: Option<usize>, operation: usize| {
        let signature = &api.schema.operations[operation];
        let Some(kind) = kind else {
            let stands_alone = signature.handles().next().is_none() && signature.makes.is_empty();
            return stands_alone.then_some((operation, None));
        };
        let (at, _, access) = signature.handles().find(|input| input.1 == kind)?;
        (access != Access::Take).then_some((operation, Some(at)))
    };
    let kinds = (0..api.schema.kinds.len()).map(Some).chain([None]);
    let letters =
        |kind| api.recipes.callable().filter_map(|operation| letter(kind, operation)).collect();
    kinds.map(|kind| (kind, letters(kind))).collect()
}

/// Traces with every pair of calls on one kept handle, then every three, and so on, for as long as
/// the words of one length number at most `most_words`.
pub(crate) fn sequences(
    api: Systematic<'_>,
    most_words: usize,
    seed: u64,
) -> impl Iterator<Item = Trace> {
    let mut plans = Vec::new();
    for (kind, mut letters) in alphabets(api).into_iter().filter(|(_, letters)| letters.len() > 1) {
        // If time runs out, each seed has tried another part.
        Random::new(seed).shuffle(&mut letters);
        for length in 2..=DEEPEST {
            let words = |length| letters.len().saturating_pow(length);
            // Longer words contain the shorter ones, which are worth a trace only for coming sooner.
            let is_covered = length < DEEPEST && words(length + 1) <= CALLS_PER_LAP.min(most_words);
            if words(length) <= most_words && !is_covered {
                plans.push((words(length), length as usize, kind, letters.clone()));
            }
        }
    }
    plans.sort_by_key(|(words, ..)| *words);
    plans.into_iter().flat_map(move |(words, length, kind, letters)| {
        let cycle = de_bruijn(letters.len(), length);
        (0..words).step_by(CALLS_PER_LAP).map(move |start| {
            let end = (start + CALLS_PER_LAP).min(words) + length - 1;
            in_a_row(api, kind, (start..end).map(|at| letters[cycle[at % words]]))
        })
    })
}

fn in_a_row(
    api: Systematic<'_>,
    kind: Option<usize>,
    calls: impl Iterator<Item = Letter>,
) -> Trace {
    let (mut builder, choices) = (api.builder(), &mut Fixed { keeps: true, ..LIFETIME });
    let create = |kind| builder.create(Part::Setup, (api.recipes.creators(kind)[0], kind), choices);
    let handle = kind.map(create);
    for (operation, position) in calls {
        builder.call(Part::Lap, operation, position.zip(handle).as_slice(), choices);
        builder.drop_all_of_the_lap();
    }
    builder.finish(choices)
}

/// A cycle in which each word of `length` letters starts at exactly one place. It is the Lyndon
/// words whose lengths divide `length`, in their dictionary order.
fn de_bruijn(letters: usize, length: usize) -> Vec<usize> {
    let (mut cycle, mut word) = (Vec::new(), vec![0]);
    while !word.is_empty() {
        if length.is_multiple_of(word.len()) {
            cycle.extend(&word);
        }
        word = word.iter().copied().cycle().take(length).collect();
        while word.pop_if(|last| *last == letters - 1).is_some() {}
        word.last_mut().into_iter().for_each(|last| *last += 1);
    }
    cycle
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::api::Api;
    use crate::trace::Recipes;

    #[test]
    fn every_word_is_in_some_lap() {
        let declared = Api::declare(|api| {
            let stream = api.handle::<()>("stream");
            api.create("open", stream, (), |()| ());
            (0..6).for_each(|n| _ = api.call(&format!("step{n}"), stream.write(), |()| ()));
        });
        let (schema, mut words) = (&declared.schema, HashSet::new());
        for trace in sequences(Systematic { schema, recipes: &Recipes::new(schema) }, 2000, 1) {
            let calls: Vec<usize> = trace.lap_calls().map(|call| call.operation).collect();
            words.extend(calls.windows(4).map(<[usize]>::to_vec));
        }
        assert_eq!(words.len(), 6usize.pow(4));
    }
}
