//! The rows of one policy in single precision, as a sliced ELLPACK matrix (Monakov and others, 2010).
//! Each of sixteen SIMD lanes has a state, so a sweep has no row's end to guess, and reads a fraction
//! of the model's bytes.

use std::array::from_fn;
use std::ops::Range;

use super::Bellman;
use crate::memory;
use crate::operator::{NONE, Residual, larger};

pub const LANES: usize = 16;
/// A number for each state of a group.
pub type Lanes = [f32; LANES];

/// A smaller chance would make subnormal products, which some processors are very slow at.
const NEGLIGIBLE: f64 = 1e-15;

/// Some slices, each a group of states. A slot holds one outcome of each row of a group.
pub struct SlicedEll {
    pub groups: Range<usize>,
    /// The adopted pairs of each group.
    pairs: Vec<[u32; LANES]>,
    layouts: Vec<Slots>,
    /// Each slot's chances times γ; 0 for a row that has run out.
    chances: Vec<Lanes>,
    successors: Vec<[u32; LANES]>,
    /// Each slot's first successor if the others follow it, as they often do on a grid, or [`NONE`].
    runs: Vec<u32>,
}

/// The slots of a group.
#[derive(Clone, Default)]
struct Slots {
    used: Range<u32>,
    /// How far `used` may reach without moving.
    limit: u32,
    /// A bit for each lane whose row is too long for them, and is read from the model.
    apart: u16,
}

impl SlicedEll {
    pub fn new(groups: Range<usize>) -> Self {
        let (pairs, layouts) =
            (vec![[NONE; LANES]; groups.len()], vec![Slots::default(); groups.len()]);
        Self {
            groups,
            pairs,
            layouts,
            chances: Vec::new(),
            successors: Vec::new(),
            runs: Vec::new(),
        }
    }

    /// Copies the rows in which `policy`, which covers all states, differs from the last one.
    pub fn adopt(&mut self, bellman: Bellman, policy: &[u32]) {
        let rows = bellman.rows;
        let outcomes = |pair: u32| if pair == NONE { 0..0 } else { rows.outcomes(pair as usize) };
        let pair_of = |state: usize| rows.first_pair[state].saturating_add(policy[state]);
        let pairs_of = |group: usize| by_lane(bellman, group, NONE, pair_of);
        let lengths = |pairs: &[u32; LANES]| from_fn(|lane| outcomes(pairs[lane]).len() as u32);
        let width = |lengths| if rows.dense { 0 } else { cheapest_width(lengths) };
        if self.runs.capacity() == 0 {
            let slots: u32 =
                self.groups.clone().map(|group| width(lengths(&pairs_of(group)))).sum();
            let room = slots as usize * 5 / 4 + 1;
            (self.chances, self.successors) = (memory::room(room), memory::room(room));
            self.runs = memory::room(room);
        }
        for ((group, adopted), layout) in
            self.groups.clone().zip(&mut self.pairs).zip(&mut self.layouts)
        {
            let pairs = pairs_of(group);
            if pairs == *adopted {
                continue;
            }
            let lengths = lengths(&pairs);
            let (width, old_width) = (width(lengths), layout.used.len() as u32);
            layout.apart = marked(|lane| lengths[lane] > width);
            if layout.used.start + width > layout.limit {
                layout.used.start = self.runs.len() as u32;
                layout.limit = layout.used.start + width;
                self.chances.resize(layout.limit as usize, [0.0; LANES]);
                self.successors.resize(layout.limit as usize, [0; LANES]);
                self.runs.resize(layout.limit as usize, NONE);
            }
            layout.used.end = layout.used.start + width;
            let slots = layout.used.start as usize..layout.used.end as usize;
            let (chances, successors) =
                (&mut self.chances[slots.clone()], &mut self.successors[slots.clone()]);
            let changed = marked(|lane| width != old_width || pairs[lane] != adopted[lane]);
            for lane in lanes(if width > 0 { changed } else { 0 }) {
                let state = group * LANES + lane;
                rows.prefetch(|steps| Some(rows.pair(state + steps, *policy.get(state + steps)?)));
                let row = outcomes(if lengths[lane] > width { NONE } else { pairs[lane] });
                let (filled, spare) = chances.split_at_mut(row.len());
                let row = rows.successors[row.clone()].iter().zip(&rows.probabilities[row]);
                for (slot, (&next, &chance)) in successors.iter_mut().zip(filled).zip(row) {
                    let chance = if chance > NEGLIGIBLE { bellman.gamma * chance } else { 0.0 };
                    (slot.0[lane], slot.1[lane]) = (next, chance as f32);
                }
                spare.iter_mut().for_each(|chances| chances[lane] = 0.0);
            }
            for (run, next) in self.runs[slots].iter_mut().zip(successors) {
                let is_run = (0..LANES).fold(true, |is, l| is & (next[l] == next[0] + l as u32));
                *run = if is_run { next[0] } else { NONE };
            }
            *adopted = pairs;
        }
    }

    /// Sets `new`, which covers these groups, to `given` + γP `old`, which cover all.
    #[inline(never)]
    pub fn sweep(
        &self,
        bellman: Bellman,
        given: &[Lanes],
        old: &[Lanes],
        new: &mut [Lanes],
    ) -> Residual {
        // Processors without this feature may have a slow gather, or one slowed against a leak.
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx512bf16")
            && let pulp::Arch::V4(simd) = valiter_parallel::arch()
        {
            return simd.vectorize(
                #[inline(always)]
                || {
                    self.sweep_by(
                        bellman,
                        given,
                        old,
                        new,
                        #[inline(always)]
                        |all, at| gather_at_once(simd, all, at),
                    )
                },
            );
        }
        crate::vectorized(
            #[inline(always)]
            || self.sweep_by(bellman, given, old, new, gather),
        )
    }

    #[inline(always)]
    fn sweep_by(
        &self,
        bellman: Bellman,
        given: &[Lanes],
        old: &[Lanes],
        new: &mut [Lanes],
        gather: impl Fn(&[f32], &[u32; LANES]) -> Lanes,
    ) -> Residual {
        let groups = given[self.groups.clone()].iter().zip(&old[self.groups.clone()]).zip(new);
        let values = old.as_flattened();
        let [mut falls, mut rises, mut sizes] = [[f32::NEG_INFINITY; LANES]; 3];
        for ((layout, pairs), ((&given, &value), new)) in
            self.layouts.iter().zip(&self.pairs).zip(groups)
        {
            let slots = layout.used.start as usize..layout.used.end as usize;
            let mut sums = [0.0; LANES];
            let (runs, chances) = (&self.runs[slots.clone()], &self.chances[slots.clone()]);
            for ((&run, chances), successors) in
                runs.iter().zip(chances).zip(&self.successors[slots])
            {
                let found = match values.get(run as usize..).and_then(<[f32]>::first_chunk) {
                    Some(&run) => run,
                    None => gather(values, successors),
                };
                for lane in 0..LANES {
                    sums[lane] += chances[lane] * found[lane];
                }
            }
            let rest = if layout.apart == 0 {
                given
            } else {
                with_rows(given, bellman, pairs, layout.apart, values)
            };
            for lane in 0..LANES {
                sums[lane] += rest[lane];
                falls[lane] = larger(falls[lane], value[lane] - sums[lane]);
                rises[lane] = larger(rises[lane], sums[lane] - value[lane]);
                sizes[lane] = larger(sizes[lane], value[lane].abs());
            }
            *new = sums;
        }
        let [fall, high, size] =
            [falls, rises, sizes].map(|lanes| f64::from(lanes.into_iter().fold(lanes[0], larger)));
        Residual { low: -fall, high, size }
    }
}

#[inline(always)]
fn gather(values: &[f32], places: &[u32; LANES]) -> Lanes {
    // No place is past `last`, but saying so spares a branch for each.
    let (last, mut found) = (values.len().checked_sub(1).expect("there is a state"), [0.0; LANES]);
    for lane in 0..LANES {
        found[lane] = values[last.min(places[lane] as usize)];
    }
    found
}

/// [`gather`] in one instruction, which makes whole solves about an eighth faster.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline(always)]
fn gather_at_once(simd: pulp::x86::V4, values: &[f32], places: &[u32; LANES]) -> Lanes {
    let last = values.len().checked_sub(1).expect("there is a state").min(i32::MAX as usize);
    let places = simd.min_u32x16(pulp::cast(*places), simd.splat_u32x16(last as u32));
    // SAFETY: `simd` shows that the processor has the instruction, and each place is in `values`.
    pulp::cast(unsafe {
        std::arch::x86_64::_mm512_i32gather_ps::<4>(pulp::cast(places), values.as_ptr())
    })
}

/// `sums`, plus the step from each of the `apart` lanes.
#[inline(never)]
fn with_rows(
    mut sums: Lanes,
    bellman: Bellman,
    pairs: &[u32; LANES],
    apart: u16,
    values: &[f32],
) -> Lanes {
    for lane in lanes(apart) {
        sums[lane] += (bellman.gamma * bellman.rows.expect(pairs[lane] as usize, values)) as f32;
    }
    sums
}

/// The number of slots that makes a sweep over rows of these `lengths` fastest.
fn cheapest_width(lengths: [u32; LANES]) -> u32 {
    let longest = lengths.into_iter().fold(0, u32::max);
    if longest as usize * LANES <= 2 * lengths.into_iter().sum::<u32>() as usize {
        return longest;
    }
    // In nanoseconds, roughly.
    let cost = |&width: &u32| {
        let apart =
            lengths.iter().map(|&length| if length > width { 20 + u64::from(length) } else { 0 });
        4 * u64::from(width) + apart.sum::<u64>()
    };
    lengths.into_iter().min_by_key(cost).unwrap_or(longest)
}

/// A bit for each lane that `is_marked`.
#[inline(always)]
fn marked(is_marked: impl Fn(usize) -> bool) -> u16 {
    (0..LANES).fold(0, |bits, lane| bits | u16::from(is_marked(lane)) << lane)
}

#[inline(always)]
fn lanes(mut bits: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = bits.trailing_zeros() as usize;
        bits &= bits.wrapping_sub(1);
        (lane < LANES).then_some(lane)
    })
}

/// What `of` gives for each state of a group. The lanes past the last state stand for the end, and
/// are `idle`, if there is one; otherwise they repeat the last state, so that they widen no range.
#[inline(always)]
pub fn by_lane<T: Copy>(
    bellman: Bellman,
    group: usize,
    idle: T,
    of: impl Fn(usize) -> T,
) -> [T; LANES] {
    let (first, states) = (group * LANES, bellman.rows.states());
    if first + LANES <= states {
        return from_fn(|lane| of(first + lane));
    }
    let spare = if bellman.rows.ends { idle } else { of(states - 1) };
    from_fn(|lane| if first + lane < states { of(first + lane) } else { spare })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::{Builder, Labels, Outcome};

    #[test]
    fn a_sweep_is_the_product_with_each_policy_in_turn() {
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
        for states in 1..100 {
            // The first action makes runs, the second scatters, and the third is now and then long.
            let mut builder = Builder::new(Labels::numbered(states), Labels::numbered(3));
            for (state, action) in (0..states).flat_map(|s| (0..3).map(move |a| (s, a))) {
                let count = [2, 4, if state % 20 == 0 { 64 } else { 1 }][action];
                for step in 0..count {
                    let next = if action == 0 { state + step } else { rng.random_range(0..states) };
                    let (next, probability) = ((next % states) as u32, 1.0 / count as f64);
                    let terminated = states % 2 == 0 && step == 3;
                    builder.add(
                        state,
                        action,
                        Outcome { next, probability, reward: 0.0, terminated },
                    );
                }
            }
            let mdp = builder.build().unwrap();
            let (bellman, groups) =
                (Bellman::new(&mdp.rows, &mdp.rewards, 0.5), states / LANES + 1);
            let mut values: Vec<f64> = (0..states).map(|_| rng.random()).collect();
            values.push(0.0);
            let group = |group| by_lane(bellman, group, 0.0, |state| values[state] as f32);
            let (old, mut lanes) =
                (Vec::from_iter((0..groups).map(group)), SlicedEll::new(0..groups));
            for actions in [0..1, 0..3, 2..3, 1..2, 0..2, 0..1] {
                let policy = Vec::from_iter((0..states).map(|_| rng.random_range(actions.clone())));
                lanes.adopt(bellman, &policy);
                let [mut new, mut plain] = [old.clone(), old.clone()];
                let met = lanes.sweep(bellman, &old, &old, &mut new);
                lanes.sweep_by(bellman, &old, &old, &mut plain, gather);
                assert_eq!(new, plain);
                let mut steps = Residual::empty(bellman.rows.ends);
                for (state, pair) in bellman.rows.chosen_pairs(&policy) {
                    let step = bellman.q(pair, &values);
                    let found = f64::from(new.as_flattened()[state]);
                    assert!((found - values[state] - step).abs() < 1e-5, "{state} of {states}");
                    steps.add(0.0, step);
                }
                assert!((met.low - steps.low).abs() + (met.high - steps.high).abs() < 1e-5);
            }
        }
    }
}
