//! π(a) ∝ exp(logit a) over the legal actions, for each entry of a discrete action.

use std::ops::Range;

use rand::RngExt;
use valiter_env::Random;
use valiter_nn::Pass;
use valiter_nn::kernels::{exp, ln};

use crate::greedy;

/// The logit of an illegal action. It is finite, so that 0 × log 0 comes to 0.
const ILLEGAL: f32 = -1e30;

/// The distributions of a batch of rows.
#[derive(Clone, Debug)]
pub struct Softmax {
    /// The logits of each entry of an action.
    groups: Vec<Range<usize>>,
    pub width: usize,
    logs: Vec<f32>,
    probabilities: Vec<f32>,
    totals: Vec<f32>,
}

impl Softmax {
    pub fn new(counts: impl Iterator<Item = usize>, rows: usize) -> Self {
        let mut width = 0;
        let groups: Vec<_> = counts
            .map(|count| {
                width..{
                    width += count;
                    width
                }
            })
            .collect();
        let (logs, totals) = (vec![0.0; rows * width], vec![0.0; rows * groups.len()]);
        Self { groups, width, probabilities: logs.clone(), logs, totals }
    }

    /// Works in stages over the whole batch, so that `exp` and `ln` run on full vectors.
    pub fn read<'a>(
        &mut self,
        pass: &Pass,
        rows: usize,
        mask: impl Fn(usize) -> Option<&'a [bool]>,
    ) {
        let logs = &mut self.logs[..rows * self.width];
        let probabilities = &mut self.probabilities[..logs.len()];
        let totals = &mut self.totals[..rows * self.groups.len()];
        for (row, logs) in logs.chunks_exact_mut(self.width).enumerate() {
            valiter_env::copy(pass.output(row), logs);
            for (log, &legal) in logs.iter_mut().zip(mask(row).unwrap_or_default()) {
                *log = if legal { *log } else { ILLEGAL };
            }
            for group in &self.groups {
                let logs = &mut logs[group.clone()];
                let top = logs.iter().fold(f32::MIN, |top, &log| if log > top { log } else { top });
                logs.iter_mut().for_each(|log| *log -= top);
            }
        }
        probabilities.copy_from_slice(logs);
        exp(probabilities);
        let groups = || {
            let starts = (0..rows).map(|row| row * self.width);
            starts.flat_map(|at| {
                self.groups.iter().map(move |group| at + group.start..at + group.end)
            })
        };
        groups().enumerate().for_each(|(index, group)| {
            let shares = &mut probabilities[group];
            totals[index] = shares.iter().sum();
            let scale = totals[index].recip();
            shares.iter_mut().for_each(|share| *share *= scale);
        });
        ln(totals);
        groups().enumerate().for_each(|(index, group)| {
            logs[group].iter_mut().for_each(|log| *log -= totals[index]);
        });
    }

    #[inline]
    pub fn probabilities(&self, row: usize) -> &[f32] {
        &self.probabilities[row * self.width..][..self.width]
    }

    #[inline]
    fn logs(&self, row: usize) -> &[f32] {
        &self.logs[row * self.width..][..self.width]
    }

    #[inline]
    pub fn sample(&self, row: usize, random: &mut Random, action: &mut [f32]) {
        for (group, entry) in self.groups.iter().zip(action) {
            // The last possible choice whose share begins at or before the draw.
            let (draw, mut below, mut choice) = (random.random::<f32>(), 0.0, 0);
            for (index, &share) in self.probabilities(row)[group.clone()].iter().enumerate() {
                choice =
                    std::hint::select_unpredictable((share > 0.0) & (below <= draw), index, choice);
                below += share;
            }
            *entry = choice as u32 as f32;
        }
    }

    /// The likeliest action, straight from the `logits`.
    pub fn mode(&self, logits: &[f32], mask: Option<&[bool]>, action: &mut [f32]) {
        for (group, entry) in self.groups.iter().zip(action) {
            let legal = greedy::legal(group.len(), mask.map(|mask| &mask[group.clone()]));
            *entry = greedy::best(&logits[group.clone()], legal).unwrap_or(0) as f32;
        }
    }

    #[inline]
    pub fn log_probability(&self, row: usize, action: &[f32]) -> f32 {
        let chosen = self.groups.iter().zip(action);
        chosen.map(|(group, &choice)| self.logs(row)[group.start + choice as u32 as usize]).sum()
    }

    /// ∂ log π(a) = onehot(a) − π, and ∂H = −π (log π + H).
    #[inline]
    pub fn differentiate(
        &self,
        row: usize,
        action: &[f32],
        (weight, bonus): (f32, f32),
        delta: &mut [f32],
    ) -> f32 {
        let mut total = 0.0;
        for (group, &choice) in self.groups.iter().zip(action) {
            let pairs =
                self.probabilities(row)[group.clone()].iter().zip(&self.logs(row)[group.clone()]);
            let entropy = -pairs.clone().map(|(share, log)| share * log).sum::<f32>();
            let delta = &mut delta[group.clone()];
            for (delta, (share, log)) in delta.iter_mut().zip(pairs) {
                *delta = share * weight + bonus * (share * (log + entropy));
            }
            delta[choice as u32 as usize] -= weight;
            total += entropy;
        }
        total
    }
}
