//! What follows from which transitions are possible, whatever their probabilities.
//! Nothing here recurses, so a model may be any number of states deep.

mod doomed;
mod ends;
mod layers;
mod shape;

pub use doomed::{Doomed, doomed, unavoidable};
pub use ends::{EndComponents, almost_surely, always_ends};
pub use layers::{Layers, Reverse};
pub use shape::*;

use crate::model::Rows;
use crate::operator::NONE;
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
