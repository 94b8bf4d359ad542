//! The algorithms that drive the Bellman residual down. They all maximise, and prove nothing:
//! each criterion turns the final residual into its own bound.

mod acyclic;
mod anderson;
mod bellman;
mod ceilings;
mod correction;
mod derived;
mod exact;
mod focus;
mod krylov;
mod lanes;
pub mod linear;
mod modified;
mod pace;
mod patience;
mod reorder;
mod run;
mod shortlist;
mod textbook;
mod watch;
mod wavefront;
mod wide;

pub use bellman::{Iterate, NONE, Problem, ROUNDING, Residual, first_best, larger, largest};
pub use ceilings::Ceilings;
pub use derived::Derived;
pub use exact::{Baseline, Mixture};
pub use run::Run;
pub use wide::{Sum, WideValues};

use std::cell::LazyCell;

use crate::{Method, Result, graph};
use patience::Patience;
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
    match run.method {
        Method::ValueIteration | Method::InPlace => {
            return textbook::value_iteration(problem, iterate, target, run);
        }
        Method::PolicyIteration => {
            return textbook::policy_iteration(problem, iterate, target, run);
        }
        Method::Auto => {}
        _ => return choose(problem, iterate, target, run),
    }
    let proper = problem.may_not_end().then(|| iterate.policy.clone());
    if acyclic::settle(problem, iterate, run)? {
        run.reached = Method::InPlace;
        if let Some(residual) = check(problem, iterate, proper.as_deref(), target, run)? {
            return Ok(residual);
        }
    } else if let Some(proper) = proper {
        iterate.policy = proper;
    }
    choose(problem, iterate, target, run)
}

/// The residual, if the values are settled. Otherwise they become a warm start.
fn check(
    problem: Problem,
    iterate: &mut Iterate,
    proper: Option<&[u32]>,
    target: f64,
    run: &mut Run,
) -> Result<Option<Residual>> {
    let residual = problem.backup(iterate, run)?;
    if problem.is_settled(residual, target) {
        return Ok(Some(residual));
    }
    if let Some(proper) = proper {
        linear::Evaluator::new(problem, proper).mend(&mut iterate.policy)?;
    }
    iterate.is_warm = true;
    Ok(None)
}

/// Goes through modified policy iteration, the wavefront and Krylov policy iteration, as far as
/// the method, the model and their progress call for.
fn choose(problem: Problem, iterate: &mut Iterate, target: f64, run: &mut Run) -> Result<Residual> {
    let (rows, method, is_warm) = (problem.rows, run.method, iterate.is_warm);
    // Without a discount, unfinished sweeps favour a policy that takes very long to end, or never does.
    let proper = (problem.gamma == 1.0).then(|| iterate.policy.clone());
    let layers = LazyCell::new(|| if is_warm { None } else { wavefront::layers(problem, method) });
    let mut patience = Patience::new(problem);
    let tries_sweeps = method == Method::Auto && !patience.is_hopeless();
    if (tries_sweeps || method == Method::ModifiedPolicyIteration)
        && let Some(residual) = modified::policy_iteration(
            problem,
            iterate,
            target,
            &mut patience,
            || layers.is_some(),
            run,
        )?
    {
        return Ok(residual);
    }
    if let Some(proper) = &proper {
        iterate.policy.clone_from(proper);
    }
    if let Some(layers) = &*layers {
        run.reached = Method::Wavefront;
        wavefront::settle(problem, iterate, layers, target, run)?;
        if let Some(residual) = check(problem, iterate, proper.as_deref(), target, run)? {
            return Ok(residual);
        }
    }
    drop(layers);
    if method == Method::Auto
        && shortlist::pays(rows)
        && let Some(residual) = shortlist::policy_iteration(problem, iterate, target, run)?
    {
        return Ok(residual);
    }
    run.reached = Method::Krylov;
    let order = graph::is_scattered(rows).then(|| Order::new(graph::breadth_first_order(rows)));
    // A random graph has no better order, and the copy would double the memory.
    let helps = |order: &Order| !graph::is_scattered_by(rows, |state| order.places[state] as usize);
    let Some(order) = order.filter(helps) else {
        return krylov::policy_iteration(problem, iterate, target, run);
    };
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
