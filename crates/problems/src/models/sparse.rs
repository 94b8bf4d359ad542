//! Rows written in order, for the models that can be large.

use valiter_mdp::{Mdp, PairRows, Result, check_size};

pub struct Sparse {
    state_count: usize,
    states: Vec<i64>,
    actions: Vec<i64>,
    rewards: Vec<f64>,
    offsets: Vec<u32>,
    successors: Vec<u32>,
    probabilities: Vec<f64>,
    row: Vec<(usize, f64)>,
}

impl Sparse {
    /// Room for at most `actions` in each of `states`, and `outcomes` of each, if that fits.
    pub fn new(states: usize, actions: usize, outcomes: usize) -> Result<Self> {
        check_size(states as f64, states as f64 * actions as f64 * outcomes as f64)?;
        let pairs = states * actions;
        Ok(Self {
            state_count: states,
            states: Vec::with_capacity(pairs),
            actions: Vec::with_capacity(pairs),
            rewards: Vec::with_capacity(pairs),
            offsets: vec![0],
            successors: Vec::with_capacity(pairs * outcomes),
            probabilities: Vec::with_capacity(pairs * outcomes),
            row: Vec::new(),
        })
    }

    /// Adds a pair. Its `outcomes` are next states and their chances; repeated ones are merged.
    pub fn push(
        &mut self,
        (state, action): (usize, usize),
        reward: f64,
        outcomes: impl IntoIterator<Item = (usize, f64)>,
    ) {
        self.row.clear();
        self.row.extend(outcomes.into_iter().filter(|outcome| outcome.1 != 0.0));
        self.row.sort_by_key(|outcome| outcome.0);
        for same in self.row.chunk_by(|one, other| one.0 == other.0) {
            self.successors.push(same[0].0 as u32);
            self.probabilities.push(same.iter().map(|outcome| outcome.1).sum());
        }
        self.states.push(state as i64);
        self.actions.push(action as i64);
        self.rewards.push(reward);
        self.offsets.push(self.successors.len() as u32);
    }

    pub fn build(self) -> Result<Mdp> {
        Mdp::from_pairs(PairRows {
            state_count: self.state_count,
            states: &self.states,
            actions: &self.actions,
            rewards: &self.rewards,
            sparse: Some((&self.offsets, &self.successors)),
            probabilities: &self.probabilities,
        })
    }

    /// The model, with numbered states and these `actions`.
    pub fn build_with(self, actions: &[&str]) -> Result<Mdp> {
        let mut mdp = self.build()?;
        mdp.set_labels(mdp.states().clone(), actions.iter().collect())?;
        Ok(mdp)
    }
}
