//! Makes an argument of each input that is one whole number, such as a count of steps or an index.

use super::fills::is_description;
use crate::models::TensorInfo;
use crate::models::feed::{Dimension, Feed, Input};
use crate::schema::{SizeRange, sanitise_name};

/// More inputs of a kind than this are the columns of a table.
const MOST: usize = 4;

fn is_single(input: &Input) -> bool {
    input.free_axes().next().is_none() && input.shape(&[]).iter().all(|size| *size == 1)
}

/// Whether it has a number for each row of a larger input.
fn is_per_row(feed: &Feed, input: &Input) -> bool {
    let has_the_rows = |other: &Input| other.axes.len() > 1 && other.axes[..1] == input.axes[..];
    !is_single(input) && feed.inputs.iter().any(has_the_rows)
}

pub(super) fn add(feed: &mut Feed, signature: &[TensorInfo]) {
    let those = |test: &dyn Fn(&Input, &str) -> bool| {
        let is_one = |index: &usize| {
            let (input, info) = (&feed.inputs[*index], &signature[*index]);
            // Shorter integers are the values of a quantised model.
            let is_wide = input.element.is_integer() && input.element.size() >= Some(4);
            is_wide && input.given.is_empty() && !info.is_of_any_rank && test(input, &info.name)
        };
        let all: Vec<usize> = (0..signature.len()).filter(is_one).collect();
        if all.len() > MOST { Vec::new() } else { all }
    };
    let singles = those(&|input, _| is_single(input));
    let rows = those(&|input, name| is_per_row(feed, input) && !is_description(name));
    for index in singles.into_iter().chain(rows) {
        let mut name = sanitise_name(&signature[index].name);
        while feed.dimensions.iter().any(|it| it.name == name) {
            name += "_value";
        }
        feed.inputs[index].argument = Some(feed.dimensions.len());
        let sizes = SizeRange { is_axis: false, usual: Some(1), ..(1..=1).into() };
        feed.dimensions.push(Dimension::new(name, sizes));
    }
}
