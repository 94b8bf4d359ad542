//! The replay memory: a ring of n-step transitions, each one row of numbers.

use rand::Rng;
use valiter_env::{Archive, Batch, Observations, Random, Space, copy};

use super::frames::Frames;
use super::priorities::Priorities;
use crate::neural::{Encoder, ensure_room};
use crate::{Result, Settings, rules};

/// A row holds these three, the observation, the successor, and then the successor's mask as bits, or
/// else all of a continuous action.
const ACTION: usize = 0;
const REWARD: usize = 1;
const DISCOUNT: usize = 2;
const HEADER: usize = 3;

pub struct Replay {
    rows: Vec<f32>,
    /// The numbers in an observation, and in a row.
    width: usize,
    step: usize,
    /// The numbers in a continuous action; 0 for a discrete one.
    reals: usize,
    capacity: usize,
    /// The slot to write next.
    next: usize,
    /// Each copy's transitions that do not span `n_steps` steps yet. Each is right as it stands.
    growing: Vec<Vec<f32>>,
    n_steps: usize,
    gamma: f64,
    pub priorities: Option<Priorities>,
    /// Where the observations are images of bytes, the rows hold only the numbers of their frames.
    pub frames: Option<Frames>,
}

#[derive(Clone, Copy)]
pub struct Transition<'a> {
    pub observation: &'a [f32],
    pub action: usize,
    pub reward: f32,
    /// The weight of the successor's value: γⁿ, or 0 after termination.
    pub discount: f32,
    pub successor: &'a [f32],
    tail: &'a [f32],
}

impl<'a> Transition<'a> {
    /// The action, if it is continuous.
    #[inline(always)]
    pub fn continuous_action(&self) -> &'a [f32] {
        self.tail
    }

    /// The highest of the successor's `values` that is legal, or 0 if none is.
    #[inline(always)]
    pub fn highest(&self, values: &[f32]) -> f32 {
        if self.tail.is_empty() {
            return highest(values);
        }
        self.legal(values.len()).map(|action| values[action]).reduce(f32::max).unwrap_or(0.0)
    }

    /// Which of `count` actions are legal at the successor.
    #[inline(always)]
    pub fn legal(&self, count: usize) -> impl Iterator<Item = usize> {
        let allows = |action: usize| self.tail[action / 32].to_bits() >> (action % 32) & 1 == 1;
        (0..count).filter(move |&action| self.tail.is_empty() || allows(action))
    }
}

impl Replay {
    pub fn new(
        batch: &Batch,
        settings: &Settings,
        encoder: &Encoder,
        capacity: usize,
    ) -> Result<Self> {
        let (spec, copies) = (batch.spec(), batch.copies());
        let picture =
            encoder.picture().filter(|_| matches!(spec.observations, Space::Image { .. }));
        let mut frames = picture.map(|picture| Frames::new(picture, copies));
        let width = picture.map_or(spec.observations.width(), |picture| picture.image.channels);
        let reals = if spec.actions.choices() == 0 { spec.actions.width() } else { 0 };
        let step = HEADER + 2 * width + spec.mask_width().div_ceil(32) + reals;
        let used = capacity.min((settings.steps as usize).saturating_add(copies));
        let tree = if settings.prioritized { 10.0 * capacity as f64 } else { 0.0 };
        let first = batch.current().observation(0);
        let pixels = frames.as_mut().map_or(0, |frames| frames.bytes_a_step(first));
        let each = (size_of::<f32>() * step + pixels) as f64;
        ensure_room(used as f64 * each + tree, "the replay memory", "buffer_size")?;
        frames.iter_mut().for_each(|frames| frames.reserve(used * pixels));
        Ok(Self {
            rows: Vec::with_capacity(used * step),
            frames,
            width,
            step,
            reals,
            capacity,
            next: 0,
            growing: vec![Vec::new(); copies],
            n_steps: settings.n_steps,
            gamma: settings.gamma,
            priorities: settings
                .prioritized
                .then(|| Priorities::new(capacity, settings.prioritized_alpha)),
        })
    }

    pub fn len(&self) -> usize {
        self.rows.len() / self.step
    }

    #[inline(always)]
    pub fn get(&self, slot: usize) -> Transition<'_> {
        let (header, rest) = self.rows[slot * self.step..][..self.step].split_at(HEADER);
        let (observation, rest) = rest.split_at(self.width);
        let (successor, tail) = rest.split_at(self.width);
        let (action, reward, discount) =
            (header[ACTION] as u32 as usize, header[REWARD], header[DISCOUNT]);
        Transition { observation, action, reward, discount, successor, tail }
    }

    /// Records the step that `batch` just took from the observations `before`.
    pub fn record(&mut self, before: &Observations, actions: &[f32], batch: &Batch) -> Result<()> {
        for (index, step) in batch.steps().iter().enumerate() {
            if batch.resets()[index] {
                continue;
            }
            let growing = &mut self.growing[index];
            let start = growing.len();
            let (mut from, mut to) =
                (before.observation(index), batch.successors().observation(index));
            if let Some(frames) = &mut self.frames {
                (from, to) = frames.admit_step(index, from, to)?;
            }
            growing.resize(start + self.step, 0.0);
            growing[start..start + HEADER].copy_from_slice(&[actions[index], 0.0, 1.0]);
            copy(from, &mut growing[start + HEADER..][..self.width]);
            if self.reals > 0 {
                let action = &actions[index * self.reals..][..self.reals];
                copy(action, &mut growing[start + self.step - self.reals..]);
            }
            for row in growing.chunks_exact_mut(self.step) {
                row[REWARD] = rules::target(row[REWARD], row[DISCOUNT], step.reward as f32);
                row[DISCOUNT] *= rules::discount(self.gamma, step.status) as f32;
                let (successor, words) = row[HEADER + self.width..].split_at_mut(self.width);
                copy(to, successor);
                let mask = batch.successors().mask(index).unwrap_or_default();
                for (word, legal) in words.iter_mut().zip(mask.chunks(32)) {
                    *word = f32::from_bits(
                        legal.iter().rfold(0, |bits, &bit| bits << 1 | u32::from(bit)),
                    );
                }
            }
            self.commit(index, if step.status.is_over() { 0 } else { self.n_steps - 1 });
        }
        Ok(())
    }

    /// Commits all growing transitions, because their episodes will not go on.
    pub fn cut(&mut self) {
        (0..self.growing.len()).for_each(|index| self.commit(index, 0));
    }

    /// Moves all but the newest `keep` of a copy's growing transitions into the ring.
    fn commit(&mut self, index: usize, keep: usize) {
        let growing = &mut self.growing[index];
        let ripe = growing.len().saturating_sub(keep * self.step);
        for row in growing[..ripe].chunks_exact(self.step) {
            let slot = self.rows.get_mut(self.next * self.step..(self.next + 1) * self.step);
            if let Some(frames) = &mut self.frames {
                // A growing transition's successor was its copy's last observation until now.
                frames.hold(&row[HEADER + self.width..][..self.width]);
                slot.iter().for_each(|old| frames.release(&old[HEADER..][..2 * self.width]));
            }
            match slot {
                Some(slot) => slot.copy_from_slice(row),
                None => self.rows.extend_from_slice(row),
            }
            if let Some(priorities) = &mut self.priorities {
                priorities.insert(self.next);
            }
            self.next = if self.next + 1 == self.capacity { 0 } else { self.next + 1 };
        }
        growing.drain(..ripe);
    }

    /// Draws slots, each with its importance weight under the power `beta`.
    pub fn sample(&mut self, random: &mut Random, beta: f64, picks: &mut [(usize, f32)]) {
        let count = self.len();
        match &mut self.priorities {
            Some(priorities) => priorities.sample(random, beta, picks),
            None => picks.fill_with(|| {
                (((u128::from(random.next_u64()) * count as u128) >> 64) as usize, 1.0)
            }),
        }
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.vector(&mut self.rows);
        archive.value(&mut self.next);
        self.growing.iter_mut().for_each(|rows| archive.vector(rows));
        self.frames.iter_mut().for_each(|frames| frames.persist(archive));
        let count = self.len();
        if count > self.capacity || self.next > count {
            return archive.refuse("its replay memory does not fit the settings");
        }
        if let Some(priorities) = &mut self.priorities {
            priorities.persist(count, archive);
        }
    }
}

/// Long rows go in lanes, which the compiler makes vectors of.
#[inline(always)]
fn highest(values: &[f32]) -> f32 {
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let (blocks, rest) = values.as_chunks::<8>();
    let lanes =
        blocks.iter().copied().reduce(|a, b| std::array::from_fn(|lane| larger(a[lane], b[lane])));
    let top =
        lanes.map_or(f32::NEG_INFINITY, |lanes| lanes.into_iter().fold(f32::NEG_INFINITY, larger));
    rest.iter().copied().fold(top, larger)
}
