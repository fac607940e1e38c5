//! A process's children: finding them, waiting for them and ending them.
//!
//! Nothing here allocates, since the keeper calls it in a fork of a process with many threads. That
//! is why `/proc` is read by hand.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::folder;
use super::pulse::Pulse;

/// Includes the children that `clone` made with no signal for their end.
const OF_ANY_KIND: u32 = libc::__WALL as u32;

/// One process, as `/proc/ID/stat` describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub id: u32,
    pub parent: u32,
    state: u8,
    /// The processor time that it has used, in hundredths of a second.
    pub ticks: u64,
}

impl Member {
    pub fn read(id: u32) -> Option<Self> {
        let mut line = [0; 512];
        let length = rustix::io::read(open(format_args!("/proc/{id}/stat"))?, &mut line).ok()?;
        Self::parse(id, &line[..length])
    }

    fn parse(id: u32, line: &[u8]) -> Option<Self> {
        // The name stands in brackets, and may hold any bytes.
        let after_name = line.rsplit(|byte| *byte == b')').next()?;
        let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
        let state = fields.next()?.bytes().next()?;
        let parent = fields.next()?.parse().ok()?;
        let (in_user, in_kernel) = (fields.nth(9)?.parse::<u64>(), fields.next()?.parse::<u64>());
        Some(Self { id, parent, state, ticks: in_user.ok()? + in_kernel.ok()? })
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.state, b'R' | b'D')
    }
}

fn open(path: std::fmt::Arguments<'_>) -> Option<OwnedFd> {
    let mut bytes = [0; 64];
    bytes.as_mut_slice().write_fmt(path).ok()?;
    let path = CStr::from_bytes_until_nul(&bytes).ok()?;
    rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()
}

/// Visits the entries of a folder such as `/proc/self/fd` whose names are numbers.
pub(crate) fn for_each_number(path: std::fmt::Arguments<'_>, mut visit: impl FnMut(u32)) {
    let Some(opened) = open(path) else { return };
    folder::for_each_name(opened.as_fd(), |name| {
        name.to_str().ok().and_then(|name| name.parse().ok()).into_iter().for_each(&mut visit);
    });
}

/// Visits each process whose parent is one of `parents`.
pub(crate) fn for_each_child(parents: &[u32], mut visit: impl FnMut(Member)) {
    let mut consider = |id| {
        Member::read(id).filter(|it| parents.contains(&it.parent)).into_iter().for_each(&mut visit);
    };
    if open(format_args!("/proc/thread-self/children")).is_none() {
        // This kernel keeps no lists of children, so every process must be looked at.
        return for_each_number(format_args!("/proc"), |id| {
            // PERF: many are the kernel's own threads, which are in no group.
            // SAFETY: `getpgid` takes only a number.
            if unsafe { libc::getpgid(id as i32) } != 0 {
                consider(id);
            }
        });
    }
    for parent in parents {
        for_each_number(format_args!("/proc/{parent}/task"), |thread| {
            if let Some(list) = open(format_args!("/proc/{parent}/task/{thread}/children")) {
                for_each_listed(&list, &mut consider);
            }
        });
    }
}

/// Visits the numbers in a file, each of which is followed by a space.
fn for_each_listed(list: impl AsFd, mut visit: impl FnMut(u32)) {
    let (mut bytes, mut number) = ([0; 1024], 0);
    while let Ok(length @ 1..) = rustix::io::read(&list, &mut bytes) {
        for byte in &bytes[..length] {
            match byte {
                b'0'..=b'9' => number = number * 10 + u32::from(byte - b'0'),
                _ => visit(std::mem::take(&mut number)),
            }
        }
    }
}

/// Whether this process has a child, running or ended. None is waited for.
pub(crate) fn has_children() -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::All, options | WaitIdOptions::from_bits_retain(OF_ANY_KIND)).is_ok()
}

pub(crate) fn has_waited_for_a_child() -> bool {
    // SAFETY: a zeroed `rusage` is valid and writable.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) == 0 && usage.ru_maxrss > 0
    }
}

/// From now on, a descendant whose parent ends becomes this process's child. So none can slip away,
/// not even by `setsid` or a double fork.
pub(crate) fn adopt_orphans(pulse: &Pulse) {
    _ = process::set_child_subreaper(Some(process::getpid()));
    pulse.reaper.store(std::process::id(), Relaxed);
}

/// What the user's code had `SIGCHLD` do. If that is to ignore it, or to wait for every child, the
/// worker would never learn how a runner ended. So only the runners keep it.
pub(super) struct ChildSignal(libc::sigaction);

impl ChildSignal {
    pub fn set_aside() -> Self {
        // SAFETY: a zeroed `sigaction` is the default action, and is writable.
        unsafe {
            let mut users = std::mem::zeroed();
            libc::sigaction(libc::SIGCHLD, &std::mem::zeroed(), &mut users);
            Self(users)
        }
    }

    pub fn restore(&self) {
        // SAFETY: this puts back what was there.
        unsafe { libc::sigaction(libc::SIGCHLD, &self.0, std::ptr::null_mut()) };
    }
}

/// Returns the raw status of `child`. Orphans that end in the meantime are waited for too.
pub(crate) fn wait_for(child: i32) -> i32 {
    loop {
        match process::wait(WaitOptions::empty()) {
            Ok(Some((id, status))) if id.as_raw_nonzero().get() == child => return status.as_raw(),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return 0,
        }
    }
}

/// Kills every descendant of a process that adopts orphans, one generation at a time. Only its own
/// children are signalled, whose ids cannot pass to another process until it has waited for them.
pub(crate) fn end_descendants() {
    let options = WaitOptions::from_bits_retain(OF_ANY_KIND);
    while has_children() {
        let mut killed = 0;
        for_each_child(&[std::process::id()], |child| {
            let kill = |id| process::kill_process(id, Signal::KILL).is_ok();
            killed += u32::from(Pid::from_raw(child.id as i32).is_some_and(kill));
        });
        // What is left belongs to another user.
        if killed == 0 {
            return;
        }
        (0..killed).for_each(|_| _ = rustix::io::retry_on_intr(|| process::wait(options)));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Seek;

    use super::*;

    #[test]
    fn a_name_may_hold_any_bytes() {
        let line = b"7 (a) R 1 \xff) Z 42 7 7 0 -1 4194304 90 0 0 0 3 4 0 0 20 0 1 0 5\n";
        assert_eq!(
            Member::parse(7, line),
            Some(Member { id: 7, parent: 42, state: b'Z', ticks: 7 })
        );
    }

    #[test]
    fn a_long_list_of_children_is_read_whole() {
        let (mut list, mut seen) = (tempfile::tempfile().unwrap(), Vec::new());
        (9000..11_000).for_each(|id| write!(list, "{id} ").unwrap());
        list.rewind().unwrap();
        for_each_listed(&list, |id| seen.push(id));
        assert_eq!(seen, Vec::from_iter(9000..11_000));
    }
}
