//! What can still be proved of a total reward when nothing limits the number of steps.

use super::{Aim, Answer, Guess, certify};
use crate::Result;
use crate::engine::linear::Evaluator;
use crate::engine::{Bellman, Derived};
use crate::operator::{SAFETY, largest};
use crate::task::Task;

/// The middle of an interval for each optimal value. `proper` must be sure to end.
pub fn solve(bellman: Bellman, proper: Vec<u32>, task: &mut Task) -> Result<Answer> {
    let Bellman { rows, rewards, slack, .. } = bellman;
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
    let upper = (0..rows.pair_count()).map(per_ending).fold(0.0, f64::max);
    let lower = rows.chosen_pairs(&proper).map(|(_, pair)| per_ending(pair)).fold(0.0, f64::min);

    // Where all rewards have one sign, a discount moves every value towards 0.
    let (patient, aim) =
        (Bellman { gamma: 1.0 - 1e-7, ..bellman }, Aim::within(1e-7 * largest(rewards)));
    let near = task.aside(|task| certify::solve(patient, Guess::default(), aim, &mut 0.0, task))?;
    let (only_gains, only_costs) = (rewards.iter().all(|&r| r >= 0.0), upper == 0.0);
    let mut policy =
        if only_gains || lower.is_infinite() { near.policy.clone() } else { proper.clone() };

    // Failing those, the optimum is no less than what any one policy earns.
    let mut earned = None;
    if !only_gains && lower.is_infinite() && bellman.has_choices() {
        Evaluator::new(bellman, &proper).make_proper(&mut policy)?;
        let process = Derived::following(bellman, &policy);
        let process = Bellman { always_ends: true, ..process.bellman(bellman) };
        let guess = Guess { policy: Some(process.best_rewarded()), ..Guess::default() };
        earned = Some(task.aside(|task| certify::solve(process, guess, aim, &mut 1e7, task))?);
    }
    let middle = |state: usize| {
        let (value, bound) = (near.values[state], near.bound(state));
        let low = match &earned {
            Some(earned) => earned.values[state] - earned.bound(state),
            None if only_gains => (value - bound).max(0.0),
            None => lower,
        };
        let high = if only_costs { (value + bound).min(0.0) } else { upper };
        match (high - low) / 2.0 {
            _ if rows.is_terminal(state) => (0.0, 0.0),
            half if half.is_finite() => (low.midpoint(high), half),
            _ => (value, f64::INFINITY),
        }
    };
    let (values, own_errors) = (0..=rows.states()).map(middle).unzip();
    Ok(Answer { values, policy, error: 0.0, own_errors, falls_short: true })
}
