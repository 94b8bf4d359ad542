//! A second file that gives the reward of each state and action, as mdpsolver keeps it.

use std::fs::File;
use std::path::Path;

use foldhash::HashMap;
use valiter_mdp::Builder;

use super::layout::{self, Header, Role};
use crate::error::{Faults, Result, quoted, refuse};
use crate::finder::{Finder, is_commented_out};
use crate::sheet::Sheet;
use crate::{ReadOptions, text};

struct Entry {
    reward: f64,
    line: u32,
    used: bool,
}

/// Gives each transition the reward of its pair, and returns whether the rewards are costs.
pub fn add(builder: &mut Builder, path: &Path, notes: &mut Vec<String>) -> Result<bool> {
    let options = ReadOptions::default();
    let sheet = Sheet::open(text(File::open(path)?), |name| layout::is_known(name, &options))?;
    let header = Header::new(&sheet.header, &options)?;
    if header.get(Role::NextState).is_some() {
        refuse!("a reward file has one row for each state and action, and no next state");
    }
    let (state, action) = (header.require(Role::State)?, header.get(Role::Action));
    if builder.actions.len() > 1 {
        header.require(Role::Action)?;
    }
    let (reward, minimize) = match header.reward()? {
        Some(found) => found,
        None => (header.require(Role::Reward)?, false),
    };
    let notation = sheet.notation(&[reward]);
    let states = Finder::new("state", &builder.states);
    let actions = Finder::new("action", &builder.actions);
    let mut entries = HashMap::default();
    sheet.for_each(|rows, row, faults| {
        let line = rows.lines[row];
        let mut read = || {
            let action = action.map_or(Ok(0), |column| actions.find(rows.cell(row, column)))?;
            let pair = (states.find(rows.cell(row, state))? as u32, action as u32);
            let reward = notation.parse(rows.cell(row, reward));
            let reward = reward.map_err(|cause| format!("the reward {cause}"))?;
            if !reward.is_finite()
                && reward != if minimize { f64::INFINITY } else { -f64::INFINITY }
            {
                return Err(format!("the reward is {reward}; it must be a finite number"));
            }
            match entries.insert(pair, Entry { reward, line, used: false }) {
                Some(first) => Err(format!("line {} has this state and action too", first.line)),
                None => Ok(()),
            }
        };
        let heads = [rows.cell(row, 0), rows.cell(row, state)];
        if !faults.is_full() && !is_commented_out(heads, &states, &actions) {
            read().unwrap_or_else(|cause| faults.add(line, cause));
        }
    })?;

    if entries.is_empty() {
        refuse!("the reward file has no rows under its header");
    }
    let mut unrewarded = None;
    builder.set_rewards(|state, action| match entries.get_mut(&(state, action)) {
        Some(entry) => {
            entry.used = true;
            entry.reward
        }
        None => {
            unrewarded.get_or_insert((state, action));
            0.0
        }
    });
    let name = |(state, action): (u32, u32)| {
        let state = quoted(&*builder.states.get(state as usize));
        format!("state {state}, action {}", quoted(&*builder.actions.get(action as usize)))
    };
    if let Some(pair) = unrewarded {
        let pair = name(pair);
        notes.push(format!("pairs that the reward file leaves out, such as {pair}, pay 0"));
    }
    let mut faults = Faults::default();
    let is_lost = |entry: &Entry| !entry.used && entry.reward != 0.0 && entry.reward.is_finite();
    for (&pair, entry) in entries.iter().filter(|(_, entry)| is_lost(entry)) {
        let state = builder.states.get(pair.0 as usize);
        let advice = match action {
            Some(_) => String::new(),
            None => format!("; take it out, and give --terminal {state}={}", entry.reward),
        };
        faults.add(entry.line, format!("{} has a reward but no transitions{advice}", name(pair)));
    }
    faults.finish("line").map(|()| minimize)
}
