//! `leakproof soak`.

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;

use crate::Folder;

#[test]
fn an_interrupt_still_writes_the_report() {
    let folder = Folder::new();
    let mut command = folder.command("soak --time 8h --dim n=1..4 --json r.json --html r.html");
    let mut soak = command.stdout(Stdio::null()).spawn().unwrap();
    // A runner that has worked for two seconds has run many laps, however busy the machine.
    let children = |process: &str| {
        let list = std::fs::read_to_string(format!("/proc/{process}/task/{process}/children"));
        list.unwrap_or_default().split_whitespace().map(str::to_owned).collect::<Vec<_>>()
    };
    let has_worked = |process: String| {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
        stat.split(' ').nth(13).is_some_and(|ticks| ticks.parse::<u32>().unwrap() > 200)
    };
    while !children(&soak.id().to_string())
        .iter()
        .flat_map(|keeper| children(keeper))
        .flat_map(|worker| children(&worker))
        .any(has_worked)
    {
        assert!(soak.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(20));
    }
    unsafe { libc::kill(soak.id() as i32, libc::SIGINT) };
    assert!(matches!(soak.wait().unwrap().code(), Some(0 | 3)));
    let report: Value = serde_json::from_str(&folder.read("r.json")).unwrap();
    let soak = &report["results"][0]["soak"];
    assert_eq!(soak["ended_by"], "an interrupt");
    assert!(
        soak["samples"][1]["resident_bytes"].as_u64() > soak["samples"][1]["live_bytes"].as_u64()
    );
    assert!(folder.read("r.html").contains("Resident memory"));
}
