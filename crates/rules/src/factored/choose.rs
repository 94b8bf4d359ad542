//! The last step of a backup: add the rewards to what each action expects, and take the best.

use pulp::{Simd, WithSimd};

use super::SLACK;
use super::pass::Tile;
use super::rewards::{Rewards, Term, add};
use super::shared::Shared;
use crate::operator::NONE;

/// Gives each state of `tile` its value, and returns one in which the rules are at fault, if any.
/// No other thread may have the same states.
pub struct Choose<'a> {
    pub tile: Tile<'a>,
    pub rewards: &'a Rewards,
    pub actions: usize,
    pub gamma: f64,
    pub next: &'a Shared<'a, f64>,
}

impl Choose<'_> {
    /// Under the actions of `policy`.
    pub fn given(self, policy: &[u32]) -> Option<usize> {
        let Tile { states, places, expected } = self.tile;
        for (&state, &place) in states.iter().zip(places) {
            let (action, mut q) = (policy[state] as usize, f64::NEG_INFINITY);
            if policy[state] != NONE {
                let entry =
                    |term: &Term| term.scale * term.table[term.key(state) * self.actions + action];
                q = self
                    .rewards
                    .acting
                    .iter()
                    .map(entry)
                    .fold(self.gamma * expected[place + action], add);
            }
            if self.finish(state, q).is_none() {
                return Some(state);
            }
        }
        None
    }

    /// Under the best actions, which go to `policy`.
    pub fn best(self, policy: &Shared<u32>) -> Option<usize> {
        valiter_mdp::arch().dispatch(Best(self, policy))
    }

    /// Writes and returns the value of `state`, unless that is NaN or ∞.
    #[inline(always)]
    fn finish(&self, state: usize, q: f64) -> Option<f64> {
        let value = add(q, self.rewards.of_state(state));
        // SAFETY: each state is in one tile.
        unsafe { self.next.write(state, &[value]) };
        (value < f64::INFINITY).then_some(value)
    }
}

/// Now and then, a state that comes well after the one `at`. The states of a tile lie in many short
/// stretches, which the processor does not foresee.
#[inline(always)]
pub fn ahead(states: &[usize], at: usize) -> Option<usize> {
    states.get(at + 96).copied().filter(|_| at.is_multiple_of(4))
}

struct Best<'a>(Choose<'a>, &'a Shared<'a, u32>);

impl WithSimd for Best<'_> {
    type Output = Option<usize>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Option<usize> {
        // With a known number of terms, the loop over them unrolls.
        match &self.0.rewards.acting[..] {
            [] => self.run(simd, [], []),
            [one] => self.run(simd, [one], [0]),
            [one, other] => self.run(simd, [one, other], [0; 2]),
            terms => self.run(simd, Vec::from_iter(terms), vec![0; terms.len()]),
        }
    }
}

impl Best<'_> {
    /// `rows` is room for where each term's row starts.
    #[inline(always)]
    fn run<'t, S: Simd>(
        &self,
        simd: S,
        terms: impl AsRef<[&'t Term]>,
        mut rows: impl AsMut<[usize]>,
    ) -> Option<usize> {
        const COUNTING: [f64; SLACK] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
        #[inline(always)]
        fn load<S: Simd>(numbers: &[f64], at: usize) -> S::f64s {
            bytemuck::pod_read_unaligned(bytemuck::cast_slice(&numbers[at..at + S::F64_LANES]))
        }
        let Self(choose @ Choose { tile, actions, .. }, policy) = self;
        let (terms, rows) = (terms.as_ref(), rows.as_mut());
        let (ruin, gamma) = (simd.splat_f64s(f64::NEG_INFINITY), simd.splat_f64s(choose.gamma));
        let (count, step) =
            (simd.splat_f64s(*actions as f64), simd.splat_f64s(S::F64_LANES as f64));
        let infinity = simd.splat_f64s(f64::INFINITY);
        for (at, (&state, &place)) in tile.states.iter().zip(tile.places).enumerate() {
            if let Some(later) = ahead(tile.states, at) {
                choose.next.prefetch(later);
                policy.prefetch(later);
                choose.rewards.prefetch(later);
            }
            for (row, term) in rows.iter_mut().zip(terms) {
                *row = term.key(state) * actions;
            }
            let (mut best, mut chosen, mut numbers) = (ruin, count, load::<S>(&COUNTING, 0));
            let mut first = 0;
            while first < *actions {
                let mut q = simd.mul_f64s(gamma, load::<S>(tile.expected, place + first));
                let mut is_closed = simd.greater_than_or_equal_f64s(numbers, count);
                for (term, row) in terms.iter().zip(&*rows) {
                    let reward = load::<S>(&term.table, row + first);
                    let reward = simd.mul_f64s(simd.splat_f64s(term.scale), reward);
                    is_closed = simd.or_m64s(is_closed, simd.equal_f64s(reward, ruin));
                    q = simd.add_f64s(q, reward);
                }
                // A fault becomes ∞, which wins, and so comes to light.
                q = simd.select_f64s(simd.equal_f64s(q, q), q, infinity);
                q = simd.select_f64s(is_closed, ruin, q);
                chosen = simd.select_f64s(simd.greater_than_f64s(q, best), numbers, chosen);
                best = simd.max_f64s(q, best);
                (numbers, first) = (simd.add_f64s(numbers, step), first + S::F64_LANES);
            }
            let top = simd.reduce_max_f64s(best);
            let is_top = simd.equal_f64s(best, simd.splat_f64s(top));
            let action = simd.reduce_min_f64s(simd.select_f64s(is_top, chosen, count));
            let Some(value) = choose.finish(state, top) else { return Some(state) };
            let action = if value == f64::NEG_INFINITY { NONE } else { action as u32 };
            // SAFETY: each state is in one tile.
            unsafe { policy.write(state, &[action]) };
        }
        None
    }
}
