//! The two questions that a known model answers exactly: what is best, and what a policy is worth.

use std::borrow::Cow;

use crate::criteria::aim::DEFAULT_TOL;
use crate::criteria::horizon::{Period, Stage, Stages};
use crate::criteria::terminal::Plain;
use crate::criteria::total::Total;
use crate::criteria::{Aim, Answer, Guess, average, certify};
use crate::engine::{NONE, Problem, Run, largest};
use crate::error::{Error, Result, refuse};
use crate::questions::{self, limits};
use crate::{Criterion, Mdp, Method, Options, Policy, Solution, Sweep, logged, memory};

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
    if options.log.apply(mdp.is_observed())? {
        return logged::answer(mdp, &[], options);
    } else if !options.limits.is_empty() {
        return limits::solve(mdp, options);
    }
    let answer = |options: &Options| questions::answer(mdp, &[], options, Accuracy::Usual);
    // The engine's policies are deterministic, so any other enters by its values.
    let Some(mixed) = options.initial_policy.as_ref().filter(|policy| !policy.is_deterministic())
    else {
        return answer(options);
    };
    let plain = Options { initial_policy: None, ..options.clone() };
    let quietly = Options {
        must_end: false,
        record: false,
        tol: None,
        method: Method::Auto,
        ..plain.clone()
    };
    let values = match evaluate(mdp, mixed, &quietly) {
        Ok(worth) => worth.values_at(0).to_vec(),
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        // A poor guess is no reason to refuse; its likeliest actions will do.
        Err(_) => return answer(options),
    };
    let mut solution = answer(&Options { initial_values: Some(values.clone()), ..plain })?;
    if options.record && options.method == Method::PolicyIteration {
        let policy = mixed.likeliest(mdp).into_iter().map(|pair| action(mdp, pair)).collect();
        solution.history.insert(0, Sweep { values, policy });
    }
    Ok(solution)
}

/// The values of `policy` in `mdp`.
pub fn evaluate(mdp: &Mdp, policy: &Policy, options: &Options) -> Result<Solution> {
    evaluate_stages(mdp, std::slice::from_ref(policy), options)
}

/// The values of following one of `policies` at each stage of a horizon, stage 0 first.
/// A single policy serves all stages, or any other criterion.
pub fn evaluate_stages(mdp: &Mdp, policies: &[Policy], options: &Options) -> Result<Solution> {
    policies.iter().try_for_each(|policy| policy.check_fits(mdp))?;
    match policies.len() {
        0 => refuse!("no policy was given"),
        stages @ 2.. if options.horizon.or(mdp.horizon()) != Some(stages) => {
            refuse!("the policy has {stages} stages, so the horizon must be {stages}")
        }
        _ if options.must_end || options.initial_policy.is_some() => refuse!(
            "must_end and initial_policy apply to solving, not to evaluating a given policy"
        ),
        _ if options.temperature.is_some() || !options.limits.is_empty() => {
            refuse!("limits and a temperature apply to solving, not to evaluating a given policy")
        }
        _ if options.log.apply(mdp.is_observed())? => logged::answer(mdp, policies, options),
        _ => questions::answer(mdp, policies, options, Accuracy::Usual),
    }
}

/// How many digits to aim at.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Accuracy {
    /// As [`Options::tol`] says.
    Usual,
    /// Also eleven of the start value, for figures that are subtracted from each other.
    Fine,
}

/// The model at a stage, and the policy to evaluate in it.
type AtStage<'a> = &'a dyn Fn(usize) -> Result<(Mdp, Option<Policy>)>;

/// A question in the engine's terms, which always maximises.
#[derive(Clone, Copy)]
struct Question<'a> {
    mdp: &'a Mdp,
    /// None to solve, one to evaluate, or one for each stage.
    policies: &'a [Policy],
    options: &'a Options,
    problem: Problem<'a>,
    /// What turns the user's rewards into the engine's, and back.
    sign: f64,
    accuracy: Accuracy,
}

/// The answer for a model that goes by steps and has one reward. If that changes with the stages,
/// `at_stage` gives each one's.
pub(crate) fn answer(
    mdp: &Mdp,
    policies: &[Policy],
    options: &Options,
    accuracy: Accuracy,
    at_stage: Option<AtStage>,
) -> Result<Solution> {
    let (criterion, gamma) = options.resolve(mdp)?;
    let minimize = options.minimize.unwrap_or(mdp.minimize);
    if options.reach.is_none() {
        mdp.check_terminal_values(minimize)?;
    }
    options.initial_policy.iter().try_for_each(|policy| policy.check_fits(mdp))?;
    let sign = if minimize { -1.0 } else { 1.0 };
    let rewards = signed_rewards(mdp, if options.reach.is_some() { 1.0 } else { sign });
    let (horizon, temperature) = (options.horizon, options.temperature);
    let problem = Problem {
        temperature: temperature.unwrap_or(0.0),
        ..Problem::new(&mdp.rows, &rewards, gamma)
    };
    let question = Question { mdp, policies, options, problem, sign, accuracy };

    let mut solution =
        Solution { criterion, gamma, horizon, minimize, temperature, ..Solution::default() };
    let mut run = Run::new(options);
    let falls_short = match options.horizon {
        Some(stages) => {
            question.by_stages(stages, at_stage, &mut solution, &mut run).map(|()| false)?
        }
        None => question.for_ever(&mut solution, &mut run)?,
    };
    solution.bound = largest(if solution.gain.is_some() {
        &solution.gain_bounds
    } else {
        &solution.value_bounds
    });
    solution.method = match (criterion, run.method) {
        (Criterion::FiniteHorizon, _) => "backward-induction",
        _ if temperature.is_some() => Method::PolicyIteration.name(),
        (_, Method::Auto) => run.reached.name(),
        (_, method) => method.name(),
    };
    (solution.sweeps, solution.notes) = (run.sweeps, std::mem::take(&mut run.notes));
    judge(mdp, solution, options.tol, falls_short, &run)
}

fn signed_rewards(mdp: &Mdp, sign: f64) -> Cow<'_, [f64]> {
    match sign > 0.0 {
        true => Cow::Borrowed(&mdp.rewards),
        false => memory::collect(mdp.rewards.iter().map(|reward| -reward)).into(),
    }
}

impl Question<'_> {
    /// The user's `values` for the engine, which holds terminal states and the end at 0.
    fn inward(&self, values: &[f64], limit: f64) -> Vec<f64> {
        let usable = |s: usize| !self.mdp.rows.is_terminal(s) && values[s].abs() <= limit;
        (0..=values.len()).map(|s| if usable(s) { self.sign * values[s] } else { 0.0 }).collect()
    }

    fn outward(&self, mut values: Vec<f64>) -> Vec<f64> {
        values.truncate(self.mdp.states().len());
        // Adding 0 turns −0 into 0.
        values.iter_mut().for_each(|value| *value = self.sign * *value + 0.0);
        values
    }

    fn worths(&self, mdp: &Mdp) -> Vec<(u32, f64)> {
        mdp.terminal_values().iter().map(|&(state, worth)| (state, self.sign * worth)).collect()
    }

    fn aim(&self, problem: Problem, run: &Run) -> Aim<'_> {
        let start = self.mdp.given_start().unwrap_or(&[]);
        match (Aim::new(problem, self.options.tol, start, run.method), self.accuracy) {
            (aim, Accuracy::Usual) => aim,
            (aim, Accuracy::Fine) => Aim { share: 1e-11, start, ..aim },
        }
    }

    fn by_stages(
        &self,
        count: usize,
        at_stage: Option<AtStage>,
        solution: &mut Solution,
        run: &mut Run,
    ) -> Result<()> {
        let (Self { mdp, policies, problem, .. }, states) = (*self, self.mdp.states().len());
        let given = self.options.final_values.as_ref().map(|it| self.inward(it, f64::INFINITY));
        let mut last = given.unwrap_or_else(|| memory::zeros(states + 1));
        if let Some(state) = last.iter().position(|&value| value == f64::INFINITY) {
            refuse!(
                "the final value of state '{}' is an endless gain; a state to avoid at any price \
                 has a reward of -inf, or a cost of inf",
                mdp.states().get(state)
            );
        }
        let worths = self.worths(mdp);
        worths.iter().for_each(|&(state, worth)| last[state as usize] = worth);
        solution.final_values = (largest(&last) > 0.0).then(|| self.outward(last.clone()));

        let mut stages = Stages::new(count, states, self.sign, policies.is_empty())?;
        let actions = &mdp.pair_actions[..];
        if let Some(at_stage) = at_stage {
            let mut stage = Stage::new(last);
            for at in (0..count).rev() {
                let (model, policy) = at_stage(at)?;
                model.check_terminal_values(self.sign < 0.0)?;
                let (rewards, worths) = (signed_rewards(&model, self.sign), self.worths(&model));
                let problem = Problem { rows: &model.rows, rewards: &rewards, ..problem };
                Policy::within(policy.as_ref(), problem, |problem| {
                    let period = Period { problem, actions: &model.pair_actions, worths: &worths };
                    stages.step(at, &mut stage, period, run)
                })?;
            }
        } else if let [] | [_] = policies {
            Policy::within(policies.first(), problem, |problem| {
                stages.solve(
                    Period { problem, actions, worths: &worths },
                    last,
                    self.aim(problem, run),
                    run,
                )
            })?;
        } else {
            let mut stage = Stage::new(last);
            for (at, policy) in policies.iter().enumerate().rev() {
                Policy::within(Some(policy), problem, |problem| {
                    stages.step(at, &mut stage, Period { problem, actions, worths: &worths }, run)
                })?;
            }
        }
        run.sweeps = count as u64;
        (solution.values, solution.policy, solution.value_bounds) =
            (stages.values, stages.actions, stages.bounds);
        if !mdp.terminal_values().is_empty() {
            run.notes.extend(note_on_doom(mdp, |state| solution.values[state].is_infinite()));
        }
        Ok(())
    }

    /// Any criterion without a horizon. Returns whether the answer falls short of what was asked.
    fn for_ever(&self, solution: &mut Solution, run: &mut Run) -> Result<bool> {
        let (Self { mdp, options, .. }, states) = (*self, self.mdp.states().len());
        let (mut problem, mut policy) = (self.problem, self.policies.first());
        let mut guess = Guess {
            values: options.initial_values.as_ref().map(|values| self.inward(values, 1e200)),
            policy: options.initial_policy.as_ref().map(|policy| policy.likeliest(mdp)),
            is_warm: options.initial_values.is_some() || options.initial_policy.is_some(),
        };
        let worths = if options.reach.is_some() { Vec::new() } else { self.worths(mdp) };
        let plain =
            (!worths.is_empty()).then(|| Plain::new(problem, &worths, policy.map(Policy::weights)));
        let carried;
        if let Some(plain) = &plain {
            problem = plain.model.problem(problem);
            carried =
                policy.map(|policy| Policy::new(problem.rows, plain.weights(policy.weights())));
            policy = carried.as_ref();
            let chosen = guess.policy.iter_mut().flatten().enumerate();
            chosen.for_each(|(state, pair)| *pair = plain.model.own_pair(state, *pair));
        }

        let (mut proved, mut bias) = Policy::within(policy, problem, |problem| {
            let aim = self.aim(problem, run);
            let (must_end, optimises) = (options.must_end, policy.is_none());
            let total = Total { states: mdp.states(), aim, must_end, optimises };
            match solution.criterion {
                _ if let Some(reach) = &options.reach => {
                    Ok((reach.solve(problem.rows, self.sign, aim, run)?, None))
                }
                Criterion::Average => {
                    average::solve(problem, aim, run).map(|(gain, bias)| (gain, Some(bias)))
                }
                Criterion::Total => Ok((total.solve(problem, guess, run)?, None)),
                _ => Ok((certify::solve(problem, guess, aim, &mut 0.0, run)?, None)),
            }
        })?;
        let is_total = solution.criterion == Criterion::Total;
        let overflows = |value: &f64| value.is_nan() || value.is_infinite() && !is_total;
        if bias.as_ref().unwrap_or(&proved).values.iter().any(overflows) {
            return Err(Error::overflow());
        }
        let is_doomed = |state: usize| plain.as_ref().is_some_and(|plain| plain.is_doomed[state]);
        if is_total && options.reach.is_none() {
            run.notes.extend(note_on_infinities(mdp, |s| {
                proved.values[s].is_infinite() && !is_doomed(s)
            }));
        }
        if bias.as_ref().is_some_and(|bias| bias.falls_short) {
            run.notes.push(
                "the policy takes too long to settle for its bias (the values) to be worked out \
                 well; the bound on the gain holds"
                    .into(),
            );
        }
        if policy.is_some() {
            proved.policy.clear();
            run.history.iter_mut().for_each(|(_, pairs)| pairs.clear());
        }
        if let Some(plain) = &plain {
            run.notes.extend(note_on_doom(mdp, is_doomed));
            for Answer { values, policy, .. } in bias.iter_mut().chain([&mut proved]) {
                plain.restore(values, policy);
            }
            run.history.iter_mut().for_each(|(values, pairs)| plain.restore(values, pairs));
            let values = &mut bias.as_mut().unwrap_or(&mut proved).values;
            worths.iter().for_each(|&(state, worth)| values[state as usize] = worth);
        }

        let actions =
            |pairs: Vec<u32>| memory::collect(pairs.into_iter().map(|it| action(mdp, it)));
        let sweep =
            |(values, pairs)| Sweep { values: self.outward(values), policy: actions(pairs) };
        solution.history = std::mem::take(&mut run.history).into_iter().map(sweep).collect();
        let (bounds, Answer { values, policy, falls_short, .. }) = (proved.bounds(states), proved);
        solution.policy = actions(policy);
        (solution.value_bounds, solution.values) = match bias {
            None => (bounds, self.outward(values)),
            Some(bias) => {
                (solution.gain_bounds, solution.gain) = (bounds, Some(self.outward(values)));
                (bias.bounds(states), self.outward(bias.values))
            }
        };
        Ok(falls_short)
    }
}

fn action(mdp: &Mdp, pair: u32) -> i64 {
    if pair == NONE { -1 } else { mdp.action(pair as usize) as i64 }
}

/// How many of the states with actions are `counted`, the first of those, and whether all are.
fn count_acting(mdp: &Mdp, counted: impl Fn(usize) -> bool) -> Option<(usize, String, bool)> {
    let acting = (0..mdp.states().len()).filter(|&state| !mdp.rows.is_terminal(state));
    let first = mdp.states().get(acting.clone().find(|&state| counted(state))?);
    let count = acting.clone().filter(|&state| counted(state)).count();
    Some((count, first.into_owned(), count == acting.count()))
}

fn note_on_infinities(mdp: &Mdp, is_infinite: impl Fn(usize) -> bool) -> Option<String> {
    Some(match count_acting(mdp, is_infinite)? {
        (.., true) => {
            "every value is infinite, as the process never ends; compare policies by the \
                       average criterion (--criterion average) or with a discount"
                .into()
        }
        (count, first, _) => {
            format!("the process may never end from {count} of the states, such as '{first}'")
        }
    })
}

fn note_on_doom(mdp: &Mdp, is_doomed: impl Fn(usize) -> bool) -> Option<String> {
    let (count, first, _) = count_acting(mdp, is_doomed)?;
    Some(format!(
        "{count} of the states, such as '{first}', may lead to one in which every action is \
         forbidden, so their values are infinite"
    ))
}

/// Passes `solution` if its bound is what the user asked for, or the best that there is.
fn judge(
    mdp: &Mdp,
    mut solution: Solution,
    tol: Option<f64>,
    falls_short: bool,
    run: &Run,
) -> Result<Solution> {
    let Solution { bound, sweeps, method, .. } = solution;
    if tol.map_or(bound <= DEFAULT_TOL && !falls_short, |tol| bound <= tol) {
        return Ok(solution);
    }
    // Rounded up, so that the figure can be given as `tol`.
    let reached = format!("{:.1e}", bound * 1.06);
    let message = match tol {
        _ if run.is_exhausted() && solution.horizon.is_none() => format!(
            "{method} proved only a bound of {reached} in {sweeps} sweeps; raise max_sweeps, or \
             leave it and the method out"
        ),
        _ if falls_short => {
            let start = mdp.start();
            let (value, bound) = (solution.start_value(&start), solution.start_bound(&start));
            // Wider by more than printing seven digits can take away.
            let bound = bound + 1e-6 * (value.abs() + bound);
            let known = match bound.is_finite() {
                true => format!(
                    "the start value lies between {:.6e} and {:.6e}",
                    value - bound,
                    value + bound
                ),
                false => "no bound could be proved".into(),
            };
            let slow = "the process takes too long to end or to settle";
            let advice = "use a horizon, or a discount further from 1";
            if run.is_too_large {
                format!(
                    "{known}: {slow} for iteration, and the model is too large for \
                     elimination; {advice}"
                )
            } else if largest(&mdp.rewards) > 1e70 {
                format!(
                    "{known}: the rewards lie too far apart to be solved without a discount; to \
                     forbid an action, leave it out or give it a reward of -inf"
                )
            } else {
                format!("{known}: {slow} even for numbers of 127 digits; {advice}")
            }
        }
        Some(tol) => format!(
            "a bound of {tol:e} is out of reach of 64-bit numbers for this model; the best that \
             can be proved is {reached}, so ask for that or leave tol out"
        ),
        None => {
            solution
                .notes
                .push(format!("rounding limits the largest bound to {reached} for this model"));
            return Ok(solution);
        }
    };
    Err(Error::Uncertified { message, best: Box::new(solution) })
}
