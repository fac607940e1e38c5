//! A worker at its check: it takes jobs, and gives each a fresh process.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::fork::Forks;
use super::invitation::Invitation;
use super::protocol::{self, Hello, Job, Ready};
use super::pulse::{Shared, SharedPulse};
use super::temporary::TemporaryFolder;
use super::{Declaration, Event};
use super::{counts, crash, enter, family, os, runner};
use crate::meter::{self, process};
use crate::readings::Resource;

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

        let (worker, child_signal) = (std::process::id(), family::ChildSignal::set_aside());
        while let Ok(job) = protocol::receive::<Job>(&self.socket) {
            let child = forks.as_ref().map_or(0, |forks| forks.runner(api));
            // If the fork failed, this process is the runner, and the parent starts another.
            if child <= 0 {
                if forks.is_ok() && child == 0 {
                    os::die_with(worker);
                }
                child_signal.restore();
                pulse.runner.store(std::process::id(), Relaxed);
                runner::run(api, &job, &meters, &self.socket, pulse);
                pulse.runner.store(0, Relaxed);
                break;
            }
            let status = family::wait_for(child);
            if status != 0 || pulse.runner.load(Relaxed) != 0 {
                // The socket may hold half a message, so this worker is of no more use.
                pulse.status.store(status as u32 + 1, Relaxed);
                break;
            }
            family::end_descendants();
            objects.remove_all();
            if !folder.restore() {
                // The run changed a file from before the check. Only a new worker can make it anew.
                break;
            }
            _ = protocol::send(&self.socket, &());
        }
        os::exit_at_once()
    }
}
