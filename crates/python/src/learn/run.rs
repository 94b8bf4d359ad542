//! A run, for `valiter.train` and `valiter.resume`.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyDict, PyFloat, PyInt, PyList, PyRange, PyString, PyTuple};
use valiter::train::toml::{Table, Value};
use valiter::train::{self, Hooks, Problem};

use super::agent::Policy;
use super::host::{LIBRARY, Source, foreign};
use crate::error::raise;
use crate::model::Model;

/// The mutex only makes it `Sync`; Python's own borrow check guards it.
#[pyclass(module = "valiter._native")]
pub struct Run(Mutex<Option<train::Run>>);

impl Run {
    fn inner(&mut self) -> &mut train::Run {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut().expect("the run is open")
    }
}

#[pymethods]
impl Run {
    #[new]
    fn new(
        algorithm: &Bound<'_, PyAny>,
        environment: &Bound<'_, PyAny>,
        settings: &Bound<'_, PyDict>,
        out: Option<PathBuf>,
        overwrite: bool,
    ) -> PyResult<Self> {
        let algorithm: &str = &algorithm.extract::<String>().map_err(|_| {
            PyValueError::new_err("the algorithm's name comes first, as in train(\"ppo\", env)")
        })?;
        let (given, problem) = (table(settings)?, problem(environment)?);
        let start = || {
            let mut run = train::Run::new(algorithm, problem, &given)?;
            out.map_or(Ok(()), |path| run.keep_in(&path, overwrite)).map(|()| run)
        };
        Ok(Self(Mutex::new(Some(settings.py().detach(start).map_err(raise)?))))
    }

    #[staticmethod]
    fn resume(
        path: PathBuf,
        environment: Option<&Bound<'_, PyAny>>,
        settings: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let (changes, problem) = (table(settings)?, environment.map(problem).transpose()?);
        let run = settings.py().detach(|| train::Run::resume(&path, problem, &changes, &LIBRARY));
        Ok(Self(Mutex::new(Some(run.map_err(raise)?))))
    }

    fn learn(
        &mut self,
        py: Python<'_>,
        progress: bool,
        callback: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        let run = self.inner();
        let learn = || {
            let mut poll = || Python::attach(|py| py.check_signals()).map_err(foreign);
            let mut report = |row: &[(&'static str, f64)]| {
                let Some(callback) = &callback else { return Ok(true) };
                let answer = Python::attach(|py| {
                    let answer = callback.call1(py, (row.iter().copied().into_py_dict(py)?,))?;
                    Ok(answer.is_none(py) || answer.is_truthy(py)?)
                });
                answer.map_err(foreign)
            };
            run.learn(Hooks { progress, poll: Some(&mut poll), callback: Some(&mut report) })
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

    fn policy(&mut self) -> PyResult<Policy> {
        self.inner().agent().map(Policy::from).map_err(raise)
    }

    /// The policy at the end, if that is not the one that `policy` returns.
    fn last(&mut self) -> Option<Policy> {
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
        let dict = PyDict::new(py);
        for (name, value) in &self.inner().config().table {
            dict.set_item(name, object(py, value)?)?;
        }
        Ok(dict)
    }
}

/// A name, a native model, or a `Source` of Gymnasium environments.
pub fn problem(environment: &Bound<'_, PyAny>) -> PyResult<Problem> {
    if let Ok(name) = environment.extract::<String>() {
        environment
            .py()
            .detach(|| Problem::named(&name, &Default::default(), &LIBRARY))
            .map_err(raise)
    } else if let Ok(model) = environment.cast::<Model>() {
        let model = model.try_borrow()?;
        Ok(Problem::Model {
            name: "the model".into(),
            mdp: model.mdp.clone(),
            grid: model.grid.clone().map(Into::into),
            source: None,
        })
    } else {
        Source::wrap(environment).map(Problem::Foreign)
    }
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
        other => other.as_str().into_bound_py_any(py),
    }
}
