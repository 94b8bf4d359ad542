//! The report on a solved model: its decisions, how value iteration approaches them, and a grid's map.

use std::collections::HashMap;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use valiter_mdp::{self as mdp, Criterion, Labels, Mdp, Options, Solution};
use valiter_problems::models::Grid;

use super::page;
use super::plane::Plane;
use crate::Result;
use crate::results::{ByMeasure, FITS, Shown, digits, uncertainty};

/// Limits on the sweeps that are replayed: their number, the values kept and the outcomes visited.
const MOST_SWEEPS: [usize; 3] = [2000, 20_000_000, 100_000_000];
/// The replay ends this near the solution, or nearer in proportion if all values are below 1.
const CLOSE: f64 = 1e-6;
/// Limits on the maps under the slider: their number and their cells.
const MOST_FRAMES: [usize; 2] = [200, 1_000_000];
/// A browser cannot open a page with many more rows of decisions. The later stages are left out.
const MOST_ROWS: usize = 5_000_000;

#[derive(Serialize)]
struct Page {
    #[serde(flatten)]
    facts: Value,
    decisions: Decisions,
    map: Option<Value>,
    plane: Option<Plane>,
}

/// Writes the page for the `solution` of `mdp`, which it calls `name`.
pub fn write_solution(
    path: &Path,
    name: &str,
    mdp: &Mdp,
    grid: Option<&Grid>,
    solution: &Solution,
) -> Result<()> {
    solution.check_fits(mdp)?;
    let replay = replay(mdp, solution);
    let progress = replay.as_ref().map(|replay| Convergence::new(replay, solution));
    let map = grid.map(|grid| match (&replay, &progress) {
        (Some(replay), Some(progress)) => map(grid, mdp, (replay, progress.errors.len()), solution),
        _ => map(grid, mdp, (solution, solution.stages() - 1), solution),
    });
    let shown = Shown::new(mdp, solution);
    let facts = json!({
        "name": name,
        "criterion": shown.criterion(),
        "horizon": solution.horizon,
        "worth": shown.worth(),
        "start": shown.start(),
        "uncertainty": uncertainty::lines(solution),
        "accuracy": shown.accuracy(),
        "figures": ByMeasure::new(mdp, solution, &[], &Options::default())?.lines(),
        "notes": ([&mdp.notes[..], &solution.notes].concat()),
        "trace": super::trace::chart(mdp, solution),
        "progress": progress.map(|it| json!({"errors": it.errors, "bounds": it.bounds})),
    });
    let decisions = Decisions::new(mdp, solution, &shown);
    let plane = map.is_none().then(|| Plane::of_labels(mdp, solution, shown.worth())).flatten();
    let script = concat!(include_str!("web/plane.js"), include_str!("web/solved.js"));
    page::write(path, script, &Page { facts, decisions, map, plane })
}

/// The size of the largest finite value, and how near the replay must come.
fn scale(solution: &Solution) -> (f64, f64) {
    let finite = solution.values.iter().filter(|value| value.is_finite());
    let largest = finite.map(|value| value.abs()).reduce(f64::max).filter(|&it| it > 0.0);
    (largest.unwrap_or(CLOSE), CLOSE * largest.unwrap_or(1.0).min(1.0))
}

/// Value iteration from zero. Its sweeps are the stages of a finite horizon, the last stage first.
fn replay(mdp: &Mdp, solution: &Solution) -> Option<Solution> {
    let [sweeps, values, outcomes] = MOST_SWEEPS;
    let sweeps = sweeps.min(values / mdp.states().len()).min(outcomes / mdp.outcome_count());
    // From zero, each sweep shrinks by γ a bound that starts below this.
    let (largest, close) = scale(solution);
    let enough = (close * (1.0 - solution.gamma) / (2.0 * largest)).log(solution.gamma);
    let sweeps = if enough.is_finite() { sweeps.min(enough as usize + 2) } else { sweeps };
    let (gamma, minimize) = (Some(solution.gamma), Some(solution.minimize));
    let options = Options { gamma, minimize, horizon: Some(sweeps), ..Options::default() };
    let iterates = matches!(solution.criterion, Criterion::Discounted | Criterion::Total);
    let is_plain =
        solution.weights.is_empty() && solution.reach.is_none() && !solution.randomises();
    (iterates && is_plain && !mdp.is_observed()).then(|| mdp::solve(mdp, &options).ok()).flatten()
}

/// After each sweep until it is as good as the solution.
struct Convergence {
    /// The largest distance from the solution's finite values.
    errors: Vec<f64>,
    /// What that sweep alone proves of it: γ / (1 − γ) times its largest change. NaN at γ = 1.
    bounds: Vec<f64>,
}

impl Convergence {
    fn new(replay: &Solution, solution: &Solution) -> Self {
        let distance = |one: &[f64], other: &[f64]| {
            let gaps = one.iter().zip(other).map(|(one, other)| (one - other).abs());
            gaps.filter(|gap| gap.is_finite()).fold(0.0, f64::max)
        };
        let (gamma, zeros) = (solution.gamma, vec![0.0; solution.values.len()]);
        let close = scale(solution).1.max(2.0 * solution.bound);
        let factor = if gamma < 1.0 { gamma / (1.0 - gamma) } else { f64::NAN };
        let (mut progress, mut before) = (Self { errors: vec![], bounds: vec![] }, &zeros[..]);
        for values in (0..replay.stages()).rev().map(|stage| replay.values_at(stage).expect(FITS)) {
            let (error, bound) =
                (distance(values, &solution.values), factor * distance(values, before));
            progress.errors.push(error);
            progress.bounds.push(digits::rounded_up(bound).parse().expect("it is a number"));
            before = values;
            if error.max(bound) <= close {
                break;
            }
        }
        progress
    }
}

/// The decision table, by columns that run on through the stages.
#[derive(Default, Serialize)]
struct Decisions {
    /// `None` where the labels are just the indices.
    states: Option<Vec<String>>,
    actions: Option<Vec<String>>,
    policy: Vec<i64>,
    next: Vec<i64>,
    /// Each set of tied actions stands once, and `tied` refers to it by its place.
    ties: Vec<Vec<usize>>,
    tied: Vec<usize>,
    /// The rows in which the policy draws among several actions, and their probabilities.
    draws: HashMap<usize, String>,
    /// For each stage, one text with a line for each state: its gain, value and margin, and what data say of it, with
    /// commas between. That keeps a page of a million states small.
    figures: Vec<String>,
}

impl Decisions {
    fn new(mdp: &Mdp, solution: &Solution, shown: &Shown) -> Self {
        let names = |labels: &Labels| {
            (!labels.is_numbered()).then(|| labels.iter().map(String::from).collect())
        };
        let (states, actions, count) =
            (names(mdp.states()), names(mdp.actions()), mdp.states().len());
        let (mut all, mut places) = (Self { states, actions, ..Self::default() }, HashMap::new());
        for stage in 0..solution.stages().min((MOST_ROWS / count).max(1)) {
            let mut figures = String::new();
            for (state, choice) in solution.choices(mdp, stage).expect(FITS).enumerate() {
                let value = Some(shown.value(stage * count + state));
                let [seen, chance] = uncertainty::cells(mdp, solution, stage * count + state);
                let texts = [shown.gain(state), value, shown.margin(&choice), seen, chance];
                let shown = if mdp.is_observed() { 5 } else { 3 };
                figures.extend([&texts.map(Option::unwrap_or_default)[..shown].join(","), "\n"]);
                all.next.push(choice.next_best.map_or(-1, |(action, _)| action as i64));
                let set = if choice.tied.len() > 1 { choice.tied } else { Vec::new() };
                all.tied.push(*places.entry(set).or_insert_with_key(|set| {
                    all.ties.push(set.clone());
                    all.ties.len() - 1
                }));
            }
            let draws = (stage * count..).zip(shown.draws(stage));
            all.draws.extend(draws.filter_map(|(row, text)| Some((row, text?))));
            all.policy.extend(solution.policy_at(stage).expect(FITS));
            all.figures.push(figures);
        }
        all
    }
}

/// A value for a map's cell: a number where a script would print that as the same text.
fn cell(value: f64, bound: f64) -> Value {
    let text = digits::significant(value, bound, 4);
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() && !text.contains('e') => number.into(),
        _ => text.into(),
    }
}

/// The map after some of the first `sweeps` of `replay`, and then that of the solution.
fn map(grid: &Grid, mdp: &Mdp, (replay, sweeps): (&Solution, usize), solution: &Solution) -> Value {
    let frame = |of: &Solution, stage: usize, sweep: Option<usize>| {
        // One letter for each cell, whose five low bits are its tied actions.
        let bits =
            |tied: Vec<usize>| tied.into_iter().fold(b'@', |bits, action| bits | 1 << action);
        let arrows: String =
            of.choices(mdp, stage).expect(FITS).map(|it| char::from(bits(it.tied))).collect();
        let rows = (stage * mdp.states().len()..).zip(of.values_at(stage).expect(FITS));
        let values = Value::from_iter(rows.map(|(row, &value)| cell(value, of.value_bound(row))));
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
