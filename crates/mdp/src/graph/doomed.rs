//! The states that cannot be sure to avoid a dead end.

use super::Reverse;
use crate::model::Rows;

pub struct Doomed {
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
    let (mut states, mut pairs) = (vec![false; rows.states()], vec![false; rows.pair_count()]);
    let mut open: Vec<u32> = dead_ends.inspect(|&state| states[state as usize] = true).collect();
    if !open.is_empty() {
        let reverse = Reverse::new(rows);
        let mut safe: Vec<usize> =
            (0..rows.states()).map(|state| rows.pairs(state).len()).collect();
        while let Some(state) = open.pop() {
            for pair in
                reverse.pairs_into(state).filter(|&it| !std::mem::replace(&mut pairs[it], true))
            {
                let owner = reverse.owner[pair] as usize;
                safe[owner] -= 1;
                let is_doomed = weights.map_or(safe[owner] == 0, |weights| weights[pair] > 0.0);
                if is_doomed && !std::mem::replace(&mut states[owner], true) {
                    open.push(owner as u32);
                }
            }
        }
    }
    Doomed { states, pairs }
}
