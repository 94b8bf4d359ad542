//! Prioritised replay (Schaul et al. 2016): P(i) ∝ |δᵢ|^α, corrected by weights P(i)^−β.

use rand::RngExt;
use valiter_env::{Archive, Random};
use valiter_nn::kernels::{exp, ln};

/// Keeps a transition without error from never coming up again.
const FLOOR: f32 = 1e-6;
/// The children of a node, which fill one cache line.
const FAN: usize = 8;

/// A tree of sums. Each node is summed afresh from its children, so rounding never builds up.
pub struct Priorities {
    /// From the leaves to the root's children.
    levels: Vec<Vec<[f64; FAN]>>,
    alpha: f32,
    highest: f64,
    /// Room to compute in.
    draws: Vec<f64>,
    powers: Vec<f32>,
}

impl Priorities {
    pub fn new(capacity: usize, alpha: f64) -> Self {
        let fewer = |&nodes: &usize| (nodes > 1).then(|| nodes.div_ceil(FAN));
        let sizes = std::iter::successors(Some(capacity.div_ceil(FAN)), fewer);
        let levels = sizes.map(|nodes| vec![[0.0; FAN]; nodes]).collect();
        Self { levels, alpha: alpha as f32, highest: 1.0, draws: Vec::new(), powers: Vec::new() }
    }

    /// Gives a new transition the highest priority so far.
    pub fn insert(&mut self, slot: usize) {
        self.levels[0][slot / FAN][slot % FAN] = self.highest;
        self.mend(&[(slot, 1.0)]);
    }

    /// Sets the priorities of `picks` from their `errors`.
    pub fn update(&mut self, picks: &[(usize, f32)], errors: impl Iterator<Item = f32>) {
        self.powers.clear();
        self.powers.extend(errors.take(picks.len()).map(|error| error.abs() + FLOOR));
        raise(&mut self.powers, self.alpha);
        for (&(slot, _), &priority) in picks.iter().zip(&self.powers) {
            self.levels[0][slot / FAN][slot % FAN] = priority.into();
            self.highest = self.highest.max(priority.into());
        }
        self.mend(picks);
    }

    /// Sums the nodes above `picks` again. Level by level, the picks do not wait for one another.
    fn mend(&mut self, picks: &[(usize, f32)]) {
        for height in 1..self.levels.len() {
            let (below, above) = self.levels.split_at_mut(height);
            for &(slot, _) in picks {
                let node = slot >> (FAN.ilog2() as usize * height);
                above[0][node / FAN][node % FAN] = total(&below[height - 1][node]);
            }
        }
    }

    /// One draw from each of as many equal shares of the total. The largest weight is 1.
    pub fn sample(&mut self, random: &mut Random, beta: f64, picks: &mut [(usize, f32)]) {
        let share = total(&self.levels[self.levels.len() - 1][0]) / picks.len() as f64;
        self.draws.clear();
        self.draws
            .extend((0..picks.len()).map(|index| (index as f64 + random.random::<f64>()) * share));
        picks.fill((0, 0.0));
        for level in self.levels.iter().rev() {
            for (pick, draw) in picks.iter_mut().zip(&mut self.draws) {
                let (node, mut starts) = (&level[pick.0], [0.0; FAN]);
                (1..FAN).for_each(|child| starts[child] = starts[child - 1] + node[child - 1]);
                let mut child = starts[1..].iter().filter(|&&start| start <= *draw).count();
                // Rounding can carry a draw past the last child that is in use.
                while node[child] == 0.0 && child > 0 {
                    child -= 1;
                }
                (*pick, *draw) =
                    ((pick.0 * FAN + child, node[child] as f32), *draw - starts[child]);
            }
        }
        let lowest = picks.iter().fold(f32::MAX, |lowest, pick| lowest.min(pick.1));
        self.powers.clear();
        self.powers.extend(picks.iter().map(|pick| lowest / pick.1));
        raise(&mut self.powers, beta as f32);
        picks.iter_mut().zip(&self.powers).for_each(|(pick, &weight)| pick.1 = weight);
    }

    /// Saves or restores the first `count` slots, which are those in use.
    pub fn persist(&mut self, mut count: usize, archive: &mut Archive<'_>) {
        archive.value(&mut self.highest);
        for level in &mut self.levels {
            count = count.div_ceil(FAN);
            archive.slice(&mut level[..count]);
        }
    }
}

fn raise(numbers: &mut [f32], power: f32) {
    ln(numbers);
    numbers.iter_mut().for_each(|log| *log *= power);
    exp(numbers);
}

#[inline]
fn total(&[a, b, c, d, e, f, g, h]: &[f64; FAN]) -> f64 {
    ((a + b) + (c + d)) + ((e + f) + (g + h))
}

#[cfg(test)]
mod tests {
    use valiter_env::Stream;

    use super::*;

    #[test]
    fn slots_come_up_by_priority_and_the_weights_undo_it() {
        let mut priorities = Priorities::new(100, 0.5);
        for (slot, error) in [(3, 1.0), (64, -4.0), (99, 25.0)] {
            priorities.update(&[(slot, 1.0)], [error].into_iter());
        }
        let mut picks = vec![(0, 0.0); 8000];
        priorities.sample(&mut Stream::Sampling.of(0), 1.0, &mut picks);
        for (slot, expected) in [(3, 1000), (64, 2000), (99, 5000)] {
            let weights = picks.iter().filter(|pick| pick.0 == slot).map(|pick| pick.1);
            assert!(weights.clone().count().abs_diff(expected) <= 2);
            assert!((weights.sum::<f32>() - 1000.0).abs() < 3.0);
        }
    }
}
