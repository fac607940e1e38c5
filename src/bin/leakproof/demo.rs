//! `leakproof demo`: checks each re-enactment, faulty and fixed.

use leakproof::Outcome;

use crate::arguments::SearchOptions;
use crate::output::Output;
use crate::progress;
use crate::reenactments::{ALL, Reenactment, Twin};
use crate::results::{Checked, Results};
use crate::values::Words;

/// Returns 0 if each faulty twin is caught and each fixed one passes, and otherwise 1.
pub fn run(search: &SearchOptions) -> Result<u8, String> {
    let output = Output::for_reports(&search.files, &[])?;
    let (mut reports, mut surprises) = (Vec::new(), 0);
    for Reenactment { name, story, declare } in ALL {
        output.say(&format!("== {story}\n"));
        for (twin, label, expected) in
            [(Twin::Faulty, "faulty", Outcome::Findings), (Twin::Fixed, "fixed", Outcome::Clean)]
        {
            let check = search
                .to_check("demo".into(), Words::default(), None)
                .save(false)
                .name(&format!("{name}-{label}"));
            let report = progress::shown(check, |check| check.run(|api| declare(api, twin)));
            if let (Outcome::Error, Some(error)) = (report.outcome(), report.error()) {
                return Err(error.to_owned());
            }
            // An allowance that the user gave does not undo the catch.
            let is_caught = twin == Twin::Faulty && !report.allowed().is_empty();
            if report.outcome() != expected && !is_caught {
                surprises += 1;
                output.say(&format!("\nthe {label} twin did not end as it should:\n{report}\n\n"));
            } else if twin == Twin::Fixed {
                output.say("\nthe fixed twin is clean\n\n");
            } else {
                report
                    .findings()
                    .iter()
                    .chain(report.allowed())
                    .for_each(|f| output.say(&format!("\n{f}")));
            }
            reports.push(report);
        }
    }
    output.say(&match surprises {
        0 => "every faulty twin was caught, and every fixed twin is clean\n".to_owned(),
        _ => format!("{surprises} of {} twins did not end as they should\n", reports.len()),
    });
    output.finish(&Results { checks: reports.iter().map(Checked::of).collect(), shard: None })?;
    Ok(u8::from(surprises > 0))
}
