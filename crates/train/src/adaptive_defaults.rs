//! The defaults that depend on other settings or on the problem's sizes, and so cannot be data. None
//! depends on a name.

mod deep;

use toml::{Table, Value};
use valiter_env::Space;
use valiter_learn::classical::Listed;
use valiter_learn::settings::Criterion;
use valiter_learn::{Algorithm, Settings};
use valiter_mdp::{Mdp, Policy, Simulator};

use super::{Config, Problem, Simulated, learners};
use crate::{Error, Result};

/// How many grades a run may have. Each count divides the 100 rows of its log.
const GRADES: [u64; 5] = [20, 10, 5, 4, 2];
/// Grading may take a quarter as long as the learning, which is a fifth of the run...
const GRADING_SHARE: f64 = 0.25;
/// ...and in any case this many nanoseconds, so that a short run still gets its last grade.
const UNNOTICED: f64 = 2e7;
/// The most nanoseconds that one grade of rules may take unasked.
const LONGEST_GRADE: f64 = 1e9;

/// Completes `config`, whose settings stand as the user has `given` them, for a run that learns on one
/// problem and is evaluated on another, or on the same.
pub fn adapt(
    config: &mut Config,
    [problem, evaluated]: [&Problem; 2],
    given: &Table,
) -> Result<()> {
    let mut defaults = Defaults { config, given };
    let classical = defaults.config.algorithm.is_classical();
    let has_rate = given.contains_key("learning_rate");
    if classical && !has_rate {
        defaults.step_size()?;
    }
    if defaults.config.settings.share_features_extractor
        || has_rate && defaults.config.algorithm == Algorithm::A2c
    {
        defaults.suggest("critic_rate", 1.0)?;
    }
    if defaults.config.settings.features.is("tiles") && !matches!(problem, Problem::Model { .. }) {
        defaults.tiles(problem)?;
    } else if !defaults.config.settings.convolutions.is_empty() {
        // Random biases would drown the few pixels that differ between two images.
        defaults.suggest("ortho_init", true)?;
        if !problem.is_atari() {
            defaults.suggest("image_scale", "seen")?;
        }
    }
    if given.contains_key("eval_every") || given.contains_key("eval_episodes") {
        defaults.suggest("eval_budget", 0.0)?;
    }
    if let Some(episodes) = given.get("eval_episodes") {
        defaults.suggest("final_episodes", episodes.clone())?;
    }
    if let Problem::Model { name, mdp, .. } = problem {
        if classical {
            let steps = (2000 * mdp.pair_count() as i64).clamp(10_000_000, 1_000_000_000);
            if !defaults.is_neural() {
                defaults.suggest("steps", steps)?;
            }
            defaults.read_policies(mdp)?;
        } else {
            defaults.finite(mdp.pair_count())?;
        }
        defaults.time_limit(name, mdp)?;
    }
    if let Problem::Rules(own) = problem {
        defaults.simulation(own)?;
    }
    if has_rate {
        // A number alone is a constant, as in the books and in Stable-Baselines3.
        defaults.suggest("learning_rate_schedule", "constant")?;
        defaults.suggest("desired_kl", 0.0)?;
    }
    match evaluated {
        Problem::Model { mdp, .. } => defaults.grades(mdp),
        Problem::Rules(own) => defaults.grades_of_rules(own),
        _ => Ok(()),
    }
}

/// Fits a deep learner to the spaces of an environment that is no model.
pub fn fit_spaces(config: &mut Config, spaces: [&Space; 2], given: &Table) -> Result<()> {
    Defaults { config, given }.spaces(spaces)
}

struct Defaults<'a> {
    config: &'a mut Config,
    given: &'a Table,
}

impl Defaults<'_> {
    fn suggest(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let is_open = self.config.takes(name) && !self.given.contains_key(name);
        if is_open { self.config.set(name, &value.into()) } else { Ok(()) }
    }

    fn is_neural(&self) -> bool {
        !(self.config.algorithm.is_classical() && self.config.settings.net_arch.is_empty())
    }

    fn step_size(&mut self) -> Result<()> {
        let Config { algorithm, settings, .. } = &*self.config;
        match &settings.features {
            _ if self.is_neural() => self.suggest("learning_rate", 0.003),
            Listed::Rows(rows) => {
                let squares = rows.iter().map(|row| row.iter().map(|x| x * x).sum::<f64>());
                let rate = settings.learning_rate / squares.fold(0.0, f64::max);
                if rate.is_finite() { self.suggest("learning_rate", rate) } else { Ok(()) }
            }
            features if matches!(algorithm, Algorithm::Mc | Algorithm::Fit) => {
                let scheduled = self.given.contains_key("learning_rate_schedule");
                self.suggest("sample_average", features.is_one_hot() && !scheduled)
            }
            _ => Ok(()),
        }
    }

    /// Few dimensions can afford fine tiles, each of which is then met less often.
    fn tiles(&mut self, problem: &Problem) -> Result<()> {
        let dimensions = problem.spaces(&self.config.settings)?.map(|(seen, _)| seen.width());
        if dimensions.is_some_and(|dimensions| dimensions <= 2) && !self.given.contains_key("tiles")
        {
            self.suggest("tiles", 16)?;
            self.suggest("steps", 3_000_000)?;
            self.suggest("learning_rate", 0.2)?;
        }
        Ok(())
    }

    /// Replaces the name of a policy's file by its contents, so that the run stands alone.
    fn read_policies(&mut self, mdp: &Mdp) -> Result<()> {
        let Settings { policy, behavior, .. } = &self.config.settings;
        let file = |listed: &Listed| match listed {
            Listed::Word(word) if !["", "uniform", "policy"].iter().any(|own| listed.is(own)) => {
                Some(word.clone())
            }
            _ => None,
        };
        for (key, file) in [("policy", file(policy)), ("behavior", file(behavior))] {
            let Some(file) = file else { continue };
            let [policy] = &super::policies(&file, mdp)?[..] else {
                return Err(Error::Input(format!("{key}: {file} must not have stages")));
            };
            self.config.set(key, &as_setting(policy, mdp))?;
        }
        Ok(())
    }

    /// Without restarts, a learner would stay for good in the first closed set of states it enters.
    /// A time limit biases nothing, as targets bootstrap through it.
    fn time_limit(&mut self, name: &str, mdp: &Mdp) -> Result<()> {
        let Config { algorithm, settings, .. } = &*self.config;
        if mdp.max_episode_steps.is_some() || self.given.contains_key("max_episode_steps") {
            return Ok(());
        }
        let traps = |policy: Policy| Simulator::can_trap(mdp, &policy);
        let exempt = match algorithm {
            // Prediction wants the far states too, and as often as its policy comes to them.
            Algorithm::Td | Algorithm::Fit => !traps(learners::behavior(settings, name, mdp)?)?,
            Algorithm::Mc => true,
            Algorithm::McControl => !Simulator::can_end(mdp),
            _ if settings.criterion == Criterion::Average => true,
            _ => settings.discount_gradient && settings.gamma < 1.0,
        };
        if exempt {
            return Ok(());
        }
        let states = mdp.states().len() as i64;
        let limit = match settings.gamma {
            // Exploring is a random walk, whose reach is the root of its length.
            1.0 if !self.is_neural() && !traps(Policy::uniform(mdp))? => states.pow(2).max(1000),
            1.0 => (10 * states).max(1000),
            gamma => far_sighted(gamma),
        };
        self.suggest("max_episode_steps", limit)
    }

    /// A step of rules costs less than a network's update, so PPO takes many and learns little from
    /// each. Its batches grow with the run, as larger ones average out more luck.
    fn simulation(&mut self, Simulated { view, .. }: &Simulated) -> Result<()> {
        if self.config.algorithm == Algorithm::Ppo {
            self.suggest("steps", 2_000_000)?;
            let rollout =
                (self.config.settings.steps / 2000).clamp(1024, 16_384).next_power_of_two() as i64;
            for (name, value) in
                [("n_envs", rollout / 128), ("batch_size", rollout / 8), ("n_epochs", 4)]
            {
                self.suggest(name, value)?;
            }
            self.suggest("learning_rate", 2e-3)?;
            self.suggest("learning_rate_schedule", "linear")?;
            self.suggest("gae_lambda", 0.9)?;
            self.suggest("ent_coef", 0.02)?;
        } else if !self.is_neural() {
            self.suggest("steps", 10_000_000)?;
        }
        let Settings { gamma, criterion, .. } = self.config.settings;
        match view.horizon {
            Some(_) if criterion == Criterion::Average => {
                Err(Error::Input("the average criterion has no horizon".into()))
            }
            Some(_) => Ok(()),
            None if gamma == 1.0 || criterion == Criterion::Average => {
                self.suggest("max_episode_steps", 1000)
            }
            None => self.suggest("max_episode_steps", far_sighted(gamma)),
        }
    }

    fn grades_of_rules(&mut self, Simulated { rules, view, .. }: &Simulated) -> Result<()> {
        let ends = rules.definition().terminated.is_some();
        let settings = &self.config.settings;
        let is_total = settings.gamma == 1.0 && view.horizon.is_none();
        let is_average = settings.criterion == Criterion::Average;
        let Ok((states, actions)) = rules.sizes() else { return self.suggest("grade", false) };
        if !settings.eval_deterministic || if is_average { ends } else { is_total && !ends } {
            return self.suggest("grade", false);
        }
        let (step, look) = if self.is_neural() { (1000.0, 500.0) } else { (150.0, 150.0) };
        let (states, actions) = (states as f64 * view.horizon.unwrap_or(1) as f64, actions as f64);
        let solving = 1e6 + states * 50.0 * actions;
        // Given `eval_every`, nothing else would keep hours of grading out of the run.
        if solving + states * look > LONGEST_GRADE {
            return self.suggest("grade", false);
        }
        self.space_grades(
            solving,
            solving + states * look,
            step * self.config.settings.steps as f64,
        )
    }

    /// Spaces the grades by rough costs in nanoseconds. The clock has no say, so runs repeat.
    fn grades(&mut self, mdp: &Mdp) -> Result<()> {
        let (neural, settings) = (self.is_neural(), &self.config.settings);
        // These learners run on through terminations, which the model's own gain does not.
        if settings.criterion == Criterion::Average && Simulator::can_end(mdp) {
            return self.suggest("grade", false);
        }
        let (step, look) = match &settings.features {
            _ if neural => (1000.0, 1000.0),
            features if features.is("table") => {
                (if mdp.outcome_count() < 10_000 { 10.0 } else { 15.0 }, 40.0)
            }
            _ => (30.0, 150.0),
        };
        let (states, outcomes) = (mdp.states().len() as f64, mdp.outcome_count() as f64);
        let pairs = mdp.pair_count() as f64;
        let solving = 1e5 + 250.0 * pairs + 15.0 * outcomes;
        // Prediction and a table's best actions take only each state's own actions.
        let is_table = !neural && settings.features.is("table");
        let is_sparse = self.config.algorithm.predicts() || is_table && settings.eval_deterministic;
        let columns = if is_sparse { pairs } else { states * mdp.actions().len() as f64 };
        let asking = states * look + 2.0 * columns;
        let each = 5e4 + asking + states * (400.0 + 40.0 * outcomes / pairs);
        self.space_grades(solving, each, 15.0 * outcomes + step * settings.steps as f64)
    }

    /// From the costs of `solving` once, of `each` grade, and of the `learning`.
    fn space_grades(&mut self, solving: f64, each: f64, learning: f64) -> Result<()> {
        let Settings { steps, grade, .. } = self.config.settings;
        if self.given.contains_key("eval_every") || !grade {
            return Ok(());
        }
        let budget = GRADING_SHARE * learning;
        if solving + each > budget.max(UNNOTICED) {
            return self.suggest("grade", false);
        }
        let affordable = |&grades: &u64| solving + grades as f64 * each <= budget;
        let grades = GRADES.into_iter().find(affordable).unwrap_or(1);
        self.suggest("eval_every", steps.div_ceil(grades) as i64)
    }
}

/// The steps beyond which a discount leaves next to nothing.
fn far_sighted(gamma: f64) -> i64 {
    ((10.0 / (1.0 - gamma)).round() as i64).clamp(100, 100_000)
}

/// `policy` in the form of the setting of that name: an action for each state (−1 where it is
/// terminal), or a row for each with the probabilities of its own actions.
pub fn as_setting(policy: &Policy, mdp: &Mdp) -> Value {
    if let Some(actions) = super::grading::only_actions(policy, mdp) {
        return actions.into();
    }
    let row = |state| policy.weights()[mdp.pairs(state)].to_vec();
    (0..mdp.states().len()).map(row).collect::<Vec<_>>().into()
}
