//! Traces in which a client goes away.

use super::Systematic;
use crate::trace::{HangUp, Step, Trace};

/// Each operation that may be hung up on, alone in a loop, for each moment at which it may.
pub(crate) fn hang_ups(api: Systematic<'_>) -> Vec<Trace> {
    let operations = || api.recipes.callable().filter(|it| api.schema.allows_a_hang_up(*it));
    let each = |moment| operations().map(move |it| hung_up(api, api.alone(it), moment));
    HangUp::ALL.into_iter().flat_map(each).collect()
}

/// All those operations in one loop, for each moment.
pub(super) fn on_everything(api: Systematic<'_>) -> impl Iterator<Item = Trace> {
    let operations: Vec<usize> =
        api.recipes.callable().filter(|it| api.schema.allows_a_hang_up(*it)).collect();
    let together = api.together(&operations, &|_| true);
    HangUp::ALL.into_iter().map(move |moment| hung_up(api, together.clone(), moment))
}

fn hung_up(api: Systematic<'_>, mut trace: Trace, moment: HangUp) -> Trace {
    for step in &mut trace.steps[trace.setup_len..] {
        if let Step::Call(call) = step {
            call.hang_up = api.schema.allows_a_hang_up(call.operation).then_some(moment);
        }
    }
    trace
}
