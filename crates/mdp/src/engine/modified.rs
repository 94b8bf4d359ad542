//! The stored matrix as an [`Operator`]. It backs up with action elimination, and follows a policy
//! by sweeps in single precision, with Anderson steps once those are slow.

use super::Bellman;
use super::action_elimination::ActionElimination;
use super::correction::Correction;
use super::rate::Rate;
use crate::Result;
use crate::operator::{self, Iterate, NONE, Operator, Residual, largest};
use crate::task::Task;

/// The forcing term while the policy changes, and once it is stable.
const FORCING: [f64; 2] = [0.09, 0.003];
/// The most sweeps under one policy, and where there is nothing to choose: a backup then only wins
/// back the digits that sweeps lack.
const MOST_SWEEPS: [usize; 2] = [72, 300];
/// A residual below this share of the correction is lost in single precision, in rows of up to four
/// outcomes. The rounding of longer ones grows as the root of their length.
const PRECISION: f64 = 1e-6;
/// The sweeps between two Anderson steps.
const PERIOD: usize = 6;
/// With fewer sweeps than this to go, they would not pay.
const FEW_SWEEPS: f64 = 30.0;

pub struct StoredOperator<'a> {
    bellman: Bellman<'a>,
    pub elimination: Option<ActionElimination<'a>>,
    correction: Correction<'a>,
    has_choices: bool,
    extrapolates: bool,
    pub rate: Rate,
    /// Asked before and between the sweeps under a policy whether to give up.
    pub stops: Option<&'a mut dyn FnMut(&Rate) -> bool>,
}

impl<'a> StoredOperator<'a> {
    pub fn new(bellman: Bellman<'a>, eliminates_actions: bool) -> Self {
        Self {
            bellman,
            elimination: eliminates_actions.then(|| ActionElimination::new(bellman)),
            correction: Correction::new(bellman),
            has_choices: bellman.has_choices(),
            extrapolates: false,
            rate: Rate::default(),
            stops: None,
        }
    }

    /// Begins with the policy of `iterate`. Returns the last residual, unless it is stopped.
    pub fn modified_policy_iteration(
        &mut self,
        iterate: &mut Iterate,
        target: f64,
        task: &mut Task,
    ) -> Result<Option<Residual>> {
        let (bellman, Iterate { values, next, policy, .. }) = (self.bellman, &mut *iterate);
        if largest(values) > 0.0 {
            bellman.follow(0, policy, values, next);
        } else {
            let chosen = bellman.rows.chosen_pairs(policy);
            chosen.for_each(|(state, pair)| next[state] = bellman.rewards[pair]);
        }
        let first = Residual::between(&values[..policy.len()], &next[..policy.len()]);
        let first = first.merge(Residual::empty(bellman.rows.ends));
        operator::modified_policy_iteration(
            self,
            iterate,
            first,
            task,
            |this, _, residual, task| {
                let is_over = bellman.is_settled(residual, target) || task.is_exhausted();
                this.rate.target = target.max(bellman.noise(residual.size));
                (!is_over || this.rate.policies == 0).then_some(this.rate.target / 2.0)
            },
        )
    }
}

impl Operator for StoredOperator<'_> {
    fn gamma(&self) -> f64 {
        self.bellman.gamma
    }

    fn backup(&mut self, iterate: &mut Iterate, task: &mut Task) -> Result<Residual> {
        match &mut self.elimination {
            Some(elimination) => elimination.backup(iterate, task),
            None => self.bellman.backup(iterate, task),
        }
    }

    fn follow(
        &mut self,
        iterate: &mut Iterate,
        residual: Residual,
        goal: f64,
        task: &mut Task,
    ) -> Result<Option<f64>> {
        let Self { bellman, correction, rate, .. } = self;
        let is_relative = || !bellman.rows.ends && !iterate.policy.contains(&NONE);
        let is_relative = std::cell::LazyCell::new(is_relative);
        rate.begin_policy(residual.span());
        correction.begin(iterate, residual, task);
        // The sweeps under this policy since extrapolation began.
        let (mut since, mut is_stopped) = (0, self.stops.as_mut().is_some_and(|stops| stops(rate)));
        let most_sweeps = MOST_SWEEPS[usize::from(!self.has_choices)];
        let length = bellman.outcome_count() as f64 / bellman.rows.pair_count() as f64;
        let precision = PRECISION * (length / 4.0).sqrt().max(1.0);
        while rate.span() > goal && rate.sweeps() < most_sweeps && !is_stopped {
            if self.extrapolates && since % PERIOD == 0 {
                correction.extrapolate(since / PERIOD, *is_relative, task);
            }
            since += usize::from(self.extrapolates);
            let left = correction.sweep(task)?;
            rate.observe(left.span());
            if left.span() <= precision * left.size {
                break;
            }
            // An Anderson step widens the span for a few sweeps, so the rate shows only before one.
            if since <= PERIOD || since % PERIOD == 0 {
                is_stopped = self.stops.as_mut().is_some_and(|stops| stops(rate));
                self.extrapolates |= rate.sweeps_left() > FEW_SWEEPS;
            }
        }
        correction.add_to(&mut iterate.values, task);
        Ok((!is_stopped).then(|| rate.span()))
    }

    fn forcing(&self, is_stable: bool) -> f64 {
        if self.has_choices { FORCING[usize::from(is_stable)] } else { 0.0 }
    }

    fn rounding(&self, size: f64) -> f64 {
        self.bellman.relative_rounding() * size + self.bellman.slack
    }
}
