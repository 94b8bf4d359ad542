//! The arrays for what a model may have beyond one reward: measures, times, stages and named sets.

use std::io::{self, Read, Seek, Write};

use valiter_mdp::{Builder, Extra, Labels, Mdp, Outcome, PairRows, PerEntry, Transition};

use super::{NpzReader, NpzWriter, scalar};
use crate::error::{Result, refuse};

/// Each of these has one number for each transition.
const FIXED: [(&str, Extra); 4] = [
    ("durations", Extra::Duration),
    ("mean_sojourns", Extra::MeanSojourn),
    ("reward_rates", Extra::RewardRate),
    ("stages", Extra::Stage),
];
const OTHERS: [&str; 7] = [
    "measures",
    "measure_names",
    "reward_name",
    "lacks_reward",
    "set_names",
    "set_sizes",
    "set_states",
];

pub fn is_known(name: &str) -> bool {
    OTHERS.contains(&name) || FIXED.iter().any(|it| it.0 == name)
}

/// Whether a reader that ignored these arrays would solve another problem.
pub fn are_essential(mdp: &Mdp) -> bool {
    mdp.lacks_reward || mdp.extras().iter().any(|it| !matches!(it.0, Extra::Measure(_)))
}

pub fn write(mdp: &Mdp, file: &mut NpzWriter<impl Write + Seek>) -> io::Result<()> {
    let (count, mut measures) = (mdp.outcome_count(), Vec::new());
    for (extra, column) in mdp.extras() {
        match FIXED.iter().find(|it| it.1 == *extra) {
            Some((name, _)) => file.floats(name, &[count], column.iter().copied())?,
            None => measures.push((extra.name(), column)),
        }
    }
    if !measures.is_empty() {
        file.texts("measure_names", &[measures.len()], &measures.iter().map(|it| it.0).collect())?;
        let numbers = measures.iter().flat_map(|it| it.1.iter().copied());
        file.floats("measures", &[measures.len() * count], numbers)?;
    }
    if let Some(name) = mdp
        .reward_name
        .as_ref()
        .filter(|it| !["reward", "cost"].contains(&it.as_str()) || !measures.is_empty())
    {
        file.texts("reward_name", &[], &[name].into_iter().collect())?;
    }
    if mdp.lacks_reward {
        file.flags("lacks_reward", &[], [true])?;
    }
    if let sets @ [_, ..] = &mdp.state_sets[..] {
        file.texts("set_names", &[sets.len()], &sets.iter().map(|set| &set.0).collect())?;
        file.integers("set_sizes", &[sets.len()], sets.iter().map(|set| set.1.len() as i64))?;
        let states =
            Vec::from_iter(sets.iter().flat_map(|set| &set.1).map(|&state| i64::from(state)));
        file.integers("set_states", &[states.len()], states)?;
    }
    Ok(())
}

/// The model of these `rows`, with the extras that `file` has for each of their entries.
pub fn build(
    file: &mut NpzReader<impl Read + Seek>,
    rows: PairRows<u32>,
    each: PerEntry,
    minimize: bool,
) -> Result<Mdp> {
    let (count, mut builder) = (rows.probabilities.len(), Builder::default());
    let mut numbers = Vec::new();
    for (name, extra) in FIXED {
        if file.has(name) {
            numbers.extend(file.numbers(name, "a number", Some)?);
            builder.extras.push(extra);
        }
    }
    if file.has("measures") {
        numbers.extend(file.numbers("measures", "a number", Some)?);
        builder.extras.extend(file.texts("measure_names")?.into_iter().map(Extra::Measure));
    }
    if builder.extras.is_empty() {
        return Ok(Mdp::from_entries(rows, each, minimize)?);
    }
    let (offsets, next) = rows.sparse.expect("the file's matrix is sparse");
    let lengths = [each.rewards.map(<[_]>::len), each.terminated.map(<[_]>::len)];
    if numbers.len() != builder.extras.len() * count
        || lengths.into_iter().flatten().any(|len| len != count)
        || [rows.states.len(), rows.actions.len(), rows.rewards.len()] != [offsets.len() - 1; 3]
        || !offsets.is_sorted()
    {
        refuse!("the arrays do not all have one entry for each pair, or for each transition");
    }
    let actions = rows.actions.iter().max().map_or(0, |&last| last as usize + 1);
    (builder.states, builder.actions) =
        (Labels::numbered(rows.state_count), Labels::numbered(actions));
    (builder.minimize, builder.line_word) = (minimize, "row");
    for (row, &[start, end]) in offsets.array_windows().enumerate() {
        for at in start as usize..end as usize {
            let outcome = Outcome {
                next: next[at],
                probability: rows.probabilities[at],
                reward: each.rewards.map_or(rows.rewards[row], |rewards| rewards[at]),
                terminated: each.terminated.is_some_and(|ends| ends[at]),
            };
            let (state, action) = (rows.states[row] as u32, rows.actions[row] as u32);
            let extras = numbers[at..].iter().step_by(count).copied();
            builder.push_with(Transition { state, action, outcome, line: 0 }, extras);
        }
    }
    Ok(builder.build()?)
}

/// Gives `mdp` the name of its reward, and its sets of states.
pub fn read_names(file: &mut NpzReader<impl Read + Seek>, mdp: &mut Mdp) -> Result<()> {
    if file.has("reward_name") {
        mdp.reward_name = file.texts("reward_name")?.pop();
    }
    mdp.lacks_reward = scalar(file, "lacks_reward")?.is_some_and(|flag| flag != 0.0);
    if file.has("set_names") {
        let below = |limit: usize| {
            move |it: f64| {
                Some(it as u32).filter(|&at| f64::from(at) == it && (at as usize) < limit)
            }
        };
        let states = file.numbers("set_states", "a state", below(mdp.states().len()))?;
        let (names, sizes) =
            (file.texts("set_names")?, file.numbers("set_sizes", "a count", below(usize::MAX))?);
        if names.len() != sizes.len()
            || sizes.iter().map(|&size| size as usize).sum::<usize>() != states.len()
        {
            refuse!("the arrays 'set_names', 'set_sizes' and 'set_states' do not fit each other");
        }
        let mut states = states.into_iter();
        let sets = sizes.into_iter().map(|size| states.by_ref().take(size as usize).collect());
        mdp.state_sets = names.into_iter().zip(sets).collect();
    }
    Ok(())
}
