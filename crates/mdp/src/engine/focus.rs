//! Policy iteration can creep: a boundary between two actions moves a few states each round, while
//! the rest of the model has nothing to do. That stretch is then solved as a model of its own.

use super::{Derived, Iterate, NONE, Problem, Run, krylov};
use crate::Result;

/// The states are watched in at most this many stretches of equal length.
const STRETCHES: usize = 128;
/// A focus takes in so many stretches on each side of a busy one, for the boundary to move into.
const MARGIN: usize = 4;
const FEWEST_STATES: usize = 1024;

/// The most that a change of action has gained in each stretch.
pub struct Activity {
    /// The base-2 logarithm of the length of a stretch.
    shift: u32,
    gains: [f64; STRETCHES],
}

impl Activity {
    pub fn new(states: usize) -> Self {
        Self {
            shift: states.div_ceil(STRETCHES).next_power_of_two().ilog2(),
            gains: [0.0; STRETCHES],
        }
    }

    pub fn note(&mut self, state: usize, gain: f64) {
        let most = &mut self.gains[state >> self.shift];
        *most = super::bellman::larger(*most, gain);
    }

    /// Whether no action has changed.
    pub fn is_quiet(&self) -> bool {
        super::largest(&self.gains) == 0.0
    }

    /// If the changes that matter lie in a small part of the model, solves that part, with the
    /// values of all other states held as they are.
    pub fn solve_busiest(
        &self,
        problem: Problem,
        iterate: &mut Iterate,
        target: f64,
        run: &mut Run,
    ) -> Result<()> {
        let (rows, most) = (problem.rows, super::largest(&self.gains));
        let is_near = |stretch: usize| {
            let around = stretch.saturating_sub(MARGIN)..STRETCHES.min(stretch + MARGIN + 1);
            self.gains[around].iter().any(|&gain| gain > most / 20.0)
        };
        let stretch =
            |index: usize| index << self.shift..rows.states().min((index + 1) << self.shift);
        let states: Vec<usize> =
            (0..STRETCHES).filter(|&index| is_near(index)).flat_map(stretch).collect();
        if states.is_empty() || states.len() * 3 > rows.states() || rows.states() < FEWEST_STATES {
            return Ok(());
        }

        let end = states.len() as u32;
        let mut places = vec![end; rows.states() + 1];
        let mut held = iterate.values.clone();
        states
            .iter()
            .zip(0..)
            .for_each(|(&state, place)| (places[state], held[state]) = (place, 0.0));
        let members: Vec<u32> = states.iter().map(|&state| state as u32).collect();
        let mut part = Derived::of_states(problem, &members, &places, |_| true);
        part.rows.ends = true;
        for (reward, &pair) in part.rewards.iter_mut().zip(&part.origin) {
            *reward = problem.q(pair as usize, &held);
        }
        let own_pair =
            |(place, &state): (usize, &usize)| part.own_pair(place, iterate.policy[state]);
        let mut inner = Iterate::new(states.iter().enumerate().map(own_pair).collect());
        inner.values.iter_mut().zip(&states).for_each(|(value, &s)| *value = iterate.values[s]);
        let inside = Problem { rows: &part.rows, ..problem.with_rewards(&part.rewards) };
        let target = target.max(most * 1e-4);
        run.aside(|run| krylov::policy_iteration(inside, &mut inner, target, run))?;
        for (place, state) in
            states.into_iter().enumerate().filter(|(at, _)| inner.policy[*at] != NONE)
        {
            iterate.values[state] = inner.values[place];
            iterate.policy[state] = part.source_pair(inner.policy[place]);
        }
        Ok(())
    }
}
