//! How long a chain takes to arrive somewhere, and where it ends up. Both are total rewards.

use super::Chain;
use crate::error::Result;
use crate::questions::reach::Reach;
use crate::solve::{self, Accuracy};
use crate::{Figure, Mdp, Options, Solution, check_memory, graph};

/// Where a chain ends up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Absorption {
    /// The states of each [recurrent class](Chain::classes), and then each other state in which a
    /// transition ends the episode.
    pub destinations: Vec<Vec<u32>>,
    /// The chance of each destination from each state, as states × destinations.
    pub chances: Vec<Figure>,
}

impl Chain<'_> {
    /// The expected steps, or time, from each state until it is in one of the `targets`. That is 0 in
    /// a target, and infinite wherever it may never be.
    pub fn hitting_times(&self, targets: &[u32]) -> Result<Vec<Figure>> {
        let reach = Reach { goal: targets.to_vec(), avoid: Vec::new() };
        reach.check(self.mdp)?;
        let stopping = reach.stopping(self.mdp);
        let mut model =
            stopping.with_rewards((0..stopping.pair_count()).map(stopping.mean_times()).collect());
        model.terminal_values.clear();
        let (policy, rows) = (self.policy.carried(self.mdp, &model)?, &model.rows);
        let elsewhere = (0..=rows.end()).filter(|&state| {
            rows.is_terminal(state as usize) && stopping.terminal_value(state as usize) == 0.0
        });
        let lost = graph::doomed(rows, elsewhere, Some(policy.weights())).states;
        let found = self.total(&model, true)?;
        let figure = |state: usize| match lost[state] {
            true => Figure { value: f64::INFINITY, bound: 0.0 },
            false => Figure { value: found.values[state], bound: found.value_bound(state) },
        };
        Ok((0..rows.states()).map(figure).collect())
    }

    /// The chance of ending up in each recurrent class, from each state.
    pub fn absorption(&self) -> Result<Absorption> {
        const NOWHERE: usize = usize::MAX;
        let (mdp, states) = (self.mdp, self.mdp.states().len());
        let (mut destinations, mut homes) = (self.closed_sets()?, vec![NOWHERE; states]);
        for (place, members) in destinations.iter().enumerate() {
            members.iter().for_each(|&state| homes[state as usize] = place);
        }
        let mut passing = mdp.without(|state| homes[state] != NOWHERE);
        let classes = destinations.len();
        let taken = (0..states).flat_map(|state| self.policy.taken(&mdp.rows, state));
        let endings = taken.flat_map(|(pair, _)| mdp.outcomes(pair)).filter(|it| it.terminated);
        for state in endings.map(|it| it.next).collect::<std::collections::BTreeSet<_>>() {
            if homes[state as usize] == NOWHERE {
                homes[state as usize] = destinations.len();
                destinations.push(vec![state]);
            }
        }
        let count = destinations.len();
        check_memory(16.0 * states as f64 * count as f64, || "a table of states × classes".into())?;
        let mut chances = vec![Figure { value: 1.0, bound: 0.0 }; states * count];
        for (place, members) in destinations.iter().enumerate().filter(|_| count > 1) {
            let ending_there = |pair| {
                let there = passing
                    .outcomes(pair)
                    .filter(|it| it.terminated && homes[it.next as usize] == place);
                there.fold(0.0, |sum, it| sum + it.probability)
            };
            let rewards = (0..passing.pair_count()).map(ending_there).collect();
            passing.terminal_values =
                members.iter().filter(|_| place < classes).map(|&it| (it, 1.0)).collect();
            let found = self.total(&passing.with_rewards(rewards), false)?;
            for (state, row) in chances.chunks_mut(count).enumerate() {
                let is_known = passing.rows.is_terminal(state);
                let rounding = passing.rows.longest as f64 * f64::EPSILON * found.values[state];
                let bound = if is_known { 0.0 } else { found.value_bound(state) + rounding };
                row[place] = Figure { value: found.values[state].clamp(0.0, 1.0), bound };
            }
        }
        Ok(Absorption { destinations, chances })
    }

    /// The policy's total reward in `model`, which has some of this chain's pairs.
    fn total(&self, model: &Mdp, minimize: bool) -> Result<Solution> {
        let (threads, watch) = (self.options.threads, self.options.watch.clone());
        let options =
            Options { threads, watch, minimize: Some(minimize), ..Options::with_gamma(1.0) };
        let policy = self.policy.carried(self.mdp, model)?;
        solve::answer(model, std::slice::from_ref(&policy), &options, Accuracy::Fine, None)
    }
}
