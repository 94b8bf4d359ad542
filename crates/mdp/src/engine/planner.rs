//! Which method runs when. `auto` goes through these, and stops at the first that converges:
//!
//! 1. One pass in topological order, if the model has no cycle but self-loops.
//! 2. Modified policy iteration, for as long as the sweeps that it foresees cost less than step 4.
//! 3. The wavefront, if there is a distant goal.
//! 4. Krylov policy iteration, with a remedy for each way in which it is known to be slow.
//!
//! Every choice follows from the model and from counts of work, never from a clock or the number of
//! threads, so no bit of an answer depends on the machine's load or cores.

use std::cell::LazyCell;
use std::ops::ControlFlow::{Break, Continue};

use super::krylov::Krylov;
use super::linear::Evaluator;
use super::rate::Rate;
use super::reorder::Order;
use super::safeguards::Oscillation;
use super::subproblem::Subproblem;
use super::{Bellman, StoredOperator, acyclic, textbook, wavefront};
use crate::graph::{self, Layers};
use crate::operator::{self, Iterate, Residual};
use crate::task::Task;
use crate::{Method, Result};

// The table of costs. The unit is one sweep under a policy, as step 2 makes them.

/// Step 4, and the same where there is only one policy to evaluate.
const KRYLOV: f64 = 800.0;
const ONE_EVALUATION: f64 = 150.0;
/// Step 4 where the states lie along a line, for each outcome of a state: a few Gauss-Seidel sweeps
/// do, but they read every outcome on one thread. In a small model they count as free.
const ALONG_A_LINE: f64 = 1.5;
/// Step 3. The search for a goal is made once more sweeps than this are foreseen.
const WAVEFRONT: f64 = 60.0;
/// The sweeps by which a policy is judged. Fewer would not show what extrapolation gains.
const TRIAL: usize = 30;
/// The same for step 2 as a whole, where sweeps are cheap beside step 4 as they use all threads and
/// stay in the caches. The first policies can mix far more slowly than the best.
const LONG_TRIAL: usize = 140;
/// The most by which extrapolation is expected to cut the sweeps. Outside a long trial, a policy
/// that would be too slow even so is given up after its first few.
const ANDERSON: f64 = 4.0;
/// The most policies that step 2 tries.
const MOST_POLICIES: usize = 40;
/// The natural logarithm of the factor by which a solve usually has to shrink the residual.
const REDUCTION: f64 = 15.0;
/// A model of this many outcomes is large: its sweeps keep the threads busy.
const LARGE: usize = 1 << 18;
/// The values of this many states fit in one core's cache.
const CACHED: usize = 1 << 18;
/// A goal is distant if it has more layers of states around it than this.
const FEWEST_LAYERS: usize = 24;
/// The rounds of step 4 that are left to find the broad shape of the policy, and those after which
/// the value of a goal may be what is slow to spread.
const EARLY_ROUNDS: usize = 4;
const MANY_ROUNDS: usize = 24;

/// Improves `iterate` until the span of its residual is at most `target`, rounding stops all
/// progress, or the sweeps run out. Its last step is a backup, whose residual it returns.
///
/// Without a discount, every policy that never ends must be worth −∞, and the policy of `iterate`
/// must end.
pub fn converge(
    bellman: Bellman,
    iterate: &mut Iterate,
    target: f64,
    task: &mut Task,
) -> Result<Residual> {
    let (states, gamma, method) = (bellman.rows.states(), bellman.gamma, task.method.name());
    task.explain(|| {
        format!("{method} on {states} states at gamma {gamma}, to a residual of {target:.1e}")
    });
    task.aim_at(target);
    // Without a discount, unfinished sweeps favour a policy that takes very long to end, or never does.
    let proper = (gamma == 1.0).then(|| iterate.policy.clone());
    let mut plan = Planner { bellman, iterate, target, proper, task };
    let found = match plan.task.method {
        Method::Auto => plan.auto()?,
        Method::ValueIteration => {
            let is_enough = |residual| bellman.is_settled(residual, target);
            let mut plain = StoredOperator::new(bellman, false);
            Some(operator::value_iteration(&mut plain, plan.iterate, plan.task, is_enough)?)
        }
        Method::InPlace => Some(textbook::gauss_seidel(bellman, plan.iterate, target, plan.task)?),
        Method::PolicyIteration => {
            Some(textbook::policy_iteration(bellman, plan.iterate, target, plan.task)?)
        }
        Method::ModifiedPolicyIteration => plan.modified(&mut |_| false)?,
        Method::Wavefront if !plan.iterate.is_warm => {
            let layers = wavefront::layers(bellman, &wavefront::goal(bellman, states));
            layers.map_or(Ok(None), |layers| plan.wavefront(&layers))?
        }
        Method::Wavefront | Method::Krylov => None,
    };
    found.map_or_else(|| plan.krylov_in_good_order(), Ok)
}

struct Planner<'a> {
    bellman: Bellman<'a>,
    iterate: &'a mut Iterate,
    target: f64,
    /// Without a discount, a policy that is sure to end.
    proper: Option<Vec<u32>>,
    task: &'a mut Task,
}

impl Planner<'_> {
    /// Steps 1 to 3. Each method returns its last residual, or nothing if it has not converged.
    fn auto(&mut self) -> Result<Option<Residual>> {
        let bellman = self.bellman;
        if acyclic::settle(bellman, self.iterate, self.task)? {
            self.task.explain(|| "one pass, as the model has no cycle".into());
            self.task.reached = Method::InPlace;
            if let found @ Some(_) = self.check()? {
                return Ok(found);
            }
        } else if bellman.may_not_end() {
            self.restore_policy();
        }

        let (is_warm, (cost, trial, is_line)) = (self.iterate.is_warm, costs(bellman));
        let layers = LazyCell::new(|| if is_warm { None } else { distant_goal(bellman) });
        // A line hardly mixes, which leaves only the discount to shrink the residual.
        if is_line && cost * (1.0 - bellman.gamma) < REDUCTION {
            self.task.explain(|| "no sweeps under a policy, as the states lie along a line".into());
        } else {
            let mut reason = None;
            let found = self.modified(&mut |rate| {
                let left = rate.sweeps_left();
                let more =
                    || if left.is_finite() { format!("{left:.0} more") } else { "no end".into() };
                let is_slow = rate.sweeps() >= TRIAL && rate.sweeps_left_at_pace_of(trial) > cost;
                let is_hopeless = trial == TRIAL && rate.sweeps() <= 6 && left > ANDERSON * cost;
                reason = if left > WAVEFRONT && layers.is_some() {
                    Some(format!("it foresees {}, and there is a distant goal", more()))
                } else if is_slow && left > cost || is_hopeless {
                    Some(format!("it foresees {}, where krylov costs about {cost:.0}", more()))
                } else {
                    (rate.policies > MOST_POLICIES).then(|| "the policy keeps changing".into())
                };
                reason.is_some()
            })?;
            let Some(reason) = reason else { return Ok(found) };
            self.task.explain(|| format!("that stops, as {reason}"));
            self.restore_policy();
        }
        layers.as_ref().map_or(Ok(None), |layers| self.wavefront(layers))
    }

    /// Step 2, until it converges or `stops`.
    fn modified(&mut self, stops: &mut dyn FnMut(&Rate) -> bool) -> Result<Option<Residual>> {
        let mut operator = StoredOperator::new(self.bellman, true);
        operator.stops = Some(stops);
        let found = operator.modified_policy_iteration(self.iterate, self.target, self.task)?;
        let Rate { policies, all_sweeps, .. } = operator.rate;
        self.task.explain(|| {
            format!("modified policy iteration: {all_sweeps} sweeps, up to policy {policies}")
        });
        Ok(found)
    }

    /// Step 3.
    fn wavefront(&mut self, layers: &Layers) -> Result<Option<Residual>> {
        self.task.explain(|| format!("wavefront over {} layers", layers.count()));
        self.task.reached = Method::Wavefront;
        wavefront::settle(self.bellman, self.iterate, layers, self.target, self.task)?;
        self.check()
    }

    /// Step 4, on a renumbered copy if that brings neighbours together. A random graph has no better
    /// order, and the copy would double the memory.
    fn krylov_in_good_order(self) -> Result<Residual> {
        let Self { bellman, iterate, target, task, .. } = self;
        let (rows, may_seek_goal) = (bellman.rows, task.method == Method::Auto);
        task.reached = Method::Krylov;
        let order = graph::is_scattered(rows).then(|| Order::new(graph::breadth_first_order(rows)));
        let helps = |it: &Order| !graph::is_scattered_by(rows, |state| it.places[state] as usize);
        let Some(order) = order.filter(helps) else {
            return krylov(bellman, iterate, target, may_seek_goal, task);
        };
        task.explain(|| "the states are renumbered, as neighbours lay far apart".into());
        let (rows, rewards) = order.copy(bellman, 0, |_, _| 1.0, task);
        let copy = Bellman { rows: &rows, ..bellman.with_rewards(&rewards) };
        order.within(iterate, |iterate| krylov(copy, iterate, target, may_seek_goal, task))
    }

    /// The residual, if the values have converged. Otherwise they become a warm start.
    fn check(&mut self) -> Result<Option<Residual>> {
        let residual = self.bellman.backup(self.iterate, self.task)?;
        if self.bellman.is_settled(residual, self.target) {
            return Ok(Some(residual));
        }
        if let Some(proper) = &mut self.proper {
            Evaluator::new(self.bellman, proper).make_proper(&mut self.iterate.policy)?;
            proper.clone_from(&self.iterate.policy);
        }
        self.iterate.is_warm = true;
        Ok(None)
    }

    fn restore_policy(&mut self) {
        self.proper.iter().for_each(|proper| self.iterate.policy.clone_from(proper));
    }
}

/// What step 4 costs, the sweeps by which step 2 is judged, and whether the states lie along a line.
fn costs(bellman: Bellman) -> (f64, usize, bool) {
    let (rows, outcomes) = (bellman.rows, bellman.outcome_count());
    let is_large = outcomes > LARGE;
    // How much likelier a step one way must be than a step back, for a drift to make a line. Giving
    // up the threads takes more, and more yet where the discount alone would soon end step 2.
    let is_short = KRYLOV * (1.0 - bellman.gamma) > REDUCTION;
    let odds = match (is_large, is_short) {
        (false, _) => 5.0,
        (true, false) => 10.0,
        (true, true) => 50.0,
    };
    if graph::is_line(rows, odds) {
        let cost = if is_large { ALONG_A_LINE * (outcomes / rows.states()) as f64 } else { 0.0 };
        (cost.min(KRYLOV), TRIAL, true)
    } else if bellman.has_choices() {
        let is_cheap = is_large && (rows.states() <= CACHED || !graph::is_scattered(rows));
        (KRYLOV, if is_cheap { LONG_TRIAL } else { TRIAL }, false)
    } else {
        (ONE_EVALUATION, TRIAL, false)
    }
}

/// The layers around a goal of a few states, if they are many, and under 2% of the steps lead far
/// away from it. Where the states drift one way, step 4 crosses them all in one sweep.
fn distant_goal(bellman: Bellman) -> Option<Layers> {
    let rows = bellman.rows;
    if rows.dense || graph::drift(rows).is_some() {
        return None;
    }
    let goal = wavefront::goal(bellman, rows.states() / 20);
    let layers = wavefront::layers(bellman, Some(&goal).filter(|it| !graph::is_near(rows, it))?)?;
    let is_distant = layers.count() >= FEWEST_LAYERS;
    (is_distant && wavefront::share_of_far_steps(rows, &layers) <= 0.02).then_some(layers)
}

/// Krylov policy iteration. After a slow round, the first of these remedies that applies is tried:
///
/// | Where | Remedy |
/// |---|---|
/// | The policy oscillates or has had many rounds, and there is a very distant goal | The wavefront, once |
/// | The policy oscillates | A restart from shorter horizons, once |
/// | The policy changes in only a third of the states | Those are solved as a model of their own |
fn krylov(
    bellman: Bellman,
    iterate: &mut Iterate,
    target: f64,
    mut may_seek_goal: bool,
    task: &mut Task,
) -> Result<Residual> {
    let (mut method, rows) = (Krylov::new(bellman, iterate, target), bellman.rows);
    let mut oscillation = (bellman.gamma > 0.998).then(Oscillation::default);
    loop {
        let changes = match method.until_slow(iterate, task)? {
            Continue(changes) => changes,
            Break(residual) => {
                task.explain(|| {
                    format!("krylov on {} states ends in round {}", rows.states(), method.round)
                });
                return Ok(residual);
            }
        };
        let oscillates = oscillation.take_if(|it| it.goes_on_to(&iterate.policy)).is_some();
        let is_due = oscillates || method.round >= MANY_ROUNDS;
        if is_due
            && std::mem::take(&mut may_seek_goal)
            && !rows.dense
            && let goal = wavefront::goal(bellman, rows.states() / 20)
            && let Some(layers) = wavefront::layers(bellman, &goal)
            && layers.count() >= 16 * MANY_ROUNDS
        {
            task.explain(|| format!("wavefront over {} layers, as krylov is slow", layers.count()));
            wavefront::settle(bellman, iterate, &layers, target, task)?;
            method.restart();
        } else if oscillates {
            task.explain(|| "a restart from shorter horizons, as the policy oscillates".into());
            iterate.policy = by_continuation(bellman, task)?;
            method.restart();
        } else if method.round > EARLY_ROUNDS
            && method.is_progressing()
            && let Some(states) = changes.region(rows.states())
        {
            task.explain(|| format!("{} states alone, as only their policy changes", states.len()));
            method.evaluator.make_proper(&mut iterate.policy)?;
            let (mut part, target) =
                (Subproblem::new(bellman, iterate, states), target.max(changes.most() * 1e-4));
            let inside = Bellman { slack: 0.0, mixture: None, ..part.model.bellman(bellman) };
            task.aside(|task| krylov(inside, &mut part.iterate, target, true, task))?;
            part.write_to(iterate);
        }
    }
}

/// The best policy for a shorter horizon, found by lengthening a short one tenfold at a time.
fn by_continuation(bellman: Bellman, task: &mut Task) -> Result<Vec<u32>> {
    let mut iterate = Iterate::new(bellman.best_rewarded());
    let rewards = bellman.chosen_rewards(&iterate.policy);
    let target = 1e-7 * rewards.fold(0.0, |most, reward| reward.abs().max(most));
    for leak in [1e-2, 1e-3, 1e-4].into_iter().filter(|leak| *leak > 2.0 * (1.0 - bellman.gamma)) {
        krylov(Bellman { gamma: 1.0 - leak, ..bellman }, &mut iterate, target, false, task)?;
        iterate.is_warm = true;
    }
    Ok(iterate.policy)
}
