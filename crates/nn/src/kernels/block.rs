//! Rectangles of a matrix, to read and to write.

use std::marker::PhantomData;
use std::ops::Range;

use crate::aligned::LINE;
use crate::shards::{TOUCH, cuts};

/// So many `rows` of `columns` numbers, which begin `step` apart in `values`.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub step: usize,
}

impl<'a> View<'a> {
    /// All of `values`, as rows of `step` numbers.
    #[inline]
    pub fn new(values: &'a [f32], rows: usize, step: usize) -> Self {
        Self { values, rows, columns: step, step }
    }

    #[inline]
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let values = &self.values[rows.start * self.step + columns.start..];
        Self { values, rows: rows.len(), columns: columns.len(), ..self }
    }

    #[inline]
    pub fn rows(self, rows: Range<usize>) -> Self {
        self.part(rows, 0..self.columns)
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.step..][..self.columns]
    }
}

/// The sole right to write some rows and columns of a matrix.
pub struct Block<'a> {
    matrix: *mut f32,
    step: usize,
    rows: Range<usize>,
    columns: Range<usize>,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: like a `&mut [f32]`, no two blocks in use share an entry.
unsafe impl Send for Block<'_> {}

impl<'a> Block<'a> {
    /// The first `rows` of `matrix`, which hold `step` numbers each.
    #[inline]
    pub fn new(matrix: &'a mut [f32], rows: usize, step: usize) -> Self {
        let matrix = matrix[..rows * step].as_mut_ptr();
        Self { matrix, step, rows: 0..rows, columns: 0..step, borrow: PhantomData }
    }

    /// Its rows and its columns in the matrix.
    #[inline(always)]
    pub fn ranges(&self) -> (Range<usize>, Range<usize>) {
        (self.rows.clone(), self.columns.clone())
    }

    /// The matrix's first entry, and the distance between its rows.
    #[inline(always)]
    pub(super) fn matrix(&self) -> (*mut f32, usize) {
        (self.matrix, self.step)
    }

    /// Its entries in one of its rows.
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(self.rows.contains(&row));
        let first = self.matrix.wrapping_add(row * self.step + self.columns.start);
        // SAFETY: they are this block's, and it stays borrowed.
        unsafe { std::slice::from_raw_parts_mut(first, self.columns.len()) }
    }

    /// Those of its entries that lie in these rows and columns of the matrix.
    #[inline]
    pub fn part(&mut self, rows: Range<usize>, columns: Range<usize>) -> Block<'_> {
        let within = |asked: Range<usize>, own: &Range<usize>| {
            asked.start.max(own.start)..asked.end.min(own.end)
        };
        Block { rows: within(rows, &self.rows), columns: within(columns, &self.columns), ..*self }
    }

    /// Does `work` on a part for each thread that pays, where an entry is a sum of `terms` products.
    /// The longer side is cut, so that it is the smaller factor that all threads read.
    #[inline]
    pub fn share(self, terms: usize, work: impl Fn(Block<'a>) + Sync) {
        let (height, width, terms) = (self.rows.len(), self.columns.len(), terms + TOUCH);
        let by_rows = height >= width;
        let cuts = match by_rows {
            true => cuts(height, 2, width * terms),
            false => cuts(width, 2 * LINE, height * terms),
        };
        if cuts.len() == 1 {
            return work(self);
        }
        let parts = cuts.map(|cut| {
            let mut part = Block { rows: self.rows.clone(), columns: self.columns.clone(), ..self };
            let side = if by_rows { &mut part.rows } else { &mut part.columns };
            *side = side.start + cut.start..side.start + cut.end;
            part
        });
        valiter_parallel::map(parts, work);
    }
}
