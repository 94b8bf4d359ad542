//! Where value spreads outwards from a goal, the states are settled a few layers at a time, and
//! nothing is spent ahead of the front or behind it. The result is a warm start, often a final one.

use super::reorder::Order;
use super::{Iterate, NONE, Problem, Run, largest};
use crate::graph::{self, Layers, Reverse};
use crate::model::Rows;
use crate::{LIMIT, Method, Result};

/// Fewer layers than this are crossed by a handful of ordinary sweeps.
const FEWEST_LAYERS: usize = 24;
/// The layers ahead of the front whose values are guessed, and that a step back may reach.
const HALO: usize = 2;
/// A state ahead of the front is guessed to lie this many steps from its neighbour nearer the goal.
/// Too low a value is mended at once, while too high a one lures the policy and lingers.
const DETOUR: i32 = 16;
/// The front leaves a layer behind after this many sweeps, settled or not.
const WIDEST_FRONT: usize = 150;

/// The layers around the goal if `method` asks for them or, under `auto`, if there are many and
/// few steps lead far away from the goal.
pub fn layers(problem: Problem, method: Method) -> Option<Layers> {
    let rows = problem.rows;
    let insist = method == Method::Wavefront;
    if !insist && (method != Method::Auto || rows.dense || graph::drift(rows).is_some()) {
        return None;
    }
    let goal = Some(goal(problem, insist)).filter(|goal| !goal.is_empty())?;
    if !insist && is_near_most(rows, &goal) {
        return None;
    }
    let layers = Reverse::new(rows).layers(goal.into_iter(), |_| true);
    let (mut steps, mut far_steps) = (0, 0);
    for state in graph::sample(rows.states()).take(64).filter(|&state| layers.reaches(state)) {
        for &next in rows.neighbours(state) {
            let far = layers.depth[next as usize] > layers.depth[state] + HALO as u32;
            steps += 1;
            far_steps += usize::from(far && layers.reaches(next as usize));
        }
    }
    (insist || layers.starts.len() > FEWEST_LAYERS && far_steps * 50 <= steps).then_some(layers)
}

/// The layers around the goal, wherever the steps lead, if there are more than `fewest`.
pub fn deep_layers(problem: Problem, fewest: usize) -> Option<Layers> {
    let goal = Some(goal(problem, false)).filter(|goal| !goal.is_empty() && !problem.rows.dense)?;
    let layers = Reverse::new(problem.rows).layers(goal.into_iter(), |_| true);
    (layers.starts.len() > fewest).then_some(layers)
}

/// Whether short searches from a few states mostly find the `goal`, which is sorted. The layers
/// are then likely to be few, and this is far cheaper than counting them.
fn is_near_most(rows: &Rows, goal: &[u32]) -> bool {
    let finds_goal = |start: usize| {
        let mut reached = vec![start as u32];
        for index in 0..rows.states() / 256 {
            let Some(&state) = reached.get(index) else { break };
            if goal.binary_search(&state).is_ok() {
                return true;
            }
            if reached.len() < rows.states() / 256 && state != rows.end() {
                reached.extend(rows.neighbours(state as usize));
            }
        }
        false
    };
    graph::sample(rows.states()).take(16).filter(|&start| finds_goal(start)).count() >= 8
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

/// Brings the values of `iterate` near their end, layer by layer.
pub fn settle(
    problem: Problem,
    iterate: &mut Iterate,
    layers: &Layers,
    target: f64,
    run: &mut Run,
) -> Result<()> {
    let Problem { rows, gamma, .. } = problem;
    // Rows of one length spare the processor a wrong guess at the end of each.
    let padded = rows.pair_count() * rows.longest;
    let is_even = padded * 2 <= problem.outcome_count() * 3 && padded < LIMIT;
    // Repeating each pair until it leaves its state keeps the values, and reaches them sooner.
    let repeats = |state: usize, pair| {
        let waits = |(next, chance)| if next == state { chance } else { 0.0 };
        1.0 / (1.0 - gamma * rows.entries(pair).map(waits).sum::<f64>()).max(1e-30)
    };
    let order = Order::new(layers.all_states());
    let (copy, rewards) = order.copy(problem, if is_even { rows.longest } else { 0 }, repeats, run);
    order.within(rows, &copy, iterate, |Iterate { values, policy, .. }| {
        advance(Problem::new(&copy, &rewards, gamma), values, policy, &layers.starts, target, run)
    })
}

/// Sweeps a window of layers that gains one at its head with each sweep, and loses those at its
/// tail that have settled. The states are numbered by layer, and `starts` tells where each begins.
#[inline(never)]
fn advance(
    problem: Problem,
    values: &mut [f64],
    policy: &mut [u32],
    starts: &[usize],
    target: f64,
    run: &mut Run,
) -> Result<()> {
    let (rows, layers) = (problem.rows, starts.len() - 1);
    let start = |layer: usize| starts[layer.min(layers)];
    let on_the_way: f64 = (0..DETOUR).map(|step| problem.gamma.powi(step)).sum();
    let on_arrival = problem.gamma.powi(DETOUR);
    let mut tail = 0;
    for head in 1..layers + WIDEST_FRONT {
        for state in start(head)..start(head + HALO) {
            let reward = problem.rewards[rows.pairs(state)].iter().copied().reduce(f64::max);
            if let Some((&nearest, reward)) = rows.neighbours(state).iter().min().zip(reward) {
                let nearer = values[nearest as usize];
                values[state] = nearer.min(on_the_way * reward + on_arrival * nearer);
            }
        }
        let window = start(tail)..start(head);
        let size = largest(&values[start(tail)..start(tail + 1)]);
        let negligible = target.max(problem.noise(size)) / 8.0;
        // Behind the head the policy seldom changes, so three sweeps in four only follow it there.
        let is_full = head % 4 == 1;
        let choosing = if is_full { 0 } else { start(head.saturating_sub(HALO)) };
        let mut first_moved = window.end;
        for state in window.clone() {
            let q;
            (policy[state], q) = match policy[state] {
                pair if state < choosing && pair != NONE => {
                    (pair, problem.q(pair as usize, values))
                }
                _ => problem.best(state, values),
            };
            if state < first_moved && (q - values[state]).abs() > negligible {
                first_moved = state;
            }
            values[state] = q;
        }
        run.progress.share = (head as f64 / layers as f64).min(1.0);
        run.worked(8 * window.len())?;
        if is_full && first_moved == start(layers) {
            break;
        } else if is_full {
            let moving_layer = starts.partition_point(|&start| start <= first_moved) - 1;
            tail = moving_layer.saturating_sub(HALO).max(head.saturating_sub(WIDEST_FRONT));
        }
    }
    Ok(())
}
