//! From observations to a network's input.

use valiter_env::{Archive, Entry, Observations, Space};
use valiter_nn::{Aligned, Image, Input, Network, Pass};

use super::Picture;
use super::channel_scales::ChannelScales;
use crate::classical::Extent;
use crate::settings::ImageScale;
use crate::{Error, Numbers, Result, Settings, Stored, Tensor};

/// How many standard deviations a normalised number may lie from the mean.
pub const CLIP: f32 = 10.0;

/// Makes each discrete choice one-hot and, if asked, normalises each real number. It scales an
/// image and lays it out channel by channel, in front of any other numbers.
#[derive(Clone, Debug)]
pub struct Encoder {
    /// Those that are not in an image.
    entries: Vec<Entry>,
    /// Where each of them lies in an observation.
    columns: Vec<usize>,
    input: Input,
    /// Whether an observation is its own input, but for normalising.
    is_flat: bool,
    all_real: bool,
    statistics: Option<Statistics>,
    images: Vec<ChannelScales>,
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
        if normalize && Picture::of(observations).is_some() {
            return Err(Error::Input(
                "convolutions read images scaled as image_scale says; turn normalize_observations off"
                    .into(),
            ));
        }
        Self::of_images(observations, settings.image_scale, normalize)
    }

    /// An encoder for convolutions. It may `normalize` the numbers that lie beside the images.
    fn of_images(observations: &Space, scale: ImageScale, normalize: bool) -> Result<Self> {
        let pictures = match Picture::of(observations) {
            Some(picture) => vec![(0..observations.width(), picture)],
            None => Picture::within(observations, true),
        };
        let Some(&(_, Picture { image, .. })) = pictures.first() else {
            return Err(Error::Input(format!(
                "convolutions need images, which are arrays of two to four axes, not {observations}"
            )));
        };
        let channels = pictures.iter().map(|(_, picture)| picture.image.channels).sum();
        let (image, leaves) = (Image { channels, ..image }, observations.leaves());
        let (mut images, mut others, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        for leaf in leaves {
            if let Some(&(_, picture)) = pictures.iter().find(|it| it.0 == leaf.columns) {
                // Up to 4, any value but 0 is a quarter of the bound, so there is nothing to watch for.
                let is_coarse = matches!(leaf.space, Space::Image { high: ..=4, .. });
                let adaptive = scale == ImageScale::Seen && !is_coarse;
                images.push(ChannelScales::new(leaf.columns, picture, adaptive));
            } else {
                others.push(leaf.space.clone());
                columns.extend(leaf.columns);
            }
        }
        let (entries, statistics, input) = if others.is_empty() {
            (Vec::new(), None, Input::Image(image))
        } else {
            let Self { entries, statistics, input, .. } =
                Self::new(&Space::Tuple(others), normalize)?;
            (entries, statistics, Input::Mixed { image, numbers: input.size() })
        };
        Ok(Self { entries, columns, input, is_flat: false, all_real: false, statistics, images })
    }

    /// How observations hold their image, if they are one image and nothing else.
    pub fn picture(&self) -> Option<Picture> {
        match &self.images[..] {
            [only] if self.entries.is_empty() => Some(only.picture),
            _ => None,
        }
    }

    /// What each channel of that image is multiplied by.
    pub(crate) fn channel_factors(&self) -> &[f32] {
        self.images.first().map_or(&[], |image| &image.factors)
    }

    /// The images that it reads, each with its columns in an observation.
    pub fn images(&self) -> impl Iterator<Item = (std::ops::Range<usize>, Picture)> {
        self.images.iter().map(|image| (image.columns.clone(), image.picture))
    }

    /// The other entries, and their columns.
    pub fn numbers(&self) -> (&[Entry], &[usize]) {
        (&self.entries, &self.columns)
    }

    /// The encoder of a policy, which divides an image by its bound.
    pub(crate) fn for_policy(&self) -> Self {
        let fixed = |(columns, picture)| ChannelScales::new(columns, picture, false);
        Self { images: self.images().map(fixed).collect(), ..self.clone() }
    }

    /// A copy of `network` that gives the same outputs behind [`for_policy`](Self::for_policy).
    pub(crate) fn network_for_policy(&self, network: &Network) -> Network {
        let mut network = network.clone();
        let gains: Vec<_> = self.images.iter().flat_map(ChannelScales::gains).collect();
        let (inputs, _) = network.shape().layers().next().expect("a network has a layer");
        let Some(image) = self.input.image() else { return network };
        let is_dense = network.shape().convolutions.is_empty();
        let each = if is_dense { image.area() } else { inputs / image.channels };
        for (index, place) in network.weight_places(0).enumerate() {
            network.parameters_mut()[place] *= gains.get(index % inputs / each).unwrap_or(&1.0);
        }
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
        let (is_flat, all_real) = (choices == 0, reals == width);
        let (columns, images) = ((0..width).collect(), Vec::new());
        Ok(Self { entries, columns, input, is_flat, all_real, statistics, images })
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

    /// The same, but that it writes one-hot inputs out, so that more numbers can follow them.
    pub(crate) fn written_out(self) -> Self {
        let is_sparse = matches!(self.input, Input::OneHot { .. });
        Self { input: if is_sparse { Input::Dense(self.input.size()) } else { self.input }, ..self }
    }

    /// What it makes.
    pub fn input(&self) -> Input {
        self.input
    }

    /// Adds the first `count` of `rows` to the statistics.
    #[inline]
    pub fn observe(&mut self, rows: &Observations, count: usize) {
        for image in &mut self.images {
            (0..count).for_each(|row| image.observe(rows.observation(row)));
        }
        let Some(statistics) = &mut self.statistics else { return };
        for observation in (0..count).map(|row| rows.observation(row)) {
            if self.images.is_empty() {
                statistics.add(observation.iter().copied());
            } else {
                statistics.add(self.columns.iter().map(|&column| observation[column]));
            }
        }
        statistics.refresh();
    }

    /// Writes the input for `observation`, a row of [`Input::width`] numbers.
    #[inline(always)]
    pub fn encode(&self, observation: &[f32], input: &mut [f32]) {
        match &self.statistics {
            None if self.is_flat => valiter_env::copy(observation, input),
            Some(Statistics { shifts, scales, .. }) if self.all_real => {
                let maps = observation.iter().zip(&**shifts).zip(&**scales);
                for (input, ((value, shift), scale)) in input.iter_mut().zip(maps) {
                    *input = ((value - shift) * scale).clamp(-CLIP, CLIP);
                }
            }
            _ => self.encode_mixed(observation, input),
        }
    }

    /// Writes the first `rows` inputs of `pass`. Normalising them afterwards lets it use whole vectors.
    #[inline(always)]
    pub fn encode_all<'a>(
        &self,
        rows: usize,
        observation: impl Fn(usize) -> &'a [f32] + Sync,
        pass: &mut Pass,
    ) {
        if !self.all_real {
            return pass.fill(rows, |row, input| self.encode(observation(row), input));
        }
        pass.fill(rows, |row, input| valiter_env::copy(observation(row), input));
        if let Some(Statistics { shifts, scales, .. }) = &self.statistics {
            pass.standardize_inputs(rows, shifts, scales, CLIP);
        }
    }

    fn encode_mixed(&self, observation: &[f32], input: &mut [f32]) {
        let mut place = 0;
        for image in &self.images {
            image.encode(observation, &mut input[place..]);
            place += image.columns.len();
        }
        for (index, (&entry, &column)) in self.entries.iter().zip(&self.columns).enumerate() {
            let value = observation[column];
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
        self.images.iter_mut().for_each(|image| image.persist(archive));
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

    pub(super) fn normalizes(stored: &Stored) -> bool {
        stored.tensors.iter().any(|tensor| tensor.name.starts_with("observations."))
    }

    /// Goes on from the statistics in `stored`.
    pub(crate) fn start_from(&mut self, stored: &Stored) -> Result<()> {
        /// They count as so many observations, so that they move slowly under the policy's weights.
        const WEIGHT: f64 = 1e5;
        if self.images.iter().any(ChannelScales::is_adaptive) {
            return Err(Error::Input("it needs image_scale to be bound".into()));
        }
        if self.statistics.is_some() != Self::normalizes(stored) {
            let theirs = Self::normalizes(stored);
            return Err(Error::Input(format!("it needs normalize_observations to be {theirs}")));
        }
        let Some(statistics) = &mut self.statistics else { return Ok(()) };
        let numbers = |name| stored.numbers(name, &[self.entries.len()]);
        let squares = |scale: f64| WEIGHT * (scale.powi(-2) - 1e-8).max(0.0);
        statistics.count = WEIGHT;
        statistics.means = numbers("observations.shift")?;
        statistics.squares = numbers("observations.scale")?.into_iter().map(squares).collect();
        statistics.refresh();
        Ok(())
    }

    /// The encoder whose [`store`](Self::store) is part of `stored`, for networks that read `input`.
    pub fn restore(stored: &Stored, observations: &Space, input: Input) -> Result<Self> {
        let mut encoder = match input.image() {
            Some(_) => Self::of_images(observations, ImageScale::Bound, Self::normalizes(stored)),
            None => Self::new(observations, Self::normalizes(stored)),
        }?;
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
    #[inline(always)]
    fn add(&mut self, values: impl Iterator<Item = f32>) {
        self.count += 1.0;
        let share = self.count.recip();
        for ((mean, squares), value) in self.means.iter_mut().zip(&mut self.squares).zip(values) {
            let deviation = f64::from(value) - *mean;
            *mean += deviation * share;
            *squares += deviation * (f64::from(value) - *mean);
        }
    }

    fn refresh(&mut self) {
        let share = self.count.max(1.0).recip();
        for index in 0..self.means.len() {
            self.shifts[index] = self.means[index] as f32;
            self.scales[index] = (self.squares[index] * share + 1e-8).sqrt().recip() as f32;
        }
    }
}
