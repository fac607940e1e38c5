//! `leakproof watch`, on the programs in `tests/programs`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;

use serde_json::Value;

use crate::Folder;

/// A folder with one program, and with a cache folder of its own.
struct Watched(Folder);

impl Watched {
    fn new(source: &str, flags: &[&str]) -> Self {
        let folder = Folder::new();
        folder.write(source, fs::read(Path::new("tests/programs").join(source)).unwrap());
        if let Some((name, language @ ("c" | "cpp"))) = source.split_once('.') {
            let mut compiler = Command::new(if language == "c" { "cc" } else { "c++" });
            compiler.args(["-Wall", "-Wextra", "-Werror", "-g", "-pthread", source, "-o", name]);
            assert!(compiler.args(flags).current_dir(&folder.0).status().unwrap().success());
        }
        Self(folder)
    }

    fn loops() -> Self {
        Self::new("loops.c", &[])
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.0.command(&format!("watch {arguments}"));
        command.env("XDG_CACHE_HOME", self.0.0.path().join("a cache"));
        command
    }

    /// Returns the report, and standard error, which has the program's output.
    #[track_caller]
    fn run(&self, arguments: &str, status: i32) -> (Value, String) {
        let output = self.command(&format!("--json - {arguments}")).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}\n{errors}");
        (serde_json::from_slice::<Value>(&output.stdout).unwrap()["results"][0].take(), errors)
    }

    /// The one finding or suspect of a watch of some seconds.
    #[track_caller]
    fn only(&self, list: &str, program: &str) -> Value {
        let (mut report, text) =
            self.run(&format!("--time 4s -- {program}"), if list == "findings" { 1 } else { 3 });
        let all = ["findings", "suspects"].map(|it| report[it].as_array().unwrap().len());
        assert_eq!((all[0] + all[1], report[list].as_array().unwrap().len()), (1, 1), "{text}");
        report[list][0].take()
    }

    #[track_caller]
    fn assert_clean(&self, program: &str) {
        self.run(&format!("--time 4s -- {program}"), 0);
    }

    /// Whether the innermost frame is at the line of the source that ends with this comment.
    #[track_caller]
    fn assert_at(&self, finding: &Value, source: &str, comment: &str) {
        let line = self.0.read(source).lines().position(|it| it.ends_with(comment)).unwrap() + 1;
        let frame = finding["stack"][0].as_str().unwrap_or_default();
        assert!(frame.contains(&format!("{source}:{line}")), "{}", finding["text"]);
    }

    fn report(&self) -> Value {
        serde_json::from_str::<Value>(&self.0.read("r.json")).unwrap()["results"][0].take()
    }
}

/// The programs sleep for most of the time, so several are watched at once.
fn side_by_side(parts: &[&(dyn Fn() + Sync)]) {
    thread::scope(|scope| parts.iter().for_each(|part| _ = scope.spawn(*part)));
}

fn send(child: &Child, signal: i32) {
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

#[test]
fn a_loop_that_loses_blocks_is_a_finding_and_its_twin_is_clean() {
    let loops = Watched::loops();
    let leaking = || {
        let found = loops.only("findings", "./loops lose");
        loops.assert_at(&found, "loops.c", "/* infer */");
        assert_eq!([&found["kind"], &found["reachability"], &found["trace"]], ["leak", "lost", ""]);
        assert_eq!(found["block_sizes"][0], 27);
        assert!(found["per_second"].as_f64() > found["per_lap"].as_f64());
        assert!(found["headline"].as_str().unwrap().ends_with("of C heap per second, never freed"));
    };
    let allowed = || {
        loops.0.write("known.supp", "leak:infer\n");
        let (report, _) = loops.run("--time 4s --allow known.supp --html r.html ./loops lose", 0);
        assert_eq!(report["allowed"].as_array().unwrap().len(), 1);
        let page = loops.0.read("r.html");
        for curve in ["Live bytes of this finding", "Live bytes", "Resident memory"] {
            assert!(page.contains(&format!("aria-label=\"{curve}\"")), "{curve}");
        }
    };
    let killed = || {
        let (report, text) = loops.run("./loops get_killed", 1);
        assert_eq!(report["watch"]["signal"], 9);
        loops.assert_at(&report["findings"][0], "loops.c", "/* infer */");
        assert!(text.contains("the program was killed"), "{text}");
    };
    let closing = || {
        loops.only("findings", "./loops close_everything");
        assert_eq!(loops.0.read("own.txt"), "");
    };
    side_by_side(&[
        &leaking,
        &allowed,
        &killed,
        &closing,
        &|| loops.assert_clean("./loops lose fixed"),
        &|| loops.assert_clean("./loops bounded"),
    ]);
}

#[test]
fn growth_that_is_held_is_a_suspect_with_its_holder() {
    let loops = Watched::loops();
    let held_by = |kind: &str, holder: &str| {
        let found = loops.only("suspects", &format!("./loops {kind}"));
        assert_eq!([&found["reachability"], &found["holder"]["root"]], ["reachable", holder]);
        loops.assert_at(&found, "loops.c", "/* push */");
    };
    let returning = || {
        let (report, text) = loops.run("./loops hold_and_return", 3);
        assert_eq!(report["suspects"][0]["reachability"], "reachable", "{text}");
    };
    let pool = || {
        let found = loops.only("suspects", "./loops fill_a_pool");
        assert_eq!(found["resource"], "resident");
        assert!(found["headline"].as_str().unwrap().ends_with("while live bytes do not grow"));
    };
    let files =
        || assert_eq!(loops.only("suspects", "./loops open_files")["examples"][0], "/dev/null");
    side_by_side(&[
        &|| held_by("hold", "the static history"),
        &|| held_by("hold_in_a_thread_local", "a thread-local"),
        &returning,
        &pool,
        &files,
    ]);
}

#[test]
fn what_a_moving_block_holds_is_not_lost() {
    let output = Watched::loops().command("--time 4s ./loops hold_in_an_array").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("reachable: ") && !text.contains("lost: "), "{text}");
}

#[test]
fn the_one_process_that_grows_is_named() {
    let loops = Watched::loops();
    let leaking = || {
        let (report, errors) = loops.run("--time 4s ./loops workers", 1);
        let [found] = &report["findings"].as_array().unwrap()[..] else { panic!("{errors}") };
        assert_eq!(found["process"]["pid"].to_string(), errors.lines().next().unwrap());
        loops.assert_at(found, "loops.c", "/* infer */");
        let all = report["watch"]["processes"].as_array().unwrap();
        assert!(all.iter().any(|it| it["command"] == "./loops lose fixed"), "{errors}");
        // None outlives the watch. One that nobody has waited for has no command any more.
        let command =
            |it: &Value| fs::read(format!("/proc/{}/cmdline", it["pid"])).unwrap_or_default();
        assert!(all.len() >= 5 && all.iter().all(|it| command(it).is_empty()));
    };
    let forking =
        || assert_eq!(loops.run("./loops fork_while_busy", 0).0["watch"]["exit_status"], 0);
    side_by_side(&[&leaking, &forking, &|| loops.assert_clean("./loops workers fixed")]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn one_frame_in_twenty_is_found_among_threads() {
    let frames = Watched::new("frames.cpp", &["-O2"]);
    side_by_side(&[
        &|| frames.assert_at(&frames.only("findings", "./frames"), "frames.cpp", "// detect"),
        &|| frames.assert_clean("./frames fixed"),
    ]);
}

#[test]
fn python_has_its_lines_and_its_garbage_is_no_growth() {
    let service = Watched::new("service.py", &[]);
    let growing = |words: &str| {
        let found = service.only("suspects", &format!("python3 {words}"));
        service.assert_at(&found, "service.py", "# handle");
        assert_eq!(found["holder"]["expression"], "__main__.SEEN");
    };
    side_by_side(&[&|| growing("-I service.py"), &|| growing("service.py fork"), &|| {
        service.assert_clean("python3 service.py fixed fork")
    }]);
}

#[test]
fn the_programs_streams_signals_and_status_are_its_own() {
    let loops = Watched::loops();
    let echoing = || {
        let mut command = loops.command("--json r.json -- ./loops echo");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut watch = command.spawn().unwrap();
        watch.stdin.take().unwrap().write_all(b"in\n").unwrap();
        let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "out: in");
        send(&watch, libc::SIGUSR1);
        assert!(lines.next().unwrap().unwrap().starts_with("leakproof: clean: ./loops echo"));
        let output = watch.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b"err\n"[..]));
        assert_eq!(loops.report()["watch"]["exit_status"], libc::SIGUSR1);
    };
    let outliving = || {
        let (report, errors) = loops.run("./loops end_the_first_thread", 0);
        assert!(errors.starts_with("the last thread\n"), "{errors}");
        assert_eq!(report["watch"]["exit_status"], 0);
    };
    side_by_side(&[&echoing, &outliving]);
}

#[test]
fn a_terminal_shows_what_rises_below_the_programs_output_until_ctrl_c() {
    let loops = Watched::loops();
    let size = libc::winsize { ws_row: 24, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
    let (mut outer, mut inner) = (0, 0);
    let (mut outer, inner) = unsafe {
        assert_eq!(
            libc::openpty(&mut outer, &mut inner, std::ptr::null_mut(), std::ptr::null(), &size),
            0
        );
        for end in [outer, inner] {
            libc::fcntl(end, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        (File::from_raw_fd(outer), File::from_raw_fd(inner))
    };
    let mut command = loops.command("--time 1m --json r.json ./loops chatter");
    command.env("TERM", "xterm").stdin(inner.try_clone().unwrap());
    command.stdout(inner.try_clone().unwrap()).stderr(inner);
    let take_the_terminal = || unsafe {
        libc::setsid();
        libc::ioctl(0, libc::TIOCSCTTY, 0);
        libc::signal(libc::SIGINT, libc::SIG_DFL);
        Ok(())
    };
    let mut watch = unsafe { command.pre_exec(take_the_terminal) }.spawn().unwrap();
    drop(command);
    let (mut screen, mut piece, mut has_interrupted) = (String::new(), [0; 4096], false);
    while let Ok(len @ 1..) = outer.read(&mut piece) {
        screen.push_str(&String::from_utf8_lossy(&piece[..len]));
        if !has_interrupted && screen.contains("line 80") && screen.contains("loops.c:") {
            outer.write_all(b"\x03").unwrap();
            has_interrupted = true;
        }
    }
    assert_eq!(watch.wait().unwrap().code(), Some(1), "{screen}");
    assert_eq!(loops.report()["watch"]["ended_by"], "an interrupt");

    // Each drawing is between saving the cursor and putting it back.
    let parts = screen.split('\x1b').map(|it| it.strip_prefix('8'));
    let outside: String =
        screen.split("\x1b7").map(|it| it.rsplit("\x1b8").next().unwrap()).collect();
    assert!(
        parts.flatten().count() > 1 && screen.contains("\x1b[1;20r") && screen.contains("\x1b[r")
    );
    assert!(screen.contains(" resident") && !outside.contains("rising in"), "{screen}");
    assert!((20..80).all(|n| outside.contains(&format!("line {n}\r\n"))), "{outside}");
}

#[test]
fn what_cannot_be_metered_is_never_clean() {
    let fixed = Watched::new("loops.c", &["-static"]);
    let loops = Watched::loops();
    let refused = |watched: &Watched, words: &str, status: i32, cause: &str| {
        let (_, text) = watched.run(&format!("--time 4s {words}"), status);
        assert!(text.contains(cause), "{words}: {text}");
    };
    let setuid = || {
        // A file of one's own is started as any other, and only root can give one away.
        let (path, is_root) = (loops.0.0.path().join("setuid"), unsafe { libc::getuid() } == 0);
        if is_root {
            loops.0.write("setuid", "");
            std::os::unix::fs::chown(&path, Some(1), None).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o4755)).unwrap();
        }
        refused(&loops, if is_root { "./setuid" } else { "su" }, 2, "is setuid");
    };
    side_by_side(&[
        &|| refused(&fixed, "./loops lose", 2, "./loops is statically linked"),
        &|| refused(&fixed, "sh -c ./loops\u{a0}lose;exit", 3, "loops is statically linked"),
        &|| refused(&loops, "env -i ./loops lose", 2, "without the variable LD_PRELOAD"),
        &|| refused(&loops, "./nothing", 2, "./nothing cannot be started: No such file"),
        &|| refused(&loops, "true", 3, "too short to see growth"),
        &setuid,
    ]);
}
