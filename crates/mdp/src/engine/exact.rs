//! Advantages r + γPv − v to any precision, with each row scaled to sum to exactly 1. Solving for
//! them as rewards gives the error of v, which is how an answer gets past the limit that rounding
//! sets on one solve (iterative refinement).

use std::ops::Range;

use super::Bellman;
use super::wide::{MOST_WORDS, Sum, WideValues};
use crate::memory;
use crate::operator::{ROUNDING, larger, largest};
use crate::task::Task;

use crate::parts::Pieces;

/// Values, to measure the pairs of a problem against.
#[derive(Clone, Copy)]
pub struct Baseline<'a> {
    pub bellman: Bellman<'a>,
    pub values: &'a WideValues,
    /// A further chance of ending with each step, which may be far too small to take from γ.
    pub leak: f64,
    /// A further reward for each step, which may be far too small to add to the others.
    pub bonus: f64,
}

impl<'a> Baseline<'a> {
    pub fn new(bellman: Bellman<'a>, values: &'a WideValues) -> Self {
        Self { bellman, values, leak: 0.0, bonus: 0.0 }
    }

    /// The advantage of each pair, and a limit on the error of any of them beyond four roundings of
    /// its own size. That is at most `wanted`, if the widest numbers allow.
    pub fn advantages(&self, wanted: f64, task: &Task) -> (Vec<f64>, f64) {
        let rows = self.bellman.rows;
        let mut advantages = memory::zeros(rows.pair_count());
        let mut pieces = Pieces(&mut advantages);
        let parts = rows.parts().into_iter();
        let parts = parts.map(|states| (pieces.take(rows.pairs_of(&states).len()), states));
        let plain = self.values.leading();
        let noise = self.bellman.noise(largest(&plain));
        let is_plain = self.bellman.mixture.is_none() && noise <= wanted;
        let errors = task.pool.map(parts, |(advantages, states)| {
            if !is_plain {
                return self.fill(advantages, states, wanted);
            }
            let first = rows.pairs_of(&states).start;
            for state in states {
                let note = |pair: usize, q: f64| advantages[pair - first] = q - plain[state];
                self.bellman.best_noting(state, &plain, note);
            }
            noise
        });
        (advantages, largest(&errors))
    }

    /// [`Baseline::advantages`] for some states, in wide numbers.
    fn fill(&self, advantages: &mut [f64], states: Range<usize>, wanted: f64) -> f64 {
        let rows = self.bellman.rows;
        let unexplained = |advantage: f64, error: f64| error - ROUNDING * advantage.abs();
        let will_do = |advantage, error| unexplained(advantage, error) <= wanted;
        // The dispatch turns `mul_add` into one instruction where the processor has it.
        crate::vectorized(
            #[inline(always)]
            || {
                let (first, mut most) = (rows.pairs_of(&states).start, 0.0);
                for state in states {
                    for pair in rows.pairs(state) {
                        let (advantage, error) = self.advantage(state, pair, will_do);
                        advantages[pair - first] = advantage;
                        most = larger(most, unexplained(advantage, error));
                    }
                }
                most
            },
        )
    }

    /// The advantage of `pair` and its error beyond three roundings, in the fewest words that
    /// `will_do`.
    #[inline(always)]
    pub fn advantage(
        &self,
        state: usize,
        pair: usize,
        will_do: impl Fn(f64, f64) -> bool,
    ) -> (f64, f64) {
        match self.in_words::<2>(state, pair) {
            (advantage, error) if will_do(advantage, error) => (advantage, error),
            _ => self.in_more_words(state, pair, &will_do),
        }
    }

    #[inline(never)]
    fn in_more_words(
        &self,
        state: usize,
        pair: usize,
        will_do: &dyn Fn(f64, f64) -> bool,
    ) -> (f64, f64) {
        crate::vectorized(
            #[inline(always)]
            || match self.in_words::<4>(state, pair) {
                (advantage, error) if will_do(advantage, error) => (advantage, error),
                _ => self.in_words::<MOST_WORDS>(state, pair),
            },
        )
    }

    #[inline(always)]
    fn in_words<const K: usize>(&self, state: usize, pair: usize) -> (f64, f64) {
        let Bellman { rows, rewards, mixture, .. } = self.bellman;
        let Some(mixture) = mixture else {
            let (mut scaled, excess) = self.scaled::<K>(state, rewards[pair], rows.entries(pair));
            return (scaled.value() / (1.0 + excess.words[0]), scaled.error());
        };
        let place = |next: usize| mixture.part.map_or(next, |(_, places)| places[next] as usize);
        let (mut mean, mut mass) = (Sum::<K>::new(0.0), Sum::<2>::new(0.0));
        for pair in mixture.taken(state) {
            let outcomes = mixture.rows.entries(pair).map(|(next, chance)| (place(next), chance));
            let (mut rest, excess) = self.scaled::<K>(state, mixture.rewards[pair], outcomes);
            // The advantages cancel in the mean, so each is divided by its row's sum in full.
            for _ in 0..K {
                let digit = rest.value() / (1.0 + excess.words[0]);
                mean.add_product(0, mixture.weights[pair], &[digit]);
                rest.add(0, -digit);
                rest.add_multiple(0, -digit, &excess);
            }
            mean.blur(mixture.weights[pair] * (rest.value().abs() + rest.error()));
            mass.add(0, mixture.weights[pair]);
        }
        (mean.value() / mass.value(), mean.error())
    }

    /// Σ p (r + γv′ − v), which is the advantage times Σ p; and Σ p − 1.
    #[inline(always)]
    fn scaled<const K: usize>(
        &self,
        state: usize,
        reward: f64,
        outcomes: impl Iterator<Item = (usize, f64)>,
    ) -> (Sum<K>, Sum<K>) {
        let (mut later, mut excess) = (Sum::<K>::new(0.0), Sum::<K>::new(-1.0));
        for (next, chance) in outcomes {
            later.add_product(0, chance, self.values.get(next));
            excess.add(0, chance);
        }
        let mut now = Sum::<K>::new(reward);
        now.add_product(0, -1.0, self.values.get(state));
        if self.leak + self.bonus > 0.0 {
            now.add(0, self.bonus);
            now.add_product(0, -self.leak, self.values.get(state));
        }
        let mut sum = now;
        sum.add_multiple(0, self.bellman.gamma, &later);
        excess.value();
        for (level, &word) in excess.words.iter().enumerate().filter(|(_, word)| **word != 0.0) {
            sum.add_multiple(level + 1, word, &now);
        }
        sum.blur(excess.error() * now.value().abs());
        (sum, excess)
    }
}
