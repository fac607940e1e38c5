//! Measures what stays resident once the setup has been made again and again, and all of it freed.
//!
//! The C library keeps freed pages that lie below a live block. That is no leak, but a server that
//! reloads sees its size rise all the same.

use std::time::Duration;

use super::cures::{lowering_resident, trim};
use super::trial::{Conditions, Trial};
use crate::report::Reloads;
use crate::search::tuning::{CURES_OF_A_MARK, MOST_RELOADING_LAPS, RELOADS};
use crate::search::{Lab, Result};
use crate::trace::Trace;
use crate::verdict::WORTH_A_CURE;
use crate::worker::Variant;

/// `trace` loads twice in each lap, and `load` is about how long one load and one run take. `None` if
/// there is no time for it, or if little stays.
pub(super) fn measure(lab: &Lab<'_>, trace: &Trace, load: Duration) -> Result<Option<Reloads>> {
    let laps = lab.settings.search_time().mul_f64(RELOADS).div_duration_f64(load * 2) as u32;
    if laps == 0 {
        return Ok(None);
    }
    let conditions =
        Conditions { detail: None, ..Conditions::new(laps.min(MOST_RELOADING_LAPS), lab.seed) };
    let until = lab.timer.after(CURES_OF_A_MARK);
    let stays = |it: &Trial| it.failures == 0.0 && it.private_bytes > WORTH_A_CURE;
    let Some(without) = Trial::run(lab, trace, conditions, until)?.filter(stays) else {
        return Ok(None);
    };
    let with =
        Trial::run(lab, trace, Conditions { variant: Some(Variant::Trim), ..conditions }, until)?;
    let setting = trim("give free pages back to the system after each release");
    let tried = Vec::from_iter(with.map(|with| (setting, with)));
    Ok(Some(Reloads {
        loads: conditions.laps * 2,
        resident_bytes: without.private_bytes,
        trace: trace.print(lab.schema),
        cures: lowering_resident(tried, &without, |trial| trial.private_bytes),
    }))
}
