//! The two questions that a known model answers exactly: what is best, and what a policy is worth.

use crate::criteria::total::Total;
use crate::criteria::{self, Answer, Guess, average, certify, horizon};
use crate::engine::{Mixture, NONE, Problem, Run, largest};
use crate::error::{Error, Result, refuse};
use crate::{Criterion, Mdp, Method, Options, Policy, Solution, Sweep, memory};

const DEFAULT_TOL: f64 = 1e-6;

/// The optimal values of `mdp` and a policy that earns them, within twice the bound.
///
/// ```
/// use valiter_mdp::{Builder, Labels, Options, Outcome, solve};
///
/// // Take 3 and stop, or take 1 and choose again.
/// let mut builder = Builder::new(Labels::numbered(1), ["stop", "go on"].into_iter().collect());
/// builder.add(0, 0, Outcome { next: 0, probability: 1.0, reward: 3.0, terminated: true });
/// builder.add(0, 1, Outcome { next: 0, probability: 1.0, reward: 1.0, terminated: false });
/// let best = solve(&builder.build()?, &Options::with_gamma(0.75))?;
/// assert_eq!(best.policy, [1]);
/// assert!((best.values[0] - 4.0).abs() <= best.bound);
/// # Ok::<(), valiter_mdp::Error>(())
/// ```
pub fn solve(mdp: &Mdp, options: &Options) -> Result<Solution> {
    // The engine's policies are deterministic, so any other enters by its values.
    let Some(mixed) = options.initial_policy.as_ref().filter(|policy| !policy.is_deterministic())
    else {
        return answer(mdp, None, options);
    };
    let plain = Options { initial_policy: None, ..options.clone() };
    let quietly = Options {
        must_end: false,
        record: false,
        tol: None,
        method: Method::Auto,
        ..plain.clone()
    };
    let values = evaluate(mdp, mixed, &quietly)?.values_at(0).to_vec();
    let mut solution =
        answer(mdp, None, &Options { initial_values: Some(values.clone()), ..plain })?;
    if options.record && options.method == Method::PolicyIteration {
        let policy = mixed.likeliest(mdp).into_iter().map(|pair| action(mdp, pair)).collect();
        solution.history.insert(0, Sweep { values, policy });
    }
    Ok(solution)
}

/// The values of `policy` in `mdp`.
pub fn evaluate(mdp: &Mdp, policy: &Policy, options: &Options) -> Result<Solution> {
    policy.check_fits(mdp)?;
    if options.must_end || options.initial_policy.is_some() {
        refuse!("must_end and initial_policy apply to solving, not to evaluating a given policy");
    }
    answer(mdp, Some(policy), options)
}

/// The values of following one of `policies` at each stage of a horizon, stage 0 first.
/// A single policy serves all stages, or any other criterion.
pub fn evaluate_stages(mdp: &Mdp, policies: &[Policy], options: &Options) -> Result<Solution> {
    let stages = policies.len();
    let [earlier @ .., last] = policies else { refuse!("no policy was given") };
    if earlier.is_empty() {
        return evaluate(mdp, last, options);
    }
    if options.horizon != Some(stages) {
        refuse!("the policy has {stages} stages, so the horizon must be {stages}");
    }
    let mut one_step = Options { horizon: Some(1), tol: None, ..options.clone() };
    let mut whole = evaluate(mdp, last, &one_step)?;
    let mut rows = vec![std::mem::take(&mut whole.values)];
    for policy in earlier.iter().rev() {
        one_step.final_values = rows.last().cloned();
        let stage = evaluate(mdp, policy, &one_step)?;
        whole.bound = whole.bound * (1.0 + 1e-13) + stage.bound;
        rows.push(stage.values);
    }
    let (values, sweeps) = (rows.into_iter().rev().flatten().collect(), stages as u64);
    let whole = Solution { values, sweeps, horizon: Some(stages), notes: Vec::new(), ..whole };
    judge(whole, options.tol, false)
}

fn answer(mdp: &Mdp, policy: Option<&Policy>, options: &Options) -> Result<Solution> {
    let (criterion, gamma) = options.resolve(mdp)?;
    let minimize = options.minimize.unwrap_or(mdp.minimize);
    let sign = if minimize { -1.0 } else { 1.0 };
    let negated = minimize.then(|| memory::collect(mdp.rewards.iter().map(|reward| -reward)));
    let rewards = negated.as_deref().unwrap_or(&mdp.rewards);

    let mut problem = Problem::new(&mdp.rows, rewards, gamma);
    let process = policy.and_then(|policy| policy.process(problem));
    let mixture = policy.filter(|policy| !policy.is_deterministic());
    let mixture =
        mixture.map(|policy| Mixture { rows: &mdp.rows, rewards, weights: policy.weights() });
    if let Some(process) = &process {
        problem = Problem { mixture: mixture.as_ref(), ..process.problem(problem) };
        problem.slack = mixture.as_ref().map_or(0.0, |_| problem.noise(largest(rewards)));
    }

    // The engine maximises, and holds terminal states and the end at 0.
    let inward = |values: &[f64], limit: f64| -> Vec<f64> {
        let usable = |state: usize| !mdp.rows.is_terminal(state) && values[state].abs() < limit;
        (0..=values.len()).map(|s| if usable(s) { sign * values[s] } else { 0.0 }).collect()
    };
    let outward = |mut values: Vec<f64>| {
        values.truncate(mdp.states().len());
        // Adding 0 turns −0 into 0.
        values.iter_mut().for_each(|value| *value = sign * *value + 0.0);
        values
    };
    let action = policy.is_none().then_some(|pair| action(mdp, pair));
    let actions =
        |pairs: Vec<u32>| action.map_or(vec![], |of| memory::collect(pairs.into_iter().map(of)));
    options.initial_policy.iter().try_for_each(|policy| policy.check_fits(mdp))?;
    let guess = Guess {
        values: options.initial_values.as_ref().map(|values| inward(values, 1e200)),
        policy: options.initial_policy.as_ref().map(|policy| policy.likeliest(mdp)),
        is_warm: options.initial_values.is_some() || options.initial_policy.is_some(),
    };
    let last = options.final_values.as_ref().map(|values| inward(values, f64::INFINITY));

    let mut run = Run::new(options);
    let aim = criteria::aim(problem, options.tol.unwrap_or(DEFAULT_TOL), &run);
    let sums = |found: Answer| (outward(found.values), actions(found.policy), None, found.bound);
    let (values, chosen, gain, bound) = match (criterion, options.horizon) {
        (_, Some(stages)) => {
            let found = horizon::solve(problem, stages, last.clone(), sign, action, &mut run)?;
            (found.values, found.actions, None, found.bound)
        }
        (Criterion::Average, _) => {
            let (gain, bias) = average::solve(problem, aim, &mut run)?;
            (outward(bias), actions(gain.policy), Some(outward(gain.values)), gain.bound)
        }
        (Criterion::Total, _) => {
            let (must_end, optimises) = (options.must_end, policy.is_none());
            let total = Total { states: mdp.states(), aim, must_end, optimises };
            sums(total.solve(problem, guess, &mut run)?)
        }
        _ => sums(certify::solve(problem, guess, aim, 0.0, &mut run)?),
    };
    let overflows =
        |value: &f64| value.is_nan() || value.is_infinite() && criterion != Criterion::Total;
    if values[..mdp.states().len()].iter().any(overflows) {
        return Err(Error::overflow());
    }

    let sweep = |(values, pairs)| Sweep { values: outward(values), policy: actions(pairs) };
    let method = match (criterion, run.method) {
        (Criterion::FiniteHorizon, _) => "backward-induction",
        (_, Method::Auto) => run.reached.name(),
        (_, method) => method.name(),
    };
    let exhausted = run.is_exhausted() && options.horizon.is_none();
    let mut solution = Solution {
        values,
        policy: chosen,
        gain,
        bound,
        criterion,
        gamma,
        horizon: options.horizon,
        minimize,
        method,
        sweeps: run.sweeps,
        notes: run.notes,
        history: run.history.into_iter().map(sweep).collect(),
        final_values: last.map(outward),
    };
    if criterion == Criterion::Total {
        solution.notes.extend(note_on_infinities(mdp, &solution.values));
    }
    judge(solution, options.tol, exhausted)
}

fn action(mdp: &Mdp, pair: u32) -> i64 {
    if pair == NONE { -1 } else { mdp.action(pair as usize) as i64 }
}

fn note_on_infinities(mdp: &Mdp, values: &[f64]) -> Option<String> {
    let first = values.iter().position(|value| value.is_infinite())?;
    let infinite = values.iter().filter(|value| value.is_infinite()).count();
    let acting = (0..values.len()).filter(|&state| !mdp.rows.is_terminal(state)).count();
    Some(if infinite == acting {
        "every value is infinite, as the process never ends; compare policies by the average \
         criterion (--criterion average) or with a discount"
            .into()
    } else {
        let first = mdp.states().get(first);
        format!("the process may never end from {infinite} of the states, such as '{first}'")
    })
}

/// Passes `solution` if its bound is what the user asked for, or the best that there is.
fn judge(mut solution: Solution, tol: Option<f64>, exhausted: bool) -> Result<Solution> {
    let Solution { bound, sweeps, method, .. } = solution;
    if bound <= tol.unwrap_or(DEFAULT_TOL) {
        return Ok(solution);
    }
    // Rounded up, so that the figure can be given as `tol`.
    let reached = format!("{:.1e}", bound * 1.06);
    let proven =
        solution.gain.as_ref().unwrap_or(&solution.values).iter().filter(|v| v.is_finite());
    let is_rounding =
        bound <= criteria::USEFUL * proven.fold(0.0, |size, value| value.abs().max(size));
    let message = match tol {
        _ if exhausted => format!(
            "{method} proved only a bound of {reached} in {sweeps} sweeps; raise max_sweeps, or \
             leave it and the method out"
        ),
        _ if !is_rounding && bound > DEFAULT_TOL && solution.horizon.is_none() => format!(
            "the best bound that could be proved is {reached}, as the process takes too long to \
             end or to settle for 64-bit numbers; use a horizon, or a discount further from 1"
        ),
        Some(tol) => format!(
            "a bound of {tol:e} is out of reach of 64-bit numbers for this model; the best that \
             can be proved is {reached}, so ask for that or leave tol out"
        ),
        None => {
            solution.notes.push(format!("rounding limits the bound to {reached} for this model"));
            return Ok(solution);
        }
    };
    Err(Error::Uncertified { message, best: Box::new(solution) })
}
