//! What to solve for, and how.

use std::str::FromStr;
use std::sync::Arc;

use crate::error::{Error, Result, did_you_mean, refuse};
use crate::{Labels, LogOptions, Mdp, Policy, Reach};

/// The settings of [`solve`](crate::solve) and [`evaluate`](crate::evaluate).
#[derive(Clone, Default)]
pub struct Options {
    /// The discount, from 0 to 1; 1 means total reward. The default is the model's.
    pub gamma: Option<f64>,
    /// The criterion, where `gamma` and `horizon` do not imply it.
    pub criterion: Option<Criterion>,
    /// The number of decisions, if it is finite.
    pub horizon: Option<usize>,
    /// Whether the rewards are costs. The default is the model's.
    pub minimize: Option<bool>,
    /// The largest error to accept. Without it, the aim is 1e-6, and six digits of the start value and
    /// of the largest figure that each state can reach, as far as rounding allows.
    pub tol: Option<f64>,
    /// [Measures](Mdp::measures), each with the weight at which it adds to the reward or the cost.
    pub weights: Vec<(String, f64)>,
    /// Measures, each with the most that its expected total from the start, or its long-run
    /// average, may be. The policy may then have to randomise; see [`Solution::limits`](crate::Solution).
    pub limits: Vec<(String, f64)>,
    /// Ask for the greatest chance of reaching a goal or, with `minimize`, the least.
    pub reach: Option<Reach>,
    /// Solve the soft Bellman equation, v = τ log Σ exp(q/τ), at this τ.
    pub temperature: Option<f64>,
    /// The settings for a model that was counted from data.
    pub log: LogOptions,
    /// The algorithm.
    pub method: Method,
    /// Under total reward, consider only the policies that end.
    pub must_end: bool,
    /// A guess at the values, one for each state.
    pub initial_values: Option<Vec<f64>>,
    /// A guess at the policy.
    pub initial_policy: Option<Policy>,
    /// Under a horizon, what each state is worth when time runs out. The default is 0; a reward of
    /// −∞, or a cost of +∞, forbids ending there.
    pub final_values: Option<Vec<f64>>,
    /// Keep the values and the policy after each sweep of a textbook method: by default, value
    /// iteration.
    pub record: bool,
    /// Give up after this many sweeps. The default is a million.
    pub max_sweeps: Option<u64>,
    /// The most threads to use. The answer does not depend on it.
    pub threads: Option<usize>,
    /// Hears of the progress of a long solve.
    pub watch: Option<Watch>,
}

/// Called on the solver's own thread about 20 times a second. Returning `false` stops the solver.
pub type Watch = Arc<dyn Fn(Progress) -> bool + Send + Sync>;

/// How far a solver has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The sweeps over the states so far.
    pub sweeps: u64,
    /// An estimate of the present error; infinite until there is one.
    pub error: f64,
    /// An estimate of the share of the work that is done.
    pub share: f64,
}

/// What a policy is judged by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Criterion {
    /// The expected sum of rewards, discounted by γ < 1.
    #[default]
    Discounted,
    /// The expected sum of all rewards.
    Total,
    /// The long-run reward per step.
    Average,
    /// The expected sum of a fixed number of rewards, discounted by γ ≤ 1.
    FiniteHorizon,
}

/// An algorithm for exact answers. All of them return a proven bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Chooses among the last three from the model's structure and the progress that it sees.
    #[default]
    Auto,
    /// Synchronous sweeps, as in the books.
    ValueIteration,
    /// Sweeps that use each new value at once, as in the books.
    InPlace,
    /// Evaluates each policy by factorising its equations, as in the books.
    PolicyIteration,
    /// Evaluates each policy by a few sweeps. Best where the process mixes fast.
    ModifiedPolicyIteration,
    /// Policy iteration with preconditioned Krylov evaluation. Best where it mixes slowly.
    Krylov,
    /// Settles the states outwards from a goal, then finishes as [`Method::Krylov`].
    Wavefront,
}

/// Gives an enum its names: the first is printed, and all are read.
macro_rules! named {
    ($kind:literal, $type:ty, $($variant:ident => [$name:literal $(, $alias:literal)*]),*) => {
        impl $type {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in the shell and in Python.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text.to_lowercase().replace(['_', ' '], "-").as_str() {
                    $($name $(| $alias)* => Ok(Self::$variant),)*
                    _ => refuse!(
                        "there is no {} '{text}' (the choices are {}){}",
                        $kind,
                        [$($name),*].join(", "),
                        did_you_mean(text, [$($name $(, $alias)*),*])
                    ),
                }
            }
        }
    };
}

named!("criterion", Criterion,
    Discounted => ["discounted"],
    Total => ["total"],
    Average => ["average"],
    FiniteHorizon => ["finite-horizon", "finite"]
);

named!("method", Method,
    Auto => ["auto"],
    ValueIteration => ["value-iteration", "vi", "iterative"],
    InPlace => ["in-place", "gauss-seidel", "gs"],
    PolicyIteration => ["policy-iteration", "pi", "direct"],
    ModifiedPolicyIteration => ["modified-policy-iteration", "mpi"],
    Krylov => ["krylov"],
    Wavefront => ["wavefront"]
);

impl Method {
    pub(crate) fn is_textbook(self) -> bool {
        matches!(self, Self::ValueIteration | Self::InPlace | Self::PolicyIteration)
    }
}

/// Refuses a `gamma` that cannot be a discount.
pub fn check_discount(gamma: f64) -> Result<()> {
    if !(0.0..=1.0).contains(&gamma) {
        refuse!("gamma is {gamma}; the discount must lie between 0 and 1");
    }
    Ok(())
}

impl Options {
    /// The defaults, with the discount `gamma`.
    pub fn with_gamma(gamma: f64) -> Self {
        Self { gamma: Some(gamma), ..Self::default() }
    }

    /// Checks the settings against `mdp`, and returns the criterion and the discount they mean.
    pub fn resolve(&self, mdp: &Mdp) -> Result<(Criterion, f64)> {
        let own_gamma = if self.reach.is_some() { Some(1.0) } else { mdp.gamma };
        if let (Some(_), Some(Criterion::Average)) = (mdp.horizon(), self.criterion) {
            refuse!("a model with stages has a horizon, and so no average criterion");
        }
        let terms = self.terms(self.horizon.or(mdp.horizon()), mdp.states(), own_gamma)?;
        self.check_question(mdp, terms.0).map(|()| terms)
    }

    /// Whether it asks for more than the best or the worth of the model's own reward.
    pub fn transforms_model(&self) -> bool {
        let has_measures = !self.weights.is_empty() || !self.limits.is_empty();
        has_measures || self.reach.is_some() || self.temperature.is_some()
    }

    /// As [`Options::resolve`], for any model with these `states` and its own `gamma`.
    pub fn resolve_for(&self, states: &Labels, gamma: Option<f64>) -> Result<(Criterion, f64)> {
        if self.transforms_model() {
            refuse!("weights, limits, reach and a temperature need the model's matrix");
        }
        self.log.apply(false).and_then(|_| self.terms(self.horizon, states, gamma))
    }

    fn terms(
        &self,
        horizon: Option<usize>,
        states: &Labels,
        gamma: Option<f64>,
    ) -> Result<(Criterion, f64)> {
        let (criterion, gamma) = self.criterion_for(horizon, gamma)?;
        if let Some(tol) = self.tol.filter(|tol| !(tol.is_finite() && *tol > 0.0)) {
            refuse!("tol is {tol}; it must be a positive number");
        }
        let counts = [
            ("threads", self.threads),
            ("horizon", self.horizon),
            ("max_sweeps", self.max_sweeps.map(|most| most.min(1) as usize)),
        ];
        if let Some((name, _)) = counts.into_iter().find(|(_, count)| *count == Some(0)) {
            refuse!("{name} is 0; it must be at least 1");
        }
        if self.must_end && criterion != Criterion::Total {
            refuse!("must_end applies only to total reward (gamma 1, no horizon)");
        }
        if self.final_values.is_some() && criterion != Criterion::FiniteHorizon {
            refuse!("final_values apply only under a horizon");
        }
        let sums = matches!(criterion, Criterion::Discounted | Criterion::Total);
        if self.record && !((self.method.is_textbook() || self.method == Method::Auto) && sums) {
            refuse!(
                "sweeps are recorded for discounted or total reward, with the method \
                 value-iteration, in-place or policy-iteration"
            );
        }
        if self.method == Method::InPlace && criterion == Criterion::Average {
            refuse!("in-place sweeps do not converge for average reward; use value-iteration");
        }
        let (labels, states) = (states, states.len());
        for (name, values) in [("initial", &self.initial_values), ("final", &self.final_values)] {
            if let Some(values) = values.as_ref().filter(|values| values.len() != states) {
                refuse!("there are {} {name} values for {states} states", values.len());
            }
        }
        if let Some(state) = self.final_values.iter().flatten().position(|v| v.is_nan()) {
            refuse!("the final value of state '{}' is not a number", labels.get(state));
        }
        Ok((criterion, gamma))
    }

    fn criterion_for(
        &self,
        horizon: Option<usize>,
        own_gamma: Option<f64>,
    ) -> Result<(Criterion, f64)> {
        use Criterion::{Average, Discounted, FiniteHorizon, Total};
        let gamma = self.gamma.or(own_gamma);
        gamma.map_or(Ok(()), check_discount)?;
        match (self.criterion, horizon, gamma) {
            (Some(Average), Some(_), _) => refuse!("the average criterion has no horizon"),
            (Some(whole @ (Total | Average)), ..) if self.gamma.is_some_and(|g| g < 1.0) => {
                refuse!("the {} criterion has no discount; leave gamma out", whole.name())
            }
            (Some(Total), Some(_), _) => Ok((FiniteHorizon, 1.0)),
            (_, Some(_), _) => Ok((FiniteHorizon, gamma.unwrap_or(1.0))),
            (Some(FiniteHorizon), None, _) => refuse!("give the horizon: the number of decisions"),
            (Some(whole @ (Total | Average)), ..) => Ok((whole, 1.0)),
            (Some(Discounted), _, Some(1.0)) => refuse!("the discounted criterion needs gamma < 1"),
            (_, _, Some(1.0)) => Ok((Total, 1.0)),
            (_, _, Some(gamma)) => Ok((Discounted, gamma)),
            (_, _, None) => refuse!(
                "the model has no discount, so give one, as --gamma 0.95 (1 means total reward); or give a horizon, or the average criterion"
            ),
        }
    }
}
