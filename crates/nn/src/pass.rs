//! What a batch leaves behind in a network, in buffers that are allocated once.

use std::slice::{ChunksExact, ChunksExactMut};

use valiter_parallel::vectorized;

use crate::aligned::{LINE, padded};
use crate::kernels::bf16;
use crate::shards::{TOUCH, by_rows};
use crate::{Aligned, Network};

/// Room for a batch on its way through networks of one shape.
#[derive(Clone, Debug)]
pub struct Pass {
    pub(crate) rows: usize,
    /// The input, then each layer's output.
    pub(crate) values: Vec<Aligned>,
    /// The loss's derivative by each layer's output before its activation.
    pub(crate) deltas: Vec<Aligned>,
    pub(crate) bf16: bool,
    /// Where `input_gradient` has moved rows to, and from.
    pub(crate) moves: Vec<(usize, usize)>,
    /// The width and the step of a row of input.
    input: (usize, usize),
    output: (usize, usize),
}

impl Pass {
    /// Room for `rows` rows.
    pub fn new(network: &Network, rows: usize) -> Self {
        let (shape, steps) = (network.shape(), network.steps());
        let room = |step: &usize| Aligned::zeros(rows * step);
        Self {
            rows: 0,
            values: steps.iter().map(room).collect(),
            deltas: steps[1..].iter().map(room).collect(),
            bf16: false,
            moves: Vec::with_capacity(rows / 2),
            input: (shape.input.width(), steps[0]),
            output: (shape.outputs, padded(shape.outputs)),
        }
    }

    /// With `wanted`, its convolutions and wide dense layers multiply in bf16 if the processor can.
    /// Sums stay in f32.
    pub fn with_bf16(self, wanted: bool) -> Self {
        Self { bf16: wanted && bf16::is_available(), ..self }
    }

    /// The rows that it has room for.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.values[self.deltas.len()].len() / self.output.1
    }

    /// Has `write` fill each of the first `rows` of input, on as many threads as pay.
    #[inline]
    pub fn fill(&mut self, rows: usize, write: impl Fn(usize, &mut [f32]) + Sync) {
        let (width, step) = self.input;
        by_rows(&mut self.values[0], (rows, step), step * TOUCH, |rows, inputs| {
            rows.zip(inputs.chunks_exact_mut(step))
                .for_each(|(row, it)| write(row, &mut it[..width]));
        });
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

    /// One row of input as it stands.
    #[inline]
    pub fn filled_input(&self, row: usize) -> &[f32] {
        &self.values[0][row * self.input.1..][..self.input.0]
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
                for input in self.values[0].chunks_exact_mut(self.input.1).take(rows) {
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
        rows.take(self.rows).map(move |(output, delta)| (&mut output[..width], &mut delta[..width]))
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
