//! Models from data: several frames as the sheets of a workbook, counts, and Parquet files.

use std::collections::HashMap;
use std::path::Path;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use valiter::formats::{self, Column, Scale, Worksheet};
use valiter::mdp::{Mdp, Sample};

use super::arrays::GivenColumn;
use super::{PyModel, ReadKeywords};
use crate::error::raise;

type Frame<'py> = (Vec<String>, Vec<GivenColumn<'py>>);

fn borrowed<'a>(columns: &'a [GivenColumn]) -> PyResult<Vec<Column<'a>>> {
    columns.iter().map(GivenColumn::borrowed).collect()
}

#[pyfunction]
fn from_sheets(
    py: Python<'_>,
    frames: Vec<(String, Frame<'_>)>,
    reading: ReadKeywords,
) -> PyResult<PyModel> {
    let sheet = |(name, (names, columns)): (String, Frame)| {
        let text = formats::to_text(&names, &borrowed(&columns)?).map_err(raise)?;
        Ok(Worksheet { name, text, is_hidden: false })
    };
    let (sheets, options) =
        (frames.into_iter().map(sheet).collect::<PyResult<Vec<_>>>()?, reading.options()?);
    py.detach(|| formats::from_sheets(&sheets, &options)).map(PyModel::from).map_err(raise)
}

/// What the rows of a matrix sum to, by their `sums`; `None` if they are counts.
#[pyfunction]
fn row_total(sums: Vec<f64>, whole: bool) -> Option<f64> {
    match Scale::of(&sums, whole) {
        Scale::Probabilities => Some(1.0),
        Scale::Percentages => Some(100.0),
        Scale::Counts => None,
    }
}

/// `model` as counted from data, with the `counts` of each state and action.
#[pyfunction]
fn observed(
    model: &PyModel,
    counts: HashMap<(u32, u32), f64>,
    terminal: Vec<usize>,
) -> PyResult<PyModel> {
    let terminal =
        Vec::from_iter(terminal.iter().map(|&at| model.mdp.states().get(at).into_owned()));
    let sample = |state, action| Sample {
        count: *counts.get(&(state, action)).unwrap_or(&0.0),
        scatter: 0.0,
    };
    formats::observed(Mdp::clone(&model.mdp), sample, &[], &terminal)
        .map(PyModel::from)
        .map_err(raise)
}

/// How often each state and action was seen, as a flat table; `None` unless `model` is from data.
#[pyfunction]
fn observations<'py>(
    py: Python<'py>,
    model: &PyModel,
) -> PyResult<Option<Bound<'py, PyArray1<f64>>>> {
    let counts = Vec::from_iter(model.mdp.samples().iter().map(|sample| sample.count));
    let table = model.mdp.is_observed().then(|| crate::plan::by_action(&model.mdp, &counts, 0.0));
    Ok(table.transpose()?.map(|table| table.into_pyarray(py)))
}

/// The same model with every action in every state; `None` unless it is from data.
#[pyfunction]
fn with_every_action(model: &PyModel) -> PyResult<Option<PyModel>> {
    let wider = model.mdp.is_observed().then(|| model.mdp.with_every_action()).transpose();
    Ok(wider.map_err(raise)?.map(|mdp| PyModel { inputs: model.inputs.clone(), ..mdp.into() }))
}

#[pyfunction]
fn caveat(model: &PyModel) -> Option<String> {
    valiter::results::uncertainty::caveat(&model.mdp)
}

pub fn read_arrow(path: &Path, take: &mut dyn FnMut(&[String], &[Column])) -> formats::Result<()> {
    Python::attach(|py| {
        let mut read = || {
            let frame = py.import("valiter._frames")?.call_method1("read_arrow", (path,))?;
            let (names, columns): Frame = frame.extract()?;
            let columns = borrowed(&columns)?;
            take(&names, &columns);
            PyResult::Ok(())
        };
        read().map_err(|error| formats::Error::Input(error.value(py).to_string()))
    })
}

register! {
    functions: from_sheets, observations, with_every_action, caveat, row_total, observed;
}
