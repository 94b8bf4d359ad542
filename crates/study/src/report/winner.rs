//! The best run of a study.

use std::path::Path;

use super::{Group, Report};
use crate::train::Agent;
use crate::{Error, Result};

/// The figures that rank policies, in the order in which they are trusted.
const SCORES: [&str; 3] = ["regret", "eval_return", "episode_return"];

impl Report {
    /// The group with the best interquartile mean, its best run, and the figure that ranked them.
    pub fn winner(&self) -> Result<(&Group, &Path, &'static str)> {
        let refuse = |cause: &str| Error::Input(format!("{cause}; name one run's folder"));
        let groups: Vec<_> = self.groups.iter().filter(|group| group.seeds() > 0).collect();
        let counts = self.counts();
        if groups.iter().any(|group| group.environment != groups[0].environment) {
            return Err(refuse("the runs are on several environments, so none is the best"));
        } else if counts.failed + counts.unfinished > 0 || groups.is_empty() {
            return Err(refuse(&format!("some runs have not finished ({counts})")));
        }
        let first = groups[0];
        let shared = |score: &&str| groups.iter().all(|group| group.last(score).is_some());
        let score = SCORES.into_iter().find(shared);
        let score = score.ok_or_else(|| refuse("the runs have no score in common"))?;
        let less_is_better = score == "regret" || Agent::load(&first.runs[0].folder)?.spec().costs;
        let loss = |figure: Option<f64>| {
            figure.map_or(f64::INFINITY, |figure| if less_is_better { figure } else { -figure })
        };
        let group = *least(&groups, |group| loss(group.last(score).map(|it| it.mean)));
        Ok((group, &least(&group.runs, |run| loss(run.last(score))).folder, score))
    }
}

fn least<T>(all: &[T], loss: impl Fn(&T) -> f64) -> &T {
    let ranked = all.iter().map(|one| (loss(one), one));
    ranked.min_by(|one, other| one.0.total_cmp(&other.0)).expect("no group is empty").1
}
