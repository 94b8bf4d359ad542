//! One run of a study.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Table;

use super::Arm;
use crate::train::folder::{self, CONFIG, RESULT};
use crate::train::{Hooks, Host, Poll, Problem, Run};
use crate::{Error, Result};

/// One seed of one arm.
#[derive(Clone)]
pub struct Trial<'a> {
    pub(super) arm: &'a Arm,
    /// Its seed.
    pub seed: i64,
    /// Its run's folder.
    pub folder: PathBuf,
}

/// What a finished run of a study leaves in `result.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    version: u32,
    /// The steps that the run was asked to take.
    pub steps: u64,
    /// The time that they took.
    pub seconds: f64,
    /// What tells its environment from others of the same name.
    #[serde(default)]
    pub variant: String,
    /// How its policy did afterwards, by name.
    pub evaluation: Table,
}

impl Outcome {
    const VERSION: u32 = 1;

    /// The outcome of the run in `folder`, if it has finished.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(RESULT);
        let refuse = |cause: &dyn ToString| {
            Error::Input(format!("cannot read {}: {}", path.display(), cause.to_string()))
        };
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            text => text.map_err(|error| refuse(&error))?,
        };
        match toml::from_str::<Self>(&text).map_err(|error| refuse(&error))? {
            outcome @ Self { version: ..=Self::VERSION, .. } => Ok(Some(outcome)),
            _ => Err(refuse(&"it is from a newer valiter")),
        }
    }
}

impl<'a> Trial<'a> {
    pub(super) fn new(arm: &'a Arm, seed: i64, out: &Path) -> Self {
        Self { arm, seed, folder: out.join(&arm.folder).join(format!("seed-{seed}")) }
    }

    /// Its algorithm.
    pub fn algorithm(&self) -> &str {
        self.arm.algorithm
    }

    /// Its environment's name.
    pub fn environment(&self) -> &str {
        self.arm.problem.name()
    }

    /// What tells its environment from others of the same name.
    pub fn variant(&self) -> &str {
        &self.arm.variant
    }

    /// The settings that it took from a grid.
    pub fn varied(&self) -> &Table {
        &self.arm.varied
    }

    /// All that is needed to run it but its environment, where `threads` are its share of the cores.
    pub(super) fn job(&self, threads: usize) -> Job {
        let mut settings = self.arm.settings.clone();
        settings.insert("seed".into(), self.seed.into());
        settings.entry("threads").or_insert((threads as i64).into());
        Job {
            algorithm: self.arm.algorithm.into(),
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
    pub fn finish(&self, problem: &Problem, poll: Poll<'_>) -> Result<()> {
        let Self { variant, algorithm, folder, settings } = self;
        let mut run = if folder.join(CONFIG).exists() {
            let mut changes = settings.clone();
            changes.retain(|name, _| Run::PRACTICAL.contains(&name));
            Run::resume(folder, Some(problem.clone()), &changes, &Host::default())?
        } else {
            let mut run = Run::new(algorithm, problem.clone(), settings)?;
            run.keep_in(folder, false)?;
            run
        };
        run.learn(Hooks { poll: Some(poll), ..Hooks::default() })?;
        let figures = run.verdict().iter().map(|&(name, number)| (name.into(), number.into()));
        let (steps, seconds) = (run.config().settings.steps, run.seconds());
        let (variant, evaluation) = (variant.clone(), figures.collect());
        let outcome = Outcome { version: Outcome::VERSION, steps, seconds, variant, evaluation };
        let text = toml::to_string(&outcome).map_err(|error| Error::Failed(error.to_string()))?;
        folder::write(&folder.join(RESULT), text.as_bytes())
    }
}
