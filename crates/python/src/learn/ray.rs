//! Both ends of a sweep on Ray, whose calls are in `valiter._ray`.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use valiter::study::{self, Cluster, Files, JobStatus, PackedEnvironment, Worker};
use valiter::train::Problem;

use super::bridge::Closing;
use super::host::{LIBRARY, PyFactory, call, foreign};
use crate::error::raise;

const MODULE: &str = "valiter._ray";

pub fn connect(address: &str, packed: Vec<PackedEnvironment>) -> valiter::Result<Box<dyn Cluster>> {
    call(|py| {
        let packed: Vec<_> = packed.into_iter().map(|it| (it.label, it.contents)).collect();
        let cluster = py.import(MODULE)?.call_method1("Cluster", (address, packed))?;
        let cores = cluster.getattr("cores")?.extract()?;
        Ok(Box::new(Ray { cluster: Closing(cluster.unbind()), cores }) as _)
    })
}

struct Ray {
    cluster: Closing,
    cores: usize,
}

impl Cluster for Ray {
    fn cores(&self) -> usize {
        self.cores
    }

    fn worker(&self) -> valiter::Result<Box<dyn Worker>> {
        call(|py| Ok(Box::new(Closing(self.cluster.0.call_method0(py, "worker")?)) as _))
    }
}

impl Worker for Closing {
    fn start(&mut self, number: usize, job: &str, files: Files) -> valiter::Result<()> {
        call(|py| self.0.call_method1(py, "start", (number, job, files)).map(drop))
    }

    fn poll(&mut self, stop: bool) -> valiter::Result<JobStatus> {
        let (state, files, message): (String, Vec<(String, PyBackedBytes)>, Option<String>) =
            call(|py| self.0.call_method1(py, "poll", (stop,))?.extract(py))?;
        let files = files.into_iter().map(|(name, bytes)| (name, bytes.to_vec())).collect();
        Ok(match state.as_str() {
            "working" => JobStatus::Working(files),
            "ended" => JobStatus::Ended(files, message),
            _ => JobStatus::Lost(message.unwrap_or_default()),
        })
    }
}

/// An environment that has arrived at a worker.
#[pyclass(frozen, module = "valiter._native")]
pub struct Unpacked(Problem);

#[pymethods]
impl Unpacked {
    #[new]
    fn new(py: Python<'_>, label: String, contents: &[u8]) -> PyResult<Self> {
        let object = |bytes: &[u8]| {
            call(|py| {
                PyFactory::wrap(
                    &py.import(MODULE)?.call_method1("unpack", (bytes,))?,
                    &Default::default(),
                )
            })
        };
        let packed = PackedEnvironment { label, contents: contents.into() };
        py.detach(|| packed.unpack(&LIBRARY, object)).map(Self).map_err(raise)
    }

    /// Works on `job` until it is done or `stopped()`, and returns the message if it failed.
    fn finish(
        &self,
        py: Python<'_>,
        job: &str,
        folder: PathBuf,
        stopped: Py<PyAny>,
    ) -> Option<String> {
        let poll = &mut || {
            let stopped = Python::attach(|py| stopped.call0(py)?.is_truthy(py)).map_err(foreign)?;
            if stopped { Err(valiter::Error::Interrupted) } else { Ok(()) }
        };
        py.detach(|| study::finish_job(job, &self.0, &folder, &LIBRARY, poll))
            .err()
            .map(|it| it.to_string())
    }
}
