//! What will happen under the policy of a solution or an evaluation.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use valiter::mdp::{self, Forecast, Options, Simulation, Steps};

use super::{Floats, Policies, PyAnswer, watched};
use crate::error::raise;

type Indices<'py> = Bound<'py, PyArray1<u32>>;
/// The states, the actions and the next states; the times; and each measure.
type TraceRows<'py> = ([Indices<'py>; 3], Floats<'py>, Vec<Floats<'py>>);
/// The returns, the lengths and the times.
type Sampled<'py> = (Floats<'py>, Indices<'py>, Floats<'py>);

#[pyclass(module = "valiter._native", frozen, name = "Forecast")]
pub struct PyForecast {
    answer: Py<PyAnswer>,
    policies: Py<Policies>,
}

impl PyForecast {
    fn ask<T: Send>(
        &self,
        py: Python<'_>,
        question: impl FnOnce(Forecast) -> mdp::Result<T> + Send,
    ) -> PyResult<T> {
        let (PyAnswer { mdp, solution }, Policies(policies)) =
            (self.answer.get(), self.policies.get());
        let work = |options: &Options| question(Forecast::new(mdp, policies, solution, options)?);
        watched(py, Options::default(), false, work)?.map_err(raise)
    }
}

#[pymethods]
impl PyForecast {
    #[new]
    fn new(answer: Py<PyAnswer>, policies: Py<Policies>) -> Self {
        Self { answer, policies }
    }

    /// Each measure, its total and the bound of that.
    fn totals(&self, py: Python<'_>) -> PyResult<Vec<(String, f64, f64)>> {
        self.ask(py, |it| {
            Ok(it.totals()?.iter().map(|&(name, it)| (name.into(), it.value, it.bound)).collect())
        })
    }

    fn trace<'py>(&self, py: Python<'py>, steps: Option<usize>) -> PyResult<Floats<'py>> {
        Ok(self.ask(py, |forecast| forecast.trace(steps))?.into_pyarray(py))
    }

    fn simulate<'py>(
        &self,
        py: Python<'py>,
        episodes: usize,
        steps: Option<usize>,
        seed: u64,
        keeps_steps: bool,
    ) -> PyResult<(Sampled<'py>, (f64, f64), Option<TraceRows<'py>>)> {
        let found =
            self.ask(py, |forecast| forecast.simulate(episodes, steps, seed, keeps_steps))?;
        let (mean, Simulation { returns, lengths, times, steps }) = (found.mean(), found);
        let rows = |Steps { states, actions, next_states, times, measures }| {
            let measures = measures.into_iter().map(|column: Vec<f64>| column.into_pyarray(py));
            (
                [states, actions, next_states].map(|it| it.into_pyarray(py)),
                times.into_pyarray(py),
                measures.collect(),
            )
        };
        Ok((
            (returns.into_pyarray(py), lengths.into_pyarray(py), times.into_pyarray(py)),
            mean,
            steps.map(rows),
        ))
    }

    #[staticmethod]
    fn quantiles(
        returns: numpy::PyReadonlyArray1<'_, f64>,
        shares: Vec<f64>,
    ) -> PyResult<Vec<f64>> {
        let returns = returns.as_array().to_vec();
        Simulation { returns, ..Simulation::default() }.quantiles(&shares).map_err(raise)
    }
}
