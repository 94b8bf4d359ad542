//! Sparse stochastic matrices between products of axes, and their products.

use std::ops::Range;

use valiter_mdp::{Result, Task, ranges};

use super::index::{Axis, Index, Layout, volume};
use crate::outcomes::product;
use crate::parts;

/// Sparse rows. Entries stay in the order of the draws that made them.
#[derive(Clone, Default)]
pub struct MatrixPart {
    /// Where each row ends. Empty, with `chances`, if each has one certain entry.
    pub ends: Vec<u32>,
    pub columns: Vec<u32>,
    pub chances: Vec<f64>,
}

impl MatrixPart {
    pub fn is_certain(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        if self.is_certain() {
            return (&self.columns[row..row + 1], &[1.0]);
        }
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        let entries = start as usize..self.ends[row] as usize;
        (&self.columns[entries.clone()], &self.chances[entries])
    }

    pub fn append(&mut self, other: &Self) {
        let before = self.chances.len() as u32;
        self.ends.extend(other.ends.iter().map(|end| before + end));
        self.columns.extend(&other.columns);
        self.chances.extend(&other.chances);
    }
}

/// A row for each combination of `inputs`, and a column for each of `outputs`.
#[derive(Clone)]
pub struct Factor {
    pub inputs: Vec<Axis>,
    pub outputs: Vec<Axis>,
    pub rows: MatrixPart,
    /// The most roundings that went into one chance.
    pub roundings: usize,
}

impl Factor {
    /// The matrix that changes no axis.
    pub fn identity() -> Self {
        let rows = MatrixPart { columns: vec![0], ..MatrixPart::default() };
        Self { inputs: Vec::new(), outputs: Vec::new(), rows, roundings: 0 }
    }

    /// The mean number of entries in a row.
    pub fn width(&self) -> f64 {
        if self.rows.is_certain() {
            1.0
        } else {
            self.rows.columns.len() as f64 / self.rows.ends.len() as f64
        }
    }
}

/// The product of some independent matrices and one that reads from them, made row by row.
pub struct Product {
    pub inputs: Vec<Axis>,
    pub outputs: Vec<Axis>,
    feeders: Vec<Feeder>,
    last: Factor,
    /// What the inputs that `last` reads itself add to its row.
    direct: Index,
}

struct Feeder {
    matrix: Factor,
    rows: Index,
    /// What each of its columns adds to the row of the last matrix, and to the product's column.
    columns: Vec<(u32, u32)>,
}

impl Product {
    /// The product of `layers`, which are in the order of time. `rank` orders its inputs.
    pub fn of(
        layers: Vec<Factor>,
        sizes: &[usize],
        rank: &dyn Fn(Axis) -> usize,
        task: &Task,
    ) -> Result<Self> {
        let (mut factors, count) = (Vec::<Factor>::new(), layers.len());
        for (at, layer) in layers.into_iter().enumerate() {
            let feeds =
                |factor: &mut Factor| factor.outputs.iter().any(|it| layer.inputs.contains(it));
            let feeders: Vec<Factor> = factors.extract_if(.., feeds).collect();
            if at + 1 == count && factors.is_empty() {
                return Ok(Self::new(feeders, layer, sizes, rank));
            }
            factors.push(match feeders.is_empty() {
                true => layer,
                false => Self::new(feeders, layer, sizes, rank).into_matrix(task)?,
            });
        }
        Ok(Self::new(factors, Factor::identity(), sizes, rank))
    }

    fn new(
        feeders: Vec<Factor>,
        last: Factor,
        sizes: &[usize],
        rank: &dyn Fn(Axis) -> usize,
    ) -> Self {
        let made: Vec<Axis> = feeders.iter().flat_map(|it| it.outputs.clone()).collect();
        let read = feeders.iter().chain([&last]).flat_map(|it| it.inputs.clone());
        let mut inputs: Vec<Axis> = read.filter(|axis| !made.contains(axis)).collect();
        inputs.sort_by_key(|&axis| rank(axis));
        let passing = made.into_iter().filter(|axis| !last.inputs.contains(axis));
        let outputs: Vec<Axis> = passing.chain(last.outputs.clone()).collect();
        let (last_rows, columns) =
            (Layout::dense(&last.inputs, sizes), Layout::dense(&outputs, sizes));
        let feeder = |matrix: Factor| {
            let [to_row, to_column] = [&last_rows, &columns].map(|layout| {
                let index = layout.index(&matrix.outputs, sizes);
                index.get(0..index.len()).into_iter().map(|offset| offset as u32)
            });
            let rows = Layout::dense(&matrix.inputs, sizes).index(&inputs, sizes);
            Feeder { rows, columns: to_row.zip(to_column).collect(), matrix }
        };
        let feeders = feeders.into_iter().map(feeder).collect();
        debug_assert!(volume(&outputs, sizes) <= f64::from(u32::MAX));
        Self { direct: last_rows.index(&inputs, sizes), inputs, outputs, feeders, last }
    }

    pub fn len(&self) -> usize {
        self.direct.len()
    }

    /// About how many terms go into a row.
    pub fn width(&self) -> f64 {
        self.matrices().map(Factor::width).product()
    }

    /// The most roundings in a chance, if no row has more than so many `terms`.
    pub fn roundings(&self, terms: usize) -> usize {
        terms + self.matrices().map(|matrix| matrix.roundings + 1).sum::<usize>()
    }

    /// Some of its rows, with entries of one column merged, and the most terms that went into one.
    pub fn rows(&self, range: Range<usize>) -> (MatrixPart, usize) {
        let feeder_rows: Vec<_> =
            self.feeders.iter().map(|it| it.rows.get(range.clone())).collect();
        let (mut merger, mut most_terms) = (Merger::default(), 0);
        // Each path through the feeders: its row in the last matrix, its column, and its chance.
        let (mut paths, mut longer) = (Vec::new(), Vec::new());
        for (at, direct) in self.direct.get(range).into_iter().enumerate() {
            paths.clear();
            paths.push((direct as u32, 0, 1.0));
            for (feeder, rows) in self.feeders.iter().zip(&feeder_rows) {
                let (columns, chances) = feeder.matrix.rows.row(rows[at]);
                longer.clear();
                for &(row, column, chance) in &paths {
                    longer.extend(columns.iter().zip(chances).map(|(&next, &factor)| {
                        let (to_row, to_column) = feeder.columns[next as usize];
                        (row + to_row, column + to_column, product(chance, factor))
                    }));
                }
                std::mem::swap(&mut paths, &mut longer);
            }
            let mut terms = 0;
            for &(row, column, chance) in &paths {
                let (columns, chances) = self.last.rows.row(row as usize);
                for (&next, &factor) in columns.iter().zip(chances) {
                    merger.add(column + next, product(chance, factor));
                }
                terms += columns.len();
            }
            merger.end_row();
            most_terms = most_terms.max(terms);
        }
        (merger.rows, most_terms)
    }

    fn matrices(&self) -> impl Iterator<Item = &Factor> {
        self.feeders.iter().map(|feeder| &feeder.matrix).chain([&self.last])
    }

    fn into_matrix(self, task: &Task) -> Result<Factor> {
        let (mut rows, mut most_terms) = (MatrixPart::default(), 0);
        let parts = ranges(self.len(), (32768.0 / self.width()) as usize);
        parts::stream(
            task,
            parts,
            |part| self.rows(part),
            |(part, terms)| {
                super::check_entries((rows.columns.len() + part.columns.len()) as f64)?;
                most_terms = most_terms.max(terms);
                rows.append(&part);
                Ok(())
            },
        )?;
        let roundings = self.roundings(most_terms);
        if self.matrices().all(|matrix| matrix.rows.is_certain()) {
            rows = MatrixPart { columns: rows.columns, ..MatrixPart::default() };
        }
        Ok(Factor { inputs: self.inputs, outputs: self.outputs, rows, roundings })
    }
}

/// Builds rows, adding up the entries that share a column.
struct Merger {
    rows: MatrixPart,
    /// Where the present row starts.
    start: usize,
    /// A hash table from columns to one more than their entry. What earlier rows left counts as free.
    slots: Vec<u32>,
}

impl Default for Merger {
    fn default() -> Self {
        Self { rows: MatrixPart::default(), start: 0, slots: vec![0; 1024] }
    }
}

impl Merger {
    #[inline(always)]
    fn add(&mut self, column: u32, chance: f64) {
        let len = self.rows.columns.len();
        // Neighbouring draws often lead to one place.
        if len > self.start && self.rows.columns[len - 1] == column {
            return self.rows.chances[len - 1] += chance;
        }
        let slot = self.find(column);
        if self.slots[slot] as usize > self.start {
            return self.rows.chances[self.slots[slot] as usize - 1] += chance;
        }
        self.slots[slot] = len as u32 + 1;
        self.rows.columns.push(column);
        self.rows.chances.push(chance);
        if 4 * (len - self.start) > self.slots.len() {
            self.grow();
        }
    }

    /// The slot that holds `column`, or else the free one that it belongs in.
    #[inline(always)]
    fn find(&self, column: u32) -> usize {
        let mut slot = (u64::from(column).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize;
        loop {
            slot &= self.slots.len() - 1;
            let entry = self.slots[slot] as usize;
            if entry <= self.start || self.rows.columns[entry - 1] == column {
                return slot;
            }
            slot += 1;
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![0; 4 * self.slots.len()];
        for entry in self.start..self.rows.columns.len() {
            let slot = self.find(self.rows.columns[entry]);
            self.slots[slot] = entry as u32 + 1;
        }
    }

    fn end_row(&mut self) {
        self.start = self.rows.columns.len();
        self.rows.ends.push(self.start as u32);
    }
}
