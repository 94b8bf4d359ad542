//! Where probability flows: the equations of value, read backwards. x = b + γ Pᵀx.

use super::shares::{ABSOLUTE, RELATIVE, SMALL, Shares};
use crate::criteria::certify;
use crate::engine::linear::{Elimination, Evaluator, MOST_WORK, Tolerance};
use crate::engine::{Bellman, Derived, Sum};
use crate::model::Rows;
use crate::operator::{NONE, ROUNDING};
use crate::task::Task;
use crate::{Result, graph};

/// So many multiplications take less time than iterating and proving the result.
pub const LITTLE_WORK: f64 = 2e7;

/// A discounted chain that stops on arrival in some states.
pub struct Flow<'a> {
    rows: &'a Rows,
    gamma: f64,
    goes_on: Vec<bool>,
}

impl<'a> Flow<'a> {
    pub fn new(rows: &'a Rows, gamma: f64, stops: impl IntoIterator<Item = u32>) -> Self {
        let mut goes_on: Vec<bool> = (0..rows.states()).map(|s| !rows.is_terminal(s)).collect();
        stops.into_iter().for_each(|state| goes_on[state as usize] = false);
        Self { rows, gamma, goes_on }
    }

    /// The expected discounted visits from `start`, if they can be proved.
    pub fn visits(&self, start: &[f64], task: &mut Task) -> Result<Option<Shares>> {
        let by_elimination = |most_work, task: &mut Task| {
            let found = self.eliminate(most_work, task)?.map(|equations| Shares {
                values: equations.visits(start),
                relative: equations.distortion,
                absolute: 0.0,
            });
            Ok(found.filter(|it| it.relative <= RELATIVE && it.values.iter().all(|&x| x < 1e250)))
        };
        if self.rows.states() <= SMALL
            && let found @ Some(_) = by_elimination(LITTLE_WORK, task)?
        {
            return Ok(found);
        }
        match self.by_iteration(start, task)? {
            None => by_elimination(MOST_WORK, task),
            found => Ok(found),
        }
    }

    pub fn eliminate(&self, most_work: f64, task: &mut Task) -> Result<Option<Elimination>> {
        let moves = (0..self.rows.end()).flat_map(|state| {
            let leaves = if self.goes_on[state as usize] { 1.0 - self.gamma } else { 1.0 };
            let outcomes = self.outcomes(state as usize);
            let moves =
                outcomes.map(move |(next, chance)| (state, next as u32, self.gamma * chance));
            moves.chain((leaves > 0.0).then_some((state, NONE, leaves)))
        });
        let mut equations = Elimination::new(self.rows.states(), moves, most_work, None, task)?;
        let rescaling = 2.0 * self.rows.defect * self.rows.states() as f64;
        equations.iter_mut().for_each(|equations| equations.distortion += rescaling);
        Ok(equations)
    }

    /// Iterative refinement. What is left of the residual is a source of further visits, of which
    /// there are at most as many as the chain has steps.
    pub fn by_iteration(&self, start: &[f64], task: &mut Task) -> Result<Option<Shares>> {
        let Some(steps) = self.most_steps(task)? else { return Ok(None) };
        let (states, inflows) = (self.rows.states(), self.transposed());
        let roots = (0..self.rows.end()).filter(|&state| start[state as usize] > 0.0);
        let onward = |s: usize| if self.goes_on[s] { self.rows.neighbours(s) } else { &[] };
        let reached =
            if states <= SMALL { graph::search(states, roots, onward) } else { Vec::new() };

        let mut residuals: Vec<Sum<2>> = start.iter().map(|&mass| Sum::new(mass)).collect();
        let (mut visits, mut rounded, mut last) = (vec![0.0; states], 0.0, f64::INFINITY);
        loop {
            let left: f64 = residuals.iter_mut().map(|it| it.value().abs() + it.error()).sum();
            let error = 1.01 * left * steps + rounded;
            let needed =
                |most: f64, &state: &u32| most.min(RELATIVE / 2.0 * visits[state as usize]);
            let allowed = reached.iter().fold(ABSOLUTE, needed);
            if error <= allowed {
                visits.iter_mut().for_each(|visits: &mut f64| *visits = visits.max(0.0));
                let relative = 32.0 * ROUNDING + 2.0 * self.rows.defect;
                return Ok(Some(Shares { values: visits, relative, absolute: error }));
            } else if error.is_nan() || error >= last / 100.0 {
                return Ok(None);
            }
            let source: Vec<f64> = residuals.iter().map(|it| it.words[0]).collect();
            let share = (allowed / error / 1e3).max(1e-13);
            let more = self.solve(&inflows, &source, share, task)?;
            self.subtract(&more, &mut residuals);
            visits.iter_mut().zip(&more).for_each(|(visits, more)| *visits += more);
            if last.is_finite() {
                rounded += 32.0 * ROUNDING * more.iter().map(|more| more.abs()).sum::<f64>();
            }
            last = error;
        }
    }

    /// The visits from `start`, to a few digits of the largest and with no proof.
    pub fn rough_visits(&self, start: &[f64], task: &mut Task) -> Result<Vec<f64>> {
        self.solve(&self.transposed(), start, 1e-4, task)
    }

    /// Takes x − γPᵀx from `residuals`, for x = `visits`. What leaves a state is what its row hands
    /// on, so no row's sum matters.
    pub fn subtract(&self, visits: &[f64], residuals: &mut [Sum<2>]) {
        crate::vectorized(
            #[inline(always)]
            || {
                for (state, &visits) in visits.iter().enumerate() {
                    let mut leaving = Sum::<2>::new(if self.goes_on[state] { 0.0 } else { visits });
                    for (next, chance) in self.outcomes(state) {
                        let flow = visits * chance;
                        let flow = [flow, visits.mul_add(chance, -flow)];
                        leaving.add(0, flow[0]);
                        leaving.add(1, flow[1]);
                        if let Some(arriving) = residuals.get_mut(next) {
                            arriving.add_product(0, self.gamma, &flow);
                        }
                    }
                    residuals[state].add_multiple(0, -1.0, &leaving);
                }
            },
        );
    }

    #[inline(always)]
    fn outcomes(&self, state: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let (successors, chances) = match self.goes_on[state] {
            true => self.rows.row(self.rows.first_pair[state] as usize),
            false => (&[][..], &[][..]),
        };
        successors.iter().zip(chances).map(|(&next, &chance)| (next as usize, chance))
    }

    fn most_steps(&self, task: &mut Task) -> Result<Option<f64>> {
        if self.gamma < 1.0 {
            return Ok(Some(1.0 / (1.0 - self.gamma)));
        }
        let ones = vec![1.0; self.rows.pair_count()];
        let whole = Bellman { always_ends: true, ..Bellman::new(self.rows, &ones, 1.0) };
        let stopped = Derived::keeping(whole, |state, _| self.goes_on[state]);
        let counting = stopped.bellman(whole);
        Ok(certify::most_steps(counting, counting.best_rewarded(), task)?.map(|steps| steps + 1.0))
    }

    fn solve(
        &self,
        inflows: &Rows,
        source: &[f64],
        share: f64,
        task: &mut Task,
    ) -> Result<Vec<f64>> {
        let (policy, mut visits) = (vec![0; inflows.states()], vec![0.0; source.len() + 1]);
        let mut evaluator = Evaluator::transposed(Bellman::new(inflows, source, self.gamma));
        evaluator.solve(&policy, &mut visits, Tolerance::Within { share, floor: 0.0 }, task)?;
        visits.pop();
        Ok(visits)
    }

    /// One row for each state, which lists the transitions into it.
    fn transposed(&self) -> Rows {
        let (rows, states) = (self.rows, self.rows.states());
        let from =
            |state| self.outcomes(state).map(move |(next, p)| (next as u32, (state as u32, p)));
        let (mut first_outcome, entries) = graph::grouped(states + 1, (0..states).flat_map(from));
        first_outcome.pop();
        let ((successors, probabilities), first_pair) =
            (entries.into_iter().unzip(), (0..=rows.end()).collect());
        Rows { first_pair, first_outcome, successors, probabilities, dense: false, ..*rows }
    }
}
