//! π(a) ∝ exp(logit a) over the legal actions, for each entry of a discrete action.
//!
//! Each stage runs over the whole batch, so that `exp` and `ln` work on full vectors.

use std::hint::select_unpredictable;

use rand::RngExt;
use valiter_env::Random;
use valiter_nn::Pass;
use valiter_nn::kernels::{exp, ln};

use crate::greedy;

/// The logit of an illegal action. It is finite, so that 0 × log 0 comes to 0.
const ILLEGAL: f32 = -1e30;

/// The distributions of one entry of an action, for a batch of rows.
#[derive(Clone, Debug)]
pub struct Softmax {
    /// Where its logits begin among the outputs, and how many there are.
    first: usize,
    count: usize,
    logs: Vec<f32>,
    shares: Vec<f32>,
    totals: Vec<f32>,
}

/// Calls `work` with `count`, as a constant if it is so small that a loop would be mostly overhead.
#[inline(always)]
fn unrolled<R>(count: usize, work: impl FnOnce(usize) -> R) -> R {
    match count {
        2 => work(2),
        3 => work(3),
        4 => work(4),
        _ => work(count),
    }
}

/// Combines `term(0..count)`. Long rows go in lanes, which the compiler makes vectors of.
#[inline(always)]
fn reduce(count: usize, term: impl Fn(usize) -> f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    if count < 16 {
        return (1..count).fold(term(0), |all, at| combine(all, term(at)));
    }
    let mut lanes: [f32; 8] = std::array::from_fn(&term);
    for block in 1..count / 8 {
        lanes = std::array::from_fn(|lane| combine(lanes[lane], term(8 * block + lane)));
    }
    let rest = (count / 8 * 8..count).map(term);
    lanes[1..].iter().copied().chain(rest).fold(lanes[0], combine)
}

impl Softmax {
    pub fn new(first: usize, count: usize, rows: usize) -> Self {
        let logs = vec![0.0; rows * count];
        Self { first, count, shares: logs.clone(), logs, totals: vec![0.0; rows] }
    }

    /// Where its logits end among the outputs.
    pub fn end(&self) -> usize {
        self.first + self.count
    }

    pub fn read<'a>(
        &mut self,
        pass: &Pass,
        rows: usize,
        mask: &impl Fn(usize) -> Option<&'a [bool]>,
    ) {
        unrolled(
            self.count,
            #[inline(always)]
            |count| {
                let (logs, shares) =
                    (&mut self.logs[..rows * count], &mut self.shares[..rows * count]);
                let totals = &mut self.totals[..rows];
                for (row, (logs, logits)) in
                    logs.chunks_exact_mut(count).zip(pass.outputs()).enumerate()
                {
                    logs.copy_from_slice(&logits[self.first..][..count]);
                    if let Some(mask) = mask(row) {
                        let pairs = logs.iter_mut().zip(&mask[self.first..]);
                        pairs.for_each(|(log, &legal)| *log = if legal { *log } else { ILLEGAL });
                    }
                    let top = reduce(count, |at| logs[at], |a, b| if a > b { a } else { b });
                    logs.iter_mut().for_each(|log| *log -= top);
                }
                shares.copy_from_slice(logs);
                exp(shares);
                for (shares, total) in shares.chunks_exact_mut(count).zip(&mut *totals) {
                    *total = reduce(count, |at| shares[at], |a, b| a + b);
                    let scale = total.recip();
                    shares.iter_mut().for_each(|share| *share *= scale);
                }
                ln(totals);
                for (logs, total) in logs.chunks_exact_mut(count).zip(&*totals) {
                    logs.iter_mut().for_each(|log| *log -= total);
                }
            },
        );
    }

    #[inline]
    pub fn probabilities(&self, row: usize) -> &[f32] {
        &self.shares[row * self.count..][..self.count]
    }

    /// The last possible choice whose share begins at or before a uniform draw.
    #[inline]
    pub fn sample(&self, row: usize, random: &mut Random) -> f32 {
        let (draw, mut below, mut choice) = (random.random::<f32>(), 0.0, 0);
        for (index, &share) in (0u32..).zip(self.probabilities(row)) {
            choice = select_unpredictable((share > 0.0) & (below <= draw), index, choice);
            below += share;
        }
        choice as f32
    }

    /// The likeliest choice, straight from a network's `outputs`.
    pub fn mode(&self, outputs: &[f32], mask: Option<&[bool]>) -> f32 {
        let legal = greedy::legal(self.count, mask.map(|mask| &mask[self.first..]));
        greedy::best(&outputs[self.first..], legal).unwrap_or(0) as f32
    }

    /// Adds the log probability of each row's choice to `logs`.
    #[inline]
    pub fn add_logs(&self, choices: impl Iterator<Item = f32>, logs: &mut [f32]) {
        for ((log, all), choice) in
            logs.iter_mut().zip(self.logs.chunks_exact(self.count)).zip(choices)
        {
            *log += all[choice as u32 as usize];
        }
    }

    /// ∂ log π(a) = onehot(a) − π, and ∂H = −π (log π + H). Returns the sum of the entropies.
    pub fn differentiate(
        &self,
        choices: impl Iterator<Item = f32>,
        (weights, bonus): (&[f32], f32),
        pass: &mut Pass,
    ) -> f32 {
        unrolled(
            self.count,
            #[inline(always)]
            |count| {
                let rows = self
                    .shares
                    .chunks_exact(count)
                    .zip(self.logs.chunks_exact(count))
                    .zip(pass.deltas());
                let mut total = 0.0;
                for ((((shares, logs), delta), weight), choice) in rows.zip(weights).zip(choices) {
                    let entropy = -reduce(count, |at| shares[at] * logs[at], |a, b| a + b);
                    let delta = &mut delta[self.first..][..count];
                    for (delta, (share, log)) in delta.iter_mut().zip(shares.iter().zip(logs)) {
                        *delta = share * weight + bonus * (share * (log + entropy));
                    }
                    delta[choice as u32 as usize] -= weight;
                    total += entropy;
                }
                total
            },
        )
    }
}
