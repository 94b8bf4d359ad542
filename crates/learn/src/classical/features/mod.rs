//! Fixed features of an observation, for linear estimates.

mod fourier;
mod matrix;
mod tiles;

pub use fourier::Fourier;
pub use matrix::{Matrix, SparseRows};
use serde::{Deserialize, Serialize};
pub use tiles::Tiles;
use valiter_env::{Entry, Space};

/// Turns observations into feature vectors.
pub trait FeatureMap: Clone + Send + Into<Features> {
    /// One feature vector, in whatever form is quickest.
    type Code: Default + Send;

    /// The length of a feature vector.
    fn count(&self) -> usize;

    /// The weight of `feature` in an estimate that is 1 everywhere, for features that have one.
    fn share_of_constant(&self, feature: usize) -> f64;

    /// Room for one feature vector.
    fn code(&self) -> Self::Code;

    /// Sets `code` to the features of `observation`.
    fn encode(&self, observation: &[f32], code: &mut Self::Code);

    /// Shows `visit` the index and value of each feature that may be other than 0.
    fn active(&self, code: &Self::Code, visit: impl FnMut(usize, f64));
}

/// Any of the feature sets.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Features {
    Tiles(Tiles),
    Fourier(Fourier),
    Matrix(Matrix),
}

/// Runs `$body` with `$encoder` bound to the concrete encoder inside a [`Features`].
macro_rules! with_encoder {
    ($features:expr, |$encoder:ident| $body:expr) => {
        match $features {
            $crate::classical::Features::Tiles($encoder) => $body,
            $crate::classical::Features::Fourier($encoder) => $body,
            $crate::classical::Features::Matrix($encoder) => $body,
        }
    };
}
pub(crate) use with_encoder;

impl Features {
    /// The length of a feature vector.
    pub fn count(&self) -> usize {
        with_encoder!(self, |encoder| encoder.count())
    }

    /// Shows `visit` the index and value of each active feature of `observation`.
    pub fn visit(&self, observation: &[f32], visit: impl FnMut(usize, f64)) {
        with_encoder!(self, |encoder| {
            let mut code = encoder.code();
            encoder.encode(observation, &mut code);
            encoder.active(&code, visit);
        })
    }
}

/// How one entry of an observation maps onto the interval from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// In proportion, between a low and a high end. Values beyond them count as the ends.
    Between(f64, f64),
    /// By x / (1 + |x|), which is finest near 0.
    Unbounded,
}

impl Extent {
    /// The extent of each entry of `space`.
    pub fn all_of(space: &Space) -> Vec<Self> {
        // Environments write the largest float where they mean no bound.
        const NO_BOUND: f32 = 1e30;
        let extent = |entry| match entry {
            Entry::Real { low, high } if -NO_BOUND < low && low < high && high < NO_BOUND => {
                Self::Between(low.into(), high.into())
            }
            Entry::Real { .. } => Self::Unbounded,
            Entry::Choice(count) => Self::Between(-0.5, count as f64 - 0.5),
            Entry::Bit => Self::Between(-0.5, 1.5),
        };
        space.entries().into_iter().map(extent).collect()
    }
}

/// An [`Extent`] stretched over the interval from 0 to some length.
#[derive(Clone, Copy, Debug)]
struct Ruler {
    squash: bool,
    low: f64,
    scale: f64,
}

impl Ruler {
    fn new(extent: Extent, length: f64) -> Self {
        match extent {
            Extent::Between(low, high) => Self { squash: false, low, scale: length / (high - low) },
            Extent::Unbounded => Self { squash: true, low: -1.0, scale: length / 2.0 },
        }
    }

    /// Where `value` lies, which may be off either end.
    #[inline(always)]
    fn measure(self, value: f32) -> f64 {
        let mut value = f64::from(value);
        if self.squash {
            // Without the black box, bounded entries too would wait for this division.
            value /= 1.0 + std::hint::black_box(value).abs();
        }
        (value - self.low) * self.scale
    }
}
