//! The stationary distribution of one recurrent class, with a proof.

use super::balance;
use super::flow::{Flow, LITTLE_WORK};
use super::shares::{RELATIVE, SMALL, Shares};
use crate::engine::linear::MOST_WORK;
use crate::engine::{Derived, Problem, Run};
use crate::model::Rows;
use crate::{Result, graph};

/// The share of time in each state of an irreducible chain, if that can be proved.
pub fn of_class(rows: &Rows, run: &mut Run) -> Result<Option<Shares>> {
    let (states, is_scattered) = (rows.states(), graph::is_scattered(rows));
    if states == 1 {
        return Ok(Some(Shares { values: vec![1.0], relative: 0.0, absolute: 0.0 }));
    }
    let is_cheap = (states as f64).powi(3) < LITTLE_WORK / 10.0;
    if !is_cheap
        && let found @ Some(_) = by_sweeps(rows, if is_scattered { 0.85 } else { 0.6 }, run)?
    {
        return Ok(found);
    }
    if states <= SMALL || !is_scattered {
        return by_equations(rows, run);
    }
    let (order, mut places) = (graph::breadth_first_order(rows), vec![0; states]);
    order.iter().zip(0..).for_each(|(&state, place)| places[state as usize] = place);
    let nothing = vec![0.0; states];
    let sorted = Derived::of_states(Problem::new(rows, &nothing, 1.0), &order, &places, |_| true);
    Ok(by_equations(&sorted.rows, run)?.map(|found| Shares {
        values: places.iter().map(|&place| found.values[place as usize]).collect(),
        ..found
    }))
}

/// Gauss-Seidel sweeps from the uniform distribution, for as long as every two shrink the change by
/// the factor `pace`. Each state in turn hands on all that has arrived since its last turn.
fn by_sweeps(rows: &Rows, pace: f64, run: &mut Run) -> Result<Option<Shares>> {
    let states = rows.states();
    let (mut shares, mut arrived) = (vec![0.0; states], vec![0.5 / states as f64; states]);
    let mut changes = [f64::INFINITY; 2];
    // The proof adds up the imbalance of all states, each some tens of times.
    let enough = if states <= SMALL { 1e-15 } else { RELATIVE / 100.0 / states as f64 };
    loop {
        let mut change = 0.0;
        for (state, share) in shares.iter_mut().enumerate() {
            let mass = std::mem::take(&mut arrived[state]);
            change += (mass - std::mem::replace(share, mass)).abs();
            rows.entries(state).for_each(|(to, chance)| arrived[to] += mass * chance);
        }
        run.worked(rows.probabilities.len())?;
        if change < enough || change > pace * changes[0] {
            let relative = if change < 1e-12 { balance::distortion(rows, &shares) } else { 1.0 };
            let found = Shares { values: shares, relative, absolute: 0.0 };
            return Ok((relative <= RELATIVE).then(|| found.normalized()));
        }
        changes = [changes[1], change];
    }
}

fn by_equations(rows: &Rows, run: &mut Run) -> Result<Option<Shares>> {
    let by_elimination = |most_work, run: &mut Run| {
        let found = Flow::new(rows, 1.0, []).eliminate(most_work, run)?.and_then(|equations| {
            let (values, relative) = (equations.stationary()?, equations.distortion);
            Some(Shares { values, relative, absolute: 0.0 }.normalized())
        });
        Ok(found.filter(|found| found.relative <= 2.0 * RELATIVE))
    };
    // Iterating takes about as long as this, twice over and once more for the proof.
    let affordable = LITTLE_WORK + 2e4 * rows.probabilities.len() as f64;
    let is_small = rows.states() <= SMALL;
    if (is_small || !graph::is_scattered(rows))
        && let found @ Some(_) = by_elimination(if is_small { MOST_WORK } else { affordable }, run)?
    {
        return Ok(found);
    }
    match between_returns(rows, run)? {
        None if !is_small => by_elimination(MOST_WORK, run),
        found => Ok(found),
    }
}

/// The shares are as the visits between two returns to one state, best a likely one.
fn between_returns(rows: &Rows, run: &mut Run) -> Result<Option<Shares>> {
    let mut start = vec![1.0; rows.states()];
    let values = Flow::new(rows, 1.0 - 1e-8, []).rough_visits(&start, run)?;
    let pin = Shares { values, relative: 1.0, absolute: 0.0 }.likeliest();
    start.fill(0.0);
    rows.entries(pin).for_each(|(next, chance)| start[next] += chance);
    let rounding = rows.longest as f64 * f64::EPSILON;
    let visits = Flow::new(rows, 1.0, [pin as u32]).by_iteration(&start, run)?;
    Ok(visits.map(|it| Shares { relative: it.relative + rounding, ..it }.normalized()))
}
