//! A policy as a table with a column for each variable, such as `--out` writes.

use std::collections::HashMap;
use std::path::Path;

use valiter_mdp::check_memory;
use valiter_rules::{Domain, Rules, Variable};

use crate::{Error, Result};

/// Stands for a state that has had no row yet.
const UNSET: i64 = -2;

/// The number of each state's action, or a row of them for each stage of the `horizon` if the table
/// has a `stage` column. Nothing if `path` is no table with a column for every variable.
pub fn read_policy(path: &Path, rules: &Rules, horizon: Option<usize>) -> Result<Option<Vec<i64>>> {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    if !path.is_file() || !["csv", "tsv", "txt", "xlsx"].iter().any(|known| ending == *known) {
        return Ok(None);
    }
    let ((states, _), stage_name) = (rules.sizes()?, rules.unused("stage"));
    let variables: Vec<&Variable> = rules.states().0.iter().chain(rules.actions().0).collect();
    let names: Vec<&str> = variables.iter().map(|variable| variable.name.as_str()).collect();
    let (mut known, mut policy) = (vec![HashMap::new(); variables.len()], Vec::new());
    let is_ours = valiter_formats::read_columns(path, &names, &[&stage_name], |cells| {
        let stages = if cells.len() > names.len() { horizon.unwrap_or(1) } else { 1 };
        if policy.is_empty() {
            let bytes = 8.0 * stages as f64 * states as f64;
            check_memory(bytes, || "the policy".into()).map_err(|error| error.to_string())?;
            policy = vec![UNSET; stages * states];
        }
        let stage = cells.get(names.len()).map_or(0.0, |cell| cell.1);
        if !(stage.fract() == 0.0 && (0.0..stages as f64).contains(&stage)) {
            return Err(format!("stage {} lies outside the horizon", cells[names.len()].0));
        }
        let count = rules.states().0.len();
        let acts =
            count == names.len() || cells[count..names.len()].iter().any(|cell| !cell.0.is_empty());
        let mut positions = Vec::with_capacity(names.len());
        for at in 0..if acts { names.len() } else { count } {
            let (text, number) = cells[at];
            if !known[at].contains_key(text) {
                let is_text = number.is_nan() || matches!(variables[at].domain, Domain::Labels(_));
                let found =
                    variables[at].find(&if is_text { text.into() } else { number.to_string() });
                known[at].insert(text.to_owned(), found.map_err(|error| error.to_string())?);
            }
            positions.push(known[at][text]);
        }
        let state = rules.states().index(&positions[..count]);
        let action = if acts { rules.actions().index(&positions[count..]) as i64 } else { -1 };
        match std::mem::replace(&mut policy[stage as usize * states + state], action) {
            UNSET => Ok(()),
            _ => Err(format!("the state {} comes twice", rules.states().describe(state))),
        }
    })?;
    if is_ours && policy.is_empty() {
        return Err(Error::Input(format!("{}: the table has no rows", path.display())));
    }
    policy.iter_mut().for_each(|action| *action = (*action).max(-1));
    Ok(is_ours.then_some(policy))
}
