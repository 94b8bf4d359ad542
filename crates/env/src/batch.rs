//! Environments that step together and reset themselves.

use crate::stack::Stacked;
use crate::{Archive, Environment, Error, Recent, Result, Spec, Step, Tally};

/// Copies a row to another of its length. Short rows, the usual kind, avoid a call to `memcpy`.
#[inline(always)]
pub fn copy(from: &[f32], to: &mut [f32]) {
    let length = from.len();
    assert_eq!(length, to.len());
    match length {
        1..4 => [0, length / 2, length - 1].into_iter().for_each(|at| to[at] = from[at]),
        4..=8 => [0, length - 4]
            .into_iter()
            .for_each(|at| to[at..at + 4].copy_from_slice(&from[at..at + 4])),
        _ => to.copy_from_slice(from),
    }
}

/// Observations side by side, each with its action mask where the environment has masks.
#[derive(Clone, Debug, PartialEq)]
pub struct Observations {
    observations: Vec<f32>,
    masks: Vec<bool>,
    width: usize,
    mask_width: usize,
}

impl Observations {
    /// Room for `count` observations of the environment `spec`.
    pub fn new(spec: &Spec, count: usize) -> Self {
        let (width, mask_width) = (spec.observations.width(), spec.mask_width());
        let (observations, masks) = (vec![0.0; count * width], vec![false; count * mask_width]);
        Self { observations, masks, width, mask_width }
    }

    /// One observation.
    #[inline]
    pub fn observation(&self, row: usize) -> &[f32] {
        &self.observations[row * self.width..][..self.width]
    }

    /// Which actions are legal there; `None` means all.
    #[inline]
    pub fn mask(&self, row: usize) -> Option<&[bool]> {
        (self.mask_width > 0).then(|| &self.masks[row * self.mask_width..][..self.mask_width])
    }

    /// One observation and its mask, to write.
    #[inline]
    pub fn row_mut(&mut self, row: usize) -> (&mut [f32], &mut [bool]) {
        let mask = &mut self.masks[row * self.mask_width..][..self.mask_width];
        (&mut self.observations[row * self.width..][..self.width], mask)
    }

    /// Saves or restores the observations.
    pub(crate) fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(&mut self.observations);
    }

    /// Sets `row` to `source`'s row `from`.
    #[inline]
    pub fn copy(&mut self, row: usize, source: &Self, from: usize) {
        copy(source.observation(from), &mut self.observations[row * self.width..][..self.width]);
        if let Some(mask) = source.mask(from) {
            self.masks[row * self.mask_width..][..self.mask_width].copy_from_slice(mask);
        }
    }

    /// Sets `row` to what `environment` shows now.
    #[inline]
    pub fn read(&mut self, row: usize, environment: &impl Environment) -> Result<()> {
        read(environment, self.row_mut(row))
    }

    /// Every row's observation and mask, to write, in parts of `size` rows.
    pub(crate) fn parts_mut(
        &mut self,
        size: usize,
    ) -> impl Iterator<Item = impl Iterator<Item = (&mut [f32], &mut [bool])>> {
        fn cut<T>(all: &mut [T], each: usize) -> impl Iterator<Item = &mut [T]> {
            all.chunks_mut(each.max(1)).chain(std::iter::repeat_with(Default::default))
        }
        let (width, mask_width) = (self.width, self.mask_width);
        cut(&mut self.observations, size * width)
            .zip(cut(&mut self.masks, size * mask_width))
            .map(move |(rows, masks)| cut(rows, width).zip(cut(masks, mask_width)))
    }
}

/// Sets a `row` and its `mask` to what `environment` shows now.
#[inline]
pub(crate) fn read(
    environment: &impl Environment,
    (row, mask): (&mut [f32], &mut [bool]),
) -> Result<()> {
    let observation = environment.observation();
    if observation.len() != row.len() {
        let (name, found, width) = (&environment.spec().name, observation.len(), row.len());
        return Err(Error::Invalid(format!(
            "the environment {name} returned an observation of {found} numbers, but its space has {width}"
        )));
    }
    copy(observation, row);
    if !mask.is_empty() {
        let legal = environment.legal();
        mask.fill(legal.is_none());
        legal.into_iter().flatten().for_each(|&action| mask[action as usize] = true);
    }
    Ok(())
}

/// What the last step of each copy came to.
pub struct Transitions {
    /// The observations to act on next.
    pub current: Observations,
    /// Where the step really led, even if a reset followed.
    pub successors: Observations,
    /// The rewards and endings.
    pub steps: Vec<Step>,
    /// Which copies only began an episode, and ignored their action. Such a step is no experience.
    pub resets: Vec<bool>,
    /// The episodes that have ended.
    pub recent: Recent,
}

impl Transitions {
    /// Room for the steps of `vector`.
    pub fn new(vector: &dyn VectorEnvironment, recent: Recent) -> Self {
        let copies = vector.copies();
        let current = Observations::new(vector.spec(), copies);
        let (steps, resets) = (vec![Step::default(); copies], vec![false; copies]);
        Self { successors: current.clone(), current, steps, resets, recent }
    }
}

/// Copies of an environment that take a step in one call, and begin their next episodes themselves.
pub trait VectorEnvironment: Send {
    /// What the copies have in common, with the time limit in force.
    fn spec(&self) -> &Spec;

    /// The number of copies.
    fn copies(&self) -> usize;

    /// Writes the first observations of new episodes. A vector that was not made with its random
    /// streams derives them from the `seed`, which the first call always has.
    fn reset(&mut self, seed: Option<u64>, current: &mut Observations) -> Result<()>;

    /// Steps every copy, each with its flat row of `actions`. `last` comes as the last call left it.
    fn step(&mut self, actions: &[f32], last: &mut Transitions) -> Result<()>;

    /// Saves or restores every copy. Returns false if restoring had to start new episodes.
    fn persist(&mut self, archive: &mut Archive<'_>, current: &mut Observations) -> Result<bool>;

    /// The episodes finished since the last call.
    fn take_tally(&mut self) -> Tally;
}

/// Copies of an environment, as they were opened.
pub enum Environments {
    /// One or more, which are stepped one by one.
    Single(Vec<Box<dyn Environment>>),
    /// A vector environment, which keeps its own time limit.
    Vector(Box<dyn VectorEnvironment>),
}

impl From<Vec<Box<dyn Environment>>> for Environments {
    fn from(copies: Vec<Box<dyn Environment>>) -> Self {
        Self::Single(copies)
    }
}

impl Environments {
    /// What the copies have in common.
    pub fn spec(&self) -> &Spec {
        match self {
            Self::Single(copies) => copies[0].spec(),
            Self::Vector(vector) => vector.spec(),
        }
    }
}

/// A vector environment at work. It keeps each step's true successor apart from the observation to
/// act on next.
pub struct Batch {
    vector: Box<dyn VectorEnvironment>,
    last: Transitions,
    clips: bool,
}

impl Batch {
    /// A batch that records its episodes in `recent`. It must be [`reset`](Self::reset) first.
    pub fn new(vector: Box<dyn VectorEnvironment>, recent: Recent) -> Self {
        Self { last: Transitions::new(&*vector, recent), vector, clips: false }
    }

    /// Shows stacks of the last `count` observations. One frame is no stack.
    pub fn stacking(self, count: usize) -> Self {
        if count < 2 {
            return self;
        }
        let recent = self.last.recent.clone();
        let stacked = Stacked::new(self.vector, self.last, count);
        Self { clips: self.clips, ..Self::new(Box::new(stacked), recent) }
    }

    /// Keeps the rewards of its [`steps`](Self::steps) within ±1. The tally still counts true ones.
    pub fn clipping_rewards(self) -> Self {
        Self { clips: true, ..self }
    }

    /// What the copies have in common, with the time limit in force.
    pub fn spec(&self) -> &Spec {
        self.vector.spec()
    }

    /// The number of copies.
    #[inline]
    pub fn copies(&self) -> usize {
        self.last.steps.len()
    }

    /// The observations to act on.
    #[inline]
    pub fn current(&self) -> &Observations {
        &self.last.current
    }

    /// Where the last step really led, even if a reset followed.
    #[inline]
    pub fn successors(&self) -> &Observations {
        &self.last.successors
    }

    /// The rewards and endings of the last step.
    #[inline]
    pub fn steps(&self) -> &[Step] {
        &self.last.steps
    }

    /// See [`Transitions::resets`].
    #[inline]
    pub fn resets(&self) -> &[bool] {
        &self.last.resets
    }

    /// The episodes that ended last.
    pub fn recent(&mut self) -> &mut Recent {
        &mut self.last.recent
    }

    /// See [`VectorEnvironment::reset`].
    pub fn reset(&mut self, seed: Option<u64>) -> Result<()> {
        self.vector.reset(seed, &mut self.last.current)
    }

    /// Steps every copy, each with its flat row of `actions`.
    #[inline]
    pub fn step(&mut self, actions: &[f32]) -> Result<()> {
        self.vector.step(actions, &mut self.last)?;
        if self.clips {
            self.last.steps.iter_mut().for_each(|step| step.reward = step.reward.clamp(-1.0, 1.0));
        }
        Ok(())
    }

    /// Saves or restores every copy. Returns false if restoring had to start new episodes.
    pub fn persist(&mut self, archive: &mut Archive<'_>) -> Result<bool> {
        self.vector.persist(archive, &mut self.last.current)
    }

    /// The episodes finished since the last call.
    pub fn take_tally(&mut self) -> Tally {
        self.vector.take_tally()
    }
}
