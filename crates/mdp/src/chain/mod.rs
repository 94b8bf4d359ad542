//! The Markov chain that a policy makes of a model: where it goes, and how often.

mod balance;
mod flow;
mod passage;
mod sample;
mod shares;
mod stationary;

pub use passage::Absorption;
pub use sample::Trajectory;
pub(crate) use sample::pick;
pub(crate) use shares::{SMALL, Shares};
pub(crate) use stationary::if_cheap as cheap_stationary;

use crate::engine::{Bellman, Derived};
use crate::error::{Result, refuse};
use crate::forecast::{Forward, Jumps};
use crate::model::Rows;
use crate::operator::{NONE, largest};
use crate::options::check_discount;
use crate::task::Task;
use crate::{Clock, Criterion, Error, Mdp, Options, Policy, Solution, graph};
use flow::Flow;

/// A model under a fixed policy.
///
/// In a distribution, an episode that has ended rests for ever in the state where it ended. With
/// durations or rates, the matrices and the classes are those of the jumps.
pub struct Chain<'a> {
    mdp: &'a Mdp,
    policy: &'a Policy,
    /// The reward process, unless the model is one already.
    derived: Option<Derived>,
    options: &'a Options,
}

/// A set of states that the chain never leaves, and all of which it keeps visiting.
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    /// Its states, in order.
    pub states: Vec<u32>,
    /// Returns to a state take a multiple of this many steps.
    pub period: usize,
}

/// The long-run objectives of a policy, under its stationary distribution d.
#[derive(Clone, Copy, Debug)]
pub struct Averages {
    /// Σ d(s) v(s).
    pub value: f64,
    /// Σ d(s) r(s).
    pub reward: f64,
    /// How far `value` may be from the truth.
    pub value_bound: f64,
    /// How far `reward` may be from the truth.
    pub reward_bound: f64,
}

/// A sparse matrix in compressed rows. A column may repeat within a row, and then adds up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matrix {
    /// The number of columns.
    pub width: usize,
    /// Where each row starts, and where the last one ends.
    pub starts: Vec<u32>,
    /// The column of each entry.
    pub columns: Vec<u32>,
    /// The value of each entry.
    pub entries: Vec<f64>,
}

impl Matrix {
    /// The given rows, less their zeros and whatever lies beyond `width`.
    fn new(width: usize, rows: impl Iterator<Item = impl Iterator<Item = (usize, f64)>>) -> Self {
        let mut matrix = Self { width, starts: vec![0], ..Self::default() };
        for row in rows {
            for (column, entry) in row.filter(|&(column, entry)| column < width && entry != 0.0) {
                matrix.columns.push(column as u32);
                matrix.entries.push(entry);
            }
            matrix.starts.push(matrix.entries.len() as u32);
        }
        matrix
    }
}

impl Mdp {
    /// P, pairs × states. A row lacks the probability of ending the episode, so q = r + γPv, where
    /// the v of a terminal state is its worth.
    pub fn matrix(&self) -> Matrix {
        Matrix::new(self.rows.states(), (0..self.pair_count()).map(|pair| self.rows.entries(pair)))
    }
}

impl<'a> Chain<'a> {
    /// Of `options`, only the threads and the watch matter.
    pub fn new(mdp: &'a Mdp, policy: &'a Policy, options: &'a Options) -> Result<Self> {
        if mdp.horizon().is_some() {
            refuse!("a model with stages is no one chain; trace or simulate it instead");
        }
        policy.check_fits(mdp)?;
        let derived = policy.process(Bellman::new(&mdp.rows, &mdp.rewards, 1.0));
        Ok(Self { mdp, policy, derived, options })
    }

    fn process(&self) -> Bellman<'_> {
        let model = Bellman::new(&self.mdp.rows, &self.mdp.rewards, 1.0);
        self.derived.as_ref().map_or(model, |derived| derived.bellman(model))
    }

    /// P_π, states × states. The row of a terminal state is empty, so v = r_π + γ P_π v.
    pub fn matrix(&self) -> Matrix {
        let rows = self.process().rows;
        let row = |state| rows.pairs(state).flat_map(|pair| rows.entries(pair));
        Matrix::new(rows.states(), (0..rows.states()).map(row))
    }

    /// r_π, the expected reward of each state; for a terminal one, its worth.
    pub fn rewards(&self) -> Vec<f64> {
        let Bellman { rows, rewards, .. } = self.process();
        let paid = |state| rewards[rows.pairs(state)].first().copied();
        (0..rows.states()).map(|s| paid(s).unwrap_or_else(|| self.mdp.terminal_value(s))).collect()
    }

    /// Π, states × pairs, so that P_π = ΠP, and v = Πq in every state that acts.
    pub fn policy_matrix(&self) -> Matrix {
        let row = |state| self.mdp.pairs(state).map(|pair| (pair, self.policy.weights()[pair]));
        Matrix::new(self.mdp.pair_count(), (0..self.mdp.states().len()).map(row))
    }

    /// The recurrent classes, by their first state. A terminal state is a class of its own.
    pub fn classes(&self) -> Result<Vec<Class>> {
        let rows = self.process().rows;
        let mut depths = vec![NONE; rows.states()];
        let is_continuous = matches!(self.mdp.clock(), Clock::Rates(_));
        let class = |states: Vec<u32>| Class {
            period: if is_continuous { 1 } else { period(rows, states[0], &mut depths) },
            states,
        };
        Ok(self.closed_sets()?.into_iter().map(class).collect())
    }

    /// The distribution after `steps` steps from `start`; in continuous time, after that time.
    pub fn distribution(&self, start: &[f64], steps: u64) -> Result<Vec<f64>> {
        if self.mdp.clock() != Clock::Steps {
            return self.distribution_at(start, steps as f64);
        }
        let mut forward = Forward::new(self.mdp.checked_start(start.to_vec())?);
        let (mut earlier, mut step, mut steps) = ((0, forward.going.clone()), 0, steps);
        let mut task = Task::new(self.options);
        while step < steps {
            forward.step(self.mdp, self.policy, &mut task)?;
            step += 1;
            // Once a distribution comes back, whole laps can be skipped (Brent).
            if forward.going == earlier.1 {
                steps = step + (steps - step) % (step - earlier.0);
            } else if step.is_power_of_two() {
                earlier = (step, forward.going.clone());
            }
            task.set_share(step as f64 / steps as f64);
        }
        Ok(forward.distribution().collect())
    }

    /// The distribution after some `time` from `start`. Without rates, that is a whole number of steps.
    pub fn distribution_at(&self, start: &[f64], time: f64) -> Result<Vec<f64>> {
        match self.mdp.clock() {
            Clock::Rates(_) if time >= 0.0 => {}
            Clock::Steps if time >= 0.0 && time.fract() == 0.0 => {
                return self.distribution(start, time as u64);
            }
            Clock::Durations(_) => {
                refuse!(
                    "a distribution is not available for a model with durations; simulate it instead"
                )
            }
            Clock::Rates(_) => refuse!("the time is {time}; it must be 0 or more"),
            Clock::Steps => refuse!("steps is {time}; it must be a whole number, 0 or more"),
        }
        let start = self.mdp.checked_start(start.to_vec())?;
        Jumps::new(self.mdp, self.policy, &start).after(time, &mut Task::new(self.options))
    }

    /// How far an `entry` of [`Chain::stationary`] or [`Chain::occupancy`] may be from the truth: a
    /// millionth of itself and, in a chain of over 5,000 states, 1e-15 more.
    pub fn bound(&self, entry: f64) -> f64 {
        1e-6 * entry + if self.mdp.states().len() > SMALL { 1e-15 } else { 1e-280 }
    }

    /// The long-run share of time in each state. It depends on `start` only if there are several
    /// recurrent classes, and it exists even where the chain is periodic.
    pub fn stationary(&self, start: &[f64]) -> Result<Vec<f64>> {
        let (Shares { mut values, .. }, visits) = self.settle(start)?;
        self.add_ended(&visits, &mut values);
        Ok(values)
    }

    /// The average value and the average reward, for this policy's `evaluation`.
    pub fn averages(&self, start: &[f64], evaluation: &Solution) -> Result<Averages> {
        self.mdp.check_is_homogeneous("the average value").and(evaluation.check_fits(self.mdp))?;
        let (mut shares, _) = self.settle(start)?;
        let (mut rewards, model) =
            (self.rewards(), Bellman::new(&self.mdp.rows, &self.mdp.rewards, 1.0));
        let mixture = (!self.policy.is_deterministic()).then(|| self.policy.mixture(model));
        shares.relative += mixture.map_or(0.0, |mixture| mixture.distortion());
        let process = Bellman { mixture, ..self.process() };
        let values = evaluation.first_values().iter().enumerate();
        let (value, value_bound) =
            shares.mean(values.map(|(s, &it)| (it, evaluation.value_bound(s))));
        // A worth is paid once, so only an infinite one shows in the long run.
        let finite = self.mdp.terminal_values().iter().filter(|it| it.1.is_finite());
        finite.for_each(|&(state, _)| rewards[state as usize] = 0.0);
        let rewards = rewards.into_iter().enumerate();
        let (reward, reward_bound) =
            shares.mean(rewards.map(|(s, it)| (it, process.reward_error(s))));
        Ok(Averages { value, reward, value_bound, reward_bound })
    }

    /// The discounted visits to each state, η(s) = Σ_t γ^t Pr(S_t = s). A terminal state counts
    /// once, on arrival. With γ = 1, a recurrent state that can be reached has infinitely many.
    pub fn occupancy(&self, start: &[f64], gamma: f64) -> Result<Vec<f64>> {
        check_discount(gamma).and_then(|()| self.mdp.check_is_homogeneous("occupancy"))?;
        let (rows, start) = (self.process().rows, self.mdp.checked_start(start.to_vec())?);
        let closed = if gamma == 1.0 { self.closed_sets()? } else { Vec::new() };
        let mut task = Task::new(self.options);
        let flow = Flow::new(rows, gamma, closed.iter().flatten().copied());
        let mut visits = flow.visits(&start, &mut task)?.ok_or_else(|| too_slow(&task))?.values;
        for states in closed.iter().filter(|states| !rows.is_terminal(states[0] as usize)) {
            if states.iter().any(|&state| visits[state as usize] > 0.0) {
                states.iter().for_each(|&state| visits[state as usize] = f64::INFINITY);
            }
        }
        Ok(visits)
    }

    /// For each pair, the derivative of the start value (or of the gain) by that pair's preference
    /// in a softmax table policy: η(s) π(a|s) A(s,a), for this policy's `evaluation`.
    pub fn gradient(&self, start: &[f64], evaluation: &Solution) -> Result<Vec<f64>> {
        self.mdp.check_is_homogeneous("the gradient")?;
        let visits = match evaluation.criterion {
            _ if evaluation.reach.is_some() => refuse!("the gradient is not available with reach"),
            Criterion::FiniteHorizon => refuse!("the gradient is not available under a horizon"),
            Criterion::Average if self.closed_sets()?.len() > 1 || self.process().rows.ends => {
                refuse!("the gradient of the gain needs a single recurrent class")
            }
            Criterion::Average => self.settle(start)?.0.values,
            _ if !evaluation.mean(start).is_finite() => {
                refuse!("the start value is infinite, so it has no gradient")
            }
            _ => self.occupancy(start, evaluation.gamma)?,
        };
        let mut gradient = evaluation.advantages(self.mdp, 0)?;
        for (state, &visits) in visits.iter().enumerate() {
            for pair in self.mdp.pairs(state) {
                // A finite value leaves nothing to earn in a state that is visited for ever.
                let weight = visits * self.policy.weights()[pair];
                gradient[pair] =
                    if weight > 0.0 && weight.is_finite() { weight * gradient[pair] } else { 0.0 };
            }
        }
        Ok(gradient)
    }

    /// The long-run shares of the episodes that have no ending transition, and the visits made
    /// on the way to a class.
    fn settle(&self, start: &[f64]) -> Result<(Shares, Vec<f64>)> {
        let (process, mut task) = (self.process(), Task::new(self.options));
        let (rows, start) = (process.rows, self.mdp.checked_start(start.to_vec())?);
        let closed = self.closed_sets()?;
        let has_one_fate = closed.len() == 1 && !rows.ends;
        let arrivals = match has_one_fate {
            true => Some(Shares { values: Vec::new(), relative: 0.0, absolute: 0.0 }),
            false => {
                Flow::new(rows, 1.0, closed.iter().flatten().copied()).visits(&start, &mut task)?
            }
        };
        let Shares { values: visits, relative, absolute } =
            arrivals.ok_or_else(|| too_slow(&task))?;
        let mut shares = Shares { values: vec![0.0; rows.states()], relative, absolute };
        let mut places = vec![NONE; rows.states()];
        for states in &closed {
            let arrivals = || states.iter().map(|&state| visits[state as usize]).sum();
            let weight: f64 = if has_one_fate { 1.0 } else { arrivals() };
            if weight > 0.0 {
                let part = Derived::of_class(process, states, &mut places);
                let class = part.as_ref().map_or(rows, |part| &part.rows);
                let within =
                    stationary::of_class(class, &mut task)?.ok_or_else(|| too_slow(&task))?;
                let within = self.by_time(states, within)?;
                for (&state, share) in states.iter().zip(within.values) {
                    shares.values[state as usize] = weight * share;
                }
                let summing = if has_one_fate { 0.0 } else { states.len() as f64 * f64::EPSILON };
                shares.relative =
                    shares.relative.max(1.001 * (relative + within.relative) + summing);
                shares.absolute += weight * within.absolute;
            }
        }
        Ok((shares, visits))
    }

    /// The expected time from arriving in `state` to the next jump; 1 if it is terminal.
    fn sojourn(&self, state: usize) -> f64 {
        let (taken, time) = (self.policy.taken(&self.mdp.rows, state), self.mdp.mean_times());
        taken.map(|(pair, weight)| weight * time(pair)).reduce(|a, b| a + b).unwrap_or(1.0)
    }

    /// Turns the `shares` of the jumps from the `states` of a class into those of the time.
    fn by_time(&self, states: &[u32], mut shares: Shares) -> Result<Shares> {
        if self.mdp.clock() == Clock::Steps {
            return Ok(shares);
        }
        let times = Vec::from_iter(states.iter().map(|&state| self.sojourn(state as usize)));
        if largest(&times) == 0.0 {
            refuse!(
                "no time passes once the chain is in state '{}'",
                self.mdp.states().get(states[0] as usize)
            );
        }
        shares.values.iter_mut().zip(&times).for_each(|(share, time)| *share *= time);
        shares.relative += 2.0 * self.mdp.rows.longest as f64 * f64::EPSILON;
        shares.absolute *= largest(&times);
        Ok(shares.normalized())
    }

    /// The decisions in each state per unit of time in the long run, and the visits on the way there.
    pub(crate) fn decisions(&self, start: &[f64]) -> Result<[Vec<f64>; 2]> {
        let (Shares { mut values, .. }, mut visits) = self.settle(start)?;
        values.iter_mut().enumerate().for_each(|(state, share)| *share /= self.sojourn(state));
        // With a single fate, the way there makes no difference.
        visits.resize(values.len(), 0.0);
        Ok([values, visits])
    }

    fn closed_sets(&self) -> Result<Vec<Vec<u32>>> {
        let rows = self.process().rows;
        closed_sets(rows, |state| rows.neighbours(state))
    }

    /// Adds to `shares` the episodes that these `visits` end, at the state that each ending names.
    fn add_ended(&self, visits: &[f64], shares: &mut [f64]) {
        for (state, visits) in visits.iter().enumerate().filter(|_| self.mdp.rows.ends) {
            for pair in self.mdp.pairs(state) {
                let weight = visits * self.policy.weights()[pair];
                for outcome in self.mdp.outcomes(pair).filter(|outcome| outcome.terminated) {
                    shares[outcome.next as usize] += weight * outcome.probability;
                }
            }
        }
    }
}

fn too_slow(task: &Task) -> Error {
    let cause = match task.is_too_large {
        true => "takes too long to settle for iteration, and is too large for elimination",
        false => "has passages too rare for 64-bit numbers",
    };
    Error::Input(format!(
        "the chain {cause}; ask for its distribution after a number of steps instead"
    ))
}

/// The sets of states that these `neighbours` never lead out of, each in order.
pub(crate) fn closed_sets<'a>(
    rows: &Rows,
    neighbours: impl Fn(usize) -> &'a [u32],
) -> Result<Vec<Vec<u32>>> {
    let mut is_done = vec![false; rows.states() + 1];
    is_done[rows.states()] = true;
    let mut closed = Vec::new();
    let successors = |state: usize| neighbours(state).iter().copied();
    graph::components(rows.states(), graph::rises(rows), successors, |members| {
        if !members.iter().any(|&state| successors(state as usize).any(|to| is_done[to as usize])) {
            closed.push(members.to_vec());
        }
        members.iter().for_each(|&state| is_done[state as usize] = true);
        Ok(())
    })?;
    closed.iter_mut().for_each(|states| states.sort_unstable());
    closed.sort_unstable_by_key(|states| states[0]);
    Ok(closed)
}

/// The greatest common divisor of the cycles in the closed set that holds `root`.
fn period(rows: &Rows, root: u32, depths: &mut [u32]) -> usize {
    let (mut queue, mut period) = (std::collections::VecDeque::from([root]), 0);
    depths[root as usize] = 0;
    while let Some(state) = queue.pop_front().filter(|_| period != 1) {
        let depth = depths[state as usize] + 1;
        for &next in rows.neighbours(state as usize) {
            if depths[next as usize] == NONE {
                depths[next as usize] = depth;
                queue.push_back(next);
            }
            let mut lag = depth.abs_diff(depths[next as usize]);
            while lag > 0 {
                (period, lag) = (lag, period % lag);
            }
        }
    }
    period.max(1) as usize
}
