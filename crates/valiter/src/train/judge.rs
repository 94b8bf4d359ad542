//! Scoring a policy.

use std::time::{Duration, Instant};

use valiter_env::{Action, Entry, Environment, Episodes, Random, Rows, Space, Spec, Stream};
use valiter_learn::neural::Picture;
use valiter_learn::{Figures, Policy, Settings};

use super::{Agent, Poll};
use crate::{Error, Result};

/// Where an episode is cut if the environment states no time limit.
const LONGEST: u64 = 10_000;
/// Or after this many steps for each of a limit under a wrapper, which may never pass its end on.
const MOST_STEPS_PER_INNER: u64 = 100;
const POLL_EVERY: Duration = Duration::from_millis(50);

/// Ranks the policies of a run. It keeps no state, so that a resumed run ranks them alike.
pub trait Judge: Send {
    /// The names of its figures.
    fn names(&self) -> &'static [&'static str];

    /// Returns a score, of which more is better, and the figures. With `fresh` it uses chance that
    /// took no part in ranking, so that the winner's figures are not flattered.
    fn judge(&mut self, agent: &mut Agent, fresh: bool, poll: Poll<'_>) -> Result<(f64, Figures)>;
}

/// How to play episodes.
#[derive(Clone, Copy, Debug)]
pub struct Play {
    /// How many. If one of them never ends, it is the last.
    pub episodes: u64,
    /// The seed of the environment and of the policy's draws.
    pub seed: u64,
    /// Whether to take the best action, and not a draw from the policy.
    pub deterministic: bool,
    /// The time limit that replaces the environment's own.
    pub limit: Option<u64>,
}

impl Play {
    /// How many episodes a user gets who does not say.
    pub const EPISODES: u64 = 10;
}

/// What episodes earned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Score {
    /// The undiscounted return of each episode; for a model of costs, its cost.
    pub returns: Vec<f64>,
    /// The steps of each episode.
    pub lengths: Vec<u64>,
    /// Whether the last episode was cut short, for want of a time limit.
    pub endless: bool,
}

impl Score {
    /// The mean return.
    pub fn mean(&self) -> f64 {
        self.returns.iter().sum::<f64>() / self.returns.len() as f64
    }

    /// The standard deviation of the returns.
    pub fn deviation(&self) -> f64 {
        let mean = self.mean();
        (self.returns.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / self.returns.len() as f64)
            .sqrt()
    }

    /// The mean length.
    pub fn mean_length(&self) -> f64 {
        self.lengths.iter().sum::<u64>() as f64 / self.lengths.len() as f64
    }
}

/// Lets `agent` play in `environment`, on other episodes than any run ranked or scored it by.
pub fn play(
    agent: &mut Agent,
    environment: &mut dyn Environment,
    how: Play,
    poll: Poll<'_>,
) -> Result<Score> {
    play_on(Stream::Test(1), agent, environment, how, poll)
}

fn play_on(
    stream: Stream,
    agent: &mut Agent,
    environment: &mut dyn Environment,
    how: Play,
    poll: Poll<'_>,
) -> Result<Score> {
    let spec = environment.spec().clone();
    check_fit(agent.spec(), &spec)?;
    let limit = how.limit.or(spec.max_episode_steps);
    let longest = LONGEST.max(spec.own_limit.unwrap_or(0).saturating_mul(MOST_STEPS_PER_INNER));
    // The policy may have learned within wider bounds.
    let bounds = if agent.spec().actions == spec.actions { vec![] } else { spec.actions.entries() };
    environment.reseed();
    let mut episodes = Episodes::new(environment, stream.of(how.seed), limit.or(Some(longest)))?;
    let mut rows = Rows::new(&Spec { masked: false, ..spec.clone() }, 1);
    let (mut mask, mut action) = (vec![false; spec.mask_width()], vec![0.0; spec.actions.width()]);
    let (mut random, mut score) = (Stream::Acting.of(how.seed), Score::default());
    let discrete = matches!(spec.actions, Space::Discrete { .. });
    // Reading the clock takes longer than a model's step.
    let between_looks = if spec.legal.is_some() { 64 } else { 1 };
    let (mut polled, mut steps) = (Instant::now(), 0_u64);
    loop {
        rows.read(0, episodes.environment())?;
        let random = (!how.deterministic).then_some(&mut random);
        let legal = episodes.environment().legal().filter(|_| spec.masked);
        act(agent.policy(), rows.observation(0), legal, &mut mask, random, &mut action);
        for (number, entry) in action.iter_mut().zip(&bounds) {
            if let &Entry::Real { low, high } = entry {
                *number = number.max(low).min(high);
            }
        }
        let step = episodes.step(if discrete {
            Action::Index(action[0] as usize)
        } else {
            Action::Row(&action)
        })?;
        steps += 1;
        if steps % between_looks == 0 && polled.elapsed() > POLL_EVERY {
            poll()?;
            polled = Instant::now();
        }
        if step.status.is_over() {
            score.returns.push(if spec.costs { -episodes.reward() } else { episodes.reward() });
            score.lengths.push(episodes.length());
            score.endless = limit.is_none() && episodes.length() == longest;
            if score.endless || score.returns.len() as u64 >= how.episodes {
                return Ok(score);
            }
            episodes.restart()?;
        }
    }
}

/// Refuses to let a policy that learned on `ours` play where it would misread what it is given.
fn check_fit(ours: &Spec, spec: &Spec) -> Result<()> {
    let fits = |ours: &Space, theirs: &Space| {
        let (left, right) = (ours.leaves(), theirs.leaves());
        let is_named = matches!((ours, theirs), (Space::Dict(_), Space::Dict(_)));
        (ours.width(), ours.choices()) == (theirs.width(), theirs.choices())
            && (!is_named || left.iter().map(|it| &it.keys).eq(right.iter().map(|it| &it.keys)))
    };
    if !fits(&ours.observations, &spec.observations) || !fits(&ours.actions, &spec.actions) {
        return Err(Error::Input(format!(
            "the policy maps {} to {}, but {} has {} and {}",
            ours.observations, ours.actions, spec.name, spec.observations, spec.actions
        )));
    }
    let image = Picture::by_default(&ours.observations);
    if image.is_some() && image != Picture::by_default(&spec.observations) {
        return Err(Error::Input(format!(
            "the policy learned on images of {}, but those of {}, {}, have another layout or range",
            ours.observations, spec.name, spec.observations
        )));
    }
    if ours.masked && ours.legal.is_none() && !spec.masked && spec.legal.is_none() {
        return Err(Error::Input(format!(
            "the policy learned with action masks, and {} has none; to allow every action, give \
             --no-mask (in Python, mask=False)",
            spec.name
        )));
    }
    // An environment that is no model has only positions to go by.
    let is_model = spec.legal.is_some() || spec.labels.is_some();
    if is_model { ours.check_labels(spec.labels).map_err(Error::Input) } else { Ok(()) }
}

/// Acts in time that grows with the `legal` actions, and not with all. `mask` is blank, and stays so.
fn act(
    policy: &mut dyn Policy,
    observation: &[f32],
    legal: Option<&[u32]>,
    mask: &mut [bool],
    random: Option<&mut Random>,
    action: &mut [f32],
) {
    if let Some(given) = policy.given() {
        action[0] = given.act(observation, legal, random) as f32;
        return;
    }
    let open = || legal.into_iter().flatten().map(|&action| action as usize);
    open().for_each(|at| mask[at] = true);
    policy.act(observation, legal.map(|_| &*mask), random, action);
    open().for_each(|at| mask[at] = false);
}

/// Judges by playing. Every ranking starts from the same seed, which makes comparisons fairer.
pub struct Rollouts {
    environment: Box<dyn Environment>,
    how: Play,
}

impl Rollouts {
    pub fn new(environment: Box<dyn Environment>, settings: &Settings) -> Self {
        let &Settings { eval_episodes: episodes, eval_deterministic: deterministic, seed, .. } =
            settings;
        Self { environment, how: Play { episodes, seed, deterministic, limit: settings.limit() } }
    }
}

impl Judge for Rollouts {
    fn names(&self) -> &'static [&'static str] {
        &["eval_return", "eval_std", "eval_length"]
    }

    fn judge(&mut self, agent: &mut Agent, fresh: bool, poll: Poll<'_>) -> Result<(f64, Figures)> {
        let stream = if fresh { Stream::Test(0) } else { Stream::Evaluation(0) };
        let score = play_on(stream, agent, &mut *self.environment, self.how, poll)?;
        let figures = [score.mean(), score.deviation(), score.mean_length()];
        let sign = if agent.spec().costs { -1.0 } else { 1.0 };
        Ok((sign * score.mean(), self.names().iter().copied().zip(figures).collect()))
    }
}
