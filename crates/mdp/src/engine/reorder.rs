//! Another numbering of the states, which suits sweeps in place better than the model's own.

use super::Bellman;
use crate::memory;
use crate::model::Rows;
use crate::operator::Iterate;
use crate::parts::Pieces;
use crate::task::Task;

pub struct Order {
    /// The old number of each new one.
    pub states: Vec<u32>,
    /// The new number of each old one, and of the end.
    pub places: Vec<u32>,
}

impl Order {
    pub fn new(states: Vec<u32>) -> Self {
        let mut places = memory::zeros(states.len() + 1);
        states.iter().zip(0..).for_each(|(&state, place)| places[state as usize] = place);
        places[states.len()] = states.len() as u32;
        Self { states, places }
    }

    /// The rows and rewards of `bellman` in this order, padded to `width` outcomes unless that is 0.
    /// A pair for which `repeats` gives more than 1 is scaled by that, and loses its self-loop.
    pub fn copy(
        &self,
        bellman: Bellman,
        width: usize,
        repeats: impl Fn(usize, usize) -> f64 + Sync,
        task: &Task,
    ) -> (Rows, Vec<f64>) {
        let old = bellman.rows;
        let mut rows = Rows::like(old, old.states(), old.pair_count(), 0);
        let mut end = 0;
        for (place, &state) in self.states.iter().enumerate() {
            if let Some(&[near, .., far]) = self.states.get(place + 12..place + 24) {
                memory::prefetch(old.first_pair.as_ptr().wrapping_add(far as usize));
                memory::prefetch(
                    old.first_outcome.as_ptr().wrapping_add(old.first_pair[near as usize] as usize),
                );
            }
            rows.first_outcome.extend(old.pairs(state as usize).map(|pair| {
                end += if width > 0 { width } else { old.outcomes(pair).len() };
                end as u32
            }));
            rows.push_state();
        }
        let (mut successors, mut probabilities) = (memory::zeros(end), memory::zeros(end));
        let mut rewards = memory::zeros(old.pair_count());
        let mut pieces =
            (Pieces(&mut successors), Pieces(&mut probabilities), Pieces(&mut rewards));
        let parts = rows.parts().into_iter().map(|states| {
            let pairs = rows.pairs_of(&states);
            let len = (rows.first_outcome[pairs.end] - rows.first_outcome[pairs.start]) as usize;
            (pieces.0.take(len), pieces.1.take(len), pieces.2.take(pairs.len()), states)
        });
        task.pool.map(parts, |(successors, probabilities, rewards, states)| {
            // With the sources listed first, the processor can fetch several of them at once.
            let mut sources = Vec::with_capacity(rewards.len());
            for (place, &state) in states.clone().zip(&self.states[states]) {
                let source = |pair| (place as u32, state as usize, pair, old.row(pair));
                sources.extend(old.pairs(state as usize).map(source));
            }
            let mut start = 0;
            for (index, (&(place, state, pair, row), reward)) in
                sources.iter().zip(rewards).enumerate()
            {
                if let Some(&(_, _, pair, (successors, chances))) = sources.get(index + 16) {
                    memory::prefetch(bellman.rewards.as_ptr().wrapping_add(pair));
                    memory::prefetch(successors.as_ptr());
                    memory::prefetch(chances.as_ptr());
                }
                let (repeats, end) = (repeats(state, pair), start + row.0.len().max(width));
                let own_scale = if repeats > 1.0 { 0.0 } else { 1.0 };
                *reward = bellman.rewards[pair] * repeats;
                for (at, (&next, chance)) in (start..).zip(row.0.iter().zip(row.1)) {
                    successors[at] = self.places[next as usize];
                    probabilities[at] =
                        chance * if next as usize == state { own_scale } else { repeats };
                }
                successors[start + row.0.len()..end].fill(place);
                start = end;
            }
        });
        (Rows { successors, probabilities, ..rows }, rewards)
    }

    /// Lets `work` see `iterate` in this order.
    pub fn within<T>(&self, iterate: &mut Iterate, work: impl FnOnce(&mut Iterate) -> T) -> T {
        let mut inner = Iterate::new(memory::zeros(self.states.len()));
        inner.is_warm = iterate.is_warm;
        carry(iterate, &mut inner, &self.states);
        let result = work(&mut inner);
        carry(&inner, iterate, &self.places[..self.states.len()]);
        result
    }
}

/// Gives each state of `to` what its entry of `sources` has in `from`.
fn carry(from: &Iterate, to: &mut Iterate, sources: &[u32]) {
    for (state, source) in sources.iter().map(|&source| source as usize).enumerate() {
        (to.values[state], to.next[state]) = (from.values[source], from.next[source]);
        to.policy[state] = from.policy[source];
    }
}
