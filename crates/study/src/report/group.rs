//! The runs that differ only in their seed, and the figures over them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use toml::{Table, Value};

use super::runs::{self, Logged, RunStatus};
use super::statistics::{Bootstrap, ENOUGH_SEEDS, Estimate};
use crate::plan::Plan;
use crate::train::MEASUREMENT_SETTINGS;

/// The runs of one environment, algorithm and choice of settings.
pub struct Group {
    /// The environment's name.
    pub environment: String,
    /// The algorithm, with what tells it from every other group on this environment.
    pub label: String,
    /// How its seeds stand.
    pub counts: Counts,
    /// The runs that failed. They count in no figure.
    pub failures: Vec<Failure>,
    /// How many runs were left out, as another has their seed.
    pub repeats: usize,
    pub(super) settings: Table,
    /// What tells its environment from others of the same name, if a sweep recorded that.
    pub(super) variant: Option<String>,
    /// Its experiment's folder, or else its first run's.
    pub(super) folder: PathBuf,
    /// The finished runs or, if there are none, the unfinished.
    pub(super) runs: Vec<Logged>,
    bootstrap: Arc<Bootstrap>,
}

/// How many runs stand how. The others add up to `planned`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Counts {
    pub planned: usize,
    pub finished: usize,
    pub failed: usize,
    /// Under way, stopped or killed.
    pub unfinished: usize,
    pub not_started: usize,
}

/// A run that failed.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Failure {
    pub run: PathBuf,
    pub seed: Option<i64>,
    pub cause: String,
}

/// Sorts the runs in `folders` into groups, which are labelled by their algorithm alone.
pub(super) fn gather(folders: Vec<PathBuf>) -> Vec<Group> {
    let mut all: Vec<_> = folders.into_iter().map(Logged::read).collect();
    all.sort_by_key(|run| run.settings.is_empty());
    let (mut gathered, mut places) = (Vec::<Vec<Logged>>::new(), HashMap::new());
    for run in all {
        // A sweep's experiments may differ in their environments alone, which no config shows.
        let experiment = run.experiment().and_then(Path::file_name).map(ToOwned::to_owned);
        let mut key = run.settings.clone();
        // An experiment's name covers the spacing if the study gave one, and the default is no difference.
        key.retain(|name, _| {
            experiment.is_none() || name != "eval_every" && !MEASUREMENT_SETTINGS.contains(&name)
        });
        let place = *places.entry((key.to_string(), experiment.clone())).or_insert(gathered.len());
        if experiment.is_some() {
            // Runs without a config come last, and join the others of their experiment.
            places.entry((String::new(), experiment)).or_insert(place);
        }
        gathered.resize_with(gathered.len().max(place + 1), Vec::new);
        gathered[place].push(run);
    }
    let mut bootstraps = HashMap::new();
    gathered.into_iter().map(|runs| Group::new(runs, &mut bootstraps)).collect()
}

impl Group {
    fn new(mut runs: Vec<Logged>, bootstraps: &mut HashMap<usize, Arc<Bootstrap>>) -> Self {
        let (first, mut settings) = (&runs[0], runs[0].settings.clone());
        let folder = first.experiment().unwrap_or(&first.folder).to_owned();
        let plan = first.experiment().and_then(Plan::read);
        if let Some(plan) = plan.as_ref().filter(|_| settings.is_empty()) {
            settings = runs::distinguishing(plan.config.parse().unwrap_or_default());
        }
        let word = |name| settings.get(name).and_then(Value::as_str);
        let title = word("environment").or(plan.as_ref().map(|plan| &plan.title[..]));
        let environment = title.or(word("environment_object")).unwrap_or("unknown").into();
        let label = word("algorithm").unwrap_or("unknown").into();
        let recorded = || runs.iter().find_map(|run| Some(run.outcome.as_ref()?.variant.clone()));
        let variant = plan.map(|plan| plan.variant).or_else(recorded).filter(|it| !it.is_empty());

        // A seed that was run again gives the same run, and is no further evidence.
        runs.sort_by_cached_key(|run| (run.seed, run.status.clone()));
        let (mut seeds, mut repeats) = (HashSet::new(), 0);
        runs.retain(|run| {
            let is_new = run.seed.is_none_or(|seed| seeds.insert(seed));
            repeats += usize::from(!is_new && run.status != RunStatus::NotStarted);
            is_new
        });
        let failure = |run: &Logged| {
            let RunStatus::Failed(cause) = run.status.clone() else { return None };
            Some(Failure { run: run.folder.clone(), seed: run.seed, cause })
        };
        let failures: Vec<_> = runs.iter().filter_map(failure).collect();
        let count = |status| runs.iter().filter(|run| run.status == status).count();
        let counts = Counts {
            planned: runs.len(),
            finished: count(RunStatus::Finished),
            failed: failures.len(),
            unfinished: count(RunStatus::Unfinished),
            not_started: count(RunStatus::NotStarted),
        };
        runs.retain(|run| match run.status {
            RunStatus::Unfinished => counts.finished == 0 && run.last("steps").is_some(),
            _ => run.status == RunStatus::Finished,
        });
        let fresh = || Arc::new(Bootstrap::new(runs.len()));
        let bootstrap = bootstraps.entry(runs.len()).or_insert_with(fresh).clone();
        Self {
            environment,
            label,
            counts,
            failures,
            repeats,
            settings,
            variant,
            folder,
            runs,
            bootstrap,
        }
    }

    /// How many distinct seeds its figures come from.
    pub fn seeds(&self) -> usize {
        self.runs.len()
    }

    /// Whether it has figures, but from too few seeds to trust their interval.
    pub fn has_too_few_seeds(&self) -> bool {
        (1..ENOUGH_SEEDS).contains(&self.seeds())
    }

    /// What a reader must know beside its figures, in a few words.
    pub fn remarks(&self) -> String {
        let mut remarks = self.counts.shortfalls();
        let others = [
            (self.counts.finished == 0 && self.seeds() > 0, "figures so far".into()),
            (self.repeats > 0, format!("{} with a repeated seed left out", self.repeats)),
            (self.has_too_few_seeds(), "too few seeds".into()),
        ];
        remarks.extend(others.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)));
        remarks.join(", ")
    }

    /// The final figure for `metric` over the seeds, if all of them have one.
    pub fn last(&self, metric: &str) -> Option<Estimate> {
        self.bootstrap
            .estimate(self.runs.iter().map(|run| run.last(metric)).collect::<Option<_>>()?)
    }

    /// `metric` at each point of `grid` along `axis`: from each run, its latest figure by then.
    pub(super) fn curve(&self, axis: &str, metric: &str, grid: &[f64]) -> Vec<Option<Estimate>> {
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
            self.bootstrap.estimate(values.filter(|_| place < points)?)
        };
        grid.iter().enumerate().map(at).collect()
    }
}

impl Counts {
    pub(super) fn of(groups: &[Group]) -> Self {
        let sum = |part: fn(&Self) -> usize| groups.iter().map(|group| part(&group.counts)).sum();
        Self {
            planned: sum(|it| it.planned),
            finished: sum(|it| it.finished),
            failed: sum(|it| it.failed),
            unfinished: sum(|it| it.unfinished),
            not_started: sum(|it| it.not_started),
        }
    }

    /// The runs that have not finished, such as "2 failed".
    fn shortfalls(&self) -> Vec<String> {
        let all = [self.failed, self.unfinished, self.not_started];
        let some = all.into_iter().zip(["failed", "unfinished", "not started"]);
        some.filter(|it| it.0 > 0).map(|(count, how)| format!("{count} {how}")).collect()
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, output: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(output, "{} planned, {} finished", self.planned, self.finished)?;
        self.shortfalls().iter().try_for_each(|shortfall| write!(output, ", {shortfall}"))
    }
}
