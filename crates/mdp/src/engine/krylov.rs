//! Policy iteration for processes that mix slowly. Each policy is evaluated only as well as the
//! residual warrants, and improved in place, forwards and backwards in turn, so that one sweep
//! carries a change along a whole path.

use super::focus::Activity;
use super::linear::{Accuracy, Evaluator, tune};
use super::{Iterate, NONE, Problem, Residual, Run, largest};
use crate::{Result, graph};

/// The share of the residual that an evaluation may leave, at first.
const LOOSENESS: f64 = 0.05;
/// While each sweep shrinks the residual by this factor, nothing needs evaluating.
const FAST: f64 = 30.0;
/// Rounds without progress, at full accuracy, after which only rounding is left.
const MOST_IDLE_ROUNDS: usize = 4;

pub fn policy_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    run: &mut Run,
) -> Result<Residual> {
    let rows = problem.rows;
    let mut evaluator = Evaluator::new(problem, &iterate.policy);
    let has_choices = (0..rows.states()).any(|state| rows.pairs(state).len() > 1);
    let drift = graph::drift(rows).filter(|_| has_choices);
    let mut watchdog = Watchdog::new(if has_choices { tune("LOOSE", LOOSENESS) } else { 0.0 });
    let (mut size, mut last_change) = (largest(&iterate.values), f64::INFINITY);
    let (mut round, mut sweeps_suffice) = (0, drift.is_some());
    loop {
        round += 1;
        if !sweeps_suffice {
            let floor = (target / 4.0).max(problem.noise(size) / 16.0);
            let accuracy = Accuracy::Within { share: watchdog.looseness, floor };
            evaluator.evaluate(&mut iterate.policy, &mut iterate.values, accuracy, run)?;
        }
        if has_choices {
            let with_drift = drift.filter(|_| sweeps_suffice || round % 4 != 0);
            let forwards = with_drift.unwrap_or(round % 2 == 1);
            let (change, activity) = improve(
                problem,
                &mut iterate.values,
                &mut iterate.policy,
                forwards,
                problem.noise(size) / 4.0,
            );
            run.swept(problem.outcome_count(), change, problem.gamma)?;
            if tune("LOG", 0.0) > 0.0 {
                eprintln!(
                    "{} round {round} {:.1e} loose {:.0e} gs {sweeps_suffice}",
                    rows.states(),
                    change.magnitude(),
                    watchdog.looseness
                );
            }
            let is_fast = change.magnitude() < last_change / tune("SUFF", FAST);
            // The second sweep is the first to see values that have gone round a cycle.
            sweeps_suffice &= is_fast || round == 2;
            (size, last_change) = (change.size, change.magnitude());
            if !sweeps_suffice {
                watchdog.observe(last_change, iterate.values.iter().sum());
            }
            if !(problem.is_settled(change, 2.0 * target)
                || watchdog.has_stalled()
                || run.is_exhausted())
            {
                if !is_fast && round >= tune("FROM", 5.0) as usize {
                    evaluator.mend(&mut iterate.policy)?;
                    activity.solve_busiest(problem, iterate, target, run)?;
                }
                continue;
            }
        } else {
            watchdog.idle_rounds += 1;
        }
        let residual = problem.backup(iterate, run)?;
        if problem.is_settled(residual, target) || watchdog.has_stalled() || run.is_exhausted() {
            return Ok(residual);
        }
        size = residual.size;
    }
}

/// Exact evaluations always make progress, so a lack of it calls for better ones.
struct Watchdog {
    looseness: f64,
    least_residual: f64,
    best_total: f64,
    idle_rounds: usize,
}

impl Watchdog {
    fn new(looseness: f64) -> Self {
        Self {
            looseness,
            least_residual: f64::INFINITY,
            best_total: f64::NEG_INFINITY,
            idle_rounds: 0,
        }
    }

    fn observe(&mut self, residual: f64, total: f64) {
        if residual < self.least_residual / 2.0 || total > self.best_total {
            self.least_residual = self.least_residual.min(residual);
            (self.best_total, self.idle_rounds) = (self.best_total.max(total), 0);
        } else if self.looseness > 0.0 {
            self.looseness = if self.looseness > 1e-5 { self.looseness / 10.0 } else { 0.0 };
            self.best_total = f64::NEG_INFINITY;
        } else {
            self.idle_rounds += 1;
        }
    }

    fn has_stalled(&self) -> bool {
        self.idle_rounds >= MOST_IDLE_ROUNDS
    }
}

/// One Gauss-Seidel sweep. An action gives way only to one that is better by `margin`.
#[inline(never)]
fn improve(
    problem: Problem,
    values: &mut [f64],
    policy: &mut [u32],
    forwards: bool,
    margin: f64,
) -> (Residual, Activity) {
    let (mut change, mut activity) = (Residual::of_end(problem.rows), Activity::new(policy.len()));
    for step in 0..policy.len() {
        let state = if forwards { step } else { policy.len() - 1 - step };
        let ((best, q), value) = (problem.best(state, values), values[state]);
        let mut settled = q;
        if best != policy[state] && best != NONE {
            let gain = q - problem.q(policy[state] as usize, values);
            if gain > margin {
                policy[state] = best;
                activity.note(state, gain);
                settled = problem.settled(state, best as usize, value, q);
            }
        }
        change.add(value, q);
        values[state] = settled;
    }
    (change, activity)
}
