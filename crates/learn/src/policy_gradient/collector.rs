//! Acting in the environments, and writing the rollout.

use valiter_env::{Archive, Batch, Observations, Random, Status, Stream};
use valiter_nn::Trainer;

use super::losses::{CHUNK, forward};
use super::rollout::{Record, Rollout, Samples};
use crate::neural::{Encoder, Head, RewardScale};
use crate::settings::Criterion;
use crate::{Error, Result, Settings};

pub struct Collector {
    pub batch: Batch,
    pub encoder: Encoder,
    pub scale: RewardScale,
    pub rollout: Rollout,
    /// The episodes that the rollout holds the end of.
    pub episodes: usize,
    exploration: Random,
    /// What each copy acts on next.
    next: Samples,
    /// Which copies are bound to the action in `next`, because SARSA has learned from it.
    bound: Vec<u8>,
    /// γᵗ in each copy's episode.
    discounting: Vec<f32>,
    gamma: f32,
    /// Whether the task goes on through resets, as under the average criterion.
    endless: bool,
    logs: Vec<f32>,
    taken: Vec<f32>,
    spare: Samples,
}

impl Collector {
    pub fn new(batch: Batch, encoder: Encoder, settings: &Settings) -> Self {
        let (spec, copies) = (batch.spec(), batch.copies());
        let widths = [encoder.input().width(), spec.mask_width(), spec.actions.width()];
        let endless = settings.criterion == Criterion::Average;
        let mut collector = Self {
            encoder,
            scale: RewardScale::new(settings, copies),
            rollout: Rollout::new(widths),
            episodes: 0,
            exploration: Stream::Exploration.of(settings.seed),
            next: Samples::new(widths, copies),
            bound: vec![0; copies],
            discounting: vec![1.0; copies],
            gamma: if settings.discount_gradient && !endless { settings.gamma as f32 } else { 1.0 },
            endless,
            logs: vec![0.0; copies],
            taken: vec![0.0; copies * widths[2]],
            spare: Samples::new(widths, 1),
            batch,
        };
        collector.look();
        collector
    }

    /// Takes in the observations to act on.
    pub fn look(&mut self) {
        self.encoder.observe(self.batch.current(), self.batch.copies());
        for copy in 0..self.batch.copies() {
            encode(&self.encoder, (self.batch.current(), copy), (&mut self.next, copy));
        }
    }

    /// Takes one step in each copy.
    pub fn step(&mut self, actor: &mut Trainer, head: &mut Head) -> Result<()> {
        let copies = self.batch.copies();
        forward(&actor.network, &self.next, 0..copies, &mut actor.pass);
        head.read(&actor.pass, copies, actor.network.extras(), |copy| self.next.mask(copy));
        for (copy, bound) in self.bound.iter_mut().enumerate() {
            if std::mem::take(bound) == 0 {
                head.sample(copy, &mut self.exploration, self.next.action_mut(copy));
            }
        }
        head.log_probabilities(&self.next.actions, &mut self.logs);
        valiter_env::copy(&self.next.actions, &mut self.taken);
        head.to_environment(&mut self.taken);
        self.batch.step(&self.taken)?;

        let rollout = &mut self.rollout;
        rollout.samples.extend(&self.next, 0..copies);
        for (copy, step) in self.batch.steps().iter().enumerate() {
            if self.batch.resets()[copy] {
                if self.endless {
                    return Err(Error::Input(
                        "the average criterion needs a vector environment that resets in the same \
                         step, or not by itself"
                            .into(),
                    ));
                }
                rollout.records.push(Record::RESET);
                continue;
            }
            let goes_on = self.endless && step.status == Status::Terminated;
            let status = if goes_on { Status::Running } else { step.status };
            if status == Status::Truncated {
                encode(&self.encoder, (self.batch.successors(), copy), (&mut self.spare, 0));
                rollout.frontier.extend(&self.spare, 0..1);
                rollout.owners.push(rollout.len());
            }
            let discounting = &mut self.discounting[copy];
            rollout.records.push(Record::new(
                step.reward as f32,
                status,
                self.logs[copy],
                *discounting,
            ));
            // The cut-off keeps denormal numbers, which are slow, out of the gradient.
            *discounting = if status.is_over() {
                1.0
            } else if *discounting < 1e-15 {
                0.0
            } else {
                *discounting * self.gamma
            };
            self.episodes += usize::from(status.is_over());
        }
        self.scale.observe(&self.batch);
        self.look();
        Ok(())
    }

    /// Puts the successors of the last step on the frontier, where their episodes go on.
    pub fn close(&mut self) {
        let Rollout { records, frontier, owners, .. } = &mut self.rollout;
        let last = records.len().saturating_sub(self.batch.copies());
        for (copy, record) in records[last..].iter().enumerate() {
            if !record.status().is_over() {
                frontier.extend(&self.next, copy..copy + 1);
                owners.push(last + copy);
            }
        }
    }

    /// Draws an action at each successor on the frontier. Those that can will really be taken.
    pub fn choose_ahead(&mut self, actor: &mut Trainer, head: &mut Head) {
        let Rollout { records, frontier, owners, .. } = &mut self.rollout;
        for (chunk, owners) in owners.chunks(CHUNK).enumerate() {
            let first = chunk * CHUNK;
            forward(&actor.network, frontier, first..first + owners.len(), &mut actor.pass);
            head.read(&actor.pass, owners.len(), actor.network.extras(), |row| {
                frontier.mask(first + row)
            });
            for (row, &owner) in owners.iter().enumerate() {
                head.sample(row, &mut self.exploration, frontier.action_mut(first + row));
                if !records[owner].status().is_over() {
                    let copy = owner % self.batch.copies();
                    self.next.action_mut(copy).copy_from_slice(frontier.action(first + row));
                    self.bound[copy] = 1;
                }
            }
        }
    }

    /// After a resume that started new episodes, ends the old ones as a time limit would. If the
    /// learner needs `whole` episodes, the unfinished one is dropped.
    pub fn abandon(&mut self, open: bool, whole: bool) {
        if open && whole {
            let ended = self.rollout.records.iter().rposition(|record| record.status().is_over());
            self.rollout.truncate(ended.map_or(0, |last| last + 1));
        } else if open {
            let closed = self.rollout.owners.len();
            self.close();
            let Rollout { records, owners, .. } = &mut self.rollout;
            owners[closed..].iter().for_each(|&owner| records[owner].truncate());
        }
        self.bound.fill(0);
        self.discounting.fill(1.0);
        self.look();
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) -> Result<bool> {
        archive.section("observation scale", |archive| self.encoder.persist(archive));
        archive.section("reward scale", |archive| self.scale.persist(archive));
        archive.section("rollout", |archive| {
            self.rollout.persist(archive);
            self.next.persist(archive);
            archive.value(&mut self.episodes);
            archive.random(&mut self.exploration);
            archive.slice(&mut self.bound);
            archive.slice(&mut self.discounting);
        });
        Ok(archive.section("environments", |archive| self.batch.persist(archive))?)
    }
}

#[inline]
fn encode(
    encoder: &Encoder,
    (rows, row): (&Observations, usize),
    (samples, sample): (&mut Samples, usize),
) {
    encoder.encode(rows.observation(row), samples.input_mut(sample));
    samples.set_mask(sample, rows.mask(row));
}
