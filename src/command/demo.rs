//! `leakproof demo`: checks each re-enactment, faulty and fixed.

use super::arguments::SearchOptions;
use super::output::Output;
use super::progress;
use super::values::Words;
use crate::render::Tone;
use crate::report::Results;
use crate::{Api, Outcome};

/// A re-enacted bug report: its name, its story, and what declares it. The last is told whether
/// the faulty twin is wanted, or the fixed one.
pub type Demo = (&'static str, &'static str, Box<dyn Fn(&mut Api, bool)>);

/// Returns 0 if each faulty twin is caught and each fixed one passes, and otherwise 1.
pub fn run(demos: &[Demo], search: &SearchOptions) -> Result<u8, String> {
    let output = Output::for_reports(
        &search.files,
        &Vec::from_iter(search.allow.iter().map(AsRef::as_ref)),
    )?;
    let (mut reports, mut surprises) = (Vec::new(), 0);
    for (name, story, declare) in demos {
        output.say_headed(Tone::Heading, &format!("== {story}\n"));
        for (is_faulty, label, expected) in
            [(true, "faulty", Outcome::Findings), (false, "fixed", Outcome::Clean)]
        {
            let check = search
                .to_check("demo".into(), Words::default(), None)
                .save(false)
                .name(&format!("{name}-{label}"));
            let report = progress::shown(check, |check| check.run(|api| declare(api, is_faulty)));
            if let (Outcome::Error, Some(error)) = (report.outcome(), report.error()) {
                return Err(error.to_owned());
            }
            // An allowance that the user gave does not undo the catch.
            let is_caught = is_faulty && !report.allowed().is_empty();
            if report.outcome() != expected && !is_caught {
                surprises += 1;
                output.say(&format!("\nthe {label} twin did not end as it should:\n{report}\n\n"));
            } else if !is_faulty {
                output.say("\nthe fixed twin is clean\n\n");
            } else {
                for finding in report.findings().iter().chain(report.allowed()) {
                    output.say("\n");
                    output.say_headed(Tone::Bad, &finding.to_string());
                }
            }
            reports.push(report);
        }
    }
    output.say(&match surprises {
        0 => "every faulty twin was caught, and every fixed twin is clean\n".to_owned(),
        _ => format!("{surprises} of {} twins did not end as they should\n", reports.len()),
    });
    output.finish(&Results { checks: reports, shard: None })?;
    Ok(u8::from(surprises > 0))
}
