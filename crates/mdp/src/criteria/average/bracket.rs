//! For any potential h, every gain lies between the least and the greatest entry of Th − h (Odoni,
//! 1969). Where one gain serves all states, h is improved until those meet.

use crate::criteria::aim::{self, Aim, FINEST};
use crate::criteria::precise;
use crate::engine::{self, Baseline, Bellman, WideValues};
use crate::model::Rows;
use crate::operator::{Iterate, NONE, ROUNDING, larger, largest};
use crate::task::Task;
use crate::{Method, Result, chain, memory};

/// 1 − γ in the first round. A smaller one would cost digits, and a larger one rounds.
pub const FIRST_LEAK: f64 = 1e-7;
/// The same under elimination, which needs no γ.
const LEAST_LEAK: f64 = 1e-90;
/// No bracket is asked to be narrower than this share of its gain.
pub const NARROWEST: f64 = 32.0 * ROUNDING;

/// A potential, and what it proves of the optimal gain and of the gain of `policy`.
pub struct Bracket<'a> {
    bellman: Bellman<'a>,
    pub low: f64,
    pub high: f64,
    pub potential: WideValues,
    pub policy: Vec<u32>,
    /// Of each pair over the potential; empty while that is 0.
    advantages: Vec<f64>,
    leak: f64,
}

impl<'a> Bracket<'a> {
    pub fn new(bellman: Bellman<'a>) -> Self {
        Self {
            bellman,
            low: f64::NEG_INFINITY,
            high: f64::INFINITY,
            potential: memory::zeros::<f64>(bellman.rows.states() + 1).into(),
            policy: bellman.best_rewarded(),
            advantages: Vec::new(),
            leak: FIRST_LEAK.max(1e3 * bellman.rows.defect),
        }
    }

    /// Starts from `potential`, for a bracket of about this `width`.
    pub fn warm(
        bellman: Bellman<'a>,
        potential: WideValues,
        width: f64,
        task: &mut Task,
    ) -> Result<Self> {
        let mut bracket = Self { potential, ..Self::new(bellman) };
        bracket.measure(width, task).map(|()| bracket)
    }

    pub fn width(&self) -> f64 {
        self.high - self.low
    }

    /// No optimal gain is above this, if the process never ends.
    pub fn upper(&self) -> f64 {
        self.high.min(self.bellman.rewards.iter().copied().fold(f64::MIN, larger))
    }

    /// The rewards that the policy keeps earning.
    pub fn recurrent_rewards(&self) -> Result<Vec<f64>> {
        let Bellman { rows, rewards, .. } = self.bellman;
        let closed = chain::closed_sets(rows, |state| rows.chosen_successors(&self.policy, state))?;
        let pairs = closed.iter().flatten().filter_map(|&s| rows.chosen(&self.policy, s as usize));
        Ok(pairs.map(|pair| rewards[pair]).collect())
    }

    /// The width that `aim` allows, as far as the present one lets one tell.
    pub fn allowed(&self, aim: Aim) -> Result<f64> {
        let (rewards, proved) = (self.bellman.rewards, self.low.max(-self.high));
        let width = if self.width().is_infinite() {
            aim.expected(self.bellman, &self.policy, 0.5)
        } else if proved > 0.0 || aim.share.is_infinite() {
            aim.for_size(proved).max(NARROWEST * proved)
        } else {
            // A policy that earns nothing in the end may yet have missed a rare prize.
            let prize = rewards.iter().copied().filter(|&r| r > 0.0).fold(f64::INFINITY, f64::min);
            let recurrent = self.recurrent_rewards()?;
            let floor = match aim::resolution(recurrent.iter().copied()) {
                f64::INFINITY => ROUNDING * prize,
                floor => floor.max(FINEST * largest(&recurrent)),
            };
            aim.for_size(self.width() * 1e-4).max(floor).min(aim.for_size(largest(rewards)))
        };
        Ok(width.max(1e-290))
    }

    /// Improves the potential until the bracket is as narrow as `aim` allows, or stops narrowing.
    /// Returns whether it got there.
    pub fn narrow(&mut self, aim: Aim, task: &mut Task) -> Result<bool> {
        let least_leak = 1e-14_f64.max(16.0 * self.bellman.rows.defect);
        // A round that moves the potential by a vast amount leaves that amount's rounding, so
        // elimination gets a few tries.
        let (mut stalls, most_stalls) = (0, if self.can_end() { 1 } else { 5 });
        loop {
            let (before, allowed) = (self.width(), self.allowed(aim)?);
            if before <= allowed || task.is_exhausted() || stalls == most_stalls {
                return Ok(before <= allowed);
            }
            if stalls > 0 {
                if !self.eliminate(allowed, task)? {
                    return Ok(false);
                }
                stalls += usize::from(self.width() >= before / 2.0);
                continue;
            }
            self.round(allowed, task)?;
            let is_stalled = self.width() >= before / 2.0;
            stalls += usize::from(is_stalled && self.leak == least_leak);
            if self.width() >= before / 100.0 {
                self.leak = (self.leak / 1e3).max(least_leak);
            }
        }
    }

    fn mean_reward(&self) -> f64 {
        self.bellman.chosen_rewards(&self.policy).map(f64::abs).sum::<f64>()
            / self.policy.len() as f64
    }

    fn can_end(&self) -> bool {
        self.bellman.rows.ends || self.policy.contains(&NONE)
    }

    /// The advantages less the gain, whose values are what the potential lacks.
    fn surplus(&self) -> Vec<f64> {
        let gain = if self.can_end() { 0.0 } else { self.low.midpoint(self.high) };
        memory::collect(self.advantages.iter().map(|advantage| advantage - gain))
    }

    /// Adds to the potential the slightly discounted value of its advantages. Unlike relative value
    /// iteration, this is untroubled by periods and by slow mixing.
    pub fn round(&mut self, width: f64, task: &mut Task) -> Result<()> {
        let (rows, is_first) = (self.bellman.rows, self.advantages.is_empty());
        let surplus = self.surplus();
        // Plain sweeps would oscillate on a cycle, unless each step may also stay put.
        let sweeps =
            matches!(task.method, Method::ValueIteration | Method::ModifiedPolicyIteration);
        let lazy = sweeps.then(|| lazy(rows));
        let rewards = if is_first { self.bellman.rewards } else { &surplus };
        let discounted = Bellman::new(lazy.as_ref().unwrap_or(rows), rewards, 1.0 - self.leak);
        let mut iterate = Iterate::new(self.policy.clone());
        iterate.is_warm = !is_first;
        // The gain adds up to values so large that a finer residual is mostly their rounding.
        let level = if is_first { self.mean_reward() } else { self.width() / 2.0 } / self.leak;
        let target = (width / 2.0).max(if self.leak == FIRST_LEAK {
            30.0 * discounted.noise(level)
        } else {
            0.0
        });
        engine::converge(discounted, &mut iterate, target, task)?;

        let steps = &mut iterate.values[..rows.states()];
        let level =
            if self.can_end() { 0.0 } else { steps.iter().sum::<f64>() / steps.len() as f64 };
        let pace = if sweeps { 0.5 } else { 1.0 };
        steps.iter_mut().for_each(|step| *step = pace * (*step - level));
        if is_first {
            (self.potential, self.policy) = (iterate.values.into(), iterate.policy);
        } else {
            self.potential.add(&iterate.values.into());
        }
        self.measure(width, task)
    }

    /// A round for a process that takes too long to settle for the engine, if it can be had.
    fn eliminate(&mut self, width: f64, task: &mut Task) -> Result<bool> {
        let (surplus, mut policy) = (self.surplus(), self.policy.clone());
        let (bellman, aim) = (self.bellman.with_rewards(&surplus), width / LEAST_LEAK / 4.0);
        let Some((steps, ..)) = precise::solve(bellman, LEAST_LEAK, &mut policy, aim, task)? else {
            return Ok(false);
        };
        self.potential.add(&steps.less_first());
        (self.policy, task.reached) = (policy, Method::PolicyIteration);
        self.measure(width, task).map(|()| true)
    }

    /// Sets the bracket from the potential. An action that stays within it, or within `width`, is
    /// kept, for the discount that chose it preferred earning sooner, which the gain cannot see.
    fn measure(&mut self, width: f64, task: &mut Task) -> Result<()> {
        let rows = self.bellman.rows;
        let (advantages, error) =
            Baseline::new(self.bellman, &self.potential).advantages(width / 16.0, task);
        let best = Bellman::new(rows, &advantages, 0.0).best_rewarded();
        let of = |state, action| *advantages.get(rows.pair(state, action)).unwrap_or(&0.0);
        let ended = if rows.ends { 0.0 } else { of(0, best[0]) };
        let range = best.iter().enumerate().map(|(state, &action)| of(state, action));
        let (low, high) = range.fold((ended, ended), |(low, high), it| (it.min(low), it.max(high)));
        if !(0.0..1e300).contains(&(high - low)) {
            return Err(crate::Error::overflow());
        }
        let (enough, mut least) = (low.min(high - width / 2.0), low);
        for (state, (kept, best)) in self.policy.iter_mut().zip(best).enumerate() {
            *kept = if of(state, *kept) >= enough { *kept } else { best };
            least = least.min(of(state, *kept));
        }
        let blur = |advantage: f64| error + 6.0 * ROUNDING * advantage.abs() + f64::MIN_POSITIVE;
        (self.low, self.high) = (least - blur(least), high + blur(high));
        self.advantages = advantages;
        task.worked(4 * self.bellman.outcome_count())
    }
}

/// (I + P) / 2, which has the same gains, twice the bias, and no period.
fn lazy(rows: &Rows) -> Rows {
    let outcomes = rows.probabilities.len() + rows.pair_count();
    let mut lazy = Rows::like(rows, rows.states(), rows.pair_count(), outcomes);
    lazy.longest += 1;
    for state in 0..rows.states() {
        for (successors, probabilities) in rows.pairs(state).map(|pair| rows.row(pair)) {
            lazy.probabilities.extend(probabilities.iter().map(|probability| probability / 2.0));
            lazy.push_pair(successors.iter().copied().chain([state as u32]), &[0.5]);
        }
        lazy.push_state();
    }
    lazy
}
