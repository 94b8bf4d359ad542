//! The algorithms that drive the Bellman residual down. They all maximise, and prove nothing:
//! each criterion turns the final residual into its own bound.

mod acyclic;
mod anderson;
mod bellman;
mod derived;
mod exact;
mod focus;
mod krylov;
mod lanes;
pub mod linear;
mod modified;
mod process;
mod reorder;
mod run;
mod shortlist;
mod textbook;
mod wavefront;

pub use bellman::{Iterate, NONE, Problem, ROUNDING, Residual, largest};
pub use derived::Derived;
pub use exact::Mixture;
pub use process::Process;
pub use run::Run;

use std::cell::LazyCell;

use crate::{Method, Result, graph};
use reorder::Order;

/// The sweeps under a policy that cost about as much as Krylov policy iteration on a large model.
const KRYLOV_COST: f64 = 800.0;
/// The natural logarithm of the factor by which a solve usually has to shrink the residual.
const DIGITS: f64 = 15.0;
/// A model with this many outcomes keeps all threads busy.
const LARGE: usize = 1 << 18;
/// The values of this many states fit in one core's cache.
const CACHED: usize = 1 << 17;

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
    let proper = (problem.gamma == 1.0).then(|| iterate.policy.clone());
    let layers = LazyCell::new(|| if is_warm { None } else { wavefront::layers(problem, method) });
    let has_choices = problem.has_choices();
    let has_many_actions = rows.pair_count() >= shortlist::MANY_ACTIONS * rows.states();
    let is_large = problem.outcome_count() > LARGE;
    // On a large model, going without the other threads takes stronger evidence.
    let is_line = graph::is_line(rows, if is_large { 10.0 } else { 5.0 });
    let patience = match (is_line, is_large) {
        // Along a line a few sweeps in place do, but they read every outcome, on one thread.
        (true, true) => (1.5 * (problem.outcome_count() / rows.states()) as f64).min(KRYLOV_COST),
        (true, false) => 0.0,
        (false, true) if has_choices => KRYLOV_COST,
        (false, true) => KRYLOV_COST / 6.0,
        (false, false) => KRYLOV_COST / 4.0,
    };
    // A line hardly mixes, which leaves only the discount to shrink the residual.
    let is_hopeless = is_line && patience * (1.0 - problem.gamma) < DIGITS;
    let tries_sweeps = method == Method::Auto && !is_hopeless;
    // Sweeps are cheap beside the other methods if they use all threads and stay in the caches.
    let is_cheap = is_large && !is_line && !has_many_actions && has_choices;
    let is_cheap = is_cheap && (rows.states() <= CACHED || !graph::is_scattered(rows));
    let patience = modified::Patience { sweeps: patience, policies: if is_cheap { 2 } else { 0 } };
    if (tries_sweeps || method == Method::ModifiedPolicyIteration)
        && let Some(residual) = modified::policy_iteration(
            problem,
            iterate,
            target,
            patience,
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
        && has_many_actions
        && let Some(residual) = shortlist::policy_iteration(problem, iterate, target, run)?
    {
        return Ok(residual);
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
