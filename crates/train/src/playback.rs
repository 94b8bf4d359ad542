//! Letting a stored policy play, as `valiter play` does.

use std::path::Path;

use toml::Table;
use valiter_env::Environment;

use super::playing::Player;
use super::{Agent, ConfigFile, Host, Play, Poll, Problem, Score, Settings, folder};
use crate::animation::{Gif, Recorder};
use crate::source::ModelOptions;
use crate::{Error, Result};

impl Problem {
    /// The environment of the run in `folder`, or the one `named` in its place. It gets the run's
    /// keyword arguments unless there are other `kwargs`.
    #[doc(hidden)]
    pub fn of_run(
        folder: &Path,
        named: Option<String>,
        kwargs: Option<Table>,
        host: &Host,
    ) -> Result<Self> {
        let mut file = ConfigFile::read(&folder.join(folder::CONFIG))?;
        file.settings.extend(kwargs.map(|kwargs| ("env_kwargs".into(), kwargs.into())));
        if named.is_none() {
            return file.stored_problem(host);
        }
        file.environment = named;
        file.problem(host)
    }
}

impl Agent {
    /// The environment `named`, or else the one that it learned on. `origin` is where it was loaded.
    /// The one that it learned on keeps its keyword arguments, unless there are other `kwargs`.
    pub fn problem(
        &self,
        origin: Option<&Path>,
        named: Option<String>,
        kwargs: Option<Table>,
        host: &Host,
    ) -> Result<Problem> {
        let (own, options) = (&self.spec().name, ModelOptions::default());
        let ask = |more: &str| {
            Error::Input(format!(
                "name the environment with --env (in Python, env=); it learned on {own}{more}"
            ))
        };
        match (origin.filter(|path| path.is_dir()), named) {
            (Some(folder), named) => {
                // A name that a folder may not open by itself is only being vouched for.
                let stored = ConfigFile::read(&folder.join(folder::CONFIG))?.environment;
                let is_own = named.as_deref().is_none_or(|name| {
                    stored.as_deref() == Some(name)
                        && ConfigFile::may_import(name, &self.spec().kwargs)
                });
                Problem::of_run(folder, named, kwargs.or((!is_own).then(Table::new)), host)
            }
            (None, Some(name)) => {
                Problem::named_with(&name, &options, &kwargs.unwrap_or_default(), host)
            }
            (None, None) if self.spec().altered => {
                Err(ask(", as an object in a program, which that name does not make again"))
            }
            (None, None) if ConfigFile::may_import(own, &self.spec().kwargs) => Err(ask("")),
            (None, None) => {
                let stored = || self.spec().kwargs.parse().map_err(|_| ask(""));
                let kwargs = kwargs.map_or_else(stored, Ok)?;
                Problem::named_with(own, &options, &kwargs, host).map_err(|error| match error {
                    Error::Input(cause) => ask(&format!("\n{cause}")),
                    other => other,
                })
            }
        }
    }

    /// Plays in a new copy of `problem`, and records the first moments if there is a `gif` to make.
    pub fn play(
        &mut self,
        problem: &Problem,
        how: Play,
        gif: Option<&Gif>,
        poll: Poll<'_>,
    ) -> Result<Score> {
        let problem = &problem.clone().for_agent(self)?;
        let settings = Settings {
            use_action_mask: self.spec().masked,
            drop_keys: self.spec().dropped_keys.clone(),
            ..Settings::default()
        };
        let how = Play { limit: how.limit.or(self.limit_in(problem, &settings)?), ..how };
        let settings = Settings { max_episode_steps: how.limit.unwrap_or(0), ..settings };
        let Some(gif) = gif else {
            let mut environments = problem.open_to_play(&settings)?;
            return Player::new(self, environments.spec(), how, poll)?.play(&mut environments);
        };
        let mut recorder = Recorder::open(problem, &settings, gif)?;
        let score = Player::new(self, recorder.spec(), how, poll)?.play_single(&mut recorder)?;
        recorder.save().map(|()| score)
    }

    /// The time limit that it learned under, unless `problem` comes with another limit than the
    /// environment that it learned on did.
    fn limit_in(&self, problem: &Problem, settings: &Settings) -> Result<Option<u64>> {
        let (spec, own) = (self.spec(), problem.own_limit(settings)?);
        let is_namesake = problem.source().is_some() && problem.name() == spec.name;
        Ok(spec.max_episode_steps.filter(|_| own.is_none() || own == spec.own_limit || is_namesake))
    }
}
