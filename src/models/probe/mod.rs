//! Finds out, by trying, which inputs a model takes. This runs once, in a worker.

mod arguments;
mod cache;
mod fills;
mod first;
mod gaps;
mod guesses;
mod ranges;
mod samples;
mod sums;
mod trials;

use std::ops::RangeInclusive;
use std::time::Duration;

use super::feed::Feed;
use super::source::{DeclaredInput, Material};
use super::{Dim, Format, Outline, Runtime, TensorInfo, explain};
use crate::meter::{self, installation};
use crate::schema::sanitise_name;
use trials::Trials;

/// The ranks that are tried for an input that has none, in order.
const RANKS: [usize; 6] = [1, 2, 3, 4, 5, 0];

type Result<T> = std::result::Result<T, String>;

/// The user's own ranges, by the names of their dimensions.
pub(super) type Ranges = [(String, RangeInclusive<usize>)];

fn failure(what: &'static str) -> impl Fn(Box<dyn std::error::Error>) -> String {
    move |error| format!("{what}: {}", explain(&*error))
}

fn load<R: Runtime>(runtime: &R, material: &Material) -> Result<(R::Model, Vec<TensorInfo>)> {
    let declared = material.declared_inputs(R::FORMAT);
    if !R::TAKES_CONTAINERS
        && let Some(DeclaredInput { name, .. }) = declared.iter().find(|it| it.is_container)
    {
        return Err(format!(
            "its input `{name}` is a map, a sequence or optional, and this runtime is given only \
             tensors: check it with `--runtime onnxruntime`"
        ));
    }
    let model = runtime.load(&material.path).map_err(failure("it does not load as a model"))?;
    let mut signature = runtime.inputs(&model).map_err(failure("its inputs cannot be made"))?;
    let is_declared = |name: &&String| declared.iter().any(|it| it.name == **name);
    if let Some(name) = material.data.unknown_name(&signature).filter(is_declared) {
        let advice = if R::TAKES_CONTAINERS { "" } else { ", or pass `--runtime onnxruntime`" };
        return Err(format!(
            "this runtime takes `{name}`, which has a default, for a constant: leave its data out{advice}"
        ));
    }
    for info in signature.iter_mut().filter(|info| info.shape.len() == info.containers.len()) {
        info.is_of_any_rank |= declared.iter().any(|it| it.is_unranked && it.name == info.name);
    }
    Ok((model, signature))
}

/// With this rank for each input that the model gives none.
fn feed_of<R: Runtime>(signature: &[TensorInfo], rank: usize, material: &Material) -> Result<Feed> {
    let mut signature = signature.to_vec();
    for info in signature.iter_mut().filter(|info| info.is_of_any_rank) {
        info.shape.extend(vec![Dim::Unknown; rank]);
    }
    let mut feed = Feed::of(&signature, &material.data).map_err(|error| error.to_string())?;
    if checks_indices::<R>() {
        arguments::add(&mut feed, &signature);
    }
    Ok(feed)
}

/// Compiled code need not check an index, so a number that is too large would go unnoticed.
fn checks_indices<R: Runtime>() -> bool {
    R::FORMAT != Format::SharedLibrary
}

/// The inputs as the model declares them, with none of them tried.
#[cfg(feature = "cli")]
pub(super) fn untried<R: Runtime>(runtime: &R, material: &Material) -> Result<Feed> {
    runtime.start().map_err(|error| explain(&*error))?;
    feed_of::<R>(&load(runtime, material)?.1, RANKS[0], material)
}

/// `most` is the largest size worth trying. Before each run, `so_far` is given a feed whose high ends
/// are the sizes of that run, since it may be the process's last.
pub(super) fn probe<R: Runtime>(
    runtime: &R,
    material: &Material,
    given: &Ranges,
    (most, call_timeout): (usize, Duration),
    so_far: &dyn Fn(Feed),
) -> Result<Feed> {
    installation().ok_or(crate::meter::NOT_INSTALLED)?;
    let name = runtime.start().map_err(|error| explain(&*error))?;
    meter::start(meter::Detail::PLAIN);
    meter::take_usage();
    let (model, signature) = load(runtime, material)?;
    let first = feed_of::<R>(&signature, RANKS[0], material)?;
    let loads_from_bytes = material.bytes.as_ref().is_none_or(|it| runtime.load_bytes(it).is_ok());
    let session = runtime.open(&model).map_err(failure("the runtime cannot run it"))?;
    let footprint = meter::take_usage().both.retained.max(0) as u64;

    let whole = |feed| Feed { runtime: name.clone(), loads_from_bytes, footprint, ..feed };
    let announce = |feed| so_far(whole(feed));
    let mut trials = Trials::new(runtime, session, material, first, &announce);
    let mut found = find_smallest(&mut trials, given);
    for rank in RANKS[1..].iter().filter(|_| signature.iter().any(|info| info.is_of_any_rank)) {
        if found.is_err() {
            trials.feed = feed_of::<R>(&signature, *rank, material)?;
            found = find_smallest(&mut trials, given).or(found);
        }
    }
    // Sizes or data of the user's that do not run are a mistake to hear of at once. A compiled
    // module has no shapes but the user's.
    let has_no_data = material.data.sets.is_empty() || material.data.is_test_data();
    let is_ours = given.is_empty() && has_no_data && R::FORMAT != Format::SharedLibrary;
    let is_free = match found {
        Err(why) if is_ours => return Ok(whole(Feed { failure: Some(why), ..trials.feed })),
        found => found?,
    };
    gaps::find_steps(&mut trials, &is_free);
    fills::vary(&mut trials, &signature, checks_indices::<R>());
    let cache = cache::find(&mut trials);
    ranges::find_high_ends(&mut trials, &is_free, most, call_timeout)?;
    Ok(whole(Feed { cache, ..trials.feed }))
}

/// Finds the smallest inputs that run. Returns, for each dimension, whether its range is ours to
/// choose.
fn find_smallest<R: Runtime>(trials: &mut Trials<'_, R>, given: &Ranges) -> Result<Vec<bool>> {
    sums::solve(trials, |name| given.iter().any(|(given, _)| sanitise_name(given) == name));
    samples::fix_what_cannot_vary(trials);
    let picks_a_set = |index| index == 0 && trials.material.data.argument().is_some();
    let mut is_free: Vec<bool> =
        (0..trials.feed.dimensions.len()).map(|it| !picks_a_set(it)).collect();
    for (name, range) in given {
        let index = find_dimension(&trials.feed, name, range)?;
        let sizes = &mut trials.feed.dimensions[index].sizes;
        (sizes.low, sizes.high, is_free[index]) = (*range.start(), *range.end(), false);
    }
    ranges::refuse_what_memory_cannot_hold(trials)?;
    first::find_low_ends(trials, &is_free).map(|()| is_free)
}

fn find_dimension(feed: &Feed, name: &str, range: &RangeInclusive<usize>) -> Result<usize> {
    let dimensions = feed.dimensions.iter().map(|dimension| dimension.name.clone()).collect();
    let outline = Outline { dimensions, operations: Vec::new() };
    let (all, low, high) = (outline.dimensions.join(", "), range.start(), range.end());
    match outline.dimensions.iter().position(|known| *known == sanitise_name(name)) {
        None => Err(outline.lacks_dimension(name)),
        Some(_) if range.is_empty() => Err(format!(
            "the range {low}..{high} for `{name}` is reversed: write {high}..{low}; its free dimensions are {all}"
        )),
        Some(index) => Ok(index),
    }
}
