//! Sizes worth trying on a model that refuses the small ones.

use super::trials::Trials;
use crate::models::Runtime;

/// What models are often made for. A network that halves an image may need one pixel more.
const USUAL: [usize; 18] =
    [8, 16, 32, 33, 64, 65, 96, 128, 129, 224, 256, 257, 320, 384, 512, 513, 640, 1024];

/// A layer with a stride takes an input that is this many times as long as the next layer's weights.
const STRIDES: [usize; 3] = [1, 2, 4];

/// The inputs of a guess have no more elements than this.
pub(super) const MOST_ELEMENTS: f64 = (16 << 20) as f64;

fn is_separator(c: char) -> bool {
    !c.is_alphanumeric() && c != '_'
}

fn numbers_in(text: &str) -> impl Iterator<Item = usize> {
    text.split(is_separator).filter_map(|word| word.parse().ok())
}

/// An error without its numbers. A run that ends in another one has failed at another place.
pub(super) fn gist(error: &str) -> Vec<String> {
    let words = error.split(is_separator).filter(|word| word.contains(char::is_alphabetic));
    words.map(str::to_owned).collect()
}

/// The sizes of the model's weights.
pub(super) fn of_the_weights<R: Runtime>(trials: &Trials<'_, R>) -> Vec<usize> {
    let mut sizes = trials.material.weight_sizes(R::FORMAT);
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

/// The usual sizes, and those that the weights and an error point to, in rising order.
pub(super) fn all(weights: &[usize], error: &str) -> Vec<usize> {
    let seen = numbers_in(error).chain(weights.iter().copied());
    let strided = seen.flat_map(|size| STRIDES.map(|stride| size.saturating_mul(stride)));
    let mut sizes: Vec<usize> = strided.chain(USUAL).collect();
    sizes.retain(|size| (2..MOST_ELEMENTS as usize).contains(size));
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_its_numbers_but_not_those_in_names() {
        let error = "node conv7: C: 1 kernel channels: 81, shape {3,1500}";
        assert_eq!(numbers_in(error).collect::<Vec<_>>(), [1, 81, 3, 1500]);
        assert!([81, 3000, 70].iter().all(|size| all(&[35], error).contains(size)));
        assert_eq!(gist("conv7: 1 by 81"), gist("conv7: 2 by 81"));
        assert_ne!(gist("conv7: 1 by 81"), gist("conv8: 1 by 81"));
    }
}
