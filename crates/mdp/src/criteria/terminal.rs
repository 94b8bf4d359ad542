//! Terminal states that are not worth 0, turned into ordinary pairs.

use crate::engine::{Bellman, Derived};
use crate::graph::{self, Doomed};
use crate::operator::NONE;

/// A model with the same states, in which each finite worth is paid by one last step, and nothing
/// leads to a state that is worth −∞.
pub struct Plain<'a> {
    pub model: Derived,
    source: Bellman<'a>,
    /// Whether each state is worth −∞.
    pub is_doomed: Vec<bool>,
}

impl<'a> Plain<'a> {
    /// `worths` are in order. `weights` are those of the policy to evaluate, if there is one.
    pub fn new(source: Bellman<'a>, worths: &[(u32, f64)], weights: Option<&[f64]>) -> Self {
        let rows = source.rows;
        let dead_ends = worths.iter().filter(|it| it.1.is_infinite()).map(|it| it.0);
        let Doomed { states: is_doomed, pairs: risks_doom } =
            graph::doomed(rows, dead_ends, weights);
        // As a terminal state, a doomed one would hold the residual's range at 0 and slow the sweeps.
        let survivor =
            (0..rows.end()).find(|&s| !is_doomed[s as usize] && !rows.is_terminal(s as usize));
        let (mut model, mut worths) = (Derived::sized_as(rows), worths.iter().peekable());
        for (state, &is_doomed) in is_doomed[..rows.states()].iter().enumerate() {
            let worth = worths.next_if(|it| it.0 as usize == state);
            if is_doomed {
                model.push([survivor.unwrap_or(rows.end())].into_iter(), &[1.0], 0.0);
                model.rows.ends |= survivor.is_none();
            } else if let Some(&(_, worth)) = worth {
                model.push([rows.end()].into_iter(), &[1.0], worth);
                model.rows.ends = true;
            } else {
                let safe = rows.pairs(state).filter(|&pair| !risks_doom[pair]);
                model.copy(source, state, safe, |next| next);
            }
            model.rows.push_state();
        }
        Self { model, source, is_doomed }
    }

    /// A policy's `weights`, for the pairs of this model.
    pub fn weights(&self, weights: &[f64]) -> Vec<f64> {
        let (own, source) = (&self.model, self.source.rows);
        let of_state = |state| {
            own.origin[own.rows.pairs(state)].iter().map(move |&action| {
                if action == NONE { 1.0 } else { weights[source.pair(state, action)] }
            })
        };
        (0..source.states()).flat_map(of_state).collect()
    }

    /// Makes `values` and `policy` those of the source.
    pub fn restore(&self, values: &mut [f64], policy: &mut [u32]) {
        policy.copy_from_slice(&self.model.to_source(policy));
        for state in (0..self.source.rows.states()).filter(|&state| self.is_doomed[state]) {
            values[state] = f64::NEG_INFINITY;
            if let Some(choice) = policy.get_mut(state) {
                *choice = self.source.rows.find_action(state, |_| true);
            }
        }
    }
}
