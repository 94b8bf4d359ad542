//! A convolution's three products: those of a dense layer whose rows are the places of a filter.
//!
//! No window is copied out of its image. Entry (place, tap) of the left factor is read where it
//! lies, at `corners[place] + taps[tap]`, and exchanging the two tables transposes the factor. The
//! first image comes channel by channel; the later ones hold each pixel's channels side by side.

use valiter_parallel::vectorized;

use super::{Dense, Layer, Operands, PANEL};
use crate::aligned::{LINE, padded};
use crate::kernels::bf16::{pair_columns, pair_rows};
use crate::kernels::{
    Activation, Block, Finish, Left, ONES, OffsetTable, Product, Start, View, chain, transpose,
};
use crate::shards::{by_rows, sum_shards, with_scratch};
use crate::{Convolution, Image};

/// The least multiplications in a shard of the gradient's sum.
const SHARD: usize = 3 << 20;

/// Where a convolution's filters fall on its image.
#[derive(Clone, Debug)]
pub struct Windows {
    filters: Dense,
    /// The corners and the taps.
    tables: [OffsetTable; 2],
    /// The same in an image of bf16 pairs, if each two taps make one.
    halved: Option<[OffsetTable; 2]>,
    /// The distance between two of its outputs.
    pub step: usize,
}

impl Windows {
    /// The windows of `filters`, which apply `convolution` to `image`.
    pub fn new(filters: Dense, convolution: Convolution, image: Image) -> Self {
        let (Convolution { kernel, stride, .. }, made) = (convolution, convolution.of(image));
        let (planes, depth) =
            if filters.start == 0 { (image.channels, 1) } else { (1, padded(image.channels)) };
        let at = |y: usize, x: usize| (y * image.width + x) * depth;
        let corners: Vec<_> = (0..made.area())
            .map(|place| at(place / made.width * stride, place % made.width * stride))
            .collect();
        let taps: Vec<_> = (0..planes * kernel)
            .flat_map(|row| {
                let start = at(row / kernel * image.height + row % kernel, 0);
                start..start + kernel * depth
            })
            .collect();
        let firsts: Vec<_> = taps.iter().copied().step_by(2).collect();
        let paired = (kernel * depth).is_multiple_of(2)
            && corners.iter().chain(&firsts).all(|offset| offset.is_multiple_of(2));
        let halve =
            |offsets: &Vec<usize>| OffsetTable::new(offsets.iter().map(|offset| offset / 2));
        Self {
            filters,
            halved: paired.then(|| [&corners, &firsts].map(halve)),
            tables: [corners, taps].map(OffsetTable::new),
            step: made.area() * padded(filters.outputs),
        }
    }

    /// The multiplications for one image.
    fn cost(&self) -> usize {
        self.tables[0].len() * self.filters.bias()
    }
}

impl Layer for Windows {
    fn forward(&self, of: Operands<'_>, activation: Option<Activation>, outputs: &mut [f32]) {
        let ((weights, bias), halved) =
            (self.filters.split(of.parameters), self.halved.as_ref().filter(|_| of.bf16));
        let ([corners, taps], rounds) = (halved.unwrap_or(&self.tables), halved.is_some());
        let finish = activation.map_or(Finish::Keep, Finish::Activate);
        by_rows(outputs, (of.inputs.rows, self.step), self.cost(), |rows, outputs| {
            with_scratch(|[a, b, ..]| {
                let right = if rounds { pair_rows(weights, b) } else { weights };
                for (row, output) in rows.zip(outputs.chunks_exact_mut(self.step)) {
                    let image = of.inputs.rows(row..row + 1);
                    let values = if rounds { pair_columns(image, a) } else { image }.values;
                    let left = Left { values, rows: corners, terms: taps };
                    let result = Block::new(output, corners.len(), right.step);
                    Product { finish, ..Product::new(Start::Bias(bias), left, right, result) }
                        .run_as(rounds);
                }
            });
        });
    }

    fn backward(
        &self,
        of: Operands<'_>,
        deltas: View<'_>,
        activation: Option<Activation>,
        earlier: &mut [f32],
    ) {
        let (weights, [corners, taps]) = (self.filters.split(of.parameters).0, &self.tables);
        by_rows(earlier, (deltas.rows, of.inputs.step), self.cost(), |rows, earlier| {
            with_scratch(|[a, b, c, spread]| {
                let turned = transpose(if of.bf16 { pair_columns(weights, b) } else { weights }, c);
                for (row, earlier) in rows.zip(earlier.chunks_exact_mut(of.inputs.step)) {
                    let places = View::new(deltas.row(row), corners.len(), weights.step);
                    let left = Left::of(if of.bf16 { pair_columns(places, a) } else { places });
                    earlier.fill(0.0);
                    for (first, taps) in (0..).step_by(PANEL).zip(taps.chunks(PANEL)) {
                        let right = turned.part(0..turned.rows, first..first + taps.len());
                        let spread = spread.at_least(corners.len() * taps.len());
                        let result = Block::new(spread, corners.len(), taps.len());
                        Product::new(Start::Zero, left, right, result).run_as(of.bf16);
                        fold(spread, corners, taps, earlier);
                    }
                    activation.into_iter().for_each(|it| chain(it, of.inputs.row(row), earlier));
                }
            });
        });
    }

    fn gradient(&self, of: Operands<'_>, deltas: View<'_>, gradient: &mut [f32], adds: bool) {
        let (step, [corners, taps]) = (padded(self.filters.outputs), &self.tables);
        let size = SHARD.div_ceil(self.cost()).next_multiple_of(2);
        sum_shards(gradient, adds, (deltas.rows, size), |shard, sums| {
            let (weights, bias) = sums.split_at_mut(self.filters.bias());
            // The sum runs over images too, so a pair is one place in two of them.
            let at_once = 1 + usize::from(of.bf16);
            with_scratch(|[a, b, ..]| {
                for first in shard.clone().step_by(at_once) {
                    let rows = first..shard.end.min(first + at_once);
                    let (mut images, mut right) =
                        (of.inputs.rows(rows.clone()), deltas.rows(rows.clone()));
                    if rows.len() == 2 {
                        (images, right) = (pair_rows(images, a), pair_rows(right, b));
                    }
                    let places = |values| View::new(values, corners.len(), step);
                    let left = Left { values: images.values, rows: taps, terms: corners };
                    let result = Block::new(weights, taps.len(), step);
                    Product::new(Start::Result, left, places(right.values), result)
                        .run_as(rows.len() == 2);
                    for row in rows {
                        Product::new(
                            Start::Result,
                            ONES,
                            places(deltas.row(row)),
                            Block::new(bias, 1, step),
                        )
                        .run();
                    }
                }
            });
        });
    }
}

/// Adds each place's row of `spread` to the part of `image` that these `taps` read there.
fn fold(spread: &[f32], corners: &[u32], taps: &[u32], image: &mut [f32]) {
    vectorized(
        #[inline(always)]
        || {
            let lines = image.as_chunks_mut::<LINE>().0;
            for (row, &corner) in spread.chunks_exact(taps.len()).zip(corners) {
                for (terms, taps) in row.as_chunks::<LINE>().0.iter().zip(taps.chunks_exact(LINE)) {
                    let line = &mut lines[(corner + taps[0]) as usize / LINE];
                    *line = std::array::from_fn(|at| line[at] + terms[at]);
                }
            }
        },
    );
}
