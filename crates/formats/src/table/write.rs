//! Writes a model as a transition table.

use std::io::{self, Write};

use valiter_mdp::{Labels, Mdp, Outcome};

use crate::label;
use crate::number::shortest;

/// Writes one row for each outcome, with `separator` between the cells.
pub fn write(mdp: &Mdp, separator: u8, mut output: impl Write) -> io::Result<()> {
    let outcomes = || (0..mdp.pair_count()).flat_map(|pair| mdp.outcomes(pair));
    let has_actions = mdp.actions().len() > 1 || !mdp.actions().get(0).is_empty();
    let has_endings = outcomes().any(|outcome| outcome.terminated);
    let reward = if mdp.minimize { "cost" } else { "reward" };
    let wanted = [true, has_actions, true, true, true, has_endings];
    let mut line = Vec::new();
    let mut row = |cells: [&str; 6]| {
        line.clear();
        for (cell, _) in cells.iter().zip(wanted).filter(|cell| cell.1) {
            line.extend_from_slice(cell.as_bytes());
            line.push(separator);
        }
        line.pop();
        line.push(b'\n');
        output.write_all(&line)
    };
    row(["state", "action", "next_state", "probability", reward, "terminated"])?;

    let (states, actions) = (cells(mdp.states(), separator), cells(mdp.actions(), separator));
    let mut buffers = [zmij::Buffer::new(), zmij::Buffer::new()];
    let mut write = |state: usize, pair: usize, outcome: Outcome| {
        let [probability, reward] = &mut buffers;
        row([
            &states.get(state),
            &actions.get(mdp.action(pair)),
            &states.get(outcome.next as usize),
            shortest(outcome.probability, probability),
            shortest(outcome.reward, reward),
            if outcome.terminated { "true" } else { "false" },
        ])
    };
    let mut named: Vec<bool> =
        (0..states.len()).map(|state| !mdp.pairs(state).is_empty()).collect();
    let mut last = None;
    for state in 0..states.len() {
        for pair in mdp.pairs(state) {
            for outcome in mdp.outcomes(pair) {
                write(state, pair, outcome)?;
                named[outcome.next as usize] = true;
                last = Some((state, pair, outcome));
            }
        }
    }
    // A terminal state that nothing leads to is kept by a row of probability 0.
    if let Some((state, pair, outcome)) = last {
        for (next, _) in (0..).zip(named).filter(|(_, named)| !named) {
            write(state, pair, Outcome { next, probability: 0.0, ..outcome })?;
        }
    }
    Ok(())
}

/// Each label as it stands in the file. It is quoted once here, and not again in each of its rows.
fn cells(labels: &Labels, separator: u8) -> Labels {
    let writer = csv_core::WriterBuilder::new().delimiter(separator).build();
    let cell = |label| match label::to_cell(label) {
        cell if writer.should_quote(cell.as_bytes()) => {
            format!("\"{}\"", cell.replace('"', "\"\"")).into()
        }
        cell => cell,
    };
    labels.iter().map(cell).collect()
}

/// A note on what `mdp` has that a table cannot hold, if anything.
pub fn losses(mdp: &Mdp) -> Option<String> {
    let lost = [
        mdp.gamma.map(|gamma| format!("the discount {gamma}")),
        mdp.given_start().map(|_| "the start distribution".into()),
        mdp.max_episode_steps.map(|steps| format!("the time limit of {steps} steps")),
    ];
    let lost: Vec<String> = lost.into_iter().flatten().collect();
    let note = format!("a table cannot hold {}; an .npz file can", lost.join(" or "));
    (!lost.is_empty()).then_some(note)
}
