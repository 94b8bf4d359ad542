//! A network in training.

use valiter_env::Archive;
use valiter_nn::kernels::dot;
use valiter_nn::{Aligned, Network, Optimizer, Pass, Update};

use crate::Settings;

/// A network with what it takes to train it.
#[repr(align(128))]
pub struct Trainee {
    pub network: Network,
    pub pass: Pass,
    pub gradient: Aligned,
    optimizer: Optimizer,
    /// Whether `pass` holds the next minibatch already, under the present weights.
    pub primed: bool,
    /// The actions of a chunk.
    pub actions: Vec<f32>,
}

impl Trainee {
    pub fn new(network: Network, rows: usize, settings: &Settings) -> Self {
        let pass = Pass::new(&network, rows).with_bf16(settings.bf16);
        let length = network.parameters().len();
        Self {
            network,
            pass,
            gradient: Aligned::zeros(length),
            optimizer: super::optimizer(settings, length),
            primed: false,
            actions: Vec::new(),
        }
    }

    /// Takes a step, if one is due.
    pub fn step(&mut self, update: Option<Update>) -> &mut Self {
        if let Some(update) = update {
            self.optimizer.step(self.network.parameters_mut(), &self.gradient, update);
        }
        self
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(self.network.parameters_mut());
        self.optimizer.moments().into_iter().for_each(|moments| archive.slice(moments));
    }

    /// Sums a chunk's gradient into the minibatch's.
    pub fn backpropagate(&mut self, chunk: usize) {
        self.network.backward(&mut self.pass);
        self.network.gradient(&self.pass, 0, &mut self.gradient, chunk > 0);
    }

    /// The sum of the squares of the gradient.
    pub fn squares(&self) -> f32 {
        dot(&self.gradient, &self.gradient)
    }
}
