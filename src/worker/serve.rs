//! A worker at its check: it takes jobs, and gives each a process that is fresh or as good as that.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::fork::Forks;
use super::invitation::Invitation;
use super::protocol::{self, Ended, Hello, Job, Ready};
use super::pulse::{Shared, SharedPulse};
use super::runner::{self, Host};
use super::temporary::TemporaryFolder;
use super::{Declaration, Event};
use super::{counts, crash, enter, family, hooks, os};
use crate::meter::{self, Pristine, Stacks, process};
use crate::readings::Resource;

/// What the screens that share a runner may lose between them.
const MOST_LOST_BYTES: i64 = 16 << 20;

pub(crate) struct Connection {
    socket: UnixStream,
    shared: &'static Shared,
    folder: PathBuf,
    /// The threads that are there whatever the user's code did: this one, and libtest's.
    own_threads: usize,
}

impl Connection {
    /// `None` unless this process is a worker.
    pub fn to_parent() -> Option<(Hello, Self)> {
        let (socket, pulse, folder) = Invitation::accept()?;
        let (Ok(hello), Ok(pulse)) =
            (protocol::receive::<Hello>(&socket), SharedPulse::map(&pulse))
        else {
            os::exit_at_once()
        };
        let own_threads = 1 + usize::from(hello.target.test.is_some());
        Some((hello, Self { socket, shared: pulse.leak(), folder, own_threads }))
    }

    pub fn answer<T: Serialize>(self, answer: &Result<T, String>) -> ! {
        self.tell(answer);
        os::exit_at_once()
    }

    /// An answer that a later one replaces.
    pub fn tell<T: Serialize>(&self, answer: &Result<T, String>) {
        _ = protocol::send(&self.socket, answer);
    }

    pub fn refuse(self, why: String) -> ! {
        self.answer::<()>(&Err(why))
    }

    pub fn serve(self, api: &Declaration) -> ! {
        meter::become_harness();
        enter::record_panics();
        let mut meters = match meter::test_meters() {
            Ok(meters) => meters,
            Err(why) => self.refuse(why),
        };
        api.calls.start.iter().for_each(|start| start());
        if let Err(why) = api.calls.notify(Event::Start) {
            self.refuse(why);
        }
        let Shared { pulse, objects, inherited, .. } = self.shared;
        crash::record_crashes(self.shared);
        objects.start_recording();
        let folder = TemporaryFolder::adopt(&self.folder);
        meters.resources.retain(|meter| meter.is_memory());
        if meter::is_preloaded() {
            // The only Rust on that heap is the engine's. A library's goes to the C heap.
            meters.resources.retain(|meter| *meter != Resource::RustHeap);
        }
        if meter::cpython::is_attached() {
            meters.resources.insert(0, Resource::PythonHeap);
        }
        meters.resources.extend(counts::meters(api, pulse));
        let forks = Forks::vet(self.own_threads, self.socket.as_raw_fd(), inherited);
        let obstacle_to_forks = forks.as_ref().err().cloned();
        if forks.is_ok() {
            family::adopt_orphans(pulse);
        }
        let host = meter::is_preloaded().then(|| process::executable::path().into());
        let unknown_python = meter::cpython::unknown_version();
        let ready = Ready {
            meters: meters.resources.clone(),
            obstacle_to_forks,
            host,
            unknown_python,
            ..Ready::default()
        };
        _ = protocol::send(&self.socket, &Ok::<_, String>(ready));

        let here = 0usize;
        let floor = std::hint::black_box(&raw const here).addr();
        let host = Host { api, meters: &meters, socket: &self.socket, pulse, floor };
        take_jobs(&host, forks.ok(), self.shared, folder);
        os::exit_at_once()
    }
}

/// Its frame must be below the floor.
#[inline(never)]
fn take_jobs(
    host: &Host<'_>,
    forks: Option<Forks>,
    Shared { pulse, objects, .. }: &Shared,
    folder: &TemporaryFolder,
) {
    let (worker, child_signal) = (std::process::id(), family::ChildSignal::set_aside());
    // Without the hooks the C heap cannot be compared. An interpreter never leaves its own as it was.
    let may_share = forks.is_some() && hooks::are_installed() && host.api.calls.on_event.is_none();
    let pristine = may_share.then(|| Pristine::copy(host.floor)).flatten();
    while let Ok(Some(job)) = protocol::receive::<Option<Job>>(host.socket) {
        let child = forks.as_ref().map_or(0, |forks| forks.runner(host.api));
        // If the fork failed, this process is the runner, and the parent starts another.
        if child <= 0 {
            if forks.is_some() && child == 0 {
                os::die_with(worker);
            }
            child_signal.restore();
            pulse.runner.store(std::process::id(), Relaxed);
            let is_as_new =
                || pristine.as_ref().is_some_and(Pristine::is_intact) && folder.restore();
            run_while_as_new(host, job, is_as_new);
            pulse.runner.store(0, Relaxed);
            return;
        }
        let status = family::wait_for(child);
        if status != 0 || pulse.runner.load(Relaxed) != 0 {
            // The socket may hold half a message, so this worker is of no more use.
            pulse.status.store(status as u32 + 1, Relaxed);
            return;
        }
        family::end_descendants();
        objects.remove_all();
        if !folder.restore() {
            // The run changed a file from before the check. Only a new worker can make it anew.
            return;
        }
        _ = protocol::send(host.socket, &Ended::WithItsRunner);
    }
}

/// Runs a job, and further screens for as long as each leaves the process as it found it.
fn run_while_as_new(host: &Host<'_>, first: Job, is_as_new: impl Fn() -> bool) {
    let (mut next, mut lost_bytes) = (Some(first), 0);
    while let Some(job) = next.take() {
        let Some(left) = runner::run(host, &job) else { return };
        lost_bytes += left.bytes;
        // Blocks that only libc holds would look lost too. So none may be left while screens take no
        // stacks, which is until something has been found.
        let may_lose = job.detail.stacks != Stacks::None && lost_bytes < MOST_LOST_BYTES;
        meter::finish();
        if (left.blocks == 0 || may_lose) && is_as_new() {
            _ = protocol::send(host.socket, &Ended::InARunnerThatStays);
            next = protocol::receive(host.socket).unwrap_or_default();
        }
    }
}
