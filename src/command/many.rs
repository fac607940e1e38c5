//! Checks many models, each in a process of its own, so that none can stop the rest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;

use crate::Outcome;

use super::arguments::CheckOptions;
use super::given::{Given, Settled};
use super::values::Words;
use crate::report::{Report, Results, Shard};
use crate::worker::os::die_with_this_thread;

pub fn check(given: &Given, paths: &[PathBuf], shard: Option<Shard>) -> Result<u8, String> {
    let models = given.models_in(paths)?;
    let options = &given.laid_over(None)?.check_options();
    let output = super::check::open_output(options, models.iter().map(PathBuf::as_path))?;
    let each = settle(given, &models)?;
    let models: Vec<_> = shard.unwrap_or(Shard::WHOLE).pick(models.iter().zip(each)).collect();

    let lanes = options.search.jobs().min(models.len()).max(1);
    let words = |own: &CheckOptions| {
        (Words(vec!["check".into()]).checked(own).search(&own.search))
            .flag("--seed", own.search.seed.map(|seed| seed.to_string()))
            .flag("--repro", &own.repro)
            .flag("--jobs", [(options.search.jobs() / lanes).to_string()])
            .flag("--json", ["-"])
    };
    let is_brief = paths.iter().any(|path| path.is_dir());
    let (next, (sender, finished)) = (AtomicUsize::new(0), mpsc::channel());
    let mut checks = Vec::new();
    std::thread::scope(|scope| {
        for sender in vec![sender; lanes] {
            let (next, models, words) = (&next, &models, &words);
            scope.spawn(move || {
                let taken = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                for (position, (model, own)) in taken.map_while(|at| Some((at, models.get(at)?))) {
                    _ = sender.send((position, check_apart(model, &words(own))));
                }
            });
        }
        // Results are shown in the order of the models, whichever ends first.
        let mut waiting = BTreeMap::new();
        for (position, report) in finished {
            waiting.insert(position, report);
            while let Some(report) = waiting.remove(&checks.len()) {
                if is_brief && report.outcome == Outcome::Clean {
                    output.say_toned(&report.in_brief());
                } else {
                    if !checks.is_empty() && report.outcome != Outcome::Error {
                        output.say("\n");
                    }
                    output.show(&report);
                }
                checks.push(report);
            }
        }
    });
    let results = Results { checks, shard };
    output.say_toned(&results.summary());
    output.finish_reports(&results)
}

/// The options of each model, whole, so that its process need not read the file again.
fn settle(given: &Given, models: &[PathBuf]) -> Result<Vec<CheckOptions>, String> {
    let mut options: Vec<CheckOptions> =
        given.for_models(models)?.iter_mut().map(Settled::check_options).collect();
    options.iter_mut().for_each(|it| it.model.no_config |= given.has_config());
    Ok(options)
}

fn check_apart(model: &Path, words: &Words) -> Report {
    let run = || -> Result<Report, String> {
        if model.is_dir() {
            return Err("this folder cannot be read".into());
        }
        let mut command = Command::new(std::env::current_exe().map_err(|error| error.to_string())?);
        die_with_this_thread(command.args(&words.0).arg("--").arg(model).stdin(Stdio::null()));
        let ended =
            command.output().map_err(|error| format!("its check cannot be started: {error}"))?;
        let results = Results::from_json(&String::from_utf8_lossy(&ended.stdout));
        results.ok().and_then(|mut results| results.checks.pop()).ok_or_else(|| {
            // The child ended before it had a report to write, so its last line is all there is.
            let errors = String::from_utf8_lossy(&ended.stderr);
            let last = errors.lines().last().unwrap_or_default();
            let cause = last.strip_prefix(super::ERROR_PREFIX).map(str::to_owned);
            cause.unwrap_or_else(|| format!("its check ended with {}: {last}", ended.status))
        })
    };
    run().unwrap_or_else(|why| Report::of_error(model.display().to_string(), None, why))
}
