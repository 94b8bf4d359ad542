//! The policy of a learner with networks.

use serde::{Deserialize, Serialize};
use valiter_env::{Random, Space};
use valiter_nn::{Network, Pass, Shape};

use super::{Encoder, Head, restore_network, store_network};
use crate::{Error, LearnedPolicy, Result, Stored, greedy};

/// An actor, a network of values, or both. Without an actor it is ε-greedy on its values.
pub struct NeuralPolicy {
    pub encoder: Encoder,
    pub actor: Option<Actor>,
    pub values: Option<Values>,
    pub epsilon: f64,
}

pub struct Actor {
    network: Network,
    pass: Pass,
    head: Head,
}

pub struct Values {
    network: Network,
    pass: Pass,
    reading: ValueOutputs,
    /// The reward that an output of 1 stands for.
    unit: f64,
}

/// What the outputs of a network of values are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueOutputs {
    /// The value of the state.
    State,
    /// The value of each action.
    Actions,
    /// The advantage of each action, then the value of the state.
    Dueling,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    pub actor: Option<Shape>,
    pub values: Option<(Shape, ValueOutputs, f64)>,
    epsilon: f64,
}

/// Q = V + A − mean A (Wang et al. 2016), in place of the advantages, which V follows.
#[inline]
pub fn combine_dueling(outputs: &mut [f32]) -> &[f32] {
    let (advantages, value) = outputs.split_at_mut(outputs.len() - 1);
    let offset = value[0] - advantages.iter().sum::<f32>() / advantages.len() as f32;
    advantages.iter_mut().for_each(|advantage| *advantage += offset);
    advantages
}

impl Actor {
    pub fn new(network: Network, head: Head) -> Self {
        Self { pass: Pass::new(&network, 1), network, head }
    }
}

impl Values {
    pub fn new(network: Network, reading: ValueOutputs, unit: f64) -> Self {
        Self { pass: Pass::new(&network, 1), network, reading, unit }
    }

    fn of(&mut self, encoder: &Encoder, observation: &[f32]) -> &[f32] {
        encoder.encode(observation, self.pass.input(0));
        self.network.forward(&mut self.pass, 1);
        let outputs = self.pass.output_mut(0);
        if self.reading == ValueOutputs::Dueling { combine_dueling(outputs) } else { outputs }
    }
}

impl NeuralPolicy {
    pub const KIND: &str = "neural";

    pub fn restore(stored: &Stored, observations: &Space, actions: &Space) -> Result<Self> {
        let Description { actor, values, epsilon } = stored.describe()?;
        let misfit = || Error::Input("its networks do not fit its actions".into());
        let first = actor.as_ref().or(values.as_ref().map(|values| &values.0));
        let encoder = Encoder::restore(stored, observations, first.ok_or_else(misfit)?.input)?;
        let actor = actor.map(|shape| {
            let head = Head::new(actions, 1)?;
            let (outputs, extras) = head.sizes();
            let shape = Shape { extras, ..shape };
            Ok::<_, Error>(Actor::new(
                restore_network(stored, "actor", shape, (encoder.input(), outputs))?,
                head,
            ))
        });
        let values = values.map(|(shape, reading, unit)| {
            let outputs = match (reading, actions) {
                (ValueOutputs::State, _) if actor.is_some() => 1,
                (ValueOutputs::Actions, Space::Discrete { count, .. }) => *count,
                (ValueOutputs::Dueling, Space::Discrete { count, .. }) => count + 1,
                _ => return Err(misfit()),
            };
            let network = restore_network(stored, "values", shape, (encoder.input(), outputs))?;
            Ok(Values::new(network, reading, unit))
        });
        Ok(Self { actor: actor.transpose()?, values: values.transpose()?, encoder, epsilon })
    }

    /// The actor's probabilities, if it has a softmax.
    fn softmax(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
    ) -> Option<impl Iterator<Item = f32>> {
        let Actor { network, pass, head } = self.actor.as_mut()?;
        self.encoder.encode(observation, pass.input(0));
        network.forward(pass, 1);
        head.read(pass, 1, network.extras(), |_| mask);
        head.probabilities()
    }
}

impl LearnedPolicy for NeuralPolicy {
    fn act(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        random: Option<&mut Random>,
        action: &mut [f32],
    ) {
        if let Some(Actor { network, pass, head }) = &mut self.actor {
            self.encoder.encode(observation, pass.input(0));
            network.forward(pass, 1);
            if let Some(random) = random {
                head.read(pass, 1, network.extras(), |_| mask);
                head.sample(0, random, action);
            } else {
                head.mode(pass.output(0), mask, action);
            }
            head.to_environment(action);
        } else if let Some(values) = &mut self.values {
            let values = values.of(&self.encoder, observation);
            let legal = greedy::legal(values.len(), mask);
            action[0] = greedy::choose(values, legal, self.epsilon, random) as f32;
        }
    }

    fn probabilities(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        out: &mut [f64],
    ) -> bool {
        if self.actor.is_some() {
            let Some(shares) = self.softmax(observation, mask) else { return false };
            out.iter_mut().zip(shares).for_each(|(out, share)| *out = share.into());
            // Scaled again, so that each entry's come to 1 in `f64`.
            let total: f64 = out.iter().sum();
            out.iter_mut().for_each(|share| *share *= total.round() / total);
            return true;
        }
        if self.q_values(observation, out) {
            greedy::into_probabilities(out, mask, self.epsilon);
        }
        true
    }

    fn q_values(&mut self, observation: &[f32], out: &mut [f64]) -> bool {
        let Some(values) =
            self.values.as_mut().filter(|values| values.reading != ValueOutputs::State)
        else {
            return false;
        };
        let unit = values.unit;
        let values = values.of(&self.encoder, observation);
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = unit * f64::from(value));
        true
    }

    fn value(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Option<f64> {
        let &Values { reading, unit, .. } = self.values.as_ref()?;
        let averaged = reading != ValueOutputs::State && self.actor.is_some();
        let shares =
            if averaged { self.softmax(observation, mask).map(Vec::from_iter) } else { None };
        let values = self.values.as_mut()?.of(&self.encoder, observation);
        let value = match shares {
            _ if reading == ValueOutputs::State => values[0],
            Some(shares) => shares.iter().zip(values).map(|(share, value)| share * value).sum(),
            None => greedy::best(values, greedy::legal(values.len(), mask))
                .map_or(0.0, |best| values[best]),
        };
        Some(unit * f64::from(value))
    }

    fn store(&self) -> Stored {
        let description = Description {
            actor: self.actor.as_ref().map(|actor| actor.network.shape().clone()),
            values: self
                .values
                .as_ref()
                .map(|all| (all.network.shape().clone(), all.reading, all.unit)),
            epsilon: self.epsilon,
        };
        let mut tensors = self.encoder.store();
        tensors.extend(self.actor.iter().flat_map(|actor| store_network("actor", &actor.network)));
        tensors.extend(self.values.iter().flat_map(|all| store_network("values", &all.network)));
        Stored { kind: Self::KIND.into(), description: serde_json::json!(description), tensors }
    }
}
