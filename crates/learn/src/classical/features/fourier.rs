//! The Fourier basis: cos(π c·x) for x in the unit cube and every c in {0, ..., order}^d (Konidaris,
//! Osentoski and Thomas, 2011).
//!
//! They give each feature a step size of α / |c|. Scaling the features by 1 / √|c| learns the same
//! values with one step size.

use std::f64::consts::PI;

use super::{Extent, FeatureMap, Features, Ruler};

const MOST_FEATURES: usize = 1 << 16;

/// The Fourier basis.
#[derive(Clone, Debug)]
pub struct Fourier {
    order: usize,
    extents: Vec<Extent>,
    rulers: Vec<Ruler>,
    scales: Vec<f64>,
}

impl Fourier {
    /// The basis with frequencies up to `order` along each extent. The error says what is wrong.
    pub fn new(order: usize, extents: Vec<Extent>) -> Result<Self, String> {
        let side = order.saturating_add(1);
        let count = extents.iter().fold(1usize, |count, _| count.saturating_mul(side));
        if count > MOST_FEATURES {
            return Err(format!(
                "a Fourier basis of order {order} in {} dimensions has more than {MOST_FEATURES} \
                 features; lower `order`, or use features = \"tiles\"",
                extents.len()
            ));
        }
        let scale = |feature: usize| {
            let frequencies = (0..extents.len()).map(|axis| feature / side.pow(axis as u32) % side);
            (frequencies.map(|c| c * c).sum::<usize>().max(1) as f64).powf(-0.25)
        };
        let scales = (0..count).map(scale).collect();
        let rulers = extents.iter().map(|&extent| Ruler::new(extent, PI)).collect();
        Ok(Self { order, extents, rulers, scales })
    }

    /// The highest frequency.
    pub fn order(&self) -> usize {
        self.order
    }

    /// What the basis covers.
    pub fn extents(&self) -> &[Extent] {
        &self.extents
    }

    /// The largest squared length of a feature vector.
    pub fn largest_square(&self) -> f64 {
        self.scales.iter().map(|scale| scale * scale).sum()
    }
}

impl From<Fourier> for Features {
    fn from(fourier: Fourier) -> Self {
        Self::Fourier(fourier)
    }
}

impl FeatureMap for Fourier {
    /// The cosines and the sines.
    type Code = [Box<[f64]>; 2];

    fn count(&self) -> usize {
        self.scales.len()
    }

    fn share_of_constant(&self, feature: usize) -> f64 {
        f64::from(feature == 0)
    }

    fn code(&self) -> Self::Code {
        [(); 2].map(|()| vec![0.0; self.count()].into())
    }

    /// Each feature is an earlier one turned by one entry's angle, so an entry costs one cosine.
    #[inline]
    fn encode(&self, observation: &[f32], [cosines, sines]: &mut Self::Code) {
        (cosines[0], sines[0]) = (1.0, 0.0);
        let mut known = 1;
        for (ruler, &value) in self.rulers.iter().zip(observation) {
            let (sin, cos) = ruler.measure(value).clamp(0.0, PI).sin_cos();
            for from in 0..known * self.order {
                let (x, y) = (cosines[from], sines[from]);
                (cosines[from + known], sines[from + known]) =
                    (x * cos - y * sin, x * sin + y * cos);
            }
            known *= self.order + 1;
        }
        cosines.iter_mut().zip(&self.scales).for_each(|(cosine, scale)| *cosine *= scale);
    }

    #[inline(always)]
    fn active(&self, [cosines, _]: &Self::Code, mut visit: impl FnMut(usize, f64)) {
        cosines.iter().enumerate().for_each(|(feature, &value)| visit(feature, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_features_are_the_scaled_cosines() {
        let extents = vec![Extent::Between(-1.0, 3.0), Extent::Unbounded];
        let features = Features::from(Fourier::new(3, extents).unwrap());
        assert_eq!(features.count(), 16);
        features.visit(&[0.5, -3.0], |feature, value| {
            let (c1, c2) = ((feature % 4) as f64, (feature / 4) as f64);
            let wanted = (PI * (c1 * 0.375 + c2 * 0.125)).cos() / c1.hypot(c2).max(1.0).sqrt();
            assert!((value - wanted).abs() < 1e-14, "feature {feature}");
        });
    }
}
