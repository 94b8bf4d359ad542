//! The algorithms by name.

macro_rules! algorithms {
    ($($variant:ident $name:literal $description:literal,)*) => {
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

            /// What it does, in one line.
            pub fn description(self) -> &'static str {
                match self { $(Self::$variant => $description,)* }
            }
        }
    };
}

algorithms! {
    Fit "fit" "Supervised fit to a policy's true values, which need a model: the best that features can do",
    Mc "mc" "Monte Carlo prediction of a policy's values; first or every visit, on or off policy",
    Td "td" "Temporal-difference prediction of a policy's values; n steps, traces, on or off policy",
    McControl "mc-control" "On-policy Monte Carlo control",
    Sarsa "sarsa" "On-policy temporal-difference control; one step, n steps or traces",
    ExpectedSarsa "expected-sarsa" "SARSA with the mean over the next action in place of a draw",
    QLearning "q-learning" "Off-policy temporal-difference control, plain or double",
    Dqn "dqn" "Deep Q-learning with replay and a target network; double, dueling, n-step, prioritised",
    Reinforce "reinforce" "Policy gradient from whole episodes, with or without a learned baseline",
    ActorCritic "actor-critic" "One-step actor-critic with a V or a Q critic; discounted or average reward",
    A2c "a2c" "Advantage actor-critic over n steps of several environments, with GAE",
    Ppo "ppo" "Proximal policy optimisation with a clipped objective",
    Sac "sac" "Soft actor-critic, for continuous actions where steps are costly",
    Td3 "td3" "Twin delayed deterministic policy gradients, for continuous actions",
}

impl Algorithm {
    /// Whether it is one of [`crate::classical`]'s.
    pub fn is_classical(self) -> bool {
        use Algorithm::{ExpectedSarsa, McControl, QLearning, Sarsa};
        self.predicts() || matches!(self, McControl | Sarsa | ExpectedSarsa | QLearning)
    }

    /// Whether it takes only continuous actions.
    pub fn is_continuous(self) -> bool {
        matches!(self, Self::Sac | Self::Td3)
    }

    /// Whether it estimates the values of a given policy, where the others look for the best one.
    pub fn predicts(self) -> bool {
        matches!(self, Self::Fit | Self::Mc | Self::Td)
    }
}
