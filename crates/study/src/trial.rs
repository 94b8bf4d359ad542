//! One run of a study.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Table;

use super::{Experiment, Outcome, plan};
use crate::Result;
use crate::train::folder::{CONFIG, INIT};
use crate::train::{Attachments, Hooks, Host, Poll, Problem, Run};

/// One seed of one experiment.
#[derive(Clone)]
pub struct Trial<'a> {
    pub(super) experiment: &'a Experiment,
    /// Its seed.
    pub seed: i64,
    /// Its run's folder.
    pub folder: PathBuf,
}

impl<'a> Trial<'a> {
    pub(super) fn new(experiment: &'a Experiment, seed: i64, parent: &Path) -> Self {
        Self { experiment, seed, folder: plan::run_folder(parent, seed) }
    }

    /// Its algorithm.
    pub fn algorithm(&self) -> &str {
        self.experiment.algorithm
    }

    /// Its environment's name.
    pub fn environment(&self) -> &str {
        &self.experiment.task.title
    }

    /// What tells its environment from others of the same name.
    pub fn variant(&self) -> &str {
        &self.experiment.task.variant
    }

    /// The settings that it took from a grid.
    pub fn varied(&self) -> &Table {
        &self.experiment.varied
    }

    /// All that is needed to run it but its environment, where `threads` are its share of the cores.
    pub(super) fn job(&self, threads: usize) -> Job {
        let mut settings = self.experiment.settings.clone();
        settings.insert("seed".into(), self.seed.into());
        settings.entry("threads").or_insert((threads as i64).into());
        Job {
            algorithm: self.experiment.algorithm.into(),
            variant: self.variant().into(),
            folder: self.folder.clone(),
            settings,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub variant: String,
    pub algorithm: String,
    pub folder: PathBuf,
    pub settings: Table,
}

impl Job {
    /// Starts or resumes the run, and records its outcome.
    pub fn finish(
        &self,
        problem: &Problem,
        attachments: Attachments,
        host: &Host,
        poll: Poll<'_>,
    ) -> Result<()> {
        let mut run = self.open(problem, attachments, host)?;
        run.learn(Hooks { poll: Some(poll), ..Hooks::default() })?;
        Outcome::write(&run, &self.variant, &self.folder)
    }

    /// The run, in its folder.
    pub fn open(&self, problem: &Problem, attachments: Attachments, host: &Host) -> Result<Run> {
        let Self { algorithm, folder, settings, .. } = self;
        if folder.join(CONFIG).exists() {
            let mut changes = settings.clone();
            changes.retain(|name, _| Run::RESOURCE_SETTINGS.contains(&name) || name == "eval_env");
            changes.entry("eval_env").or_insert("".into());
            return Run::resume_with(
                folder,
                [Some(problem.clone()), attachments.eval_env],
                &changes,
                host,
            );
        }
        let mut run = Run::with(algorithm, problem.clone(), settings, attachments, host)?;
        // A kill may have come between the copy of `init` and the config.
        let _ = std::fs::remove_file(folder.join(INIT));
        run.keep_in(folder, false).map(|()| run)
    }
}
