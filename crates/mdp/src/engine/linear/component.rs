//! The equations of one strongly connected component, and the choice of how to solve them.

use super::band::{Band, Widths};
use super::csr::Csr;
use super::preconditioned::Preconditioned;
use super::{Elimination, MOST_WORK, Tolerance};
use crate::Result;
use crate::engine::Bellman;
use crate::operator::{NONE, largest};
use crate::parts::{self, Pieces};
use crate::task::Task;

/// Iterations after which a factorisation is tried whatever it may cost.
const MOST_ITERATIONS: usize = 3000;
/// How much of the dropped fill the preconditioner makes up for. Nearer 1 it turns unstable.
const COMPENSATION: f64 = 0.8;

/// Buffers that serve one component after another.
#[derive(Default)]
pub struct Component {
    pub is_transposed: bool,
    /// The position of each state in `order`, or [`NONE`].
    place: Vec<u32>,
    order: Vec<u32>,
    matrix: Csr,
    krylov: Preconditioned,
    /// The residual of each member, and then its correction.
    vector: Vec<f64>,

    factors: Option<Elimination>,
}

impl Component {
    pub fn transposed() -> Self {
        Self { is_transposed: true, ..Self::default() }
    }

    /// Corrects the `values` of `members`, given those of all states that they lead to.
    #[inline(never)]
    pub fn solve(
        &mut self,
        bellman: Bellman,
        policy: &[u32],
        members: &[u32],
        values: &mut [f64],
        tolerance: Tolerance,
        task: &mut Task,
    ) -> Result<()> {
        self.arrange(members, policy.len());
        let widths = self.gather(bellman, policy, values, task);
        members.iter().for_each(|&state| self.place[state as usize] = NONE);
        task.worked(self.outcomes())?;
        let residual = largest(&self.vector);
        let tolerance = match tolerance {
            Tolerance::Direct if self.iterations_per_factorisation() <= MOST_ITERATIONS => None,
            Tolerance::Direct if residual == 0.0 => return Ok(()),
            Tolerance::Direct => Some(residual * 1e-15),
            Tolerance::Within { floor, .. } if residual <= floor => return Ok(()),
            Tolerance::Within { share, floor } => Some(floor.max(residual * share.max(1e-15))),
        };
        // Without a discount the equations can be all but singular, and their solution worthless.
        let limit = if bellman.gamma < 1.0 { f64::INFINITY } else { (1e30 * residual).max(1e150) };
        if self.correct(widths, tolerance, task)?
            && self.vector.iter().all(|step| step.abs() < limit)
        {
            self.order.iter().zip(&self.vector).for_each(|(&s, step)| values[s as usize] += step);
        }
        Ok(())
    }

    fn outcomes(&self) -> usize {
        self.matrix.starts[self.order.len()] as usize
    }

    /// Lists the `members` by their numbers, which mostly keep neighbours together.
    fn arrange(&mut self, members: &[u32], states: usize) {
        self.place.resize(states + 1, NONE);
        self.order.clear();
        if members.len() * 16 < states || members.is_sorted() {
            self.order.extend(members);
            self.order.sort_unstable();
        } else {
            members.iter().for_each(|&state| self.place[state as usize] = 0);
            self.order.extend((0..).zip(&self.place).filter(|(_, at)| **at == 0).map(|(s, _)| s));
        }
        self.order.iter().zip(0..).for_each(|(&state, place)| self.place[state as usize] = place);
    }

    /// Copies γP among the members, and works out their residuals.
    fn gather(&mut self, bellman: Bellman, policy: &[u32], values: &[f64], task: &Task) -> Widths {
        let (Self { place, order, matrix, vector, .. }, rows) = (self, bellman.rows);
        let pair = |row: usize| rows.pair(order[row] as usize, policy[order[row] as usize]);
        matrix.reset(order.len(), 0);
        for row in 0..order.len() {
            matrix.starts[row + 1] = matrix.starts[row] + rows.outcomes(pair(row)).len() as u32;
        }
        matrix.reset(order.len(), matrix.starts[order.len()] as usize);
        vector.resize(order.len(), 0.0);
        let Csr { starts, columns, weights, .. } = matrix;
        let mut pieces = (Pieces(columns), Pieces(weights), Pieces(vector));
        let parts = parts::balanced(order.len(), |row| 4 * starts[row] as usize).into_iter();
        let parts = parts.map(|own| {
            let len = (starts[own.end] - starts[own.start]) as usize;
            (pieces.0.take(len), pieces.1.take(len), pieces.2.take(own.len()), own)
        });
        let widths = task.pool.map(parts, |(columns, weights, residuals, own)| {
            let (mut widths, mut count) = (Widths::default(), 0);
            for (row, residual) in own.zip(residuals) {
                let mut mean = 0.0;
                for (next, chance) in rows.entries(pair(row)) {
                    mean += chance * values[next];
                    // A step out of the component leaves a 0, so that each row's place is known.
                    (columns[count], weights[count]) = match place[next] {
                        NONE => (row as u32, 0.0),
                        column => (column, bellman.gamma * chance),
                    };
                    (widths, count) = (widths.holding(row, columns[count] as usize), count + 1);
                }
                let q = bellman.rewards[pair(row)] + bellman.gamma * mean;
                *residual = q - values[order[row] as usize];
            }
            widths
        });
        widths.into_iter().fold(Widths::default(), Widths::merge)
    }

    /// Turns the residuals into corrections: by iterating to `tolerance`, if there is one, for no
    /// longer than a factorisation would take. It fails if they are too large or all but singular.
    fn correct(&mut self, widths: Widths, tolerance: Option<f64>, task: &mut Task) -> Result<bool> {
        // An iteration takes about four passes, and few solves need under six.
        let band_iterations = widths.passes(self.order.len(), self.outcomes()) / 4.0;
        if let Some(tolerance) = tolerance.filter(|_| band_iterations > 6.0) {
            let budget = self.iterations_per_factorisation().min(band_iterations as usize);
            // The plain preconditioner is slower, but it cannot be unstable.
            for compensation in
                [COMPENSATION, 0.0].into_iter().take(if budget > 500 { 2 } else { 1 })
            {
                self.krylov.prepare(&self.matrix, compensation, self.is_transposed, task);
                if self.krylov.solve(
                    &mut self.vector,
                    tolerance,
                    budget.min(MOST_ITERATIONS),
                    task,
                )? {
                    return Ok(true);
                }
            }
        }
        if band_iterations > 100.0 {
            return self.factorise(task);
        }
        let rows = (0..self.order.len()).map(|row| self.matrix.row(row));
        Band::new(widths, rows).solve(&mut self.vector, task)?;
        Ok(true)
    }

    /// About how many iterations cost as much as a sparse factorisation, judged by how far a
    /// typical row reaches both ways.
    fn iterations_per_factorisation(&self) -> usize {
        const OVERHEAD: usize = 50;
        let size = self.order.len();
        let rows = (0..size).step_by(size / 61 + 1);
        let (mut below, mut above, mut square, count) = (0.0, 0.0, 0.0, rows.len() as f64);
        for row in rows {
            let columns = || self.matrix.row(row).map(|(column, _)| column).chain([row]);
            let down = (row - columns().min().unwrap_or(row)) as f64;
            let up = (columns().max().unwrap_or(row) - row) as f64;
            (below, above, square) = (below + down, above + up, square + down.min(up).powi(2));
        }
        // In a flow that goes round, some rows reach only down and others only up.
        let square = f64::max(square / count, below * above / (count * count));
        OVERHEAD + (square * size as f64 / (80 * self.outcomes()) as f64) as usize
    }

    fn factorise(&mut self, task: &mut Task) -> Result<bool> {
        let (size, is_transposed) = (self.vector.len(), self.is_transposed);
        let moves = (0..size).flat_map(|row| {
            self.matrix.row(row).map(move |(column, weight)| match is_transposed {
                true => (column as u32, row as u32, weight),
                false => (row as u32, column as u32, weight),
            })
        });
        let mut leaks = vec![1.0; size];
        moves.clone().for_each(|(from, _, weight)| leaks[from as usize] -= weight);
        let leaks = (0..).zip(&leaks).map(|(from, leak)| (from, NONE, f64::max(*leak, 0.0)));
        let Some(equations) =
            Elimination::new(size, moves.chain(leaks), MOST_WORK, self.factors.take(), task)?
        else {
            return Ok(false);
        };
        self.vector = match is_transposed {
            true => equations.visits(&self.vector),
            false => equations.values(&self.vector),
        };
        self.factors = Some(equations);
        Ok(self.vector.iter().all(|step| step.is_finite()))
    }
}
