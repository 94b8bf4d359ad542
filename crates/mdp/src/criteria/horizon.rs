//! A finite horizon, by backward induction. The only error is rounding.

use super::Answer;
use crate::engine::{Iterate, Problem, Process, Run};
use crate::error::{Result, refuse};
use crate::memory;

/// The most stages × states that an answer may hold; each takes 20 bytes at the peak.
const MOST_ENTRIES: usize = 500_000_000;

/// The values and the policy of every stage, stage 0 first. `last` is the worth of running out of
/// time in each state, and 0 for the end.
pub fn solve(
    problem: Problem,
    stages: usize,
    last: Option<Vec<f64>>,
    run: &mut Run,
) -> Result<Answer> {
    let states = problem.rows.states();
    let Some(entries) = stages.checked_mul(states).filter(|&entries| entries <= MOST_ENTRIES)
    else {
        refuse!(
            "a horizon of {stages} over {states} states needs more than {MOST_ENTRIES} values; \
             shorten it, or use a discount or the average criterion"
        );
    };
    let mut answer =
        Answer { values: memory::zeros(entries), policy: memory::zeros(entries), bound: 0.0 };
    let mut iterate = Iterate::new(problem.best_rewarded());
    if let Some(last) = last {
        iterate.values = last;
    }
    // Skipping actions pays only where each has a fair number of outcomes.
    let is_heavy = problem.outcome_count() >= 5 * problem.rows.pair_count();
    let mut process = is_heavy.then(|| Process::new(problem));
    let growth = problem.gamma * (1.0 + problem.rows.defect + f64::EPSILON * 2.0);
    let rows = answer.values.chunks_mut(states).zip(answer.policy.chunks_mut(states));
    let mut error = 0.0;
    for (done, (values, policy)) in rows.rev().enumerate() {
        run.progress.share = done as f64 / stages as f64;
        let residual = match &mut process {
            Some(process) => {
                process.adopt(&iterate.policy, run);
                process.sweep(&mut iterate, run)?;
                process.challenge(&mut iterate, run)?
            }
            None => problem.backup(&mut iterate, run)?,
        };
        // ... and only while most of them can be skipped.
        process.take_if(|process| done >= 4 && process.rivals * 3 > problem.rows.pair_count());
        error = error * growth + problem.noise(residual.size) + problem.slack;
        answer.bound = answer.bound.max(error);
        iterate.advance();
        values.copy_from_slice(&iterate.values[..states]);
        policy.copy_from_slice(&iterate.policy);
    }
    Ok(answer)
}
