//! The policy of SAC and TD3: an actor whose outputs tanh squashes between the bounds.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use valiter_env::{Entry, Random, Space};
use valiter_nn::{Network, Pass, Shape};

use crate::neural::{Encoder, action_units, network_settings, restore_network, store_network};
use crate::{Error, LearnedPolicy, Result, Stored};

/// The range of a learned log standard deviation.
pub const LOG_STD: [f32; 2] = [-20.0, 2.0];
/// What the critics' arrays are called.
pub const CRITICS: [&str; 2] = ["critic1", "critic2"];

/// The two ends of each entry of an action.
#[derive(Clone)]
pub struct Bounds(Vec<(f32, f32)>);

impl Bounds {
    /// Those of `actions`, if all are real numbers that have them.
    pub fn of(actions: &Space) -> Option<Self> {
        let bounds = |entry| match entry {
            // An action without bounds has the same units as one between ±1.
            Entry::Real { low, high } if action_units(low, high).1 == 0.5 * (high - low) => {
                Some((low, high))
            }
            _ => None,
        };
        actions.entries().into_iter().map(bounds).collect::<Option<_>>().map(Self)
    }

    /// Turns actions within ±1, side by side, into those that the environment takes.
    pub fn to_environment(&self, actions: &mut [f32]) {
        for (entry, &(low, high)) in actions.iter_mut().zip(self.0.iter().cycle()) {
            let (centre, unit) = action_units(low, high);
            *entry = (centre + unit * *entry).max(low).min(high);
        }
    }
}

/// How a policy draws its actions.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionNoise {
    /// SAC's way: log standard deviations follow the means, and the draw is squashed.
    Learned { temperature: f64 },
    /// TD3's: noise of this standard deviation is added to the squashed action.
    Fixed(f32),
}

impl ActionNoise {
    /// Turns the standard normal noise in `action` into the action within ±1 for an actor's `outputs`.
    pub fn act(self, outputs: &[f32], action: &mut [f32]) {
        let (means, logs) = outputs.split_at(action.len());
        for (at, (entry, mean)) in action.iter_mut().zip(means).enumerate() {
            *entry = match self {
                Self::Learned { .. } => {
                    (mean + logs[at].clamp(LOG_STD[0], LOG_STD[1]).exp() * *entry).tanh()
                }
                Self::Fixed(deviation) => (mean.tanh() + deviation * *entry).clamp(-1.0, 1.0),
            };
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct SquashedDescription {
    pub actor: Shape,
    pub critic: Shape,
    /// The reward that a critic's output of 1 stands for.
    pub unit: f64,
    pub spread: ActionNoise,
}

/// An actor with its two critics.
pub struct SquashedPolicy {
    encoder: Encoder,
    /// The actor, and then the critics.
    networks: [Network; 3],
    passes: [Pass; 2],
    bounds: Bounds,
    spread: ActionNoise,
    unit: f64,
}

impl SquashedPolicy {
    pub const KIND: &str = "squashed";

    pub fn new(
        encoder: Encoder,
        networks: [Network; 3],
        bounds: Bounds,
        spread: ActionNoise,
        unit: f64,
    ) -> Self {
        let passes = [0, 1].map(|at| Pass::new(&networks[at], 1));
        Self { encoder, networks, passes, bounds, spread, unit }
    }

    pub fn restore(stored: &Stored, observations: &Space, actions: &Space) -> Result<Self> {
        let SquashedDescription { actor, critic, unit, spread } = stored.describe()?;
        let bounds = Bounds::of(actions)
            .ok_or_else(|| Error::Input("its networks do not fit its actions".into()))?;
        let encoder = Encoder::restore(stored, observations, actor.input)?.written_out();
        let (input, width) = (encoder.input(), actions.width());
        let outputs = if matches!(spread, ActionNoise::Learned { .. }) { 2 * width } else { width };
        let actor = restore_network(stored, "actor", actor, (input, outputs))?;
        let [first, second] = CRITICS.map(|name| {
            restore_network(stored, name, critic.clone(), (input.followed_by(width), 1))
        });
        Ok(Self::new(encoder, [actor, first?, second?], bounds, spread, unit))
    }

    /// The settings under which a learner has the networks of the `stored` one.
    pub fn settings_of(stored: &Stored) -> Result<toml::Table> {
        let SquashedDescription { actor, critic, unit, .. } = stored.describe()?;
        Ok(network_settings(stored, &actor, Some((&critic, unit))))
    }

    /// Turns the noise in `action` into the action within ±1.
    fn choose(&mut self, observation: &[f32], action: &mut [f32]) {
        self.encoder.encode(observation, self.passes[0].input(0));
        self.networks[0].forward(&mut self.passes[0], 1);
        self.spread.act(self.passes[0].output(0), action);
    }
}

impl LearnedPolicy for SquashedPolicy {
    fn act(
        &mut self,
        observation: &[f32],
        _: Option<&[bool]>,
        random: Option<&mut Random>,
        action: &mut [f32],
    ) {
        match random {
            Some(random) => action.fill_with(|| random.sample(StandardNormal)),
            None => action.fill(0.0),
        }
        self.choose(observation, action);
        self.bounds.to_environment(action);
    }

    fn q_values(&mut self, _: &[f32], _: &mut [f64]) -> bool {
        false
    }

    /// The lower of the critics' values for the best action.
    fn value(&mut self, observation: &[f32], _: Option<&[bool]>) -> Option<f64> {
        let mut action = vec![0.0; self.bounds.0.len()];
        self.choose(observation, &mut action);
        let input = [self.passes[0].input(0), &action[..]].concat();
        let values = self.networks[1..].iter().map(|it| it.outputs(&mut self.passes[1], &input)[0]);
        values.reduce(f32::min).map(|value| self.unit * f64::from(value))
    }

    fn store(&self) -> Stored {
        let [actor, critic] = [0, 1].map(|at| self.networks[at].shape().clone());
        let description =
            SquashedDescription { actor, critic, unit: self.unit, spread: self.spread };
        let mut tensors = self.encoder.store();
        let names = ["actor"].into_iter().chain(CRITICS);
        tensors.extend(names.zip(&self.networks).flat_map(|(name, it)| store_network(name, it)));
        Stored { kind: Self::KIND.into(), description: serde_json::json!(description), tensors }
    }
}
