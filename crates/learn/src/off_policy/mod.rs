//! The one driver of the off-policy learners: act, remember, and learn from minibatches of the past.
//!
//! [`Experience`] is where minibatches come from, and an [`UpdateRule`] is what is done with one.

mod frames;
mod priorities;
mod replay;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use valiter_env::{Archive, Batch, Observations, Random, Recent, Space, Stream, Tally};
use valiter_nn::{Network, Pass, Update};
use valiter_parallel::{Pool, at_most};

use crate::neural::{self, Encoder, RewardScale};
use crate::settings::{ReplaySettings, RewardSettings, RunSchedule};
use crate::{Figures, LearnedPolicy, Learner, Result, Settings, Stored, rules};
pub use replay::{Replay, Transition};

/// How an off-policy learner acts, and what it does with a minibatch.
pub trait UpdateRule: Send {
    /// Writes each copy's action, as the memory is to hold it.
    fn act(&mut self, experience: &Experience, random: &mut Random, actions: &mut [f32]);

    /// Turns those into the actions that the environment takes.
    fn to_environment(&self, _actions: &mut [f32]) {}

    /// Comes after each step of all copies.
    fn after_step(&mut self, _experience: &Experience) {}

    /// Makes one update.
    fn update(&mut self, minibatch: Minibatch<'_>) -> Result<()>;

    /// The TD errors of the last update, in the order of its picks. More may follow them.
    fn errors(&self) -> impl Iterator<Item = f32>;

    /// Its figures since the last call.
    fn report(&mut self, experience: &Experience) -> Figures;

    /// See [`Learner::start_from`].
    fn start_from(&mut self, stored: &Stored, experience: &mut Experience) -> Result<()>;

    /// A copy of what it has learned.
    fn policy(&self, experience: &Experience) -> Box<dyn LearnedPolicy>;

    /// Saves or restores itself, and the driver's random `streams` wherever it likes.
    fn persist(&mut self, archive: &mut Archive<'_>, streams: &mut [Random; 2]);
}

/// The environments, and all that they have shown.
pub struct Experience {
    settings: ReplaySettings,
    schedule: RunSchedule,
    rewards: RewardSettings,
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
    /// The steps of random actions. A policy that the run started from knows better.
    warm_up: u64,
}

impl Experience {
    /// An empty memory of what `batch` shows. Unless it `draws`, it holds only the last round.
    pub fn new(batch: Batch, encoder: Encoder, settings: &Settings, draws: bool) -> Result<Self> {
        let round = settings.train_freq * batch.copies();
        let (capacity, batch_size) =
            if draws { (settings.buffer_size, settings.batch_size) } else { (round, round) };
        Ok(Self {
            settings: settings.into(),
            schedule: settings.into(),
            rewards: settings.into(),
            warm_up: if settings.init.is_empty() { settings.learning_starts } else { 0 },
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

    /// Whether actions are still random.
    #[inline]
    pub fn is_warming_up(&self) -> bool {
        self.steps < self.warm_up
    }

    /// The share of the run that is over.
    #[inline]
    pub fn progress(&self) -> f64 {
        self.schedule.progress(self.steps)
    }

    /// The minibatch of these `picks`.
    #[inline]
    pub fn minibatch<'a>(&'a self, picks: &'a [(usize, f32)]) -> Minibatch<'a> {
        let &Self { ref replay, ref encoder, steps, rewards, .. } = self;
        let (per_unit, rate) =
            (self.scale.unit().recip(), self.schedule.learning_rate_at(steps) as f32);
        Minibatch { replay, encoder, picks, steps, per_unit, largest: rewards.largest(), rate }
    }
}

/// What an update reads.
#[derive(Clone, Copy)]
pub struct Minibatch<'a> {
    replay: &'a Replay,
    encoder: &'a Encoder,
    /// Slots of the replay memory, each with its weight.
    pub picks: &'a [(usize, f32)],
    pub steps: u64,
    /// What rewards are multiplied by, and their largest size after that.
    pub per_unit: f64,
    largest: f64,
    rate: f32,
}

/// Where a transition begins, or where it leads.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Observations,
    Successors,
}

impl<'a> Minibatch<'a> {
    /// Each transition, with its weight.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (Transition<'a>, f32)> {
        self.picks.iter().map(move |&(slot, weight)| (self.replay.get(slot), weight))
    }

    /// R + γⁿ × the `value` of a transition's successor.
    #[inline(always)]
    pub fn target(&self, step: &Transition<'_>, value: f32) -> f32 {
        let reward = (f64::from(step.reward) * self.per_unit).clamp(-self.largest, self.largest);
        rules::target(reward, step.discount.into(), value.into()) as f32
    }

    /// An optimiser's step number `count`.
    pub fn update(&self, count: u64) -> Update {
        Update { count, rate: self.rate, scale: 1.0 }
    }

    /// Writes one `side` of each transition to the inputs of `pass`.
    pub fn encode(&self, side: Side, pass: &mut Pass) {
        let (Self { replay, encoder, .. }, rows) = (self, self.picks.len());
        let observation = |row: usize| {
            let Transition { observation, successor, .. } = replay.get(self.picks[row].0);
            if side == Side::Successors { successor } else { observation }
        };
        match &replay.frames {
            Some(frames) => pass.fill(rows, |row, input| {
                frames.encode(observation(row), encoder.channel_factors(), input)
            }),
            None => encoder.encode_all(rows, observation, pass),
        }
    }

    /// Computes the outputs of `network` there.
    pub fn forward(&self, network: &Network, side: Side, pass: &mut Pass) {
        self.encode(side, pass);
        network.forward(pass, self.picks.len());
    }
}

/// An off-policy learner.
pub struct OffPolicy<R> {
    pub(crate) experience: Experience,
    pub(crate) rule: R,
    pool: Arc<Pool>,
    /// How many of its threads an update is worth.
    threads: usize,
    /// For exploration, and for sampling.
    streams: [Random; 2],
    /// The updates to make before the next step.
    due: u64,
    before: Observations,
    /// The actions as the memory holds them, and as they are taken.
    actions: [Vec<f32>; 2],
    picks: Vec<(usize, f32)>,
}

impl<R: UpdateRule> OffPolicy<R> {
    /// A learner whose updates take so many `multiplications`.
    pub(crate) fn of(
        experience: Experience,
        rule: R,
        multiplications: usize,
        settings: &Settings,
    ) -> Self {
        let (spec, copies) = (experience.batch.spec(), experience.batch.copies());
        Self {
            rule,
            pool: neural::pool(settings),
            threads: neural::threads_that_pay(multiplications),
            streams: [Stream::Exploration, Stream::Sampling].map(|it| it.of(settings.seed)),
            due: 0,
            before: Observations::new(spec, copies),
            actions: [(); 2].map(|()| vec![0.0; copies * spec.actions.width()]),
            picks: vec![(0, 1.0); experience.batch_size],
            experience,
        }
    }

    /// Takes one step in each copy.
    fn collect(&mut self) -> Result<()> {
        let Self { experience, rule, before, actions: [chosen, taken], streams, due, .. } = self;
        let (copies, current) = (experience.batch.copies(), experience.batch.current());
        experience.encoder.observe(current, copies);
        (0..copies).for_each(|copy| before.copy(copy, current, copy));
        rule.act(experience, &mut streams[0], chosen);
        valiter_env::copy(chosen, taken);
        rule.to_environment(taken);

        let Experience { batch, scale, replay, steps, .. } = experience;
        batch.step(taken)?;
        scale.observe(batch);
        replay.record(before, chosen, batch)?;
        *steps += copies as u64;
        rule.after_step(experience);

        let ReplaySettings { train_freq, learning_starts, .. } = experience.settings;
        let is_round = experience.steps.is_multiple_of((train_freq * copies) as u64);
        if is_round && experience.steps > learning_starts && experience.replay.len() > 0 {
            *due = experience.updates;
        }
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        let Experience { settings, schedule, replay, steps, draws, .. } = &mut self.experience;
        let picks = if *draws {
            let first = settings.prioritized_beta;
            let beta = first + (1.0 - first) * schedule.progress(*steps);
            replay.sample(&mut self.streams[1], beta, &mut self.picks);
            &self.picks
        } else {
            self.picks.iter_mut().enumerate().for_each(|(slot, pick)| pick.0 = slot);
            &self.picks[..replay.len()]
        };
        at_most(self.threads, || self.rule.update(self.experience.minibatch(picks)))?;
        if let Some(priorities) = &mut self.experience.replay.priorities {
            priorities.update(picks, self.rule.errors());
        }
        self.due -= 1;
        Ok(())
    }
}

impl<R: UpdateRule> Learner for OffPolicy<R> {
    fn advance(&mut self, until: u64, pause: &AtomicBool) -> Result<bool> {
        self.pool.clone().install(|| {
            while self.due > 0 || self.experience.steps < until {
                if pause.load(Ordering::Relaxed) {
                    return Ok(false);
                }
                if self.due > 0 { self.update()? } else { self.collect()? }
            }
            Ok(true)
        })
    }

    fn steps(&self) -> u64 {
        self.experience.steps
    }

    fn report(&mut self) -> (Tally, Figures) {
        (self.experience.batch.take_tally(), self.rule.report(&self.experience))
    }

    fn recent(&mut self) -> &mut Recent {
        self.experience.batch.recent()
    }

    fn start_from(&mut self, stored: &Stored, _: &Space) -> Result<()> {
        self.rule.start_from(stored, &mut self.experience)
    }

    fn policy(&self) -> Box<dyn LearnedPolicy> {
        self.rule.policy(&self.experience)
    }

    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<bool> {
        let Experience { batch, encoder, scale, replay, steps, .. } = &mut self.experience;
        archive.value(steps);
        archive.value(&mut self.due);
        archive.section("update", |archive| self.rule.persist(archive, &mut self.streams));
        archive.section("observation scale", |archive| encoder.persist(archive));
        archive.section("reward scale", |archive| scale.persist(archive));
        archive.section("replay", |archive| replay.persist(archive));
        let kept = archive.section("environments", |archive| batch.persist(archive))?;
        if !kept {
            replay.cut();
        }
        Ok(kept)
    }
}
