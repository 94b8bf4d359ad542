//! What each channel of an image is multiplied by.
//!
//! A space's bound can be far above its values: a grid of small codes is often declared as bytes up
//! to 255. Divided by that, all observations look alike to a network.

use std::ops::Range;

use valiter_env::Archive;

use super::Picture;

/// A channel that reaches this share of its bound is divided by the bound from then on.
const FILLED: f32 = 0.25;
/// Rounding noise in a channel of real numbers is not blown up beyond this.
const LARGEST_GAIN: f32 = 1e4;

#[derive(Clone, Debug)]
pub struct ChannelScales {
    pub picture: Picture,
    /// Where the image lies in an observation.
    pub columns: Range<usize>,
    /// The factor for each channel.
    pub factors: Vec<f32>,
    /// Each channel's largest magnitude so far, as a share of the bound; none if it is not watched.
    seen: Vec<f32>,
}

impl ChannelScales {
    /// Scales that follow what is seen if `adaptive`, and else stay those of the bound.
    pub fn new(columns: Range<usize>, picture: Picture, adaptive: bool) -> Self {
        let channels = picture.image.channels;
        let seen = vec![0.0; if adaptive { channels } else { 0 }];
        Self { picture, columns, factors: vec![picture.scale; channels], seen }
    }

    pub fn is_adaptive(&self) -> bool {
        !self.seen.is_empty()
    }

    /// Writes the image in `observation` to `planes`, scaled, channel by channel.
    #[inline(always)]
    pub fn encode(&self, observation: &[f32], planes: &mut [f32]) {
        self.picture.arrange(&observation[self.columns.clone()], planes, |channel| {
            let factor = self.factors[channel];
            move |value| value * factor
        });
    }

    pub fn observe(&mut self, observation: &[f32]) {
        let observation = &observation[self.columns.clone()];
        for (channel, seen) in self.seen.iter_mut().enumerate().filter(|(_, seen)| **seen < FILLED)
        {
            let values = self.picture.channel(observation, channel);
            let largest = values.fold(0.0, |largest, value| value.abs().max(largest));
            *seen = seen.max(largest * self.picture.scale);
        }
        self.refresh();
    }

    fn refresh(&mut self) {
        for (factor, &seen) in self.factors.iter_mut().zip(&self.seen) {
            let is_faint = seen > 0.0 && seen < FILLED;
            let gain = if is_faint { seen.recip().min(LARGEST_GAIN) } else { 1.0 };
            *factor = gain * self.picture.scale;
        }
    }

    /// How much more each channel is magnified than by the bound alone.
    pub fn gains(&self) -> impl Iterator<Item = f32> {
        self.factors.iter().map(|factor| factor / self.picture.scale)
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(&mut self.seen);
        self.refresh();
    }
}
