//! What is left when learning is over.

use valiter_env::Random;

use crate::classical::Given;
use crate::{Error, Result};

/// What a learner has learned. Observations and actions are flat rows of their spaces, and a mask
/// says which actions are legal. Methods take `&mut self` only for room to compute in.
pub trait LearnedPolicy: Send + Sync {
    /// Chooses an action: the best, or with `random` a draw from the policy that explores.
    fn act(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        random: Option<&mut Random>,
        action: &mut [f32],
    );

    /// Writes the probability with which [`act`](Self::act), given `random`, takes each discrete
    /// action. Returns false if it cannot tell.
    fn probabilities(
        &mut self,
        _observation: &[f32],
        _mask: Option<&[bool]>,
        _out: &mut [f64],
    ) -> bool {
        false
    }

    /// The policy that was given, if only its values were learned. It can choose from a list of
    /// legal actions, which may be far shorter than a mask.
    fn given(&self) -> Option<&Given> {
        None
    }

    /// Writes the value of each discrete action, in reward units. Returns false if it has no Q.
    fn q_values(&mut self, observation: &[f32], out: &mut [f64]) -> bool;

    /// The value of an observation in reward units, if it has a Q or a critic.
    fn value(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Option<f64>;

    /// Itself as plain data.
    fn store(&self) -> Stored;
}

/// A policy as plain data.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    /// Which kind of policy this is.
    pub kind: String,
    /// All about it but its arrays.
    pub description: serde_json::Value,
    /// Its arrays.
    pub tensors: Vec<Tensor>,
}

/// A named array.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    pub numbers: Numbers,
}

/// An array's entries, row by row.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Numbers {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl Stored {
    /// The description as its own type.
    pub fn describe<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.description).map_err(|error| Error::Input(error.to_string()))
    }

    /// The entries of the array `name`, which must have this `shape` and be finite.
    pub fn numbers(&self, name: &str, shape: &[usize]) -> Result<Vec<f64>> {
        let found = self.tensors.iter().find(|tensor| tensor.name == name && tensor.shape == shape);
        let numbers: Vec<f64> = match found.map(|tensor| &tensor.numbers) {
            Some(Numbers::F32(numbers)) => numbers.iter().map(|&number| number.into()).collect(),
            Some(Numbers::F64(numbers)) => numbers.clone(),
            None => return Err(Error::Input(format!("it has no array {name} of shape {shape:?}"))),
        };
        if numbers.iter().all(|number| number.is_finite()) {
            Ok(numbers)
        } else {
            Err(Error::Input(format!("its array {name} holds a number that is not finite")))
        }
    }
}
