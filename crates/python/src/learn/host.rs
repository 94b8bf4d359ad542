//! What Python adds to valiter: Gymnasium's environments, an interpreter for workers, and Ray.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use valiter::env::Environment;
use valiter::train::film::{Camera, Picture};
use valiter::train::{Factory, Host, Settings};

use super::gymnasium::Gymnasium;

const MODULE: &str = "valiter._environments";

/// What the Python package adds to `valiter.train`.
pub const LIBRARY: Host = Host {
    gymnasium: Some(|id| find(id, false)),
    worker: Some(worker),
    adopt: Some(adopt),
    ray: Some(super::ray::connect),
    explain: None,
};
/// What it adds to the command, which also finds modules in the working folder.
pub const COMMAND: Host =
    Host { gymnasium: Some(|id| find(id, true)), explain: Some(print_traceback), ..LIBRARY };

fn find(id: &str, here: bool) -> valiter::Result<Arc<dyn Factory>> {
    Python::attach(|py| {
        let module = py.import(MODULE).map_err(foreign)?;
        let source =
            module.call_method1("from_id", (id, here)).and_then(|source| Source::wrap(&source));
        source.map_err(|error| refusal_or_foreign(py, error))
    })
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

pub fn refusal_or_foreign(py: Python<'_>, error: PyErr) -> valiter::Error {
    match py.import(MODULE).and_then(|module| module.getattr("Refusal")) {
        Ok(refusal) if error.is_instance(py, &refusal) => {
            valiter::Error::Input(error.value(py).to_string())
        }
        _ => foreign(error),
    }
}

/// The Python class `Source`, which makes copies.
pub struct Source {
    object: Py<PyAny>,
    name: String,
    id: Option<String>,
    recipe: Option<String>,
    atari: bool,
}

impl Source {
    pub fn wrap(object: &Bound<'_, PyAny>) -> PyResult<Arc<dyn Factory>> {
        let (name, id) = (object.getattr("name")?.extract()?, object.getattr("id")?.extract()?);
        let (recipe, atari) =
            (object.getattr("recipe")?.extract()?, object.getattr("atari")?.extract()?);
        Ok(Arc::new(Self { object: object.clone().unbind(), name, id, recipe, atari }))
    }

    fn bridge(
        &self,
        copy: &Bound<'_, PyAny>,
        settings: &Settings,
    ) -> valiter::Result<Box<dyn Environment>> {
        match Gymnasium::new(self.object.bind(copy.py()), copy, settings) {
            Ok(environment) => Ok(Box::new(environment)),
            Err(error) => {
                Err(valiter::Error::Input(format!("{}: {}", self.name, error.value(copy.py()))))
            }
        }
    }
}

impl Factory for Source {
    fn name(&self) -> &str {
        &self.name
    }

    fn source(&self) -> Option<String> {
        self.id.as_ref().map(|id| format!("gym:{id}"))
    }

    fn recipe(&self) -> Option<&str> {
        self.recipe.as_deref()
    }

    fn own_limit(&self, _: &Settings) -> valiter::Result<Option<u64>> {
        Python::attach(|py| self.object.getattr(py, "own_limit")?.extract(py)).map_err(foreign)
    }

    fn is_atari(&self) -> bool {
        self.atari
    }

    fn fingerprint(&self) -> Option<String> {
        Python::attach(|py| self.object.call_method0(py, "fingerprint").ok()?.extract(py).ok())
    }

    fn pack(&self) -> valiter::Result<Vec<u8>> {
        Python::attach(|py| {
            let packed = self.object.call_method0(py, "pack").and_then(|it| it.extract(py));
            packed.map_err(|error| refusal_or_foreign(py, error))
        })
    }

    fn observations(&self, _: &Settings) -> valiter::Result<valiter::env::Space> {
        Python::attach(|py| {
            let space = self.object.bind(py).getattr("observation_space");
            space.and_then(|space| super::spaces::translate(&space, "observation")).map_err(
                |error| valiter::Error::Input(format!("{}: {}", self.name, error.value(py))),
            )
        })
    }

    fn open(&self, settings: &Settings) -> valiter::Result<Box<dyn Environment>> {
        Python::attach(|py| {
            let copy =
                self.object.bind(py).call_method1("open", (options(settings), settings.processes));
            self.bridge(&copy.map_err(|error| refusal_or_foreign(py, error))?, settings)
        })
    }

    fn open_with_camera(
        &self,
        settings: &Settings,
    ) -> valiter::Result<(Box<dyn Environment>, Option<Camera>)> {
        Python::attach(|py| {
            let opened =
                self.object.bind(py).call_method1("open_with_camera", (options(settings),));
            let (copy, camera): (Bound<'_, PyAny>, Option<(_, Py<PyAny>)>) = opened
                .and_then(|it| it.extract())
                .map_err(|error| refusal_or_foreign(py, error))?;
            let camera =
                camera.map(|(pace, draw)| Camera { pace, draw: Box::new(move |_| picture(&draw)) });
            Ok((self.bridge(&copy, settings)?, camera))
        })
    }
}

/// The fields of the Python class `Options`.
fn options(settings: &Settings) -> (bool, bool, bool) {
    (settings.use_action_mask, settings.limit().is_some(), settings.terminal_on_life_loss)
}

fn picture(draw: &Py<PyAny>) -> valiter::Result<Picture> {
    Python::attach(|py| {
        let drawn = draw.bind(py).call0().map_err(|error| refusal_or_foreign(py, error))?;
        let (width, bytes): (usize, PyBackedBytes) = drawn.extract().map_err(foreign)?;
        Ok(Picture { width, pixels: bytes.as_chunks().0.to_vec() })
    })
}
