//! A finite horizon, by backward induction. The only error is rounding.

use super::Aim;
use super::soft::soft_maximum;
use crate::engine::{Bellman, StoredOperator};
use crate::error::{Error, Result, refuse};
use crate::memory;
use crate::operator::{Iterate, NONE, ROUNDING, SAFETY, backward_induction, larger};
use crate::parts::{Pieces, ranges};
use crate::task::Task;

/// The most stages × states that an answer may hold; each takes 16 bytes.
const MOST_ENTRIES: usize = 500_000_000;

/// The states that one thread writes out at a time.
const PART: usize = 1 << 14;

/// Each stage's values and actions, stage 0 first, as the caller will see them. They can fill
/// gigabytes, so they are written just once.
pub struct StageTables {
    pub values: Vec<f64>,
    pub actions: Vec<i64>,
    /// One for all values, or one for each.
    pub bounds: Vec<f64>,
    count: usize,
    /// What the values are multiplied by.
    sign: f64,
}

/// What holds at a stage.
#[derive(Clone, Copy)]
pub struct Period<'a> {
    pub bellman: Bellman<'a>,
    /// The action of each pair.
    pub actions: &'a [u32],
    /// The terminal states that are not worth 0.
    pub worths: &'a [(u32, f64)],
}

/// One stage's values, each with a bound of its own. They may be −∞.
pub struct BoundedStage {
    iterate: Iterate,
    bounds: Vec<f64>,
}

impl StageTables {
    pub fn new(count: usize, states: usize, sign: f64, has_policy: bool) -> Result<Self> {
        let Some(entries) = count.checked_mul(states).filter(|&entries| entries <= MOST_ENTRIES)
        else {
            refuse!(
                "a horizon of {count} over {states} states needs more than {MOST_ENTRIES} values; \
                 shorten it, or use a discount or the average criterion"
            );
        };
        crate::check_memory(16.0 * entries as f64, || format!("a horizon of {count}"))?;
        let actions = memory::zeros(if has_policy { entries } else { 0 });
        Ok(Self { values: memory::zeros(entries), actions, bounds: Vec::new(), count, sign })
    }

    /// `last` is the worth of running out of time in each state, and 0 for the end.
    pub fn solve(
        &mut self,
        period: Period,
        last: Vec<f64>,
        aim: Aim,
        task: &mut Task,
    ) -> Result<()> {
        let (bellman, mut shared) = (period.bellman, f64::INFINITY);
        let is_plain =
            |s: usize| last[s] == 0.0 || last[s].is_finite() && !bellman.rows.is_terminal(s);
        if (0..bellman.rows.states()).all(is_plain) && bellman.temperature == 0.0 {
            let (first, bound) = self.with_one_bound(period, last.clone(), task)?;
            if bound <= aim.allowed(bellman, &first, bound)? {
                self.bounds = vec![bound];
                return Ok(());
            }
            shared = bound;
        }
        let mut stage = BoundedStage::new(last);
        (0..self.count).rev().try_for_each(|at| self.step(at, &mut stage, period, task))?;
        self.bounds.iter_mut().for_each(|bound| *bound = shared.min(*bound));
        Ok(())
    }

    /// Moves `stage` back to be stage `at`, and keeps it.
    pub fn step(
        &mut self,
        at: usize,
        stage: &mut BoundedStage,
        period: Period,
        task: &mut Task,
    ) -> Result<()> {
        let states = period.bellman.rows.states();
        if self.bounds.is_empty() {
            crate::check_memory(8.0 * self.values.len() as f64, || {
                format!("a horizon of {}", self.count)
            })?;
            self.bounds = memory::zeros(self.values.len());
        }
        stage.back_up(period.bellman, task)?;
        period
            .worths
            .iter()
            .for_each(|&(state, worth)| stage.iterate.values[state as usize] = worth);
        task.set_share(1.0 - at as f64 / self.count as f64);
        self.keep(at, &stage.iterate, period, task);
        // Products too small for a float are lost, which the relative roundings do not cover.
        let underflow = f64::MIN_POSITIVE * (self.count - at) as f64;
        let bounds = self.bounds[at * states..][..states].iter_mut().zip(&stage.bounds);
        bounds.for_each(|(kept, bound)| *kept = bound + underflow);
        Ok(())
    }

    /// Returns the values of stage 0, and a bound for all stages.
    fn with_one_bound(
        &mut self,
        period: Period,
        last: Vec<f64>,
        task: &mut Task,
    ) -> Result<(Vec<f64>, f64)> {
        let bellman = period.bellman;
        let mut iterate = Iterate { values: last, ..Iterate::new(bellman.best_rewarded()) };
        // Skipping actions pays only where each has a fair number of outcomes.
        let is_heavy = bellman.outcome_count() >= 5 * bellman.rows.pair_count();
        let (operator, count) = (&mut StoredOperator::new(bellman, is_heavy), self.count);
        let bound =
            backward_induction(operator, &mut iterate, count, task, |own, found, at, task| {
                // ... and only while most of them can be skipped.
                own.elimination.take_if(|it| count - at > 4 && it.share > 0.9);
                self.keep(at, found, period, task);
                Ok(())
            })?;
        Ok((iterate.values, bound))
    }

    fn keep(&mut self, stage: usize, found: &Iterate, period: Period, task: &Task) {
        let (states, sign) = (found.policy.len(), self.sign);
        let width = if self.actions.is_empty() { 0 } else { states };
        let mut values = Pieces(&mut self.values[stage * states..]);
        let mut actions = Pieces(&mut self.actions[stage * width..]);
        let parts = ranges(states, PART)
            .map(|own| (values.take(own.len()), actions.take(width.min(own.len())), own));
        task.pool.map(parts, |(values, actions, own)| {
            let kept = values.iter_mut().zip(&found.values[own.clone()]);
            kept.for_each(|(value, found)| *value = sign * found + 0.0);
            let chosen = found.policy[own.clone()].iter().zip(&period.bellman.rows.first_pair[own]);
            for (action, (&local, &first)) in actions.iter_mut().zip(chosen) {
                let name = period.actions.get(local as usize + first as usize);
                *action = name.map_or(-1, |&name| name.into());
            }
        });
    }
}

impl BoundedStage {
    pub fn new(last: Vec<f64>) -> Self {
        let (policy, bounds) = (vec![NONE; last.len() - 1], vec![0.0; last.len()]);
        Self { iterate: Iterate { values: last, ..Iterate::new(policy) }, bounds }
    }

    fn back_up(&mut self, bellman: Bellman, task: &mut Task) -> Result<()> {
        let (Bellman { rows, rewards, gamma, temperature, .. }, share) =
            (bellman, bellman.relative_rounding() + 2.0 * ROUNDING);
        let Iterate { values, next, policy, .. } = &mut self.iterate;
        let blur = |(bound, value): (&f64, &f64)| {
            if value.is_finite() { bound + share * value.abs() } else { 0.0 }
        };
        let blurs: Vec<f64> = self.bounds.iter().zip(&*values).map(blur).collect();
        let mut pieces = (Pieces(next), Pieces(policy), Pieces(&mut self.bounds));
        let parts = rows.parts().into_iter().map(|states| {
            let len = states.len();
            (pieces.0.take(len), pieces.1.take(len), pieces.2.take(len), states)
        });
        let sizes = task.pool.map(parts, |(next, policy, bounds, states)| {
            let (mut size, mut qs, mut uppers) = (0.0, Vec::new(), Vec::new());
            for (index, state) in states.enumerate() {
                let (mut best, mut most, mut upper) = (NONE, 0.0, f64::NEG_INFINITY);
                for (action, pair) in (0..).zip(rows.pairs(state)) {
                    let q = bellman.q_with_infinities(pair, values);
                    let error = share * rewards[pair].abs() + gamma * rows.expect(pair, &blurs);
                    upper = larger(upper, q + error * SAFETY);
                    (best, most) =
                        if best == NONE || q > most { (action, q) } else { (best, most) };
                    if temperature > 0.0 && q.is_finite() {
                        qs.push(q);
                        uppers.push(q + error * SAFETY);
                    }
                }
                if !qs.is_empty() {
                    most = soft_maximum(&mut qs, temperature);
                    let size = most.abs() + temperature * (qs.len() + 1) as f64;
                    upper = soft_maximum(&mut uppers, temperature) + 16.0 * ROUNDING * size;
                    qs.clear();
                    uppers.clear();
                }
                (policy[index], next[index]) = (best, most);
                let is_exact = best == NONE || most == f64::NEG_INFINITY;
                bounds[index] =
                    if is_exact { 0.0 } else { upper - most + bellman.reward_error(state) };
                size = if is_exact { size } else { larger(size, most.abs()) };
            }
            size
        });
        if sizes.iter().any(|&size| size >= 1e300) {
            return Err(Error::overflow());
        }
        self.iterate.advance();
        task.count_sweep();
        task.worked(2 * bellman.outcome_count())
    }
}
