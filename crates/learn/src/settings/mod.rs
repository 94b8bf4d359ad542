//! The one settings type, behind config files, flags and keyword arguments.
//!
//! Defaults are data. A setting applies to an algorithm if `defaults.toml` lists it for that
//! algorithm. A deep learner keeps only those of its own family, as the types in `families.rs`.

mod families;
mod values;

use toml::Table;
use valiter_env::{FrameStack, Recent};
use valiter_nn::{Activation, OptimizerKind};

use crate::classical::{Listed, Trace};
pub(crate) use families::{
    CriticSettings, DqnSettings, Exploration, GradientSettings, ReplaySettings, RewardSettings,
    RolloutLength, RunSchedule, SacSettings, Td3Settings, Variant,
};
pub use values::{
    Auto, Criterion, Critic, CriticWidths, Estimator, ImageScale, Loss, NoiseColor, PerEntry,
    Preset, Processes, RewardUnit, Schedule,
};
use values::{
    Rule, any, at_least_one, filters, fraction, info_names, layers, not_negative, number_or_auto,
    positive, read, up_to, weight_or_auto,
};

/// A setting's name and help.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// The name in a file and in Python. A flag has dashes for its underscores.
    pub name: &'static str,
    /// What it means.
    pub help: &'static str,
    /// Whether it is true or false, so that its flag needs no value.
    pub switch: bool,
    /// Its type in Rust.
    pub kind: &'static str,
}

type Names = Vec<String>;

macro_rules! settings {
    ($($(#[doc = $help:literal])+ $name:ident: $type:ty = $rule:expr,)*) => {
        /// Everything that shapes a run.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Settings {
            $($(#[doc = $help])+ pub $name: $type,)*
        }

        impl Settings {
            /// Every setting.
            pub const KEYS: &[Key] = &[$(Key {
                name: stringify!($name),
                help: concat!($($help),+).trim_ascii(),
                kind: stringify!($type),
                switch: matches!(stringify!($type).as_bytes(), b"bool" | b"Processes"),
            }),*];

            /// Sets one of the [`KEYS`](Self::KEYS) and returns the value in its plain form, or says
            /// what is wrong with it.
            pub fn set(&mut self, name: &str, value: &toml::Value) -> Result<toml::Value, String> {
                match name {
                    $(stringify!($name) => read(&mut self.$name, value, &$rule as Rule<'_, $type>),)*
                    _ => Err("is not a setting".into()),
                }
            }
        }
    };
}

settings! {
    /// Environment steps to learn from, over all copies.
    steps: u64 = at_least_one,
    /// The seed of every random stream.
    seed: u64 = any,
    /// The discount.
    gamma: f64 = fraction,
    /// The most threads to use; 0 allows one for each core. Results do not depend on it.
    threads: usize = any,
    /// The time limit of an episode, in place of the environment's own; 0 keeps that.
    max_episode_steps: u64 = any,
    /// For a model given as rules, the decisions in an episode, whose stage is then observed; 0 for
    /// no horizon.
    horizon: usize = any,
    /// Read the legal actions from a Gymnasium environment: `info["action_mask"]`, the same key of
    /// its observation, or its `action_masks()`.
    use_action_mask: bool = any,
    /// Keyword arguments for `gymnasium.make`, or for the function or class that makes the environment.
    env_kwargs: Table = any,
    /// Keys of a Dict observation to leave out.
    drop_keys: Names = any,
    /// The environment to evaluate on, in place of the one that it learns on.
    eval_env: String = any,
    /// Keyword arguments for `eval_env`. Without one, they are laid over `env_kwargs` for evaluations.
    eval_env_kwargs: Table = any,
    /// Steps between evaluations; 0 turns them off. By default there are up to 20 in a run.
    eval_every: u64 = any,
    /// Episodes in each evaluation, unless `eval_budget` calls for fewer or allows more.
    eval_episodes: u64 = at_least_one,
    /// The steps of all evaluations, as a share of `steps`. With 0, which is the default once
    /// `eval_every` or `eval_episodes` is given, those two are obeyed exactly.
    eval_budget: f64 = not_negative,
    /// Episodes in the final score; 0 takes as many as it needs and the budget allows. By default it
    /// follows a given `eval_episodes`.
    final_episodes: u64 = any,
    /// Evaluate the policy's best action, not a draw from it.
    eval_deterministic: bool = any,
    /// On a model, evaluate exactly and not by episodes. By default it does unless that would take
    /// over a fifth of the run.
    grade: bool = any,
    /// Steps between rows of metrics. By default there are 100 in a run.
    log_every: u64 = at_least_one,
    /// The last episodes that the log takes its means over. With 0, returns and lengths are over
    /// those since the last row.
    stats_window_size: usize = |&size: &usize| (size > 1 << 20).then(|| "at most 1048576".into()),
    /// Numbers in the `info` of an episode's last step, to log the means of.
    info_keys: Names = info_names,
    /// Steps between checkpoints; 0 leaves them to the clock.
    checkpoint_every: u64 = any,
    /// Write the metrics to the run's folder for TensorBoard too.
    tensorboard: bool = any,

    /// Whose defaults fill in what is not given: valiter, or sb3 for Stable-Baselines3 and RL Zoo.
    preset: Preset = any,
    /// A policy file or a run folder to start from. It decides the networks or the features.
    init: String = any,
    /// How many of the last observations the policy sees.
    frame_stack: usize = up_to(FrameStack::MOST as u64),
    /// The step size.
    learning_rate: f64 = not_negative,
    /// How the step size changes over the run: constant, or linear or cosine down to 0.
    learning_rate_schedule: Schedule = any,
    /// The share of the run over which ε falls.
    exploration_fraction: f64 = fraction,
    /// ε at the start.
    exploration_initial_eps: f64 = fraction,
    /// ε once it has fallen.
    exploration_final_eps: f64 = fraction,
    /// Steps in a target; for a2c, ppo and actor-critic, steps of each copy between updates.
    n_steps: usize = up_to(1 << 24),
    /// The widths of the dense hidden layers. With none, a network is linear, or a table. The word
    /// nature sets these and `convolutions` to the Atari network.
    net_arch: Vec<usize> = layers,
    /// The critic's widths, or the word same for those of `net_arch`.
    critic_net_arch: CriticWidths = |widths: &CriticWidths| match widths {
        CriticWidths::Own(widths) => layers(widths),
        CriticWidths::Same(_) => None,
    },
    /// The layers that read an image first, each as its filters, kernel and stride.
    convolutions: Vec<Vec<usize>> = filters,
    /// The width of the dense layer between the convolutions and `net_arch`; 0 for none, as where
    /// both of those are given.
    features_dim: usize = |&width: &usize| (width > 1 << 16).then(|| "from 0 to 65536".into()),
    /// Let actor and critic share the convolutions and the layer of `features_dim`.
    share_features_extractor: bool = any,
    /// What an image is divided by: its space's bound, or with seen each channel's largest value so
    /// far, while that is under a quarter of the bound. Images other than Atari's get seen.
    image_scale: ImageScale = any,
    /// Start from orthogonal weights, and not from PyTorch's uniform ones. With convolutions, dqn
    /// does so by default too.
    ortho_init: bool = any,
    /// The standard deviation of the first layer's first weights, where observations are one-hot; 0 draws
    /// them as for other inputs, which leaves all states nearly alike.
    embedding_std: f64 = not_negative,
    /// While learning, multiply in bf16 in convolutions and wide layers, where the processor can.
    bf16: bool = any,
    /// The function after each hidden layer: relu or tanh.
    activation: Activation = any,
    /// Normalise each dense hidden layer of a network of action values before its activation.
    layer_norm: bool = any,

    /// What values are linear in: table, tiles, aggregation or fourier; or for each state, its group's
    /// number or its row of features.
    features: Listed = any,
    /// Grids of tiles. The step size is divided by it.
    tilings: usize = up_to(1 << 10),
    /// Tiles along each dimension.
    tiles: usize = up_to(1 << 24),
    /// Groups of neighbouring states along each dimension.
    groups: usize = up_to(1 << 24),
    /// The Fourier basis's highest frequency.
    order: usize = up_to(1 << 16),
    /// A low and a high end for each dimension that features cover, in place of the environment's.
    feature_bounds: Vec<[f64; 2]> = any,
    /// What every estimate starts as.
    initial_value: f64 = |value: &f64| (!value.is_finite()).then(|| "finite".into()),
    /// What each feature's weight starts as.
    initial_weights: Vec<f64> =
        |all: &Vec<f64>| all.iter().any(|one| !one.is_finite()).then(|| "finite".into()),
    /// λ of eligibility traces; 0 turns them off.
    trace_decay: f64 = fraction,
    /// What a visit does to a trace: accumulating or replacing; auto replaces for tables and tiles.
    trace: Trace = any,
    /// Learn only from a state's first visit in each episode.
    first_visit: bool = any,
    /// Keep the mean of each estimate's targets, in place of a step size.
    sample_average: bool = any,
    /// The policy to evaluate: uniform, on a model a decision table or a run, or for each state an action or a row
    /// of probabilities.
    policy: Listed = any,
    /// The policy that acts meanwhile, given in the same ways; the word policy means that same one.
    behavior: Listed = any,

    /// Copies of the environment that step together.
    n_envs: usize = up_to(1 << 16),
    /// Step the copies of a Gymnasium environment in worker processes: so many, or if true one for
    /// each core.
    processes: Processes = any,
    /// adam, rmsprop, rmsprop-tf (TensorFlow's form) or sgd.
    optimizer: OptimizerKind = any,
    /// What adam and rmsprop add to the root that they divide by.
    optimizer_epsilon: f64 = |small: &f64| (!(1e-15..=1e3).contains(small)).then(|| "from 1e-15 to 1000".into()),
    /// The largest norm of a gradient; inf turns clipping off.
    max_grad_norm: f64 = positive,
    /// Centre and scale real-valued observations by their running statistics.
    normalize_observations: bool = any,
    /// Divide rewards by a running measure of the discounted return.
    normalize_rewards: bool = any,
    /// That measure: rms, the root mean square; or std, the standard deviation, which also keeps the
    /// results within ±10.
    reward_unit: RewardUnit = any,
    /// The root mean square that rms gives the returns. Small gaps between the values of actions stand
    /// out from the noise in a network's weights only if this is large enough.
    reward_scale: f64 = |scale: &f64| (!(1e-6..=1e6).contains(scale)).then(|| "from 1e-6 to 1e6".into()),
    /// Learn from rewards kept within ±1. Reported returns stay true.
    clip_rewards: bool = any,
    /// On Atari, end a training episode with each life. Evaluations play whole games.
    terminal_on_life_loss: bool = any,
    /// Samples in each gradient step.
    batch_size: usize = up_to(1 << 24),

    /// Transitions that the replay memory holds.
    buffer_size: usize = up_to(1 << 32),
    /// Steps of random actions before the first update.
    learning_starts: u64 = any,
    /// Steps of each copy between rounds of updates.
    train_freq: usize = up_to(1 << 24),
    /// Updates in each round; -1 makes one for each step taken.
    gradient_steps: i64 = |&count: &i64| (count < -1).then(|| "-1 or more".into()),
    /// Steps between refreshes of the target network; for sac, updates.
    target_update_interval: u64 = at_least_one,
    /// How far a refresh moves the target network towards the learning one.
    tau: f64 = fraction,
    /// Learn from a replay memory. Without it, each update uses the steps since the last round.
    replay: bool = any,
    /// Take targets from a copy of the network that stands still between refreshes.
    target_network: bool = any,
    /// What an error costs: squared, whose least is at the mean target; or huber, which is linear beyond
    /// ±1 and so discounts rare large rewards.
    loss: Loss = any,
    /// Choose the next action with one estimate and value it with the other.
    double: bool = any,
    /// Learn Q as a state's value plus each action's advantage.
    dueling: bool = any,
    /// Replay transitions with large errors more often.
    prioritized: bool = any,
    /// The power of the error in a priority.
    prioritized_alpha: f64 = fraction,
    /// The power of the importance weights at the start. It rises to 1.
    prioritized_beta: f64 = fraction,

    /// REINFORCE's weight on each step: trajectory, return-to-go or baseline.
    estimator: Estimator = any,
    /// Episodes in each update.
    n_episodes: usize = up_to(1 << 24),
    /// What the critic learns: v or q.
    critic: Critic = any,
    /// What to maximise: discounted or average reward.
    criterion: Criterion = any,
    /// The critic's step size, as a multiple of `learning_rate`.
    critic_rate: f64 = not_negative,
    /// The step size of the estimate of the average reward.
    average_reward_rate: f64 = fraction,
    /// Weigh step t of an episode by γ^t, which makes the gradient unbiased for the start value.
    discount_gradient: bool = any,
    /// λ of generalised advantage estimation.
    gae_lambda: f64 = fraction,
    /// Passes over each rollout.
    n_epochs: usize = up_to(1 << 24),
    /// How far the probability ratio may move from 1.
    clip_range: f64 = positive,
    /// How `clip_range` changes over the run: constant, or linear or cosine down to 0.
    clip_range_schedule: Schedule = any,
    /// Stop a rollout's updates once a minibatch's `approx_kl` is 1.5 times this; 0 never does.
    target_kl: f64 = not_negative,
    /// Shrink the actor's step size while a rollout's updates end with an `approx_kl` above this; 0 never
    /// does.
    desired_kl: f64 = not_negative,
    /// The weight of the entropy bonus. It is learned with auto, or from a first value with auto_0.1.
    ent_coef: Auto = weight_or_auto,
    /// The weight of the critic's loss.
    vf_coef: f64 = not_negative,
    /// Centre and scale the advantages of each batch.
    normalize_advantage: bool = any,
    /// A Gaussian policy's first log standard deviation in the action's own units, for all entries
    /// or for each. With `[]` the deviation is half the distance between the bounds.
    log_std_init: PerEntry = |logs: &PerEntry| {
        logs.numbers().iter().any(|log| !(-20.0..=20.0).contains(log)).then(|| "from -20 to 20".into())
    },
    /// Let an actor's outputs of ±1 stand for the bounds of continuous actions, and not for ±1.
    scale_actions: bool = any,

    /// The entropy that a learned `ent_coef` aims at; auto is −1 for each entry of an action.
    target_entropy: Auto = number_or_auto,
    /// The noise that explores: white, or pink, which is correlated in time.
    noise_color: NoiseColor = any,
    /// Its standard deviation, in half-widths of an action's bounds.
    noise_std: f64 = not_negative,
    /// Updates of the critics for each of the actor, and for td3 of the target networks.
    policy_delay: u64 = at_least_one,
    /// The standard deviation of the noise on the actions in the targets.
    target_policy_noise: f64 = not_negative,
    /// The largest size of that noise.
    target_noise_clip: f64 = not_negative,
}

impl Settings {
    /// The share of the run that is over after `steps` steps.
    #[inline]
    pub fn progress(&self, steps: u64) -> f64 {
        RunSchedule::from(self).progress(steps)
    }

    /// The step size after `steps` steps.
    #[inline]
    pub fn learning_rate_at(&self, steps: u64) -> f64 {
        RunSchedule::from(self).learning_rate_at(steps)
    }

    /// ε after `steps` steps.
    #[inline]
    pub fn epsilon_at(&self, steps: u64) -> f64 {
        Exploration::from(self).epsilon(self.progress(steps))
    }

    /// An empty record of the episodes that the log takes its means over.
    pub fn recent(&self) -> Recent {
        let episodes = if self.stats_window_size == 0 { 100 } else { self.stats_window_size };
        Recent::new(episodes, self.info_keys.len())
    }

    /// The time limit that replaces the environment's own.
    pub fn limit(&self) -> Option<u64> {
        (self.max_episode_steps > 0).then_some(self.max_episode_steps)
    }
}
