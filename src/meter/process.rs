//! What the kernel knows of a process: its descriptors, its threads, and what they wait for.
//!
//! It all comes from `/proc`. Where there is none, the answers are `None` or empty.

mod cgroup;
pub(crate) mod executable;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use procfs::process::{Schedstat, Stat, StatM, Status};
use procfs::{Current, FromRead, Meminfo};
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::pages::page_size;

fn numbered_entries(folder: &str) -> Option<Vec<i32>> {
    let entries = fs::read_dir(folder).ok()?;
    Some(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

/// The open descriptors, among them the one used to list them.
pub(crate) fn descriptors() -> Option<Vec<i32>> {
    numbered_entries("/proc/self/fd")
}

pub(crate) fn descriptor_count() -> Option<usize> {
    // PERF: since Linux 6.2 the folder's size is the count, which is far cheaper than a listing.
    match fs::metadata("/proc/self/fd").ok()?.size() {
        0 => descriptors().map(|all| all.len()),
        count => Some(count as usize),
    }
}

/// The file, pipe or socket behind a descriptor.
pub(crate) fn descriptor_target(descriptor: i32) -> Option<String> {
    Some(fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?.display().to_string())
}

/// What each descriptor is open on, in their order.
pub(crate) fn descriptor_names() -> Vec<String> {
    let targets = descriptors().unwrap_or_default().into_iter().filter_map(descriptor_target);
    // `pipe:[8123]` differs from the next pipe only in its number.
    let kind = |target: String| match target.split_once(":[") {
        Some((kind @ ("pipe" | "socket"), _)) => format!("a {kind}"),
        _ => target,
    };
    targets.map(kind).collect()
}

/// The machine's, or the tightest limit on this process's cgroups if that is less.
pub(crate) fn available_memory() -> Option<u64> {
    let machines = Meminfo::current().ok().and_then(|memory| memory.mem_available);
    machines.into_iter().chain(cgroup::memory_limit()).min()
}

/// The size of a process.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ResidentBytes {
    pub all: u64,
    /// Without the pages of files, and shared memory.
    pub private: u64,
}

pub(crate) fn resident(process: u32) -> Option<ResidentBytes> {
    let StatM { resident, shared, .. } = StatM::from_file(format!("/proc/{process}/statm")).ok()?;
    let [all, private] =
        [resident, resident.saturating_sub(shared)].map(|it| it * page_size() as u64);
    // A process that has ended, and has not been waited for, has no pages at all.
    (all > 0).then_some(ResidentBytes { all, private })
}

pub(crate) fn resident_bytes(process: u32) -> Option<u64> {
    resident(process).map(|bytes| bytes.all)
}

/// Has glibc give its free pages back to the kernel.
pub(crate) fn trim_heap() {
    // SAFETY: `malloc_trim` has no preconditions.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Has glibc make no arena for a new thread.
pub(crate) fn use_one_arena() {
    // SAFETY: `mallopt` has no preconditions.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

pub(crate) fn descriptor_limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

pub(crate) fn thread_count() -> Option<usize> {
    // A folder has two links, and one more for each folder in it.
    Some(fs::metadata("/proc/self/task").ok()?.nlink().saturating_sub(2) as usize)
}

/// The processor time used by the other threads of this process.
pub(crate) fn time_on_other_threads() -> Duration {
    let read = |clock| Duration::try_from(clock_gettime(clock)).unwrap_or_default();
    read(ClockId::ProcessCPUTime).saturating_sub(read(ClockId::ThreadCPUTime))
}

/// A thread of some process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Thread {
    process: u32,
    pub id: i32,
}

/// The system call that a thread sleeps in.
#[derive(Clone, Copy)]
pub(crate) struct SystemCall {
    pub number: u64,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub program_counter: u64,
}

pub(crate) fn threads_of(process: u32) -> Vec<Thread> {
    let ids = numbered_entries(&format!("/proc/{process}/task")).unwrap_or_default();
    ids.into_iter().map(|id| Thread { process, id }).collect()
}

pub(crate) fn other_threads() -> Vec<Thread> {
    let this = rustix::thread::gettid().as_raw_nonzero().get();
    let mut threads = threads_of(std::process::id());
    threads.retain(|thread| thread.id != this);
    threads
}

impl Thread {
    fn read(self, file: &str) -> Option<String> {
        let bytes = fs::read(format!("/proc/{}/task/{}/{file}", self.process, self.id)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A thread's name need not be UTF-8, so the file is read as lossy text first.
    fn parse<T: FromRead>(self, file: &str) -> Option<T> {
        T::from_read(self.read(file)?.as_bytes()).ok()
    }

    pub fn name(self) -> Option<String> {
        self.read("comm").map(|name| name.trim().to_owned())
    }

    /// Whether it is running, or would be if it had a core or the disk had answered.
    pub fn is_busy(self) -> bool {
        self.parse::<Stat>("stat").is_some_and(|stat| matches!(stat.state, 'R' | 'D'))
    }

    /// A first thread that has ended stays in the list for as long as the others run.
    pub fn has_ended(self) -> bool {
        self.id as u32 == self.process
            && self.parse::<Stat>("stat").is_some_and(|it| it.state == 'Z')
    }

    /// Whether it is running, or would be if it had a core.
    pub fn is_runnable(self) -> bool {
        self.parse::<Stat>("stat").is_some_and(|stat| stat.state == 'R')
    }

    /// How long it has run, and how long it has waited for a core. The kernel adds each wait only
    /// when it is over.
    pub fn time_running_and_queued(self) -> Option<(Duration, Duration)> {
        let times: Schedstat = self.parse("schedstat")?;
        Some((Duration::from_nanos(times.sum_exec_runtime), Duration::from_nanos(times.run_delay)))
    }

    /// How often it has gone to sleep.
    pub fn sleeps(self) -> Option<u64> {
        self.parse::<Status>("status")?.voluntary_ctxt_switches
    }

    pub fn blocks_signal(self, signal: i32) -> bool {
        self.parse::<Status>("status").is_some_and(|status| status.sigblk >> (signal - 1) & 1 == 1)
    }

    /// Known only while it sleeps in one.
    pub fn system_call(self) -> Option<SystemCall> {
        let line = self.read("syscall")?;
        let words = line.split_whitespace().map(|word| match word.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => word.parse().ok(),
        });
        let words: [u64; 9] = words.collect::<Option<Vec<u64>>>()?.try_into().ok()?;
        let [number, arguments @ .., stack_pointer, program_counter] = words;
        Some(SystemCall { number, arguments, stack_pointer, program_counter })
    }

    /// Whether it waits, with no time limit, for something that only another thread of its
    /// process can do.
    pub fn waits_for_a_thread(self) -> bool {
        #[cfg(target_os = "linux")]
        if let Some(SystemCall { number, arguments: [_, operation, value, timeout, ..], .. }) =
            self.system_call()
        {
            let is_private = operation & libc::FUTEX_PRIVATE_FLAG as u64 != 0;
            // `pthread_join` waits on a shared word that holds the other thread's id.
            let is_join = || Self { id: value as i32, ..self }.name().is_some();
            return number == libc::SYS_futex as u64 && timeout == 0 && (is_private || is_join());
        }
        false
    }
}
