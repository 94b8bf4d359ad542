//! From settings to a learner. Every choice is made here, so that its loop is generic and has none.

use valiter_env::{Environment, Episodes, Spec, Stream};

use super::credit::{CreditSpan, Visits};
use super::divergence::DivergenceCheck;
use super::double::Double;
use super::features::with_encoder;
use super::learner::{Bootstrap, Classical, NextAction};
use super::network::Neural;
use super::traces::Traces;
use super::window::Window;
use super::{Approximator, FeatureMap, Features, Linear, Prediction, Representation, Table, Trace};
use crate::{Algorithm, Error, Learner, Result, Settings};

/// Without a time limit, Monte Carlo gives up on an episode at this many steps or bytes.
const LONGEST_EPISODE: (usize, usize) = (1_000_000, 256 << 20);

/// With one, it goes on for this many times as long.
const LIMITED_EPISODE: u64 = 32;
const SHORT_RUN: u64 = 2000;

/// A classical learner that has passed its checks and lacks only its environment.
pub struct Plan {
    settings: Settings,
    spec: Spec,
    ahead: Bootstrap,
    monte_carlo: bool,
    prediction: Option<Prediction>,
    representation: Representation,
    columns: usize,
}

impl Plan {
    /// Checks `settings` against each other and the environment. `prediction` is the task of `mc`,
    /// `td` and `fit`.
    pub fn new(
        algorithm: Algorithm,
        settings: &Settings,
        spec: &Spec,
        prediction: Option<Prediction>,
    ) -> Result<Self> {
        let actions = super::action_count(spec)?;
        let (ahead, columns) = match algorithm {
            _ if prediction.is_some() => (Bootstrap::State, 1),
            Algorithm::Sarsa => (Bootstrap::Taken, actions),
            Algorithm::ExpectedSarsa | Algorithm::McControl => (Bootstrap::Mean, actions),
            Algorithm::QLearning => (Bootstrap::Best, actions),
            _ => return Err(Error::Input(format!("{} is no control method", algorithm.name()))),
        };
        let representation = Representation::new(settings, spec, columns)?;
        let monte_carlo = matches!(algorithm, Algorithm::Mc | Algorithm::McControl);
        let (settings, spec) = (settings.clone(), spec.clone());
        let plan = Self { settings, spec, ahead, monte_carlo, prediction, representation, columns };
        plan.conflict().map_or(Ok(plan), |conflict| Err(Error::Input(conflict)))
    }

    fn conflict(&self) -> Option<String> {
        let Settings { n_steps, trace_decay, sample_average, first_visit, .. } = self.settings;
        let (tabular, given) = (self.is_tabular(), self.settings.initial_weights.len());
        Some(match &self.representation {
            _ if trace_decay > 0.0 && n_steps > 1 => "give n_steps or trace_decay, not both".into(),
            _ if trace_decay > 0.0 && sample_average => {
                "trace_decay needs a learning_rate, not sample_average".into()
            }
            _ if first_visit && !tabular => "first_visit needs a table".into(),
            _ if sample_average && !self.is_one_hot() => {
                "sample_average needs a table or state aggregation".into()
            }
            Representation::Linear(features) if given > 0 && given != features.count() => {
                format!("initial_weights has {given} numbers for {} features", features.count())
            }
            Representation::Linear(Features::Matrix(_))
                if self.settings.initial_value != 0.0 && !self.is_one_hot() =>
            {
                "with a matrix of features, give initial_weights in place of initial_value".into()
            }
            Representation::Table | Representation::Network if given > 0 => {
                "initial_weights needs features; give initial_value".into()
            }
            _ => return None,
        })
    }

    fn is_tabular(&self) -> bool {
        matches!(self.representation, Representation::Table)
    }

    /// Whether each estimate is a single weight.
    fn is_one_hot(&self) -> bool {
        self.settings.features.is_one_hot() && self.settings.net_arch.is_empty()
    }

    /// The learner, for any environment.
    pub fn start(self, environment: Box<dyn Environment>) -> Result<Box<dyn Learner>> {
        match self.representation.clone() {
            Representation::Table => self.start_table(environment),
            Representation::Linear(features) => {
                with_encoder!(features, |encoder| self.start_linear(environment, encoder))
            }
            Representation::Network => {
                let (mut random, row) = (Stream::Weights.of(self.settings.seed), self.first_row());
                self.with(environment, |plan| {
                    Neural::new(&plan.settings, &plan.spec.observations, row, &mut random)
                })
            }
        }
    }

    /// The same with the environment compiled into the loop, where the estimates are a table.
    pub fn start_finite(self, environment: impl Environment + 'static) -> Result<Box<dyn Learner>> {
        if self.is_tabular() {
            self.start_table(environment)
        } else {
            self.start(Box::new(environment))
        }
    }

    /// The same with the environment compiled into the loop, where the features are tiles.
    pub fn start_continuous(
        self,
        environment: impl Environment + 'static,
    ) -> Result<Box<dyn Learner>> {
        match self.representation.clone() {
            Representation::Linear(Features::Tiles(tiles)) => self.start_linear(environment, tiles),
            _ => self.start(Box::new(environment)),
        }
    }

    /// The length of a row of estimates, and their first value as a reward.
    fn first_row(&self) -> (usize, f64) {
        (self.columns, self.signed(self.settings.initial_value))
    }

    fn signed(&self, value: f64) -> f64 {
        if self.spec.costs { 0.0 - value } else { value }
    }

    fn start_table(self, environment: impl Environment + 'static) -> Result<Box<dyn Learner>> {
        let table = if self.prediction.is_some() { Table::of_states } else { Table::of_pairs };
        let states = self.spec.observations.count().expect("a table's states were counted");
        self.with(environment, |plan| Ok(table(&plan.spec, states, plan.first_row().1)))
    }

    fn start_linear<F: FeatureMap + 'static>(
        self,
        environment: impl Environment + 'static,
        encoder: F,
    ) -> Result<Box<dyn Learner>> {
        self.with(environment, |plan| {
            let initial = |feature: usize| match plan.settings.initial_weights.get(feature) {
                Some(&weight) => plan.signed(weight),
                None => plan.first_row().1 * encoder.share_of_constant(feature),
            };
            Ok(Linear::new(encoder.clone(), plan.columns, initial))
        })
    }

    fn with<V: Approximator + 'static>(
        self,
        environment: impl Environment + 'static,
        mut make: impl FnMut(&Self) -> Result<V>,
    ) -> Result<Box<dyn Learner>> {
        let values = make(&self)?;
        if !self.settings.double {
            return self.assemble(environment, values);
        }
        let coin = Stream::Sampling.of(self.settings.seed);
        let values = Double::new([values, make(&self)?], self.columns, coin);
        self.assemble(environment, values)
    }

    fn assemble<V: Approximator + 'static>(
        self,
        environment: impl Environment + 'static,
        values: V,
    ) -> Result<Box<dyn Learner>> {
        let settings = &self.settings;
        let random = Stream::Environment(0).of(settings.seed);
        let episodes = Episodes::new(environment, random, settings.limit())?;
        let (weights, width) = (values.weight_count(), self.spec.observations.width());
        let longest = LONGEST_EPISODE.0.min(LONGEST_EPISODE.1 / Window::bytes_each(width)) as u64;
        let room = episodes.limit().unwrap_or(longest).min(longest).min(settings.steps) as usize;
        let reach = if self.monte_carlo || settings.n_steps > 1 {
            let n = if self.monte_carlo { usize::MAX } else { settings.n_steps };
            CreditSpan::Window(Window::new(n, settings.gamma, width, room))
        } else if settings.trace_decay > 0.0 {
            let binary = self.is_tabular() || settings.features.is("tiles");
            let replacing =
                settings.trace == Trace::Replacing || settings.trace == Trace::Auto && binary;
            CreditSpan::Traces(Traces::new(
                weights,
                settings.gamma * settings.trace_decay,
                replacing,
            ))
        } else {
            CreditSpan::OneStep
        };
        // An episode as long as the whole run teaches nothing, though a very short run may have one.
        let most = if episodes.limit().is_some() { LIMITED_EPISODE * longest } else { longest };
        let most = most.min(settings.steps.max(SHORT_RUN));
        let initial = settings.initial_weights.iter().chain([&settings.initial_value]);
        let mut learner = Classical {
            visits: Visits {
                weights: vec![0.0; if settings.sample_average { weights } else { 0 }],
                times: vec![0; if settings.first_visit { weights } else { 0 }],
            },
            longest: self.monte_carlo.then_some(most),
            rate_scale: match &self.representation {
                Representation::Linear(Features::Tiles(grids)) => (grids.tilings() as f64).recip(),
                Representation::Linear(Features::Fourier(basis)) => basis.largest_square().recip(),
                _ => 1.0,
            },
            random: Stream::Exploration.of(settings.seed),
            watch: DivergenceCheck::new(
                initial.fold(0.0, |largest, value| value.abs().max(largest)),
            ),
            sites: [values.site(), values.site()],
            choice: NextAction::default(),
            steps: 0,
            ahead: self.ahead,
            prediction: self.prediction,
            recent: settings.recent(),
            settings: self.settings,
            episodes,
            values,
            reach,
        };
        learner.begin()?;
        Ok(Box::new(learner))
    }
}
