//! A hash table in [`Pages`], with linear probing and no tombstones.

use super::pages::Pages;

const EMPTY: u64 = 0;

/// Keys are never zero.
pub(super) struct Table<V: Copy + Default> {
    slots: Pages<(u64, V)>,
    len: usize,
}

/// Folds one more word into a hash.
#[inline(always)]
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 32)
}

impl<V: Copy + Default> Table<V> {
    pub const fn new() -> Self {
        Self { slots: Pages::new(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The slot that holds `key`, or the empty one where it belongs.
    #[inline(always)]
    fn find(slots: &[(u64, V)], key: u64) -> usize {
        let mask = slots.len() - 1;
        let mut index = mix(0, key) as usize & mask;
        while slots[index].0 != key && slots[index].0 != EMPTY {
            index = (index + 1) & mask;
        }
        index
    }

    pub fn get(&self, key: u64) -> Option<V> {
        if self.len == 0 {
            return None;
        }
        let (found, value) = self.slots[Self::find(&self.slots, key)];
        if found == key { Some(value) } else { None }
    }

    pub fn insert(&mut self, key: u64, value: V) -> Option<V> {
        if self.len * 4 >= self.slots.len() * 3 {
            self.grow();
        }
        let slots = &mut *self.slots;
        let index = Self::find(slots, key);
        let (found, old) = slots[index];
        slots[index] = (key, value);
        if found == key {
            return Some(old);
        }
        self.len += 1;
        None
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        if self.len == 0 {
            return None;
        }
        let slots = &mut *self.slots;
        let mask = slots.len() - 1;
        let mut hole = Self::find(slots, key);
        let (found, value) = slots[hole];
        if found != key {
            return None;
        }
        let mut next = (hole + 1) & mask;
        while slots[next].0 != EMPTY {
            let from_home = next.wrapping_sub(mix(0, slots[next].0) as usize) & mask;
            if from_home >= next.wrapping_sub(hole) & mask {
                slots[hole] = slots[next];
                hole = next;
            }
            next = (next + 1) & mask;
        }
        slots[hole].0 = EMPTY;
        self.len -= 1;
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, V)> {
        self.slots.iter().copied().filter(|slot| slot.0 != EMPTY)
    }

    #[cold]
    fn grow(&mut self) {
        let mut larger = Pages::filled((EMPTY, V::default()), (self.slots.len() * 2).max(256));
        for (key, value) in self.iter() {
            let index = Self::find(&larger, key);
            larger[index] = (key, value);
        }
        self.slots = larger;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn agrees_with_a_standard_map() {
        let (mut table, mut map) = (Table::new(), HashMap::new());
        for turn in 0..100_000u64 {
            let key = 1 + mix(1, turn) % 3000;
            if mix(2, turn).is_multiple_of(3) {
                assert_eq!(table.remove(key), map.remove(&key));
            } else {
                assert_eq!(table.insert(key, turn), map.insert(key, turn));
            }
            assert_eq!(table.get(key), map.get(&key).copied());
        }
        assert_eq!(table.iter().collect::<HashMap<_, _>>(), map);
    }
}
