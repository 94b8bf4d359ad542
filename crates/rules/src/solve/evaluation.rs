//! Roughly evaluating a policy: adding to some values the d of (I − γP) d = r, where r is their
//! residual. Nothing here is trusted, as every bound comes from a later backup.

use valiter_mdp::operator::Bicgstab;
use valiter_mdp::operator::vectors::{self, PART, hull, range, serial_range, sum, update};
use valiter_mdp::{Result, Task};

use crate::kernel::Kernel;
use crate::vectorized;

/// Plain sweeps that leave more than this share of the residual each are slow.
const SLOW: f64 = 0.92;
/// The sweeps over which that is judged. A delay, as in a pipeline, holds up the first few.
const TRIAL: usize = 12;
/// The share of a step that a sweep takes, at first and once sweeps are slow. Damping breaks any
/// period.
const RELAXED: f64 = 0.9;
const DAMPED: f64 = 0.75;
/// The most sweeps under one policy.
const MOST_SWEEPS: usize = 400;

/// The Markov chain of a policy.
pub struct PolicyChain<'a> {
    pub kernel: &'a mut dyn Kernel,
    pub policy: &'a [u32],
    pub gamma: f64,
    pub is_relative: bool,
    /// The states that are worth −∞, and one that is not. They move as it does, and so stay out of
    /// every range.
    pub doomed: &'a (Vec<u32>, usize),
    pub task: &'a Task,
}

impl PolicyChain<'_> {
    pub fn follow(&mut self, values: &[f64], next: &mut [f64]) -> Result<()> {
        self.task.count_sweep();
        self.kernel.follow(self.policy, values, next, self.task)?;
        self.mask(next);
        Ok(())
    }

    pub fn mask(&self, entries: &mut [f64]) {
        self.doomed.0.iter().for_each(|&state| entries[state as usize] = entries[self.doomed.1]);
    }

    /// Sets `product` to (I − γP) `vector`, less what all its entries share.
    fn apply(&mut self, vector: &[f64], product: &mut [f64]) -> Result<()> {
        self.follow(vector, product)?;
        let (gamma, mut mean) = (self.gamma, 0.0);
        if self.is_relative {
            mean = sum(self.task, vector, product, |own, next| own - gamma * next)
                / vector.len() as f64;
        }
        update(self.task, product, [vector], |next, [own]| own - gamma * next - mean);
        Ok(())
    }
}

/// The width of the range of a residual, and the part of it that can be ignored.
pub fn measure(is_relative: bool, (low, high): (f64, f64)) -> (f64, f64) {
    if is_relative { (high - low, low.midpoint(high)) } else { (high.max(0.0) - low.min(0.0), 0.0) }
}

/// Sweeps while that is fast, and turns to BiCGSTAB where it is not.
#[derive(Default)]
pub struct PartialEvaluation {
    next: Vec<f64>,
    krylov: Option<[Vec<f64>; 5]>,
    is_slow: bool,
    /// The evaluations that are to go without BiCGSTAB, and how many its last failure cost.
    rest: usize,
    penalty: usize,
}

impl PartialEvaluation {
    /// Goes without BiCGSTAB for a while, and each time for longer. Sweeps alone always converge.
    pub fn distrust_krylov(&mut self) {
        self.penalty = (2 * self.penalty).max(1);
        self.rest = self.penalty;
    }

    /// Improves `values` until their `residual`, which is used up, is at most `goal` wide, or for
    /// some sweeps. Returns the width that it came to.
    pub fn improve(
        &mut self,
        chain: &mut PolicyChain,
        values: &mut [f64],
        residual: &mut [f64],
        goal: f64,
    ) -> Result<f64> {
        if self.next.is_empty() {
            [self.next] = vectors::zeros(values.len())?;
        }
        chain.mask(residual);
        let is_relative = chain.is_relative;
        let (mut width, mut shift) = measure(is_relative, range(chain.task, residual));
        let mut widths = vec![width];
        self.rest = self.rest.saturating_sub(1);
        while width > goal && widths.len() <= MOST_SWEEPS {
            if self.is_slow && self.rest == 0 {
                if let Some(width) = self.bicgstab(chain, values, residual, (width, goal))? {
                    return Ok(width);
                }
                self.distrust_krylov();
                self.rest += 1;
                (_, shift) = measure(is_relative, range(chain.task, residual));
            }
            chain.follow(residual, &mut self.next)?;
            (width, shift) = measure(is_relative, self.sweep(chain, values, residual, shift));
            if let Some(earlier) = widths.iter().nth_back(TRIAL - 1) {
                self.is_slow |= width > earlier * SLOW.powi(TRIAL as i32);
            }
            widths.push(width);
        }
        update(chain.task, values, [residual], |value, [rest]| value + (rest - shift));
        Ok(width)
    }

    /// Moves `values` by their `residual` less `shift`, whose expectation is in `self.next`, and
    /// returns the range of the new residual.
    fn sweep(
        &self,
        chain: &PolicyChain,
        values: &mut [f64],
        residual: &mut [f64],
        shift: f64,
    ) -> (f64, f64) {
        let (share, gamma) = (if self.is_slow { DAMPED } else { RELAXED }, chain.gamma);
        let parts =
            values.chunks_mut(PART).zip(residual.chunks_mut(PART)).zip(self.next.chunks(PART));
        hull(chain.task.pool.map(parts, |((values, residual), next)| {
            vectorized(
                #[inline(always)]
                || {
                    for ((value, rest), next) in values.iter_mut().zip(&mut *residual).zip(next) {
                        let step = *rest - shift;
                        *value += share * step;
                        *rest = (1.0 - share) * step + share * gamma * (next - shift);
                    }
                },
            );
            serial_range(residual)
        }))
    }

    /// If it does not narrow the residual, or there is no room for it, it
    /// leaves `values` as they were and returns nothing.
    fn bicgstab(
        &mut self,
        chain: &mut PolicyChain,
        values: &mut [f64],
        residual: &mut [f64],
        (first_width, goal): (f64, f64),
    ) -> Result<Option<f64>> {
        let (task, len, is_relative) = (chain.task, values.len(), chain.is_relative);
        if self.krylov.is_none() {
            self.krylov = vectors::zeros(len).ok();
        }
        let Some([x, r, p, v, best]) = &mut self.krylov else { return Ok(None) };
        let total = if chain.is_relative { sum(task, residual, residual, |it, _| it) } else { 0.0 };
        update(task, residual, [], |rest, []| (rest - total / len as f64) / first_width);
        let mut method = Bicgstab::new([&mut *residual, x, r, p, v, &mut self.next], task);
        let mut least = 1.0;
        let is_enough = |range| measure(is_relative, range).0 * first_width <= goal;
        for _ in 0..MOST_SWEEPS / 2 {
            let left = method.step(|from, to| chain.apply(from, to), is_enough, task)?;
            // The true residual drifts from the method's by rounding, by how large that grew.
            let Some(left) = left.filter(|&left| measure(is_relative, left).0 < 1e8) else { break };
            if let (width, _) = measure(is_relative, left)
                && width < least
            {
                least = width;
                update(task, best, [method.x], |_, [x]| x);
            }
            if is_enough(left) || method.has_broken_down {
                break;
            }
        }
        if least > 0.9 {
            update(task, residual, [], |rest, []| rest * first_width);
            return Ok(None);
        }
        update(task, values, [best], |value, [step]| value + step * first_width);
        Ok(Some(least * first_width))
    }
}
