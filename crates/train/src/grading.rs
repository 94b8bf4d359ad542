//! Grading a learned policy against the exact answer, where the model is known.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use valiter_env::Space;
use valiter_learn::Settings;
use valiter_learn::settings::Criterion;
use valiter_mdp::{self as mdp, Mdp, Options, Policy, Simulator, Solution};

use super::evaluation::{Evaluation, Evaluator, Test};
use super::{Agent, Poll};
use crate::rules::{self, Rules};
use crate::{Error, Result};

/// What an agent does and expects in each state of a model.
#[derive(Clone, Debug)]
pub struct PolicyTable {
    /// What it does.
    pub policy: Policy,
    /// Its estimate of each state's value, if it has any.
    estimates: Option<Vec<f64>>,
    /// Whether those are of its own policy's values, and not of the optimal ones.
    predicts: bool,
}

impl PolicyTable {
    /// Asks `agent` about every state of `mdp`. With `deterministic` it takes its best action, as
    /// [`Agent::predict`] does. An agent that only predicts follows the policy that it was given.
    pub fn of(agent: &mut Agent, mdp: &Mdp, deterministic: bool) -> Result<Self> {
        check_fit(agent, mdp)?;
        let (sign, actions) = (sign(agent.spec().costs), agent.spec().actions.choices());
        let (mut mask, mut chances) = (vec![false; actions], vec![0.0; actions]);
        let (mut weights, mut estimates) = (vec![0.0; mdp.pair_count()], Some(Vec::new()));
        let (policy, mut own) = (agent.policy(), Vec::new());
        let predicts = policy.given().is_some();
        for state in 0..mdp.states().len() {
            let (observation, weights) = ([state as f32], &mut weights[mdp.pairs(state)]);
            if weights.is_empty() {
                estimates.iter_mut().for_each(|estimates| estimates.push(0.0));
                continue;
            }
            own.splice(.., mdp.pairs(state).map(|pair| mdp.action(pair) as u32));
            own.iter().for_each(|&action| mask[action as usize] = true);
            let legal = (own.len() < actions).then_some(&mask[..]);
            if let Some(given) = policy.given() {
                for (action, chance) in given.chances(state, Some(&own)) {
                    own.binary_search(&(action as u32)).iter().for_each(|&at| weights[at] = chance);
                }
            } else {
                let mut best = [f32::NAN];
                if deterministic || !policy.probabilities(&observation, legal, &mut chances) {
                    policy.act(&observation, legal, None, &mut best);
                }
                for (weight, &action) in weights.iter_mut().zip(&own) {
                    let picked = f64::from(action as f32 == best[0]);
                    *weight = if best[0].is_nan() { chances[action as usize] } else { picked };
                }
            }
            estimates = estimates.and_then(|mut estimates| {
                estimates.push(sign * policy.value(&observation, legal)?);
                Some(estimates)
            });
            own.iter().for_each(|&action| mask[action as usize] = false);
        }
        Ok(Self { policy: Policy::from_pairs(mdp, weights)?, estimates, predicts })
    }

    /// Its action in each state, −1 where that is terminal, unless it mixes actions.
    pub fn actions(&self, mdp: &Mdp) -> Option<Vec<i64>> {
        only_actions(&self.policy, mdp)
    }

    /// The root mean square error of the estimates, given the policy's `own` values and the `best`.
    ///
    /// It counts alike each state that can be reached from the start, is not terminal and has a
    /// finite value. It is NaN without estimates, under a horizon and under the average criterion.
    pub fn value_error(&self, mdp: &Mdp, own: &Solution, best: &Solution) -> f64 {
        self.error_over(&self.reachable(mdp), own, best)
    }

    fn error_over(&self, states: &[u32], own: &Solution, best: &Solution) -> f64 {
        let truth = if self.predicts { own } else { best };
        let stationary = truth.gain.is_none() && truth.horizon.is_none();
        let Some(estimates) = self.estimates.as_ref().filter(|_| stationary) else {
            return f64::NAN;
        };
        let states = states.iter().map(|&state| state as usize);
        let states = states.filter(|&state| truth.values[state].is_finite());
        let squares = states.clone().map(|state| (estimates[state] - truth.values[state]).powi(2));
        (squares.sum::<f64>() / states.count() as f64).sqrt()
    }

    /// The states in which the estimates matter: for prediction those that its policy can reach.
    fn reachable(&self, mdp: &Mdp) -> Vec<u32> {
        let mut seen: Vec<bool> = mdp.start().iter().map(|&chance| chance > 0.0).collect();
        let mut states: Vec<u32> = (0..).zip(&seen).filter(|&(_, &at)| at).map(|at| at.0).collect();
        let mut done = 0;
        while let Some(&state) = states.get(done) {
            let taken = |&pair: &usize| !self.predicts || self.policy.weights()[pair] > 0.0;
            for outcome in mdp.pairs(state as usize).filter(taken).flat_map(|at| mdp.outcomes(at)) {
                if !outcome.terminated && !std::mem::replace(&mut seen[outcome.next as usize], true)
                {
                    states.push(outcome.next);
                }
            }
            done += 1;
        }
        states.retain(|&state| !mdp.pairs(state as usize).is_empty());
        states
    }
}

pub(super) fn only_actions(policy: &Policy, mdp: &Mdp) -> Option<Vec<i64>> {
    let action = |state| match mdp.pairs(state).find(|&pair| policy.weights()[pair] > 0.0) {
        Some(pair) => (policy.weights()[pair] == 1.0).then(|| mdp.action(pair) as i64),
        None => Some(-1),
    };
    (0..mdp.states().len()).map(action).collect()
}

fn sign(costs: bool) -> f64 {
    if costs { -1.0 } else { 1.0 }
}

pub(super) fn check_fit(agent: &Agent, mdp: &Mdp) -> Result<()> {
    let (spec, states, actions) = (agent.spec(), mdp.states().len(), mdp.actions().len());
    match (&spec.observations, &spec.actions) {
        (&Space::Discrete { count: seen, .. }, &Space::Discrete { count: known, .. })
            if (seen, known) == (states, actions) =>
        {
            spec.check_labels(Simulator::label_checksum(mdp)).map_err(Error::Input)
        }
        (observations, choices) => Err(Error::Input(format!(
            "the agent learned on {}, and maps {observations} to {choices}; this model has \
             {states} states and {actions} actions",
            spec.name
        ))),
    }
}

/// How much less than the `best` a policy with its `own` values earns from the start. A difference
/// within the two bounds counts as 0.
pub fn regret(mdp: &Mdp, own: &Solution, best: &Solution) -> f64 {
    let start = mdp.start();
    let at_start = |it: &Solution| (it.start_value(&start), it.start_bound(&start));
    shortfall(at_start(own), at_start(best), best.minimize)
}

/// A value from the start, and its bound.
type StartValue = (f64, f64);

fn shortfall((own, own_bound): StartValue, (best, bound): StartValue, minimize: bool) -> f64 {
    let is_optimal = own == best || (best - own).abs() <= own_bound + bound;
    if is_optimal { 0.0 } else { sign(minimize) * (best - own) }
}

/// The figures of an exact evaluation. Rules have only the first two.
const FIGURES: [&str; 3] = ["exact_value", "regret", "value_error"];

fn scored(figures: &[f64], minimize: bool) -> Evaluation {
    // An undefined value ranks last.
    let score = (sign(minimize) * figures[0]).max(f64::NEG_INFINITY);
    let figures = FIGURES.into_iter().zip(figures.iter().copied()).collect();
    Evaluation { score, figures, ..Evaluation::default() }
}

/// Evaluates by the exact value of a policy. All that it keeps is work that it would only repeat.
pub(super) struct Grader {
    mdp: Arc<Mdp>,
    options: Options,
    deterministic: bool,
    /// The optimal values, and the states that count; the inner `None` is for undefined values.
    best: Option<(Option<Solution>, Vec<u32>)>,
    /// The last policy, with its values.
    last: Option<(Policy, Option<Solution>)>,
}

impl Grader {
    pub fn new(mdp: Arc<Mdp>, settings: &Settings) -> Self {
        let options = exact_options(settings);
        Self { mdp, options, deterministic: settings.eval_deterministic, best: None, last: None }
    }
}

/// The question whose answer a learner with these `settings` is after.
pub(super) fn exact_options(settings: &Settings) -> Options {
    let average = settings.criterion == Criterion::Average;
    Options {
        gamma: (!average).then_some(settings.gamma),
        criterion: average.then_some(mdp::Criterion::Average),
        threads: (settings.threads > 0).then_some(settings.threads),
        // A learner meets a counted model as it is.
        log: mdp::LogOptions { as_exact: true, ..Default::default() },
        ..Options::default()
    }
}

impl Evaluator for Grader {
    fn names(&self) -> Vec<&'static str> {
        FIGURES.into()
    }

    fn evaluate(&mut self, agent: &mut Agent, _: Test, poll: Poll<'_>) -> Result<Evaluation> {
        let (mdp, options) = (&*self.mdp, &self.options);
        let table = PolicyTable::of(agent, mdp, self.deterministic)?;
        if self.best.is_none() {
            let best = answer(mdp.outcome_count(), options, poll, |how| {
                best_effort(mdp::solve(mdp, how))
            })?;
            self.best = Some((best, table.reachable(mdp)));
        }
        if self.last.as_ref().is_none_or(|(policy, _)| *policy != table.policy) {
            let own = answer(mdp.outcome_count(), options, poll, |how| {
                best_effort(mdp::evaluate(mdp, &table.policy, how))
            })?;
            self.last = Some((table.policy.clone(), own));
        }
        let mut figures = [f64::NAN; 3];
        if let (Some((best, states)), Some((_, Some(own)))) = (&self.best, &self.last) {
            figures[0] = own.start_value(&mdp.start());
            if let Some(best) = best {
                figures[1] = regret(mdp, own, best);
            }
            if let Some(truth) = best.as_ref().or(table.predicts.then_some(own)) {
                figures[2] = table.error_over(states, own, truth);
            }
        }
        Ok(scored(&figures, mdp.minimize))
    }
}

/// A [`Grader`] for rules, which needs no matrix.
pub(super) struct RulesGrader {
    rules: Rules,
    options: Options,
    best: Option<StartValue>,
    /// The last policy's actions, with its value.
    last: Option<(Vec<i64>, StartValue)>,
}

impl RulesGrader {
    pub fn new(rules: &Rules, settings: &Settings) -> Self {
        let horizon = (settings.horizon > 0).then_some(settings.horizon);
        let options = Options { horizon, ..exact_options(settings) };
        Self { rules: rules.clone(), options, best: None, last: None }
    }
}

impl Evaluator for RulesGrader {
    fn names(&self) -> Vec<&'static str> {
        FIGURES[..2].into()
    }

    fn evaluate(&mut self, agent: &mut Agent, _: Test, poll: Poll<'_>) -> Result<Evaluation> {
        const UNDEFINED: StartValue = (f64::NAN, 0.0);
        let Self { rules, options, best, last } = self;
        let value = |actions: Option<&[i64]>, how: &Options| {
            best_effort(rules::solve_relative(rules, actions, how)).map(|it| rules.start_value(&it))
        };
        if best.is_none() {
            *best = answer(usize::MAX, options, poll, |how| value(None, how))?.or(Some(UNDEFINED));
        }
        let (simulator, copies) = (agent.simulator(rules)?, agent.copies());
        let own = answer(usize::MAX, options, poll, |how| {
            let actions = rules::tabulate(&simulator, &copies, how)?;
            let known = last.take().filter(|it| it.0 == actions).map(|it| Ok(it.1));
            let own = known.unwrap_or_else(|| value(Some(&actions), how))?;
            Ok(last.insert((actions, own)).1)
        })?;
        let (own, minimize) = (own.unwrap_or(UNDEFINED), rules.definition().minimize);
        Ok(scored(&[own.0, shortfall(own, best.unwrap_or(UNDEFINED), minimize)], minimize))
    }
}

/// An answer that falls short of its tolerance still grades a policy.
fn best_effort(found: mdp::Result<Solution>) -> mdp::Result<Solution> {
    match found {
        Err(mdp::Error::Uncertified { best, .. }) => Ok(*best),
        other => other,
    }
}

/// What `work` gives, or `None` where the values are undefined, as with an endless mix of gains and
/// losses at γ = 1. On a large model it keeps polling meanwhile.
fn answer<T: Send>(
    outcomes: usize,
    options: &Options,
    poll: Poll<'_>,
    work: impl FnOnce(&Options) -> mdp::Result<T> + Send,
) -> Result<Option<T>> {
    const QUICK_OUTCOMES: usize = 20_000;
    let found = if outcomes <= QUICK_OUTCOMES {
        work(options)
    } else {
        let go_on = Arc::new(AtomicBool::new(true));
        let heard = go_on.clone();
        let watch = Arc::new(move |_| heard.load(Ordering::Relaxed));
        let options = &Options { watch: Some(watch), ..options.clone() };
        std::thread::scope(|scope| {
            let (sender, answers) = mpsc::channel();
            scope.spawn(move || sender.send(work(options)).is_ok());
            loop {
                match answers.recv_timeout(Duration::from_millis(50)) {
                    Ok(found) => return Ok(found),
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        poll().inspect_err(|_| go_on.store(false, Ordering::Relaxed))?;
                    }
                    Err(ended) => return Err(Error::Failed(ended.to_string())),
                }
            }
        })?
    };
    match found {
        Err(mdp::Error::Input(_)) => Ok(None),
        other => Ok(Some(other?)),
    }
}
