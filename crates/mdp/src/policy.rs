//! A rule for choosing actions, and the reward process that it makes of a model.

use std::borrow::Cow;
use std::sync::OnceLock;

use crate::engine::{Bellman, Derived, Mixture};
use crate::error::{Result, refuse};
use crate::model::{Rows, excess, normalize};
use crate::operator::{NONE, largest};
use crate::{Mdp, memory};

/// The probability of each state-action pair of one model, given its state.
#[derive(Clone, Debug)]
pub struct Policy {
    pair_count: usize,
    /// The pair of each state, if the policy is deterministic.
    chosen: Option<Vec<u32>>,
    /// For a deterministic policy, filled in when first asked for.
    weights: OnceLock<Vec<f64>>,
    /// Whether it stands for equal chances among whichever actions a stage allows.
    is_uniform: bool,
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.weights() == other.weights()
    }
}

impl Policy {
    /// Every legal action is equally likely.
    pub fn uniform(mdp: &Mdp) -> Self {
        let counts = (0..mdp.states().len()).map(|state| mdp.pairs(state).len());
        let weights = counts.flat_map(|n| std::iter::repeat_n(1.0 / n as f64, n));
        Self { is_uniform: true, ..Self::new(&mdp.rows, weights.collect()) }
    }

    pub(crate) fn new(rows: &Rows, weights: Vec<f64>) -> Self {
        let is_deterministic = weights.iter().all(|&weight| weight == 0.0 || weight == 1.0);
        let taken = |state| rows.pairs(state).find(|&pair| weights[pair] == 1.0);
        let pair = |state| taken(state).or(rows.pairs(state).next()).map_or(NONE, |it| it as u32);
        let chosen = is_deterministic.then(|| memory::collect((0..rows.states()).map(pair)));
        Self { pair_count: weights.len(), chosen, weights: weights.into(), is_uniform: false }
    }

    /// One action for each state. The entries of terminal states are ignored.
    pub fn from_actions(mdp: &Mdp, actions: &[i64]) -> Result<Self> {
        let states = mdp.states().len();
        if actions.len() != states {
            refuse!("the policy has {} entries for {states} states", actions.len());
        }
        let pair = |(state, &action)| match mdp.pairs(state).is_empty()
            || action < 0 && mdp.has_gap(state)
        {
            true => Ok(NONE),
            false => legal_pair(mdp, state, action).map(|pair| pair as u32),
        };
        let chosen = Some(actions.iter().enumerate().map(pair).collect::<Result<_>>()?);
        Ok(Self {
            pair_count: mdp.pair_count(),
            chosen,
            weights: OnceLock::new(),
            is_uniform: false,
        })
    }

    /// One policy for each row of states in `actions`, such as [`Solution::policy`](crate::Solution).
    pub fn from_stages(mdp: &Mdp, actions: &[i64]) -> Result<Vec<Self>> {
        actions.chunks(mdp.states().len()).map(|row| Self::from_actions(mdp, row)).collect()
    }

    /// A table of states × actions, in row order. The rows of terminal states are ignored.
    pub fn from_table(mdp: &Mdp, table: &[f64]) -> Result<Self> {
        let (states, actions) = (mdp.states().len(), mdp.actions().len());
        if table.len() != states * actions {
            refuse!("the policy must be a table of {states} states × {actions} actions");
        }
        let row = |state| (0..).zip(&table[state * actions..][..actions]);
        let entries = |state| row(state).map(move |(action, &weight)| (state, action, weight));
        Self::from_entries(mdp, (0..states).flat_map(entries))
    }

    /// Triples of a state, an action and its probability. Those of terminal states are ignored.
    pub fn from_entries(
        mdp: &Mdp,
        entries: impl Iterator<Item = (usize, i64, f64)>,
    ) -> Result<Self> {
        let mut weights = memory::zeros(mdp.pair_count());
        for (state, action, weight) in entries {
            if state >= mdp.states().len() {
                refuse!("there is no state {state}; the model has {}", mdp.states().len());
            } else if weight != 0.0 && !mdp.pairs(state).is_empty() {
                weights[legal_pair(mdp, state, action)?] = weight;
            }
        }
        Self::from_pairs(mdp, weights)
    }

    /// One probability for each pair. Those of a state must sum to 1, up to rounding.
    pub fn from_pairs(mdp: &Mdp, mut weights: Vec<f64>) -> Result<Self> {
        check_pair_count(mdp, weights.len())?;
        for state in (0..mdp.states().len()).filter(|&state| !mdp.pairs(state).is_empty()) {
            let pairs = mdp.pairs(state);
            if weights[pairs.clone()].iter().all(|&weight| weight == 0.0) {
                if mdp.has_gap(state) {
                    continue;
                }
                refuse!("the policy gives no action for state '{}'", mdp.states().get(state));
            }
            if let Err(fault) = normalize(&mut weights[pairs.clone()]) {
                let action = |offset| mdp.actions().get(mdp.action(pairs.start + offset));
                let cause = fault.describe(|offset| format!("action '{}'", action(offset)));
                refuse!("the policy in state '{}': {cause}", mdp.states().get(state));
            }
        }
        Ok(Self::new(&mdp.rows, weights))
    }

    /// The only policy of a reward process. A model with choices needs one from the caller.
    pub fn only(mdp: &Mdp) -> Result<Self> {
        match (0..mdp.states().len()).find(|&state| mdp.pairs(state).len() > 1) {
            Some(state) => refuse!(
                "state '{}' has several actions, so give a policy (or 'uniform')",
                mdp.states().get(state)
            ),
            None => Ok(Self::uniform(mdp)),
        }
    }

    /// The probability of each pair.
    pub fn weights(&self) -> &[f64] {
        self.weights.get_or_init(|| {
            let mut weights = memory::zeros(self.pair_count);
            let chosen = self.chosen.iter().flatten().filter(|&&pair| pair != NONE);
            chosen.for_each(|&pair| weights[pair as usize] = 1.0);
            weights
        })
    }

    pub(crate) fn check_fits(&self, mdp: &Mdp) -> Result<()> {
        check_pair_count(mdp, self.pair_count)?;
        let fits = |(state, &pair): (usize, &u32)| match mdp.pairs(state) {
            pairs if pairs.is_empty() => pair == NONE,
            pairs => pairs.contains(&(pair as usize)) || pair == NONE && mdp.has_gap(state),
        };
        match &self.chosen {
            Some(chosen)
                if chosen.len() != mdp.states().len() || !chosen.iter().enumerate().all(fits) =>
            {
                refuse!("the policy was made for another model")
            }
            _ => Ok(()),
        }
    }

    /// The same in `model`, which has some of the pairs of this policy's own `mdp`.
    pub(crate) fn carried(&self, mdp: &Mdp, model: &Mdp) -> Result<Cow<'_, Self>> {
        if mdp.stages.is_some() == model.stages.is_some() && model.pair_count() == self.pair_count {
            return Ok(Cow::Borrowed(self));
        } else if self.is_uniform {
            return Ok(Cow::Owned(Self::uniform(model)));
        }
        let (own, mut weights) = (self.weights(), memory::zeros(model.pair_count()));
        for state in (0..mdp.states().len()).filter(|&state| !model.rows.is_terminal(state)) {
            let taken = mdp.pairs(state).filter(|&pair| own[pair] > 0.0);
            for pair in taken.clone() {
                weights[legal_pair(model, state, mdp.action(pair) as i64)?] = own[pair];
            }
            match (taken.count(), model.pairs(state)) {
                (0, _) if model.has_gap(state) => {}
                (0, pairs) if pairs.len() == 1 => weights[pairs.start] = 1.0,
                (0, _) => {
                    refuse!("the policy gives no action for state '{}'", mdp.states().get(state))
                }
                _ => {}
            }
        }
        Ok(Cow::Owned(Self::new(&model.rows, weights)))
    }

    /// [`Policy::carried`] for the one of `policies` that serves `stage`, and that stage's `model`.
    pub(crate) fn of_stage<'a>(
        policies: &'a [Self],
        mdp: &Mdp,
        model: &Mdp,
        stage: usize,
    ) -> Result<Option<Cow<'a, Self>>> {
        let policy = policies.get(stage).or(policies.first());
        let carried = policy.map(|policy| policy.carried(mdp, model)).transpose();
        carried.or_else(|cause| refuse!("stage {stage}: {cause}"))
    }

    /// The pairs that it takes in `state` of `rows`, each with its probability.
    #[inline]
    pub(crate) fn taken(&self, rows: &Rows, state: usize) -> impl Iterator<Item = (usize, f64)> {
        let (pairs, weights) = match &self.chosen {
            Some(chosen) if chosen[state] == NONE => (0..0, &[][..]),
            Some(chosen) => (chosen[state] as usize..chosen[state] as usize + 1, &[1.0][..]),
            None => (rows.pairs(state), &self.weights()[rows.pairs(state)]),
        };
        pairs.zip(weights.iter().copied()).filter(|it| it.1 > 0.0)
    }

    /// The likeliest action of each state of `rows`, counted among that state's own.
    pub(crate) fn likeliest(&self, rows: &Rows) -> Vec<u32> {
        let Some(chosen) = &self.chosen else {
            return Bellman::new(rows, self.weights(), 0.0).best_rewarded();
        };
        let action = |(&pair, first)| if pair == NONE { NONE } else { pair - first };
        memory::collect(chosen.iter().zip(&rows.first_pair).map(action))
    }

    pub(crate) fn is_deterministic(&self) -> bool {
        self.chosen.is_some()
    }

    /// The reward process P_π, r_π, with one row for each state that is not terminal; nothing if
    /// the model is that process already.
    pub(crate) fn process(&self, bellman: Bellman) -> Option<Derived> {
        match &self.chosen {
            Some(chosen)
                if chosen.iter().filter(|&&pair| pair != NONE).count() == self.pair_count =>
            {
                None
            }
            Some(_) => Some(Derived::following(bellman, &self.likeliest(bellman.rows))),
            None => Some(self.mix(bellman)),
        }
    }

    /// Does `work` on the reward process that `policy` makes of `model`, or else on the model.
    pub(crate) fn within<T>(
        policy: Option<&Self>,
        model: Bellman,
        work: impl FnOnce(Bellman) -> T,
    ) -> T {
        let Some((policy, process)) = policy.and_then(|it| Some((it, it.process(model)?))) else {
            return work(model);
        };
        let mut bellman = process.bellman(model);
        if !policy.is_deterministic() {
            bellman.mixture = Some(policy.mixture(model));
            bellman.slack = bellman.noise(largest(model.rewards));
        }
        work(bellman)
    }

    pub(crate) fn mixture<'a>(&'a self, model: Bellman<'a>) -> Mixture<'a> {
        Mixture { rows: model.rows, rewards: model.rewards, weights: self.weights(), part: None }
    }

    fn mix(&self, bellman: Bellman) -> Derived {
        let (Bellman { rows, rewards, .. }, weights) = (bellman, self.weights());
        let mut process =
            Derived::new(rows, rows.states(), rows.states(), rows.probabilities.len());
        let mut place = vec![NONE; rows.states() + 1];
        let (mut successors, mut probabilities) = (Vec::new(), Vec::new());
        let mut most_terms = 0;
        for state in 0..rows.states() {
            let taken = rows.pairs(state).filter(|&pair| weights[pair] > 0.0);
            let (mut reward, mut size, mut terms) = (0.0, 0.0, 0);
            for pair in taken {
                let weight = weights[pair];
                reward += weight * rewards[pair];
                size += weight * rewards[pair].abs();
                for (next, probability) in rows.entries(pair) {
                    if place[next] == NONE {
                        place[next] = successors.len() as u32;
                        successors.push(next as u32);
                        probabilities.push(0.0);
                    }
                    // An outcome that can happen must not underflow out of the graph.
                    probabilities[place[next] as usize] +=
                        (weight * probability).max(f64::MIN_POSITIVE);
                    terms += 1;
                }
            }
            if terms > 0 {
                // A fair mix must come to exactly 0, or an endless run of it would be infinite.
                let fair = f64::abs(reward) <= 2.0 * f64::EPSILON * size;
                successors.iter().for_each(|&next| place[next as usize] = NONE);
                process.push(successors.drain(..), &probabilities, if fair { 0.0 } else { reward });
                process.rows.defect = process.rows.defect.max(excess(&probabilities).abs());
                probabilities.clear();
            }
            process.rows.push_state();
            most_terms = most_terms.max(terms);
        }
        // Counting the merged terms twice makes every bound cover the rounding of the merge.
        process.rows.longest = 2 * most_terms;
        process.rows.defect += most_terms as f64 * f64::EPSILON;
        process
    }
}

fn check_pair_count(mdp: &Mdp, given: usize) -> Result<()> {
    match mdp.pair_count() {
        pairs if pairs == given => Ok(()),
        pairs => refuse!("the policy is for {given} state-action pairs, but the model has {pairs}"),
    }
}

fn legal_pair(mdp: &Mdp, state: usize, action: i64) -> Result<usize> {
    let known = usize::try_from(action).ok().filter(|&action| action < mdp.actions().len());
    if let Some(pair) = known.and_then(|action| mdp.pair(state, action)) {
        return Ok(pair);
    }
    let legal = mdp.pairs(state).take(8).map(|pair| mdp.actions().get(mdp.action(pair)));
    refuse!(
        "the policy takes action {} in state '{}', where it is not available; choose from {}{}",
        known.map_or(format!("number {action}"), |known| format!("'{}'", mdp.actions().get(known))),
        mdp.states().get(state),
        legal.collect::<Vec<_>>().join(", "),
        if mdp.pairs(state).len() > 8 { ", ..." } else { "" }
    )
}
