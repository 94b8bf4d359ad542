//! Modified policy iteration (Puterman and Shin): back up, then follow the greedy policy for a few
//! sweeps. Only the span of the residual has to shrink, and it does so as fast as the process mixes.

use std::ops::Range;

use super::linear::{Accuracy, Evaluator, tune};
use super::{Ceilings, Iterate, Problem, Residual, Run};
use crate::model::Rows;
use crate::team::{self, Pieces};
use crate::{Method, Result};

/// How far a policy is followed: until the span has fallen by this factor, or for so many sweeps.
const REDUCTION: f64 = 0.03;
const MOST_SWEEPS: usize = 40;
/// `auto` moves on once it foresees more sweeps than this.
const PATIENCE: f64 = 60.0;
/// ... or once this many policies have not been enough.
const MOST_ROUNDS: usize = 20;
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
    let patience = tune("PAT", PATIENCE) + 2.0 * actions as f64;
    let mut process = Process::new(problem);
    let mut evaluator = (actions >= MANY_ACTIONS).then(|| Evaluator::new(problem, &iterate.policy));
    let (mut ceilings, mut rounds) = (None, 0);
    loop {
        process.follow(&iterate.policy, run);
        let mut spans = Vec::new();
        loop {
            let residual = process.sweep(iterate, run)?;
            iterate.advance();
            let span = residual.span();
            spans.push(span);
            let enough = (spans[0] * tune("RED", REDUCTION)).max(target / 2.0);
            if problem.is_settled(residual, enough) || spans.len() == MOST_SWEEPS + actions {
                break;
            }
            let [.., earlier, _, _] = spans[..] else { continue };
            let goal = target.max(problem.noise(residual.size));
            if impatient && 2.0 * (span / goal).ln() > patience * (earlier / span).ln() {
                let Some(evaluator) = &mut evaluator else { return Ok(None) };
                let accuracy = Accuracy::Within { share: 1e-4, floor: goal / 8.0 };
                evaluator.evaluate(&mut iterate.policy, &mut iterate.values, accuracy, run)?;
                break;
            }
        }
        if ceilings.is_none() {
            ceilings = Ceilings::new(problem);
        }
        let residual = problem.backup(iterate, ceilings.as_mut(), run)?;
        if problem.is_settled(residual, target) || run.is_exhausted() {
            return Ok(Some(residual));
        }
        iterate.advance();
        rounds += 1;
        if impatient && rounds == MOST_ROUNDS {
            return Ok(None);
        }
    }
}

/// The rows of one policy, copied side by side so that a sweep reads nothing else.
struct Process<'a> {
    problem: Problem<'a>,
    parts: Vec<Part>,
}

struct Part {
    states: Range<usize>,
    /// The policy that `rows` hold; empty where the model's own rows serve as well.
    policy: Vec<u32>,
    rows: Rows,
    rewards: Vec<f64>,
}

impl<'a> Process<'a> {
    fn new(problem: Problem<'a>) -> Self {
        let rows = problem.rows;
        let choices = (rows.pair_count() / rows.states()).max(1);
        let before = |state| rows.first_outcome[rows.first_pair[state] as usize] as usize / choices;
        let part = |states| Part {
            states,
            policy: Vec::new(),
            rows: Rows::like(rows, 0, 0, 0),
            rewards: Vec::new(),
        };
        Self { problem, parts: team::parts(rows.states(), before).into_iter().map(part).collect() }
    }

    fn follow(&mut self, policy: &[u32], run: &Run) {
        let Problem { rows, rewards, .. } = self.problem;
        if rows.dense || rows.pair_count() <= rows.states() {
            return;
        }
        let stale = self.parts.iter_mut().filter(|part| part.policy != policy[part.states.clone()]);
        run.team.map(stale, |part| {
            policy[part.states.clone()].clone_into(&mut part.policy);
            part.rows.select(rows, &part.policy);
            let reward = |&pair: &u32| rewards.get(pair as usize).copied().unwrap_or(0.0);
            part.rewards.clear();
            part.rewards.extend(part.policy.iter().map(reward));
        });
    }

    /// Sets `iterate.next` to r + γP `iterate.values`.
    fn sweep(&self, iterate: &mut Iterate, run: &mut Run) -> Result<Residual> {
        let (problem, values, policy) = (self.problem, &iterate.values[..], &iterate.policy);
        let mut next = Pieces(&mut iterate.next);
        let parts = self.parts.iter().map(|part| (part, next.take(part.states.len())));
        let found = run.team.map(parts, |(part, next)| {
            if part.policy.is_empty() {
                problem.follow(values, &policy[part.states.clone()], next);
            } else {
                let copy = Problem::new(&part.rows, &part.rewards, problem.gamma);
                next.iter_mut().enumerate().for_each(|(row, next)| *next = copy.q(row, values));
            }
            Residual::between(&values[part.states.clone()], next)
        });
        run.worked(values.len() * problem.outcome_count() / problem.rows.pair_count().max(1))?;
        Ok(found.into_iter().fold(Residual::of_end(problem.rows), Residual::merge))
    }
}
