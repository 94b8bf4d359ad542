//! Turns batches of cells into counts or, in a panel, into rows that wait for their neighbours.

use super::layout::LogLayout;
use super::tally::{Tallies, Tally};
use crate::error::{Faults, quoted};
use crate::label;
use crate::names::Names;
use crate::number::Notation;
use crate::sheet::Records;
use crate::table::collect::{same, truth};

/// Stands for an empty cell.
pub const EMPTY: u32 = u32::MAX;

/// One row of a log. An empty reward is NaN.
#[derive(Clone, Copy, Default)]
pub struct Row {
    pub unit: u32,
    pub time: u32,
    pub state: u32,
    pub action: u32,
    pub line: u32,
    pub terminated: bool,
    pub reward: f64,
}

/// What one thread has read. Its labels have numbers of its own until all are merged.
#[derive(Default)]
pub struct LogCollector {
    pub states: Names,
    pub actions: Names,
    pub units: Names,
    pub times: Names,
    pub tallies: Tallies,
    pub panel: Vec<Row>,
    /// How many rows have an empty next state, and the pair of each.
    pub censored: Vec<(u32, u32)>,
    labels: [Vec<u32>; 5],
    numbers: [Vec<f64>; 2],
}

impl LogCollector {
    pub fn add(
        &mut self,
        layout: &LogLayout,
        notation: Notation,
        rows: &mut Records,
        faults: &mut Faults,
    ) {
        let is_remark = |rows: &Records, row| label::starts_as_remark(rows.cell(row, 0));
        if (0..rows.len()).any(|row| is_remark(rows, row)) {
            rows.retain(|rows, row| !is_remark(rows, row));
        }
        for (column, value) in &layout.select {
            rows.retain(|rows, row| same(rows.cell(row, *column), value));
        }
        let is_panel = layout.next_state.is_none();
        let mut columns = Columns { layout, rows, faults };
        let ([states, actions, next, units, times], [rewards, counts]) =
            (&mut self.labels, &mut self.numbers);
        columns.labels(Some(layout.state), &mut self.states, true, states);
        columns.labels(layout.action, &mut self.actions, true, actions);
        columns.labels(layout.next_state, &mut self.states, false, next);
        columns.labels(layout.unit.filter(|_| is_panel), &mut self.units, false, units);
        columns.labels(layout.time.filter(|_| is_panel), &mut self.times, false, times);
        columns.numbers(layout.reward.map(|it| it.0), notation, 0.0, rewards);
        columns.numbers(layout.count, notation, 1.0, counts);

        for (at, &line) in rows.lines.iter().enumerate() {
            let ends = layout.terminated.map(|column| {
                truth(rows.cell(at, column))
                    .map_err(|cause| format!("{} {cause}", layout.names[column]))
            });
            let terminated =
                ends.is_some_and(|it| it.map_err(|cause| faults.add(line, cause)) == Ok(true));
            let (unit, time, state, action) = (units[at], times[at], states[at], actions[at]);
            let row = Row { unit, time, state, action, line, terminated, reward: rewards[at] };
            let count = counts[at];
            let fault = match next[at] {
                _ if unit == EMPTY => Some(layout.empty(layout.unit)),
                _ if time == EMPTY => Some(layout.empty(layout.time)),
                _ if is_panel => {
                    self.panel.push(row);
                    None
                }
                _ if state == EMPTY => Some(layout.empty(Some(layout.state))),
                _ if !(count >= 0.0 && (count as u64) as f64 == count) => {
                    Some(format!("the count is {count}; it must be a whole number, 0 or more"))
                }
                _ if count == 0.0 => None,
                EMPTY if !terminated => {
                    self.censored.push((state, action));
                    None
                }
                next => row.step(next, count, layout, &mut self.tallies).err(),
            };
            fault.into_iter().for_each(|cause| faults.add(line, cause));
        }
    }
}

impl Row {
    /// Counts the step from this row to `next`, which may be empty where the episode ends.
    #[inline]
    pub fn step(
        &self,
        next: u32,
        count: f64,
        layout: &LogLayout,
        tallies: &mut Tallies,
    ) -> Result<(), String> {
        if self.action == EMPTY {
            return Err(layout.empty(layout.action) + ", even if it is to do nothing");
        } else if self.reward.is_nan() {
            return Err(layout.empty(layout.reward.map(|it| it.0)) + ", even if it is 0");
        }
        let next = if next == EMPTY { self.state } else { next };
        tallies
            .add((self.state, self.action, next, self.terminated), Tally::of(count, self.reward));
        Ok(())
    }
}

impl LogLayout {
    #[cold]
    fn empty(&self, column: Option<usize>) -> String {
        format!("{} is empty; every step needs it", column.map_or("", |at| &self.names[at]))
    }
}

/// Reads a batch column by column, so that the processor can overlap the look-ups of many rows.
struct Columns<'a> {
    layout: &'a LogLayout,
    rows: &'a Records,
    faults: &'a mut Faults,
}

impl Columns<'_> {
    /// A column that is not there holds zeros.
    #[inline(never)]
    fn labels(
        &mut self,
        column: Option<usize>,
        names: &mut Names,
        heads: bool,
        found: &mut Vec<u32>,
    ) {
        found.clear();
        let Some(column) = column else { return found.resize(self.rows.len(), 0) };
        let Records { text, cells, width, lines, .. } = self.rows;
        found.extend(cells.chunks_exact(*width).zip(lines).map(|(cells, &line)| {
            let (start, end) = cells[column];
            let cell = &text[start..end];
            match names.number_by(names.key(&text[start..], cell.len()), cell, line) {
                Ok(number) if heads => {
                    names.heads(number, line);
                    number
                }
                Ok(number) => number,
                Err(_) if cell.is_empty() => EMPTY,
                Err(cause) => {
                    self.faults.add(line, format!("{} {cause}", self.layout.names[column]));
                    0
                }
            }
        }));
    }

    /// An empty cell gives NaN, and a column that is not there holds `usual`.
    #[inline(never)]
    fn numbers(
        &mut self,
        column: Option<usize>,
        notation: Notation,
        usual: f64,
        found: &mut Vec<f64>,
    ) {
        found.clear();
        let Some(column) = column else { return found.resize(self.rows.len(), usual) };
        let Records { text, cells, width, lines, numbers } = self.rows;
        let given = numbers.get(column).map_or(&[][..], Vec::as_slice);
        found.extend(cells.chunks_exact(*width).enumerate().map(|(row, cells)| {
            let (start, end) = cells[column];
            let cell = &text[start..end];
            let short = || notation.parse_short(&text[start..], cell.len());
            let number = match given.get(row).copied().or_else(short) {
                Some(number) => Ok(number),
                None if matches!(cell, b"" | b"NA") => Ok(f64::NAN),
                None => notation.parse(cell),
            };
            let cause = match number {
                Ok(number) if number.abs() < 1e100 || number.is_nan() => return number,
                Ok(number) => format!(
                    "is {}; it must be a finite number, below 1e100",
                    quoted(format!("{number:e}"))
                ),
                Err(cause) => cause,
            };
            self.faults.add(lines[row], format!("{} {cause}", self.layout.names[column]));
            usual
        }));
    }
}
