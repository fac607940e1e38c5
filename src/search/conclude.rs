//! Turns what the search found, and what it did not get to, into a report.

use super::{Found, Identity, SCREEN_LAPS, Search, Store};
use crate::allow::{self, Culprit};
use crate::meter::Detail;
use crate::report::{Coverage, Finding, Outcome, Report};
use crate::worker::{Job, Purpose};

impl Search<'_> {
    pub(super) fn conclude(
        mut self,
        subject: String,
        store: &Store,
        error: Option<String>,
    ) -> Report {
        let mut found = std::mem::take(&mut self.found);
        self.apply_allowances(&mut found);
        let actors: Vec<_> = found
            .iter()
            .filter_map(|found| match &found.identity {
                Identity::Growth(place, _) => Some(place.actor),
                Identity::Fault(_) => None,
            })
            .collect();
        let mut found = self.merge_routes(found);
        found.iter_mut().for_each(|f| f.finding.signature = crate::identity::signature(&f.finding));
        if self.settings.save && self.settings.replay.is_none() {
            found.iter_mut().filter(|f| !f.finding.is_allowed()).for_each(|f| self.save(store, f));
        }
        let (allowed, findings): (Vec<Finding>, Vec<Finding>) =
            found.into_iter().map(|found| found.finding).partition(Finding::is_allowed);

        let mut reasons = std::mem::take(&mut self.doubts);
        if error.is_none() && findings.is_empty() {
            reasons.extend(self.gaps());
        }
        let outcome = match () {
            () if !findings.is_empty() => Outcome::Findings,
            () if error.is_some() => Outcome::Error,
            () if !reasons.is_empty() => Outcome::Inconclusive,
            () => Outcome::Clean,
        };
        let meters = self.workers.meters.iter().map(|meter| self.schema.resource_name(*meter));
        let gauges = self.schema.gauges.iter().map(String::as_str);
        let coverage = Coverage {
            cases: self.coverage.cases,
            random_cases: self.coverage.random_cases,
            horizon: self.settings.laps,
            seconds: self.clock.elapsed().as_secs_f64(),
            rust_allocations: self.coverage.allocations,
            meters: meters.chain(gauges).map(str::to_owned).collect(),
            operations: self.coverage.report(self.schema),
            curve: std::mem::take(&mut self.notes.longest.1),
            ..Coverage::default()
        };
        let runs = coverage.operations.iter().map(|it| it.longest_run).filter(|laps| *laps > 0);
        let coverage = Coverage { reached: runs.fold(coverage.horizon, u32::min), ..coverage };
        Report {
            subject,
            outcome,
            seed: self.seed,
            findings,
            suspects: Vec::new(),
            allowed,
            error,
            reasons,
            notes: self.notes.report(self.schema, |actor| actors.contains(&actor)),
            warnings: self.warnings,
            coverage,
            is_model: self.settings.is_model(),
            runtime: None,
            repeat: None,
            replay_flags: String::new(),
            soak: self.soak,
        }
    }

    fn apply_allowances(&mut self, found: &mut [Found]) {
        let mut culprits = Vec::new();
        for Found { finding, trace, identity } in found {
            let (Identity::Growth(place, stack), Some(growth)) = (&*identity, &finding.growth)
            else {
                continue;
            };
            let last = trace
                .lap_calls()
                .last()
                .map(|call| self.schema.operations[call.operation].name.clone());
            let operations = self.schema.actor_name(place.actor).into_iter().chain(last).collect();
            culprits.push((
                Culprit { stack, operations, per_lap: growth.per_lap },
                &mut finding.allowance,
            ));
        }
        for (culprit, allowance) in &mut culprits {
            **allowance = allow::judge(&self.settings.allowances, culprit);
        }
        for allowance in &self.settings.allowances {
            if !culprits.iter().any(|(culprit, _)| allowance.matches(culprit)) {
                self.warnings.push(format!("the allowance for {allowance} matched nothing"));
            }
        }
    }

    fn save(&mut self, store: &Store, found: &mut Found) {
        match store.save(self.schema, &found.trace, &found.finding.headline()) {
            Ok(path) => found.finding.saved = Some(path),
            Err(warning) if self.warnings.contains(&warning) => {}
            Err(warning) => self.warnings.push(warning),
        }
    }

    /// What was tested too little for a clean verdict.
    fn gaps(&mut self) -> Vec<String> {
        let schema = self.schema;
        let name = |operation: usize| &schema.operations[operation].name;
        let mut gaps = Vec::new();
        let failing = self.coverage.never_succeeded();
        let advice = match self.settings.is_model() {
            true => "",
            false => "; if it is an error path, mark it `.may_fail()`",
        };
        for &operation in &failing {
            let error = self.quote_error(operation);
            let error =
                error.as_deref().unwrap_or("only `try_call` and `try_create` can quote its error");
            gaps.push(format!("`{}` never succeeded ({error}){advice}", name(operation)));
        }
        let setting = if self.settings.laps < SCREEN_LAPS { "laps" } else { "time" };
        for operation in self.coverage.never_ran() {
            let why = if !self.systematic.recipes.callable().any(|other| other == operation) {
                "no operation makes a handle that it needs".to_owned()
            } else if failing.is_empty() && self.clock.is_past(1.0) {
                "raise `time`".to_owned()
            } else {
                "a handle that it needs was never made".to_owned()
            };
            gaps.push(format!("`{}` never ran: {why}", name(operation)));
        }
        for operation in self.coverage.ran_too_little() {
            gaps.push(format!(
                "`{}` ran fewer than {SCREEN_LAPS} laps: raise `{setting}`",
                name(operation)
            ));
        }
        gaps
    }

    /// Formatting an error can allocate for good, so it gets a run of its own, which is not judged.
    fn quote_error(&mut self, operation: usize) -> Option<String> {
        let job = Job {
            purpose: Purpose::Errors,
            ..self.job(&self.systematic.alone(operation), Detail::PLAIN)
        };
        let mut run = self.start_with(&job, self.seed, self.patience()).ok()?;
        _ = run.advance(1, false, self.clock.shrink_deadline());
        self.end(&mut run);
        Some(run.tallies.get(operation)?.error.as_ref()?.lines().next()?.to_owned())
    }
}
