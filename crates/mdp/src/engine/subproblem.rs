//! In policy iteration a boundary between two actions may move only a few states each round, while
//! the rest of the model has nothing to do. That region can be solved as a model of its own.

use super::{Bellman, Derived};
use crate::operator::{Iterate, NONE, larger, largest};

/// The states are watched in at most this many segments of equal length.
const SEGMENTS: usize = 128;
/// A region takes in so many segments on each side of a busy one, for the boundary to move into.
const MARGIN: usize = 4;
const FEWEST_STATES: usize = 1024;

/// The most that a change of action has gained in each segment.
pub struct Changes {
    /// The base-2 logarithm of the length of a segment.
    shift: u32,
    gains: [f64; SEGMENTS],
}

impl Changes {
    pub fn new(states: usize) -> Self {
        let shift = states.div_ceil(SEGMENTS).next_power_of_two().ilog2();
        Self { shift, gains: [0.0; SEGMENTS] }
    }

    pub fn note(&mut self, state: usize, gain: f64) {
        let most = &mut self.gains[state >> self.shift];
        *most = larger(*most, gain);
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.gains.iter_mut().zip(other.gains).for_each(|(most, gain)| *most = larger(*most, gain));
        self
    }

    pub fn most(&self) -> f64 {
        largest(&self.gains)
    }

    /// The states near the changes that matter, if they are at most a third of all `states`.
    pub fn region(&self, states: usize) -> Option<Vec<u32>> {
        let least = self.most() / 20.0;
        let is_near = |&at: &usize| {
            let around = at.saturating_sub(MARGIN)..SEGMENTS.min(at + MARGIN + 1);
            self.gains[around].iter().any(|&gain| gain > least)
        };
        let segment = |at: usize| at << self.shift..states.min((at + 1) << self.shift);
        let near = (0..SEGMENTS).filter(is_near).map(segment);
        let count: usize = near.clone().map(|states| states.len()).sum();
        let pays = count > 0 && count * 3 <= states && states >= FEWEST_STATES;
        pays.then(|| near.flatten().map(|state| state as u32).collect())
    }
}

/// Some states with all their actions. Leaving them ends, and pays the value that is met outside.
pub struct Subproblem {
    pub model: Derived,
    pub iterate: Iterate,
    states: Vec<u32>,
}

impl Subproblem {
    pub fn new(bellman: Bellman, whole: &Iterate, states: Vec<u32>) -> Self {
        let (mut places, mut outside) =
            (vec![states.len() as u32; whole.values.len()], whole.values.clone());
        let mut iterate = Iterate::new(vec![NONE; states.len()]);
        for (at, state) in states.iter().map(|&state| state as usize).enumerate() {
            (places[state], iterate.policy[at]) = (at as u32, whole.policy[state]);
            iterate.values[at] = std::mem::take(&mut outside[state]);
        }
        let mut model = Derived::of_states(bellman, &states, &places, |_| true);
        model.rows.ends = true;
        let pairs = states.iter().flat_map(|&state| bellman.rows.pairs(state as usize));
        model.rewards = pairs.map(|pair| bellman.q(pair, &outside)).collect();
        Self { model, iterate, states }
    }

    pub fn write_to(self, whole: &mut Iterate) {
        for (at, state) in self.states.into_iter().map(|state| state as usize).enumerate() {
            whole.values[state] = self.iterate.values[at];
            whole.policy[state] = self.iterate.policy[at];
        }
    }
}
