//! Starts an agent in each process of a program.

#![allow(unsafe_code)]

mod companion;
mod errands;
mod python;
mod reader;
mod servant;
mod ticker;

use std::ffi::c_void;
use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::OnceLock;
use std::time::Instant;

use super::protocol::{Hello, Role, TICK, VARIABLE};
use crate::meter::{self, cpython, process, served, watched};
use crate::wire;

/// What was found out before `main`. A fork has the same.
struct Setup {
    socket: String,
    password: String,
    role: Role,
    hello: Hello,
}

static SETUP: OnceLock<Setup> = OnceLock::new();

/// Runs before the program's `main`.
pub(crate) extern "C" fn start() {
    // The answer is a block that the meter must see, so this comes first.
    let other_allocator = meter::other_allocator();
    watched::unmetered(|| {
        let address = std::env::var(VARIABLE).unwrap_or_default();
        let [socket, password, role] = address.split(':').collect::<Vec<_>>()[..] else {
            return meter::stop();
        };
        let role = if role == Role::Check.word() { Role::Check } else { Role::Watch };
        let is_metered = other_allocator.is_none();
        let hello = Hello {
            executable: process::executable::path().into(),
            other_allocator,
            is_python: is_metered && python::attach(),
            unknown_python: cpython::unknown_version(),
        };
        _ = SETUP.set(Setup { socket: socket.into(), password: password.into(), role, hello });
        if is_metered {
            match role {
                Role::Watch => watched::start(),
                Role::Check => served::start(),
            }
            let (before, in_parent) = (watched::before_fork, watched::after_fork_in_parent);
            // SAFETY: this library is never closed.
            unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
            spawn(companion::run);
        } else {
            meter::stop();
        }
        spawn(tick);
        // SAFETY: a lookup that failed above would be taken by the program for its own.
        unsafe { libc::dlerror() };
    });
}

extern "C" fn in_child() {
    if watched::after_fork_in_child() {
        companion::reset();
        watched::unmetered(|| [companion::run, tick].map(spawn));
    }
}

extern "C-unwind" fn tick(_: *mut c_void) -> *mut c_void {
    watched::unmetered(|| {
        _ = std::panic::catch_unwind(|| SETUP.get().map(connect_and_run));
        // The command has gone. The program runs on, as it would have without it.
        meter::stop();
        companion::dismiss();
    });
    std::ptr::null_mut()
}

/// Returns when the command has gone.
fn connect_and_run(setup: &Setup) -> io::Result<()> {
    let began = Instant::now();
    // Most forks are gone by then, or have become another program.
    std::thread::sleep(TICK);
    leave_the_programs_descriptors()?;
    let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&setup.socket)?)?;
    (&socket).write_all(setup.password.as_bytes())?;
    wire::send(&socket, &setup.hello)?;
    match setup.role {
        _ if setup.hello.other_allocator.is_some() => Ok(()),
        Role::Watch => ticker::run(socket, began),
        Role::Check => servant::run(&socket),
    }
}

/// Gives this thread an empty table of its own. A program may close every descriptor that it does not
/// know, or put a file of its own in the place of one, and its children must not inherit the socket.
fn leave_the_programs_descriptors() -> io::Result<()> {
    // SAFETY: it changes only this thread's table, in which nothing is open yet.
    match unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Starts a thread that takes none of the program's signals.
///
/// Python ends a thread that wants its lock too late with `pthread_exit`, which the standard
/// library's threads do not survive.
fn spawn(body: extern "C-unwind" fn(*mut c_void) -> *mut c_void) {
    type Body = extern "C" fn(*mut c_void) -> *mut c_void;
    // SAFETY: the sets and the id are this function's own, and the two kinds of function are called alike.
    unsafe {
        let (mut all, mut before, mut thread) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let body = std::mem::transmute::<extern "C-unwind" fn(_) -> _, Body>(body);
        if libc::pthread_create(&mut thread, std::ptr::null(), body, std::ptr::null_mut()) == 0 {
            libc::pthread_setname_np(thread, c"leakproof".as_ptr());
            libc::pthread_detach(thread);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}
