//! Discounted and average reward: when to stop modified policy iteration, and what it has proved.

use valiter_mdp::operator::vectors::{self, PART, magnitude, range, update};
use valiter_mdp::operator::{
    DEFAULT_TOL, Interval, Iterate, NONE, Operator, ROUNDING, Residual, modified_policy_iteration,
};
use valiter_mdp::{Result, Task};

use super::Call;
use super::evaluation::measure;
use super::operator::RuleOperator;
use super::policy::to_actions;
use super::scales::{self, OwnBound};
use crate::Rules;

/// BiCGSTAB is rested after so many backups without a narrower residual.
const MOST_IDLE_BACKUPS: usize = 12;

pub struct Found {
    pub values: Vec<f64>,
    pub policy: Vec<u32>,
    pub gain: Option<f64>,
    pub bound: f64,
    /// Each state's own, if that one is of no use to some.
    pub own_bound: Option<OwnBound>,
    pub end: Stop,
    /// Whether the bias has been given a stationary mean of 0.
    pub is_centred: bool,
}

/// Why the iteration ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Converged,
    Rounding,
    Stalled,
    Exhausted,
    GaveWay,
}

/// `gives_way` is asked between rounds, with the cycles so far, whether another method had better
/// take over.
pub fn solve(
    mut operator: RuleOperator,
    &Call { rules, options, gamma, sign, centres, .. }: &Call,
    gives_way: impl Fn(f64) -> bool,
    task: &mut Task,
) -> Result<Found> {
    let (mut iterate, is_average) = (operator.start()?, gamma == 1.0);
    if let Some(given) = operator.given {
        iterate.policy = to_actions(rules, given)?;
        operator.check_policy(&mut iterate.policy, task)?;
    }
    if let Some(guess) = &options.initial_values {
        let usable = |_, [it]: [f64; 1]| if it.abs() < 1e200 { sign * it } else { 0.0 };
        update(task, &mut iterate.values, [guess], usable);
        operator.remove_level(&mut iterate.values, task);
    }
    let (first, mut history) = (operator.backup(&mut iterate, task)?, BoundHistory::new(rules));
    let (mut end, mut bound, mut shift, mut aim) = (None, 0.0, 0.0, 0.0);
    // The truth lies within this many times the residual of the backed-up values.
    let reach = if is_average { 1.0 } else { gamma / (1.0 - gamma) };
    let wanted = |this: &mut RuleOperator, it: &mut Iterate, residual: Residual, task: &Task| {
        if this.has_infinities && note_doomed(this, it) {
            // The next backup shows whom that dooms in turn.
            (bound, shift) = (0.0, 0.0);
            return (this.doomed.0.len() < it.values.len()).then_some(f64::INFINITY);
        }
        let noise = this.rounding(residual.size) + 2.0 * ROUNDING * residual.size;
        let (truth, size) = match is_average {
            true => (Interval::odoni(residual, noise), 0.0),
            false => (Interval::macqueen(residual, noise, gamma), residual.size),
        };
        let spread = if this.is_relative { residual.span() / 2.0 } else { residual.magnitude() };
        (shift, bound) =
            if this.is_relative { truth.middle(size) } else { (0.0, truth.magnitude()) };
        aim = match options.tol {
            Some(tol) => tol,
            None if is_average => DEFAULT_TOL * (shift.abs() / 2.0).min(1.0),
            None if bound > DEFAULT_TOL => DEFAULT_TOL,
            None => DEFAULT_TOL * (least_magnitude(&it.next, shift, task) / 2.0).min(1.0),
        };
        if history.observe(bound, aim, task) {
            this.evaluation.distrust_krylov();
        }
        end = match () {
            _ if bound <= aim => Some(Stop::Converged),
            _ if spread <= noise / 4.0 || gamma == 0.0 => Some(Stop::Rounding),
            _ if task.is_exhausted() => Some(Stop::Exhausted),
            _ if history.has_stalled(task) && is_average => Some(Stop::Stalled),
            _ if history.idle_backups > 2 && spread <= 4.0 * noise => Some(Stop::Rounding),
            _ if gives_way(task.sweeps() as f64 * this.kernel.cost()) => Some(Stop::GaveWay),
            _ => None,
        };
        let enough = if this.is_relative { 1.4 } else { 0.7 } * (aim / reach - noise);
        end.is_none().then_some(enough.max(noise / 8.0))
    };
    modified_policy_iteration(&mut operator, &mut iterate, first, task, wanted)?;

    let (end, mut is_centred, mut own_bound) = (end.unwrap_or(Stop::Converged), false, None);
    let doomed = operator.doomed.0.len();
    let centres = centres && doomed < iterate.values.len();
    if !is_average {
        update(task, &mut iterate.values, [&iterate.next], |_, [next]| next + shift);
        let (low, high) = range(task, &iterate.values);
        let is_lopsided = -low > 1e6 * operator.kernel.rounding().upside(high.abs());
        if end == Stop::Rounding && options.tol.is_none() && bound > DEFAULT_TOL && is_lopsided {
            let own = scales::refine(&mut operator, &mut iterate, DEFAULT_TOL / 4.0, task)?;
            (bound, own_bound) = (own.of(magnitude(range(task, &iterate.values))), Some(own));
        }
    } else if centres && matches!(end, Stop::Converged | Stop::Rounding) {
        is_centred = centre(&mut operator, &mut iterate, aim.max(bound), task)?;
    }
    let Iterate { values, mut policy, .. } = iterate;
    if operator.given.is_none() && doomed > 0 {
        operator.complete_policy(&mut policy, task)?;
    }
    debug_assert!(doomed > 0 || !policy.contains(&NONE));
    let gain = is_average.then_some(shift);
    Ok(Found { values, policy, gain, bound, own_bound, end, is_centred })
}

/// Makes each value −∞ whose backup is, and returns whether any of those is new.
fn note_doomed(operator: &mut RuleOperator, Iterate { values, next, .. }: &mut Iterate) -> bool {
    let ((doomed, live), mut is_new) = (&mut operator.doomed, false);
    for (state, (value, next)) in values.iter_mut().zip(next).enumerate() {
        if next.is_finite() {
            *live = state;
        } else if std::mem::replace(value, *next).is_finite() {
            doomed.push(state as u32);
            is_new = true;
        }
    }
    is_new
}

/// The least magnitude, other than 0, that the answer would have.
fn least_magnitude(values: &[f64], shift: f64, task: &Task) -> f64 {
    let parts = task.pool.map(values.chunks(PART), |values| {
        let sizes = values.iter().map(|value| (value + shift).abs());
        sizes.filter(|&size| size > 0.0).fold(f64::INFINITY, f64::min)
    });
    parts.into_iter().fold(f64::INFINITY, f64::min)
}

/// Takes from the bias its stationary mean, which is the gain of the chain that has it as its reward.
/// Returns false if there is no one such gain, or it is not found within `aim` soon.
fn centre(
    operator: &mut RuleOperator,
    iterate: &mut Iterate,
    aim: f64,
    task: &Task,
) -> Result<bool> {
    let Iterate { values: bias, next: residual, policy, .. } = iterate;
    let ([mut sums], (mut chain, evaluation)) =
        (vectors::zeros(bias.len())?, operator.chain(policy, task));
    let (aim, mut last_width) = (aim.max(1e-11 * magnitude(range(task, bias))), f64::INFINITY);
    residual.fill(0.0);
    loop {
        update(task, residual, [bias, &sums], |next, [own, sum]| own + next - sum);
        chain.mask(residual);
        let (width, mean) = measure(chain.is_relative, range(task, residual));
        if width <= 2.0 * aim || width > 0.9 * last_width {
            update(task, bias, [], |own, []| own - mean);
            return Ok(width <= 20.0 * aim);
        }
        last_width = width;
        evaluation.improve(&mut chain, &mut sums, residual, 1.8 * aim)?;
        chain.follow(&sums, residual)?;
    }
}

/// How the bound falls.
struct BoundHistory {
    first: Option<f64>,
    least: f64,
    /// The backups and the sweep at which it last fell by a hundredth.
    idle_backups: usize,
    fell_at: u64,
    /// The sweeps in which a change can be expected to cross the model.
    crossing: u64,
}

impl BoundHistory {
    fn new(rules: &Rules) -> Self {
        let diameter: usize = rules.states().0.iter().map(|variable| variable.domain.len()).sum();
        let crossing = 2000 + 20 * diameter as u64;
        Self { first: None, least: f64::INFINITY, idle_backups: 0, fell_at: 0, crossing }
    }

    /// Returns whether another stretch of backups has gone by without progress.
    fn observe(&mut self, bound: f64, aim: f64, task: &Task) -> bool {
        let first = *self.first.get_or_insert(bound);
        self.idle_backups += 1;
        if bound < 0.99 * self.least {
            (self.least, self.idle_backups, self.fell_at) = (bound, 0, task.sweeps());
        }
        task.estimate(bound, [first, self.least, aim]);
        self.idle_backups % MOST_IDLE_BACKUPS == MOST_IDLE_BACKUPS - 1
    }

    fn has_stalled(&self, task: &Task) -> bool {
        task.sweeps() - self.fell_at > self.crossing.max(self.fell_at)
    }
}
