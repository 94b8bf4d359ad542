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
    Dqn "dqn" "Deep Q-learning with replay and a target network; double, dueling, n-step, prioritised",
    Reinforce "reinforce" "Policy gradient from whole episodes, with or without a learned baseline",
    ActorCritic "actor-critic" "One-step actor-critic with a V or a Q critic; discounted or average reward",
    A2c "a2c" "Advantage actor-critic over n steps of several environments, with GAE",
    Ppo "ppo" "Proximal policy optimisation with a clipped objective",
}
