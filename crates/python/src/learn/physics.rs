//! The built-in environments one step at a time, to hold them against Gymnasium's.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use valiter::env::{Action, Entry, Environment, Space, Stream};
use valiter::problems::envs::{self, BuiltIn, Physical};

use crate::error::raise;

#[pyclass(unsendable, module = "valiter._native")]
pub struct Physics(BuiltIn);

#[pymethods]
impl Physics {
    #[new]
    fn new(id: &str) -> PyResult<Self> {
        let listing = envs::find(id).ok_or_else(|| PyValueError::new_err(id.to_owned()))?;
        Ok(Self((listing.make)()))
    }

    /// The bounds of each number in an observation, the action space and the time limit.
    fn spec(&self) -> (Vec<(f32, f32)>, String, Option<u64>) {
        let spec = self.0.spec();
        let bounds = spec.observations.entries().into_iter().filter_map(|entry| match entry {
            Entry::Real { low, high } => Some((low, high)),
            _ => None,
        });
        (bounds.collect(), spec.actions.to_string(), spec.max_episode_steps)
    }

    fn state(&self) -> Vec<f64> {
        self.0.physical_state().to_vec()
    }

    fn reset(&mut self, seed: u64) -> PyResult<()> {
        self.0.reset(&mut Stream::Environment(0).of(seed)).map_err(raise)
    }

    /// The observation, the reward and whether the episode has terminated.
    fn step(&mut self, action: f32) -> PyResult<(Vec<f32>, f64, bool)> {
        let discrete = matches!(self.0.spec().actions, Space::Discrete { .. });
        let action = if discrete { Action::Index(action as usize) } else { Action::Row(&[action]) };
        let step = self.0.step(action, &mut Stream::Environment(0).of(0)).map_err(raise)?;
        Ok((self.0.observation().to_vec(), step.reward, step.status.is_over()))
    }
}
