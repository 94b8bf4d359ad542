//! A policy for a model, from what the user typed: `uniform`, `logged`, a table, or a run.

use std::path::Path;

use valiter_mdp::{Mdp, Policy};

use super::Agent;
use super::grading::PolicyTable;
use crate::{Error, Result};

/// The policy that `name` stands for: one, or one for each stage.
pub fn policies(name: &str, mdp: &Mdp) -> Result<Vec<Policy>> {
    if name.eq_ignore_ascii_case("uniform") {
        return Ok(vec![Policy::uniform(mdp)]);
    } else if name.eq_ignore_ascii_case("logged")
        && (mdp.is_observed() || !Path::new(name).exists())
    {
        return Ok(vec![Policy::logged(mdp)?]);
    }
    match learned(name, mdp)? {
        Some(table) => Ok(vec![table.policy]),
        None if !Path::new(name).exists() => Err(Error::Input(format!(
            "there is no policy file '{name}'; give a table with the columns state and action, a \
             run folder or 'uniform'"
        ))),
        None => Ok(valiter_formats::read_policy(Path::new(name), mdp)?),
    }
}

/// What the agent does in `mdp`, if `name` is a run's folder or a policy file.
pub fn learned(name: &str, mdp: &Mdp) -> Result<Option<PolicyTable>> {
    stored_agent(name)?.map(|mut agent| PolicyTable::of(&mut agent, mdp, true)).transpose()
}

/// The agent, if `name` is a run's folder or a policy file.
pub fn stored_agent(name: &str) -> Result<Option<Agent>> {
    let path = Path::new(name);
    let stored = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("safetensors"));
    (stored || path.is_dir()).then(|| Agent::load(path)).transpose()
}
