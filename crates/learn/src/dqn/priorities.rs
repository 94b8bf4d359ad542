//! Prioritised replay (Schaul et al. 2016): P(i) ∝ |δᵢ|^α, corrected by weights P(i)^−β.

use rand::RngExt;
use valiter_env::{Archive, Random};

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
}

impl Priorities {
    pub fn new(capacity: usize, alpha: f64) -> Self {
        let fewer = |&nodes: &usize| (nodes > 1).then(|| nodes.div_ceil(FAN));
        let sizes = std::iter::successors(Some(capacity.div_ceil(FAN)), fewer);
        let levels = sizes.map(|nodes| vec![[0.0; FAN]; nodes]).collect();
        Self { levels, alpha: alpha as f32, highest: 1.0 }
    }

    /// Gives a new transition the highest priority so far.
    pub fn welcome(&mut self, slot: usize) {
        self.set(slot, self.highest);
    }

    pub fn update(&mut self, slot: usize, error: f32) {
        let priority = f64::from((error.abs() + FLOOR).powf(self.alpha));
        self.highest = self.highest.max(priority);
        self.set(slot, priority);
    }

    fn set(&mut self, mut slot: usize, mut priority: f64) {
        for level in &mut self.levels {
            level[slot / FAN][slot % FAN] = priority;
            slot /= FAN;
            priority = total(&level[slot]);
        }
    }

    /// One draw from each of as many equal shares of the total. The largest weight is 1.
    pub fn sample(&self, random: &mut Random, beta: f64, picks: &mut [(usize, f32)]) {
        let share = total(&self.levels[self.levels.len() - 1][0]) / picks.len() as f64;
        for (index, pick) in picks.iter_mut().enumerate() {
            let (mut draw, mut slot) = ((index as f64 + random.random::<f64>()) * share, 0);
            for level in self.levels.iter().rev() {
                // The last child with any priority that begins at or before the draw.
                let (mut below, mut found) = (0.0, (0, 0.0));
                for (child, &priority) in level[slot].iter().enumerate() {
                    let holds = (priority > 0.0) & (below <= draw);
                    found = std::hint::select_unpredictable(holds, (child, below), found);
                    below += priority;
                }
                (slot, draw) = (slot * FAN + found.0, draw - found.1);
            }
            *pick = (slot, self.levels[0][slot / FAN][slot % FAN] as f32);
        }
        let lowest = picks.iter().fold(f32::MAX, |lowest, pick| lowest.min(pick.1));
        picks.iter_mut().for_each(|pick| pick.1 = (lowest / pick.1).powf(beta as f32));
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
            priorities.update(slot, error);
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
