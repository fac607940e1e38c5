//! Checks many models, each in a process of its own, so that none can stop the rest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;

use crate::Outcome;
use walkdir::{DirEntry, WalkDir};

use super::arguments::{CheckOptions, RuntimeName};
use super::values::Words;
use crate::report::{Report, Results, Shard};
use crate::worker::os::die_with_this_thread;

pub fn check(
    paths: &[PathBuf],
    shard: Option<Shard>,
    options: &CheckOptions,
) -> Result<u8, String> {
    options.model.validate()?;
    let extension = if options.model.runtime == RuntimeName::Tvm { "so" } else { "onnx" };
    let models = find_models(paths, extension)?;
    let output = super::check::open_output(options, &models)?;
    let Shard { index, of } = shard.unwrap_or(Shard { index: 1, of: 1 });
    let models: Vec<&PathBuf> =
        models.iter().skip(usize::from(index) - 1).step_by(of.into()).collect();

    let lanes = options.search.jobs().min(models.len()).max(1);
    let words = (Words(vec!["check".into()]).model(&options.model).search(&options.search))
        .flag("--seed", options.search.seed.map(|seed| seed.to_string()))
        .flag("--repro", &options.repro)
        .flag("--jobs", [(options.search.jobs() / lanes).to_string()])
        .flag("--json", ["-"]);
    let is_brief = paths.iter().any(|path| path.is_dir());
    let (next, (sender, finished)) = (AtomicUsize::new(0), mpsc::channel());
    let mut checks = Vec::new();
    std::thread::scope(|scope| {
        for sender in vec![sender; lanes] {
            let (next, models, words) = (&next, &models, &words);
            scope.spawn(move || {
                let taken = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                for (position, model) in taken.map_while(|at| Some((at, models.get(at)?))) {
                    _ = sender.send((position, check_apart(model, words)));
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

/// In an order that is the same on every machine, so that shards agree on it.
fn find_models(paths: &[PathBuf], extension: &str) -> Result<Vec<PathBuf>, String> {
    let is_hidden = |entry: &DirEntry| {
        entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let is_model =
        |path: &Path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension));
    let mut models = Vec::new();
    for path in paths {
        if !path.is_dir() {
            models.push(path.clone());
            continue;
        }
        let before = models.len();
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| !is_hidden(entry)) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() || !is_model(entry.path()) => {}
                Ok(entry) => models.push(entry.into_path()),
                // A model or a folder that cannot be read gets a result that says so.
                Err(error) if error.loop_ancestor().is_none() => {
                    models.extend(
                        error.path().filter(|at| is_model(at) || at.is_dir()).map(Path::to_owned),
                    );
                }
                Err(_) => {}
            }
        }
        if models.len() == before {
            return Err(format!("there is no .{extension} file in {}", path.display()));
        }
    }
    Ok(models)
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
