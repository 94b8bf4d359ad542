//! The interquartile mean over seeds, with a percentile bootstrap interval (Agarwal et al., 2021).

use rand::RngExt;
use valiter_env::Stream;

const RESAMPLES: usize = 2000;
/// What a 95% interval leaves out at each end.
const TAIL: usize = RESAMPLES / 40;
/// A bootstrap interval lies between the least and the greatest seed, and with fewer seeds than this
/// even those two miss the median more than 5% of the time: 2 / 2ⁿ.
pub const ENOUGH_SEEDS: usize = 6;

/// An interquartile mean and its 95% interval, whose ends are NaN for a single seed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Estimate {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

/// Resamples of a fixed number of seeds, drawn once for all the points of a report.
///
/// A resample is kept as the weight that its interquartile mean gives to each rank, so no point has to
/// sort it again.
pub struct Bootstrap {
    whole: Vec<(u32, f64)>,
    resamples: Vec<Vec<(u32, f64)>>,
}

impl Bootstrap {
    /// For samples of `seeds` values.
    pub fn new(seeds: usize) -> Self {
        let mut random = Stream::Sampling.of(0);
        let mut resample = || {
            let mut ranks: Vec<_> =
                (0..seeds).map(|_| random.random_range(0..seeds as u32)).collect();
            ranks.sort_unstable();
            weights(&ranks)
        };
        let resamples = (0..RESAMPLES).map(|_| resample()).collect();
        Self { whole: weights(&Vec::from_iter(0..seeds as u32)), resamples }
    }

    /// The estimate from one value for each seed, if there is any.
    pub fn estimate(&self, mut values: Vec<f64>) -> Option<Estimate> {
        if values.len() < 2 {
            return values.first().map(|&mean| Estimate { mean, low: f64::NAN, high: f64::NAN });
        }
        values.sort_by(f64::total_cmp);
        let mean = |weights: &Vec<(u32, f64)>| -> f64 {
            weights.iter().map(|&(rank, weight)| weight * values[rank as usize]).sum()
        };
        let mut means: Vec<f64> = self.resamples.iter().map(mean).collect();
        let [low, high] = [TAIL, RESAMPLES - 1 - TAIL]
            .map(|place| *means.select_nth_unstable_by(place, f64::total_cmp).1);
        Some(Estimate { mean: mean(&self.whole), low, high })
    }
}

/// The share of each of the sorted `ranks` in the mean of their middle half.
fn weights(ranks: &[u32]) -> Vec<(u32, f64)> {
    let middle = &ranks[ranks.len() / 4..ranks.len() - ranks.len() / 4];
    let share = |same: &[u32]| (same[0], same.len() as f64 / middle.len() as f64);
    middle.chunk_by(|a, b| a == b).map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outliers_do_not_move_the_mean_even_if_infinite() {
        let values = vec![3.0, f64::INFINITY, 1.0, 2.0, -1e9, 6.0];
        let Estimate { mean, low, high } = Bootstrap::new(6).estimate(values).unwrap();
        assert_eq!((mean, high), (3.0, f64::INFINITY));
        assert!(low < 1.0);
    }
}
