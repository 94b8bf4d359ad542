//! Models from NumPy arrays, which the Python side has made contiguous.

use numpy::PyReadonlyArray1 as Array;
use pyo3::prelude::*;
use valiter::formats::{self, Column};
use valiter::mdp::{Labels, Mdp, PairRows, PerEntry};

use super::{Model, Reading};
use crate::error::raise;

/// A compressed matrix's row offsets and column indices, in either of SciPy's index types.
#[derive(FromPyObject)]
pub enum Pattern<'py> {
    Narrow(Array<'py, i32>, Array<'py, i32>),
    Wide(Array<'py, i64>, Array<'py, i64>),
}

/// `shape` is the number of states and the least number of actions. With `each_entry`, `rewards`
/// has one number for each of `probabilities`.
#[pyfunction]
pub fn from_pairs(
    shape: (usize, usize),
    pairs: (Array<'_, i64>, Array<'_, i64>),
    pattern: Option<Pattern<'_>>,
    probabilities: Array<'_, f64>,
    rewards: Array<'_, f64>,
    each_entry: bool,
) -> PyResult<Model> {
    let (py, state_count) = (probabilities.py(), shape.0);
    let (states, actions) = (pairs.0.as_slice()?, pairs.1.as_slice()?);
    let (probabilities, rewards) = (probabilities.as_slice()?, rewards.as_slice()?);
    let each = PerEntry { rewards: each_entry.then_some(rewards), terminated: None };
    macro_rules! build {
        ($sparse:expr) => {{
            let sparse = $sparse;
            let rows = PairRows { state_count, states, actions, rewards, sparse, probabilities };
            py.detach(|| Mdp::from_entries(rows, each))
        }};
    }
    let built = match &pattern {
        Some(Pattern::Narrow(rows, columns)) => {
            build!(Some((rows.as_slice()?, columns.as_slice()?)))
        }
        Some(Pattern::Wide(rows, columns)) => build!(Some((rows.as_slice()?, columns.as_slice()?))),
        None => build!(None::<(&[i32], &[i32])>),
    };
    let mut mdp = built.map_err(raise)?;
    if shape.1 > mdp.actions().len() {
        mdp.set_labels(mdp.states().clone(), Labels::numbered(shape.1)).map_err(super::refused)?;
    }
    Ok(mdp.into())
}

#[derive(FromPyObject)]
pub enum GivenColumn<'py> {
    Floats(Array<'py, f64>),
    Integers(Array<'py, i64>),
    Text(Array<'py, i64>, Array<'py, u8>),
    Coded(Array<'py, i64>, Vec<String>),
}

#[pyfunction]
pub fn from_columns(
    py: Python<'_>,
    names: Vec<String>,
    columns: Vec<GivenColumn<'_>>,
    reading: Reading,
) -> PyResult<Model> {
    let columns = columns.iter().map(|column| {
        Ok(match column {
            GivenColumn::Floats(numbers) => Column::Floats(numbers.as_slice()?),
            GivenColumn::Integers(numbers) => Column::Integers(numbers.as_slice()?),
            GivenColumn::Text(offsets, bytes) => {
                Column::Text(offsets.as_slice()?, bytes.as_slice()?)
            }
            GivenColumn::Coded(codes, texts) => Column::Coded(codes.as_slice()?, texts),
        })
    });
    let (columns, options) = (columns.collect::<PyResult<Vec<_>>>()?, reading.options()?);
    py.detach(|| formats::from_columns(&names, &columns, &options)).map(Model::from).map_err(raise)
}
