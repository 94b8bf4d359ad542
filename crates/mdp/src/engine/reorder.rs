//! Another numbering of the states, which suits sweeps in place better than the model's own.

use super::{Iterate, NONE};
use crate::memory;
use crate::model::Rows;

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

    /// Lets `work` see `iterate` renumbered from the `old` rows to the `new`, in which each state
    /// has the same pairs.
    pub fn within<T>(
        &self,
        old: &Rows,
        new: &Rows,
        iterate: &mut Iterate,
        work: impl FnOnce(&mut Iterate) -> T,
    ) -> T {
        let mut inner = Iterate::new(memory::zeros(self.states.len()));
        carry((iterate, old), (&mut inner, new), &self.states);
        let result = work(&mut inner);
        carry((&inner, new), (iterate, old), &self.places[..self.states.len()]);
        result
    }
}

/// Gives each state of `to` what its entry of `sources` has in `from`.
fn carry(from: (&Iterate, &Rows), to: (&mut Iterate, &Rows), sources: &[u32]) {
    let ((from, from_rows), (to, to_rows)) = (from, to);
    for (state, source) in sources.iter().map(|&source| source as usize).enumerate() {
        (to.values[state], to.next[state]) = (from.values[source], from.next[source]);
        to.policy[state] = match from.policy[source] {
            NONE => NONE,
            pair => pair - from_rows.first_pair[source] + to_rows.first_pair[state],
        };
    }
}
