//! The questions that come after "what is best?". Each transforms the model, or is a short loop
//! around the one solver.

pub mod limits;
pub mod payoff;
pub mod reach;
pub mod sensitivity;
mod simplex;
pub mod time;

use std::borrow::Cow;

use crate::error::{Error, Result, refuse};
use crate::solve::{self, Accuracy};
use crate::{Clock, Criterion, Mdp, Options, Policy, Solution};
use payoff::Payoff;
use reach::Reach;

/// A model that goes by steps and has one reward, and whose answer is that of the question.
pub struct Posed<'a> {
    pub model: Cow<'a, Mdp>,
    pub gamma: f64,
}

impl<'a> Posed<'a> {
    /// Under the average criterion the model keeps its times, as the gain is per unit of those.
    pub fn new(
        mdp: Cow<'a, Mdp>,
        (weights, reach): (&[(String, f64)], Option<&Reach>),
        (criterion, gamma): (Criterion, f64),
    ) -> Result<Self> {
        let model = match reach {
            Some(reach) => {
                let stopping = reach.stopping(&mdp);
                stopping.with_rewards(vec![0.0; stopping.pair_count()])
            }
            None if weights.is_empty() && mdp.clock() == Clock::Steps => {
                return Ok(Self { model: mdp, gamma });
            }
            None => {
                let mut model = Payoff::weighted(&mdp, weights)?.model(gamma)?;
                match (mdp.clock().times(), criterion) {
                    (Some(times), Criterion::Average) => {
                        model.extras.push((crate::Extra::Duration, times.to_vec()))
                    }
                    (Some(_), Criterion::Discounted) => {
                        let (model, gamma) = time::discounted(model, mdp.clock(), gamma)?;
                        return Ok(Self { model: Cow::Owned(model), gamma });
                    }
                    _ => {}
                }
                model
            }
        };
        Ok(Self { model: Cow::Owned(model), gamma })
    }
}

/// Solves `mdp` or, given `policies`, evaluates them, for any `options` but limits.
pub fn answer(
    mdp: &Mdp,
    policies: &[Policy],
    options: &Options,
    accuracy: Accuracy,
) -> Result<Solution> {
    let (criterion, gamma) = options.resolve(mdp).map(|it| (it.criterion(), it.gamma()))?;
    let (weights, reach) = (&options.weights[..], options.reach.as_ref());
    if weights.is_empty() && reach.is_none() && mdp.clock() == Clock::Steps && mdp.stages.is_none()
    {
        return solve::answer(mdp, policies, options, accuracy, None);
    }
    let horizon = options.horizon.or(mdp.horizon());
    let minimize = options.minimize.unwrap_or(mdp.minimize && reach.is_none());
    let found = match reach {
        // The graph settles much of this without a copy of the model.
        Some(reach) if policies.is_empty() && horizon.is_none() => {
            let options = Options { minimize: Some(minimize), gamma: Some(1.0), ..options.clone() };
            solve::answer(&reach.arriving(mdp), &[], &options, accuracy, None)
        }
        _ => {
            let inner = Options { horizon, minimize: Some(minimize), ..options.clone() };
            transformed(mdp, policies, inner, (criterion, gamma), accuracy)
        }
    };
    amended(found, |solution| {
        (solution.criterion, solution.gamma) = (criterion, gamma);
        (solution.weights, solution.reach) = (weights.to_vec(), reach.cloned());
        // Any action will do where the question is settled, and a policy needs one.
        let is_unset = |it: &(usize, &mut i64)| *it.1 < 0 && !mdp.has_gap(it.0);
        if reach.is_some() && horizon.is_some() {
            let states = (0..mdp.states().len()).cycle().zip(&mut solution.policy);
            for (state, action) in states.filter(is_unset) {
                *action = mdp.pairs(state).next().map_or(-1, |pair| mdp.action(pair) as i64);
            }
        }
    })
}

fn transformed(
    mdp: &Mdp,
    policies: &[Policy],
    mut options: Options,
    terms: (Criterion, f64),
    accuracy: Accuracy,
) -> Result<Solution> {
    let (weights, reach) = (std::mem::take(&mut options.weights), options.reach.take());
    let pose = |mdp| Posed::new(mdp, (&weights, reach.as_ref()), terms);
    let Posed { model, gamma } = pose(Cow::Borrowed(mdp))?;
    options.criterion = (terms.0 == Criterion::Average).then_some(terms.0);
    options.gamma = Some(gamma);
    options.initial_policy.take_if(|_| reach.is_some() || mdp.stages.is_some());
    if mdp.stages.is_some() {
        let at_stage = |stage| {
            let model = pose(mdp.at_stage(stage))?.model.into_owned();
            let policy = Policy::of_stage(policies, mdp, &model, stage)?.map(Cow::into_owned);
            Ok((model, policy))
        };
        return solve::answer(&model, policies, &options, accuracy, Some(&at_stage));
    }
    if model.clock() != Clock::Steps {
        let (model, policies, unit) = time::uniformised(&model, policies)?;
        return amended(solve::answer(&model, &policies, &options, accuracy, None), |solution| {
            solution.values.iter_mut().chain(&mut solution.value_bounds).for_each(|it| *it *= unit);
        });
    }
    if model.pair_count() == mdp.pair_count() {
        return solve::answer(&model, policies, &options, accuracy, None);
    }
    let carried = policies.iter().map(|policy| Ok(policy.carried(mdp, &model)?.into_owned()));
    solve::answer(&model, &carried.collect::<Result<Vec<_>>>()?, &options, accuracy, None)
}

/// Lets `amend` change the answer, also one that falls short.
pub fn amended(mut found: Result<Solution>, amend: impl FnOnce(&mut Solution)) -> Result<Solution> {
    match &mut found {
        Ok(solution) => amend(solution),
        Err(Error::Uncertified { best, .. }) => amend(best),
        Err(_) => {}
    }
    found
}

/// A figure, and how far it may be from the truth.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figure {
    /// The figure.
    pub value: f64,
    /// Its bound.
    pub bound: f64,
}

impl Figure {
    pub(crate) fn at_start(solution: &Solution, start: &[f64]) -> Self {
        Self { value: solution.start_value(start), bound: solution.start_bound(start) }
    }
}

impl Options {
    /// The same question for `weights` of the measures, added to this one's objective or else alone.
    pub(crate) fn reweighted(&self, mdp: &Mdp, adds: bool, weights: &[(&str, f64)]) -> Self {
        let (mut options, own) = (self.clone(), mdp.reward_name());
        if !adds {
            options.weights.clear();
            options.weights.extend((!mdp.lacks_reward).then(|| (own.into(), -1.0)));
        }
        options.weights.extend(weights.iter().map(|&(name, weight)| (name.into(), weight)));
        // Final values are of the reward's own measure.
        let own = weights.iter().filter(|it| !mdp.lacks_reward && it.0 == own);
        let factor = own.fold(f64::from(adds), |sum, it| sum + it.1);
        let finite = options.final_values.iter_mut().flatten().filter(|value| value.is_finite());
        finite.for_each(|value| *value *= factor);
        options
    }

    /// The same for evaluating a policy.
    pub(crate) fn evaluating(self) -> Self {
        Self { must_end: false, initial_policy: None, initial_values: None, ..self }
    }

    /// Refuses each combination of the model and the question that is not supported.
    pub(crate) fn check_question(&self, mdp: &Mdp, criterion: Criterion) -> Result<()> {
        if self.reach.is_none() && self.weights.is_empty() {
            mdp.check_has_reward()?;
        }
        for (kind, pairs) in [("weight", &self.weights), ("limit", &self.limits)] {
            for (name, number) in pairs {
                if !number.is_finite() {
                    refuse!("the {kind} of '{name}' is {number}; it must be a finite number");
                }
                mdp.measure(name)?;
            }
        }
        if let Some(temperature) = self.temperature.filter(|it| !(it.is_finite() && *it > 0.0)) {
            refuse!("temperature is {temperature}; it must be a positive number");
        }
        self.reach.iter().try_for_each(|reach| reach.check(mdp))?;
        self.horizon.map_or(Ok(()), |horizon| mdp.check_horizon(horizon))?;

        let reach = ("reach", self.reach.is_some());
        let limits = ("limits", !self.limits.is_empty());
        let temperature = ("a temperature", self.temperature.is_some());
        let record = ("record", self.record);
        let times = ("durations or rates", mdp.clock() != Clock::Steps);
        let average = ("the average criterion", criterion == Criterion::Average);
        let clashes = [
            (reach, limits),
            (reach, temperature),
            (reach, record),
            (reach, average),
            (reach, ("weights", !self.weights.is_empty())),
            (reach, ("a discount", self.gamma.is_some_and(|gamma| gamma < 1.0))),
            (reach, ("must_end", self.must_end)),
            (reach, ("final_values", self.final_values.is_some())),
            (limits, temperature),
            (limits, record),
            (temperature, record),
            (temperature, average),
            (temperature, ("total reward", criterion == Criterion::Total)),
            (temperature, ("a named method", self.method != crate::Method::Auto)),
            (times, ("a horizon or stages", criterion == Criterion::FiniteHorizon)),
        ];
        match clashes.into_iter().find(|(one, other)| one.1 && other.1) {
            Some((one, other)) => refuse!("{} cannot be combined with {}", one.0, other.0),
            None => Ok(()),
        }
    }
}
