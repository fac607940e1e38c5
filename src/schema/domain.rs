//! The values that an argument can take, with their type erased to text.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fmt;
use std::rc::Rc;

use proptest::strategy::{BoxedStrategy, Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::random::Random;

pub(crate) type Tree = Box<dyn ValueTree<Value = String>>;

/// A domain with more values than this, or more text, is not listed.
const MOST_LISTED: usize = 8192;
const MOST_LISTED_BYTES: usize = 4 << 20;
const MOST_SIMPLIFICATIONS: usize = 10_000;

#[derive(Clone)]
pub(crate) struct Domain {
    strategy: BoxedStrategy<String>,
    read: fn(&str) -> Result<(), String>,
    simplest: Rc<OnceCell<String>>,
    listed: Rc<OnceCell<Option<Vec<String>>>>,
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

    pub fn new<S>(strategy: S) -> Self
    where
        S: Strategy + 'static,
        S::Value: Serialize + DeserializeOwned,
    {
        let write = |value: S::Value| {
            ron::to_string(&value).map_or_else(|error| format!("<{error}>"), on_one_line)
        };
        Self {
            strategy: strategy.prop_map(write).boxed(),
            read: |text| ron::from_str::<S::Value>(text).map(drop).map_err(|e| e.code.to_string()),
            simplest: Rc::default(),
            listed: Rc::default(),
        }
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
        self.strategy.new_tree(&mut Random::new(sample).runner()).ok()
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
