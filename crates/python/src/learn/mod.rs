//! Training, agents and the `valiter` command.

mod agent;
mod bridge;
mod grading;
mod gymnasium;
mod host;
mod observations;
mod physics;
mod play;
mod ray;
mod run;
mod simulation;
mod spaces;
mod study;
mod vector;
mod workers;

use std::ffi::OsString;

use pyo3::prelude::*;
use valiter::cli;
use valiter::train::signals;

/// Runs the `valiter` command on `sys.argv` and returns its exit status.
#[pyfunction]
fn main(py: Python<'_>) -> PyResult<u8> {
    let arguments: Vec<OsString> = py.import("sys")?.getattr("argv")?.extract()?;
    // The command answers Ctrl-C itself. Python's handler would raise inside an environment's step.
    let signal = py.import("_signal")?;
    signal.call_method1("signal", (signal.getattr("SIGINT")?, signal.getattr("SIG_DFL")?))?;
    Ok(py.detach(|| cli::main(arguments, &host::COMMAND, Some(ray::connect))))
}

#[pyfunction]
fn exit_on_second_sigterm() {
    signals::exit_on_second_sigterm();
}

#[pyfunction]
fn exit_with_parent(parent: u32) {
    signals::exit_with_parent(parent);
}

register! {
    modules: grading, simulation, study;
    classes: agent::PyAgent, run::PyRun, physics::Physics, ray::Unpacked, workers::Shard;
    functions: play::play, exit_on_second_sigterm, exit_with_parent, main;
}
