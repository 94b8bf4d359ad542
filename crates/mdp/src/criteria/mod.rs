//! The four criteria. Each reduces its question to the engine's, and proves the answer's bound.

pub mod average;
pub mod certify;
pub mod horizon;
mod quotient;
pub mod total;

use crate::Method;
use crate::engine::{Problem, Run, largest};

/// A bound of this share of the largest value still leaves it a few digits.
pub const USEFUL: f64 = 1e-4;

/// Values with a proven bound, and the pair that each state chooses.
pub struct Answer {
    /// One for each state, and 0 for the end.
    pub values: Vec<f64>,
    pub policy: Vec<u32>,
    pub bound: f64,
}

impl Answer {
    /// Whether the bound meets `aim`, or is at least [`USEFUL`].
    pub fn is_useful(&self, aim: f64) -> bool {
        self.bound <= aim.max(USEFUL * largest(&self.values))
    }
}

/// Where to start from, if the caller has a guess.
#[derive(Default)]
pub struct Guess {
    /// One for each state, and 0 for the end; all finite.
    pub values: Option<Vec<f64>>,
    pub policy: Option<Vec<u32>>,
    /// Whether the guess is the user's, and so likely to be good.
    pub is_warm: bool,
}

/// The accuracy to work for, when `tol` is required. On a tiny model more costs next to nothing,
/// and makes the printed digits those of the books.
pub fn aim(problem: Problem, tol: f64, run: &Run) -> f64 {
    let is_tiny = problem.outcome_count() <= 500 && run.method == Method::Auto;
    if is_tiny { tol.min(1e-10) } else { tol }
}
