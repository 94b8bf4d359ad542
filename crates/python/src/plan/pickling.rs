//! A solution as plain Python objects, so that it can be copied or sent to another process.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use valiter::mdp::{Figure, Limited, Method, Reach, Solution, Sweep};
use valiter::synonyms::with_keywords;

use super::{Floats, Integers, uncertainty};
use crate::error::raise;

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Parts<'py> {
    values: Floats<'py>,
    policy: Integers<'py>,
    gain: Option<Floats<'py>>,
    bound: f64,
    value_bounds: Floats<'py>,
    gain_bounds: Floats<'py>,
    criterion: String,
    gamma: f64,
    horizon: Option<usize>,
    minimize: bool,
    method: String,
    sweeps: u64,
    notes: Vec<String>,
    history: Vec<(Floats<'py>, Integers<'py>)>,
    final_values: Option<Floats<'py>>,
    weights: Vec<(String, f64)>,
    reach: Option<(Vec<u32>, Vec<u32>)>,
    temperature: Option<f64>,
    limits: Option<(Floats<'py>, Prices, f64)>,
    uncertainty: Option<uncertainty::UncertaintyParts<'py>>,
}

/// Each measure with its price and the bound of that.
pub type Prices = Vec<(String, f64, f64)>;

pub fn prices(limited: &Limited) -> Prices {
    limited.prices.iter().map(|(name, price)| (name.clone(), price.value, price.bound)).collect()
}

impl<'py> Parts<'py> {
    pub fn of(py: Python<'py>, solution: &Solution) -> Self {
        let floats = |numbers: &Vec<f64>| PyArray1::from_slice(py, numbers);
        let sweep = |it: &Sweep| (floats(&it.values), PyArray1::from_slice(py, &it.policy));
        Self {
            values: floats(&solution.values),
            policy: PyArray1::from_slice(py, &solution.policy),
            gain: solution.gain.as_ref().map(floats),
            bound: solution.bound,
            value_bounds: floats(&solution.value_bounds),
            gain_bounds: floats(&solution.gain_bounds),
            criterion: solution.criterion.name().into(),
            gamma: solution.gamma,
            horizon: solution.horizon,
            minimize: solution.minimize,
            method: solution.method.into(),
            sweeps: solution.sweeps,
            notes: solution.notes.iter().map(|note| with_keywords(note)).collect(),
            history: solution.history.iter().map(sweep).collect(),
            final_values: solution.final_values.as_ref().map(floats),
            weights: solution.weights.clone(),
            reach: solution.reach.clone().map(|reach| (reach.goal, reach.avoid)),
            temperature: solution.temperature,
            uncertainty: solution
                .uncertainty
                .as_deref()
                .map(|it| uncertainty::UncertaintyParts::of(py, it)),
            limits: solution
                .limits
                .as_ref()
                .map(|it| (floats(&it.probabilities), prices(it), it.gap)),
        }
    }
}

impl TryFrom<Parts<'_>> for Solution {
    type Error = PyErr;

    fn try_from(parts: Parts<'_>) -> PyResult<Self> {
        let sweep = |(values, policy): &(Floats, Integers)| {
            Ok(Sweep { values: values.to_vec()?, policy: policy.to_vec()? })
        };
        let limited = |(probabilities, prices, gap): (Floats, Prices, f64)| {
            let prices =
                prices.into_iter().map(|(name, value, bound)| (name, Figure { value, bound }));
            PyResult::Ok(Limited {
                probabilities: probabilities.to_vec()?,
                prices: prices.collect(),
                gap,
            })
        };
        Ok(Self {
            weights: parts.weights,
            reach: parts.reach.map(|(goal, avoid)| Reach { goal, avoid }),
            temperature: parts.temperature,
            uncertainty: parts
                .uncertainty
                .map(uncertainty::UncertaintyParts::into_uncertainty)
                .transpose()?,
            limits: parts.limits.map(limited).transpose()?,
            values: parts.values.to_vec()?,
            policy: parts.policy.to_vec()?,
            gain: parts.gain.map(|gain| gain.to_vec()).transpose()?,
            bound: parts.bound,
            value_bounds: parts.value_bounds.to_vec()?,
            gain_bounds: parts.gain_bounds.to_vec()?,
            criterion: parts.criterion.parse().map_err(raise)?,
            gamma: parts.gamma,
            horizon: parts.horizon,
            minimize: parts.minimize,
            // The one method that cannot be asked for by name.
            method: parts.method.parse().map_or("backward-induction", Method::name),
            sweeps: parts.sweeps,
            notes: parts.notes,
            history: parts.history.iter().map(sweep).collect::<PyResult<_>>()?,
            final_values: parts.final_values.map(|values| values.to_vec()).transpose()?,
        })
    }
}
