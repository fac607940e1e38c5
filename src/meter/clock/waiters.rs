//! The timed waits that the subject's own threads are in, and how a runner ends one early.
//!
//! Each wait has a slot in a fixed table, so nothing here allocates or takes a lock. A slot's
//! state is one word, which also holds the id of its thread:
//!
//! | State | Meaning | Next |
//! |---|---|---|
//! | `CLAIMED` | The thread is filling the slot in | `WAITING` |
//! | `WAITING` | The thread waits | `FREE` if the wait ends by itself, or else `SIGNALLING` |
//! | `SIGNALLING` | The runner is sending a signal, and the thread may not leave yet | `SIGNALLED` |
//! | `SIGNALLED` | The thread has yet to notice | `WORKING`, or `SIGNALLING` for another try |
//! | `WORKING` | The thread does what it waited to do | `FREE` when it next waits |

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use libc::timespec;

use super::timer::{from_nanoseconds, real_now};
use super::{Kind, nanoseconds};
use crate::meter::{errno, process, threads};

/// Further waits take their real time.
const MOST_WAITS: usize = 1024;

const FREE: u32 = 0;
const CLAIMED: u32 = 1;
const WAITING: u32 = 2;
const SIGNALLING: u32 = 3;
const SIGNALLED: u32 = 4;
const WORKING: u32 = 5;
const STATE_BITS: u32 = 3;

/// A woken thread that has used this much processor time is left to go on beside the laps.
const MOST_WORK: Duration = Duration::from_millis(2);

struct Slot {
    word: AtomicU32,
    /// The `timespec` that the waiting function was given.
    limit: [AtomicI64; 2],
    /// Whether it is the wall clock that makes the wait due.
    is_by_date: AtomicBool,
    /// When the wait is due, as [`subjects_now`] counts, and its length, in nanoseconds.
    due: AtomicU64,
    length: AtomicU64,
}

static SLOTS: [Slot; MOST_WAITS] = [const {
    Slot {
        word: AtomicU32::new(FREE),
        limit: [AtomicI64::new(0), AtomicI64::new(0)],
        is_by_date: AtomicBool::new(false),
        due: AtomicU64::new(0),
        length: AtomicU64::new(0),
    }
}; MOST_WAITS];
/// No slot from this one on has ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The slot that this thread left in the state `WORKING`.
    static WOKEN_FROM: Cell<Option<&'static Slot>> = const { Cell::new(None) };
}

/// The one below the scan's.
pub fn signal() -> c_int {
    libc::SIGRTMAX() - 6
}

fn word(thread: i32, state: u32) -> u32 {
    (thread as u32) << STATE_BITS | state
}

fn used_slots() -> &'static [Slot] {
    &SLOTS[..USED.load(SeqCst)]
}

/// It has the offset of this kind of clock, but is not upset if someone sets the date.
fn subjects_now(kind: Kind) -> u64 {
    real_now(libc::CLOCK_MONOTONIC) as u64 + kind.offset().load(SeqCst)
}

impl Slot {
    fn kind(&self) -> Kind {
        if self.is_by_date.load(SeqCst) { Kind::Wall } else { Kind::Monotonic }
    }

    fn time_left(&self) -> Duration {
        Duration::from_nanos(self.due.load(SeqCst).saturating_sub(subjects_now(self.kind())))
    }

    /// Its thread and its state.
    fn read(&self) -> (i32, u32) {
        let word = self.word.load(SeqCst);
        ((word >> STATE_BITS) as i32, word % (1 << STATE_BITS))
    }

    fn change(&self, from: u32, to: u32) -> bool {
        self.word.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }

    /// Sleeps while the word is `expected`, for no longer than `length`.
    fn await_change(&self, expected: u32, length: Duration) {
        let (word, limit) = (self.word.as_ptr(), from_nanoseconds(length.as_nanos() as i128));
        let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the limit are live.
        unsafe { libc::syscall(libc::SYS_futex, word, operation, expected, &raw const limit) };
    }

    fn announce_change(&self) {
        let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word is live.
        unsafe { libc::syscall(libc::SYS_futex, self.word.as_ptr(), operation, 1) };
    }

    /// Makes the wait run out, unless the slot is no longer in the state `from`.
    fn interrupt(&self, thread: i32, from: u32, is_due: impl Fn(&Self) -> bool) -> bool {
        if !self.change(word(thread, from), word(thread, SIGNALLING)) {
            return false;
        }
        // The thread may have begun another wait in this slot since the caller looked.
        let is_due = is_due(self);
        if is_due {
            self.limit.iter().for_each(|part| part.store(0, SeqCst));
            // SAFETY: the signal has a handler, and goes to a thread of this process.
            unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, signal()) };
        }
        self.word.store(word(thread, if is_due { SIGNALLED } else { from }), SeqCst);
        is_due
    }

    /// Returns when the thread that was interrupted waits again, or has had its share of time.
    fn await_work(&self, id: i32) {
        let (started, mut pause) = (Instant::now(), Duration::from_micros(200));
        let (mut worked_before, mut was_repeated) = (None, false);
        while let (thread, state @ (SIGNALLED | WORKING)) = self.read()
            && thread == id
        {
            self.await_change(word(id, state), pause);
            if self.read() != (id, state) {
                continue;
            }
            pause = (pause * 2).min(Duration::from_millis(2));
            let is_busy = process::other_threads().iter().any(|it| it.id == id && it.is_busy());
            let worked = threads::processor_time(id);
            if !is_busy && state == SIGNALLED && !mem::replace(&mut was_repeated, true) {
                // The signal may have come just before the thread went to sleep.
                self.interrupt(id, SIGNALLED, |_| true);
            } else if !is_busy
                || worked.saturating_sub(*worked_before.get_or_insert(worked)) > MOST_WORK
                || started.elapsed() > threads::LONGEST_STARVATION
            {
                break;
            }
        }
        self.change(word(id, WORKING), FREE);
    }
}

/// The calling thread's place in the table, for the length of one wait.
pub struct Waiter {
    slot: &'static Slot,
    thread: i32,
    was_signal_blocked: bool,
}

impl Waiter {
    /// `None` if the table is full.
    pub(super) fn enter(limit: timespec, length: Duration, kind: Kind) -> Option<Self> {
        let _errno = errno::Kept::new();
        let thread = threads::own_id();
        let (index, slot) =
            SLOTS.iter().enumerate().find(|(_, slot)| slot.change(FREE, word(thread, CLAIMED)))?;
        USED.fetch_max(index + 1, SeqCst);
        let was_signal_blocked = mask_signal(libc::SIG_UNBLOCK);
        slot.limit[0].store(limit.tv_sec, Relaxed);
        slot.limit[1].store(limit.tv_nsec, Relaxed);
        slot.length.store(nanoseconds(length), Relaxed);
        slot.is_by_date.store(kind == Kind::Wall, Relaxed);
        slot.due.store(subjects_now(kind).saturating_add(nanoseconds(length)), Relaxed);
        slot.word.store(word(thread, WAITING), SeqCst);
        if let Some(last) = WOKEN_FROM.take()
            && last.change(word(thread, WORKING), FREE)
        {
            last.announce_change();
        }
        Some(Self { slot, thread, was_signal_blocked })
    }

    pub fn limit(&self) -> *const timespec {
        self.slot.limit.as_ptr().cast()
    }

    /// Whether the runner has made the wait run out.
    pub fn is_ended(&self) -> bool {
        self.slot.limit.iter().all(|part| part.load(SeqCst) == 0)
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let _errno = errno::Kept::new();
        let (slot, thread) = (self.slot, self.thread);
        while !slot.change(word(thread, WAITING), FREE) {
            if slot.change(word(thread, SIGNALLED), word(thread, WORKING)) {
                WOKEN_FROM.set(Some(slot));
                // Any system call takes delivery of the signal, which must not interrupt a later one.
                threads::own_id();
                break;
            }
            std::thread::yield_now();
        }
        if self.was_signal_blocked {
            mask_signal(libc::SIG_BLOCK);
        }
    }
}

/// Blocks or unblocks the signal on this thread. Returns whether it was blocked before.
fn mask_signal(how: c_int) -> bool {
    // SAFETY: all zeros is an empty set, and both sets are this function's own.
    unsafe {
        let (mut set, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigaddset(&mut set, signal());
        libc::pthread_sigmask(how, &set, &mut before);
        libc::sigismember(&before, signal()) == 1
    }
}

fn handle_signal() {
    extern "C" fn do_nothing(_: c_int) {}
    // SAFETY: a zeroed `sigaction` is valid, and the handler is safe to run in a signal.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = do_nothing as *const () as usize;
        action.sa_flags = libc::SA_RESTART;
        libc::sigaction(signal(), &action, ptr::null_mut());
    }
}

/// Whether some thread that is in a timed wait has an id that passes the test.
pub fn any(test: impl Fn(i32) -> bool) -> bool {
    used_slots().iter().map(Slot::read).any(|(thread, state)| state == WAITING && test(thread))
}

/// How long it is until the first of the waits by this kind of clock is due.
pub(super) fn soonest(kind: Kind) -> Option<Duration> {
    let waiting =
        used_slots().iter().filter(|slot| slot.read().1 == WAITING && slot.kind() == kind);
    waiting.map(Slot::time_left).min()
}

/// Ends each wait that is due and no shorter than `shortest`, and lets its thread work. Returns
/// whether there was one.
pub fn end_due(shortest: Duration) -> bool {
    let slots = used_slots();
    if slots.is_empty() {
        return false;
    }
    let shortest = nanoseconds(shortest);
    let is_due = |slot: &Slot| slot.length.load(SeqCst) >= shortest && slot.time_left().is_zero();
    let mut woken = Vec::new();
    for slot in slots {
        match slot.read() {
            (thread, WAITING) if is_due(slot) => {
                if woken.is_empty() {
                    handle_signal();
                }
                if slot.interrupt(thread, WAITING, is_due) {
                    woken.push((slot, thread));
                }
            }
            // Its thread woke after the runner had stopped waiting for it.
            (thread, WORKING) => _ = slot.change(word(thread, WORKING), FREE),
            _ => {}
        }
    }
    woken.iter().for_each(|(slot, thread)| slot.await_work(*thread));
    !woken.is_empty()
}
