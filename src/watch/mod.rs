//! `leakproof watch`: runs a program as it is, with an agent in each of its processes, and judges
//! what they send. Nothing can be run again, so there is no search.

mod conclude;
mod describe;
mod growth;
mod history;
mod link;
mod process;
mod processes;
mod program;
mod signals;

use std::ffi::OsString;
use std::time::{Duration, Instant};

use crate::allow::Allowance;
use crate::program::family_of;
use crate::readings::Metered;
use crate::render::shell_word;
use crate::report::{Frame, Report};
use link::Link;
use processes::Processes;
use program::Program;

/// How often the program's processes are listed, and a glance is given.
const ROUND: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(20);

pub(crate) struct Request {
    /// The program and its arguments.
    pub program: Vec<OsString>,
    pub time: Option<Duration>,
    pub allowances: Vec<Allowance>,
    /// Otherwise the program's output goes to standard error.
    pub keeps_standard_output: bool,
}

/// How things stand, over all processes.
pub(crate) struct Glance {
    pub seconds: f64,
    pub live_bytes: i64,
    pub resident_bytes: i64,
    /// The fastest first.
    pub rising: Vec<Rising>,
}

pub(crate) struct Rising {
    pub pid: u32,
    pub resource: Metered,
    pub per_second: f64,
    pub frame: Option<Frame>,
}

/// Why a watch ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Program,
    Time,
    Signal(signals::Signal),
    /// The program itself cannot be metered.
    Blind,
}

pub(crate) fn watch(request: &Request, show: Option<&mut dyn FnMut(&Glance)>) -> Report {
    let words = request.program.iter().map(|word| shell_word(&word.to_string_lossy()).to_string());
    let subject = words.collect::<Vec<_>>().join(" ");
    match run(request, show) {
        Ok(report) => Report { subject, ..report },
        Err(error) => Report::of_error(subject, None, error),
    }
}

fn run(request: &Request, mut show: Option<&mut dyn FnMut(&Glance)>) -> Result<Report, String> {
    let link = Link::open()?;
    signals::catch();
    let mut program = Program::start(request, link.address())?;
    let mut processes = Processes::new(link, program.pid());
    let (began, mut last_round) = (Instant::now(), Instant::now());
    let end = loop {
        processes.listen(POLL);
        signals::take_to_pass_on().for_each(|signal| program.signal(signal));
        if let Some(signal) = signals::ending() {
            break End::Signal(signal);
        } else if program.status().is_some() {
            break End::Program;
        } else if request.time.is_some_and(|time| began.elapsed() >= time) {
            break End::Time;
        } else if processes.is_blind_to_the_program() {
            break End::Blind;
        } else if last_round.elapsed() >= ROUND {
            last_round = Instant::now();
            processes.look_for_unmetered(&family_of(program.pid()));
            show.iter_mut().for_each(|show| show(&processes.glance(began.elapsed())));
        }
    };
    let seconds = began.elapsed().as_secs_f64();
    let seen = processes.finish(program.status());
    let status = match end {
        End::Program => program.status(),
        End::Signal(signal) => {
            program.end(Some(signal.number).filter(|_| !signal.is_from_terminal))
        }
        End::Time | End::Blind => program.end(Some(libc::SIGTERM)),
    };
    conclude::report(seen, &request.allowances, conclude::Ending { end, status, seconds })
}
