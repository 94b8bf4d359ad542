//! What will happen under a policy, or under one for each stage: its totals, the distribution over
//! the states at each step, and simulated episodes.

mod forward;
mod simulation;

use std::borrow::Cow;

pub(crate) use forward::{Forward, Jumps};
pub use simulation::{Simulation, Steps};

use crate::error::{Error, Result, refuse};
use crate::questions::{self, Figure};
use crate::solve::Accuracy;
use crate::task::Task;
use crate::{Chain, Clock, Criterion, Mdp, Options, Policy, Solution, check_memory};

/// A model under some policies, from its start.
pub struct Forecast<'a> {
    mdp: &'a Mdp,
    policies: &'a [Policy],
    answer: &'a Solution,
    options: &'a Options,
}

impl<'a> Forecast<'a> {
    /// `answer` is the evaluation of `policies`, or the solution whose [`Solution::policies`] they
    /// are; it gives the criterion. Of `options`, only the threads and the watch matter.
    pub fn new(
        mdp: &'a Mdp,
        policies: &'a [Policy],
        answer: &'a Solution,
        options: &'a Options,
    ) -> Result<Self> {
        policies.iter().try_for_each(|policy| policy.check_fits(mdp))?;
        answer.check_fits(mdp)?;
        if ![1, answer.stages()].contains(&policies.len()) {
            refuse!("there are {} policies for {} stages", policies.len(), answer.stages());
        }
        Ok(Self { mdp, policies, answer, options })
    }

    /// The expected total of each of the model's [measures](Mdp::measures) from the start or, under
    /// the average criterion, its long-run average. One that is undefined is NaN.
    pub fn totals(&self) -> Result<Vec<(&'a str, Figure)>> {
        let (answer, start) = (self.answer, self.mdp.start());
        // On the way to a goal, what counts is what is paid until the attempt ends.
        let mut model = Cow::Borrowed(self.mdp);
        if let Some(reach) = &answer.reach {
            let ends = reach.goal.iter().chain(&reach.avoid).map(|&state| (state as usize, None));
            model.to_mut().end_at(&Vec::from_iter(ends))?;
        }
        let carried = self.policies.iter().map(|it| Ok(it.carried(self.mdp, &model)?.into_owned()));
        let carried =
            answer.reach.is_some().then(|| carried.collect::<Result<Vec<_>>>()).transpose()?;
        let options = Options {
            gamma: Some(answer.gamma),
            criterion: Some(answer.criterion),
            horizon: answer.horizon,
            minimize: Some(if answer.reach.is_some() { model.minimize } else { answer.minimize }),
            final_values: answer.final_values.clone().filter(|_| answer.reach.is_none()),
            threads: self.options.threads,
            watch: self.options.watch.clone(),
            ..Options::default()
        };
        let total = |name: &'a str| {
            let (policies, options) = (
                carried.as_deref().unwrap_or(self.policies),
                options.reweighted(&model, false, &[(name, 1.0)]),
            );
            let figure = match questions::answer(&model, policies, &options, Accuracy::Usual) {
                Ok(found) => Figure::at_start(&found, &start),
                Err(Error::Uncertified { best, .. }) => Figure::at_start(&best, &start),
                Err(Error::Input(cause)) if cause.contains("undefined") => {
                    Figure { value: f64::NAN, bound: 0.0 }
                }
                Err(error) => return Err(error),
            };
            Ok((name, figure))
        };
        self.mdp.measures().into_iter().map(total).collect()
    }

    /// The distribution over the states at each of the steps 0 to `steps`, one row after another; in
    /// continuous time, at those times. The default is the horizon. An episode that has ended rests
    /// where it ended. Each entry is right to [`Forecast::trace_bound`].
    pub fn trace(&self, steps: Option<usize>) -> Result<Vec<f64>> {
        let (mdp, mut task) = (self.mdp, Task::new(self.options));
        let Some(steps) = self.steps(steps)? else { refuse!("give the number of steps to trace") };
        let entries = (steps as f64 + 1.0) * mdp.states().len() as f64;
        check_memory(8.0 * entries, || format!("a trace of {steps} steps"))?;
        let mut rows = mdp.start();
        if let Clock::Durations(_) = mdp.clock() {
            refuse!("a trace is not available for a model with durations; simulate it instead");
        } else if let Clock::Rates(_) = mdp.clock() {
            let model = self.model_at(0);
            let policy = self.policies[0].carried(mdp, &model)?;
            let mut jumps = Jumps::new(&model, &policy, &rows);
            for _ in 0..steps {
                rows.extend(jumps.after(1.0, &mut task)?);
            }
            return Ok(rows);
        }
        let mut forward = Forward::new(rows.clone());
        self.each_step(steps, |_, model, policy| {
            forward.step(model, policy, &mut task)?;
            rows.extend(forward.distribution());
            Ok(true)
        })?;
        Ok(rows)
    }

    /// How far an `entry` of a trace may be from the truth.
    pub fn trace_bound(entry: f64) -> f64 {
        1e-6 * entry + 1e-280
    }

    /// For each stage and state, the expected decisions there: those that go on for good, and those
    /// on the way to them. Only under the average criterion are there any of the second kind.
    pub(crate) fn decisions(&self) -> Result<[Vec<f64>; 2]> {
        let (mdp, start, policy) = (self.mdp, self.mdp.start(), &self.policies[0]);
        let counts = match self.answer.horizon {
            Some(stages) => {
                let (mut forward, mut counts) = (Forward::new(start), Vec::new());
                let mut task = Task::new(self.options);
                self.each_step(stages, |_, model, policy| {
                    counts.extend(&forward.going);
                    forward.step(model, policy, &mut task).map(|()| true)
                })?;
                counts
            }
            None if self.answer.criterion == Criterion::Average => {
                return Chain::new(mdp, policy, self.options)?.decisions(&start);
            }
            None => {
                let posed = self.answer.posed(mdp, 0)?;
                Chain::new(&posed.model, policy, self.options)?.occupancy(&start, posed.gamma)?
            }
        };
        let none = vec![0.0; counts.len()];
        Ok([counts, none])
    }

    /// The steps that were asked for, or else the horizon.
    fn steps(&self, asked: Option<usize>) -> Result<Option<usize>> {
        match (asked, self.answer.horizon) {
            (Some(steps), Some(stages)) if steps > stages => {
                refuse!("steps is {steps}, but the horizon ends after {stages}")
            }
            (asked, horizon) => Ok(asked.or(horizon)),
        }
    }

    /// The model at `stage`, in which an attempt to reach a goal ends once it is settled.
    fn model_at(&self, stage: usize) -> Cow<'a, Mdp> {
        let model = self.mdp.at_stage(stage);
        match &self.answer.reach {
            Some(reach) => Cow::Owned(reach.stopping(&model)),
            None => model,
        }
    }

    /// Calls `visit` with each step, its model and its policy, until that returns false.
    fn each_step(
        &self,
        steps: usize,
        mut visit: impl FnMut(usize, &Mdp, &Policy) -> Result<bool>,
    ) -> Result<()> {
        let (mut model, mut policy) = (self.model_at(0), None);
        for step in 0..steps {
            let is_staged = self.mdp.stages.is_some();
            if is_staged && step > 0 {
                model = self.model_at(step);
            }
            if is_staged || step < self.policies.len() {
                policy = Policy::of_stage(self.policies, self.mdp, &model, step)?;
            }
            if !visit(step, &model, policy.as_deref().expect("there is a policy"))? {
                break;
            }
        }
        Ok(())
    }
}
