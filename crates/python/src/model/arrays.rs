//! Models from NumPy arrays, which the Python side has made contiguous.
//!
//! The arrays are the caller's own and are read in place, so the GIL is held throughout: without it,
//! another Python thread could write to them or free their memory.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1 as Array};
use pyo3::prelude::*;
use pyo3::types::PyString;
use valiter::formats::{self, Column};
use valiter::mdp::{Labels, Mdp, PairRows, PerEntry};

use super::{PyModel, ReadKeywords};
use crate::error::raise;

/// A compressed matrix's row offsets and column indices, in either of SciPy's index types.
#[derive(FromPyObject)]
pub enum Pattern<'py> {
    Narrow(Array<'py, i32>, Array<'py, i32>),
    Wide(Array<'py, i64>, Array<'py, i64>),
}

/// `shape` is the number of states and the least number of actions. `entry_rewards` has one number
/// for each of `probabilities`. `flags` says whether to minimise, and whether those are rates.
#[pyfunction]
pub fn from_pairs(
    shape: (usize, usize),
    pairs: (Array<'_, i64>, Array<'_, i64>),
    pattern: Option<Pattern<'_>>,
    probabilities: Array<'_, f64>,
    rewards: Array<'_, f64>,
    entry_rewards: Option<Array<'_, f64>>,
    flags: (bool, bool),
) -> PyResult<PyModel> {
    let state_count = shape.0;
    let (states, actions) = (pairs.0.as_slice()?, pairs.1.as_slice()?);
    let (probabilities, rewards) = (probabilities.as_slice()?, rewards.as_slice()?);
    let each = PerEntry {
        rewards: entry_rewards.as_ref().map(|it| it.as_slice()).transpose()?,
        terminated: None,
    };
    macro_rules! build {
        ($sparse:expr) => {{
            let sparse = $sparse;
            let rows = PairRows { state_count, states, actions, rewards, sparse, probabilities };
            match flags {
                (minimize, false) => Mdp::from_entries(rows, each, minimize),
                (minimize, true) => Mdp::from_rates(rows, minimize),
            }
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

impl GivenColumn<'_> {
    pub fn borrowed(&self) -> PyResult<Column<'_>> {
        Ok(match self {
            Self::Floats(numbers) => Column::Floats(numbers.as_slice()?),
            Self::Integers(numbers) => Column::Integers(numbers.as_slice()?),
            Self::Text(offsets, bytes) => Column::Text(offsets.as_slice()?, bytes.as_slice()?),
            Self::Coded(codes, texts) => Column::Coded(codes.as_slice()?, texts),
        })
    }
}

type Text<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<u8>>);

/// `cells` as a [`GivenColumn::Text`], if all are strings. Copying is faster than finding the distinct
/// ones, unless they are long.
#[pyfunction]
pub fn joined_text<'py>(py: Python<'py>, cells: Array<'py, Py<PyAny>>) -> Option<Text<'py>> {
    const LONG: usize = 64;
    let (cells, mut offsets, mut bytes) = (cells.as_array(), vec![0], Vec::new());
    offsets.reserve(cells.len());
    for cell in cells {
        bytes.extend_from_slice(
            cell.bind(py).cast_exact::<PyString>().ok()?.to_str().ok()?.as_bytes(),
        );
        offsets.push(bytes.len() as i64);
        if bytes.len() > LONG * cells.len() {
            return None;
        }
    }
    Some((offsets.into_pyarray(py), bytes.into_pyarray(py)))
}

#[pyfunction]
pub fn from_columns(
    names: Vec<String>,
    columns: Vec<GivenColumn<'_>>,
    reading: ReadKeywords,
) -> PyResult<PyModel> {
    let columns = columns.iter().map(GivenColumn::borrowed);
    let (columns, options) = (columns.collect::<PyResult<Vec<_>>>()?, reading.options()?);
    formats::from_columns(&names, &columns, &options).map(PyModel::from).map_err(raise)
}
