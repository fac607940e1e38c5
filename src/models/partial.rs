//! Runs that are given only some of a model's inputs: those of one signature, or those that are not
//! optional.

use super::Need;
use super::data::Data;
use super::feed::{Feed, Input};
use crate::schema::sanitise_name;

pub(super) struct PartialRun {
    pub operation: String,
    /// For each input.
    pub is_absent: Vec<bool>,
    pub may_fail: bool,
}

/// The names of the model's signatures, if it has several.
fn signatures(feed: &Feed) -> Vec<&String> {
    let needs = feed.inputs.iter().map(|input| &input.need);
    let mut names: Vec<_> = needs
        .filter_map(|need| if let Need::Signature(name) = need { Some(name) } else { None })
        .collect();
    names.dedup();
    names
}

fn belongs_to(input: &Input, signature: &str) -> bool {
    matches!(&input.need, Need::Signature(name) if name == signature)
}

/// There are none with recorded requests, which say themselves what they leave out.
pub(super) fn runs(feed: &Feed, data: &Data) -> Vec<PartialRun> {
    let without = |operation: String, may_fail: bool, is_absent: &dyn Fn(&Input) -> bool| {
        PartialRun { operation, is_absent: feed.inputs.iter().map(is_absent).collect(), may_fail }
    };
    let mut runs: Vec<PartialRun> = Vec::new();
    for name in signatures(feed) {
        let mut operation = format!("run_only_{}", sanitise_name(name));
        while runs.iter().any(|run| run.operation == operation) {
            operation.push('_');
        }
        runs.push(without(operation, false, &|input| !belongs_to(input, name)));
    }
    // A graph may use its optional input without asking whether it is there.
    runs.push(without("run_without_optional".into(), true, &|input| input.need == Need::Never));
    runs.retain(|run| !data.is_whole() && feed.failure.is_none() && run.is_absent.contains(&true));
    runs
}

/// A warning for each signature that no request has inputs for.
pub(super) fn unused_signatures(feed: &Feed) -> Vec<String> {
    let is_never_given =
        |input: &Input| !input.given.is_empty() && input.given.iter().all(Option::is_none);
    let warning = |name: &String| {
        let inputs = || feed.inputs.iter().filter(|input| belongs_to(input, name));
        let names = inputs().map(|input| input.name.as_str()).collect::<Vec<_>>().join(", ");
        inputs()
            .all(is_never_given)
            .then(|| format!("the signature `{name}` was not run: no request has {names}"))
    };
    signatures(feed).into_iter().filter_map(warning).collect()
}
