//! A radix sort that does not allocate. In an unoptimised build, the standard sort of millions of
//! blocks would take most of a scan's time.

use crate::meter::pages::Pages;

const DIGIT_BITS: u32 = 12;
const DIGITS: usize = 1 << DIGIT_BITS;

/// Sorts pairs by their first part, and keeps the order of those that are equal in it.
pub(super) fn sort_by_first(items: &mut Pages<(usize, u32)>) {
    let len = items.len();
    let Some(&(first, _)) = items.first() else { return };
    let varying_bits = items.iter().fold(0, |bits, item| bits | item.0 ^ first);
    // SAFETY: all zeros is a valid pair.
    let mut spare = unsafe { Pages::zeroed(len) };
    for shift in (varying_bits.trailing_zeros()..usize::BITS).step_by(DIGIT_BITS as usize) {
        if (varying_bits >> shift).is_multiple_of(DIGITS) {
            continue;
        }
        let (from, to, mut places) = (&**items, &mut *spare, [0; DIGITS]);
        let mut index = 0;
        while index < len {
            places[(from[index].0 >> shift) % DIGITS] += 1;
            index += 1;
        }
        places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        index = 0;
        while index < len {
            let place = &mut places[(from[index].0 >> shift) % DIGITS];
            to[*place] = from[index];
            *place += 1;
            index += 1;
        }
        std::mem::swap(items, &mut spare);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meter::table::mix;

    #[test]
    fn agrees_with_the_standard_sort() {
        for (count, mask) in [(0, 0), (9, 0), (5000, 7), (5000, 0xf000_00f0), (5000, usize::MAX)] {
            let pair = |index: u32| (mix(1, index.into()) as usize & mask, index);
            let (mut expected, mut items) = (Vec::from_iter((0..count).map(pair)), Pages::new());
            expected.iter().for_each(|item| items.push(*item));
            expected.sort_by_key(|item| item.0);
            sort_by_first(&mut items);
            assert_eq!(*items, *expected);
        }
    }
}
