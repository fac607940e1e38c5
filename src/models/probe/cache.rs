//! Recognises a decoder with a key-value cache, by the shapes of what it gives and not by names.

use super::trials::Trials;
use crate::models::feed::Cache;
use crate::models::{Element, Runtime};

type Kind = (Element, Vec<usize>);

/// A dimension is the cache's length if each input that has it comes out again, longer along it.
pub(super) fn find<R: Runtime>(trials: &mut Trials<'_, R>) -> Option<Cache> {
    let feed = trials.feed.clone();
    let inner: Vec<usize> =
        (0..feed.dimensions.len()).filter(|it| !feed.is_outermost(*it)).collect();
    // A repro reads each size off an input.
    let mut axes = (0..feed.dimensions.len()).filter(|it| feed.dimensions[*it].sizes.is_axis);
    let is_plain = axes.all(|dimension| feed.place_of(dimension).is_some());
    if inner.is_empty()
        || feed.inputs.len() < 2
        || !is_plain
        || !trials.material.data.sets.is_empty()
    {
        return None;
    }
    // Sizes that differ tell the dimensions apart. Some decoders take only one token at a time.
    let mut distinct = feed.smallest();
    inner.iter().zip(1..).for_each(|(dimension, more)| distinct[*dimension] += more);
    let (sizes, outputs) = [distinct, feed.smallest()].into_iter().find_map(|sizes| {
        let outputs = trials.attempt(|trials| kinds_of_outputs(trials, &sizes)).ok()?;
        Some((sizes, outputs))
    })?;
    let steps = || inner.iter().copied().map(Some).chain([None]);
    // Where the shapes would fit either way round, the cache is the later input.
    let candidates = inner.iter().rev().flat_map(|past| steps().map(move |step| (*past, step)));
    candidates.filter(|(past, step)| Some(*past) != *step).find_map(|(past, step)| {
        let mut longer = sizes.clone();
        longer[past] += step.map_or(1, |step| sizes[step]);
        let (mut left, mut pairs): (Vec<_>, _) =
            (outputs.iter().map(Option::as_ref).collect(), Vec::new());
        for (index, input) in feed.inputs.iter().enumerate().filter(|(_, it)| it.has_axis(past)) {
            let wanted = (input.element, input.shape(&longer));
            let output = left.iter().position(|kind| *kind == Some(&wanted))?;
            left[output] = None;
            pairs.push((index, output));
        }
        let cache = Cache { past, step, pairs };
        let generate = |trials: &mut Trials<'_, R>| {
            let first = trials.outputs(&sizes)?;
            cache
                .generate(
                    (trials.runtime, &mut trials.session),
                    (&feed, &trials.material.data),
                    &sizes,
                    first,
                )
                .map(drop)
        };
        trials.attempt(generate).is_ok().then_some(cache)
    })
}

fn kinds_of_outputs<R: Runtime>(
    trials: &mut Trials<'_, R>,
    sizes: &[usize],
) -> crate::models::Result<Vec<Option<Kind>>> {
    let outputs = trials.outputs(sizes)?;
    let hosts = outputs.iter().map(|output| trials.runtime.copy_to_host(output).ok());
    Ok(hosts.map(|host| host.map(|host| (host.element(), host.shape().to_vec()))).collect())
}
