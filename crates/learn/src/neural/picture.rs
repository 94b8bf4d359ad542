//! Observations as images: which axis is which, and how they reach a network.

use std::ops::Range;

use valiter_env::Space;
use valiter_nn::Image;
use valiter_parallel::vectorized;

/// The shortest side of an array that is taken for an image without being told.
const SHORTEST_SIDE: usize = 5;
/// A larger bound is only a way to say that there is none.
const LARGEST_BOUND: f32 = 65_536.0;

/// How an observation holds an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Picture {
    /// Its sizes. The frames of a stack count as channels.
    pub image: Image,
    /// The channels that lie side by side in each pixel: 1 where channels come first.
    pub depth: usize,
    /// What brings its entries within ±1, where they have bounds.
    pub scale: f32,
}

impl Picture {
    /// An array of two to four axes as an image. A fourth axis, in front, is a stack of frames.
    pub fn of(observations: &Space) -> Option<Self> {
        let (shape, largest) = match observations {
            Space::Image { shape, high } => (shape, f32::from(*high)),
            Space::Box { shape, low, high } => (shape, largest(low, high)),
            _ => return None,
        };
        let (stack, [first, middle, last]) = match shape[..] {
            [height, width] => (1, [1, height, width]),
            [a, b, c] => (1, [a, b, c]),
            [stack, a, b, c] => (stack, [a, b, c]),
            _ => return None,
        };
        // Two equal sides make a square image; otherwise the shorter end holds the channels.
        let leading = shape.len() == 2 || (first != middle && (middle == last || first < last));
        let (channels, height, width, depth) =
            if leading { (first, middle, last, 1) } else { (last, first, middle, last) };
        let scale = if largest.is_normal() { largest.recip() } else { 1.0 };
        Some(Self { image: Image { channels: stack * channels, height, width }, depth, scale })
    }

    /// The same, where convolutions are the default: for bytes, and for bounded numbers in channels.
    pub fn by_default(observations: &Space) -> Option<Self> {
        let pictorial = match observations {
            Space::Box { shape, low, high } => shape.len() > 2 && largest(low, high).is_finite(),
            _ => true,
        };
        Self::of(observations).filter(|picture| pictorial && picture.side() >= SHORTEST_SIDE)
    }

    /// The images that convolutions read in a Dict or a Tuple, each with its columns in a flat row:
    /// the largest, and all of its size. Only if `insisting` is any other array taken for one.
    pub fn within(observations: &Space, insisting: bool) -> Vec<(Range<usize>, Self)> {
        let leaves = observations.leaves();
        let find = |rule: fn(&Space) -> Option<Self>| {
            let nested = leaves.iter().filter(|leaf| !leaf.keys.is_empty());
            Vec::from_iter(nested.filter_map(|it| Some((it.columns.clone(), rule(it.space)?))))
        };
        let mut found = find(Self::by_default);
        if found.is_empty() && insisting {
            found = find(Self::of);
        }
        let size = |picture: &Self| (picture.image.area(), picture.image.width);
        let largest = found.iter().map(|(_, picture)| size(picture)).max();
        found.retain(|(_, picture)| Some(size(picture)) == largest);
        found
    }

    /// The shorter side of the image that gets convolutions by default, be it nested or not.
    pub fn default_side(observations: &Space) -> Option<usize> {
        let nested = || Some(Self::within(observations, false).first()?.1);
        Self::by_default(observations).or_else(nested).map(|picture| picture.side())
    }

    /// The shorter of its two sides.
    pub fn side(&self) -> usize {
        self.image.height.min(self.image.width)
    }

    /// The entries of one channel of `observation`.
    #[inline(always)]
    pub(crate) fn channel(&self, observation: &[f32], channel: usize) -> impl Iterator<Item = f32> {
        let frame = self.image.area() * self.depth;
        let values = &observation[channel / self.depth * frame..][channel % self.depth..frame];
        values.chunks(self.depth).map(|pixel| pixel[0])
    }

    /// Writes each entry of `observation` to `planes`, channel by channel, through the function that
    /// `converter` gives for its channel.
    #[inline(always)]
    pub(crate) fn arrange<T, Convert: Fn(f32) -> T>(
        &self,
        observation: &[f32],
        planes: &mut [T],
        converter: impl Fn(usize) -> Convert,
    ) {
        let (area, channels) = (self.image.area(), self.image.channels);
        vectorized(
            #[inline(always)]
            || {
                for (channel, plane) in planes.chunks_exact_mut(area).take(channels).enumerate() {
                    let convert = converter(channel);
                    if self.depth == 1 {
                        let pairs = plane.iter_mut().zip(&observation[channel * area..]);
                        pairs.for_each(|(entry, &value)| *entry = convert(value));
                    } else {
                        let pairs = plane.iter_mut().zip(self.channel(observation, channel));
                        pairs.for_each(|(entry, value)| *entry = convert(value));
                    }
                }
            },
        );
    }
}

fn largest(low: &[f32], high: &[f32]) -> f32 {
    let largest = low.iter().chain(high).fold(0.0, |largest, bound| bound.abs().max(largest));
    if largest <= LARGEST_BOUND { largest } else { f32::INFINITY }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_channels_are_found_first_or_last() {
        for (shape, expected) in [
            (&[4, 84, 84][..], (4, 84, 84, 1)),
            (&[210, 160, 3], (3, 210, 160, 3)),
            (&[3, 60, 80], (3, 60, 80, 1)),
            (&[10, 10, 10], (10, 10, 10, 10)),
            (&[8, 8, 111], (111, 8, 8, 111)),
            (&[17, 9, 9], (17, 9, 9, 1)),
            (&[4, 96, 96, 3], (12, 96, 96, 3)),
            (&[20, 6], (1, 20, 6, 1)),
        ] {
            let Picture { image, depth, .. } =
                Picture::of(&Space::Image { shape: shape.into(), high: 255 }).unwrap();
            assert_eq!((image.channels, image.height, image.width, depth), expected);
        }
    }
}
