//! Stepping models from Python, and policies that speak in the variables of rules.

use std::sync::Mutex;

use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use valiter::env::{Action, Entry, Environment, Random, Space, Stream};
use valiter::mdp;
use valiter::rules::{self, Formula, Simulation, Simulator, View};

use super::agent::PyAgent;
use crate::error::raise;
use crate::model::PyModel;
use crate::plan::{options, watched};
use crate::rules::PyRules;

/// The forms in which Python hands over a policy for rules.
#[derive(FromPyObject)]
enum GivenPolicy<'py> {
    Agent(Bound<'py, PyAgent>),
    Formula(Bound<'py, PyRules>),
    Table(PyReadonlyArray1<'py, i64>),
}

/// The number of the action that an agent or a formula takes in each state.
#[pyfunction]
fn tabulate<'py>(
    model: &PyRules,
    policy: GivenPolicy<'py>,
    settings: &Bound<'py, PyDict>,
    progress: bool,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let (py, options, model) = (settings.py(), options(settings)?, &model.0);
    let table = match policy {
        GivenPolicy::Agent(agent) => {
            let agent = agent.get().copy(py)?;
            watched(py, options, progress, |options| Ok(agent.tabulate(model, options)))?
                .map_err(raise)?
                .map_err(raise)
        }
        GivenPolicy::Formula(rule) => {
            let (formula, simulator) =
                Formula::new(model, &rule.get().0, options.horizon).map_err(raise)?;
            let ask = |options: &_| rules::tabulate(&simulator, || Ok(formula.clone()), options);
            watched(py, options, progress, ask)?.map_err(raise)
        }
        GivenPolicy::Table(table) => Ok(table.to_vec()?),
    };
    Ok(table?.into_pyarray(py))
}

/// Each episode's estimate of the start value, and the criterion.
#[pyfunction]
fn simulate<'py>(
    model: &PyRules,
    policy: GivenPolicy<'py>,
    episodes: (Option<usize>, u64),
    settings: &Bound<'py, PyDict>,
    progress: bool,
) -> PyResult<(Bound<'py, PyArray1<f64>>, &'static str)> {
    let (py, options, model) = (settings.py(), options(settings)?, &model.0);
    let Simulation { returns, criterion } = match policy {
        GivenPolicy::Agent(agent) => {
            let agent = agent.get().copy(py)?;
            watched(py, options, progress, |options| Ok(agent.simulate(model, episodes, options)))?
                .map_err(raise)?
                .map_err(raise)
        }
        GivenPolicy::Formula(rule) => {
            let (formula, simulator) =
                Formula::new(model, &rule.get().0, options.horizon).map_err(raise)?;
            let play = |options: &_| {
                rules::simulate(&simulator, || Ok(formula.clone()), episodes, options)
            };
            watched(py, options, progress, play)?.map_err(raise)
        }
        GivenPolicy::Table(table) => {
            let (table, view) =
                (table.to_vec()?, View { flat: true, horizon: options.horizon, ..View::default() });
            let simulator = Simulator::new(model, "the model", view).map_err(raise)?;
            let play =
                |options: &_| rules::simulate(&simulator, || Ok(&table[..]), episodes, options);
            watched(py, options, progress, play)?.map_err(raise)
        }
    }?;
    Ok((returns.into_pyarray(py), criterion.name()))
}

/// Shows an agent the states of the rules that it learned on.
#[pyclass(module = "valiter._native")]
struct Observer(Simulator);

#[pymethods]
impl Observer {
    /// Nothing if `policy` did not learn on rules.
    #[staticmethod]
    fn of(py: Python<'_>, policy: &PyAgent) -> PyResult<Option<Self>> {
        let agent = policy.lock(py);
        let simulator =
            agent.rules().and_then(|own| own.map(|own| agent.simulator(&own)).transpose());
        Ok(simulator.map_err(raise)?.map(Self))
    }

    #[getter]
    fn horizon(&self) -> Option<usize> {
        View::of(&self.0.spec, self.0.rules()).horizon
    }

    fn rules(&self) -> PyRules {
        PyRules(self.0.rules().clone())
    }

    /// `what` the agent says of the `state`, unless that allows no action.
    fn ask(
        &mut self,
        policy: &Bound<'_, PyAgent>,
        what: &str,
        state: Vec<(String, String)>,
        stage: Option<usize>,
    ) -> PyResult<Option<Vec<f64>>> {
        if stage.is_none() && self.horizon().is_some() {
            return Err(PyValueError::new_err(
                "the agent learned under a horizon, so give the stage",
            ));
        }
        let places = self.0.rules().states().places(&state).map_err(raise)?;
        if !self.0.set(&places, stage.unwrap_or(0)).map_err(raise)? {
            return Ok(None);
        }
        let (agent, at) = (&mut *policy.get().lock(policy.py()), &self.0);
        let (seen, mask, actions) = (at.observation(), at.mask(), &at.spec.actions);
        let (mut action, mut figures) = (vec![0.0; actions.width()], vec![0.0; actions.choices()]);
        let answer = match what {
            "value" => agent.value(seen, mask).map(|value| vec![value]),
            "q_values" => agent.q_values(seen, mask, &mut figures).map(|()| figures),
            "probabilities" => agent.probabilities(seen, mask, &mut figures).map(|()| figures),
            _ => agent
                .act(seen, mask, what == "best", &mut action)
                .map(|()| at.action_places(&action)),
        };
        answer.map(Some).map_err(raise)
    }
}

/// A model that Gymnasium's interface steps. The mutex only makes it `Sync`.
#[pyclass(module = "valiter._native")]
struct Stepper(Mutex<(Box<dyn Environment>, Random)>);

/// An observation, and the actions that it allows unless it allows all.
type Observed = (Vec<f32>, Option<Vec<u32>>);
/// An entry of a space: its number of choices, or else its bounds.
type SpaceEntry = (Option<usize>, f32, f32);

#[pymethods]
impl Stepper {
    #[new]
    fn new(model: &Bound<'_, PyAny>, horizon: Option<usize>) -> PyResult<Self> {
        let environment: Box<dyn Environment> = match (model.cast::<PyRules>(), horizon) {
            (Ok(rules), _) => {
                let view = View { horizon, ..View::default() };
                Box::new(Simulator::new(&rules.get().0, "the model", view).map_err(raise)?)
            }
            (_, Some(_)) => {
                return Err(PyValueError::new_err("horizon needs a model given as rules"));
            }
            _ => Box::new(
                mdp::Simulator::new(&model.cast::<PyModel>()?.borrow().mdp, "the model")
                    .map_err(raise)?,
            ),
        };
        Ok(Self(Mutex::new((environment, Stream::Environment(0).of(0)))))
    }

    /// The entries of an observation and of an action, and the model's own time limit.
    fn spaces(&mut self) -> ([Vec<SpaceEntry>; 2], Option<u64>) {
        let describe = |entry: Entry| match entry {
            Entry::Real { low, high } => (None, low, high),
            _ => (entry.count(), 0.0, 1.0),
        };
        let spec = self.parts().0.spec();
        let entries = [&spec.observations, &spec.actions]
            .map(|it| it.entries().into_iter().map(describe).collect());
        (entries, spec.max_episode_steps)
    }

    fn reset(&mut self, seed: u64) -> PyResult<Observed> {
        let (environment, random) = self.parts();
        *random = Stream::Environment(0).of(seed);
        environment.reset(random).map_err(raise)?;
        Ok(self.observed())
    }

    /// Also returns the reward, and whether the episode is over.
    fn step(&mut self, action: Vec<f32>) -> PyResult<(Observed, f64, bool)> {
        let (environment, random) = self.parts();
        let space = &environment.spec().actions;
        valiter::train::check_observation(space, &space.entries(), &action).map_err(|_| {
            PyValueError::new_err(format!("the action {action:?} lies outside {space}"))
        })?;
        let action = match space {
            Space::Discrete { .. } => Action::Index(action[0] as usize),
            _ => Action::Row(&action),
        };
        let step = environment.step(action, random).map_err(raise)?;
        Ok((self.observed(), step.reward, step.status.is_over()))
    }
}

impl Stepper {
    fn parts(&mut self) -> &mut (Box<dyn Environment>, Random) {
        self.0.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn observed(&mut self) -> Observed {
        let (environment, _) = self.parts();
        (environment.observation().into(), environment.legal().map(Vec::from))
    }
}

register! { classes: Observer, Stepper; functions: tabulate, simulate; }
