//! Backups that run the rules for every state, action and draw. They need no structure and no
//! memory beyond the values.

use valiter_mdp::operator::NONE;
use valiter_mdp::{Result, Task};

use crate::explain;
use crate::kernel::{Backup, Kernel, Rounding};
use crate::outcomes::{Enumerator, Pair, Schedule, pairs, value_at};
use crate::parts;
use crate::program::Program;

pub struct Direct {
    program: Program,
    schedule: Schedule,
    /// What the last backup met: the most outcomes of a pair, and the largest reward.
    terms: usize,
    gains: f64,
}

impl Direct {
    pub fn new(program: Program) -> Self {
        Self { schedule: Schedule::new(&program), program, terms: 0, gains: 0.0 }
    }
}

/// The pairs of the actions of `policy`, which begins at the state `first`.
pub fn chosen(first: usize, policy: &[u32]) -> impl Iterator<Item = (usize, usize)> {
    let acting = (first..).zip(policy).filter(|(_, action)| **action != NONE);
    acting.map(|(state, &action)| (state, action as usize))
}

impl Kernel for Direct {
    fn set_stage(&mut self, stage: usize, _: &Task) -> Result<()> {
        self.program.set_stage(stage);
        Ok(())
    }

    fn backup(
        &mut self,
        step: Backup,
        next: &mut [f64],
        policy: &mut [u32],
        task: &Task,
    ) -> Result<()> {
        let actions = self.program.rules.actions().len();
        let most = self.schedule.pairs_in_part().div_ceil(if step.is_given { 1 } else { actions });
        // A small model under a long horizon needs enough parts for the threads too.
        let size = next.len().div_ceil(4).clamp(most.div_ceil(8), most);
        let parts = next.chunks_mut(size).zip(policy.chunks_mut(size)).enumerate();
        let found = parts::map(task, parts, |(part, (next, policy))| {
            let (first, mut gains) = (part * size, 0.0_f64);
            let (mut best, states) = (vec![NONE; next.len()], first..first + next.len());
            next.fill(f64::NEG_INFINITY);
            let consider = |pair: Pair| {
                let mut q = 0.0;
                for ((chance, &reward), &place) in
                    pair.chances.iter().zip(pair.rewards).zip(pair.places)
                {
                    q += chance * (reward + step.gamma * value_at(step.values, place));
                    gains = if reward > gains { reward } else { gains };
                }
                if q > next[pair.state - first] {
                    (next[pair.state - first], best[pair.state - first]) = (q, pair.action as u32);
                }
            };
            let mut enumerator = Enumerator::new(&self.program, &self.schedule);
            if step.is_given {
                enumerator.visit(chosen(first, policy), consider)?;
            } else {
                enumerator.visit(pairs(states, actions), consider)?;
                policy.copy_from_slice(&best);
            }
            match next.iter().position(|&value| value == f64::INFINITY) {
                Some(state) => Err(explain::state(&self.program, first + state)),
                None => Ok((enumerator.terms, gains)),
            }
        })?;
        (self.terms, self.gains) = (0, 0.0);
        for part in found {
            let (terms, gains) = part?;
            (self.terms, self.gains) = (self.terms.max(terms), self.gains.max(gains));
        }
        Ok(())
    }

    fn follow(
        &mut self,
        policy: &[u32],
        values: &[f64],
        next: &mut [f64],
        task: &Task,
    ) -> Result<()> {
        let size = self.schedule.pairs_in_part();
        let parts = next.chunks_mut(size).zip(policy.chunks(size)).enumerate();
        let follow = |(part, (next, policy)): (usize, (&mut [f64], &[u32]))| {
            next.fill(0.0);
            let mut enumerator = Enumerator::new(&self.program, &self.schedule);
            enumerator.visit(chosen(part * size, policy), |pair| {
                let outcomes = pair.chances.iter().zip(pair.places);
                let mean = outcomes.map(|(chance, &place)| chance * value_at(values, place)).sum();
                next[pair.state - part * size] = mean;
            })
        };
        parts::stream(task, parts, follow, |done| done)
    }

    fn rounding(&self) -> Rounding {
        let sums = self.terms * self.schedule.sums();
        Rounding::new(self.schedule.roundings + sums + 4, self.gains)
    }

    fn follow_cost(&self) -> f64 {
        self.cost() / self.program.rules.actions().count()
    }

    fn cost(&self) -> f64 {
        self.schedule.cost(&self.program)
    }
}
