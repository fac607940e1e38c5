//! The results of checks, in the form that they have in the JSON report.
//!
//! Every other report is made from this, so that a merged run gets the same ones as a single run.

use std::fmt::Write;

use leakproof::__private::{count, printable};
use leakproof::{Outcome, Report};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::BAD_INPUT;
use crate::values::Shard;

const FORMAT: u64 = 1;

/// The gravest first, each with its name and exit status.
pub const OUTCOMES: [(Outcome, &str, u8); 4] = [
    (Outcome::Findings, "findings", 1),
    (Outcome::Error, "error", BAD_INPUT),
    (Outcome::Inconclusive, "inconclusive", 3),
    (Outcome::Clean, "clean", 0),
];

/// Reads a field that may be missing.
pub trait Field {
    fn text(&self) -> &str;
    fn number(&self) -> f64;
    fn list(&self) -> &[Value];
}

impl Field for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn number(&self) -> f64 {
        self.as_f64().unwrap_or_default()
    }

    fn list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}

/// One element of `results`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checked(pub Value);

impl Checked {
    pub fn of(report: &Report) -> Self {
        Self(serde_json::from_str(&report.to_json()).expect("a report is JSON"))
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::deserialize(&self.0["outcome"]).unwrap_or(Outcome::Error)
    }

    pub fn subject(&self) -> &str {
        self.0["subject"].text()
    }

    pub fn text(&self) -> &str {
        self.0["text"].text()
    }

    pub fn findings(&self) -> &[Value] {
        self.0["findings"].list()
    }

    /// The findings' headlines, or else why it is not clean, or else what was covered.
    pub fn gist(&self) -> Vec<String> {
        let first_line = |text: &Value| text.text().lines().next().unwrap_or_default().to_owned();
        let coverage = &self.0["coverage"];
        match self.outcome() {
            Outcome::Findings => {
                self.findings().iter().map(|found| first_line(&found["headline"])).collect()
            }
            Outcome::Inconclusive => self.0["reasons"].list().iter().map(first_line).collect(),
            Outcome::Clean => {
                let runs =
                    coverage["operations"].list().iter().map(|it| it["longest_run"].number());
                let horizon = coverage["horizon"].number();
                vec![format!(
                    "{}, with every operation for at least {}",
                    count(coverage["cases"].number(), "case"),
                    count(runs.filter(|laps| *laps > 0.0).fold(horizon, f64::min), "lap")
                )]
            }
            _ => vec![first_line(&self.0["error"])],
        }
    }

    /// Gives a result from a release that wrote fewer fields those that are shown.
    fn complete(&mut self) {
        let findings =
            self.0.get_mut("findings").and_then(Value::as_array_mut).into_iter().flatten();
        for found in findings.filter_map(Value::as_object_mut) {
            let field = |name: &str| found.get(name).map_or("", Field::text).to_owned();
            let stack =
                found.get("stack").map_or(&[][..], Field::list).iter().take(2).map(Field::text);
            let place = stack.collect::<Vec<_>>().join(" ");
            let headline = format!("{}: {}{}", field("kind"), field("resource"), field("message"));
            let (signature, text) =
                (format!("{headline} {place}"), format!("{headline}\n\n{}", field("trace")));
            for (name, value) in [("headline", headline), ("signature", signature), ("text", text)]
            {
                found.entry(name).or_insert(value.into());
            }
        }
        if self.text().is_empty() {
            self.rewrite_text();
        }
    }

    /// For a result that no single check has described.
    pub fn rewrite_text(&mut self) {
        let mut text = format!("leakproof: {}: {}", self.0["outcome"].text(), self.subject());
        match self.outcome() {
            Outcome::Findings => self
                .findings()
                .iter()
                .for_each(|f| _ = write!(text, "\n\n{}", f["text"].text().trim_end())),
            _ => _ = write!(text, ": {}", self.gist().join("; ")),
        }
        self.0["text"] = text.into();
    }
}

/// One fault, and the subjects that show it.
#[derive(Serialize)]
pub struct Group<'a> {
    signature: &'a str,
    pub headline: &'a str,
    pub subjects: Vec<&'a str>,
    /// The first finding, and the positions of its check and of itself.
    #[serde(skip)]
    pub first: (&'a Value, usize, usize),
}

pub struct Results {
    pub checks: Vec<Checked>,
    pub shard: Option<Shard>,
}

impl Results {
    pub fn from_json(text: &str) -> Result<Self, String> {
        let json: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if let Some(newer) = json["format"].as_u64().filter(|format| *format > FORMAT) {
            return Err(format!(
                "it has format {newer}, and this leakproof reads format {FORMAT}: upgrade leakproof"
            ));
        }
        // A library check's `to_json` gives one result alone.
        let results = json["results"].as_array().map_or(std::slice::from_ref(&json), Vec::as_slice);
        let is_result = |result: &Value| {
            result["subject"].is_string() && Outcome::deserialize(&result["outcome"]).is_ok()
        };
        if !results.iter().all(is_result) {
            return Err("it is not the JSON report of a check".into());
        }
        let mut checks: Vec<Checked> = results.iter().cloned().map(Checked).collect();
        checks.iter_mut().for_each(Checked::complete);
        Ok(Self { checks, shard: Shard::deserialize(&json["shard"]).ok() })
    }

    pub fn to_json(&self) -> String {
        let (results, groups) = (&self.checks, self.groups());
        format!(
            "{:#}",
            json!({"format": FORMAT, "results": results, "groups": groups, "shard": self.shard})
        )
    }

    /// Of several results, the first of findings, error and inconclusive that any has.
    pub fn exit_status(&self) -> u8 {
        OUTCOMES
            .iter()
            .find(|(outcome, ..)| self.count(*outcome) > 0)
            .map_or(0, |gravest| gravest.2)
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.checks.iter().filter(|checked| checked.outcome() == outcome).count()
    }

    /// Such as `3 checks: 1 with findings, 2 clean`.
    pub fn tally(&self) -> String {
        let names = ["with findings", "with an error", "inconclusive", "clean"];
        let counts = OUTCOMES.iter().map(|(outcome, ..)| self.count(*outcome)).zip(names);
        let parts: Vec<String> =
            counts.filter(|part| part.0 > 0).map(|(n, name)| format!("{n} {name}")).collect();
        let all = count(self.checks.len() as f64, "check");
        if parts.is_empty() { all } else { format!("{all}: {}", parts.join(", ")) }
    }

    /// The commonest first.
    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut groups: Vec<Group<'_>> = Vec::new();
        for (check, checked) in self.checks.iter().enumerate() {
            // What one check keeps apart stays apart.
            let mut taken = Vec::new();
            for (position, found) in checked.findings().iter().enumerate() {
                let (signature, headline) = (found["signature"].text(), found["headline"].text());
                let known = (0..groups.len())
                    .find(|at| groups[*at].signature == signature && !taken.contains(at));
                taken.push(known.unwrap_or(groups.len()));
                let group = match known {
                    Some(known) => &mut groups[known],
                    None => groups.push_mut(Group {
                        signature,
                        headline,
                        subjects: Vec::new(),
                        first: (found, check, position),
                    }),
                };
                group.subjects.push(checked.subject());
            }
        }
        groups.sort_by_key(|group| std::cmp::Reverse(group.subjects.len()));
        groups
    }

    pub fn summary(&self) -> String {
        let mut text = format!("{}\n", self.tally());
        for Group { headline, subjects, first, .. } in self.groups() {
            _ = writeln!(text, "\n{headline}");
            if let Some(frame) = first.0["stack"][0].as_str() {
                _ = writeln!(text, "  allocated by {frame}");
            }
            _ = match subjects.len() - 1 {
                0 => writeln!(text, "  in {}", subjects[0]),
                more => writeln!(text, "  in {} and {}", subjects[0], count(more as f64, "other")),
            };
        }
        printable(&text)
    }
}
