//! BiCGSTAB (van der Vorst) for A = I − γP, preconditioned by a modified incomplete factorisation
//! that changes only the diagonal. By Eisenstat's trick, its two triangular solves also stand in
//! for the product with A.

use super::block::Entries;
use crate::engine::{Run, largest};
use crate::model::dot;
use crate::{Result, graph, memory};

/// So many iterations without a smaller residual count as stagnation.
const PATIENCE: usize = 40;

#[derive(Default)]
pub struct Krylov {
    system: System,
    vectors: Vec<f64>,
}

/// A = D (K − L − U), where the pivots D make (I − L)(I − U) close to K − L − U.
#[derive(Default)]
struct System {
    lower: Entries,
    upper: Entries,
    /// The entries of L and of U next to the diagonal. Kept apart, they meet the last result in a
    /// register, where a trip through memory would hold up every row.
    before: Vec<f64>,
    after: Vec<f64>,
    /// D⁻¹.
    scales: Vec<f64>,
    /// K − 2.
    diagonal: Vec<f64>,
}

impl Krylov {
    /// Takes the first `size` rows of `matrix` as γP. `compensation` is the share of the dropped
    /// fill that moves to the diagonal: along its row or, if P `is_transposed`, along its column.
    pub fn prepare(
        &mut self,
        matrix: &Entries,
        size: usize,
        compensation: f64,
        is_transposed: bool,
    ) {
        if self.vectors.len() < 7 * size {
            self.vectors = memory::zeros(7 * size + size / 2);
        }
        let System { lower, upper, before, after, scales, diagonal } = &mut self.system;
        let (least_below, least_above) = (
            usual(matrix, size, |row, to| to + 1 < row),
            usual(matrix, size, |row, to| to > row + 1),
        );
        lower.reset(size, matrix.starts[size] as usize + least_below * size);
        upper.reset(size, matrix.starts[size] as usize + least_above * size);
        [&mut *before, after, scales, diagonal].into_iter().for_each(Vec::clear);
        let (sums, inherited) = self.vectors[..2 * size].split_at_mut(size);
        if is_transposed {
            sums.fill(0.0);
            inherited.fill(0.0);
            for row in 0..size {
                let below = matrix.row(row).filter(|&(column, _)| column < row);
                below.for_each(|(column, weight)| sums[column] += weight);
            }
        }
        for row in 0..size {
            let (mut own, mut fill, mut upper_sum) = (1.0, 0.0, 0.0);
            for (column, weight) in matrix.row(row) {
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
            for (column, weight) in matrix.row(row) {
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
                let above = matrix.row(row).filter(|&(column, _)| column > row);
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

    /// Replaces `vector` by A⁻¹ `vector`, with no entry of the residual much above `tolerance`.
    /// Stagnating after four digits ends it too, as the caller's next round is the best restart.
    /// If `budget` iterations do not get there, it returns `false` and leaves `vector` alone.
    pub fn solve(
        &mut self,
        vector: &mut [f64],
        tolerance: f64,
        budget: usize,
        run: &mut Run,
    ) -> Result<bool> {
        let (system, size) = (&self.system, vector.len());
        let mut buffers = self.vectors.chunks_exact_mut(size);
        let [solution, residual, shadow, direction, moved, turned, spare] =
            std::array::from_fn(|_| buffers.next().expect("there is room for seven"));

        // The unit is the largest residual, so that no inner product overflows or underflows.
        let unit = largest(vector);
        let (tolerance, per_unit) = (tolerance / unit, 1.0 / unit);
        let mut last = 0.0;
        for row in 0..size {
            let start = vector[row] * per_unit * system.scales[row];
            last = add_row(&system.lower, row, start, residual) + system.before[row] * last;
            residual[row] = last;
        }
        solution.fill(0.0);
        let (mut alignment, first) = (0.0, largest(residual));
        let (mut least, mut least_at, mut latest) = (first, 0, first);
        for iteration in 0..budget {
            if alignment == 0.0 {
                shadow.copy_from_slice(residual);
                direction.copy_from_slice(residual);
                alignment = dot(shadow, residual);
            }
            system.apply(direction, moved, spare);
            let (step, mut turn) = (alignment / dot(moved, shadow), 0.0);
            let mut left = descend(step, Some(direction), moved, solution, residual);
            if left > tolerance {
                system.apply(residual, turned, spare);
                turn = dot(turned, residual) / dot(turned, turned);
                left = descend(turn, None, turned, solution, residual);
            }
            if !(step.is_finite() && turn.is_finite() && left < 1e9 * first) {
                break;
            }
            (least, least_at) = if left < least { (left, iteration) } else { (least, least_at) };
            let stagnates = iteration >= least_at + PATIENCE;
            if left <= tolerance || stagnates && left < 1e-4 * first {
                system.solve_upper(solution, vector);
                vector.iter_mut().for_each(|entry| *entry *= unit);
                return Ok(true);
            }
            let previous = std::mem::replace(&mut alignment, dot(shadow, residual));
            let keep = (alignment / previous) * (step / turn);
            // Where the residual has turned away from its shadow, or no longer moves, the recurrence
            // starts afresh.
            let is_still = (left - std::mem::replace(&mut latest, left)).abs() < 1e-5 * left;
            if !keep.is_finite()
                || alignment.abs() < 1e-13 * previous.abs()
                || stagnates && is_still
            {
                alignment = 0.0;
            }
            for ((direction, residual), moved) in direction.iter_mut().zip(&*residual).zip(&*moved)
            {
                *direction = residual + keep * (*direction - turn * moved);
            }
            run.worked(16 * size)?;
        }
        Ok(false)
    }
}

impl System {
    /// Sets `solved` to (I − U)⁻¹ `vector`.
    #[inline(never)]
    fn solve_upper(&self, vector: &[f64], solved: &mut [f64]) {
        let mut last = 0.0;
        for (row, (&start, after)) in vector.iter().zip(&self.after).enumerate().rev() {
            last = add_row(&self.upper, row, start, solved) + after * last;
            solved[row] = last;
        }
    }

    /// Sets `product` to (I − L)⁻¹ (K − L − U) (I − U)⁻¹ `vector`.
    #[inline(never)]
    fn apply(&self, vector: &[f64], product: &mut [f64], spare: &mut [f64]) {
        self.solve_upper(vector, spare);
        let rows = vector.iter().zip(&self.diagonal).zip(&self.before).zip(product).enumerate();
        let mut last = 0.0;
        for (row, (((given, diagonal), before), product)) in rows {
            let upper = spare[row];
            last = add_row(&self.lower, row, given + diagonal * upper, spare) + before * last;
            (spare[row], *product) = (last, upper + last);
        }
    }
}

/// The number of `counted` entries that few rows exceed, if it is small. Padding the other rows to
/// it costs less than the processor's wrong guesses at where they end.
fn usual(matrix: &Entries, size: usize, counted: impl Fn(usize, usize) -> bool) -> usize {
    let count = |row| matrix.row(row).filter(|&(column, _)| counted(row, column)).count();
    let mut counts: Vec<usize> = graph::sample(size).take(32).map(count).collect();
    counts.sort_unstable();
    Some(counts[counts.len() * 9 / 10]).filter(|&count| count <= 5 && size > 2000).unwrap_or(0)
}

/// `start` plus a row of `matrix` times `vector`.
#[inline(always)]
fn add_row(matrix: &Entries, row: usize, start: f64, vector: &[f64]) -> f64 {
    matrix.row(row).fold(start, |sum, (column, weight)| sum + weight * vector[column])
}

/// Moves `solution` by `step` along `direction` (by default the residual), whose product is
/// `image`, and returns the size of the new residual.
fn descend(
    step: f64,
    direction: Option<&[f64]>,
    image: &[f64],
    solution: &mut [f64],
    residual: &mut [f64],
) -> f64 {
    crate::vectorized(
        #[inline(always)]
        || {
            let direction = direction.unwrap_or(residual);
            solution.iter_mut().zip(direction).for_each(|(entry, along)| *entry += step * along);
            residual.iter_mut().zip(image).for_each(|(entry, image)| *entry -= step * image);
            largest(residual)
        },
    )
}
