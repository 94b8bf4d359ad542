//! The rows of one policy, eight states abreast. A sweep then has eight sums under way at once and
//! no row's end to guess, which makes it several times faster than one over the model's own rows.

use std::ops::Range;

use super::{NONE, Problem};
use crate::memory;

const LANES: usize = 8;

pub struct Lanes {
    pub states: Range<usize>,
    /// One for each eight states, once a policy is adopted.
    groups: Vec<Group>,
    slots: Vec<Slot>,
}

struct Group {
    pairs: [u32; LANES],
    rewards: [f64; LANES],
    /// Its slots; none where the model's own rows serve better.
    used: Range<u32>,
    /// How far `used` may reach without moving.
    limit: u32,
}

/// One outcome of each row of a group. A row that has run out has a chance of 0.
#[derive(Clone, Copy, Default)]
struct Slot {
    chances: [f64; LANES],
    successors: [u32; LANES],
}

impl Lanes {
    pub fn new(states: Range<usize>) -> Self {
        Self { states, groups: Vec::new(), slots: Vec::new() }
    }

    /// Copies the rows in which `policy`, which covers all states, differs from the last one.
    pub fn adopt(&mut self, problem: Problem, policy: &[u32]) {
        let (rows, policy) = (problem.rows, policy[self.states.clone()].as_chunks::<LANES>().0);
        let outcomes = |pair: u32| if pair == NONE { 0..0 } else { rows.outcomes(pair as usize) };
        let width = |pairs: &[u32; LANES]| {
            let lengths = pairs.map(|pair| outcomes(pair).len());
            let longest = lengths.into_iter().fold(0, usize::max);
            let is_even = longest * LANES <= 3 * lengths.iter().sum::<usize>();
            if is_even { longest as u32 } else { 0 }
        };
        if self.groups.is_empty() {
            let idle =
                |_| Group { pairs: [NONE; LANES], rewards: [0.0; LANES], used: 0..0, limit: 0 };
            self.groups = policy.iter().map(idle).collect();
            let slots = policy.iter().map(|pairs| width(pairs) as usize).sum::<usize>();
            self.slots = memory::room(slots + slots / 4);
        }
        for (group, pairs) in self.groups.iter_mut().zip(policy).filter(|it| it.0.pairs != *it.1) {
            let (width, old_width) = (width(pairs), group.used.len() as u32);
            if group.used.start + width > group.limit {
                group.used.start = self.slots.len() as u32;
                group.limit = group.used.start + width;
                self.slots.resize(group.limit as usize, Slot::default());
            }
            group.used.end = group.used.start + width;
            let slots = &mut self.slots[group.used.start as usize..group.used.end as usize];
            for (lane, &pair) in pairs.iter().enumerate() {
                if width > old_width || width > 0 && pair != group.pairs[lane] {
                    let row = outcomes(pair);
                    let (filled, spare) = slots.split_at_mut(row.len());
                    let row = rows.successors[row.clone()].iter().zip(&rows.probabilities[row]);
                    for (slot, (&next, &chance)) in filled.iter_mut().zip(row) {
                        (slot.successors[lane], slot.chances[lane]) = (next, chance);
                    }
                    spare.iter_mut().for_each(|slot| slot.chances[lane] = 0.0);
                    group.rewards[lane] = *problem.rewards.get(pair as usize).unwrap_or(&0.0);
                }
            }
            group.pairs = *pairs;
        }
    }

    /// Sets `next` to the q of each state's pair in `policy`: the adopted one, if there is any.
    #[inline(never)]
    pub fn follow(&self, problem: Problem, policy: &[u32], values: &[f64], next: &mut [f64]) {
        let one_by_one = |pairs: &[u32], next: &mut [f64]| {
            for (next, &pair) in next.iter_mut().zip(pairs) {
                *next = if pair == NONE { 0.0 } else { problem.q(pair as usize, values) };
            }
        };
        let (grouped, rest) = next.split_at_mut(self.groups.len() * LANES);
        one_by_one(&policy[self.states.clone()][grouped.len()..], rest);
        for (group, next) in self.groups.iter().zip(grouped.as_chunks_mut::<LANES>().0) {
            if group.used.is_empty() {
                one_by_one(&group.pairs, next);
                continue;
            }
            // The sums are taken as in `Rows::expect`, so that equal actions tie to the last bit.
            let slots = &self.slots[group.used.start as usize..group.used.end as usize];
            let (mut even, mut odd) = ([0.0; LANES], [0.0; LANES]);
            for slot in slots {
                (even, odd) = (odd, slot.added_to(even, values));
            }
            let q = |lane: usize| group.rewards[lane] + problem.gamma * (even[lane] + odd[lane]);
            *next = std::array::from_fn(q);
        }
    }
}

impl Slot {
    #[inline(always)]
    fn added_to(&self, mut sums: [f64; LANES], values: &[f64]) -> [f64; LANES] {
        let mut found = [0.0; LANES];
        for (found, &next) in found.iter_mut().zip(&self.successors) {
            *found = values[next as usize];
        }
        for ((sum, chance), found) in sums.iter_mut().zip(self.chances).zip(found) {
            *sum += chance * found;
        }
        sums
    }
}
