//! The sizes of a network.

use serde::{Deserialize, Serialize};

use crate::Activation;

/// What a network reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// This many numbers.
    Dense(usize),
    /// Zeros and ones, given as the positions of the ones.
    OneHot {
        /// How many zeros and ones there are.
        size: usize,
        /// How many of them are ones.
        active: usize,
    },
    /// An image, channel by channel.
    Image(Image),
    /// An image and then some numbers, which pass the convolutions by and join what those make.
    Mixed {
        /// What the convolutions read.
        image: Image,
        /// How many numbers follow it.
        numbers: usize,
    },
}

impl Input {
    /// The numbers in one row of input.
    pub fn width(self) -> usize {
        if let Self::OneHot { active, .. } = self { active } else { self.size() }
    }

    /// The numbers that it stands for.
    pub fn size(self) -> usize {
        match self {
            Self::Dense(size) | Self::OneHot { size, .. } => size,
            Self::Image(image) => image.size(),
            Self::Mixed { image, numbers } => image.size().saturating_add(numbers),
        }
    }

    /// The same with so many `more` numbers at its end. A one-hot input is then written out.
    pub fn followed_by(self, more: usize) -> Self {
        match self.image() {
            Some(image) => Self::Mixed { image, numbers: self.beside_image().saturating_add(more) },
            None => Self::Dense(self.size().saturating_add(more)),
        }
    }

    /// Its image, if it has one.
    pub fn image(self) -> Option<Image> {
        match self {
            Self::Image(image) | Self::Mixed { image, .. } => Some(image),
            Self::Dense(_) | Self::OneHot { .. } => None,
        }
    }

    /// How many numbers follow its image.
    #[inline]
    pub fn beside_image(self) -> usize {
        if let Self::Mixed { numbers, .. } = self { numbers } else { 0 }
    }
}

/// The sizes of an image, or of what a convolution makes of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Image {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
}

impl Image {
    /// The numbers in one channel.
    pub fn area(self) -> usize {
        self.height.saturating_mul(self.width)
    }

    /// The numbers in all channels.
    pub fn size(self) -> usize {
        self.channels.saturating_mul(self.area())
    }
}

/// A layer of square filters that slide over an image, without padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Convolution {
    /// The channels that it makes.
    pub filters: usize,
    /// The side of a filter.
    pub kernel: usize,
    /// How far a filter moves at a time.
    pub stride: usize,
}

impl Convolution {
    /// What it makes of `image`. That is empty if a filter does not fit.
    pub fn of(self, image: Image) -> Image {
        let places = |side: usize| {
            let moves = side.checked_sub(self.kernel).filter(|_| self.kernel > 0);
            moves.and_then(|moves| moves.checked_div(self.stride)).map_or(0, |moves| moves + 1)
        };
        Image { channels: self.filters, height: places(image.height), width: places(image.width) }
    }
}

/// The sizes of a network. It must be [sound](Self::is_sound).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// What it reads.
    pub input: Input,
    /// The layers that come first, if it reads an image.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub convolutions: Vec<Convolution>,
    /// The width of each dense hidden layer. With no layers, the network is linear, or a table.
    pub hidden: Vec<usize>,
    /// The function after each layer but the last.
    pub activation: Activation,
    /// Whether each dense hidden layer is normalised before its activation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub layer_norm: bool,
    /// The numbers it returns.
    pub outputs: usize,
    /// Parameters that no layer uses, such as a Gaussian policy's log standard deviations.
    pub extras: usize,
}

impl Shape {
    /// The image that it reads, and then the one that each convolution makes.
    pub fn images(&self) -> Vec<Image> {
        let Some(input) = self.input.image() else { return Vec::new() };
        let made = self.convolutions.iter().scan(input, |image, convolution| {
            *image = convolution.of(*image);
            Some(*image)
        });
        [input].into_iter().chain(made).collect()
    }

    /// Whether no layer is empty, and every convolution has an image.
    pub fn is_sound(&self) -> bool {
        let images = self.images();
        (self.convolutions.is_empty() || !images.is_empty())
            && images.iter().all(|image| image.size() > 0)
            && self.layers().all(|(inputs, outputs)| inputs > 0 && outputs > 0)
    }

    /// The index of the layer that gives the outputs.
    pub fn last(&self) -> usize {
        self.convolutions.len() + self.hidden.len()
    }

    /// The inputs and outputs of each layer; for a convolution, those at one place.
    pub fn layers(&self) -> impl Iterator<Item = (usize, usize)> {
        let (images, hidden) = (self.images(), self.hidden.iter().copied());
        let made = images.last().map(|it| it.size().saturating_add(self.input.beside_image()));
        let flat = made.unwrap_or(self.input.size());
        let sliding = self.convolutions.iter().zip(images).map(|(layer, image)| {
            (Image { height: layer.kernel, width: layer.kernel, ..image }.size(), layer.filters)
        });
        sliding.chain([flat].into_iter().chain(hidden.clone()).zip(hidden.chain([self.outputs])))
    }

    /// The sides of each layer's array of weights in PyTorch.
    pub fn weight_shapes(&self) -> impl Iterator<Item = Vec<usize>> {
        self.layers().enumerate().map(|(layer, (inputs, outputs))| {
            match self.convolutions.get(layer) {
                Some(&Convolution { kernel, .. }) => {
                    vec![outputs, inputs / (kernel * kernel), kernel, kernel]
                }
                None => vec![outputs, inputs],
            }
        })
    }

    /// The number of weights, without biases.
    pub fn weights(&self) -> usize {
        self.layers().fold(0, |all, (from, to)| from.saturating_mul(to).saturating_add(all))
    }

    /// The multiplications that one row takes on the way forward.
    pub fn multiplications(&self) -> usize {
        let places = self.images().into_iter().skip(1).map(Image::area);
        let layers = self.layers().zip(places.chain(std::iter::repeat(1)));
        layers.fold(0, |all, ((from, to), places)| {
            from.saturating_mul(to).saturating_mul(places).saturating_add(all)
        })
    }

    /// Roughly the numbers that one row leaves behind on the way forward.
    pub fn units(&self) -> usize {
        let made = self.images().into_iter().skip(1);
        let made = made.map(|image| Image { channels: image.channels.max(16), ..image }.size());
        let hidden =
            self.hidden.iter().map(|width| width.saturating_mul(1 + usize::from(self.layer_norm)));
        let dense = hidden.chain([self.input.width(), self.outputs, 32]);
        made.chain(dense).fold(0, usize::saturating_add)
    }
}
