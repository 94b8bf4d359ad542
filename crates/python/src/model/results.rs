//! An exact answer as a table, a file or a drawing.

use std::path::PathBuf;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use valiter::mdp::Labels;
use valiter::results::Shown;
use valiter::results::digits::{self, Column};
use valiter::{report, results};

use super::{Model, refused};
use crate::error::raise;
use crate::plan::Answer;

/// Each variable of the states' labels: its name, its column's, its values, and the position of each
/// state's among them, or -1.
#[pyfunction]
fn state_fields<'py>(
    py: Python<'py>,
    model: &Model,
) -> Vec<(String, String, Vec<String>, Bound<'py, PyAny>)> {
    let parts = |field: results::fields::Field| {
        let positions = Vec::from_iter(field.positions.iter().map(|at| at.map_or(-1, i64::from)));
        (field.name.clone(), field.column(), field.values, positions.into_pyarray(py).into_any())
    };
    results::fields::fields(model.mdp.states()).into_iter().map(parts).collect()
}

/// The columns of the table: arrays of numbers, and lists of labels or `None`.
#[pyfunction]
fn result_columns<'py>(answer: &Bound<'py, Answer>) -> PyResult<Bound<'py, PyDict>> {
    let (py, Answer { mdp, solution }) = (answer.py(), answer.get());
    let (states, len) = (mdp.states().len(), solution.values.len());
    let label = |labels: &Labels, index: usize| match labels.is_numbered() {
        true => pyo3::types::PyInt::new(py, index).into_any(),
        false => PyString::new(py, &labels.get(index)).into_any(),
    };
    let action = |index: usize| label(mdp.actions(), index);
    let (mut tied, mut next_best) = (Vec::new(), Vec::new());
    for choice in results::choices(mdp, solution) {
        tied.push(
            Some(results::tied_actions(mdp.actions(), &choice)).filter(|cell| !cell.is_empty()),
        );
        next_best.push(choice.next_best);
    }
    let (table, rows) = (PyDict::new(py), || 0..len);
    for name in results::columns(solution) {
        let labels = |of: &dyn Fn(usize) -> Option<Bound<'py, PyAny>>| {
            table.set_item(name, rows().map(of).collect::<Vec<_>>())
        };
        let numbers = |of: &dyn Fn(usize) -> f64| {
            table.set_item(name, rows().map(of).collect::<Vec<_>>().into_pyarray(py))
        };
        match (name, &solution.gain) {
            ("stage", _) => labels(&|row| Some(label(&Labels::default(), row / states))),
            ("state", _) => labels(&|row| Some(label(mdp.states(), row % states))),
            ("action", _) => labels(&|row| solution.policy[row].try_into().ok().map(action)),
            ("value", _) => numbers(&|row| solution.values[row]),
            ("gain", Some(gain)) => numbers(&|row| gain[row]),
            ("bound", _) => table.set_item(name, solution.bounds().into_pyarray(py)),
            ("tied_actions", _) => table.set_item(name, &tied),
            ("next_best_action", _) => labels(&|row| next_best[row].map(|next| action(next.0))),
            _ => numbers(&|row| next_best[row].map_or(f64::NAN, |next| next.1)),
        }?;
    }
    Ok(table)
}

/// The header and the first `limit` rows as the terminal shows them, and what is proved.
#[pyfunction]
fn result_texts(answer: &Answer, limit: usize) -> (Vec<[String; 8]>, Option<String>) {
    let shown = Shown::new(&answer.mdp, &answer.solution);
    let rows = shown.rows().take(limit).map(|row| row.map(String::from));
    ([shown.header().map(String::from)].into_iter().chain(rows).collect(), shown.accuracy())
}

/// The values at `stage`, or else `iterate`, as text for the cells of a map.
#[pyfunction]
fn result_cells(
    answer: &Answer,
    stage: usize,
    places: u8,
    iterate: Option<Vec<f64>>,
) -> Vec<String> {
    match iterate {
        Some(values) => {
            let column = Column::of(values.iter().map(|&value| (value, 0.0))).cut_to(places);
            values.iter().map(|&value| column.show(value, 0.0)).collect()
        }
        None => Shown::new(&answer.mdp, &answer.solution).cells(stage, places),
    }
}

#[pyfunction]
fn result_bound(answer: &Answer) -> String {
    digits::rounded_up(answer.solution.bound)
}

#[pyfunction]
fn save_result(answer: &Bound<'_, Answer>, model: &Model, path: PathBuf) -> PyResult<()> {
    let Answer { mdp, solution } = answer.get();
    model.check_output(&path)?;
    if report::check_path(&path).is_ok() {
        if solution.policy.is_empty() {
            return Err(refused("a page shows a solution; save an evaluation as .csv or .json"));
        }
        let file = model.inputs.last().and_then(|path| path.file_name());
        let (name, grid) =
            (file.map_or("the model".into(), |it| it.to_string_lossy()), &model.grid);
        let write = || report::write_solution(&path, &name, mdp, grid.as_ref(), solution);
        return answer.py().detach(write).map_err(raise);
    }
    let figures = results::start_figures(mdp, solution);
    answer.py().detach(|| results::write(&path, mdp, solution, &figures)).map_err(raise)
}

/// The values at `stage`, and under them the best actions, on the model's map.
#[pyfunction]
fn draw_result(answer: &Answer, model: &Model, stage: usize, decimals: u8) -> PyResult<String> {
    let Answer { mdp, solution } = answer;
    let grid = model
        .grid
        .as_ref()
        .ok_or_else(|| refused("only a grid world can be drawn; plot() takes any model"))?;
    if stage >= solution.stages() {
        return Err(refused(format!("the last stage is {}", solution.stages() - 1)));
    }
    Ok(Shown::new(mdp, solution).draw(grid, stage, decimals))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(state_fields, module)?)?;
    module.add_function(wrap_pyfunction!(result_columns, module)?)?;
    module.add_function(wrap_pyfunction!(result_texts, module)?)?;
    module.add_function(wrap_pyfunction!(result_cells, module)?)?;
    module.add_function(wrap_pyfunction!(result_bound, module)?)?;
    module.add_function(wrap_pyfunction!(save_result, module)?)?;
    module.add_function(wrap_pyfunction!(draw_result, module)?)
}
