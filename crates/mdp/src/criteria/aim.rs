//! How small an error has to be. One error serves all states, so it follows the smallest scale that
//! matters: no decision then depends on the unit of reward, or on a vast value elsewhere.

use crate::engine::Bellman;
use crate::operator::{DEFAULT_TOL, ROUNDING, larger, largest};
use crate::{Method, Result, graph};

/// An error of this share of a figure still leaves it a few digits.
pub const USEFUL: f64 = 1e-4;
/// No error is asked to be a smaller share of the largest value than the widest numbers can show.
pub const FINEST: f64 = 1e-100;

#[derive(Clone, Copy)]
pub struct Aim<'a> {
    /// The largest error, where rounding allows.
    pub tol: f64,
    /// The largest error as a share of the start value, and of the largest figure that each state
    /// can reach. It is infinite if only `tol` counts.
    pub share: f64,
    /// The start distribution; empty for the uniform one.
    pub start: &'a [f64],
}

impl<'a> Aim<'a> {
    /// On a tiny model more accuracy costs next to nothing, and makes the printed digits those of
    /// the books.
    pub fn new(bellman: Bellman, tol: Option<f64>, start: &'a [f64], method: Method) -> Self {
        let is_tiny = bellman.outcome_count() <= 500 && method == Method::Auto;
        let usual = if is_tiny { 1e-10 } else { DEFAULT_TOL };
        match tol {
            None => Self { tol: usual, share: usual, start },
            Some(tol) => Self::within(if is_tiny { tol.min(usual) } else { tol }),
        }
    }

    pub fn within(tol: f64) -> Self {
        Self { tol, share: f64::INFINITY, start: &[] }
    }

    /// The aim for one of several errors that add up.
    pub fn part(self, part: f64) -> Self {
        Self { tol: self.tol * part, share: self.share * part, ..self }
    }

    /// The error that is allowed in one figure of this `size`.
    pub fn for_size(&self, size: f64) -> f64 {
        if self.share.is_finite() { self.tol.min(self.share * size / 2.0) } else { self.tol }
    }

    /// A guess at the error that will be allowed, from the rewards of a `policy` over so many `steps`.
    pub fn expected(&self, bellman: Bellman, policy: &[u32], steps: f64) -> f64 {
        let mean = bellman.chosen_rewards(policy).map(f64::abs).sum::<f64>() / policy.len() as f64;
        let aim = if mean > 0.0 { self.for_size(mean * steps) } else { self.tol };
        // An aim above every reward would pass values at which a loop looks as good as the way out.
        let top = if mean < aim { largest(bellman.rewards) } else { mean };
        if top < aim && top > 0.0 { top / 1e3 } else { aim }
    }

    /// The error that is allowed in `values`, as far as their present `error` lets one tell.
    pub fn allowed(&self, bellman: Bellman, values: &[f64], error: f64) -> Result<f64> {
        let (mut least, mut most, mut sum, mut count) = (f64::INFINITY, 0.0, 0.0, 0.0);
        for (value, pairs) in values.iter().zip(bellman.rows.first_pair.array_windows::<2>()) {
            if pairs[0] < pairs[1] {
                (least, most) = (-larger(-least, -value.abs()), larger(most, value.abs()));
                (sum, count) = (sum + value, count + 1.0);
            }
        }
        // Each value is rounded once more, and an error below that of the least would not show.
        let rounding = ROUNDING * most;
        let mut allowed = (self.tol - rounding).max(rounding / 100.0);
        allowed = allowed.min(self.tol.max(ROUNDING * least));
        if self.share.is_finite() && error.is_finite() {
            let near_best = NearBest { bellman, values, error };
            let weighted = self.start.iter().zip(values).map(|(weight, value)| weight * value);
            let start = if self.start.is_empty() { sum / count } else { weighted.sum() };
            // A start value that is lost in the error calls for another ten digits.
            let for_start = self.share / 2.0 * (start.abs() - error).max(error * 1e-4);
            if error > for_start {
                let is_lost = start.abs() < 2.0 * error;
                let floor = if is_lost { near_best.resolution(self.start) } else { 0.0 };
                allowed = allowed.min(for_start.max(floor));
            }
            if least * self.share * 10.0 < error {
                allowed = allowed.min(self.share * near_best.least_scale(0.1 / self.share)?);
            }
        }
        Ok(allowed.max(FINEST * most).max(1e-290))
    }
}

/// Whether `error` leaves a few digits of the largest figure that each state can reach.
pub fn is_useful(bellman: Bellman, values: &[f64], error: f64) -> Result<bool> {
    Ok(error <= USEFUL * largest(values)
        && NearBest { bellman, values, error }.least_scale(1.0 / USEFUL)?.is_infinite())
}

/// The least error that is worth having in a mean of `rewards`. With one sign nothing cancels, so
/// the mean has digits however small it is; with both, it may be exactly 0.
pub fn resolution(rewards: impl Iterator<Item = f64>) -> f64 {
    match rewards.fold((0.0, 0.0), |(loss, gain), r| (larger(loss, -r), larger(gain, r))) {
        (0.0, 0.0) => f64::INFINITY,
        (0.0, _) | (_, 0.0) => 0.0,
        (loss, gain) => ROUNDING * loss.min(gain),
    }
}

/// The actions that may be best, given values with an error.
#[derive(Clone, Copy)]
struct NearBest<'a> {
    bellman: Bellman<'a>,
    values: &'a [f64],
    error: f64,
}

impl NearBest<'_> {
    fn pairs(self, state: usize) -> impl Iterator<Item = usize> {
        let Self { bellman, values, error } = self;
        let least = values[state] - 2.0 * error - bellman.noise(values[state].abs());
        let pairs = bellman.rows.pairs(state);
        let takes_all = pairs.len() == 1 || bellman.temperature > 0.0;
        pairs.filter(move |&pair| takes_all || bellman.q(pair, values) >= least)
    }

    fn successors(self, state: usize) -> impl Iterator<Item = u32> {
        self.pairs(state).flat_map(move |pair| self.bellman.rows.row(pair).0).copied()
    }

    /// The [`resolution`] of the rewards that can be reached from `start`.
    fn resolution(self, start: &[f64]) -> f64 {
        let rows = self.bellman.rows;
        let mut is_seen: Vec<bool> =
            (0..=rows.states()).map(|s| start.get(s).is_none_or(|&weight| weight > 0.0)).collect();
        let mut open: Vec<usize> = (0..rows.states()).filter(|&state| is_seen[state]).collect();
        let rewards = std::iter::from_fn(|| {
            let state = open.pop()?;
            let unseen = |&next: &usize| !std::mem::replace(&mut is_seen[next], true);
            open.extend(self.successors(state).map(|next| next as usize).filter(unseen));
            Some(self.pairs(state).map(|pair| self.bellman.rewards[pair]))
        });
        resolution(rewards.flatten())
    }

    /// A state's scale is the largest value or reward that it can reach. This is the least one but
    /// 0 that is below so many `times` the error, or else infinite.
    fn least_scale(self, times: f64) -> Result<f64> {
        let Self { bellman: Bellman { rows, rewards, .. }, values, error } = self;
        let (limit, mut least) = (times * error, f64::INFINITY);
        let is_small = |state: usize| values[state].abs() - error < limit;
        let pays_little = |state: usize| {
            rewards[rows.pairs(state)].iter().any(|&reward| reward != 0.0 && reward.abs() < limit)
        };
        if !(0..rows.states()).any(|state| is_small(state) && pays_little(state)) {
            return Ok(least);
        }
        let mut scales: Vec<f64> = values.iter().map(|v| (v.abs() - error).max(0.0)).collect();
        let successors =
            |state| is_small(state).then(|| self.successors(state)).into_iter().flatten();
        graph::components(rows.states(), graph::rises(rows), successors, |members| {
            let mut scale = 0.0;
            for state in members.iter().map(|&state| state as usize) {
                scale = larger(scale, scales[state]);
                for pair in is_small(state).then(|| self.pairs(state)).into_iter().flatten() {
                    let reached = rows.row(pair).0.iter().map(|&next| scales[next as usize]);
                    scale = reached.fold(larger(scale, rewards[pair].abs()), larger);
                }
            }
            members.iter().for_each(|&state| scales[state as usize] = scale);
            least = if scale > 0.0 && scale < limit { least.min(scale) } else { least };
            Ok(())
        })?;
        Ok(least)
    }
}
