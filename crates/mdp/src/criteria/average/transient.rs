//! What the transient states of a reward process inherit from its recurrent classes: a total reward,
//! which ends with one more step on arriving in a class.

use crate::criteria::{Aim, Answer, Guess, certify};
use crate::engine::{Bellman, Derived};
use crate::operator::NONE;
use crate::task::Task;
use crate::{Result, memory};

/// A guess at the steps that a transient state takes to settle.
pub const STEPS: f64 = 100.0;

pub struct Transient<'a> {
    /// The transient states and those that they lead to, in order. `stopped` has only these.
    members: Vec<usize>,
    stopped: Derived,
    is_recurrent: &'a [bool],
    /// What the rounding of a stochastic policy's rows can do to any visits.
    distortion: f64,
}

impl<'a> Transient<'a> {
    pub fn new(process: Bellman, is_recurrent: &'a [bool]) -> Self {
        let (rows, mut places) = (process.rows, memory::zeros::<u32>(is_recurrent.len() + 1));
        for state in (0..rows.states()).filter(|&state| !is_recurrent[state]) {
            places[state] = NONE;
            rows.neighbours(state).iter().for_each(|&next| places[next as usize] = NONE);
        }
        let mut members = memory::room(rows.states());
        members.extend((0..rows.states()).filter(|&state| places[state] == NONE));
        let end = members.len() as u32;
        members.iter().chain([&rows.states()]).zip(0..).for_each(|(&state, at)| places[state] = at);
        let mut stopped = Derived::sized_as(rows);
        stopped.rows.ends = true;
        for &state in &members {
            match is_recurrent[state] {
                true => stopped.push([end].into_iter(), &[1.0], 0.0),
                false => stopped.copy(process, state, rows.pairs(state), |to| places[to as usize]),
            }
            stopped.rows.push_state();
        }
        let distortion = process.mixture.map_or(0.0, |mixture| mixture.distortion());
        Self { members, stopped, is_recurrent, distortion }
    }

    /// Gives each transient state what it can expect of `known` on arrival, plus the `reward` of each
    /// step on the way, which comes with its error. `guess` gives a state's likely result.
    pub fn extend(
        &self,
        known: &mut Answer,
        reward: impl Fn(usize) -> (f64, f64),
        guess: Option<impl Fn(usize) -> f64>,
        aim: Aim,
        task: &mut Task,
    ) -> Result<()> {
        let (rows, members) = (&self.stopped.rows, self.members.iter().copied());
        // The largest error of a step on the way, and of an arrival.
        let mut most = [0.0_f64; 2];
        let paid = |state: usize| {
            let is_last = self.is_recurrent[state];
            let (reward, error) =
                if is_last { (known.values[state], known.bound(state)) } else { reward(state) };
            let error = error + self.distortion * reward.abs();
            most[usize::from(is_last)] = error.max(most[usize::from(is_last)]);
            (reward, error)
        };
        let mut columns = (memory::room(rows.states()), memory::room(rows.states()));
        columns.extend(members.clone().map(paid));
        let (rewards, errors): (Vec<f64>, Vec<f64>) = columns;
        let bellman = Bellman { always_ends: true, ..Bellman::new(rows, &rewards, 1.0) };
        let from = |values: Option<Vec<f64>>| Guess {
            is_warm: values.is_some(),
            values,
            policy: Some(memory::zeros(rows.states())),
        };
        let start = Vec::from_iter(members.clone().filter_map(|s| aim.start.get(s).copied()));
        let (aim, mut steps) = (Aim { start: &start, ..aim }, STEPS);
        let guess = guess.map(|guess| {
            memory::collect(
                (0..rows.states() + 1)
                    .map(|at| self.members.get(at).map_or(0.0, |&state| guess(state))),
            )
        });
        let found = certify::solve(bellman, from(guess), aim, &mut steps, task)?;

        // The errors add up as rewards do. Mostly the largest, taken at every step, is small enough.
        let crude = 1.01 * (most[0] * steps + most[1]);
        let mut inherited = None;
        if (crude + found.error).is_finite()
            && crude > 10.0 * found.error.max(aim.allowed(bellman, &found.values, crude)?)
        {
            let rough = Aim { tol: found.error.max(aim.tol), share: 0.1, ..aim };
            let adding = bellman.with_rewards(&errors);
            inherited = Some(certify::solve(adding, from(None), rough, &mut steps, task)?);
        }
        for (at, state) in members.enumerate().filter(|(_, state)| !self.is_recurrent[*state]) {
            let own = inherited.as_ref().map_or(crude, |it| 1.01 * (it.values[at] + it.bound(at)));
            known.values[state] = found.values[at];
            known.own_errors[state] = found.error_of(at) + own.min(crude);
        }
        known.falls_short |= found.falls_short;
        Ok(())
    }
}
