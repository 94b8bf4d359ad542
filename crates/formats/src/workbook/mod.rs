//! Several sheets that make one model: a table or a log, or a matrix for each action, and rewards.

#[cfg(feature = "workbooks")]
mod cells;
#[cfg(feature = "workbooks")]
mod size;
#[cfg(feature = "workbooks")]
mod write;

use foldhash::HashSet;
use valiter_mdp::{Mdp, did_you_mean};

#[cfg(feature = "workbooks")]
pub use {cells::sheets, write::table_to_xlsx};

use crate::error::{Result, listed, quoted, refuse};
use crate::matrix::{self, Matrix, Sides};
use crate::sheet::{Grid, is_number};
use crate::table::layout::{Header, plain};
use crate::tabular::{self, Kind};
use crate::{ReadOptions, rewards};

#[cfg(not(feature = "workbooks"))]
const LEFT_OUT: &str = "this valiter was built without the feature 'workbooks'; use CSV";

#[cfg(not(feature = "workbooks"))]
pub fn sheets(_: &[u8]) -> Result<Vec<Worksheet>> {
    refuse!("{LEFT_OUT}")
}

/// Needs the feature `workbooks`.
#[cfg(not(feature = "workbooks"))]
pub fn table_to_xlsx(_: &[u8]) -> Result<Vec<u8>> {
    refuse!("{LEFT_OUT}")
}

/// One sheet of a workbook.
pub struct Worksheet {
    /// What its tab says.
    pub name: String,
    /// Its cells as CSV, with a line for each row.
    pub text: Vec<u8>,
    /// Whether the workbook hides it.
    pub is_hidden: bool,
}

/// Reads the model that `sheets` make.
pub fn read(sheets: &[Worksheet], options: &ReadOptions) -> Result<Mdp> {
    let chosen = chosen(sheets, options)?;
    let is_rewards = |sheet: &Worksheet| {
        chosen.len() > 1 && ["cost", "costs", "reward", "rewards"].contains(&&*plain(&sheet.name))
    };
    let header = |sheet: &Worksheet| Some(tabular::sheet(&sheet.text[..], options).ok()?.header);
    let is_table = |sheet: &&Worksheet| {
        let kind = header(sheet).map(|names| Kind::of(&names, options));
        !is_rewards(sheet) && kind.is_some_and(|kind| kind != Kind::Other)
    };
    let (tables, others): (Vec<&Worksheet>, Vec<_>) = chosen.iter().copied().partition(is_table);
    let with_rewards = |sheet: Option<&Worksheet>| ReadOptions {
        reward_sheet: sheet.map(|it| (it.name.clone(), it.text.clone())),
        ..options.clone()
    };
    let named_as_rewards = |sheets: &[&'_ Worksheet]| -> Vec<usize> {
        let all = (0..sheets.len()).filter(|_| !options.has_reward_table());
        let exact: Vec<_> = all.clone().filter(|&at| is_rewards(sheets[at])).collect();
        let near = all.filter(|&at| rewards::names_costs(&sheets[at].name).is_some());
        if exact.is_empty() { near.collect() } else { exact }
    };
    let as_table = |sheet: &Worksheet, options: &ReadOptions| {
        tabular::read(&sheet.text[..], options).map_err(|error| error.in_sheet(Some(&sheet.name)))
    };

    let (mut mdp, used) = match (&tables[..], &others[..]) {
        ([_, _, ..], _) => {
            refuse!("the sheets {} each hold a table; pick one with --sheet NAME", names(&tables))
        }
        (&[table], _) => {
            let has_own = header(table).is_some_and(|names| {
                let own = Header::new(&names, &crate::log::as_table(&names, options));
                own.is_ok_and(|own| !matches!(own.reward(), Ok(None)))
            });
            let found = if has_own { Vec::new() } else { named_as_rewards(&others) };
            let rewards = only(found.into_iter().map(|at| others[at]).collect())?;
            (as_table(table, &with_rewards(rewards))?, [table].into_iter().chain(rewards).collect())
        }
        ([], &[sheet]) => (as_table(sheet, options)?, vec![sheet]),
        ([], _) => {
            let grids = others
                .iter()
                .map(|it| Grid::read(&it.text[..]).map_err(|error| error.in_sheet(Some(&it.name))));
            let grids = grids.collect::<Result<Vec<_>>>()?;
            let (mut matrices, mut used, mut rest) = (Vec::new(), Vec::new(), Vec::new());
            for (&sheet, grid) in others.iter().zip(&grids) {
                let sides = if is_rewards(sheet) { Ok(None) } else { Sides::find(grid, options) };
                match sides.map_err(|error| error.in_sheet(Some(&sheet.name)))? {
                    Some(sides) => {
                        matrices.push(Matrix { sheet: Some(&sheet.name), grid, sides });
                        used.push(sheet);
                    }
                    None => rest.push((sheet, grid)),
                }
            }
            if matrices.is_empty() {
                // The largest is the likeliest to be meant, and its error says what it lacks.
                let largest = others.iter().max_by_key(|sheet| sheet.text.len());
                let error = as_table(largest.expect("there are several"), options).err();
                let cause = error.map(|error| format!("{error}\n")).unwrap_or_default();
                refuse!(
                    "{cause}The workbook has the sheets {}; --sheet NAME picks one",
                    names(&others)
                );
            }
            // A sheet with numbers for the states is part of the model, or a matrix with a slip.
            let mut doubtful = about_states(&matrices, &rest);
            let rest: Vec<_> = rest.iter().map(|it| it.0).collect();
            let mut rewards =
                only(named_as_rewards(&rest).into_iter().map(|at| rest[at]).collect())?;
            doubtful.retain(|sheet| rewards.is_none_or(|it| it.name != sheet.name));
            let needs_rewards = !options.has_reward_table() && matrices[0].sides.reward.is_none();
            if rewards.is_none() && needs_rewards && doubtful.len() == 1 && matrices.len() > 1 {
                rewards = doubtful.pop();
            }
            if let Some(sheet) =
                doubtful.first().filter(|_| matrices.len() > 1 || rewards.is_some())
            {
                refuse!(
                    "the sheet {} has numbers for the states, but is no matrix with the states on \
                     both sides; mend it, or name the sheets to read with --sheet NAME",
                    quoted(&sheet.name)
                );
            }
            used.extend(rewards);
            (matrix::read(&matrices, &with_rewards(rewards))?, used)
        }
    };
    let is_ignored = |sheet: &&Worksheet| used.iter().all(|it: &&Worksheet| it.name != sheet.name);
    let ignored: Vec<_> = match options.sheet.is_empty() {
        true => sheets.iter().filter(is_ignored).collect(),
        false => chosen.iter().copied().filter(is_ignored).collect(),
    };
    mdp.notes.extend(
        (!ignored.is_empty()).then(|| format!("these sheets were ignored: {}", names(&ignored))),
    );
    Ok(mdp)
}

/// The sheets that `options` names, or else those that can be seen.
fn chosen<'a>(sheets: &'a [Worksheet], options: &ReadOptions) -> Result<Vec<&'a Worksheet>> {
    let is_called = |sheet: &Worksheet, name: &String| {
        sheet.name.trim().to_lowercase() == name.trim().to_lowercase()
    };
    let all = || sheets.iter().map(|sheet| &sheet.name);
    if let Some(name) =
        options.sheet.iter().find(|name| !sheets.iter().any(|it| is_called(it, name)))
    {
        refuse!(
            "--sheet: {} is not one of {}{}",
            quoted(name),
            listed(all()),
            did_you_mean(name, all())
        );
    }
    let is_chosen = |sheet: &&Worksheet| match options.sheet.is_empty() {
        true => !sheet.is_hidden,
        false => options.sheet.iter().any(|name| is_called(sheet, name)),
    };
    match Vec::from_iter(sheets.iter().filter(is_chosen)) {
        chosen if chosen.is_empty() => refuse!("the workbook is empty"),
        chosen => Ok(chosen),
    }
}

fn only(rewards: Vec<&Worksheet>) -> Result<Option<&Worksheet>> {
    match rewards[..] {
        [_, _, ..] => refuse!(
            "the sheets {} could each hold the rewards; name the sheets to read with --sheet NAME",
            names(&rewards)
        ),
        _ => Ok(rewards.first().copied()),
    }
}

fn names(sheets: &[&Worksheet]) -> String {
    listed(sheets.iter().map(|sheet| &sheet.name))
}

/// Those of `sheets` in which at least two rows have a state of `matrices` and then a number.
fn about_states<'a>(matrices: &[Matrix], sheets: &[(&'a Worksheet, &Grid)]) -> Vec<&'a Worksheet> {
    let rows = matrices.iter().flat_map(|matrix| &matrix.sides.rows);
    let states: HashSet<_> = rows.map(|row| row.state.as_bytes()).collect();
    let has_states = |grid: &Grid| {
        let after_state = |row| grid.row(row).skip_while(|cell| !states.contains(cell)).skip(1);
        (0..grid.len()).filter(|&row| after_state(row).any(is_number)).count() > 1
    };
    sheets.iter().filter(|it| has_states(it.1)).map(|it| it.0).collect()
}
