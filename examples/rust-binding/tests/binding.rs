//! Calls every function of the shim, for Valgrind to watch.

use flashlight_text::{Decoder, Trie, speak};

#[test]
#[cfg_attr(not(runtime), ignore = "needs Flashlight Text: run `.ci/runtimes flashlight-text`")]
fn every_call_works() {
    if cfg!(not(runtime)) {
        panic!("built without the runtime");
    }
    let mut trie = Trie::default();
    trie.insert(&[1, 2], 10).unwrap();
    trie.insert(&[3, 4], 20).unwrap();
    assert!(trie.insert(&[99], 30).is_none());
    assert!(trie.contains(&[1, 2]) && !trie.contains(&[2, 1]));
    trie.smear();
    let mut decoder = Decoder::new(&trie, 10.try_into().unwrap());
    drop(trie);

    assert!(decoder.decode(&speak([1, 2, 0])) > 0);
    // SAFETY: the calls are in the order that the decoder asks for.
    unsafe {
        assert_eq!(decoder.last_word(), Some(10));
        decoder.begin();
        decoder.step(&speak([1, 2, 0]));
        decoder.prune();
        decoder.step(&speak([3, 4, 0]));
        decoder.end();
        assert_eq!(decoder.last_word(), Some(20));
    }
}
