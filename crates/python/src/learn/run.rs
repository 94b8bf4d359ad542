//! A run, for `valiter.train` and `valiter.resume`.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyDict, PyFloat, PyInt, PyList, PyRange, PyString, PyTuple};
use valiter::study::Maker;
use valiter::train::toml::{Table, Value};
use valiter::train::{self, Attachments, Hooks, Problem, kwargs_in};

use super::agent::PyAgent;
use super::host::{self, LIBRARY, foreign};
use crate::error::raise;
use crate::model::PyModel;
use crate::rules::PyRules;

/// The mutex only makes it `Sync`; Python's own borrow check guards it.
#[pyclass(module = "valiter._native", name = "Run")]
pub struct PyRun(Mutex<Option<train::Run>>);

impl PyRun {
    fn inner(&mut self) -> &mut train::Run {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut().expect("the run is open")
    }
}

#[pymethods]
impl PyRun {
    #[new]
    fn new(
        algorithm: &Bound<'_, PyAny>,
        environment: &Bound<'_, PyAny>,
        settings: &Bound<'_, PyDict>,
        attached: (Option<Bound<'_, PyAgent>>, Option<Bound<'_, PyAny>>),
        out: Option<PathBuf>,
        overwrite: bool,
    ) -> PyResult<Self> {
        let algorithm: &str = &algorithm.extract::<String>().map_err(|_| {
            PyValueError::new_err("the algorithm's name comes first, as in train(\"ppo\", env)")
        })?;
        let (init, eval_env) = attached;
        let (given, make, held_out) =
            (table(settings)?, maker(environment)?, eval_env.as_ref().map(maker).transpose()?);
        let init = init
            .map(|policy| policy.get().lock(policy.py()).to_bytes())
            .transpose()
            .map_err(raise)?;
        let start = move || {
            let problem = make(&kwargs_in(&given, "env_kwargs")?)?;
            let eval_env = made(held_out, &given, "eval_env_kwargs")?;
            let attachments = Attachments { init: init.map(Into::into), eval_env };
            let mut run = train::Run::with(algorithm, problem, &given, attachments, &LIBRARY)?;
            out.map_or(Ok(()), |path| run.keep_in(&path, overwrite)).map(|()| run)
        };
        Ok(Self(Mutex::new(Some(settings.py().detach(start).map_err(raise)?))))
    }

    #[staticmethod]
    fn resume(
        path: PathBuf,
        environment: Option<&Bound<'_, PyAny>>,
        eval_env: Option<&Bound<'_, PyAny>>,
        settings: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let changes = table(settings)?;
        let (make, held_out) =
            (environment.map(maker).transpose()?, eval_env.map(maker).transpose()?);
        let run = settings.py().detach(move || {
            let stored = train::Run::settings_in(&path)?;
            let problems =
                [made(make, &stored, "env_kwargs")?, made(held_out, &stored, "eval_env_kwargs")?];
            train::Run::resume_with(&path, problems, &changes, &LIBRARY)
        });
        Ok(Self(Mutex::new(Some(run.map_err(raise)?))))
    }

    fn learn(
        &mut self,
        py: Python<'_>,
        progress: bool,
        callback: Option<Py<PyAny>>,
        wants_agent: bool,
    ) -> PyResult<()> {
        let run = self.inner();
        let learn = || {
            let mut poll = || Python::attach(|py| py.check_signals()).map_err(foreign);
            let present = std::cell::Cell::new(None);
            let mut keep = |agent| present.set(Some(PyAgent::from(agent)));
            let agent = wants_agent.then_some(&mut keep as _);
            let mut report = |row: &[(&'static str, f64)]| {
                let Some(callback) = &callback else { return Ok(true) };
                let answer = Python::attach(|py| {
                    let answer = callback
                        .call1(py, (row.iter().copied().into_py_dict(py)?, present.take()))?;
                    Ok(answer.is_none(py) || answer.is_truthy(py)?)
                });
                answer.map_err(foreign)
            };
            run.learn(Hooks { progress, agent, poll: Some(&mut poll), callback: Some(&mut report) })
        };
        py.detach(learn).map_err(raise)
    }

    /// Closes its environments and frees its folder, even while a traceback still refers to it.
    fn close(&mut self) {
        self.0 = Mutex::new(None);
    }

    fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.inner().notes)
    }

    fn policy(&mut self) -> PyResult<PyAgent> {
        self.inner().agent().map(PyAgent::from).map_err(raise)
    }

    /// The policy at the end, if that is not the one that `policy` returns.
    fn last(&mut self) -> Option<PyAgent> {
        let run = self.inner();
        (run.agent_steps() != run.steps()).then(|| run.last().into())
    }

    fn steps(&mut self) -> (u64, u64) {
        (self.inner().agent_steps(), self.inner().steps())
    }

    fn verdict(&mut self) -> Vec<(&'static str, f64)> {
        self.inner().verdict().to_vec()
    }

    fn metrics<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let columns = self.inner().metrics().columns();
        columns.map(|(name, column)| (name, PyArray1::from_vec(py, column))).into_py_dict(py)
    }

    fn settings<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        dict(py, &self.inner().config().table)
    }
}

/// What makes a problem of `environment`, which is a name, a native model, or anything else of Python's.
pub fn maker(environment: &Bound<'_, PyAny>) -> PyResult<Maker<'static>> {
    if let Ok(name) = environment.extract::<String>() {
        return Ok(Box::new(move |kwargs| {
            Problem::named_with(&name, &Default::default(), kwargs, &LIBRARY)
        }));
    }
    if let Ok(model) = environment.cast::<PyModel>() {
        let model = model.try_borrow()?;
        let problem = Problem::Model {
            name: "the model".into(),
            mdp: model.mdp.clone(),
            grid: model.grid.clone().map(Into::into),
            source: None,
        };
        return Ok(Box::new(move |kwargs| problem.with_kwargs(kwargs)));
    }
    if let Ok(rules) = environment.cast::<PyRules>() {
        let problem = Problem::from(rules.get().0.clone());
        return Ok(Box::new(move |kwargs| problem.with_kwargs(kwargs)));
    }
    let object = environment.clone().unbind();
    Ok(Box::new(move |kwargs| host::from_object(&object, kwargs).map(Problem::Foreign)))
}

/// What `make` makes of the keyword arguments under `name` in `settings`.
fn made(make: Option<Maker>, settings: &Table, name: &str) -> valiter::Result<Option<Problem>> {
    make.map(|make| make(&kwargs_in(settings, name)?)).transpose()
}

/// Keyword arguments as settings. `None` stands for the default.
pub fn table(settings: &Bound<'_, PyDict>) -> PyResult<Table> {
    let given = settings.iter().filter(|(_, object)| !object.is_none());
    given
        .map(|(name, object)| match value(&object, 0) {
            Some(value) => Ok((name.to_string(), value)),
            None if object.is_callable() && matches!(&*name.to_string(), "learning_rate" | "clip_range") => {
                Err(PyValueError::new_err(format!(
                    "{name} cannot be a function; give its first value, and {name}_schedule=\"linear\""
                )))
            }
            None => Err(PyValueError::new_err(format!(
                "{name} cannot be {}; a setting is a number below 2**63, a word, True, False or a list",
                object.repr()?
            ))),
        })
        .collect()
}

fn value(object: &Bound<'_, PyAny>, depth: u8) -> Option<Value> {
    if depth > 7 {
        None
    } else if object.is_instance_of::<PyBool>() {
        object.extract().ok().map(Value::Boolean)
    } else if object.is_instance_of::<PyInt>() {
        object.extract().ok().map(Value::Integer)
    } else if object.is_instance_of::<PyFloat>() {
        object.extract().ok().map(Value::Float)
    } else if object.is_instance_of::<PyString>() {
        object.extract().ok().map(Value::String)
    } else if object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PyRange>()
    {
        let items = object.try_iter().ok()?.map(|item| value(&item.ok()?, depth + 1));
        items.collect::<Option<_>>().map(Value::Array)
    } else if let Ok(section) = object.cast::<PyDict>() {
        let entry =
            |(name, item): (Bound<PyAny>, _)| Some((name.to_string(), value(&item, depth + 1)?));
        section.iter().map(entry).collect::<Option<_>>().map(Value::Table)
    } else {
        // NumPy's arrays and scalars.
        value(&object.call_method0("tolist").ok()?, depth + 1)
    }
}

pub fn dict<'py>(py: Python<'py>, table: &Table) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    table
        .iter()
        .try_for_each(|(name, value)| dict.set_item(name, object(py, value)?))
        .map(|()| dict)
}

pub fn object<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    use pyo3::IntoPyObjectExt;
    match value {
        Value::Boolean(flag) => flag.into_bound_py_any(py),
        Value::Integer(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Array(items) => items
            .iter()
            .map(|item| object(py, item))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        Value::Table(table) => dict(py, table).map(Bound::into_any),
        other => other.as_str().into_bound_py_any(py),
    }
}
