//! How sure an answer from data is, as plain Python objects.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use valiter::mdp::{Estimate, Uncertainty};
use valiter::results;

use super::{Floats, Integers, PyAnswer};

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct UncertaintyParts<'py> {
    level: f64,
    steps: f64,
    observations: Integers<'py>,
    chance_best: Floats<'py>,
    start: (f64, f64, f64),
    improvement: Option<(f64, f64, f64)>,
    unjudged: Vec<u32>,
}

impl<'py> UncertaintyParts<'py> {
    pub fn of(py: Python<'py>, found: &Uncertainty) -> Self {
        let figures = |Estimate { value, low, high }| (value, low, high);
        Self {
            level: found.level,
            steps: found.steps,
            observations: PyArray1::from_iter(py, found.observations.iter().map(|&it| it as i64)),
            chance_best: PyArray1::from_slice(py, &found.chance_best),
            start: figures(found.start),
            improvement: found.improvement.map(figures),
            unjudged: found.unjudged.clone(),
        }
    }

    pub fn into_uncertainty(self) -> PyResult<Box<Uncertainty>> {
        let estimate = |(value, low, high)| Estimate { value, low, high };
        Ok(Box::new(Uncertainty {
            level: self.level,
            steps: self.steps,
            observations: self.observations.to_vec()?.into_iter().map(|it| it as u64).collect(),
            chance_best: self.chance_best.to_vec()?,
            start: estimate(self.start),
            improvement: self.improvement.map(estimate),
            unjudged: self.unjudged,
        }))
    }
}

/// Its parts and its interval in words, if `answer` is from data.
#[pyfunction]
pub fn uncertainty<'py>(
    py: Python<'py>,
    answer: &PyAnswer,
) -> Option<(UncertaintyParts<'py>, String)> {
    let parts = UncertaintyParts::of(py, answer.solution.uncertainty.as_deref()?);
    Some((parts, results::uncertainty::interval(&answer.solution)?))
}
