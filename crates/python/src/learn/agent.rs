//! What `valiter.Agent` holds.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use numpy::{PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBool, PyBytes, PyDict};
use valiter::env::{Spec, push_frame};
use valiter::train::{Agent, Layout};

use super::observations::{self, Count};
use crate::error::raise;

/// The rows from which other Python threads run meanwhile, and between two looks for Ctrl-C.
const BLOCK: usize = 1024;

#[pyclass(frozen, module = "valiter._native", name = "Policy")]
pub struct PyAgent {
    agent: Mutex<Agent>,
    spec: Spec,
    choices: usize,
}

impl From<Agent> for PyAgent {
    fn from(agent: Agent) -> Self {
        let spec = agent.spec().clone();
        Self { choices: spec.actions.choices(), spec, agent: Mutex::new(agent) }
    }
}

type Object<'py> = Bound<'py, PyAny>;

/// Adds to the `error` about `observations` if they look like all that `reset` returns.
fn explained(error: PyErr, observations: &Object<'_>) -> PyErr {
    match observations.extract::<(Object<'_>, Bound<'_, PyDict>)>() {
        Ok(_) => PyValueError::new_err(format!(
            "{}\nreset() returns (observation, info); give only the first",
            error.value(observations.py())
        )),
        Err(_) => error,
    }
}

impl PyAgent {
    pub fn lock(&self, py: Python<'_>) -> MutexGuard<'_, Agent> {
        self.agent.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    pub fn copy(&self, py: Python<'_>) -> PyResult<Agent> {
        self.lock(py).to_bytes().and_then(|bytes| Agent::from_bytes(&bytes)).map_err(raise)
    }

    /// Lets `work` write `width` numbers for each of the `observations`.
    fn each<T: Clone + Default + Send>(
        &self,
        observations: &Object<'_>,
        masks: Option<&Object<'_>>,
        width: usize,
        work: impl Fn(&mut Agent, &[f32], Option<&[bool]>, &mut [T]) -> valiter::Result<()> + Sync,
    ) -> PyResult<(Vec<T>, Count)> {
        let (py, mut rows) = (observations.py(), Vec::new());
        let count = if self.spec.stack.is_some() {
            // They come from `stack`.
            let stacks = observations::as_array::<f32>(observations)?;
            rows = stacks.to_vec()?;
            (stacks.ndim() == 3).then(|| stacks.shape()[0])
        } else {
            observations::read(&self.spec.observations, observations, &mut rows)
                .map_err(|error| explained(error, observations))?
        };
        let (size, step) = (count.unwrap_or(1), self.spec.observations.width());
        let masks = match masks {
            Some(no) if no.is(&*PyBool::new(py, false)) => Some(vec![true; self.choices]),
            given => given.map(observations::read_masks).transpose()?,
        };
        // One mask may serve a whole batch.
        let mask_step = match masks.as_ref().map_or(self.choices, Vec::len) {
            given if given == self.choices => 0,
            given if given == size * self.choices => self.choices,
            given => {
                let (actions, each) = (&self.spec.actions, self.choices);
                let message = format!(
                    "action_masks has {given} entries, but {actions} needs {each} for each observation"
                );
                return Err(PyValueError::new_err(message));
            }
        };
        let mut results = vec![T::default(); size * width];
        for first in (0..size).step_by(BLOCK) {
            let mut guard = self.lock(py);
            let agent = &mut *guard;
            let mut block = || {
                (first..size.min(first + BLOCK)).try_for_each(|row| {
                    let mask =
                        masks.as_ref().map(|masks| &masks[row * mask_step..][..self.choices]);
                    work(
                        agent,
                        &rows[row * step..][..step],
                        mask,
                        &mut results[row * width..][..width],
                    )
                })
            };
            if size < BLOCK { block() } else { py.detach(block) }.map_err(raise)?;
            drop(guard);
            py.check_signals()?;
        }
        Ok((results, count))
    }
}

#[pymethods]
impl PyAgent {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| Agent::load(path)).map(Self::from).map_err(raise)
    }

    #[new]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        Agent::from_bytes(bytes).map(Self::from).map_err(raise)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &self.lock(py).to_bytes().map_err(raise)?),))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let agent = &*self.lock(py);
        py.detach(|| agent.save(path)).map_err(raise)
    }

    fn export(
        &self,
        py: Python<'_>,
        path: PathBuf,
        mask: Option<bool>,
        per_key: bool,
    ) -> PyResult<()> {
        let mut agent = self.copy(py)?;
        mask.iter().for_each(|&required| agent.require_masks(required));
        let layout = if per_key { Layout::PerKey } else { Layout::Flat };
        py.detach(|| agent.export_as(path, mask == Some(true), layout)).map_err(raise)
    }

    fn seed(&self, py: Python<'_>, seed: u64) {
        self.lock(py).seed(seed);
    }

    #[getter]
    fn algorithm(&self, py: Python<'_>) -> String {
        self.lock(py).algorithm().into()
    }

    #[getter]
    fn environment(&self) -> &str {
        &self.spec.name
    }

    #[getter]
    fn frame_stack(&self) -> usize {
        self.spec.frames()
    }

    /// The stacks that `observations` make on top of those in `state`, where no episode `starts`: for
    /// each a row of numbers for each frame. A batch of whole stacks stands as it is.
    fn stack<'py>(
        &self,
        observations: &Object<'py>,
        state: Option<&Object<'py>>,
        starts: Option<&Object<'py>>,
        is_own_state: bool,
    ) -> PyResult<Object<'py>> {
        let (py, mut rows) = (observations.py(), Vec::new());
        let shape = [self.spec.frames(), self.spec.frame().width()];
        let count = match observations::read(self.spec.frame(), observations, &mut rows) {
            Ok(count) => count,
            Err(error) => {
                rows.clear();
                let count = observations::read(&self.spec.observations, observations, &mut rows);
                return observations::array(
                    py,
                    &rows,
                    count.map_err(|_| explained(error, observations))?,
                    &shape,
                );
            }
        };
        let (size, width) = (count.unwrap_or(1), shape[0] * shape[1]);
        let earlier = state
            .map(|state| PyResult::Ok(observations::as_array::<f32>(state)?.to_vec()?))
            .transpose()?;
        let starts = starts.map(observations::read_masks).transpose()?.unwrap_or(vec![false]);
        let fits = earlier.as_ref().is_some_and(|earlier| earlier.len() == size * width);
        if !(fits || earlier.is_none() || is_own_state) || ![1, size].contains(&starts.len()) {
            return Err(PyValueError::new_err(format!(
                "state and episode_start must belong to as many observations as are given, {size}"
            )));
        }
        let mut stacks = earlier.filter(|_| fits).unwrap_or_else(|| vec![0.0; size * width]);
        let pairs = stacks.chunks_exact_mut(width).zip(rows.chunks_exact(shape[1]));
        for ((stack, frame), &first) in pairs.zip(starts.iter().cycle()) {
            push_frame(stack, frame, first || !fits);
        }
        observations::array(py, &stacks, count, &shape)
    }

    fn weights<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let (weights, shape) = self.lock(py).weights().map_err(raise)?;
        observations::array(py, &weights, Some(shape[0]), &shape[1..])
    }

    fn predict<'py>(
        &self,
        observations: &Object<'py>,
        deterministic: bool,
        masks: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let width = self.spec.actions.width();
        let (actions, count) =
            self.each(observations, masks, width, |agent, observation, mask, action| {
                agent.act(observation, mask, deterministic, action)
            })?;
        observations::write_actions(observations.py(), &self.spec, &actions, count)
    }

    fn probabilities<'py>(
        &self,
        observations: &Object<'py>,
        masks: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (shares, count) = self.each(observations, masks, self.choices, Agent::probabilities)?;
        observations::array(observations.py(), &shares, count, &[self.choices])
    }

    fn q_values<'py>(
        &self,
        observations: &Object<'py>,
        masks: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (values, count) = self.each(observations, masks, self.choices, Agent::q_values)?;
        observations::array(observations.py(), &values, count, &[self.choices])
    }

    fn value<'py>(
        &self,
        observations: &Object<'py>,
        masks: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (values, count) =
            self.each(observations, masks, 1, |agent, observation, mask, out| {
                agent.value(observation, mask).map(|value| out[0] = value)
            })?;
        let array = observations::array(observations.py(), &values, Some(values.len()), &[])?;
        if count.is_some() { Ok(array) } else { array.get_item(0) }
    }
}
