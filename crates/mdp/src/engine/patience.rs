//! How long `auto` stays with sweeps under a policy: while those that it foresees would cost less
//! than the methods that come next.

use super::{Problem, shortlist};
use crate::graph;

/// The sweeps that cost about as much as Krylov policy iteration on a large model.
const KRYLOV_COST: f64 = 800.0;
/// The same for shortlists, if the backups between the sweeps can skip no action.
const SHORTLIST_COST: f64 = 240.0;
/// The natural logarithm of the factor by which a solve usually has to shrink the residual.
const DIGITS: f64 = 15.0;
/// A model with this many outcomes keeps all threads busy.
const LARGE: usize = 1 << 18;
/// The values of this many states fit in one core's cache.
const CACHED: usize = 1 << 18;

pub struct Patience<'a> {
    problem: Problem<'a>,
    is_large: bool,
    is_line: bool,
    has_choices: bool,
    /// The policies that may exhaust it: the first ones can mix far more slowly than the best.
    pub policies: usize,
}

impl<'a> Patience<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        let (rows, has_choices) = (problem.rows, problem.has_choices());
        let is_large = problem.outcome_count() > LARGE;
        // Going without the other threads takes stronger evidence, and stronger yet where the
        // discount alone would soon end the sweeps.
        let times = match is_large {
            true if KRYLOV_COST * (1.0 - problem.gamma) > DIGITS => 50.0,
            true => 10.0,
            false => 5.0,
        };
        let is_line = graph::is_line(rows, times);
        // Sweeps are cheap beside the other methods if they use all threads and stay in the caches.
        let policies = match is_large && !is_line && has_choices {
            true if shortlist::pays(rows) => 1,
            true if rows.states() <= CACHED || !graph::is_scattered(rows) => 2,
            _ => 0,
        };
        Self { problem, is_large, is_line, has_choices, policies }
    }

    /// Whether sweeps are not worth starting. A line hardly mixes, which leaves only the discount
    /// to shrink the residual.
    pub fn is_hopeless(&self) -> bool {
        self.is_line && self.along_a_line() * (1.0 - self.problem.gamma) < DIGITS
    }

    /// The most further sweeps that may be foreseen, when a backup works out this `share` of the pairs.
    pub fn sweeps(&self, share: f64) -> f64 {
        match (self.is_large, self.has_choices) {
            _ if self.is_line => self.along_a_line(),
            (true, _) if shortlist::pays(self.problem.rows) => SHORTLIST_COST / share.max(0.1),
            (true, true) => KRYLOV_COST,
            (true, false) => KRYLOV_COST / 6.0,
            (false, _) => KRYLOV_COST / 4.0,
        }
    }

    /// Whether `policy` has so few short cycles that substitution beats the sweeps still `to_go`.
    pub fn prefers_substitution(&self, policy: &[u32], to_go: f64) -> bool {
        let is_long = to_go > self.along_a_line().max(KRYLOV_COST / 2.0);
        is_long && self.is_large && graph::flows(self.problem.rows, policy)
    }

    /// Along a line a few sweeps in place do, but they read every outcome, on one thread.
    fn along_a_line(&self) -> f64 {
        let outcomes = self.problem.outcome_count() / self.problem.rows.states();
        if self.is_large { (1.5 * outcomes as f64).min(KRYLOV_COST) } else { 0.0 }
    }
}
