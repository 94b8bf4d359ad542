//! Turns batches of cells into transitions.

use valiter_mdp::{Builder, Extra, Outcome, Transition};

use super::layout::Layout;
use super::remarks::Remarks;
use crate::error::{Faults, quoted};
use crate::names::{Key, Names};
use crate::number::Notation;
use crate::sheet::Records;

/// What one thread has read. Its labels have numbers of its own until all are merged.
#[derive(Default)]
pub struct Collector {
    pub states: Names,
    pub actions: Names,
    /// The values met in the column that stacks models.
    pub stacked: Names,
    pub builder: Builder,
    batch: Vec<Transition>,
    keys: Vec<Key>,
    /// The extras of the batch, row after row.
    extras: Vec<f64>,
}

impl Collector {
    /// Works column by column, so that the processor can overlap the look-ups of many rows.
    pub fn add(
        &mut self,
        layout: &Layout,
        remarks: &Remarks,
        notation: Notation,
        rows: &mut Records,
        faults: &mut Faults,
    ) {
        remarks.skip(rows, layout);
        for (column, value) in &layout.select {
            rows.retain(|rows, row| same(rows.cell(row, *column), value));
        }
        let outcome = Outcome { next: 0, probability: 0.0, reward: 0.0, terminated: false };
        self.batch.clear();
        self.batch.extend(rows.lines.iter().map(|&line| Transition {
            state: 0,
            action: 0,
            outcome,
            line,
        }));
        let keys = &mut self.keys;
        let mut pass = Pass { layout, rows, batch: &mut self.batch, faults };

        pass.own_labels(layout.state, &mut self.states, keys, |transition| &mut transition.state);
        if let Some(column) = layout.action {
            pass.own_labels(column, &mut self.actions, keys, |transition| &mut transition.action);
        }
        if let Some(column) = layout.terminated {
            pass.over(column, |transition, _, cell| {
                truth(cell).map(|terminated| transition.outcome.terminated = terminated)
            });
        }
        pass.fetch(layout.next_state, &self.states, keys);
        pass.over(layout.next_state, |Transition { state, outcome, line, .. }, row, cell| {
            outcome.next = match cell.is_empty() && outcome.terminated {
                true => *state,
                false => self.states.number_by(keys[row], cell, *line)?,
            };
            Ok(())
        });
        pass.numbers(layout.probability, notation, |outcome| &mut outcome.probability);
        if let Some(column) = layout.reward {
            pass.numbers(column, notation, |outcome| &mut outcome.reward);
        }
        if let Some(column) = layout.stack {
            pass.over(column, |transition, _, cell| {
                self.stacked.number(cell, transition.line).map(drop)
            });
        }
        if layout.extras.is_empty() {
            return self.batch.iter().for_each(|&transition| self.builder.push(transition));
        }
        let width = layout.extras.len();
        self.extras.resize(pass.batch.len() * width, 0.0);
        for (at, (column, extra)) in layout.extras.iter().enumerate() {
            pass.read_numbers(*column, notation, |_, row, cell, number| {
                // A gap in a measure costs only that measure.
                let may_lack =
                    matches!(extra, Extra::Measure(_)) || *extra == Extra::Stage && cell.is_empty();
                self.extras[row * width + at] =
                    if may_lack { number.unwrap_or(f64::NAN) } else { number? };
                Ok(())
            });
        }
        for (&transition, extras) in self.batch.iter().zip(self.extras.chunks_exact(width)) {
            self.builder.push_with(transition, extras.iter().copied());
        }
    }
}

struct Pass<'a> {
    layout: &'a Layout,
    rows: &'a Records,
    batch: &'a mut [Transition],
    faults: &'a mut Faults,
}

impl<'a> Pass<'a> {
    /// Calls `read` with each transition, its row and its cell in `column`.
    #[inline(always)]
    fn over(
        &mut self,
        column: usize,
        mut read: impl FnMut(&mut Transition, usize, &'a [u8]) -> Result<(), String>,
    ) {
        let Records { text, cells, width, .. } = self.rows;
        for (row, (transition, cells)) in
            self.batch.iter_mut().zip(cells.chunks_exact(*width)).enumerate()
        {
            let (start, end) = cells[column];
            if let Err(cause) = read(transition, row, &text[start..end]) {
                self.faults.add(transition.line, format!("{} {cause}", self.layout.names[column]));
            }
        }
    }

    /// Fills `keys` with those of `column`, and has `names` get ready for them.
    fn fetch(&self, column: usize, names: &Names, keys: &mut Vec<Key>) {
        let Records { text, cells, width, .. } = self.rows;
        let cells = cells.chunks_exact(*width).map(|cells| cells[column]);
        keys.resize(cells.len(), names.key(&[], 0));
        for (key, (start, end)) in keys.iter_mut().zip(cells) {
            *key = names.key(&text[start..], end - start);
        }
        names.fetch(keys);
    }

    /// Reads a column whose labels own their rows: the states or the actions.
    #[inline(never)]
    fn own_labels(
        &mut self,
        column: usize,
        names: &mut Names,
        keys: &mut Vec<Key>,
        field: impl Fn(&mut Transition) -> &mut u32,
    ) {
        self.fetch(column, names, keys);
        self.over(column, |transition, row, cell| {
            let number = names.number_by(keys[row], cell, transition.line)?;
            names.heads(number, transition.line);
            *field(transition) = number;
            Ok(())
        });
    }

    #[inline(never)]
    fn numbers(
        &mut self,
        column: usize,
        notation: Notation,
        field: impl Fn(&mut Outcome) -> &mut f64,
    ) {
        self.read_numbers(column, notation, |transition, _, _, number| {
            number.map(|number| *field(&mut transition.outcome) = number)
        });
    }

    /// Calls `take` with each transition, its row, its cell in `column` and the number in that.
    #[inline(always)]
    fn read_numbers(
        &mut self,
        column: usize,
        notation: Notation,
        mut take: impl FnMut(&mut Transition, usize, &[u8], Result<f64, String>) -> Result<(), String>,
    ) {
        let given = self.rows.numbers.get(column).map_or(&[][..], Vec::as_slice);
        let Records { text, cells, width, .. } = self.rows;
        self.over(column, |transition, row, cell| {
            let short = || notation.parse_short(&text[cells[row * width + column].0..], cell.len());
            let number = given.get(row).copied().or_else(short);
            take(transition, row, cell, number.map_or_else(|| notation.parse(cell), Ok))
        });
    }
}

/// Whether `cell` holds `value`, as text or as a number.
pub fn same(cell: &[u8], value: &str) -> bool {
    let number = |text: &[u8]| Notation::POINT.parse(text).ok();
    let has_decimals = |text: &[u8]| text.contains(&b'.') || text.contains(&b',');
    cell == value.as_bytes()
        || has_decimals(cell) != value.contains('.')
            && number(cell).is_some_and(|cell| Some(cell) == number(value.as_bytes()))
}

pub fn truth(cell: &[u8]) -> Result<bool, String> {
    let among =
        |words: &[&str]| words.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()));
    if among(&["0", "false", "", "no", "n", "f", "0.0", "0,0"]) {
        Ok(false)
    } else if among(&["1", "true", "yes", "y", "t", "x", "1.0", "1,0"]) {
        Ok(true)
    } else {
        Err(format!("is {}; it must be true or false, or 1 or 0", quoted(cell)))
    }
}
