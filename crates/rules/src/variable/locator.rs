//! Finding a computed number among the values of a variable.

use super::Domain;

/// A computed value counts as a variable's own if it misses by no more than this share of the
/// distance to the next. That forgives rounding, as in 0.1 × 30.
const SNAP: f64 = 1e-9;

/// Finds computed numbers among the values of a variable. Positions are floats, and NaN for none.
#[derive(Clone)]
pub(crate) enum Locator {
    Even {
        first: f64,
        step: f64,
        len: f64,
    },
    /// A real number stands for itself.
    Between(f64, f64),
    /// `reaches` says by how much each point may be missed.
    Sorted {
        points: Vec<f64>,
        positions: Vec<f64>,
        reaches: Vec<f64>,
    },
}

impl Locator {
    pub fn new(domain: &Domain) -> Self {
        if let Some((first, step)) = domain.spacing() {
            return Self::Even { first, step, len: domain.len() as f64 };
        }
        if let Domain::Real { low, high } = *domain {
            return Self::Between(low, high);
        }
        let mut order: Vec<usize> = (0..domain.len()).collect();
        order.sort_by(|&a, &b| domain.number(a).total_cmp(&domain.number(b)));
        let (points, positions): (Vec<f64>, _) =
            order.iter().map(|&at| (domain.number(at), at as f64)).unzip();
        let reaches = (0..points.len()).map(|at| SNAP * gap(&points, at)).collect();
        Self::Sorted { points, positions, reaches }
    }

    #[inline(always)]
    pub fn position(&self, number: f64) -> f64 {
        match *self {
            Self::Even { first, step, len } => even_position(number, first, step, len),
            Self::Between(low, high) if (low..=high).contains(&number) => number,
            Self::Between(..) => f64::NAN,
            Self::Sorted { ref positions, .. } => match self.cell(number) {
                cell if self.share(number, cell) == 0.0 => positions[cell as usize],
                _ => f64::NAN,
            },
        }
    }

    /// The last of the sorted points that `number` reaches.
    pub fn cell(&self, number: f64) -> f64 {
        let Self::Sorted { points, reaches, .. } = self else { return f64::NAN };
        let above = points.partition_point(|&point| point <= number);
        let is_near = |at: usize| (number - points[at]).abs() <= reaches[at];
        match above {
            _ if above < points.len() && is_near(above) => above as f64,
            0 => f64::NAN,
            _ if above < points.len() || is_near(above - 1) => (above - 1) as f64,
            _ => f64::NAN,
        }
    }

    /// The share of `number` that goes to the point above its `cell`.
    pub fn share(&self, number: f64, cell: f64) -> f64 {
        let (Self::Sorted { points, reaches, .. }, false) = (self, cell.is_nan()) else {
            return f64::NAN;
        };
        let at = cell as usize;
        // A share that is only rounding must not open a way to a state that is worth −∞.
        match number - points[at] {
            beyond if beyond <= reaches[at] => 0.0,
            beyond => beyond / (points[at + 1] - points[at]),
        }
    }
}

/// The position of `number` among `len` evenly spaced ones, or NaN.
#[inline(always)]
pub(crate) fn even_position(number: f64, first: f64, step: f64, len: f64) -> f64 {
    let steps = (number - first) / step;
    let whole = steps.round_ties_even();
    let fits = ((steps - whole).abs() <= SNAP) & (whole >= 0.0) & (whole < len);
    if fits { whole + 0.0 } else { f64::NAN }
}

/// The distance from the point `at` to its nearest neighbour.
fn gap(points: &[f64], at: usize) -> f64 {
    let neighbours = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| points.get(at));
    neighbours.map(|point| (point - points[at]).abs()).reduce(f64::min).unwrap_or(points[at].abs())
}
