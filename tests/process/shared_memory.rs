//! The resource `shm`.

use std::ffi::{CStr, CString};
use std::fs;
use std::path::Path;

use leakproof::Kind;

use crate::stage::{self, Stage};
use crate::{assert_leaks, check, new_name};

fn open(name: &CStr, bytes: i64) {
    // SAFETY: the name is a C string, and the descriptor is closed once.
    unsafe {
        let object = libc::shm_open(name.as_ptr(), libc::O_CREAT | libc::O_RDWR, 0o600);
        assert_eq!((libc::ftruncate(object, bytes), libc::close(object)), (0, 0));
    }
}

pub fn new_object(bytes: i64) -> String {
    let name = format!("/leakproof-test-{}", new_name());
    open(&CString::new(&*name).unwrap(), bytes);
    format!("/dev/shm{name}")
}

fn new_segment(bytes: usize) -> i32 {
    // SAFETY: it takes only numbers.
    let id = unsafe { libc::shmget(libc::IPC_PRIVATE, bytes, 0o600) };
    assert!(id >= 0);
    id
}

/// Returns whether the segment was there.
fn remove_segment(id: i32) -> bool {
    // SAFETY: `IPC_RMID` takes no buffer.
    unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) == 0 }
}

/// The segments on the machine, each as its id and its creator.
fn segments() -> Vec<String> {
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap();
    let rows = table.lines().map(|row| Vec::from_iter(row.split_whitespace()));
    rows.map(|row| format!("{} {}", row[1], row[4])).collect()
}

#[test]
fn a_posix_object_that_is_left_is_a_leak_and_is_removed() {
    if stage::inside().is_none() {
        let made = Stage::play().notes();
        return assert!(!made.is_empty() && !made.iter().any(|path| Path::new(path).exists()));
    }
    assert_leaks(&check(|| stage::note(new_object(8192))), "shm", 8192.0);
}

#[test]
fn the_objects_that_were_left_are_named() {
    let report = check(|| drop(new_object(0)));
    assert!(assert_leaks(&report, "shm", 4096.0).contains("\"/leakproof-test-"), "{report}");
}

#[test]
fn a_system_v_segment_that_is_left_is_a_leak_and_is_removed() {
    if stage::inside().is_none() {
        let (made, left) = (Stage::play().notes(), segments());
        return assert!(!made.is_empty() && !made.iter().any(|segment| left.contains(segment)));
    }
    let report = check(|| stage::note(format!("{} {}", new_segment(8192), std::process::id())));
    assert_leaks(&report, "shm", 8192.0);
}

#[test]
fn a_segment_that_is_removed_but_never_detached_is_a_leak() {
    let report = check(|| {
        let id = new_segment(8192);
        // SAFETY: the kernel chooses where to attach it.
        unsafe { libc::shmat(id, std::ptr::null(), 0) };
        remove_segment(id);
    });
    assert_leaks(&report, "shm", 8192.0);
}

#[test]
fn shared_memory_that_is_given_back_is_clean() {
    // In one run this makes more objects than the list of them has room for.
    let give_back = || {
        fs::remove_file(new_object(100)).unwrap();
        assert!(remove_segment(new_segment(100)));
    };
    check(move || (0..40).for_each(|_| give_back())).assert_clean();
}

#[test]
fn another_processes_object_is_neither_counted_nor_removed() {
    const VARIABLE: &str = "OTHERS_OBJECT";
    let Ok(path) = std::env::var(VARIABLE) else {
        let (stage, path) = (Stage::new(), new_object(0));
        stage.pass(stage.command().env(VARIABLE, &path));
        return fs::remove_file(path).unwrap();
    };
    let name = CString::new(path.trim_start_matches("/dev/shm")).unwrap();
    check(move || open(&name, fs::metadata(&path).unwrap().len() as i64 + 4096)).assert_clean();
}

#[test]
fn what_a_crashed_run_made_is_removed() {
    if stage::inside().is_none() {
        let stage = Stage::play();
        assert!(!stage.notes().iter().any(|path| Path::new(path).exists()));
        return assert!(!stage.has_temporary_files());
    }
    let report = check(|| {
        stage::note(new_object(100));
        fs::write(std::env::temp_dir().join("spill"), [7]).unwrap();
        std::process::abort()
    });
    assert_eq!(report.findings()[0].kind(), Kind::Crash, "{report}");
}
