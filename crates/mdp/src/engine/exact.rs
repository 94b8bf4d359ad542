//! Advantages r + γPv − v in twice the working precision. Solving for them as rewards gives the
//! error of v, which is how an answer gets past the limit that rounding sets on one solve.

use super::{Problem, ROUNDING, Run, largest};
use crate::memory;
use crate::model::Rows;
use crate::team::Pieces;

/// A model and a stochastic policy, before they were rounded into one reward process.
pub struct Mixture<'a> {
    pub rows: &'a Rows,
    pub rewards: &'a [f64],
    pub weights: &'a [f64],
}

/// A sum and the rounding that it has lost (Ogita, Rump and Oishi's Dot2).
#[derive(Clone, Copy, Default)]
struct Wide(f64, f64);

impl Wide {
    #[inline(always)]
    fn plus(self, factor: f64, term: Wide) -> Self {
        let product = factor * term.0;
        let sum = self.0 + product;
        let absorbed = sum - self.0;
        let lost = (self.0 - (sum - absorbed)) + (product - absorbed);
        Self(sum, self.1 + (lost + (factor.mul_add(term.0, -product) + factor * term.1)))
    }

    #[inline(always)]
    fn q(rows: &Rows, pair: usize, reward: f64, gamma: f64, values: &[f64]) -> Self {
        let add =
            |sum: Self, (next, chance): (usize, f64)| sum.plus(chance, Self(values[next], 0.0));
        Self(reward, 0.0).plus(gamma, rows.entries(pair).fold(Self::default(), add))
    }
}

impl Problem<'_> {
    /// The advantage of each pair over `values`, and a limit on the error of any of them beyond
    /// its final rounding.
    pub fn advantages(&self, values: &[f64], run: &Run) -> (Vec<f64>, f64) {
        let mut advantages = memory::zeros(self.rows.pair_count());
        let mut pieces = Pieces(&mut advantages);
        let parts = self.rows.parts().into_iter();
        let parts = parts.map(|states| (pieces.take(self.rows.pairs_of(&states).len()), states));
        run.team.map(parts, |(advantages, states)| {
            // The dispatch turns `mul_add` into one instruction where the processor has it.
            crate::vectorized(
                #[inline(always)]
                || {
                    let first = self.rows.pairs_of(&states).start;
                    for state in states {
                        for pair in self.rows.pairs(state) {
                            let q = self.wide_q(state, pair, values);
                            let Wide(high, low) = q.plus(-1.0, Wide(values[state], 0.0));
                            advantages[pair - first] = high + low;
                        }
                    }
                },
            );
        });
        let size = largest(values) + self.mixture.map_or(0.0, |mixture| largest(mixture.rewards));
        let own = 4.0 * ((self.rows.longest + 8) as f64 * ROUNDING).powi(2) * size;
        (advantages, own + if self.mixture.is_some() { 0.0 } else { self.slack })
    }

    #[inline(always)]
    fn wide_q(&self, state: usize, pair: usize, values: &[f64]) -> Wide {
        let Some(Mixture { rows, rewards, weights }) = self.mixture else {
            return Wide::q(self.rows, pair, self.rewards[pair], self.gamma, values);
        };
        let taken = rows.pairs(state).filter(|&pair| weights[pair] > 0.0);
        taken.fold(Wide::default(), |sum, pair| {
            sum.plus(weights[pair], Wide::q(rows, pair, rewards[pair], self.gamma, values))
        })
    }
}
