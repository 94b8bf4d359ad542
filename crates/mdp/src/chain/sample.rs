//! Episodes drawn from a chain, with their returns and their probabilities.

use std::hint::black_box;

use rand::{Rng, RngExt, SeedableRng};
use valiter_env::{Random, Stream};

use super::Chain;
use crate::check_memory;
use crate::error::{Result, refuse};
use crate::task::Task;

/// How many episodes advance in step. On a large model each step waits for memory several times,
/// and these all wait at once.
const INTERLEAVED: usize = 64;
/// The steps that they may take together. A longer episode goes on alone.
const STEPS_ABREAST: usize = 256;
const MOST_STEPS: usize = 50_000_000;
/// With its return, its label, and the room that a growing vector keeps.
const STEP_BYTES: f64 = 128.0;

/// One episode, or its first steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trajectory {
    /// S_0 to S_T: one more than there are steps.
    pub states: Vec<u32>,
    /// A_0 to A_(T−1).
    pub actions: Vec<u32>,
    /// R_1 to R_T.
    pub rewards: Vec<f64>,
    /// The worth of the terminal state in which the episode ended; otherwise 0.
    pub terminal_value: f64,
    /// Whether the episode ended, and was not cut short.
    pub terminated: bool,
    /// What [`Chain::log_probability`] gives for its states and actions.
    pub log_probability: f64,
}

impl Trajectory {
    /// The return of each step, G_t = R_(t+1) + γ G_(t+1), where G_T is the terminal value.
    pub fn returns(&self, gamma: f64) -> Vec<f64> {
        let mut returns = self.rewards.clone();
        if gamma == 0.0 {
            return returns;
        }
        returns.last_mut().into_iter().for_each(|last| *last += gamma * self.terminal_value);
        (1..returns.len()).rev().for_each(|step| returns[step - 1] += gamma * returns[step]);
        returns
    }
}

/// An episode under way. It has its own random stream, so the others change nothing in it.
struct Walk {
    path: Trajectory,
    state: usize,
    pair: usize,
    random: Random,
}

impl Chain<'_> {
    /// Draws trajectories from `start` without end, each of at most `steps` steps.
    pub fn sample(
        &self,
        start: &[f64],
        steps: usize,
        seed: u64,
    ) -> Result<impl Iterator<Item = Result<Trajectory>>> {
        self.mdp.check_is_homogeneous("a chain's sample (simulate its evaluation instead)")?;
        let (start, mut task) = (self.mdp.checked_start(start.to_vec())?, Task::new(self.options));
        let mut below = crate::memory::collect(start.iter().copied());
        (1..below.len()).for_each(|state| below[state] += below[state - 1]);
        let (mut seeds, mut walks) = (Stream::Sampling.of(seed), Vec::new());
        Ok(std::iter::repeat_with(move || {
            if walks.is_empty() {
                walks = self.begin(&start, &below, steps, &mut seeds);
                for _ in 0..steps.min(STEPS_ABREAST) {
                    if !self.advance(&mut walks) {
                        break;
                    }
                }
            }
            self.finish(walks.pop().expect("some have begun"), steps, &mut task)
        }))
    }

    /// New episodes. `below` holds the running sums of `start`.
    fn begin(&self, start: &[f64], below: &[f64], steps: usize, seeds: &mut Random) -> Vec<Walk> {
        let draws: [f64; INTERLEAVED] = std::array::from_fn(|_| seeds.random());
        let draws = draws.map(|draw| draw * below[below.len() - 1]);
        // One binary search for all of them.
        let (mut states, mut size) = ([0; INTERLEAVED], below.len());
        while size > 1 {
            let half = size / 2;
            for (state, &draw) in states.iter_mut().zip(&draws) {
                *state += half * usize::from(below[*state + half - 1] <= draw);
            }
            size -= half;
        }
        let room = steps.min(16);
        let walk = |state: usize| {
            let mut path = Trajectory {
                states: Vec::with_capacity(room + 1),
                actions: Vec::with_capacity(room),
                rewards: Vec::with_capacity(room),
                terminal_value: self.mdp.terminal_value(state),
                terminated: self.mdp.pairs(state).is_empty(),
                log_probability: start[state].ln(),
            };
            path.states.push(state as u32);
            Walk { path, state, pair: 0, random: Random::from_rng(seeds) }
        };
        states.map(walk).into()
    }

    /// Takes a step in each of `walks` that has not ended, and returns whether any goes on.
    fn advance(&self, walks: &mut [Walk]) -> bool {
        let (mdp, weights) = (self.mdp, self.policy.weights());
        fetch(walks, |walk| {
            let pair = mdp.pairs(walk.state).start;
            weights[pair] + (mdp.rows.outcomes(pair).start + mdp.action(pair)) as f64
        });
        for Walk { state, pair, random, .. } in going(walks) {
            *pair = pick(mdp.pairs(*state).map(|pair| (pair, weights[pair])), random);
        }
        fetch(walks, |walk| {
            let (successors, probabilities) = mdp.rows.row(walk.pair);
            f64::from(successors[0]) + probabilities[0]
        });
        fetch(walks, |walk| mdp.outcomes(walk.pair).next().map_or(0.0, |first| first.reward));
        for Walk { path, state, pair, random } in going(walks) {
            let outcome = pick(mdp.outcomes(*pair).map(|it| (it, it.probability)), random);
            *state = outcome.next as usize;
            path.states.push(outcome.next);
            path.actions.push(mdp.action(*pair) as u32);
            path.rewards.push(outcome.reward);
            path.terminated = outcome.terminated;
            if !outcome.terminated {
                path.terminal_value = mdp.terminal_value(*state);
            }
        }
        fetch(walks, |walk| mdp.pairs(walk.state).start as f64);
        going(walks).for_each(|walk| walk.path.terminated = mdp.pairs(walk.state).is_empty());
        going(walks).next().is_some()
    }

    fn finish(&self, mut walk: Walk, steps: usize, task: &mut Task) -> Result<Trajectory> {
        while !walk.path.terminated && walk.path.actions.len() < steps {
            let taken = walk.path.actions.len();
            if taken == MOST_STEPS {
                refuse!("an episode can hold {MOST_STEPS} steps; ask for fewer");
            } else if taken.is_power_of_two() {
                check_memory(STEP_BYTES * taken as f64, || format!("an episode of {taken} steps"))?;
            }
            self.advance(std::slice::from_mut(&mut walk));
            task.worked(0)?;
        }
        let mut path = walk.path;
        path.log_probability += self.log_of_steps(&path.states, Some(&path.actions));
        task.worked(path.actions.len()).map(|()| path)
    }

    /// log μ(s_0) + Σ log π(a_t|s_t) + Σ log p(s_(t+1)|s_t,a_t), which is −∞ for an impossible
    /// trajectory. Without `actions`, it is the probability of the states alone.
    pub fn log_probability(
        &self,
        start: &[f64],
        states: &[u32],
        actions: Option<&[u32]>,
    ) -> Result<f64> {
        let mdp = self.mdp;
        if let Some(state) = states.iter().find(|&&state| state as usize >= mdp.states().len()) {
            refuse!("there is no state {state}; the model has {}", mdp.states().len());
        }
        if states.is_empty() || actions.is_some_and(|actions| actions.len() + 1 != states.len()) {
            refuse!("a trajectory needs one more state than it has actions");
        }
        let first = start.get(states[0] as usize).map_or(f64::NEG_INFINITY, |chance| chance.ln());
        Ok(first + self.log_of_steps(states, actions))
    }

    fn log_of_steps(&self, states: &[u32], actions: Option<&[u32]>) -> f64 {
        let mdp = self.mdp;
        let step = |(step, ends): (usize, &[u32])| {
            let taken =
                |&pair: &usize| actions.is_none_or(|all| mdp.action(pair) == all[step] as usize);
            let chance = |pair| {
                let may_end = step + 2 == states.len();
                let arrivals =
                    mdp.outcomes(pair).filter(|o| o.next == ends[1] && (may_end || !o.terminated));
                self.policy.weights()[pair] * arrivals.map(|o| o.probability).sum::<f64>()
            };
            mdp.pairs(ends[0] as usize).filter(taken).map(chance).sum::<f64>().ln()
        };
        states.windows(2).enumerate().map(step).sum()
    }
}

fn going(walks: &mut [Walk]) -> impl Iterator<Item = &mut Walk> {
    walks.iter_mut().filter(|walk| !walk.path.terminated)
}

/// Brings into the cache what `read` reads for each walk. No read waits for another's result.
#[inline(always)]
fn fetch(walks: &mut [Walk], read: impl Fn(&Walk) -> f64) {
    for walk in going(walks) {
        black_box(read(walk));
    }
}

#[inline]
pub fn pick<T>(choices: impl Iterator<Item = (T, f64)>, rng: &mut impl Rng) -> T {
    let (mut left, mut picked) = (rng.random::<f64>(), None);
    for (choice, chance) in choices.filter(|(_, chance)| *chance > 0.0) {
        (left, picked) = (left - chance, Some(choice));
        if left < 0.0 {
            break;
        }
    }
    picked.expect("a distribution has an outcome")
}
