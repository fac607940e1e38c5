//! Whether a whole trace keeps the rules, so that the harness never misuses an API and blames it.

use super::scope::{Part, Scope};
use super::{HandleId, Trace};
use crate::schema::Schema;

/// The position of a step, and the rule that it breaks.
type Breach = (usize, &'static str);

impl Trace {
    pub(super) fn part_of(&self, position: usize) -> Part {
        if position < self.setup_len { Part::Setup } else { Part::Lap }
    }

    fn apply_from(&self, first: usize, scope: &mut Scope<'_>) -> Result<(), Breach> {
        self.steps.iter().enumerate().skip(first).try_for_each(|(position, step)| {
            scope.apply(self.part_of(position), step).map_err(|rule| (position, rule))
        })
    }

    /// The first step that breaks a rule.
    pub(super) fn validate(&self, schema: &Schema) -> Result<(), Breach> {
        let mut scope = Scope::new(schema, self.new_thread);
        self.apply_from(0, &mut scope)?;
        if !scope.has_changed_a_state() {
            return Ok(());
        }
        // A call sets a state outright, so every later lap begins as the second does.
        scope.destroy_all(Part::Lap);
        let rule = "the loop leaves a handle in a state in which this call is not legal";
        self.apply_from(self.setup_len, &mut scope).map_err(|(position, _)| (position, rule))
    }

    /// Without the steps that break a rule.
    pub(super) fn repaired(mut self, schema: &Schema) -> Self {
        while let Err((broken, _)) = self.validate(schema) {
            self = self.without(|position| position == broken);
        }
        self
    }

    /// Every handle of a valid trace, each before those that it depends on.
    pub fn order_of_destruction(&self, schema: &Schema) -> Vec<HandleId> {
        let mut scope = Scope::new(schema, self.new_thread);
        _ = self.apply_from(0, &mut scope);
        scope.destroy_all(Part::Lap);
        scope.destroy_all(Part::Setup);
        scope.gone
    }
}
