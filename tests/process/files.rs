//! The resource `file`, the worker's temporary folder, and files that were open before the check.

use std::env::temp_dir;
use std::ffi::CString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::stage::{self, Stage};
use crate::{assert_leaks, check, new_name, quick};

#[test]
fn a_file_that_is_left_is_a_leak_and_is_removed() {
    if stage::inside().is_none() {
        return assert!(!Stage::play().has_temporary_files());
    }
    let report = check(|| fs::write(temp_dir().join(new_name()), [7; 100]).unwrap());
    assert_leaks(&report, "file", 4096.0 + 100.0);
}

#[test]
fn the_files_that_were_left_are_named() {
    let report = check(|| fs::write(temp_dir().join(new_name()), []).unwrap());
    assert!(assert_leaks(&report, "file", 4096.0).contains("\"made-"), "{report}");
}

#[test]
fn an_empty_folder_at_any_depth_is_a_leak() {
    let report = check(|| fs::create_dir_all(temp_dir().join("a/b").join(new_name())).unwrap());
    assert_leaks(&report, "file", 4096.0);
}

#[test]
fn one_file_that_keeps_growing_is_a_leak() {
    let report = check(|| {
        let log = File::options().create(true).append(true).open(temp_dir().join("log"));
        log.unwrap().write_all(b"ten bytes\n").unwrap();
    });
    assert_leaks(&report, "file", 10.0);
}

#[test]
fn files_that_are_removed_or_overwritten_are_clean() {
    check(|| {
        drop(tempfile::NamedTempFile::new().unwrap());
        fs::write(temp_dir().join("cache"), [7; 100]).unwrap();
    })
    .assert_clean();
}

#[test]
fn files_in_the_machines_temporary_folder_are_not_counted() {
    let Some(stage) = stage::inside() else { return drop(Stage::play()) };
    check(move || fs::write(stage.join("tmp").join(new_name()), [7]).unwrap()).assert_clean();
}

#[test]
fn a_link_out_of_the_folder_is_not_followed() {
    let Some(stage) = stage::inside() else { return assert_eq!(Stage::play().notes(), ["kept"]) };
    let report =
        check(move || std::os::unix::fs::symlink(&stage, temp_dir().join(new_name())).unwrap());
    assert_leaks(&report, "file", 4096.0);
    stage::note("kept");
}

#[test]
fn every_run_finds_the_folder_as_the_code_before_the_check_left_it() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let folder = tempfile::tempdir().unwrap();
    let (given, made) = (folder.path().join("given"), folder.path().join("made"));
    for overwrites in [false, true] {
        fs::write(&given, "as given").unwrap();
        let (given, made) = (given.clone(), made.clone());
        let report = check(move || {
            if !HAS_RUN.swap(true, Relaxed) {
                assert_eq!(fs::read_to_string(&given).unwrap(), "as given");
                File::create_new(&made).unwrap();
                if overwrites {
                    fs::write(&given, "changed").unwrap();
                }
            }
        });
        report.assert_clean();
    }
}

#[test]
fn a_limit_ends_a_run_before_it_fills_the_disk() {
    const BYTES: u64 = 16 << 20;
    if stage::inside().is_none() {
        let most = Stage::play().notes().iter().map(|it| it.parse::<u64>().unwrap()).max();
        return assert!(most.unwrap() * BYTES <= (1 << 30) + BYTES, "{most:?}");
    }
    let report = check(|| {
        // The file is sparse, so the test itself needs no room.
        File::create(temp_dir().join(new_name())).unwrap().set_len(BYTES).unwrap();
        stage::note(fs::read_dir(temp_dir()).unwrap().count());
    });
    assert_ne!(report.outcome(), leakproof::Outcome::Clean, "{report}");
}

#[test]
fn a_gauge_may_have_the_name_of_a_newer_resource() {
    static HELD: AtomicU64 = AtomicU64::new(0);
    for name in ["file", "process", "shm", "brk", "device"] {
        let report = quick().run(|api| {
            api.call("take", (), |()| _ = HELD.fetch_add(3, Relaxed));
            api.gauge(name, || HELD.load(Relaxed));
        });
        assert_leaks(&report, name, 3.0);
    }
}

#[test]
fn a_stream_that_c_opened_before_the_check_is_at_its_start_in_every_run() {
    static READ: AtomicU64 = AtomicU64::new(0);
    let records = tempfile::NamedTempFile::new().unwrap();
    fs::write(&records, Vec::from_iter((0..256u64).flat_map(u64::to_ne_bytes))).unwrap();
    let path = CString::new(records.path().as_os_str().to_owned().into_vec()).unwrap();
    // SAFETY: both are C strings.
    let stream = unsafe { libc::fopen(path.as_ptr(), c"rb".as_ptr()) } as usize;
    let report = check(move || {
        let (stream, wanted) = (stream as *mut libc::FILE, READ.fetch_add(1, Relaxed) % 256);
        let mut record = u64::MAX;
        // SAFETY: the stream is open, and `record` has room for what is read.
        unsafe {
            libc::fread((&raw mut record).cast(), 8, 1, stream);
            if wanted == 255 {
                libc::rewind(stream);
            }
        }
        assert_eq!(record, wanted);
    });
    report.assert_clean();
}
