//! Checks Flashlight Text. `--show-output` prints the reports, and `CORPUS_SEEDS=N` runs seeds 1
//! to N.

use std::time::Duration;

use flashlight_text::{Decoder, TOKENS, Trie, speak};
use leakproof::{Api, Check, Kind, Report, arg};

leakproof::install!();

#[derive(Clone, Copy, PartialEq)]
enum Calls {
    /// Whole utterances only.
    PlainCycle,
    All,
}

fn declare(api: &mut Api, calls: Calls) {
    let trie = api.handle::<Trie>("trie");
    let decoder = api.handle::<Decoder>("decoder");
    // A trie is meant to grow with new words, so there are few.
    let word = || arg("word", [1..=6, 1..=6]);
    let frames = || arg("frames", 1..=20usize);
    let audio = |frames| speak((0..TOKENS).cycle().take(frames));

    api.create("new_trie", trie, (), |()| Trie::default());
    api.call("insert", (trie.write(), word()), |(t, w)| t.insert(&w, w[0] * 10 + w[1]).ok_or(()));
    api.call("insert_bad_token", trie.write(), |t| t.insert(&[1, -1], 0).ok_or(())).may_fail();
    api.call("search", (trie.read(), word()), |(t, w)| _ = t.contains(&w));
    api.call("smear", trie.write(), Trie::smear);
    // The decoder shares ownership of the trie, which is therefore no `parent`.
    api.create("new_decoder", decoder, (trie.read(), arg("beam", 1..=50u8)), |(t, beam)| {
        beam.try_into().map(|beam| Decoder::new(t, beam))
    });
    let idle = || decoder.write().when(["new", "ended"]);
    api.call("decode", (idle().then("ended"), frames()), move |(d, n)| _ = d.decode(&audio(n)));
    // SAFETY: `when` keeps the promise.
    api.call("last_word", decoder.read().when(["ended"]), |d| _ = unsafe { d.last_word() });

    if calls == Calls::All {
        let streaming = || decoder.write().when(["streaming"]);
        api.call("begin", idle().then("streaming"), Decoder::begin);
        // SAFETY: `when` keeps the promise.
        api.call("step", (streaming(), frames()), move |(d, n)| unsafe { d.step(&audio(n)) });
        // SAFETY: the same.
        api.call("last_word_so_far", streaming(), |d| _ = unsafe { d.last_word() });
        // SAFETY: the same.
        api.call("prune", streaming(), |d| unsafe { d.prune() });
        // SAFETY: the same.
        api.call("end", streaming().then("ended"), |d| unsafe { d.end() });
    }
}

fn reports(calls: Calls) -> impl Iterator<Item = Report> {
    (1..=std::env::var("CORPUS_SEEDS").map_or(1, |n| n.parse().unwrap())).map(move |seed| {
        // Without the runtime this makes the rest dead code, so that the tests still link.
        if cfg!(not(runtime)) {
            panic!("built without the runtime");
        }
        let check = Check::new().seed(seed).save(false).time(Duration::from_secs(20));
        let report = check.run(|api| declare(api, calls));
        println!("{report}");
        report
    })
}

#[test]
#[cfg_attr(not(runtime), ignore = "needs Flashlight Text: run `.ci/runtimes flashlight-text`")]
fn the_plain_cycle_is_clean() {
    reports(Calls::PlainCycle).for_each(|report| report.assert_clean());
}

#[test]
#[cfg_attr(not(runtime), ignore = "needs Flashlight Text: run `.ci/runtimes flashlight-text`")]
fn all_calls_show_a_stream_that_is_never_pruned() {
    for report in reports(Calls::All) {
        let is_found = report.findings().iter().any(|found| {
            let repeated = found.trace().split_once("repeat").map_or("", |(_, lap)| lap);
            found.kind() == Kind::Growth && repeated.contains("step(") && found.calls() == 4
        });
        assert!(is_found, "{report}");
    }
}
