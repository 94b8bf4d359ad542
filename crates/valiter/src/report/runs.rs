//! Finding and reading run folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::Table;

use crate::study::Outcome;
use crate::train::Run;
use crate::train::folder::{CONFIG, METRICS};
use crate::{Error, Result};

/// How far below a given folder runs are looked for.
const DEPTH: usize = 4;

/// What a run's folder tells.
pub struct Logged {
    pub folder: PathBuf,
    /// Its config without the seed, and without what changes no result.
    pub settings: Table,
    columns: BTreeMap<String, Vec<f64>>,
    outcome: Option<Outcome>,
}

fn refuse(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Input(format!("cannot read {}: {cause}", path.display()))
}

/// The run folders at or below `paths`, each once.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    fn search(path: &Path, depth: usize, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
        if path.join(CONFIG).is_file() && path.join(METRICS).is_file() {
            found.push(path.canonicalize()?);
        } else if depth > 0 {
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
        search(path, DEPTH, &mut found).map_err(|error| refuse(path, error))?;
        if found.len() == before {
            return Err(Error::Input(format!("{} holds no run", path.display())));
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}

impl Logged {
    pub fn read(folder: &Path) -> Result<Self> {
        let text = |path: &Path| std::fs::read_to_string(path).map_err(|error| refuse(path, error));
        let (config, metrics) = (folder.join(CONFIG), folder.join(METRICS));
        let mut settings: Table = text(&config)?.parse().map_err(|error| refuse(&config, error))?;
        settings.retain(|name, _| name != "seed" && !Run::PRACTICAL.contains(&name));

        // A run that is going on, or was killed, may have written part of a last line.
        let log = text(&metrics)?;
        let mut reader = csv::Reader::from_reader(&log.as_bytes()[..log.rfind('\n').unwrap_or(0)]);
        let names = reader.headers().map_err(|error| refuse(&metrics, error))?.clone();
        let mut columns = vec![Vec::new(); names.len()];
        for row in reader.deserialize::<Vec<Option<f64>>>() {
            let cells = columns.iter_mut().zip(row.map_err(|error| refuse(&metrics, error))?);
            cells.for_each(|(column, cell)| column.push(cell.unwrap_or(f64::NAN)));
        }
        let columns = names.iter().map(String::from).zip(columns).collect();
        let mut logged = Self { folder: folder.into(), settings, columns, outcome: None };
        // An outcome from before the run was extended is out of date.
        logged.outcome = Outcome::read(folder)?.filter(|it| it.steps as f64 == logged.planned());
        Ok(logged)
    }

    /// What tells its environment from others of the same name, if a sweep recorded that.
    pub fn variant(&self) -> Option<&str> {
        self.outcome.as_ref().map(|outcome| outcome.variant.as_str()).filter(|it| !it.is_empty())
    }

    fn planned(&self) -> f64 {
        self.settings.get("steps").and_then(toml::Value::as_integer).unwrap_or(0) as f64
    }

    pub fn is_finished(&self) -> bool {
        self.last("steps").is_some_and(|steps| steps >= self.planned())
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
