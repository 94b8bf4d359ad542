//! Inexact policy iteration, for processes that mix slowly. Each policy is evaluated only as well
//! as the residual warrants, and improved by a Gauss-Seidel sweep, forwards and backwards in turn,
//! so that one sweep carries a change along a whole path.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Bellman;
use super::linear::{Evaluator, Tolerance};
use super::safeguards::{Divergence, Forcing};
use super::subproblem::Changes;
use crate::operator::{Iterate, NONE, Residual, largest};
use crate::task::Task;
use crate::{Result, graph};

/// While each sweep shrinks the residual by this factor, nothing needs evaluating.
const FAST: f64 = 30.0;

pub struct Krylov<'a> {
    bellman: Bellman<'a>,
    target: f64,
    pub evaluator: Evaluator<'a>,
    pub round: usize,
    forcing: Forcing,
    divergence: Divergence,
    has_choices: bool,
    /// Whether a sweep forwards goes against the process, and so with the values, if either does.
    drift: Option<bool>,
    /// The parts of a sweep. Each works on its own copy of the values, and sees no other's changes.
    blocks: usize,
    /// The largest value, and the largest change of the last sweep.
    size: f64,
    last_change: f64,
    /// Whether the policy is good. A rough evaluation would then only spoil it.
    is_good: bool,
    sweeps_suffice: bool,
}

impl<'a> Krylov<'a> {
    pub fn new(bellman: Bellman<'a>, iterate: &Iterate, target: f64) -> Self {
        let (has_choices, drift) = (bellman.has_choices(), graph::drift(bellman.rows));
        // Each block is a fair job, and reads far more of the model than it copies of the values.
        let (outcomes, states) = (bellman.outcome_count(), bellman.rows.states());
        let blocks = (outcomes / (3 * states).max(1 << 16)).clamp(1, 16);
        Self {
            bellman,
            target,
            evaluator: Evaluator::new(bellman, &iterate.policy),
            round: 0,
            forcing: Forcing::new(),
            divergence: Divergence::new(bellman, iterate.is_warm),
            has_choices,
            drift,
            blocks: if drift.is_some() { 1 } else { 1 << blocks.ilog2() },
            size: largest(&iterate.values),
            last_change: f64::INFINITY,
            is_good: iterate.is_warm,
            sweeps_suffice: drift.is_some() && has_choices && !iterate.is_warm,
        }
    }

    /// Goes on from a good policy that was found elsewhere.
    pub fn restart(&mut self) {
        (self.forcing, self.is_good) = (Forcing::new(), true);
    }

    /// Whether rough evaluations still help, and the values mean something.
    pub fn is_progressing(&self) -> bool {
        self.forcing.term > 0.0 && !self.divergence.is_lost(self.size)
    }

    /// Does rounds until one is slow, and returns where that changed the policy; or until the end,
    /// and returns the residual of a last backup.
    pub fn until_slow(
        &mut self,
        iterate: &mut Iterate,
        task: &mut Task,
    ) -> Result<ControlFlow<Residual, Changes>> {
        let Self { bellman, target, .. } = *self;
        let is_over = |forcing: &Forcing, task: &Task| {
            forcing.has_stalled() || task.is_exhausted() || task.is_endless
        };
        loop {
            self.round += 1;
            if !self.sweeps_suffice {
                let is_exact = std::mem::take(&mut self.is_good) || !self.has_choices;
                let share = if is_exact { 0.0 } else { self.forcing.term };
                let floor = (target / 4.0).max(bellman.noise(self.size) / 16.0);
                let tolerance = Tolerance::Within { share, floor };
                self.evaluator.evaluate(iterate, tolerance, task)?;
            }
            // A good policy is often the best, which a backup alone can show.
            if !self.has_choices || iterate.is_warm && self.round == 1 {
                self.forcing.idle_rounds += 1;
            } else {
                let (change, changes, is_fast) = self.improve(iterate, task)?;
                if !(is_over(&self.forcing, task) || bellman.is_settled(change, 2.0 * target)) {
                    if is_fast {
                        continue;
                    }
                    return Ok(Continue(changes));
                }
            }
            let residual = bellman.backup(iterate, task)?;
            if bellman.is_settled(residual, target) || is_over(&self.forcing, task) {
                return Ok(Break(residual));
            }
            self.size = residual.size;
        }
    }

    /// One sweep: its changes to the values and to the policy, and whether it was [`FAST`].
    fn improve(&mut self, it: &mut Iterate, task: &mut Task) -> Result<(Residual, Changes, bool)> {
        let Self { bellman, round, .. } = *self;
        let with_drift = self.drift.filter(|_| self.sweeps_suffice || round % 4 != 0);
        let forwards = with_drift.unwrap_or(round % 2 == 1);
        let margin = self.target.max(bellman.noise(self.size)) / 4.0;
        let (change, changes) = match self.blocks {
            1 => sweep(bellman, &mut it.values, (0, &mut it.policy), forwards, margin),
            blocks => {
                let (size, values) = (it.policy.len().div_ceil(blocks), &it.values);
                let parts = it.policy.chunks_mut(size).zip(it.next.chunks_mut(size)).enumerate();
                let found = task.pool.map(parts, |(block, (policy, next))| {
                    let (first, len, mut own) = (block * size, policy.len(), values.clone());
                    let found = sweep(bellman, &mut own, (first, policy), forwards, margin);
                    next[..len].copy_from_slice(&own[first..][..len]);
                    found
                });
                it.advance();
                let merged = found.into_iter().reduce(|a, b| (a.0.merge(b.0), a.1.merge(b.1)));
                merged.expect("there is a state")
            }
        };
        task.swept(change, bellman.gamma);
        task.worked(bellman.outcome_count())?;
        let is_fast = change.magnitude() < self.last_change / FAST;
        (self.size, self.last_change) = (change.size, change.magnitude());
        // The second sweep is the first to see values that have gone round a cycle.
        self.sweeps_suffice &= is_fast || round == 2;
        self.is_good = !self.sweeps_suffice && changes.most() == 0.0;
        if !self.sweeps_suffice {
            self.forcing.observe(change, &it.values);
        }
        task.is_endless |= self.divergence.is_certain(self.size, &it.values);
        Ok((change, changes, is_fast))
    }
}

/// One Gauss-Seidel sweep over the states of `policy`, which begins at the `first`. An action gives
/// way only to one that is better by `margin`.
#[inline(never)]
fn sweep(
    bellman: Bellman,
    values: &mut [f64],
    (first, policy): (usize, &mut [u32]),
    forwards: bool,
    margin: f64,
) -> (Residual, Changes) {
    let rows = bellman.rows;
    let (mut change, mut changes) = (Residual::empty(rows.ends), Changes::new(rows.states()));
    let has_long_rows = bellman.outcome_count() > (16 * rows.states()).max(1 << 17);
    for step in 0..policy.len() {
        let at = if forwards { step } else { policy.len() - 1 - step };
        let state = first + at;
        // The processor does not foresee a walk that goes up each row and down the states.
        if has_long_rows && !forwards && state >= 4 {
            rows.prefetch_state(state - 4);
        }
        let ((best, q), value) = (bellman.best(state, values), values[state]);
        let mut settled = q;
        if best != policy[at] && best != NONE {
            let gain = q - bellman.q(rows.pair(state, policy[at]), values);
            if gain > margin {
                policy[at] = best;
                changes.note(state, gain);
            }
            // A self-loop would magnify a gain that may be only the error of the evaluation.
            if gain > 8.0 * margin {
                settled = bellman.settled(state, rows.pair(state, best), value, q);
            }
        }
        change.add(value, q);
        values[state] = settled;
    }
    (change, changes)
}
