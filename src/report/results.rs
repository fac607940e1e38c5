//! The reports of several checks, as one run of the command gives them.

use serde::Deserialize;
use serde_json::Value;

use super::{Coverage, Finding, Outcome, Report, Shard, fields};

/// The version of the JSON report.
pub(crate) const FORMAT: u64 = 1;

#[derive(Debug, Deserialize)]
pub(crate) struct Results {
    #[serde(rename = "results")]
    pub checks: Vec<Report>,
    pub shard: Option<Shard>,
}

/// One fault, and the subjects that show it.
pub(crate) struct Group<'a> {
    /// The first finding of the fault.
    pub finding: &'a Finding,
    /// The position of that finding's check among the results, and its own in its list.
    pub position: (usize, usize),
    pub subjects: Vec<&'a str>,
}

impl Outcome {
    pub(crate) const GRAVEST_FIRST: [Self; 4] =
        [Self::Findings, Self::Error, Self::Inconclusive, Self::Clean];

    /// The outcome of several checks together.
    pub(crate) fn gravest(outcomes: &[Self]) -> Self {
        Self::GRAVEST_FIRST.into_iter().find(|it| outcomes.contains(it)).unwrap_or(Self::Clean)
    }
}

impl Coverage {
    /// The fewest laps that any operation's longest run got, up to the horizon. An operation that
    /// was in no loop has no run.
    pub fn fewest_laps(&self) -> u32 {
        let runs = self.operations.iter().map(|operation| operation.longest_run);
        runs.filter(|laps| *laps > 0).fold(self.horizon, u32::min)
    }
}

impl Results {
    /// Reads the command's JSON report, or the one result that `Report::to_json` gives.
    pub fn from_json(text: &str) -> Result<Self, String> {
        // Parsing it as any JSON first tells damage to the file from a file of another kind.
        let json: Value = serde_json::from_str(text).map_err(|it| it.to_string())?;
        let is_one_result = match json["format"].as_u64() {
            Some(newer) if newer > FORMAT => {
                return Err(format!(
                    "it has format {newer}, and this leakproof reads format {FORMAT}: upgrade leakproof"
                ));
            }
            _ if json.get("results").is_some() => false,
            _ if json.get("outcome").is_some() => true,
            _ => return Err("it is not the JSON report of a check".into()),
        };
        // The text is read again, since a `Value` has lost the order of its keys.
        let read = fields::vet(&json, is_one_result).and_then(|()| match is_one_result {
            true => fields::read(text).map(|one| Self { checks: vec![one], shard: None }),
            false => fields::read(text),
        });
        let mut results =
            read.map_err(|why| format!("it is not the JSON report of a check: {why}"))?;
        // Reports of release 0.1 have neither of these fields.
        for report in &mut results.checks {
            report.is_model |= report.runtime.is_some();
            // Reports from before `varies` say that in their trace alone.
            report.memory.iter_mut().for_each(|it| it.varies |= it.trace.contains(": any"));
            if report.coverage.reached == 0 {
                report.coverage.reached = report.coverage.fewest_laps();
            }
        }
        Ok(results)
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::gravest(&self.checks.iter().map(Report::outcome).collect::<Vec<_>>())
    }

    /// Each check with its position, the gravest first.
    pub fn gravest_first(&self) -> impl Iterator<Item = (usize, &Report)> {
        Outcome::GRAVEST_FIRST.into_iter().flat_map(|outcome| {
            self.checks.iter().enumerate().filter(move |(_, report)| report.outcome == outcome)
        })
    }

    /// The distinct faults in one `list` of each check, the commonest first.
    pub fn groups(&self, list: fn(&Report) -> &[Finding]) -> Vec<Group<'_>> {
        let mut groups: Vec<Group<'_>> = Vec::new();
        for (check, report) in self.checks.iter().enumerate() {
            // What one check keeps apart stays apart.
            let mut taken = Vec::new();
            for (position, finding) in list(report).iter().enumerate() {
                let known = (0..groups.len()).find(|at| {
                    groups[*at].finding.signature == finding.signature && !taken.contains(at)
                });
                taken.push(known.unwrap_or(groups.len()));
                let group = match known {
                    Some(known) => &mut groups[known],
                    None => groups.push_mut(Group {
                        finding,
                        position: (check, position),
                        subjects: Vec::new(),
                    }),
                };
                group.subjects.push(&report.subject);
            }
        }
        groups.sort_by_key(|group| std::cmp::Reverse(group.subjects.len()));
        groups
    }
}
