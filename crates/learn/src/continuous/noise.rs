//! Noise to explore with, which may be correlated in time (Eberhard et al. 2023).
//!
//! White noise cancels out before it has moved a slow system anywhere. Pink noise has as much power
//! in each octave, and so both tries things out and keeps at them.

use rand::RngExt;
use rand_distr::StandardNormal;
use valiter_env::{Archive, Random};

use crate::settings::NoiseColor;

/// Pink noise is close to the sum of autoregressive processes with these memories, in steps.
const MEMORIES: [f32; 5] = [0.0, 4.0, 16.0, 64.0, 256.0];

/// Processes whose every draw is standard normal.
pub struct Noise {
    /// How much of each component stays from one step to the next.
    correlations: Vec<f32>,
    components: Vec<f32>,
}

impl Noise {
    pub fn new(color: NoiseColor, count: usize, random: &mut Random) -> Self {
        let memories = if color == NoiseColor::Pink { &MEMORIES[..] } else { &MEMORIES[..1] };
        Self {
            correlations: memories.iter().map(|steps| (-steps.recip()).exp()).collect(),
            components: (0..count * memories.len())
                .map(|_| random.sample(StandardNormal))
                .collect(),
        }
    }

    /// Writes the next draw of each process.
    pub fn draw(&mut self, random: &mut Random, draws: &mut [f32]) {
        let count = self.correlations.len();
        for (draw, components) in draws.iter_mut().zip(self.components.chunks_exact_mut(count)) {
            for (component, &kept) in components.iter_mut().zip(&self.correlations) {
                let fresh: f32 = random.sample(StandardNormal);
                *component = kept * *component + (1.0 - kept * kept).sqrt() * fresh;
            }
            *draw = components.iter().sum::<f32>() / (count as f32).sqrt();
        }
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(&mut self.components);
    }
}

/// Turns a standard normal draw into one that is uniform within ±1: 2Φ − 1, to within 0.0004.
pub fn uniform(normal: f32) -> f32 {
    (0.797_884_6 * (normal + 0.044_715 * normal.powi(3))).tanh()
}
