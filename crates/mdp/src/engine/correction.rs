//! What following one policy adds to the values: the δ for which δ = (Tv − v) + γPδ. It is wanted to
//! a few digits only, as the next backup finds what is left, so single precision will do.

use super::anderson::Anderson;
use super::lanes::{Abreast, LANES, Lanes, abreast};
use super::{Iterate, Problem, Residual, Run};
use crate::team::{self, Pieces};
use crate::{Result, memory};

pub struct Correction<'a> {
    problem: Problem<'a>,
    parts: Vec<Lanes>,
    /// Tv − v, δ and the next δ, all in units of `unit`.
    given: Vec<Abreast>,
    found: Vec<Abreast>,
    next: Vec<Abreast>,
    unit: f64,
    anderson: Anderson,
}

impl<'a> Correction<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        let rows = problem.rows;
        let (groups, choices) =
            (rows.states() / LANES + 1, (rows.pair_count() / rows.states()).max(1));
        // A part is half as large as usual, so that no thread waits long for the last one.
        let before = |group: usize| {
            let first = rows.first_pair[rows.states().min(group * LANES)];
            (rows.first_outcome[first as usize] as usize / choices + group * LANES) * 2
        };
        let parts = team::parts(groups, before);
        let [given, found, next] = [(); 3].map(|()| memory::zeros(groups));
        let parts = parts.into_iter().map(Lanes::new).collect();
        Self { problem, parts, given, found, next, unit: 1.0, anderson: Anderson::default() }
    }

    /// Starts on the policy of `iterate`, whose backup has left `residual`.
    pub fn begin(&mut self, iterate: &Iterate, residual: Residual, run: &Run) {
        // A change that all states share moves no choice, and would take up the digits. Taking no
        // more than that leaves a value that is exactly right, such as 0, as it is.
        let shared = residual.low.max(0.0) + residual.high.min(0.0);
        self.unit = residual.span().max(f64::MIN_POSITIVE);
        let (problem, per_unit) = (self.problem, 1.0 / self.unit);
        let (mut given, mut found) = (Pieces(&mut self.given), Pieces(&mut self.found));
        let parts = self.parts.iter_mut();
        let parts = parts.map(|p| (given.take(p.groups.len()), found.take(p.groups.len()), p));
        run.team.map(parts, |(given, found, part)| {
            part.adopt(problem, &iterate.policy);
            let left =
                |s: usize| ((iterate.next[s] - iterate.values[s] - shared) * per_unit) as f32;
            for (given, group) in given.iter_mut().zip(part.groups.clone()) {
                *given = abreast(problem, group, 0.0, left);
            }
            found.copy_from_slice(given);
        });
    }

    /// One more step under the policy. It returns the residual before that, and the size of δ.
    pub fn sweep(&mut self, run: &mut Run) -> Result<Residual> {
        let (problem, mut next) = (self.problem, Pieces(&mut self.next));
        let parts = self.parts.iter().map(|part| (part, next.take(part.groups.len())));
        let found =
            run.team.map(parts, |(part, next)| part.sweep(problem, &self.given, &self.found, next));
        std::mem::swap(&mut self.found, &mut self.next);
        let rows = problem.rows;
        run.worked(rows.states() * problem.outcome_count() / rows.pair_count().max(1))?;
        let Residual { low, high, size } = found.into_iter().fold(Residual::EMPTY, Residual::merge);
        Ok(Residual { low: low * self.unit, high: high * self.unit, size: size * self.unit })
    }

    /// Ends the `count`th stride under this policy with a leap.
    pub fn leap(&mut self, count: usize, is_relative: bool, run: &Run) {
        self.anderson.leap(self.found.as_flattened_mut(), count, is_relative, run);
    }

    pub fn add_to(&self, values: &mut [f64]) {
        let states = values[..self.problem.rows.states()].iter_mut().zip(self.found.as_flattened());
        crate::vectorized(
            #[inline(always)]
            || states.for_each(|(value, &found)| *value += self.unit * f64::from(found)),
        );
    }
}
