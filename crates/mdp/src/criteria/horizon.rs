//! A finite horizon, by backward induction. The only error is rounding.

use super::soft::soft_maximum;
use super::{Aim, SAFETY};
use crate::engine::{Ceilings, Iterate, NONE, Problem, ROUNDING, Run, larger};
use crate::error::{Error, Result, refuse};
use crate::memory;
use crate::team::Pieces;

/// The most stages × states that an answer may hold; each takes 16 bytes.
const MOST_ENTRIES: usize = 500_000_000;

/// The states that one thread writes out at a time.
const PART: usize = 1 << 14;

/// Each stage's values and actions, stage 0 first, as the caller will see them. They can fill
/// gigabytes, so they are written just once.
pub struct Stages {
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
    pub problem: Problem<'a>,
    /// The action of each pair.
    pub actions: &'a [u32],
    /// The terminal states that are not worth 0.
    pub worths: &'a [(u32, f64)],
}

/// One stage's values, each with a bound of its own. They may be −∞.
pub struct Stage {
    iterate: Iterate,
    bounds: Vec<f64>,
}

impl Stages {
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
    pub fn solve(&mut self, period: Period, last: Vec<f64>, aim: Aim, run: &mut Run) -> Result<()> {
        let (problem, mut shared) = (period.problem, f64::INFINITY);
        let is_plain =
            |s: usize| last[s] == 0.0 || last[s].is_finite() && !problem.rows.is_terminal(s);
        if (0..problem.rows.states()).all(is_plain) && problem.temperature == 0.0 {
            let (first, bound) = self.with_one_bound(period, last.clone(), run)?;
            if bound <= aim.allowed(problem, &first, bound)? {
                self.bounds = vec![bound];
                return Ok(());
            }
            shared = bound;
        }
        let mut stage = Stage::new(last);
        (0..self.count).rev().try_for_each(|at| self.step(at, &mut stage, period, run))?;
        self.bounds.iter_mut().for_each(|bound| *bound = shared.min(*bound));
        Ok(())
    }

    /// Moves `stage` back to be stage `at`, and keeps it.
    pub fn step(
        &mut self,
        at: usize,
        stage: &mut Stage,
        period: Period,
        run: &mut Run,
    ) -> Result<()> {
        let states = period.problem.rows.states();
        if self.bounds.is_empty() {
            crate::check_memory(8.0 * self.values.len() as f64, || {
                format!("a horizon of {}", self.count)
            })?;
            self.bounds = memory::zeros(self.values.len());
        }
        stage.back_up(period.problem, run)?;
        period
            .worths
            .iter()
            .for_each(|&(state, worth)| stage.iterate.values[state as usize] = worth);
        self.keep(at, &stage.iterate, period.actions, run);
        // Products too small for a float are lost, which the relative roundings do not cover.
        let underflow = f64::MIN_POSITIVE * (self.count - at) as f64;
        let bounds = self.bounds[at * states..][..states].iter_mut().zip(&stage.bounds);
        bounds.for_each(|(kept, bound)| *kept = bound + underflow);
        Ok(())
    }

    /// Returns the values of stage 0, and a bound for all stages.
    fn with_one_bound(
        &mut self,
        Period { problem, actions, .. }: Period,
        last: Vec<f64>,
        run: &mut Run,
    ) -> Result<(Vec<f64>, f64)> {
        let mut iterate = Iterate { values: last, ..Iterate::new(problem.best_rewarded()) };
        // Skipping actions pays only where each has a fair number of outcomes.
        let is_heavy = problem.outcome_count() >= 5 * problem.rows.pair_count();
        let mut ceilings = is_heavy.then(|| Ceilings::new(problem));
        let (mut error, mut bound) = (0.0, 0.0_f64);
        for (done, stage) in (0..self.count).rev().enumerate() {
            let residual = match &mut ceilings {
                Some(ceilings) => ceilings.backup(&mut iterate, run)?,
                None => problem.backup(&mut iterate, run)?,
            };
            // ... and only while most of them can be skipped.
            ceilings.take_if(|ceilings| done >= 4 && ceilings.share > 0.9);
            error = error * problem.gamma + rounding(problem) * residual.size + problem.slack;
            bound = bound.max(error * (1.0 + 1e-6) + f64::MIN_POSITIVE * done as f64);
            iterate.advance();
            self.keep(stage, &iterate, actions, run);
        }
        Ok((iterate.values, bound))
    }

    fn keep(&mut self, stage: usize, found: &Iterate, names: &[u32], run: &mut Run) {
        run.progress.share = 1.0 - stage as f64 / self.count as f64;
        let (states, sign) = (found.policy.len(), self.sign);
        let width = if self.actions.is_empty() { 0 } else { states };
        let mut values = Pieces(&mut self.values[stage * states..]);
        let mut actions = Pieces(&mut self.actions[stage * width..]);
        let parts = found.values[..states].chunks(PART).zip(found.policy.chunks(PART));
        let parts = parts.map(|found| {
            (values.take(found.0.len()), actions.take(width.min(found.0.len())), found)
        });
        run.team.map(parts, |(values, actions, found)| {
            values.iter_mut().zip(found.0).for_each(|(value, found)| *value = sign * found + 0.0);
            for (action, &pair) in actions.iter_mut().zip(found.1) {
                *action = names.get(pair as usize).map_or(-1, |&name| name.into());
            }
        });
    }
}

/// A sum of k products, the discount and the reward make k + 2 roundings of a backup's terms.
fn rounding(problem: Problem) -> f64 {
    (problem.rows.longest as f64 + 2.01) * ROUNDING + problem.rows.defect
}

impl Stage {
    pub fn new(last: Vec<f64>) -> Self {
        let (policy, bounds) = (vec![NONE; last.len() - 1], vec![0.0; last.len()]);
        Self { iterate: Iterate { values: last, ..Iterate::new(policy) }, bounds }
    }

    fn back_up(&mut self, problem: Problem, run: &mut Run) -> Result<()> {
        let (Problem { rows, rewards, gamma, temperature, .. }, share) =
            (problem, rounding(problem) + 2.0 * ROUNDING);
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
        let sizes = run.team.map(parts, |(next, policy, bounds, states)| {
            let (mut size, mut qs, mut ceilings) = (0.0, Vec::new(), Vec::new());
            for (index, state) in states.enumerate() {
                let (mut best, mut most, mut ceiling) = (NONE, 0.0, f64::NEG_INFINITY);
                for pair in rows.pairs(state) {
                    let q = problem.q_with_infinities(pair, values);
                    let error = share * rewards[pair].abs() + gamma * rows.expect(pair, &blurs);
                    ceiling = larger(ceiling, q + error * SAFETY);
                    (best, most) =
                        if best == NONE || q > most { (pair as u32, q) } else { (best, most) };
                    if temperature > 0.0 && q.is_finite() {
                        qs.push(q);
                        ceilings.push(q + error * SAFETY);
                    }
                }
                if !qs.is_empty() {
                    most = soft_maximum(&mut qs, temperature);
                    let size = most.abs() + temperature * (qs.len() + 1) as f64;
                    ceiling = soft_maximum(&mut ceilings, temperature) + 16.0 * ROUNDING * size;
                    qs.clear();
                    ceilings.clear();
                }
                (policy[index], next[index]) = (best, most);
                let is_exact = best == NONE || most == f64::NEG_INFINITY;
                bounds[index] =
                    if is_exact { 0.0 } else { ceiling - most + problem.reward_error(state) };
                size = if is_exact { size } else { larger(size, most.abs()) };
            }
            size
        });
        if sizes.iter().any(|&size| size >= 1e300) {
            return Err(Error::overflow());
        }
        self.iterate.advance();
        run.sweeps += 1;
        run.worked(2 * problem.outcome_count())
    }
}
