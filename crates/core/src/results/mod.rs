//! An exact answer as a file: a table, JSON or NumPy arrays.

#[doc(hidden)]
pub mod digits;
#[doc(hidden)]
pub mod fields;
mod json;
mod measures;
pub mod sensitivity;
mod shown;
#[doc(hidden)]
pub mod uncertainty;
pub mod variables;

use std::io::{self, Seek, Write};
use std::path::Path;

use valiter_formats::{NpzWriter, label, shortest, write_atomically};
use valiter_mdp::{Choice, Labels, Mdp, Solution};

pub use json::write_json;
pub use measures::ByMeasure;
#[doc(hidden)]
pub use shown::{Digits, Shown};

use crate::{Error, Result};

/// What stands between the labels of tied actions in a table.
const TIE: &str = " | ";

enum Kind {
    Table(u8),
    Workbook,
    Json,
    Npz,
}

fn wrong_ending(path: &Path, endings: &str) -> Error {
    Error::Input(format!("cannot write {}: its name must end in {endings}", path.display()))
}

fn kind(path: &Path) -> Result<Kind> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("csv") => Ok(Kind::Table(b',')),
        Some("tsv") => Ok(Kind::Table(b'\t')),
        Some("xlsx") => Ok(Kind::Workbook),
        Some("json") => Ok(Kind::Json),
        Some("npz") => Ok(Kind::Npz),
        _ => Err(wrong_ending(path, ".csv, .tsv, .xlsx, .json or .npz")),
    }
}

/// Refuses a `path` that [`write()`] would refuse, so that no work is spent first.
#[doc(hidden)]
pub fn check_path(path: &Path) -> Result<()> {
    check_folder(path).and_then(|()| kind(path).map(drop))
}

/// The separator of the table at `path`, which may be nothing else.
#[doc(hidden)]
pub fn separator(path: &Path) -> Result<u8> {
    match kind(path) {
        Ok(Kind::Table(separator)) => Ok(separator),
        _ => Err(wrong_ending(path, ".csv or .tsv")),
    }
}

/// Refuses a `path` in a folder that does not exist.
#[doc(hidden)]
pub fn check_folder(path: &Path) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    match folder.filter(|folder| !folder.is_dir()) {
        Some(folder) => {
            Err(Error::Input(format!("there is no folder {}; make it first", folder.display())))
        }
        None => Ok(()),
    }
}

/// Writes `solution` atomically, in the format that the ending of `path` names. JSON and npz also
/// hold the named `figures`, such as the start value.
pub fn write(path: &Path, mdp: &Mdp, solution: &Solution, figures: &[(&str, f64)]) -> Result<()> {
    let kind = kind(path)?;
    solution.check_fits(mdp)?;
    Ok(write_atomically(path, |file| match kind {
        Kind::Table(separator) => write_table(file, separator, mdp, solution),
        Kind::Workbook => write_workbook(file, |table| write_table(table, b',', mdp, solution)),
        Kind::Json => write_json(file, mdp, solution, figures),
        Kind::Npz => write_npz(file, mdp, solution, figures),
    })?)
}

/// Writes as a workbook the CSV that `fill` writes.
fn write_workbook(
    mut output: impl Write,
    fill: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    let mut table = Vec::new();
    fill(&mut table)?;
    output.write_all(&valiter_formats::table_to_xlsx(&table).map_err(io::Error::other)?)
}

/// Whoever writes an answer has checked it against the model, and goes through its own stages.
#[doc(hidden)]
pub const FITS: &str = "the answer has this stage, and is for this model";

/// What the start is worth and its bound, as figures for [`write()`].
pub fn start_figures(mdp: &Mdp, solution: &Solution) -> [(&'static str, f64); 2] {
    let start = mdp.start();
    [("start_value", solution.start_value(&start)), ("start_bound", solution.start_bound(&start))]
}

/// The columns of the table that `solution` makes, in order.
#[doc(hidden)]
pub fn columns(solution: &Solution) -> Vec<&'static str> {
    let decides = !solution.policy.is_empty();
    let compares = decides && !solution.randomises();
    let columns = [
        ("stage", solution.horizon.is_some()),
        ("state", true),
        ("action", decides),
        ("probability", solution.randomises()),
        ("observations", solution.uncertainty.is_some()),
        ("chance_best", solution.uncertainty.as_ref().is_some_and(|it| !it.chance_best.is_empty())),
        ("value", true),
        ("gain", solution.gain.is_some()),
        ("tied_actions", compares),
        ("next_best_action", compares),
        ("next_best_cost", compares),
        ("bound", true),
    ];
    columns.into_iter().filter(|column| column.1).map(|column| column.0).collect()
}

/// The rows of the table: each a place among stages × states, its action or -1, and the probability
/// of that. There is one for each place, or for each action that a policy may draw there.
#[doc(hidden)]
pub fn rows<'a>(
    mdp: &'a Mdp,
    solution: &'a Solution,
) -> impl Iterator<Item = (usize, i64, f64)> + 'a {
    let states = mdp.states().len();
    (0..solution.stages()).flat_map(move |stage| {
        let shares = if solution.randomises() {
            solution.probabilities(mdp, stage).expect(FITS)
        } else {
            Vec::new()
        };
        let mut rows = Vec::with_capacity(states);
        for (state, row) in (0..states).zip(stage * states..) {
            let drawn =
                mdp.pairs(state).filter(|&pair| shares.get(pair).is_some_and(|&it| it > 0.0));
            match *solution.policy.get(row).unwrap_or(&-1) {
                action if shares.is_empty() || action < 0 => rows.push((row, action, f64::NAN)),
                _ => rows.extend(drawn.map(|pair| (row, mdp.action(pair) as i64, shares[pair]))),
            }
        }
        rows
    })
}

/// How the actions compare in each state, stage after stage. Nothing after an evaluation.
#[doc(hidden)]
pub fn choices<'a>(mdp: &'a Mdp, solution: &'a Solution) -> impl Iterator<Item = Choice> + 'a {
    let stages = if solution.policy.is_empty() { 0 } else { solution.stages() };
    (0..stages).flat_map(|stage| solution.choices(mdp, stage).expect(FITS))
}

/// The cell for the tied best actions: empty, unless there are several.
#[doc(hidden)]
pub fn tied_actions(actions: &Labels, choice: &Choice) -> String {
    let tied = if choice.tied.len() > 1 { &choice.tied[..] } else { &[] };
    tied.iter().map(|&action| actions.get(action)).collect::<Vec<_>>().join(TIE)
}

fn write_table(
    output: impl Write,
    separator: u8,
    mdp: &Mdp,
    solution: &Solution,
) -> io::Result<()> {
    let (columns, states, bounds) = (columns(solution), mdp.states(), solution.bounds());
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(output);
    let fields = fields::fields(states);
    let names = fields.iter().map(|field| label::to_cell(field.column().into()).into_owned());
    writer.write_record(columns.iter().map(|&name| name.to_owned()).chain(names))?;
    let are_numbers: Vec<bool> = fields.iter().map(|field| field.numbers().is_some()).collect();
    let (mut choices, buffer) = (choices(mdp, solution), &mut zmij::Buffer::new());
    let action = |action: usize| label::to_cell(mdp.actions().get(action));
    for (row, taken, share) in rows(mdp, solution) {
        let (state, choice) = (row % states.len(), choices.next().unwrap_or_default());
        for &column in &columns {
            let cell = match (column, choice.next_best, &solution.gain) {
                ("stage", ..) => shortest((row / states.len()) as f64, buffer).into(),
                ("state", ..) => label::to_cell(states.get(state)),
                ("action", ..) => taken.try_into().map_or("".into(), action),
                ("probability", ..) if taken >= 0 => shortest(share, buffer).into(),
                ("observations" | "chance_best", ..) => {
                    let figure = uncertainty::figure(solution, column, row);
                    if figure.is_nan() { "" } else { shortest(figure, buffer) }.into()
                }
                ("value", ..) => shortest(solution.values[row] + 0.0, buffer).into(),
                ("gain", _, Some(gain)) => shortest(gain[state] + 0.0, buffer).into(),
                ("tied_actions", ..) => label::to_cell(tied_actions(mdp.actions(), &choice).into()),
                ("next_best_action", Some((next, _)), _) => action(next),
                ("next_best_cost", Some((_, cost)), _) => shortest(cost, buffer).into(),
                ("bound", ..) => shortest(bounds[row], buffer).into(),
                _ => "".into(),
            };
            writer.write_field(cell.as_bytes())?;
        }
        for (field, &is_number) in fields.iter().zip(&are_numbers) {
            let value = field.of(state).unwrap_or_default().into();
            writer.write_field(if is_number { value } else { label::to_cell(value) }.as_bytes())?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    writer.flush()
}

fn write_npz(
    output: impl Write + Seek,
    mdp: &Mdp,
    solution: &Solution,
    figures: &[(&str, f64)],
) -> io::Result<()> {
    let (states, actions) = (mdp.states(), mdp.actions());
    let shape: Vec<usize> = solution.horizon.into_iter().chain([states.len()]).collect();
    let mut file = NpzWriter::new(output);
    file.texts("states", &[states.len()], states)?;
    file.texts("actions", &[actions.len()], actions)?;
    file.floats("values", &shape, solution.values.iter().copied())?;
    file.floats("bounds", &shape, solution.bounds())?;
    if let Some(gain) = &solution.gain {
        file.floats("gain", &[states.len()], gain.iter().copied())?;
    }
    if !solution.policy.is_empty() {
        let (mut tied, mut next_best) = (Vec::new(), Vec::new());
        for (row, choice) in (0..).zip(choices(mdp, solution)) {
            tied.extend(choice.tied.iter().flat_map(|&action| [row, action as i64]));
            next_best.push(choice.next_best.map_or((-1, f64::NAN), |next| (next.0 as i64, next.1)));
        }
        file.integers("policy", &shape, solution.policy.iter().copied())?;
        file.integers("tied_actions", &[tied.len() / 2, 2], tied)?;
        file.integers("next_best_action", &shape, next_best.iter().map(|next| next.0))?;
        file.floats("next_best_cost", &shape, next_best.iter().map(|next| next.1))?;
    }
    if solution.randomises() {
        let drawn = Vec::from_iter(rows(mdp, solution).filter(|it| it.1 >= 0));
        let places = Vec::from_iter(drawn.iter().flat_map(|it| [it.0 as i64, it.1]));
        file.integers("drawn_actions", &[drawn.len(), 2], places)?;
        file.floats("probabilities", &[drawn.len()], drawn.iter().map(|it| it.2))?;
    }
    uncertainty::add_to_npz(&mut file, &shape, solution)?;
    let (figures, groups) = measures::grouped(figures);
    for (group, figures) in groups {
        file.floats(group, &[figures.len()], figures.iter().map(|it| it.1))?;
        if let Some(kind) = group.strip_suffix('s').filter(|kind| !kind.ends_with("_bound")) {
            file.texts(
                &format!("{kind}_names"),
                &[figures.len()],
                &figures.iter().map(|it| it.0).collect(),
            )?;
        }
    }
    for (name, figure) in
        [("bound", solution.bound), ("gamma", solution.gamma)].iter().chain(&figures)
    {
        file.floats(name, &[], [*figure])?;
    }
    file.flags("minimize", &[], [solution.minimize])?;
    file.texts("method", &[], &[solution.method].into_iter().collect())?;
    file.finish()
}
