//! The two questions that a known model answers exactly: what is best, and what a policy is worth.

use std::borrow::Cow;

use crate::criteria::horizon::{BoundedStage, Period, StageTables};
use crate::criteria::terminal::Plain;
use crate::criteria::total::Total;
use crate::criteria::{Aim, Answer, Guess, average, certify};
use crate::engine::Bellman;
use crate::error::{Error, Result, refuse};
use crate::operator::{DEFAULT_TOL, largest, rounded_up};
use crate::questions::{self, limits};
use crate::task::Task;
use crate::{Criterion, Mdp, Method, Objective, Options, Policy, Solution, Sweep, logged, memory};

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
        Ok(worth) => worth.first_values().to_vec(),
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        // A poor guess is no reason to refuse; its likeliest actions will do.
        Err(_) => return answer(options),
    };
    let mut solution = answer(&Options { initial_values: Some(values.clone()), ..plain })?;
    if options.record && options.method == Method::PolicyIteration {
        let policy = actions(mdp, &mixed.likeliest(&mdp.rows));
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
    bellman: Bellman<'a>,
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
    let objective = options.resolve(mdp)?;
    let (criterion, gamma) = (objective.criterion(), objective.gamma());
    let minimize = options.minimize.unwrap_or(mdp.minimize);
    if options.reach.is_none() {
        mdp.check_terminal_values(minimize)?;
    }
    options.initial_policy.iter().try_for_each(|policy| policy.check_fits(mdp))?;
    let sign = if minimize { -1.0 } else { 1.0 };
    let rewards = signed_rewards(mdp, if options.reach.is_some() { 1.0 } else { sign });
    let (horizon, temperature) = (options.horizon, objective.temperature());
    let bellman = Bellman {
        temperature: temperature.unwrap_or(0.0),
        ..Bellman::new(&mdp.rows, &rewards, gamma)
    };
    let question = Question { mdp, policies, options, bellman, sign, accuracy };

    let mut solution =
        Solution { criterion, gamma, horizon, minimize, temperature, ..Solution::default() };
    let mut task = Task::new(options);
    let falls_short = match objective {
        Objective::FiniteHorizon { stages, last, .. } => question
            .by_stages((stages, last), at_stage, &mut solution, &mut task)
            .map(|()| false)?,
        _ => question.for_ever(objective, &mut solution, &mut task)?,
    };
    solution.bound = largest(if solution.gain.is_some() {
        &solution.gain_bounds
    } else {
        &solution.value_bounds
    });
    solution.method = match (criterion, task.method) {
        (Criterion::FiniteHorizon, _) => "backward-induction",
        _ if temperature.is_some() => Method::PolicyIteration.name(),
        (_, Method::Auto) => task.reached.name(),
        (_, method) => method.name(),
    };
    solution.sweeps = horizon.map_or(task.sweeps(), |stages| stages as u64);
    solution.notes = task.take_notes(|task| {
        let passes = task.work as f64 / mdp.outcome_count().max(1) as f64;
        format!("in all, the work of {passes:.0} passes over the transitions")
    });
    check_bound(mdp, solution, options.tol, falls_short, &task)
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

    fn aim(&self, bellman: Bellman, task: &Task) -> Aim<'_> {
        let start = self.mdp.given_start().unwrap_or(&[]);
        match (Aim::new(bellman, self.options.tol, start, task.method), self.accuracy) {
            (aim, Accuracy::Usual) => aim,
            (aim, Accuracy::Fine) => Aim { share: 1e-11, start, ..aim },
        }
    }

    fn by_stages(
        &self,
        (count, last): (usize, Option<&[f64]>),
        at_stage: Option<AtStage>,
        solution: &mut Solution,
        task: &mut Task,
    ) -> Result<()> {
        let (Self { mdp, policies, bellman, .. }, states) = (*self, self.mdp.states().len());
        let given = last.map(|it| self.inward(it, f64::INFINITY));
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

        let mut stages = StageTables::new(count, states, self.sign, policies.is_empty())?;
        let actions = &mdp.pair_actions[..];
        if let Some(at_stage) = at_stage {
            let mut stage = BoundedStage::new(last);
            for at in (0..count).rev() {
                let (model, policy) = at_stage(at)?;
                model.check_terminal_values(self.sign < 0.0)?;
                let (rewards, worths) = (signed_rewards(&model, self.sign), self.worths(&model));
                let bellman = Bellman { rows: &model.rows, rewards: &rewards, ..bellman };
                Policy::within(policy.as_ref(), bellman, |bellman| {
                    let period = Period { bellman, actions: &model.pair_actions, worths: &worths };
                    stages.step(at, &mut stage, period, task)
                })?;
            }
        } else if let [] | [_] = policies {
            Policy::within(policies.first(), bellman, |bellman| {
                stages.solve(
                    Period { bellman, actions, worths: &worths },
                    last,
                    self.aim(bellman, task),
                    task,
                )
            })?;
        } else {
            let mut stage = BoundedStage::new(last);
            for (at, policy) in policies.iter().enumerate().rev() {
                Policy::within(Some(policy), bellman, |bellman| {
                    stages.step(at, &mut stage, Period { bellman, actions, worths: &worths }, task)
                })?;
            }
        }

        (solution.values, solution.policy, solution.value_bounds) =
            (stages.values, stages.actions, stages.bounds);
        if !mdp.terminal_values().is_empty() {
            task.notes.extend(note_on_doom(mdp, |state| solution.values[state].is_infinite()));
        }
        Ok(())
    }

    /// Any criterion without a horizon. Returns whether the answer falls short of what was asked.
    fn for_ever(
        &self,
        objective: Objective,
        solution: &mut Solution,
        task: &mut Task,
    ) -> Result<bool> {
        let (Self { mdp, options, .. }, states) = (*self, self.mdp.states().len());
        let (mut bellman, mut policy) = (self.bellman, self.policies.first());
        let mut guess = Guess {
            values: options.initial_values.as_ref().map(|values| self.inward(values, 1e200)),
            policy: options.initial_policy.as_ref().map(|policy| policy.likeliest(&mdp.rows)),
            is_warm: options.initial_values.is_some() || options.initial_policy.is_some(),
        };
        let worths = if options.reach.is_some() { Vec::new() } else { self.worths(mdp) };
        let plain =
            (!worths.is_empty()).then(|| Plain::new(bellman, &worths, policy.map(Policy::weights)));
        let carried;
        if let Some(plain) = &plain {
            bellman = plain.model.bellman(bellman);
            carried =
                policy.map(|policy| Policy::new(bellman.rows, plain.weights(policy.weights())));
            policy = carried.as_ref();
            guess.policy = guess.policy.map(|policy| plain.model.to_own(&policy));
        }

        let (mut proved, mut bias) = Policy::within(policy, bellman, |bellman| {
            let aim = self.aim(bellman, task);
            match objective {
                Objective::Reach(reach) => {
                    Ok((reach.solve(bellman.rows, self.sign, aim, task)?, None))
                }
                Objective::Average => {
                    average::solve(bellman, aim, task).map(|(gain, bias)| (gain, Some(bias)))
                }
                Objective::Total { must_end } => {
                    let total =
                        Total { states: mdp.states(), aim, must_end, optimises: policy.is_none() };
                    Ok((total.solve(bellman, guess, task)?, None))
                }
                _ => Ok((certify::solve(bellman, guess, aim, &mut 0.0, task)?, None)),
            }
        })?;
        let is_total = solution.criterion == Criterion::Total;
        let overflows = |value: &f64| value.is_nan() || value.is_infinite() && !is_total;
        if bias.as_ref().unwrap_or(&proved).values.iter().any(overflows) {
            return Err(Error::overflow());
        }
        let is_doomed = |state: usize| plain.as_ref().is_some_and(|plain| plain.is_doomed[state]);
        if let Objective::Total { .. } = objective {
            task.notes.extend(note_on_infinities(mdp, |s| {
                proved.values[s].is_infinite() && !is_doomed(s)
            }));
        }
        if bias.as_ref().is_some_and(|bias| bias.falls_short) {
            task.notes.push(
                "the policy takes too long to settle for its bias (the values) to be worked out \
                 well; the bound on the gain holds"
                    .into(),
            );
        }
        if policy.is_some() {
            proved.policy.clear();
            task.history.iter_mut().for_each(|(_, policy)| policy.clear());
        }
        if let Some(plain) = &plain {
            task.notes.extend(note_on_doom(mdp, is_doomed));
            for Answer { values, policy, .. } in bias.iter_mut().chain([&mut proved]) {
                plain.restore(values, policy);
            }
            task.history.iter_mut().for_each(|(values, policy)| plain.restore(values, policy));
            let values = &mut bias.as_mut().unwrap_or(&mut proved).values;
            worths.iter().for_each(|&(state, worth)| values[state as usize] = worth);
        }

        let sweep = |(values, policy): (_, Vec<u32>)| Sweep {
            values: self.outward(values),
            policy: actions(mdp, &policy),
        };
        solution.history = std::mem::take(&mut task.history).into_iter().map(sweep).collect();
        let (bounds, Answer { values, policy, falls_short, .. }) = (proved.bounds(states), proved);
        solution.policy = actions(mdp, &policy);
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

/// The model's own numbers for the actions of `policy`.
fn actions(mdp: &Mdp, policy: &[u32]) -> Vec<i64> {
    let action = |state| mdp.rows.chosen(policy, state).map_or(-1, |pair| mdp.action(pair) as i64);
    memory::collect((0..policy.len()).map(action))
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
fn check_bound(
    mdp: &Mdp,
    mut solution: Solution,
    tol: Option<f64>,
    falls_short: bool,
    task: &Task,
) -> Result<Solution> {
    let Solution { bound, sweeps, method, .. } = solution;
    if tol.map_or(bound <= DEFAULT_TOL && !falls_short, |tol| bound <= tol) {
        return Ok(solution);
    }
    let reached = rounded_up(bound);
    let message = match tol {
        _ if task.is_exhausted() && solution.horizon.is_none() => format!(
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
            if task.is_too_large {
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
