//! A finite horizon, by backward induction. The only error is rounding.

use crate::engine::{Ceilings, Iterate, Problem, ROUNDING, Run};
use crate::error::{Result, refuse};
use crate::memory;
use crate::team::Pieces;

/// The most stages × states that an answer may hold; each takes 16 bytes.
const MOST_ENTRIES: usize = 500_000_000;

/// The states that one thread writes out at a time.
const PART: usize = 1 << 14;

/// Each stage's values and actions, stage 0 first, as the caller will see them. They can fill
/// gigabytes, so they are written just once.
pub struct Stages {
    pub values: Vec<f64>,
    pub actions: Vec<i64>,
    pub bound: f64,
}

/// `last` is the worth of running out of time in each state, and 0 for the end. Values are
/// multiplied by `sign`, and `action` names each chosen pair, if the policy is wanted.
pub fn solve(
    problem: Problem,
    stages: usize,
    last: Option<Vec<f64>>,
    sign: f64,
    action: Option<impl Fn(u32) -> i64 + Sync>,
    run: &mut Run,
) -> Result<Stages> {
    let states = problem.rows.states();
    let Some(entries) = stages.checked_mul(states).filter(|&entries| entries <= MOST_ENTRIES)
    else {
        refuse!(
            "a horizon of {stages} over {states} states needs more than {MOST_ENTRIES} values; \
             shorten it, or use a discount or the average criterion"
        );
    };
    crate::check_memory(16.0 * entries as f64, || format!("a horizon of {stages}"))?;
    let width = if action.is_some() { states } else { 0 };
    let (values, actions) = (memory::zeros(entries), memory::zeros(stages * width));
    let mut answer = Stages { values, actions, bound: 0.0 };
    let mut iterate = Iterate::new(problem.best_rewarded());
    if let Some(last) = last {
        iterate.values = last;
    }
    // Skipping actions pays only where each has a fair number of outcomes.
    let is_heavy = problem.outcome_count() >= 5 * problem.rows.pair_count();
    let mut ceilings = is_heavy.then(|| Ceilings::new(problem));
    let growth = problem.gamma * (1.0 + problem.rows.defect + f64::EPSILON * 2.0);
    let mut error = 0.0;
    for (done, stage) in (0..stages).rev().enumerate() {
        run.progress.share = done as f64 / stages as f64;
        let residual = match &mut ceilings {
            Some(ceilings) => ceilings.backup(&mut iterate, run)?,
            None => problem.backup(&mut iterate, run)?,
        };
        // ... and only while most of them can be skipped.
        ceilings.take_if(|ceilings| done >= 4 && ceilings.share > 0.9);
        // A sum of k products, the discount and the reward make k + 2 roundings.
        let rounding = (problem.rows.longest as f64 + 2.01) * ROUNDING * residual.size;
        error = error * growth + rounding + problem.slack;
        answer.bound = answer.bound.max(error);
        iterate.advance();
        let mut values = Pieces(&mut answer.values[stage * states..]);
        let mut actions = Pieces(&mut answer.actions[stage * width..]);
        let parts = iterate.values[..states].chunks(PART).zip(iterate.policy.chunks(PART));
        let parts = parts.map(|found| {
            (values.take(found.0.len()), actions.take(width.min(found.0.len())), found)
        });
        run.team.map(parts, |(values, actions, found)| {
            values.iter_mut().zip(found.0).for_each(|(value, found)| *value = sign * found + 0.0);
            if let Some(action) = &action {
                actions.iter_mut().zip(found.1).for_each(|(slot, &pair)| *slot = action(pair));
            }
        });
    }
    Ok(answer)
}
