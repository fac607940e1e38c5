//! `process`: the subject's children, running or not yet waited for, and the orphans that it left.

use std::sync::atomic::Ordering::Relaxed;

use rustix::thread::{Timespec, nanosleep};

use super::{Counted, Holding, Pulse};
use crate::worker::family::{self, Member};

/// Process ids are few, and the whole machine shares them.
const MOST_PROCESSES: i64 = 512;
/// A child that is still busy after this many hundredths of a second of work is not about to end.
const MOST_TICKS: u64 = 5;
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
const MOST_PAUSES: u32 = 1000;

pub(super) struct Counter;

fn offspring(pulse: &Pulse) -> Vec<Member> {
    // PERF: two system calls show that a subject has never started a process, as most never do.
    if !family::has_children() && !family::has_waited_for_a_child() {
        return Vec::new();
    }
    let [own, reaper, launched] =
        [std::process::id(), pulse.reaper.load(Relaxed), pulse.launched.load(Relaxed)];
    let mut members = Vec::new();
    family::for_each_child(&[own, reaper], |member| {
        // An orphan that has ended is not the subject's to wait for.
        if member.parent == own || !member.has_ended() && ![own, launched].contains(&member.id) {
            members.push(member);
        }
    });
    members
}

impl Counted for Counter {
    /// Children that are about to end are given time to. On a busy machine laps outrun them, and
    /// the backlog would read as growth.
    fn read(&self, pulse: &Pulse) -> Option<Holding> {
        let is_at_work = |member: &Member| member.is_busy() && member.ticks < MOST_TICKS;
        let mut members = offspring(pulse);
        let mut at_work: Vec<u32> =
            members.iter().filter(|it| is_at_work(it)).map(|it| it.id).collect();
        if !at_work.is_empty() {
            for _ in 0..MOST_PAUSES {
                _ = nanosleep(&PAUSE);
                at_work.retain(|id| Member::read(*id).as_ref().is_some_and(is_at_work));
                if at_work.is_empty() {
                    break;
                }
            }
            members = offspring(pulse);
        }
        Some(Holding::of(members.len()))
    }

    fn ceiling(&self, start: Holding, _: Holding) -> Holding {
        Holding { amount: start.amount + MOST_PROCESSES, items: 0 }
    }

    fn names(&self, pulse: &Pulse) -> Vec<String> {
        let name = |member: Member| {
            let name = std::fs::read(format!("/proc/{}/comm", member.id)).ok()?;
            let state = if member.has_ended() { " (ended, and not waited for)" } else { "" };
            Some(format!("{}{state}", String::from_utf8_lossy(&name).trim_end()))
        };
        offspring(pulse).into_iter().filter_map(name).collect()
    }
}
