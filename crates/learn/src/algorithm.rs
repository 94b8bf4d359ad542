//! The algorithms by name.

macro_rules! algorithms {
    ($($variant:ident $family:ident $name:literal $description:literal,)*) => {
        /// A way to learn.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Algorithm {
            $(#[doc = $description] $variant,)*
        }

        impl Algorithm {
            /// Every algorithm, from the simplest.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that users type.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Which learner runs it.
            pub fn family(self) -> Family {
                match self { $(Self::$variant => Family::$family,)* }
            }

            /// What it does, in one line.
            pub fn description(self) -> &'static str {
                match self { $(Self::$variant => $description,)* }
            }
        }
    };
}

algorithms! {
    Fit Prediction "fit" "Supervised fit to a policy's true values, which need a model: the best that features can do",
    Mc Prediction "mc" "Monte Carlo prediction of a policy's values; first or every visit, on or off policy",
    Td Prediction "td" "Temporal-difference prediction of a policy's values; n steps, traces, on or off policy",
    McControl Control "mc-control" "On-policy Monte Carlo control",
    Sarsa Control "sarsa" "On-policy temporal-difference control; one step, n steps or traces",
    ExpectedSarsa Control "expected-sarsa" "SARSA with the mean over the next action in place of a draw",
    QLearning Control "q-learning" "Off-policy temporal-difference control, plain or double",
    Dqn Dqn "dqn" "Deep Q-learning with replay and a target network; double, dueling, n-step, prioritised",
    Reinforce PolicyGradient "reinforce" "Policy gradient from whole episodes, with or without a learned baseline",
    ActorCritic PolicyGradient "actor-critic" "One-step actor-critic with a V or a Q critic; discounted or average reward",
    A2c PolicyGradient "a2c" "Advantage actor-critic over n steps of several environments, with GAE",
    Ppo PolicyGradient "ppo" "Proximal policy optimisation with a clipped objective",
    Sac Continuous "sac" "Soft actor-critic, for continuous actions where steps are costly",
    Td3 Continuous "td3" "Twin delayed deterministic policy gradients, for continuous actions",
}

/// Algorithms that one learner runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// The [classical](crate::classical) ones that estimate a given policy's values.
    Prediction,
    /// The classical ones that look for the best policy.
    Control,
    /// [`Dqn`](crate::Dqn).
    Dqn,
    /// [`PolicyGradient`](crate::PolicyGradient).
    PolicyGradient,
    /// [`Continuous`](crate::Continuous).
    Continuous,
}

impl Algorithm {
    /// Whether it is one of [`crate::classical`]'s.
    pub fn is_classical(self) -> bool {
        matches!(self.family(), Family::Prediction | Family::Control)
    }

    /// Whether it takes only continuous actions.
    pub fn is_continuous(self) -> bool {
        self.family() == Family::Continuous
    }

    /// Whether it estimates the values of a given policy, where the others look for the best one.
    pub fn predicts(self) -> bool {
        self.family() == Family::Prediction
    }
}
