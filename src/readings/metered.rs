//! A resource as a report knows it, without the declaration that numbers the gauges.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::resource::{Resource, Wording};

/// In JSON it is its name, such as `c-heap`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) enum Metered {
    BuiltIn(Resource),
    /// A gauge, or a resource that a later release has added.
    Other(String),
}

impl Metered {
    pub fn name(&self) -> &str {
        match self {
            Self::BuiltIn(resource) => resource.built_in_name().unwrap_or_default(),
            Self::Other(name) => name,
        }
    }

    pub fn built_in(&self) -> Option<Resource> {
        if let Self::BuiltIn(resource) = self { Some(*resource) } else { None }
    }

    pub fn is(&self, resource: Resource) -> bool {
        self.built_in() == Some(resource)
    }

    pub fn wording(&self) -> Option<Wording> {
        self.built_in()?.wording()
    }
}

/// For a stored report that names none.
impl Default for Metered {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

impl From<String> for Metered {
    fn from(name: String) -> Self {
        Resource::named(&name).map_or(Self::Other(name), Self::BuiltIn)
    }
}

impl From<Metered> for String {
    fn from(metered: Metered) -> Self {
        metered.name().to_owned()
    }
}

impl fmt::Display for Metered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
impl schemars::JsonSchema for Metered {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Metered".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }
}
