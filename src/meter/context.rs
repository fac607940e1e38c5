//! What the current thread is doing: running the subject, the harness, or the meter itself.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::installation::is_in_test;
use super::slots::Recent;
use crate::readings::Actor;

/// In place of an actor's code. The harness's blocks are recorded, since they may hold the
/// subject's, but never counted.
const HARNESS: u32 = 0;

/// In a program with an agent, the code of the actor that every thread's blocks are charged to.
pub(super) static IN_FLIGHT: AtomicU32 = AtomicU32::new(Actor::Background.code());

pub(super) struct Context {
    pub in_meter: Cell<bool>,
    /// Whether the unwinder may hold its lock, so that no stack can be taken.
    pub in_unwinder: Cell<bool>,
    /// Whether this is the thread that the process began with.
    pub is_first_thread: Cell<bool>,
    /// The code of the actor that is running.
    pub actor: Cell<u32>,
    /// The stack address where the harness called the subject; 0 on the subject's own threads.
    pub floor: Cell<usize>,
    pub recent: Cell<Option<&'static Recent>>,
    pub has_asked_for_slots: Cell<bool>,
    /// Which of stats_alloc's counters it has, once it has one.
    pub counter: Cell<u8>,
    /// How often a scan has stopped this thread.
    pub stops: Cell<u32>,
    /// Whether it is reallocating. The block is then in no record, so a scan would miss its pointers.
    pub is_moving_a_block: Cell<bool>,
    /// Its last random number for sampling, and the depth of a block that has just been drawn.
    pub dice: Cell<u32>,
    pub drawn_at: Cell<Option<usize>>,
}

thread_local! {
    // Constant and without a destructor, so it is usable at any point in a thread's life.
    static CONTEXT: Context = const {
        Context {
            in_meter: Cell::new(false),
            in_unwinder: Cell::new(false),
            is_first_thread: Cell::new(false),
            actor: Cell::new(Actor::Background.code()),
            floor: Cell::new(0),
            recent: Cell::new(None),
            has_asked_for_slots: Cell::new(false),
            counter: Cell::new(u8::MAX),
            stops: Cell::new(0),
            is_moving_a_block: Cell::new(false),
            dice: Cell::new(0),
            drawn_at: Cell::new(None),
        }
    };
}

#[inline(always)]
pub(super) fn with<R>(body: impl FnOnce(&Context) -> R) -> R {
    // PERF: `body` stays out of the closure, where it might not be inlined.
    // SAFETY: the storage lasts as long as this thread.
    body(unsafe { &*address() })
}

/// Where this thread's context is.
pub(super) fn place() -> std::ops::Range<usize> {
    with(super::pages::place_of)
}

#[inline(always)]
fn address() -> *const Context {
    #[cfg(all(c_hooks, feature = "ffi"))]
    if let Some(address) = preloaded::address() {
        return address;
    }
    // PERF: unlike `with`, this is inlined under any settings. It fails only for a value with a destructor.
    CONTEXT.try_with(std::ptr::from_ref).unwrap_or(std::ptr::null())
}

/// Whether the hooks are in a shared library that was preloaded or linked, and not in the executable.
pub(crate) fn is_preloaded() -> bool {
    #[cfg(all(c_hooks, feature = "ffi"))]
    if preloaded::address().is_some() {
        return true;
    }
    false
}

/// A shared library reaches its thread-locals through `__tls_get_addr`, which since glibc 2.39 may
/// call `malloc`, and so would call the hook that called it. But a preloaded library's thread-locals
/// are at the same distance from `pthread_self()` on every thread, so the hooks add that instead.
#[cfg(all(c_hooks, feature = "ffi"))]
mod preloaded {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::{CONTEXT, Context};
    use crate::meter::allocator::library_of;

    /// Zero unless this library was preloaded.
    static DISTANCE: AtomicUsize = AtomicUsize::new(0);

    #[used]
    #[unsafe(link_section = ".init_array")]
    static BEFORE_MAIN: extern "C" fn() = measure;

    extern "C" fn measure() {
        // The program sees this library's names if it was preloaded, and not if it is being opened.
        // The address of `malloc` would not tell, as it may be that of a stub in the executable.
        // SAFETY: the name is a C string, and a failure is cleared for the program's own calls.
        let (export, executable) = unsafe {
            let program = libc::dlopen(std::ptr::null(), libc::RTLD_LAZY);
            let export = libc::dlsym(program, c"leakproof_check".as_ptr());
            libc::dlerror();
            (export, libc::getauxval(libc::AT_PHDR))
        };
        let own = library_of((&raw const DISTANCE).cast_mut().cast());
        // The library of `watch` exports nothing of its own, and is only ever preloaded.
        let is_seen = cfg!(feature = "agent") || library_of(export) == own;
        if is_seen && library_of(executable as *mut _) != own {
            let context = CONTEXT.with(std::ptr::from_ref).expose_provenance();
            DISTANCE.store(context.wrapping_sub(this_thread()), Relaxed);
        }
    }

    #[inline(always)]
    fn this_thread() -> usize {
        // PERF: a call of `pthread_self` would be a tenth of the time of `malloc` and `free`.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: by the ABI, the first word of a thread's control block is that block's address.
        unsafe {
            let this: usize;
            std::arch::asm!("mov {}, fs:0", out(reg) this, options(nostack, pure, readonly, preserves_flags));
            this
        }
        #[cfg(not(target_arch = "x86_64"))]
        // SAFETY: it has no preconditions.
        unsafe {
            libc::pthread_self() as usize
        }
    }

    #[inline(always)]
    pub fn address() -> Option<*const Context> {
        let distance = DISTANCE.load(Relaxed);
        (distance != 0)
            .then(|| std::ptr::with_exposed_provenance(this_thread().wrapping_add(distance)))
    }
}

impl Context {
    /// The code of the actor that a new block is charged to.
    #[inline(always)]
    pub fn charged_actor(&self) -> u32 {
        if cfg!(feature = "agent") { IN_FLIGHT.load(Relaxed) } else { self.actor.get() }
    }

    /// Whether the code that is running is the subject's, in a call or on a thread of its own.
    #[inline]
    pub fn is_subject(&self) -> bool {
        let is_test_runner = || self.is_first_thread.get() && is_in_test();
        !self.in_meter.get()
            && self.actor.get() != HARNESS
            && (self.is_in_call() || !is_test_runner())
    }

    /// Whether the harness has called the subject on this thread, and waits for it to return.
    #[inline]
    pub fn is_in_call(&self) -> bool {
        self.actor.get() != HARNESS && self.actor.get() != Actor::Background.code()
    }

    /// How deep in the stack the caller is.
    #[inline(always)]
    pub fn depth(&self) -> usize {
        let here = std::mem::MaybeUninit::<u8>::uninit();
        self.depth_of(here.as_ptr().addr())
    }

    #[inline(always)]
    pub fn depth_of(&self, address: usize) -> usize {
        // A thread's own storage is at a fixed distance from the base of its stack.
        let base = match self.floor.get() {
            0 => std::ptr::from_ref(self).addr(),
            floor => floor,
        };
        base.wrapping_sub(address)
    }
}

/// While this lives, the hooks pass straight through on this thread.
pub(super) struct InMeter {
    context: *const Context,
    was: bool,
}

impl InMeter {
    #[inline(always)]
    pub fn enter() -> Self {
        with(|context| Self { context, was: context.in_meter.replace(true) })
    }

    /// Whether the meter, or an allocator that it called, is the caller.
    #[inline(always)]
    pub fn is_nested(&self) -> bool {
        self.was
    }

    #[inline(always)]
    pub fn context(&self) -> &Context {
        // SAFETY: the raw pointer keeps `self` on the thread whose storage it points into.
        unsafe { &*self.context }
    }
}

impl Drop for InMeter {
    #[inline(always)]
    fn drop(&mut self) {
        self.context().in_meter.set(self.was);
    }
}

/// Whether another thread, with this id, is libtest's, which only waits for the test to end.
pub(crate) fn is_test_runner(thread: i32) -> bool {
    is_in_test() && thread as u32 == std::process::id()
}

/// Whether this thread is inside an allocator, whose calls to the kernel are not the subject's.
#[cfg(c_hooks)]
pub(crate) fn is_in_allocator() -> bool {
    with(|context| context.in_meter.get())
}

pub(crate) fn become_harness() {
    with(|context| context.actor.set(HARNESS));
}

/// What the thread does from here on, such as destroying its thread-locals, is the subject's.
pub(crate) fn leave_harness() {
    with(|context| {
        context.actor.set(Actor::Background.code());
        context.floor.set(0);
    });
}

struct Restore(u32);

impl Drop for Restore {
    fn drop(&mut self) {
        with(|context| context.actor.set(self.0));
    }
}

/// Charges what `body` allocates to `actor`. Stacks end at this frame.
#[inline(never)]
pub(crate) fn as_subject(actor: Actor, body: &mut dyn FnMut()) {
    let restore = Restore(with(|context| context.actor.replace(actor.code())));
    with(|context| context.floor.set(&raw const restore as usize));
    body();
}

pub(crate) fn as_harness<R>(body: impl FnOnce() -> R) -> R {
    let _restore = Restore(with(|context| context.actor.replace(HARNESS)));
    body()
}
