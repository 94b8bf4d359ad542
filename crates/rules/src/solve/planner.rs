//! Choosing how to back up: by the structure, on the stored matrix, or by running the rules.

use valiter_mdp::{self as mdp, Error, Method, Objective, Options, Policy, Result, Solution, Task};

use super::{Backups, Call};
use crate::direct::Direct;
use crate::factored::Factored;
use crate::kernel::Kernel;
use crate::outcomes::Schedule;
use crate::stored::{self, SMALL, Size};

/// The sweeps that a solve is expected to take.
const SWEEPS: f64 = 50.0;
/// The cycles that the stored model's solvers are expected to spend on a transition.
const STORED_CYCLES: f64 = 150.0;
/// The most cycles that one sweep may take.
const MOST_CYCLES: f64 = 3e13;
/// Running so many outcomes takes no longer than analysing a stage.
const TINY: f64 = 1e4;
/// Analysis pays if each layer is smaller than the list of all outcomes by this factor.
const LEAST_SAVING: f64 = 16.0;

impl Call<'_> {
    /// What in the question only the solvers of stored models can do.
    pub(super) fn need_of_matrix(&self) -> Option<String> {
        let Options { method, record, initial_policy, horizon, .. } = self.options;
        Some(match self.objective {
            Objective::Total { .. } => "total reward without a horizon".into(),
            Objective::Average if self.program.terminated.is_some() => {
                "the average criterion, where episodes end,".into()
            }
            _ if horizon.is_some() => return None,
            _ if *record => "recording the sweeps".into(),
            _ if initial_policy.is_some() => "an initial policy, unlike initial values,".into(),
            _ if *method != Method::Auto => format!("the method {}", method.name()),
            _ => return None,
        })
    }

    pub(super) fn size(&self) -> Result<Size> {
        Size::of(&self.program, false)
    }

    /// Roughly the cycles that the stored model would take, if it fits and may be used.
    pub(super) fn stored_cost(&self) -> Option<f64> {
        let size = self
            .size()
            .ok()
            .filter(|size| self.backups == Backups::Auto && size.check().is_ok())?;
        Some(size.cost + STORED_CYCLES * size.transitions)
    }

    /// The kernel, or nothing if the model `may_be_stored` and had better be.
    pub(super) fn kernel(
        &self,
        may_be_stored: bool,
        task: &mut Task,
    ) -> Result<Option<Box<dyn Kernel>>> {
        let (program, schedule) = (&self.program, Schedule::new(&self.program));
        let (outcomes, is_staged) = (schedule.count(program), self.rules.uses_stage());
        let may_be_stored = may_be_stored && !is_staged;
        let moves_by_stage = program.destination().any(|id| program.depends[id].stage);
        let sweeps =
            if moves_by_stage { 1.0 } else { self.options.horizon.map_or(SWEEPS, |it| it as f64) };
        let factored = |limit: f64| Factored::new(program.clone(), sweeps, limit, task);
        let direct = |task: &mut Task| {
            task.explain(|| format!("each backup runs the rules for all {outcomes:.1e} outcomes"));
            Ok(Some(Box::new(Direct::new(program.clone())) as _))
        };
        match self.backups {
            Backups::Stored => return Ok(None),
            Backups::Direct => return direct(task),
            Backups::Factored => return Ok(Some(Box::new(factored(f64::INFINITY)?))),
            Backups::Auto if outcomes <= SMALL && may_be_stored => return Ok(None),
            Backups::Auto if outcomes <= TINY && moves_by_stage => return direct(task),
            Backups::Auto => {}
        }
        let has_rival = moves_by_stage || may_be_stored && mdp::check_size(0.0, outcomes).is_ok();
        let cause = match factored(if has_rival { outcomes / LEAST_SAVING } else { f64::INFINITY })
        {
            Ok(factored) if is_staged || factored.cost() <= schedule.cost(program) => {
                let share = factored.cost() / schedule.cost(program);
                task.explain(|| {
                    format!("backups by structure, at {share:.1e} of the cost of running the rules")
                });
                return Ok(Some(Box::new(factored)));
            }
            Ok(_) => "the rules have too little structure".into(),
            Err(Error::Input(cause)) => cause,
            Err(error) => return Err(error),
        };
        task.explain(|| format!("no backups by structure, as {cause}"));
        if may_be_stored && self.stored_cost().is_some() {
            return Ok(None);
        }
        if Size::sampled(program, false)?.cost > MOST_CYCLES {
            refuse!(
                "{cause}, and running all {outcomes:.1e} outcomes would take hours for each sweep; \
                 give the variables or the draws fewer values"
            );
        }
        direct(task)
    }

    /// The answer from the stored matrix, for which there is this `need`.
    pub(super) fn stored(&self, need: &str, task: &mut Task) -> Result<Solution> {
        task.explain(|| format!("the matrix is stored, as {need} calls for that"));
        let mdp = stored::expand(&self.program, false, false, task)?;
        if self.options.horizon.is_some() && !mdp.terminal_values().is_empty() {
            // No action is needed once time has run out, so a state that allows none is worth its
            // final value then. In the stored model it is terminal, and worth −∞ at any time.
            let call = Call::new(self.rules, self.policy, self.options, Backups::Factored)?;
            let factored = Factored::new(self.program.clone(), SWEEPS, f64::INFINITY, task);
            let kernel: Box<dyn Kernel> = match factored {
                Ok(factored) => Box::new(factored),
                Err(Error::Input(_)) => Box::new(Direct::new(self.program.clone())),
                Err(error) => return Err(error),
            };
            return call.by_stages(kernel, task);
        }
        on_matrix(&mdp, self.policy, self.options)
    }
}

/// Solves `mdp`, or evaluates `policy` in it.
pub(super) fn on_matrix(
    mdp: &mdp::Mdp,
    policy: Option<&[i64]>,
    options: &Options,
) -> Result<Solution> {
    match policy {
        Some(policy) => mdp::evaluate_stages(mdp, &Policy::from_stages(mdp, policy)?, options),
        None => mdp::solve(mdp, options),
    }
}
