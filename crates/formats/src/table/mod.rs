//! The transition table: one row for each state, action and next state.

mod collect;
mod frame;
pub(crate) mod layout;
mod rewards;
mod write;

use std::io::Read;

use foldhash::HashMap;
use valiter_mdp::{Builder, Labels, Mdp};

use crate::names::Names;
use collect::Collector;
pub use frame::{Column, from_columns};
use layout::Layout;
pub use write::{losses, write};

use crate::error::{Faults, Result, listed, quoted, refuse};
use crate::sheet::Sheet;
use crate::{ReadOptions, label};

/// Reads a table of delimited text.
pub fn read(source: impl Read + Send, options: &ReadOptions) -> Result<Mdp> {
    let sheet = Sheet::open(source, |name| layout::is_known(name, options))?;
    let layout = Layout::new(&sheet.header, options)?;
    let notation = sheet.notation(&layout.number_columns());
    let collectors = sheet.fold(|collector: &mut Collector, rows, faults| {
        collector.add(&layout, notation, rows, faults)
    })?;
    build(collectors, &layout, options, "line")
}

fn build(
    collectors: Vec<Collector>,
    layout: &Layout,
    options: &ReadOptions,
    line_word: &'static str,
) -> Result<Mdp> {
    let (mut builder, mentions) = merge(collectors, layout)?;
    check_mentions(&builder.states, &mentions).finish(line_word)?;
    (builder.line_word, builder.excess_hint) = (line_word, layout.excess_hint());
    let mut notes = Vec::new();
    let minimize = match &options.reward_file {
        Some(_) if layout.reward.is_some() => {
            refuse!("the table has rewards of its own, so it takes no --reward-file")
        }
        Some(path) => {
            rewards::add(&mut builder, path, &mut notes).map_err(|error| error.in_file(path))?
        }
        None => layout.minimize,
    };
    let mut mdp = builder.build()?;
    mdp.minimize = minimize;
    mdp.notes.extend(notes);
    mdp.notes.extend(column_notes(layout, options));
    if !mentions.is_empty() {
        let names = listed(mentions.iter().map(|&(state, _)| mdp.states().get(state as usize)));
        mdp.notes.push(format!("states with no rows of their own are terminal: {names}"));
    }
    mdp.notes.extend(likeness_notes(&mdp));
    Ok(mdp)
}

/// Joins what the threads read. Also returns each state that has no rows, and its first line.
fn merge(collectors: Vec<Collector>, layout: &Layout) -> Result<(Builder, Vec<(u32, u32)>)> {
    let [mut states, mut actions, mut stacked] = <[Names; 3]>::default();
    let mut parts = Vec::new();
    for collector in collectors {
        stacked.absorb(collector.stacked);
        let numbers = (states.absorb(collector.states), actions.absorb(collector.actions));
        parts.push((numbers, collector.builder));
    }
    let (states, actions, stacked) = (states.sorted(), actions.sorted(), stacked.sorted().labels);
    if let Some(column) = layout.stack.filter(|_| stacked.len() > 1) {
        let (name, count, first) = (&layout.names[column], stacked.len(), stacked.get(0));
        refuse!(
            "the column '{name}' stacks {count} models; pick one, as in --select {name}={first}"
        );
    }
    if states.labels.is_empty() && !layout.select.is_empty() {
        let wanted =
            |(column, value): &(usize, String)| format!("{}={value}", layout.names[*column]);
        refuse!("no row has {}", listed(layout.select.iter().map(wanted)));
    }

    let action_labels = match layout.action {
        Some(_) => actions.labels,
        None => [""].into_iter().collect(),
    };
    let mut builder = Builder::new(states.labels, action_labels);
    for ((mut state_indices, mut action_indices), mut part) in parts {
        state_indices.iter_mut().for_each(|index| *index = states.indices[*index as usize]);
        action_indices.iter_mut().for_each(|index| *index = actions.indices[*index as usize]);
        let action = |action| *action_indices.get(action as usize).unwrap_or(&0);
        part.renumber(|state| state_indices[state as usize], action);
        builder.append(part);
    }
    Ok((builder, states.mentions))
}

/// Finds the states without rows that are another state, typed differently.
fn check_mentions(states: &Labels, mentions: &[(u32, u32)]) -> Faults {
    let mut faults = Faults::default();
    if mentions.is_empty() || states.is_numbered() {
        return faults;
    }
    let likeness = |&(state, line)| (label::likeness(&states.get(state as usize)), (state, line));
    let mut suspects: HashMap<_, _> = mentions.iter().map(likeness).collect();
    for (state, name) in (0..).zip(states.iter()) {
        let likeness = label::likeness(&name);
        if let Some(&(suspect, line)) = suspects.get(&likeness).filter(|found| found.0 != state) {
            let (suspect, name) = (quoted(&*states.get(suspect as usize)), quoted(&*name));
            faults.add(
                line,
                format!(
                    "the next state {suspect} has no rows, and differs from the state {name} only \
                     in case, spaces or spelling; write both alike, or rename one"
                ),
            );
            suspects.remove(&likeness);
        }
    }
    faults
}

fn column_notes(layout: &Layout, options: &ReadOptions) -> Vec<String> {
    let mut notes = Vec::new();
    let ignored = layout.unused.iter().filter(|&&column| Some(column) != layout.stack);
    let ignored = listed(ignored.map(|&column| &layout.names[column]));
    if !ignored.is_empty() {
        notes.push(format!("these columns were ignored: {ignored}"));
    }
    match layout.reward.map(|column| &layout.names[column]) {
        None if options.reward_file.is_none() => {
            notes.push("no column is called 'reward' or 'cost', so every reward is 0".into());
        }
        Some(name) if !layout.minimize && layout::plain(name).contains("cost") => {
            notes.push(format!("'{name}' is read as a reward; for a cost, add --minimize"));
        }
        _ => {}
    }
    notes
}

/// Labels that have rows may differ only in case, as genotypes do, but it is more often a slip.
fn likeness_notes(mdp: &Mdp) -> Vec<String> {
    // Larger tables are written by programs.
    const MOST_TYPED: usize = 20_000;
    let note = |kind: &str, labels: &Labels| {
        if labels.is_numbered() || labels.len() > MOST_TYPED {
            return None;
        }
        let mut seen = HashMap::default();
        let (one, other) = labels.iter().find_map(|name| {
            seen.insert(label::likeness(&name), name.clone()).map(|other| (other, name))
        })?;
        let (one, other) = (quoted(&*one), quoted(&*other));
        Some(format!("{one} and {other} look alike, but are read as two {kind}"))
    };
    [note("states", mdp.states()), note("actions", mdp.actions())].into_iter().flatten().collect()
}
