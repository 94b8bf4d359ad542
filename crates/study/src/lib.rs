//! Sweeps: environments × algorithms × settings × seeds, each run in a folder of its own.

#![forbid(unsafe_code)]

mod cluster;
mod experiment;
mod outcome;
mod plan;
mod pool;
mod process;
pub mod report;
mod trial;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use toml::{Table, Value};
use valiter_mdp::did_you_mean;

#[doc(hidden)]
pub use cluster::{Cluster, Connect, Files, JobStatus, PackedEnvironment, Worker, finish_job};
use experiment::{Experiment, Task};
pub use outcome::{NoOutcome, Outcome};
pub use pool::Sweeping;
#[doc(hidden)]
pub use process::serve;
pub use trial::Trial;

use crate::source::ModelOptions;
use crate::train::{Config, Host, Problem, Settings, kwargs_in};
use valiter_core::{Error, Result, results, rules, source};
use valiter_train as train;

/// The most runs in a study.
const MOST_RUNS: usize = 1_000_000;

/// A study whose settings have all been checked.
pub struct Study {
    tasks: Vec<Task>,
    experiments: Vec<Experiment>,
    seeds: Vec<i64>,
}

/// Makes one of a study's environments from keyword arguments.
#[doc(hidden)]
pub type Maker<'a> = Box<dyn Fn(&Table) -> Result<Problem> + Send + 'a>;

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::Input(message))
}

impl Study {
    /// The study in the TOML file at `path`.
    pub fn read(path: &Path, host: &Host) -> Result<Self> {
        let placed = |cause: &dyn ToString| format!("{}: {}", path.display(), cause.to_string());
        let text = std::fs::read_to_string(path).map_err(|error| Error::Input(placed(&error)))?;
        let table = text.parse::<Table>().map_err(|error| Error::Input(placed(&error)))?;
        Self::new(table, Vec::new(), host).map_err(|error| match error {
            Error::Input(cause) => Error::Input(placed(&cause)),
            other => other,
        })
    }

    /// The study that `table` describes, on `problems` as well as on the environments that it names.
    pub fn new(table: Table, problems: Vec<Problem>, host: &Host) -> Result<Self> {
        let maker = |problem: Problem| -> (Maker, _) {
            let make = move |kwargs: &Table| match kwargs.is_empty() {
                true => Ok(problem.clone()),
                false => problem.with_kwargs(kwargs),
            };
            (Box::new(make), None)
        };
        Self::with_objects(table, problems.into_iter().map(maker).collect(), None, host)
    }

    /// As [`new`](Self::new), with what reports should call each problem if not by its name, and
    /// with what stands in for the setting `eval_env`.
    #[doc(hidden)]
    pub fn with_objects<'a>(
        mut table: Table,
        mut problems: Vec<(Maker<'a>, Option<String>)>,
        eval_env: Option<Maker<'a>>,
        host: &'a Host,
    ) -> Result<Self> {
        let options = table.remove("model").map_or(Ok(ModelOptions::default()), Value::try_into);
        let options = options.map_err(|error| Error::Input(format!("model: {error}")))?;
        for name in words(&mut table, "environment")? {
            let options = options.clone();
            let make = move |kwargs: &Table| Problem::named_with(&name, &options, kwargs, host);
            problems.push((Box::new(make), None));
        }
        let algorithms =
            words(&mut table, "algorithm")?.into_iter().map(|name| Config::find(&name));
        let algorithms = algorithms.collect::<Result<Vec<_>>>()?;
        if algorithms.is_empty() || problems.is_empty() {
            return refuse(
                "a study needs an algorithm and an environment, or lists of them".into(),
            );
        }
        let (seeds, grid) = (seeds(&mut table)?, section(&mut table, "grid")?);
        let mut sections = Vec::new();
        let is_section = |(name, value): &(String, Value)| {
            value.is_table() && Settings::KEYS.iter().all(|key| key.name != name)
        };
        for name in table.clone().into_iter().filter(is_section).map(|it| it.0) {
            let Some(algorithm) = Config::find(&name).ok().filter(|it| algorithms.contains(it))
            else {
                let names = algorithms.iter().map(|algorithm| algorithm.name());
                let advice = did_you_mean(&name, names.chain(["grid", "model"]));
                return refuse(format!("[{name}] is none of the study's algorithms{advice}"));
            };
            sections.push((algorithm, section(&mut table, &name)?));
        }

        let (mut experiments, mut folders) = (Vec::new(), HashSet::new());
        let mut tasks = Vec::new();
        for (make, title) in problems {
            // Each choice of keyword arguments makes an environment of its own.
            let mut numbers = HashMap::new();
            for &algorithm in &algorithms {
                let (mut shared, mut grid) = (table.clone(), grid.clone());
                for (_, own) in sections.iter().filter(|section| section.0 == algorithm) {
                    let mut own = own.clone();
                    grid.retain(|name, _| !own.contains_key(name));
                    grid.extend(section(&mut own, "grid")?);
                    shared.extend(own);
                }
                for varied in combinations(&grid, MOST_RUNS / seeds.len() - experiments.len())? {
                    let given: Table = shared.clone().into_iter().chain(varied.clone()).collect();
                    let kwargs = kwargs_in(&given, "env_kwargs")?;
                    let number = *numbers.entry(kwargs.to_string()).or_insert(tasks.len());
                    if number == tasks.len() {
                        tasks.push(Task::new(make(&kwargs)?, number, title.clone()));
                    }
                    let kwargs = kwargs_in(&given, "eval_env_kwargs")?;
                    let eval_env = eval_env.as_ref().filter(|_| !given.contains_key("eval_env"));
                    let eval_env = eval_env.map(|make| make(&kwargs)).transpose()?;
                    let experiment = Experiment::new(
                        &tasks[number],
                        algorithm,
                        (given, varied),
                        eval_env,
                        host,
                    )?;
                    experiments
                        .extend(folders.insert(experiment.name.clone()).then_some(experiment));
                }
            }
        }
        Ok(Self { tasks, experiments, seeds })
    }

    /// What the user should know before it is swept.
    pub fn notes(&self) -> Vec<String> {
        let note = |Task { title, .. }: &Task| {
            format!(
                "{title} depends on something that cannot be examined, such as an open file or a \
                 lock, so no later sweep can reuse or resume these runs"
            )
        };
        self.tasks.iter().filter(|task| !task.is_identified).map(note).collect()
    }

    /// Every run, seed by seed, so that a sweep that is cut short has some of each experiment.
    pub fn trials<'a>(&'a self, out: &Path) -> impl Iterator<Item = Trial<'a>> + use<'a> {
        let experiments: Vec<_> = self
            .experiments
            .iter()
            .map(|experiment| (experiment, experiment.folder(out)))
            .collect();
        self.seeds.iter().flat_map(move |&seed| {
            Vec::from_iter(
                experiments.iter().map(|(experiment, folder)| Trial::new(experiment, seed, folder)),
            )
        })
    }
}

/// Takes the word or list of words under `key`, or under its plural.
fn words(table: &mut Table, key: &str) -> Result<Vec<String>> {
    let values = [table.remove(key), table.remove(&format!("{key}s"))].into_iter().flatten();
    let word = |value| match value {
        Value::String(word) => Ok(word),
        other => refuse(format!("{key} must be a name or a list of names, not {other}")),
    };
    values.flat_map(items).map(word).collect()
}

fn items(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { vec![value] }
}

fn section(table: &mut Table, name: &str) -> Result<Table> {
    match table.remove(name) {
        None => Ok(Table::new()),
        Some(Value::Table(section)) => Ok(section),
        Some(other) => refuse(format!("{name} must be a section of settings, not {other}")),
    }
}

/// Takes `seeds`, a count or a list, or else a single `seed`.
fn seeds(table: &mut Table) -> Result<Vec<i64>> {
    let given = table.remove("seeds").or_else(|| table.remove("seed").map(|it| items(it).into()));
    let seeds: Option<Vec<i64>> = match &given {
        None => Some(vec![0]),
        Some(Value::Array(seeds)) => seeds.iter().map(Value::as_integer).collect(),
        Some(count) => count.as_integer().map(|count| (0..count).take(MOST_RUNS + 1).collect()),
    };
    let usable = |seeds: &Vec<i64>| {
        let distinct: HashSet<_> = seeds.iter().filter(|&&seed| seed >= 0).collect();
        (1..=MOST_RUNS).contains(&seeds.len()) && distinct.len() == seeds.len()
    };
    seeds.filter(usable).ok_or_else(|| {
        Error::Input(format!(
            "seeds must be a count from 1 to {MOST_RUNS}, or a list of distinct whole numbers that \
             are not negative"
        ))
    })
}

/// Every way to pick one value for each setting of `grid`, if there are at `most` so many.
fn combinations(grid: &Table, most: usize) -> Result<Vec<Table>> {
    let mut lists = Vec::new();
    for (name, values) in grid {
        match values.as_array().filter(|values| !values.is_empty()) {
            Some(values) => lists.push((name, values)),
            None => return refuse(format!("in a grid, {name} must be a list of values to try")),
        }
    }
    if lists.iter().fold(1usize, |count, list| count.saturating_mul(list.1.len())) > most {
        return refuse(format!("a study may have at most {MOST_RUNS} runs"));
    }
    Ok(lists.into_iter().fold(vec![Table::new()], |picks, (name, values)| {
        let pairs = picks.iter().flat_map(|pick| values.iter().map(move |value| (pick, value)));
        let longer = |(pick, value): (&Table, &Value)| {
            pick.clone().into_iter().chain([(name.clone(), value.clone())]).collect()
        };
        pairs.map(longer).collect()
    }))
}
