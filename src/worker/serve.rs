//! A worker at its check: it takes jobs, and gives each a fresh process.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::Declaration;
use super::protocol::{self, Hello, Job, Ready};
use super::pulse::SharedPulse;
use super::{enter, os, runner};
use crate::meter::{self, WORKER_VARIABLE, process};

pub(crate) struct Connection {
    socket: UnixStream,
    pulse: SharedPulse,
    /// The threads that are there whatever the user's code did: this one, and libtest's.
    own_threads: usize,
}

impl Connection {
    /// `None` unless this process is a worker.
    pub fn to_parent() -> Option<(Hello, Self)> {
        let variable = std::env::var(WORKER_VARIABLE.to_str().ok()?).ok()?;
        let numbers: Vec<i32> = variable.split(',').filter_map(|n| n.parse().ok()).collect();
        let [parent, socket, pulse] = numbers[..] else { return None };
        // A program that a worker starts inherits the variable too.
        if parent as u32 != std::os::unix::process::parent_id() {
            return None;
        }
        let socket = UnixStream::from(os::adopt(socket));
        let pulse = SharedPulse::map(&File::from(os::adopt(pulse)));
        let (Ok(hello), Ok(pulse)) = (protocol::receive::<Hello>(&socket), pulse) else {
            os::exit_at_once()
        };
        let own_threads = 1 + usize::from(hello.target.test.is_some());
        Some((hello, Self { socket, pulse, own_threads }))
    }

    pub fn answer<T: Serialize>(self, answer: &Result<T, String>) -> ! {
        _ = protocol::send(&self.socket, answer);
        os::exit_at_once()
    }

    pub fn refuse(self, why: String) -> ! {
        self.answer::<()>(&Err(why))
    }

    pub fn serve(self, api: &Declaration) -> ! {
        meter::become_harness();
        enter::record_panics();
        let meters = match meter::test_meters() {
            Ok(meters) => meters,
            Err(why) => self.refuse(why),
        };
        api.calls.start.iter().for_each(|start| start());
        let forks = self.can_fork();
        let ready = Ready { meters: meters.clone(), forks };
        _ = protocol::send(&self.socket, &Ok::<_, String>(ready));

        let worker = std::process::id();
        while let Ok(job) = protocol::receive::<Job>(&self.socket) {
            let child = if forks { meter::fork_runner() } else { 0 };
            // If the fork failed, this process is the runner, and the parent starts another.
            if child <= 0 {
                if forks && child == 0 {
                    os::die_with(worker);
                }
                self.pulse.runner.store(std::process::id(), Relaxed);
                runner::run(api, &job, &meters, &self.socket, &self.pulse);
                self.pulse.runner.store(0, Relaxed);
                break;
            }
            let status = os::wait_for(child);
            if status != 0 || self.pulse.runner.load(Relaxed) != 0 {
                // The socket may hold half a message, so this worker is of no more use.
                self.pulse.status.store(status as u32 + 1, Relaxed);
                break;
            }
            _ = protocol::send(&self.socket, &());
        }
        os::exit_at_once()
    }

    /// A fork has none of the other threads, and shares the position of each open file. So it
    /// stands for a new process only if the code before the check left neither behind.
    fn can_fork(&self) -> bool {
        let is_users = |fd: &i32| *fd != self.socket.as_raw_fd() && os::closes_on_exec(*fd);
        process::thread_count() == Some(self.own_threads)
            && process::descriptors().is_some_and(|all| !all.iter().any(is_users))
    }
}
