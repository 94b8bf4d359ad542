//! A network as the sum of two smaller ones, so that two threads can each own their weights.

use crate::layer::Layout;
use crate::{Network, Shape};

/// A stretch of numbers that a part has in common with the whole.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    /// Where it begins in the part.
    pub part: usize,
    /// Where it begins in the whole.
    pub whole: usize,
    /// Its length.
    pub length: usize,
}

impl Stretch {
    /// Copies it from the whole to the part.
    pub fn take(self, whole: &[f32], part: &mut [f32]) {
        part[self.part..][..self.length].copy_from_slice(&whole[self.whole..][..self.length]);
    }

    /// Copies it from the part to the whole.
    pub fn give(self, part: &[f32], whole: &mut [f32]) {
        whole[self.whole..][..self.length].copy_from_slice(&part[self.part..][..self.length]);
    }
}

impl Network {
    /// The number of parameters before the last hidden layer, which both twins hold.
    ///
    /// # Panics
    /// Without a hidden layer.
    pub fn trunk(&self) -> usize {
        self.layers[self.layers.len() - 2].start
    }

    /// A network of zeros with the first or `second` half of the last hidden layer, and where its
    /// parameters lie in this one. The twins' outputs add up to this network's, for only the first
    /// has the last bias.
    ///
    /// # Panics
    /// With convolutions, or without a last hidden layer of more than 16 units.
    pub fn twin(&self, second: bool) -> (Self, Vec<Stretch>) {
        let last = self.layers.len() - 2;
        let (hidden, head) = (self.layers[last], self.layers[last + 1]);
        let middle = crate::aligned::padded(hidden.outputs / 2);
        let (first, length) = if second { (middle, hidden.outputs - middle) } else { (0, middle) };
        let widths = [&self.shape().hidden[..last], &[length]].concat();
        let twin = Self::zeros(Shape { hidden: widths, ..self.shape().clone() });
        let (own_hidden, own_head) = (twin.layers[last], twin.layers[last + 1]);

        let mut stretches = vec![Stretch { part: 0, whole: 0, length: self.trunk() }];
        let mut add = |part, whole, length| stretches.push(Stretch { part, whole, length });
        for input in 0..hidden.inputs {
            add(own_hidden.weight(0, input), hidden.weight(first, input), length);
        }
        add(own_hidden.bias(), hidden.bias() + first, length);
        if head.layout == Layout::Narrow {
            (0..head.outputs).for_each(|output| {
                add(own_head.weight(output, 0), head.weight(output, first), length)
            });
        } else {
            add(own_head.weight(0, 0), head.weight(0, first), length * head.output_step());
        }
        if !second {
            add(own_head.bias(), head.bias(), head.outputs);
        }
        (twin, stretches)
    }
}
