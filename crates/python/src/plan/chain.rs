//! The Markov chain of a model under a policy.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use valiter::mdp::{self, Chain, Matrix, Mdp, Options};

use super::{Figures, Floats, Integers, Policies, PyAnswer, by_action, figures, watched};
use crate::error::raise;
use crate::model::PyModel;

type Start<'py> = PyReadonlyArray1<'py, f64>;
type Indices<'py> = Bound<'py, PyArray1<u32>>;
/// The entries, their columns, the row starts and the width.
type Compressed<'py> = (Floats<'py>, Indices<'py>, Indices<'py>, usize);
/// The states, actions, rewards, returns, log probability, and whether it ended.
type Episode<'py> = (Integers<'py>, Integers<'py>, Floats<'py>, Floats<'py>, f64, bool);

/// What `valiter.Chain` holds.
#[pyclass(module = "valiter._native", frozen, name = "Process")]
pub struct PyChain {
    mdp: Arc<Mdp>,
    policies: Py<Policies>,
}

impl PyChain {
    fn ask<T: Send>(
        &self,
        py: Python<'_>,
        question: impl FnOnce(Chain) -> mdp::Result<T> + Send,
    ) -> PyResult<T> {
        let (mdp, policy) = (&self.mdp, &self.policies.get().0[0]);
        let work = |options: &Options| question(Chain::new(mdp, policy, options)?);
        watched(py, Options::default(), false, work)?.map_err(raise)
    }
}

fn compressed(py: Python<'_>, matrix: Matrix) -> Compressed<'_> {
    let Matrix { width, starts, columns, entries } = matrix;
    (entries.into_pyarray(py), columns.into_pyarray(py), starts.into_pyarray(py), width)
}

#[pymethods]
impl PyChain {
    #[new]
    fn new(model: &PyModel, policies: Py<Policies>) -> PyResult<Self> {
        match policies.get().0.len() {
            1 => Ok(Self { mdp: model.mdp.clone(), policies }),
            _ => Err(PyValueError::new_err("a chain needs one policy, not one for each stage")),
        }
    }

    fn matrix<'py>(&self, py: Python<'py>) -> PyResult<Compressed<'py>> {
        Ok(compressed(py, self.ask(py, |chain| Ok(chain.matrix()))?))
    }

    fn pair_matrix<'py>(&self, py: Python<'py>) -> Compressed<'py> {
        compressed(py, self.mdp.matrix())
    }

    fn policy_matrix<'py>(&self, py: Python<'py>) -> PyResult<Compressed<'py>> {
        Ok(compressed(py, self.ask(py, |chain| Ok(chain.policy_matrix()))?))
    }

    fn rewards<'py>(&self, py: Python<'py>) -> PyResult<Floats<'py>> {
        Ok(self.ask(py, |chain| Ok(chain.rewards()))?.into_pyarray(py))
    }

    fn pair_rewards<'py>(&self, py: Python<'py>) -> Floats<'py> {
        PyArray1::from_slice(py, self.mdp.rewards())
    }

    /// The state and the action of each pair, side by side.
    fn pairs<'py>(&self, py: Python<'py>) -> Indices<'py> {
        let mdp = &self.mdp;
        let of_state = |state| mdp.pairs(state).flat_map(move |pair| [state, mdp.action(pair)]);
        PyArray1::from_iter(
            py,
            (0..mdp.states().len()).flat_map(of_state).map(|index| index as u32),
        )
    }

    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Indices<'py>, usize)>> {
        let classes = self.ask(py, |chain| chain.classes())?.into_iter();
        Ok(classes.map(|class| (class.states.into_pyarray(py), class.period)).collect())
    }

    fn distribution<'py>(
        &self,
        py: Python<'py>,
        start: Start,
        steps: &Bound<'py, PyAny>,
    ) -> PyResult<Floats<'py>> {
        let (start, count, time) = (&start.to_vec()?, steps.extract().ok(), steps.extract()?);
        let found = self.ask(py, |chain| match count {
            Some(steps) => chain.distribution(start, steps),
            None => chain.distribution_at(start, time),
        });
        Ok(found?.into_pyarray(py))
    }

    fn hitting_times<'py>(&self, py: Python<'py>, targets: Vec<u32>) -> PyResult<Figures<'py>> {
        Ok(figures(py, self.ask(py, |chain| chain.hitting_times(&targets))?))
    }

    /// The states of each destination, and the chances.
    fn absorption<'py>(&self, py: Python<'py>) -> PyResult<(Vec<Vec<u32>>, Figures<'py>)> {
        let found = self.ask(py, |chain| chain.absorption())?;
        Ok((found.destinations, figures(py, found.chances)))
    }

    fn stationary<'py>(&self, py: Python<'py>, start: Start) -> PyResult<Floats<'py>> {
        let start = &start.to_vec()?;
        Ok(self.ask(py, |chain| chain.stationary(start))?.into_pyarray(py))
    }

    fn occupancy<'py>(&self, py: Python<'py>, start: Start, gamma: f64) -> PyResult<Floats<'py>> {
        let start = &start.to_vec()?;
        Ok(self.ask(py, |chain| chain.occupancy(start, gamma))?.into_pyarray(py))
    }

    fn averages(&self, py: Python<'_>, start: Start, answer: &PyAnswer) -> PyResult<(f64, f64)> {
        let start = &start.to_vec()?;
        self.ask(py, |chain| chain.averages(start, &answer.solution))
            .map(|it| (it.value, it.reward))
    }

    fn gradient<'py>(
        &self,
        py: Python<'py>,
        start: Start,
        answer: &PyAnswer,
    ) -> PyResult<Floats<'py>> {
        let start = &start.to_vec()?;
        let gradient = self.ask(py, |chain| chain.gradient(start, &answer.solution))?;
        Ok(by_action(&self.mdp, &gradient, f64::NAN)?.into_pyarray(py))
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        start: Start,
        episodes: usize,
        steps: usize,
        gamma: f64,
        seed: u64,
    ) -> PyResult<Vec<Episode<'py>>> {
        /// What Python's objects take for one episode, and both languages' arrays for one step.
        const BYTES: (usize, usize) = (800, 48);
        let start = &start.to_vec()?;
        let drawn = self.ask(py, |chain| {
            let fits =
                |bytes| mdp::check_memory(bytes, || format!("a sample of {episodes} episodes"));
            mdp::check_discount(gamma).and_then(|()| fits(episodes as f64 * BYTES.0 as f64))?;
            let (mut paths, mut taken) = (Vec::new(), 0);
            for path in chain.sample(start, steps, seed)?.take(episodes) {
                paths.push(path?);
                taken += paths[paths.len() - 1].actions.len();
                // The episodes so far show what all of them will take.
                if paths.len() >= 16 && paths.len().is_power_of_two() {
                    fits((BYTES.0 + BYTES.1 * taken / paths.len()) as f64 * episodes as f64)?;
                }
            }
            Ok(paths)
        })?;
        let wide = |indices: &[u32]| {
            PyArray1::from_slice(py, &Vec::from_iter(indices.iter().map(|&it| i64::from(it))))
        };
        let episode = |path: mdp::Trajectory| {
            let (rewards, returns) = (PyArray1::from_slice(py, &path.rewards), path.returns(gamma));
            let (states, actions) = (wide(&path.states), wide(&path.actions));
            let returns = PyArray1::from_slice(py, &returns);
            (states, actions, rewards, returns, path.log_probability, path.terminated)
        };
        Ok(drawn.into_iter().map(episode).collect())
    }

    fn log_probability(
        &self,
        py: Python<'_>,
        start: Start,
        states: Vec<u32>,
        actions: Option<Vec<u32>>,
    ) -> PyResult<f64> {
        let start = &start.to_vec()?;
        self.ask(py, |chain| chain.log_probability(start, &states, actions.as_deref()))
    }
}
