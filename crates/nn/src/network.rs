//! Networks, and backpropagation through them.

use std::ops::Range;
use std::sync::Arc;

use valiter_parallel::vectorized;

use crate::aligned::{LINE, padded};
use crate::kernels::View;
use crate::layers::{Dense, Layer, LayerNorm, Layout, Operands, Windows};
use crate::shards::{TOUCH, by_rows};
use crate::{Activation, Aligned, Input, Pass, Shape};

/// The parameters of a network, in one slice that includes padding. The padding is 0, and its
/// gradient too.
#[derive(Clone, Debug)]
pub struct Network {
    shape: Shape,
    stages: Vec<Stage>,
    /// The distance between two rows of the input, and then of each stage's output.
    steps: Vec<usize>,
    /// The weights of each convolution and dense layer, which are what callers count as layers.
    weights: Vec<Dense>,
    parameters: Aligned,
}

/// A layer in its place.
#[derive(Clone, Debug)]
struct Stage {
    layer: Arc<dyn Layer>,
    parameters: Range<usize>,
    activation: Option<Activation>,
}

impl Network {
    /// A network whose parameters are all 0.
    pub fn zeros(shape: Shape) -> Self {
        let (mut stages, mut steps, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        let (mut start, images, first_dense) = (0, shape.images(), shape.convolutions.len());
        for (index, (inputs, outputs)) in shape.layers().enumerate() {
            let layout = match shape.input {
                Input::OneHot { active, .. } if index == 0 => Layout::Lookup(active),
                _ if index == shape.last() && outputs <= 8 => Layout::Narrow,
                _ => Layout::Wide,
            };
            let inputs = sources(&shape, index).map_or(inputs, |(channels, beside)| {
                (inputs - beside) / channels * padded(channels) + beside
            });
            let (dense, step) = (Dense { inputs, outputs, layout, start }, padded(outputs));
            let mut push = |layer: Arc<dyn Layer>, count, activation| {
                stages.push(Stage { layer, parameters: start..start + count, activation });
                start += count;
            };
            let activation = (index < shape.last()).then_some(shape.activation);
            if let Some(&convolution) = shape.convolutions.get(index) {
                let mut windows = Windows::new(dense, convolution, images[index]);
                // The rows that convolutions begin and end with hold the numbers beside the image too.
                steps.extend((index == 0).then(|| padded(shape.input.width())));
                if index + 1 == first_dense {
                    windows.step += padded(shape.input.beside_image());
                }
                steps.push(windows.step);
                push(Arc::new(windows), dense.bias() + step, activation);
            } else {
                let is_normalized = shape.layer_norm && index < shape.last();
                steps.extend((index == 0).then(|| dense.input_step()).into_iter().chain([step]));
                push(Arc::new(dense), dense.bias() + step, activation.filter(|_| !is_normalized));
                if is_normalized {
                    steps.push(step);
                    push(Arc::new(LayerNorm::new(outputs)), 2 * step, activation);
                }
            }
            weights.push(dense);
        }
        Self { parameters: Aligned::zeros(start + shape.extras), shape, stages, steps, weights }
    }

    pub(crate) fn steps(&self) -> &[usize] {
        &self.steps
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

    /// Where a layer's weights lie among the parameters, in PyTorch's order: output by output, and
    /// over an image channel by channel.
    pub fn weight_places(&self, layer: usize) -> impl Iterator<Item = usize> + use<> {
        let (sources, layer) = (sources(&self.shape, layer), self.weights[layer]);
        let (channels, depth, beside) =
            sources.map_or((1, 1, 0), |(channels, beside)| (channels, padded(channels), beside));
        let pixels = layer.inputs - beside;
        (0..layer.outputs).flat_map(move |output| {
            let planes = (0..channels).flat_map(move |channel| (channel..pixels).step_by(depth));
            planes.chain(pixels..layer.inputs).map(move |input| layer.weight(output, input))
        })
    }

    /// Where a layer's bias lies. A layer that reads one-hot input has none.
    pub fn bias_places(&self, layer: usize) -> Range<usize> {
        let layer = self.weights[layer];
        let count = if matches!(layer.layout, Layout::Lookup(_)) { 0 } else { layer.outputs };
        layer.start + layer.bias()..layer.start + layer.bias() + count
    }

    /// Where the gains and the biases of a layer's normalisation lie, if it has one.
    pub fn norm_places(&self, layer: usize) -> [Range<usize>; 2] {
        let is_hidden = (self.shape.convolutions.len()..self.shape.last()).contains(&layer);
        let layer = self.weights[layer];
        let count = if self.shape.layer_norm && is_hidden { layer.outputs } else { 0 };
        let first = |after| layer.start + layer.bias() + after * padded(count);
        [first(1)..first(1) + count, first(2)..first(2) + count]
    }

    /// How many of the parameters come before those of `layer`.
    pub fn parameters_before(&self, layer: usize) -> usize {
        self.weights[layer].start
    }

    /// Where the extra parameters lie.
    #[inline]
    pub fn extra_places(&self) -> Range<usize> {
        let start = self.parameters.len() - padded(self.shape.extras);
        start..start + self.shape.extras
    }

    /// The extra parameters.
    #[inline]
    pub fn extras(&self) -> &[f32] {
        &self.parameters[self.extra_places()]
    }

    /// Moves each parameter a share `tau` of the way to that of `other`: Polyak averaging.
    pub fn move_towards(&mut self, other: &Self, tau: f32) {
        let lines = (self.parameters.len() / LINE, LINE);
        by_rows(&mut self.parameters, lines, LINE * TOUCH, |lines, own| {
            let pairs = own.iter_mut().zip(&other.parameters[lines.start * LINE..]);
            vectorized(
                #[inline(always)]
                || pairs.for_each(|(old, new)| *old += tau * (new - *old)),
            );
        });
    }

    /// What a `stage` works on, given the `values` of a pass.
    #[inline]
    fn operands<'a>(
        &'a self,
        stage: usize,
        values: &'a [Aligned],
        (rows, bf16): (usize, bool),
    ) -> Operands<'a> {
        let parameters = &self.parameters[self.stages[stage].parameters.clone()];
        Operands { parameters, inputs: View::new(&values[stage], rows, self.steps[stage]), bf16 }
    }

    /// Computes the outputs for the first `rows` inputs of `pass`.
    pub fn forward(&self, pass: &mut Pass, rows: usize) {
        pass.rows = rows;
        for (index, Stage { layer, activation, .. }) in self.stages.iter().enumerate() {
            let (before, after) = pass.values.split_at_mut(index + 1);
            layer.forward(
                self.operands(index, before, (rows, pass.bf16)),
                *activation,
                &mut after[0],
            );
            if index + 1 == self.shape.convolutions.len() {
                self.bypass(rows, &before[0], &mut after[0]);
            }
        }
    }

    /// Copies the numbers beside the image from the `inputs` to what the convolutions have `made`.
    fn bypass(&self, rows: usize, inputs: &[f32], made: &mut [f32]) {
        let Input::Mixed { image, numbers } = self.shape.input else { return };
        let (dense, inputs) =
            (self.weights[self.shape.convolutions.len()], inputs.chunks_exact(self.steps[0]));
        for (input, made) in inputs.zip(made.chunks_exact_mut(dense.input_step())).take(rows) {
            made[dense.inputs - numbers..dense.inputs]
                .copy_from_slice(&input[image.size()..][..numbers]);
        }
    }

    /// The outputs for one input.
    pub fn outputs<'a>(&self, pass: &'a mut Pass, input: &[f32]) -> &'a [f32] {
        pass.input(0).copy_from_slice(input);
        self.forward(pass, 1);
        pass.output(0)
    }

    /// From the loss's derivatives by the outputs, set through [`Pass::delta`], writes its `gradient`
    /// summed over the rows, or `adds` it. The padding and the extra parameters are left alone.
    pub fn backward(&self, pass: &mut Pass, gradient: &mut [f32], adds: bool) {
        for (index, Stage { layer, parameters, .. }) in self.stages.iter().enumerate().rev() {
            let of = self.operands(index, &pass.values, (pass.rows, pass.bf16));
            let deltas = View::new(&pass.deltas[index], pass.rows, self.steps[index + 1]);
            layer.gradient(of, deltas, &mut gradient[parameters.clone()], adds);
            if index > 0 {
                self.carry_back(index, pass);
            }
        }
    }

    /// In place of [`backward`](Self::backward), writes the loss's derivatives by the last `count`
    /// numbers of each row of input, which must be neither one-hot nor part of an image. It spends
    /// nothing on rows whose deltas are all 0, and leaves the hidden values of no use.
    pub fn input_gradient(&self, pass: &mut Pass, count: usize, gradient: &mut [f32]) {
        let (first, last, rows) = (self.shape.convolutions.len(), self.stages.len(), pass.rows);
        let counts = |row: &usize| {
            let deltas = &pass.deltas[last - 1][row * self.steps[last]..][..self.shape.outputs];
            deltas.iter().any(|&delta| delta != 0.0)
        };
        let kept = (0..rows).filter(counts).count();
        // The rows that count take the places of those in front that do not.
        pass.moves.clear();
        pass.moves.extend((0..kept).filter(|row| !counts(row)).zip((kept..rows).filter(counts)));
        let hidden = pass.values[first + 1..last].iter_mut().chain(pass.deltas.last_mut());
        for (values, &step) in hidden.zip(&self.steps[first + 1..]) {
            pass.moves.iter().for_each(|&(to, from)| {
                values.copy_within(from * step..(from + 1) * step, to * step)
            });
        }
        pass.rows = kept;
        (first + 1..last).rev().for_each(|index| self.carry_back(index, pass));
        let of = self.operands(first, &pass.values, (pass.rows, pass.bf16));
        let deltas = View::new(&pass.deltas[first], pass.rows, self.steps[first + 1]);
        self.weights[first].last_slopes(of, deltas, count, gradient);
        gradient[kept * count..rows * count].fill(0.0);
        for &(to, from) in &pass.moves {
            gradient.copy_within(to * count..(to + 1) * count, from * count);
            gradient[to * count..][..count].fill(0.0);
        }
        pass.rows = rows;
    }

    /// Sets the deltas of the stage before `index` from its own.
    fn carry_back(&self, index: usize, pass: &mut Pass) {
        let of = self.operands(index, &pass.values, (pass.rows, pass.bf16));
        let (before, after) = pass.deltas.split_at_mut(index);
        let deltas = View::new(&after[0], pass.rows, self.steps[index + 1]);
        let (activation, earlier) = (self.stages[index - 1].activation, &mut before[index - 1]);
        self.stages[index].layer.backward(of, deltas, activation, earlier);
    }
}

/// If a convolution made what a layer reads: the channels, which lie side by side, and how many
/// numbers follow them.
fn sources(shape: &Shape, layer: usize) -> Option<(usize, usize)> {
    let beside = if layer == shape.convolutions.len() { shape.input.beside_image() } else { 0 };
    shape.convolutions.get(layer.checked_sub(1)?).map(|convolution| (convolution.filters, beside))
}
