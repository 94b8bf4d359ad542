//! What Python adds to valiter: Gymnasium's environments, an interpreter for workers, and Ray.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use valiter::env::{Environment, Environments, Space, Spec};
use valiter::train::animation::{Picture, Renderer};
use valiter::train::toml::Table;
use valiter::train::{Factory, Host, Settings};

use super::gymnasium::Gymnasium;
use super::vector::Vector;
use super::workers::{self, Remote};
use super::{bridge, run, spaces};

const MODULE: &str = "valiter._environments";

/// What the Python package adds to `valiter.train`.
pub const LIBRARY: Host = Host {
    gymnasium: Some(|id, kwargs| find(id, kwargs, false)),
    worker: Some(worker),
    adopt: Some(adopt),
    explain: None,
};
/// What it adds to the command, which also finds modules in the working folder.
pub const COMMAND: Host = Host {
    gymnasium: Some(|id, kwargs| find(id, kwargs, true)),
    explain: Some(print_traceback),
    ..LIBRARY
};

fn find(id: &str, kwargs: &Table, here: bool) -> valiter::Result<Arc<dyn Factory>> {
    call(|py| {
        let source =
            py.import(MODULE)?.call_method1("from_id", (id, run::dict(py, kwargs)?, here))?;
        PyFactory::wrap(&source, kwargs)
    })
}

/// The source of a Python environment, or of a function that makes one from `kwargs`.
pub fn from_object(object: &Py<PyAny>, kwargs: &Table) -> valiter::Result<Arc<dyn Factory>> {
    call(|py| {
        let source =
            py.import(MODULE)?.call_method1("from_object", (object, run::dict(py, kwargs)?))?;
        PyFactory::wrap(&source, kwargs)
    })
}

/// Does `work` in Python, where a `Refusal` is a fault of the input.
pub fn call<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> valiter::Result<T> {
    Python::attach(|py| work(py).map_err(|error| refusal_or_foreign(py, error)))
}

/// Keeps one Python thread state for all of `work`. Making one for each step costs more than a step.
fn adopt(work: &mut (dyn FnMut() + Send)) {
    Python::attach(|py| py.detach(work));
}

/// This interpreter, finding modules where it does.
fn worker() -> valiter::Result<Command> {
    let (python, folders): (OsString, Vec<OsString>) = Python::attach(|py| {
        let sys = py.import("sys")?;
        Ok((sys.getattr("executable")?.extract()?, sys.getattr("path")?.extract()?))
    })
    .map_err(foreign)?;
    let mut command = Command::new(python);
    command
        .args(["-m", "valiter"])
        .envs(std::env::join_paths(folders).map(|all| ("PYTHONPATH", all)));
    Ok(command)
}

fn print_traceback(error: &(dyn std::error::Error + 'static)) {
    if let Some(error) = error.downcast_ref::<PyErr>() {
        Python::attach(|py| error.display(py));
    }
}

pub fn foreign(error: PyErr) -> valiter::Error {
    valiter::Error::Foreign(Box::new(error))
}

pub fn refusal(py: Python<'_>, message: String) -> PyErr {
    let refusal = py.import(MODULE).and_then(|module| module.call_method1("Refusal", (message,)));
    refusal.map_or_else(|error| error, PyErr::from_value)
}

pub fn refusal_or_foreign(py: Python<'_>, error: PyErr) -> valiter::Error {
    match py.import(MODULE).and_then(|module| module.getattr("Refusal")) {
        Ok(refusal) if error.is_instance(py, &refusal) => {
            valiter::Error::Input(error.value(py).to_string())
        }
        _ => foreign(error),
    }
}

/// The Python class `Source`, which makes copies.
pub struct PyFactory {
    object: Py<PyAny>,
    name: String,
    kwargs: Table,
    facts: Facts,
}

#[derive(FromPyObject)]
struct Facts {
    id: Option<String>,
    atari: bool,
    arcade: bool,
    altered: bool,
    limit: Option<u64>,
    own_limit: Option<u64>,
    copies: Option<usize>,
    can_reopen: bool,
    notes: Vec<String>,
}

impl PyFactory {
    pub fn wrap(object: &Bound<'_, PyAny>, kwargs: &Table) -> PyResult<Arc<dyn Factory>> {
        let (name, facts) = (object.getattr("name")?.extract()?, object.extract()?);
        Ok(Arc::new(Self { object: object.clone().unbind(), name, kwargs: kwargs.clone(), facts }))
    }

    /// An `error` about its spaces, as a refusal that names it.
    fn refuse(&self, py: Python<'_>, error: PyErr) -> PyErr {
        refusal(py, format!("{}: {}", self.name, error.value(py)))
    }

    /// All about a `copy` of it.
    fn spec(&self, copy: &Bound<'_, PyAny>, settings: &Settings) -> PyResult<Spec> {
        let bare =
            bridge::bare_spec(&self.name, copy, settings.use_action_mask, &settings.drop_keys);
        let Facts { limit: max_episode_steps, own_limit, altered, arcade, .. } = self.facts;
        let (bare, kwargs) =
            (bare.map_err(|error| self.refuse(copy.py(), error))?, self.kwargs.to_string());
        Ok(Spec { max_episode_steps, own_limit, altered, arcade, kwargs, ..bare })
    }

    fn single(
        &self,
        copy: &Bound<'_, PyAny>,
        settings: &Settings,
    ) -> PyResult<Box<dyn Environment>> {
        Ok(Box::new(Gymnasium::new(self.spec(copy, settings)?, copy, bridge::info_keys(settings))?))
    }

    /// What its `method` opens: one copy, or a vector environment.
    fn open_by(&self, method: &str, settings: &Settings) -> valiter::Result<Environments> {
        call(|py| {
            let opened = self.object.bind(py).call_method1(method, (options(settings),))?;
            if !opened.hasattr("autoreset")? {
                return Ok(vec![self.single(&opened, settings)?].into());
            }
            let vector =
                Vector::new(self.spec(&opened, settings)?, &opened, bridge::info_keys(settings))?;
            Ok(Environments::Vector(Box::new(vector)))
        })
    }

    fn open_in_workers(
        &self,
        py: Python<'_>,
        settings: &Settings,
        count: usize,
    ) -> PyResult<Environments> {
        let (spec, keys) =
            (self.spec(self.object.bind(py), settings)?, bridge::info_keys(settings));
        let facts = (&spec.name, spec.masked, &spec.dropped_keys, &keys, workers::signature(&spec));
        let sizes = (count, settings.processes.count(count), workers::widths(&spec, keys.len()));
        let started = self
            .object
            .bind(py)
            .call_method1("start_workers", (options(settings), sizes, facts))?;
        let (mut copies, limit) = (Vec::new(), settings.limit().or(spec.max_episode_steps));
        for worker in started.try_iter()? {
            copies.extend(Remote::all_of(&worker?, &spec, keys.len(), limit)?);
        }
        Ok(copies.into())
    }
}

impl Factory for PyFactory {
    fn name(&self) -> &str {
        &self.name
    }

    fn source(&self) -> Option<String> {
        self.facts.id.as_ref().map(|id| format!("gym:{id}"))
    }

    fn own_limit(&self, _: &Settings) -> valiter::Result<Option<u64>> {
        Ok(self.facts.own_limit)
    }

    fn is_atari(&self) -> bool {
        self.facts.atari
    }

    fn kwargs(&self) -> Table {
        self.kwargs.clone()
    }

    fn with_kwargs(&self, kwargs: &Table) -> valiter::Result<Arc<dyn Factory>> {
        call(|py| {
            Self::wrap(
                &self.object.bind(py).call_method1("remake", (run::dict(py, kwargs)?,))?,
                kwargs,
            )
        })
    }

    fn notes(&self) -> Vec<String> {
        self.facts.notes.clone()
    }

    fn copies(&self) -> Option<usize> {
        self.facts.copies
    }

    fn can_reopen(&self) -> bool {
        self.facts.can_reopen
    }

    fn fingerprint(&self) -> Option<String> {
        Python::attach(|py| self.object.call_method0(py, "fingerprint").ok()?.extract(py).ok())
    }

    fn pack(&self) -> valiter::Result<Vec<u8>> {
        call(|py| self.object.call_method0(py, "pack")?.extract(py))
    }

    fn spaces(&self, settings: &Settings) -> valiter::Result<(Space, Space)> {
        call(|py| {
            let space = |name| self.object.bind(py).getattr(name);
            spaces::observations(&space("observation_space")?, &settings.drop_keys)
                .and_then(|seen| Ok((seen, spaces::actions(&space("action_space")?)?)))
                .map_err(|error| self.refuse(py, error))
        })
    }

    fn open(&self, settings: &Settings) -> valiter::Result<Box<dyn Environment>> {
        call(|py| {
            self.single(&self.object.bind(py).call_method1("open", (options(settings),))?, settings)
        })
    }

    fn open_copies(&self, settings: &Settings, count: usize) -> valiter::Result<Environments> {
        if self.facts.copies.is_some() {
            self.open_by("open_vector", settings)
        } else if settings.processes.count(count) > 0 {
            call(|py| self.open_in_workers(py, settings, count))
        } else {
            (0..count)
                .map(|_| self.open(settings))
                .collect::<Result<_, _>>()
                .map(Environments::Single)
        }
    }

    fn open_to_play(&self, settings: &Settings) -> valiter::Result<Environments> {
        self.open_by("open_to_play", settings)
    }

    fn open_with_renderer(
        &self,
        settings: &Settings,
    ) -> valiter::Result<(Box<dyn Environment>, Option<Renderer>)> {
        call(|py| {
            let opened =
                self.object.bind(py).call_method1("open_with_renderer", (options(settings),))?;
            let (copy, renderer): (Bound<'_, PyAny>, Option<(_, Py<PyAny>)>) = opened.extract()?;
            let renderer = renderer
                .map(|(fps, draw)| Renderer { fps, draw: Box::new(move |_| picture(&draw)) });
            Ok((self.single(&copy, settings)?, renderer))
        })
    }
}

/// The fields of the Python class `Options`.
fn options(settings: &Settings) -> (bool, bool, bool, Vec<String>) {
    let &Settings { use_action_mask, terminal_on_life_loss, .. } = settings;
    (
        use_action_mask,
        settings.limit().is_some(),
        terminal_on_life_loss,
        bridge::info_keys(settings),
    )
}

fn picture(draw: &Py<PyAny>) -> valiter::Result<Picture> {
    Python::attach(|py| {
        let drawn = draw.bind(py).call0().map_err(|error| refusal_or_foreign(py, error))?;
        let (width, bytes): (usize, PyBackedBytes) = drawn.extract().map_err(foreign)?;
        Ok(Picture { width, pixels: bytes.as_chunks().0.to_vec() })
    })
}
