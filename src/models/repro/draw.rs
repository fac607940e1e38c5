//! What a program draws in each lap in place of an `any`, in any language.

use super::Script;
use crate::models::operations::SEEDS;
use crate::schema::SizeRange;
use crate::trace::Call;

/// The numbers from `low` to `high`, with both, in a shuffled order. The fields are expressions.
pub(super) struct Draw {
    /// The position in that order.
    pub lap: String,
    pub low: String,
    pub high: String,
    /// What stands before the number, to make a size of it.
    pub scale: String,
    #[cfg_attr(not(feature = "tract"), expect(dead_code, reason = "C needs no cast"))]
    pub is_byte: bool,
}

impl Script<'_> {
    /// For an input of `call` that is the program's `nth` `any`, from 1. `length` is an expression
    /// for the number of the model's bytes.
    pub(super) fn draw(&self, call: &Call, index: usize, nth: usize, length: &str) -> Draw {
        let between = |low: &dyn ToString, high: &dyn ToString| Draw {
            lap: if nth == 1 { "lap".into() } else { format!("lap * {}", nth * 2 - 1) },
            low: low.to_string(),
            high: high.to_string(),
            scale: String::new(),
            is_byte: false,
        };
        match (self.schema.operations[call.operation].name.as_str(), index) {
            ("make_inputs", _) => match self.feed.dimensions[index].sizes {
                SizeRange { low, high, step: 1, .. } => between(&low, &high),
                sizes @ SizeRange { low, step, .. } => Draw {
                    scale: format!("{low} + {step} * "),
                    ..between(&0, &(sizes.count() - 1))
                },
            },
            ("vary_inputs", _) => between(&0, &(SEEDS - 1)),
            ("load_damaged", 1) => Draw { is_byte: true, ..between(&0, &255) },
            _ => between(&0, &format!("{length} - 1")),
        }
    }
}
