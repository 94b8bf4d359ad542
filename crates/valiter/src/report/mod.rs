//! Reports on runs, studies and solved models, each as one HTML page that needs nothing else.

mod curves;
mod page;
mod runs;
mod solved;
mod statistics;
mod winner;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use toml::{Table, Value};

use crate::Result;
pub use page::check_path;
use runs::Logged;
pub use solved::write_solution;
use statistics::Bootstrap;
pub use statistics::Estimate;

/// The figures that a report shows, where runs have them, with their titles.
pub(crate) const FIGURES: [(&str, &str); 6] = [
    ("regret", "exact regret"),
    ("exact_value", "exact value"),
    ("value_error", "value error"),
    ("eval_return", "evaluation return"),
    ("episode_return", "training return"),
    ("seconds", "seconds"),
];
/// A longer setting, such as a matrix, is shown cut off.
const LONGEST_SETTING: usize = 48;

/// Runs, gathered into groups that differ only in their seed.
pub struct Report {
    /// The groups, by environment.
    pub groups: Vec<Group>,
}

/// The runs of one environment, algorithm and choice of settings.
pub struct Group {
    /// The environment's name.
    pub environment: String,
    /// The algorithm, with the settings that tell it from other groups of it on this environment.
    pub label: String,
    /// How many runs have not finished. They count only if no other has.
    pub unfinished: usize,
    runs: Vec<Logged>,
    bootstrap: Arc<Bootstrap>,
}

impl Report {
    /// The report on every run at or below `paths`.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let (mut gathered, mut places) = (Vec::<Vec<Logged>>::new(), HashMap::new());
        for folder in runs::find(paths)? {
            let run = Logged::read(&folder)?;
            // A sweep's arms may differ in their models alone, which no config shows.
            let swept =
                folder.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"seed-"));
            let arm = folder.parent().and_then(|arm| arm.file_name()).filter(|_| swept);
            let key = (run.settings.to_string(), arm.map(ToOwned::to_owned));
            let place = *places.entry(key).or_insert(gathered.len());
            gathered.resize_with(gathered.len().max(place + 1), Vec::new);
            gathered[place].push(run);
        }
        let all: Vec<Table> = gathered.iter().map(|runs| runs[0].settings.clone()).collect();
        let (mut bootstraps, mut telling) = (HashMap::new(), HashMap::new());
        let group = |mut runs: Vec<Logged>| {
            let own = runs[0].settings.clone();
            let names = telling.entry(kind(&own)).or_insert_with(|| {
                differing(&Vec::from_iter(all.iter().filter(|other| kind(other) == kind(&own))))
            });
            let settings = names.iter().map(|name| format!(" {name}={}", shown(own.get(name))));
            let (environment, algorithm) = kind(&own);
            let label = algorithm + &settings.collect::<String>();
            let unfinished = runs.iter().filter(|run| !run.is_finished()).count();
            if unfinished < runs.len() {
                runs.retain(Logged::is_finished);
            }
            let fresh = || Arc::new(Bootstrap::new(runs.len()));
            let bootstrap = bootstraps.entry(runs.len()).or_insert_with(fresh).clone();
            Group { environment, label, unfinished, runs, bootstrap }
        };
        let mut groups: Vec<_> = gathered.into_iter().map(group).collect();
        tell_namesakes_apart(&mut groups);
        groups.sort_by(|one, other| one.environment.cmp(&other.environment));
        Ok(Self { groups })
    }
}

impl Group {
    /// How many runs its figures come from.
    pub fn seeds(&self) -> usize {
        self.runs.len()
    }

    /// The final figure for `metric` over the seeds, if all of them have one.
    pub fn last(&self, metric: &str) -> Option<Estimate> {
        let values: Option<_> = self.runs.iter().map(|run| run.last(metric)).collect();
        values.map(|values| self.bootstrap.estimate(values))
    }

    /// `metric` at each point of `grid` along `axis`: from each run, its latest figure by then.
    fn curve(&self, axis: &str, metric: &str, grid: &[f64]) -> Vec<Option<Estimate>> {
        let curves: Vec<_> = self.runs.iter().map(|run| run.curve(axis, metric)).collect();
        let ends = curves.iter().filter_map(|curve| Some(curve.last()?.0));
        // The first point at or past the end shows the final figures.
        let end = ends.fold(f64::NEG_INFINITY, f64::max);
        let points = grid.partition_point(|&x| x < end) + 1;
        let at = |(place, &x): (usize, &f64)| {
            let latest = |curve: &Vec<(f64, f64)>| {
                Some(curve[curve.partition_point(|point| point.0 <= x).checked_sub(1)?].1)
            };
            let values: Option<_> = curves.iter().map(latest).collect();
            values.filter(|_| place < points).map(|values| self.bootstrap.estimate(values))
        };
        grid.iter().enumerate().map(at).collect()
    }
}

/// A model that has changed keeps its name, but its runs cannot be ranked beside the old one's.
fn tell_namesakes_apart(groups: &mut [Group]) {
    let variant = |group: &Group| group.runs.iter().find_map(Logged::variant).map(String::from);
    let mut variants = HashMap::<_, BTreeSet<_>>::new();
    for group in &*groups {
        variants.entry(group.environment.clone()).or_default().extend(variant(group));
    }
    for group in groups {
        if let Some(variant) = variant(group).filter(|_| variants[&group.environment].len() > 1) {
            group.environment += &format!(" ({variant})");
        }
    }
}

/// The environment and the algorithm in a config.
fn kind(settings: &Table) -> (String, String) {
    let word = |name| settings.get(name).and_then(Value::as_str);
    let environment = word("environment").or(word("environment_object"));
    (environment.unwrap_or_default().into(), word("algorithm").unwrap_or_default().into())
}

/// The names of the settings that are not the same in all `configs`, but for those of the log.
fn differing(configs: &[&Table]) -> Vec<String> {
    let names: BTreeSet<_> = configs.iter().flat_map(|config| config.keys()).collect();
    let differs = |name: &&String| configs.iter().any(|it| it.get(*name) != configs[0].get(*name));
    let own = |name: &&String| !["algorithm", "log_every", "eval_every"].contains(&name.as_str());
    names.into_iter().filter(differs).filter(own).cloned().collect()
}

fn shown(value: Option<&Value>) -> String {
    let text = match value {
        None => return String::new(),
        Some(Value::String(word)) => word.clone(),
        Some(other) => other.to_string(),
    };
    match text.char_indices().nth(LONGEST_SETTING) {
        Some((cut, _)) => format!("{}…#{:08x}", &text[..cut], crc32fast::hash(text.as_bytes())),
        None => text,
    }
}
