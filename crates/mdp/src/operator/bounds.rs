//! What one backup proves, whatever found the values. The manual's page on bounds derives it.

use super::Residual;

/// The largest relative error of one floating-point operation.
pub const ROUNDING: f64 = f64::EPSILON / 2.0;
/// Covers the rounding of the few operations in a bound's own formula.
pub const SAFETY: f64 = 1.0 + 1e-9;
/// The error that is accepted without a `tol`, and the share of a figure's own size.
pub const DEFAULT_TOL: f64 = 1e-6;

/// A range that holds the truth.
#[derive(Clone, Copy)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// Odoni's bounds on the gain, from an undiscounted `residual` that may be off by `noise`.
    pub fn odoni(residual: Residual, noise: f64) -> Self {
        Self { low: residual.low - noise, high: residual.high + noise }
    }

    /// MacQueen's bounds on v* − Tv: the residual, continued as a geometric series.
    pub fn macqueen(residual: Residual, noise: f64, gamma: f64) -> Self {
        let (Self { low, high }, series) = (Self::odoni(residual, noise), gamma / (1.0 - gamma));
        Self { low: low * series - noise, high: high * series + noise }
    }

    /// The error of taking the truth to be 0.
    pub fn magnitude(self) -> f64 {
        self.high.max(-self.low) * SAFETY
    }

    /// The middle, and the error of adding it to values of up to `size`.
    pub fn middle(self, size: f64) -> (f64, f64) {
        let rounding = ROUNDING * (size + 12.0 * self.magnitude());
        (self.low.midpoint(self.high), ((self.high - self.low) / 2.0 + rounding) * SAFETY)
    }
}

/// A `bound` in two digits, rounded up so that it can be given as `tol`.
pub fn rounded_up(bound: f64) -> String {
    format!("{:.1e}", bound * 1.06)
}
