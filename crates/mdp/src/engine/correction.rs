//! What following one policy adds to the values: the δ for which δ = (Tv − v) + γPδ. It is wanted to
//! a few digits only, as the next backup finds what is left, so single precision will do.

use super::Bellman;
use super::anderson::{Anderson, PART};
use super::sliced_ell::{LANES, Lanes, SlicedEll, by_lane};
use crate::operator::{Iterate, Residual};
use crate::parts::{self, Pieces};
use crate::task::Task;
use crate::{Result, memory};

pub struct Correction<'a> {
    bellman: Bellman<'a>,
    parts: Vec<SlicedEll>,
    /// Tv − v, δ and the next δ, all in units of `unit`.
    given: Vec<Lanes>,
    found: Vec<Lanes>,
    next: Vec<Lanes>,
    unit: f64,
    anderson: Anderson,
}

impl<'a> Correction<'a> {
    pub fn new(bellman: Bellman<'a>) -> Self {
        let rows = bellman.rows;
        let (groups, choices) =
            (rows.states() / LANES + 1, (rows.pair_count() / rows.states()).max(1));
        // A part is half as large as usual, so that no thread waits long for the last one.
        let before = |group: usize| {
            let first = rows.first_pair[rows.states().min(group * LANES)];
            (rows.first_outcome[first as usize] as usize / choices + group * LANES) * 2
        };
        let parts = parts::balanced(groups, before);
        let [given, found, next] = [(); 3].map(|()| memory::zeros(groups));
        let parts = parts.into_iter().map(SlicedEll::new).collect();
        Self { bellman, parts, given, found, next, unit: 1.0, anderson: Anderson::default() }
    }

    /// Starts on the policy of `iterate`, whose backup has left `residual`.
    pub fn begin(&mut self, iterate: &Iterate, residual: Residual, task: &Task) {
        // A change that all states share moves no choice, and would take up the digits. Taking no
        // more than that leaves a value that is exactly right, such as 0, as it is.
        let shared = residual.low.max(0.0) + residual.high.min(0.0);
        self.unit = residual.span().max(f64::MIN_POSITIVE);
        let (bellman, per_unit) = (self.bellman, 1.0 / self.unit);
        let (mut given, mut found) = (Pieces(&mut self.given), Pieces(&mut self.found));
        let parts = self.parts.iter_mut();
        let parts = parts.map(|p| (given.take(p.groups.len()), found.take(p.groups.len()), p));
        task.pool.map(parts, |(given, found, part)| {
            part.adopt(bellman, &iterate.policy);
            let left =
                |s: usize| ((iterate.next[s] - iterate.values[s] - shared) * per_unit) as f32;
            for (given, group) in given.iter_mut().zip(part.groups.clone()) {
                *given = by_lane(bellman, group, 0.0, left);
            }
            found.copy_from_slice(given);
        });
    }

    /// One more step under the policy. It returns the residual before that, and the size of δ.
    pub fn sweep(&mut self, task: &mut Task) -> Result<Residual> {
        let (bellman, mut next) = (self.bellman, Pieces(&mut self.next));
        let parts = self.parts.iter().map(|part| (part, next.take(part.groups.len())));
        let found = task
            .pool
            .map(parts, |(part, next)| part.sweep(bellman, &self.given, &self.found, next));
        std::mem::swap(&mut self.found, &mut self.next);
        let rows = bellman.rows;
        task.worked(rows.states() * bellman.outcome_count() / rows.pair_count().max(1))?;
        let Residual { low, high, size } =
            found.into_iter().fold(Residual::empty(false), Residual::merge);
        Ok(Residual { low: low * self.unit, high: high * self.unit, size: size * self.unit })
    }

    /// Ends the `count`th period under this policy with an Anderson step.
    pub fn extrapolate(&mut self, count: usize, is_relative: bool, task: &Task) {
        self.anderson.step(self.found.as_flattened_mut(), count, is_relative, task);
    }

    pub fn add_to(&self, values: &mut [f64], task: &Task) {
        let (values, unit) = (&mut values[..self.bellman.rows.states()], self.unit);
        let parts = values.chunks_mut(PART).zip(self.found.as_flattened().chunks(PART));
        task.pool.map(parts, |(values, found)| {
            values.iter_mut().zip(found).for_each(|(value, &it)| *value += unit * f64::from(it))
        });
    }
}
