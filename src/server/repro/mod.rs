//! Writes, for each finding and suspect, a shell script that shows it with `curl` and no leakproof.

mod calls;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use super::Service;
use crate::readings::Resource;
use crate::render::{printable, shell_word};
use crate::report::{Accumulation, Finding, Kind, Report};
use crate::schema::Schema;
use crate::text_file::new_folder;
use crate::trace::{Step, Trace, TraceFile};
use calls::Calls;

/// A script runs until it has leaked about this much, so that what warms up is small beside it.
const BYTES_TO_SHOW: f64 = (8 << 20) as f64;
const FEWEST_LAPS: u32 = 64;
/// Each request starts a `curl`, so more laps than these would take too long.
const MOST_LAPS: u32 = 1 << 16;
const LAPS_FOR_A_FAULT: u32 = 4096;
/// A block as large as this may be allocated, and never be touched.
const LARGE_BLOCK: f64 = 8192.0;

pub(crate) struct Repros<'a> {
    pub service: &'a Service,
    pub schema: &'a Schema,
    pub call_timeout: Duration,
}

impl Repros<'_> {
    /// Each goes into a folder of its own in `parent`, whose name begins with `stem`.
    pub fn write_all(&self, parent: &Path, stem: &str, report: &mut Report) {
        for finding in report.findings.iter_mut().chain(&mut report.suspects) {
            let written = self.script(finding).and_then(|(script, files)| {
                write(parent, &format!("{stem}-{}", finding.kind), &script, &files)
                    .map_err(|why| format!("{}: {why}", parent.display()))
            });
            match written.map_err(|why| format!("no repro was written: {why}")) {
                Ok(folder) => finding.repro = Some(folder.display().to_string()),
                Err(warning) if report.warnings.contains(&warning) => {}
                Err(warning) => report.warnings.push(warning),
            }
        }
    }

    /// With the files that it reads.
    fn script(&self, finding: &Finding) -> Result<(String, Vec<Vec<u8>>), String> {
        let trace = TraceFile::read(&finding.trace)?.trace(self.schema)?;
        let end = match &finding.growth {
            Some(_) if finding.kind == Kind::Growth && !makes_a_handle(trace.setup()) => {
                return Err("the growth needs one connection, and each `curl` makes its own".into());
            }
            Some(growth) => measurement(growth, &trace)?,
            None if finding.kind == Kind::Retained => {
                return Err("a script cannot measure what is kept between calls".into());
            }
            None => {
                let laps = finding.failing_from_lap().unwrap_or(0).saturating_mul(2);
                let laps = if trace.lap().is_empty() { 1 } else { laps.max(LAPS_FOR_A_FAULT) };
                format!("laps {laps}\necho 'every request got its response'\n")
            }
        };
        let exhausted = finding.exhaustion.as_ref().map(|it| &*it.failing_operation);
        let ends_at = (finding.growth.is_none(), exhausted);
        let mut calls = Calls::new(&self.service.requests, self.call_timeout, ends_at);
        let (setup, mut lap) = (calls.steps(trace.setup()), calls.steps(trace.lap()));
        let of_the_lap = |it: &u32| trace.lap().iter().any(|step| step.makes().contains(it));
        let left = trace.order_of_destruction(self.schema).into_iter().filter(of_the_lap);
        lap.extend(left.filter_map(|handle| calls.destroy(handle)));

        let lines =
            |all: &[String], indent| all.iter().map(|it| format!("{indent}{it}\n")).collect();
        let [setup, lap]: [String; 2] = [lines(&setup, ""), lines(&lap, "    ")];
        let program = self.service.program.iter().map(|it| shell_word(&it.to_string_lossy()));
        let folder = env::current_dir().map_err(|why| why.to_string())?;
        let script = format!(
            "#!/usr/bin/env bash\n# {}\n\
             # It starts the server, and ends with the status 1 while the fault is there. To try\n\
             # another server, give its command as the arguments.\n\
             here=$(cd \"$(dirname \"$0\")\" && pwd)\n\
             (($#)) || {{ cd {} && set -- {}; }}\n\n\
             lap() {{\n{lap}    :\n}}\n\n{}\nstart \"$@\"\n{setup}{end}",
            printable(&finding.headline()).replace('\n', " "),
            shell_word(&folder.to_string_lossy()),
            Vec::from_iter(program).join(" "),
            without_first_line(include_str!("start.sh")),
        );
        Ok((script, calls.files))
    }
}

fn makes_a_handle(steps: &[Step]) -> bool {
    steps.iter().any(|step| !step.makes().is_empty())
}

/// That line is for the linter.
fn without_first_line(text: &str) -> &str {
    text.split_once('\n').map_or(text, |(_, rest)| rest)
}

/// The first quarter of the laps is a warm-up.
fn measurement(growth: &Accumulation, trace: &Trace) -> Result<String, String> {
    let is_untouched = growth.per_lap > growth.blocks_per_lap * LARGE_BLOCK;
    let (reading, unit) = match growth.resource.built_in() {
        Some(Resource::Fd) => {
            ("for pid in $(processes); do ls \"/proc/$pid/fd\"; done | wc -l", "file descriptors")
        }
        Some(Resource::Thread) => ("total Threads", "threads"),
        Some(Resource::Process) => ("processes | wc -l", "processes"),
        Some(resource) if resource.is_memory() && is_untouched => ("total VmData", "KiB"),
        Some(resource) if resource.goes_with_its_holder() => ("total RssAnon", "KiB"),
        _ => return Err(format!("a script cannot measure the resource `{}`", growth.resource)),
    };
    let (wanted, per_lap) = match unit {
        "KiB" => (BYTES_TO_SHOW / growth.per_lap, growth.per_lap / 1024.0),
        _ => (f64::from(FEWEST_LAPS) / growth.per_lap, growth.per_lap),
    };
    let values = growth.values.map_or(MOST_LAPS, |it| it.min(MOST_LAPS.into()) as u32);
    let laps = (wanted as u32).max(FEWEST_LAPS).min(values).max(8);
    let (warm_up, measured) = (laps / 4, laps * 3 / 4);
    let least = (per_lap * f64::from(measured) / 2.0).ceil();
    // What a broken connection leaves for a few seconds must have reached its level first.
    let hangs_up = trace.hangs_up() && growth.values.is_none();
    let lingering =
        if hangs_up { "SECONDS=0\nwhile ((SECONDS < 8)); do laps 1; done\n" } else { "" };
    Ok(format!(
        "\nreading() {{\n    sleep 0.5\n    {reading}\n}}\n\n{}\n\
         {lingering}laps {warm_up}\nmeasure {measured} {least} '{unit}'\n",
        without_first_line(include_str!("measure.sh")),
    ))
}

fn write(parent: &Path, name: &str, script: &str, files: &[Vec<u8>]) -> io::Result<PathBuf> {
    let folder = new_folder(parent, name)?;
    for (number, bytes) in files.iter().enumerate() {
        fs::write(folder.join(format!("part-{number}")), bytes)?;
    }
    let path = folder.join("repro.sh");
    fs::write(&path, script)?;
    let readers = fs::metadata(&path)?.permissions().mode();
    fs::set_permissions(path, fs::Permissions::from_mode(readers | (readers & 0o444) >> 2))?;
    Ok(folder)
}
