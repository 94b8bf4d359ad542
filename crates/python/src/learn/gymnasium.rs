//! A Gymnasium environment as one of ours.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};
use rand::Rng;
use valiter::env::{self, Action, Entry, Environment, Random, Space, Spec, Status, Step};
use valiter::train::{Settings, check_observation};

use super::{members, spaces};

pub struct Gymnasium {
    spec: Spec,
    entries: Vec<Entry>,
    /// The bound methods of the Python class `Copy`.
    step: Py<PyAny>,
    reset: Py<PyAny>,
    close: Py<PyAny>,
    announce: Option<Py<PyAny>>,
    seeded: bool,
    /// A copy, for the environment may go on to change its own array.
    observation: Vec<f32>,
    /// The next one, until it has been checked. A run that a bad one stops must still be saved.
    unchecked: Vec<f32>,
    legal: Vec<u32>,
}

impl Gymnasium {
    /// The environment behind a `copy` that the Python class `Source` has opened.
    pub fn new(
        source: &Bound<'_, PyAny>,
        copy: &Bound<'_, PyAny>,
        settings: &Settings,
    ) -> PyResult<Self> {
        let observations = spaces::translate(&copy.getattr("observation_space")?, "observation")?;
        let actions = spaces::translate(&copy.getattr("action_space")?, "action")?;
        if settings.use_action_mask && actions.choices() == 0 {
            return Err(PyValueError::new_err(format!(
                "use_action_mask needs discrete actions, not {actions}"
            )));
        }
        let spec = Spec {
            masked: settings.use_action_mask,
            max_episode_steps: source.getattr("limit")?.extract()?,
            own_limit: source.getattr("own_limit")?.extract()?,
            action_types: spaces::action_types(&copy.getattr("action_space")?, &actions)?,
            altered: source.getattr("altered")?.extract()?,
            ..Spec::new(source.getattr("name")?.extract::<String>()?, observations, actions)
        };
        Ok(Self {
            entries: spec.observations.entries(),
            observation: vec![0.0; spec.observations.width()],
            unchecked: Vec::new(),
            spec,
            step: copy.getattr("step")?.unbind(),
            reset: copy.getattr("reset")?.unbind(),
            close: copy.getattr("close")?.unbind(),
            announce: copy.getattr("announce")?.extract()?,
            seeded: false,
            legal: Vec::new(),
        })
    }

    fn action<'py>(&self, py: Python<'py>, action: Action<'_>) -> PyResult<Bound<'py, PyAny>> {
        match &self.spec.actions {
            Space::Discrete { start, .. } => {
                Ok((start + action.index() as i64).into_pyobject(py)?.into_any())
            }
            _ => members::write_actions(py, &self.spec, action.row(), None),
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
        members::read(&self.spec.observations, observation, &mut self.unchecked)?;
        check_observation(&self.spec.observations, &self.entries, &self.unchecked)
            .map_err(PyValueError::new_err)?;
        std::mem::swap(&mut self.observation, &mut self.unchecked);
        self.legal.clear();
        if !self.spec.masked || status == Status::Terminated {
            return Ok(());
        }
        let refuse = |cause: String| Err(PyValueError::new_err(format!("the action_mask {cause}")));
        let Ok(mask) = info.get_item(intern!(info.py(), "action_mask")) else {
            return refuse(
                "is missing: it is not in info or the observation, and there is no action_masks(). \
                 To allow every action, train without use_action_mask, or play with --no-mask (in \
                 Python, mask=False)"
                    .into(),
            );
        };
        let (mask, actions) = (members::read_masks(&mask)?, &self.spec.actions);
        if mask.len() != actions.choices() {
            return refuse(format!(
                "has {} entries, but {actions} needs {}",
                mask.len(),
                actions.choices()
            ));
        }
        if status == Status::Running && !actions.is_open(&mask) {
            return refuse("allows no action, though the episode goes on".into());
        }
        self.legal.extend((0..).zip(mask).filter(|&(_, legal)| legal).map(|(action, _)| action));
        Ok(())
    }

    fn invalid(&self, py: Python<'_>, method: &str, error: PyErr) -> env::Error {
        if !error.is_instance_of::<pyo3::exceptions::PyException>(py) {
            return raised(error);
        }
        let (name, cause) = (&self.spec.name, error.value(py));
        env::Error::Invalid(format!(
            "the environment {name} returned a bad result from {method}: {cause}"
        ))
    }
}

fn raised(error: PyErr) -> env::Error {
    env::Error::Foreign(Box::new(error))
}

fn unpack<'a, 'py, const N: usize>(
    result: &'a Bound<'py, PyAny>,
    form: &str,
) -> PyResult<[Borrowed<'a, 'py, PyAny>; N]> {
    match result.cast::<PyTuple>() {
        Ok(tuple) if tuple.len() == N => {
            Ok(std::array::from_fn(|at| tuple.get_borrowed_item(at).expect("in range")))
        }
        _ => Err(PyValueError::new_err(format!("it must be the tuple ({form})"))),
    }
}

impl Environment for Gymnasium {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, random: &mut Random) -> env::Result<()> {
        // Within 31 bits, which every simulator's generator takes.
        let seed = (!std::mem::replace(&mut self.seeded, true)).then(|| random.next_u32() >> 1);
        Python::attach(|py| {
            let arguments =
                seed.map(|seed| [("seed", seed)].into_py_dict(py)).transpose().map_err(raised)?;
            let result = self.reset.bind(py).call((), arguments.as_ref()).map_err(raised)?;
            let seen = unpack(&result, "observation, info")
                .and_then(|[observation, info]| self.see(&observation, &info, Status::Running));
            seen.map_err(|error| self.invalid(py, "reset", error))
        })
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
                    // Rewards often come as arrays of one number.
                    let number =
                        reward.extract::<f64>().or_else(|_| reward.call_method0("item")?.extract());
                    let refuse = |_| {
                        PyValueError::new_err(format!("the reward {} is not a number", &*reward))
                    };
                    Ok(Step { reward: number.map_err(refuse)?, status })
                });
            step.map_err(|error| self.invalid(py, "step", error))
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

    fn reseed(&mut self) {
        self.seeded = false;
    }
}

impl Drop for Gymnasium {
    fn drop(&mut self) {
        Python::attach(|py| {
            if let Err(error) = self.close.call0(py) {
                error.write_unraisable(py, Some(self.close.bind(py)));
            }
        });
    }
}
