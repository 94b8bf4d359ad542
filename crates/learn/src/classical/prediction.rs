//! What prediction evaluates, and what it follows meanwhile.

use valiter_env::{Environment, Random, Spec};

use super::{Given, Names};
use crate::{Error, Result, Settings};

/// The task of a learner that estimates state values.
#[derive(Clone, Debug)]
pub struct Prediction {
    /// The policy whose values are wanted.
    pub policy: Given,
    /// The policy that acts, if it is another.
    behavior: Option<Given>,
    /// For the supervised fit, the true value of each state.
    pub truth: Option<Vec<f64>>,
    /// Whether an action's legality is known only once the environment is there.
    masked: bool,
    tabular: bool,
}

impl Prediction {
    /// The task that `settings` describe, checked against the environment.
    pub fn new(settings: &Settings, spec: &Spec, names: &dyn Names) -> Result<Self> {
        super::action_count(spec)?;
        let policy = Given::new("policy", &settings.policy, spec, names)?;
        let mut behavior = None;
        if !(settings.behavior.is("policy") || settings.behavior.is("")) {
            let given = Given::new("behavior", &settings.behavior, spec, names)?;
            policy.check_coverage(behavior.insert(given), spec, names)?;
        }
        let tabular = behavior.iter().chain([&policy]).any(Given::is_tabular);
        let masked = spec.masked && spec.legal.is_none();
        Ok(Self { policy, behavior, truth: None, masked, tabular })
    }

    /// The policy that acts.
    #[inline]
    pub fn behavior(&self) -> &Given {
        self.behavior.as_ref().unwrap_or(&self.policy)
    }

    /// Draws the next action, with its importance ratio.
    #[inline]
    pub(super) fn draw(
        &self,
        environment: &impl Environment,
        random: &mut Random,
    ) -> Result<(usize, f64)> {
        let state = if self.tabular { environment.state() } else { 0 };
        let legal = environment.legal().filter(|legal| !legal.is_empty());
        if self.masked
            && let Some(legal) = legal
        {
            self.check_mask(state, legal)?;
        }
        let behavior = self.behavior();
        let action = behavior.draw(state, legal, random);
        // A true value does not depend on the action, so it needs no correction for it.
        if self.behavior.is_none() || self.truth.is_some() {
            return Ok((action, 1.0));
        }
        let chance = |given: &Given| given.probability(state, legal, action);
        Ok((action, chance(&self.policy) / chance(behavior)))
    }

    fn check_mask(&self, state: usize, legal: &[u32]) -> Result<()> {
        let policies = self.behavior.iter().chain([&self.policy]);
        let mut actions = policies.flat_map(|given| given.chances(state, Some(legal)));
        match actions.find(|&(action, _)| !legal.contains(&(action as u32))) {
            None => Ok(()),
            Some((action, _)) => Err(Error::Input(format!(
                "in state {state} the policy picks action {action}, which the mask rules out"
            ))),
        }
    }
}
