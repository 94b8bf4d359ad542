//! Quick guesses at the shape of a model, from samples. A wrong one costs only time.

use crate::model::Rows;

/// A few hundred states, spread over the model with no period that a grid could share.
pub fn sample(states: usize) -> impl Iterator<Item = usize> {
    let states = states as u64;
    let spread = move |index: u32| (u64::from(index.wrapping_mul(0x9E37_79B9)) * states) >> 32;
    (0..states.min(256) as u32).map(move |index| spread(index) as usize)
}

/// Whether the numbers of the states say little about which are neighbours.
pub fn is_scattered(rows: &Rows) -> bool {
    is_scattered_by(rows, |state| state)
}

/// [`is_scattered`], were each state given another `number`.
pub fn is_scattered_by(rows: &Rows, number: impl Fn(usize) -> usize) -> bool {
    let reach = rows.states() / 32;
    let (mut steps, mut near) = (0, 0);
    for state in sample(rows.states()).take(rows.states() / 16) {
        for &next in rows.neighbours(state).iter().take(64) {
            let distance = number(state).abs_diff(number(next as usize));
            steps += usize::from(distance > 0 && next != rows.end());
            near += usize::from(distance > 0 && distance <= reach);
        }
    }
    !rows.dense && rows.states() > 200 && near * 6 < steps
}

/// Whether short steps lead to lower numbers (`true`) or to higher, if nearly all go one way.
pub fn drift(rows: &Rows) -> Option<bool> {
    leaning(rows, 10.0)
}

/// Whether the states lie along a line, as the steps either are all short or go one way so many
/// `times` more often than the other.
pub fn is_line(rows: &Rows, times: f64) -> bool {
    let reach = (rows.states() / 2).isqrt();
    let is_short = |state: usize| {
        let is_near = |&next: &u32| state.abs_diff(next as usize) <= reach || next == rows.end();
        rows.neighbours(state).iter().take(256).all(is_near)
    };
    sample(rows.states()).take(16).all(is_short) || leaning(rows, times).is_some()
}

/// [`drift`], where one way must be so many `times` likelier than the other.
fn leaning(rows: &Rows, times: f64) -> Option<bool> {
    let reach = (rows.states() / 32).max(8);
    let (mut down, mut up, mut all) = (0.0, 0.0, 0.0);
    for state in sample(rows.states()).take(64).filter(|_| !rows.dense) {
        let pairs = rows.pairs(state);
        for pair in pairs.clone().step_by(pairs.len() / 4 + 1) {
            all += 1.0;
            for (next, chance) in rows.entries(pair).take(32) {
                down += if next < state && state - next <= reach { chance } else { 0.0 };
                up += if next > state && next - state <= reach { chance } else { 0.0 };
            }
        }
    }
    let (most, least) = if down > up { (down, up) } else { (up, down) };
    (most > 0.1 * all && most > times * least).then_some(down > up)
}

/// Whether short searches from a few states mostly find the `goal`, which is sorted. That is far
/// cheaper than counting the layers around it.
pub fn is_near(rows: &Rows, goal: &[u32]) -> bool {
    let finds_goal = |start: usize| {
        let mut reached = vec![start as u32];
        for index in 0..rows.states() / 256 {
            let Some(&state) = reached.get(index) else { break };
            if goal.binary_search(&state).is_ok() {
                return true;
            }
            if reached.len() < rows.states() / 256 && state != rows.end() {
                reached.extend(rows.neighbours(state as usize));
            }
        }
        false
    };
    let starts = sample(rows.states()).take(16);
    !goal.is_empty() && starts.filter(|&start| finds_goal(start)).count() >= 8
}

/// Whether short steps nearly always lead to higher numbers.
pub fn rises(rows: &Rows) -> bool {
    drift(rows) == Some(false)
}

/// Whether a search from the first state comes to half of all, and so does one from the last that it
/// found. Most models with several closed sets fail that.
pub fn seems_connected(rows: &Rows) -> bool {
    let farthest = |root: u32| {
        let (mut is_seen, mut found) = (vec![false; rows.states() + 1], vec![root]);
        for at in 0..=rows.states() / 2 {
            let neighbours = rows.neighbours(*found.get(at)? as usize).iter();
            found.extend(
                neighbours.filter(|&&s| !std::mem::replace(&mut is_seen[s as usize], true)),
            );
            if found.len() > rows.states() / 2 + 1 {
                break;
            }
        }
        found.pop()
    };
    farthest(0).and_then(farthest).is_some()
}
