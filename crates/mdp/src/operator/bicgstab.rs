//! BiCGSTAB for Ax = b, in the letters of van der Vorst (1992). The caller knows A and when to stop.

use super::vectors::{range, sum, update};
use crate::Result;
use crate::task::Task;

pub struct Bicgstab<'a> {
    /// The solution so far, and its residual b − Ax.
    pub x: &'a mut [f64],
    pub r: &'a mut [f64],
    /// The shadow residual r̂, the search direction, and the products Ap and Ar.
    shadow: &'a mut [f64],
    p: &'a mut [f64],
    v: &'a mut [f64],
    t: &'a mut [f64],
    rho: f64,
    /// Whether the residual has turned away from its shadow, so that going on needs a restart.
    pub has_broken_down: bool,
}

impl<'a> Bicgstab<'a> {
    /// Starts from x = 0. The first vector holds b, scaled so that no square overflows or vanishes.
    /// It becomes the shadow, and keeps b until a restart.
    pub fn new([shadow, x, r, p, v, t]: [&'a mut [f64]; 6], task: &Task) -> Self {
        update(task, x, [], |_, []| 0.0);
        update(task, r, [shadow], |_, [b]| b);
        let mut start = Self { x, r, shadow, p, v, t, rho: 0.0, has_broken_down: false };
        start.restart(task);
        start
    }

    /// Begins the recurrence afresh, from the present x.
    pub fn restart(&mut self, task: &Task) {
        update(task, self.shadow, [self.r], |_, [r]| r);
        update(task, self.p, [self.r], |_, [r]| r);
        self.rho = sum(task, self.r, self.r, |a, b| a * b);
    }

    /// One iteration, or half if the range of the residual then `is_enough`. `apply` sets its second
    /// vector to A times its first. The result is that range, or nothing if x is lost.
    pub fn step(
        &mut self,
        mut apply: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
        is_enough: impl Fn((f64, f64)) -> bool,
        task: &Task,
    ) -> Result<Option<(f64, f64)>> {
        let Self { x, r, shadow, p, v, t, rho, has_broken_down } = self;
        let dot = |a: &[f64], b: &[f64]| sum(task, a, b, |a, b| a * b);
        apply(p, v)?;
        let alpha = *rho / dot(v, shadow);
        update(task, r, [v], |r, [v]| r - alpha * v);
        let halfway = range(task, r);
        if !alpha.is_finite() || is_enough(halfway) {
            update(task, x, [p], |x, [p]| x + alpha * p);
            return Ok(alpha.is_finite().then_some(halfway));
        }
        apply(r, t)?;
        let omega = dot(t, r) / dot(t, t);
        update(task, x, [p, r], |x, [p, r]| x + alpha * p + omega * r);
        update(task, r, [t], |r, [t]| r - omega * t);
        let last_rho = std::mem::replace(rho, dot(shadow, r));
        let beta = (*rho / last_rho) * (alpha / omega);
        *has_broken_down = !beta.is_finite() || rho.abs() < 1e-13 * last_rho.abs();
        update(task, p, [r, v], |p, [r, v]| r + beta * (p - omega * v));
        Ok((omega.is_finite() && rho.is_finite()).then(|| range(task, r)))
    }
}
