//! A worker at its check: it takes jobs, and gives each a fresh process.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::Declaration;
use super::invitation::Invitation;
use super::protocol::{self, Hello, Job, Ready};
use super::pulse::{Shared, SharedPulse};
use super::temporary::TemporaryFolder;
use super::{counts, crash, enter, family, inherited, os, runner};
use crate::meter::{self, process};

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
        let Shared { pulse, objects, .. } = self.shared;
        crash::record_crashes(self.shared);
        objects.start_recording();
        let folder = TemporaryFolder::adopt(&self.folder);
        meters.retain(|meter| meter.is_memory());
        meters.extend(counts::meters(api, pulse));
        let forks = self.can_fork();
        if forks {
            family::adopt_orphans(pulse);
        }
        let ready = Ready { meters: meters.clone(), forks };
        _ = protocol::send(&self.socket, &Ok::<_, String>(ready));

        let (worker, child_signal) = (std::process::id(), family::ChildSignal::set_aside());
        while let Ok(job) = protocol::receive::<Job>(&self.socket) {
            let child = if forks { meter::fork_runner() } else { 0 };
            // If the fork failed, this process is the runner, and the parent starts another.
            if child <= 0 {
                if forks && child == 0 {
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

    /// A fork has none of the other threads, cannot wait for this process's children, and shares
    /// the position of each open file. So it stands for a new process only if the code before the
    /// check left none of these behind.
    fn can_fork(&self) -> bool {
        let is_users = |fd: i32| {
            fd != self.socket.as_raw_fd() && inherited::was_opened_here(fd, &self.shared.inherited)
        };
        process::thread_count() == Some(self.own_threads)
            && !family::has_children()
            && process::descriptors().is_some_and(|all| !all.into_iter().any(is_users))
    }
}
