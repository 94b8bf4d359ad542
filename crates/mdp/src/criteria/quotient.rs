//! Merges each end component into one state, which has all the ways out of the component and one
//! more pair that stands for staying in it.

use std::iter::repeat;

use crate::engine::{Bellman, Derived};
use crate::graph::{EndComponents, Reverse};
use crate::model::Rows;
use crate::operator::NONE;

/// A component is represented by its first member. The others keep their numbers and lose their
/// pairs.
pub struct Quotient<'a> {
    pub merged: Derived,
    rows: &'a Rows,
    ends: &'a EndComponents,
}

impl<'a> Quotient<'a> {
    /// Staying ends the episode with the reward that `stay` gives for the component. Where it gives
    /// none, staying is worth −∞.
    pub fn new(
        bellman: Bellman<'a>,
        ends: &'a EndComponents,
        stay: impl Fn(usize) -> Option<f64>,
    ) -> Self {
        let rows = bellman.rows;
        let mut merged = Derived::sized_as(rows);
        merged.rows.ends = true;
        for state in 0..rows.end() {
            let component = ends.of[state as usize] as usize;
            let is_merged = component != NONE as usize;
            let members =
                if is_merged { ends.members(component) } else { std::slice::from_ref(&state) };
            if members[0] == state {
                for member in members.iter().map(|&member| member as usize) {
                    let exits = rows.pairs(member).filter(|&pair| !ends.inside[pair]);
                    merged.copy(bellman, member, exits, |next| representative(ends, next));
                }
                if is_merged {
                    let (next, reward) = stay(component).map_or((state, -1.0), |r| (rows.end(), r));
                    merged.push([next].into_iter(), &[1.0], reward);
                }
            }
            merged.rows.push_state();
        }
        Self { merged, rows, ends }
    }

    /// Whether the merged `policy` stays in `component`.
    pub fn stays(&self, policy: &[u32], component: usize) -> bool {
        self.exit(policy, component).is_none()
    }

    /// The member by which the merged `policy` leaves `component`, if it does.
    fn exit(&self, policy: &[u32], component: usize) -> Option<u32> {
        let members = self.ends.members(component);
        let pairs = members.iter().flat_map(|&it| self.rows.pairs(it as usize).zip(repeat(it)));
        let mut exits = pairs.filter(|&(pair, _)| !self.ends.inside[pair]);
        exits.nth(policy[members[0] as usize] as usize).map(|(_, member)| member)
    }

    /// Gives each member the value of its component.
    pub fn spread(&self, values: &mut [f64]) {
        for state in (0..self.rows.end()).take(values.len()) {
            values[state as usize] = values[representative(self.ends, state) as usize];
        }
    }

    /// The `start` distribution of the source, in the merged model. An empty one is uniform.
    pub fn gather(&self, start: &[f64]) -> Vec<f64> {
        let (mut gathered, rows) = (vec![0.0; self.rows.states()], self.rows);
        let acting = (0..rows.end()).filter(|&state| !rows.is_terminal(state as usize));
        let share = 1.0 / acting.clone().count() as f64;
        for state in acting {
            gathered[representative(self.ends, state) as usize] +=
                start.get(state as usize).unwrap_or(&share);
        }
        gathered
    }

    /// The policy that does in the source what `policy` does in the merged model: it walks to the
    /// chosen way out of each component, or stays there by the action that `staying` gives a state.
    pub fn lift(
        &self,
        reverse: &Reverse,
        policy: &[u32],
        staying: impl Fn(usize) -> u32,
    ) -> Vec<u32> {
        let (mut lifted, mut exits) = (self.merged.to_source(policy), Vec::new());
        for component in 0..self.ends.len() {
            let members = self.ends.members(component);
            match self.exit(policy, component) {
                None => members.iter().for_each(|&s| lifted[s as usize] = staying(s as usize)),
                Some(exit) => {
                    exits.push(exit);
                    lifted[exit as usize] = lifted[members[0] as usize];
                }
            }
        }
        let inside = |pair| self.ends.inside[pair];
        reverse.layers(exits.into_iter(), inside).steer(self.rows, inside, &mut lifted);
        lifted
    }
}

fn representative(ends: &EndComponents, state: u32) -> u32 {
    match ends.of[state as usize] {
        NONE => state,
        component => ends.members(component as usize)[0],
    }
}
