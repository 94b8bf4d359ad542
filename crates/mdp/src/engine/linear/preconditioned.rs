//! BiCGSTAB for A = I − γP, preconditioned by a modified incomplete factorisation that changes only
//! the diagonal. By Eisenstat's trick, its two triangular solves also stand in for the product with A.
//!
//! A triangular solve is serial, so a large A is cut into diagonal blocks that are factorised apart
//! (block Jacobi), and the threads take a block each.

use std::ops::Range;

use super::csr::Csr;
use crate::operator::Bicgstab;
use crate::operator::vectors::{magnitude, range};
use crate::parts::{Pieces, ranges};
use crate::task::Task;
use crate::{Result, graph, memory};

/// So many iterations without a smaller residual count as stagnation.
const STAGNATION: usize = 40;
/// The fewest states in a block, and the most blocks.
const SMALLEST_BLOCK: usize = 1 << 13;
const MOST_BLOCKS: usize = 16;

#[derive(Default)]
pub struct Preconditioned {
    blocks: Vec<DiagonalBlock>,
    vectors: Vec<f64>,
    /// Those of the last solve. A change crosses one block in each, so few must do with few blocks.
    iterations: usize,
}

/// Some rows of A = D (K − L − U − E), where E lies outside their diagonal block, and the pivots D
/// make (I − L)(I − U) close to K − L − U.
#[derive(Default)]
struct DiagonalBlock {
    rows: Range<usize>,
    lower: Csr,
    upper: Csr,
    /// The entries of L and of U next to the diagonal. Kept apart, they meet the last result in a
    /// register, where a trip through memory would hold up every row.
    before: Vec<f64>,
    after: Vec<f64>,
    /// The row in the block, the column in A and the value of each entry of E.
    outside: Vec<(u32, u32, f64)>,
    /// D⁻¹.
    scales: Vec<f64>,
    /// K − 2.
    diagonal: Vec<f64>,
}

impl Preconditioned {
    /// Takes `matrix` as γP. `compensation` is the share of the dropped fill that moves to the
    /// diagonal: along its row or, if P `is_transposed`, along its column.
    pub fn prepare(&mut self, matrix: &Csr, compensation: f64, is_transposed: bool, task: &Task) {
        let size = matrix.rows;
        if self.vectors.len() < 7 * size {
            self.vectors = memory::zeros(7 * size + size / 2);
        }
        let count = (size / SMALLEST_BLOCK).min(self.iterations).clamp(1, MOST_BLOCKS);
        self.blocks.resize_with(1 << count.ilog2(), DiagonalBlock::default);
        let parts = ranges(size, size.div_ceil(self.blocks.len()));
        let mut room = Pieces(&mut self.vectors);
        let parts = parts.map(|rows| (room.take(2 * rows.len()), rows));
        task.pool.map(self.blocks.iter_mut().zip(parts), |(block, (room, rows))| {
            block.rows = rows;
            block.factorise(matrix, compensation, is_transposed, room);
        });
    }

    /// Replaces `vector` by A⁻¹ `vector`, with no entry of the residual much above `tolerance`.
    /// Stagnating after four digits ends it too, as the caller's next round is the best restart.
    /// If `budget` iterations do not get there, it returns `false` and leaves `vector` alone.
    pub fn solve(
        &mut self,
        vector: &mut [f64],
        tolerance: f64,
        budget: usize,
        task: &mut Task,
    ) -> Result<bool> {
        let (blocks, size) = (&self.blocks[..], vector.len());
        let mut room = Pieces(&mut self.vectors);
        let (spare, vectors) = (room.take(size), [(); 6].map(|()| room.take(size)));
        let unit = magnitude(range(task, vector));
        by_block(blocks, vectors[0], task, |block, start| {
            let given = vector[block.rows.clone()].iter().zip(&block.scales);
            start.iter_mut().zip(given).for_each(|(it, (b, scale))| *it = b / unit * scale);
            block.solve_lower(start);
        });
        let (tolerance, first) = (tolerance / unit, magnitude(range(task, vectors[0])));
        let mut method = Bicgstab::new(vectors, task);
        let (mut least, mut least_at, mut latest) = (first, 0, first);
        for iteration in 0..budget {
            // The product with (I − L)⁻¹ (K − L − U − E) (I − U)⁻¹.
            let apply = |given: &[f64], product: &mut [f64]| {
                by_block(blocks, spare, task, |block, own| block.solve_upper(given, own));
                by_block(blocks, product, task, |block, own| block.finish(given, spare, own));
                Ok(())
            };
            let left = method.step(apply, |range| magnitude(range) <= tolerance, task)?;
            let Some(left) = left.map(magnitude).filter(|&left| left < 1e9 * first) else { break };
            (least, least_at) = if left < least { (left, iteration) } else { (least, least_at) };
            let stagnates = iteration >= least_at + STAGNATION;
            self.iterations = iteration + 1;
            task.worked(16 * size)?;
            if left <= tolerance || stagnates && left < 1e-4 * first {
                by_block(blocks, vector, task, |block, own| {
                    block.solve_upper(method.x, own);
                    own.iter_mut().for_each(|entry| *entry *= unit);
                });
                return Ok(true);
            }
            let is_still = (left - std::mem::replace(&mut latest, left)).abs() < 1e-5 * left;
            if method.has_broken_down || stagnates && is_still {
                method.restart(task);
            }
        }
        Ok(false)
    }
}

/// Hands each block its own entries of `vector`.
fn by_block(
    all: &[DiagonalBlock],
    vector: &mut [f64],
    task: &Task,
    work: impl Fn(&DiagonalBlock, &mut [f64]) + Sync,
) {
    let parts = all.iter().zip(vector.chunks_mut(all[0].rows.len()));
    task.pool.map(parts, |(block, own)| work(block, own));
}

impl DiagonalBlock {
    /// `room` has two entries for each row.
    fn factorise(&mut self, all: &Csr, compensation: f64, is_transposed: bool, room: &mut [f64]) {
        let Self { rows, lower, upper, before, after, outside, scales, diagonal } = self;
        let (first, size) = (rows.start, rows.len());
        // A column outside the block comes to `size` or more.
        let entries = |row| all.row(first + row).map(|(to, it)| (to.wrapping_sub(first), it));
        let counted =
            |row, among: Range<usize>| entries(row).filter(move |it| among.contains(&it.0));
        let least_below = usual(size, |row| counted(row, 0..row.saturating_sub(1)).count());
        let least_above = usual(size, |row| counted(row, row + 2..size).count());
        let most = (all.starts[rows.end] - all.starts[first]) as usize;
        lower.reset(size, most + least_below * size);
        upper.reset(size, most + least_above * size);
        [&mut *before, after, scales, diagonal].into_iter().for_each(Vec::clear);
        outside.clear();
        let (sums, inherited) = room.split_at_mut(size);
        if is_transposed {
            sums.fill(0.0);
            inherited.fill(0.0);
            let below = (0..size).flat_map(|row| counted(row, 0..row));
            below.for_each(|(column, weight)| sums[column] += weight);
        }
        for row in 0..size {
            let (mut own, mut fill, mut upper_sum) = (1.0, 0.0, 0.0);
            for (column, weight) in counted(row, 0..size) {
                match column.cmp(&row) {
                    std::cmp::Ordering::Less => fill += weight * sums[column],
                    std::cmp::Ordering::Equal => own -= weight,
                    std::cmp::Ordering::Greater => upper_sum += weight,
                }
            }
            let fill = if is_transposed { inherited[row] } else { fill };
            let scale = 1.0 / f64::max(own - compensation * fill, f64::EPSILON);
            let (mut below, mut above) = (lower.starts[row] as usize, upper.starts[row] as usize);
            let (mut previous, mut following) = (0.0, 0.0);
            for (column, weight) in entries(row) {
                if column >= size {
                    outside.push((row as u32, column.wrapping_add(first) as u32, weight * scale));
                    continue;
                }
                // Both sides take the entry, and one keeps it, which spares a branch.
                (lower.columns[below], lower.weights[below]) = (column as u32, weight * scale);
                (upper.columns[above], upper.weights[above]) = (column as u32, weight * scale);
                below += usize::from(column + 1 < row);
                above += usize::from(column > row + 1);
                previous += if column + 1 == row { weight } else { 0.0 };
                following += if column == row + 1 { weight } else { 0.0 };
            }
            // Padding points at the first row to be solved, which never holds up another.
            lower.close(row, below, if row > 0 { least_below } else { 0 }, 0);
            upper.close(row, above, if row + 1 < size { least_above } else { 0 }, size - 1);
            if is_transposed {
                let above = counted(row, row + 1..size);
                above.for_each(|(column, weight)| inherited[column] += weight * scale * sums[row]);
            } else {
                sums[row] = upper_sum * scale;
            }
            before.push(previous * scale);
            after.push(following * scale);
            scales.push(scale);
            diagonal.push(own * scale - 2.0);
        }
    }

    /// Sets `own` to this block's part of (I − U)⁻¹ `given`.
    #[inline(never)]
    fn solve_upper(&self, given: &[f64], own: &mut [f64]) {
        let (given, mut last) = (&given[self.rows.clone()], 0.0);
        for (row, (&start, after)) in given.iter().zip(&self.after).enumerate().rev() {
            last = self.upper.add_row(row, start, own) + after * last;
            own[row] = last;
        }
    }

    /// Replaces `own` by (I − L)⁻¹ `own`.
    #[inline(never)]
    fn solve_lower(&self, own: &mut [f64]) {
        let mut last = 0.0;
        for (row, before) in self.before.iter().enumerate() {
            last = self.lower.add_row(row, own[row], own) + before * last;
            own[row] = last;
        }
    }

    /// Sets `own` to this block's part of u + (I − L)⁻¹ (`given` + (K − 2 − E) u), where `upper` is u.
    fn finish(&self, given: &[f64], upper: &[f64], own: &mut [f64]) {
        let (given, inside) = (&given[self.rows.clone()], &upper[self.rows.clone()]);
        for ((own, given), (diagonal, u)) in
            own.iter_mut().zip(given).zip(self.diagonal.iter().zip(inside))
        {
            *own = given + diagonal * u;
        }
        for &(row, column, weight) in &self.outside {
            own[row as usize] -= weight * upper[column as usize];
        }
        self.solve_lower(own);
        own.iter_mut().zip(inside).for_each(|(own, u)| *own += u);
    }
}

/// The `count` of entries that few of so many `rows` exceed, if it is small. Padding the other rows
/// to it costs less than the processor's wrong guesses at where they end.
fn usual(rows: usize, count: impl Fn(usize) -> usize) -> usize {
    if rows <= 2000 {
        return 0;
    }
    let mut counts: Vec<usize> = graph::sample(rows).take(32).map(count).collect();
    counts.sort_unstable();
    Some(counts[counts.len() * 9 / 10]).filter(|&count| count <= 5).unwrap_or(0)
}
