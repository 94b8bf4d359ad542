//! Estimates from a neural network, which learns from one step at a time by plain gradient descent.

use valiter_env::{Archive, Random, Space};
use valiter_nn::kernels::dot;
use valiter_nn::{Initial, Network, Optimizer, OptimizerKind, Pass, Update};

use super::{Approximator, Estimate};
use crate::neural::{self, Encoder};
use crate::{Result, Settings, Stored};

/// The most of its error that one update may take off an estimate.
const LONGEST_MOVE: f32 = 0.1;

/// A network with one output for each column.
pub struct Neural {
    encoder: Encoder,
    network: Network,
    pass: Pass,
    gradient: Vec<f32>,
    row: Vec<f64>,
    descent: Optimizer,
}

impl Neural {
    /// A network with random weights, whose outputs start near `initial`.
    pub fn new(
        settings: &Settings,
        observations: &Space,
        (columns, initial): (usize, f64),
        random: &mut Random,
    ) -> Result<Self> {
        let encoder = Encoder::within_bounds(observations)?;
        let shape = neural::shape(settings, encoder.input(), columns, 1)?;
        let mut network = Network::new(shape, Initial::Uniform, random);
        let biases = network.bias_places(settings.net_arch.len());
        network.parameters_mut()[biases].fill(initial as f32);
        let (pass, gradient) = (Pass::new(&network, 1), vec![0.0; network.parameters().len()]);
        let descent = Optimizer::new(OptimizerKind::Sgd, 0.0, gradient.len());
        Ok(Self { encoder, network, pass, gradient, row: vec![0.0; columns], descent })
    }

    /// Computes one estimate and its gradient.
    fn differentiate(&mut self, input: &[f32], column: usize) -> f64 {
        let value = self.network.outputs(&mut self.pass, input)[column];
        let delta = self.pass.delta(0);
        delta.fill(0.0);
        delta[column] = 1.0;
        self.network.backward(&mut self.pass, &mut self.gradient, false);
        value.into()
    }
}

impl Approximator for Neural {
    /// The network's input.
    type Site = Box<[f32]>;

    fn site(&self) -> Self::Site {
        vec![0.0; self.encoder.input().width()].into()
    }

    fn locate(&self, observation: &[f32], site: &mut Self::Site) {
        self.encoder.encode(observation, site);
    }

    fn row(&mut self, site: &Self::Site) -> &[f64] {
        let outputs = self.network.outputs(&mut self.pass, site);
        self.row.iter_mut().zip(outputs).for_each(|(value, &output)| *value = output.into());
        &self.row
    }

    fn weight_count(&self) -> usize {
        self.gradient.len()
    }

    fn gradient(&mut self, site: &Self::Site, column: usize, mut visit: impl FnMut(usize, f64)) {
        self.differentiate(site, column);
        let slopes = self.gradient.iter().enumerate().filter(|&(_, &slope)| slope != 0.0);
        slopes.for_each(|(weight, &slope)| visit(weight, slope.into()));
    }

    #[inline]
    fn shift(&mut self, weight: usize, amount: f64) {
        self.network.parameters_mut()[weight] += amount as f32;
    }

    fn update(&mut self, site: &Self::Site, column: usize, target: f64, rate: f64) -> f64 {
        let error = target - self.differentiate(site, column);
        // The estimate moves by about rate × |∇|² of its error, and |∇| grows as the network learns.
        let longest = LONGEST_MOVE / dot(&self.gradient, &self.gradient);
        let update = Update { count: 0, rate: longest.min(rate as f32), scale: -error as f32 };
        self.descent.step(self.network.parameters_mut(), &self.gradient, update);
        error
    }

    fn estimate(&self) -> Estimate {
        Estimate::Network(self.encoder.clone(), self.network.clone().into())
    }

    fn load(&mut self, stored: &Stored) -> Result<()> {
        neural::load_network(stored, "values", &mut self.network)
    }

    fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(self.network.parameters_mut());
    }
}
