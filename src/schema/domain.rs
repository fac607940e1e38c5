//! The values that an argument can take, with their type erased to text.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fmt;
use std::rc::Rc;

use proptest::strategy::{BoxedStrategy, Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::SizeRange;
use crate::random::Random;

pub(crate) type Tree = Box<dyn ValueTree<Value = String>>;

type Read = dyn Fn(&str) -> Result<(), String>;

/// A domain with more values than this, or more text, is not listed.
const MOST_LISTED: usize = 8192;
const MOST_LISTED_BYTES: usize = 4 << 20;
const MOST_SIMPLIFICATIONS: usize = 10_000;

#[derive(Clone)]
pub(crate) struct Domain {
    strategy: BoxedStrategy<String>,
    read: Rc<Read>,
    simplest: Rc<OnceCell<String>>,
    listed: Rc<OnceCell<Option<Vec<String>>>>,
    /// Set for the sizes of a model's inputs, where a larger value makes a dearer call.
    sizes: Option<SizeRange>,
}

impl fmt::Debug for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Domain")
    }
}

/// RON leaves control characters as they are inside a `char`.
fn on_one_line(text: String) -> String {
    if !text.contains(char::is_control) {
        return text;
    }
    text.chars()
        .map(|c| if c.is_control() { c.escape_unicode().to_string() } else { c.into() })
        .collect()
}

impl Domain {
    /// Constants in generated traces are [`Self::sample`]s below this. That lets the shrinker
    /// find a constant's value tree again from its text alone.
    pub const SAMPLES: u64 = 4096;

    /// The samples that are the two ends of a range.
    pub const HIGHEST: u64 = Self::SAMPLES;
    pub const LOWEST: u64 = Self::SAMPLES + 1;

    pub fn new<S>(strategy: S) -> Self
    where
        S: Strategy + 'static,
        S::Value: Serialize + DeserializeOwned,
    {
        let write = |value: S::Value| {
            ron::to_string(&value).map_or_else(|error| format!("<{error}>"), on_one_line)
        };
        let read =
            |text: &str| ron::from_str::<S::Value>(text).map(drop).map_err(|e| e.code.to_string());
        Self::of_texts(strategy.prop_map(write).boxed(), Rc::new(read))
    }

    fn of_texts(strategy: BoxedStrategy<String>, read: Rc<Read>) -> Self {
        Self { strategy, read, simplest: Rc::default(), listed: Rc::default(), sizes: None }
    }

    /// Every `step`th integer from `low` to `high`, in decimal.
    #[cfg(any(feature = "cli", feature = "ffi"))]
    pub fn of_integers(low: i64, high: i64, step: u64) -> Self {
        let all = match step {
            0 | 1 => (low..=high).boxed(),
            _ => (0..=high.abs_diff(low) / step)
                .prop_map(move |steps| low.wrapping_add_unsigned(steps * step))
                .boxed(),
        };
        let read = |text: &str| text.parse::<i64>().map(drop).map_err(|why| why.to_string());
        Self::of_texts(all.prop_map(|value| value.to_string()).boxed(), Rc::new(read))
    }

    /// Values that are written as they are given. The first is the simplest.
    #[cfg(any(feature = "cli", feature = "ffi"))]
    pub fn of_labels(labels: Vec<String>) -> Self {
        let (all, known) = (Rc::new(labels.clone()), labels);
        let read = move |text: &str| match known.iter().any(|label| label == text) {
            true => Ok(()),
            false => Err(format!("expected one of {}", known.join(", "))),
        };
        Self::of_texts((0..all.len()).prop_map(move |at| all[at].clone()).boxed(), Rc::new(read))
    }

    /// Sizes, of which the small ones are preferred wherever any would do.
    pub fn of_sizes(sizes: SizeRange) -> Self {
        let all = (0..=sizes.count() - 1).prop_map(move |steps| sizes.nth(steps));
        Self { sizes: Some(sizes), ..Self::new(all) }
    }

    pub fn sizes(&self) -> Option<SizeRange> {
        self.sizes
    }

    /// Whether `text` is a value of the argument's type.
    pub fn read(&self, text: &str) -> Result<(), String> {
        (self.read)(text)
    }

    /// Whether the strategy gives values at all, and they survive being written down.
    pub fn test(&self) -> Result<(), String> {
        let mut runner = Random::new(0).runner();
        for _ in 0..16 {
            // proptest panics on an empty range.
            let draw = std::panic::AssertUnwindSafe(|| self.strategy.new_tree(&mut runner));
            let tree = std::panic::catch_unwind(draw).unwrap_or(Err("it panicked".into()));
            let text = tree.map_err(|why| format!("its strategy gives no value: {why}"))?.current();
            self.read(&text)
                .map_err(|why| format!("its value {text} cannot be read back: {why}"))?;
        }
        Ok(())
    }

    pub fn tree(&self, sample: u64) -> Option<Tree> {
        let mut random = Random::new(sample);
        match (sample, self.sizes) {
            (Self::HIGHEST, _) => self.tree_at_an_end([0xff; 8]),
            (Self::LOWEST, _) => self.tree_at_an_end(1u64.to_le_bytes()),
            (_, Some(sizes)) => {
                let spread = if random.percent(90) { 8 } else { 64 };
                let small =
                    (0..sizes.count().min(spread)).prop_map(move |n| sizes.nth(n).to_string());
                let tree = small.new_tree(&mut random.runner());
                Some(Box::new(tree.ok()?))
            }
            _ => self.strategy.new_tree(&mut random.runner()).ok(),
        }
    }

    /// A strategy does not tell its range, but it scales random words onto it. So it gives its
    /// highest value if every bit that it draws is set, and its lowest if each word is 1.
    fn tree_at_an_end(&self, word: [u8; 8]) -> Option<Tree> {
        let runner = |algorithm, seed: &[u8]| {
            let config = Config { max_local_rejects: 16, ..Config::default() };
            TestRunner::new_with_rng(config, TestRng::from_seed(algorithm, seed))
        };
        // Given bytes are followed by zeros, which a range would reject for ever. So a strategy
        // must be a small one, and it gets random bytes to fall back on.
        let mut counting = runner(RngAlgorithm::Recorder, &[0; 32]);
        let is_small = (0..16).all(|_| {
            self.strategy.new_tree(&mut counting).is_ok() && counting.bytes_used().len() <= 2048
        });
        let mut random = Random::new(0);
        let spare = (0..4096).flat_map(|_| random.word().to_le_bytes());
        let bytes: Vec<u8> = word.repeat(8).into_iter().chain(spare).collect();
        is_small
            .then(|| self.strategy.new_tree(&mut runner(RngAlgorithm::PassThrough, &bytes)).ok())?
    }

    /// The values at the ends of its range, but for the simplest, which every check uses anyway.
    pub fn ends(&self) -> Vec<String> {
        let mut ends = [Self::HIGHEST, Self::LOWEST].map(|end| self.sample(end)).to_vec();
        ends.dedup();
        ends.retain(|end| end != self.simplest());
        ends
    }

    pub fn sample(&self, sample: u64) -> String {
        self.tree(sample).map_or_else(|| self.simplest().to_owned(), |tree| tree.current())
    }

    pub fn draw(&self, runner: &mut TestRunner) -> String {
        let tree = self.strategy.new_tree(runner);
        tree.map_or_else(|_| self.simplest().to_owned(), |tree| tree.current())
    }

    pub fn simplest(&self) -> &str {
        self.simplest.get_or_init(|| {
            let Some(mut tree) = self.tree(0) else { return String::new() };
            (0..MOST_SIMPLIFICATIONS).take_while(|_| tree.simplify()).for_each(drop);
            tree.current()
        })
    }

    /// Its values, if there are few enough to list. They are found by drawing until nothing new
    /// comes, so a very unlikely one may be missing.
    pub fn listed(&self) -> Option<&[String]> {
        let list = || {
            let mut runner = Random::new(0).runner();
            let (mut seen, mut values) = (HashSet::new(), Vec::new());
            let (mut repeats, mut bytes) = (0, 0);
            while repeats < 256 + (values.len() * 8).min(4096) {
                let value = self.draw(&mut runner);
                repeats += 1;
                if !seen.contains(&value) {
                    (repeats, bytes) = (0, bytes + value.len());
                    seen.insert(value.clone());
                    values.push(value);
                }
                if values.len() > MOST_LISTED || bytes > MOST_LISTED_BYTES {
                    return None;
                }
            }
            Some(values)
        };
        self.listed.get_or_init(list).as_deref()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Domain;

    #[test]
    fn the_ends_of_a_range_are_found_whatever_wraps_it() {
        for (domain, ends) in [
            (Domain::new(1..=1_000_000u32), vec!["1000000"]),
            (Domain::new(0..1u64 << 40), vec!["1099511627775"]),
            (Domain::new(-70_000..90_000i64), vec!["89999", "-70000"]),
            (Domain::new((1..=50_000usize).prop_map(|n| n * 2)), vec!["100000"]),
            (Domain::new((1..=900u16, 1..=800u16)), vec!["(900,800)"]),
            (Domain::of_sizes((3..=512).into()), vec!["512"]),
            (Domain::new(Just(7u8)), vec![]),
            (Domain::new(proptest::collection::vec(0..9u8, 50_000..60_000)), vec![]),
        ] {
            assert_eq!(domain.ends(), ends);
        }
    }
}
