//! What can still be proved of a total reward when nothing limits the number of steps.

use super::{Aim, Answer, Guess, SAFETY, certify};
use crate::Result;
use crate::engine::linear::Evaluator;
use crate::engine::{Derived, NONE, Problem, Run, largest};

/// The middle of an interval for each optimal value. `proper` must be sure to end.
pub fn solve(problem: Problem, proper: Vec<u32>, run: &mut Run) -> Result<Answer> {
    let Problem { rows, rewards, slack, .. } = problem;
    // A constant is above its own backup if no pair pays more than that for each chance of ending.
    let per_ending = |pair: usize| {
        let ending = rows.entries(pair).filter(|&(next, _)| rows.is_terminal(next));
        // An empty `sum` is −0, which would turn the quotient's sign.
        let chance = ending.fold(0.0, |sum, (_, chance)| sum + chance) / SAFETY;
        if rewards[pair] == 0.0 {
            0.0
        } else {
            (rewards[pair] + slack.copysign(rewards[pair])) / chance
        }
    };
    let ceiling = (0..rows.pair_count()).map(per_ending).fold(0.0, f64::max);
    let taken = proper.iter().filter(|&&pair| pair != NONE);
    let floor = taken.map(|&pair| per_ending(pair as usize)).fold(0.0, f64::min);

    // Where all rewards have one sign, a discount moves every value towards 0.
    let (patient, aim) =
        (Problem { gamma: 1.0 - 1e-7, ..problem }, Aim::within(1e-7 * largest(rewards)));
    let near = run.aside(|run| certify::solve(patient, Guess::default(), aim, &mut 0.0, run))?;
    let (only_gains, only_costs) = (rewards.iter().all(|&r| r >= 0.0), ceiling == 0.0);
    let mut policy =
        if only_gains || floor.is_infinite() { near.policy.clone() } else { proper.clone() };

    // Failing those, the optimum is no less than what any one policy earns.
    let mut earned = None;
    if !only_gains && floor.is_infinite() && problem.has_choices() {
        Evaluator::new(problem, &proper).mend(&mut policy)?;
        let process = Derived::following(problem, &policy);
        let process = Problem { always_ends: true, ..process.problem(problem) };
        let guess = Guess { policy: Some(process.best_rewarded()), ..Guess::default() };
        earned = Some(run.aside(|run| certify::solve(process, guess, aim, &mut 1e7, run))?);
    }
    let middle = |state: usize| {
        let (value, bound) = (near.values[state], near.bound(state));
        let low = match &earned {
            Some(earned) => earned.values[state] - earned.bound(state),
            None if only_gains => (value - bound).max(0.0),
            None => floor,
        };
        let high = if only_costs { (value + bound).min(0.0) } else { ceiling };
        match (high - low) / 2.0 {
            _ if rows.is_terminal(state) => (0.0, 0.0),
            half if half.is_finite() => (low.midpoint(high), half),
            _ => (value, f64::INFINITY),
        }
    };
    let (values, own_errors) = (0..=rows.states()).map(middle).unzip();
    Ok(Answer { values, policy, error: 0.0, own_errors, falls_short: true })
}
