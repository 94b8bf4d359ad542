//! Models made from the pairs of another.

use std::sync::Arc;

use super::{Mdp, Rows};
use crate::memory;
use crate::operator::NONE;

/// A pair of the new model: its state, its action, and the pair that it copies. [`NONE`] there makes
/// a stand-in with an infinite reward, for a pair that is forbidden.
pub type Copied = (u32, u32, u32);

impl Mdp {
    /// The same model with other `rewards` for its pairs, and no extras. It shares the rows.
    pub(crate) fn with_rewards(&self, rewards: Vec<f64>) -> Self {
        Self {
            rewards,
            lacks_reward: false,
            pair_actions: self.pair_actions.clone(),
            endings: self.endings.clone(),
            ..self.with_rows(self.rows.clone())
        }
    }

    /// The same states and settings around `rows`, with nothing yet for their pairs.
    fn with_rows(&self, rows: Arc<Rows>) -> Self {
        Self {
            rows,
            rewards: Vec::new(),
            pair_actions: Vec::new(),
            outcome_rewards: Vec::new(),
            endings: Vec::new(),
            extras: Vec::new(),
            stages: None,
            samples: None,
            states: self.states.clone(),
            actions: self.actions.clone(),
            start: self.start.clone(),
            terminal_values: self.terminal_values.clone(),
            reward_name: self.reward_name.clone(),
            state_sets: Vec::new(),
            notes: Vec::new(),
            ..*self
        }
    }

    /// The pairs of the states that are `kept`, for [`Mdp::copying`].
    pub(crate) fn pairs_of(&self, kept: impl Fn(usize) -> bool) -> impl Iterator<Item = Copied> {
        let of_state = move |state: usize| {
            self.pairs(state).map(move |pair| (state as u32, self.pair_actions[pair], pair as u32))
        };
        (0..self.states.len()).filter(move |&state| kept(state)).flat_map(of_state)
    }

    /// This model's states and settings with some `pairs` of `source`, which come in order.
    pub(crate) fn copying(&self, source: &Self, pairs: impl Iterator<Item = Copied>) -> Self {
        let (states, mut rows) = (self.states.len(), Rows::like(&source.rows, 0, 0, 0));
        let mut copy = self.with_rows(source.rows.clone());
        copy.extras = source.extras.iter().map(|it| (it.0.clone(), Vec::new())).collect();
        rows.first_pair = memory::room(states + 1);
        for (state, action, pair) in pairs {
            let (first, pair) = (rows.probabilities.len(), pair as usize);
            rows.first_pair.resize(state as usize + 1, rows.pair_count() as u32);
            copy.pair_actions.push(action);
            if pair == NONE as usize {
                rows.push_pair([state].into_iter(), &[1.0]);
                copy.rewards.push(f64::INFINITY);
                copy.outcome_rewards.extend(source.outcome_rewards.first().map(|_| f64::INFINITY));
                copy.extras.iter_mut().for_each(|(_, column)| column.push(1.0));
                continue;
            }
            let ((successors, chances), outcomes) =
                (source.rows.row(pair), source.rows.outcomes(pair));
            rows.push_pair(successors.iter().copied(), chances);
            copy.rewards.push(source.rewards[pair]);
            copy.outcome_rewards
                .extend(source.outcome_rewards.get(outcomes.clone()).unwrap_or(&[]));
            for ((_, column), (_, own)) in source.extras.iter().zip(&mut copy.extras) {
                own.extend_from_slice(&column[outcomes.clone()]);
            }
            if source.rows.ends {
                let ending =
                    (first as u32..).zip(source.outcomes(pair)).filter(|it| it.1.terminated);
                copy.endings.extend(ending.map(|(at, outcome)| (at, outcome.next)));
            }
        }
        rows.first_pair.resize(states + 1, rows.pair_count() as u32);
        rows.ends = !copy.endings.is_empty();
        Self { rows: Arc::new(rows), ..copy }
    }
}
