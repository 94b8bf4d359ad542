//! The last step of a backup: add the rewards to what each action expects, and take the best.

use pulp::{Simd, WithSimd};
use valiter_mdp::operator::NONE;

use super::SLACK;
use super::pass::Tile;
use super::rewards::{Rewards, Term, add};
use super::shared::SharedSlice;

/// Gives each state of `tile` its value, and returns one in which the rules are at fault, if any.
/// No other thread may have the same states.
pub struct Choose<'a> {
    pub tile: Tile<'a>,
    pub rewards: &'a Rewards,
    pub actions: usize,
    pub gamma: f64,
    pub next: &'a SharedSlice<'a, f64>,
}

impl Choose<'_> {
    /// Under the actions of `policy`.
    pub fn given(self, policy: &[u32]) -> Option<usize> {
        self.find(|state, place| {
            let value = match policy[state] {
                NONE => self.finish(state, f64::NEG_INFINITY),
                action => self.finish(state, self.q(state, place, action as usize)),
            };
            value.is_nan() || value == f64::INFINITY
        })
    }

    /// Under the best actions, which go to `policy`.
    pub fn best(self, policy: &SharedSlice<u32>) -> Option<usize> {
        if valiter_parallel::arch().dispatch(Best { choose: &self, policy }) {
            return None;
        }
        self.find(|state, place| {
            // A fault becomes ∞, which wins, and so comes to light.
            let q = |action| (action as u32, self.q(state, place, action).min(f64::INFINITY));
            let better = |best: (u32, f64), it: (u32, f64)| if it.1 > best.1 { it } else { best };
            let (action, top) = (0..self.actions).map(q).fold((NONE, f64::NEG_INFINITY), better);
            !self.decide(state, top, action, policy)
        })
    }

    /// The first state of the tile that passes `test`, which also gets its place.
    #[inline(always)]
    fn find(&self, mut test: impl FnMut(usize, usize) -> bool) -> Option<usize> {
        let mut placed = self.tile.states.iter().zip(self.tile.places);
        placed.find(|&(&state, &place)| test(state, place)).map(|(&state, _)| state)
    }

    /// The value of an action, but for the terms of the state alone.
    #[inline(always)]
    fn q(&self, state: usize, place: usize, action: usize) -> f64 {
        let entry = |term: &Term| term.scale * term.table[term.key(state) * self.actions + action];
        let later = self.gamma * self.tile.expected[place + action];
        self.rewards.acting.iter().map(entry).fold(later, add)
    }

    /// Writes and returns the value of `state`, whose action is worth `q`.
    #[inline(always)]
    fn finish(&self, state: usize, q: f64) -> f64 {
        let value = add(q, self.rewards.of_state(state));
        // SAFETY: each state is in one tile.
        unsafe { self.next.write(state, &[value]) };
        value
    }

    /// Writes the value and the action of `state`. Returns false if the value is NaN or ∞.
    #[inline(always)]
    fn decide(&self, state: usize, q: f64, action: u32, policy: &SharedSlice<u32>) -> bool {
        let value = self.finish(state, q);
        // SAFETY: each state is in one tile.
        unsafe { policy.write(state, &[if value == f64::NEG_INFINITY { NONE } else { action }]) };
        value < f64::INFINITY
    }
}

/// Now and then, a state that comes well after the one `at`. The states of a tile lie in many short
/// stretches, which the processor does not foresee.
#[inline(always)]
pub fn ahead(states: &[usize], at: usize) -> Option<usize> {
    states.get(at + 96).copied().filter(|_| at.is_multiple_of(4))
}

/// [`Choose::best`] on vectors. It says whether all that it met were numbers.
struct Best<'a> {
    choose: &'a Choose<'a>,
    policy: &'a SharedSlice<'a, u32>,
}

/// A term's entries from those of one state on, and its scale.
type Row<'a> = (&'a [f64], f64);

impl WithSimd for Best<'_> {
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> bool {
        // With a known number of terms, the loop over them unrolls.
        let row = |term: &Term| (&[][..], term.scale);
        match &self.choose.rewards.acting[..] {
            [] => self.run(simd, [], []),
            [one] => self.run(simd, [one], [row(one)]),
            [one, other] => self.run(simd, [one, other], [row(one), row(other)]),
            terms => self.run(simd, Vec::from_iter(terms), Vec::from_iter(terms.iter().map(row))),
        }
    }
}

impl Best<'_> {
    #[inline(always)]
    fn run<'t, S: Simd>(
        &self,
        simd: S,
        terms: impl AsRef<[&'t Term]>,
        mut rows: impl AsMut<[Row<'t>]>,
    ) -> bool {
        let Self { choose, policy } = *self;
        let (Choose { tile, actions, gamma, .. }, terms, rows) =
            (choose, terms.as_ref(), rows.as_mut());
        let (actions, gamma) = (*actions, simd.splat_f64s(*gamma));
        let mut sum = simd.splat_f64s(0.0);
        for (at, (&state, &place)) in tile.states.iter().zip(tile.places).enumerate() {
            if let Some(later) = ahead(tile.states, at) {
                choose.next.prefetch(later);
                policy.prefetch(later);
                choose.rewards.prefetch(later);
            }
            let mut open = actions;
            for ((row, _), term) in rows.iter_mut().zip(terms) {
                let key = term.key(state);
                *row = &term.table[key * actions..];
                open = term.open.get(key).map_or(open, |&own| open.min(own as usize));
            }
            let (top, action) = scan(simd, gamma, &tile.expected[place..], rows, open, &mut sum);
            if !choose.decide(state, top, action, policy) {
                return false;
            }
        }
        !simd.reduce_sum_f64s(sum).is_nan()
    }
}

/// The largest value among the first so many `actions`, and the first that has it. The values are also added to
/// `sum`, which so keeps any NaN of an allowed action.
#[inline(always)]
fn scan<S: Simd>(
    simd: S,
    gamma: S::f64s,
    expected: &[f64],
    rows: &[Row],
    actions: usize,
    sum: &mut S::f64s,
) -> (f64, u32) {
    const COUNTING: [f64; SLACK] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    #[inline(always)]
    fn load<S: Simd>(numbers: &[f64], at: usize) -> S::f64s {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&numbers[at..at + S::F64_LANES]))
    }
    let (ruin, count) = (simd.splat_f64s(f64::NEG_INFINITY), simd.splat_f64s(actions as f64));
    let (mut best, mut chosen, mut numbers) = (ruin, count, load::<S>(&COUNTING, 0));
    let mut first = 0;
    while first < actions {
        let mut q = simd.mul_f64s(gamma, load::<S>(expected, first));
        let mut is_closed = simd.greater_than_or_equal_f64s(numbers, count);
        for &(row, scale) in rows {
            let reward = simd.mul_f64s(simd.splat_f64s(scale), load::<S>(row, first));
            is_closed = simd.or_m64s(is_closed, simd.equal_f64s(reward, ruin));
            q = simd.add_f64s(q, reward);
        }
        q = simd.select_f64s(is_closed, ruin, q);
        chosen = simd.select_f64s(simd.greater_than_f64s(q, best), numbers, chosen);
        (best, *sum) = (simd.max_f64s(q, best), simd.add_f64s(*sum, q));
        numbers = simd.add_f64s(numbers, simd.splat_f64s(S::F64_LANES as f64));
        first += S::F64_LANES;
    }
    let top = simd.reduce_max_f64s(best);
    let is_top = simd.equal_f64s(best, simd.splat_f64s(top));
    let place = simd.reduce_min_f64s(simd.select_f64s(is_top, chosen, count));
    // The low bits of this sum are the whole number itself.
    (top, (place + (1_u64 << 52) as f64).to_bits() as u32)
}
