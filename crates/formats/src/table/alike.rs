//! Labels that differ only in case or spaces. Genotypes do, but it is more often a slip.

use foldhash::HashMap;
use valiter_mdp::{Labels, Mdp};

use crate::error::{Faults, Result, quoted, refuse};
use crate::label;

/// Finds the states without rows that are another state, typed differently.
pub fn check_mentions(states: &Labels, mentions: &[(u32, u32)]) -> Faults {
    let mut faults = Faults::default();
    if mentions.is_empty() || states.is_numbered() {
        return faults;
    }
    let likeness = |&(state, line)| (label::likeness(&states.get(state as usize)), (state, line));
    let mut suspects: HashMap<_, _> = mentions.iter().map(likeness).collect();
    for (state, name) in (0..).zip(states.iter()) {
        let likeness = label::likeness(&name);
        if let Some(&(suspect, line)) = suspects.get(&likeness).filter(|found| found.0 != state) {
            let (suspect, name) = (quoted(&*states.get(suspect as usize)), quoted(&*name));
            faults.add(
                line,
                format!(
                    "the next state {suspect} has no rows, and differs from the state {name} only \
                     in case, spaces or spelling; write both alike, or rename one"
                ),
            );
            suspects.remove(&likeness);
        }
    }
    faults
}

/// Each label that looks like an earlier one, after that one.
pub fn pairs(labels: &Labels) -> Vec<(usize, usize)> {
    // Larger tables are written by programs.
    const MOST_TYPED: usize = 20_000;
    let typed = if labels.is_numbered() || labels.len() > MOST_TYPED { 0 } else { labels.len() };
    let mut seen = HashMap::default();
    let earlier = |index| Some((seen.insert(label::likeness(&labels.get(index)), index)?, index));
    (0..typed).filter_map(earlier).collect()
}

/// Names the first of `pairs`, which are `kinds`.
pub fn note(kinds: &str, labels: &Labels, pairs: &[(usize, usize)]) -> Option<String> {
    let &(one, other) = pairs.first()?;
    let (one, other) = (quoted(&*labels.get(one)), quoted(&*labels.get(other)));
    Some(format!("{one} and {other} look alike, but are read as two {kinds}"))
}

/// Refuses `pairs` of states that are one state cut in two: nothing leads to one half, and each
/// has actions that the other lacks.
pub fn check_split(mdp: &Mdp, pairs: &[(usize, usize)]) -> Result<()> {
    if pairs.is_empty() {
        return Ok(());
    }
    let mut reached = vec![false; mdp.states().len()];
    let outcomes = (0..mdp.pair_count()).flat_map(|pair| mdp.outcomes(pair));
    outcomes.for_each(|outcome| reached[outcome.next as usize] = true);
    for (stray, other) in pairs.iter().flat_map(|&(one, other)| [(other, one), (one, other)]) {
        let mut actions = mdp.pairs(stray).map(|pair| mdp.action(pair));
        if !reached[stray] && actions.all(|action| mdp.pair(other, action).is_none()) {
            let [stray, other] = [stray, other].map(|state| quoted(&*mdp.states().get(state)));
            refuse!(
                "nothing leads to the state {stray}, and it differs from the state {other} only \
                 in case, spaces or spelling; write both alike, or rename one"
            );
        }
    }
    Ok(())
}
