//! The data in made-up inputs. A repro is given a copy of this file.

use crate::models::{Element, HostTensor, Result};

const MOST_BYTES: usize = 4 << 30;

/// Varied data repeats after this many elements, since copying is much quicker than drawing. It is
/// a prime, so that the rows of a tensor differ.
const PERIOD: usize = 251;

/// What a made-up tensor holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "repro"), derive(serde::Serialize, serde::Deserialize))]
pub enum Fill {
    /// This number in every element.
    Constant(usize),
    /// Floats from -1 to 1, either truth value, or whole numbers up to this one. Those are never 0,
    /// by which a model might divide, unless the most is 1.
    Varied(u8),
    /// Strings of a few words, which are new with each seed.
    Words,
}

impl Fill {
    /// The same seed gives the same tensor.
    pub fn tensor(self, element: Element, shape: &[usize], seed: usize) -> Result<HostTensor> {
        let (volume, size) = measure(element, shape)?;
        let period = if let Self::Constant(_) = self { 1 } else { PERIOD.min(volume).max(1) };
        let numbers = (0..period).map(|index| self.number(element, noise(seed, index)));
        if element == Element::String {
            let texts: Vec<String> = match self {
                Self::Words => (0..period).map(|index| words(noise(seed, index))).collect(),
                _ => numbers.map(|number| number.to_string()).collect(),
            };
            return HostTensor::from_strings(
                shape,
                texts.into_iter().cycle().take(volume).collect(),
            );
        }
        let pattern: Vec<u8> = numbers.flat_map(|number| encode(element, number)).collect();
        let mut bytes = pattern.repeat(volume.div_ceil(period));
        bytes.truncate(volume * size);
        // How many elements pass a test, such as being above a threshold, often decides the shape
        // of an output. So a share of them is zero, and the seeds spread that share evenly.
        if matches!(self, Self::Varied(_)) && !element.is_integer() {
            let share = (seed as f64 * 0.618_033_988_749_895).fract();
            bytes[..(volume as f64 * share) as usize * size].fill(0);
        }
        HostTensor::from_bytes(element, shape, bytes)
    }

    fn number(self, element: Element, noise: u32) -> f32 {
        match self {
            Self::Constant(number) => number as f32,
            // These are exact in every type of float.
            Self::Varied(_) if element.is_float() => (noise % 129) as f32 / 64.0 - 1.0,
            Self::Varied(most) if most <= 1 || element == Element::Bool => (noise % 2) as f32,
            Self::Varied(most) => (1 + noise % u32::from(most)) as f32,
            Self::Words => 1.0,
        }
    }
}

/// The number of elements, and the bytes of each.
fn measure(element: Element, shape: &[usize]) -> Result<(usize, usize)> {
    let size = element.size().unwrap_or(size_of::<String>());
    let volume = shape.iter().try_fold(1usize, |volume, size| volume.checked_mul(*size));
    let volume = volume.filter(|volume| *volume <= MOST_BYTES / size);
    Ok((volume.ok_or_else(|| format!("an input of shape {shape:?} is larger than 4 GiB"))?, size))
}

/// The elements of a sample, repeated or cut off so that each of these axes gets its length.
pub fn resized(sample: &HostTensor, axes: &[(usize, usize)]) -> Result<HostTensor> {
    let mut shape = sample.shape().to_vec();
    for (axis, length) in axes {
        *shape.get_mut(*axis).ok_or("the sample has fewer axes")? = *length;
    }
    if shape == sample.shape() {
        return Ok(sample.clone());
    }
    let (volume, size) = measure(sample.element(), &shape)?;
    if sample.element() == Element::String {
        let texts = sample.strings().iter().cloned().cycle();
        return HostTensor::from_strings(&shape, texts.take(volume).collect());
    }
    let mut bytes = sample.bytes().repeat((volume * size).div_ceil(sample.bytes().len().max(1)));
    bytes.truncate(volume * size);
    HostTensor::from_bytes(sample.element(), &shape, bytes)
}

fn noise(seed: usize, index: usize) -> u32 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let stir = |word: u64| (word ^ word >> 29).wrapping_mul(ODD);
    (stir(stir((seed as u64).wrapping_mul(ODD) ^ (index as u64 + 1))) >> 32) as u32
}

/// From one to four words, each of five to eight small letters.
fn words(seed: u32) -> String {
    let mut draws = (0..).map(|index| noise(seed as usize, index));
    let mut below = |limit: u32| draws.next().unwrap_or_default() % limit;
    let count = 1 + below(4);
    let mut word = || (0..5 + below(4)).map(|_| char::from(b'a' + below(26) as u8)).collect();
    (0..count).map(|_| word()).collect::<Vec<String>>().join(" ")
}

fn encode(element: Element, number: f32) -> Vec<u8> {
    let bits = number.to_bits();
    match element {
        Element::F64 => f64::from(number).to_ne_bytes().into(),
        Element::F32 => number.to_ne_bytes().into(),
        Element::BF16 => ((bits >> 16) as u16).to_ne_bytes().into(),
        Element::F16 => {
            // The exponent's bias is 15 in place of 127, and the fraction has 13 bits fewer.
            let magnitude = ((bits & 0x7fff_ffff) >> 13).saturating_sub(112 << 10);
            (((bits >> 16) & 0x8000 | magnitude) as u16).to_ne_bytes().into()
        }
        Element::U64 | Element::I64 => (number as u64).to_ne_bytes().into(),
        Element::U32 | Element::I32 => (number as u32).to_ne_bytes().into(),
        Element::U16 | Element::I16 => (number as u16).to_ne_bytes().into(),
        _ => vec![number as u8],
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn floats(seed: usize) -> Vec<f32> {
        let tensor = Fill::Varied(1).tensor(Element::F32, &[40, 25], seed).unwrap();
        tensor.bytes().as_chunks().0.iter().map(|bytes| f32::from_ne_bytes(*bytes)).collect()
    }

    #[test]
    fn a_seed_fixes_the_data_and_seeds_differ_in_how_much_is_above_zero() {
        assert_eq!(floats(7), floats(7));
        assert!(floats(0).iter().all(|number| (-1.0..=1.0).contains(number)));
        let above = |seed| floats(seed).into_iter().filter(|number| *number > 0.0).count();
        assert!((0..200).map(above).collect::<HashSet<_>>().len() > 150);
    }

    #[test]
    fn whole_numbers_stay_within_their_bounds() {
        for (most, expected) in [(1, 0..=1), (15, 1..=15)] {
            let tensor = Fill::Varied(most).tensor(Element::U8, &[500], 3).unwrap();
            assert_eq!(tensor.bytes().iter().copied().collect::<HashSet<_>>(), expected.collect());
        }
    }

    #[test]
    fn each_seed_gives_other_words() {
        let text =
            |seed| Fill::Words.tensor(Element::String, &[1], seed).unwrap().strings()[0].clone();
        let texts: HashSet<String> = (0..5000).map(text).collect();
        assert!(texts.len() > 4990 && texts.contains(&text(7)));
        assert!(
            texts.iter().flat_map(|it| it.split(' ')).all(|word| (5..=8).contains(&word.len()))
        );
    }

    #[test]
    fn short_floats_are_exact() {
        for (number, half, brain) in
            [(1.0, 0x3c00u16, 0x3f80u16), (-0.375, 0xb600, 0xbec0), (0.0, 0, 0)]
        {
            assert_eq!(encode(Element::F16, number), half.to_ne_bytes());
            assert_eq!(encode(Element::BF16, number), brain.to_ne_bytes());
        }
    }
}
