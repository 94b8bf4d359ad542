//! Exact answers: solving, evaluating and reading the results.

mod chain;
mod forecast;
pub(crate) mod pickling;
mod sensitivity;
mod uncertainty;

use std::sync::{Arc, Mutex};

use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use valiter::mdp::declaration::{Declaration, Place};
use valiter::mdp::{self, LogOptions, Mdp, Options, Policy, Reach, Solution};
use valiter::results;
use valiter::synonyms::with_keywords;

use crate::error::raise;
use crate::model::PyModel;

type Floats<'py> = Bound<'py, PyArray1<f64>>;
type Integers<'py> = Bound<'py, PyArray1<i64>>;

/// Some figures, and their bounds.
type Figures<'py> = (Floats<'py>, Floats<'py>);

fn figures(py: Python<'_>, figures: impl IntoIterator<Item = mdp::Figure>) -> Figures<'_> {
    let (values, bounds): (Vec<_>, Vec<_>) =
        figures.into_iter().map(|it| (it.value, it.bound)).unzip();
    (values.into_pyarray(py), bounds.into_pyarray(py))
}

/// What `valiter.Solution` holds.
#[pyclass(module = "valiter._native", frozen, name = "Answer")]
pub struct PyAnswer {
    pub mdp: Arc<Mdp>,
    pub solution: Solution,
}

/// A checked policy, or one for each stage.
#[pyclass(module = "valiter._native", frozen)]
pub struct Policies(pub Vec<Policy>);

/// The forms in which Python hands over a policy.
#[derive(FromPyObject)]
enum GivenPolicies<'py> {
    /// A row of actions for each stage.
    Actions(PyReadonlyArray2<'py, i64>),
    Table(PyReadonlyArray2<'py, f64>),
    Name(String),
    /// States, actions and their probabilities.
    Entries(Vec<usize>, Vec<i64>, Vec<f64>),
    /// What [`Policies::weights`] gave.
    Weights(Vec<PyReadonlyArray1<'py, f64>>),
}

#[pymethods]
impl Policies {
    #[new]
    fn new(model: &PyModel, given: Option<GivenPolicies<'_>>) -> PyResult<Self> {
        let mdp = &model.mdp;
        let policies = match given {
            None => Policy::only(mdp).map(|policy| vec![policy]),
            Some(GivenPolicies::Name(name)) => {
                return valiter::train::policies(&name, mdp).map(Self).map_err(raise);
            }
            Some(GivenPolicies::Weights(stages)) => stages
                .iter()
                .map(|stage| Policy::from_pairs(mdp, stage.as_array().to_vec()))
                .collect(),
            Some(GivenPolicies::Entries(states, actions, shares)) => {
                let entries = states.into_iter().zip(actions).zip(shares);
                let entries = entries.map(|((state, action), share)| (state, action, share));
                Policy::from_entries(mdp, entries).map(|policy| vec![policy])
            }
            Some(GivenPolicies::Table(table)) => {
                Policy::from_table(mdp, table.as_slice()?).map(|p| vec![p])
            }
            Some(GivenPolicies::Actions(stages)) => {
                let (stages, stage) =
                    (stages.as_array(), |row: Vec<i64>| Policy::from_actions(mdp, &row));
                stages.rows().into_iter().map(|row| stage(row.to_vec())).collect()
            }
        };
        policies.map(Self).map_err(raise)
    }

    /// The probability of each pair, at each stage.
    fn weights<'py>(&self, py: Python<'py>) -> Vec<Floats<'py>> {
        self.0.iter().map(|policy| PyArray1::from_slice(py, policy.weights())).collect()
    }
}

/// Runs `work` without the interpreter's lock, and lets Ctrl-C stop it.
pub(crate) fn watched<T: Send>(
    py: Python<'_>,
    mut options: Options,
    progress: bool,
    work: impl FnOnce(&Options) -> mdp::Result<T> + Send,
) -> PyResult<mdp::Result<T>> {
    let signal = Arc::new(Mutex::new(Ok(())));
    let heard = signal.clone();
    options.watch = Some(valiter::cli::watch(progress, move || {
        let Ok(mut heard) = heard.lock() else { return false };
        *heard = Python::attach(|py| py.check_signals());
        heard.is_ok()
    }));
    let outcome = py.detach(move || work(&options));
    signal.lock().map_or(Ok(()), |mut signal| std::mem::replace(&mut *signal, Ok(())))?;
    Ok(outcome)
}

pub(crate) fn options(settings: &Bound<'_, PyDict>) -> PyResult<Options> {
    let mut options = Options::default();
    for (key, value) in settings.iter().filter(|(_, value)| !value.is_none()) {
        let key: String = key.extract()?;
        let floats = || PyResult::Ok(Some(value.extract::<PyReadonlyArray1<f64>>()?.to_vec()?));
        let flag = || value.extract::<bool>().or_else(|_| value.extract::<u8>().map(|it| it > 0));
        let count = || {
            let count = value.extract::<u64>().ok().filter(|&count| count > 0);
            count.ok_or_else(|| PyValueError::new_err("it must be a whole number, 1 or more"))
        };
        let by_measure = || {
            let items = value.call_method0("items").and_then(|items| {
                items
                    .try_iter()?
                    .map(|item| item?.extract())
                    .collect::<PyResult<Vec<(String, f64)>>>()
            });
            items.map_err(|_| PyValueError::new_err("it must be a dict of measures and numbers"))
        };
        let mut set = || {
            let find = |it: &Declaration| it.name == key;
            let declared = match options.log.declared().iter().any(find) {
                true => options.log.declared().into_iter().find(find),
                false => options.declared().into_iter().find(find),
            };
            let Some(Declaration { field, value_name, .. }) = declared else {
                let (own, for_logs) = (&mut Options::default(), &mut LogOptions::default());
                let known = own.declared().into_iter().chain(for_logs.declared());
                let known = Vec::from_iter(known.map(|it| it.name).chain(["avoid"]));
                let advice = valiter::synonyms::advice(&key, known.into_iter());
                return Err(PyValueError::new_err(format!("there is no such setting{advice}")));
            };
            match field {
                Place::Switch(field) => *field = flag()?,
                Place::Choice(field) => *field = Some(flag()?),
                Place::Number(field) => *field = value.extract()?,
                Place::Count(field) => *field = Some(count()? as usize),
                Place::Whole(field) if value_name == "N" => *field = Some(count()?),
                Place::Whole(field) => *field = value.extract()?,
                Place::Criterion(field) => {
                    *field = Some(value.extract::<&str>()?.parse().map_err(raise)?)
                }
                Place::Method(field) => *field = value.extract::<&str>()?.parse().map_err(raise)?,
                Place::ByMeasure(field) => *field = by_measure()?,
                Place::Reach(field) => {
                    let (goal, avoid) = value.extract()?;
                    *field = Some(Reach { goal, avoid })
                }
                Place::ByState(field) => *field = floats()?,
                Place::Policy(field) => *field = value.cast::<Policies>()?.get().0.first().cloned(),
            }
            Ok(())
        };
        set().map_err(|error| {
            PyValueError::new_err(format!("{key}={value:?}: {}", error.value(settings.py())))
        })?;
    }
    Ok(options)
}

/// Solves `model`, or evaluates `policies` in it. An answer that falls short comes with the reason.
#[pyfunction]
fn answer(
    model: &Bound<'_, PyModel>,
    policies: Option<&Policies>,
    settings: &Bound<'_, PyDict>,
    progress: bool,
) -> PyResult<(PyAnswer, Option<String>)> {
    let mdp = model.borrow().mdp.clone();
    let found = watched(model.py(), options(settings)?, progress, |options| match policies {
        Some(Policies(stages)) => mdp::evaluate_stages(&mdp, stages, options),
        None => mdp::solve(&mdp, options),
    });
    match found? {
        Ok(solution) => Ok((PyAnswer { mdp, solution }, None)),
        Err(mdp::Error::Uncertified { message, best }) => {
            Ok((PyAnswer { mdp, solution: *best }, Some(message)))
        }
        Err(error) => Err(raise(error)),
    }
}

/// One entry for each pair, as a flat table of states × actions with `blank` for the rest.
pub fn by_action(mdp: &Mdp, entries: &[f64], blank: f64) -> PyResult<Vec<f64>> {
    check_tables(mdp, 1)?;
    let actions = mdp.actions().len();
    let mut table = vec![blank; mdp.states().len() * actions];
    for (state, row) in table.chunks_mut(actions).enumerate() {
        mdp.pairs(state).for_each(|pair| row[mdp.action(pair)] = entries[pair]);
    }
    Ok(table)
}

fn check_tables(mdp: &Mdp, count: usize) -> PyResult<()> {
    let entries = count as f64 * mdp.states().len() as f64 * mdp.actions().len() as f64;
    mdp::check_memory(8.0 * entries, || "a table of states × actions".into()).map_err(raise)
}

impl PyAnswer {
    fn tables<'py>(
        &self,
        py: Python<'py>,
        blank: f64,
        stage: impl Fn(usize) -> mdp::Result<Vec<f64>>,
    ) -> PyResult<Floats<'py>> {
        let (mdp, stages) = (&self.mdp, self.solution.stages());
        check_tables(mdp, 2 * stages)?;
        let tables = (0..stages).map(|at| by_action(mdp, &stage(at).map_err(raise)?, blank));
        Ok(tables.collect::<PyResult<Vec<_>>>()?.concat().into_pyarray(py))
    }
}

#[pymethods]
impl PyAnswer {
    /// The answer for `model` that was taken apart into `parts`.
    #[new]
    fn new(model: &PyModel, parts: pickling::Parts<'_>) -> PyResult<Self> {
        Ok(Self { mdp: model.mdp.clone(), solution: parts.try_into()? })
    }

    fn parts<'py>(&self, py: Python<'py>) -> pickling::Parts<'py> {
        pickling::Parts::of(py, &self.solution)
    }

    /// The bound, method, criterion, gamma, horizon, minimize, sweeps and notes.
    fn summary(&self) -> (f64, &str, &str, f64, Option<usize>, bool, u64, Vec<String>) {
        let Solution { bound, method, criterion, gamma, horizon, minimize, sweeps, .. } =
            self.solution;
        (
            bound,
            method,
            criterion.name(),
            gamma,
            horizon,
            minimize,
            sweeps,
            self.solution.notes.iter().map(|note| with_keywords(note)).collect(),
        )
    }

    /// A copy or, under a horizon, where that could take gigabytes, a read-only view.
    fn values<'py>(this: Bound<'py, Self>) -> Floats<'py> {
        let solution = &this.get().solution;
        if solution.horizon.is_none() {
            return PyArray1::from_slice(this.py(), &solution.values);
        }
        let values = numpy::ndarray::aview1(&solution.values);
        // SAFETY: the array keeps `this` alive, and a frozen class never moves or changes its values.
        let view = unsafe { PyArray1::borrow_from_array(&values, this.clone().into_any()) };
        view.readwrite().make_nonwriteable();
        view
    }

    fn policy<'py>(&self, py: Python<'py>) -> Integers<'py> {
        PyArray1::from_slice(py, &self.solution.policy)
    }

    fn gain<'py>(&self, py: Python<'py>) -> Option<Floats<'py>> {
        self.solution.gain.as_ref().map(|gain| PyArray1::from_slice(py, gain))
    }

    fn start_value(&self, start: PyReadonlyArray1<'_, f64>) -> PyResult<f64> {
        Ok(self.solution.start_value(start.as_slice()?))
    }

    fn start_bound(&self, start: PyReadonlyArray1<'_, f64>) -> PyResult<f64> {
        Ok(self.solution.start_bound(start.as_slice()?))
    }

    fn bounds<'py>(&self, py: Python<'py>) -> Floats<'py> {
        self.solution.bounds().into_pyarray(py)
    }

    fn value_bounds<'py>(&self, py: Python<'py>) -> Floats<'py> {
        let rows = 0..self.solution.values.len();
        PyArray1::from_iter(py, rows.map(|row| self.solution.value_bound(row)))
    }

    fn q<'py>(&self, py: Python<'py>) -> PyResult<Floats<'py>> {
        self.tables(py, f64::NAN, |stage| self.solution.q(&self.mdp, stage))
    }

    fn probabilities<'py>(&self, py: Python<'py>) -> PyResult<Floats<'py>> {
        self.tables(py, 0.0, |stage| self.solution.probabilities(&self.mdp, stage))
    }

    fn policies(&self) -> PyResult<Policies> {
        self.solution.policies(&self.mdp).map(Policies).map_err(raise)
    }

    fn prices(&self) -> pickling::Prices {
        self.solution.limits.as_ref().map(pickling::prices).unwrap_or_default()
    }

    fn advantages<'py>(&self, py: Python<'py>) -> PyResult<Floats<'py>> {
        self.tables(py, f64::NAN, |stage| self.solution.advantages(&self.mdp, stage))
    }

    /// The tied actions, for each stage and state.
    fn tied<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let (list, choices) = (PyList::empty(py), results::choices(&self.mdp, &self.solution));
        choices.into_iter().try_for_each(|choice| list.append(choice.tied)).map(|()| list)
    }

    /// For each stage and state, the next best action or -1, and its cost or NaN.
    fn next_best<'py>(&self, py: Python<'py>) -> (Integers<'py>, Floats<'py>) {
        let (next, cost): (Vec<_>, Vec<_>) = results::choices(&self.mdp, &self.solution)
            .map(|it| it.next_best.map_or((-1, f64::NAN), |(next, cost)| (next as i64, cost)))
            .unzip();
        (next.into_pyarray(py), cost.into_pyarray(py))
    }

    fn history<'py>(&self, py: Python<'py>) -> Vec<(Floats<'py>, Integers<'py>)> {
        let sweeps = self.solution.history.iter();
        sweeps
            .map(|it| (PyArray1::from_slice(py, &it.values), PyArray1::from_slice(py, &it.policy)))
            .collect()
    }
}

register! {
    classes: PyAnswer, Policies, chain::PyChain, forecast::PyForecast, sensitivity::Breakpoints;
    functions: uncertainty::uncertainty, answer;
}
