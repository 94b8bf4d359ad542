//! Finding and reading run folders. A damaged one is a failed run, and stops no report.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::plan::{self, Plan};
use crate::train::folder::{CONFIG, FAILURE, METRICS};
use crate::train::{Config, Run, add_later, migrate};
use crate::{Error, Result};
use crate::{NoOutcome, Outcome};

/// How far below a given folder runs are looked for.
const DEPTH: usize = 4;

/// How a run stands, from the most telling to the least.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunStatus {
    Finished,
    Failed(String),
    /// Under way, stopped or killed.
    Unfinished,
    NotStarted,
}

/// What a run's folder tells.
pub struct Logged {
    pub folder: PathBuf,
    pub status: RunStatus,
    pub seed: Option<i64>,
    /// See [`telling`]. Empty if it has no config.
    pub settings: Table,
    columns: BTreeMap<String, Vec<f64>>,
    pub outcome: Option<Outcome>,
}

/// The folders of the runs at or below `paths`, each once, with those that are only planned.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    fn search(path: &Path, depth: usize, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
        let has = |name| path.join(name).is_file();
        if has(CONFIG) && has(METRICS) || has(FAILURE) && plan::place_in_sweep(path).is_some() {
            found.push(path.canonicalize()?);
        } else if depth > 0 {
            if let Some(Plan { seeds, .. }) = Plan::read(path) {
                let experiment = path.canonicalize()?;
                found.extend(seeds.into_iter().map(|seed| plan::run_folder(&experiment, seed)));
            }
            for entry in path.read_dir()? {
                let inner = entry?.path();
                if inner.is_dir() {
                    search(&inner, depth - 1, found)?;
                }
            }
        }
        Ok(())
    }
    let mut found = Vec::new();
    for path in paths {
        let before = found.len();
        search(path, DEPTH, &mut found)
            .map_err(|error| Error::Input(format!("cannot read {}: {error}", path.display())))?;
        if found.len() == before {
            return Err(Error::Input(format!("{} holds no run", path.display())));
        }
    }
    Ok(found)
}

/// A config in today's terms, without the seed and without what changes no result.
pub fn distinguishing(mut config: Table) -> Table {
    let algorithm = config.get("algorithm").and_then(Value::as_str).unwrap_or_default().to_owned();
    migrate(&algorithm, &mut config);
    Config::find(&algorithm).into_iter().for_each(|algorithm| add_later(algorithm, &mut config));
    config.retain(|name, _| name != "seed" && !Run::RESOURCE_SETTINGS.contains(&name));
    config
}

impl Logged {
    pub fn read(folder: PathBuf) -> Self {
        let mut run = Self {
            seed: plan::place_in_sweep(&folder).map(|(_, seed)| seed),
            folder,
            status: RunStatus::NotStarted,
            settings: Table::new(),
            columns: BTreeMap::new(),
            outcome: None,
        };
        let status = run.load().unwrap_or_else(RunStatus::Failed);
        run.status = match run.text(FAILURE) {
            Ok(Some(cause)) if run.outcome.is_none() => RunStatus::Failed(cause.trim_end().into()),
            _ => status,
        };
        run
    }

    fn text(&self, name: &str) -> std::result::Result<Option<String>, String> {
        match std::fs::read_to_string(self.folder.join(name)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some).map_err(|error| format!("cannot read its {name}: {error}")),
        }
    }

    /// Takes in the files, as far as they are whole.
    fn load(&mut self) -> std::result::Result<RunStatus, String> {
        let Some(config) = self.text(CONFIG)? else { return Ok(RunStatus::NotStarted) };
        let config = config.parse::<Table>().ok().filter(|it| it.contains_key("steps"));
        let config = config.ok_or_else(|| format!("its {CONFIG} is damaged"))?;
        self.seed = config.get("seed").and_then(Value::as_integer);
        self.settings = distinguishing(config);
        let log = self.text(METRICS)?.unwrap_or_default();
        self.columns =
            columns(&log).map_err(|error| format!("its {METRICS} is damaged: {error}"))?;

        let planned = self.settings["steps"].as_integer().unwrap_or(0) as f64;
        let has_all_steps = self.last("steps").is_some_and(|steps| steps >= planned);
        let is_finished = match Outcome::read(&self.folder) {
            Ok(outcome) if outcome.steps as f64 == planned => {
                self.outcome = Some(outcome);
                true
            }
            // The run has been extended since.
            Ok(_) => has_all_steps,
            // A sweep's run still has its last evaluation to do.
            Err(NoOutcome::Missing) => has_all_steps && self.experiment().is_none(),
            Err(fault) => return Err(fault.to_string()),
        };
        Ok(if is_finished { RunStatus::Finished } else { RunStatus::Unfinished })
    }

    /// The folder that holds its experiment, if it is a sweep's.
    pub fn experiment(&self) -> Option<&Path> {
        plan::place_in_sweep(&self.folder).map(|(experiment, _)| experiment)
    }

    /// The rows that have a figure for `metric`, as pairs with `axis`.
    pub fn curve(&self, axis: &str, metric: &str) -> Vec<(f64, f64)> {
        let column = |name| self.columns.get(name).into_iter().flatten().copied();
        column(axis).zip(column(metric)).filter(|(x, y)| x.is_finite() && !y.is_nan()).collect()
    }

    /// The final figure for `metric`: that of the returned policy, if a sweep recorded it.
    pub fn last(&self, metric: &str) -> Option<f64> {
        let recorded = self.outcome.as_ref().and_then(|it| it.evaluation.get(metric)?.as_float());
        let logged = || self.columns.get(metric)?.iter().copied().rfind(|it| !it.is_nan());
        recorded.or_else(logged).filter(|number| !number.is_nan())
    }
}

fn columns(log: &str) -> csv::Result<BTreeMap<String, Vec<f64>>> {
    // A run that is going on, or was killed, may have written part of a last line.
    let mut reader = csv::Reader::from_reader(&log.as_bytes()[..log.rfind('\n').unwrap_or(0)]);
    let names = reader.headers()?.clone();
    let mut columns = vec![Vec::new(); names.len()];
    for row in reader.deserialize::<Vec<Option<f64>>>() {
        let cells = columns.iter_mut().zip(row?);
        cells.for_each(|(column, cell)| column.push(cell.unwrap_or(f64::NAN)));
    }
    Ok(names.iter().map(String::from).zip(columns).collect())
}
