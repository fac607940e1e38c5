//! Reads a JSON report so that an error names the field that is wrong.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::stacks::{Head, Stack};
use super::{Accumulation, Retention, Written};

pub(super) fn read<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
        .map_err(|why| why.to_string())
}

/// Checks the fields in which [`read`] would overlook a mistake, or not name it.
///
/// Those are `format`, and the parts of a finding that serde flattens into it. An optional part
/// with one wrong field would be dropped whole, and a leak would lose its rate without a word.
pub(super) fn vet(json: &Value, is_one_result: bool) -> Result<(), String> {
    reads_as::<Option<u64>>(&json["format"], "format")?;
    if is_one_result {
        return vet_result(json, "");
    }
    items(&json["results"]).try_for_each(|(at, it)| vet_result(it, &format!("results[{at}].")))
}

fn vet_result(result: &Value, path: &str) -> Result<(), String> {
    for list in ["findings", "suspects", "allowed"] {
        for (at, finding) in items(&result[list]) {
            let path = &format!("{path}{list}[{at}]");
            reads_as::<Stack>(finding, path)?;
            reads_as::<Written>(finding, path)?;
            if finding.get("resource").is_some() {
                reads_as::<Head>(finding, path)?;
                reads_as::<Accumulation>(finding, path)?;
            }
            if finding.get("retained_bytes").is_some() {
                reads_as::<Retention>(finding, path)?;
            }
        }
    }
    Ok(())
}

fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
    list.as_array().into_iter().flatten().enumerate()
}

fn reads_as<T: DeserializeOwned>(value: &Value, path: &str) -> Result<(), String> {
    let read = serde_path_to_error::deserialize::<_, T>(value);
    read.map(drop).map_err(|why| match why.path().iter().next() {
        Some(_) => format!("{path}.{why}"),
        None => format!("{path}: {why}"),
    })
}
