//! Sweeps and reports.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use valiter::report::Report;
use valiter::study::{Maker, Study, Sweeping};
use valiter::train::Problem;

use super::host::{LIBRARY, foreign};
use super::run::{maker, object, table};
use crate::error::raise;

/// Sweeps the study in a file, or in a dict with its `environments` and their titles.
/// Returns a dict for each run.
#[pyfunction]
fn sweep<'py>(
    study: &Bound<'py, PyAny>,
    environments: Vec<(Bound<'py, PyAny>, Option<String>)>,
    eval_env: Option<Bound<'py, PyAny>>,
    out: PathBuf,
    workers: u16,
    ray: Option<&str>,
    progress: bool,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let py = study.py();
    let study = if let Ok(study) = study.cast::<PyDict>() {
        let mut problems = Vec::new();
        for (number, (environment, title)) in (1..).zip(environments) {
            let make = maker(&environment)?;
            let numbered: Maker = Box::new(move |kwargs| {
                let mut problem = make(kwargs)?;
                if let Problem::Model { name, .. }
                | Problem::Rules(valiter::train::Simulated { name, .. }) = &mut problem
                {
                    *name = format!("model {number}");
                }
                Ok(problem)
            });
            problems.push((numbered, title));
        }
        let (table, eval_env) = (table(study)?, eval_env.as_ref().map(maker).transpose()?);
        py.detach(|| Study::with_objects(table, problems, eval_env, &LIBRARY))
    } else {
        let path: PathBuf = study.extract()?;
        py.detach(|| Study::read(&path, &LIBRARY))
    };
    let study = study.map_err(raise)?;
    for note in study.notes() {
        py.import("warnings")?.call_method1("warn", (note, py.None(), 2))?;
    }
    let swept = py.detach(|| {
        let poll = &mut || Python::attach(|py| py.check_signals()).map_err(foreign);
        let cluster =
            ray.map(|address| study.connect(address, Some(super::ray::connect))).transpose()?;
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

/// Writes the page, and returns the report as JSON.
#[pyfunction]
fn report(py: Python<'_>, runs: Vec<PathBuf>, out: PathBuf) -> PyResult<String> {
    let write = |report: Report| report.write(&out).map(|()| report.to_json().to_string());
    py.detach(|| Report::read(&runs).and_then(write)).map_err(raise)
}

register! { functions: sweep, report; }
