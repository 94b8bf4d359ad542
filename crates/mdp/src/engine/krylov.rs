//! Policy iteration for processes that mix slowly. Each policy is evaluated only as well as the
//! residual warrants, and improved in place, forwards and backwards in turn, so that one sweep
//! carries a change along a whole path.

use super::focus::Activity;
use super::linear::{Accuracy, Evaluator};
use super::{Iterate, NONE, Problem, Residual, Run, largest};
use crate::{Result, graph};

/// The share of the residual that an evaluation may leave, at first.
const LOOSENESS: f64 = 0.05;
/// While each sweep shrinks the residual by this factor, nothing needs evaluating.
const FAST: f64 = 30.0;
/// Rounds without progress, at full accuracy, after which only rounding is left.
const MOST_IDLE_ROUNDS: usize = 4;
/// Rounds after which rising values no longer excuse a residual that has not halved.
const MOST_SLOW_ROUNDS: usize = 1000;
/// Rounds that are left to settle the broad shape of the policy, before any part gets a focus.
const EARLY_ROUNDS: usize = 4;
/// The values of a policy that takes more steps than this to end are lost in rounding.
const MOST_STEPS: f64 = 1e14;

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
    let (mut size, mut last_change) = (largest(&iterate.values), f64::INFINITY);
    // A rough evaluation would talk a good policy out of its choices.
    let mut is_good = iterate.is_warm;
    let mut sweeps_suffice = drift.is_some() && has_choices && !is_good;
    let (mut round, mut first_size, is_warm) = (0, 0.0, iterate.is_warm);
    let top = (problem.gamma == 1.0).then(|| problem.rewards.iter().fold(0.0, |a, b| b.max(a)));
    let limit = top.filter(|&top| top > 0.0).map_or(f64::INFINITY, |top| MOST_STEPS * top);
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
            first_size = if round == 1 { size } else { first_size };
            // A cold start may be endless and recover, but improving should not lead there.
            run.is_endless |= size > limit
                && (size > 1e6 * first_size || is_warm && values.iter().any(|&v| v > limit));
            let is_over = watchdog.has_stalled() || run.is_exhausted() || run.is_endless;
            if !(is_over || problem.is_settled(change, 2.0 * target / pace.min(1.0))) {
                if !is_fast && seesaw.take_if(|seesaw| seesaw.swings_to(policy)).is_some() {
                    *policy = short_sighted_policy(problem, run)?;
                    (watchdog, is_good) = (Watchdog::new(), true);
                } else if !is_fast && round > EARLY_ROUNDS && watchdog.looseness > 0.0 {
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

/// With a long horizon, policy iteration can overshoot like Newton's method, and swing between two
/// poor policies that close in only slowly.
#[derive(Default)]
struct Seesaw {
    /// The last two policies, the newer first.
    policies: [Vec<u32>; 2],
    last_swing: usize,
}

impl Seesaw {
    /// Whether `policy` takes much of the model back to the policy before the last, and hardly
    /// less of it than the last one did.
    fn swings_to(&mut self, policy: &[u32]) -> bool {
        let choices = policy.iter().zip(&self.policies[0]).zip(&self.policies[1]);
        let swing =
            choices.filter(|((now, last), earlier)| (now != last) & (now == earlier)).count();
        self.policies.swap(0, 1);
        policy.clone_into(&mut self.policies[0]);
        let last_swing = std::mem::replace(&mut self.last_swing, swing);
        last_swing > policy.len() / 8 + 64 && swing > last_swing / 10 * 9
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

/// Exact evaluations always make progress, so a lack of it calls for better ones.
struct Watchdog {
    looseness: f64,
    least_residual: f64,
    best_total: f64,
    idle_rounds: usize,
    slow_rounds: usize,
}

impl Watchdog {
    fn new() -> Self {
        Self {
            looseness: LOOSENESS,
            least_residual: f64::INFINITY,
            best_total: f64::NEG_INFINITY,
            idle_rounds: 0,
            slow_rounds: 0,
        }
    }

    fn observe(&mut self, change: Residual, values: &[f64]) {
        let (residual, total) = (change.magnitude(), values.iter().sum::<f64>());
        // A real improvement adds at least its residual, and rounding does not.
        let has_risen = total > self.best_total + (residual / 2.0).max(1e-12 * total.abs());
        self.best_total = self.best_total.max(total);
        self.slow_rounds += 1;
        if residual < self.least_residual / 2.0 {
            (self.least_residual, self.slow_rounds, self.idle_rounds) = (residual, 0, 0);
        } else if has_risen && self.slow_rounds < MOST_SLOW_ROUNDS {
            self.idle_rounds = 0;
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
