//! Roughly evaluating a policy: adding to some values the d of (I − γP) d = r, where r is their
//! residual. Nothing here is trusted, as every bound comes from a later backup.

use valiter_mdp::Result;

use super::vectors::{self, sum, update};
use crate::operator::Operator;
use crate::run::{self, CHUNK, Run};
use crate::vectorized;

/// Plain sweeps that leave more than this share of the residual each are slow.
const SLOW: f64 = 0.92;
/// The sweeps over which that is judged. A delay, as in a pipeline, holds up the first few.
const TRIAL: usize = 12;
/// The share of a step that a sweep takes, at first and once sweeps are slow. Damping breaks any
/// period.
const PACE: f64 = 0.9;
const DAMPED: f64 = 0.75;
/// The most sweeps under one policy.
const MOST_SWEEPS: usize = 400;

/// The Markov chain of a policy.
pub struct Chain<'a> {
    pub operator: &'a mut dyn Operator,
    pub policy: &'a [u32],
    pub gamma: f64,
    /// Whether a change that all states share counts for nothing, as no episode ends.
    pub is_relative: bool,
    /// The states that are worth −∞, and one that is not. They move as it does, and so stay out of
    /// every range.
    pub doomed: (&'a [u32], usize),
    pub run: &'a Run,
}

impl Chain<'_> {
    pub fn follow(&mut self, values: &[f64], next: &mut [f64]) -> Result<()> {
        self.run.count_sweep();
        self.operator.follow(self.policy, values, next, self.run)?;
        self.mask(next);
        Ok(())
    }

    pub fn mask(&self, entries: &mut [f64]) {
        self.doomed.0.iter().for_each(|&state| entries[state as usize] = entries[self.doomed.1]);
    }

    /// The width of the range of a residual, and the part of it that can be ignored.
    pub fn measure(&self, (low, high): (f64, f64)) -> (f64, f64) {
        if self.is_relative {
            (high - low, low.midpoint(high))
        } else {
            (high.max(0.0) - low.min(0.0), 0.0)
        }
    }

    /// Sets `product` to (I − γP) `vector`, less what all its entries share.
    fn apply(&mut self, vector: &[f64], product: &mut [f64]) -> Result<()> {
        self.follow(vector, product)?;
        let (gamma, mut mean) = (self.gamma, 0.0);
        if self.is_relative {
            mean = sum(self.run, vector, product, |own, next| own - gamma * next)?
                / vector.len() as f64;
        }
        update(self.run, product, [vector], |next, [own]| own - gamma * next - mean)
    }
}

/// Sweeps while that is fast, and turns to BiCGSTAB where it is not.
pub struct Evaluator {
    next: Vec<f64>,
    krylov: Option<[Vec<f64>; 5]>,
    is_slow: bool,
    /// The evaluations that are to go without BiCGSTAB, and how many its next failure will cost.
    rest: usize,
    penalty: usize,
}

impl Evaluator {
    pub fn new(states: usize) -> Result<Self> {
        let [next] = vectors::zeros(states)?;
        Ok(Self { next, krylov: None, is_slow: false, rest: 0, penalty: 1 })
    }

    /// Goes without BiCGSTAB for a while, and each time for longer. Sweeps alone always converge.
    pub fn distrust_krylov(&mut self) {
        (self.rest, self.penalty) = (self.penalty, 2 * self.penalty);
    }

    /// Improves `values` until their `residual`, which is used up, is at most `goal` wide, or for
    /// some sweeps. Returns the width that it came to.
    pub fn improve(
        &mut self,
        chain: &mut Chain,
        values: &mut [f64],
        residual: &mut [f64],
        goal: f64,
    ) -> Result<f64> {
        let (mut width, mut shift) = chain.measure(chain.run.range(residual)?);
        let mut widths = vec![width];
        self.rest = self.rest.saturating_sub(1);
        while width > goal && widths.len() <= MOST_SWEEPS {
            if self.is_slow && self.rest == 0 {
                if let Some(width) = self.bicgstab(chain, values, residual, (width, goal))? {
                    return Ok(width);
                }
                self.distrust_krylov();
                self.rest += 1;
                (_, shift) = chain.measure(chain.run.range(residual)?);
            }
            chain.follow(residual, &mut self.next)?;
            let range = self.sweep(chain, values, residual, shift)?;
            (width, shift) = chain.measure(range);
            if let Some(earlier) = widths.iter().nth_back(TRIAL - 1) {
                self.is_slow |= width > earlier * SLOW.powi(TRIAL as i32);
            }
            widths.push(width);
        }
        update(chain.run, values, [residual], |value, [rest]| value + (rest - shift))?;
        Ok(width)
    }

    /// Moves `values` by their `residual` less `shift`, whose expectation is in `self.next`, and
    /// returns the range of the new residual.
    fn sweep(
        &self,
        chain: &Chain,
        values: &mut [f64],
        residual: &mut [f64],
        shift: f64,
    ) -> Result<(f64, f64)> {
        let (pace, gamma) = (if self.is_slow { DAMPED } else { PACE }, chain.gamma);
        let parts =
            values.chunks_mut(CHUNK).zip(residual.chunks_mut(CHUNK)).zip(self.next.chunks(CHUNK));
        let ranges = chain.run.map(parts, |((values, residual), next)| {
            vectorized(
                #[inline(always)]
                || {
                    for ((value, rest), next) in values.iter_mut().zip(&mut *residual).zip(next) {
                        let step = *rest - shift;
                        *value += pace * step;
                        *rest = (1.0 - pace) * step + pace * gamma * (next - shift);
                    }
                },
            );
            run::range(residual)
        });
        ranges.map(run::span)
    }

    /// Van der Vorst's method. If it does not narrow the residual, or there is no room for it, it
    /// leaves `values` as they were and returns nothing.
    fn bicgstab(
        &mut self,
        chain: &mut Chain,
        values: &mut [f64],
        residual: &mut [f64],
        (first_width, goal): (f64, f64),
    ) -> Result<Option<f64>> {
        let (run, len) = (chain.run, values.len());
        if self.krylov.is_none() {
            self.krylov = vectors::zeros(len).ok();
        }
        let Some([solution, r, direction, along, best]) = &mut self.krylov else { return Ok(None) };
        let (bent, dot) = (&mut self.next, |a: &[f64], b: &[f64]| sum(run, a, b, |a, b| a * b));
        // The residual is scaled to a width of 1, so that no square overflows or vanishes.
        let mean = if chain.is_relative {
            sum(run, residual, residual, |it, _| it)? / len as f64
        } else {
            0.0
        };
        update(run, residual, [], |rest, []| rest - mean)?;
        let (shadow, scale) = (&*residual, first_width.recip());
        update(run, r, [shadow], |_, [rest]| rest * scale)?;
        update(run, direction, [r], |_, [r]| r)?;
        solution.fill(0.0);
        let (mut rho, mut least) = (dot(shadow, r)?, 1.0);
        for _ in 0..MOST_SWEEPS / 2 {
            chain.apply(direction, along)?;
            let alpha = rho / dot(shadow, along)?;
            update(run, r, [along], |r, [along]| r - alpha * along)?;
            chain.apply(r, bent)?;
            let square = dot(bent, bent)?;
            let omega = if square == 0.0 { 1.0 } else { dot(bent, r)? / square };
            update(run, solution, [direction, r], |sum, [direction, r]| {
                sum + alpha * direction + omega * r
            })?;
            update(run, r, [bent], |r, [bent]| r - omega * bent)?;
            let (width, _) = chain.measure(run.range(r)?);
            let last_rho = std::mem::replace(&mut rho, dot(shadow, r)?);
            // The true residual drifts from `r` by rounding, in proportion to how large that grew.
            if !(rho.is_finite() && width < 1e8) {
                break;
            }
            if width < least {
                least = width;
                update(run, best, [solution], |_, [sum]| sum)?;
            }
            let beta = rho / last_rho * alpha / omega;
            if width * first_width <= goal || !beta.is_finite() {
                break;
            }
            update(run, direction, [r, along], |own, [r, along]| r + beta * (own - omega * along))?;
        }
        if least > 0.9 {
            return Ok(None);
        }
        update(run, values, [best], |value, [step]| value + step * first_width)?;
        Ok(Some(least * first_width))
    }
}
