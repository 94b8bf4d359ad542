//! From an algorithm's name to its learner, and to the judge of its policies.

use valiter_env::Spec;
use valiter_learn::{Algorithm, Dqn, Learner, PolicyGradient};

use super::judge::{Judge, Rollouts};
use super::{Config, Problem};
use crate::Result;

/// What a run is made of.
pub struct Parts {
    pub spec: Spec,
    pub learner: Box<dyn Learner>,
    /// None if evaluations are off.
    pub judge: Option<Box<dyn Judge>>,
    /// Whether the run returns its best policy by evaluation, and not its last.
    pub keeps_best: bool,
}

pub fn build(config: &Config, problem: &Problem) -> Result<Parts> {
    let Config { algorithm, settings, .. } = config;
    let environments = problem.open(settings, settings.n_envs.max(1))?;
    let spec = environments[0].spec().clone();
    let learner: Box<dyn Learner> = match algorithm {
        Algorithm::Dqn => Box::new(Dqn::new(environments, settings)?),
        Algorithm::Reinforce | Algorithm::ActorCritic | Algorithm::A2c | Algorithm::Ppo => {
            Box::new(PolicyGradient::new(*algorithm, environments, settings)?)
        }
        other => {
            return Err(crate::Error::Input(format!("{} cannot be trained yet", other.name())));
        }
    };
    let judge: Option<Box<dyn Judge>> = match settings.eval_every {
        0 => None,
        _ => Some(Box::new(Rollouts::new(problem.open_one(settings)?, settings))),
    };
    Ok(Parts { spec, learner, judge, keeps_best: true })
}
