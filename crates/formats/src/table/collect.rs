//! Turns batches of cells into transitions.

use valiter_mdp::{Outcome, Transition};

use super::layout::Layout;
use crate::error::{Faults, quoted};
use crate::names::Names;
use crate::number::Notation;
use crate::sheet::Rows;

/// What one thread has read. Its labels have numbers of its own until all are merged.
#[derive(Default)]
pub struct Collector {
    pub states: Names,
    pub actions: Names,
    pub batches: Vec<Vec<Transition>>,
    /// The values met in the column that stacks models.
    pub stacked: Names,
}

impl Collector {
    /// Works column by column, so that the processor can overlap the look-ups of many rows.
    pub fn add(&mut self, layout: &Layout, notation: Notation, rows: &Rows, faults: &mut Faults) {
        let is_selected = |row: usize| {
            layout.select.iter().all(|(column, value)| same(rows.cell(row, *column), value))
        };
        let kept: Vec<usize> = (0..rows.len()).filter(|&row| is_selected(row)).collect();
        let outcome = Outcome { next: 0, probability: 0.0, reward: 0.0, terminated: false };
        let blank =
            |&row: &usize| Transition { state: 0, action: 0, outcome, line: rows.lines[row] };
        let mut batch: Vec<_> = kept.iter().map(blank).collect();
        let mut pass = Pass { layout, rows, kept: &kept, batch: &mut batch, faults };

        for (column, names, is_state) in [
            (Some(layout.state), &mut self.states, true),
            (layout.action, &mut self.actions, false),
        ] {
            // In a sorted file, most rows repeat the label above them.
            let (mut above, mut number) = (None, 0);
            pass.over(column, |transition, _, cell| {
                if above != Some(cell) {
                    number = names.number(cell, transition.line)?;
                    names.heads(number, transition.line);
                    above = Some(cell);
                }
                *if is_state { &mut transition.state } else { &mut transition.action } = number;
                Ok(())
            });
        }
        pass.over(layout.terminated, |transition, _, cell| {
            truth(cell).map(|terminated| transition.outcome.terminated = terminated)
        });
        pass.over(Some(layout.next_state), |Transition { state, outcome, line, .. }, _, cell| {
            outcome.next = match cell.is_empty() && outcome.terminated {
                true => *state,
                false => self.states.number(cell, *line)?,
            };
            Ok(())
        });
        let number = |column: usize, row: usize, cell| {
            let given = rows.numbers.get(column).and_then(|numbers| numbers.get(row));
            given.map_or_else(|| notation.parse(cell), |&number| Ok(number))
        };
        pass.over(Some(layout.probability), |transition, row, cell| {
            number(layout.probability, row, cell).map(|p| transition.outcome.probability = p)
        });
        if let Some(column) = layout.reward {
            pass.over(Some(column), |transition, row, cell| {
                number(column, row, cell).map(|reward| transition.outcome.reward = reward)
            });
        }
        pass.over(layout.stack, |transition, _, cell| {
            self.stacked.number(cell, transition.line).map(drop)
        });
        if !batch.is_empty() {
            self.batches.push(batch);
        }
    }
}

struct Pass<'a, 'b> {
    layout: &'a Layout,
    rows: &'a Rows,
    kept: &'b [usize],
    batch: &'b mut [Transition],
    faults: &'b mut Faults,
}

impl<'a> Pass<'a, '_> {
    /// Calls `read` with each transition, its row and its cell in `column`, if there is one.
    #[inline]
    fn over(
        &mut self,
        column: Option<usize>,
        mut read: impl FnMut(&mut Transition, usize, &'a [u8]) -> Result<(), String>,
    ) {
        let Some(column) = column else { return };
        for (transition, &row) in self.batch.iter_mut().zip(self.kept) {
            if let Err(cause) = read(transition, row, self.rows.cell(row, column)) {
                self.faults.add(transition.line, format!("{} {cause}", self.layout.names[column]));
            }
        }
    }
}

/// Whether `cell` holds `value`, as text or as a number.
fn same(cell: &[u8], value: &str) -> bool {
    let number = |text: &[u8]| Notation::POINT.parse(text).ok();
    let has_decimals = |text: &[u8]| text.contains(&b'.') || text.contains(&b',');
    cell == value.as_bytes()
        || has_decimals(cell) != value.contains('.')
            && number(cell).is_some_and(|cell| Some(cell) == number(value.as_bytes()))
}

fn truth(cell: &[u8]) -> Result<bool, String> {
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
