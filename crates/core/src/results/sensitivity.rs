//! The weights at which decisions change, as text and as a file.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};
use valiter_formats::{label, shortest, write_atomically};
use valiter_mdp::{Change, Figure, Mdp, Sensitivity};

use super::digits::Column;
use super::{Kind, kind, write_workbook};
use crate::{Error, Result};

/// One row of the table: a change of decision with its weight, or else the low end of the range; and
/// the totals from there on.
type Row<'a> = (Figure, Option<&'a Change>, (Figure, Figure));

fn rows(found: &Sensitivity) -> impl Iterator<Item = Row<'_>> + Clone {
    let first = (Figure { value: found.range.0, bound: 0.0 }, None, found.totals[0]);
    let later = found.breakpoints.iter().zip(&found.totals[1..]);
    let changes = later
        .flat_map(|(at, &totals)| at.changes.iter().map(move |it| (at.weight, Some(it), totals)));
    [first].into_iter().chain(changes)
}

fn labels(mdp: &Mdp, found: &Sensitivity, change: Option<&Change>) -> [String; 4] {
    change.map_or_else(Default::default, |&Change { stage, state, from, to }| {
        let stage = found.horizon.map_or(String::new(), |_| stage.to_string());
        [
            stage,
            mdp.states().get(state).into(),
            mdp.actions().get(from).into(),
            mdp.actions().get(to).into(),
        ]
    })
}

/// What is left of the objective without this measure's weight.
pub fn objective(mdp: &Mdp) -> &str {
    mdp.measures().first().filter(|_| !mdp.lacks_reward).unwrap_or(&"value")
}

/// The header and the rows for people, with the digits that are proved.
pub fn texts(mdp: &Mdp, found: &Sensitivity) -> impl Iterator<Item = [String; 7]> {
    let header = ["weight", "stage", "state", "from", "to", objective(mdp), &found.measure];
    let figures =
        |(weight, _, totals): Row| [weight, totals.0, totals.1].map(|it| (it.value, it.bound));
    let columns = [0, 1, 2].map(|at| Column::of(rows(found).map(move |row| figures(row)[at])));
    let line = move |row: Row| {
        let [weight, own, total] =
            [0, 1, 2].map(|at| columns[at].show(figures(row)[at].0, figures(row)[at].1));
        let [stage, state, from, to] = labels(mdp, found, row.1);
        [weight, stage, state, from, to, own, total]
    };
    [header.map(String::from)].into_iter().chain(rows(found).map(line))
}

/// Everything, with all its digits.
pub fn to_json(mdp: &Mdp, found: &Sensitivity) -> Value {
    let action = |action: usize| mdp.actions().get(action);
    let change = |it: &Change| {
        let stage = found.horizon.map(|_| it.stage);
        json!({"stage": stage, "state": mdp.states().get(it.state), "from": action(it.from), "to": action(it.to)})
    };
    let at_each = |of: &dyn Fn(&valiter_mdp::Breakpoint) -> Value| {
        Value::from_iter(found.breakpoints.iter().map(of))
    };
    let between = |of: fn(&(Figure, Figure)) -> f64| Value::from_iter(found.totals.iter().map(of));
    json!({
        "measure": found.measure,
        "range": found.range,
        "breakpoints": at_each(&|it| it.weight.value.into()),
        "bounds": at_each(&|it| it.weight.bound.into()),
        "changes": at_each(&|it| it.changes.iter().map(change).collect()),
        "values": between(|it| it.0.value),
        "value_bounds": between(|it| it.0.bound),
        "totals": between(|it| it.1.value),
        "total_bounds": between(|it| it.1.bound),
    })
}

/// Writes a table or JSON atomically, by the ending of `path`.
pub fn write(path: &Path, mdp: &Mdp, found: &Sensitivity) -> Result<()> {
    let kind = kind(path)?;
    if let Kind::Npz = kind {
        let cause = format!("cannot write {}: give .csv, .tsv, .xlsx or .json", path.display());
        return Err(Error::Input(cause));
    }
    Ok(write_atomically(path, |file| match kind {
        Kind::Table(separator) => write_table(file, separator, mdp, found),
        Kind::Workbook => write_workbook(file, |table| write_table(table, b',', mdp, found)),
        _ => writeln!(file, "{}", to_json(mdp, found)),
    })?)
}

fn write_table(
    output: impl Write,
    separator: u8,
    mdp: &Mdp,
    found: &Sensitivity,
) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(output);
    let skipped = usize::from(found.horizon.is_none());
    let names = ["stage", "state", "from", "to"].into_iter().skip(skipped);
    writer.write_record(["weight"].into_iter().chain(names).chain(["value", "total", "bound"]))?;
    let number = |number: f64| shortest(number, &mut zmij::Buffer::new()).to_owned();
    for (weight, change, (own, total)) in rows(found) {
        let labels = labels(mdp, found, change).map(|it| label::to_cell(it.into()).into_owned());
        let figures = [own.value, total.value, weight.bound].map(number);
        writer.write_record(
            [number(weight.value)]
                .into_iter()
                .chain(labels.into_iter().skip(skipped))
                .chain(figures),
        )?;
    }
    writer.flush()
}
