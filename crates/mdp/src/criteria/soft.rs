//! The soft Bellman equation v = τ log Σ exp(q/τ), by Newton's method, which here is policy iteration
//! on the softmax policy (Rust, 1987). The operator is monotone and passes a constant on times γ, so
//! the bounds and the refinement of the hard maximum hold for it too.

use crate::engine::{self, Bellman};
use crate::operator::{Iterate, NONE, Residual, larger};
use crate::parts::Pieces;
use crate::task::Task;
use crate::{Policy, Result, memory};

/// The share of the residual that an evaluation may leave.
const FORCING: f64 = 1e-3;
/// Rounds without a smaller residual, after which only rounding is left.
const MOST_IDLE_ROUNDS: usize = 500;

/// τ log Σ exp(q/τ). It turns each of `q` into its probability.
pub fn soft_maximum(q: &mut [f64], temperature: f64) -> f64 {
    let most = q.iter().copied().fold(f64::NEG_INFINITY, larger);
    let mut total = 0.0;
    for q in q.iter_mut() {
        *q = if *q == most { 1.0 } else { ((*q - most) / temperature).exp() };
        total += *q;
    }
    q.iter_mut().for_each(|weight| *weight /= total);
    most + temperature * total.ln()
}

/// As [`engine::converge`], for a problem with a temperature and a discount.
pub fn converge(
    bellman: Bellman,
    iterate: &mut Iterate,
    target: f64,
    task: &mut Task,
) -> Result<Residual> {
    let rows = bellman.rows;
    let is_relative = !rows.ends && !iterate.policy.contains(&NONE);
    let (mut least, mut idle_rounds) = (f64::INFINITY, 0);
    loop {
        // What all values share only takes up digits, and the bounds bring it back.
        let level = if is_relative { iterate.values[0] } else { 0.0 };
        iterate.values[..rows.states()].iter_mut().for_each(|value| *value -= level);
        let mut weights = memory::zeros(rows.pair_count());
        let residual = backup(bellman, iterate, &mut weights, task)?;
        idle_rounds = if residual.span() < least { 0 } else { idle_rounds + 1 };
        least = least.min(residual.span());
        if bellman.is_settled(residual, target)
            || task.is_exhausted()
            || idle_rounds > MOST_IDLE_ROUNDS
        {
            return Ok(residual);
        }

        let shared = if is_relative { residual.low.midpoint(residual.high) } else { 0.0 };
        let acting = (0..rows.states()).filter(|&state| !rows.is_terminal(state));
        let lacking = Vec::from_iter(acting.map(|s| iterate.next[s] - iterate.values[s] - shared));
        let process = Policy::new(rows, weights).process(bellman);
        let step =
            Bellman::new(process.as_ref().map_or(rows, |it| &it.rows), &lacking, bellman.gamma);
        let mut correction = Iterate::new(step.best_rewarded());
        let enough = (FORCING * residual.span()).max(target / 2.0);
        task.aside(|task| engine::converge(step, &mut correction, enough, task))?;
        iterate.values.iter_mut().zip(&correction.next).for_each(|(value, more)| *value += more);
    }
}

/// As [`Bellman::backup`]. It also sets the `weights` of the softmax policy.
fn backup(
    bellman: Bellman,
    iterate: &mut Iterate,
    weights: &mut [f64],
    task: &mut Task,
) -> Result<Residual> {
    let (rows, values) = (bellman.rows, &iterate.values[..]);
    let mut pieces = (Pieces(&mut iterate.next), Pieces(&mut iterate.policy), Pieces(weights));
    let parts = rows.parts().into_iter().map(|states| {
        let (len, pairs) = (states.len(), rows.pairs_of(&states));
        (pieces.0.take(len), pieces.1.take(len), pieces.2.take(pairs.len()), states)
    });
    let found = task.pool.map(parts, |(next, policy, weights, states)| {
        let (mut weights, mut most_pairs) = (Pieces(weights), 0);
        for (at, state) in states.clone().enumerate() {
            let pairs = rows.pairs(state);
            let q = weights.take(pairs.len());
            (policy[at], _) =
                bellman.best_noting(state, values, |pair, it| q[pair - pairs.start] = it);
            next[at] = if q.is_empty() { 0.0 } else { soft_maximum(q, bellman.temperature) };
            most_pairs = most_pairs.max(pairs.len());
        }
        // The exponentials and their sum are rounded too, in units of the temperature.
        let residual = Residual::between(&values[states], next);
        Residual { size: residual.size + bellman.temperature * (most_pairs + 1) as f64, ..residual }
    });
    bellman.conclude(found, task)
}
