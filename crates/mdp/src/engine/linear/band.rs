//! Gaussian elimination within a band, in the form of Grassmann, Taksar and Heyman. Each pivot is
//! a sum of probabilities and never a difference, so tiny leaks keep their digits.

use crate::task::Task;
use crate::{Result, memory};

/// How far below and above the diagonal the transitions lie.
#[derive(Clone, Copy, Default)]
pub struct Widths {
    below: usize,
    above: usize,
}

/// The transitions among some states.
pub struct Band {
    widths: Widths,
    entries: Vec<f64>,
    /// The chance of leaving each state for none of these; after elimination, for any earlier one.
    leaks: Vec<f64>,
}

impl Widths {
    pub fn merge(self, other: Self) -> Self {
        Self { below: self.below.max(other.below), above: self.above.max(other.above) }
    }

    /// Widened to hold the entry in `row` and `column`.
    #[inline(always)]
    pub fn holding(self, row: usize, column: usize) -> Self {
        self.merge(Self { below: row.saturating_sub(column), above: column.saturating_sub(row) })
    }

    /// The cost of eliminating `states`, in passes over their `outcomes`; infinite if the band
    /// would take far more memory than those do.
    pub fn passes(self, states: usize, outcomes: usize) -> f64 {
        let room = states * (self.below + self.above + 1);
        let work = room as f64 + states as f64 * (self.below + 8) as f64 * self.above as f64 / 4.0;
        if room > 1_000_000 + 8 * outcomes { f64::INFINITY } else { work / outcomes as f64 }
    }
}

impl Band {
    /// `rows` gives the entries of each state in turn. Whatever they lack of 1 leaks.
    pub fn new(
        widths: Widths,
        rows: impl ExactSizeIterator<Item = impl Iterator<Item = (usize, f64)>>,
    ) -> Self {
        let entries = memory::zeros(rows.len() * (widths.below + widths.above + 1));
        let mut band = Self { widths, entries, leaks: Vec::with_capacity(rows.len()) };
        for (from, row) in rows.enumerate() {
            let mut leak = 1.0;
            for (to, probability) in row {
                let place = band.place(from, to);
                band.entries[place] += probability;
                leak -= probability;
            }
            band.leaks.push(leak);
        }
        band
    }

    #[inline(always)]
    fn place(&self, from: usize, to: usize) -> usize {
        from * (self.widths.below + self.widths.above) + self.widths.below + to
    }

    /// Cuts out each state, last first: those that led to it go straight to where it leads.
    fn eliminate(&mut self, task: &mut Task) -> Result<()> {
        let Widths { below, above } = self.widths;
        for state in (0..self.leaks.len()).rev() {
            let (first, leak) = (state.saturating_sub(below), self.leaks[state]);
            let own_row = self.place(state, first);
            let (earlier, own) = self.entries.split_at_mut(own_row);
            let exits = &own[..state - first];
            self.leaks[state] = (leak + exits.iter().sum::<f64>()).max(1e-200);
            let scale = 1.0 / self.leaks[state];
            for from in state.saturating_sub(above)..state {
                let row = &mut earlier[own_row - (state - from) * (below + above)..];
                let share = row[exits.len()] * scale;
                if share != 0.0 {
                    row[exits.len()] = share;
                    row.iter_mut().zip(exits).for_each(|(entry, exit)| *entry += share * exit);
                    self.leaks[from] += share * leak;
                }
            }
            task.worked(below * above / 4)?;
        }
        Ok(())
    }

    /// Replaces `vector` by the x for which x = `vector` + Px.
    pub fn solve(mut self, vector: &mut [f64], task: &mut Task) -> Result<()> {
        self.eliminate(task)?;
        let Widths { below, above } = self.widths;
        let states = vector.len();
        let sum = |from: usize, to: std::ops::Range<usize>, vector: &[f64]| -> f64 {
            let row = self.entries[self.place(from, to.start)..].iter();
            vector[to].iter().zip(row).map(|(x, entry)| entry * x).sum()
        };
        for state in (0..states).rev() {
            vector[state] += sum(state, state + 1..states.min(state + 1 + above), vector);
        }
        for state in 0..states {
            let earlier = sum(state, state.saturating_sub(below)..state, vector);
            vector[state] = (vector[state] + earlier) / self.leaks[state];
        }
        Ok(())
    }
}
