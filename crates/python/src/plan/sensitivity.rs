//! The weights at which decisions change.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use valiter::mdp::{self, Change, Sensitivity};
use valiter::{report, results};

use super::{Figures, Integers, figures, options, watched};
use crate::error::raise;
use crate::model::PyModel;

/// What `valiter.Sensitivity` holds.
#[pyclass(module = "valiter._native", frozen)]
pub struct Breakpoints {
    model: Py<PyModel>,
    found: Sensitivity,
}

#[pymethods]
impl Breakpoints {
    #[new]
    fn new(
        model: Bound<'_, PyModel>,
        measure: &str,
        range: (f64, f64),
        settings: &Bound<'_, PyDict>,
        progress: bool,
    ) -> PyResult<Self> {
        let mdp = model.borrow().mdp.clone();
        let work = |options: &mdp::Options| mdp::sensitivity(&mdp, measure, range, options);
        let found = watched(model.py(), options(settings)?, progress, work)?.map_err(raise)?;
        Ok(Self { model: model.unbind(), found })
    }

    /// The measure, the horizon and the first policy.
    fn summary<'py>(&self, py: Python<'py>) -> (&str, Option<usize>, Integers<'py>) {
        (&self.found.measure, self.found.horizon, PyArray1::from_slice(py, &self.found.policy))
    }

    /// The breakpoints; and between them the objective, and the measure's totals.
    fn figures<'py>(&self, py: Python<'py>) -> [Figures<'py>; 3] {
        let Sensitivity { breakpoints, totals, .. } = &self.found;
        [
            figures(py, breakpoints.iter().map(|it| it.weight)),
            figures(py, totals.iter().map(|it| it.0)),
            figures(py, totals.iter().map(|it| it.1)),
        ]
    }

    /// At each breakpoint, each change's stage, state, old action and new one.
    fn changes(&self) -> Vec<Vec<[usize; 4]>> {
        let parts = |&Change { stage, state, from, to }: &Change| [stage, state, from, to];
        self.found.breakpoints.iter().map(|it| it.changes.iter().map(parts).collect()).collect()
    }

    /// The header and the first rows, as the terminal shows them.
    fn texts(&self, py: Python<'_>, limit: usize) -> Vec<[String; 7]> {
        results::sensitivity::texts(&self.model.borrow(py).mdp, &self.found)
            .take(1 + limit)
            .collect()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let model = self.model.borrow(py);
        model.check_output(&path)?;
        match report::check_path(&path) {
            Ok(()) => report::write_sensitivity(&path, &model.name(), &model.mdp, &self.found),
            Err(_) => results::sensitivity::write(&path, &model.mdp, &self.found),
        }
        .map_err(raise)
    }
}
