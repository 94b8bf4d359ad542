//! The report on a solved model: its decisions, how value iteration approaches them, and a grid's map.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};
use valiter_mdp::{self as mdp, Criterion, Labels, Mdp, Options, Solution};
use valiter_problems::models::Grid;

use super::page::{self, number};
use crate::Result;

/// Limits on the sweeps that are replayed: their number, the values kept and the outcomes visited.
const MOST_SWEEPS: [usize; 3] = [2000, 20_000_000, 100_000_000];
/// The replay ends this near the solution.
const CLOSE: f64 = 1e-6;
/// Limits on the maps under the slider: their number and their cells.
const MOST_FRAMES: [usize; 2] = [200, 1_000_000];

/// Writes the page for the `solution` of `mdp`, which it calls `name`.
pub fn write_solution(
    path: &Path,
    name: &str,
    mdp: &Mdp,
    grid: Option<&Grid>,
    solution: &Solution,
) -> Result<()> {
    let replay = replay(mdp, solution);
    let progress = replay.as_ref().map(|replay| Progress::new(replay, solution));
    let map = grid.map(|grid| match (&replay, &progress) {
        (Some(replay), Some(progress)) => map(grid, mdp, (replay, progress.errors.len()), solution),
        _ => map(grid, mdp, (solution, solution.stages() - 1), solution),
    });
    let mut data = json!({
        "name": name,
        "criterion": solution.criterion.name(),
        "gamma": solution.gamma,
        "horizon": solution.horizon,
        "minimize": solution.minimize,
        "method": solution.method,
        "bound": solution.bound,
        "start": number(solution.mean(&mdp.start())),
        "notes": solution.notes,
        "progress": progress.map(|it| json!({"errors": it.errors, "bounds": it.bounds})),
    });
    // `json!` would copy these, which may hold millions of numbers.
    (data["decisions"], data["map"]) = (decisions(mdp, solution), map.into());
    page::write(path, include_str!("web/solved.js"), &data)
}

/// Value iteration from zero. Its sweeps are the stages of a finite horizon, the last stage first.
fn replay(mdp: &Mdp, solution: &Solution) -> Option<Solution> {
    let [sweeps, values, outcomes] = MOST_SWEEPS;
    let sweeps = sweeps.min(values / mdp.states().len()).min(outcomes / mdp.outcome_count());
    // From zero, each sweep shrinks by γ a bound that starts below this.
    let largest = solution.values.iter().fold(CLOSE, |largest, value| value.abs().max(largest));
    let enough = (CLOSE * (1.0 - solution.gamma) / (2.0 * largest)).log(solution.gamma);
    let sweeps = if enough.is_finite() { sweeps.min(enough as usize + 2) } else { sweeps };
    let (gamma, minimize) = (Some(solution.gamma), Some(solution.minimize));
    let options = Options { gamma, minimize, horizon: Some(sweeps), ..Options::default() };
    let iterates = matches!(solution.criterion, Criterion::Discounted | Criterion::Total);
    iterates.then(|| mdp::solve(mdp, &options).ok()).flatten()
}

/// After each sweep until it is as good as the solution.
struct Progress {
    /// The largest distance from the solution's finite values.
    errors: Vec<f64>,
    /// What that sweep alone proves of it: γ / (1 − γ) times its largest change. NaN at γ = 1.
    bounds: Vec<f64>,
}

impl Progress {
    fn new(replay: &Solution, solution: &Solution) -> Self {
        let distance = |one: &[f64], other: &[f64]| {
            let gaps = one.iter().zip(other).map(|(one, other)| (one - other).abs());
            gaps.filter(|gap| gap.is_finite()).fold(0.0, f64::max)
        };
        let (gamma, zeros) = (solution.gamma, vec![0.0; solution.values.len()]);
        let factor = if gamma < 1.0 { gamma / (1.0 - gamma) } else { f64::NAN };
        let (mut progress, mut before) = (Self { errors: vec![], bounds: vec![] }, &zeros[..]);
        for values in (0..replay.stages()).rev().map(|stage| replay.values_at(stage)) {
            let (error, bound) =
                (distance(values, &solution.values), factor * distance(values, before));
            progress.errors.push(error);
            progress.bounds.push(bound);
            before = values;
            if error.max(bound) <= (2.0 * solution.bound).max(CLOSE) {
                break;
            }
        }
        progress
    }
}

/// Short numbers keep a page of a million states small.
fn rounded(values: impl IntoIterator<Item = f64>, digits: i32) -> Value {
    let round = |value: f64| {
        let scale = 10f64.powi(
            digits - 1 - value.abs().log10().floor().clamp(-12.0, digits as f64 - 1.0) as i32,
        );
        number((value * scale).round() / scale)
    };
    values.into_iter().map(round).collect()
}

/// The decision table, by columns; under a horizon, that of the first stage.
fn decisions(mdp: &Mdp, solution: &Solution) -> Value {
    let names = |labels: &Labels| (!labels.is_numbered()).then(|| Value::from_iter(labels.iter()));
    let (mut tied, mut next, mut costs) = (Vec::new(), Vec::new(), Vec::new());
    // Each set of tied actions stands once, and states refer to it by its place.
    let (mut ties, mut places) = (Vec::new(), HashMap::new());
    for choice in solution.choices(mdp, 0) {
        next.push(choice.next_best.map_or(-1, |(action, _)| action as i64));
        costs.push(choice.next_best.map_or(f64::NAN, |(_, cost)| cost));
        let set = if choice.tied.len() > 1 { choice.tied } else { Vec::new() };
        tied.push(*places.entry(set).or_insert_with_key(|set| {
            ties.push(set.clone());
            ties.len() - 1
        }));
    }
    let gains = solution.gain.as_ref().map(|gain| rounded(gain.iter().copied(), 9));
    Value::from_iter([
        ("states", names(mdp.states()).into()),
        ("actions", names(mdp.actions()).into()),
        ("policy", json!(solution.policy_at(0))),
        ("values", rounded(solution.values_at(0).iter().copied(), 9)),
        ("gains", gains.into()),
        ("ties", json!(ties)),
        ("tied", json!(tied)),
        ("next", json!(next)),
        ("costs", rounded(costs, 4)),
    ])
}

/// The map after some of the first `sweeps` of `replay`, and then that of the solution.
fn map(grid: &Grid, mdp: &Mdp, (replay, sweeps): (&Solution, usize), solution: &Solution) -> Value {
    let frame = |of: &Solution, stage: usize, sweep: Option<usize>| {
        // One letter for each cell, whose five low bits are its tied actions.
        let bits =
            |tied: Vec<usize>| tied.into_iter().fold(b'@', |bits, action| bits | 1 << action);
        let arrows: String = of.choices(mdp, stage).map(|it| char::from(bits(it.tied))).collect();
        let values = rounded(of.values_at(stage).iter().copied(), 4);
        json!({"sweep": sweep, "values": values, "arrows": arrows})
    };
    let room = MOST_FRAMES[0].min(MOST_FRAMES[1] / mdp.states().len()).min(sweeps);
    // The early sweeps change most, so the later ones are thinned out.
    let spread = |at: usize| at + (sweeps - room) * at.pow(3) / room.pow(3);
    let frames =
        (1..=room).map(spread).map(|sweep| frame(replay, replay.stages() - sweep, Some(sweep)));
    let frames: Vec<_> = frames.chain([frame(solution, 0, None)]).collect();
    let (rows, columns) = grid.shape();
    json!({"rows": rows, "columns": columns, "letters": grid.letters(), "frames": frames})
}
