//! The names by which a user can speak of a model's parts.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub dimensions: Vec<String>,
    pub operations: Vec<String>,
}

impl Outline {
    pub fn find_operation(&self, name: &str) -> Result<usize, String> {
        let position = self.operations.iter().position(|known| known == name.trim());
        position.ok_or_else(|| {
            format!("it has no operation `{name}`; it has {}", self.operations.join(", "))
        })
    }

    /// The message for a name that is none of its dimensions.
    pub fn lacks_dimension(&self, name: &str) -> String {
        match self.dimensions.is_empty() {
            true => format!("it has no free dimension, so none named `{name}`"),
            false => {
                format!("it has no free dimension `{name}`; it has {}", self.dimensions.join(", "))
            }
        }
    }
}
