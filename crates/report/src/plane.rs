//! The map of a policy over any two variables, and the page of solved rules, which is just that.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use valiter_mdp::{Mdp, Solution};
use valiter_rules::{Rules, Space, Variable};

use super::page;
use crate::Result;
use crate::results::fields::{Field, fields};
use crate::results::{Digits, digits};

/// The most states × stages that a page holds.
const MOST_CELLS: usize = 2_000_000;

/// What `web/plane.js` draws.
#[derive(Serialize)]
pub struct Plane {
    variables: Vec<Value>,
    /// Each with a name and its `cells`, stage after stage. If it has `values`, a cell is the
    /// position of one.
    figures: Vec<Value>,
    /// The position at which each variable is held at first.
    held: Vec<usize>,
    /// The number of each cell's state, unless the cells are all states in order.
    states: Option<Vec<usize>>,
    /// Whether the variables can be held elsewhere too.
    is_whole: bool,
    stages: usize,
}

impl Plane {
    /// For a stored model whose labels are made of variables, if it is not too large.
    pub fn of_labels(mdp: &Mdp, solution: &Solution, worth: &str) -> Option<Self> {
        let (count, start) = (mdp.states().len(), mdp.start());
        let fields =
            Some(count).filter(|&count| count <= MOST_CELLS / 8).map(|_| fields(mdp.states()))?;
        let own: Vec<usize> = (0..count)
            .filter(|&it| fields.first().is_some_and(|field| field.of(it).is_some()))
            .collect();
        let likeliest = *own.iter().rev().max_by(|&&a, &&b| start[a].total_cmp(&start[b]))?;
        // The page numbers the combinations in floats.
        if fields.iter().map(|field| field.values.len() as f64).product::<f64>() > 1e15 {
            return None;
        }
        let position = |field: &Field, state: usize| field.positions[state].unwrap_or(0) as usize;
        let number = |&state: &usize| {
            fields.iter().fold(0, |sum, it| sum * it.values.len() + position(it, state))
        };
        let stages = solution.stages().min(MOST_CELLS / 8 / count);
        let rows =
            || (0..stages).flat_map(|stage| own.iter().map(move |state| stage * count + state));
        let chosen = Vec::from_iter(rows().map(|row| usize::try_from(solution.policy[row]).ok()));
        Some(Self {
            variables: fields
                .iter()
                .map(|it| json!({"name": it.name, "values": it.values}))
                .collect(),
            figures: vec![
                json!({"name": "action", "values": Vec::from_iter(mdp.actions().iter()), "cells": chosen}),
                json!({"name": worth, "cells": Value::from_iter(rows().map(|row| rounded(solution.values[row])))}),
            ],
            held: fields.iter().map(|field| position(field, likeliest)).collect(),
            states: Some(own.iter().map(number).collect()),
            is_whole: true,
            stages,
        })
    }
}

/// A value to as many digits as a map can show.
fn rounded(value: f64) -> Value {
    page::number(format!("{value:.3e}").parse().unwrap_or(value))
}

/// Writes the page for the `solution` of `rules`, which it calls `name`.
pub fn write_rules(path: &Path, name: &str, rules: &Rules, solution: &Solution) -> Result<()> {
    let (space, shown) = (rules.states(), Digits::new(solution));
    let count = solution.first_values().len();
    let start = rules.definition().start.first();
    let held = start.map_or(vec![0; space.0.len()], |start| start.0.clone());
    let states = (count > MOST_CELLS).then(|| planes(space, &held));
    let stages = solution.stages().min(MOST_CELLS / count).max(1);
    let rows = states.clone().unwrap_or_else(|| (0..stages * count).collect());

    let values =
        |it: &Variable| json!(Vec::from_iter((0..it.domain.len()).map(|at| it.domain.value(at))));
    let action = |(at, variable): (usize, &Variable)| {
        let chosen = |&row: &usize| {
            Some(rules.actions().positions(solution.policy[row].try_into().ok()?)[at])
        };
        json!({"name": variable.name, "values": values(variable), "cells": Vec::from_iter(rows.iter().map(chosen))})
    };
    let worths = Value::from_iter(rows.iter().map(|&row| rounded(solution.values[row])));
    let figures = rules.actions().0.iter().enumerate().map(action);
    let plane = Plane {
        variables: space
            .0
            .iter()
            .map(|it| json!({"name": it.name, "values": values(it)}))
            .collect(),
        figures: figures.chain([json!({"name": shown.worth(), "cells": worths})]).collect(),
        is_whole: states.is_none(),
        held,
        states,
        stages,
    };

    let (value, bound) = rules.start_value(solution);
    let worth = if solution.gain.is_some() { "gain" } else { shown.worth() };
    let accuracy = shown.accuracy().map_or(String::new(), |it| format!(" E{}.", &it[1..]));
    let (criterion, start) = (shown.criterion(), digits::figure(value, bound));
    let mut summary =
        vec![format!("Criterion: {criterion}. The {worth} from the start is {start}.{accuracy}")];
    summary.extend(solution.notes.iter().map(|note| format!("Note: {note}")));
    if !plane.is_whole {
        summary
            .push("The model is large, so the page holds only the maps through its start.".into());
    } else if stages < solution.stages() {
        summary.push(format!("The page holds only the first {stages} stages."));
    }
    let script = concat!(include_str!("web/plane.js"), include_str!("web/rules.js"));
    page::write(path, script, &json!({"name": name, "summary": summary, "plane": plane}))
}

/// The states that differ from `held` in at most two variables, for as many pairs as fit a page.
fn planes(space: Space, held: &[usize]) -> Vec<usize> {
    let (mut states, lens) =
        (BTreeSet::new(), Vec::from_iter(space.0.iter().map(|it| it.domain.len())));
    let pairs = (0..lens.len()).flat_map(|up| (0..up).map(move |across| (across, up)));
    for (across, up) in pairs {
        if states.len() + lens[across] * lens[up] <= MOST_CELLS {
            let mut positions = held.to_vec();
            states.extend((0..lens[across] * lens[up]).map(|cell| {
                (positions[across], positions[up]) = (cell / lens[up], cell % lens[up]);
                space.index(&positions)
            }));
        }
    }
    states.into_iter().collect()
}
