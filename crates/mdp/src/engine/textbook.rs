//! Value iteration in place and policy iteration, step for step as in Sutton and Barto's chapter 4.

use super::Bellman;
use super::linear::{Evaluator, Tolerance};
use crate::Result;
use crate::operator::{Iterate, Residual, largest};
use crate::task::Task;

/// v ← max_a r + γPv, with each new value used at once.
pub fn gauss_seidel(
    bellman: Bellman,
    iterate: &mut Iterate,
    target: f64,
    task: &mut Task,
) -> Result<Residual> {
    loop {
        // Only the size of an in-place change says anything of the residual, not its span.
        let mut change = Residual::empty(true);
        for (state, choice) in iterate.policy.iter_mut().enumerate() {
            let value;
            (*choice, value) = bellman.best(state, &iterate.values);
            change.add(std::mem::replace(&mut iterate.values[state], value), value);
        }
        task.swept(change, bellman.gamma);
        task.worked(bellman.outcome_count())?;
        task.record(&iterate.values, &iterate.policy)?;
        if bellman.is_settled(change, target) || task.is_exhausted() {
            return task.aside(|task| bellman.backup(iterate, task));
        }
    }
}

/// Evaluates the policy exactly and improves it, until it is stable.
pub fn policy_iteration(
    bellman: Bellman,
    iterate: &mut Iterate,
    target: f64,
    task: &mut Task,
) -> Result<Residual> {
    let mut evaluator = Evaluator::new(bellman, &iterate.policy);
    let mut best_total = f64::NEG_INFINITY;
    let mut idle_rounds = 0;
    loop {
        evaluator.evaluate(iterate, Tolerance::Direct, task)?;
        task.record(&iterate.values, &iterate.policy)?;
        let evaluated = iterate.policy.clone();
        let residual = bellman.backup(iterate, task)?;

        // An action stays until another is clearly better, or ties would never let it end.
        let margin = bellman.noise(largest(&iterate.values)).max(target / 4.0);
        let clearly_better = |&(state, old): &(usize, usize)| {
            iterate.next[state] > bellman.q(old, &iterate.values) + margin
        };
        let changes: Vec<_> =
            bellman.rows.chosen_pairs(&evaluated).filter(clearly_better).collect();
        // The values rise with every change unless it is only their rounding that changes.
        let total: f64 = iterate.values.iter().sum();
        idle_rounds = if total > best_total { 0 } else { idle_rounds + 1 };
        best_total = best_total.max(total);
        if changes.is_empty() || idle_rounds > 3 || task.is_exhausted() {
            return Ok(residual);
        }
        let greedy = std::mem::replace(&mut iterate.policy, evaluated.clone());
        changes.into_iter().for_each(|(state, _)| iterate.policy[state] = greedy[state]);
    }
}
