//! Discounted and average reward, by modified policy iteration.
//!
//! The bound comes from the range of the last backup's residual Tv − v, widened by its rounding:
//! MacQueen's under a discount, and Odoni's for the gain. The manual's page on bounds has both.

use valiter_mdp::{Options, Result};

use super::evaluation::{Chain, Evaluator};
use super::policy::{check_policy, mend_policy};
use super::scales::{self, OwnBound};
use super::vectors::{self, update};
use super::{DEFAULT_TOL, SAFETY};
use crate::Rules;
use crate::operator::{Backup, NONE, Operator, ROUNDING};
use crate::run::{self, CHUNK, Run, magnitude};

/// A policy is followed until the residual has shrunk to this share, times the cost of a sweep
/// under it as a share of a backup's ...
const REDUCTION: f64 = 1.5;
/// ... and times this, if the last backup found next to nothing to improve.
const CALM: f64 = 0.25;
/// BiCGSTAB is rested after so many backups without a narrower residual.
const MOST_IDLE_BACKUPS: usize = 12;

pub struct Question<'a> {
    pub rules: &'a Rules,
    pub options: &'a Options,
    /// 1 for the average criterion.
    pub gamma: f64,
    pub guess: Option<Vec<f64>>,
    /// The policy to evaluate, if any.
    pub given: Option<Vec<u32>>,
    /// Whether to give the bias a stationary mean of 0.
    pub centres: bool,
    /// Asked between rounds whether another method had better take over.
    pub gives_way: &'a dyn Fn(f64) -> bool,
}

pub struct Found {
    pub values: Vec<f64>,
    pub policy: Vec<u32>,
    pub gain: Option<f64>,
    pub bound: f64,
    /// Each state's own, if that one is of no use to some.
    pub own_bound: Option<OwnBound>,
    pub end: End,
    /// Whether the bias has been given a stationary mean of 0.
    pub is_centred: bool,
}

/// Why the iteration ended.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Converged,
    Rounding,
    Stalled,
    Exhausted,
    GaveWay,
}

/// What a backup found.
pub struct Residual {
    pub range: (f64, f64),
    /// The largest finite magnitude, before or after.
    size: f64,
    /// Whether some state has just turned out to be worth −∞.
    has_doomed: bool,
}

pub fn solve(operator: &mut dyn Operator, question: Question, run: &Run) -> Result<Found> {
    let Question { rules, options, gamma, guess, given, centres, gives_way } = question;
    let (states, is_average) = (rules.states().len(), gamma == 1.0);
    let (is_given, is_relative) = (given.is_some(), rules.definition().terminated.is_none());
    let [mut values, mut residual] = vectors::zeros(states)?;
    let mut policy = given.unwrap_or_else(|| valiter_memory::zeros(states));
    if is_given {
        check_policy(operator, rules, &mut policy, run)?;
    }
    if let Some(guess) = guess {
        update(run, &mut values, [&guess], |_, [it]| if it.abs() < 1e200 { it } else { 0.0 })?;
    }
    let mut evaluator = Evaluator::new(states)?;
    let (mut doomed, mut live) = (Vec::new(), 0);
    let mut pace = Pace::new(rules);
    let mut evaluated = 0.0;
    let (end, mut bound, shift, aim) = loop {
        if is_relative {
            // Rounding grows with the size of the values, and their common level does not matter.
            let (low, high) = run.range(&values)?;
            let level = if low > 0.0 { low } else { high.min(0.0) };
            if level.is_finite() && level.abs() > high - low {
                update(run, &mut values, [], |value, []| value - level)?;
            }
        }
        run.count_sweep();
        let step = Backup { gamma: gamma.max(f64::MIN_POSITIVE), values: &values, is_given };
        operator.backup(step, &mut residual, &mut policy, run)?;
        let Residual { range: (mut low, mut high), size, has_doomed } =
            subtract(&mut values, &mut residual, run)?;
        if has_doomed {
            doomed =
                (0..states as u32).filter(|&state| values[state as usize].is_infinite()).collect();
            match values.iter().position(|value| value.is_finite()) {
                Some(state) => live = state,
                None => break (End::Converged, 0.0, 0.0, 0.0),
            }
            continue;
        }
        if !is_relative {
            (low, high) = (low.min(0.0), high.max(0.0));
        }
        let noise = operator.rounding().noise(size) + 2.0 * ROUNDING * size;
        // The truth lies within `reach` times the residual of the backed-up values.
        let reach = if is_average { 1.0 } else { gamma / (1.0 - gamma) };
        let (shift, spread) = match is_relative {
            true => (reach * low.midpoint(high), (high - low) / 2.0),
            false => (0.0, magnitude((low, high))),
        };
        let rounding = 8.0 * ROUNDING * (shift.abs() + if is_average { 0.0 } else { size });
        let bound = (reach * spread + (reach + 1.0) * noise + rounding) * SAFETY;
        let aim = match options.tol {
            Some(tol) => tol,
            None if is_average => DEFAULT_TOL * (shift.abs() / 2.0).min(1.0),
            None if bound > DEFAULT_TOL => DEFAULT_TOL,
            None => DEFAULT_TOL * (least_magnitude(&values, &residual, shift, run)? / 2.0).min(1.0),
        };
        let is_idle = pace.observe(bound, aim, run);
        let end = match () {
            _ if bound <= aim => Some(End::Converged),
            _ if spread <= noise / 4.0 || gamma == 0.0 => Some(End::Rounding),
            _ if run.sweeps() >= options.max_sweeps.unwrap_or(1_000_000) => Some(End::Exhausted),
            _ if pace.has_stalled(run) && is_average => Some(End::Stalled),
            _ if pace.idle_backups > 2 && spread <= 4.0 * noise => Some(End::Rounding),
            _ if gives_way(run.sweeps() as f64 * operator.cost()) => Some(End::GaveWay),
            _ => None,
        };
        if let Some(end) = end {
            break (end, bound, shift, aim.max(bound));
        }
        if is_idle {
            evaluator.distrust_krylov();
        }

        let width = high - low;
        let calm = if width < 1.5 * evaluated || is_given { CALM } else { 1.0 };
        let reduction = REDUCTION * calm * (operator.follow_cost() / operator.cost()).max(0.02);
        let enough = if is_relative { 1.4 } else { 0.7 } * (aim / reach - noise);
        let goal = (reduction * width).max(enough).max(noise / 8.0);
        let mut chain =
            Chain { operator, policy: &policy, gamma, is_relative, doomed: (&doomed, live), run };
        chain.mask(&mut residual);
        evaluated = evaluator.improve(&mut chain, &mut values, &mut residual, goal)?;
    };

    let (mut is_centred, mut own_bound) = (false, None);
    if !is_average {
        update(run, &mut values, [&residual], |value, [rest]| value + rest + shift)?;
        let (low, high) = run.range(&values)?;
        let is_lopsided = -low > 1e6 * operator.rounding().upside(high.abs());
        if end == End::Rounding && options.tol.is_none() && bound > DEFAULT_TOL && is_lopsided {
            let question = (gamma, DEFAULT_TOL / 4.0, is_given);
            let own = scales::refine(operator, question, &mut values, &mut policy, run)?;
            (bound, own_bound) = (own.of(magnitude(run.range(&values)?)), Some(own));
        }
    } else if centres && matches!(end, End::Converged | End::Rounding) && doomed.len() < states {
        let mut chain =
            Chain { operator, policy: &policy, gamma, is_relative, doomed: (&doomed, live), run };
        is_centred = centre(&mut chain, &mut evaluator, &mut values, &mut residual, aim)?;
    }
    if !is_given && !doomed.is_empty() {
        mend_policy(operator, &mut policy, run)?;
    }
    debug_assert!(!doomed.is_empty() || !policy.contains(&NONE));
    Ok(Found {
        values,
        policy,
        gain: is_average.then_some(shift),
        bound,
        own_bound,
        end,
        is_centred,
    })
}

/// Turns the backed-up values in `next` into the residual. A state that has become −∞ becomes so
/// in `values`, and has a residual of 0 that is left out of the range.
pub fn subtract(values: &mut [f64], next: &mut [f64], run: &Run) -> Result<Residual> {
    let parts =
        run.map(values.chunks_mut(CHUNK).zip(next.chunks_mut(CHUNK)), |(values, next)| {
            let size = magnitude(run::range(values)).max(magnitude(run::range(next)));
            let mut is_finite = true;
            for (next, value) in next.iter_mut().zip(&*values) {
                *next -= value;
                is_finite &= next.is_finite();
            }
            let (range, mut has_doomed) = (run::range(next), false);
            if !is_finite {
                for (rest, value) in next.iter_mut().zip(values).filter(|it| !it.0.is_finite()) {
                    has_doomed |= value.is_finite();
                    (*rest, *value) = (0.0, f64::NEG_INFINITY);
                }
            }
            Residual { range, size, has_doomed }
        })?;
    Ok(Residual {
        range: run::span(parts.iter().map(|part| part.range)),
        size: parts.iter().map(|part| part.size).fold(0.0, f64::max),
        has_doomed: parts.iter().any(|part| part.has_doomed),
    })
}

/// The least magnitude, other than 0, that the answer would have.
fn least_magnitude(values: &[f64], residual: &[f64], shift: f64, run: &Run) -> Result<f64> {
    let parts = run.map(values.chunks(CHUNK).zip(residual.chunks(CHUNK)), |(values, residual)| {
        let sizes = values.iter().zip(residual).map(|(value, rest)| (value + rest + shift).abs());
        sizes.filter(|&size| size > 0.0).fold(f64::INFINITY, f64::min)
    });
    Ok(parts?.into_iter().fold(f64::INFINITY, f64::min))
}

/// Takes from `bias` its stationary mean, which is the gain of the chain that has it as its reward.
/// Returns false if there is no one such gain, or it is not found within `aim` soon.
fn centre(
    chain: &mut Chain,
    evaluator: &mut Evaluator,
    bias: &mut [f64],
    residual: &mut [f64],
    aim: f64,
) -> Result<bool> {
    let ([mut sums], run) = (vectors::zeros(bias.len())?, chain.run);
    let aim = aim.max(1e-11 * magnitude(run.range(bias)?));
    residual.fill(0.0);
    let mut last_width = f64::INFINITY;
    loop {
        update(run, residual, [bias, &sums], |next, [own, sum]| own + next - sum)?;
        chain.mask(residual);
        let (width, mean) = chain.measure(run.range(residual)?);
        if width <= 2.0 * aim || width > 0.9 * last_width {
            update(run, bias, [], |own, []| own - mean)?;
            return Ok(width <= 20.0 * aim);
        }
        last_width = width;
        evaluator.improve(chain, &mut sums, residual, 1.8 * aim)?;
        chain.follow(&sums, residual)?;
    }
}

/// How the bound falls.
struct Pace {
    first: Option<f64>,
    least: f64,
    /// The backups and the sweep at which it last fell by a hundredth.
    idle_backups: usize,
    fell_at: u64,
    /// The sweeps in which news can be expected to cross the model.
    patience: u64,
}

impl Pace {
    fn new(rules: &Rules) -> Self {
        let diameter: usize = rules.states().0.iter().map(|variable| variable.domain.len()).sum();
        let patience = 2000 + 20 * diameter as u64;
        Self { first: None, least: f64::INFINITY, idle_backups: 0, fell_at: 0, patience }
    }

    /// Returns whether another stretch of backups has gone by without progress.
    fn observe(&mut self, bound: f64, aim: f64, run: &Run) -> bool {
        let first = *self.first.get_or_insert(bound);
        self.idle_backups += 1;
        if bound < 0.99 * self.least {
            (self.least, self.idle_backups, self.fell_at) = (bound, 0, run.sweeps());
        }
        run.estimate(bound, ((first / self.least).ln() / (first / aim).ln()).clamp(0.0, 1.0));
        self.idle_backups % MOST_IDLE_BACKUPS == MOST_IDLE_BACKUPS - 1
    }

    fn has_stalled(&self, run: &Run) -> bool {
        run.sweeps() - self.fell_at > self.patience.max(self.fell_at)
    }
}
