//! Episodes drawn from a chain, with their returns and their probabilities.

use rand::{Rng, RngExt};

use super::Chain;
use crate::check_memory;
use crate::engine::Run;
use crate::error::{Result, refuse};

/// One episode, or its first steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trajectory {
    /// S_0 to S_T: one more than there are steps.
    pub states: Vec<u32>,
    /// A_0 to A_(T−1).
    pub actions: Vec<u32>,
    /// R_1 to R_T.
    pub rewards: Vec<f64>,
    /// Whether the episode ended, and was not cut short.
    pub terminated: bool,
    /// What [`Chain::log_probability`] gives for its states and actions.
    pub log_probability: f64,
}

impl Trajectory {
    /// The return of each step, G_t = R_(t+1) + γ G_(t+1).
    pub fn returns(&self, gamma: f64) -> Vec<f64> {
        let mut returns = self.rewards.clone();
        (1..returns.len()).rev().for_each(|step| returns[step - 1] += gamma * returns[step]);
        returns
    }
}

impl Chain<'_> {
    /// Draws trajectories from `start` without end, each of at most `steps` steps.
    pub fn sample(
        &self,
        start: &[f64],
        steps: usize,
        mut rng: impl Rng,
    ) -> Result<impl Iterator<Item = Result<Trajectory>>> {
        let (start, mut run) = (self.mdp.checked_start(start.to_vec())?, Run::new(self.options));
        let mut below = start.clone();
        (1..below.len()).for_each(|state| below[state] += below[state - 1]);
        Ok(std::iter::repeat_with(move || {
            let draw = rng.random::<f64>() * below[below.len() - 1];
            let state = below.partition_point(|&below| below <= draw).min(below.len() - 1);
            let mut path = self.walk(state, steps, &mut rng, &mut run)?;
            path.log_probability =
                self.log_probability(&start, &path.states, Some(&path.actions))?;
            Ok(path)
        }))
    }

    fn walk(
        &self,
        mut state: usize,
        steps: usize,
        rng: &mut impl Rng,
        run: &mut Run,
    ) -> Result<Trajectory> {
        const MOST_STEPS: usize = 50_000_000;
        /// With its return, its label, and the room that a growing vector keeps.
        const STEP_BYTES: f64 = 128.0;
        let (mdp, weights) = (self.mdp, self.policy.weights());
        let mut path = Trajectory { states: vec![state as u32], ..Trajectory::default() };
        path.terminated = mdp.pairs(state).is_empty();
        while !path.terminated && path.actions.len() < steps {
            let taken = path.actions.len();
            if taken == MOST_STEPS {
                refuse!("an episode can hold {MOST_STEPS} steps; ask for fewer");
            } else if taken.is_power_of_two() {
                check_memory(STEP_BYTES * taken as f64, || format!("an episode of {taken} steps"))?;
            }
            let pair = pick(mdp.pairs(state).map(|pair| (pair, weights[pair])), rng);
            let outcome = pick(mdp.outcomes(pair).map(|it| (it, it.probability)), rng);
            state = outcome.next as usize;
            path.states.push(outcome.next);
            path.actions.push(mdp.action(pair) as u32);
            path.rewards.push(outcome.reward);
            path.terminated = outcome.terminated || mdp.pairs(state).is_empty();
            run.worked(0)?;
        }
        run.worked(0).map(|()| path)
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
        let first = start.get(states[0] as usize).map_or(f64::NEG_INFINITY, |chance| chance.ln());
        Ok(first + states.windows(2).enumerate().map(step).sum::<f64>())
    }
}

fn pick<T>(choices: impl Iterator<Item = (T, f64)>, rng: &mut impl Rng) -> T {
    let (mut left, mut picked) = (rng.random::<f64>(), None);
    for (choice, chance) in choices.filter(|(_, chance)| *chance > 0.0) {
        (left, picked) = (left - chance, Some(choice));
        if left < 0.0 {
            break;
        }
    }
    picked.expect("a distribution has an outcome")
}
