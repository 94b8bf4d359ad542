//! Where value spreads outwards from a goal, the states are settled a few layers at a time, and
//! nothing is spent ahead of the front or behind it. The result is a warm start, often a final one.

use super::Bellman;
use super::reorder::Order;
use crate::graph::{self, Layers, Reverse};
use crate::model::Rows;
use crate::operator::{Iterate, NONE, largest};
use crate::task::Task;
use crate::{LIMIT, Result};

/// The layers ahead of the front whose values are guessed, and that a step back may reach.
const HALO: usize = 2;
/// A state ahead of the front is guessed to lie this many steps from its neighbour nearer the goal.
/// Too low a value is corrected at once, while too high a one attracts the policy and decays slowly.
const DETOUR: i32 = 16;
/// The front leaves a layer behind after this many sweeps, settled or not.
const WIDEST_FRONT: usize = 150;

/// The layers around a `goal` that is not empty.
pub fn layers(bellman: Bellman, goal: &[u32]) -> Option<Layers> {
    (!goal.is_empty()).then(|| Reverse::new(bellman.rows).layers(goal.iter().copied(), |_| true))
}

/// The share of the steps that lead further from the goal than the front can see, in a sample.
pub fn share_of_far_steps(rows: &Rows, layers: &Layers) -> f64 {
    let (mut steps, mut far_steps) = (0, 0);
    for state in graph::sample(rows.states()).take(64).filter(|&state| layers.reaches(state)) {
        for &next in rows.neighbours(state) {
            let far = layers.depth[next as usize] > layers.depth[state] + HALO as u32;
            steps += 1;
            far_steps += usize::from(far && layers.reaches(next as usize));
        }
    }
    far_steps as f64 / f64::from(steps.max(1))
}

/// The states whose reward stands out, if they are so `few`; failing that, those where episodes end.
pub fn goal(bellman: Bellman, few: usize) -> Vec<u32> {
    let rows = bellman.rows;
    let best_reward = |state| bellman.rewards[rows.pairs(state)].iter().copied().reduce(f64::max);
    let rewards = (0..rows.states()).map(|state| best_reward(state).unwrap_or(0.0));
    let (top, sum) = rewards.clone().fold((f64::MIN, 0.0), |(top, sum), r| (top.max(r), sum + r));
    let threshold = top.midpoint(sum / rows.states() as f64);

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
    bellman: Bellman,
    iterate: &mut Iterate,
    layers: &Layers,
    target: f64,
    task: &mut Task,
) -> Result<()> {
    let Bellman { rows, gamma, .. } = bellman;
    // Rows of one length spare the processor a wrong guess at the end of each.
    let padded = rows.pair_count() * rows.longest;
    let is_even = padded * 2 <= bellman.outcome_count() * 3 && padded < LIMIT;
    // Repeating each pair until it leaves its state keeps the values, and reaches them sooner.
    let repeats = |state: usize, pair| {
        let waits = |(next, chance)| if next == state { chance } else { 0.0 };
        1.0 / (1.0 - gamma * rows.entries(pair).map(waits).sum::<f64>()).max(1e-30)
    };
    let order = Order::new(layers.all_states());
    let (copy, rewards) =
        order.copy(bellman, if is_even { rows.longest } else { 0 }, repeats, task);
    order.within(iterate, |Iterate { values, policy, .. }| {
        advance(Bellman::new(&copy, &rewards, gamma), values, policy, &layers.starts, target, task)
    })
}

/// Sweeps a window of layers that gains one at its head with each sweep, and loses those at its
/// tail that have settled. The states are numbered by layer, and `starts` tells where each begins.
#[inline(never)]
fn advance(
    bellman: Bellman,
    values: &mut [f64],
    policy: &mut [u32],
    starts: &[usize],
    target: f64,
    task: &mut Task,
) -> Result<()> {
    let (rows, layers) = (bellman.rows, starts.len() - 1);
    let start = |layer: usize| starts[layer.min(layers)];
    let on_the_way: f64 = (0..DETOUR).map(|step| bellman.gamma.powi(step)).sum();
    let on_arrival = bellman.gamma.powi(DETOUR);
    let mut tail = 0;
    for head in 1..layers + WIDEST_FRONT {
        for state in start(head)..start(head + HALO) {
            let reward = bellman.rewards[rows.pairs(state)].iter().copied().reduce(f64::max);
            if let Some((&nearest, reward)) = rows.neighbours(state).iter().min().zip(reward) {
                let nearer = values[nearest as usize];
                values[state] = nearer.min(on_the_way * reward + on_arrival * nearer);
            }
        }
        let window = start(tail)..start(head);
        let size = largest(&values[start(tail)..start(tail + 1)]);
        let negligible = target.max(bellman.noise(size)) / 8.0;
        // Behind the head the policy seldom changes, so three sweeps in four only follow it there.
        let is_full = head % 4 == 1;
        let choosing = if is_full { 0 } else { start(head.saturating_sub(HALO)) };
        let mut first_moved = window.end;
        for state in window.clone() {
            let q;
            (policy[state], q) = match policy[state] {
                action if state < choosing && action != NONE => {
                    (action, bellman.q(rows.pair(state, action), values))
                }
                _ => bellman.best(state, values),
            };
            if state < first_moved && (q - values[state]).abs() > negligible {
                first_moved = state;
            }
            values[state] = q;
        }
        task.set_share((head as f64 / layers as f64).min(1.0));
        task.worked(8 * window.len())?;
        if is_full && first_moved == start(layers) {
            break;
        } else if is_full {
            let moving_layer = starts.partition_point(|&start| start <= first_moved) - 1;
            tail = moving_layer.saturating_sub(HALO).max(head.saturating_sub(WIDEST_FRONT));
        }
    }
    Ok(())
}
