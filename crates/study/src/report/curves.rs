//! The page of learning curves.

use std::path::Path;

use serde_json::{Value, json};

use super::labels::{differing, shown};
use super::{Estimate, FIGURES, Failure, Group, Report};
use crate::Result;
use crate::results::digits::significant;
use valiter_report::page::{self, number};

const POINTS: usize = 100;

impl Report {
    /// Writes the page to `path`.
    pub fn write(&self, path: &Path) -> Result<()> {
        let sections = self.groups.chunk_by(|one, other| one.environment == other.environment);
        let data = json!({
            "counts": self.counts().to_string(),
            "notes": self.notes(),
            "sections": Vec::from_iter(sections.map(section)),
        });
        page::write(path, include_str!("runs.js"), &data)
    }
}

impl Estimate {
    /// The mean and the two ends.
    pub fn to_json(self) -> Value {
        json!({"iqm": number(self.mean), "low": number(self.low), "high": number(self.high)})
    }

    /// The same as text. A single seed leaves the ends empty.
    #[doc(hidden)]
    pub fn texts(self) -> [String; 3] {
        let end = |end: f64| if end.is_nan() { String::new() } else { significant(end, 0.0, 4) };
        [significant(self.mean, 0.0, 4), end(self.low), end(self.high)]
    }
}

/// All about one environment.
fn section(groups: &[Group]) -> Value {
    let configs: Vec<_> = groups.iter().map(|group| &group.settings).collect();
    let setting = |name: String| {
        let values = configs.iter().map(|it| it.get(&name).map(shown).unwrap_or_default());
        json!({"values": Vec::from_iter(values), "name": name})
    };
    let figure = |&(name, title): &(&str, &str)| {
        let lasts = Vec::from_iter(groups.iter().map(|it| it.last(name).map(Estimate::texts)));
        lasts.iter().any(Option::is_some).then(|| {
            let axes = if name == "seconds" { &[][..] } else { &["steps", "seconds"] };
            let charts: Vec<_> = axes.iter().map(|axis| chart(groups, axis, name)).collect();
            let mut runs = groups.iter().flat_map(|group| &group.runs);
            let once = runs.all(|run| run.curve("steps", name).len() < 2);
            json!({"title": title, "lasts": lasts, "charts": charts, "once": once})
        })
    };
    let group = |group: &Group| {
        let failure = |it: &Failure| json!({"seed": it.seed, "cause": it.cause});
        json!({
            "label": group.label,
            "seeds": group.seeds(),
            "planned": group.counts.planned,
            "remarks": group.remarks(),
            "failures": Vec::from_iter(group.failures.iter().map(failure)),
            "logged": group.runs.iter().any(|run| run.outcome.is_none()),
        })
    };
    json!({
        "environment": groups[0].environment,
        "groups": Vec::from_iter(groups.iter().map(group)),
        "figures": Vec::from_iter(FIGURES.iter().filter_map(figure)),
        "settings": Vec::from_iter(differing(&configs).into_iter().map(setting)),
    })
}

/// The curves of all groups on one grid. What is not finite leaves a gap.
fn chart(groups: &[Group], axis: &str, metric: &str) -> Value {
    // Each group's own range has its share of the grid, so that a short run keeps its detail.
    let end =
        |group: &Group| group.runs.iter().filter_map(|run| run.last(axis)).fold(0.0, f64::max);
    let mut ends: Vec<f64> = groups.iter().map(end).filter(|&end| end > 0.0).collect();
    ends.sort_by(|one, other| other.total_cmp(one));
    ends.dedup_by(|shorter, longer| *shorter > *longer / 2.0);
    let points = |end: f64| (1..=POINTS).map(move |point| end * point as f64 / POINTS as f64);
    let mut grid: Vec<f64> =
        ends.iter().flat_map(|&end| points(end).take(POINTS - 1).chain([end])).collect();
    grid.sort_by(f64::total_cmp);
    grid.dedup();
    let lines = |group: &Group| {
        let curve = group.curve(axis, metric, &grid);
        let parts: [fn(Estimate) -> f64; 3] = [|it| it.mean, |it| it.low, |it| it.high];
        parts.map(|part| Vec::from_iter(curve.iter().map(|point| point.map(part))))
    };
    json!({"axis": axis, "curves": Vec::from_iter(groups.iter().map(lines)), "grid": grid})
}
