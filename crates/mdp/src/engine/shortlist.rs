//! Where states have many actions, a backup costs more than all else. Each one therefore keeps the
//! few best actions of every state, and the far smaller model that has only those is solved. That
//! gains at least as much as a step of policy iteration.

use super::{Derived, Iterate, NONE, Problem, Residual, Run};
use crate::Result;
use crate::model::Rows;
use crate::team::Pieces;

/// The mean number of actions from which a shortlist pays.
const MANY_ACTIONS: usize = 64;
/// A shortlist has a sixteenth of the actions, up to this many.
const LONGEST: usize = 8;
const MOST_ROUNDS: usize = 100;

pub fn pays(rows: &Rows) -> bool {
    rows.pair_count() >= MANY_ACTIONS * rows.states()
}

/// Returns the last residual, or nothing if the rounds have run out.
pub fn policy_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    run: &mut Run,
) -> Result<Option<Residual>> {
    let (rows, states) = (problem.rows, problem.rows.states());
    let length = (rows.pair_count() / states / 16).min(LONGEST);
    let mut lists = vec![NONE; states * length];
    let (mut short, mut stalls) = (Derived::new(rows, 0, 0, 0), 0);
    for round in 0..MOST_ROUNDS {
        let last_policy = iterate.policy.clone();
        let residual = rank(problem, iterate, &mut lists, length, run)?;
        let is_new = |&(state, &pair): &(usize, &u32)| {
            round == 0 || short.source_pair(short.own_pair(state, pair)) != pair
        };
        let newcomers = iterate.policy.iter().enumerate().filter(is_new).count();
        // If the best actions were all on the last lists, only rounding is left.
        stalls += usize::from(newcomers == 0);
        if problem.is_settled(residual, target) || run.is_exhausted() || stalls > 1 {
            return Ok(Some(residual));
        }

        // The last policy stays on the lists, as it is sure to end.
        let (pairs, mean) = (lists.len() + states, problem.outcome_count() / rows.pair_count());
        short = Derived::new(rows, states, pairs, pairs * (mean + 1));
        for (state, (list, &last)) in lists.chunks(length).zip(&last_policy).enumerate() {
            (0..length).for_each(|place| rows.prefetch(&lists[state * length + place..]));
            let mut pairs = [last; LONGEST + 1];
            pairs[..length].copy_from_slice(list);
            pairs.sort_unstable();
            let distinct = pairs.chunk_by(u32::eq).map(|same| same[0]).filter(|&pair| pair != NONE);
            distinct.for_each(|pair| short.copy(problem, pair as usize, |next| next));
            short.rows.push_state();
        }
        if problem.may_not_end() {
            iterate.policy = last_policy;
        }
        iterate
            .policy
            .iter_mut()
            .enumerate()
            .for_each(|(s, pair)| *pair = short.own_pair(s, *pair));
        let start = problem.may_not_end().then(|| iterate.policy.clone());
        let share = if newcomers > states / 4 { 1e-3 } else { 0.0 };
        let aim = (target / 2.0).max(share * residual.span());
        super::choose(short.problem(problem), iterate, aim, run)?;
        if let Some(start) = start {
            super::linear::Evaluator::new(short.problem(problem), &start)
                .mend(&mut iterate.policy)?;
        }
        iterate.policy.iter_mut().for_each(|pair| *pair = short.source_pair(*pair));
        iterate.is_warm = true;
    }
    Ok(None)
}

/// A backup that also puts the `length` best pairs of each state in `lists`.
fn rank(
    problem: Problem,
    iterate: &mut Iterate,
    lists: &mut [u32],
    length: usize,
    run: &mut Run,
) -> Result<Residual> {
    let (rows, values) = (problem.rows, &iterate.values[..]);
    let highest =
        values[..rows.states() + usize::from(rows.ends)].iter().fold(f64::MIN, |a, &b| a.max(b));
    let size = super::largest(values);
    // No pair can be worth more than its reward and this.
    let prospect = problem.gamma * highest + rows.defect * size + 2.0 * problem.noise(size);
    let (mut next, mut policy) = (Pieces(&mut iterate.next), Pieces(&mut iterate.policy));
    let mut lists = Pieces(lists);
    let parts = rows.parts().into_iter().map(|states| {
        let len = states.len();
        (next.take(len), policy.take(len), lists.take(len * length), states)
    });
    let found = run.team.map(parts, |(next, policy, lists, states)| {
        for (index, list) in lists.chunks_mut(length).enumerate() {
            let best = best_few(problem, states.start + index, values, prospect, list);
            (policy[index], next[index]) = (list[0], if list[0] == NONE { 0.0 } else { best });
        }
        Residual::between(&values[states], next)
    });
    problem.conclude(found, run)
}

/// Fills `list` with the best pairs of `state`, the first of the best first, and returns its q.
#[inline(never)]
fn best_few(
    problem: Problem,
    state: usize,
    values: &[f64],
    prospect: f64,
    list: &mut [u32],
) -> f64 {
    let (mut qs, last) = ([f64::NEG_INFINITY; LONGEST], list.len() - 1);
    list.fill(NONE);
    for pair in problem.rows.pairs(state) {
        if problem.rewards[pair] + prospect <= qs[last] {
            continue;
        }
        let q = problem.q(pair, values);
        if q > qs[last] {
            let mut place = last;
            while place > 0 && q > qs[place - 1] {
                (qs[place], list[place]) = (qs[place - 1], list[place - 1]);
                place -= 1;
            }
            (qs[place], list[place]) = (q, pair as u32);
        }
    }
    qs[0]
}
