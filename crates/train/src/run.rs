//! The one loop, which logs, evaluates, saves and listens for Ctrl-C between calls into a learner.
//!
//! Logs and evaluations fall on step counts, and the clock only decides where the learner pauses. By
//! the learner's law that changes nothing, so a run repeats exactly, resumed or not.

mod checkpointing;
mod ranking;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use toml::Table;
use valiter_env::Spec;
use valiter_learn::{Figures, Learner};

use super::evaluation::{Budget, Evaluator};
use super::folder::{self, Folder};
use super::learners::{self, Components};
use super::metrics::info_columns;
use super::problem::kwargs_in;
use super::progress::RunProgress;
use super::{Agent, Attachments, Config, Host, Metrics, Poll, Problem, tensorboard};
use crate::{Error, Result};
use ranking::Best;

/// How often the learner pauses.
const TICK: Duration = Duration::from_millis(50);
/// The least time between checkpoints by the clock.
const BETWEEN_SAVES: Duration = Duration::from_secs(10);
/// A run works at least this many times as long as it takes to save.
const WORK_PER_SAVE: u32 = 50;
const COLUMNS: [&str; 5] = ["steps", "seconds", "episodes", "episode_return", "episode_length"];

/// How the caller follows a run.
#[derive(Default)]
#[allow(clippy::type_complexity)]
pub struct Hooks<'a> {
    /// Show progress on standard error.
    pub progress: bool,
    /// Called about 20 times a second.
    pub poll: Option<Poll<'a>>,
    /// Is handed the policy as it stands, just before each row of metrics.
    pub agent: Option<&'a mut dyn FnMut(Agent)>,
    /// Sees each row of metrics, and returns whether to go on.
    pub callback: Option<&'a mut dyn FnMut(&[(&'static str, f64)]) -> Result<bool>>,
}

/// An algorithm, an environment, and all that has happened between them.
pub struct Run {
    config: Config,
    problem: Problem,
    /// What a checkpoint knows the problem by. It takes a pass over a model, so it is kept.
    fingerprint: OnceLock<String>,
    spec: Spec,
    learner: Box<dyn Learner>,
    attachments: Attachments,
    evaluator: Option<Box<dyn Evaluator>>,
    budget: Budget,
    /// The columns for what the training episodes tell in their info.
    infos: Vec<&'static str>,
    keeps_best: bool,
    folder: Option<Folder>,
    /// The step count of the last save in this session.
    saved: Option<u64>,
    metrics: Metrics,
    /// The step count up to which everything due has been logged and evaluated.
    logged: u64,
    episodes: u64,
    seconds: f64,
    best: Best,
    verdict: Figures,
    /// What the user should know about this run.
    pub notes: Vec<String>,
}

impl Run {
    /// Checks the settings that the user has `given`, and opens the environments.
    pub fn new(algorithm: &str, problem: Problem, given: &Table) -> Result<Self> {
        Self::with(algorithm, problem, given, Attachments::default(), &Host::default())
    }

    /// The same with `attachments`, and with a `host` to open an `eval_env` that is given by name.
    pub fn with(
        algorithm: &str,
        mut problem: Problem,
        given: &Table,
        attachments: Attachments,
        host: &Host,
    ) -> Result<Self> {
        let mut given = given.clone();
        if given.contains_key("env_kwargs") {
            problem = problem.with_kwargs_in(&kwargs_in(&given, "env_kwargs")?, host)?;
        }
        given.insert("env_kwargs".into(), problem.kwargs().into());
        let mut attachments = attachments.complete(&problem, &mut given, host)?;
        let learner = Config::find(algorithm)?;
        problem = problem.for_learner(learner, &given)?;
        attachments.eval_env =
            attachments.eval_env.map(|it| it.for_learner(learner, &given)).transpose()?;
        let config = Config::with(algorithm, &problem, &given, &attachments)?;
        let Components { mut spec, mut learner, evaluator, keeps_best } =
            learners::build(&config, &problem, &attachments)?;
        spec.own_limit = spec.own_limit.or(spec.max_episode_steps);
        spec.max_episode_steps = config.settings.limit().or(spec.max_episode_steps);
        let (mut notes, infos) = match &problem {
            Problem::Model { mdp, source: Some(_), .. } => (mdp.notes.clone(), Vec::new()),
            Problem::Foreign(factory) => (factory.notes(), info_columns("", &config.settings)),
            _ => Default::default(),
        };
        if evaluator.is_some() && attachments.eval_env.is_none() && !problem.can_reopen() {
            notes.push(format!(
                "{} cannot be copied, so the run returns its last policy and scores only that; to \
                 choose the best, give a function that makes it, or eval_env",
                problem.name()
            ));
        }
        let mut names = COLUMNS.to_vec();
        names.extend(learner.report().1.iter().map(|figure| figure.0).chain(infos.clone()));
        names.extend(evaluator.iter().flat_map(|evaluator| evaluator.names()));
        names.extend(evaluator.as_ref().filter(|it| it.copies() > 0).map(|_| ranking::STEPS));
        Ok(Self {
            notes,
            infos,
            attachments,
            budget: Budget::default(),
            config,
            problem,
            fingerprint: OnceLock::new(),
            spec,
            learner,
            evaluator,
            keeps_best,
            folder: None,
            saved: None,
            metrics: Metrics::new(names),
            logged: 0,
            episodes: 0,
            seconds: 0.0,
            best: Best::default(),
            verdict: Vec::new(),
        })
    }

    /// Learns to the end, or until a hook stops it. However it ends, its folder is saved first.
    pub fn learn(&mut self, hooks: Hooks<'_>) -> Result<()> {
        self.folder.iter().for_each(|folder| folder.set_failure(None));
        let ending = self.learn_and_save(hooks);
        self.folder.iter().for_each(|folder| folder.set_failure(ending.as_ref().err()));
        ending
    }

    fn learn_and_save(&mut self, hooks: Hooks<'_>) -> Result<()> {
        let Hooks { progress, poll, mut agent, mut callback } = hooks;
        self.verdict.clear();
        let mut go_on = || Ok(());
        let poll: Poll<'_> = match poll {
            Some(poll) => poll,
            None => &mut go_on,
        };
        let callback = &mut |run: &Self, row: &[(&'static str, f64)]| {
            agent.iter_mut().for_each(|see| see(run.last()));
            callback.as_mut().map_or(Ok(true), |callback| callback(row))
        };
        let pause = &AtomicBool::new(false);
        let outcome = std::thread::scope(|scope| {
            let (_alive, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    pause.store(true, Ordering::Relaxed);
                }
            });
            let progress =
                progress.then(|| RunProgress::new(self.steps(), self.config.settings.steps));
            self.work(pause, progress, poll, callback)
        });
        // A signal to the whole process group ends the workers too, which is no fault of theirs.
        let outcome = match outcome {
            Err(Error::Foreign(error)) => poll().and(Err(Error::Foreign(error))),
            other => other,
        };
        let saved = self.save();
        // A failed save must not pass for a saved interruption, nor hide the environment's error.
        if let (Err(Error::Foreign(_) | Error::Input(_)), Err(error)) = (&outcome, &saved) {
            self.notes.push(error.to_string());
        } else {
            saved?;
        }
        outcome?;
        if self.verdict.is_empty() {
            self.score_finally(poll)?;
        }
        let means = self.learner.recent().means();
        let keys = self.config.settings.info_keys.iter().zip(&means[3..]);
        for (key, _) in keys.filter(|(_, mean)| mean.is_nan() && !means[0].is_nan()) {
            self.notes.push(format!("no recent episode had '{key}' in the info of its last step"));
        }
        Ok(())
    }

    fn work(
        &mut self,
        pause: &AtomicBool,
        mut progress: Option<RunProgress>,
        poll: Poll<'_>,
        callback: Callback<'_>,
    ) -> Result<()> {
        if self.best.is_stale {
            self.rescore_best(poll)?;
        }
        let settings = &self.config.settings;
        let (end, spacings) =
            (settings.steps, [settings.log_every, settings.eval_every, settings.checkpoint_every]);
        let (began, earlier) = (Instant::now(), self.seconds);
        let mut next_save = began + BETWEEN_SAVES;
        while self.logged < end {
            let next = spacings.map(|every| match every {
                0 => u64::MAX,
                _ => (self.logged / every + 1).saturating_mul(every),
            });
            let mut must_save = false;
            if self.learner.advance(next.into_iter().fold(end, u64::min), pause)? {
                let steps = self.steps();
                let [log, evaluate, save] = next.map(|due| steps >= due);
                must_save = save && steps < end;
                let figures =
                    if evaluate || steps >= end { self.evaluate(poll)? } else { Vec::new() };
                self.logged = steps;
                if log || evaluate || steps >= end {
                    self.seconds = earlier + began.elapsed().as_secs_f64();
                    let row = self.log(figures)?;
                    progress.iter_mut().for_each(|progress| progress.note(&row));
                    if !callback(self, &row)? {
                        break;
                    }
                }
            }
            if pause.swap(false, Ordering::Relaxed) {
                self.seconds = earlier + began.elapsed().as_secs_f64();
                progress.iter_mut().for_each(|progress| progress.show(self.learner.steps()));
                poll()?;
                must_save |= spacings[2] == 0 && Instant::now() > next_save;
            }
            if must_save {
                let started = Instant::now();
                self.save()?;
                next_save = Instant::now() + BETWEEN_SAVES.max(WORK_PER_SAVE * started.elapsed());
            }
        }
        Ok(())
    }

    fn log(&mut self, mut figures: Figures) -> Result<Figures> {
        let (tally, own) = self.learner.report();
        self.episodes += tally.episodes;
        let (count, sign) = (tally.episodes as f64, if self.spec.costs { -1.0 } else { 1.0 });
        let recent = self.learner.recent().means();
        let (reward, length) = match self.config.settings.stats_window_size {
            0 => (sign * tally.reward / count, tally.steps as f64 / count),
            _ => (sign * recent[0], recent[1]),
        };
        figures.extend(self.infos.iter().copied().zip(recent[2..].iter().copied()));
        let numbers = [self.steps() as f64, self.seconds, self.episodes as f64, reward, length];
        figures.extend(COLUMNS.into_iter().zip(numbers).chain(own));
        let row = self.metrics.push(&figures);
        if let Some(folder) = &self.folder {
            folder.append(folder::METRICS, self.metrics.last_line().as_bytes())?;
            if self.config.settings.tensorboard {
                folder.append(tensorboard::FILE, &tensorboard::record(&row, 0.0))?;
            }
        }
        Ok(row)
    }

    /// The policy to use: for the learners with networks the best by evaluation, else the last.
    pub fn agent(&self) -> Result<Agent> {
        let mut agent = if self.best.file.is_empty() {
            self.last()
        } else {
            Agent::from_bytes(&self.best.file)?
        };
        agent.seed(self.config.settings.seed);
        Ok(agent)
    }

    /// The policy as it stands.
    pub fn last(&self) -> Agent {
        Agent::new(self.config.algorithm.name(), self.spec.clone(), self.learner.policy())
    }

    /// The step at which [`agent`](Self::agent) was taken.
    pub fn agent_steps(&self) -> u64 {
        if self.best.file.is_empty() { self.steps() } else { self.best.steps }
    }

    /// How [`agent`](Self::agent) did afterwards, on fresh episodes. Empty if evaluations are off.
    pub fn verdict(&self) -> &[(&'static str, f64)] {
        &self.verdict
    }

    /// The steps taken.
    pub fn steps(&self) -> u64 {
        self.learner.steps()
    }

    /// The time spent learning and evaluating, over all sessions.
    pub fn seconds(&self) -> f64 {
        self.seconds
    }

    /// Whether its folder holds all the steps taken.
    #[doc(hidden)]
    pub fn is_saved(&self) -> bool {
        self.saved == Some(self.steps())
    }

    /// The complete settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The policy that it started from, and its held-out environment.
    #[doc(hidden)]
    pub fn attachments(&self) -> &Attachments {
        &self.attachments
    }

    /// What it learns on.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The log.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }
}

type Callback<'a> = &'a mut dyn FnMut(&Run, &[(&'static str, f64)]) -> Result<bool>;
