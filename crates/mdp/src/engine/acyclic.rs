//! Where no state can be reached again once it is left, one backup of each state solves the model,
//! if it comes after those of all states that it leads to.

use super::Bellman;
use crate::operator::{Iterate, first_best};
use crate::task::Task;
use crate::{Result, graph};

/// Returns whether it settled all states. It gives up at the first cycle, which is mostly at once.
#[inline(never)]
pub fn settle(bellman: Bellman, iterate: &mut Iterate, task: &mut Task) -> Result<bool> {
    let (rows, Iterate { values, policy, .. }) = (bellman.rows, iterate);
    let successors = |state| rows.neighbours(state).iter().copied();
    let cycle =
        graph::components_up_to(1, rows.states(), graph::rises(rows), successors, |members| {
            let state = members[0] as usize;
            (policy[state], values[state]) =
                first_best(rows.pairs(state), |pair| bellman.on_leaving(state, pair, values));
            task.worked(rows.neighbours(state).len())
        })?;
    Ok(cycle.is_none())
}
