//! Whether a model of a given size can be held, asked before any of it is made.

use super::LIMIT;
use crate::error::{Result, refuse};

/// What building and solving take, at their peak, for one state and for one transition.
const STATE_BYTES: f64 = 64.0;
const TRANSITION_BYTES: f64 = 72.0;

/// Refuses a model that would not fit in this machine's memory. The counts are floats, so that a
/// product of a user's numbers cannot overflow.
pub fn check_size(states: f64, transitions: f64) -> Result<()> {
    let what = || format!("a model of {states:.0} states and {transitions:.0} transitions");
    if states.max(transitions) > LIMIT as f64 {
        refuse!("{} is too large: the limit is {LIMIT} of each", what());
    }
    check_memory(states * STATE_BYTES + transitions * TRANSITION_BYTES, what)
}

/// Refuses `what` if its `bytes` are more than this machine, its container or this process can have.
pub fn check_memory(bytes: f64, what: impl FnOnce() -> String) -> Result<()> {
    crate::memory::check(bytes, what).or_else(|cause| refuse!("{cause}"))
}
