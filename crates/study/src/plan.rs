//! What a sweep means to run in an experiment's folder, so that a report can tell what is missing.
//!
//! Each list of seeds has a file of its own, so sweeps that share a folder never undo each other's.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::train::folder;
use crate::{Error, Result};

const PREFIX: &str = "plan-";

#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    /// What a report calls the environment.
    pub title: String,
    /// What tells it from other environments of its name.
    pub variant: String,
    pub seeds: Vec<i64>,
    /// The `config.toml` of any of its runs, but for the seed.
    pub config: String,
}

impl Plan {
    /// All the plans in the folder `experiment`, as one. A damaged one is passed over.
    pub fn read(experiment: &Path) -> Option<Self> {
        let entries = experiment.read_dir().ok()?.flatten();
        let plans = entries.filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX));
        let mut paths: Vec<_> = plans.map(|entry| entry.path()).collect();
        paths.sort();
        let read = |path| toml::from_slice::<Self>(&std::fs::read(path).ok()?).ok();
        paths.into_iter().filter_map(read).reduce(|mut all, one| {
            all.seeds.extend(one.seeds);
            all
        })
    }

    /// Adds it to the folder `experiment`, unless it is there.
    pub fn write(&self, experiment: &Path) -> Result<()> {
        let text = toml::to_string(self).map_err(|error| Error::Failed(error.to_string()))?;
        let seeds = crc32fast::hash(format!("{:?}", self.seeds).as_bytes());
        let path = experiment.join(format!("{PREFIX}{seeds:08x}.toml"));
        if std::fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
            return Ok(());
        }
        std::fs::create_dir_all(experiment).map_err(|error| {
            Error::Input(format!("cannot make the folder {}: {error}", experiment.display()))
        })?;
        folder::write(&path, text.as_bytes())
    }
}

/// The folder for one seed of `experiment`.
pub(crate) fn run_folder(experiment: &Path, seed: i64) -> PathBuf {
    experiment.join(format!("seed-{seed}"))
}

/// The experiment's folder and the seed, if `run` is named as a sweep names its runs.
pub(crate) fn place_in_sweep(run: &Path) -> Option<(&Path, i64)> {
    let seed = run.file_name()?.to_str()?.strip_prefix("seed-")?.parse().ok()?;
    let experiment = run.parent()?;
    let (_, checksum) = experiment.file_name()?.to_str()?.rsplit_once('-')?;
    (checksum.len() == 8 && u32::from_str_radix(checksum, 16).is_ok()).then_some((experiment, seed))
}
