//! A part of one request's response that another request uses.

use std::collections::BTreeMap;

use serde_json::Value;
use ureq_proto::http::HeaderMap;

use super::Result;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reference {
    /// The position of the request that is answered.
    pub request: usize,
    pub part: Part,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Header(String),
    Body,
    /// The keys and indices that lead to a value in JSON.
    Field(Vec<String>),
}

/// A handle: what was taken from one response, and from those of the handles that it was made from.
pub(crate) type Answers = BTreeMap<Reference, Vec<u8>>;

impl Reference {
    /// Reads `{{request.response.part}}`. `names` has the name of each request.
    pub(super) fn read(names: &[String], request: &str, part: &str) -> Result<Self> {
        let position = names.iter().position(|name| name == request);
        let request = position.ok_or_else(|| {
            format!("no request is named `{request}`: put `# @name {request}` above one")
        })?;
        let part = match part.split_once('.').unwrap_or((part, "*")) {
            ("headers", name) if name != "*" => Some(Part::Header(name.to_ascii_lowercase())),
            ("body", "*") => Some(Part::Body),
            ("body", path) => steps(path).map(Part::Field),
            _ => None,
        };
        let why = "a part of a response is `headers.NAME`, `body.*`, or a plain path such as \
                   `body.$.items[0].id`";
        Ok(Self { request, part: part.ok_or(why)? })
    }
}

fn steps(path: &str) -> Option<Vec<String>> {
    let is_plain = !path.contains("..") && !path.contains(['*', '?', '(', ',', '/']);
    let steps = path.trim_start_matches('$').split(['.', '[', ']']).filter(|it| !it.is_empty());
    is_plain.then(|| steps.map(|step| step.trim_matches(['\'', '"']).to_owned()).collect())
}

impl Part {
    /// An error says what the response lacks.
    pub fn of(&self, headers: &HeaderMap, body: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Header(name) => (headers.get(name).map(|value| value.as_bytes().into()))
                .ok_or_else(|| format!("the response has no header `{name}`")),
            Self::Body => Ok(body.into()),
            Self::Field(steps) => {
                let json: Value = serde_json::from_slice(body)
                    .map_err(|why| format!("the response is not JSON ({why})"))?;
                let value = steps.iter().try_fold(&json, |value, step| match value {
                    Value::Array(items) => items.get(step.parse::<usize>().ok()?),
                    _ => value.get(step),
                });
                match value.ok_or_else(|| format!("the response has no `{}`", steps.join(".")))? {
                    Value::String(text) => Ok(text.clone().into()),
                    other => Ok(other.to_string().into()),
                }
            }
        }
    }
}
