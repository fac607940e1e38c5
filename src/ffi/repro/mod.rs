//! Writes, for each finding and suspect, a Python script that shows it without leakproof.

mod calls;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::Deserialize;

use super::spec::OperationSpec;
use crate::readings::Resource;
use crate::render::printable;
use crate::report::{Accumulation, Finding, Kind, Report};
use crate::schema::Schema;
use crate::text_file::new_folder;
use crate::trace::{Trace, TraceFile};
use calls::{Callee, Calls};

/// A script runs until it has leaked about this much, so that what warms up is small beside it.
const BYTES_TO_SHOW: f64 = (4 << 20) as f64;
const FEWEST_LAPS: u32 = 64;
const LAPS_FOR_A_FAULT: u32 = 4096;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Repro {
    folder: PathBuf,
    /// Or why the operations cannot be called from a script.
    source: Result<Source, String>,
}

/// The file that defines the operations, as `_source.py` gives it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    name: String,
    versions: String,
    pieces: Vec<Piece>,
    calls: Vec<Callee>,
    gauges: Vec<String>,
    /// Each file to copy, by its path in the repro.
    files: BTreeMap<PathBuf, PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Piece {
    text: String,
    /// The operations that need it. `None` if every script does.
    #[serde(rename = "for")]
    users: Option<Vec<usize>>,
}

impl Repro {
    pub fn write_all(
        &self,
        (schema, operations): (&Schema, &[OperationSpec]),
        call_timeout: Duration,
        report: &mut Report,
    ) {
        let tallies = report.coverage.operations.iter();
        let failing = tallies.filter(|it| it.may_fail || it.successes < it.calls);
        let failing: Vec<&str> = failing.map(|it| it.name.as_str()).collect();
        for finding in report.findings.iter_mut().chain(&mut report.suspects) {
            let written = self.source.as_ref().map_err(String::clone).and_then(|source| {
                let trace = TraceFile::read(&finding.trace).and_then(|file| file.trace(schema))?;
                // The error that ends the script is what shows an exhaustion.
                let exhausted = finding.exhaustion.as_ref().map(|it| &*it.failing_operation);
                let failing =
                    Vec::from_iter(failing.iter().copied().filter(|it| Some(*it) != exhausted));
                let calls = Calls::new((schema, operations), &source.calls, &failing, &trace);
                let script = source.script(finding, (schema, &trace), calls, call_timeout)?;
                let folder = source.write(&self.folder, finding.kind, &script);
                folder.map_err(|why| format!("{}: {why}", self.folder.display()))
            });
            match written.map_err(|why| format!("no repro was written: {why}")) {
                Ok(folder) => finding.repro = Some(folder.display().to_string()),
                Err(warning) if report.warnings.contains(&warning) => {}
                Err(warning) => report.warnings.push(warning),
            }
        }
    }
}

impl Source {
    fn write(&self, parent: &Path, kind: Kind, script: &str) -> io::Result<PathBuf> {
        let folder = new_folder(parent, &format!("{}-{kind}", self.name))?;
        for (path, original) in &self.files {
            let copy = folder.join(path);
            copy.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::copy(original, copy)?;
        }
        fs::write(folder.join("repro.py"), script).map(|()| folder)
    }

    fn script(
        &self,
        finding: &Finding,
        (schema, trace): (&Schema, &Trace),
        calls: Calls<'_>,
        call_timeout: Duration,
    ) -> Result<String, String> {
        let is_needed = |piece: &&Piece| {
            piece.users.as_ref().is_none_or(|all| all.iter().any(|it| trace.calls_operation(*it)))
        };
        let pieces = self.pieces.iter().filter(is_needed).map(|piece| piece.text.as_str());
        let (future, pieces): (Vec<_>, Vec<_>) =
            pieces.partition(|text| text.starts_with("from __future__"));
        let comment = |text: &str| printable(text).replace('\n', " ");
        let head = format!(
            "# {}\n# Seen with {}.\n# Run it with `python repro.py`. It ends with an error while the fault is there.\n{}",
            comment(&finding.headline()),
            comment(&self.versions),
            future.iter().map(|line| format!("{line}\n")).collect::<String>(),
        );
        let end = match &finding.growth {
            Some(growth) => self.measurement(growth, schema)?,
            None => format!(
                "for _ in range({}):\n    \
                     __import__('faulthandler').dump_traceback_later({}, exit=True)\n    _lap()\n",
                LAPS_FOR_A_FAULT.max(finding.failing_from_lap().unwrap_or(0).saturating_mul(2)),
                call_timeout.as_secs_f64() * trace.calls().count() as f64
            ),
        };
        let spaced = |text: &&str| {
            if text.contains('\n') { format!("\n{text}\n\n") } else { format!("{text}\n") }
        };
        let source: String = pieces.iter().map(spaced).collect();
        let parts = [head, include_str!("start.py").into(), source, calls.text(), end];
        Ok(parts.map(|part| part.trim_matches('\n').to_owned()).join("\n\n") + "\n")
    }

    /// The first quarter of the laps is a warm-up. The rest has at least one doubling of a buffer.
    fn measurement(&self, growth: &Accumulation, schema: &Schema) -> Result<String, String> {
        let gauge = schema.gauges.iter().position(|name| name == growth.resource.name());
        let resource = growth.resource.built_in().filter(|_| gauge.is_none());
        let (reading, unit) = match (gauge, resource) {
            (Some(gauge), _) => (format!("{}()", self.gauges[gauge]), "on the gauge"),
            (_, Some(Resource::PythonHeap | Resource::CHeap)) => ("_heap_in_use()".into(), "bytes"),
            (_, Some(Resource::Mmap)) => (statm(0), "bytes of mappings"),
            (_, Some(Resource::Resident)) => (statm(1), "resident bytes"),
            (_, Some(Resource::Fd)) => {
                ("len(os.listdir('/proc/self/fd'))".into(), "file descriptors")
            }
            (_, Some(Resource::Thread)) => ("len(os.listdir('/proc/self/task'))".into(), "threads"),
            _ => return Err(format!("a script cannot measure the resource `{}`", growth.resource)),
        };
        let wanted = if resource.is_some_and(Resource::goes_with_its_holder) {
            BYTES_TO_SHOW / growth.per_lap
        } else {
            0.0
        };
        let laps = (wanted as u32).max(FEWEST_LAPS).min(growth.laps).max(4);
        let (warm_up, half, least) = (laps / 4, (laps * 3).div_ceil(8), growth.per_lap / 2.0);
        let (heap, gain) = match resource.is_some_and(Resource::is_from_malloc) {
            true => (include_str!("heap.py"), "((after - before + 2**31) % 2**32 - 2**31)"),
            false => ("", "(after - before)"),
        };
        Ok(format!(
            "{heap}

def _reading_after(laps: int) -> int:
    import gc

    for _ in range(laps):
        _lap()
    if gc.isenabled():
        gc.collect()
    return {reading}


def _gain_per_lap(laps: int) -> float:
    before, after = _reading_after(0), _reading_after(laps)
    return {gain} / laps


_reading_after({warm_up})
_least, _halves = {least:.4}, [_gain_per_lap({half}), _gain_per_lap({half})]
_per_lap, _laps = sum(_halves) / 2, 2 * {half}
# A table that is enlarged once is no leak, so a gain that came in only one half must come again.
if min(_halves) < _least <= _per_lap:
    _laps *= 4
    _per_lap = _gain_per_lap(_laps)
print(f\"it gains {{_per_lap:,.2f}} {unit} per lap, over {{_laps}} laps\")
sys.exit(_per_lap >= _least)
"
        ))
    }
}

/// One of the sizes that the kernel lists for the script's process, in bytes.
fn statm(column: usize) -> String {
    let text = "__import__('pathlib').Path('/proc/self/statm').read_text()";
    format!("int({text}.split()[{column}]) * os.sysconf('SC_PAGESIZE')")
}
