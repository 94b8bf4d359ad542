//! Networks, and backpropagation through them.

use crate::aligned::padded;
use crate::convolution::Windows;
use crate::kernels::{dot, vectorized};
use crate::layer::{Layer, Layout, add};
use crate::{Aligned, Input, Pass, Shape};

/// The parameters of a network, in one slice that includes padding. The padding is 0, and its
/// gradient too.
#[derive(Clone, Debug)]
pub struct Network {
    shape: Shape,
    pub(crate) layers: Vec<Layer>,
    /// For the first layers, which are convolutions.
    pub(crate) windows: Vec<Windows>,
    parameters: Aligned,
}

impl Network {
    /// A network whose parameters are all 0.
    pub fn zeros(shape: Shape) -> Self {
        let (mut layers, mut start, images) = (Vec::new(), 0, shape.images());
        for (index, (inputs, outputs)) in shape.layers().enumerate() {
            let layout = match shape.input {
                Input::OneHot { active, .. } if index == 0 => Layout::Lookup(active),
                _ if index == shape.last() && outputs <= 8 => Layout::Narrow,
                _ => Layout::Wide,
            };
            let inputs = sources(&shape, index).map_or(inputs, |(channels, beside)| {
                (inputs - beside) / channels * padded(channels) + beside
            });
            layers.push(Layer { inputs, outputs, layout, start });
            start = layers[index].end();
        }
        let mut windows: Vec<_> = (layers.iter().zip(&shape.convolutions).zip(images))
            .map(|((&layer, &convolution), image)| Windows::new(layer, convolution, image))
            .collect();
        // The rows that the convolutions begin and end with hold the numbers beside the image too.
        if let Some(last) = windows.len().checked_sub(1) {
            windows[0].steps.0 = padded(shape.input.width());
            windows[last].steps.1 = layers[last + 1].input_step();
        }
        Self { parameters: Aligned::zeros(start + shape.extras), shape, layers, windows }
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
        let (sources, layer) = (sources(&self.shape, layer), self.layers[layer]);
        let (channels, depth, beside) =
            sources.map_or((1, 1, 0), |(channels, beside)| (channels, padded(channels), beside));
        let pixels = layer.inputs - beside;
        (0..layer.outputs).flat_map(move |output| {
            let planes = (0..channels).flat_map(move |channel| (channel..pixels).step_by(depth));
            planes.chain(pixels..layer.inputs).map(move |input| layer.weight(output, input))
        })
    }

    /// Where a layer's bias lies. A layer that reads one-hot input has none.
    pub fn bias_places(&self, layer: usize) -> std::ops::Range<usize> {
        let layer = self.layers[layer];
        let count = if matches!(layer.layout, Layout::Lookup(_)) { 0 } else { layer.outputs };
        layer.bias()..layer.bias() + count
    }

    /// How many of the parameters come before those of `layer`.
    pub fn parameters_before(&self, layer: usize) -> usize {
        self.layers[layer].start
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

    /// Moves each parameter a share `tau` of the way to that of `other`: Polyak averaging.
    pub fn move_towards(&mut self, other: &Self, tau: f32) {
        let pairs = self.parameters.iter_mut().zip(other.parameters());
        vectorized(
            #[inline(always)]
            || pairs.for_each(|(old, new)| *old += tau * (new - *old)),
        );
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
            let (sides, activation) = ((&*before[index], &mut *after[0]), self.shape.activation);
            if let Some(windows) = self.windows.get(index) {
                windows.forward(&self.parameters, rows, sides, activation, &mut pass.room);
                if index + 1 == self.windows.len() {
                    self.bypass(rows, &before[0], &mut after[0]);
                }
            } else {
                let activation = (index + 1 < self.layers.len()).then_some(activation);
                layer.forward(&self.parameters, rows, sides, activation);
            }
        }
    }

    /// Copies the numbers beside the image from the `inputs` to what the convolutions have `made`.
    fn bypass(&self, rows: usize, inputs: &[f32], made: &mut [f32]) {
        let Input::Mixed { image, numbers } = self.shape.input else { return };
        let (dense, inputs) =
            (self.layers[self.windows.len()], inputs.chunks_exact(self.windows[0].steps.0));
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

    /// Carries the loss's derivatives, set through [`Pass::delta`], back to every layer.
    pub fn backward(&self, pass: &mut Pass) {
        self.backward_to(0, pass);
    }

    /// In place of [`backward`](Self::backward), writes the loss's derivatives by the last `count`
    /// numbers of each row of input, which must be neither one-hot nor part of an image.
    pub fn input_gradient(&self, pass: &mut Pass, count: usize, gradient: &mut [f32]) {
        let index = self.windows.len();
        self.backward_to(index, pass);
        let (layer, rows) = (self.layers[index], gradient.chunks_exact_mut(count).take(pass.rows));
        for (slopes, deltas) in rows.zip(pass.deltas[index].chunks_exact(layer.output_step())) {
            for (slope, input) in slopes.iter_mut().zip(layer.inputs - count..) {
                let weight = |output| self.parameters[layer.weight(output, input)];
                *slope = match layer.layout {
                    Layout::Wide => {
                        dot(deltas, &self.parameters[layer.weight(0, input)..][..deltas.len()])
                    }
                    _ => (0..layer.outputs).map(|output| deltas[output] * weight(output)).sum(),
                };
            }
        }
    }

    /// Sets the deltas of the layer `first` and of those after it.
    fn backward_to(&self, first: usize, pass: &mut Pass) {
        let Pass { rows, values, deltas, scratch, room, .. } = pass;
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let ((before, after), windows) = (deltas.split_at_mut(index), self.windows.get(index));
            if let Some(windows) = windows {
                windows.gradient(*rows, (&values[index], &after[0]), room);
            }
            let Some(earlier) = before[first..].last_mut() else { return };
            let inputs = (self.shape.activation, &*values[index]);
            let deltas = (&*after[0], &mut **earlier);
            match windows {
                Some(windows) => windows.backward(&self.parameters, *rows, inputs, deltas, room),
                None => layer.backward(&self.parameters, *rows, inputs, deltas, scratch),
            }
        }
    }

    /// After [`backward`](Self::backward), writes the gradient summed over the rows, or adds it.
    /// `gradient` starts at parameter `from`, which is 0 or the [`middle`](Self::middle), and ends
    /// at the middle or the end. The extra parameters are left to the caller.
    pub fn gradient(&self, pass: &Pass, from: usize, gradient: &mut [f32], accumulate: bool) {
        if let Some(summed) = pass.room.gradient.get(from..).filter(|rest| !rest.is_empty()) {
            let length = summed.len().min(gradient.len());
            if !accumulate {
                gradient[..length].fill(0.0);
            }
            add(gradient, summed);
        }
        for (index, layer) in self.layers.iter().enumerate().skip(self.windows.len()).rev() {
            let sides = (&*pass.values[index], &*pass.deltas[index]);
            layer.gradient(pass.rows, sides, from..from + gradient.len(), gradient, accumulate);
        }
    }
}

/// If a convolution made what a layer reads: the channels, which lie side by side, and how many
/// numbers follow them.
fn sources(shape: &Shape, layer: usize) -> Option<(usize, usize)> {
    let beside = if layer == shape.convolutions.len() { shape.input.beside_image() } else { 0 };
    shape.convolutions.get(layer.checked_sub(1)?).map(|convolution| (convolution.filters, beside))
}
