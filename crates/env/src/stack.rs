//! Observations that are stacks of the last few.

use serde::{Deserialize, Serialize};

use crate::{Archive, Observations, Result, Space, Spec, Tally, Transitions, VectorEnvironment};

/// What a stacked observation is made of. Its flat row holds those of the frames, oldest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameStack {
    /// How many frames.
    pub count: usize,
    /// The space of each.
    pub frame: Space,
}

impl FrameStack {
    /// The most frames in a stack.
    pub const MOST: usize = 1 << 10;

    /// The space of the stacks: arrays get an axis in front, and a Dict or a Tuple is repeated.
    pub fn space(&self) -> Space {
        let count = self.count;
        let longer = |shape: &[usize]| [&[count], shape].concat();
        match &self.frame {
            &Space::Discrete { count: choices, start } => Space::MultiDiscrete {
                shape: vec![count],
                counts: vec![choices; count],
                starts: vec![start; count],
            },
            Space::Box { shape, low, high } => Space::Box {
                shape: longer(shape),
                low: low.repeat(count),
                high: high.repeat(count),
            },
            Space::Image { shape, high } if shape.len() == *Space::IMAGE_AXES.end() => {
                Space::Image { shape: [&[count * shape[0]], &shape[1..]].concat(), high: *high }
            }
            Space::Image { shape, high } => Space::Image { shape: longer(shape), high: *high },
            Space::MultiDiscrete { shape, counts, starts } => Space::MultiDiscrete {
                shape: longer(shape),
                counts: counts.repeat(count),
                starts: starts.repeat(count),
            },
            Space::MultiBinary { shape } => Space::MultiBinary { shape: longer(shape) },
            nested => Space::Tuple(vec![nested.clone(); count]),
        }
    }
}

impl Spec {
    /// The same, observed as stacks of `count` frames. One frame is no stack.
    pub fn stacking(self, count: usize) -> Self {
        if count < 2 {
            return self;
        }
        let stack = FrameStack { count, frame: self.observations.clone() };
        Self { observations: stack.space(), stack: Some(stack), ..self }
    }

    /// The frames in an observation.
    pub fn frames(&self) -> usize {
        self.stack.as_ref().map_or(1, |stack| stack.count)
    }

    /// The space of one frame, which is what the environment itself shows.
    pub fn frame(&self) -> &Space {
        self.stack.as_ref().map_or(&self.observations, |stack| &stack.frame)
    }
}

/// Puts `frame` on the `stack` in place of the oldest. The `first` of an episode fills it.
#[inline]
pub fn push_frame(stack: &mut [f32], frame: &[f32], first: bool) {
    let kept = if first { 0 } else { stack.len() - frame.len() };
    stack.copy_within(stack.len() - kept.., 0);
    stack[kept..].chunks_exact_mut(frame.len()).for_each(|place| crate::copy(frame, place));
}

/// A vector environment that shows its last few observations.
pub(crate) struct Stacked {
    vector: Box<dyn VectorEnvironment>,
    spec: Spec,
    frames: Transitions,
}

impl Stacked {
    pub fn new(vector: Box<dyn VectorEnvironment>, frames: Transitions, count: usize) -> Self {
        Self { spec: vector.spec().clone().stacking(count), vector, frames }
    }

    fn push(frames: &Observations, stacks: &mut Observations, copy: usize, first: bool) {
        push_frame(stacks.row_mut(copy).0, frames.observation(copy), first);
        Self::take_mask(frames, stacks, copy);
    }

    fn take_mask(frames: &Observations, stacks: &mut Observations, copy: usize) {
        stacks.row_mut(copy).1.copy_from_slice(frames.mask(copy).unwrap_or_default());
    }
}

impl VectorEnvironment for Stacked {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn copies(&self) -> usize {
        self.vector.copies()
    }

    fn reset(&mut self, seed: Option<u64>, current: &mut Observations) -> Result<()> {
        self.vector.reset(seed, &mut self.frames.current)?;
        (0..self.copies()).for_each(|copy| Self::push(&self.frames.current, current, copy, true));
        Ok(())
    }

    fn step(&mut self, actions: &[f32], last: &mut Transitions) -> Result<()> {
        let frames = &mut self.frames;
        std::mem::swap(&mut frames.recent, &mut last.recent);
        let stepped = self.vector.step(actions, frames);
        std::mem::swap(&mut frames.recent, &mut last.recent);
        stepped?;
        last.steps.copy_from_slice(&frames.steps);
        last.resets.copy_from_slice(&frames.resets);
        for (copy, (step, &reset)) in frames.steps.iter().zip(&frames.resets).enumerate() {
            last.successors.copy(copy, &last.current, copy);
            Self::push(&frames.successors, &mut last.successors, copy, false);
            Self::push(&frames.current, &mut last.current, copy, reset || step.status.is_over());
        }
        Ok(())
    }

    fn persist(&mut self, archive: &mut Archive<'_>, current: &mut Observations) -> Result<bool> {
        current.persist(archive);
        let kept = self.vector.persist(archive, &mut self.frames.current)?;
        for copy in (0..self.copies()).filter(|_| archive.is_restoring()) {
            match kept {
                true => Self::take_mask(&self.frames.current, current, copy),
                false => Self::push(&self.frames.current, current, copy, true),
            }
        }
        Ok(kept)
    }

    fn take_tally(&mut self) -> Tally {
        self.vector.take_tally()
    }
}
