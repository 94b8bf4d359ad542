//! Sweeps and reports.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use valiter::report::Report;
use valiter::study::{Study, Sweeping};
use valiter::train::Problem;

use super::host::{LIBRARY, foreign};
use super::run::{object, problem, table};
use crate::error::raise;

/// Sweeps the study in a file, or in a dict with its `environments`. Returns a dict for each run.
#[pyfunction]
fn sweep<'py>(
    study: &Bound<'py, PyAny>,
    environments: Vec<Bound<'py, PyAny>>,
    out: PathBuf,
    workers: u16,
    ray: Option<&str>,
    progress: bool,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let py = study.py();
    let study = if let Ok(study) = study.cast::<PyDict>() {
        let mut problems = environments.iter().map(problem).collect::<PyResult<Vec<_>>>()?;
        for (number, problem) in (1..).zip(&mut problems) {
            if let Problem::Model { name, .. } = problem {
                *name = format!("model {number}");
            }
        }
        let table = table(study)?;
        py.detach(|| Study::new(table, problems, &LIBRARY))
    } else {
        let path: PathBuf = study.extract()?;
        py.detach(|| Study::read(&path, &LIBRARY))
    };
    let study = study.map_err(raise)?;
    let swept = py.detach(|| {
        let poll = &mut || Python::attach(|py| py.check_signals()).map_err(foreign);
        let cluster = ray.map(|address| study.connect(address, &LIBRARY)).transpose()?;
        let (workers, cluster) = (workers.into(), cluster.as_deref());
        study.sweep(&out, Sweeping { workers, progress, poll, host: &LIBRARY, cluster })
    });
    let mut rows = Vec::new();
    for (trial, outcome) in swept.map_err(raise)? {
        let row = PyDict::new(py);
        row.set_item("environment", trial.environment())?;
        row.set_item("variant", trial.variant())?;
        row.set_item("algorithm", trial.algorithm())?;
        row.set_item("seed", trial.seed)?;
        let figures = outcome.iter().flat_map(|outcome| &outcome.evaluation);
        for (name, value) in trial.varied().iter().chain(figures) {
            row.set_item(name, object(py, value)?)?;
        }
        row.set_item("seconds", outcome.as_ref().ok().map(|outcome| outcome.seconds))?;
        row.set_item("folder", trial.folder.as_os_str())?;
        row.set_item("error", outcome.err())?;
        rows.push(row);
    }
    Ok(rows)
}

#[pyfunction]
fn report(py: Python<'_>, runs: Vec<PathBuf>, out: PathBuf) -> PyResult<()> {
    py.detach(|| Report::read(&runs)?.write(&out)).map_err(raise)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(sweep, module)?)?;
    module.add_function(wrap_pyfunction!(report, module)?)
}
