//! Rows that are commented out, among rows whose first label may itself start with `#`.

use foldhash::HashSet;
use valiter_mdp::Mdp;

use super::layout::Layout;
use crate::error::{Result, quoted, refuse};
use crate::label;
use crate::sheet::Records;

/// What the first rows of a table show of the two cells in which people comment out a row.
#[derive(Default)]
pub struct Remarks {
    first: Sample,
    states: Sample,
}

/// What they show of one column.
#[derive(Default)]
struct Sample {
    labels: HashSet<Vec<u8>>,
    /// Whether one of them starts as a remark does, with `#` and a space.
    has_lookalike: bool,
    /// Whether the column only numbers the rows.
    is_index: bool,
    has_plain_row: bool,
}

impl Sample {
    fn add(&mut self, rows: &Records, column: usize, layout: &Layout) {
        let twin = match column {
            _ if column == layout.state => Some(layout.next_state),
            _ if column == layout.next_state => Some(layout.state),
            _ => None,
        };
        let has_labels = twin.is_some() || layout.action == Some(column);
        for row in 0..rows.len() {
            let own = Some(rows.cell(row, column)).filter(|cell| !cell.starts_with(b"#"));
            self.has_plain_row |= own.is_some();
            self.is_index |= !has_labels && own.is_some_and(is_count);
            for cell in own.into_iter().chain(twin.map(|column| rows.cell(row, column))) {
                let cell = if cell.starts_with(b"'#") { &cell[1..] } else { cell };
                self.has_lookalike |= label::starts_as_remark(cell);
                self.labels.insert(cell.to_vec());
            }
        }
        self.has_lookalike |= twin.is_none() && !self.has_plain_row;
    }

    fn is_remark(&self, cell: &[u8]) -> bool {
        let Some(rest) = label::uncommented(cell) else { return false };
        !self.labels.contains(cell)
            && (self.labels.contains(rest)
                || self.is_index && is_count(rest)
                || label::starts_as_remark(cell) && !self.has_lookalike)
    }
}

impl Remarks {
    /// Takes in a batch of the first rows.
    pub fn sample(&mut self, rows: &Records, layout: &Layout) {
        self.first.add(rows, 0, layout);
        self.states.add(rows, layout.state, layout);
    }

    /// Drops the rows that are commented out.
    #[inline]
    pub fn skip(&self, rows: &mut Records, layout: &Layout) {
        let is_marked =
            |column| (0..rows.len()).any(|row| rows.cell(row, column).starts_with(b"#"));
        if is_marked(0) || layout.state > 0 && is_marked(layout.state) {
            rows.retain(|rows, row| {
                !self.first.is_remark(rows.cell(row, 0))
                    && !self.states.is_remark(rows.cell(row, layout.state))
            });
        }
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
            if mdp.pairs(state).is_empty() && self.states.is_remark(name.as_bytes()) {
                refuse!(
                    "the state {} starts as a remark does, so its rows would be skipped; rename it",
                    quoted(&*name)
                );
            }
            if !reached[state]
                && !self.states.labels.contains(name.as_bytes())
                && all.contains(&name[1..])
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
