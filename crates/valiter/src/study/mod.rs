//! Sweeps: environments × algorithms × settings × seeds, each run in a folder of its own.
//!
//! A folder's name carries a checksum of all that the study says about its runs. So sweeping again
//! finds the runs that it already has, and a changed study never mixes with the old one's results.

mod cluster;
mod pool;
mod process;
mod trial;

use std::collections::HashSet;
use std::path::Path;

use toml::{Table, Value};
use valiter_mdp::did_you_mean;

#[doc(hidden)]
pub use cluster::{Cargo, Cluster, Files, News, Worker, finish_job};
pub use pool::Sweeping;
pub(crate) use process::serve;
pub use trial::{Outcome, Trial};

use crate::source::ModelOptions;
use crate::train::{Algorithm, Config, Host, Problem, Run};
use crate::{Error, Result};

/// The most runs in a study.
const MOST_RUNS: usize = 1_000_000;

/// A study whose settings have all been checked.
pub struct Study {
    problems: Vec<Problem>,
    arms: Vec<Arm>,
    seeds: Vec<i64>,
}

/// One environment, algorithm and choice of settings, to be run with every seed.
struct Arm {
    problem: Problem,
    /// That environment's place among the study's.
    number: usize,
    /// What tells it from other environments of its name.
    variant: String,
    algorithm: &'static str,
    settings: Table,
    /// The settings that came from a grid.
    varied: Table,
    folder: String,
}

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
    pub fn new(mut table: Table, mut problems: Vec<Problem>, host: &Host) -> Result<Self> {
        let options = table.remove("model").map_or(Ok(ModelOptions::default()), Value::try_into);
        let options = options.map_err(|error| Error::Input(format!("model: {error}")))?;
        for name in words(&mut table, "environment")? {
            problems.push(Problem::named(&name, &options, host)?);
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
        for name in table.clone().into_iter().filter(|entry| entry.1.is_table()).map(|it| it.0) {
            let Some(algorithm) = Config::find(&name).ok().filter(|it| algorithms.contains(it))
            else {
                let names = algorithms.iter().map(|algorithm| algorithm.name());
                let advice = did_you_mean(&name, names.chain(["grid", "model"]));
                return refuse(format!("[{name}] is none of the study's algorithms{advice}"));
            };
            sections.push((algorithm, section(&mut table, &name)?));
        }

        let (mut arms, mut folders) = (Vec::new(), HashSet::new());
        for (number, problem) in problems.iter().enumerate() {
            let variant = variant(&problems[..number], problem);
            for &algorithm in &algorithms {
                let (mut shared, mut grid) = (table.clone(), grid.clone());
                for (_, own) in sections.iter().filter(|section| section.0 == algorithm) {
                    let mut own = own.clone();
                    grid.retain(|name, _| !own.contains_key(name));
                    grid.extend(section(&mut own, "grid")?);
                    shared.extend(own);
                }
                for varied in combinations(&grid, MOST_RUNS / seeds.len() - arms.len())? {
                    let arm = Arm::new((number, problem), &variant, algorithm, &shared, varied)?;
                    arms.extend(folders.insert(arm.folder.clone()).then_some(arm));
                }
            }
        }
        Ok(Self { problems, arms, seeds })
    }

    /// Every run, seed by seed, so that a sweep that is cut short has some of each arm.
    pub fn trials<'a>(&'a self, out: &'a Path) -> impl Iterator<Item = Trial<'a>> {
        let of_seed = move |&seed| self.arms.iter().map(move |arm| Trial::new(arm, seed, out));
        self.seeds.iter().flat_map(of_seed)
    }
}

impl Arm {
    /// Checks the settings as far as a run does before its first step.
    fn new(
        (number, problem): (usize, &Problem),
        variant: &str,
        algorithm: Algorithm,
        shared: &Table,
        varied: Table,
    ) -> Result<Self> {
        let given = shared.clone().into_iter().chain(varied.clone()).collect();
        let (algorithm, settings) = (algorithm.name(), Config::spell_out(algorithm, given)?);
        if settings.contains_key("seed") {
            return refuse("give the seeds at the top of the study, as seeds".into());
        }
        let run = Run::new(algorithm, problem.clone(), &settings).map_err(|error| match error {
            Error::Input(cause) => {
                Error::Input(format!("{algorithm} on {}: {cause}", problem.name()))
            }
            other => other,
        })?;
        // The run's own forms are the same however a value was typed, and hold a policy file's contents.
        let complete = &run.config().table;
        let plain = |given: &Table| -> Table {
            given.keys().map(|name| (name.clone(), complete[name].clone())).collect()
        };
        let (settings, varied) = (plain(&settings), plain(&varied));
        let telling = settings.iter().filter(|(name, _)| !Run::PRACTICAL.contains(&name.as_str()));
        let mut telling: Vec<_> = telling.map(|(name, value)| format!("{name}={value}")).collect();
        telling.sort();
        let whole = format!("{algorithm} {} {variant} {telling:?}", problem.name());

        let environment = problem.name().rsplit(['/', '\\']).next().unwrap_or_default();
        let parts = varied.iter().map(|(name, value)| format!(" {name}={value}"));
        let readable = format!("{algorithm} {environment}{}", parts.collect::<String>());
        let kept = |letter: char| letter.is_ascii_alphanumeric() || "=._".contains(letter);
        let words: Vec<_> = readable.split(|it| !kept(it)).filter(|it| !it.is_empty()).collect();
        let folder = format!("{:.100}-{:08x}", words.join("-"), crc32fast::hash(whole.as_bytes()));
        let (problem, variant) = (problem.clone(), variant.into());
        Ok(Self { problem, number, variant, algorithm, settings, varied, folder })
    }
}

/// A model's contents tell it from others of its name. Of an object, only its place is known.
fn variant(earlier: &[Problem], problem: &Problem) -> String {
    if !matches!(problem, Problem::Foreign(factory) if factory.source().is_none()) {
        return problem.identity();
    }
    let namesakes = earlier.iter().filter(|other| other.name() == problem.name());
    format!("number {}", namesakes.count() + 1)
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
