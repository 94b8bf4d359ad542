//! Anderson acceleration (1965) with a memory of one, applied once in a period of a few sweeps.
//! What is left of the error after a period is smooth, so the next ones repeat its change, and one
//! extrapolation can stand in for many of them.

use super::sliced_ell::LANES;
use crate::memory;
use crate::task::Task;

/// The states that one thread takes at a time.
pub const PART: usize = 1 << 15;
/// No step stands in for more periods than this: it may be rounding that asks for more.
const LONGEST_STEP: f64 = 200.0;

#[derive(Default)]
pub struct Anderson {
    /// The values from which the present period began.
    start: Vec<f32>,
    /// What the last period added to each value, and where it ended.
    change: Vec<f32>,
    end: Vec<f32>,
}

impl Anderson {
    /// Takes `values`, which come in whole groups, to end the `count`th period under one policy, or
    /// for 0 to begin the first. From the second on, it moves them to the blend of the last two ends
    /// whose own change would be least. If `is_relative`, a change that all share counts for nothing.
    pub fn step(&mut self, values: &mut [f32], count: usize, is_relative: bool, task: &Task) {
        if self.start.is_empty() {
            [self.start, self.change, self.end] = [(); 3].map(|()| memory::zeros(values.len()));
        }
        let length = if count > 0 { self.measure(values, is_relative, task) } else { 0.0 };
        let length = if count > 1 && length.is_finite() { length } else { 0.0 };
        let length = length.clamp(-1.0, LONGEST_STEP) as f32;
        let kept = self.start.chunks_mut(PART).zip(self.end.chunks_mut(PART));
        task.pool.map(values.chunks_mut(PART).zip(kept), |(values, (start, end))| {
            for ((value, start), end) in values.iter_mut().zip(start).zip(end) {
                *start = *value + length * (*value - *end);
                *end = std::mem::replace(value, *start);
            }
        });
    }

    /// Notes the change of the period that ended at `values`, and finds the best length of a step by least squares.
    fn measure(&mut self, values: &[f32], is_relative: bool, task: &Task) -> f64 {
        // A shared change can dwarf the rest, so most of it goes before anything is squared.
        let shared = if is_relative { values[0] - self.start[0] } else { 0.0 };
        let kept = self.start.chunks(PART).zip(self.change.chunks_mut(PART));
        let parts = task.pool.map(values.chunks(PART).zip(kept), |(values, (start, changes))| {
            let ((values, _), (start, _)) =
                (values.as_chunks::<LANES>(), start.as_chunks::<LANES>());
            let groups = values.iter().zip(start).zip(changes.as_chunks_mut::<LANES>().0);
            let sums = crate::vectorized(
                #[inline(always)]
                || {
                    let mut sums = [[0.0; LANES]; 4];
                    for ((values, start), last) in groups {
                        for lane in 0..LANES {
                            let change = values[lane] - start[lane] - shared;
                            let fall = std::mem::replace(&mut last[lane], change) - change;
                            let terms = [change * fall, fall * fall, change, fall];
                            sums.iter_mut().zip(terms).for_each(|(sum, term)| sum[lane] += term);
                        }
                    }
                    sums
                },
            );
            sums.map(|lanes| lanes.into_iter().map(f64::from).sum::<f64>())
        });
        let [product, square, change, fall] =
            std::array::from_fn(|term| parts.iter().map(|sums| sums[term]).sum::<f64>());
        let mean_fall = if is_relative { fall / values.len() as f64 } else { 0.0 };
        (product - change * mean_fall) / (square - fall * mean_fall)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_lands_on_the_limit_of_a_geometric_series() {
        let task = Task::new(&crate::Options::default());
        let limit: [f32; LANES] = std::array::from_fn(|state| (state * state % 7) as f32 - 2.0);
        for shared in [0.0, 8.0] {
            let (mut anderson, mut values) = (Anderson::default(), [0.0; LANES]);
            anderson.step(&mut values, 0, shared > 0.0, &task);
            for count in 1..=2 {
                let level = shared * count as f32;
                values = limit.map(|limit| level + limit * (1.0 - 0.9_f32.powi(count as i32)));
                anderson.step(&mut values, count, shared > 0.0, &task);
            }
            let level = if shared > 0.0 { values[0] - limit[0] } else { 0.0 };
            assert!(values.iter().zip(limit).all(|(v, limit)| (v - level - limit).abs() < 1e-3));
        }
    }
}
