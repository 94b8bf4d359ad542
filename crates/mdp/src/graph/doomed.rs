//! The states that cannot be sure to avoid a dead end.

use super::Reverse;
use crate::model::Rows;

pub struct Doomed {
    /// One for each state, and one for the end.
    pub states: Vec<bool>,
    /// Whether each pair may lead to one of those.
    pub pairs: Vec<bool>,
}

/// A state is doomed if all its pairs are or, under a policy with these `weights`, if any that it
/// takes is.
pub fn doomed(
    rows: &Rows,
    dead_ends: impl Iterator<Item = u32>,
    weights: Option<&[f64]>,
) -> Doomed {
    let dead_ends: Vec<u32> = dead_ends.collect();
    if dead_ends.is_empty() {
        return Doomed {
            states: vec![false; rows.states() + 1],
            pairs: vec![false; rows.pair_count()],
        };
    }
    unavoidable(rows, &Reverse::new(rows), dead_ends, |pair, safe_pairs| {
        weights.map_or(safe_pairs == 0, |weights| weights[pair] > 0.0)
    })
}

/// The states of `open`, and each other that `is_lost` with a pair that may lead to one of these,
/// given how many of its pairs are still safe.
pub fn unavoidable(
    rows: &Rows,
    reverse: &Reverse,
    mut open: Vec<u32>,
    is_lost: impl Fn(usize, u32) -> bool,
) -> Doomed {
    let (mut states, mut pairs) = (vec![false; rows.states() + 1], vec![false; rows.pair_count()]);
    open.iter().for_each(|&state| states[state as usize] = true);
    let mut safe: Vec<u32> = (0..rows.states()).map(|s| rows.pairs(s).len() as u32).collect();
    while let Some(state) = open.pop() {
        for pair in reverse.pairs_into(state).filter(|&it| !std::mem::replace(&mut pairs[it], true))
        {
            let owner = reverse.owner[pair] as usize;
            safe[owner] -= 1;
            if is_lost(pair, safe[owner]) && !std::mem::replace(&mut states[owner], true) {
                open.push(owner as u32);
            }
        }
    }
    Doomed { states, pairs }
}
