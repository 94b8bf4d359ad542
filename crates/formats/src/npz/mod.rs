//! valiter's own format: NumPy arrays, with the matrix under the names that SciPy gives it.

mod extras;
mod reader;
mod writer;

use std::io::{self, Read, Seek, Write};

use valiter_mdp::{Labels, Mdp, PairRows, PerEntry, Sample, check_size, did_you_mean};

pub use reader::NpzReader;
pub use writer::NpzWriter;

use crate::error::{Result, listed, refuse};
use crate::label;

const MAGIC: &[u8] = b"\x93NUMPY";
/// A model that needs nothing of version 2 is written as version 1.
const VERSION: i64 = 2;
const ARRAYS: [&str; 20] = [
    "version",
    "format",
    "shape",
    "indptr",
    "indices",
    "data",
    "states",
    "actions",
    "rewards",
    "transition_rewards",
    "terminated",
    "state_labels",
    "action_labels",
    "observations",
    "reward_scatter",
    "start",
    "terminal_values",
    "gamma",
    "minimize",
    "max_episode_steps",
];

pub fn write(mdp: &Mdp, output: impl Write + Seek) -> io::Result<()> {
    let mdp = &*mdp.with_all_stages();
    let (states, pairs, count) = (mdp.states().len(), mdp.pair_count(), mdp.outcome_count());
    let outcomes = || (0..pairs).flat_map(|pair| mdp.outcomes(pair));
    let mut file = NpzWriter::new(output);
    file.integers("version", &[], [if extras::are_essential(mdp) { VERSION } else { 1 }])?;
    file.array("format", "|S3", &[], [*b"csr"].into_iter())?;
    file.integers("shape", &[2], [pairs as i64, states as i64])?;
    let ends = (0..pairs).scan(0, |end, pair| {
        *end += mdp.outcomes(pair).len() as i64;
        Some(*end)
    });
    file.integers("indptr", &[pairs + 1], [0].into_iter().chain(ends))?;
    let dtype = if states <= i32::MAX as usize { "<i4" } else { "<u4" };
    file.array("indices", dtype, &[count], outcomes().map(|outcome| outcome.next.to_le_bytes()))?;
    file.floats("data", &[count], outcomes().map(|outcome| outcome.probability))?;
    let owners = (0..states).flat_map(|state| mdp.pairs(state).map(move |_| state as i64));
    file.integers("states", &[pairs], owners)?;
    file.integers("actions", &[pairs], (0..pairs).map(|pair| mdp.action(pair) as i64))?;
    file.floats("rewards", &[pairs], mdp.rewards().iter().copied())?;
    let varies = |pair| mdp.outcomes(pair).any(|outcome| outcome.reward != mdp.rewards()[pair]);
    if (0..pairs).any(varies) {
        file.floats("transition_rewards", &[count], outcomes().map(|outcome| outcome.reward))?;
    }
    if outcomes().any(|outcome| outcome.terminated) {
        file.flags("terminated", &[count], outcomes().map(|outcome| outcome.terminated))?;
    }
    if !mdp.states().is_numbered() {
        file.texts("state_labels", &[states], mdp.states())?;
    }
    let actions = mdp.actions();
    if !actions.is_numbered() || (0..pairs).all(|pair| mdp.action(pair) + 1 < actions.len()) {
        file.texts("action_labels", &[actions.len()], actions)?;
    }
    if mdp.is_observed() {
        let samples = mdp.samples();
        file.floats("observations", &[pairs], samples.iter().map(|sample| sample.count))?;
        file.floats("reward_scatter", &[pairs], samples.iter().map(|sample| sample.scatter))?;
    }
    if let Some(start) = mdp.given_start() {
        file.floats("start", &[states], start.iter().copied())?;
    }
    if !mdp.terminal_values().is_empty() {
        file.floats("terminal_values", &[states], (0..states).map(|at| mdp.terminal_value(at)))?;
    }
    if let Some(gamma) = mdp.gamma {
        file.floats("gamma", &[], [gamma])?;
    }
    if let Some(steps) = mdp.max_episode_steps {
        file.integers("max_episode_steps", &[], [steps as i64])?;
    }
    extras::write(mdp, &mut file)?;
    file.flags("minimize", &[], [mdp.minimize])?;
    file.finish()
}

pub fn read(source: impl Read + Seek) -> Result<Mdp> {
    let mut file = NpzReader::new(source)?;
    if let Some(version) = scalar(&mut file, "version")?.filter(|it| ![1.0, 2.0].contains(it)) {
        refuse!(
            "the file has format version {version}, and this release reads up to {VERSION}; upgrade"
        );
    }
    let mut mdp = read_transitions(&mut file)?;
    let mut labels = |kind: &str, numbered: &Labels| {
        let name = format!("{kind}_labels");
        if file.has(&name) {
            label::distinct(kind, &file.texts(&name)?)
        } else {
            Ok(numbered.clone())
        }
    };
    mdp.set_labels(labels("state", mdp.states())?, labels("action", mdp.actions())?)?;
    if file.has("observations") {
        read_samples(&mut file, &mut mdp)?;
    }
    if file.has("start") {
        mdp.set_start(file.numbers("start", "a number", Some)?)?;
    }
    if file.has("terminal_values") {
        let (worths, states) =
            (file.numbers("terminal_values", "a number", Some)?, mdp.states().len());
        if worths.len() != states {
            refuse!("the array 'terminal_values' has {} entries for {states} states", worths.len());
        }
        let worth = |(state, &given): (usize, &f64)| match given {
            0.0 => (state, mdp.terminal_value(state)),
            _ => (state, given),
        };
        let worths: Vec<_> =
            worths.iter().enumerate().map(worth).filter(|it| it.1 != 0.0).collect();
        mdp.set_terminal_values(worths)?;
    }
    extras::read_names(&mut file, &mut mdp)?;
    mdp.gamma = scalar(&mut file, "gamma")?;
    mdp.gamma.map_or(Ok(()), valiter_mdp::check_discount)?;
    mdp.max_episode_steps = match scalar(&mut file, "max_episode_steps")? {
        Some(steps) if steps >= 1.0 => Some(steps as u64),
        Some(steps) => refuse!("max_episode_steps is {steps}; it must be at least 1"),
        None => None,
    };
    let ignored: Vec<_> = file
        .names
        .iter()
        .filter(|it| !ARRAYS.contains(&it.as_str()) && !extras::is_known(it))
        .collect();
    if let Some(first) = ignored.first() {
        let guess = did_you_mean(first, ARRAYS);
        mdp.notes.push(format!("these arrays were ignored: {}{guess}", listed(ignored)));
    }
    Ok(mdp)
}

fn read_transitions(file: &mut NpzReader<impl Read + Seek>) -> Result<Mdp> {
    let index = |number: f64| Some(number as u32).filter(|&index| f64::from(index) == number);
    if file.has("format") && file.texts("format")? != ["csr"] {
        refuse!("the matrix must be in compressed sparse row (csr) format");
    }
    let offsets = file.numbers("indptr", "an index", index)?;
    let [pairs, state_count] = file.numbers("shape", "a count", index)?[..] else {
        refuse!("the array 'shape' must hold the number of pairs and the number of states");
    };
    check_size(state_count.into(), 0.0)?;
    let successors = file.numbers("indices", "an index", index)?;
    let probabilities = file.numbers("data", "a number", Some)?;
    let last = offsets.last().map(|&last| last as usize);
    if offsets.len() != pairs as usize + 1
        || [last, Some(successors.len())] != [Some(probabilities.len()); 2]
    {
        refuse!("the arrays 'shape', 'indptr', 'indices' and 'data' do not make one matrix");
    }
    let mut indices = |name| file.numbers(name, "an index", |number| index(number).map(i64::from));
    let (states, actions) = (indices("states")?, indices("actions")?);
    let each = file
        .has("transition_rewards")
        .then(|| file.numbers("transition_rewards", "a number", Some))
        .transpose()?;
    let rewards = match each {
        Some(_) => vec![0.0; states.len()],
        None => file.numbers("rewards", "a number", Some)?,
    };
    let minimize = scalar(file, "minimize")?.is_some_and(|flag| flag != 0.0);
    let flag = |number| index(number).filter(|&flag| flag < 2).map(|flag| flag == 1);
    let terminated = file.has("terminated").then(|| file.numbers("terminated", "0 or 1", flag));
    let rows = PairRows {
        state_count: state_count as usize,
        states: &states,
        actions: &actions,
        rewards: &rewards,
        sparse: Some((&offsets, &successors)),
        probabilities: &probabilities,
    };
    let terminated = terminated.transpose()?;
    let each = PerEntry { rewards: each.as_deref(), terminated: terminated.as_deref() };
    extras::build(file, rows, each, minimize)
}

fn read_samples(file: &mut NpzReader<impl Read + Seek>, mdp: &mut Mdp) -> Result<()> {
    let has_scatter = file.has("reward_scatter");
    let mut numbers = |name| file.numbers(name, "a number", Some);
    let (states, actions, counts) =
        (numbers("states")?, numbers("actions")?, numbers("observations")?);
    let scatters = if has_scatter { numbers("reward_scatter")? } else { vec![0.0; states.len()] };
    if [counts.len(), scatters.len()] != [states.len(); 2] {
        refuse!("the arrays 'observations' and 'reward_scatter' must have an entry for each pair");
    }
    let sample = |at: usize| Sample { count: counts[at], scatter: scatters[at] };
    let samples = (0..states.len()).map(|at| ((states[at] as u32, actions[at] as u32), sample(at)));
    let samples = foldhash::HashMap::from_iter(samples);
    Ok(mdp.observe(|state, action| samples[&(state, action)])?)
}

fn scalar(file: &mut NpzReader<impl Read + Seek>, name: &str) -> Result<Option<f64>> {
    match file.has(name).then(|| file.numbers(name, "a number", Some)).transpose()?.as_deref() {
        None => Ok(None),
        Some(&[number]) => Ok(Some(number)),
        Some(_) => refuse!("the array '{name}' must hold one number"),
    }
}
