//! Rows that are commented out, among rows whose first label may itself start with `#`.

use foldhash::HashSet;
use valiter_mdp::Mdp;

use super::layout::Layout;
use crate::error::{Result, quoted, refuse};
use crate::label;
use crate::sheet::Rows;

/// What the first rows of a table show of the labels in its first column.
#[derive(Default)]
pub struct Remarks {
    labels: HashSet<Vec<u8>>,
    /// Whether one of them starts as a remark does, with `#` and a space.
    has_lookalike: bool,
    /// Whether the first column only numbers the rows.
    is_index: bool,
    has_plain_row: bool,
}

impl Remarks {
    /// Takes in a batch of the first rows.
    pub fn sample(&mut self, rows: &Rows, layout: &Layout) {
        let twin = match 0 {
            first if first == layout.state => Some(layout.next_state),
            first if first == layout.next_state => Some(layout.state),
            _ => None,
        };
        for row in 0..rows.len() {
            let own = Some(rows.cell(row, 0)).filter(|cell| !cell.starts_with(b"#"));
            self.has_plain_row |= own.is_some();
            self.is_index |=
                twin.is_none() && layout.action != Some(0) && own.is_some_and(is_count);
            for cell in own.into_iter().chain(twin.map(|column| rows.cell(row, column))) {
                let cell = if cell.starts_with(b"'#") { &cell[1..] } else { cell };
                self.has_lookalike |= label::starts_as_remark(cell);
                self.labels.insert(cell.to_vec());
            }
        }
        self.has_lookalike |= twin.is_none() && !self.has_plain_row;
    }

    /// Whether the row that starts with `cell` is commented out.
    pub fn covers(&self, cell: &[u8]) -> bool {
        let Some(rest) = label::uncommented(cell) else { return false };
        !self.labels.contains(cell)
            && (self.labels.contains(rest)
                || self.is_index && is_count(rest)
                || label::starts_as_remark(cell) && !self.has_lookalike)
    }

    /// Refuses what shows that the first rows misled: a state whose rows were taken for remarks, or
    /// a remark that was taken for a state.
    pub fn check(&self, mdp: &Mdp) -> Result<()> {
        let states = mdp.states();
        let named = if states.is_numbered() { 0 } else { states.len() };
        let marked: Vec<_> = (0..named).filter(|&at| states.get(at).starts_with('#')).collect();
        if marked.is_empty() {
            return Ok(());
        }
        let all: HashSet<_> = states.iter().collect();
        let mut reached = vec![false; states.len()];
        let outcomes = (0..mdp.pair_count()).flat_map(|pair| mdp.outcomes(pair));
        outcomes.for_each(|outcome| reached[outcome.next as usize] = true);
        for state in marked {
            let name = states.get(state);
            if mdp.pairs(state).is_empty() && self.covers(name.as_bytes()) {
                refuse!(
                    "the state {} starts as a remark does, so its rows would be skipped; rename it",
                    quoted(&*name)
                );
            }
            if !reached[state] && !self.labels.contains(name.as_bytes()) && all.contains(&name[1..])
            {
                refuse!(
                    "nothing leads to the state {}; if its row is commented out, put a space after \
                     the #, and otherwise rename it",
                    quoted(&*name)
                );
            }
        }
        Ok(())
    }
}

fn is_count(cell: &[u8]) -> bool {
    !cell.is_empty() && cell.iter().all(u8::is_ascii_digit)
}
