//! Single environments as a vector environment.

use std::time::{Duration, Instant};

use valiter_parallel::{fold, threads};

use crate::batch::read;
use crate::{
    Action, Archive, Environment, Episodes, Error, Observations, Random, Result, Space, Spec,
    Tally, Transitions, VectorEnvironment,
};

/// The stepping for which a thread is worth asking, given that its rows must then change caches.
const GRAIN: Duration = Duration::from_micros(10);
/// How often steps that seem too short for threads are timed again.
const TIMED: u32 = 256;

/// Copies of one environment, each with its own stream, which are reset in the step that ends them.
pub struct Copies {
    copies: Vec<Episodes<Box<dyn Environment>>>,
    spec: Spec,
    action_width: usize,
    is_independent: bool,
    /// How long a step of all took the last two times, in one thread's time, and the steps since.
    durations: [Duration; 2],
    untimed: u32,
}

impl Copies {
    /// Starts an episode in each environment, with `random(copy)` as its stream. A `limit` replaces
    /// the environments' own time limit.
    ///
    /// # Panics
    /// If there is no environment.
    pub fn new(
        environments: Vec<Box<dyn Environment>>,
        random: impl Fn(usize) -> Random,
        limit: Option<u64>,
    ) -> Result<Self> {
        let mut spec = environments[0].spec().clone();
        spec.max_episode_steps = limit.or(spec.max_episode_steps);
        let mut copies = Vec::with_capacity(environments.len());
        for (copy, environment) in environments.into_iter().enumerate() {
            let other = environment.spec();
            if (&other.observations, &other.actions) != (&spec.observations, &spec.actions) {
                return Err(Error::Invalid(format!(
                    "the copies of {} differ in their spaces",
                    spec.name
                )));
            }
            copies.push(Episodes::new(environment, random(copy), limit)?);
        }
        let is_independent =
            copies.len() > 1 && copies.iter().all(|it| it.environment().is_independent());
        let (action_width, durations) = (spec.actions.width(), Default::default());
        Ok(Self { copies, action_width, spec, is_independent, durations, untimed: 0 })
    }

    /// Steps the copies on the threads that pay, if they may be, and returns whether it did. Each has
    /// its own stream, so the clock that this goes by changes no result.
    fn step_apart<'a>(
        &mut self,
        action: impl Fn(usize) -> Action<'a> + Sync,
        last: &mut Transitions,
    ) -> Result<bool> {
        let grains =
            self.durations[0].min(self.durations[1]).as_nanos() as u64 / GRAIN.as_nanos() as u64;
        self.untimed = (self.untimed + 1) % TIMED;
        if !self.is_independent || grains < 2 && self.untimed > 2 || threads() == 1 {
            return Ok(false);
        }
        let size = self.copies.len().div_ceil(threads().min(grains.max(1) as usize));
        let results = last.steps.chunks_mut(size).zip(last.successors.parts_mut(size));
        let duration = fold(
            self.copies.chunks_mut(size).zip(results).zip((0..).step_by(size)),
            |((copies, (steps, rows)), first)| -> Result<Duration> {
                let began = Instant::now();
                for (((copy, step), row), index) in
                    copies.iter_mut().zip(steps).zip(rows).zip(first..)
                {
                    *step = copy.step(action(index))?;
                    read(copy.environment(), row)?;
                }
                Ok(began.elapsed())
            },
            Result::Ok(Duration::ZERO),
            |total, duration| Ok(total? + duration?),
        );
        self.durations = [self.durations[1], duration?];
        Ok(true)
    }
}

impl VectorEnvironment for Copies {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn copies(&self) -> usize {
        self.copies.len()
    }

    /// Each copy keeps to its own stream.
    fn reset(&mut self, _: Option<u64>, current: &mut Observations) -> Result<()> {
        for (index, copy) in self.copies.iter_mut().enumerate() {
            if copy.length() > 0 {
                copy.restart()?;
            }
            current.read(index, copy.environment())?;
        }
        Ok(())
    }

    fn step(&mut self, actions: &[f32], last: &mut Transitions) -> Result<()> {
        let discrete = matches!(self.spec.actions, Space::Discrete { .. });
        let width = self.action_width;
        let action = move |copy: usize| match discrete {
            true => Action::Index(actions[copy] as usize),
            false => Action::Row(&actions[copy * width..][..width]),
        };
        let actions = (0..self.copies.len()).map(action);
        if self.copies.len() > 1 {
            self.copies
                .iter_mut()
                .zip(actions.clone())
                .try_for_each(|(copy, action)| copy.announce(action))?;
        }
        let has_stepped = self.step_apart(action, last)?;
        for (index, (copy, action)) in self.copies.iter_mut().zip(actions).enumerate() {
            if !has_stepped {
                last.steps[index] = copy.step(action)?;
                last.successors.read(index, copy.environment())?;
            }
            if last.steps[index].status.is_over() {
                last.recent.record(copy)?;
                copy.restart()?;
                last.current.read(index, copy.environment())?;
            } else {
                last.current.copy(index, &last.successors, index);
            }
        }
        Ok(())
    }

    fn persist(&mut self, archive: &mut Archive<'_>, current: &mut Observations) -> Result<bool> {
        let mut kept = true;
        for (index, copy) in self.copies.iter_mut().enumerate() {
            kept &= copy.persist(archive)?;
            // A run is also saved because an observation was bad, and that must not be read again.
            if archive.is_restoring() {
                current.read(index, copy.environment())?;
            }
        }
        Ok(kept)
    }

    fn take_tally(&mut self) -> Tally {
        self.copies.iter_mut().map(Episodes::take_tally).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Batch, Recent, Status, Step, Stream};

    /// Counts its steps, pays `reward` for each, and terminates on action 1.
    struct Counter {
        spec: Spec,
        count: [f32; 1],
        reward: f64,
    }

    impl Environment for Counter {
        fn spec(&self) -> &Spec {
            &self.spec
        }

        fn reset(&mut self, _: &mut Random) -> Result<()> {
            self.count = [0.0];
            Ok(())
        }

        fn step(&mut self, action: Action<'_>, _: &mut Random) -> Result<Step> {
            self.count[0] += 1.0;
            Ok(Step { reward: self.reward, status: Status::from_flags(action.index() == 1, false) })
        }

        fn observation(&self) -> &[f32] {
            &self.count
        }
    }

    fn counters(reward: f64) -> Batch {
        let spec = Spec::new("counter", Space::discrete(9), Space::discrete(2)).limited_to(2);
        let counter = || Box::new(Counter { spec: spec.clone(), count: [0.0], reward });
        let random = |copy| Stream::Environment(copy).of(0);
        let copies = Copies::new(vec![counter(), counter()], random, None).unwrap();
        let mut batch = Batch::new(Box::new(copies), Recent::new(100, 0));
        batch.reset(None).unwrap();
        batch
    }

    #[test]
    fn the_final_observation_survives_the_reset_and_termination_beats_the_time_limit() {
        let mut batch = counters(1.5);
        batch.step(&[0.0, 0.0]).unwrap();
        batch.step(&[0.0, 1.0]).unwrap();
        let endings: Vec<_> = batch.steps().iter().map(|step| step.status).collect();
        assert_eq!(endings, [Status::Truncated, Status::Terminated]);
        assert_eq!(batch.successors().observation(0), [2.0]);
        assert_eq!(batch.current().observation(0), [0.0]);
        assert_eq!(batch.take_tally(), Tally { episodes: 2, reward: 6.0, steps: 4 });
    }

    #[test]
    fn many_copies_step_alike_on_any_number_of_threads() {
        let [one, many] = [1, 16].map(|threads| {
            let spec = Spec::new("counter", Space::discrete(9), Space::discrete(2)).limited_to(5);
            let counter = |copy| {
                Box::new(Counter { spec: spec.clone(), count: [0.0], reward: f64::from(copy) }) as _
            };
            let random = |copy| Stream::Environment(copy).of(0);
            let copies = Copies::new((0..20_000).map(counter).collect(), random, None).unwrap();
            let mut batch = Batch::new(Box::new(copies), Recent::new(100, 0));
            valiter_parallel::Pool::new(Some(threads)).install(|| {
                for time in 0..12 {
                    batch
                        .step(&Vec::from_iter((0..20_000).map(|copy| f32::from(copy % 7 == time))))
                        .unwrap();
                }
            });
            (batch.current().clone(), batch.successors().clone(), batch.take_tally())
        });
        assert!(one == many);
    }

    #[test]
    fn clipped_rewards_leave_the_tally_true() {
        let mut batch = counters(-7.0).clipping_rewards();
        batch.step(&[0.0, 1.0]).unwrap();
        assert_eq!((batch.steps()[1].reward, batch.take_tally().reward), (-1.0, -7.0));
    }

    #[test]
    fn a_nan_reward_names_its_source() {
        let message = counters(f64::NAN).step(&[0.0, 0.0]).unwrap_err().to_string();
        assert!(message.contains("counter returned a reward of NaN at step 1"), "{message}");
    }
}
