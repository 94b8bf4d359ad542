//! Reports on runs and studies, as figures and as an HTML page.

mod curves;
mod group;
mod labels;
mod runs;
mod statistics;
mod winner;

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use crate::Result;
pub use group::{Counts, Failure, Group};
use statistics::ENOUGH_SEEDS;
pub use statistics::Estimate;

/// The figures that a report shows, where runs have them, with their titles.
const FIGURES: [(&str, &str); 8] = [
    ("regret", "exact regret"),
    ("exact_value", "exact value"),
    ("value_error", "value error"),
    ("eval_return", "evaluation return"),
    ("eval_success_rate", "evaluation success rate"),
    ("episode_return", "training return"),
    ("success_rate", "training success rate"),
    ("seconds", "seconds"),
];

/// Runs, gathered into groups that differ only in their seed.
pub struct Report {
    /// The groups, by environment.
    pub groups: Vec<Group>,
}

impl Report {
    /// The report on every run at or below `paths`, and on those that a sweep has planned there.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        runs::find(paths).map(Self::of)
    }

    /// The report on just these run `folders`.
    #[doc(hidden)]
    pub fn of(mut folders: Vec<PathBuf>) -> Self {
        folders.sort();
        folders.dedup();
        let mut groups = group::gather(folders);
        labels::tell_apart(&mut groups);
        Self { groups }
    }

    /// How all of its runs stand.
    pub fn counts(&self) -> Counts {
        Counts::of(&self.groups)
    }

    /// Every run that failed.
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.groups.iter().flat_map(|group| &group.failures)
    }

    /// What makes its figures less certain than they look.
    pub fn notes(&self) -> Vec<String> {
        let few = format!(
            "with fewer than {ENOUGH_SEEDS} seeds a 95% interval is too narrow, and one seed gives none"
        );
        let spared = "failed runs count in no figure, which flatters the groups that have them";
        let is_spared = |group: &Group| group.counts.failed > 0 && group.seeds() > 0;
        let notes = [
            self.groups.iter().any(Group::has_too_few_seeds).then_some(few),
            self.groups.iter().any(is_spared).then(|| spared.into()),
        ];
        notes.into_iter().flatten().collect()
    }

    /// The counts, the failures and every final figure, as `--json` gives them.
    pub fn to_json(&self) -> Value {
        let describe = |group: &Group| {
            let figure = |(name, _): (&str, _)| Some((name.into(), group.last(name)?.to_json()));
            let mut all = counts_as_json(group.counts, group.failures.iter());
            all["environment"] = json!(group.environment);
            all["label"] = json!(group.label);
            all["seeds"] = json!(group.seeds());
            all["too_few_seeds"] = json!(group.has_too_few_seeds());
            all["repeats"] = json!(group.repeats);
            all["figures"] = Map::from_iter(FIGURES.into_iter().filter_map(figure)).into();
            all
        };
        let mut all = counts_as_json(self.counts(), self.failures());
        all["notes"] = self.notes().into();
        all["groups"] = self.groups.iter().map(describe).collect();
        all
    }
}

/// The counts, with the failed runs listed in place of their number.
fn counts_as_json<'a>(counts: Counts, failures: impl Iterator<Item = &'a Failure>) -> Value {
    let mut standing = json!(counts);
    standing["failed"] = failures.map(Failure::to_json).collect();
    standing
}

impl Failure {
    #[doc(hidden)]
    pub fn to_json(&self) -> Value {
        json!({"run": self.run.display().to_string(), "seed": self.seed, "error": self.cause})
    }
}
