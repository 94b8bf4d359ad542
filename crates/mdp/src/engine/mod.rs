//! The algorithms that drive the Bellman residual down. They all maximise, and prove nothing:
//! each criterion turns the final residual into its own bound.

mod bellman;
mod derived;
mod exact;
mod focus;
mod krylov;
pub mod linear;
mod modified;
mod process;
mod reorder;
mod run;
mod textbook;
mod wavefront;

pub use bellman::{Iterate, NONE, Problem, ROUNDING, Residual, largest};
pub use derived::Derived;
pub use exact::Mixture;
pub use process::Process;
pub use run::Run;

use crate::{Method, Result, graph};
use reorder::Order;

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
    run.aim_at(target);
    let method = run.method;
    match method {
        Method::ValueIteration | Method::InPlace => {
            return textbook::value_iteration(problem, iterate, target, run);
        }
        Method::PolicyIteration => {
            return textbook::policy_iteration(problem, iterate, target, run);
        }
        _ => {}
    }
    let proper = (problem.gamma == 1.0).then(|| iterate.policy.clone());
    // Where everything flows one way, sweeps in place are far ahead from the start.
    let tries_sweeps = method == Method::Auto && graph::drift(problem.rows).is_none();
    if (tries_sweeps || method == Method::ModifiedPolicyIteration)
        && let Some(residual) = modified::policy_iteration(problem, iterate, target, run)?
    {
        return Ok(residual);
    }
    if let Some(proper) = &proper {
        iterate.policy.clone_from(proper);
    }
    if !iterate.is_warm
        && let Some(layers) = wavefront::layers(problem, method)
    {
        run.reached = Method::Wavefront;
        wavefront::settle(problem, iterate, &layers, target, run)?;
        let residual = problem.backup(iterate, run)?;
        if problem.is_settled(residual, target) {
            return Ok(residual);
        }
        if let Some(proper) = &proper {
            linear::Evaluator::new(problem, proper).mend(&mut iterate.policy)?;
        }
        iterate.is_warm = true;
    }
    run.reached = Method::Krylov;
    if !graph::is_scattered(problem.rows) {
        return krylov::policy_iteration(problem, iterate, target, run);
    }
    let order = Order::new(graph::breadth_first_order(problem.rows));
    let (rows, rewards) = order.copy(problem, 0, |_, _| 1.0, run);
    order.within(problem.rows, &rows, iterate, |inner| {
        krylov::policy_iteration(
            Problem { rows: &rows, ..problem.with_rewards(&rewards) },
            inner,
            target,
            run,
        )
    })
}
