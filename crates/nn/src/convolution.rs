//! A convolution's three products: those of a dense layer whose rows are the places of a filter.
//!
//! No window is copied out of its image. Entry (place, tap) of the left factor is read where it
//! lies, at `corners[place] + taps[tap]`, and exchanging the two tables transposes the factor. The
//! first image comes channel by channel; the later ones hold each pixel's channels side by side.

use crate::aligned::{LINE, padded};
use crate::kernels::{
    Activation, Finish, Left, Product, Start, Table, bf16, chain, transpose, vectorized,
};
use crate::layer::{Layer, ONES, PANEL};
use crate::{Aligned, Convolution, Image};

/// Where a convolution's filters fall on its image.
#[derive(Clone, Debug)]
pub(crate) struct Windows {
    layer: Layer,
    /// The corners and the taps.
    tables: [Table; 2],
    /// The same in an image of bf16 pairs, if each two taps make one.
    halved: Option<[Table; 2]>,
    /// The distances between two of its inputs, and between two of its outputs.
    pub steps: (usize, usize),
}

/// What convolutions need beside a batch.
#[derive(Clone, Debug)]
pub(crate) struct Room {
    /// Whether products round their factors to bf16.
    pub rounded: bool,
    /// Their gradient, summed over the batch while each image is in the cache.
    pub gradient: Aligned,
    turned: Aligned,
    spread: Aligned,
    /// Factors as bf16 pairs.
    left: Aligned,
    right: Aligned,
}

impl Room {
    pub fn new(convolutions: &[Windows]) -> Self {
        let most = |size: fn(&Windows) -> usize| {
            Aligned::zeros(convolutions.iter().map(size).max().unwrap_or(0))
        };
        Self {
            rounded: false,
            gradient: most(|one| one.layer.end()),
            turned: most(|one| one.layer.bias() - one.layer.start),
            spread: most(|one| one.tables[0].len() * PANEL),
            left: most(|one| one.steps.0.max(one.steps.1)),
            right: most(|one| one.steps.1.max(one.layer.bias() - one.layer.start)),
        }
    }
}

impl Windows {
    /// The windows of `layer`, which applies `convolution` to `image`.
    pub fn new(layer: Layer, convolution: Convolution, image: Image) -> Self {
        let (Convolution { kernel, stride, .. }, made) = (convolution, convolution.of(image));
        let (planes, depth) =
            if layer.start == 0 { (image.channels, 1) } else { (1, padded(image.channels)) };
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
        let halve = |offsets: &Vec<usize>| Table::new(offsets.iter().map(|offset| offset / 2));
        Self {
            layer,
            halved: paired.then(|| [&corners, &firsts].map(halve)),
            tables: [corners, taps].map(Table::new),
            steps: (padded(planes * image.area() * depth), made.area() * layer.output_step()),
        }
    }

    pub fn forward(
        &self,
        parameters: &[f32],
        rows: usize,
        (inputs, outputs): (&[f32], &mut [f32]),
        activation: Activation,
        room: &mut Room,
    ) {
        let (layer, step) = (&self.layer, self.layer.output_step());
        let (weights, bias) = (&parameters[layer.start..layer.bias()], &parameters[layer.bias()..]);
        let halved = self.halved.as_ref().filter(|_| room.rounded);
        let ([corners, taps], rounded) = (halved.unwrap_or(&self.tables), halved.is_some());
        let right = if rounded { bf16::pair_rows(weights, step, &mut room.right) } else { weights };
        let pairs = inputs.chunks_exact(self.steps.0).zip(outputs.chunks_exact_mut(self.steps.1));
        for (image, result) in pairs.take(rows) {
            let values = if rounded { bf16::pair_neighbours(image, &mut room.left) } else { image };
            let left = Left { values, rows: corners, terms: taps };
            let result = &mut result[..corners.len() * step];
            let (start, finish) = (Start::Bias(bias), Finish::Activate(activation));
            Product { start, finish, ..Product::adding(left, taps.len(), (right, step), result) }
                .run_as(rounded);
        }
    }

    /// Carries `deltas` back through the weights and the `activation` that gave `inputs`.
    pub fn backward(
        &self,
        parameters: &[f32],
        rows: usize,
        (activation, inputs): (Activation, &[f32]),
        (deltas, earlier): (&[f32], &mut [f32]),
        room: &mut Room,
    ) {
        let (layer, step, rounded) = (&self.layer, self.layer.output_step(), room.rounded);
        let ([corners, taps], terms) = (&self.tables, if rounded { step / 2 } else { step });
        let weights = &parameters[layer.start..layer.bias()];
        for (panel, weights) in weights.chunks(PANEL * step).enumerate() {
            let (turned, packed) = (panel * PANEL * step, panel * PANEL * terms);
            let turned = &mut room.turned[turned..][..weights.len()];
            transpose(weights, step, turned);
            if rounded {
                bf16::pair_rows(turned, weights.len() / step, &mut room.right[packed..]);
            }
        }
        let panels = &if rounded { &room.right } else { &room.turned }[..taps.len() * terms];
        let images = inputs.chunks_exact(self.steps.0).zip(earlier.chunks_exact_mut(self.steps.0));
        for ((image, earlier), deltas) in images.zip(deltas.chunks_exact(self.steps.1)).take(rows) {
            let values =
                if rounded { bf16::pair_neighbours(deltas, &mut room.left) } else { deltas };
            earlier.fill(0.0);
            for (right, taps) in panels.chunks(PANEL * terms).zip(taps.chunks(PANEL)) {
                let left = Left { values, rows: terms, terms: 1 };
                let spread = &mut room.spread[..corners.len() * taps.len()];
                let product = Product::adding(left, terms, (right, taps.len()), spread);
                Product { start: Start::Zero, ..product }.run_as(rounded);
                fold(&room.spread, corners, taps, earlier);
            }
            chain(activation, image, earlier);
        }
    }

    /// Writes its part of `room.gradient`.
    pub fn gradient(&self, rows: usize, (inputs, deltas): (&[f32], &[f32]), room: &mut Room) {
        let (layer, step, [corners, taps]) = (&self.layer, self.layer.output_step(), &self.tables);
        let share = &mut room.gradient[layer.start..layer.end()];
        share.fill(0.0);
        let (weights, bias) = share.split_at_mut(layer.bias() - layer.start);
        // The sum runs over images too, so a pair is one place in two of them.
        let at_once = if room.rounded { 2 } else { 1 };
        let inputs = inputs[..rows * self.steps.0].chunks(at_once * self.steps.0);
        for (images, deltas) in inputs.zip(deltas.chunks(at_once * self.steps.1)) {
            let count = images.len() / self.steps.0;
            let deltas = &deltas[..count * self.steps.1];
            let (values, right) = match count {
                1 => (images, deltas),
                _ => (
                    bf16::pair_rows(images, self.steps.0, &mut room.left),
                    bf16::pair_rows(deltas, self.steps.1, &mut room.right),
                ),
            };
            let left = Left { values, rows: taps, terms: corners };
            Product::adding(left, corners.len(), (right, step), weights).run_as(count == 2);
            for deltas in deltas.chunks_exact(self.steps.1) {
                Product::adding(ONES, corners.len(), (deltas, step), bias).run();
            }
        }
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
