//! The stationary distribution of one recurrent class, with a proof.

use super::balance;
use super::flow::{Flow, LITTLE_WORK};
use super::shares::{RELATIVE, SMALL, Shares};
use crate::engine::linear::MOST_WORK;
use crate::engine::{Bellman, Derived};
use crate::model::Rows;
use crate::task::Task;
use crate::{Result, graph};

/// The share of time in each state of an irreducible chain, if that can be proved.
pub fn of_class(rows: &Rows, task: &mut Task) -> Result<Option<Shares>> {
    if let found @ Some(_) = if_cheap(rows, task)? {
        return Ok(found);
    }
    // Only elimination gives the rarest states their digits.
    if rows.states() <= SMALL
        && let found @ Some(_) = by_elimination(rows, MOST_WORK, task)?
    {
        return Ok(found);
    }
    in_good_order(rows, |rows| match between_returns(rows, task)? {
        None if rows.states() > SMALL => by_elimination(rows, MOST_WORK, task),
        found => Ok(found),
    })
}

/// [`of_class`], where sweeps or an elimination take no longer than iterating would.
pub fn if_cheap(rows: &Rows, task: &mut Task) -> Result<Option<Shares>> {
    if rows.states() == 1 {
        return Ok(Some(Shares { values: vec![1.0], relative: 0.0, absolute: 0.0 }));
    }
    let pace = if graph::is_scattered(rows) { 0.85 } else { 0.6 };
    if (rows.states() as f64).powi(3) > LITTLE_WORK / 10.0
        && let found @ Some(_) = by_sweeps(rows, pace, task)?
    {
        return Ok(found);
    }
    // Iterating takes about as long as this, twice over and once more for the proof.
    let affordable = LITTLE_WORK + 2e4 * rows.probabilities.len() as f64;
    in_good_order(rows, |rows| match graph::is_scattered(rows) {
        true => Ok(None),
        false => by_elimination(rows, affordable, task),
    })
}

/// Lets `find` work on states that are numbered near their neighbours, as far as the chain allows.
fn in_good_order(
    rows: &Rows,
    find: impl FnOnce(&Rows) -> Result<Option<Shares>>,
) -> Result<Option<Shares>> {
    if !graph::is_scattered(rows) {
        return find(rows);
    }
    let (order, mut places) = (graph::breadth_first_order(rows), vec![0; rows.states()]);
    order.iter().zip(0..).for_each(|(&state, place)| places[state as usize] = place);
    let nothing = vec![0.0; rows.states()];
    let sorted = Derived::of_states(Bellman::new(rows, &nothing, 1.0), &order, &places, |_| true);
    Ok(find(&sorted.rows)?.map(|found| Shares {
        values: places.iter().map(|&place| found.values[place as usize]).collect(),
        ..found
    }))
}

/// Gauss-Seidel sweeps from the uniform distribution, for as long as every two shrink the change by
/// the factor `pace`. Each state in turn hands on all that has arrived since its last turn.
fn by_sweeps(rows: &Rows, pace: f64, task: &mut Task) -> Result<Option<Shares>> {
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
        task.worked(rows.probabilities.len())?;
        if change < enough || change > pace * changes[0] {
            let relative = if change < 1e-12 { balance::distortion(rows, &shares) } else { 1.0 };
            let found = Shares { values: shares, relative, absolute: 0.0 };
            return Ok((relative <= RELATIVE).then(|| found.normalized()));
        }
        changes = [changes[1], change];
    }
}

fn by_elimination(rows: &Rows, most_work: f64, task: &mut Task) -> Result<Option<Shares>> {
    let found = Flow::new(rows, 1.0, []).eliminate(most_work, task)?.and_then(|equations| {
        let (values, relative) = (equations.stationary()?, equations.distortion);
        Some(Shares { values, relative, absolute: 0.0 }.normalized())
    });
    Ok(found.filter(|found| found.relative <= 2.0 * RELATIVE))
}

/// The shares are as the visits between two returns to one state, best a likely one.
fn between_returns(rows: &Rows, task: &mut Task) -> Result<Option<Shares>> {
    let mut start = vec![1.0; rows.states()];
    let values = Flow::new(rows, 1.0 - 1e-8, []).rough_visits(&start, task)?;
    let pin = Shares { values, relative: 1.0, absolute: 0.0 }.likeliest();
    start.fill(0.0);
    rows.entries(pin).for_each(|(next, chance)| start[next] += chance);
    let rounding = rows.longest as f64 * f64::EPSILON;
    let visits = Flow::new(rows, 1.0, [pin as u32]).by_iteration(&start, task)?;
    Ok(visits.map(|it| Shares { relative: it.relative + rounding, ..it }.normalized()))
}
