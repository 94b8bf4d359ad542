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
        let first = self.groups.first().ok_or_else(|| refuse("there are no runs"))?;
        if self.groups.iter().any(|group| group.environment != first.environment) {
            return Err(refuse("the runs are on several environments, so none is the best"));
        } else if self.groups.iter().any(|group| group.unfinished > 0) {
            return Err(refuse("some runs have not finished"));
        }
        let shared = |score: &&str| self.groups.iter().all(|group| group.last(score).is_some());
        let score = SCORES.into_iter().find(shared);
        let score = score.ok_or_else(|| refuse("the runs have no score in common"))?;
        let less_is_better = score == "regret" || Agent::load(&first.runs[0].folder)?.spec().costs;
        let loss = |figure: Option<f64>| {
            figure.map_or(f64::INFINITY, |figure| if less_is_better { figure } else { -figure })
        };
        let group = least(&self.groups, |group| loss(group.last(score).map(|it| it.mean)));
        Ok((group, &least(&group.runs, |run| loss(run.last(score))).folder, score))
    }
}

fn least<T>(all: &[T], loss: impl Fn(&T) -> f64) -> &T {
    let ranked = all.iter().map(|one| (loss(one), one));
    ranked.min_by(|one, other| one.0.total_cmp(&other.0)).expect("no group is empty").1
}
