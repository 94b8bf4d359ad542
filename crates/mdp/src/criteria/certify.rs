//! Proven values, for a discount or for a model in which never ending is worth −∞.
//! The manual's page on bounds derives each formula.

use super::{Aim, Answer, Guess, aim, precise, soft};
use crate::Method;
use crate::engine::linear::Evaluator;
use crate::engine::{self, Baseline, Bellman, Derived, WideValues};
use crate::error::{Result, refuse};
use crate::graph::Reverse;
use crate::operator::{Interval, Iterate, NONE, ROUNDING, Residual, SAFETY, largest};
use crate::task::Task;

/// Solves as well as `aim` asks, if that can be done: by the engine, then by iterative refinement,
/// and where the process is too slow for that by elimination.
///
/// Without a discount, `guess.policy` must be sure to end, and `steps` is a guess at how many
/// steps that takes. It becomes the error per unit of residual.
pub fn solve(
    bellman: Bellman,
    guess: Guess,
    aim: Aim,
    steps: &mut f64,
    task: &mut Task,
) -> Result<Answer> {
    let Bellman { gamma, rows, .. } = bellman;
    if gamma < 1.0 && 1.0 - gamma < 4.0 * rows.defect.max(f64::EPSILON) {
        refuse!(
            "gamma is too close to 1 for 64-bit numbers; use gamma 1 (total reward) or the \
             average criterion"
        );
    }
    let (has_policy, first_policy) = (guess.policy.is_some(), guess.policy.clone());
    let mut iterate = Iterate::new(guess.policy.unwrap_or_else(|| bellman.best_rewarded()));
    iterate.is_warm = guess.is_warm;
    if let Some(values) = guess.values {
        iterate.values = values;
        if !has_policy {
            task.aside(|task| bellman.backup(&mut iterate, task))?;
        }
    }
    if gamma < 1.0 {
        *steps = 1.0 / (1.0 - gamma);
    }
    let expected = aim.expected(bellman, &iterate.policy, *steps);
    let (mut answer, residual) = round(bellman, iterate, expected, steps, task)?;
    task.recording = false;
    let mut allowed = refine(bellman, &mut answer, residual, aim, steps, task)?;
    task.is_endless = false;

    if bellman.temperature > 0.0 {
        answer.falls_short =
            answer.error > allowed.max(aim::USEFUL * aim.tol.max(largest(&answer.values)));
        return Ok(answer);
    }

    let mut policies =
        [Some(answer.policy.clone()).filter(|_| answer.error > allowed), first_policy];
    let was_too_large = std::mem::take(&mut task.is_too_large);
    while answer.error > allowed && !task.is_exhausted() && !task.is_too_large {
        let Some(mut policy) = policies.iter_mut().find_map(Option::take) else { break };
        task.explain(|| "policy iteration by elimination, as refinement has stalled".into());
        let Some((values, error, most)) = precise::solve(bellman, 0.0, &mut policy, allowed, task)?
        else {
            continue;
        };
        if error < answer.error / 2.0 {
            (policies[0], *steps, task.reached) =
                (Some(policy.clone()), most, Method::PolicyIteration);
            answer = Answer { values: values.rounded(), policy, error, ..Answer::default() };
            allowed = aim.allowed(bellman, &answer.values, error)?;
        }
    }
    task.is_too_large |= was_too_large;
    answer.falls_short =
        answer.error > allowed && !aim::is_useful(bellman, &answer.values, answer.error)?;
    if answer.error <= allowed && allowed == aim::FINEST * largest(&answer.values) {
        solve_apart(bellman, &mut answer, aim, *steps, task)?;
    }
    Ok(answer)
}

/// Where values lie too far apart even for the widest numbers, the states whose best actions never
/// lead to the vast ones are solved again, as a model of their own.
fn solve_apart(
    bellman: Bellman,
    answer: &mut Answer,
    aim: Aim,
    steps: f64,
    task: &mut Task,
) -> Result<()> {
    let (rows, Answer { values, error, policy, .. }) = (bellman.rows, &*answer);
    let sizes: Vec<f64> = values.iter().map(|value| value.abs()).collect();
    let may_be_best = |state: usize, pair: usize| {
        let size = bellman.rewards[pair].abs() + rows.expect(pair, &sizes) + sizes[state];
        let best_case = bellman.q(pair, values) + 2.0 * (error + bellman.noise(size));
        rows.chosen(policy, state) == Some(pair) || best_case >= values[state]
    };
    let reverse = Reverse::new(rows);
    let vast = (0..rows.end()).filter(|&state| sizes[state as usize] > error / ROUNDING);
    let exposed = reverse.layers(vast, |pair| may_be_best(reverse.owner[pair] as usize, pair));
    let rest = Derived::keeping(bellman, |state, pair| {
        !exposed.reaches(state) && may_be_best(state, pair)
    });
    if rest.rewards.is_empty() || exposed.order.is_empty() {
        return Ok(());
    }
    let guess = Guess { policy: Some(rest.to_own(policy)), ..Guess::default() };
    let found = solve(rest.bellman(bellman), guess, aim, &mut { steps }, task)?;
    let policy = rest.to_source(&found.policy);
    answer.own_errors = vec![std::mem::take(&mut answer.error); rows.states() + 1];
    for state in (0..rows.states()).filter(|&state| !exposed.reaches(state)) {
        answer.values[state] = found.values[state];
        answer.policy[state] = policy[state];
        answer.own_errors[state] = found.error_of(state);
    }
    answer.falls_short = found.falls_short;
    Ok(())
}

/// The error of an answer is the value of its advantages, which are small, and so is their
/// rounding. Each round therefore gains as many digits as the first. Returns the allowed error.
fn refine(
    bellman: Bellman,
    answer: &mut Answer,
    mut residual: f64,
    aim: Aim,
    steps: &mut f64,
    task: &mut Task,
) -> Result<f64> {
    let (mut sum, mut stalls) = (None, 0);
    loop {
        let allowed = aim.allowed(bellman, &answer.values, answer.error)?;
        if answer.error <= allowed || task.is_exhausted() || task.is_endless || stalls == 2 {
            return Ok(allowed);
        }
        task.explain(|| format!("refinement, as the bound is {:.1e}", answer.error));
        let sum = sum.get_or_insert_with(|| WideValues::from(answer.values.clone()));
        let (advantages, slack) =
            Baseline::new(bellman, sum).advantages(allowed / *steps / 20.0, task);
        let shaped = Bellman { slack, ..bellman.with_rewards(&advantages) };
        let start = Iterate::warm(answer.policy.clone());
        let (correction, left) = round(shaped, start, allowed / 2.0, steps, task)?;
        let is_unproved = answer.error.is_infinite() && left < residual / 1e3;
        stalls += usize::from(!(correction.error < answer.error / 2.0 || is_unproved));
        if correction.error <= answer.error {
            sum.add(&correction.values.into());
            (answer.values, answer.policy) = (sum.rounded(), correction.policy);
            (answer.error, residual) = (correction.error, left);
        }
    }
}

/// One solve by the engine, and the residual that it leaves.
fn round(
    bellman: Bellman,
    mut iterate: Iterate,
    aim: f64,
    steps: &mut f64,
    task: &mut Task,
) -> Result<(Answer, f64)> {
    if bellman.gamma < 1.0 {
        let target = 1.8 * aim * (1.0 - bellman.gamma) / bellman.gamma.max(1e-9);
        let converge = if bellman.temperature > 0.0 { soft::converge } else { engine::converge };
        let residual = converge(bellman, &mut iterate, target, task)?;
        return Ok((extrapolate(bellman, iterate, residual, aim), residual.span()));
    }
    let proper = iterate.policy.clone();
    let residual = engine::converge(bellman, &mut iterate, aim / (4.0 * *steps), task)?;
    let residual = residual.magnitude() + bellman.noise(residual.size) + bellman.slack;
    let factor = match factor_from_sign(bellman, &iterate.values, residual) {
        Some(factor) => Some(factor),
        None => {
            let greedy = iterate.policy.clone();
            Evaluator::new(bellman, &proper).make_proper(&mut iterate.policy)?;
            // A residual above the aim calls for another round, whatever the factor.
            if !(task.is_exhausted() || residual <= aim) || task.is_endless {
                None
            } else if iterate.policy == greedy
                && let Some(factor) = factor_from_steps(bellman, &iterate, residual, task)?
            {
                Some(factor)
            } else {
                *steps *= 1e3;
                None
            }
        }
    };
    *steps = factor.map_or(*steps, |factor| factor.max(1.0));
    let error = residual * factor.unwrap_or(f64::INFINITY) * SAFETY;
    let Iterate { values, policy, .. } = iterate;
    Ok((Answer { values, policy, error, ..Answer::default() }, residual))
}

/// Tv, moved to the middle of MacQueen's bounds unless it is near enough as it is.
fn extrapolate(bellman: Bellman, iterate: Iterate, residual: Residual, aim: f64) -> Answer {
    // Rows that end need no term of their own, as the residual of a terminal state is 0.
    let noise = bellman.noise(residual.size) + bellman.slack;
    let lacking = Interval::macqueen(residual, noise, bellman.gamma);
    let (mut values, policy, mut error) = (iterate.next, iterate.policy, lacking.magnitude());
    // Without the shift, a value that is exactly right, such as 0, stays so.
    if !(error <= 0.95 * aim && lacking.low <= 0.0 && lacking.high >= 0.0) {
        let shift;
        (shift, error) = lacking.middle(residual.size);
        for (value, _) in values.iter_mut().zip(&policy).filter(|(_, action)| **action != NONE) {
            *value += shift;
        }
    }
    Answer { values, policy, error, ..Answer::default() }
}

/// The error per unit of residual, where every step pays or every step costs, but for a free last
/// one: a value then limits the number of steps.
fn factor_from_sign(bellman: Bellman, values: &[f64], residual: f64) -> Option<f64> {
    let rows = bellman.rows;
    let (mut low, mut high, mut ends_free) = (f64::INFINITY, f64::NEG_INFINITY, false);
    for (pair, &reward) in bellman.rewards.iter().enumerate() {
        if reward != 0.0 {
            (low, high) = (low.min(reward), high.max(reward));
        } else if rows.row(pair).0.iter().all(|&next| rows.is_terminal(next as usize)) {
            ends_free = true;
        } else {
            return None;
        }
    }
    let least = low.max(-high) - bellman.slack;
    let (size, margin) = (largest(values), least - residual);
    let most = if ends_free { size + least + residual } else { size };
    // A tiny reward somewhere would make this bound far looser than the general one.
    (low <= high && margin * 1e3 > high.max(-low)).then(|| most / margin)
}

/// The error per unit of residual in general: twice the most steps that near-best actions can take,
/// if that can be shown to be finite.
fn factor_from_steps(
    bellman: Bellman,
    iterate: &Iterate,
    residual: f64,
    task: &mut Task,
) -> Result<Option<f64>> {
    let rows = bellman.rows;
    let mut counts = crate::memory::room(rows.pair_count());
    for (state, value) in iterate.values[..rows.states()].iter().enumerate() {
        let advantages = rows.pairs(state).map(|pair| bellman.q(pair, &iterate.values) - value);
        counts.extend(advantages.map(|a| (1.25 + a / (4.0 * residual)).clamp(-1e15, 1.0)));
    }
    most_steps(bellman.with_rewards(&counts), iterate.policy.clone(), task)
}

/// Twice the largest entry of some w for which w − Pw ≥ count − ½ under every action, where the
/// counts are the rewards. With counts of 1, no state takes longer to end. `policy` must end.
pub fn most_steps(counting: Bellman, policy: Vec<u32>, task: &mut Task) -> Result<Option<f64>> {
    let mut steps = Iterate::warm(policy);
    let left = task.aside(|task| engine::converge(counting, &mut steps, 0.4, task))?;
    Ok((left.high + counting.noise(left.size) < 0.49).then(|| 2.0 * largest(&steps.values)))
}
