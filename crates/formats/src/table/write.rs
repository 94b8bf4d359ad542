//! Writes a model as a transition table.

use std::hint::black_box;
use std::io::{self, Write};

use valiter_mdp::{Clock, Extra, Labels, Mdp, Outcome};

use super::layout::is_known;
use crate::ReadOptions;
use crate::error::{Result, quoted, refuse};
use crate::label;
use crate::number::shortest;

/// The next states of so many rows are looked up together, so that their cache misses overlap.
const BATCH: usize = 1024;

/// A state, one of its actions, one outcome of that, and its place among the model's outcomes.
type Row = (usize, usize, Outcome, usize);

/// Writes one row for each outcome, with `separator` between the cells.
pub fn write(mdp: &Mdp, separator: u8, mut output: impl Write) -> io::Result<()> {
    let mdp = &*mdp.with_all_stages();
    let has_actions = mdp.actions().len() > 1 || !mdp.actions().get(0).is_empty();
    let mut outcomes = (0..mdp.pair_count()).flat_map(|pair| mdp.outcomes(pair));
    let has_endings = outcomes.any(|outcome| outcome.terminated);
    let wanted = [true, has_actions, true, true, !mdp.lacks_reward, has_endings];
    let add_cells = |text: &mut Vec<u8>, cells: [&[u8]; 6]| {
        for (cell, _) in cells.iter().zip(wanted).filter(|cell| cell.1) {
            text.extend_from_slice(cell);
            text.push(separator);
        }
        text.pop();
    };
    let sojourns = if let Clock::Rates(sojourns) = mdp.clock() { Some(sojourns) } else { None };
    let extras = Vec::from_iter(mdp.extras().iter().filter(|it| it.0 != Extra::MeanSojourn));
    let (mut text, names) = (Vec::new(), Cells::new(&column_names(mdp, &extras), separator));
    let chance = if sojourns.is_some() { "rate" } else { "probability" };
    let [state, action, next, chance, ends] =
        ["state", "action", "next_state", chance, "terminated"].map(str::as_bytes);
    add_cells(&mut text, [state, action, next, chance, names.get(0), ends]);
    (1..=extras.len()).for_each(|at| text.extend([&[separator], names.get(at)].concat()));
    text.push(b'\n');

    let (states, actions) =
        (Cells::new(mdp.states(), separator), Cells::new(mdp.actions(), separator));
    let mut write_out = |batch: &mut Vec<Row>| {
        let next_states: Vec<_> = batch.iter().map(|row| states.get(row.2.next as usize)).collect();
        black_box(next_states.iter().fold(0, |all, cell| all ^ cell.first().unwrap_or(&0)));
        let [probability, reward] = &mut [zmij::Buffer::new(), zmij::Buffer::new()];
        for ((state, action, outcome, at), next_state) in batch.drain(..).zip(next_states) {
            let chance = outcome.probability / sojourns.map_or(1.0, |sojourns| sojourns[at]);
            let cells = [
                states.get(state),
                actions.get(action),
                next_state,
                shortest(chance, probability).as_bytes(),
                shortest(outcome.reward, reward).as_bytes(),
                if outcome.terminated { b"true" } else { b"false" },
            ];
            add_cells(&mut text, cells);
            for number in extras.iter().map(|(_, column)| column[at]) {
                text.push(separator);
                text.extend(if number.is_nan() { "" } else { shortest(number, reward) }.as_bytes());
            }
            text.push(b'\n');
        }
        output.write_all(&text).map(|()| text.clear())
    };
    let mut batch = Vec::new();
    rows(mdp).try_for_each(|row| {
        batch.push(row);
        if batch.len() < BATCH { Ok(()) } else { write_out(&mut batch) }
    })?;
    write_out(&mut batch)
}

/// The name of the reward's column, and then those of the `extras`.
fn column_names(mdp: &Mdp, extras: &[&(Extra, Vec<f64>)]) -> Labels {
    let (usual, per_time) =
        if mdp.minimize { ("cost", "cost_rate") } else { ("reward", "reward_rate") };
    let name = |extra: &Extra| {
        if *extra == Extra::RewardRate { per_time.into() } else { extra.name().to_owned() }
    };
    // A measure with one of our names must not be taken for the reward.
    let is_ours = |name: &&str| is_known(name, &ReadOptions::default());
    let own = mdp.reward_name.as_deref().filter(|_| mdp.measures().iter().skip(1).any(is_ours));
    [own.unwrap_or(usual).into()].into_iter().chain(extras.iter().map(|it| name(&it.0))).collect()
}

fn rows(mdp: &Mdp) -> impl Iterator<Item = Row> {
    let states = 0..mdp.states().len();
    let of_pair = move |state, pair| {
        mdp.outcomes(pair)
            .zip(mdp.outcome_range(pair))
            .map(move |(it, at)| (state, mdp.action(pair), it, at))
    };
    let of_state = move |state| mdp.pairs(state).flat_map(move |pair| of_pair(state, pair));
    // One forbidden action is what makes a state's worth infinite.
    let forbidden = move |state: usize| {
        let reward = Some(mdp.terminal_value(state))
            .filter(|worth| worth.is_infinite() && mdp.pairs(state).is_empty())?;
        Some((
            state,
            0,
            Outcome { next: state as u32, probability: 1.0, reward, terminated: false },
            0,
        ))
    };
    let has_rows = |state| !mdp.pairs(state).is_empty() || forbidden(state).is_some();
    let mut named: Vec<bool> = states.clone().map(has_rows).collect();
    if named.contains(&false) {
        states.clone().flat_map(of_state).for_each(|row| named[row.2.next as usize] = true);
    }
    // A terminal state that nothing leads to is kept by a row of probability 0.
    let last = states.clone().rev().find_map(|state| of_state(state).last());
    let strays = (0..).zip(named).filter(|(_, named)| !named).filter_map(move |(next, _)| {
        last.map(|(state, action, last, at)| {
            (state, action, Outcome { next, probability: 0.0, ..last }, at)
        })
    });
    states.flat_map(move |state| of_state(state).chain(forbidden(state))).chain(strays)
}

/// Each label as it stands in the file. It is quoted once here, and not again in each of its rows.
struct Cells {
    text: Vec<u8>,
    starts: Vec<usize>,
}

impl Cells {
    fn new(labels: &Labels, separator: u8) -> Self {
        let writer = csv_core::WriterBuilder::new().delimiter(separator).build();
        let (mut text, mut starts) = (Vec::new(), vec![0]);
        for mut cell in labels.iter().map(label::to_cell) {
            if writer.should_quote(cell.as_bytes()) {
                cell = format!("\"{}\"", cell.replace('"', "\"\"")).into();
            }
            text.extend_from_slice(cell.as_bytes());
            starts.push(text.len());
        }
        Self { text, starts }
    }

    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        &self.text[self.starts[index]..self.starts[index + 1]]
    }
}

/// Refuses a model whose table would have other values.
pub fn check_writable(mdp: &Mdp) -> Result<()> {
    match mdp.terminal_values().iter().find(|(_, worth)| worth.is_finite()) {
        Some(&(state, worth)) => refuse!(
            "a table cannot hold that terminal state {} is worth {worth}; an .npz file can",
            quoted(&*mdp.states().get(state as usize))
        ),
        None => Ok(()),
    }
}

/// A note on what `mdp` has that a table cannot hold, if anything.
pub fn losses(mdp: &Mdp) -> Option<String> {
    let lost = [
        mdp.gamma.map(|gamma| format!("the discount {gamma}")),
        mdp.given_start().map(|_| "the start distribution".into()),
        mdp.is_observed().then(|| "the counts behind the probabilities".into()),
        mdp.state_sets.first().map(|_| "the labels of sets of states".into()),
        mdp.max_episode_steps.map(|steps| format!("the time limit of {steps} steps")),
    ];
    let lost: Vec<String> = lost.into_iter().flatten().collect();
    let note = format!("a table cannot hold {}; an .npz file can", lost.join(" or "));
    (!lost.is_empty()).then_some(note)
}
