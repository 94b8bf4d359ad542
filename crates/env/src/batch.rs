//! Copies of an environment that step together and reset themselves.

use crate::{
    Action, Archive, Environment, Episodes, Error, Random, Result, Space, Spec, Step, Tally,
};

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
pub struct Rows {
    observations: Vec<f32>,
    masks: Vec<bool>,
    width: usize,
    mask_width: usize,
}

impl Rows {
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
        let observation = environment.observation();
        if observation.len() != self.width {
            let (name, found, width) = (&environment.spec().name, observation.len(), self.width);
            return Err(Error::Invalid(format!(
                "the environment {name} returned an observation of {found} numbers, but its space has {width}"
            )));
        }
        copy(observation, &mut self.observations[row * self.width..][..self.width]);
        if self.mask_width > 0 {
            let mask = &mut self.masks[row * self.mask_width..][..self.mask_width];
            let legal = environment.legal();
            mask.fill(legal.is_none());
            legal.into_iter().flatten().for_each(|&action| mask[action as usize] = true);
        }
        Ok(())
    }
}

/// Copies of one environment. This is the only place where episodes restart by themselves, and it
/// keeps each step's true successor apart from the observation to act on next.
pub struct Batch {
    copies: Vec<Episodes<Box<dyn Environment>>>,
    spec: Spec,
    action_width: usize,
    current: Rows,
    successors: Rows,
    steps: Vec<Step>,
    clips: bool,
}

impl Batch {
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
        let mut current = Rows::new(&spec, environments.len());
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
            current.read(copy, copies[copy].environment())?;
        }
        let steps = vec![Step::default(); copies.len()];
        let action_width = spec.actions.width();
        let successors = current.clone();
        Ok(Self { copies, spec, action_width, successors, current, steps, clips: false })
    }

    /// Keeps the rewards of its [`steps`](Self::steps) within ±1. The tally still counts true ones.
    pub fn clipping_rewards(self) -> Self {
        Self { clips: true, ..self }
    }

    /// What the copies have in common, with the time limit in force.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The number of copies.
    #[inline]
    pub fn copies(&self) -> usize {
        self.copies.len()
    }

    /// The observations to act on.
    #[inline]
    pub fn current(&self) -> &Rows {
        &self.current
    }

    /// Where the last step really led, even if a reset followed.
    #[inline]
    pub fn successors(&self) -> &Rows {
        &self.successors
    }

    /// The rewards and endings of the last step.
    #[inline]
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Steps every copy, each with its flat row of `actions`, and resets those that end.
    pub fn step(&mut self, actions: &[f32]) -> Result<()> {
        let discrete = matches!(self.spec.actions, Space::Discrete { .. });
        let rows = actions.chunks_exact(self.action_width);
        let actions = rows
            .map(|row| if discrete { Action::Index(row[0] as usize) } else { Action::Row(row) });
        if self.copies.len() > 1 {
            self.copies
                .iter_mut()
                .zip(actions.clone())
                .try_for_each(|(copy, action)| copy.announce(action))?;
        }
        for (index, (copy, action)) in self.copies.iter_mut().zip(actions).enumerate() {
            self.steps[index] = copy.step(action)?;
            if self.clips {
                self.steps[index].reward = self.steps[index].reward.clamp(-1.0, 1.0);
            }
            self.successors.read(index, copy.environment())?;
            if self.steps[index].status.is_over() {
                copy.restart()?;
                self.current.read(index, copy.environment())?;
            } else {
                self.current.copy(index, &self.successors, index);
            }
        }
        Ok(())
    }

    /// Saves or restores every copy. Returns false if restoring had to start new episodes.
    pub fn persist(&mut self, archive: &mut Archive<'_>) -> Result<bool> {
        let mut kept = true;
        for (index, copy) in self.copies.iter_mut().enumerate() {
            kept &= copy.persist(archive)?;
            // A run is also saved because an observation was bad, and that must not be read again.
            if archive.is_restoring() {
                self.current.read(index, copy.environment())?;
            }
        }
        Ok(kept)
    }

    /// The episodes finished since the last call.
    pub fn take_tally(&mut self) -> Tally {
        self.copies.iter_mut().map(Episodes::take_tally).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Status, Stream};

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
        Batch::new(vec![counter(), counter()], |copy| Stream::Environment(copy).of(0), None)
            .unwrap()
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
