//! What single and vector environments of Python's have in common.

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use valiter::env::{self, Spec};
use valiter::train::Settings;

use super::spaces;

pub const NO_MASK: &str = "the action_mask is missing: it is not in info or the observation, and \
    there is no action_masks(). To allow every action, train without use_action_mask, or play with \
    --no-mask (in Python, mask=False)";
pub const CLOSED_MASK: &str = "the action_mask allows no action, though the episode goes on";

/// The name and the spaces of a `copy`, which is all that a worker process needs to know.
pub fn bare_spec(
    name: &str,
    copy: &Bound<'_, PyAny>,
    masked: bool,
    dropped: &[String],
) -> PyResult<Spec> {
    let observations = spaces::observations(&copy.getattr("observation_space")?, dropped)?;
    let actions = spaces::actions(&copy.getattr("action_space")?)?;
    if masked && actions.choices() == 0 {
        let message = format!("use_action_mask needs discrete actions, not {actions}");
        return Err(PyValueError::new_err(message));
    }
    Ok(Spec {
        masked,
        action_types: spaces::action_types(&copy.getattr("action_space")?, &actions)?,
        dropped_keys: dropped.into(),
        ..Spec::new(name, observations, actions)
    })
}

/// The keys of an episode's last `info` that give [`env::Environment::info`] its figures.
pub fn info_keys(settings: &Settings) -> Vec<String> {
    [&["is_success".into()], &settings.info_keys[..]].concat()
}

/// Writes the `figures` that `info` has under these `keys`.
pub fn read_info(info: &Bound<'_, PyAny>, keys: &[String], figures: &mut [f64]) -> PyResult<()> {
    let Ok(info) = info.cast::<PyDict>() else { return Ok(()) };
    for (at, (key, figure)) in keys.iter().zip(figures).enumerate() {
        let Some(value) = info.get_item(key)?.filter(|value| !value.is_none()) else {
            continue;
        };
        match number(&value) {
            Some(number) => *figure = number,
            // Nobody asked for the first.
            None if at == 0 => {}
            None => {
                return Err(PyValueError::new_err(format!(
                    "info['{key}'] is {value}, not a number"
                )));
            }
        }
    }
    Ok(())
}

/// Rewards and the like often come as arrays of one number.
pub fn number(object: &Bound<'_, PyAny>) -> Option<f64> {
    object.extract().ok().or_else(|| object.call_method0("item").ok()?.extract().ok())
}

/// An exception of the environment's own.
pub fn raised(error: PyErr) -> env::Error {
    env::Error::Foreign(Box::new(error))
}

/// The `error` that came of reading what a `method` of the environment `spec` returned.
pub fn invalid(py: Python<'_>, spec: &Spec, method: &str, error: PyErr) -> env::Error {
    if !error.is_instance_of::<PyException>(py) {
        return raised(error);
    }
    let (name, cause) = (&spec.name, error.value(py));
    env::Error::Invalid(format!(
        "the environment {name} returned a bad result from {method}: {cause}"
    ))
}

pub fn unpack<'a, 'py, const N: usize>(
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

/// A Python object that is closed when it is dropped.
pub struct Closing(pub Py<PyAny>);

impl Drop for Closing {
    fn drop(&mut self) {
        Python::attach(|py| {
            if let Err(error) = self.0.call_method0(py, "close") {
                error.write_unraisable(py, Some(self.0.bind(py)));
            }
        });
    }
}
