//! The one loop of the classical learners (Sutton and Barto, 2018, chapters 5 to 7, 9, 10 and 12).
//!
//! Each step moves estimates towards R + γ × what lies [`Bootstrap`]. The algorithms differ only in that,
//! and in how far back the step's credit [`CreditSpan`]es.

use std::sync::atomic::{AtomicBool, Ordering};

use valiter_env::{Action, Archive, Environment, Episodes, Random, Recent, Space, Status, Tally};
use valiter_parallel::vectorized;

use super::credit::{Backup, CreditSpan, Visits};
use super::divergence::DivergenceCheck;
use super::learned::Evaluated;
use super::row::larger;
use super::window::PendingStep;
use super::{Approximator, Prediction, Tuning, storage};
use crate::{Error, Figures, LearnedPolicy, Learner, Result, Settings, Stored, rules};

/// The estimate of what follows a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bootstrap {
    /// v(S'): TD.
    State,
    /// q(S', A') for the action that is then really taken: SARSA.
    Taken,
    /// Σ π(a|S') q(S', a): expected SARSA.
    Mean,
    /// max q(S', ·): Q-learning.
    Best,
}

/// The action that has been chosen and not yet taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct NextAction {
    action: usize,
    /// The column whose estimate it will teach.
    column: usize,
    /// Its probability under the policy that is evaluated, over that under the one that acts.
    ratio: f64,
}

/// The step size and ε, which change only between blocks of steps.
#[derive(Clone, Copy)]
struct Rates {
    rate: f64,
    epsilon: f64,
}

/// A classical learner with estimates `V` at work on an environment `E`.
pub struct Classical<E, V: Approximator> {
    pub(super) settings: Settings,
    pub(super) episodes: Episodes<E>,
    pub(super) recent: Recent,
    pub(super) values: V,
    pub(super) ahead: Bootstrap,
    pub(super) reach: CreditSpan,
    pub(super) visits: Visits,
    pub(super) prediction: Option<Prediction>,
    /// Monte Carlo's longest episode.
    pub(super) longest: Option<u64>,
    /// What the step size is multiplied by, for features whose vectors are long.
    pub(super) rate_scale: f64,
    pub(super) random: Random,
    pub(super) watch: DivergenceCheck,
    /// The present observation and the next.
    pub(super) sites: [V::Site; 2],
    pub(super) choice: NextAction,
    pub(super) steps: u64,
}

impl<E: Environment, V: Approximator> Classical<E, V> {
    /// The steps in a block. Blocks start at multiples of it, so where a run pauses changes nothing.
    fn stride(&self) -> u64 {
        (self.settings.steps / 4096).clamp(1, 4096)
    }

    fn pace(&self) -> Rates {
        let start = self.steps - self.steps % self.stride();
        let rate = self.settings.learning_rate_at(start) * self.rate_scale;
        Rates { rate, epsilon: self.settings.epsilon_at(start) }
    }

    /// Chooses the first action of a fresh episode.
    pub(super) fn begin(&mut self) -> Result<()> {
        let mut site = self.values.site();
        self.values.locate_in(self.episodes.environment(), &mut site);
        self.choice = self.choose(&site, self.pace().epsilon, false)?.0;
        self.sites[0] = site;
        Ok(())
    }

    /// Chooses an action for the present observation, which is at `site`, and estimates it.
    #[inline(always)]
    fn choose(&mut self, site: &V::Site, epsilon: f64, plain: bool) -> Result<(NextAction, f64)> {
        let environment = self.episodes.environment();
        if !plain && let Some(prediction) = &self.prediction {
            let (action, ratio) = prediction.draw(environment, &mut self.random)?;
            return Ok((NextAction { action, column: 0, ratio }, 0.0));
        }
        let legal = self.values.legal(environment);
        let (column, value) = self.values.choose(site, legal, epsilon, &mut self.random);
        Ok((NextAction { action: self.values.action(site, column), column, ratio: 1.0 }, value))
    }

    /// Takes steps up to step `end`. `plain` promises one-step control with no count of visits, so
    /// that a call with constant arguments compiles to a loop with nothing else in it.
    #[inline(always)]
    fn run(&mut self, end: u64, pause: &AtomicBool, rule: Bootstrap, plain: bool) -> Result<()> {
        // Out of `self`, the sites can stay in registers.
        let [mut site, mut next] = std::mem::take(&mut self.sites);
        let outcome = self.run_from([&mut site, &mut next], end, pause, rule, plain);
        self.sites = [site, next];
        outcome
    }

    #[inline(always)]
    fn run_from(
        &mut self,
        [site, next]: [&mut V::Site; 2],
        end: u64,
        pause: &AtomicBool,
        rule: Bootstrap,
        plain: bool,
    ) -> Result<()> {
        let (Rates { rate, epsilon }, gamma) = (self.pace(), self.settings.gamma);
        let (mut choice, mut watch) = (self.choice, self.watch);
        while self.steps < end && !pause.load(Ordering::Relaxed) {
            let truth = if plain { None } else { self.prepare() };
            let step = self.episodes.step(Action::Index(choice.action))?;
            self.steps += 1;

            let (mut ahead, mut taken) = (0.0, None);
            if step.status != Status::Terminated {
                let environment = self.episodes.environment();
                self.values.locate_in(environment, next);
                let legal = self.values.legal(environment);
                ahead = match rule {
                    Bootstrap::State => self.values.value(next, 0),
                    Bootstrap::Best => self.values.best(next, legal),
                    Bootstrap::Mean => {
                        let (best, mean) = self.values.best_and_mean(next, legal);
                        best + epsilon * (mean - best)
                    }
                    Bootstrap::Taken => taken.insert(self.choose(next, epsilon, plain)?).1,
                };
            }
            let over = step.status.is_over();
            let (reward, ahead) = truth.map_or((step.reward, ahead), |truth| (truth, 0.0));
            watch.scale = larger(reward.abs(), watch.scale);
            watch.errors += if plain {
                let target = rules::target(reward, gamma, ahead);
                self.values.update(site, choice.column, target, rate).abs()
            } else {
                self.credit(site, choice, (reward, ahead), over, rate)?
            };

            std::mem::swap(site, next);
            if over {
                self.recent.record(&self.episodes)?;
                self.episodes.restart()?;
                self.values.locate_in(self.episodes.environment(), site);
            }
            (choice, _) = match taken {
                Some(taken) if !over => taken,
                _ => self.choose(site, epsilon, plain)?,
            };
        }
        (self.choice, self.watch) = (choice, watch);
        Ok(())
    }

    /// Notes what is needed of an observation before a step leaves it, and gives its true value if
    /// that is the target.
    #[inline(always)]
    fn prepare(&mut self) -> Option<f64> {
        let environment = self.episodes.environment();
        if let CreditSpan::Window(window) = &mut self.reach {
            window.open(environment.observation());
        }
        Some(self.prediction.as_ref()?.truth.as_ref()?[environment.state()])
    }

    /// Lets every estimate within reach learn from a step, and returns their mean absolute error.
    #[inline(always)]
    fn credit(
        &mut self,
        site: &mut V::Site,
        NextAction { column, ratio, .. }: NextAction,
        (reward, ahead): (f64, f64),
        over: bool,
        rate: f64,
    ) -> Result<f64> {
        let Self { values, visits, steps, .. } = self;
        let target = rules::target(reward, self.settings.gamma, ahead);
        match &mut self.reach {
            CreditSpan::OneStep => {
                let backup = Backup { column, target, weight: ratio };
                Ok(visits.teach(values, site, backup, rate, *steps).abs())
            }
            CreditSpan::Traces(traces) => {
                let error = target - values.value(site, column);
                traces.visit(values, site, column);
                traces.credit(values, rate * error, ratio, over);
                Ok(error.abs())
            }
            CreditSpan::Window(window) => {
                let (mut errors, mut count) = (0.0, 0.0);
                let record = PendingStep { column: column as u64, reward, ratio };
                window.close(record, self.settings.gamma * ahead, over, |observation, record| {
                    let PendingStep { column, reward: target, ratio: weight } = record;
                    values.locate(observation, site);
                    let backup = Backup { column: column as usize, target, weight };
                    errors += visits.teach(values, site, backup, rate, *steps).abs();
                    count += 1.0;
                });
                if let Some(longest) = self.longest
                    && window.waiting() as u64 >= longest
                {
                    return Err(endless(&self.episodes.environment().spec().name, Some(longest)));
                }
                Ok(if count > 1.0 { errors / count } else { errors })
            }
        }
    }

    #[inline(never)]
    fn run_block(&mut self, end: u64, pause: &AtomicBool) -> Result<()> {
        let control = self.prediction.is_none() && self.visits.weights.is_empty();
        let plain = control && matches!(self.reach, CreditSpan::OneStep);
        match self.ahead {
            rule if const { matches!(V::TUNING, Tuning::EachRule) } && plain => match rule {
                Bootstrap::Best => self.run(end, pause, Bootstrap::Best, true),
                Bootstrap::Taken => self.run(end, pause, Bootstrap::Taken, true),
                _ => self.run(end, pause, Bootstrap::Mean, true),
            },
            rule if const { matches!(V::TUNING, Tuning::EachProcessor) } && plain => vectorized(
                #[inline(always)]
                || self.run(end, pause, rule, true),
            ),
            rule => self.run(end, pause, rule, false),
        }
    }
}

/// Monte Carlo's refusal of a task that has not ended in `steps` steps, or that cannot end.
pub fn endless(name: &str, steps: Option<u64>) -> Error {
    let fact = match steps {
        Some(steps) => format!("an episode of {name} has gone on for {steps} steps"),
        None => format!("episodes of {name} never end"),
    };
    Error::Input(format!(
        "Monte Carlo learns only when an episode ends, and {fact}; give a time limit, or a \
         shorter one, with max_episode_steps"
    ))
}

impl<E: Environment, V: Approximator> Learner for Classical<E, V> {
    fn advance(&mut self, until: u64, pause: &AtomicBool) -> Result<bool> {
        let stride = self.stride();
        while self.steps < until {
            if pause.load(Ordering::Relaxed) {
                return Ok(false);
            }
            let end = self.steps - self.steps % stride + stride;
            self.run_block(end.min(until), pause)?;
            self.watch.check(stride, self.steps, self.settings.gamma)?;
            if self.steps == end {
                self.watch.settle();
            }
        }
        Ok(true)
    }

    fn steps(&self) -> u64 {
        self.steps
    }

    fn report(&mut self) -> (Tally, Figures) {
        let mut figures = Figures::new();
        if self.prediction.is_none() {
            figures.push(("epsilon", self.settings.epsilon_at(self.steps)));
        }
        if self.visits.weights.is_empty() {
            figures.push(("learning_rate", self.settings.learning_rate_at(self.steps)));
        }
        (self.episodes.take_tally(), figures)
    }

    fn recent(&mut self) -> &mut Recent {
        &mut self.recent
    }

    fn start_from(&mut self, stored: &Stored, _: &Space) -> Result<()> {
        storage::check_same_form(&self.policy().store(), stored)?;
        self.values.load(stored)?;
        // The first errors may be as large as any estimate, and that is no divergence.
        let learned = stored.tensors.iter().filter(|tensor| tensor.name == "weights");
        for tensor in learned {
            let weights = stored.numbers(&tensor.name, &tensor.shape)?;
            self.watch.scale = weights.iter().fold(self.watch.scale, |all, it| all.max(it.abs()));
        }
        self.begin()
    }

    fn policy(&self) -> Box<dyn LearnedPolicy> {
        let (spec, estimate) = (self.episodes.environment().spec(), self.values.estimate());
        let Some(prediction) = &self.prediction else {
            let epsilon = self.settings.epsilon_at(self.steps);
            return estimate.into_policy(&spec.observations, spec.actions.choices(), epsilon);
        };
        let values = estimate.into_policy(&spec.observations, 1, 0.0);
        Box::new(Evaluated { given: prediction.policy.clone(), values })
    }

    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<bool> {
        let NextAction { action, column, ratio } = &mut self.choice;
        [action, column].into_iter().for_each(|index| archive.value(index));
        archive.value(ratio);
        archive.value(&mut self.steps);
        archive.random(&mut self.random);
        archive.slice(&mut self.visits.weights);
        archive.slice(&mut self.visits.times);
        self.watch.persist(archive);
        self.values.persist(archive);
        self.reach.persist(archive);
        let kept = self.episodes.persist(archive)?;
        self.values.locate_in(self.episodes.environment(), &mut self.sites[0]);
        if !kept {
            self.reach.clear();
            self.begin()?;
        }
        Ok(kept)
    }
}
