//! How sure an answer from data is, as text and in files.

use std::io::{self, Seek, Write};

use serde::ser::SerializeMap;
use valiter_formats::NpzWriter;
use valiter_mdp::{Estimate, Mdp, Solution, Uncertainty};

use super::digits;
use super::json::{Number, Staged};

/// What to say first of any other figure of `mdp`, such as a forecast, if it was counted from data.
pub fn caveat(mdp: &Mdp) -> Option<String> {
    let steps: f64 = mdp.samples().iter().map(|sample| sample.count).sum();
    let caveat = format!(
        "these figures take the shares among {steps} counted steps to be the true probabilities"
    );
    mdp.is_observed().then_some(caveat)
}

/// The figure, the least and the most, to the digit that a tenth of the interval's radius moves.
fn texts(Estimate { value, low, high }: Estimate) -> [String; 3] {
    let size = value.abs().max(f64::MIN_POSITIVE);
    let radius = ((high - low) / 2.0).max(1e-5 * size);
    if !(1e-4..1e15).contains(&radius.max(size)) || !radius.is_finite() {
        return [value, low, high].map(|figure| digits::significant(figure, 0.0, 3));
    }
    let places = (1.0 - radius.log10().floor()).max(0.0) as usize;
    [value, low, high].map(|figure| format!("{figure:.places$}"))
}

fn percent(level: f64) -> f64 {
    (level * 1e8).round() / 1e6
}

/// The interval for the start, in a few words.
pub fn interval(solution: &Solution) -> Option<String> {
    let Uncertainty { level, start, .. } = solution.uncertainty.as_deref()?;
    let [_, low, high] = texts(*start);
    Some(format!("{}% interval {low} to {high}", percent(*level)))
}

/// One line for people on each interval. None unless the answer is from data.
pub fn lines(solution: &Solution) -> Vec<String> {
    let Some(found) = solution.uncertainty.as_deref() else { return Vec::new() };
    let (earns, gains) = match solution.minimize {
        _ if solution.reach.is_some() => ("has a chance of", "improves the chance by"),
        true => ("costs", "saves"),
        false => ("earns", "gains"),
    };
    let span = |estimate| {
        let [value, low, high] = texts(estimate);
        let each = if solution.gain.is_some() { " a step" } else { "" };
        format!(
            "between {low} and {high}{each} ({}% interval; the estimate is {value})",
            percent(found.level)
        )
    };
    let start =
        format!("by {} logged steps, the policy really {earns} {}", found.steps, span(found.start));
    let is_logged = |it: &Estimate| it.low == 0.0 && it.high == 0.0;
    let improvement = found.improvement.filter(|it| !is_logged(it));
    let improvement =
        improvement.map(|it| format!("against the logged behaviour, it {gains} {}", span(it)));
    [start].into_iter().chain(improvement).collect()
}

/// The observations and the chance of being best in a `row`, which counts on through the stages.
pub fn cells(mdp: &Mdp, solution: &Solution, row: usize) -> [Option<String>; 2] {
    let acts = !mdp.pairs(row % mdp.states().len()).is_empty();
    let found = solution.uncertainty.as_deref().filter(|_| acts);
    let chance = found.and_then(|it| it.chance_best.get(row)).filter(|chance| !chance.is_nan());
    [found.map(|it| it.observations[row].to_string()), chance.map(|chance| format!("{chance:.2}"))]
}

/// The number in a `row` of the column `name`; NaN if it has none.
pub fn figure(solution: &Solution, name: &str, row: usize) -> f64 {
    match (solution.uncertainty.as_deref(), name) {
        (Some(found), "observations") => found.observations[row] as f64,
        (Some(found), _) => found.chance_best[row],
        (None, _) => f64::NAN,
    }
}

fn estimates(found: &Uncertainty) -> impl Iterator<Item = ([&'static str; 2], Estimate)> {
    let improvement = found.improvement.map(|it| (["improvement", "improvement_interval"], it));
    [(["start_estimate", "start_interval"], found.start)].into_iter().chain(improvement)
}

pub(super) fn add_to_json<M: SerializeMap>(
    map: &mut M,
    mdp: &Mdp,
    solution: &Solution,
) -> Result<(), M::Error> {
    let Some(found) = solution.uncertainty.as_deref() else { return Ok(()) };
    let (states, horizon) = (mdp.states().len(), solution.horizon);
    map.serialize_entry(
        "observations",
        &Staged(horizon, |at| found.observations[at * states..][..states].iter()),
    )?;
    if !found.chance_best.is_empty() {
        map.serialize_entry(
            "chance_best",
            &Staged(horizon, |at| found.chance_best[at * states..][..states].iter()),
        )?;
    }
    for ([name, interval], Estimate { value, low, high }) in estimates(found) {
        map.serialize_entry(name, &Number(value))?;
        map.serialize_entry(interval, &[Number(low), Number(high)])?;
    }
    map.serialize_entry("level", &found.level)?;
    let unjudged = found.unjudged.iter().map(|&state| mdp.states().get(state as usize));
    map.serialize_entry("unjudged", &Vec::from_iter(unjudged))
}

pub(super) fn add_to_npz(
    file: &mut NpzWriter<impl Write + Seek>,
    shape: &[usize],
    solution: &Solution,
) -> io::Result<()> {
    let Some(found) = solution.uncertainty.as_deref() else { return Ok(()) };
    file.integers("observations", shape, found.observations.iter().map(|&count| count as i64))?;
    if !found.chance_best.is_empty() {
        file.floats("chance_best", shape, found.chance_best.iter().copied())?;
    }
    for ([name, interval], Estimate { value, low, high }) in estimates(found) {
        file.floats(name, &[], [value])?;
        file.floats(interval, &[2], [low, high])?;
    }
    file.floats("level", &[], [found.level])?;
    file.integers("unjudged", &[found.unjudged.len()], found.unjudged.iter().map(|&it| it.into()))
}
