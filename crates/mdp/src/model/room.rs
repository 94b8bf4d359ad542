//! Whether a model of a given size can be held, asked before any of it is made.

use sysinfo::{MemoryRefreshKind, System};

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
    // Asking the system takes longer than building a small model.
    if bytes < 1e8 {
        return Ok(());
    }
    let needed = bytes / 1e9;
    let Ok(mut system) = System::new() else { return Ok(()) };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    let memory = system.total_memory().min(limit) as f64;
    if memory > 0.0 && bytes > memory {
        let memory = memory / 1e9;
        refuse!("{} needs about {needed:.1} GB of memory; this machine has {memory:.1}", what());
    }
    // Reserving touches no page, and fails under a limit such as `ulimit -v`.
    if std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes as usize).is_err() {
        refuse!("{} needs about {needed:.1} GB of memory, more than this process may take", what());
    }
    Ok(())
}
