//! Policy iteration for processes that mix slowly. Each policy is evaluated only as well as the
//! residual warrants, and improved in place, forwards and backwards in turn, so that one sweep
//! carries a change along a whole path.

use super::linear::{Accuracy, Evaluator};
use super::{Iterate, NONE, Problem, Residual, Run, largest};
use crate::Result;

/// The share of the residual that an evaluation may leave, at first.
const LOOSENESS: f64 = 0.01;

pub fn policy_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    mut evaluator: Evaluator,
    run: &mut Run,
) -> Result<Residual> {
    let has_choices = (0..problem.rows.states()).any(|state| problem.rows.pairs(state).len() > 1);
    let mut looseness = if has_choices { LOOSENESS } else { 0.0 };
    let mut size = largest(&iterate.values);
    let (mut least_residual, mut best_total) = (f64::INFINITY, f64::NEG_INFINITY);
    let mut idle_rounds = 0;
    for forwards in [true, false].into_iter().cycle() {
        let floor = (target / 4.0).max(problem.noise(size) / 16.0);
        let accuracy = Accuracy::Within { share: looseness, floor };
        evaluator.evaluate(&mut iterate.policy, &mut iterate.values, accuracy, run)?;
        if has_choices {
            let margin = problem.noise(size) / 4.0;
            let change = improve(problem, iterate, forwards, margin);
            run.swept(problem.outcome_count(), change, problem.gamma)?;
            size = change.size;

            // Exact evaluations always make progress, so a lack of it calls for better ones.
            let total: f64 = iterate.values.iter().sum();
            if change.magnitude() < least_residual / 2.0 || total > best_total {
                least_residual = least_residual.min(change.magnitude());
                (best_total, idle_rounds) = (best_total.max(total), 0);
            } else if looseness > 0.0 {
                looseness = if looseness > 1e-5 { looseness / 30.0 } else { 0.0 };
                best_total = f64::NEG_INFINITY;
            } else {
                idle_rounds += 1;
            }
            let close = problem.is_settled(change, 2.0 * target);
            if !(close || idle_rounds > 3 || run.is_exhausted()) {
                continue;
            }
        } else {
            idle_rounds += 1;
        }
        let residual = problem.backup(iterate, None, run)?;
        if problem.is_settled(residual, target) || idle_rounds > 3 || run.is_exhausted() {
            return Ok(residual);
        }
        size = residual.size;
    }
    unreachable!("the directions cycle for ever")
}

/// One Gauss-Seidel sweep. An action gives way only to one that is better by `margin`.
fn improve(problem: Problem, iterate: &mut Iterate, forwards: bool, margin: f64) -> Residual {
    let Iterate { values, policy, .. } = iterate;
    let mut change = Residual::of_end(problem.rows);
    for step in 0..policy.len() {
        let state = if forwards { step } else { policy.len() - 1 - step };
        let (best, mut q) = problem.best(state, values);
        let value = values[state];
        if best != policy[state] && best != NONE {
            let kept = problem.q(policy[state] as usize, values);
            if q > kept + margin {
                policy[state] = best;
                change.add(value, q);
                values[state] = problem.settled(state, best as usize, value, q);
                continue;
            }
            q = kept;
        }
        change.add(value, q);
        values[state] = q;
    }
    change
}
