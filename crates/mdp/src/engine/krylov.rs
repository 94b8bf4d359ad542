//! Policy iteration for processes that mix slowly. Each policy is evaluated only as well as the
//! residual warrants, and improved in place, forwards and backwards in turn, so that one sweep
//! carries a change along a whole path.

use super::focus::Activity;
use super::linear::{Accuracy, Evaluator};
use super::watch::{Runaway, Seesaw, Watchdog};
use super::{Iterate, NONE, Problem, Residual, Run, largest, wavefront};
use crate::{Method, Result, graph};

/// While each sweep shrinks the residual by this factor, nothing needs evaluating.
const FAST: f64 = 30.0;
/// Rounds that are left to settle the broad shape of the policy, before any part gets a focus.
const EARLY_ROUNDS: usize = 4;
/// After this many rounds, the news of a distant goal may be what is slow to spread.
const CREEPING: usize = 24;

pub fn policy_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    run: &mut Run,
) -> Result<Residual> {
    let mut evaluator = Evaluator::new(problem, &iterate.policy);
    let has_choices = problem.has_choices();
    let drift = graph::drift(problem.rows);
    let mut watchdog = Watchdog::new();
    let mut seesaw = (problem.gamma > 0.998).then(Seesaw::default);
    let mut may_seek_goal = run.method == Method::Auto;
    let (mut size, mut last_change) = (largest(&iterate.values), f64::INFINITY);
    // A rough evaluation would talk a good policy out of its choices.
    let mut is_good = iterate.is_warm;
    let mut sweeps_suffice = drift.is_some() && has_choices && !is_good;
    let (mut round, is_warm) = (0, iterate.is_warm);
    let mut runaway = Runaway::new(problem, is_warm);
    loop {
        round += 1;
        if !sweeps_suffice {
            let is_exact = std::mem::take(&mut is_good) || !has_choices;
            let share = if is_exact { 0.0 } else { watchdog.looseness };
            let floor = (target / 4.0).max(problem.noise(size) / 16.0);
            let accuracy = Accuracy::Within { share, floor };
            evaluator.evaluate(&mut iterate.policy, &mut iterate.values, accuracy, run)?;
        }
        // A good policy is often the best, which a backup alone can show.
        if has_choices && !(is_warm && round == 1) {
            let with_drift = drift.filter(|_| sweeps_suffice || round % 4 != 0);
            let forwards = with_drift.unwrap_or(round % 2 == 1);
            let margin = target.max(problem.noise(size)) / 4.0;
            let Iterate { values, policy, .. } = iterate;
            let (change, activity) = improve(problem, values, policy, forwards, margin);
            run.swept(problem.outcome_count(), change, problem.gamma)?;
            let is_fast = change.magnitude() < last_change / FAST;
            // At this pace the next sweep would only confirm the values, as a backup does too.
            let pace =
                if sweeps_suffice && round > 2 { change.magnitude() / last_change } else { 1.0 };
            (size, last_change) = (change.size, change.magnitude());
            // The second sweep is the first to see values that have gone round a cycle.
            sweeps_suffice &= is_fast || round == 2;
            is_good = !sweeps_suffice && activity.is_quiet();
            if !sweeps_suffice {
                watchdog.observe(change, values);
            }
            run.is_endless |= runaway.is_hopeless(size, values);
            let is_over = watchdog.has_stalled() || run.is_exhausted() || run.is_endless;
            if !(is_over || problem.is_settled(change, 2.0 * target / pace.min(1.0))) {
                let swings =
                    !is_fast && seesaw.take_if(|seesaw| seesaw.swings_to(policy)).is_some();
                let seeks_goal =
                    (swings || round == CREEPING) && std::mem::take(&mut may_seek_goal);
                if seeks_goal && let Some(layers) = wavefront::deep_layers(problem, 16 * CREEPING) {
                    wavefront::settle(problem, iterate, &layers, target, run)?;
                    (watchdog, is_good) = (Watchdog::new(), true);
                } else if swings {
                    *policy = short_sighted_policy(problem, run)?;
                    (watchdog, is_good) = (Watchdog::new(), true);
                } else if !is_fast
                    && round > EARLY_ROUNDS
                    && watchdog.looseness > 0.0
                    && !runaway.is_lost(size)
                {
                    evaluator.mend(policy)?;
                    activity.solve_busiest(problem, iterate, target, run)?;
                }
                continue;
            }
        } else {
            watchdog.idle_rounds += 1;
        }
        let residual = problem.backup(iterate, run)?;
        let is_over = watchdog.has_stalled() || run.is_exhausted() || run.is_endless;
        if problem.is_settled(residual, target) || is_over {
            return Ok(residual);
        }
        size = residual.size;
    }
}

/// The best policy for a shorter horizon, found by lengthening a short one tenfold at a time.
fn short_sighted_policy(problem: Problem, run: &mut Run) -> Result<Vec<u32>> {
    let mut iterate = Iterate::new(problem.best_rewarded());
    let chosen = iterate.policy.iter().filter_map(|&pair| problem.rewards.get(pair as usize));
    let target = 1e-7 * chosen.fold(0.0, |most, reward| reward.abs().max(most));
    for leak in [1e-2, 1e-3, 1e-4].into_iter().filter(|leak| *leak > 2.0 * (1.0 - problem.gamma)) {
        policy_iteration(Problem { gamma: 1.0 - leak, ..problem }, &mut iterate, target, run)?;
        iterate.is_warm = true;
    }
    Ok(iterate.policy)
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
    let has_long_rows = problem.outcome_count() > (16 * policy.len()).max(1 << 17);
    for step in 0..policy.len() {
        let state = if forwards { step } else { policy.len() - 1 - step };
        // The processor does not foresee a walk that goes up each row and down the states.
        if has_long_rows && !forwards && state >= 4 {
            problem.rows.prefetch_state(state - 4);
        }
        let ((best, q), value) = (problem.best(state, values), values[state]);
        let mut settled = q;
        if best != policy[state] && best != NONE {
            let gain = q - problem.q(policy[state] as usize, values);
            if gain > margin {
                policy[state] = best;
                activity.note(state, gain);
            }
            // A self-loop would magnify a gain that may be only the error of the evaluation.
            if gain > 8.0 * margin {
                settled = problem.settled(state, best as usize, value, q);
            }
        }
        change.add(value, q);
        values[state] = settled;
    }
    (change, activity)
}
