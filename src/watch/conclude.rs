//! Turns what a watch saw into a report.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::End;
use super::describe::{Ruled, rulings, symbols_of};
use super::history::seconds;
use super::process::Process;
use super::processes::{Seen, Unmetered};
use crate::allow::Allowance;
use crate::meter::process::available_memory;
use crate::readings::{Metered, Resource};
use crate::render::{bytes, duration, process_name, why_undecided};
use crate::report::{Accumulation, Coverage, Finding, Note, Report, Soak, Watch, WatchedProcess};
use crate::verdict::{Ruling, outcome};

pub(super) struct Ending {
    pub end: End,
    pub status: Option<ExitStatus>,
    pub seconds: f64,
}

pub(super) fn report(
    seen: Seen,
    allowances: &[Allowance],
    ending: Ending,
) -> Result<Report, String> {
    let (mut symbols, mut all, mut processes) = (BTreeMap::new(), Vec::new(), Vec::new());
    let mut notes = Vec::new();
    for process in &seen.processes {
        let ruled = rulings(process, symbols_of(process, &mut symbols), allowances);
        notes.extend(ruled.iter().any(|it| it.ruling == Ruling::Note).then(|| note(process)));
        if process.history.life(process.end).is_long_enough() {
            processes.push(summarise(process, &ruled));
        }
        all.extend(ruled);
    }
    processes.sort_by_key(|it| !(it.memory.live_grows || it.memory.resident_grows));

    let used: BTreeSet<usize> = all.iter().flat_map(|it| it.allowances.clone()).collect();
    let mut report = Report { notes, ..Report::new(outcome(false, false, false), 0) };
    for Ruled { ruling, finding, .. } in merge(all) {
        match ruling {
            Ruling::Nothing | Ruling::Note => {}
            _ if finding.is_allowed() => report.allowed.push(finding),
            Ruling::Suspect => report.suspects.push(finding),
            Ruling::Finding => report.findings.push(finding),
        }
    }
    if let Some(program) = seen.unmetered.get(&seen.program).filter(|_| report.findings.is_empty())
    {
        return Err(format!("the program cannot be metered: {}", cause(program)));
    }
    report.reasons =
        report.suspects.iter().map(why_undecided).chain(doubts(&seen, &ending)).collect();
    let unused = (0..allowances.len()).filter(|at| !used.contains(at));
    let unused = unused.map(|at| format!("the allowance for {} matched nothing", allowances[at]));
    report.warnings = unused.chain(warnings(&seen, &ending)).collect();
    report.outcome = outcome(!report.findings.is_empty(), false, !report.reasons.is_empty());
    report.coverage =
        Coverage { seconds: ending.seconds, meters: meters(&seen), ..Coverage::default() };
    report.watch = Some(Watch {
        seconds: ending.seconds,
        ended_by: match ending.end {
            End::Program => None,
            End::Time => Some("--time".into()),
            End::Signal(_) => Some("an interrupt".into()),
            End::Blind => Some("an error".into()),
        },
        exit_status: ending.status.and_then(|it| it.code()),
        signal: ending.status.and_then(|it| it.signal()),
        process_count: seen.count,
        brief_processes: seen.brief,
        processes,
    });
    Ok(report)
}

/// The workers of a server share their faults. Each is kept once, where it is gravest.
fn merge(mut all: Vec<Ruled>) -> Vec<Ruled> {
    let rate = |it: &Ruled| it.finding.growth.as_ref().map_or(0.0, |growth| growth.per_lap);
    all.sort_by(|a, b| b.ruling.cmp(&a.ruling).then(rate(b).total_cmp(&rate(a))));
    let pid = |it: &Finding| Some(it.growth.as_ref()?.sighting.as_ref()?.pid);
    let mut distinct: Vec<Ruled> = Vec::new();
    for ruled in all {
        let new = &ruled.finding;
        let is_twin = |it: &Finding| {
            (&it.signature, it.is_allowed()) == (&new.signature, new.is_allowed())
                && pid(it) != pid(new)
        };
        let twin = distinct.iter_mut().find(|it| is_twin(&it.finding));
        match twin.and_then(|it| it.finding.growth.as_mut()?.sighting.as_mut()) {
            Some(sighting) => sighting.other_pids.extend(pid(new)),
            None => distinct.push(ruled),
        }
    }
    distinct
}

fn note(job: &Process) -> Note {
    let most = job.history.live.peak(job.history.laps).map_or(0, |(_, most)| most);
    let message = format!(
        "{} came to hold {} as it worked in stages, and then it finished",
        process_name(job.pid, &job.command),
        bytes(most as f64)
    );
    Note {
        resource: Metered::BuiltIn(Resource::CHeap),
        bytes: most as u64,
        message,
        ..Note::default()
    }
}

fn summarise(process: &Process, ruled: &[Ruled]) -> WatchedProcess {
    let open = ruled.iter().filter(|it| it.ruling >= Ruling::Suspect);
    let growths: Vec<&Accumulation> = open.filter_map(|it| it.finding.growth.as_ref()).collect();
    let rate_of = |is_meant: fn(Resource) -> bool| -> f64 {
        let meant = growths.iter().filter(|it| it.resource.built_in().is_some_and(is_meant));
        meant.filter_map(|it| it.per_second).sum()
    };
    let (live, resident) = (rate_of(Resource::is_memory), rate_of(|it| it == Resource::Resident));
    let (samples, limit_bytes) = (process.history.samples(), available_memory());
    let room =
        limit_bytes.zip(samples.last()).map(|(limit, it)| limit as f64 - it.resident_bytes as f64);
    let rate = live.max(resident);
    let resident_climb = process.history.life(process.end).climb(&process.history.resident);
    let memory = Soak {
        laps: process.history.laps,
        limit_bytes,
        seconds_to_limit: room.filter(|_| rate > 0.0).map(|room| room.max(0.0) / rate),
        live_grows: live > 0.0,
        resident_grows: resident > 0.0
            || live > 0.0 && resident_climb.is_some_and(|it| it.stands_out),
        samples,
        ..Soak::default()
    };
    WatchedProcess { pid: process.pid, command: process.command.clone(), memory }
}

fn cause(process: &Unmetered) -> &str {
    process.cause.as_deref().unwrap_or(
        "no agent answered from it; `watch` needs Linux 5.9, glibc, and no sandbox around the program",
    )
}

/// Why the outcome cannot be clean, suspects aside.
fn doubts(seen: &Seen, ending: &Ending) -> Vec<String> {
    let unmetered = seen.unmetered.values();
    let mut doubts: Vec<String> =
        unmetered.map(|it| format!("{} was not metered: {}", it.name, cause(it))).collect();
    for process in
        seen.processes.iter().filter(|it| seconds(it.history.laps) > ending.seconds / 2.0)
    {
        let life = process.history.life(process.end);
        if life.is_long_enough() && !life.was_read_enough() {
            let name = process_name(process.pid, &process.command);
            doubts.push(format!("{name} could be read too seldom to see growth; watch for longer"));
        }
    }
    if seen.brief == seen.count {
        let time = duration(ending.seconds);
        doubts.push(match ending.end {
            End::Program if seen.running > 0 => format!(
                "the program ended after {time}, and left its work to the background; keep it in the foreground"
            ),
            _ => format!("{time} is too short to see growth; keep the program at work for some seconds"),
        });
    }
    match ending.status.and_then(|it| it.signal()).filter(|_| ending.end == End::Program) {
        Some(libc::SIGKILL) => {
            doubts.push("the program was killed, as it is when memory runs out".into())
        }
        Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP | libc::SIGPIPE) | None => {}
        Some(signal) => doubts.push(format!("the program died of signal {signal}")),
    }
    doubts
}

fn warnings(seen: &Seen, ending: &Ending) -> Vec<String> {
    let versions =
        BTreeSet::from_iter(seen.processes.iter().flat_map(|it| &it.hello.unknown_python));
    let unknown = versions.into_iter().map(|version| {
        format!("this release of leakproof cannot read the frames of Python {version}; upgrade leakproof")
    });
    let failed =
        ending.status.and_then(|it| it.code()).filter(|it| *it != 0 && ending.end == End::Program);
    unknown.chain(failed.map(|status| format!("the program exited with status {status}"))).collect()
}

fn meters(seen: &Seen) -> Vec<Metered> {
    let has_python = seen.processes.iter().any(|it| it.hello.is_python);
    let others = [Resource::Mmap, Resource::Resident, Resource::Fd, Resource::Thread];
    let all = [Resource::CHeap].into_iter().chain(has_python.then_some(Resource::PythonHeap));
    all.chain(others).map(Metered::BuiltIn).collect()
}
