//! What a finished run of a study leaves in `result.toml`.

use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::train::Run;
use crate::train::folder::{self, RESULT};
use crate::{Error, Result};

const VERSION: u32 = 1;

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
    /// Of the evaluation, since a file that is cut short may still be valid TOML.
    checksum: Option<u32>,
    /// How its policy did afterwards, by name.
    pub evaluation: Table,
}

/// Why a folder gives no [`Outcome`].
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NoOutcome {
    /// The run has not finished.
    #[error("it has no {RESULT}")]
    Missing,
    /// The run's checkpoint can give it again.
    #[error("its {RESULT} is damaged; the next sweep writes it again")]
    Damaged,
    /// It must be left as it is.
    #[error("its {RESULT} is from a newer valiter")]
    Newer,
}

impl Outcome {
    /// The outcome of the run in `folder`.
    pub fn read(folder: &Path) -> std::result::Result<Self, NoOutcome> {
        let text = std::fs::read_to_string(folder.join(RESULT));
        let text = text.map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => NoOutcome::Missing,
            _ => NoOutcome::Damaged,
        })?;
        let table: Table = text.parse().map_err(|_| NoOutcome::Damaged)?;
        if table.get("version").and_then(Value::as_integer) > Some(VERSION.into()) {
            return Err(NoOutcome::Newer);
        }
        let is_whole = |outcome: &Self| match outcome.checksum {
            Some(stated) => stated == checksum(&outcome.evaluation),
            None => text.ends_with('\n') && outcome.evaluation.values().all(Value::is_float),
        };
        table.try_into().ok().filter(is_whole).ok_or(NoOutcome::Damaged)
    }

    /// Records in `folder` how `run` ended.
    pub(super) fn write(run: &Run, variant: &str, folder: &Path) -> Result<()> {
        let figures = run.verdict().iter().map(|&(name, number)| (name.into(), number.into()));
        let evaluation = figures.collect();
        let outcome = Self {
            version: VERSION,
            steps: run.config().settings.steps,
            seconds: run.seconds(),
            variant: variant.into(),
            checksum: Some(checksum(&evaluation)),
            evaluation,
        };
        let text = toml::to_string(&outcome).map_err(|error| Error::Failed(error.to_string()))?;
        folder::write(&folder.join(RESULT), text.as_bytes())
    }
}

fn checksum(evaluation: &Table) -> u32 {
    let figure = |(name, value): (&String, &Value)| format!("{name}={:?}", value.as_float());
    let mut figures: Vec<_> = evaluation.iter().map(figure).collect();
    figures.sort();
    crc32fast::hash(figures.join(" ").as_bytes())
}
