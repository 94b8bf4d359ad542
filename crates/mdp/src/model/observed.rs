//! What a model that was counted from data remembers of them.

use std::sync::Arc;

use super::{Builder, Mdp, Outcome, check_size};
use crate::error::{Result, refuse};

/// A stand-in keeps only so many outcomes, as there may be one for every state and action.
const MOST_OUTCOMES: usize = 8;

/// The data behind one state and action. With the model's probabilities and rewards, it is all that
/// they say.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    /// How often the action was seen in the state; 0 if its outcomes are a [`StandIn`].
    pub count: f64,
    /// The sum of the squared differences of the rewards from the mean of their own outcome.
    pub scatter: f64,
}

/// Each state and action with its sample, in order. A model may drop pairs and keep these.
pub(crate) type Samples = Arc<Vec<((u32, u32), Sample)>>;

/// What a model from data takes to follow where it has seen nothing: the usual action of the state
/// in which that pays least.
#[derive(Clone, Debug)]
pub struct StandIn {
    /// That state.
    pub state: usize,
    /// The action that was seen most often, in any state.
    pub usual_action: u32,
    outcomes: Vec<Outcome>,
}

impl Mdp {
    /// Makes this a model from data, whose probabilities are shares of the `sample` that each state
    /// and action has. [`solve`](crate::solve) then says how sure its answer is.
    pub fn observe(&mut self, sample: impl Fn(u32, u32) -> Sample) -> Result<()> {
        let samples = Vec::from_iter(self.keys().map(|key| (key, sample(key.0, key.1))));
        let is_valid = |Sample { count, scatter }: Sample| {
            (0.0..1e18).contains(&count)
                && count % 1.0 == 0.0
                && (0.0..f64::INFINITY).contains(&scatter)
        };
        if let Some(((state, _), sample)) = samples.iter().find(|it| !is_valid(it.1)) {
            refuse!(
                "state '{}' has {} observations with a scatter of {}; they must be a whole number \
                 and a finite one, 0 or more",
                self.states.get(*state as usize),
                sample.count,
                sample.scatter
            );
        } else if samples.iter().all(|it| it.1.count == 0.0) {
            refuse!("the model has no observations");
        }
        self.samples = Some(Arc::new(samples));
        Ok(())
    }

    /// Whether the model was counted from data.
    pub fn is_observed(&self) -> bool {
        self.samples.is_some()
    }

    /// The sample behind each pair; none unless the model [is observed](Mdp::is_observed).
    pub fn samples(&self) -> Vec<Sample> {
        self.samples_of(self)
    }

    /// The same for a `model` that has some of these pairs.
    pub(crate) fn samples_of(&self, model: &Self) -> Vec<Sample> {
        let Some(samples) = &self.samples else { return Vec::new() };
        let mut rest = samples.iter().peekable();
        let sample = |key| {
            while rest.next_if(|it| it.0 < key).is_some() {}
            rest.next_if(|it| it.0 == key).map(|it| it.1).unwrap_or_default()
        };
        model.keys().map(sample).collect()
    }

    fn keys(&self) -> impl Iterator<Item = (u32, u32)> {
        let of_state =
            move |state| self.pairs(state).map(move |pair| (state as u32, self.pair_actions[pair]));
        (0..self.states.len()).flat_map(of_state)
    }

    /// The stand-in from among the states that are `eligible`, if any of those was seen.
    pub fn stand_in(&self, eligible: impl Fn(usize) -> bool) -> Option<StandIn> {
        let (samples, sign) = (self.samples(), if self.minimize { -1.0 } else { 1.0 });
        let count = |pair: usize| samples.get(pair).map_or(0.0, |sample| sample.count);
        let usual = |state| {
            let pair = self.pairs(state).rev().max_by(|&a, &b| count(a).total_cmp(&count(b)))?;
            (count(pair) > 0.0 && eligible(state)).then_some((state, pair))
        };
        let paid = |it: &(usize, usize)| sign * self.rewards[it.1];
        let (state, pair) =
            (0..self.states.len()).filter_map(usual).min_by(|a, b| paid(a).total_cmp(&paid(b)))?;
        let mut outcomes = Vec::from_iter(self.outcomes(pair));
        outcomes.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        outcomes.truncate(MOST_OUTCOMES);
        let total: f64 = outcomes.iter().map(|outcome| outcome.probability).sum();
        outcomes.iter_mut().for_each(|it| {
            (it.probability, it.reward) = (it.probability / total, self.rewards[pair])
        });
        let mut counts = vec![0.0; self.actions.len()];
        (0..self.pair_count()).for_each(|pair| counts[self.action(pair)] += count(pair));
        let usual_action =
            (0..counts.len()).rev().max_by(|&a, &b| counts[a].total_cmp(&counts[b]))? as u32;
        Some(StandIn { state, usual_action, outcomes })
    }

    /// The same model with further `pairs` of a state and an action, which were never seen.
    pub fn with_unseen(
        &self,
        pairs: impl Iterator<Item = (u32, u32)>,
        stand_in: &StandIn,
    ) -> Result<Self> {
        if !self.extras.is_empty() || self.stages.is_some() {
            refuse!("a model from data cannot have further measures, stages, durations or rates");
        }
        let mut builder = Builder::new(self.states.clone(), self.actions.clone());
        for (pair, (state, action)) in self.keys().enumerate() {
            self.outcomes(pair)
                .for_each(|outcome| builder.add(state as usize, action as usize, outcome));
        }
        for (state, action) in pairs {
            stand_in
                .outcomes
                .iter()
                .for_each(|&outcome| builder.add(state as usize, action as usize, outcome));
        }
        let Self { rows, rewards, pair_actions, outcome_rewards, endings, .. } = builder.build()?;
        Ok(Self { rows, rewards, pair_actions, outcome_rewards, endings, ..self.clone() })
    }

    /// A model from data with every action in every state that is not terminal, so that any policy
    /// can be stated and [evaluated](crate::evaluate) in it.
    pub fn with_every_action(&self) -> Result<Self> {
        let Some(stand_in) = self.stand_in(|_| true) else { return Ok(self.clone()) };
        let (states, actions) = (self.states.len(), self.actions.len());
        check_size(states as f64, states as f64 * actions as f64 * stand_in.outcomes.len() as f64)?;
        let acting = (0..states).filter(|&state| !self.pairs(state).is_empty());
        let all = acting.flat_map(|state| (0..actions).map(move |action| (state, action)));
        let unseen = all.filter(|&(state, action)| self.pair(state, action).is_none());
        self.with_unseen(unseen.map(|(state, action)| (state as u32, action as u32)), &stand_in)
    }
}
