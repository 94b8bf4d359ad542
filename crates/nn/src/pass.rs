//! What a batch leaves behind in a network, in buffers that are allocated once.

use std::slice::{ChunksExact, ChunksExactMut};

use crate::aligned::{LINE, padded};
use crate::convolution::Room;
use crate::kernels::{bf16, scale_rows, vectorized};
use crate::layer::{Layer, PANEL};
use crate::{Aligned, Network};

/// Room for a batch on its way through networks of one shape.
#[derive(Clone, Debug)]
pub struct Pass {
    pub(crate) rows: usize,
    /// The input, then each layer's output.
    pub(crate) values: Vec<Aligned>,
    /// The loss's derivative by each layer's output before its activation.
    pub(crate) deltas: Vec<Aligned>,
    pub(crate) scratch: Aligned,
    pub(crate) room: Room,
    /// The width and the step of a row of input.
    input: (usize, usize),
    output: (usize, usize),
}

impl Pass {
    /// Room for `rows` rows.
    pub fn new(network: &Network, rows: usize) -> Self {
        let (shape, Network { layers, windows, .. }) = (network.shape(), network);
        let dense = &layers[windows.len()..];
        let first = windows.first().map_or(layers[0].input_step(), |first| first.steps.0);
        let steps =
            windows.iter().map(|one| one.steps.1).chain(dense.iter().map(Layer::output_step));
        let room = |step| Aligned::zeros(rows * step);
        let widest = layers[1..].iter().map(Layer::output_step).max().unwrap_or(0);
        Self {
            rows: 0,
            values: [first].into_iter().chain(steps.clone()).map(room).collect(),
            deltas: steps.map(room).collect(),
            scratch: Aligned::zeros(PANEL * widest),
            room: Room::new(windows),
            input: (shape.input.width(), first),
            output: (shape.outputs, padded(shape.outputs)),
        }
    }

    /// With `wanted`, its convolutions multiply in bf16 if the processor can. Sums stay in f32.
    pub fn with_bf16(mut self, wanted: bool) -> Self {
        self.room.rounded = wanted && bf16::is_available();
        self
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

    /// Every row of input as it stands, without padding.
    #[inline]
    pub fn filled_inputs(&self) -> impl Iterator<Item = &[f32]> {
        self.values[0].chunks_exact(self.input.1).map(|row| &row[..self.input.0])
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

    /// After the way back, multiplies each row's deltas in the hidden layers by its factor. It comes
    /// too late for convolutions.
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
