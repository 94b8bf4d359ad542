//! Cassandra's format for MDPs and POMDPs.

mod parse;
mod rules;
mod tokens;

use foldhash::HashMap;
use valiter_mdp::{Builder, Mdp, Outcome, Transition, check_size};

use parse::File;
use rules::{ANY, Statements};

use crate::UNDERLYING;
use crate::error::{Result, quoted, refuse};

/// How far the format lets a sum of probabilities miss 1, with room for the sum's own rounding.
const TOLERANCE: f64 = 1e-5 + 1e-12;

/// Reads an MDP, or with `underlying_mdp` the MDP under a POMDP.
pub fn read(text: &[u8], underlying_mdp: bool) -> Result<Mdp> {
    let file = File::parse(text, underlying_mdp)?;
    file.check_implied_size()?;
    let mut builder = Builder::new(file.states.labels.clone(), file.actions.labels.clone());
    (builder.minimize, builder.tolerance) = (file.minimize, TOLERANCE);
    let is_pomdp = file.observations.len() > 0;
    let mut sightings = (is_pomdp && file.rewards.varies_along_last()).then(HashMap::default);
    for (state, action) in file.pairs() {
        let row = row(&file.transitions, action, state, file.states.len());
        if row.is_empty() {
            refuse!("{} has no transitions; add a T entry for it", file.name(state, action));
        }
        for (next, probability, line) in row {
            let reward = match &mut sightings {
                Some(sightings) => file.mean_reward([action, state, next], sightings)?,
                None => file.rewards.get([action, state, next, ANY]).0,
            };
            let outcome = Outcome { next, probability, reward, terminated: false };
            builder.push(Transition { state, action, outcome, line });
        }
    }
    let mut mdp = builder.build()?;
    mdp.gamma = file.gamma;
    if let Some(row) = file.start {
        let mut start = vec![0.0; mdp.states().len()];
        let sum: f64 = row.iter().map(|entry| entry.1).sum();
        let scale = if (sum - 1.0).abs() <= TOLERANCE { sum } else { 1.0 };
        row.iter().for_each(|&(state, share)| start[state as usize] = share / scale);
        mdp.set_start(start)?;
    }
    mdp.notes.extend(is_pomdp.then(|| UNDERLYING.into()));
    Ok(mdp)
}

/// Each place in a row whose number is not 0, with that number and its line.
type Entries = Vec<(u32, f64, u32)>;

fn row(rules: &Statements, action: u32, state: u32, len: u32) -> Entries {
    let mut places: Vec<u32> = rules.candidates(action, state, len).collect();
    places.sort_unstable();
    places.dedup();
    let entry = |place| {
        let (number, line) = rules.get([action, state, place, ANY]);
        (number != 0.0).then_some((place, number, line))
    };
    places.into_iter().filter_map(entry).collect()
}

impl File<'_> {
    fn pairs(&self) -> impl Iterator<Item = (u32, u32)> {
        let actions = self.actions.len();
        (0..self.states.len())
            .flat_map(move |state| (0..actions).map(move |action| (state, action)))
    }

    fn name(&self, state: u32, action: u32) -> String {
        let state = quoted(&*self.states.labels.get(state as usize));
        format!("state {state}, action {}", quoted(&*self.actions.labels.get(action as usize)))
    }

    /// Counts what the wildcards imply, and stops as soon as that is too much.
    fn check_implied_size(&self) -> Result<()> {
        let states = self.states.len();
        let observed = self.observations.len() > 0 && self.rewards.varies_along_last();
        let weight = if observed { f64::from(self.observations.len()) } else { 1.0 };
        let (mut count, mut next_check) = (0.0, 1e6);
        for (state, action) in self.pairs() {
            match self.transitions.candidates(action, state, states).size_hint().0 {
                0 => break,
                candidates => count += candidates as f64 * weight,
            }
            if count > next_check {
                let size = check_size(states.into(), count);
                size.or_else(|cause| refuse!("the entries imply at least this much: {cause}"))?;
                next_check = 1.1 * count;
            }
        }
        Ok(())
    }

    /// The reward of a transition, averaged over what may be observed after it.
    fn mean_reward(
        &self,
        [action, state, next]: [u32; 3],
        sightings: &mut HashMap<(u32, u32), Entries>,
    ) -> Result<f64> {
        let read = || row(&self.sightings, action, next, self.observations.len());
        let seen = sightings.entry((action, next)).or_insert_with(read);
        let sum: f64 = seen.iter().map(|entry| entry.1).sum();
        if !(0.99..=1.01).contains(&sum) || seen.iter().any(|entry| entry.1 < 0.0) {
            let name = self.name(next, action);
            refuse!("the O entries of {name} are no distribution: they sum to {sum}");
        }
        let reward = |observation| self.rewards.get([action, state, next, observation]).0;
        Ok(seen.iter().map(|&(observation, p, _)| p / sum * reward(observation)).sum())
    }
}
