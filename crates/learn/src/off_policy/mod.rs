//! The one driver of the off-policy learners: act, remember, and learn from minibatches of the past.
//!
//! [`Experience`] is where minibatches come from, and a [`Method`] is what is done with one.

mod frames;
mod priorities;
mod replay;

use std::sync::atomic::{AtomicBool, Ordering};

use valiter_env::{Archive, Batch, Random, Recent, Rows, Space, Stream, Tally};
use valiter_nn::Pass;

use crate::neural::{Encoder, RewardScale};
use crate::{Figures, Learner, Policy, Result, Settings, Stored};
pub use replay::{Replay, Transition};

/// How an off-policy learner acts, and what it does with a minibatch.
pub trait Method: Send {
    /// Writes each copy's action, as the memory is to hold it.
    fn act(&mut self, experience: &Experience, random: &mut Random, actions: &mut [f32]);

    /// Turns those into the actions that the environment takes.
    fn confine(&self, _actions: &mut [f32]) {}

    /// Comes after each step of all copies.
    fn after_step(&mut self, _experience: &Experience) {}

    /// Comes before a series of updates.
    fn begin(&mut self) {}

    /// Makes one update.
    fn update(&mut self, minibatch: Minibatch<'_>) -> Result<()>;

    /// The TD errors of the last update, in the order of its picks. More may follow them.
    fn errors(&self) -> impl Iterator<Item = f32>;

    /// Comes after a series of updates.
    fn end(&mut self) {}

    /// Its figures since the last call.
    fn report(&mut self, experience: &Experience) -> Figures;

    /// See [`Learner::start_from`].
    fn start_from(&mut self, stored: &Stored, experience: &mut Experience) -> Result<()>;

    /// A copy of what it has learned.
    fn policy(&self, experience: &Experience) -> Box<dyn Policy>;

    /// Saves or restores itself, and the driver's random `streams` wherever it likes.
    fn persist(&mut self, archive: &mut Archive<'_>, streams: &mut [Random; 2]);
}

/// The environments, and all that they have shown.
pub struct Experience {
    pub settings: Settings,
    pub batch: Batch,
    pub encoder: Encoder,
    pub scale: RewardScale,
    pub replay: Replay,
    pub steps: u64,
    /// The samples in a minibatch, and the updates in a round.
    pub batch_size: usize,
    pub updates: u64,
    /// Whether minibatches are drawn from the memory, and are not all of the last round.
    draws: bool,
}

impl Experience {
    /// An empty memory of what `batch` shows. Unless it `draws`, it holds only the last round.
    pub fn new(batch: Batch, encoder: Encoder, settings: &Settings, draws: bool) -> Result<Self> {
        let round = settings.train_freq * batch.copies();
        let (capacity, batch_size) =
            if draws { (settings.buffer_size, settings.batch_size) } else { (round, round) };
        Ok(Self {
            settings: settings.clone(),
            replay: Replay::new(&batch, settings, &encoder, capacity)?,
            scale: RewardScale::new(settings, batch.copies()),
            batch,
            encoder,
            steps: 0,
            batch_size,
            updates: u64::try_from(settings.gradient_steps).unwrap_or(round as u64),
            draws,
        })
    }

    /// Whether actions are still random. A policy that the run started from knows better.
    #[inline]
    pub fn is_warming_up(&self) -> bool {
        self.steps < self.settings.learning_starts && self.settings.init.is_empty()
    }

    /// The minibatch of these `picks`.
    #[inline]
    pub fn minibatch<'a>(&'a self, picks: &'a [(usize, f32)]) -> Minibatch<'a> {
        let Self { settings, encoder, replay, steps, .. } = self;
        Minibatch { settings, encoder, replay, picks, unit: self.scale.unit(), steps: *steps }
    }
}

/// What an update reads.
#[derive(Clone, Copy)]
pub struct Minibatch<'a> {
    pub settings: &'a Settings,
    pub encoder: &'a Encoder,
    pub replay: &'a Replay,
    /// Slots of the replay memory, each with its weight.
    pub picks: &'a [(usize, f32)],
    /// The reward that counts as 1.
    pub unit: f64,
    pub steps: u64,
}

impl Minibatch<'_> {
    /// Writes the inputs of `pass` for some of the `picks`: their observations, or their `successors`.
    #[inline]
    pub fn encode(&self, picks: &[(usize, f32)], successors: bool, pass: &mut Pass) {
        let observations = picks.iter().map(|&(slot, _)| {
            let Transition { observation, successor, .. } = self.replay.get(slot);
            if successors { successor } else { observation }
        });
        match &self.replay.frames {
            Some(frames) => observations.zip(pass.inputs()).for_each(|(observation, input)| {
                frames.encode(observation, self.encoder.channel_factors(), input)
            }),
            None => self.encoder.encode_all(observations, pass),
        }
    }
}

/// An off-policy learner.
pub struct OffPolicy<M> {
    pub(crate) experience: Experience,
    pub(crate) method: M,
    /// For exploration, and for sampling.
    streams: [Random; 2],
    /// The updates to make before the next step.
    due: u64,
    before: Rows,
    /// The actions as the memory holds them, and as they are taken.
    actions: [Vec<f32>; 2],
    picks: Vec<(usize, f32)>,
}

impl<M: Method> OffPolicy<M> {
    pub(crate) fn of(experience: Experience, method: M) -> Self {
        let (spec, copies) = (experience.batch.spec(), experience.batch.copies());
        Self {
            method,
            streams: [Stream::Exploration, Stream::Sampling]
                .map(|it| it.of(experience.settings.seed)),
            due: 0,
            before: Rows::new(spec, copies),
            actions: [(); 2].map(|()| vec![0.0; copies * spec.actions.width()]),
            picks: vec![(0, 1.0); experience.batch_size],
            experience,
        }
    }

    /// Takes one step in each copy.
    fn collect(&mut self) -> Result<()> {
        let Self { experience, method, before, actions: [chosen, taken], streams, due, .. } = self;
        let (copies, current) = (experience.batch.copies(), experience.batch.current());
        experience.encoder.observe(current, copies);
        (0..copies).for_each(|copy| before.copy(copy, current, copy));
        method.act(experience, &mut streams[0], chosen);
        valiter_env::copy(chosen, taken);
        method.confine(taken);

        let Experience { batch, scale, replay, steps, .. } = experience;
        batch.step(taken)?;
        scale.observe(batch);
        replay.record(before, chosen, batch)?;
        *steps += copies as u64;
        method.after_step(experience);

        let Settings { train_freq, learning_starts, .. } = experience.settings;
        let is_round = experience.steps.is_multiple_of((train_freq * copies) as u64);
        if is_round && experience.steps > learning_starts && experience.replay.len() > 0 {
            *due = experience.updates;
        }
        Ok(())
    }

    /// Makes the updates that are due, and at least one.
    fn learn(&mut self, pause: &AtomicBool) -> Result<()> {
        self.method.begin();
        let mut outcome = self.update();
        while outcome.is_ok() && self.due > 0 && !pause.load(Ordering::Relaxed) {
            outcome = self.update();
        }
        self.method.end();
        outcome
    }

    fn update(&mut self) -> Result<()> {
        let Experience { settings, replay, steps, draws, .. } = &mut self.experience;
        let picks = if *draws {
            let first = settings.prioritized_beta;
            let beta = first + (1.0 - first) * settings.progress(*steps);
            replay.sample(&mut self.streams[1], beta, &mut self.picks);
            &self.picks
        } else {
            self.picks.iter_mut().enumerate().for_each(|(slot, pick)| pick.0 = slot);
            &self.picks[..replay.len()]
        };
        self.method.update(self.experience.minibatch(picks))?;
        if let Some(priorities) = &mut self.experience.replay.priorities {
            priorities.update(picks, self.method.errors());
        }
        self.due -= 1;
        Ok(())
    }
}

impl<M: Method> Learner for OffPolicy<M> {
    fn advance(&mut self, until: u64, pause: &AtomicBool) -> Result<bool> {
        while self.due > 0 || self.experience.steps < until {
            if pause.load(Ordering::Relaxed) {
                return Ok(false);
            }
            if self.due > 0 { self.learn(pause)? } else { self.collect()? }
        }
        Ok(true)
    }

    fn steps(&self) -> u64 {
        self.experience.steps
    }

    fn report(&mut self) -> (Tally, Figures) {
        (self.experience.batch.take_tally(), self.method.report(&self.experience))
    }

    fn recent(&mut self) -> &mut Recent {
        self.experience.batch.recent()
    }

    fn start_from(&mut self, stored: &Stored, _: &Space) -> Result<()> {
        self.method.start_from(stored, &mut self.experience)
    }

    fn policy(&self) -> Box<dyn Policy> {
        self.method.policy(&self.experience)
    }

    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<bool> {
        let Experience { batch, encoder, scale, replay, steps, .. } = &mut self.experience;
        archive.value(steps);
        archive.value(&mut self.due);
        self.method.persist(archive, &mut self.streams);
        encoder.persist(archive);
        scale.persist(archive);
        replay.persist(archive);
        let kept = batch.persist(archive)?;
        if !kept {
            replay.cut();
        }
        Ok(kept)
    }
}
