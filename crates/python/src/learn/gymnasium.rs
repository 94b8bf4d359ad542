//! A Gymnasium environment as one of ours.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use rand::Rng;
use valiter::env::{self, Action, Entry, Environment, Random, Space, Spec, Status, Step};
use valiter::train::check_observation;

use super::bridge::{self, CLOSED_MASK, Closing, NO_MASK, invalid, raised, unpack};
use super::observations;

pub struct Gymnasium {
    spec: Spec,
    entries: Vec<Entry>,
    /// The bound methods of the Python class `Copy`.
    step: Py<PyAny>,
    reset: Py<PyAny>,
    announce: Option<Py<PyAny>>,
    _copy: Closing,
    /// That of the last step, and the keys to read in it.
    info: Py<PyAny>,
    info_keys: Vec<String>,
    seeded: bool,
    /// A copy, for the environment may go on to change its own array.
    observation: Vec<f32>,
    /// The next one, until it has been checked. A run that a bad one stops must still be saved.
    unchecked: Vec<f32>,
    legal: Vec<u32>,
}

/// The seed for a copy that has none yet: within 31 bits, which every simulator's generator takes.
pub fn first_seed(seeded: &mut bool, random: &mut Random) -> Option<u32> {
    (!std::mem::replace(seeded, true)).then(|| random.next_u32() >> 1)
}

impl Gymnasium {
    /// The environment behind a `copy` that the Python class `Source` has opened.
    pub fn new(spec: Spec, copy: &Bound<'_, PyAny>, info_keys: Vec<String>) -> PyResult<Self> {
        Ok(Self {
            entries: spec.observations.entries(),
            observation: vec![0.0; spec.observations.width()],
            unchecked: Vec::new(),
            spec,
            step: copy.getattr("step")?.unbind(),
            reset: copy.getattr("reset")?.unbind(),
            _copy: Closing(copy.clone().unbind()),
            info: copy.py().None(),
            info_keys,
            announce: copy.getattr("announce")?.extract()?,
            seeded: false,
            legal: Vec::new(),
        })
    }

    /// Starts an episode, with a `seed` or with the generator as it stands.
    pub fn reset_with(&mut self, seed: Option<u32>) -> env::Result<()> {
        Python::attach(|py| {
            let arguments =
                seed.map(|seed| [("seed", seed)].into_py_dict(py)).transpose().map_err(raised)?;
            let result = self.reset.bind(py).call((), arguments.as_ref()).map_err(raised)?;
            let seen = unpack(&result, "observation, info")
                .and_then(|[observation, info]| self.see(&observation, &info, Status::Running));
            seen.map_err(|error| invalid(py, &self.spec, "reset", error))
        })
    }

    fn action<'py>(&self, py: Python<'py>, action: Action<'_>) -> PyResult<Bound<'py, PyAny>> {
        match &self.spec.actions {
            Space::Discrete { start, .. } => {
                Ok((start + action.index() as i64).into_pyobject(py)?.into_any())
            }
            _ => observations::write_actions(py, &self.spec, action.row(), None),
        }
    }

    /// Takes in an observation, and the mask in its `info` unless the task is over.
    fn see(
        &mut self,
        observation: &Bound<'_, PyAny>,
        info: &Bound<'_, PyAny>,
        status: Status,
    ) -> PyResult<()> {
        self.unchecked.clear();
        observations::read(&self.spec.observations, observation, &mut self.unchecked)?;
        check_observation(&self.spec.observations, &self.entries, &self.unchecked)
            .map_err(PyValueError::new_err)?;
        std::mem::swap(&mut self.observation, &mut self.unchecked);
        self.legal.clear();
        if !self.spec.masked || status == Status::Terminated {
            return Ok(());
        }
        let refuse = |cause: String| Err(PyValueError::new_err(cause));
        let Ok(mask) = info.get_item(intern!(info.py(), "action_mask")) else {
            return refuse(NO_MASK.into());
        };
        let (mask, actions) = (observations::read_masks(&mask)?, &self.spec.actions);
        if mask.len() != actions.choices() {
            return refuse(format!(
                "the action_mask has {} entries, but {actions} needs {}",
                mask.len(),
                actions.choices()
            ));
        }
        if status == Status::Running && !actions.is_open(&mask) {
            return refuse(CLOSED_MASK.into());
        }
        self.legal.extend((0..).zip(mask).filter(|&(_, legal)| legal).map(|(action, _)| action));
        Ok(())
    }
}

impl Environment for Gymnasium {
    fn is_independent(&self) -> bool {
        false
    }

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, random: &mut Random) -> env::Result<()> {
        let seed = first_seed(&mut self.seeded, random);
        self.reset_with(seed)
    }

    fn step(&mut self, action: Action<'_>, _: &mut Random) -> env::Result<Step> {
        Python::attach(|py| {
            let action = self.action(py, action).map_err(raised)?;
            let result = self.step.bind(py).call1((action,)).map_err(raised)?;
            let step = unpack(&result, "observation, reward, terminated, truncated, info")
                .and_then(|[observation, reward, terminated, truncated, info]| {
                    let status =
                        Status::from_flags(terminated.is_truthy()?, truncated.is_truthy()?);
                    self.see(&observation, &info, status)?;
                    self.info = info.to_owned().unbind();
                    let refuse = || {
                        PyValueError::new_err(format!("the reward {} is not a number", &*reward))
                    };
                    Ok(Step { reward: bridge::number(&reward).ok_or_else(refuse)?, status })
                });
            step.map_err(|error| invalid(py, &self.spec, "step", error))
        })
    }

    fn observation(&self) -> &[f32] {
        &self.observation
    }

    fn legal(&self) -> Option<&[u32]> {
        self.spec.masked.then_some(&self.legal)
    }

    fn announce(&mut self, action: Action<'_>) -> env::Result<()> {
        let Some(announce) = &self.announce else { return Ok(()) };
        Python::attach(|py| announce.call1(py, (self.action(py, action)?,)).map(drop))
            .map_err(raised)
    }

    fn info(&self, figures: &mut [f64]) -> env::Result<()> {
        Python::attach(|py| {
            bridge::read_info(self.info.bind(py), &self.info_keys, figures)
                .map_err(|error| invalid(py, &self.spec, "step", error))
        })
    }

    fn reseed(&mut self) {
        self.seeded = false;
    }
}
