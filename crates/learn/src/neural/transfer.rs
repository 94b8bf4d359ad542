//! Starting from a stored policy.

use toml::{Table, Value};
use valiter_nn::{Network, Shape};

use super::policy::Description;
use super::{Encoder, NeuralPolicy, RewardScale, ValueOutputs, load_network};
use crate::continuous::SquashedPolicy;
use crate::{Error, Result, Stored};

/// The settings under which a learner has the networks and the inputs of the `stored` policy.
pub fn settings_of(stored: &Stored) -> Result<Table> {
    let Description { actor, values, .. } = stored.describe()?;
    let critic = values.as_ref().map(|(shape, _, unit)| (shape, *unit));
    let shape = actor.as_ref().or(critic.map(|critic| critic.0));
    let mut settings = network_settings(
        stored,
        shape.ok_or_else(|| Error::Input("it has no network".into()))?,
        critic,
    );
    let reading = values.map(|(_, reading, _)| reading);
    settings.insert("dueling".into(), (reading == Some(ValueOutputs::Dueling)).into());
    settings.insert(
        "critic".into(),
        if reading == Some(ValueOutputs::Actions) { "q" } else { "v" }.into(),
    );
    Ok(settings)
}

/// Those that follow from its first network's `shape`, and from its `critic` with that one's unit.
pub fn network_settings(stored: &Stored, shape: &Shape, critic: Option<(&Shape, f64)>) -> Table {
    let list = |sizes: &[usize]| Value::from(Vec::from_iter(sizes.iter().map(|&it| it as i64)));
    let widths = critic.map(|(critic, _)| &critic.hidden).filter(|hidden| **hidden != shape.hidden);
    let is_common = widths.is_none_or(|hidden| hidden.first() == shape.hidden.first());
    let features = usize::from(!shape.convolutions.is_empty() && is_common).min(shape.hidden.len());
    let layers = shape.convolutions.iter().map(|it| list(&[it.filters, it.kernel, it.stride]));
    let settings = [
        ("convolutions", Vec::from_iter(layers).into()),
        ("features_dim", (shape.hidden[..features].iter().sum::<usize>() as i64).into()),
        ("net_arch", list(&shape.hidden[features..])),
        ("critic_net_arch", widths.map_or("same".into(), |hidden| list(&hidden[features..]))),
        ("activation", Value::try_from(shape.activation).expect("a word")),
        ("layer_norm", critic.is_some_and(|(critic, _)| critic.layer_norm).into()),
        ("normalize_observations", Encoder::normalizes(stored).into()),
        // A stored policy reads images so, whatever it learned with.
        ("image_scale", "bound".into()),
    ];
    let rewards = critic.map(|(_, unit)| ("normalize_rewards", (unit != 1.0).into()));
    settings.into_iter().chain(rewards).map(|(name, value)| (name.into(), value)).collect()
}

/// Copies the parts of a stored policy into a learner.
pub struct Transfer<'a> {
    stored: &'a Stored,
    description: Description,
}

impl<'a> Transfer<'a> {
    /// Begins with the `encoder`. The learner wants an `actor`, or else action values alone.
    pub fn new(stored: &'a Stored, actor: bool, encoder: &mut Encoder) -> Result<Self> {
        let refuse = |cause: &str| Err(Error::Input(cause.into()));
        match stored.kind.as_str() {
            NeuralPolicy::KIND => {}
            SquashedPolicy::KIND => {
                return refuse("only sac and td3 can go on with their policies");
            }
            _ => return refuse("it is a classical learner's, and has no network"),
        }
        let description: Description = stored.describe()?;
        match (actor, description.actor.is_some()) {
            (true, false) => refuse("it has no actor, so only dqn can go on with it"),
            (false, true) => refuse("it has an actor, which dqn cannot go on with"),
            _ => encoder.start_from(stored).map(|()| Self { stored, description }),
        }
    }

    pub fn actor(&self, network: &mut Network) -> Result<()> {
        let mut shapes = self.description.actor.iter();
        shapes.try_for_each(|shape| load_matching(self.stored, ("actor", shape), network))
    }

    /// Leaves the `network` as it is if the policy has no values, or a critic of the other kind.
    pub fn values(&self, network: &mut Network, scale: &mut RewardScale) -> Result<()> {
        let Some((shape, _, unit)) = &self.description.values else { return Ok(()) };
        if self.description.actor.is_some() && shape.outputs != network.shape().outputs {
            return Ok(());
        }
        scale.start_at(*unit);
        load_values(self.stored, ("values", shape), unit / scale.unit(), network)
    }
}

/// As [`load_matching`], and with the outputs multiplied by `factor`.
pub fn load_values(
    stored: &Stored,
    theirs: (&str, &Shape),
    factor: f64,
    network: &mut Network,
) -> Result<()> {
    load_matching(stored, theirs, network)?;
    let last = network.shape().last();
    for place in network.weight_places(last).chain(network.bias_places(last)) {
        network.parameters_mut()[place] *= factor as f32;
    }
    Ok(())
}

/// Gives `network` the parameters of the stored one of this `name` and `shape`, or says how they differ.
pub fn load_matching(
    stored: &Stored,
    (name, shape): (&str, &Shape),
    network: &mut Network,
) -> Result<()> {
    let words = |shape: &Shape| {
        let layers = shape.convolutions.iter().map(|it| [it.filters, it.kernel, it.stride]);
        let image = if shape.input.image().is_some() { "an image" } else { "numbers" };
        [
            format!("takes {image}"),
            format!("has the convolutions {:?}", Vec::from_iter(layers)),
            format!("has the hidden layers {:?}", shape.hidden),
            format!("has the activation {:?}", shape.activation).to_lowercase(),
            format!("has layer_norm = {}", shape.layer_norm),
            format!("has {} outputs", shape.outputs),
        ]
    };
    let mut pairs = words(shape).into_iter().zip(words(network.shape()));
    if let Some((theirs, ours)) = pairs.find(|(theirs, ours)| theirs != ours) {
        return Err(Error::Input(format!(
            "its network '{name}' {theirs}, but this run's {ours}; leave out the settings that \
             shape the networks"
        )));
    }
    load_network(stored, name, network)
}
