//! Compares each heap finding with what Valgrind sees on a plain loop of its minimal trace.
//!
//! Valgrind gives totals, so it runs the loop twice, and the difference is the growth. It takes a
//! block held only by an interior pointer for "possibly lost", which here is reachable.

use std::env;
use std::process::Command;

use leakproof::{Api, Kind};

const LAPS: [u32; 2] = [2048, 4096];

pub fn compare(declare: impl Fn(&mut Api)) {
    if let Ok(order) = env::var("CORPUS_PLAIN_LOOP") {
        let (trace, laps, tears_down): (String, u32, bool) = serde_json::from_str(&order).unwrap();
        leakproof::__private::plain_loop(declare, &trace, laps, tears_down);
    }
    let report = crate::run(1, declare);
    let json = crate::json(&report);
    let mut compared = 0;
    for (found, details) in report.findings().iter().zip(json["findings"].as_array().unwrap()) {
        if !found.resource().unwrap().ends_with("heap") {
            continue;
        }
        let ours = match details["direct_per_lap"].as_f64() {
            Some(direct) => [direct, details["indirect_per_lap"].as_f64().unwrap(), 0.0],
            None => [0.0, 0.0, found.per_lap().unwrap()],
        };
        let [short, long] =
            LAPS.map(|laps| totals(found.trace(), laps, found.kind() == Kind::Leak));
        let theirs =
            [0, 1, 2].map(|class| (long[class] - short[class]) / f64::from(LAPS[1] - LAPS[0]));
        println!(
            "direct, indirect and reachable bytes per lap: {ours:?} here, {theirs:?} in Valgrind"
        );
        // A stale word in a register or on a stack moves a lap's blocks to another class in
        // Valgrind. With `any`, the runs draw other values, which fill a tree's nodes differently.
        let laps_apart = if found.trace().contains(": any") { 20.0 } else { 4.0 };
        let margin = found.per_lap().unwrap() * laps_apart / f64::from(LAPS[1] - LAPS[0]);
        for (ours, theirs) in ours.into_iter().zip(theirs) {
            // Valgrind sums the whole process, so older blocks that a lap frees make it negative.
            let theirs = if ours == 0.0 { theirs.max(0.0) } else { theirs };
            assert!((ours - theirs).abs() <= margin, "{ours} here, {theirs} in Valgrind\n{found}");
        }
        compared += 1;
    }
    assert!(compared > 0, "{report}");
}

/// The bytes that are lost directly, lost indirectly, and reachable.
fn totals(trace: &str, laps: u32, tears_down: bool) -> [f64; 3] {
    let output = Command::new("valgrind")
        .args([
            "--soname-synonyms=somalloc=nouserintercepts",
            "--leak-check=full",
            "--undef-value-errors=no",
        ])
        .arg(env::current_exe().unwrap())
        .args([
            std::thread::current().name().unwrap(),
            "--exact",
            "--include-ignored",
            "--nocapture",
        ])
        .env("CORPUS_PLAIN_LOOP", serde_json::json!([trace, laps, tears_down]).to_string())
        .env("RUST_BACKTRACE", "0")
        .output()
        .expect("Valgrind is installed");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let bytes = |class: &str| -> f64 {
        let (_, rest) = log.rsplit_once(&format!("{class}: ")).unwrap_or_else(|| panic!("{log}"));
        rest.split(' ').next().unwrap().replace(',', "").parse().unwrap()
    };
    [
        bytes("definitely lost"),
        bytes("indirectly lost"),
        bytes("still reachable") + bytes("possibly lost"),
    ]
}
