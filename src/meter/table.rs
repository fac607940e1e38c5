//! A hash table in [`Pages`], with linear probing and no tombstones.

use super::pages::Pages;

const EMPTY: u64 = 0;
/// A table doubles up to this many slots. From there it grows by a quarter, so that it is always
/// at least 64% full.
const SMALL: usize = 1 << 16;

/// What a table can hold.
///
/// # Safety
/// All zeros must be a valid value.
pub(super) unsafe trait Value: Copy {}

// SAFETY: any bits are a valid integer.
unsafe impl Value for u32 {}
// SAFETY: as above.
unsafe impl Value for usize {}
// SAFETY: as above.
unsafe impl Value for [u32; 3] {}
// SAFETY: it has no bits.
unsafe impl Value for () {}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot<V> {
    key: u64,
    value: V,
}

/// Keys are never zero.
pub(super) struct Table<V: Value> {
    slots: Pages<Slot<V>>,
    len: usize,
}

/// Folds one more word into a hash.
#[inline(always)]
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 32)
}

/// Homes keep their order when a table grows.
#[inline(always)]
fn home(key: u64, slots: usize) -> usize {
    ((u128::from(mix(mix(0, key), 0)) * slots as u128) >> 64) as usize
}

#[inline(always)]
fn next(index: usize, slots: usize) -> usize {
    if index + 1 == slots { 0 } else { index + 1 }
}

impl<V: Value> Table<V> {
    pub const fn new() -> Self {
        Self { slots: Pages::new(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The slot that holds `key`, or the empty one where it belongs.
    #[inline(always)]
    fn find(slots: &[Slot<V>], key: u64) -> usize {
        let mut index = home(key, slots.len());
        while slots[index].key != key && slots[index].key != EMPTY {
            index = next(index, slots.len());
        }
        index
    }

    pub fn get(&self, key: u64) -> Option<V> {
        if self.len == 0 {
            return None;
        }
        let slot = self.slots[Self::find(&self.slots, key)];
        if slot.key == key { Some(slot.value) } else { None }
    }

    pub fn insert(&mut self, key: u64, value: V) -> Option<V> {
        if self.len * 5 >= self.slots.len() * 4 {
            self.grow();
        }
        let slots = &mut *self.slots;
        let old = std::mem::replace(&mut slots[Self::find(slots, key)], Slot { key, value });
        if old.key == key {
            return Some(old.value);
        }
        self.len += 1;
        None
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        if self.len == 0 {
            return None;
        }
        let slots = &mut *self.slots;
        let (mut hole, count) = (Self::find(slots, key), slots.len());
        let removed = slots[hole];
        if removed.key != key {
            return None;
        }
        let steps = |from: usize, to: usize| if from <= to { to - from } else { to + count - from };
        let mut index = next(hole, count);
        while slots[index].key != EMPTY {
            if steps(home(slots[index].key, count), index) >= steps(hole, index) {
                slots[hole] = slots[index];
                hole = index;
            }
            index = next(index, count);
        }
        slots[hole].key = EMPTY;
        self.len -= 1;
        Some(removed.value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, V)> {
        self.slots.iter().map(|slot| (slot.key, slot.value)).filter(|(key, _)| *key != EMPTY)
    }

    /// The old table's pages are given back as the new one's are touched, so there is no peak.
    #[cold]
    fn grow(&mut self) {
        let count = self.slots.len();
        let more = if count < SMALL { count.max(256) } else { count / 4 };
        // SAFETY: all zeros is an empty slot.
        let mut larger = unsafe { Pages::zeroed(count + more) };
        for index in 0..count {
            let slot = self.slots[index];
            if slot.key != EMPTY {
                let place = Self::find(&larger, slot.key);
                larger[place] = slot;
            }
            if (index + 1) % SMALL == 0 {
                // SAFETY: as above.
                unsafe { self.slots.discard_first(index) };
            }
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
        for turn in 0..600_000u64 {
            let key = 1 + mix(mix(1, turn), 0) % if turn < 100_000 { 3000 } else { 200_000 };
            if mix(2, turn).is_multiple_of(3) {
                assert_eq!(table.remove(key), map.remove(&key));
            } else {
                assert_eq!(table.insert(key, turn as u32), map.insert(key, turn as u32));
            }
            assert_eq!(table.get(key), map.get(&key).copied());
        }
        assert_eq!(table.iter().collect::<HashMap<_, _>>(), map);
    }
}
