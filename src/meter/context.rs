//! What the current thread is doing: running the subject, the harness, or the meter itself.

use std::cell::Cell;

use crate::readings::Actor;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Its blocks are recorded, since they may hold the subject's, but never counted.
    Harness,
    Subject(Actor),
}

pub(super) struct Context {
    pub in_meter: Cell<bool>,
    pub role: Cell<Role>,
    /// The stack address where the harness called the subject; 0 on the subject's own threads.
    pub floor: Cell<usize>,
}

thread_local! {
    // Constant and without a destructor, so it is usable at any point in a thread's life.
    static CONTEXT: Context = const {
        Context {
            in_meter: Cell::new(false),
            role: Cell::new(Role::Subject(Actor::Background)),
            floor: Cell::new(0),
        }
    };
}

/// While this lives, the hooks pass straight through on this thread.
pub(super) struct InMeter {
    context: *const Context,
    was: bool,
}

impl InMeter {
    #[inline(always)]
    pub fn enter() -> Self {
        CONTEXT.with(|context| Self { context, was: context.in_meter.replace(true) })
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

pub(crate) fn become_harness() {
    CONTEXT.with(|context| context.role.set(Role::Harness));
}

/// What the thread does from here on, such as destroying its thread-locals, is the subject's.
pub(crate) fn leave_harness() {
    CONTEXT.with(|context| {
        context.role.set(Role::Subject(Actor::Background));
        context.floor.set(0);
    });
}

struct Restore(Role);

impl Drop for Restore {
    fn drop(&mut self) {
        CONTEXT.with(|context| context.role.set(self.0));
    }
}

/// Charges what `body` allocates to `actor`. Stacks end at this frame.
#[inline(never)]
pub(crate) fn as_subject(actor: Actor, body: &mut dyn FnMut()) {
    let restore = Restore(CONTEXT.with(|context| context.role.replace(Role::Subject(actor))));
    CONTEXT.with(|context| context.floor.set(&raw const restore as usize));
    body();
}

pub(crate) fn as_harness<R>(body: impl FnOnce() -> R) -> R {
    let _restore = Restore(CONTEXT.with(|context| context.role.replace(Role::Harness)));
    body()
}
