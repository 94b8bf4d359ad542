//! How long `auto` stays with sweeps under a policy: while those that it foresees would cost less
//! than the methods that come next.

use super::pace::Pace;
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
/// The most by which leaps are hoped to cut the number of sweeps, before any has been tried.
const HOPE: f64 = 4.0;
/// A poor pace over this many sweeps has no excuse.
const LONG_STRETCH: usize = 140;

pub struct Patience<'a> {
    problem: Problem<'a>,
    is_large: bool,
    is_line: bool,
    has_choices: bool,
    /// The policies that may yet exhaust it: the first ones can mix far more slowly than the best.
    excuses: usize,
    /// The last policy that was excused, and the first that was slow and flowed.
    excused: Option<usize>,
    flowed: Option<usize>,
}

/// What is known of the present policy.
pub struct Stint<'a> {
    /// How many came before it.
    pub round: usize,
    pub policy: &'a [u32],
    /// The share of all pairs that the last backup had to work out.
    pub share: f64,
    /// Whether leaps have had time to show what they gain.
    pub has_leapt: bool,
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
        let excuses = match is_large && !is_line && has_choices {
            true if shortlist::pays(rows) => 1,
            true if rows.states() <= CACHED || !graph::is_scattered(rows) => 2,
            _ => 0,
        };
        Self { problem, is_large, is_line, has_choices, excuses, excused: None, flowed: None }
    }

    /// Whether sweeps are not worth starting. A line hardly mixes, which leaves only the discount
    /// to shrink the residual.
    pub fn is_hopeless(&self) -> bool {
        self.is_line && self.along_a_line() * (1.0 - self.problem.gamma) < DIGITS
    }

    /// Whether to move on, with so many sweeps `to_go` at the present policy's pace.
    pub fn runs_out(&mut self, to_go: f64, pace: &Pace, stint: Stint) -> bool {
        let (most, round) = (self.sweeps(stint.share), Some(stint.round));
        let hoped = if stint.has_leapt { to_go } else { to_go / HOPE };
        if stint.has_leapt && stint.round > 0 {
            if to_go > most && pace.to_go_over(LONG_STRETCH).is_some_and(|to_go| to_go > most) {
                return true;
            }
            // A single policy may flow on the way to one that mixes fast.
            if self.flowed != round && self.prefers_substitution(stint.policy, to_go) {
                if self.flowed.is_some() {
                    return true;
                }
                self.flowed = round;
            }
        }
        // One stalled stretch says little where the whole run has kept a good pace.
        let is_stalled = hoped > most && (self.excused.is_none() || pace.to_go_overall() > most);
        if is_stalled && self.excused != round {
            let Some(fewer) = self.excuses.checked_sub(1) else { return true };
            (self.excuses, self.excused) = (fewer, round);
        }
        false
    }

    /// The most further sweeps that may be foreseen, when a backup works out this `share` of the pairs.
    fn sweeps(&self, share: f64) -> f64 {
        match (self.is_large, self.has_choices) {
            _ if self.is_line => self.along_a_line(),
            (true, _) if shortlist::pays(self.problem.rows) => SHORTLIST_COST / share.max(0.1),
            (true, true) => KRYLOV_COST,
            (true, false) => KRYLOV_COST / 6.0,
            (false, _) => KRYLOV_COST / 4.0,
        }
    }

    /// Whether `policy` has so few short cycles that substitution beats the sweeps still `to_go`.
    fn prefers_substitution(&self, policy: &[u32], to_go: f64) -> bool {
        let is_long = to_go > self.along_a_line().max(KRYLOV_COST / 2.0);
        is_long && self.is_large && graph::flows(self.problem.rows, policy)
    }

    /// Along a line a few sweeps in place do, but they read every outcome, on one thread.
    fn along_a_line(&self) -> f64 {
        let outcomes = self.problem.outcome_count() / self.problem.rows.states();
        if self.is_large { (1.5 * outcomes as f64).min(KRYLOV_COST) } else { 0.0 }
    }
}
