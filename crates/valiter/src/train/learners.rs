//! From an algorithm's name to its learner, and to the judge of its policies.

use valiter_env::{Environment, Spec};
use valiter_learn::classical::{self, Given, Names, Numbered, Plan, Prediction};
use valiter_learn::{Algorithm, Dqn, Learner, PolicyGradient, Settings};
use valiter_mdp::{Mdp, Policy, Simulator};
use valiter_problems::envs::{CartPole, Listing, MountainCar};

use super::grading::{Grader, exact_options};
use super::judge::{Judge, Rollouts};
use super::{Config, Problem};
use crate::{Error, Result};

/// What a run is made of.
pub struct Parts {
    pub spec: Spec,
    pub learner: Box<dyn Learner>,
    /// None if evaluations are off.
    pub judge: Option<Box<dyn Judge>>,
    /// Whether the run returns its best policy by evaluation, and not its last.
    pub keeps_best: bool,
}

type Started = (Spec, Box<dyn Learner>);

pub fn build(config: &Config, problem: &Problem) -> Result<Parts> {
    let &Config { algorithm, ref settings, .. } = config;
    let (spec, learner) = match problem {
        _ if !algorithm.is_classical() => neural(algorithm, settings, problem)?,
        Problem::Model { name, mdp, .. } => on_model(algorithm, settings, name, mdp)?,
        _ => on_environment(algorithm, settings, problem)?,
    };
    let judge: Option<Box<dyn Judge>> = match problem {
        _ if settings.eval_every == 0 => None,
        Problem::Model { mdp, .. } if settings.grade => {
            Some(Box::new(Grader::new(mdp.clone(), settings)))
        }
        _ => Some(Box::new(Rollouts::new(problem.open_one(settings)?, settings))),
    };
    Ok(Parts { spec, learner, judge, keeps_best: !algorithm.is_classical() })
}

fn neural(algorithm: Algorithm, settings: &Settings, problem: &Problem) -> Result<Started> {
    let environments = problem.open(settings, settings.n_envs.max(1))?;
    let spec = environments[0].spec().clone();
    Ok(match algorithm {
        Algorithm::Dqn => (spec, Box::new(Dqn::new(environments, settings)?)),
        _ => (spec, Box::new(PolicyGradient::new(algorithm, environments, settings)?)),
    })
}

fn on_environment(algorithm: Algorithm, settings: &Settings, problem: &Problem) -> Result<Started> {
    if algorithm == Algorithm::Fit {
        let name = problem.name();
        return Err(Error::Input(format!(
            "fit needs true values, so a model, which {name} is not"
        )));
    }
    let environment = problem.open_one(settings)?;
    let spec = environment.spec().clone();
    let prediction = algorithm.predicts().then(|| Prediction::new(settings, &spec, &Numbered));
    let plan = Plan::new(algorithm, settings, &spec, prediction.transpose()?)?;
    // Where the physics takes nanoseconds, compiling it into the loop is worth a fifth.
    let learner = match problem {
        Problem::BuiltIn(Listing { id: MountainCar::ID, .. }) => {
            plan.start_continuous(MountainCar::default())
        }
        Problem::BuiltIn(Listing { id: CartPole::ID, .. }) => {
            plan.start_continuous(CartPole::default())
        }
        _ => plan.start(environment),
    };
    Ok((spec, learner?))
}

fn on_model(algorithm: Algorithm, settings: &Settings, name: &str, mdp: &Mdp) -> Result<Started> {
    let simulator = super::problem::simulator(mdp, name, settings)?;
    let spec = simulator.spec().clone();
    let unlimited = settings.limit().or(spec.max_episode_steps).is_none();
    let monte_carlo = matches!(algorithm, Algorithm::Mc | Algorithm::McControl);
    if monte_carlo && unlimited && !Simulator::can_end(mdp) {
        return Err(classical::endless(name, None).into());
    }
    let prediction = algorithm.predicts().then(|| Prediction::new(settings, &spec, &Labelled(mdp)));
    let mut prediction = prediction.transpose()?;
    if let Some(task) = prediction.as_mut().filter(|_| algorithm == Algorithm::Fit) {
        task.truth = Some(true_values(&task.policy, &spec, mdp, settings)?);
    }
    let plan = Plan::new(algorithm, settings, &spec, prediction)?;
    Ok((spec, plan.start_finite(simulator)?))
}

/// The policy that acts while a learner with these `settings` predicts.
pub fn behavior(settings: &Settings, name: &str, mdp: &Mdp) -> Result<Policy> {
    let spec = Simulator::spec_of(mdp, name)?;
    as_policy(Prediction::new(settings, &spec, &Labelled(mdp))?.behavior(), &spec, mdp)
}

fn as_policy(given: &Given, spec: &Spec, mdp: &Mdp) -> Result<Policy> {
    let mut weights = Vec::with_capacity(mdp.pair_count());
    for state in 0..mdp.states().len() {
        let legal = spec.legal.as_ref().map(|legal| legal.of(state));
        weights.extend(mdp.pairs(state).map(|at| given.probability(state, legal, mdp.action(at))));
    }
    Ok(Policy::from_pairs(mdp, weights)?)
}

/// The exact values of `given`, as rewards.
fn true_values(given: &Given, spec: &Spec, mdp: &Mdp, settings: &Settings) -> Result<Vec<f64>> {
    let policy = as_policy(given, spec, mdp)?;
    let values = valiter_mdp::evaluate(mdp, &policy, &exact_options(settings))?.values;
    if let Some(state) = values.iter().position(|value| !value.is_finite()) {
        let (state, value) = (mdp.states().get(state), values[state]);
        return Err(Error::Input(format!(
            "cannot fit the value of state '{state}', which is {value}"
        )));
    }
    Ok(values.into_iter().map(|value| if mdp.minimize { -value } else { value }).collect())
}

struct Labelled<'a>(&'a Mdp);

impl Names for Labelled<'_> {
    fn state(&self, state: usize) -> String {
        format!("'{}'", self.0.states().get(state))
    }

    fn action(&self, action: usize) -> String {
        format!("'{}'", self.0.actions().get(action))
    }
}
