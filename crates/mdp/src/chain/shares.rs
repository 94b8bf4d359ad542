//! Long-run shares or visits, with what is proved of them.

use crate::engine::Sum;
use crate::operator::ROUNDING;

/// In a chain of up to this many states, every entry is right to six digits of itself.
pub const SMALL: usize = 5000;
/// The most by which an entry may be off, as a share of itself. Two of them may be multiplied.
pub(super) const RELATIVE: f64 = 2.4e-7;
/// The most by which the entries of a larger chain may be off beyond that, all added up.
pub(super) const ABSOLUTE: f64 = 2e-16;

pub struct Shares {
    pub values: Vec<f64>,
    /// Each is off by at most this share of itself, but for errors that add up to `absolute`.
    pub relative: f64,
    pub absolute: f64,
}

impl Shares {
    /// Scaled to sum to 1.
    pub fn normalized(mut self) -> Self {
        let mut total = Sum::<2>::new(0.0);
        self.values.iter().for_each(|&share| total.add(0, share));
        let total = total.value();
        self.values.iter_mut().for_each(|share| *share /= total);
        self.absolute *= 2.0 / total;
        Self { relative: 2.0 * self.relative + 4.0 * ROUNDING + self.absolute, ..self }
    }

    pub fn likeliest(&self) -> usize {
        let states = 0..self.values.len();
        states.max_by(|&a, &b| self.values[a].total_cmp(&self.values[b])).unwrap_or(0)
    }

    /// The weighted sum of some figures, each given with its error, and the error of that.
    pub fn mean(&self, figures: impl Iterator<Item = (f64, f64)>) -> (f64, f64) {
        let (mut sum, mut error, mut most) = (Sum::<2>::new(0.0), 0.0, 0.0_f64);
        let mut infinite = 0.0;
        for (&share, (figure, own)) in self.values.iter().zip(figures) {
            if !figure.is_finite() {
                infinite += if share > 0.0 { figure } else { 0.0 };
                continue;
            }
            most = most.max(figure.abs() + own);
            if share > 0.0 {
                sum.add(0, share * figure);
                error += share * (own + (self.relative + 3.0 * ROUNDING) * figure.abs());
            }
        }
        let unseen = if self.absolute > 0.0 { self.absolute * most } else { 0.0 };
        (sum.value() + infinite, (error + unseen + sum.error()) * (1.0 + 1e-6))
    }
}
