//! The Bellman operator, (Tv)(s) = max_a r(s,a) + γ Σ p(s'|s,a) v(s'), as the solvers see it, and
//! all that needs to know no more of a model. A stored matrix and rules both implement it.

mod bicgstab;
mod bounds;
mod iteration;
pub mod vectors;

use std::ops::Range;

pub use bicgstab::Bicgstab;
pub use bounds::{DEFAULT_TOL, Interval, ROUNDING, SAFETY, rounded_up};
pub use iteration::{backward_induction, modified_policy_iteration, value_iteration};

use crate::task::Task;
use crate::{Result, memory};

/// The action of a state that has none. Also any other missing number.
pub const NONE: u32 = u32::MAX;

/// Rewards are maximised.
pub trait Operator {
    fn gamma(&self) -> f64;

    /// Sets `iterate.next` to T `iterate.values` and the policy to the greedy one. It counts as a sweep.
    fn backup(&mut self, iterate: &mut Iterate, task: &mut Task) -> Result<Residual>;

    /// After a backup that left `residual`, moves the values towards those of the policy until the
    /// span of their residual is at most `goal`, or for some sweeps. It returns the span that it
    /// came to, or nothing if another method had better take over.
    fn follow(
        &mut self,
        iterate: &mut Iterate,
        residual: Residual,
        goal: f64,
        task: &mut Task,
    ) -> Result<Option<f64>>;

    /// The share of a residual that following should leave (the forcing term of an inexact Newton
    /// method). The policy `is_stable` if the last backup found next to nothing to improve.
    fn forcing(&self, is_stable: bool) -> f64;

    /// The most by which rounding moved the last backup, if no finite value exceeds `size`.
    fn rounding(&self, size: f64) -> f64;

    /// Takes on the model of `stage`, and its `policy` if that is given.
    fn set_stage(&mut self, _stage: usize, _policy: &mut Vec<u32>, _run: &Task) -> Result<()> {
        Ok(())
    }
}

/// Values, their backup and a policy.
#[derive(Clone)]
pub struct Iterate {
    pub values: Vec<f64>,
    pub next: Vec<f64>,
    /// Each state's action, counted among that state's own from 0, or [`NONE`].
    pub policy: Vec<u32>,
    /// Whether the policy is believed to be nearly optimal.
    pub is_warm: bool,
}

impl Iterate {
    /// Values of 0 for each state and for the end of an episode, with `policy`.
    pub fn new(policy: Vec<u32>) -> Self {
        let zeros = || memory::zeros(policy.len() + 1);
        Self { values: zeros(), next: zeros(), policy, is_warm: false }
    }

    /// The same, with a `policy` that is believed to be nearly optimal.
    pub fn warm(policy: Vec<u32>) -> Self {
        Self { is_warm: true, ..Self::new(policy) }
    }

    /// Makes the backup the present values.
    pub fn advance(&mut self) {
        std::mem::swap(&mut self.values, &mut self.next);
    }
}

/// The range of Tv − v, with the largest magnitude in v and Tv.
#[derive(Clone, Copy, Debug)]
pub struct Residual {
    pub low: f64,
    pub high: f64,
    pub size: f64,
}

impl Residual {
    /// Before any state is counted. The end of an episode, if it `can_end`, is a state that never moves.
    pub fn empty(can_end: bool) -> Self {
        let (low, high) = if can_end { (0.0, 0.0) } else { (f64::INFINITY, f64::NEG_INFINITY) };
        Self { low, high, size: 0.0 }
    }

    #[inline(always)]
    pub fn add(&mut self, old: f64, new: f64) {
        self.low = -larger(-self.low, old - new);
        self.high = larger(self.high, new - old);
        self.size = larger(self.size, larger(old.abs(), new.abs()));
    }

    /// The residual of a step from `old` to `new`.
    pub fn between(old: &[f64], new: &[f64]) -> Self {
        let ((old_blocks, old_rest), (new_blocks, new_rest)) =
            (old.as_chunks::<8>(), new.as_chunks::<8>());
        let [fall, high, size] = crate::vectorized(
            #[inline(always)]
            || {
                let [mut falls, mut rises, mut sizes] = [[f64::NEG_INFINITY; 8]; 3];
                for (old, new) in old_blocks.iter().zip(new_blocks) {
                    for lane in 0..8 {
                        falls[lane] = larger(falls[lane], old[lane] - new[lane]);
                        rises[lane] = larger(rises[lane], new[lane] - old[lane]);
                        sizes[lane] = larger(sizes[lane], larger(old[lane].abs(), new[lane].abs()));
                    }
                }
                [falls, rises, sizes]
            },
        )
        .map(|lanes| lanes.into_iter().fold(lanes[0], larger));
        let mut residual = Self { low: -fall, high, size: size.max(0.0) };
        old_rest.iter().zip(new_rest).for_each(|(&old, &new)| residual.add(old, new));
        residual
    }

    pub fn merge(self, other: Self) -> Self {
        let Self { low, high, size } = other;
        Self { low: self.low.min(low), high: self.high.max(high), size: self.size.max(size) }
    }

    pub fn span(self) -> f64 {
        self.high - self.low
    }

    pub fn magnitude(self) -> f64 {
        self.high.max(-self.low)
    }
}

// Plain comparisons compile to one instruction, which `f64::max` does not.
#[inline(always)]
pub fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if b > a { b } else { a }
}

/// The largest magnitude in `values`.
#[inline(always)]
pub fn largest(values: &[f64]) -> f64 {
    let (blocks, rest) = values.as_chunks::<8>();
    let widen = |most: [f64; 8], block: &[f64; 8]| {
        std::array::from_fn(|lane| larger(most[lane], block[lane].abs()))
    };
    let most = blocks.iter().fold([0.0; 8], widen);
    most.iter().chain(rest).fold(0.0, |most, value| larger(most, value.abs()))
}

/// The first best action of the state that has these `pairs`, with its q. `q` sees each pair once,
/// in order.
#[inline(always)]
pub fn first_best(pairs: Range<usize>, mut q: impl FnMut(usize) -> f64) -> (u32, f64) {
    if pairs.is_empty() {
        return (NONE, 0.0);
    }
    let (mut best, mut most) = (pairs.start, f64::NEG_INFINITY);
    for pair in pairs.clone() {
        let q = q(pair);
        (best, most) = (std::hint::select_unpredictable(q > most, pair, best), larger(most, q));
    }
    ((best - pairs.start) as u32, most)
}
