//! The equations of one strongly connected component, and the choice of how to solve them.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use faer::linalg::solvers::Solve;
use faer::sparse::{SparseColMat, Triplet};

use super::Accuracy;
use super::bicgstab::{Krylov, System};
use crate::Result;
use crate::engine::{NONE, Problem, Run, largest};

/// Iterations after which a factorisation is tried whatever it may cost.
const MOST_ITERATIONS: usize = 5000;

/// Buffers that serve one component after another.
#[derive(Default)]
pub struct Block {
    is_transposed: bool,
    /// The position of each state in `order`, or [`NONE`].
    place: Vec<u32>,
    order: Vec<u32>,
    system: System,
    krylov: Krylov,
    /// The residual of each member, and then its correction.
    vector: Vec<f64>,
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
        self.arrange(problem, policy, members);
        self.system.clear(if self.is_transposed { 0.0 } else { tune("OMEGA", 0.9) });
        self.vector.clear();
        for &state in &self.order {
            let pair = policy[state as usize] as usize;
            self.vector.push(problem.q(pair, values) - values[state as usize]);
            let entries = problem.rows.entries(pair);
            let entries = entries.map(|(next, chance)| (self.place[next], problem.gamma * chance));
            self.system.push_row(entries.filter(|&(column, _)| column != NONE));
        }
        members.iter().for_each(|&state| self.place[state as usize] = NONE);
        run.worked(self.system.len())?;

        let solved = match accuracy {
            Accuracy::Direct => false,
            Accuracy::Within { share, floor } => {
                // A small component is cheap, and its errors would reach all that lead to it.
                let share = if members.len() * 16 < policy.len() { 0.0 } else { share };
                let tolerance = floor.max(largest(&self.vector) * share.max(1e-15));
                let budget = self.system.iterations_per_factorisation().min(MOST_ITERATIONS);
                self.krylov.solve(&self.system, &mut self.vector, tolerance, budget, run)?
            }
        };
        if solved || self.factorise(run)? {
            self.order.iter().zip(&self.vector).for_each(|(&s, step)| values[s as usize] += step);
        }
        Ok(())
    }

    /// Orders the members so that each comes after its likeliest successor, where it can. A
    /// triangular solve then carries values along the paths that the process mostly takes.
    fn arrange(&mut self, problem: Problem, policy: &[u32], members: &[u32]) {
        const WAITING: u32 = NONE - 1;
        self.place.resize(policy.len() + 1, NONE);
        members.iter().for_each(|&state| self.place[state as usize] = WAITING);
        let sorted: Vec<u32> = if members.len() * 16 < policy.len() {
            members.iter().rev().copied().collect()
        } else {
            (0..).zip(&self.place).filter(|(_, place)| **place == WAITING).map(|(s, _)| s).collect()
        };
        self.order.clear();
        let natural = tune("NATURAL", 0.0) > 0.0;
        for mut state in sorted {
            let path = self.order.len();
            while self.place[state as usize] == WAITING {
                self.place[state as usize] = 0;
                self.order.push(state);
                if natural {
                    break;
                }
                let mut likeliest = (state as usize, 0.0);
                for (next, chance) in problem.rows.entries(policy[state as usize] as usize) {
                    if chance > likeliest.1 && next != state as usize {
                        likeliest = (next, chance);
                    }
                }
                state = likeliest.0 as u32;
            }
            self.order[path..].reverse();
        }
        self.order.iter().zip(0..).for_each(|(&state, place)| self.place[state as usize] = place);
    }

    /// Solves by sparse LU. It fails only if rounding has made the equations singular.
    fn factorise(&mut self, run: &mut Run) -> Result<bool> {
        let triplets: Vec<_> =
            self.system.entries().map(|(i, j, a)| Triplet::new(i, j, a)).collect();
        let (size, mut vector) = (self.vector.len(), self.vector.clone());
        let solve = move || {
            let matrix = SparseColMat::<usize, f64>::try_new_from_triplets(size, size, &triplets);
            let column = faer::ColMut::from_slice_mut(&mut vector);
            matrix.ok()?.sp_lu().ok()?.solve_in_place(column);
            vector.iter().all(|step| step.is_finite()).then_some(vector)
        };
        let solution = if size < 2000 { solve() } else { interruptibly(solve, run)?.flatten() };
        Ok(solution.map(|solution| self.vector = solution).is_some())
    }
}

/// Runs `work`, which cannot be stopped, on a thread that an interrupted caller leaves behind.
fn interruptibly<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
    run: &mut Run,
) -> Result<Option<T>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()).is_ok());
    loop {
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Err(RecvTimeoutError::Timeout) => run.report()?,
            outcome => return Ok(outcome.ok()),
        }
    }
}

pub fn tune(name: &str, default: f64) -> f64 {
    static ALL: std::sync::LazyLock<Vec<(String, f64)>> = std::sync::LazyLock::new(|| {
        std::env::vars()
            .filter_map(|(k, v)| Some((k.strip_prefix("T_")?.to_string(), v.parse().ok()?)))
            .collect()
    });
    ALL.iter().find(|(k, _)| k == name).map_or(default, |x| x.1)
}
