//! A declared API without its closures: all that is needed to generate, print and shrink traces.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Domain;
use crate::readings::{Actor, Resource};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Read,
    Parent,
    Write,
    Take,
}

impl Access {
    pub fn is_exclusive(self) -> bool {
        matches!(self, Self::Write | Self::Take)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Param {
    Handle { kind: usize, access: Access },
    Value { name: String, domain: Domain },
}

#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub name: String,
    pub params: Vec<Param>,
    /// The kind of handle that it makes.
    pub makes: Option<usize>,
    pub may_fail: bool,
    pub budget: Budget,
}

/// The most that one warm call may allocate, on both heaps together.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Budget {
    pub allocations: Option<u64>,
    pub bytes: Option<u64>,
}

impl Signature {
    /// Each handle parameter's position, kind and access.
    pub fn handles(&self) -> impl Iterator<Item = (usize, usize, Access)> {
        self.params.iter().enumerate().filter_map(|(position, param)| match param {
            Param::Handle { kind, access } => Some((position, *kind, *access)),
            Param::Value { .. } => None,
        })
    }

    pub fn values(&self) -> impl Iterator<Item = (usize, &str, &Domain)> {
        self.params.iter().enumerate().filter_map(|(position, param)| match param {
            Param::Value { name, domain } => Some((position, name.as_str(), domain)),
            Param::Handle { .. } => None,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Schema {
    pub kinds: Vec<String>,
    pub operations: Vec<Signature>,
    pub gauges: Vec<String>,
}

const BUILT_IN_RESOURCES: [(Resource, &str); 5] = [
    (Resource::RustHeap, "rust-heap"),
    (Resource::CHeap, "c-heap"),
    (Resource::Mmap, "mmap"),
    (Resource::Fd, "fd"),
    (Resource::Thread, "thread"),
];

/// Characters that mean something in a trace's text.
fn is_reserved(c: char) -> bool {
    c.is_control() || "()[]{},=#\"'".contains(c)
}

/// A name from elsewhere, such as a model, made fit for a trace.
pub(crate) fn sanitise_name(name: &str) -> String {
    name.replace(|c: char| is_reserved(c) || c == ':' || c.is_whitespace(), "_")
}

impl Schema {
    /// The first mistake in the declaration.
    pub fn validate(&self) -> Result<(), String> {
        if self.operations.is_empty() {
            return Err("the API declares no operation".into());
        }
        check_names("operation", self.operations.iter().map(|o| o.name.as_str()))?;
        check_names("kind of handle", self.kinds.iter().map(String::as_str))?;
        let resources = BUILT_IN_RESOURCES.iter().map(|(_, name)| *name);
        check_names("resource", resources.chain(self.gauges.iter().map(String::as_str)))?;
        for operation in &self.operations {
            let name = &operation.name;
            let mut kinds = operation.handles().map(|(_, kind, _)| kind).chain(operation.makes);
            if kinds.any(|kind| kind >= self.kinds.len()) {
                return Err(format!("`{name}` uses a handle that another API declared"));
            }
            for (_, argument, domain) in operation.values() {
                check_names("argument", [argument].into_iter())?;
                domain.test().map_err(|why| format!("argument `{argument}` of `{name}`: {why}"))?;
            }
        }
        Ok(())
    }

    /// Equal in a parent and a worker that declared the same API.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.kinds, &self.gauges).hash(&mut hasher);
        for operation in &self.operations {
            (&operation.name, operation.makes, operation.may_fail).hash(&mut hasher);
            operation.handles().for_each(|handle| handle.hash(&mut hasher));
            operation.values().for_each(|(position, name, _)| (position, name).hash(&mut hasher));
        }
        hasher.finish()
    }

    pub fn resource_name(&self, resource: Resource) -> &str {
        match resource {
            Resource::Gauge(index) => &self.gauges[usize::from(index)],
            _ => BUILT_IN_RESOURCES[resource.code() as usize].1,
        }
    }

    /// `None` for the subject's own threads.
    pub fn actor_name(&self, actor: Actor) -> Option<String> {
        match actor {
            Actor::Background => None,
            Actor::Operation(index) => Some(self.operations[usize::from(index)].name.clone()),
            Actor::Destroy(kind) => Some(format!("drop {}", self.kinds[usize::from(kind)])),
            Actor::Gauge(index) => Some(format!("gauge {}", self.gauges[usize::from(index)])),
        }
    }
}

fn check_names<'a>(what: &str, names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = HashSet::new();
    for name in names {
        if name.is_empty()
            || name.trim() != name
            || name.contains(is_reserved)
            || name.contains(": ")
        {
            return Err(format!(
                "the {what} name {name:?} cannot be written in a trace: \
                 use one without brackets, quotes, `,`, `=`, `#` or `: `"
            ));
        }
        if !seen.insert(name) {
            return Err(format!("the {what} name `{name}` is used twice"));
        }
        if seen.len() > usize::from(u16::MAX) {
            return Err(format!("there are more than {} {what} names", u16::MAX));
        }
    }
    Ok(())
}
