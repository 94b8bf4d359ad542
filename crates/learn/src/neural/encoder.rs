//! From observations to a network's input.

use valiter_env::{Archive, Entry, Rows, Space};
use valiter_nn::{Aligned, Input, Network, Pass};

use super::Picture;
use super::channel_scales::ChannelScales;
use crate::classical::Extent;
use crate::settings::ImageScale;
use crate::{Error, Numbers, Result, Settings, Stored, Tensor};

/// How many standard deviations a normalised number may lie from the mean.
pub const CLIP: f32 = 10.0;

/// Makes each discrete choice one-hot and, if asked, normalises each real number. Or else it scales
/// an image and lays it out channel by channel.
#[derive(Clone, Debug)]
pub struct Encoder {
    entries: Vec<Entry>,
    input: Input,
    has_choices: bool,
    all_real: bool,
    statistics: Option<Statistics>,
    channels: Option<ChannelScales>,
}

/// Running means and sums of squared deviations (Welford 1962), and the map that they give.
#[derive(Clone, Debug)]
struct Statistics {
    count: f64,
    means: Vec<f64>,
    squares: Vec<f64>,
    shifts: Aligned,
    scales: Aligned,
}

impl Encoder {
    /// The encoder that a deep learner's `settings` call for.
    pub fn fitting(observations: &Space, settings: &Settings) -> Result<Self> {
        let (dense, normalize) =
            (settings.convolutions.is_empty(), settings.normalize_observations);
        let bytes = matches!(observations, Space::Image { .. });
        if dense && (normalize || !(bytes || Picture::by_default(observations).is_some())) {
            return Self::new(observations, normalize);
        }
        // Up to 4, any value but 0 is a quarter of the bound, so there is nothing to watch for.
        let is_coarse = matches!(observations, Space::Image { high: ..=4, .. });
        let adaptive = settings.image_scale == ImageScale::Seen && !is_coarse;
        let encoder = Self::of_images(observations, adaptive)?;
        if normalize {
            return Err(Error::Input(
                "convolutions read images scaled as image_scale says; turn normalize_observations off"
                    .into(),
            ));
        }
        Ok(encoder)
    }

    /// An encoder for convolutions. If `adaptive`, it scales each channel by what it has seen.
    pub fn of_images(observations: &Space, adaptive: bool) -> Result<Self> {
        let Some(picture) = Picture::of(observations) else {
            return Err(Error::Input(format!(
                "convolutions need images, which are arrays of two to four axes, not {observations}"
            )));
        };
        let (input, channels) =
            (Input::Image(picture.image), Some(ChannelScales::new(picture, adaptive)));
        Ok(Self { input, channels, all_real: false, ..Self::new(observations, false)? })
    }

    /// How observations hold their image, if it reads them as images.
    pub fn picture(&self) -> Option<Picture> {
        self.channels.as_ref().map(|channels| channels.picture)
    }

    /// What each channel of that image is multiplied by.
    pub(crate) fn channel_factors(&self) -> &[f32] {
        self.channels.as_ref().map_or(&[], |channels| &channels.factors)
    }

    /// The encoder of a policy, which divides an image by its bound.
    pub(crate) fn for_policy(&self) -> Self {
        let channels = self.picture().map(|picture| ChannelScales::new(picture, false));
        Self { channels, ..self.clone() }
    }

    /// A copy of `network` that gives the same outputs behind [`for_policy`](Self::for_policy).
    pub(crate) fn network_for_policy(&self, network: &Network) -> Network {
        let mut network = network.clone();
        self.channels.iter().for_each(|channels| channels.fold_into(&mut network));
        network
    }

    /// An encoder that has seen nothing yet.
    fn new(observations: &Space, normalize: bool) -> Result<Self> {
        let entries = observations.entries();
        let choices = entries.iter().filter(|entry| matches!(entry, Entry::Choice(_))).count();
        let size =
            entries.iter().map(|entry| if let Entry::Choice(n) = entry { *n } else { 1 }).sum();
        if size == 0 || size > Space::MOST_CHOICES {
            let most = Space::MOST_CHOICES;
            return Err(Error::Input(format!(
                "a network takes from 1 to {most} inputs, but observations of {observations} need {size}"
            )));
        }
        let width = entries.len();
        let input = if choices == width {
            Input::OneHot { size, active: width }
        } else {
            Input::Dense(size)
        };
        let reals = entries.iter().filter(|entry| matches!(entry, Entry::Real { .. })).count();
        let mut statistics = (normalize && reals > 0).then(|| Statistics {
            count: 0.0,
            means: vec![0.0; width],
            squares: vec![0.0; width],
            shifts: Aligned::zeros(width),
            scales: Aligned::zeros(width),
        });
        statistics.iter_mut().for_each(|statistics| statistics.scales[..width].fill(1.0));
        let (has_choices, all_real) = (choices > 0, reals == width);
        Ok(Self { entries, input, has_choices, all_real, statistics, channels: None })
    }

    /// An encoder that maps real numbers onto -1 to 1 if all have bounds. It must not
    /// [`observe`](Self::observe).
    pub fn within_bounds(observations: &Space) -> Result<Self> {
        let extents = Extent::all_of(observations);
        let mut encoder = Self::new(observations, !extents.contains(&Extent::Unbounded))?;
        if let Some(Statistics { shifts, scales, .. }) = &mut encoder.statistics {
            for (index, extent) in extents.into_iter().enumerate() {
                if let Extent::Between(low, high) = extent {
                    shifts[index] = (0.5 * (low + high)) as f32;
                    scales[index] = (2.0 / (high - low)) as f32;
                }
            }
        }
        Ok(encoder)
    }

    /// What it makes.
    pub fn input(&self) -> Input {
        self.input
    }

    /// Adds the first `count` of `rows` to the statistics.
    #[inline]
    pub fn observe(&mut self, rows: &Rows, count: usize) {
        if let Some(channels) = &mut self.channels {
            return (0..count).for_each(|row| channels.observe(rows.observation(row)));
        }
        let Some(statistics) = &mut self.statistics else { return };
        for row in 0..count {
            statistics.count += 1.0;
            let share = statistics.count.recip();
            let moments = statistics.means.iter_mut().zip(&mut statistics.squares);
            for ((mean, squares), &value) in moments.zip(rows.observation(row)) {
                let deviation = f64::from(value) - *mean;
                *mean += deviation * share;
                *squares += deviation * (f64::from(value) - *mean);
            }
        }
        statistics.refresh();
    }

    /// Writes the input for `observation`, a row of [`Input::width`] numbers.
    #[inline(always)]
    pub fn encode(&self, observation: &[f32], input: &mut [f32]) {
        if let Some(ChannelScales { picture, factors, .. }) = &self.channels {
            return picture.arrange(observation, input, |channel| {
                let factor = factors[channel];
                move |value| value * factor
            });
        }
        match &self.statistics {
            None if !self.has_choices => valiter_env::copy(observation, input),
            Some(Statistics { shifts, scales, .. }) if self.all_real => {
                let maps = observation.iter().zip(&**shifts).zip(&**scales);
                for (input, ((value, shift), scale)) in input.iter_mut().zip(maps) {
                    *input = ((value - shift) * scale).clamp(-CLIP, CLIP);
                }
            }
            _ => self.encode_mixed(observation, input),
        }
    }

    /// Writes the first inputs of `pass`. Normalising them afterwards lets it use whole vectors.
    #[inline(always)]
    pub fn encode_all<'a>(
        &self,
        observations: impl ExactSizeIterator<Item = &'a [f32]>,
        pass: &mut Pass,
    ) {
        let (rows, width) = (observations.len(), self.input.width());
        let pairs = observations.zip(pass.inputs());
        if !self.all_real {
            return pairs
                .for_each(|(observation, input)| self.encode(observation, &mut input[..width]));
        }
        for (observation, input) in pairs {
            valiter_env::copy(observation, &mut input[..width]);
        }
        if let Some(Statistics { shifts, scales, .. }) = &self.statistics {
            pass.standardize_inputs(rows, shifts, scales, CLIP);
        }
    }

    fn encode_mixed(&self, observation: &[f32], input: &mut [f32]) {
        let mut place = 0;
        for (index, (&entry, &value)) in self.entries.iter().zip(observation).enumerate() {
            match (entry, &self.statistics) {
                (Entry::Choice(count), _) => {
                    if let Input::OneHot { .. } = self.input {
                        input[index] = place as f32 + value;
                    } else {
                        input[place..place + count].fill(0.0);
                        input[place + value as usize] = 1.0;
                    }
                    place += count - 1;
                }
                (Entry::Real { .. }, Some(Statistics { shifts, scales, .. })) => {
                    input[place] = ((value - shifts[index]) * scales[index]).clamp(-CLIP, CLIP);
                }
                _ => input[place] = value,
            }
            place += 1;
        }
    }

    /// Saves or restores the statistics.
    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        self.channels.iter_mut().for_each(|channels| channels.persist(archive));
        if let Some(statistics) = &mut self.statistics {
            archive.value(&mut statistics.count);
            archive.slice(&mut statistics.means);
            archive.slice(&mut statistics.squares);
            statistics.refresh();
        }
    }

    /// The map that normalises, if there is one.
    pub fn store(&self) -> Vec<Tensor> {
        let maps =
            self.statistics.iter().flat_map(|all| [("shift", &all.shifts), ("scale", &all.scales)]);
        maps.map(|(name, numbers)| Tensor {
            name: format!("observations.{name}"),
            shape: vec![self.entries.len()],
            numbers: Numbers::F32(numbers[..self.entries.len()].to_vec()),
        })
        .collect()
    }

    /// The encoder whose [`store`](Self::store) is part of `stored`.
    pub fn restore(stored: &Stored, observations: &Space) -> Result<Self> {
        let normalize =
            stored.tensors.iter().any(|tensor| tensor.name.starts_with("observations."));
        let mut encoder = Self::new(observations, normalize)?;
        if let Some(Statistics { shifts, scales, .. }) = &mut encoder.statistics {
            for (name, field) in [("observations.shift", shifts), ("observations.scale", scales)] {
                let numbers = stored.numbers(name, &[encoder.entries.len()])?;
                field.iter_mut().zip(numbers).for_each(|(field, number)| *field = number as f32);
            }
        }
        Ok(encoder)
    }
}

impl Statistics {
    fn refresh(&mut self) {
        let share = self.count.max(1.0).recip();
        for index in 0..self.means.len() {
            self.shifts[index] = self.means[index] as f32;
            self.scales[index] = (self.squares[index] * share + 1e-8).sqrt().recip() as f32;
        }
    }
}
