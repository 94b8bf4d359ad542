//! Estimates that are linear in fixed features: w·x(s), with separate weights for each column.

use bytemuck::{Pod, Zeroable};
use valiter_env::{Archive, Random};

use super::features::Encoder;
use super::row::larger;
use super::{Estimate, Estimator, Layout, Tuning, row};
use crate::greedy;

/// Columns are read and written this many at a time. A write to a single one would stall the wider
/// read that follows it.
const LANES: usize = 4;
type Lanes = [f64; LANES];

const UNITS: [Lanes; LANES] =
    [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]];

/// Aligned, so that no vector straddles two cache lines.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(32))]
struct Block(Lanes);

/// Linear estimates.
#[derive(Clone, Debug)]
pub struct Linear<F> {
    encoder: F,
    columns: usize,
    /// For each block of columns, the weights of each feature.
    weights: Vec<Block>,
    /// What each block's sum starts from: 0, or −∞ in the lanes beyond the last column.
    floors: Vec<Lanes>,
    row: Vec<Lanes>,
    /// The last greedy choice, which is a guess at the next and never changes one.
    leader: usize,
}

impl<F: Encoder> Linear<F> {
    /// `columns` estimates, in each of which a feature's weight starts as `initial(feature)`.
    pub fn new(encoder: F, columns: usize, initial: impl Fn(usize) -> f64) -> Self {
        let (blocks, count) = (columns.div_ceil(LANES), encoder.count());
        let weights = (0..blocks * count).map(|at| Block([initial(at % count); LANES])).collect();
        let floor = |block| {
            std::array::from_fn(|lane| {
                if block * LANES + lane < columns { 0.0 } else { f64::NEG_INFINITY }
            })
        };
        let floors = (0..blocks).map(floor).collect();
        Self { encoder, columns, weights, floors, row: vec![[0.0; LANES]; blocks], leader: 0 }
    }

    #[inline(always)]
    fn block(&self, site: &F::Code, block: usize) -> Lanes {
        let weights = &self.weights[block * self.encoder.count()..];
        let mut sum = self.floors[block];
        self.encoder.active(site, |feature, value| {
            let weights = weights[feature].0;
            sum = std::array::from_fn(|lane| sum[lane] + value * weights[lane]);
        });
        sum
    }

    #[inline(always)]
    fn place(&self, feature: usize, column: usize) -> usize {
        (column / LANES * self.encoder.count() + feature) * LANES + column % LANES
    }
}

impl<F: Encoder> Estimator for Linear<F> {
    type Site = F::Code;
    const TUNING: Tuning = Tuning::EachProcessor;

    fn site(&self) -> F::Code {
        self.encoder.code()
    }

    #[inline(always)]
    fn locate(&self, observation: &[f32], site: &mut F::Code) {
        self.encoder.encode(observation, site);
    }

    #[inline(always)]
    fn row(&mut self, site: &F::Code) -> &[f64] {
        self.row[0] = self.block(site, 0);
        for block in 1..self.row.len() {
            self.row[block] = self.block(site, block);
        }
        &self.row.as_flattened()[..self.columns]
    }

    #[inline(always)]
    fn value(&mut self, site: &F::Code, column: usize) -> f64 {
        let weights = &self.weights[column / LANES * self.encoder.count()..];
        let mut sum = 0.0;
        self.encoder
            .active(site, |feature, value| sum += value * weights[feature].0[column % LANES]);
        sum
    }

    #[inline(always)]
    fn best(&mut self, site: &F::Code, legal: Option<&[u32]>) -> f64 {
        if legal.is_some() {
            return row::largest(self.row(site), legal);
        }
        self.row(site);
        let top = |&[a, b, c, d]: &Lanes| larger(larger(a, b), larger(c, d));
        self.row[1..].iter().map(top).fold(top(&self.row[0]), larger)
    }

    /// Neighbouring observations mostly share their best action. Checking that guess lets the
    /// processor start on the next step while it still adds up this row.
    #[inline(always)]
    fn choose(
        &mut self,
        site: &F::Code,
        legal: Option<&[u32]>,
        epsilon: f64,
        random: &mut Random,
    ) -> (usize, f64) {
        let (guess, explores) = (self.leader, greedy::explores(epsilon, random));
        let columns = self.row(site).len();
        let guessed = self.row.as_flattened()[guess];
        let rivals = |lanes: &Lanes| lanes.iter().filter(|&&value| value >= guessed).count();
        if !explores && legal.is_none() && self.row.iter().map(rivals).sum::<usize>() == 1 {
            return (guess, guessed);
        }
        let row = &self.row.as_flattened()[..columns];
        let column = row::pick(row, legal, explores, random);
        let value = row[column];
        if !explores {
            self.leader = column;
        }
        (column, value)
    }

    fn weight_count(&self) -> usize {
        self.weights.len() * LANES
    }

    #[inline(always)]
    fn gradient(&mut self, site: &F::Code, column: usize, mut visit: impl FnMut(usize, f64)) {
        self.encoder.active(site, |feature, value| visit(self.place(feature, column), value));
    }

    #[inline(always)]
    fn shift(&mut self, weight: usize, amount: f64) {
        self.weights[weight / LANES].0[weight % LANES] += amount;
    }

    #[inline(always)]
    fn update(&mut self, site: &F::Code, column: usize, target: f64, rate: f64) -> f64 {
        let error = target - self.value(site, column);
        let change = UNITS[column % LANES].map(|unit| unit * rate * error);
        let weights = &mut self.weights[column / LANES * self.encoder.count()..];
        self.encoder.active(site, |feature, value| {
            let weights = &mut weights[feature].0;
            *weights = std::array::from_fn(|lane| weights[lane] + value * change[lane]);
        });
        error
    }

    fn estimate(&self) -> Estimate {
        let weight = |at: usize| {
            bytemuck::cast_slice::<_, f64>(&self.weights)
                [self.place(at / self.columns, at % self.columns)]
        };
        let weights = (0..self.encoder.count() * self.columns).map(weight).collect();
        Estimate::Weights(Layout::Linear(self.encoder.clone().into()), weights)
    }

    fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(&mut self.weights);
    }
}
