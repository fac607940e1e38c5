//! Rising shapes on which to measure a model's memory, and the traces that run them.

use super::{HandleId, Input, Step, Trace};
use crate::schema::SizeRange;

/// Shapes from the low end of every range to the high end, each about twice as large as the one
/// before. So all of them together cost about twice as much as the last.
pub(crate) fn rungs(ranges: &[SizeRange]) -> Vec<Vec<usize>> {
    let mut shape: Vec<usize> = ranges.iter().map(|range| range.high).collect();
    let mut rungs = vec![shape.clone()];
    // The dimensions are halved in turn, until each is at its low end.
    while shape.iter().zip(ranges).any(|(size, range)| *size > range.low) {
        for (axis, range) in ranges.iter().enumerate() {
            if shape[axis] > range.low {
                shape[axis] = range.floor(shape[axis] / 2);
                rungs.push(shape.clone());
            }
        }
    }
    rungs.reverse();
    rungs
}

impl Trace {
    /// With its loop written out once for each shape, whose sizes take the place of `any`.
    pub fn unrolled(&self, shapes: &[&[usize]]) -> Self {
        let made: Vec<HandleId> = self.lap().iter().flat_map(Step::makes).copied().collect();
        let handles = self.steps.iter().flat_map(Step::makes).max().map_or(0, |last| last + 1);
        let mut steps = self.setup().to_vec();
        for (round, shape) in (0..).zip(shapes) {
            let renamed = |id: HandleId| if made.contains(&id) { id + round * handles } else { id };
            let mut sizes = shape.iter().map(|size| Input::Value(size.to_string()));
            for mut step in self.lap().iter().cloned() {
                step.map_uses(renamed);
                if let Step::Call(call) = &mut step {
                    call.makes.iter_mut().for_each(|id| *id = renamed(*id));
                    let varied = call.inputs.iter_mut().filter(|input| **input == Input::Any);
                    varied.zip(&mut sizes).for_each(|(input, size)| *input = size);
                }
                steps.push(step);
            }
            if round as usize + 1 < shapes.len() {
                steps.extend(made.iter().rev().map(|id| Step::Drop(renamed(*id))));
            }
        }
        Self { steps, ..self.clone() }.canonical()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rungs_rise_from_the_low_ends_to_the_high_ends() {
        assert_eq!(rungs(&[]), [[0; 0]]);
        assert_eq!(rungs(&[(0..=5).into()]), [[0], [1], [2], [5]]);
        let sides = SizeRange { step: 32, ..(32..=224).into() };
        assert_eq!(rungs(&[sides]), [[32], [96], [224]]);
        assert_eq!(
            rungs(&[1..=4, 7..=7, 3..=16].map(SizeRange::from)),
            [[1, 7, 3], [1, 7, 4], [1, 7, 8], [2, 7, 8], [2, 7, 16], [4, 7, 16]]
        );
    }
}
