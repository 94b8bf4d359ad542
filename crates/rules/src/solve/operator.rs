//! Rules as an [`Operator`]: any [`Kernel`], with what the solvers need around it.

use valiter_mdp::operator::vectors::{self, PART, magnitude, serial_range, update};
use valiter_mdp::operator::{Iterate, Operator, Residual};
use valiter_mdp::{Result, Task};

use super::evaluation::{PartialEvaluation, PolicyChain};
use super::policy::to_actions;
use crate::Rules;
use crate::kernel::{Backup, Kernel};

/// The forcing term is this times the cost of a sweep under a policy, as a share of a backup's ...
const FORCING: f64 = 1.5;
/// ... and times this, once the policy is stable.
const STABLE: f64 = 0.25;

pub struct RuleOperator<'a> {
    pub rules: &'a Rules,
    pub kernel: Box<dyn Kernel>,
    /// 1 for the average criterion.
    pub gamma: f64,
    /// The policy to evaluate, if any: a row for each stage, or one for all.
    pub given: Option<&'a [i64]>,
    /// Whether a change that all states share counts for nothing, as no episode ends.
    pub is_relative: bool,
    /// Whether the last backup met a value of −∞. Its residual leaves those out.
    pub has_infinities: bool,
    /// The states that are worth −∞, and one that is not.
    pub doomed: (Vec<u32>, usize),
    pub evaluation: PartialEvaluation,
}

impl<'a> RuleOperator<'a> {
    pub fn new(
        rules: &'a Rules,
        kernel: Box<dyn Kernel>,
        gamma: f64,
        given: Option<&'a [i64]>,
    ) -> Self {
        let is_relative = rules.definition().terminated.is_none();
        let (has_infinities, doomed, evaluation) = Default::default();
        Self { rules, kernel, gamma, given, is_relative, has_infinities, doomed, evaluation }
    }

    /// Values of 0. Rules keep no entry for the end.
    pub fn start(&self) -> Result<Iterate> {
        let [values, next] = vectors::zeros(self.rules.states().len())?;
        Ok(Iterate { policy: valiter_memory::zeros(values.len()), values, next, is_warm: false })
    }

    pub fn chain<'b>(
        &'b mut self,
        policy: &'b [u32],
        task: &'b Task,
    ) -> (PolicyChain<'b>, &'b mut PartialEvaluation) {
        let Self { kernel, gamma, is_relative, doomed, evaluation, .. } = self;
        let (kernel, gamma, is_relative) = (&mut **kernel, *gamma, *is_relative);
        (PolicyChain { kernel, policy, gamma, is_relative, doomed, task }, evaluation)
    }

    /// Rounding grows with the size of the values, so a level that does not matter is taken off.
    pub fn remove_level(&self, values: &mut [f64], task: &Task) {
        if self.is_relative {
            let (low, high) = vectors::range(task, values);
            let level = if low > 0.0 { low } else { high.min(0.0) };
            if level.is_finite() && level.abs() > high - low {
                update(task, values, [], |value, []| value - level);
            }
        }
    }
}

/// Turns the backup in `next` into the residual, which is 0 for a state that is worth −∞.
pub fn subtract(values: &[f64], next: &mut [f64], task: &Task) {
    let rest = |next, [value]: [f64; 1]| if value.is_finite() { next - value } else { 0.0 };
    update(task, next, [values], rest);
}

impl Operator for RuleOperator<'_> {
    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn backup(&mut self, iterate: &mut Iterate, task: &mut Task) -> Result<Residual> {
        let Iterate { values, next, policy, .. } = iterate;
        let (gamma, is_given) = (self.gamma.max(f64::MIN_POSITIVE), self.given.is_some());
        task.count_sweep();
        self.kernel.backup(Backup { gamma, values, is_given }, next, policy, task)?;
        let parts = task.pool.map(values.chunks(PART).zip(next.chunks(PART)), |(values, next)| {
            let mut found = Residual::between(values, next);
            let has_infinities = found.size.is_infinite();
            if has_infinities {
                let size = magnitude(serial_range(values)).max(magnitude(serial_range(next)));
                found = Residual { size, ..Residual::empty(false) };
                let finite = values.iter().zip(next).filter(|(old, new)| (*new - *old).is_finite());
                finite.for_each(|(&old, &new)| found.add(old, new));
            }
            (found, has_infinities)
        });
        self.has_infinities = parts.iter().any(|part| part.1);
        Ok(parts.iter().fold(Residual::empty(!self.is_relative), |all, part| all.merge(part.0)))
    }

    fn follow(
        &mut self,
        iterate: &mut Iterate,
        _: Residual,
        goal: f64,
        task: &mut Task,
    ) -> Result<Option<f64>> {
        let Iterate { values, next, policy, .. } = iterate;
        subtract(values, next, task);
        let (mut chain, evaluation) = self.chain(policy, task);
        let reached = evaluation.improve(&mut chain, values, next, goal)?;
        self.remove_level(values, task);
        Ok(Some(reached))
    }

    fn forcing(&self, is_stable: bool) -> f64 {
        let share = (self.kernel.follow_cost() / self.kernel.cost()).max(0.02);
        FORCING * share * if is_stable || self.given.is_some() { STABLE } else { 1.0 }
    }

    fn rounding(&self, size: f64) -> f64 {
        self.kernel.rounding().noise(size)
    }

    fn set_stage(&mut self, stage: usize, policy: &mut Vec<u32>, task: &Task) -> Result<()> {
        if let (Some(given), states) = (self.given, policy.len()) {
            *policy = to_actions(self.rules, &given[stage * states % given.len()..][..states])?;
        }
        self.kernel.set_stage(stage, task)
    }
}
