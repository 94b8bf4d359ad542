//! Proven values, for a discount or for a model in which never ending is worth −∞.
//! The manual's page on bounds derives each formula.

use super::{Answer, Guess};
use crate::engine::{self, Iterate, NONE, Problem, ROUNDING, Residual, Run, largest};
use crate::error::{Result, refuse};

/// Covers the rounding of the few operations in a bound's own formula.
const SAFETY: f64 = 1.0 + 1e-9;

/// Solves to within `aim`, or as near as rounding allows.
///
/// Without a discount, `guess.policy` must be sure to end, and `steps` is a guess at how many
/// steps that takes.
pub fn solve(
    problem: Problem,
    guess: Guess,
    aim: f64,
    steps: f64,
    run: &mut Run,
) -> Result<Answer> {
    let Problem { gamma, rows, .. } = problem;
    if gamma < 1.0 && 1.0 - gamma < 4.0 * rows.defect.max(f64::EPSILON) {
        refuse!(
            "gamma is too close to 1 for 64-bit numbers; use gamma 1 (total reward) or the \
             average criterion"
        );
    }
    let has_policy = guess.policy.is_some();
    let mut iterate = Iterate::new(guess.policy.unwrap_or_else(|| problem.best_rewarded()));
    iterate.is_warm = guess.is_warm;
    if let Some(values) = guess.values {
        iterate.values = values;
        if !has_policy {
            run.aside(|run| problem.backup(&mut iterate, run))?;
        }
    }
    let mut steps = steps;
    let mut answer = round(problem, iterate, aim, &mut steps, run)?;

    // The error of an answer is the value of its advantages, which are small, and so is their
    // rounding. Each round gains as many digits as the first.
    run.recording = false;
    let mut stalls = 0;
    while answer.bound > aim.max(4.0 * ROUNDING * largest(&answer.values)) {
        if run.is_exhausted() || run.is_endless || stalls == 2 {
            break;
        }
        let (advantages, slack) = problem.advantages(&answer.values, run);
        let shaped = Problem { slack, ..problem.with_rewards(&advantages) };
        let floor = 1.1 * ROUNDING * largest(&answer.values);
        let finer = (aim - floor).max(floor);
        let error = round(shaped, Iterate::warm(answer.policy.clone()), finer, &mut steps, run)?;
        let values: Vec<f64> =
            answer.values.iter().zip(&error.values).map(|(v, e)| v + e).collect();
        let bound = (error.bound + ROUNDING * largest(&values)) * SAFETY;
        stalls += usize::from(bound >= answer.bound / 2.0);
        if bound <= answer.bound {
            answer = Answer { values, policy: error.policy, bound };
        }
    }
    // The attempt has left values that mean nothing, and those of a long horizon are some use.
    if std::mem::take(&mut run.is_endless) && !answer.is_useful(0.0) {
        let patient = Problem { gamma: 1.0 - 1e-7, ..problem };
        let mut iterate = Iterate::new(problem.best_rewarded());
        run.aside(|run| engine::converge(patient, &mut iterate, 1e-7 * aim, run))?;
        run.notes
            .push("these values are for gamma 0.9999999, and have no bound for gamma 1".into());
        return Ok(Answer { values: iterate.next, policy: iterate.policy, bound: f64::INFINITY });
    }
    // On a way so long that the last digit of a probability shows in the values, the stored model
    // is no longer the one that was meant.
    if rows.defect * steps > 1e-6 && answer.bound.is_finite() {
        answer.bound += rows.defect * steps * largest(&answer.values);
    }
    Ok(answer)
}

fn round(
    problem: Problem,
    mut iterate: Iterate,
    aim: f64,
    steps: &mut f64,
    run: &mut Run,
) -> Result<Answer> {
    if problem.gamma < 1.0 {
        let target = 1.8 * aim * (1.0 - problem.gamma) / problem.gamma.max(1e-9);
        let residual = engine::converge(problem, &mut iterate, target, run)?;
        return Ok(extrapolate(problem, iterate, residual, aim));
    }
    let proper = iterate.policy.clone();
    let residual = engine::converge(problem, &mut iterate, aim / (4.0 * *steps), run)?;
    let residual = residual.magnitude() + problem.noise(residual.size) + problem.slack;
    let factor = match factor_from_sign(problem, &iterate.values, residual) {
        Some(factor) => factor,
        None if run.is_endless => f64::INFINITY,
        None => run.aside(|run| factor_from_steps(problem, &mut iterate, proper, residual, run))?,
    };
    if factor.is_finite() {
        *steps = factor.max(1.0);
    } else {
        *steps *= 1e3;
    }
    Ok(Answer { values: iterate.values, policy: iterate.policy, bound: residual * factor * SAFETY })
}

/// MacQueen's bounds: the residual, continued as a geometric series, brackets v* − Tv.
fn extrapolate(problem: Problem, iterate: Iterate, residual: Residual, aim: f64) -> Answer {
    let Problem { gamma, rows, .. } = problem;
    let noise = problem.noise(residual.size) + problem.slack;
    // A row may sum to a little more or less than 1. Rows that end need no term of their own, as
    // the residual of a terminal state is 0.
    let series = |excess: f64| gamma * (1.0 + excess) / ((1.0 - gamma) - gamma * excess);
    let (least, most) = (series(-rows.defect), series(rows.defect));
    let (low, high) = (residual.low - noise, residual.high + noise);
    let below = (low * least).min(low * most) - noise;
    let above = (high * least).max(high * most) + noise;

    let (mut values, policy) = (iterate.next, iterate.policy);
    let unshifted = above.max(-below) * SAFETY;
    // Without the shift, a value that is exactly right, such as 0, stays so.
    if unshifted <= aim && below <= 0.0 && above >= 0.0 {
        return Answer { values, policy, bound: unshifted };
    }
    let shift = below.midpoint(above);
    for (value, _) in values.iter_mut().zip(&policy).filter(|(_, pair)| **pair != NONE) {
        *value += shift;
    }
    let rounding = ROUNDING * (residual.size + 12.0 * unshifted);
    Answer { values, policy, bound: ((above - below) / 2.0 + rounding) * SAFETY }
}

/// The error per unit of residual, where every step pays or every step costs, but for a free last
/// one: a value then limits the number of steps.
fn factor_from_sign(problem: Problem, values: &[f64], residual: f64) -> Option<f64> {
    let rows = problem.rows;
    let (mut low, mut high, mut ends_free) = (f64::INFINITY, f64::NEG_INFINITY, false);
    for (pair, &reward) in problem.rewards.iter().enumerate() {
        if reward != 0.0 {
            (low, high) = (low.min(reward), high.max(reward));
        } else if rows.row(pair).0.iter().all(|&next| rows.is_terminal(next as usize)) {
            ends_free = true;
        } else {
            return None;
        }
    }
    let least = low.max(-high) - problem.slack;
    let size = largest(values);
    // Rows that sum to more than 1 must not make up for the cost of a step.
    let margin = least - residual - size * problem.rows.defect;
    // A tiny reward somewhere would make this bound far looser than the general one.
    let most = if ends_free { size + least + residual } else { size };
    (low <= high && margin * 1e3 > high.max(-low)).then(|| most / margin)
}

/// The error per unit of residual in general: twice the most steps that near-best actions can take.
/// It is infinite if that cannot be shown to be finite.
fn factor_from_steps(
    problem: Problem,
    iterate: &mut Iterate,
    proper: Vec<u32>,
    residual: f64,
    run: &mut Run,
) -> Result<f64> {
    let rows = problem.rows;
    let mut counts = crate::memory::room(rows.pair_count());
    for (state, value) in iterate.values[..rows.states()].iter().enumerate() {
        let advantages = rows.pairs(state).map(|pair| problem.q(pair, &iterate.values) - value);
        counts.extend(advantages.map(|a| (1.25 + a / (4.0 * residual)).clamp(-1e15, 1.0)));
    }
    let counting = problem.with_rewards(&counts);
    let mut steps = Iterate::warm(iterate.policy.clone());
    engine::linear::Evaluator::new(counting, &proper).mend(&mut steps.policy)?;
    let is_proper = steps.policy == iterate.policy;
    iterate.policy.clone_from(&steps.policy);
    if !is_proper {
        return Ok(f64::INFINITY);
    }
    let left = engine::converge(counting, &mut steps, 0.4, run)?;
    let holds = left.high + counting.noise(left.size) + left.size * rows.defect < 0.49;
    Ok(if holds { 2.0 * largest(&steps.values) } else { f64::INFINITY })
}
