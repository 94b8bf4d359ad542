//! Learning on a model given as rules, and using what was learned on one.

use std::sync::Arc;

use toml::{Table, Value};
use valiter_learn::Algorithm;
use valiter_mdp::{self as mdp, Options};

use super::playing::check_fit;
use super::{Agent, Problem};
use crate::rules::{self, Actor, Rules, Simulation, Simulator, Variable, View};
use crate::source::ModelOptions;
use crate::{Error, Result};

/// Rules as a [`Problem`].
#[derive(Clone)]
pub struct Simulated {
    /// What messages call them.
    pub name: String,
    /// The rules.
    pub rules: Rules,
    /// Where to find them again, unless they were made in memory.
    pub source: Option<(String, Box<ModelOptions>)>,
    /// How the learner sees them. A run sets it.
    pub view: View,
}

impl Simulated {
    pub(super) fn simulator(&self) -> Result<Simulator> {
        let mut simulator = Simulator::new(&self.rules, &self.name, self.view)?;
        let variables = [self.rules.states(), self.rules.actions()];
        let named = variables.map(|space| {
            Vec::from_iter(space.0.iter().map(|it: &Variable| (&it.name, &it.domain)))
        });
        simulator.spec.labels = Some(checksum(&named));
        simulator.spec.rules = Some(rules::to_npz(&self.rules).into());
        Ok(simulator)
    }
}

pub(super) fn checksum(data: &impl serde::Serialize) -> u32 {
    crc32fast::hash(&serde_json::to_vec(data).expect("rules are plain data"))
}

impl Problem {
    /// Itself as `algorithm` needs to see it, under the settings that the user has `given`.
    pub(super) fn for_learner(self, algorithm: Algorithm, given: &Table) -> Result<Self> {
        let Self::Rules(own) = self else { return Ok(self) };
        let has_network =
            given.get("net_arch").is_some_and(|it| it.as_array().is_none_or(|it| !it.is_empty()));
        let has_features =
            given.get("features").and_then(Value::as_str).is_some_and(|it| it != "table");
        let horizon = given
            .get("horizon")
            .and_then(|it| it.as_float().or(it.as_integer().map(|it| it as f64)));
        let view = View {
            positions: algorithm.is_classical() && !has_network && !has_features,
            flat: algorithm.is_classical() || algorithm == Algorithm::Dqn,
            horizon: horizon.map(|stages| stages as usize).filter(|&stages| stages > 0),
        };
        // Prediction is told its policy state by state, and `fit` its true values too.
        if algorithm.predicts() && view.positions && view.horizon.is_none() {
            let mdp = Arc::new(own.rules.to_mdp(&Options::default())?);
            return Ok(Self::Model { name: own.name, mdp, grid: None, source: own.source });
        }
        Ok(Self::Rules(Simulated { view, ..own }))
    }

    /// Itself as `agent` has learned to see it.
    pub(super) fn for_agent(self, agent: &Agent) -> Result<Self> {
        Ok(match self {
            Self::Rules(own) if agent.spec().legal.is_some() => {
                let mdp = Arc::new(own.rules.to_mdp(&Options::default())?);
                Self::Model { name: own.name, mdp, grid: None, source: own.source }
            }
            Self::Rules(own) => {
                Self::Rules(Simulated { view: View::of(agent.spec(), &own.rules), ..own })
            }
            other => other,
        })
    }
}

impl Actor for Agent {
    fn act(&mut self, at: &Simulator, action: &mut [f32]) -> mdp::Result<()> {
        self.policy().act(valiter_env::Environment::observation(at), at.mask(), None, action);
        Ok(())
    }
}

impl Agent {
    /// The rules that it learned on, if any.
    pub fn rules(&self) -> Result<Option<Rules>> {
        self.spec().rules.as_deref().map(rules::from_npz).transpose()
    }

    /// The simulator that shows it `rules`, which must have the variables that it learned on.
    pub fn simulator(&self, rules: &Rules) -> Result<Simulator> {
        let Some(learned) = self.rules()? else {
            return Err(Error::Input(format!(
                "the agent learned on {}, and not on rules",
                self.spec().name
            )));
        };
        if !(rules.states().is_like(learned.states()) && rules.actions().is_like(learned.actions()))
        {
            return Err(Error::Input(
                "the agent learned on other variables, or on other values of them".into(),
            ));
        }
        let view = View::of(self.spec(), rules);
        let simulator =
            Simulated { name: "the model".into(), rules: rules.clone(), source: None, view }
                .simulator()?;
        check_fit(&valiter_env::Spec { masked: false, ..self.spec().clone() }, &simulator.spec)?;
        Ok(simulator)
    }

    /// Its best action in each state of `rules`, as [`rules::evaluate`] takes them.
    pub fn tabulate(&self, rules: &Rules, options: &Options) -> Result<Vec<i64>> {
        Ok(rules::tabulate(&self.simulator_for(rules, options)?, self.copies(), options)?)
    }

    /// Follows its best actions through `rules`; see [`rules::simulate`].
    pub fn simulate(
        &self,
        rules: &Rules,
        episodes: (Option<usize>, u64),
        options: &Options,
    ) -> Result<Simulation> {
        Ok(rules::simulate(&self.simulator_for(rules, options)?, self.copies(), episodes, options)?)
    }

    fn simulator_for(&self, rules: &Rules, options: &Options) -> Result<Simulator> {
        let simulator = self.simulator(rules)?;
        match View::of(self.spec(), rules).horizon {
            Some(stages) if options.horizon != Some(stages) => Err(Error::Input(format!(
                "the agent learned under a horizon of {stages}, so give that"
            ))),
            _ => Ok(simulator),
        }
    }

    /// What makes a copy of it for each thread.
    pub(super) fn copies(&self) -> impl Fn() -> mdp::Result<Self> + Sync + use<> {
        let (stored, spec) = (self.stored(), self.spec().clone());
        move || {
            let policy = valiter_learn::restore(&stored, &spec.observations, &spec.actions);
            Ok(Self::new(
                "",
                spec.clone(),
                policy.map_err(|cause| mdp::Error::Input(cause.to_string()))?,
            ))
        }
    }
}
