//! Seeds and small random choices.

use std::hash::{BuildHasher, RandomState};

use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// SplitMix64. It is written out so that a seed means the same whatever `rand` is linked.
#[derive(Clone, Debug)]
pub(crate) struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A new seed, short enough to type, and to survive a JSON reader that has only floats.
    pub fn fresh_seed() -> u64 {
        RandomState::new().hash_one(()) >> 32
    }

    /// An independent stream, one for each `label`.
    pub fn branch(seed: u64, label: u64) -> Self {
        Self(Self(seed).word() ^ Self(!label).word())
    }

    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut word = self.0;
        word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ (word >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.word() % bound as u64) as usize
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.below(items.len())])
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    /// A proptest runner that draws from this stream.
    pub fn runner(&mut self) -> TestRunner {
        let seed = (u128::from(self.word()) << 64 | u128::from(self.word())).to_le_bytes();
        let config = Config { max_local_rejects: u32::MAX >> 12, ..Config::default() };
        TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::XorShift, &seed))
    }
}
