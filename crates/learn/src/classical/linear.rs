//! Estimates that are linear in fixed features: w·x(s), with separate weights for each column.

use valiter_env::Archive;

use super::features::Encoder;
use super::{Estimate, Estimator, Layout};

/// Columns are read and written this many at a time. A write to a single one would stall the wider
/// read that follows it.
const LANES: usize = 4;
type Lanes = [f64; LANES];
const UNITS: [Lanes; LANES] =
    [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]];

/// Linear estimates.
#[derive(Clone, Debug)]
pub struct Linear<F> {
    encoder: F,
    columns: usize,
    /// For each block of columns, the weights of each feature.
    weights: Vec<Lanes>,
    row: Vec<Lanes>,
}

impl<F: Encoder> Linear<F> {
    /// `columns` estimates, in each of which a feature's weight starts as `initial(feature)`.
    pub fn new(encoder: F, columns: usize, initial: impl Fn(usize) -> f64) -> Self {
        let (blocks, count) = (columns.div_ceil(LANES), encoder.count());
        let weights = (0..blocks * count).map(|at| [initial(at % count); LANES]).collect();
        Self { encoder, columns, weights, row: vec![[0.0; LANES]; blocks] }
    }

    #[inline(always)]
    fn block(&self, site: &F::Code, block: usize) -> Lanes {
        let weights = &self.weights[block * self.encoder.count()..];
        self.encoder.active(site).fold([0.0; LANES], |sum, (feature, value)| {
            let weights = weights[feature];
            std::array::from_fn(|lane| sum[lane] + value * weights[lane])
        })
    }

    #[inline(always)]
    fn place(&self, feature: usize, column: usize) -> usize {
        (column / LANES * self.encoder.count() + feature) * LANES + column % LANES
    }
}

impl<F: Encoder> Estimator for Linear<F> {
    type Site = F::Code;
    const QUICK: bool = F::QUICK;

    fn site(&self) -> F::Code {
        self.encoder.code()
    }

    #[inline(always)]
    fn locate(&self, observation: &[f32], site: &mut F::Code) {
        self.encoder.encode(observation, site);
    }

    #[inline(always)]
    fn row(&mut self, site: &F::Code) -> &[f64] {
        for block in 0..self.row.len() {
            self.row[block] = self.block(site, block);
        }
        &self.row.as_flattened()[..self.columns]
    }

    #[inline(always)]
    fn value(&mut self, site: &F::Code, column: usize) -> f64 {
        let weights = &self.weights[column / LANES * self.encoder.count()..];
        let terms = self.encoder.active(site);
        terms.fold(0.0, |sum, (feature, value)| sum + value * weights[feature][column % LANES])
    }

    fn weight_count(&self) -> usize {
        self.weights.len() * LANES
    }

    #[inline(always)]
    fn gradient(&mut self, site: &F::Code, column: usize, mut visit: impl FnMut(usize, f64)) {
        for (feature, value) in self.encoder.active(site) {
            visit(self.place(feature, column), value);
        }
    }

    #[inline(always)]
    fn shift(&mut self, weight: usize, amount: f64) {
        self.weights.as_flattened_mut()[weight] += amount;
    }

    #[inline(always)]
    fn update(&mut self, site: &F::Code, column: usize, target: f64, rate: f64) -> f64 {
        let error = target - self.value(site, column);
        let change = UNITS[column % LANES].map(|unit| unit * rate * error);
        let weights = &mut self.weights[column / LANES * self.encoder.count()..];
        for (feature, value) in self.encoder.active(site) {
            let weights = &mut weights[feature];
            *weights = std::array::from_fn(|lane| weights[lane] + value * change[lane]);
        }
        error
    }

    fn estimate(&self) -> Estimate {
        let weight = |at: usize| {
            self.weights.as_flattened()[self.place(at / self.columns, at % self.columns)]
        };
        let weights = (0..self.encoder.count() * self.columns).map(weight).collect();
        Estimate::Weights(Layout::Linear(self.encoder.clone().into()), weights)
    }

    fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(&mut self.weights);
    }
}
