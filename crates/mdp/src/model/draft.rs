//! A model's arrays on their way to being checked.

use std::ops::Range;

use super::terminal::forbidding;
use super::{Extra, Labels, Mdp, validate};
use crate::parts::LazyPool;
use crate::{Result, memory};

/// A model's arrays, grouped by state and action but not yet checked.
#[doc(hidden)]
#[derive(Default)]
pub struct Draft {
    pub states: Labels,
    pub actions: Labels,
    pub first_pair: Vec<u32>,
    pub pair_actions: Vec<u32>,
    /// Worked out from `outcome_rewards`, where those are given.
    pub rewards: Vec<f64>,
    pub first_outcome: Vec<u32>,
    pub successors: Vec<u32>,
    pub probabilities: Vec<f64>,
    /// One for each outcome, or empty.
    pub outcome_rewards: Vec<f64>,
    /// One for each outcome, or empty.
    pub terminated: Vec<bool>,
    pub extras: Vec<(Extra, Vec<f64>)>,
    pub dense: bool,
    pub excess_hint: Option<String>,
    pub minimize: bool,
    /// A miss of a row's sum that its format allows, whatever its digits.
    pub tolerance: f64,
}

#[doc(hidden)]
impl Draft {
    /// Checks it and makes it a model, with no copy.
    pub fn finish(self, pool: &LazyPool) -> Result<Mdp> {
        validate::finish(self, pool, |_| String::new())
    }

    pub fn new(states: Labels, actions: Labels, outcomes: usize, dense: bool) -> Self {
        let successors =
            if dense { (0..states.len() as u32).collect() } else { memory::zeros(outcomes) };
        let probabilities = memory::zeros(outcomes);
        Self { states, actions, successors, probabilities, dense, ..Self::default() }
    }

    #[inline]
    pub fn outcomes(&self, pair: usize) -> Range<usize> {
        self.first_outcome[pair] as usize..self.first_outcome[pair + 1] as usize
    }

    pub fn name(&self, pair: usize) -> String {
        let state = self.first_pair.partition_point(|&first| first as usize <= pair) - 1;
        super::name(&self.states.get(state), &self.actions.get(self.pair_actions[pair] as usize))
    }

    /// Removes the outcomes of probability 0, which the graph algorithms must not follow.
    pub fn drop_impossible(&mut self) {
        if std::mem::take(&mut self.dense) {
            self.successors = self.successors.repeat(self.pair_actions.len());
        }
        let probabilities = std::mem::take(&mut self.probabilities);
        let (mut start, mut kept) = (0, 0);
        for end in &mut self.first_outcome[1..] {
            kept += probabilities[start..*end as usize].iter().filter(|&&p| p > 0.0).count() as u32;
            (start, *end) = (*end as usize, kept);
        }
        fn keep_possible<T>(column: &mut Vec<T>, probabilities: &[f64]) {
            let mut probabilities = probabilities.iter();
            column.retain(|_| probabilities.next().is_some_and(|&p| p > 0.0));
            column.shrink_to_fit();
        }
        keep_possible(&mut self.successors, &probabilities);
        keep_possible(&mut self.outcome_rewards, &probabilities);
        keep_possible(&mut self.terminated, &probabilities);
        self.extras.iter_mut().for_each(|(_, column)| keep_possible(column, &probabilities));
        self.probabilities = probabilities;
        self.probabilities.retain(|&p| p > 0.0);
        self.probabilities.shrink_to_fit();
    }

    /// Removes the pairs whose reward forbids them, and returns the states that are left with none.
    pub fn drop_forbidden(&mut self) -> Vec<u32> {
        fn shift<T: Copy>(column: &mut [T], from: Range<usize>, to: usize) {
            if !column.is_empty() {
                column.copy_within(from, to);
            }
        }
        let (mut stranded, mut first, mut pairs, mut end) = (Vec::new(), 0, 0, 0);
        for state in 0..self.states.len() {
            let (own, before) = (first..self.first_pair[state + 1] as usize, pairs);
            for pair in own.clone() {
                if self.rewards[pair] == forbidding(self.minimize) {
                    continue;
                }
                let outcomes = self.outcomes(pair);
                if !self.dense {
                    shift(&mut self.successors, outcomes.clone(), end);
                }
                shift(&mut self.probabilities, outcomes.clone(), end);
                shift(&mut self.outcome_rewards, outcomes.clone(), end);
                shift(&mut self.terminated, outcomes.clone(), end);
                self.extras.iter_mut().for_each(|(_, it)| shift(it, outcomes.clone(), end));
                self.pair_actions[pairs] = self.pair_actions[pair];
                (self.rewards[pairs], self.first_outcome[pairs]) = (self.rewards[pair], end as u32);
                (pairs, end) = (pairs + 1, end + outcomes.len());
            }
            stranded.extend((pairs == before && !own.is_empty()).then_some(state as u32));
            (first, self.first_pair[state + 1]) = (own.end, pairs as u32);
        }
        fn cut<T>(column: &mut Vec<T>, len: usize) {
            column.truncate(len);
            column.shrink_to_fit();
        }
        self.first_outcome[pairs] = end as u32;
        cut(&mut self.first_outcome, pairs + 1);
        cut(&mut self.pair_actions, pairs);
        cut(&mut self.rewards, pairs);
        if !self.dense {
            cut(&mut self.successors, end);
        }
        cut(&mut self.probabilities, end);
        cut(&mut self.outcome_rewards, end);
        cut(&mut self.terminated, end);
        self.extras.iter_mut().for_each(|(_, column)| cut(column, end));
        stranded
    }
}
