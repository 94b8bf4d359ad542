//! One environment, episode after episode.

use crate::{Action, Archive, Environment, Error, Random, Result, Status, Step};

/// Totals over finished episodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// How many have finished.
    pub episodes: u64,
    /// The sum of their undiscounted returns.
    pub reward: f64,
    /// The sum of their lengths.
    pub steps: u64,
}

impl Tally {
    /// Saves or restores it.
    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.value(&mut self.episodes);
        archive.value(&mut self.reward);
        archive.value(&mut self.steps);
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |all, one| Self {
            episodes: all.episodes + one.episodes,
            reward: all.reward + one.reward,
            steps: all.steps + one.steps,
        })
    }
}

/// An environment with its random stream, its time limit and its tally. It refuses NaN, and legal
/// actions that do not exist.
///
/// Over a concrete `E`, all of this compiles into the caller's loop.
#[derive(Clone)]
pub struct Episodes<E> {
    environment: E,
    random: Random,
    limit: u64,
    /// The discrete choices that its actions have.
    choices: usize,
    length: u64,
    reward: f64,
    tally: Tally,
}

impl<E: Environment> Episodes<E> {
    /// Starts the first episode. A `limit` replaces the environment's own time limit.
    pub fn new(environment: E, random: Random, limit: Option<u64>) -> Result<Self> {
        let limit = limit.or(environment.spec().max_episode_steps).unwrap_or(u64::MAX);
        let choices = environment.spec().actions.choices();
        let mut episodes = Self {
            environment,
            random,
            limit,
            choices,
            length: 0,
            reward: 0.0,
            tally: Tally::default(),
        };
        episodes.restart()?;
        Ok(episodes)
    }

    /// The environment, to read its observation and legal actions.
    #[inline]
    pub fn environment(&self) -> &E {
        &self.environment
    }

    /// The time limit in force.
    pub fn limit(&self) -> Option<u64> {
        (self.limit < u64::MAX).then_some(self.limit)
    }

    /// The steps taken in this episode.
    #[inline]
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The undiscounted return of this episode so far.
    #[inline]
    pub fn reward(&self) -> f64 {
        self.reward
    }

    /// The episodes finished since the last call.
    pub fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }

    /// See [`Environment::announce`].
    #[inline]
    pub fn announce(&mut self, action: Action<'_>) -> Result<()> {
        self.environment.announce(action)
    }

    /// Takes an action. If that ends the episode, read the final observation, then [`restart`](Self::restart).
    #[inline(always)]
    pub fn step(&mut self, action: Action<'_>) -> Result<Step> {
        let mut step = self.environment.step(action, &mut self.random)?;
        self.length += 1;
        self.reward += step.reward;
        self.check(step.reward)?;
        if self.length >= self.limit && step.status == Status::Running {
            step.status = Status::Truncated;
        }
        if step.status.is_over() {
            self.tally.episodes += 1;
            self.tally.reward += self.reward;
            self.tally.steps += self.length;
        }
        Ok(step)
    }

    /// Starts the next episode.
    #[inline(always)]
    pub fn restart(&mut self) -> Result<()> {
        (self.length, self.reward) = (0, 0.0);
        self.environment.reset(&mut self.random)?;
        self.check(0.0)
    }

    /// Saves or restores all that changes. Returns false if restoring had to start a new episode.
    pub fn persist(&mut self, archive: &mut Archive<'_>) -> Result<bool> {
        archive.random(&mut self.random);
        for count in [&mut self.length, &mut self.tally.episodes, &mut self.tally.steps] {
            archive.value(count);
        }
        archive.value(&mut self.reward);
        archive.value(&mut self.tally.reward);
        let kept = self.environment.persist(archive) || !archive.is_restoring();
        if !kept {
            self.environment.reseed();
            self.restart()?;
        }
        Ok(kept)
    }

    #[inline(always)]
    fn check(&self, reward: f64) -> Result<()> {
        if self.environment.is_always_finite() {
            return Ok(());
        }
        let observation = self.environment.observation();
        let is_finite = observation.iter().fold(reward.is_finite(), |all, it| all & it.is_finite());
        if is_finite && self.unknown_action().is_none() { Ok(()) } else { Err(self.fault(reward)) }
    }

    #[inline(always)]
    fn unknown_action(&self) -> Option<u32> {
        let highest = self.environment.legal()?.iter().copied().max()?;
        (highest as usize >= self.choices).then_some(highest)
    }

    #[cold]
    fn fault(&self, reward: f64) -> Error {
        let (observation, spec) = (self.environment.observation(), self.environment.spec());
        let entry = observation.iter().position(|value| !value.is_finite());
        let (what, rule) = match (self.unknown_action(), entry) {
            (Some(action), _) => {
                (format!("the legal action {action}"), format!("its actions are {}", spec.actions))
            }
            (_, Some(entry)) => (
                format!("an observation whose entry {entry} is {}", observation[entry]),
                "it must be finite".into(),
            ),
            _ => (format!("a reward of {reward}"), "it must be finite".into()),
        };
        let when = match self.length {
            0 => "from reset".to_string(),
            step => format!("at step {step} of an episode"),
        };
        Error::Invalid(format!("the environment {} returned {what} {when}; {rule}", spec.name))
    }
}
