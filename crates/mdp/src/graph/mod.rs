//! What follows from which transitions are possible, whatever their probabilities.
//! Nothing here recurses, so a model may be any number of states deep.

mod doomed;
mod ends;
mod layers;

pub use doomed::{Doomed, doomed, unavoidable};
pub use ends::{EndComponents, almost_surely, always_ends, steer_surely};
pub use layers::{Layers, Reverse};

use crate::engine::NONE;
use crate::model::Rows;
use crate::{Result, memory};

/// Hands each strongly connected component of `0..states` to `found`, after all that it leads to
/// (Tarjan). `successors` may also name the node `states`, which is never visited.
///
/// The search is far faster if it starts from the end that most transitions lead towards.
#[inline]
pub fn components<I: Iterator<Item = u32>>(
    states: usize,
    from_last: bool,
    successors: impl Fn(usize) -> I,
    found: impl FnMut(&[u32]) -> Result<()>,
) -> Result<()> {
    components_up_to(usize::MAX, states, from_last, successors, found).map(drop)
}

/// As [`components`], but it stops at one of more than `most` states, and returns a member.
#[inline]
pub fn components_up_to<I: Iterator<Item = u32>>(
    most: usize,
    states: usize,
    from_last: bool,
    successors: impl Fn(usize) -> I,
    mut found: impl FnMut(&[u32]) -> Result<()>,
) -> Result<Option<u32>> {
    const UNSEEN: u32 = 0;
    const DONE: u32 = u32::MAX;
    // For a state on the stack, its height there.
    let mut marks = memory::zeros::<u32>(states + 1);
    marks[states] = DONE;
    let (mut stack, mut calls) = (Vec::new(), Vec::new());
    for step in 0..states {
        let root = if from_last { states - 1 - step } else { step } as u32;
        if marks[root as usize] != UNSEEN {
            continue;
        }
        if successors(root as usize).all(|next| marks[next as usize] == DONE) {
            found(&[root])?;
            marks[root as usize] = DONE;
            continue;
        }
        stack.push(root);
        marks[root as usize] = 1;
        let (mut height, mut lowest, mut rest) = (1, 1, successors(root as usize));
        loop {
            let unseen = rest.find(|&next| {
                let mark = marks[next as usize];
                lowest = if mark == UNSEEN { lowest } else { mark.min(lowest) };
                mark == UNSEEN
            });
            if stack.len() - lowest as usize >= most {
                return Ok(stack.last().copied());
            }
            if let Some(next) = unseen {
                calls.push((height, lowest, rest));
                stack.push(next);
                height = stack.len() as u32;
                marks[next as usize] = height;
                (lowest, rest) = (height, successors(next as usize));
                continue;
            }
            if lowest == height {
                let members = &stack[height as usize - 1..];
                found(members)?;
                members.iter().for_each(|&member| marks[member as usize] = DONE);
                stack.truncate(height as usize - 1);
            }
            let Some(caller) = calls.pop() else { break };
            (height, lowest, rest) = (caller.0, caller.1.min(lowest), caller.2);
        }
    }
    Ok(None)
}

/// The `items` in the order of their keys, which are below `count`, and where those of each key
/// start; a counting sort.
pub fn grouped<T: bytemuck::Zeroable>(
    count: usize,
    items: impl Iterator<Item = (u32, T)> + Clone,
) -> (Vec<u32>, Vec<T>) {
    // Shifted by two, so that placing the items leaves each start where it belongs.
    let mut starts = memory::zeros::<u32>(count + 2);
    items.clone().for_each(|(key, _)| starts[key as usize + 2] += 1);
    (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
    let mut placed = memory::zeros(starts[count + 1] as usize);
    items.for_each(|(key, item)| {
        placed[starts[key as usize + 1] as usize] = item;
        starts[key as usize + 1] += 1;
    });
    starts.pop();
    (starts, placed)
}

/// A few hundred states, spread over the model with no period that a grid could share.
pub fn sample(states: usize) -> impl Iterator<Item = usize> {
    let states = states as u64;
    let spread = move |index: u32| (u64::from(index.wrapping_mul(0x9E37_79B9)) * states) >> 32;
    (0..states.min(256) as u32).map(move |index| spread(index) as usize)
}

/// Whether the numbers of the states say little about which are neighbours.
pub fn is_scattered(rows: &Rows) -> bool {
    is_scattered_by(rows, |state| state)
}

/// [`is_scattered`], were each state given another `number`.
pub fn is_scattered_by(rows: &Rows, number: impl Fn(usize) -> usize) -> bool {
    let reach = rows.states() / 32;
    let (mut steps, mut near) = (0, 0);
    for state in sample(rows.states()).take(rows.states() / 16) {
        for &next in rows.neighbours(state).iter().take(64) {
            let distance = number(state).abs_diff(number(next as usize));
            steps += usize::from(distance > 0 && next != rows.end());
            near += usize::from(distance > 0 && distance <= reach);
        }
    }
    !rows.dense && rows.states() > 200 && near * 6 < steps
}

/// Whether short steps lead to lower numbers (`true`) or to higher, if nearly all go one way.
pub fn drift(rows: &Rows) -> Option<bool> {
    leaning(rows, 10.0)
}

/// Whether the states lie along a line, as the steps either are all short or go one way so many
/// `times` more often than the other.
pub fn is_line(rows: &Rows, times: f64) -> bool {
    let reach = (rows.states() / 2).isqrt();
    let is_short = |state: usize| {
        let is_near = |&next: &u32| state.abs_diff(next as usize) <= reach || next == rows.end();
        rows.neighbours(state).iter().take(256).all(is_near)
    };
    sample(rows.states()).take(16).all(is_short) || leaning(rows, times).is_some()
}

/// [`drift`], where one way must be so many `times` likelier than the other.
fn leaning(rows: &Rows, times: f64) -> Option<bool> {
    let reach = (rows.states() / 32).max(8);
    let (mut down, mut up, mut all) = (0.0, 0.0, 0.0);
    for state in sample(rows.states()).take(64).filter(|_| !rows.dense) {
        let pairs = rows.pairs(state);
        for pair in pairs.clone().step_by(pairs.len() / 4 + 1) {
            all += 1.0;
            for (next, chance) in rows.entries(pair).take(32) {
                down += if next < state && state - next <= reach { chance } else { 0.0 };
                up += if next > state && next - state <= reach { chance } else { 0.0 };
            }
        }
    }
    let (most, least) = if down > up { (down, up) } else { (up, down) };
    (most > 0.1 * all && most > times * least).then_some(down > up)
}

/// Whether short walks under `policy` seldom come back to a state that they have left.
pub fn flows(rows: &Rows, policy: &[u32]) -> bool {
    let mut chance = 0.0_f64;
    let mut comes_back = |start: usize| {
        let mut path = vec![start];
        for _ in 0..32 {
            let state = path[path.len() - 1];
            let Some(&pair) = policy.get(state).filter(|&&pair| pair != NONE) else { break };
            chance = (chance + 0.618_034).fract();
            let mut left = chance;
            let is_drawn = |&(_, probability): &(usize, f64)| {
                left -= probability;
                left < 0.0
            };
            let next = rows.entries(pair as usize).find(is_drawn).map_or(state, |drawn| drawn.0);
            if next != state && path.contains(&next) {
                return true;
            }
            path.push(next);
        }
        false
    };
    sample(rows.states()).take(32).filter(|&start| comes_back(start)).count() < 4
}

/// Whether short steps nearly always lead to higher numbers.
pub fn rises(rows: &Rows) -> bool {
    drift(rows) == Some(false)
}

/// Whether a search from the first state comes to half of all, and so does one from the last that it
/// found. Most models with several closed sets fail that.
pub fn seems_connected(rows: &Rows) -> bool {
    let farthest = |root: u32| {
        let (mut is_seen, mut found) = (vec![false; rows.states() + 1], vec![root]);
        for at in 0..=rows.states() / 2 {
            let neighbours = rows.neighbours(*found.get(at)? as usize).iter();
            found.extend(
                neighbours.filter(|&&s| !std::mem::replace(&mut is_seen[s as usize], true)),
            );
            if found.len() > rows.states() / 2 + 1 {
                break;
            }
        }
        found.pop()
    };
    farthest(0).and_then(farthest).is_some()
}

/// All states in the order of a search along the transitions, which puts neighbours together.
pub fn breadth_first_order(rows: &Rows) -> Vec<u32> {
    search(rows.states(), 0..rows.end(), |state| rows.neighbours(state))
}

/// The states that each of the `roots` leads to and no earlier one does, nearest first.
pub fn search<'a>(
    states: usize,
    roots: impl Iterator<Item = u32>,
    successors: impl Fn(usize) -> &'a [u32],
) -> Vec<u32> {
    /// The states whose successors are fetched together.
    const BATCH: usize = 16;
    let mut seen = vec![false; states + 1];
    seen[states] = true;
    let mut order = memory::zeros(states + 1);
    let (mut done, mut found) = (0, 0);
    for root in roots {
        if seen[root as usize] {
            continue;
        }
        let mut lists = [std::slice::from_ref(&root); BATCH];
        let mut count = 1;
        while count > 0 {
            // Every arrival is written down and only a new one is kept, which spares a branch.
            for &state in lists[..count].iter().copied().flatten() {
                order[found] = state;
                found += usize::from(!std::mem::replace(&mut seen[state as usize], true));
            }
            count = BATCH.min(found - done);
            for (list, &state) in lists.iter_mut().zip(&order[done..done + count]) {
                *list = successors(state as usize);
                memory::prefetch(list.as_ptr());
                memory::prefetch(list.as_ptr().wrapping_add(list.len().wrapping_sub(1)));
            }
            done += count;
        }
    }
    order.truncate(found);
    order
}

/// The `states` in the order in which a depth-first search among them leaves each: but for cycles,
/// after all that it leads to.
pub fn postorder(rows: &Rows, states: &[u32]) -> Vec<u32> {
    let mut is_unseen = vec![false; rows.states() + 1];
    states.iter().for_each(|&state| is_unseen[state as usize] = true);
    let (mut order, mut calls) = (Vec::with_capacity(states.len()), vec![(NONE, states.iter())]);
    while let Some((state, rest)) = calls.last_mut() {
        match rest.find(|&&next| std::mem::take(&mut is_unseen[next as usize])) {
            Some(&next) => calls.push((next, rows.neighbours(next as usize).iter())),
            None => {
                order.extend((*state != NONE).then_some(*state));
                calls.pop();
            }
        }
    }
    order
}
