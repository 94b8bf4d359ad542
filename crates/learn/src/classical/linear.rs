//! Estimates that are linear in fixed features: w·x(s), with separate weights for each column.

use bytemuck::{Pod, Zeroable};
use valiter_env::{Archive, Random};

use super::features::FeatureMap;
use super::row::larger;
use super::{Approximator, Estimate, Tuning, WeightLayout, row};
use crate::{Result, Stored, greedy};

/// Columns are read and written this many at a time. A write to a single one would stall the wider
/// read that follows it.
const LANES: usize = 4;
type Lanes = [f64; LANES];

const UNITS: [Lanes; LANES] =
    [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]];

/// Aligned, so that no vector straddles two cache lines.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(32))]
struct WeightBlock(Lanes);

/// Linear estimates.
#[derive(Clone, Debug)]
pub struct Linear<F> {
    encoder: F,
    features: usize,
    columns: usize,
    /// For each block of columns, the weights of each feature.
    weights: Vec<WeightBlock>,
    /// −∞ in the lanes beyond the last column, and 0 in the others.
    unused: Lanes,
    /// For each column, the same with −∞ in its own lane too.
    rivals: [Lanes; LANES],
    row: Vec<Lanes>,
    /// The last greedy choice, which is a guess at the next and never changes one.
    leader: usize,
}

impl<F: FeatureMap> Linear<F> {
    /// `columns` estimates, in each of which a feature's weight starts as `initial(feature)`.
    pub fn new(encoder: F, columns: usize, initial: impl Fn(usize) -> f64) -> Self {
        let (blocks, count) = (columns.div_ceil(LANES), encoder.count());
        let weights =
            (0..blocks * count).map(|at| WeightBlock([initial(at % count); LANES])).collect();
        let all_but = |left_out: usize| {
            let counts = |lane| lane < columns && lane != left_out;
            std::array::from_fn(|lane| if counts(lane) { 0.0 } else { f64::NEG_INFINITY })
        };
        let (unused, rivals) = (all_but(LANES), std::array::from_fn(all_but));
        let row = vec![[0.0; LANES]; blocks];
        Self { encoder, features: count, columns, weights, unused, rivals, row, leader: 0 }
    }

    /// One block of estimates. Two sums take turns, which halves the chain of additions.
    #[inline(always)]
    fn block(&self, site: &F::Code, block: usize) -> Lanes {
        let weights = &self.weights[block * self.features..];
        let (mut one, mut other) = ([-0.0; LANES], [-0.0; LANES]);
        self.encoder.active(site, |feature, value| {
            let weights = weights[feature].0;
            (one, other) = (other, std::array::from_fn(|lane| one[lane] + value * weights[lane]));
        });
        std::array::from_fn(|lane| one[lane] + other[lane])
    }

    #[inline(always)]
    fn place(&self, feature: usize, column: usize) -> usize {
        (column / LANES * self.features + feature) * LANES + column % LANES
    }
}

impl<F: FeatureMap> Approximator for Linear<F> {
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
        for block in 0..self.row.len() {
            self.row[block] = self.block(site, block);
        }
        &self.row.as_flattened()[..self.columns]
    }

    #[inline(always)]
    fn value(&mut self, site: &F::Code, column: usize) -> f64 {
        let weights = &self.weights[column / LANES * self.features..];
        let (mut one, mut other) = (-0.0, -0.0);
        self.encoder.active(site, |feature, value| {
            (one, other) = (other, one + value * weights[feature].0[column % LANES]);
        });
        one + other
    }

    #[inline(always)]
    fn best(&mut self, site: &F::Code, legal: Option<&[u32]>) -> f64 {
        if legal.is_some() || self.columns > LANES {
            return row::largest(self.row(site), legal);
        }
        let lanes = self.block(site, 0);
        let [a, b, c, d] = std::array::from_fn(|lane| lanes[lane] + self.unused[lane]);
        larger(larger(a, b), larger(c, d))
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
        let explores = greedy::explores(epsilon, random);
        if explores || legal.is_some() || self.columns > LANES {
            let row = self.row(site);
            let column = row::pick(row, legal, explores, random);
            return (column, row[column]);
        }
        let (lanes, guess) = (self.block(site, 0), self.leader % LANES);
        let beaten = |lane: usize| lanes[lane] + self.rivals[guess][lane] < lanes[guess];
        if (0..LANES).fold(true, |all, lane| all & beaten(lane)) {
            return (guess, lanes[guess]);
        }
        self.leader = row::pick(&lanes[..self.columns], None, false, random);
        (self.leader, lanes[self.leader])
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
        let weights = &mut self.weights[column / LANES * self.features..];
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
        let weights = (0..self.features * self.columns).map(weight).collect();
        Estimate::Weights(WeightLayout::Linear(self.encoder.clone().into()), weights)
    }

    fn load(&mut self, stored: &Stored) -> Result<()> {
        let weights = stored.numbers("weights", &[self.features, self.columns])?;
        for (at, weight) in weights.into_iter().enumerate() {
            let place = self.place(at / self.columns, at % self.columns);
            self.weights[place / LANES].0[place % LANES] = weight;
        }
        Ok(())
    }

    fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(&mut self.weights);
    }
}
