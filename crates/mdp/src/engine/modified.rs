//! Modified policy iteration (Puterman and Shin): follow a policy for a few sweeps, then improve
//! it. Only the span of the residual has to shrink, and it does so as fast as the process mixes.

use std::cell::LazyCell;

use super::linear::{Accuracy, Evaluator};
use super::{Iterate, Problem, Process, Residual, Run, wavefront};
use crate::{Method, Result, graph};

/// A policy is followed until the span has fallen by this factor, or for about so many sweeps.
const REDUCTION: f64 = 0.03;
const MOST_SWEEPS: usize = 40;
/// `auto` moves on once it foresees about this many more sweeps, or has tried so many policies.
const PATIENCE: usize = 60;
const MOST_ROUNDS: usize = 16;
/// The further sweeps that it puts up with where moving on is costly.
const RELUCTANCE: f64 = 420.0;
/// With this many actions, a backup costs more than solving for a policy's values.
const MANY_ACTIONS: usize = 24;

/// Returns the last residual, or nothing if `auto` had better go on by another method.
pub fn policy_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    run: &mut Run,
) -> Result<Option<Residual>> {
    let impatient = run.method == Method::Auto;
    let actions = problem.rows.pair_count() / problem.rows.states();
    let patience = (PATIENCE + 2 * actions) as f64;
    // Among scattered states with no goal, moving on means renumbering them, and may gain nothing.
    let is_reluctant = LazyCell::new(|| {
        graph::is_scattered(problem.rows) && wavefront::goal(problem, false).is_empty()
    });
    // Where there is nothing to choose, a challenge is only the last step.
    let reduction = if problem.has_choices() { REDUCTION } else { 0.0 };
    let mut process = Process::new(problem);
    let mut evaluator = (actions >= MANY_ACTIONS).then(|| Evaluator::new(problem, &iterate.policy));
    for _ in 0..if impatient { MOST_ROUNDS } else { usize::MAX } {
        process.adopt(&iterate.policy, run);
        let (mut spans, mut is_evaluated) = (Vec::new(), false);
        loop {
            let residual = process.sweep(iterate, run)?;
            let span = residual.span();
            spans.push(span);
            let enough = (spans[0] * reduction).max(target / 2.0);
            if problem.is_settled(residual, enough)
                || is_evaluated
                || spans.len() > MOST_SWEEPS + actions
            {
                break;
            }
            iterate.advance();
            let [.., earlier, _, _] = spans[..] else { continue };
            let goal = target.max(problem.noise(residual.size));
            let exceeds = |sweeps: f64| 2.0 * (span / goal).ln() > sweeps * (earlier / span).ln();
            if impatient && exceeds(patience) && (exceeds(patience + RELUCTANCE) || !*is_reluctant)
            {
                let Some(evaluator) = &mut evaluator else { return Ok(None) };
                let accuracy = Accuracy::Within { share: 1e-4, floor: goal / 8.0 };
                evaluator.evaluate(&mut iterate.policy, &mut iterate.values, accuracy, run)?;
                process.adopt(&iterate.policy, run);
                is_evaluated = true;
            }
        }
        let residual = process.challenge(iterate, run)?;
        if problem.is_settled(residual, target) || run.is_exhausted() {
            return Ok(Some(residual));
        }
        iterate.advance();
    }
    Ok(None)
}
