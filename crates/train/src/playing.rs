//! Playing episodes with a policy, and what they earned.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rand::Rng;
use valiter_env::{
    Action, Entry, Environment, Environments, Episodes, Observations, Random, Recent, Space, Spec,
    Stream, Transitions, VectorEnvironment, push_frame,
};
use valiter_learn::neural::Picture;

use super::{Agent, Poll};
use crate::{Error, Result};

/// Where an episode is cut if the environment states no time limit.
const LONGEST: u64 = 10_000;
/// Or after this many steps for each of a limit under a wrapper, which may never pass its end on.
const MOST_STEPS_PER_INNER: u64 = 100;
/// An arcade game is cut after so many steps without a reward or a new screen: for a policy that
/// takes its best action, and for one that draws and so may yet press the button.
const LONGEST_WAIT: [u64; 2] = [250, 2500];
/// A standard error of this share of the mean needs no more episodes.
const PRECISE: f64 = 0.01;
const POLL_EVERY: Duration = Duration::from_millis(50);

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

/// How many episodes to play.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    pub least: u64,
    /// From so many on, it stops once the mean is precise.
    pub enough: u64,
    pub most: u64,
    /// It begins no episode that is likely to end well past so many steps.
    pub steps: u64,
}

impl Quota {
    pub fn exactly(episodes: u64) -> Self {
        Self { least: episodes, enough: episodes, most: episodes, steps: u64::MAX }
    }
}

/// What episodes earned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Score {
    /// The undiscounted return of each episode; for a model of costs, its cost.
    pub returns: Vec<f64>,
    /// The steps of each episode.
    pub lengths: Vec<u64>,
    /// Whether an episode was cut short, for want of a time limit.
    pub endless: bool,
    /// How many episodes of an arcade game were cut short, as nothing happened in them any more.
    pub stalled: u64,
    /// All the steps taken, with those of a vector's copies that were waiting for the others.
    pub steps: u64,
    /// The sum and the count of each figure of [`Environment::info`].
    infos: Vec<[f64; 2]>,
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

    /// The standard error of the mean return. One episode gives NaN.
    pub fn standard_error(&self) -> f64 {
        self.deviation() / (self.returns.len() as f64 - 1.0).sqrt()
    }

    /// The mean length.
    pub fn mean_length(&self) -> f64 {
        self.lengths.iter().sum::<u64>() as f64 / self.lengths.len() as f64
    }

    /// The share of successes among the episodes that told `is_success`, if any did.
    pub fn success_rate(&self) -> Option<f64> {
        self.info_means().next().filter(|rate| !rate.is_nan())
    }

    /// Its figures, under the names that the shell and Python give them.
    pub fn figures(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let names = ["mean_return", "std_return", "stderr_return", "mean_length", "success_rate"];
        let always = [self.mean(), self.deviation(), self.standard_error(), self.mean_length()];
        names.into_iter().zip(always.into_iter().chain(self.success_rate()))
    }

    /// What the user should know about it.
    pub fn notes(&self) -> Vec<String> {
        let endless = "an episode did not end, and was cut; max_episode_steps sets a limit";
        let stalled = format!(
            "the game stood still in {} of the episodes, as when FIRE is never pressed, and they \
             were cut; a policy that draws its actions may get on",
            self.stalled
        );
        self.endless
            .then(|| endless.into())
            .into_iter()
            .chain((self.stalled > 0).then_some(stalled))
            .collect()
    }

    pub(super) fn info_means(&self) -> impl Iterator<Item = f64> {
        self.infos.iter().map(|[sum, count]| sum / count)
    }
}

/// A policy at play.
pub(super) struct Player<'a, 'p> {
    agent: &'a mut Agent,
    how: Play,
    stream: Stream,
    quota: Quota,
    random: Random,
    /// The environment's bounds, if the policy learned within others.
    bounds: Vec<Entry>,
    /// The steps after which an episode is cut, and whether that is only for want of a limit.
    limit: (u64, bool),
    arcade: bool,
    costs: bool,
    score: Score,
    poll: Poll<'p>,
    polled: Instant,
}

/// What a player remembers of one episode.
#[derive(Clone, Default)]
struct EpisodeState {
    length: u64,
    reward: f64,
    stack: Vec<f32>,
    /// Checksums of the screens since the last reward, and the steps since the last new one.
    screens: HashSet<u32>,
    waited: u64,
}

impl<'a, 'p> Player<'a, 'p> {
    /// A player in the environment `spec`, on other episodes than any run ranked or scored it by.
    pub fn new(agent: &'a mut Agent, spec: &Spec, how: Play, poll: Poll<'p>) -> Result<Self> {
        check_fit(agent.spec(), spec)?;
        let longest = LONGEST.max(spec.own_limit.unwrap_or(0).saturating_mul(MOST_STEPS_PER_INNER));
        let limit = how.limit.or(spec.max_episode_steps);
        let is_own = agent.spec().actions == spec.actions;
        Ok(Self {
            agent,
            how,
            stream: Stream::Test(1),
            quota: Quota::exactly(how.episodes),
            random: Stream::Acting.of(how.seed),
            bounds: if is_own { Vec::new() } else { spec.actions.entries() },
            limit: (limit.unwrap_or(longest), limit.is_none()),
            arcade: spec.arcade,
            costs: spec.costs,
            score: Score { infos: vec![[0.0; 2]], ..Score::default() },
            poll,
            polled: Instant::now(),
        })
    }

    /// The same for a run, whose episodes come from `stream` and tell so many `figures`.
    pub fn evaluating(mut self, stream: Stream, quota: Quota, figures: usize) -> Self {
        self.score.infos.resize(1 + figures, [0.0; 2]);
        Self { stream, quota, ..self }
    }

    pub fn play(self, environments: &mut Environments) -> Result<Score> {
        match environments {
            Environments::Single(copies) => self.play_single(&mut *copies[0]),
            Environments::Vector(vector) => self.play_vector(&mut **vector),
        }
    }

    pub fn play_single(mut self, environment: &mut dyn Environment) -> Result<Score> {
        let spec = environment.spec().clone();
        environment.reseed();
        let random = self.stream.of(self.how.seed);
        let mut episodes = Episodes::new(environment, random, Some(self.limit.0))?;
        let mut rows = Observations::new(&Spec { masked: false, ..spec.clone() }, 1);
        let (mut mask, mut action) =
            (vec![false; spec.mask_width()], vec![0.0; spec.actions.width()]);
        let discrete = matches!(spec.actions, Space::Discrete { .. });
        // Reading the clock takes longer than a model's step.
        let between_polls = if spec.legal.is_some() { 64 } else { 1 };
        let (mut episode, mut info) = (EpisodeState::default(), vec![0.0; self.score.infos.len()]);
        rows.read(0, episodes.environment())?;
        loop {
            // This takes time that grows with the legal actions, and not with all.
            let legal = episodes.environment().legal().filter(|_| spec.masked);
            if let Some(given) = self.agent.policy().given() {
                let random = (!self.how.deterministic).then_some(&mut self.random);
                action[0] = given.act(rows.observation(0), legal, random) as f32;
            } else {
                let open = || legal.into_iter().flatten().map(|&action| action as usize);
                open().for_each(|at| mask[at] = true);
                self.act(&mut episode, rows.observation(0), legal.map(|_| &*mask), &mut action);
                open().for_each(|at| mask[at] = false);
            }
            let step = episodes.step(if discrete {
                Action::Index(action[0] as usize)
            } else {
                Action::Row(&action)
            })?;
            self.score.steps += 1;
            if self.score.steps.is_multiple_of(between_polls) {
                self.poll_if_due()?;
            }
            rows.read(0, episodes.environment())?;
            if self.is_cut(&mut episode, step.reward, rows.observation(0)) || step.status.is_over()
            {
                info.fill(f64::NAN);
                episodes.environment().info(&mut info)?;
                self.record(&mut episode, &info);
                if self.is_done(1) {
                    return Ok(self.score);
                }
                episodes.restart()?;
                rows.read(0, episodes.environment())?;
            }
        }
    }

    /// Plays rounds of one episode in each copy. Counting the first to end would favour short ones.
    fn play_vector(mut self, vector: &mut dyn VectorEnvironment) -> Result<Score> {
        let (copies, width) = (vector.copies(), vector.spec().actions.width());
        let mut last = Transitions::new(vector, Recent::new(copies, self.score.infos.len() - 1));
        let (mut episodes, mut actions) =
            (vec![EpisodeState::default(); copies], vec![0.0; copies * width]);
        let mut seed = Some(self.stream.of(self.how.seed).next_u64());
        loop {
            vector.reset(seed.take(), &mut last.current)?;
            let wanted = (self.quota.most - self.score.returns.len() as u64).min(copies as u64);
            let mut counts: Vec<_> = (0..copies as u64).map(|copy| copy < wanted).collect();
            while counts.contains(&true) {
                for (copy, action) in actions.chunks_exact_mut(width).enumerate() {
                    let (frame, mask) = (last.current.observation(copy), last.current.mask(copy));
                    self.act(&mut episodes[copy], frame, mask, action);
                }
                vector.step(&actions, &mut last)?;
                self.score.steps += copies as u64;
                self.poll_if_due()?;
                let mut later = last.steps.iter().filter(|step| step.status.is_over()).count();
                for (copy, (step, episode)) in last.steps.iter().zip(&mut episodes).enumerate() {
                    let (is_over, frame) =
                        (step.status.is_over(), last.successors.observation(copy));
                    later -= usize::from(is_over);
                    if counts[copy] && (self.is_cut(episode, step.reward, frame) || is_over) {
                        self.record(episode, if is_over { last.recent.info(later) } else { &[] });
                        counts[copy] = false;
                    }
                }
            }
            if self.is_done(copies) {
                return Ok(self.score);
            }
        }
    }

    fn act(
        &mut self,
        episode: &mut EpisodeState,
        frame: &[f32],
        mask: Option<&[bool]>,
        action: &mut [f32],
    ) {
        let mut observation = frame;
        if let Some(stack) = &self.agent.spec().stack {
            episode.stack.resize(stack.count * frame.len(), 0.0);
            push_frame(&mut episode.stack, frame, episode.length == 0);
            observation = &episode.stack;
        }
        let random = (!self.how.deterministic).then_some(&mut self.random);
        self.agent.policy().act(observation, mask, random, action);
        for (number, entry) in action.iter_mut().zip(&self.bounds) {
            if let &Entry::Real { low, high } = entry {
                *number = number.max(low).min(high);
            }
        }
    }

    /// Counts a step that led to `frame`, and says whether the episode must end there.
    fn is_cut(&self, episode: &mut EpisodeState, reward: f64, frame: &[f32]) -> bool {
        episode.length += 1;
        episode.reward += reward;
        if self.arcade {
            if reward != 0.0 {
                episode.screens.clear();
            }
            let is_new = episode.screens.insert(crc32fast::hash(bytemuck::cast_slice(frame)));
            episode.waited = if is_new { 0 } else { episode.waited + 1 };
        }
        episode.length >= self.limit.0 || self.has_stalled(episode)
    }

    fn has_stalled(&self, episode: &EpisodeState) -> bool {
        episode.waited >= LONGEST_WAIT[usize::from(!self.how.deterministic)]
    }

    /// Adds an `episode` to the score, and makes it ready for the next.
    fn record(&mut self, episode: &mut EpisodeState, info: &[f64]) {
        self.score.stalled += u64::from(self.has_stalled(episode));
        let score = &mut self.score;
        score.returns.push(if self.costs { -episode.reward } else { episode.reward });
        score.lengths.push(episode.length);
        score.endless |= self.limit == (episode.length, true);
        for ([sum, count], figure) in score.infos.iter_mut().zip(info).filter(|it| !it.1.is_nan()) {
            (*sum, *count) = (*sum + figure, *count + 1.0);
        }
        (episode.length, episode.reward, episode.waited) = (0, 0.0, 0);
        episode.screens.clear();
    }

    /// Whether the quota leaves no room for another round of so many `copies`.
    fn is_done(&mut self, copies: usize) -> bool {
        let (Quota { least, enough, most, steps }, score) = (&mut self.quota, &self.score);
        let count = score.returns.len() as u64;
        let half_a_round = score.steps * copies as u64 / (2 * count);
        if score.endless || count >= *most || count >= *least && score.steps + half_a_round > *steps
        {
            return true;
        }
        if count < *enough {
            return false;
        }
        // Looking seldom takes less time, and is fooled less often.
        *enough = 2 * count;
        score.standard_error() <= PRECISE * score.mean().abs()
    }

    fn poll_if_due(&mut self) -> Result<()> {
        if self.polled.elapsed() > POLL_EVERY {
            (self.poll)()?;
            self.polled = Instant::now();
        }
        Ok(())
    }
}

/// Refuses to let a policy that learned on `ours` play where it would misread what it is given.
pub(super) fn check_fit(ours: &Spec, spec: &Spec) -> Result<()> {
    let fits = |ours: &Space, theirs: &Space| {
        let (left, right) = (ours.leaves(), theirs.leaves());
        let is_named = matches!((ours, theirs), (Space::Dict(_), Space::Dict(_)));
        (ours.width(), ours.choices()) == (theirs.width(), theirs.choices())
            && (!is_named || left.iter().map(|it| &it.keys).eq(right.iter().map(|it| &it.keys)))
    };
    let (seen, shown) = (ours.frame(), spec.frame());
    if !fits(seen, shown) || !fits(&ours.actions, &spec.actions) {
        return Err(Error::Input(format!(
            "the policy maps {seen} to {}, but {} has {shown} and {}",
            ours.actions, spec.name, spec.actions
        )));
    }
    let images = |space| (Picture::by_default(space), Picture::within(space, false));
    if Picture::default_side(seen).is_some() && images(seen) != images(shown) {
        return Err(Error::Input(format!(
            "the policy learned on images of {seen}, but those of {}, {shown}, have another layout or range",
            spec.name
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
