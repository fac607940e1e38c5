//! Any program under a keeper, so that none of its processes outlives the command.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::{Pid, Signal, kill_process};

use super::keeper::Keeper;
use super::output;
use super::workplace::Workplace;
use crate::subject::ending::describe_exit;
use crate::worker::pulse::SharedPulse;

/// More output than this is thrown away, so that a night of logs does not fill the disk.
const MOST_OUTPUT: u64 = 4 << 20;

/// It is killed when this is dropped, or when the thread that started it ends.
pub(crate) struct Kept {
    keeper: Keeper,
    pulse: Arc<SharedPulse>,
    /// Its standard output and standard error.
    output: File,
    /// It is dropped after the keeper, when nothing can write to it any more.
    _workplace: Workplace,
}

impl Kept {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let (workplace, output) = Workplace::create()?;
        fcntl_setfl(&output, OFlags::APPEND)?;
        command.env("TMPDIR", workplace.path()).stdin(Stdio::null());
        command.stdout(output.try_clone()?).stderr(output.try_clone()?);
        let pulse = Arc::new(SharedPulse::create()?.0);
        let keeper = Keeper::spawn(command, Vec::new(), &pulse, workplace.path())?;
        Ok(Self { keeper, pulse, output, _workplace: workplace })
    }

    /// All the program's processes descend from this one, also those whose parent has ended.
    pub fn keeper(&self) -> u32 {
        self.keeper.id()
    }

    pub fn has_ended(&self) -> bool {
        self.keeper.has_ended()
    }

    /// Asks it to end, so that it can remove its lock files, and waits no longer than `grace`.
    pub fn ask_to_end(&self, grace: Duration) {
        let (began, program) = (Instant::now(), self.pulse.launched.load(Relaxed));
        // The keeper waits for the program only as it ends itself, so until then the id is not free.
        if let Some(program) = Pid::from_raw(program as i32).filter(|_| !self.has_ended()) {
            _ = kill_process(program, Signal::TERM);
        }
        while !self.has_ended() && began.elapsed() < grace {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Kills what is left of it, and says how the program ended.
    pub fn finish(&mut self) -> String {
        let keepers = self.keeper.finish();
        let noted = self.pulse.status.load(Relaxed).checked_sub(1);
        describe_exit(noted.map_or(keepers, |raw| ExitStatus::from_raw(raw as i32)))
    }

    /// Each of the last lines that it printed, with a line break before it.
    pub fn last_words(&self, lines: usize) -> String {
        let lines = output::last_lines(&self.output, lines).into_iter().flatten();
        lines.map(|line| format!("\n{line}")).collect()
    }

    pub fn forget_output(&self) {
        _ = self.output.set_len(0);
    }

    pub fn limit_output(&self) {
        if self.output.metadata().is_ok_and(|it| it.len() > MOST_OUTPUT) {
            self.forget_output();
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.keeper.finish();
    }
}
