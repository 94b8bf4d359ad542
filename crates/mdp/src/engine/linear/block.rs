//! The equations of one strongly connected component, and the choice of how to solve them.

use super::bicgstab::Krylov;
use super::{Accuracy, Band, Elimination, MOST_WORK, Widths};
use crate::Result;
use crate::engine::{NONE, Problem, Run, largest};

/// Iterations after which a factorisation is tried whatever it may cost.
const MOST_ITERATIONS: usize = 3000;
/// How much of the dropped fill the preconditioner makes up for. Nearer 1 it turns unstable.
const COMPENSATION: f64 = 0.8;

/// Buffers that serve one component after another.
#[derive(Default)]
pub struct Block {
    pub is_transposed: bool,
    /// The position of each state in `order`, or [`NONE`].
    place: Vec<u32>,
    order: Vec<u32>,
    matrix: Entries,
    krylov: Krylov,
    /// The residual of each member, and then its correction.
    vector: Vec<f64>,
    /// How often iterating has had to give way to a factorisation.
    failures: usize,
    factors: Option<Elimination>,
}

/// A sparse matrix, row by row.
#[derive(Default)]
pub struct Entries {
    pub starts: Vec<u32>,
    pub columns: Vec<u32>,
    pub weights: Vec<f64>,
}

impl Entries {
    /// Empties it, and makes room for so many rows and entries.
    pub fn reset(&mut self, rows: usize, entries: usize) {
        fn fit<T: bytemuck::Zeroable>(vector: &mut Vec<T>, len: usize) {
            if vector.len() < len {
                *vector = crate::memory::zeros(len + len / 8);
            }
        }
        fit(&mut self.starts, rows + 1);
        fit(&mut self.columns, entries + 1);
        fit(&mut self.weights, entries + 1);
    }

    /// Ends `row` at `end`, or with zeros in `column` once it has `least` entries.
    #[inline(always)]
    pub fn close(&mut self, row: usize, end: usize, least: usize, column: usize) {
        for spare in end..end + least {
            (self.columns[spare], self.weights[spare]) = (column as u32, 0.0);
        }
        self.starts[row + 1] = (end as u32).max(self.starts[row] + least as u32);
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let entries = self.starts[row] as usize..self.starts[row + 1] as usize;
        let columns = self.columns[entries.clone()].iter().map(|&column| column as usize);
        columns.zip(self.weights[entries].iter().copied())
    }
}

impl Block {
    pub fn transposed() -> Self {
        Self { is_transposed: true, ..Self::default() }
    }

    /// Corrects the `values` of `members`, given those of all states that they lead to.
    #[inline(never)]
    pub fn solve(
        &mut self,
        problem: Problem,
        policy: &[u32],
        members: &[u32],
        values: &mut [f64],
        accuracy: Accuracy,
        run: &mut Run,
    ) -> Result<()> {
        self.arrange(members, policy.len());
        let widths = self.gather(problem, policy, values);
        members.iter().for_each(|&state| self.place[state as usize] = NONE);
        run.worked(self.outcomes())?;
        let residual = largest(&self.vector);
        let tolerance = match accuracy {
            Accuracy::Direct if self.iterations_per_factorisation() <= MOST_ITERATIONS => None,
            Accuracy::Direct if residual == 0.0 => return Ok(()),
            Accuracy::Direct => Some(residual * 1e-15),
            Accuracy::Within { floor, .. } if residual <= floor => return Ok(()),
            Accuracy::Within { share, floor } => Some(floor.max(residual * share.max(1e-15))),
        };
        // Without a discount the equations can be all but singular, and their solution worthless.
        let limit = if problem.gamma < 1.0 { f64::INFINITY } else { (1e30 * residual).max(1e150) };
        if self.correct(widths, tolerance, run)?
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
    fn gather(&mut self, problem: Problem, policy: &[u32], values: &[f64]) -> Widths {
        let Problem { rows, rewards, gamma, .. } = problem;
        let length = |&state: &u32| rows.outcomes(policy[state as usize] as usize).len();
        self.matrix.reset(self.order.len(), self.order.iter().map(length).sum());
        self.vector.clear();
        let Entries { starts, columns, weights } = &mut self.matrix;
        let (mut widths, mut count) = (Widths::default(), 0);
        for (row, state) in self.order.iter().map(|&state| state as usize).enumerate() {
            let (pair, mut mean) = (policy[state] as usize, 0.0);
            for (next, chance) in rows.entries(pair) {
                mean += chance * values[next];
                let column = self.place[next];
                if column != NONE {
                    (columns[count], weights[count]) = (column, gamma * chance);
                    widths = widths.holding(row, column as usize);
                    count += 1;
                }
            }
            starts[row + 1] = count as u32;
            self.vector.push(rewards[pair] + gamma * mean - values[state]);
        }
        widths
    }

    /// Turns the residuals into corrections: by iterating to `tolerance`, if there is one, for no
    /// longer than a factorisation would take. It fails if they are too large or all but singular.
    fn correct(&mut self, widths: Widths, tolerance: Option<f64>, run: &mut Run) -> Result<bool> {
        // An iteration takes about four passes, and few solves need under six.
        let band_iterations = widths.passes(self.order.len(), self.outcomes()) / 4.0;
        if let Some(tolerance) = tolerance.filter(|_| band_iterations > 6.0) {
            let budget = self.iterations_per_factorisation().min(band_iterations as usize);
            // The next policy's equations are much like the last one's.
            let budget =
                if budget < MOST_ITERATIONS { budget >> self.failures.min(3) } else { budget };
            // The plain preconditioner is slower, but it cannot be unstable.
            for compensation in
                [COMPENSATION, 0.0].into_iter().take(if budget > 500 { 2 } else { 1 })
            {
                self.krylov.prepare(
                    &self.matrix,
                    self.order.len(),
                    compensation,
                    self.is_transposed,
                );
                if self.krylov.solve(
                    &mut self.vector,
                    tolerance,
                    budget.min(MOST_ITERATIONS),
                    run,
                )? {
                    return Ok(true);
                }
            }
            self.failures += usize::from(band_iterations > 100.0);
        }
        if band_iterations > 100.0 {
            return self.factorise(run);
        }
        let rows = (0..self.order.len()).map(|row| self.matrix.row(row));
        Band::new(widths, rows).solve(&mut self.vector, run)?;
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

    fn factorise(&mut self, run: &mut Run) -> Result<bool> {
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
            Elimination::new(size, moves.chain(leaks), MOST_WORK, self.factors.take(), run)?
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
