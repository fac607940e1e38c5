//! The shortest way to make each kind of handle.

use super::states::route;
use crate::schema::{NEW, Schema};

/// An error path seldom yields a handle, so it is the last resort.
const MAY_FAIL_COST: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Recipes {
    /// For each operation, the calls needed to reach it from nothing, itself included.
    costs: Vec<Option<u64>>,
    /// For each kind, the operations that can make it, cheapest first.
    creators: Vec<Vec<usize>>,
}

impl Recipes {
    pub fn new(schema: &Schema) -> Self {
        let mut costs = vec![None; schema.operations.len()];
        let mut kinds: Vec<Option<u64>> = vec![None; schema.kinds.len()];
        let mut is_settled = false;
        while !std::mem::replace(&mut is_settled, true) {
            for (operation, cost) in schema.operations.iter().zip(&mut costs) {
                let own = if operation.may_fail { MAY_FAIL_COST } else { 1 };
                let mut inputs = operation.handles().map(|(_, kind, _)| kinds[kind]);
                *cost = inputs.try_fold(own, |sum, input| Some(sum.saturating_add(input?)));
                *cost = cost.filter(|_| !operation.is_left_out);
                for &kind in &operation.makes {
                    if cost.is_some_and(|cost| kinds[kind].is_none_or(|best| cost < best)) {
                        kinds[kind] = *cost;
                        is_settled = false;
                    }
                }
            }
        }
        let mut creators = vec![Vec::new(); schema.kinds.len()];
        for (index, operation) in schema.operations.iter().enumerate() {
            for &kind in operation.makes.iter().filter(|_| costs[index].is_some()) {
                creators[kind].push(index);
                creators[kind].dedup();
            }
        }
        creators.iter_mut().for_each(|list| list.sort_by_key(|index| costs[*index]));
        Self { costs, creators }
    }

    /// These operations, and those that make their handles or lead them to the states they need.
    pub fn with_their_needs(&self, schema: &Schema, mut operations: Vec<usize>) -> Vec<usize> {
        let mut next = 0;
        while let Some(signature) = operations.get(next).map(|it| &schema.operations[*it]) {
            for (position, kind, _) in signature.handles() {
                let calls = route((schema, self), kind, NEW, &signature.terms[position]);
                let leading = calls.into_iter().flatten().map(|(operation, _)| operation);
                for needed in self.creators(kind).first().copied().into_iter().chain(leading) {
                    operations.extend((!operations.contains(&needed)).then_some(needed));
                }
            }
            next += 1;
        }
        operations
    }

    /// The operations whose inputs can all be made.
    pub fn callable(&self) -> impl Iterator<Item = usize> {
        (0..self.costs.len()).filter(|operation| self.is_callable(*operation))
    }

    pub fn is_callable(&self, operation: usize) -> bool {
        self.costs[operation].is_some()
    }

    /// How many calls it takes to reach an operation from nothing, itself included.
    pub fn depth(&self, operation: usize) -> u64 {
        self.costs[operation].unwrap_or(u64::MAX)
    }

    pub fn creators(&self, kind: usize) -> &[usize] {
        &self.creators[kind]
    }
}
