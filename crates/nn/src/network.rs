//! Dense networks, and backpropagation over buffers that are allocated once.

use std::slice::{ChunksExact, ChunksExactMut};

use serde::{Deserialize, Serialize};

use crate::aligned::{LINE, padded};
use crate::kernels::{scale_rows, vectorized};
use crate::layer::{Layer, Layout, PANEL};
use crate::{Activation, Aligned};

/// What a network reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// This many numbers.
    Dense(usize),
    /// Zeros and ones, given as the positions of the ones.
    OneHot {
        /// How many zeros and ones there are.
        size: usize,
        /// How many of them are ones.
        active: usize,
    },
}

impl Input {
    /// The numbers in one row of input.
    pub fn width(self) -> usize {
        let (Self::Dense(width) | Self::OneHot { active: width, .. }) = self;
        width
    }

    /// The inputs of the first layer.
    pub fn size(self) -> usize {
        let (Self::Dense(size) | Self::OneHot { size, .. }) = self;
        size
    }
}

/// The sizes of a network. None but `extras` may be 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// What it reads.
    pub input: Input,
    /// The width of each hidden layer. With none, the network is linear, or a table.
    pub hidden: Vec<usize>,
    /// The function after each hidden layer.
    pub activation: Activation,
    /// The numbers it returns.
    pub outputs: usize,
    /// Parameters that no layer uses, such as a Gaussian policy's log standard deviations.
    pub extras: usize,
}

impl Shape {
    /// The inputs and outputs of each layer.
    pub fn layers(&self) -> impl Iterator<Item = (usize, usize)> {
        let hidden = self.hidden.iter().copied();
        [self.input.size()].into_iter().chain(hidden.clone()).zip(hidden.chain([self.outputs]))
    }

    /// The number of weights, without biases.
    pub fn weights(&self) -> usize {
        self.layers().fold(0, |all, (from, to)| from.saturating_mul(to).saturating_add(all))
    }
}

/// The parameters of a dense network, in one slice that includes padding. The padding is 0, and its
/// gradient too.
#[derive(Clone, Debug)]
pub struct Network {
    shape: Shape,
    pub(crate) layers: Vec<Layer>,
    parameters: Aligned,
}

impl Network {
    /// A network whose parameters are all 0.
    pub fn zeros(shape: Shape) -> Self {
        let (mut layers, mut start) = (Vec::new(), 0);
        for (index, (inputs, outputs)) in shape.layers().enumerate() {
            let layout = match shape.input {
                Input::OneHot { active, .. } if index == 0 => Layout::Lookup(active),
                _ if index == shape.hidden.len() && outputs <= 8 => Layout::Narrow,
                _ => Layout::Wide,
            };
            layers.push(Layer { inputs, outputs, layout, start });
            start = layers[index].end();
        }
        Self { parameters: Aligned::zeros(start + shape.extras), shape, layers }
    }

    /// Its sizes.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// All parameters. A gradient has the same layout.
    #[inline]
    pub fn parameters(&self) -> &[f32] {
        &self.parameters
    }

    /// All parameters, to change.
    #[inline]
    pub fn parameters_mut(&mut self) -> &mut [f32] {
        &mut self.parameters
    }

    /// Where a layer's weights lie among the parameters, in PyTorch's order: output by output.
    pub fn weight_places(&self, layer: usize) -> impl Iterator<Item = usize> + use<> {
        let layer = self.layers[layer];
        (0..layer.outputs)
            .flat_map(move |output| (0..layer.inputs).map(move |input| layer.weight(output, input)))
    }

    /// Where a layer's bias lies. A layer that reads one-hot input has none.
    pub fn bias_places(&self, layer: usize) -> std::ops::Range<usize> {
        let layer = self.layers[layer];
        let count = if matches!(layer.layout, Layout::Lookup(_)) { 0 } else { layer.outputs };
        layer.bias()..layer.bias() + count
    }

    /// Where the extra parameters lie.
    #[inline]
    pub fn extra_places(&self) -> std::ops::Range<usize> {
        let start = self.parameters.len() - padded(self.shape.extras);
        start..start + self.shape.extras
    }

    /// The extra parameters.
    #[inline]
    pub fn extras(&self) -> &[f32] {
        &self.parameters[self.extra_places()]
    }

    /// A place near the middle of the parameters where two threads can divide a gradient.
    pub fn middle(&self) -> usize {
        let wish = self.extra_places().start / 2;
        self.layers.iter().rfind(|layer| layer.start <= wish).map_or(0, |layer| layer.cut(wish))
    }

    /// Computes the outputs for the first `rows` inputs of `pass`.
    pub fn forward(&self, pass: &mut Pass, rows: usize) {
        pass.rows = rows;
        for (index, layer) in self.layers.iter().enumerate() {
            let (before, after) = pass.values.split_at_mut(index + 1);
            let activation = (index + 1 < self.layers.len()).then_some(self.shape.activation);
            layer.forward(&self.parameters, rows, (&before[index], &mut after[0]), activation);
        }
    }

    /// The outputs for one input.
    pub fn outputs<'a>(&self, pass: &'a mut Pass, input: &[f32]) -> &'a [f32] {
        pass.input(0).copy_from_slice(input);
        self.forward(pass, 1);
        pass.output(0)
    }

    /// Carries the loss's derivatives, set through [`Pass::delta`], back to every layer.
    pub fn backward(&self, pass: &mut Pass) {
        for (index, layer) in self.layers.iter().enumerate().skip(1).rev() {
            let (before, after) = pass.deltas.split_at_mut(index);
            let inputs = (self.shape.activation, &*pass.values[index]);
            let deltas = (&*after[0], &mut *before[index - 1]);
            layer.backward(&self.parameters, pass.rows, inputs, deltas, &mut pass.scratch);
        }
    }

    /// After [`backward`](Self::backward), writes the gradient summed over the rows, or adds it.
    /// `gradient` starts at parameter `from`, which is 0 or the [`middle`](Self::middle), and ends
    /// at the middle or the end. The extra parameters are left to the caller.
    pub fn gradient(&self, pass: &Pass, from: usize, gradient: &mut [f32], accumulate: bool) {
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let sides = (&*pass.values[index], &*pass.deltas[index]);
            layer.gradient(pass.rows, sides, from..from + gradient.len(), gradient, accumulate);
        }
    }
}

/// Room for a batch on its way through networks of one shape.
#[derive(Clone, Debug)]
pub struct Pass {
    rows: usize,
    /// The input, then each layer's output.
    values: Vec<Aligned>,
    /// The loss's derivative by each layer's output before its activation.
    deltas: Vec<Aligned>,
    scratch: Aligned,
    /// The width and the step of a row of input.
    input: (usize, usize),
    output: (usize, usize),
}

impl Pass {
    /// Room for `rows` rows.
    pub fn new(network: &Network, rows: usize) -> Self {
        let Network { shape, layers, .. } = network;
        let input = (shape.input.width(), layers[0].input_step());
        let deltas: Vec<_> =
            layers.iter().map(|layer| Aligned::zeros(rows * layer.output_step())).collect();
        let values = [Aligned::zeros(rows * input.1)].into_iter().chain(deltas.clone()).collect();
        let widest = layers[1..].iter().map(Layer::output_step).max().unwrap_or(0);
        let output = (shape.outputs, padded(shape.outputs));
        Self { rows: 0, values, deltas, scratch: Aligned::zeros(PANEL * widest), input, output }
    }

    /// One row of input, to fill.
    #[inline]
    pub fn input(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[0][row * self.input.1..][..self.input.0]
    }

    /// One row of output.
    #[inline]
    pub fn output(&self, row: usize) -> &[f32] {
        &self.values[self.deltas.len()][row * self.output.1..][..self.output.0]
    }

    /// One row of output, to transform in place. The way back does not read it.
    #[inline]
    pub fn output_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[self.deltas.len()][row * self.output.1..][..self.output.0]
    }

    /// Every row of input, to fill. Padding follows each, and must stay 0.
    #[inline]
    pub fn inputs(&mut self) -> ChunksExactMut<'_, f32> {
        self.values[0].chunks_exact_mut(self.input.1)
    }

    /// Replaces each dense input x of the first `rows` by (x − shift) × scale, within ±`most`.
    pub fn standardize_inputs(
        &mut self,
        rows: usize,
        shifts: &Aligned,
        scales: &Aligned,
        most: f32,
    ) {
        let maps = shifts.as_chunks::<LINE>().0.iter().zip(scales.as_chunks::<LINE>().0);
        vectorized(
            #[inline(always)]
            || {
                for input in self.inputs().take(rows) {
                    for (line, (shift, scale)) in
                        input.as_chunks_mut::<LINE>().0.iter_mut().zip(maps.clone())
                    {
                        *line = std::array::from_fn(|at| {
                            ((line[at] - shift[at]) * scale[at]).clamp(-most, most)
                        });
                    }
                }
            },
        );
    }

    /// Every row of output, with padding after it.
    #[inline]
    pub fn outputs(&self) -> ChunksExact<'_, f32> {
        self.values[self.deltas.len()].chunks_exact(self.output.1)
    }

    /// Every row's [`delta`](Self::delta). Padding follows each, and must stay 0.
    #[inline]
    pub fn deltas(&mut self) -> ChunksExactMut<'_, f32> {
        let last = self.deltas.len() - 1;
        self.deltas[last].chunks_exact_mut(self.output.1)
    }

    /// Every row's output, to transform, beside its delta, to fill; both without padding.
    #[inline]
    pub fn ends(&mut self) -> impl Iterator<Item = (&mut [f32], &mut [f32])> {
        let (last, (width, step)) = (self.deltas.len() - 1, self.output);
        let rows = self.values[last + 1]
            .chunks_exact_mut(step)
            .zip(self.deltas[last].chunks_exact_mut(step));
        rows.map(move |(output, delta)| (&mut output[..width], &mut delta[..width]))
    }

    /// After the way back, multiplies each row's deltas in the hidden layers by its factor.
    pub fn scale_hidden_deltas(&mut self, factors: &[f32]) {
        let Some((last, hidden)) = self.deltas.split_last_mut() else { return };
        let room = last.len() / self.output.1;
        for layer in hidden {
            let width = layer.len() / room;
            scale_rows(layer, width, factors);
        }
    }

    /// Sets the loss's derivative by every output of the last batch to 0.
    pub fn clear_deltas(&mut self) {
        let last = self.deltas.len() - 1;
        self.deltas[last][..self.rows * self.output.1].fill(0.0);
    }

    /// The loss's derivative by one row of output, to fill.
    #[inline]
    pub fn delta(&mut self, row: usize) -> &mut [f32] {
        let last = self.deltas.len() - 1;
        &mut self.deltas[last][row * self.output.1..][..self.output.0]
    }
}
