//! One dense layer: where its parameters lie, and its three products.

use std::ops::Range;

use crate::aligned::{LINE, padded};
use crate::kernels::{Activation, Finish, Left, Product, Start, dots, transpose};

/// The rows of weights that are transposed at a time on the way back.
pub(crate) const PANEL: usize = 64;
/// The weights from which a layer outgrows a core's own cache.
const LARGE: usize = 1 << 17;

/// How a layer's weights are stored. Its bias follows them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Layout {
    /// A row for each input.
    Wide,
    /// A row for each output, where there are too few to fill a vector.
    Narrow,
    /// A row for each input, of which this many are 1 and arrive as their positions. The bias
    /// would be redundant and stays 0, so that a lone layer is a table.
    Lookup(usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Layer {
    pub inputs: usize,
    pub outputs: usize,
    pub layout: Layout,
    /// Where its parameters begin among the network's.
    pub start: usize,
}

impl Layer {
    /// The distance between two rows of its input.
    #[inline]
    pub fn input_step(&self) -> usize {
        if let Layout::Lookup(active) = self.layout { active } else { padded(self.inputs) }
    }

    /// The distance between two rows of its output.
    #[inline]
    pub fn output_step(&self) -> usize {
        padded(self.outputs)
    }

    /// The number of rows of weights, and the distance between them.
    #[inline]
    fn grid(&self) -> (usize, usize) {
        match self.layout {
            Layout::Narrow => (self.outputs, self.input_step()),
            // No delta passes back through the first layer, so it is never transposed.
            _ if self.start == 0 => (self.inputs, self.output_step()),
            _ => (self.input_step(), self.output_step()),
        }
    }

    #[inline]
    pub fn bias(&self) -> usize {
        let (rows, step) = self.grid();
        self.start + rows * step
    }

    #[inline]
    pub fn end(&self) -> usize {
        self.bias() + self.output_step()
    }

    /// The rows of weights to go through at a time, so that those of a large layer stay in the cache.
    #[inline]
    fn block(&self) -> usize {
        if self.inputs * self.outputs > LARGE { PANEL } else { self.inputs }
    }

    /// In a large layer, as much memory as `block` takes, just after it.
    #[inline]
    fn after(&self, block: &[f32]) -> Range<*const f32> {
        let end = block.as_ptr_range().end;
        end..end.wrapping_add(if self.block() < self.inputs { block.len() } else { 0 })
    }

    pub fn weight(&self, output: usize, input: usize) -> usize {
        let narrow = self.layout == Layout::Narrow;
        let (row, column) = if narrow { (output, input) } else { (input, output) };
        self.start + row * self.grid().1 + column
    }

    /// A place near `wish` at which the gradient can be cut in two.
    pub fn cut(&self, wish: usize) -> usize {
        let (rows, step) = self.grid();
        match self.layout {
            Layout::Wide => self.start + ((wish - self.start) / step).min(rows) * step,
            _ => self.start,
        }
    }

    pub fn forward(
        &self,
        parameters: &[f32],
        rows: usize,
        (inputs, outputs): (&[f32], &mut [f32]),
        activation: Option<Activation>,
    ) {
        let (weights, bias) = parameters[self.start..].split_at(self.bias() - self.start);
        let (input_step, step) = (self.input_step(), self.output_step());
        let finish = activation.map_or(Finish::Keep, Finish::Activate);
        let product = |rows, terms, left, right: &[f32], result: &mut [f32], start, finish| {
            let ahead = self.after(&right[..terms * step]);
            Product {
                rows,
                start,
                finish,
                ahead,
                ..Product::adding(left, terms, (right, step), result)
            }
            .run();
        };
        match self.layout {
            Layout::Wide => {
                let mut first = 0;
                while first < self.inputs {
                    let terms = self.block().min(self.inputs - first);
                    let left = Left { values: &inputs[first..], rows: input_step, terms: 1 };
                    let start = if first == 0 { Start::Bias(bias) } else { Start::Result };
                    let finish = if first + terms == self.inputs { finish } else { Finish::Keep };
                    product(rows, terms, left, &weights[first * step..], outputs, start, finish);
                    first += terms;
                }
            }
            Layout::Narrow => {
                dots(
                    inputs,
                    weights,
                    &bias[..self.outputs],
                    input_step,
                    &mut outputs[..rows * LINE],
                );
            }
            Layout::Lookup(active) => {
                let pairs = inputs.chunks_exact(active).zip(outputs.chunks_exact_mut(step));
                for (positions, output) in pairs.take(rows) {
                    let row = |position: f32| &weights[position as usize * step..][..step];
                    output.fill(0.0);
                    positions[1..].iter().for_each(|&position| add(output, row(position)));
                    product(1, 1, ONES, row(positions[0]), output, Start::Result, finish);
                }
            }
        }
    }

    /// Carries `deltas` back through the weights and the `activation` that gave `inputs`.
    pub fn backward(
        &self,
        parameters: &[f32],
        rows: usize,
        (activation, inputs): (Activation, &[f32]),
        (deltas, earlier): (&[f32], &mut [f32]),
        scratch: &mut [f32],
    ) {
        let weights = &parameters[self.start..self.bias()];
        let (input_step, step) = (self.input_step(), self.output_step());
        let mut product = |first: usize, columns, right: &[f32], ahead| {
            Product {
                rows,
                columns,
                terms: self.outputs,
                left: Left { values: deltas, rows: step, terms: 1 },
                right,
                right_step: columns,
                result: &mut earlier[first..],
                result_step: input_step,
                start: Start::Zero,
                finish: Finish::Chain(activation, &inputs[first..]),
                ahead,
            }
            .run();
        };
        if self.layout == Layout::Narrow {
            return product(0, input_step, weights, Range::default());
        }
        for (panel, weights) in weights.chunks(PANEL * step).enumerate() {
            transpose(weights, step, scratch);
            product(panel * PANEL, weights.len() / step, scratch, self.after(weights));
        }
    }

    /// Writes, or adds, this layer's share of the parameters in `range` to `gradient`, which covers
    /// just that range.
    pub fn gradient(
        &self,
        rows: usize,
        (inputs, deltas): (&[f32], &[f32]),
        range: Range<usize>,
        gradient: &mut [f32],
        accumulate: bool,
    ) {
        let (from, to) = (range.start.max(self.start), range.end.min(self.end()));
        if from >= to {
            return;
        }
        let share = &mut gradient[from - range.start..to - range.start];
        let (weights, bias) = share.split_at_mut(self.bias().min(to) - from);
        let (input_step, step) = (self.input_step(), self.output_step());
        let product = |left, right, columns: usize, result: &mut [f32]| {
            let start = if accumulate { Start::Result } else { Start::Zero };
            let ahead = self.after(result);
            Product { start, ahead, ..Product::adding(left, rows, (right, columns), result) }.run();
        };
        match self.layout {
            Layout::Wide => {
                let values = &inputs[(from - self.start) / step..];
                let block = self.block().next_multiple_of(6);
                for (index, weights) in weights.chunks_mut(block * step).enumerate() {
                    let left =
                        Left { values: &values[index * block..], rows: 1, terms: input_step };
                    product(left, deltas, step, weights);
                }
            }
            Layout::Narrow => {
                let left = Left { values: deltas, rows: 1, terms: step };
                product(left, inputs, input_step, weights);
            }
            Layout::Lookup(active) => {
                if !accumulate {
                    share.fill(0.0);
                }
                let pairs = inputs.chunks_exact(active).zip(deltas.chunks_exact(step));
                for (positions, delta) in pairs.take(rows) {
                    for &position in positions {
                        add(&mut share[position as usize * step..][..step], delta);
                    }
                }
                return;
            }
        }
        product(ONES, deltas, step, bias);
    }
}

pub(crate) const ONES: Left<'static> = Left { values: &[1.0], rows: 0, terms: 0 };

pub(crate) fn add(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}
