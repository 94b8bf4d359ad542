//! The four criteria. Each reduces its question to the engine's, and proves the answer's bound.

pub mod aim;
pub mod average;
pub mod certify;
pub mod horizon;
mod interval;
mod precise;
mod quotient;
pub mod soft;
pub mod terminal;
pub mod total;

pub use aim::Aim;

use crate::memory;
use crate::operator::{ROUNDING, SAFETY, largest};

/// Values with proven bounds, and a policy.
#[derive(Default)]
pub struct Answer {
    /// One for each state, and 0 for the end.
    pub values: Vec<f64>,
    pub policy: Vec<u32>,
    /// How far any value was from the truth before it was rounded to one float.
    pub error: f64,
    /// A further error for each state, or nothing.
    pub own_errors: Vec<f64>,
    /// Whether the errors leave some state without a few digits, or above what was asked.
    pub falls_short: bool,
}

impl Answer {
    /// How far the value of `state` was from the truth before it was rounded.
    pub fn error_of(&self, state: usize) -> f64 {
        self.error + self.own_errors.get(state).unwrap_or(&0.0)
    }

    /// How far the value of `state` may be from the truth.
    pub fn bound(&self, state: usize) -> f64 {
        let value = self.values[state];
        if value.is_finite() {
            (self.error_of(state) + ROUNDING * value.abs()) * SAFETY
        } else {
            0.0
        }
    }

    /// One bound for all of so many `states` if their own differ little, or else one for each.
    pub fn bounds(&self, states: usize) -> Vec<f64> {
        let rounding = ROUNDING * largest(&self.values);
        match self.own_errors.is_empty() && rounding <= self.error {
            true => vec![(self.error + rounding) * SAFETY],
            false => memory::collect((0..states).map(|state| self.bound(state))),
        }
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
