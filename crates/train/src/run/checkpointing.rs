//! Keeping a run in a folder, and taking it up again.

use std::path::Path;

use toml::Table;
use valiter_env::Archive;

use super::Run;
use crate::folder::{CHECKPOINT, CONFIG, Folder, INIT, LAST, METRICS, POLICY};
use crate::{
    Agent, Attachments, ConfigFile, Host, Problem, checkpoint, kwargs_in, migrate, tensorboard,
};
use crate::{Error, Result};

impl Run {
    /// The settings that a resumed run may change.
    #[doc(hidden)]
    pub const CHANGEABLE_ON_RESUME: [&str; 7] = [
        "steps",
        "threads",
        "processes",
        "checkpoint_every",
        "log_every",
        "tensorboard",
        "eval_env",
    ];

    /// The settings that change no result.
    #[doc(hidden)]
    pub const RESOURCE_SETTINGS: [&str; 4] =
        ["threads", "processes", "checkpoint_every", "tensorboard"];

    /// Keeps the run in the folder `path`. An earlier run there is refused, unless `overwrite`.
    pub fn keep_in(&mut self, path: &Path, overwrite: bool) -> Result<()> {
        self.settle(Folder::create(path, overwrite)?)
    }

    /// The run in the folder `path`, as of its last checkpoint. `problem` stands in for the
    /// environment that the folder names, and `changes` may raise `steps`.
    pub fn resume(
        path: &Path,
        problem: Option<Problem>,
        changes: &Table,
        host: &Host,
    ) -> Result<Self> {
        Self::resume_with(path, [problem, None], changes, host)
    }

    /// The settings of the run in the folder `path`.
    pub fn settings_in(path: &Path) -> Result<Table> {
        Folder::check(path)?;
        ConfigFile::read(&path.join(CONFIG)).map(|file| file.settings)
    }

    /// As [`resume`](Self::resume), with what stands in for the environment and for `eval_env`.
    pub fn resume_with(
        path: &Path,
        [problem, eval_env]: [Option<Problem>; 2],
        changes: &Table,
        host: &Host,
    ) -> Result<Self> {
        if let Some(name) =
            changes.keys().find(|name| !Self::CHANGEABLE_ON_RESUME.contains(&name.as_str()))
        {
            let free = Self::CHANGEABLE_ON_RESUME.join(", ");
            return Err(Error::Input(format!("a resumed run cannot change {name}, only {free}")));
        }
        let folder = Folder::open(path)?;
        let mut file = ConfigFile::read(&path.join(CONFIG))?;
        let problem = problem.map_or_else(|| file.stored_problem(host), Ok)?;
        let stored =
            file.settings.get("eval_env").and_then(toml::Value::as_str).unwrap_or_default();
        let kwargs = kwargs_in(&file.settings, "eval_env_kwargs")?.to_string();
        let is_vouched = eval_env.is_some() || changes.contains_key("eval_env");
        if !is_vouched && !stored.starts_with('<') && ConfigFile::may_import(stored, &kwargs) {
            return Err(Error::Input(format!(
                "this run's eval_env imports a module, or may by its arguments; if you trust it, \
                 name it with --eval-env {stored} (in Python, eval_env=)"
            )));
        }
        file.settings.extend(changes.clone());
        let attachments =
            Attachments { init: std::fs::read(path.join(INIT)).ok().map(Into::into), eval_env };
        let algorithm = file.algorithm.as_deref().unwrap_or_default();
        let mut run = Self::with(algorithm, problem, &file.settings, attachments, host)?;
        if path.join(CHECKPOINT).exists() {
            checkpoint::read(&path.join(CHECKPOINT), |archive| run.persist(archive))?;
            run.adopt_best()?;
        } else if path.join(POLICY).exists() {
            return Err(Error::Input(format!(
                "cannot resume {}: it has no {CHECKPOINT}",
                path.display()
            )));
        } else {
            run.notes
                .push("the run had no checkpoint yet, so it starts from its first step".into());
        }
        if changes.contains_key("steps")
            && run.config.settings.steps + (run.config.settings.n_envs as u64) < run.steps()
        {
            return Err(Error::Input(format!(
                "steps is the run's total, and it has taken {} already",
                run.steps()
            )));
        }
        run.settle(folder)?;
        Ok(run)
    }

    /// Gives a checkpoint's best policy the present environment's name, bounds and time limit.
    fn adopt_best(&mut self) -> Result<()> {
        if !self.best.file.is_empty() {
            let (stored, spec) = (self.agent()?.policy().store(), self.spec.clone());
            let policy = valiter_learn::restore(&stored, &spec.observations, &spec.actions)?;
            self.best.file = Agent::new(self.config.algorithm.name(), spec, policy).to_bytes()?;
            // A checkpoint is refused for any other built-in environment or model.
            self.best.is_stale =
                matches!(self.problem, Problem::Foreign(_)) || self.attachments.eval_env.is_some();
        }
        Ok(())
    }

    fn settle(&mut self, folder: Folder) -> Result<()> {
        if self.config.settings.tensorboard {
            folder.write(tensorboard::FILE, &self.metrics.to_events(self.seconds))?;
        }
        self.attachments.init.iter().try_for_each(|init| folder.write(INIT, init))?;
        folder.write(CONFIG, self.config.to_text(&self.problem).as_bytes())?;
        folder.write(METRICS, self.metrics.to_csv().as_bytes())?;
        self.folder = Some(folder);
        Ok(())
    }

    /// Writes the checkpoint, and then the policies, which can be had again from it.
    pub(super) fn save(&mut self) -> Result<()> {
        let Some(path) = self.folder.as_ref().map(|folder| folder.path.clone()) else {
            return Ok(());
        };
        checkpoint::write(&path.join(CHECKPOINT), |archive| self.persist(archive))?;
        self.agent()?.save(path.join(POLICY))?;
        if self.keeps_best {
            self.last().save(path.join(LAST))?;
        }
        self.saved = Some(self.steps());
        Ok(())
    }

    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        let ours = self.identity();
        let mut text = ours.to_string().into_bytes();
        archive.section("settings", |archive| archive.vector(&mut text));
        // Settings that came with a later release may be missing from `theirs`, which is fine.
        let mut theirs: Table = toml::from_slice(&text).unwrap_or_default();
        migrate(self.config.algorithm.name(), &mut theirs);
        theirs.retain(|name, _| !Self::CHANGEABLE_ON_RESUME.contains(&name) && name != "init");
        let differs = |(name, value): &(&String, &toml::Value)| {
            ours.get(*name).map(ToString::to_string) != Some(value.to_string())
        };
        if let Some((name, value)) = theirs.iter().find(differs).filter(|_| archive.is_restoring())
        {
            let now = ours.get(name).map_or("missing".into(), ToString::to_string);
            return Err(Error::Input(format!(
                "cannot resume: {name} was {value} at the checkpoint, and is {now} now"
            )));
        }
        for count in [&mut self.logged, &mut self.episodes, &mut self.best.steps] {
            archive.value(count);
        }
        archive.value(&mut self.seconds);
        archive.value(&mut self.best.score);
        archive.vector(&mut self.best.file);
        archive.section("metrics", |archive| self.metrics.persist(archive));
        let has_evaluations = archive.optional("evaluations", |archive| {
            archive.value(&mut self.best.episodes);
            archive.value(&mut self.best.threshold);
            self.budget.persist(archive);
            self.learner.recent().persist(archive);
        });
        if !has_evaluations {
            self.best.episodes = self.config.settings.eval_episodes;
            self.best.threshold = self.best.score;
        }
        if !archive.section("learner", |archive| self.learner.persist(archive))? {
            let name = &self.spec.name;
            self.notes.push(format!(
                "{name} cannot be saved mid-episode, so the episodes in flight start again"
            ));
        }
        Ok(())
    }

    /// What must be the same for a checkpoint to fit.
    fn identity(&self) -> Table {
        let mut identity = self.config.table.clone();
        // The policy that it started from may have moved.
        identity.retain(|name, _| !Self::CHANGEABLE_ON_RESUME.contains(&name) && name != "init");
        let mut add = |name: &str, text: String| identity.insert(name.into(), text.into());
        add("algorithm", self.config.algorithm.name().into());
        add("the observation space", self.spec.observations.to_string());
        add("the action space", self.spec.actions.to_string());
        add("the environment", self.fingerprint.get_or_init(|| self.problem.identity()).clone());
        identity
    }
}
