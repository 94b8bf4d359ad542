//! The soft Bellman equation v = τ log Σ exp(q/τ), by Newton's method, which here is policy iteration
//! on the softmax policy (Rust, 1987). The operator is monotone and passes a constant on times γ, so
//! the bounds and the refinement of the hard maximum hold for it too.

use crate::engine::{self, Iterate, NONE, Problem, Residual, Run, larger};
use crate::team::Pieces;
use crate::{Policy, Result, memory};

/// The share of the residual that an evaluation may leave.
const LOOSENESS: f64 = 1e-3;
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
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    run: &mut Run,
) -> Result<Residual> {
    let rows = problem.rows;
    let is_relative = !rows.ends && !iterate.policy.contains(&NONE);
    let (mut least, mut idle_rounds) = (f64::INFINITY, 0);
    loop {
        // What all values share only takes up digits, and the bounds bring it back.
        let level = if is_relative { iterate.values[0] } else { 0.0 };
        iterate.values[..rows.states()].iter_mut().for_each(|value| *value -= level);
        let mut weights = memory::zeros(rows.pair_count());
        let residual = backup(problem, iterate, &mut weights, run)?;
        idle_rounds = if residual.span() < least { 0 } else { idle_rounds + 1 };
        least = least.min(residual.span());
        if problem.is_settled(residual, target)
            || run.is_exhausted()
            || idle_rounds > MOST_IDLE_ROUNDS
        {
            return Ok(residual);
        }

        let shared = if is_relative { residual.low.midpoint(residual.high) } else { 0.0 };
        let acting = (0..rows.states()).filter(|&state| !rows.is_terminal(state));
        let lacking = Vec::from_iter(acting.map(|s| iterate.next[s] - iterate.values[s] - shared));
        let process = Policy::new(rows, weights).process(problem);
        let step =
            Problem::new(process.as_ref().map_or(rows, |it| &it.rows), &lacking, problem.gamma);
        let mut correction = Iterate::new(step.best_rewarded());
        let enough = (LOOSENESS * residual.span()).max(target / 2.0);
        run.aside(|run| engine::converge(step, &mut correction, enough, run))?;
        iterate.values.iter_mut().zip(&correction.next).for_each(|(value, more)| *value += more);
    }
}

/// As [`Problem::backup`]. It also sets the `weights` of the softmax policy.
fn backup(
    problem: Problem,
    iterate: &mut Iterate,
    weights: &mut [f64],
    run: &mut Run,
) -> Result<Residual> {
    let (rows, values) = (problem.rows, &iterate.values[..]);
    let mut pieces = (Pieces(&mut iterate.next), Pieces(&mut iterate.policy), Pieces(weights));
    let parts = rows.parts().into_iter().map(|states| {
        let (len, pairs) = (states.len(), rows.pairs_of(&states));
        (pieces.0.take(len), pieces.1.take(len), pieces.2.take(pairs.len()), states)
    });
    let found = run.team.map(parts, |(next, policy, weights, states)| {
        let (mut weights, mut most_pairs) = (Pieces(weights), 0);
        for (at, state) in states.clone().enumerate() {
            let pairs = rows.pairs(state);
            let q = weights.take(pairs.len());
            (policy[at], _) =
                problem.best_noting(state, values, |pair, it| q[pair - pairs.start] = it);
            next[at] = if q.is_empty() { 0.0 } else { soft_maximum(q, problem.temperature) };
            most_pairs = most_pairs.max(pairs.len());
        }
        // The exponentials and their sum are rounded too, in units of the temperature.
        let residual = Residual::between(&values[states], next);
        Residual { size: residual.size + problem.temperature * (most_pairs + 1) as f64, ..residual }
    });
    problem.conclude(found, run)
}
