//! A panel: a row for each unit and time, whose next state stands in the unit's next row.

use foldhash::HashMap;

use super::Reading;
use super::collect::{EMPTY, LogCollector, Row};
use super::layout::LogLayout;
use super::time::{self, Moment, Step};
use crate::error::{Faults, Result, refuse};
use crate::names::Names;

/// Counts the steps in the rows of `parts`, whose states and actions are numbered alike, into one
/// of them. Returns a note on the rows that make no step, if there are gaps.
pub fn count(parts: &mut [LogCollector], reading: &Reading) -> Result<Option<String>> {
    let Reading { layout, line_word, .. } = *reading;
    let (rows, moments) = in_order(parts, reading)?;
    let units = || rows.chunk_by(|one, other| one.unit == other.unit);
    let step = layout.time.map(|_| step(units(), &moments, reading)).transpose()?.flatten();
    let (into, mut faults) = (&mut parts[0], Faults::default());
    let (mut steps, mut gaps, mut blanks) = (0_u64, 0_u64, 0_u64);
    for unit in units() {
        for (at, row) in unit.iter().enumerate() {
            let moment = |row: &Row| &moments[row.time as usize];
            let follows =
                |next: &&Row| step.is_none_or(|step| step.lies_between(moment(row), moment(next)));
            let next = unit.get(at + 1).filter(follows).map_or(EMPTY, |next| next.state);
            if row.state == EMPTY {
                blanks += 1;
            } else if next == EMPTY && !row.terminated {
                gaps += u64::from(at + 1 < unit.len());
                into.censored.push((row.state, row.action));
            } else if !faults.is_full() {
                // After an episode's end, the next row starts another.
                let counted = row.step(
                    if row.terminated { EMPTY } else { next },
                    1.0,
                    layout,
                    &mut into.tallies,
                );
                counted.unwrap_or_else(|cause| faults.add(row.line, cause));
                steps += 1;
            }
        }
    }
    faults.finish(line_word)?;
    let length = step.map_or(String::new(), |step| format!(" of {}", step.describe(&moments[0])));
    if steps == 0 && !rows.is_empty() {
        refuse!("no unit has two rows that are one step{length} apart");
    }
    let blank = (blanks > 0).then(|| format!(", and rows without a state: {blanks}"));
    let blank = blank.unwrap_or_default();
    let note = format!(
        "the log has {steps} steps{length}; gaps in time, which are no steps: {gaps}{blank}"
    );
    Ok((gaps + blanks > 0).then_some(note))
}

/// The rows by unit and then by time, and what each of their times stands for.
fn in_order(parts: &mut [LogCollector], reading: &Reading) -> Result<(Vec<Row>, Vec<Moment>)> {
    let Reading { layout, line_word, notation, .. } = *reading;
    let (mut units, mut times) = (Names::default(), Names::default());
    for part in parts.iter_mut() {
        let own_units = units.absorb(std::mem::take(&mut part.units));
        let own_times = times.absorb(std::mem::take(&mut part.times));
        let renumbered = |numbers: &[u32], number: u32| *numbers.get(number as usize).unwrap_or(&0);
        for row in &mut part.panel {
            (row.unit, row.time) =
                (renumbered(&own_units, row.unit), renumbered(&own_times, row.time));
        }
    }
    let met = times.by_first_line();
    let texts: Vec<_> = met.iter().map(|it| it.1).collect();
    let parsed = time::parse(&texts, notation, reading.options.time_step.as_deref()).or_else(
        |(at, cause)| {
            refuse!(
                "{line_word} {}: {} {cause}",
                met[at].2,
                layout.time.map_or("", |at| &layout.names[at])
            )
        },
    )?;
    let mut moments = parsed.clone();
    met.iter().zip(parsed).for_each(|(time, moment)| moments[time.0 as usize] = moment);

    // A counting sort by unit.
    let mut places = vec![0; units.len() + 2];
    parts.iter().flat_map(|part| &part.panel).for_each(|row| places[row.unit as usize + 1] += 1);
    (1..places.len()).for_each(|unit| places[unit] += places[unit - 1]);
    let mut rows = valiter_mdp::room(places[places.len() - 1]);
    rows.resize(places[places.len() - 1], Row::default());
    for row in parts.iter_mut().flat_map(|part| std::mem::take(&mut part.panel)) {
        rows[places[row.unit as usize]] = row;
        places[row.unit as usize] += 1;
    }
    let at = |row: &Row| moments.get(row.time as usize).map_or(0.0, |moment| moment.at);
    for unit in rows.chunk_by_mut(|one, other| one.unit == other.unit) {
        unit.sort_by(|one, other| at(one).total_cmp(&at(other)).then(one.line.cmp(&other.line)));
    }
    Ok((rows, moments))
}

/// The step that the user names or the times show. `None` if no unit has two rows.
fn step<'a>(
    units: impl Iterator<Item = &'a [Row]>,
    moments: &[Moment],
    reading: &Reading,
) -> Result<Option<Step>> {
    let Reading { layout, line_word, options, .. } = *reading;
    let (mut neighbours, mut repeats) = (HashMap::<_, u64>::default(), Vec::new());
    for [row, next] in units.flat_map(<[Row]>::array_windows) {
        match moments[row.time as usize].at == moments[next.time as usize].at {
            true => repeats.push((next.line, row.line)),
            false => *neighbours.entry((row.time, next.time)).or_default() += 1,
        }
    }
    repeats.sort_unstable();
    let mut faults = Faults::default();
    for &(line, first) in repeats.iter().take(9) {
        faults.add(line, format!("{line_word} {first} has this {} too", repeated(layout)));
    }
    faults.finish(line_word).or_else(|error| match layout.unit {
        Some(_) => Err(error),
        None => {
            refuse!("{error}\nIf the log follows several units, name their column with --unit NAME")
        }
    })?;
    let moment = |time: u32| moments[time as usize];
    let neighbours = Vec::from_iter(
        neighbours.into_iter().map(|((from, to), count)| (moment(from), moment(to), count)),
    );
    match &options.time_step {
        Some(name) => Step::named(name, moments).map(Some),
        None => (!neighbours.is_empty()).then(|| Step::shown(&neighbours)).transpose(),
    }
}

fn repeated(layout: &LogLayout) -> String {
    Vec::from_iter(layout.unit.into_iter().chain(layout.time).map(|at| &*layout.names[at]))
        .join(" and ")
}
