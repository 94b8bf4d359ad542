//! Logs: rows of observed steps, or a panel of units and times, counted into a model.

mod collect;
mod layout;
mod panel;
mod tally;
mod time;

use std::io::Read;

use foldhash::HashMap;
use valiter_mdp::{Builder, Mdp, Outcome, Sample};

use collect::{EMPTY, LogCollector};
use layout::LogLayout;
pub use layout::{as_table, count_column, fits, is_header, is_known};

use crate::error::{Result, listed, quoted, refuse};
use crate::names::Names;
use crate::number::Notation;
use crate::sheet::Sheet;
use crate::table::layout::plain;
use crate::table::{Column, alike, frame};
use crate::{ReadOptions, rewards, terminal};

/// What holds for the whole of one log.
#[derive(Clone, Copy)]
struct Reading<'a> {
    layout: &'a LogLayout,
    options: &'a ReadOptions,
    notation: Notation,
    line_word: &'static str,
}

/// Reads a log of delimited text.
pub fn read(sheet: Sheet<impl Read + Send>, options: &ReadOptions) -> Result<Mdp> {
    let layout = &LogLayout::new(&sheet.header, options)?;
    let notation = sheet.notation(&layout.number_columns());
    let parts = sheet
        .fold(|part: &mut LogCollector, rows, faults| part.add(layout, notation, rows, faults))?;
    build(parts, Reading { layout, options, notation, line_word: "line" })
}

/// Reads a log that is in memory.
pub fn from_columns(names: &[String], columns: &[Column], options: &ReadOptions) -> Result<Mdp> {
    let layout = &LogLayout::new(names, options)?;
    let (len, numbers) =
        (frame::common_len(names, columns, layout.state)?, layout.number_columns());
    let notation = frame::notation(columns, &numbers);
    let add = |part: &mut LogCollector, rows: &mut _, faults: &mut _| {
        part.add(layout, notation, rows, faults)
    };
    let parts = frame::fold(columns, len, &numbers, |at| layout.reads(at), add)?;
    build(parts, Reading { layout, options, notation, line_word: "row" })
}

fn build(mut parts: Vec<LogCollector>, reading: Reading) -> Result<Mdp> {
    let Reading { layout, options, line_word, .. } = reading;
    let (mut states, mut actions) = (Names::default(), Names::default());
    let absorb = |part: &mut LogCollector| {
        (
            states.absorb(std::mem::take(&mut part.states)),
            actions.absorb(std::mem::take(&mut part.actions)),
        )
    };
    let numbers: Vec<_> = parts.iter_mut().map(absorb).collect();
    let (states, actions) = (states.sorted(), actions.sorted());
    let (mut tallies, mut censored, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for (part, (own_states, own_actions)) in parts.iter_mut().zip(numbers) {
        let index = |own: &[u32], indices: &[u32], number: u32| match own.get(number as usize) {
            Some(&number) => indices[number as usize],
            None => number,
        };
        let state = |number| index(&own_states, &states.indices, number);
        let action = |number| index(&own_actions, &actions.indices, number);
        part.panel
            .iter_mut()
            .for_each(|row| (row.state, row.action) = (state(row.state), action(row.action)));
        let own = std::mem::take(&mut part.tallies).drain();
        tallies.extend(
            own.map(|((from, by, to, ends), it)| ((state(from), action(by), state(to), ends), it)),
        );
        censored.extend(part.censored.drain(..).map(|(from, by)| (state(from), action(by))));
    }
    if layout.next_state.is_none() {
        notes.extend(panel::count(&mut parts, &reading)?);
        let LogCollector { tallies: counted, censored: last, .. } = parts.swap_remove(0);
        (tallies, censored) = (counted.drain().collect(), last);
    } else if !censored.is_empty() {
        notes.push(format!("rows without a next state, which are no steps: {}", censored.len()));
    }
    if tallies.is_empty() {
        let wanted =
            |(column, value): &(usize, String)| format!("{}={value}", layout.names[*column]);
        match layout.select.is_empty() {
            true => refuse!("the log has no steps"),
            false => refuse!("no step has {}", listed(layout.select.iter().map(wanted))),
        }
    }
    alike::check_mentions(&states.labels, &states.mentions).finish(line_word)?;
    for (kinds, labels) in [("states", &states.labels), ("actions", &actions.labels)] {
        notes.extend(alike::note(kinds, labels, &alike::pairs(labels)));
    }
    let is_label = |name: &str| states.labels.iter().any(|label| label == name);
    let marked = states.labels.iter().filter(|it| it.starts_with('#')).take(100);
    if let Some(name) = { marked }.find(|name| is_label(&name[1..])) {
        refuse!(
            "if the rows of the state {} are commented out, put a space after the #, and otherwise rename it",
            quoted(&*name)
        );
    }

    let action_labels =
        if layout.action.is_some() { actions.labels } else { [""].into_iter().collect() };
    let (mut builder, mut samples) =
        (Builder::new(states.labels, action_labels), HashMap::default());
    for pair in
        tally::sorted(tallies).chunk_by(|one, other| (one.0.0, one.0.1) == (other.0.0, other.0.1))
    {
        let count = pair.iter().map(|it| it.1.count).sum();
        for &((state, action, next, terminated), tally) in pair {
            let outcome = Outcome {
                next,
                probability: tally.count / count,
                reward: tally.mean(),
                terminated,
            };
            builder.add(state as usize, action as usize, outcome);
        }
        let scatter = pair.iter().map(|it| it.1.scatter()).sum();
        samples.insert((pair[0].0.0, pair[0].0.1), Sample { count, scatter });
    }
    notes.extend(column_notes(layout));
    let own = layout.reward.map(|(_, is_cost)| is_cost);
    let options = &ReadOptions { format: Some(crate::Format::Log), ..options.clone() };
    builder.minimize =
        rewards::settle(&mut builder, own, layout.action.is_some(), options, &mut notes)?;
    let mut mdp = builder.build()?;
    mdp.lacks_reward = layout.action.is_some() && own.is_none() && !options.has_reward_table();
    mdp.notes.extend(notes);
    censored.retain(|&(state, action)| action != EMPTY && mdp.pairs(state as usize).is_empty());
    censored.sort_unstable();
    observed(mdp, |state, action| samples[&(state, action)], &censored, &options.terminal)
}

fn column_notes(layout: &LogLayout) -> impl Iterator<Item = String> {
    let ignored = listed(layout.unused.iter().map(|&column| &layout.names[column]));
    let count =
        layout.count.map(|at| &layout.names[at]).filter(|name| !plain(name).starts_with("count"));
    let reward = layout.reward.filter(|it| !it.1).map(|it| &layout.names[it.0]);
    let notes = [
        (!ignored.is_empty()).then(|| format!("these columns were ignored: {ignored}")),
        count.map(|name| format!("'{name}' is read as the number of times that each row was seen")),
        reward
            .filter(|name| plain(name).contains("cost"))
            .map(|name| format!("'{name}' is read as a reward; for a cost, add --minimize")),
    ];
    notes.into_iter().flatten()
}

/// `counted` as a model from data, with the `sample` behind each state and action.
///
/// A state that the data never leave is unknown, unless it is named in `terminal`, episodes end on
/// the way into it, or there are neither rewards nor decisions. It gets a stand-in for the action that `taken` there
/// has, or else for the commonest.
pub fn observed(
    mut counted: Mdp,
    sample: impl Fn(u32, u32) -> Sample,
    taken: &[(u32, u32)],
    terminal: &[String],
) -> Result<Mdp> {
    counted.observe(sample)?;
    let (named, states) = (terminal::named(terminal), counted.states());
    let (mut is_entered, mut is_ending, mut pays) =
        (vec![false; states.len()], vec![false; states.len()], false);
    for outcome in (0..counted.pair_count()).flat_map(|pair| counted.outcomes(pair)) {
        let seen = if outcome.terminated { &mut is_ending } else { &mut is_entered };
        (seen[outcome.next as usize], pays) = (true, pays || outcome.reward != 0.0);
    }
    let is_named = |state: usize| !named.is_empty() && named.contains(&*states.get(state));
    let is_open = |&state: &usize| {
        counted.pairs(state).is_empty()
            && counted.terminal_value(state) == 0.0
            && (is_entered[state] || !is_ending[state])
            && !is_named(state)
    };
    let unknown: Vec<_> = (0..states.len()).filter(is_open).collect();
    let names = listed(unknown.iter().map(|&state| states.get(state)));
    let Some(stand_in) = counted
        .stand_in(|state| !is_named(state))
        .filter(|_| (pays || counted.actions().len() > 1) && !unknown.is_empty())
    else {
        let note = format!(
            "the data do not show what follows these states, so the chain stops there: {names}"
        );
        counted.notes.extend((!unknown.is_empty()).then_some(note));
        return Ok(counted);
    };
    let note = format!(
        "the data do not show what follows these states, so they are unknown: {names}. Each counts \
         as {}, the state that {}, and its action is no advice. If episodes end in one, name it \
         with --terminal",
        quoted(&*states.get(stand_in.state)),
        if counted.minimize { "costs most" } else { "pays least" }
    );
    let action = |state: u32| {
        let own = taken.get(taken.partition_point(|it| it.0 < state)).filter(|it| it.0 == state);
        (state, own.map_or(stand_in.usual_action, |it| it.1))
    };
    let mut mdp =
        counted.with_unseen(unknown.iter().map(|&state| action(state as u32)), &stand_in)?;
    mdp.notes.push(note);
    Ok(mdp)
}
