//! A matrix of pairs whose entries may each have a reward, or end the episode.

use valiter_mdp::{Builder, Labels, Mdp, Outcome, PairRows};

use crate::error::{Result, refuse};

/// [`PairRows`], and what a model may say of each entry beyond its probability.
#[derive(Clone, Copy, Debug)]
pub struct PairArrays<'a, I> {
    /// The matrix and its pairs.
    pub rows: PairRows<'a, I>,
    /// The reward of each entry, which takes the place of the pairs' rewards.
    pub entry_rewards: Option<&'a [f64]>,
    /// Whether each entry ends the episode.
    pub terminated: Option<&'a [bool]>,
}

impl<I: Copy + Into<i64> + Sync> PairArrays<'_, I> {
    /// Copies and validates the arrays.
    pub fn build(self) -> Result<Mdp> {
        let Self { rows, entry_rewards, terminated } = self;
        if entry_rewards.is_none() && terminated.is_none() {
            return Ok(Mdp::from_pairs(rows)?);
        }
        let entries = rows.probabilities.len();
        let lengths = [entry_rewards.map(<[_]>::len), terminated.map(<[_]>::len)];
        if let Some(len) = lengths.into_iter().flatten().find(|&len| len != entries) {
            refuse!("there are {entries} probabilities, but {len} rewards or endings for them");
        }
        // Checked as a plain matrix first, after which every index below is in range.
        let zeros = vec![0.0; rows.states.len()];
        let rewards = if entry_rewards.is_some() { &zeros } else { rows.rewards };
        let actions = Mdp::from_pairs(PairRows { rewards, ..rows })?.actions().clone();

        let mut builder = Builder::new(Labels::numbered(rows.state_count), actions);
        for (pair, (&state, &action)) in rows.states.iter().zip(rows.actions).enumerate() {
            let row = match rows.sparse {
                Some((offsets, _)) => {
                    offsets[pair].into() as usize..offsets[pair + 1].into() as usize
                }
                None => pair * rows.state_count..(pair + 1) * rows.state_count,
            };
            for (column, entry) in row.enumerate().filter(|at| rows.probabilities[at.1] != 0.0) {
                let outcome = Outcome {
                    next: rows.sparse.map_or(column as u32, |(_, next)| next[entry].into() as u32),
                    probability: rows.probabilities[entry],
                    reward: entry_rewards.map_or(rewards[pair], |rewards| rewards[entry]),
                    terminated: terminated.is_some_and(|terminated| terminated[entry]),
                };
                builder.add(state as usize, action as usize, outcome);
            }
        }
        Ok(builder.build()?)
    }
}
