//! The transition table: one row for each state, action and next state.

pub(crate) mod alike;
pub(crate) mod collect;
pub(crate) mod frame;
pub(crate) mod layout;
mod remarks;
mod write;

use std::io::Read;

use valiter_mdp::{Builder, Mdp};

use crate::names::Names;
use collect::Collector;
pub use frame::Column;
use layout::Layout;
use remarks::Remarks;
pub use write::{check_writable, losses, write};

use crate::error::{Result, listed, refuse};
use crate::sheet::Sheet;
use crate::{ReadOptions, rewards, terminal};

/// Reads a table of delimited text.
pub fn read(sheet: Sheet<impl Read + Send>, options: &ReadOptions) -> Result<Mdp> {
    let has_numbers = sheet.has_numbers();
    let layout = Layout::new(&sheet.header, options, |column| has_numbers[column])?;
    let notation = sheet.notation(&layout.number_columns());
    let mut remarks = Remarks::default();
    sheet.sample_remarks(|rows| remarks.sample(rows, &layout));
    let collectors = sheet.fold(|collector: &mut Collector, rows, faults| {
        collector.add(&layout, &remarks, notation, rows, faults)
    })?;
    build(collectors, &layout, &remarks, options, "line")
}

fn build(
    collectors: Vec<Collector>,
    layout: &Layout,
    remarks: &Remarks,
    options: &ReadOptions,
    line_word: &'static str,
) -> Result<Mdp> {
    let (mut builder, mentions) = merge(collectors, layout)?;
    alike::check_mentions(&builder.states, &mentions).finish(line_word)?;
    (builder.line_word, builder.excess_hint) = (line_word, layout.excess_hint());
    builder.extras = layout.extras.iter().map(|extra| extra.1.clone()).collect();
    builder.has_rates = layout.has_rates;
    let mut notes = Vec::new();
    builder.minimize = match options.has_reward_table() {
        true if layout.reward.is_some() => {
            refuse!("the table has rewards of its own, so it takes no --reward-file")
        }
        true => rewards::add(&mut builder, options, &mut notes)?,
        false => layout.minimize,
    };
    let (states, actions) = (alike::pairs(&builder.states), alike::pairs(&builder.actions));
    let likenesses = [
        alike::note("states", &builder.states, &states),
        alike::note("actions", &builder.actions, &actions),
    ];
    let likenesses = likenesses.into_iter().flatten();
    let mut mdp = builder.build().or_else(|error| {
        refuse!(
            "{}",
            Vec::from_iter([error.to_string()].into_iter().chain(likenesses.clone())).join("\n")
        )
    })?;
    mdp.reward_name = layout.reward.map(|column| layout.names[column].clone());
    mdp.lacks_reward = layout.action.is_some() && !layout.pays() && !options.has_reward_table();
    alike::check_split(&mdp, &states)?;
    remarks.check(&mdp)?;
    mdp.notes.extend(notes.into_iter().chain(column_notes(layout, options)).chain(likenesses));
    let named = terminal::named(&options.terminal);
    let rowless = mentions.iter().map(|&(state, _)| mdp.states().get(state as usize));
    let note = terminal::note(rowless.filter(|name| !named.contains(&**name)));
    mdp.notes.extend(note);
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

fn column_notes(layout: &Layout, options: &ReadOptions) -> Vec<String> {
    let mut notes = Vec::new();
    let ignored =
        layout.unused.iter().filter(|&&it| Some(it) != layout.stack && !layout.is_extra(it));
    let ignored = listed(ignored.map(|&column| &layout.names[column]));
    if !ignored.is_empty() {
        notes.push(format!("these columns were ignored: {ignored}"));
    }
    match layout.reward.map(|column| &layout.names[column]) {
        None if !options.has_reward_table() && !layout.pays() && !options.needs_no_reward => {
            notes.push("no column is called 'reward' or 'cost', so every reward is 0".into());
        }
        Some(name) if !layout.minimize && layout::plain(name).contains("cost") => {
            notes.push(format!("'{name}' is read as a reward; for a cost, add --minimize"));
        }
        _ => {}
    }
    notes
}
