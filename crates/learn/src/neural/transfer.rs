//! Starting from a stored policy.

use toml::{Table, Value};
use valiter_nn::{Network, Shape};

use super::policy::Description;
use super::{Encoder, NeuralPolicy, Reading, RewardScale, load_network};
use crate::{Error, Result, Stored};

/// The settings under which a learner has the networks and the inputs of the `stored` policy.
pub fn settings_of(stored: &Stored) -> Result<Table> {
    let Description { actor, values, .. } = stored.describe()?;
    let is_normalized = values.as_ref().map(|&(.., unit)| unit != 1.0);
    let (critic, reading) = values.map(|(shape, reading, _)| (shape, reading)).unzip();
    let shape = actor.or(critic.clone()).ok_or_else(|| Error::Input("it has no network".into()))?;
    let list = |sizes: &[usize]| Value::from(Vec::from_iter(sizes.iter().map(|&it| it as i64)));
    let critic = critic.map(|critic| critic.hidden).filter(|hidden| *hidden != shape.hidden);
    let is_common = critic.as_ref().is_none_or(|hidden| hidden.first() == shape.hidden.first());
    let features = usize::from(!shape.convolutions.is_empty() && is_common).min(shape.hidden.len());
    let layers = shape.convolutions.iter().map(|it| list(&[it.filters, it.kernel, it.stride]));
    let settings = [
        ("convolutions", Vec::from_iter(layers).into()),
        ("features_dim", (shape.hidden[..features].iter().sum::<usize>() as i64).into()),
        ("net_arch", list(&shape.hidden[features..])),
        ("critic_net_arch", critic.map_or("same".into(), |hidden| list(&hidden[features..]))),
        ("activation", Value::try_from(shape.activation).expect("a word")),
        ("dueling", (reading == Some(Reading::Dueling)).into()),
        ("critic", if reading == Some(Reading::Actions) { "q" } else { "v" }.into()),
        ("normalize_observations", Encoder::normalizes(stored).into()),
        // A stored policy reads images so, whatever it learned with.
        ("image_scale", "bound".into()),
    ];
    let rewards = is_normalized.map(|flag| ("normalize_rewards", flag.into()));
    Ok(settings.into_iter().chain(rewards).map(|(name, value)| (name.into(), value)).collect())
}

/// Copies the parts of a stored policy into a learner.
pub struct Transfer<'a> {
    stored: &'a Stored,
    description: Description,
}

impl<'a> Transfer<'a> {
    /// Begins with the `encoder`. The learner wants an `actor`, or else action values alone.
    pub fn new(stored: &'a Stored, actor: bool, encoder: &mut Encoder) -> Result<Self> {
        if stored.kind != NeuralPolicy::KIND {
            return Err(Error::Input("it is a classical learner's, and has no network".into()));
        }
        let description: Description = stored.describe()?;
        match (actor, description.actor.is_some()) {
            (true, false) => {
                Err(Error::Input("it has no actor, so only dqn can go on with it".into()))
            }
            (false, true) => {
                Err(Error::Input("it has an actor, which dqn cannot go on with".into()))
            }
            _ => encoder.start_from(stored).map(|()| Self { stored, description }),
        }
    }

    pub fn actor(&self, network: &mut Network) -> Result<()> {
        self.description.actor.iter().try_for_each(|shape| self.load("actor", shape, network))
    }

    /// Leaves the `network` as it is if the policy has no values, or a critic of the other kind.
    pub fn values(&self, network: &mut Network, scale: &mut RewardScale) -> Result<()> {
        let Some((shape, _, unit)) = &self.description.values else { return Ok(()) };
        if self.description.actor.is_some() && shape.outputs != network.shape().outputs {
            return Ok(());
        }
        self.load("values", shape, network)?;
        scale.start_at(*unit);
        let (factor, last) = ((unit / scale.unit()) as f32, shape.last());
        for place in Vec::from_iter(network.weight_places(last).chain(network.bias_places(last))) {
            network.parameters_mut()[place] *= factor;
        }
        Ok(())
    }

    fn load(&self, name: &str, shape: &Shape, network: &mut Network) -> Result<()> {
        let ours = network.shape().clone();
        let words = |shape: &Shape| {
            let layers = shape.convolutions.iter().map(|it| [it.filters, it.kernel, it.stride]);
            let image = if shape.input.image().is_some() { "an image" } else { "numbers" };
            [
                format!("takes {image}"),
                format!("has the convolutions {:?}", Vec::from_iter(layers)),
                format!("has the hidden layers {:?}", shape.hidden),
                format!("has the activation {:?}", shape.activation).to_lowercase(),
                format!("has {} outputs", shape.outputs),
            ]
        };
        let mut pairs = words(shape).into_iter().zip(words(&ours));
        if let Some((theirs, ours)) = pairs.find(|(theirs, ours)| theirs != ours) {
            return Err(Error::Input(format!(
                "its network '{name}' {theirs}, but this run's {ours}; leave out the settings that \
                 shape the networks"
            )));
        }
        load_network(self.stored, name, network)
    }
}
