//! The images in a replay memory, as bytes, with each frame stored once.
//!
//! A frame is one channel, and an observation is a row of frame numbers. A frame that the copy's
//! last observation had too is shared. That covers stacks of any length and padding, and
//! assumes nothing: an episode's final observation comes back as exactly as any other.

use valiter_env::Archive;
use valiter_parallel::vectorized;

use crate::Result;
use crate::neural::{Picture, grow};

/// How many frames each new one is compared with, which is more than a stack shifts by.
const MOST_TRIES: usize = 32;

/// Frame numbers travel in the memory's rows of `f32`, as bits.
fn number(entry: f32) -> usize {
    entry.to_bits() as usize
}

pub struct Frames {
    picture: Picture,
    pixels: Vec<u8>,
    /// How many observations use each frame, and the frames that none does.
    users: Vec<u32>,
    free: Vec<u32>,
    /// Each copy's last observation, which keeps its frames in use.
    latest: Vec<f32>,
    /// The observation that is being admitted, and the one that it replaces.
    planes: Vec<u8>,
    earlier: Vec<f32>,
}

impl Frames {
    /// Frames for `copies` environments, whose last observations count as blank.
    pub fn new(picture: Picture, copies: usize) -> Self {
        let channels = picture.image.channels;
        Self {
            picture,
            pixels: vec![0; picture.image.area()],
            users: vec![(copies * channels) as u32],
            free: Vec::new(),
            latest: vec![0.0; copies * channels],
            planes: vec![0; picture.image.size()],
            earlier: vec![0.0; channels],
        }
    }

    /// The bytes that each step is likely to add, going by an episode's `first` observation. A stack
    /// begins with one frame's channels, and repeats those or leaves the rest blank.
    pub fn bytes_a_step(&mut self, first: &[f32]) -> usize {
        self.picture.arrange(first, &mut self.planes, |_| byte);
        let area = self.picture.image.area();
        let mut frames: Vec<_> = self.planes.chunks_exact(area).collect();
        frames.retain(|frame| frame.iter().any(|&pixel| pixel > 0));
        frames.sort_unstable();
        frames.dedup();
        frames.len().max(1) * (area + size_of::<u32>())
    }

    /// Stores a `copy`'s step between two observations, and returns the frames of each. Those of the
    /// first are held; those of the second last until the copy's next step, unless they are held too.
    pub fn admit_step(
        &mut self,
        copy: usize,
        from: &[f32],
        to: &[f32],
    ) -> Result<(&[f32], &[f32])> {
        let (area, channels) = (self.picture.image.area(), self.picture.image.channels);
        if self.pixels.capacity() - self.pixels.len() < 2 * channels * area {
            // The estimate before the run can fall short, and that must end in a checkpoint too.
            let more = self.pixels.len() / 16 + 2 * channels * area;
            grow(&mut self.pixels, more, "the replay memory", "buffer_size")?;
        }
        self.admit(copy, from);
        let earlier = std::mem::take(&mut self.earlier);
        self.release(&earlier);
        self.earlier = earlier;
        self.admit(copy, to);
        Ok((&self.earlier, &self.latest[copy * channels..][..channels]))
    }

    /// Makes `observation` a copy's latest. The one that it replaces is still held, as `earlier`.
    fn admit(&mut self, copy: usize, observation: &[f32]) {
        let (area, channels) = (self.picture.image.area(), self.picture.image.channels);
        self.picture.arrange(observation, &mut self.planes, |_| byte);
        let first = copy * channels;
        self.earlier.copy_from_slice(&self.latest[first..first + channels]);
        for channel in 0..channels {
            let plane = &self.planes[channel * area..][..area];
            let (before, from_here) = self.earlier.split_at(channel);
            let known = from_here.iter().chain(before).chain(&self.latest[first..first + channel]);
            let mut known = known.take(MOST_TRIES).map(|&entry| number(entry));
            let same = known.find(|&frame| self.frame(frame) == plane);
            let frame = same.unwrap_or_else(|| self.store(channel));
            self.users[frame] += 1;
            self.latest[first + channel] = f32::from_bits(frame as u32);
        }
    }

    fn frame(&self, frame: usize) -> &[u8] {
        &self.pixels[frame * self.picture.image.area()..][..self.picture.image.area()]
    }

    /// Makes a new frame of one of the `planes`.
    fn store(&mut self, channel: usize) -> usize {
        let area = self.picture.image.area();
        let plane = &self.planes[channel * area..][..area];
        if let Some(frame) = self.free.pop() {
            self.pixels[frame as usize * area..][..area].copy_from_slice(plane);
            return frame as usize;
        }
        self.pixels.extend_from_slice(plane);
        self.users.push(0);
        self.users.len() - 1
    }

    /// Makes room for so many `bytes` of frames.
    pub fn reserve(&mut self, bytes: usize) {
        self.pixels.reserve_exact(bytes);
    }

    pub fn hold(&mut self, observation: &[f32]) {
        observation.iter().for_each(|&entry| self.users[number(entry)] += 1);
    }

    pub fn release(&mut self, observation: &[f32]) {
        for &entry in observation {
            self.users[number(entry)] -= 1;
            if self.users[number(entry)] == 0 {
                self.free.push(entry.to_bits());
            }
        }
    }

    /// Writes the network's `input` for a stored observation, with a factor for each channel.
    pub fn encode(&self, observation: &[f32], factors: &[f32], input: &mut [f32]) {
        let planes = input.chunks_exact_mut(self.picture.image.area());
        vectorized(
            #[inline(always)]
            || {
                for ((&entry, &factor), plane) in observation.iter().zip(factors).zip(planes) {
                    let pairs = plane.iter_mut().zip(self.frame(number(entry)));
                    pairs.for_each(|(input, &pixel)| *input = f32::from(pixel) * factor);
                }
            },
        );
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.vector(&mut self.pixels);
        archive.vector(&mut self.users);
        archive.vector(&mut self.free);
        archive.slice(&mut self.latest);
    }
}

/// A whole number from 0 to 255 as a byte. Unlike a cast, this becomes vector code.
#[inline(always)]
fn byte(pixel: f32) -> u8 {
    (pixel + 8_388_608.0).to_bits() as u8
}
