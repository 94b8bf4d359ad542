//! Terminal states, and what each is worth.

use std::sync::Arc;

use super::Mdp;
use crate::error::{Result, refuse};

/// The reward that forbids an action: −∞, or +∞ where rewards are costs.
pub(super) fn forbidding(minimize: bool) -> f64 {
    if minimize { f64::INFINITY } else { f64::NEG_INFINITY }
}

impl Mdp {
    /// The terminal states that are not worth 0, in order, each with its worth: a cost in a model
    /// that minimises. The worth is that state's value, and is discounted as any value is.
    ///
    /// A state whose every action is forbidden is worth −∞, or costs +∞. An outcome that is
    /// `terminated` ends the episode by itself, and earns no worth.
    pub fn terminal_values(&self) -> &[(u32, f64)] {
        &self.terminal_values
    }

    /// What `state` is worth if it is terminal; 0 for any other.
    pub fn terminal_value(&self, state: usize) -> f64 {
        let found = self.terminal_values.binary_search_by_key(&state, |it| it.0 as usize);
        found.map_or(0.0, |at| self.terminal_values[at].1)
    }

    /// Refuses an infinite worth that would be a gain when rewards are, or are not, taken as costs.
    /// Whoever fixes the sense asks this, as `minimize` can change after the worths are set.
    pub fn check_terminal_values(&self, minimize: bool) -> Result<()> {
        if let Some(&(state, worth)) =
            self.terminal_values.iter().find(|it| it.1 == -forbidding(minimize))
        {
            refuse!(
                "state '{}' is worth {worth}, which is an endless gain when {}; a state to avoid \
                 at any price has a reward of -inf, or a cost of inf",
                self.states.get(state as usize),
                if minimize { "costs are minimised" } else { "rewards are maximised" }
            );
        }
        Ok(())
    }

    /// Replaces the worths of all terminal states.
    pub fn set_terminal_values(
        &mut self,
        values: impl IntoIterator<Item = (usize, f64)>,
    ) -> Result<()> {
        let mut checked = Vec::new();
        for (state, worth) in values {
            if state >= self.states.len() {
                refuse!("there is no state {state}; the model has {}", self.states.len());
            }
            let name = || self.states.get(state);
            if !self.pairs(state).is_empty() {
                refuse!("state '{}' has actions, so it cannot have a terminal worth", name());
            }
            if worth.is_nan() {
                refuse!("the worth of terminal state '{}' is not a number", name());
            }
            checked.push((state as u32, worth));
        }
        checked.sort_by_key(|it| it.0);
        checked.dedup();
        if let Some([(state, one), (_, other)]) = checked.array_windows().find(|[a, b]| a.0 == b.0)
        {
            let name = self.states.get(*state as usize);
            refuse!("terminal state '{name}' is given two worths, {one} and {other}");
        }
        checked.retain(|it| it.1 != 0.0);
        self.terminal_values = checked;
        Ok(())
    }

    /// Makes the states in `ends` terminal, each with its worth if it is given one. One that is not
    /// keeps a finite worth that it had, and is otherwise worth 0.
    pub fn end_at(&mut self, ends: &[(usize, Option<f64>)]) -> Result<()> {
        let (mut is_named, mut has_worth) =
            (vec![false; self.states.len()], vec![false; self.states.len()]);
        for &(state, worth) in ends {
            if state >= self.states.len() {
                refuse!("there is no state {state}; the model has {}", self.states.len());
            }
            (is_named[state], has_worth[state]) = (true, has_worth[state] || worth.is_some());
        }
        let kept = self.terminal_values.iter().map(|&(state, worth)| (state as usize, worth));
        let kept =
            kept.filter(|&(at, worth)| !has_worth[at] && (worth.is_finite() || !is_named[at]));
        let given = ends.iter().filter_map(|&(state, worth)| Some((state, worth?)));
        let worths: Vec<_> = kept.chain(given).collect();
        if ends.iter().any(|&(state, _)| !self.pairs(state).is_empty()) {
            *self = self.with_terminal(|state| is_named[state])?;
        }
        self.arrive_in(&has_worth);
        self.set_terminal_values(worths)
    }

    /// Makes each outcome that ends the episode on its way into one of these states arrive there.
    pub(crate) fn arrive_in(&mut self, is_named: &[bool]) {
        if let Some(stages) = self.stages.as_mut().filter(|it| it.versions.rows.ends) {
            Arc::make_mut(stages).versions.arrive_in(is_named);
        }
        for (outcome, state) in self.endings.extract_if(.., |it| is_named[it.1 as usize]) {
            Arc::make_mut(&mut self.rows).successors[outcome as usize] = state;
        }
        if self.rows.ends && self.endings.is_empty() {
            Arc::make_mut(&mut self.rows).ends = false;
        }
    }

    /// The same model with the actions of the states that are `terminal` removed. States that were
    /// terminal already keep their worths.
    pub fn with_terminal(&self, terminal: impl Fn(usize) -> bool) -> Result<Self> {
        let rest = self.without(terminal);
        if rest.pair_count() == 0 {
            refuse!("the model has no transitions");
        }
        let Self { state_sets, notes, samples, .. } = self;
        Ok(Self {
            state_sets: state_sets.clone(),
            notes: notes.clone(),
            samples: samples.clone(),
            ..rest
        })
    }

    pub(crate) fn without(&self, terminal: impl Fn(usize) -> bool) -> Self {
        let stages = self.stages.as_ref().map(|stages| Arc::new(stages.without(&terminal)));
        Self { stages, ..self.copying(self, self.pairs_of(|state| !terminal(state))) }
    }
}
