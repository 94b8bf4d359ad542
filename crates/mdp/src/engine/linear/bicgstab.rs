//! BiCGSTAB (van der Vorst) for A = I − γP, preconditioned by a modified incomplete factorisation
//! that changes only the diagonal. By Eisenstat's trick, its two triangular solves also stand in
//! for the product with A.

use crate::Result;
use crate::engine::{Run, largest};
use crate::model::dot;

/// The entries on one side of the diagonal, by row, negated and divided by the row's pivot.
#[derive(Default)]
struct Triangle {
    ends: Vec<u32>,
    columns: Vec<u32>,
    weights: Vec<f64>,
}

/// A = D (K − L − U), where the pivots D make (I − L)(I − U) close to K − L − U.
#[derive(Default)]
pub struct System {
    lower: Triangle,
    upper: Triangle,
    pivots: Vec<f64>,
    /// K − 2.
    diagonal: Vec<f64>,
    /// The row sums of U.
    upper_sums: Vec<f64>,
    /// The share of the dropped fill that is moved to the diagonal.
    compensation: f64,
}

/// The vectors of the iteration.
#[derive(Default)]
pub struct Krylov(Vec<f64>);

impl Triangle {
    fn clear(&mut self) {
        self.ends.clear();
        self.ends.push(0);
        self.columns.clear();
        self.weights.clear();
    }

    /// Ends the row under construction, scales it, and returns its sum.
    #[inline(always)]
    fn close_row(&mut self, scale: f64) -> f64 {
        let start = self.ends[self.ends.len() - 1] as usize;
        self.ends.push(self.columns.len() as u32);
        self.weights[start..].iter_mut().fold(0.0, |sum, weight| {
            *weight *= scale;
            sum + *weight
        })
    }

    #[inline(always)]
    fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let entries = self.ends[row] as usize..self.ends[row + 1] as usize;
        let columns = self.columns[entries.clone()].iter().map(|&column| column as usize);
        columns.zip(self.weights[entries].iter().copied())
    }

    /// `start` plus this row times `vector`.
    #[inline(always)]
    fn add_row(&self, row: usize, start: f64, vector: &[f64]) -> f64 {
        self.row(row).fold(start, |sum, (column, weight)| sum + weight * vector[column])
    }
}

impl System {
    pub fn clear(&mut self, compensation: f64) {
        self.lower.clear();
        self.upper.clear();
        self.pivots.clear();
        self.diagonal.clear();
        self.upper_sums.clear();
        self.compensation = compensation;
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.lower.columns.len() + self.upper.columns.len() + self.pivots.len()
    }

    /// Appends a row of γP.
    #[inline(always)]
    pub fn push_row(&mut self, entries: impl Iterator<Item = (u32, f64)>) {
        let row = self.pivots.len() as u32;
        let (mut diagonal, mut fill) = (1.0, 0.0);
        for (column, weight) in entries {
            if column == row {
                diagonal -= weight;
                continue;
            }
            let side = if column < row { &mut self.lower } else { &mut self.upper };
            side.columns.push(column);
            side.weights.push(weight);
            fill += self.upper_sums.get(column as usize).map_or(0.0, |sum| weight * sum);
        }
        let pivot = f64::max(diagonal - self.compensation * fill, f64::EPSILON);
        let scale = 1.0 / pivot;
        self.lower.close_row(scale);
        self.upper_sums.push(self.upper.close_row(scale));
        self.pivots.push(pivot);
        self.diagonal.push(diagonal * scale - 2.0);
    }

    /// The entries of A.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        self.pivots.iter().enumerate().flat_map(|(row, &pivot)| {
            let others = self.lower.row(row).chain(self.upper.row(row));
            let all = others.chain([(row, -2.0 - self.diagonal[row])]);
            all.map(move |(column, weight)| (row, column, -weight * pivot))
        })
    }

    /// About how many iterations cost as much as a factorisation, judged by the band that fills in.
    pub fn iterations_per_factorisation(&self) -> usize {
        const OVERHEAD: usize = 40;
        let width = |row: usize| {
            let reach = |side: &Triangle| side.row(row).map(|(to, _)| to.abs_diff(row)).max();
            reach(&self.lower).min(reach(&self.upper)).unwrap_or(0) as f64
        };
        let rows = (0..self.pivots.len()).step_by(self.pivots.len() / 64 + 1);
        let mean_square =
            rows.clone().map(|row| width(row).powi(2)).sum::<f64>() / rows.len() as f64;
        OVERHEAD + (mean_square * self.pivots.len() as f64 / (16 * self.len()) as f64) as usize
    }

    /// Sets `solved` to (I − U)⁻¹ `vector`.
    fn solve_upper(&self, vector: &[f64], solved: &mut [f64]) {
        for (row, &start) in vector.iter().enumerate().rev() {
            solved[row] = self.upper.add_row(row, start, solved);
        }
    }

    /// Sets `product` to (I − L)⁻¹ (K − L − U) (I − U)⁻¹ `vector`, and returns its inner products
    /// with `other` and with itself.
    fn apply(
        &self,
        vector: &[f64],
        product: &mut [f64],
        spare: &mut [f64],
        other: &[f64],
    ) -> (f64, f64) {
        self.solve_upper(vector, spare);
        let (mut with_other, mut with_itself) = (0.0, 0.0);
        let rows = vector.iter().zip(&self.diagonal).zip(product).zip(other).enumerate();
        for (row, (((&given, diagonal), product), other)) in rows {
            let upper = spare[row];
            spare[row] = self.lower.add_row(row, given + diagonal * upper, spare);
            *product = upper + spare[row];
            with_other += *product * other;
            with_itself += *product * *product;
        }
        (with_other, with_itself)
    }
}

impl Krylov {
    /// Replaces `vector` by A⁻¹ `vector`, with no entry of the residual much above `tolerance`.
    /// If `budget` iterations do not get there, it returns `false` and leaves `vector` alone.
    pub fn solve(
        &mut self,
        system: &System,
        vector: &mut [f64],
        tolerance: f64,
        budget: usize,
        run: &mut Run,
    ) -> Result<bool> {
        let size = vector.len();
        if self.0.len() < 7 * size {
            self.0 = crate::memory::zeros(7 * size);
        }
        let mut buffers = self.0.chunks_exact_mut(size);
        let [solution, residual, shadow, direction, moved, turned, spare] =
            std::array::from_fn(|_| buffers.next().expect("there is room for seven"));

        // The unit is the largest residual, so that no inner product overflows or underflows.
        let unit = largest(vector);
        if unit <= tolerance {
            vector.fill(0.0);
            return Ok(true);
        }
        let tolerance = tolerance / unit;
        for row in 0..size {
            let start = vector[row] / (unit * system.pivots[row]);
            residual[row] = system.lower.add_row(row, start, residual);
        }
        solution.fill(0.0);
        let mut alignment = 0.0;
        for iteration in 0..budget {
            if alignment == 0.0 {
                shadow.copy_from_slice(residual);
                direction.copy_from_slice(residual);
                alignment = dot(shadow, residual);
            }
            let step = alignment / system.apply(direction, moved, spare, shadow).0;
            let mut done = descend(step, direction, moved, solution, residual) <= tolerance;
            let mut turn = 0.0;
            if !done {
                let (along, length) = system.apply(residual, turned, spare, residual);
                turn = along / length;
                spare.copy_from_slice(residual);
                done = descend(turn, spare, turned, solution, residual) <= tolerance;
            }
            if !(step.is_finite() && turn.is_finite()) {
                break;
            }
            if done {
                if super::block::tune("LOG", 0.0) > 0.0 && size > 500 {
                    eprintln!("  block {size} iterations {iteration} of {budget} unit {unit:.1e}");
                }
                system.solve_upper(solution, vector);
                vector.iter_mut().for_each(|entry| *entry *= unit);
                return Ok(true);
            }
            let previous = std::mem::replace(&mut alignment, dot(shadow, residual));
            let keep = (alignment / previous) * (step / turn);
            // Where the residual has turned away from its shadow, the recurrence starts afresh.
            if !keep.is_finite() || alignment.abs() < 1e-13 * previous.abs() {
                alignment = 0.0;
            }
            for ((direction, residual), moved) in direction.iter_mut().zip(&*residual).zip(&*moved)
            {
                *direction = residual + keep * (*direction - turn * moved);
            }
            run.worked(4 * system.len())?;
        }
        if super::block::tune("LOG", 0.0) > 0.0 {
            eprintln!("  block {size} FAILED in {budget}");
        }
        Ok(false)
    }
}

/// Moves `solution` by `step` along `direction`, whose product is `image`; returns the new residual.
fn descend(
    step: f64,
    direction: &[f64],
    image: &[f64],
    solution: &mut [f64],
    residual: &mut [f64],
) -> f64 {
    solution.iter_mut().zip(direction).for_each(|(entry, direction)| *entry += step * direction);
    residual.iter_mut().zip(image).for_each(|(entry, image)| *entry -= step * image);
    largest(residual)
}
