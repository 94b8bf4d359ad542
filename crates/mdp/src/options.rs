//! What to solve for, and how.

use std::str::FromStr;
use std::sync::Arc;

use crate::declaration::declare;
use crate::error::{Error, Result, did_you_mean, refuse};
use crate::{LogOptions, Policy, Reach};

declare! {
    /// The settings of [`solve`](crate::solve) and [`evaluate`](crate::evaluate). The shell's flags,
    /// their help and Python's keywords come from here.
    #[derive(Clone, Default)]
    struct Options {
        /// The discount, from 0 to 1; 1 means total reward [default: the model's]
        gamma: Option<f64> => Asking "GAMMA",
        /// discounted, total, average or finite-horizon [default: from --gamma and --horizon]
        criterion: Option<Criterion> => Asking "CRITERION",
        /// The number of decisions, if it is finite
        horizon: Option<usize> => Asking "N",
        /// Take the rewards as costs; with --reach, give the least chance
        ///
        /// The default is the model's.
        minimize: Option<bool> => Asking,
        /// Add so much to the cost or reward for each unit of another measure; may be repeated
        weights: Vec<(String, f64)> => Asking "MEASURE=W",
        /// Ask for the chance of reaching this state or DRN label; may be repeated
        reach: Option<Reach> => Asking "LABEL",
        /// The largest error to accept [default: 1e-6, or the best that rounding allows]
        ///
        /// Without it, the start value and the largest figure that each state can reach also get six
        /// digits.
        tol: Option<f64> => Asking "TOL",
        /// auto, value-iteration, in-place, policy-iteration, modified-policy-iteration, krylov or
        /// wavefront [default: auto]
        method: Method => Asking "METHOD",
        /// Give up after this many sweeps [default: 1000000]
        max_sweeps: Option<u64> => Asking "N",
        /// The most threads to use [default: one for each core]
        ///
        /// The answer does not depend on it.
        threads: Option<usize> => Asking "N",
        /// Under total reward, consider only the policies that end
        must_end: bool => Choosing,
        /// Keep a measure's expected total, or its long-run average, at most so high; may be repeated
        ///
        /// The policy may then have to randomise; see [`Solution::limits`](crate::Solution).
        limits: Vec<(String, f64)> => Choosing "MEASURE=MOST",
        /// Solve the soft Bellman equation, and give the probability of each action
        ///
        /// That is v = τ log Σ exp(q/τ), at this τ.
        temperature: Option<f64> => Choosing "T",
        /// Also print each sweep of value-iteration, in-place or policy-iteration
        ///
        /// They are kept in [`Solution::history`](crate::Solution). The default is value iteration.
        record: bool => Answering,
        /// Say in the notes which methods were tried, and why
        explain: bool => Answering,
        /// A guess at the values, one for each state.
        initial_values: Option<Vec<f64>> => NoCommand,
        /// A guess at the policy.
        initial_policy: Option<Policy> => NoCommand,
        /// Under a horizon, what each state is worth when time runs out. The default is 0; a reward of
        /// −∞, or a cost of +∞, forbids ending there.
        final_values: Option<Vec<f64>> => NoCommand,
    }
    /// The settings for a model that was counted from data.
    pub log: LogOptions,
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
}
