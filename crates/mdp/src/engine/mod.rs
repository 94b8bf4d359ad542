//! The algorithms that drive the Bellman residual down. They all maximise, and prove nothing:
//! each criterion turns the final residual into its own bound.

mod bellman;
mod derived;
mod exact;
mod krylov;
pub mod linear;
mod modified;
mod run;
mod textbook;
mod wavefront;

pub use bellman::{Ceilings, Iterate, NONE, Problem, ROUNDING, Residual, largest};
pub use derived::Derived;
pub use exact::Mixture;
pub use run::Run;

use crate::{Method, Result};

/// Improves `iterate` until the span of its residual is at most `target`, rounding stops all
/// progress, or the sweeps run out. Its last step is a backup, whose residual it returns.
///
/// Without a discount, every policy that never ends must be worth −∞, and the policy of `iterate`
/// must end.
pub fn converge(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    run: &mut Run,
) -> Result<Residual> {
    let proper = (problem.gamma == 1.0).then(|| iterate.policy.clone());
    run.aim_at(target);
    match run.method {
        Method::ValueIteration => textbook::value_iteration(problem, iterate, target, false, run),
        Method::InPlace => textbook::value_iteration(problem, iterate, target, true, run),
        Method::PolicyIteration => textbook::policy_iteration(problem, iterate, target, run),
        Method::Krylov | Method::Wavefront => wavefront::reordered(problem, iterate, target, run),
        Method::Auto | Method::ModifiedPolicyIteration => {
            if let Some(residual) = modified::policy_iteration(problem, iterate, target, run)? {
                return Ok(residual);
            }
            if let Some(proper) = proper {
                iterate.policy = proper;
            }
            wavefront::reordered(problem, iterate, target, run)
        }
    }
}
