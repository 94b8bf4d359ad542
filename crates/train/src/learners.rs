//! From an algorithm's name to its learner, and to the evaluator of its policies.

use valiter_env::{Environment, Environments, Spec};
use valiter_learn::classical::{self, Given, Names, Numbered, Plan, Prediction};
use valiter_learn::{Algorithm, Continuous, Dqn, Family, Learner, PolicyGradient, Settings};
use valiter_mdp::{Mdp, Policy, Simulator};

use super::evaluation::{Evaluator, Rollouts};
use super::grading::RulesGrader;
use super::grading::{self, Grader, exact_options};
use super::{Agent, Attachments, Config, Problem, attachments, playing};
use crate::{Error, Result};

/// What a run is made of.
pub struct Components {
    pub spec: Spec,
    pub learner: Box<dyn Learner>,
    /// None if evaluations are off.
    pub evaluator: Option<Box<dyn Evaluator>>,
    /// Whether the run returns its best policy by evaluation, and not its last.
    pub keeps_best: bool,
}

type Started = (Spec, Box<dyn Learner>);

pub fn build(config: &Config, problem: &Problem, attachments: &Attachments) -> Result<Components> {
    let &Config { algorithm, ref settings, .. } = config;
    let (spec, mut learner) = match algorithm.family() {
        Family::Prediction | Family::Control => match problem {
            Problem::Model { name, mdp, .. } => on_model(algorithm, settings, name, mdp),
            _ => on_environment(algorithm, settings, problem),
        },
        Family::Dqn => neural(settings, problem, |copies| Dqn::new(copies, settings)),
        Family::PolicyGradient => {
            neural(settings, problem, |copies| PolicyGradient::new(algorithm, copies, settings))
        }
        Family::Continuous => {
            neural(settings, problem, |copies| Continuous::new(algorithm, copies, settings))
        }
    }?;
    if let Some(agent) = attachments.agent()? {
        attachments::start_from(agent, &spec, &mut *learner)
            .map_err(|error| error.within(&format!("cannot start from {}", settings.init)))?;
    }
    let held_out = attachments.eval_env.as_ref();
    let misfit = |error: Error| if held_out.is_some() { error.within("eval_env") } else { error };
    let evaluator: Option<Box<dyn Evaluator>> = match held_out.unwrap_or(problem) {
        _ if settings.eval_every == 0 => None,
        Problem::Model { mdp, .. } if settings.grade => {
            if held_out.is_some() {
                let agent = Agent::new(algorithm.name(), spec.clone(), learner.policy());
                grading::check_fit(&agent, mdp).map_err(misfit)?;
            }
            Some(Box::new(Grader::new(mdp.clone(), settings)))
        }
        Problem::Rules(own) if settings.grade && own.rules.sizes_to_solve().is_ok() => {
            playing::check_fit(&spec, &own.simulator()?.spec).map_err(misfit)?;
            Some(Box::new(RulesGrader::new(&own.rules, settings)))
        }
        evaluated => {
            let environments = evaluated.open_to_play(settings).map_err(misfit)?;
            playing::check_fit(&spec, environments.spec()).map_err(misfit)?;
            let has_infos = matches!(evaluated, Problem::Foreign(_));
            Some(Box::new(Rollouts::new(environments, settings, has_infos)))
        }
    };
    Ok(Components { spec, learner, evaluator, keeps_best: !algorithm.is_classical() })
}

fn neural<L: Learner + 'static>(
    settings: &Settings,
    problem: &Problem,
    start: impl FnOnce(Environments) -> valiter_learn::Result<L>,
) -> Result<Started> {
    let environments = match problem.copies() {
        // REINFORCE takes one copy.
        Some(_) if settings.n_envs == 0 => Environments::Single(vec![problem.open_one(settings)?]),
        _ => problem.open_copies(settings, settings.n_envs.max(1))?,
    };
    let spec = environments.spec().clone().stacking(settings.frame_stack);
    Ok((spec, Box::new(start(environments)?)))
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
        Problem::BuiltIn(listing) => plan.start_continuous((listing.make)()),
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
