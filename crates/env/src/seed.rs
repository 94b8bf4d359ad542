//! Separate random streams from one seed.

use rand::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// The generator behind every random choice.
pub type Random = Xoshiro256PlusPlus;

/// A use of randomness. Each has its own stream, so that changing one leaves the others alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Initial weights.
    Weights,
    /// The choice of actions while learning.
    Exploration,
    /// The choice of samples to learn from.
    Sampling,
    /// One copy of the training environment.
    Environment(usize),
    /// One copy of the environment that ranks policies during a run.
    Evaluation(usize),
    /// One copy of the environment that scores the final policy.
    Test(usize),
    /// The choice of actions by a policy that has finished learning.
    Acting,
}

impl Stream {
    /// This stream of the run with `seed`.
    pub fn of(self, seed: u64) -> Random {
        let (kind, copy) = match self {
            Self::Weights => (0, 0),
            Self::Exploration => (1, 0),
            Self::Sampling => (2, 0),
            Self::Environment(copy) => (3, copy),
            Self::Evaluation(copy) => (4, copy),
            Self::Test(copy) => (5, copy),
            Self::Acting => (6, 0),
        };
        // Scrambling first keeps copy 1 of seed 0 apart from copy 0 of seed 1.
        let scrambled = SplitMix64::seed_from_u64(seed).next_u64();
        Random::seed_from_u64(scrambled ^ (kind << 56 | copy as u64))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_two_streams_of_nearby_seeds_begin_alike() {
        let mut streams = vec![Stream::Weights, Stream::Exploration, Stream::Sampling];
        for copy in 0..20 {
            streams.extend([
                Stream::Environment(copy),
                Stream::Evaluation(copy),
                Stream::Test(copy),
            ]);
        }
        let firsts: HashSet<u64> = (0..50)
            .flat_map(|seed| streams.iter().map(move |stream| stream.of(seed).next_u64()))
            .collect();
        assert_eq!(firsts.len(), 50 * streams.len());
    }
}
