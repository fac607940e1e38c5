//! Finds the first sizes at which a model runs.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use super::ranges::{MOST_TIME, edge};
use super::trials::Trials;
use super::{Result, guesses};
use crate::models::feed::Feed;
use crate::models::fill::Fill;
use crate::models::{Element, Need, Runtime};
use crate::worker::effort::cpu_time;

/// Sizes at which a model may first work: a convolution needs room for its kernel.
const FIRST_SIZES: [usize; 11] = [1, 2, 3, 4, 8, 16, 32, 64, 128, 224, 256];

/// The CPU time for following errors, and how many different ones are followed.
const TIME_FOR_GUESSES: Duration = Duration::from_secs(20);
const MOST_ERRORS: usize = 16;

/// At each size: each free dimension alone, all but one, and all of them, with the others at 1, or
/// as the test data has them.
fn first_sizes(feed: &Feed, is_free: &[bool]) -> Vec<Vec<usize>> {
    let (given, mut candidates) = (feed.smallest(), vec![feed.smallest()]);
    let mut add = |size: usize, is_raised: &dyn Fn(usize) -> bool| {
        let pick = |index: usize| {
            if is_free[index] && is_raised(index) { size } else { given[index] }
        };
        let sizes: Vec<usize> = (0..given.len()).map(pick).collect();
        if !candidates.contains(&sizes) {
            candidates.push(sizes);
        }
    };
    for size in FIRST_SIZES {
        (0..given.len()).for_each(|one| add(size, &|index| index == one));
        (0..given.len()).for_each(|one| add(size, &|index| index != one));
        add(size, &|_| true);
    }
    candidates
}

/// Runs it with ones in its whole numbers, or else with zeros, also in the arguments that are 1 and
/// are not the user's. The error is that of the ones.
fn run<R: Runtime>(
    trials: &mut Trials<'_, R>,
    sizes: &mut Vec<usize>,
    is_free: &[bool],
) -> Result<()> {
    let fill_with = |feed: &mut Feed, number: usize| {
        let inputs = feed.inputs.iter_mut();
        let whole = inputs.filter(|it| !it.element.is_float() && it.element != Element::String);
        whole.map(|input| input.fill = Fill::Constant(number)).count() > 0
    };
    let has_any = fill_with(&mut trials.feed, 1);
    let Err(error) = trials.run(sizes) else { return Ok(()) };
    let mut zeroed = sizes.clone();
    let arguments = trials.feed.inputs.iter().filter_map(|input| input.argument);
    arguments.filter(|it| is_free[*it] && sizes[*it] == 1).for_each(|it| zeroed[it] = 0);
    // An index may need its zero where a mask or a length needs its ones.
    let has_run = zeroed != *sizes && trials.run(&zeroed).is_ok()
        || has_any && fill_with(&mut trials.feed, 0) && trials.run(&zeroed).is_ok();
    has_run.then(|| *sizes = zeroed).ok_or(error)
}

/// Changes one dimension at a time, or all the inner ones, to the sizes that the error and the
/// weights point to. Where that gives a new error, it goes on from there.
fn follow_errors<R: Runtime>(trials: &mut Trials<'_, R>, is_free: &[bool]) -> Option<Vec<usize>> {
    let (weights, until) = (guesses::of_the_weights(trials), cpu_time() + TIME_FOR_GUESSES);
    let free: Vec<usize> = (0..is_free.len()).filter(|index| is_free[*index]).collect();
    let inner = free.iter().copied().filter(|index| !trials.feed.is_outermost(*index)).collect();
    let mut choices: Vec<Vec<usize>> = free.iter().map(|index| vec![*index]).collect();
    choices.extend(Some(inner).filter(|it: &Vec<usize>| it.len() > 1));

    let mut start = trials.feed.smallest();
    _ = run(trials, &mut start, is_free);
    let mut errors = HashSet::from([guesses::gist(&trials.error)]);
    let mut open = VecDeque::from([(start, trials.error.clone())]);
    while let Some((from, error)) = open.pop_front() {
        for choice in &choices {
            for size in guesses::all(&weights, &error) {
                let mut sizes = from.clone();
                choice.iter().for_each(|index| sizes[*index] = size);
                if trials.feed.volume(&sizes) > guesses::MOST_ELEMENTS || cpu_time() > until {
                    break;
                } else if run(trials, &mut sizes, is_free).is_ok() {
                    return Some(sizes);
                } else if errors.len() < MOST_ERRORS && errors.insert(guesses::gist(&trials.error))
                {
                    open.push_back((sizes, trials.error.clone()));
                } else if trials.took > MOST_TIME {
                    break;
                }
            }
        }
    }
    None
}

pub(super) fn find_low_ends<R: Runtime>(
    trials: &mut Trials<'_, R>,
    is_free: &[bool],
) -> Result<()> {
    let mut first_error = None;
    let usual = first_sizes(&trials.feed, is_free).into_iter().find_map(|mut sizes| {
        let Err(error) = run(trials, &mut sizes, is_free) else { return Some(sizes) };
        let at = Some(trials.describe(&sizes)).filter(|at| !at.is_empty());
        first_error.get_or_insert(at.map_or(error.clone(), |at| format!("with {at}: {error}")));
        None
    });
    let Some(mut sizes) = usual.or_else(|| follow_errors(trials, is_free)) else {
        let error = first_error.unwrap_or_default();
        return Err(format!("it runs on none of the inputs tried: {error}{}", advice(trials)));
    };
    for index in (0..is_free.len()).filter(|index| is_free[*index]) {
        sizes[index] = edge(trials, &sizes, index, 0);
        let mut range = trials.feed.dimensions[index].sizes;
        if !range.is_axis {
            let (least, mut zeroed) = (sizes[index], sizes.clone());
            (range.usual, zeroed[index]) = (Some(least), 0);
            if least == 1 && trials.run(&zeroed).is_ok() {
                sizes = zeroed;
            }
        }
        trials.feed.dimensions[index].sizes = range.at(sizes[index]);
    }
    Ok(())
}

fn advice<R: Runtime>(trials: &Trials<'_, R>) -> String {
    const REQUESTS: &str = "recorded requests with `--inputs FOLDER`";
    let flags = trials.feed.dimensions.iter().map(|it| format!("--dim {}=SIZE", it.name));
    let has_signatures = trials.feed.inputs.iter().any(|it| matches!(it.need, Need::Signature(_)));
    let or_fewer = match has_signatures {
        true => ", or choose its other signatures with `--option signature=A,B`",
        false => "",
    };
    let advice = match flags.collect::<Vec<_>>().join(" ") {
        _ if trials.material.data.file(0).is_some() => return String::new(),
        flags if flags.is_empty() || trials.material.data.argument().is_some() => {
            format!("; give it {REQUESTS}")
        }
        flags => format!("; give the sizes that it takes with `{flags}`, or {REQUESTS}"),
    };
    advice + or_fewer
}
