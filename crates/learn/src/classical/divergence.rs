//! Telling divergence from learning.

use valiter_env::Archive;

use crate::{Error, Result};

/// Errors this many times the largest possible return cannot come from estimates that are converging.
const EXCESS: f64 = 1e5;

/// The size of the errors, beside the size that the rewards can explain.
#[derive(Clone, Copy, Debug)]
pub struct DivergenceCheck {
    /// The sum of the absolute errors since the last [`settle`](Self::settle).
    pub errors: f64,
    /// The largest absolute reward or first estimate so far, and at least 1.
    pub scale: f64,
}

impl DivergenceCheck {
    /// For estimates that start no larger than `initial`.
    pub fn new(initial: f64) -> Self {
        Self { errors: 0.0, scale: initial.max(1.0) }
    }

    /// Fails if the errors of up to `updates` updates are out of all proportion after `steps` steps.
    pub fn check(&self, updates: u64, steps: u64, gamma: f64) -> Result<()> {
        let horizon = (1.0 - gamma).recip().min(steps as f64 + 1.0);
        let mean = self.errors / updates as f64;
        if mean <= EXCESS * self.scale * horizon {
            return Ok(());
        }
        let size = if mean.is_finite() { format!("{mean:.1e}") } else { "infinity".into() };
        Err(Error::Diverged(format!(
            "learning diverged: by step {steps} its errors had grown to {size}, far beyond any \
             possible return. Function approximation, bootstrapping and off-policy data together \
             (the deadly triad) can diverge at any step size, so remove one: use a table, Monte \
             Carlo or an on-policy method. Without all three, lower learning_rate."
        )))
    }

    /// Starts a new sum.
    pub fn settle(&mut self) {
        self.errors = 0.0;
    }

    /// Saves or restores it.
    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.value(&mut self.errors);
        archive.value(&mut self.scale);
    }
}
