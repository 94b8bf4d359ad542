//! Exact answers, laid out for people.

use std::io::{Error, Result, Write};

use valiter_mdp::{Mdp, Solution};

use crate::output::{Table, printable};
use crate::results::digits::Column;
use crate::results::{Digits, Shown};
use crate::source::Model;

/// The places of the values on a map.
const MAP_PLACES: u8 = 2;

/// The decision table, or a grid world's map of values and arrows. It shows `limit` rows at most.
pub fn values(
    output: &mut dyn Write,
    model: &Model,
    solution: &Solution,
    shown: &Shown,
    limit: usize,
) -> Result<()> {
    let fits = |(rows, columns): (usize, usize)| rows.max(3 * columns) <= limit;
    if let Some(grid) = model
        .grid
        .as_ref()
        .filter(|grid| fits(grid.shape()) && solution.gain.is_none() && !solution.randomises())
    {
        if solution.horizon.is_some() {
            writeln!(output, "stage 0")?;
        }
        return write!(output, "{}", shown.draw(grid, 0, MAP_PLACES));
    }
    let mut table = Table::new(&shown.header());
    shown.rows().take(limit).for_each(|row| table.push(row));
    table.write(output)?;
    rest(output, solution.values.len(), limit)
}

/// Says how many of `rows` were left out.
pub fn rest(output: &mut dyn Write, rows: usize, limit: usize) -> Result<()> {
    match rows.saturating_sub(limit) {
        0 => Ok(()),
        more => writeln!(output, "and {more} more rows; --all or --json prints them"),
    }
}

/// A row for each state-action pair, at stage 0.
pub fn pairs(
    output: &mut dyn Write,
    mdp: &Mdp,
    solution: &Solution,
    gradient: &[f64],
    limit: usize,
) -> Result<()> {
    let (q, advantages) = (
        solution.q(mdp, 0).map_err(Error::other)?,
        solution.advantages(mdp, 0).map_err(Error::other)?,
    );
    let (q_bounds, mut pairs) = (solution.q_bounds(mdp, 0).map_err(Error::other)?, Vec::new());
    for state in 0..mdp.states().len() {
        let is_open = |&pair: &usize| !q_bounds[pair].is_nan();
        for pair in mdp.pairs(state).filter(is_open).take(limit - pairs.len()) {
            let (advantage, bound) =
                (advantages[pair], q_bounds[pair] + solution.value_bound(state));
            // A slope is the advantage times the visits, which are right to six digits.
            let slope = gradient.get(pair).map(|&slope| {
                let visits = if slope == 0.0 { 0.0 } else { (slope / advantage).abs() };
                (slope, 2e-6 * slope.abs() + visits * bound)
            });
            pairs.push((
                state,
                pair,
                [Some((q[pair], q_bounds[pair])), Some((advantage, bound)), slope],
            ));
        }
    }
    let column = |at: usize| Column::of(pairs.iter().filter_map(move |pair| pair.2[at]));
    let columns = [column(0), column(0), column(2)];
    let mut table = Table::new(&["state", "action", "q", "advantage", "gradient"]);
    for &(state, pair, figures) in &pairs {
        let labels = [mdp.states().get(state), mdp.actions().get(mdp.action(pair))];
        let figures = figures.into_iter().flatten().zip(columns);
        let texts = figures.map(|((value, bound), column)| column.show(value, bound).into());
        table.push(labels.into_iter().chain(texts));
    }
    writeln!(output, "{}", if solution.horizon.is_some() { "\nstage 0" } else { "" })?;
    table.write(output)?;
    rest(output, q.len(), limit)
}

/// The recorded sweeps: a map for each in a grid world, or else a row for each.
pub fn history(
    output: &mut dyn Write,
    model: &Model,
    solution: &Solution,
    limit: usize,
) -> Result<()> {
    let Solution { history, .. } = solution;
    if history.is_empty() {
        return Ok(());
    }
    // A sweep claims nothing about the truth, so it has no bound.
    let column = Column::of(solution.values.iter().map(|&value| (value, 0.0)));
    let column = if model.grid.is_some() { column.cut_to(MAP_PLACES) } else { column };
    let states: Vec<_> = model.mdp.states().iter().take(limit).collect();
    let header: Vec<&str> = ["sweep"].into_iter().chain(states.iter().map(AsRef::as_ref)).collect();
    let mut table = Table::new(&header);
    for (count, sweep) in (1..).zip(history).take(limit) {
        let values = sweep.values.iter().map(|&value| column.show(value, 0.0));
        let Some(grid) = &model.grid else {
            table.push([count.to_string()].into_iter().chain(values).take(header.len()));
            continue;
        };
        writeln!(output, "sweep {count}\n{}", grid.draw_values(&Vec::from_iter(values)))?;
    }
    if model.grid.is_none() {
        table.write(output)?;
    }
    rest(output, history.len(), limit)?;
    writeln!(output)
}

/// What was solved, a line for each of the `figures`, and how well.
pub fn summary(
    output: &mut dyn Write,
    shown: &Digits,
    (start, is_given): (&str, bool),
    figures: &[String],
) -> Result<()> {
    let remark = if is_given { "" } else { " (the mean over the states; --start names one)" };
    writeln!(output, "\ncriterion: {}", shown.criterion())?;
    let intervals = shown.uncertainty();
    intervals.iter().try_for_each(|line| writeln!(output, "{line}"))?;
    let counted = if intervals.is_empty() { "" } else { " as counted" };
    writeln!(output, "start value{counted}: {start}{remark}")?;
    figures.iter().try_for_each(|line| writeln!(output, "{}", printable(line)))?;
    shown.accuracy().map_or(Ok(()), |accuracy| writeln!(output, "{accuracy}"))
}
