//! An exact answer as a table, a file or a drawing.

use std::path::PathBuf;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use valiter::cli::output::Table;
use valiter::mdp::{Labels, Options};
use valiter::results::digits::{self, Column};
use valiter::results::{ByMeasure, Shown};
use valiter::{report, results};

use super::{PyModel, refused};
use crate::error::raise;
use crate::plan::{Policies, PyAnswer};

/// Each variable of the states' labels: its name, its column's, its values, and the position of each
/// state's among them, or -1.
#[pyfunction]
fn state_fields<'py>(
    py: Python<'py>,
    model: &PyModel,
) -> Vec<(String, String, Vec<String>, Bound<'py, PyAny>)> {
    let parts = |field: results::fields::Field| {
        let positions = Vec::from_iter(field.positions.iter().map(|at| at.map_or(-1, i64::from)));
        (field.name.clone(), field.column(), field.values, positions.into_pyarray(py).into_any())
    };
    results::fields::fields(model.mdp.states()).into_iter().map(parts).collect()
}

/// The columns of the table: arrays of numbers, and lists of labels or `None`. Also the state of each row.
#[pyfunction]
fn result_columns<'py>(
    answer: &Bound<'py, PyAnswer>,
) -> PyResult<(Bound<'py, PyDict>, Bound<'py, PyAny>)> {
    let (py, PyAnswer { mdp, solution }) = (answer.py(), answer.get());
    let (states, lines) = (mdp.states().len(), Vec::from_iter(results::rows(mdp, solution)));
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
    let (table, rows) = (PyDict::new(py), || lines.iter().map(|line| line.0));
    let bounds = solution.bounds();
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
            ("action", _) => table.set_item(
                name,
                Vec::from_iter(lines.iter().map(|it| it.1.try_into().ok().map(action))),
            ),
            ("probability", _) => {
                table.set_item(name, Vec::from_iter(lines.iter().map(|it| it.2)).into_pyarray(py))
            }
            ("observations", _) => {
                let counts =
                    rows().map(|row| results::uncertainty::figure(solution, name, row) as i64);
                table.set_item(name, Vec::from_iter(counts).into_pyarray(py))
            }
            ("chance_best", _) => numbers(&|row| results::uncertainty::figure(solution, name, row)),
            ("value", _) => numbers(&|row| solution.values[row]),
            ("gain", Some(gain)) => numbers(&|row| gain[row]),
            ("bound", _) => numbers(&|row| bounds[row]),
            ("tied_actions", _) => table.set_item(name, &tied),
            ("next_best_action", _) => labels(&|row| next_best[row].map(|next| action(next.0))),
            _ => numbers(&|row| next_best[row].map_or(f64::NAN, |next| next.1)),
        }?;
    }
    Ok((table, Vec::from_iter(rows().map(|row| (row % states) as i64)).into_pyarray(py).into_any()))
}

/// The header and the first `limit` rows as the terminal shows them, and what is proved.
#[pyfunction]
fn result_texts(answer: &PyAnswer, limit: usize) -> (Vec<[String; 10]>, Option<String>) {
    let shown = Shown::new(&answer.mdp, &answer.solution);
    let rows = shown.rows().take(limit).map(|row| row.map(String::from));
    ([shown.header().map(String::from)].into_iter().chain(rows).collect(), shown.accuracy())
}

/// The first `limit` rows as the terminal prints them.
#[pyfunction]
fn result_table(answer: &PyAnswer, limit: usize) -> String {
    let shown = Shown::new(&answer.mdp, &answer.solution);
    let (header, rows) = (shown.header().map(String::from).to_vec(), shown.rows().take(limit));
    aligned([header].into_iter().chain(rows.map(|row| row.map(String::from).to_vec())).collect())
}

/// A header and rows of texts, set in columns.
#[pyfunction]
fn aligned(lines: Vec<Vec<String>>) -> String {
    let Some((header, rows)) = lines.split_first() else { return String::new() };
    let (mut table, mut text) =
        (Table::new(&Vec::from_iter(header.iter().map(String::as_str))), Vec::new());
    rows.iter().for_each(|row| table.push(row));
    table.write(&mut text).expect("memory can be written to");
    String::from_utf8_lossy(&text).into()
}

/// The values at `stage`, or else `iterate`, as text for the cells of a map.
#[pyfunction]
fn result_cells(
    answer: &PyAnswer,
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
fn result_bound(answer: &PyAnswer) -> String {
    digits::rounded_up(answer.solution.bound)
}

#[pyfunction]
fn save_result(
    answer: &Bound<'_, PyAnswer>,
    model: &PyModel,
    policies: Option<&Policies>,
    path: PathBuf,
) -> PyResult<()> {
    let PyAnswer { mdp, solution } = answer.get();
    model.check_output(&path)?;
    if report::check_path(&path).is_ok() {
        if solution.policy.is_empty() {
            return Err(refused("a page shows a solution; save an evaluation as .csv or .json"));
        }
        let (name, grid) = (model.name(), &model.grid);
        let write = || report::write_solution(&path, &name, mdp, grid.as_ref(), solution);
        return answer.py().detach(write).map_err(raise);
    }
    let write = || {
        let policies = policies.map_or(&[][..], |policies| &policies.0);
        let measured = ByMeasure::new(mdp, solution, policies, &Options::default())?.figures();
        let mut figures = results::start_figures(mdp, solution).to_vec();
        figures.extend(measured.iter().map(|(name, value)| (&name[..], *value)));
        results::write(&path, mdp, solution, &figures)
    };
    answer.py().detach(write).map_err(raise)
}

/// The values at `stage`, and under them the best actions, on the model's map.
#[pyfunction]
fn draw_result(answer: &PyAnswer, model: &PyModel, stage: usize, decimals: u8) -> PyResult<String> {
    let PyAnswer { mdp, solution } = answer;
    let grid = model
        .grid
        .as_ref()
        .ok_or_else(|| refused("only a grid world can be drawn; plot() takes any model"))?;
    if stage >= solution.stages() {
        return Err(refused(format!("the last stage is {}", solution.stages() - 1)));
    }
    Ok(Shown::new(mdp, solution).draw(grid, stage, decimals))
}

register! {
    functions: state_fields, result_columns, result_texts, result_table, aligned, result_cells,
        result_bound, save_result, draw_result;
}
