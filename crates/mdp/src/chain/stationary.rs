//! The stationary distribution of one recurrent class.

use super::flow;
use crate::engine::linear::{Band, Widths};
use crate::engine::{Derived, Problem, Run};
use crate::model::Rows;
use crate::{Result, graph};

/// The share of time in each of the `states`. `places` is scratch, with an entry for every state.
pub fn of_class(
    process: Problem,
    states: &[u32],
    places: &mut [u32],
    run: &mut Run,
) -> Result<Vec<f64>> {
    if states.len() == 1 {
        return Ok(vec![1.0]);
    }
    let mut restricted = |source: Problem, states: &[u32]| {
        states.iter().zip(0..).for_each(|(&state, place)| places[state as usize] = place);
        Derived::of_states(source, states, places, |_| true)
    };
    let part = (states.len() < process.rows.states()).then(|| restricted(process, states));
    let class = part.as_ref().map_or(process, |part| part.problem(process));
    if let Some(shares) = by_sweeps(class.rows, run)? {
        return Ok(shares);
    }
    if !graph::is_scattered(class.rows) {
        return by_equations(class.rows, run);
    }
    let order = graph::breadth_first_order(class.rows);
    let mut shares = vec![0.0; order.len()];
    let found = by_equations(&restricted(class, &order).rows, run)?;
    order.iter().zip(found).for_each(|(&state, share)| shares[state as usize] = share);
    Ok(shares)
}

fn normalize(shares: &mut [f64]) {
    let total: f64 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share = (*share / total).max(0.0));
}

/// Follows a large chain from the uniform distribution, for as long as it settles fast.
fn by_sweeps(rows: &Rows, run: &mut Run) -> Result<Option<Vec<f64>>> {
    let states = rows.states();
    if narrow_band(rows).is_some() {
        return Ok(None);
    }
    let (mut shares, mut next) = (vec![1.0 / states as f64; states], vec![0.0; states]);
    let mut changes = [f64::INFINITY; 2];
    loop {
        next.fill(0.0);
        for (state, &share) in shares.iter().enumerate() {
            rows.entries(state).for_each(|(to, probability)| next[to] += share * probability);
        }
        let change: f64 = shares.iter().zip(&next).map(|(old, new)| (new - old).abs()).sum();
        std::mem::swap(&mut shares, &mut next);
        run.worked(rows.probabilities.len())?;
        if change < 1e-12 {
            normalize(&mut shares);
            return Ok(Some(shares));
        }
        if change > 0.6 * changes[0] {
            return Ok(None);
        }
        changes = [changes[1], change];
    }
}

fn by_equations(rows: &Rows, run: &mut Run) -> Result<Vec<f64>> {
    if let Some(widths) = narrow_band(rows) {
        let band = Band::new(widths, (0..rows.states()).map(|state| rows.entries(state)), false);
        let mut shares = band.stationary(run)?;
        normalize(&mut shares);
        return Ok(shares);
    }
    // Inverse iteration: the leak makes the equations regular, and each round undoes its effect.
    const LEAK: f64 = 1.0 / (1_u64 << 40) as f64;
    let inflows = flow::transposed(rows, |_| true);
    let mut shares = vec![1.0 / rows.states() as f64; rows.states()];
    shares.push(0.0);
    for _ in 0..8 {
        let source: Vec<f64> = shares[..rows.states()].iter().map(|share| share * LEAK).collect();
        flow::solve(&inflows, &source, 1.0 - LEAK, &mut shares, run, |_, _| {})?;
        normalize(&mut shares);
        let imbalance = |state| (inflows.expect(state, &shares) - shares[state]).abs();
        if (0..rows.states()).map(imbalance).sum::<f64>() < 3.0 * LEAK {
            break;
        }
    }
    shares.pop();
    Ok(shares)
}

/// The band of a class, if eliminating it is affordable. That is exact, so it may cost a little more.
fn narrow_band(rows: &Rows) -> Option<Widths> {
    let (states, outcomes) = (rows.states(), rows.probabilities.len());
    let is_cheap = |widths: &Widths| widths.passes(states, outcomes) < 50.0 + 1e6 / outcomes as f64;
    (0..states).try_fold(Widths::default(), |widths, state| {
        let successors = rows.row(state).0.iter();
        Some(successors.fold(widths, |widths, &to| widths.holding(state, to as usize)))
            .filter(is_cheap)
    })
}
