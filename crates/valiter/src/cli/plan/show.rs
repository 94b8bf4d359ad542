//! Exact answers, laid out for people.

use std::borrow::Cow;
use std::io::{Result, Write};

use valiter_mdp::{Criterion, Mdp, Solution};

use crate::cli::output::{Table, decimals, number};
use crate::results;
use crate::source::Model;

/// The decision table, or a grid world's map of values and arrows. It shows `limit` rows at most.
pub fn values(
    output: &mut dyn Write,
    model: &Model,
    solution: &Solution,
    limit: usize,
) -> Result<()> {
    let (mdp, places) = (&model.mdp, decimals(&solution.values, solution.bound));
    let fits = |(rows, columns): (usize, usize)| rows.max(3 * columns) <= limit;
    if let Some(grid) =
        model.grid.as_ref().filter(|grid| fits(grid.shape()) && solution.gain.is_none())
    {
        if solution.horizon.is_some() {
            writeln!(output, "stage 0")?;
        }
        writeln!(output, "{}", grid.draw_values(solution.values_at(0), places.min(2)).trim_end())?;
        let choices: Vec<_> = solution.choices(mdp, 0).collect();
        if !choices.is_empty() {
            writeln!(
                output,
                "\n{}",
                grid.draw_arrows(|state| choices[state].tied.clone()).trim_end()
            )?;
        }
        return Ok(());
    }

    let worth = match (&solution.gain, solution.minimize) {
        (Some(_), _) => "bias",
        (None, true) => "cost",
        (None, false) => "value",
    };
    let header =
        ["stage", "state", "action", "gain", worth, "tied actions", "next best", "would lose"];
    let (mut table, states) = (Table::new(&header), mdp.states().len());
    let gain_places = decimals(solution.gain.iter().flatten(), solution.bound);
    let mut choices = results::choices(mdp, solution);
    for (row, &value) in solution.values.iter().enumerate().take(limit) {
        let (state, choice) = (row % states, choices.next().unwrap_or_default());
        let action = |action: usize| mdp.actions().get(action);
        let chosen = |&index: &i64| index.try_into().map_or("(terminal)".into(), action);
        let cells: [Option<Cow<str>>; _] = [
            solution.horizon.map(|_| (row / states).to_string().into()),
            Some(mdp.states().get(state)),
            solution.policy.get(row).map(chosen),
            solution.gain.as_ref().map(|gain| number(gain[state], gain_places).into()),
            Some(number(value, places).into()),
            Some(results::tied_actions(mdp.actions(), &choice).into()),
            choice.next_best.map(|(next, _)| action(next)),
            choice.next_best.map(|(_, cost)| number(cost, places).into()),
        ];
        table.push(cells.map(Option::unwrap_or_default));
    }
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
    let (q, advantages) = (solution.q(mdp, 0), solution.advantages(mdp, 0));
    let (places, gradient_places) =
        (decimals(&q, solution.bound), decimals(gradient, solution.bound));
    let mut table = Table::new(&["state", "action", "q", "advantage", "gradient"]);
    let pairs =
        (0..mdp.states().len()).flat_map(|state| mdp.pairs(state).map(move |pair| (state, pair)));
    for (state, pair) in pairs.take(limit) {
        table.push([
            mdp.states().get(state),
            mdp.actions().get(mdp.action(pair)),
            number(q[pair], places).into(),
            number(advantages[pair], places).into(),
            gradient.get(pair).map_or("".into(), |&slope| number(slope, gradient_places).into()),
        ]);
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
    let places = decimals(&solution.values, 0.0);
    let states: Vec<_> = model.mdp.states().iter().take(limit).collect();
    let header: Vec<&str> = ["sweep"].into_iter().chain(states.iter().map(AsRef::as_ref)).collect();
    let mut table = Table::new(&header);
    for (count, sweep) in (1..).zip(history).take(limit) {
        let Some(grid) = &model.grid else {
            let values = sweep.values.iter().map(|&value| number(value, places));
            table.push([count.to_string()].into_iter().chain(values).take(header.len()));
            continue;
        };
        writeln!(output, "sweep {count}\n{}\n", grid.draw_values(&sweep.values, 2).trim_end())?;
    }
    if model.grid.is_none() {
        table.write(output)?;
    }
    rest(output, history.len(), limit)?;
    writeln!(output)
}

/// What was solved, and how well.
pub fn summary(
    output: &mut dyn Write,
    mdp: &Mdp,
    solution: &Solution,
    figures: &[(&str, f64)],
) -> Result<()> {
    let Solution { gamma, bound, method, .. } = solution;
    let kind = if solution.minimize { "cost" } else { "reward" };
    let (criterion, proven) = match solution.criterion {
        Criterion::Discounted => (format!("{kind} discounted by {gamma}"), "value"),
        Criterion::Total => (format!("total {kind}"), "finite value"),
        Criterion::Average => (format!("average {kind} per step"), "gain"),
        Criterion::FiniteHorizon => {
            (format!("{kind} over {} steps, discounted by {gamma}", solution.stages()), "value")
        }
    };
    writeln!(output, "\ncriterion: {criterion}")?;
    for (name, figure) in figures.iter().skip(usize::from(solution.gain.is_some())) {
        let figure = number(*figure, decimals([figure], *bound));
        let is_mean = *name == "start_value" && mdp.given_start().is_none();
        let remark = if is_mean { " (the mean over the states; --start names one)" } else { "" };
        writeln!(output, "{}: {figure}{remark}", name.replace('_', " "))?;
    }
    if solution.values.iter().all(|value| value.is_infinite()) {
        return Ok(());
    } else if *bound < f64::EPSILON.powi(2) {
        return writeln!(output, "every {proven} is exact to 30 places ({method})");
    }
    // Rounded up, so that the sentence stays true.
    writeln!(output, "every {proven} is within {:.1e} of the truth ({method})", bound * 1.06)
}
