//! Puts the states in an order that suits in-place sweeps. Where value spreads outwards from a
//! goal, it then settles them a few layers at a time, and spends nothing ahead of the front.

use super::linear::Evaluator;
use super::{Derived, Iterate, NONE, Problem, Residual, Run, krylov, largest};
use crate::graph::{self, Layers, Reverse};
use crate::model::Rows;
use crate::{Method, Result, memory};

/// Fewer layers than this are crossed by a handful of ordinary sweeps.
const FEWEST_LAYERS: usize = 24;
/// The layers ahead of the front whose values are guessed, and that a step back may reach.
const HALO: usize = 2;
/// The front leaves a layer behind after this many sweeps, settled or not.
const WIDEST_FRONT: usize = 100;

/// Solves by Krylov policy iteration, on a reordered copy of the model where that pays.
pub fn reordered(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    run: &mut Run,
) -> Result<Residual> {
    let rows = problem.rows;
    let layers = match run.method {
        Method::Wavefront => Some(layers_from(rows, &goal(problem, true))),
        Method::Auto => layered_around_goal(problem),
        _ => None,
    };
    if run.reached != Method::Wavefront {
        run.reached = if layers.is_some() { Method::Wavefront } else { Method::Krylov };
    }
    let order = match &layers {
        Some(layers) => layers.all_states(),
        None if graph::is_scattered(rows) => graph::breadth_first_order(rows),
        None => {
            let evaluator = Evaluator::new(problem, &iterate.policy);
            return krylov::policy_iteration(problem, iterate, target, evaluator, run);
        }
    };

    let mut place = memory::zeros(order.len() + 1);
    order.iter().zip(0..).for_each(|(&state, new)| place[state as usize] = new);
    place[order.len()] = rows.end();
    let copy = Derived::of_states(problem, &order, &place, |_| true);
    let own_pair = |(new, &state): (usize, &u32)| match iterate.policy[state as usize] {
        NONE => NONE,
        pair => pair - rows.first_pair[state as usize] + copy.rows.first_pair[new],
    };
    let mut inner = Iterate::new(memory::collect(order.iter().enumerate().map(own_pair)));
    inner.values.iter_mut().zip(&order).for_each(|(v, &state)| *v = iterate.values[state as usize]);

    let problem = copy.problem(problem);
    let evaluator = Evaluator::new(problem, &inner.policy);
    let mut residual = None;
    if let Some(layers) = layers {
        advance_front(problem, &mut inner, &layers.starts, target, run)?;
        let left = problem.backup(&mut inner, None, run)?;
        residual = problem.is_settled(left, target).then_some(left);
    }
    let residual = match residual {
        Some(residual) => residual,
        None => krylov::policy_iteration(problem, &mut inner, target, evaluator, run)?,
    };
    for (new, &state) in order.iter().enumerate() {
        iterate.values[state as usize] = inner.values[new];
        iterate.next[state as usize] = inner.next[new];
        iterate.policy[state as usize] = copy.source_pair(inner.policy[new]);
    }
    Ok(residual)
}

/// The few states whose reward stands out or, failing that, those where episodes end.
fn goal(problem: Problem, insist: bool) -> Vec<u32> {
    let rows = problem.rows;
    let best_reward = |state| problem.rewards[rows.pairs(state)].iter().copied().reduce(f64::max);
    let rewards = (0..rows.states()).map(|state| best_reward(state).unwrap_or(0.0));
    let (top, sum) = rewards.clone().fold((f64::MIN, 0.0), |(top, sum), r| (top.max(r), sum + r));
    let threshold = top.midpoint(sum / rows.states() as f64);
    let few = if insist { rows.states() } else { rows.states() / 20 };
    let high = (0..).zip(rewards).filter(|&(_, reward)| reward > threshold).take(few + 1);
    let mut goal: Vec<u32> = high.map(|(state, _)| state).collect();
    if goal.is_empty() || goal.len() > few {
        goal = (0..rows.end()).filter(|&state| rows.is_terminal(state as usize)).collect();
        goal.extend(rows.ends.then_some(rows.end()));
    }
    goal
}

fn layers_from(rows: &Rows, goal: &[u32]) -> Layers {
    Reverse::new(rows).layers(goal.iter().copied(), |_| true)
}

/// The layers around the goal, if there are many and few steps lead far away from it.
fn layered_around_goal(problem: Problem) -> Option<Layers> {
    let rows = problem.rows;
    let goal = if rows.dense { Vec::new() } else { goal(problem, false) };
    let layers = (!goal.is_empty()).then(|| layers_from(rows, &goal))?;
    let (mut steps, mut far_steps) = (0, 0);
    for state in graph::sample(rows).filter(|&state| layers.reaches(state)) {
        for (next, _) in rows.pairs(state).flat_map(|pair| rows.entries(pair)) {
            let far = layers.depth[next] > layers.depth[state] + HALO as u32;
            steps += 1;
            far_steps += usize::from(far && layers.reaches(next));
        }
    }
    (layers.starts.len() > FEWEST_LAYERS && far_steps * 50 <= steps).then_some(layers)
}

/// Sweeps a window of layers that gains one at its head with each sweep, and loses those at its
/// tail that have settled. The states are numbered by layer, and `starts` tells where each begins.
fn advance_front(
    problem: Problem,
    iterate: &mut Iterate,
    starts: &[usize],
    target: f64,
    run: &mut Run,
) -> Result<()> {
    let Iterate { values, policy, .. } = iterate;
    let layers = starts.len() - 1;
    let start = |layer: usize| starts[layer.min(layers)];
    let mut tail = 0;
    for head in 1..layers + WIDEST_FRONT {
        // A state ahead of the front is about as good as its neighbour on the way to the goal.
        for state in start(head)..start(head + HALO) {
            let outcomes = problem.rows.pairs(state).flat_map(|pair| problem.rows.entries(pair));
            if let Some(nearest) = outcomes.map(|(next, _)| next).min() {
                values[state] = values[nearest];
            }
        }
        let window = start(tail)..start(head);
        let size = largest(&values[start(tail)..start(tail + 1)]);
        let negligible = (target / 8.0).max(problem.noise(size) / 8.0);
        let mut first_moved = window.end;
        for state in window.clone() {
            let (value, kept) = (values[state], policy[state]);
            if kept == NONE {
                continue;
            }
            let (best, q) = problem.best(state, values);
            values[state] = problem.settled(state, best as usize, value, q);
            policy[state] = best;
            if state < first_moved && (q - value).abs() > negligible {
                first_moved = state;
            }
        }
        run.progress.share = (head as f64 / layers as f64).min(1.0);
        run.worked(8 * window.len())?;
        if first_moved == start(layers) {
            break;
        }
        let moving_layer = starts.partition_point(|&start| start <= first_moved) - 1;
        tail = moving_layer.saturating_sub(1).max(head.saturating_sub(WIDEST_FRONT));
    }
    Ok(())
}
