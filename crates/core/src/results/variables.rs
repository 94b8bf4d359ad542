//! An exact answer for rules as a file, with a column for each variable.

use std::borrow::Cow;
use std::io::{self, Seek, Write};
use std::path::Path;

use serde::ser::{Serialize, SerializeMap, Serializer};
use valiter_formats::{NpzWriter, label, shortest, write_atomically};
use valiter_mdp::{Options, Solution};
use valiter_rules::{Domain, Rules, Space, Stage, Value, Variable};

use super::json::{Number, Staged, add_summary, add_values};
use super::{Kind, kind};
use crate::{Error, Result};

/// Writes `solution` atomically, in the format that the ending of `path` names.
pub fn write(path: &Path, rules: &Rules, solution: &Solution) -> Result<()> {
    let kind = kind(path)?;
    Ok(write_atomically(path, |file| match kind {
        Kind::Json => write_json(file, rules, solution),
        Kind::Npz => write_npz(file, rules, solution),
        Kind::Table(separator) => write_table(file, separator, rules, solution),
        Kind::Workbook => {
            super::write_workbook(file, |table| write_table(table, b',', rules, solution))
        }
    })?)
}

fn write_table(
    output: impl Write,
    separator: u8,
    rules: &Rules,
    solution: &Solution,
) -> io::Result<()> {
    let (is_staged, decides) = (solution.horizon.is_some(), !solution.policy.is_empty());
    let mut table =
        StageWriter::new(output, separator, rules, is_staged, decides, solution.gain.is_some())?;
    for stage in 0..solution.stages() {
        let (policy, gain) =
            (solution.policy_at(stage).expect(super::FITS), solution.gain.as_deref());
        table.write(
            stage,
            solution.values_at(stage).expect(super::FITS),
            |state| policy[state],
            gain,
        )?;
    }
    table.writer.flush()
}

/// Solves under a horizon, and writes each stage to the table at `path` as it is found, the last
/// first. Each also goes to `take`. The answer is that of [`valiter_rules::solve_stages`].
pub fn stream(
    path: &Path,
    rules: &Rules,
    options: &Options,
    mut take: impl FnMut(&Stage),
) -> Result<valiter_mdp::Result<Solution>> {
    let Kind::Table(separator) = kind(path)? else {
        return Err(Error::Input("stages can be written one by one only as .csv or .tsv".into()));
    };
    let (mut found, mut failure) = (None, None);
    let written = write_atomically(path, |file| {
        let mut table = StageWriter::new(file, separator, rules, true, true, false)?;
        let solved = valiter_rules::solve_stages(rules, options, |stage| {
            let action = |state: usize| match stage.policy[state] {
                u32::MAX => -1,
                action => action.into(),
            };
            take(&stage);
            failure = table.write(stage.stage, stage.values, action, None).err();
            failure.as_ref().map_or(Ok(()), |_| Err(valiter_mdp::Error::Interrupted))
        });
        failure.take().map_or(Ok(()), Err)?;
        // A solve that fails leaves what was at the path.
        match found.insert(solved) {
            Ok(_) => table.writer.flush(),
            Err(_) => Err(io::ErrorKind::Other.into()),
        }
    });
    match found {
        Some(Err(error)) => Ok(Err(error)),
        found => Ok(written.map(|()| found.expect("the table was written"))?),
    }
}

struct StageWriter<'a, W: Write> {
    writer: csv::Writer<W>,
    is_staged: bool,
    states: VariableCells<'a>,
    actions: VariableCells<'a>,
}

/// The cell for each value of each variable.
struct VariableCells<'a>(Space<'a>, Vec<Vec<Cow<'a, str>>>);

impl<'a> VariableCells<'a> {
    fn new(space: Space<'a>) -> Self {
        let cell = |value| match value {
            Value::Label(label) => label::to_cell(label.into()),
            _ => value.to_string().into(),
        };
        Self(space, space.0.iter().map(|variable| values(variable).map(cell).collect()).collect())
    }

    /// Empty cells for an index of −1.
    fn write(&self, writer: &mut csv::Writer<impl Write>, index: i64) -> csv::Result<()> {
        let mut cells = self.1.iter().zip(self.0.positions(index.max(0) as usize));
        cells.try_for_each(|(own, at)| writer.write_field(if index < 0 { "" } else { &own[at] }))
    }
}

impl<'a, W: Write> StageWriter<'a, W> {
    fn new(
        output: W,
        separator: u8,
        rules: &'a Rules,
        is_staged: bool,
        decides: bool,
        has_gain: bool,
    ) -> io::Result<Self> {
        let (states, actions) =
            (rules.states(), if decides { rules.actions() } else { Space(&[]) });
        let ours = |name, is_there: bool| is_there.then(|| rules.unused(name));
        let variables = states.0.iter().chain(actions.0).map(|variable| variable.name.clone());
        let header = ours("stage", is_staged).into_iter().chain(variables);
        let header = header.chain(ours("value", true)).chain(ours("gain", has_gain));
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(output);
        writer.write_record(header.map(|name| label::to_cell(name.into()).into_owned()))?;
        Ok(Self {
            writer,
            is_staged,
            states: VariableCells::new(states),
            actions: VariableCells::new(actions),
        })
    }

    fn write(
        &mut self,
        stage: usize,
        values: &[f64],
        action: impl Fn(usize) -> i64,
        gain: Option<&[f64]>,
    ) -> io::Result<()> {
        let (writer, stage, buffer) =
            (&mut self.writer, stage.to_string(), &mut zmij::Buffer::new());
        for (state, &value) in values.iter().enumerate() {
            if self.is_staged {
                writer.write_field(&stage)?;
            }
            self.states.write(writer, state as i64)?;
            if !self.actions.1.is_empty() {
                self.actions.write(writer, action(state))?;
            }
            for figure in [value].into_iter().chain(gain.map(|gain| gain[state])) {
                writer.write_field(shortest(figure + 0.0, buffer))?;
            }
            writer.write_record(None::<&[u8]>)?;
        }
        Ok(())
    }
}

fn values(variable: &Variable) -> impl Iterator<Item = Value<'_>> {
    (0..variable.domain.len()).map(|position| variable.domain.value(position))
}

/// Each variable's name, with its values.
struct Declared<'a>(Space<'a>);

impl Serialize for Declared<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.0.iter().map(|it| (&it.name, Vec::from_iter(values(it)))))
    }
}

/// Writes `solution` as one JSON object on one line. `policy` has a list for each action variable.
pub fn write_json(mut output: impl Write, rules: &Rules, solution: &Solution) -> io::Result<()> {
    let mut serializer = serde_json::Serializer::new(&mut output);
    let (mut map, horizon) = (serializer.serialize_map(None)?, solution.horizon);
    map.serialize_entry("variables", &Declared(rules.states()))?;
    add_values(&mut map, solution)?;
    if !solution.policy.is_empty() {
        let chosen = |variable: usize| {
            let value =
                move |&index: &i64| rules.actions().values(index.try_into().ok()?).nth(variable);
            Staged(horizon, move |stage| {
                solution.policy_at(stage).expect(super::FITS).iter().map(value)
            })
        };
        let named = rules.actions().0.iter().enumerate().map(|(at, it)| (&it.name, chosen(at)));
        map.serialize_entry("policy", &std::collections::BTreeMap::from_iter(named))?;
    }
    let (start_value, start_bound) = rules.start_value(solution);
    add_summary(&mut map, solution)?;
    map.serialize_entry("start_value", &Number(start_value))?;
    map.serialize_entry("start_bound", &Number(start_bound))?;
    map.serialize_entry("notes", &solution.notes)?;
    map.end()?;
    writeln!(output)
}

fn write_npz(output: impl Write + Seek, rules: &Rules, solution: &Solution) -> io::Result<()> {
    let mut file = NpzWriter::new(output);
    for (kind, space) in [("state", rules.states()), ("action", rules.actions())] {
        let names = space.0.iter().map(|variable| &variable.name).collect();
        file.texts(&format!("{kind}_variables"), &[space.0.len()], &names)?;
        for (at, Variable { domain, .. }) in space.0.iter().enumerate() {
            let (name, len) = (format!("{kind}_{at}"), domain.len());
            match domain {
                Domain::Labels(labels) => file.texts(&name, &[len], &labels.iter().collect())?,
                _ => {
                    file.floats(&name, &[len], (0..len).map(|position| domain.number(position)))?
                }
            }
        }
    }
    let shape: Vec<usize> =
        solution.horizon.into_iter().chain([solution.first_values().len()]).collect();
    file.floats("values", &shape, solution.values.iter().copied())?;
    if let Some(gain) = &solution.gain {
        file.floats("gain", &shape, gain.iter().copied())?;
    }
    if !solution.policy.is_empty() {
        file.integers("policy", &shape, solution.policy.iter().copied())?;
    }
    let (start_value, start_bound) = rules.start_value(solution);
    let figures = [("bound", solution.bound), ("gamma", solution.gamma)];
    for (name, figure) in
        figures.into_iter().chain([("start_value", start_value), ("start_bound", start_bound)])
    {
        file.floats(name, &[], [figure])?;
    }
    file.flags("minimize", &[], [solution.minimize])?;
    file.texts("method", &[], &[solution.method].into_iter().collect())?;
    file.finish()
}
