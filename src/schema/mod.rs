//! A declared API without its closures: all that is needed to generate, print and shrink traces.

mod domain;
mod size_range;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) use domain::Domain;
pub(crate) use size_range::SizeRange;

use crate::readings::{Actor, Metered, Resource};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Read,
    Parent,
    /// Read, and kept from then on by the handles that the call writes or makes.
    Keep,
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

/// The state that every handle begins in.
pub(crate) const NEW: &str = "new";

/// What a call asks of one handle, and does to it, beyond its [`Access`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Terms {
    /// The states in which the call is legal. With none, it is legal in all.
    pub when: Vec<String>,
    /// The state after a call that succeeds.
    pub then: Option<String>,
    /// Whether a taken handle passes to the subject only if the call succeeds.
    pub only_if_ok: bool,
}

impl Terms {
    pub fn admit(&self, state: &str) -> bool {
        self.when.is_empty() || self.when.iter().any(|legal| legal == state)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Signature {
    pub name: String,
    pub params: Vec<Param>,
    /// One for each parameter.
    pub terms: Vec<Terms>,
    /// The kind of each handle that it makes.
    pub makes: Vec<usize>,
    pub may_fail: bool,
    /// Whether the search is to do without it. A trace that is given may still call it.
    pub is_left_out: bool,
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

    /// How many more handles of a kind are live after a call than before.
    pub fn adds(&self, kind: usize) -> isize {
        let taken = self.handles().filter(|&(_, of, access)| (of, access) == (kind, Access::Take));
        self.makes.iter().filter(|made| **made == kind).count() as isize - taken.count() as isize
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
    /// By kind, the most handles that may be live at once.
    pub most_live: BTreeMap<usize, usize>,
    /// The kinds that may be used on a thread other than the one that made them.
    pub crossing: BTreeSet<usize>,
    /// Whether no generated trace has its laps on new threads.
    pub stays_on_its_thread: bool,
    /// Whether its calls go over a connection. A client may then hang up on one, and laps get new
    /// connections in place of new threads.
    pub is_remote: bool,
    /// The subject's settings that may lower its use of memory.
    pub settings: Vec<Setting>,
}

/// A setting that a run can be made under.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub name: String,
    /// What it does, such as "turn the arena off".
    pub purpose: String,
    /// The lines that set it in the user's own code.
    pub python: String,
    pub c: String,
    /// The name of a setting that it cannot be combined with.
    pub excludes: Option<String>,
}

/// No gauge may have one of these names. A gauge with the name of any other built-in resource takes
/// its place, so that a new resource never breaks a program that has such a gauge.
const RESERVED_RESOURCES: [&str; 5] = ["rust-heap", "c-heap", "mmap", "fd", "thread"];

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
        let resources = RESERVED_RESOURCES.into_iter();
        check_names("resource", resources.chain(self.gauges.iter().map(String::as_str)))?;
        for operation in &self.operations {
            let name = &operation.name;
            let mut kinds =
                operation.handles().map(|(_, kind, _)| kind).chain(operation.makes.clone());
            if kinds.any(|kind| kind >= self.kinds.len()) {
                return Err(format!("`{name}` uses a handle that another API declared"));
            }
            self.validate_terms(operation)?;
            for (_, argument, domain) in operation.values() {
                check_names("argument", [argument].into_iter())?;
                domain.test().map_err(|why| format!("argument `{argument}` of `{name}`: {why}"))?;
            }
        }
        for (kind, most) in &self.most_live {
            match self.kinds.get(*kind) {
                None => return Err("`at_most` names a handle that another API declared".into()),
                Some(name) if *most == 0 => return Err(format!("`at_most` allows no `{name}`")),
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn validate_terms(&self, operation: &Signature) -> Result<(), String> {
        let name = &operation.name;
        let has = |wanted: Access| operation.handles().any(|(_, _, access)| access == wanted);
        if has(Access::Keep) && !has(Access::Write) && operation.makes.is_empty() {
            return Err(format!("`{name}` has a `kept()` input, but writes no handle to keep it"));
        }
        for (position, kind, _) in operation.handles() {
            let is_entered = |state: &&String| {
                *state == NEW
                    || self.transitions(kind).any(|(.., t)| t.then.as_ref() == Some(state))
            };
            if let Some(state) = operation.terms[position].when.iter().find(|s| !is_entered(s)) {
                return Err(format!(
                    "`{name}` needs a `{}` in the state {state:?}, which no operation leads to; \
                     a handle begins in the state {NEW:?}",
                    self.kinds[kind]
                ));
            }
        }
        Ok(())
    }

    /// Each operation that changes the state of a handle of this kind, with that input's position.
    pub fn transitions(&self, kind: usize) -> impl Iterator<Item = (usize, usize, &Terms)> {
        self.operations.iter().enumerate().flat_map(move |(index, operation)| {
            let inputs = operation.handles().filter(move |(_, of, _)| *of == kind);
            let terms = inputs.map(move |(at, ..)| (index, at, &operation.terms[at]));
            terms.filter(|(.., terms)| terms.then.is_some())
        })
    }

    /// A request that makes or destroys a handle would orphan it in any server.
    pub fn allows_a_hang_up(&self, operation: usize) -> bool {
        let signature = &self.operations[operation];
        let takes = signature.handles().any(|(.., access)| access == Access::Take);
        self.is_remote && signature.makes.is_empty() && !takes
    }

    /// Equal in a parent and a worker that declared the same API.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.kinds, &self.gauges, &self.most_live, &self.crossing).hash(&mut hasher);
        for operation in &self.operations {
            (&operation.name, &operation.makes, &operation.terms, operation.may_fail)
                .hash(&mut hasher);
            operation.handles().for_each(|handle| handle.hash(&mut hasher));
            operation.values().for_each(|(position, name, _)| (position, name).hash(&mut hasher));
        }
        hasher.finish()
    }

    pub fn resource_name(&self, resource: Resource) -> &str {
        match resource {
            Resource::Gauge(index) => &self.gauges[usize::from(index)],
            _ => resource.built_in_name().unwrap_or_default(),
        }
    }

    pub fn metered(&self, resource: Resource) -> Metered {
        self.resource_name(resource).to_owned().into()
    }

    /// Whether a gauge has the name of this built-in resource, and is reported in its place.
    pub fn has_gauge_for(&self, resource: Resource) -> bool {
        resource.built_in_name().is_some_and(|name| self.gauges.iter().any(|gauge| gauge == name))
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
