//! A dense layer: where its parameters lie, and its three products.

use super::{Layer, Operands, PANEL};
use crate::aligned::{LINE, padded};
use crate::kernels::bf16::{pair_columns, pair_rows};
use crate::kernels::{
    Activation, Block, Finish, Left, ONES, Prefetch, Product, Start, View, dots, transpose,
};
use crate::shards::{TOUCH, add, by_rows, with_scratch};

/// The weights from which a layer outgrows a core's own cache.
const LARGE: usize = 1 << 17;
/// The rows, inputs and outputs from which bf16 products repay the rounding of their factors.
const WIDE: (usize, usize) = (32, 96);

/// How a layer's weights are stored. Its bias follows them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// A row for each input.
    Wide,
    /// A row for each output, where there are too few to fill a vector.
    Narrow,
    /// A row for each input, of which this many are 1 and arrive as their positions. The bias
    /// would be redundant and stays 0, so that a lone layer is a table.
    Lookup(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Dense {
    pub inputs: usize,
    pub outputs: usize,
    pub layout: Layout,
    /// Where its parameters begin among the network's.
    pub start: usize,
}

impl Dense {
    /// The distance between two rows of its input.
    #[inline]
    pub fn input_step(&self) -> usize {
        if let Layout::Lookup(active) = self.layout { active } else { padded(self.inputs) }
    }

    /// The number of rows of weights, and the distance between them.
    #[inline]
    fn grid(&self) -> (usize, usize) {
        match self.layout {
            Layout::Narrow => (self.outputs, self.input_step()),
            // The first layer is never transposed.
            _ if self.start == 0 => (self.inputs, padded(self.outputs)),
            _ => (self.input_step(), padded(self.outputs)),
        }
    }

    /// How many of its parameters come before the bias.
    #[inline]
    pub fn bias(&self) -> usize {
        self.grid().0 * self.grid().1
    }

    /// Where a weight lies among the network's parameters.
    pub fn weight(&self, output: usize, input: usize) -> usize {
        let narrow = self.layout == Layout::Narrow;
        let (row, column) = if narrow { (output, input) } else { (input, output) };
        self.start + row * self.grid().1 + column
    }

    /// Its weights and its bias, among its own `parameters`.
    #[inline]
    pub fn split<'a>(&self, parameters: &'a [f32]) -> (View<'a>, &'a [f32]) {
        (View::new(parameters, self.grid().0, self.grid().1), &parameters[self.bias()..])
    }

    /// Whether its weights are taken a panel at a time, while the next one is fetched.
    #[inline]
    fn is_large(&self) -> bool {
        self.inputs * self.outputs > LARGE
    }

    #[inline]
    fn rounds(&self, of: Operands<'_>) -> bool {
        of.bf16 && of.inputs.rows >= WIDE.0 && self.inputs.min(self.outputs) >= WIDE.1
    }

    /// Writes the loss's derivatives by the last `count` inputs of each row.
    pub fn last_slopes(
        &self,
        of: Operands<'_>,
        deltas: View<'_>,
        count: usize,
        slopes: &mut [f32],
    ) {
        let (weights, last) = (self.split(of.parameters).0, self.inputs - count..self.inputs);
        by_rows(slopes, (deltas.rows, count), deltas.step * (TOUCH + 2 * count), |rows, slopes| {
            let deltas = deltas.rows(rows);
            if self.layout == Layout::Wide {
                return dots(deltas, weights.rows(last.clone()), &[], slopes, count);
            }
            for (at, slope) in slopes.iter_mut().enumerate() {
                let weights =
                    (0..self.outputs).map(|row| weights.row(row)[last.start + at % count]);
                *slope = weights.zip(deltas.row(at / count)).map(|(w, delta)| w * delta).sum();
            }
        });
    }
}

impl Layer for Dense {
    fn forward(&self, of: Operands<'_>, activation: Option<Activation>, outputs: &mut [f32]) {
        let ((weights, bias), inputs) = (self.split(of.parameters), of.inputs);
        let (step, finish) =
            (padded(self.outputs), activation.map_or(Finish::Keep, Finish::Activate));
        match self.layout {
            Layout::Wide => {
                Block::new(outputs, inputs.rows, step).share(self.inputs, |mut block| {
                    let (rows, columns) = block.ranges();
                    let mut terms = 0..0;
                    while terms.end < self.inputs {
                        let most = if self.is_large() { PANEL } else { self.inputs };
                        terms = terms.end..self.inputs.min(terms.end + most);
                        let left =
                            inputs.part(rows.clone(), terms.start..terms.end.next_multiple_of(2));
                        let right = weights.part(terms.clone(), columns.clone());
                        let start =
                            if terms.start == 0 { Start::Bias(bias) } else { Start::Result };
                        let finish = if terms.end == self.inputs { finish } else { Finish::Keep };
                        let ahead = if self.is_large() {
                            Prefetch::below(right)
                        } else {
                            Prefetch::default()
                        };
                        let mut multiply = |left: View<'_>, right: View<'_>| {
                            let result = block.part(rows.clone(), columns.clone());
                            Product { left: Left::of(left), right, result, start, finish, ahead }
                                .run_as(self.rounds(of));
                        };
                        match self.rounds(of) {
                            true => with_scratch(|[a, b, ..]| {
                                multiply(pair_columns(left, a), pair_rows(right, b));
                            }),
                            false => multiply(left, right),
                        }
                    }
                })
            }
            Layout::Narrow => {
                by_rows(outputs, (inputs.rows, LINE), inputs.step * TOUCH, |rows, outputs| {
                    dots(inputs.rows(rows), weights, bias, outputs, LINE);
                });
            }
            Layout::Lookup(_) => {
                for (row, output) in outputs.chunks_exact_mut(step).take(inputs.rows).enumerate() {
                    let (first, others) = (inputs.row(row)[0] as usize, &inputs.row(row)[1..]);
                    output.fill(0.0);
                    others.iter().for_each(|&position| add(output, weights.row(position as usize)));
                    let right = weights.rows(first..first + 1);
                    let sum = Product::new(Start::Result, ONES, right, Block::new(output, 1, step));
                    Product { finish, ..sum }.run();
                }
            }
        }
    }

    fn backward(
        &self,
        of: Operands<'_>,
        deltas: View<'_>,
        activation: Option<Activation>,
        earlier: &mut [f32],
    ) {
        let (weights, rounds) = (self.split(of.parameters).0, self.rounds(of));
        let (start, finish) = (Start::Zero, Finish::chain(activation, of.inputs.values));
        Block::new(earlier, deltas.rows, of.inputs.step).share(self.outputs, |mut block| {
            let (rows, columns) = block.ranges();
            let deltas = deltas.rows(rows.clone());
            if self.layout == Layout::Narrow {
                let right = weights.part(0..self.outputs, columns);
                return Product { finish, ..Product::new(start, Left::of(deltas), right, block) }
                    .run();
            }
            with_scratch(|[a, b, c, _]| {
                let left = Left::of(if rounds { pair_columns(deltas, a) } else { deltas });
                let terms = if rounds { self.outputs.div_ceil(2) } else { self.outputs };
                for first in columns.clone().step_by(PANEL) {
                    let result = block.part(rows.clone(), first..first + PANEL);
                    let panel = weights.rows(result.ranges().1);
                    let ahead =
                        if self.is_large() { Prefetch::below(panel) } else { Prefetch::default() };
                    let turned = transpose(if rounds { pair_columns(panel, b) } else { panel }, c);
                    let right = View { rows: terms, ..turned };
                    Product { left, right, result, start, finish, ahead }.run_as(rounds);
                }
            });
        });
    }

    fn gradient(&self, of: Operands<'_>, deltas: View<'_>, gradient: &mut [f32], adds: bool) {
        let (weights, bias) = gradient.split_at_mut(self.bias());
        let (start, samples) = (if adds { Start::Result } else { Start::Zero }, 0..deltas.rows);
        let (height, left, right) = match self.layout {
            Layout::Wide => (self.inputs, of.inputs, deltas),
            Layout::Narrow => (self.outputs, deltas, of.inputs),
            Layout::Lookup(_) => {
                if !adds {
                    weights.fill(0.0);
                }
                for row in samples {
                    for &position in of.inputs.row(row) {
                        add(&mut weights[position as usize * deltas.step..], deltas.row(row));
                    }
                }
                return;
            }
        };
        let rounds = self.rounds(of);
        Block::new(weights, height, right.step).share(deltas.rows, |mut block| {
            let (rows, columns) = block.ranges();
            let left = left.part(samples.clone(), rows.clone());
            let right = right.part(samples.clone(), columns.clone());
            let mut multiply = |left: View<'_>, right: View<'_>| {
                let most = if self.is_large() { PANEL.next_multiple_of(6) } else { rows.len() };
                for first in (0..rows.len()).step_by(most) {
                    let left = Left::transposed(left.part(0..left.rows, first..left.columns));
                    let result =
                        block.part(rows.start + first..rows.start + first + most, columns.clone());
                    let ahead = if self.is_large() {
                        Prefetch::below_block(&result)
                    } else {
                        Prefetch::default()
                    };
                    Product { ahead, ..Product::new(start, left, right, result) }.run_as(rounds);
                }
            };
            match rounds {
                true => {
                    with_scratch(|[a, b, ..]| multiply(pair_rows(left, a), pair_rows(right, b)))
                }
                false => multiply(left, right),
            }
        });
        Product::new(start, ONES, deltas, Block::new(bias, 1, deltas.step)).run();
    }
}
