//! Where probability flows: the equations of value, read backwards. x = b + γ Pᵀx.

use crate::engine::linear::{Accuracy, Evaluator};
use crate::engine::{Problem, Run};
use crate::model::Rows;
use crate::{Result, memory};

/// The expected discounted visits from `start`, stopping on arrival in any of the `closed` sets.
pub fn visits(
    rows: &Rows,
    start: &[f64],
    gamma: f64,
    closed: &[Vec<u32>],
    run: &mut Run,
) -> Result<Vec<f64>> {
    let mut goes_on = vec![true; rows.states()];
    closed.iter().flatten().for_each(|&state| goes_on[state as usize] = false);
    let (inflows, mut visits) =
        (transposed(rows, |state| goes_on[state]), vec![0.0; rows.states() + 1]);

    // The equations of a set that is seldom left are nearly singular, and lose only the scale of
    // its visits. That follows without a subtraction: as much must flow out as flows in.
    let mut is_member = vec![false; rows.states() + 1];
    let conserve = |members: &[u32], visits: &mut [f64]| {
        members.iter().for_each(|&state| is_member[state as usize] = true);
        let (mut arrives, mut leaves) = (0.0, 0.0);
        for state in members.iter().map(|&state| state as usize) {
            let outside = |&(other, _): &(usize, f64)| !is_member[other];
            let inflow: f64 =
                inflows.entries(state).filter(outside).map(|(from, p)| p * visits[from]).sum();
            let exits = rows.pairs(state).next().filter(|_| goes_on[state]);
            let exit =
                exits.map_or(1.0, |pair| rows.entries(pair).filter(outside).map(|it| it.1).sum());
            arrives += start[state] + gamma * inflow;
            leaves += visits[state] * ((1.0 - gamma) + gamma * exit);
        }
        for state in members.iter().map(|&state| state as usize) {
            is_member[state] = false;
            visits[state] = (visits[state] * (arrives / leaves)).max(0.0);
        }
    };
    solve(&inflows, start, gamma, &mut visits, run, conserve)?;
    visits.pop();
    Ok(visits)
}

/// Moves `masses` to the solution of x = `source` + γ `inflows` x.
pub fn solve(
    inflows: &Rows,
    source: &[f64],
    gamma: f64,
    masses: &mut [f64],
    run: &mut Run,
    adjust: impl FnMut(&[u32], &mut [f64]),
) -> Result<()> {
    let own_rows: Vec<u32> = (0..inflows.end()).collect();
    let accuracy = Accuracy::Within { share: 1e-13, floor: 0.0 };
    let mut evaluator = Evaluator::transposed(Problem::new(inflows, source, gamma));
    evaluator.solve(&own_rows, masses, accuracy, run, adjust)
}

/// One row for each state of a chain, which lists the transitions into it from the states that
/// are `included`.
pub fn transposed(rows: &Rows, included: impl Fn(usize) -> bool) -> Rows {
    let states = rows.states();
    let transitions = || {
        let pairs = (0..states)
            .filter(|&state| included(state))
            .flat_map(|s| rows.pairs(s).map(move |p| (s, p)));
        pairs.flat_map(|(state, pair)| rows.entries(pair).map(move |(next, p)| (state, next, p)))
    };
    let mut first = memory::zeros::<u32>(states + 3);
    transitions().for_each(|(_, next, _)| first[next + 2] += 1);
    (2..first.len()).for_each(|state| first[state] += first[state - 1]);
    let count = first[states + 2] as usize;
    let (mut successors, mut probabilities) = (memory::zeros(count), memory::zeros(count));
    transitions().for_each(|(state, next, probability)| {
        let place = first[next + 1] as usize;
        first[next + 1] += 1;
        (successors[place], probabilities[place]) = (state as u32, probability);
    });
    first.truncate(states + 1);
    let first_pair = (0..=rows.end()).collect();
    Rows { first_pair, first_outcome: first, successors, probabilities, dense: false, ..*rows }
}
