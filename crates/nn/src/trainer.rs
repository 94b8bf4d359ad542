//! A network in training: forward, a loss on its rows, backward, and the optimiser's step.

use valiter_parallel::fold;

use crate::kernels::dot;
use crate::{Aligned, Network, Optimizer, Pass, Update};

/// The numbers in a shard of the gradient's sum of squares.
const SHARD: usize = 1 << 15;

/// A network with what it takes to train it. Between a loss and it pass only rows of inputs, outputs
/// and deltas, so another device could stand behind the same methods.
#[repr(align(128))]
pub struct Trainer {
    /// What learns.
    pub network: Network,
    /// The last batch that went through it.
    pub pass: Pass,
    /// The last gradient, laid out like the parameters.
    pub gradient: Aligned,
    /// What steps against that.
    pub optimizer: Optimizer,
}

impl Trainer {
    /// A trainer for batches that fit `pass`.
    pub fn new(network: Network, pass: Pass, optimizer: Optimizer) -> Self {
        Self { gradient: Aligned::zeros(network.parameters().len()), network, pass, optimizer }
    }

    /// Computes the gradient from the deltas that a loss has left in the pass, and returns its sum of
    /// squares.
    pub fn backward(&mut self) -> f32 {
        self.network.backward(&mut self.pass, &mut self.gradient, false);
        self.squares(0)
    }

    /// The same with the way forward, for any number of `samples`. For as many at a time as fit the
    /// pass, `write` fills the inputs and `loss` sets the deltas from the outputs. It is also given
    /// the network's extra parameters, and their gradient to add to.
    #[inline]
    pub fn differentiate<S: Sync>(
        &mut self,
        samples: &[S],
        write: impl Fn(&S, &mut [f32]) + Sync,
        mut loss: impl FnMut(&[S], &mut Pass, (&[f32], &mut [f32])),
    ) -> f32 {
        let extras = self.network.extra_places();
        self.gradient[extras.clone()].fill(0.0);
        for (index, samples) in samples.chunks(self.pass.capacity()).enumerate() {
            self.pass.fill(samples.len(), |row, input| write(&samples[row], input));
            self.network.forward(&mut self.pass, samples.len());
            loss(
                samples,
                &mut self.pass,
                (self.network.extras(), &mut self.gradient[extras.clone()]),
            );
            self.network.backward(&mut self.pass, &mut self.gradient, index > 0);
        }
        self.squares(0)
    }

    /// Moves the network against its gradient.
    pub fn step(&mut self, update: Update) {
        self.optimizer.step(self.network.parameters_mut(), &self.gradient, update);
    }

    /// Makes the first `count` parameters of this network and the `other` learn as one, from the sum
    /// of their gradients. Returns the sum of squares of the gradient that they then have together.
    pub fn share_gradient(&mut self, other: &mut Self, count: usize) -> f32 {
        crate::shards::add(&mut self.gradient[..count], &other.gradient);
        other.gradient[..count].copy_from_slice(&self.gradient[..count]);
        self.squares(0) + other.squares(count)
    }

    /// The sum of the squares of the gradient, `from` a parameter on.
    fn squares(&self, from: usize) -> f32 {
        let gradient = &self.gradient[from..];
        if gradient.len() <= SHARD {
            return dot(gradient, gradient);
        }
        let size = gradient.len().div_ceil(gradient.len().div_ceil(SHARD).next_multiple_of(2));
        fold(gradient.chunks(size.next_multiple_of(64)), |part| dot(part, part), 0.0, |a, b| a + b)
    }
}
