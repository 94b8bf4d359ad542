//! Training, agents and the `valiter` command.

use std::ffi::OsString;

use pyo3::prelude::*;
use valiter::cli;

/// Runs the `valiter` command on `sys.argv` and returns its exit status.
#[pyfunction]
fn main(py: Python<'_>) -> PyResult<u8> {
    let arguments: Vec<OsString> = py.import("sys")?.getattr("argv")?.extract()?;
    Ok(cli::main(arguments, &cli::learn::Host::default()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(main, module)?)
}
