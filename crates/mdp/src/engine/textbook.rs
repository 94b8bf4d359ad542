//! Value iteration and policy iteration, step for step as in Sutton and Barto's chapter 4.

use super::linear::{Accuracy, Evaluator};
use super::{Iterate, NONE, Problem, Residual, Run, largest};
use crate::{Method, Result};

/// v ← max_a r + γPv, from the old values or, in place, from the newest.
pub fn value_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    run: &mut Run,
) -> Result<Residual> {
    loop {
        if run.method == Method::InPlace {
            let mut change = Residual::EMPTY;
            for (state, choice) in iterate.policy.iter_mut().enumerate() {
                let value;
                (*choice, value) = problem.best(state, &iterate.values);
                change.add(std::mem::replace(&mut iterate.values[state], value), value);
            }
            // Only the size of an in-place change says anything of the residual, not its span.
            change = change.merge(Residual { low: 0.0, high: 0.0, size: 0.0 });
            run.swept(problem.outcome_count(), change, problem.gamma)?;
            run.record(&iterate.values, &iterate.policy)?;
            if problem.is_settled(change, target) || run.is_exhausted() {
                return run.aside(|run| problem.backup(iterate, run));
            }
        } else {
            let residual = problem.backup(iterate, run)?;
            run.record(&iterate.next, &iterate.policy)?;
            if problem.is_settled(residual, target) || run.is_exhausted() {
                return Ok(residual);
            }
            iterate.advance();
        }
    }
}

/// Evaluates the policy exactly and improves it, until it is stable.
pub fn policy_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    run: &mut Run,
) -> Result<Residual> {
    let mut evaluator = Evaluator::new(problem, &iterate.policy);
    let mut best_total = f64::NEG_INFINITY;
    let mut idle_rounds = 0;
    loop {
        evaluator.evaluate(&mut iterate.policy, &mut iterate.values, Accuracy::Direct, run)?;
        run.record(&iterate.values, &iterate.policy)?;
        let evaluated = iterate.policy.clone();
        let residual = problem.backup(iterate, run)?;

        // An action stays until another is clearly better, or ties would never let it end.
        let margin = problem.noise(largest(&iterate.values)).max(target / 4.0);
        let clearly_better = |&(state, &old): &(usize, &u32)| {
            old != NONE && iterate.next[state] > problem.q(old as usize, &iterate.values) + margin
        };
        let changes: Vec<_> = evaluated.iter().enumerate().filter(clearly_better).collect();
        // The values rise with every change unless it is only their rounding that changes.
        let total: f64 = iterate.values.iter().sum();
        idle_rounds = if total > best_total { 0 } else { idle_rounds + 1 };
        best_total = best_total.max(total);
        if changes.is_empty() || idle_rounds > 3 || run.is_exhausted() {
            return Ok(residual);
        }
        let greedy = std::mem::replace(&mut iterate.policy, evaluated.clone());
        changes.into_iter().for_each(|(state, _)| iterate.policy[state] = greedy[state]);
    }
}
