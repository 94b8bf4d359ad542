//! A policy that is given, for prediction to evaluate or to follow.

use std::sync::Arc;

use rand::RngExt;
use valiter_env::{Random, Space, Spec};

use super::SparseRows;
use super::options::Listed;
use crate::{Error, Result};

/// A row of probabilities may miss 1 by this much, which covers three decimal places.
const ROUNDING: f64 = 2e-3;

/// Actions as they were given, with their probabilities.
type Row = Vec<(i64, f64)>;

/// What messages call states and actions.
pub trait Names {
    /// The name of a state.
    fn state(&self, state: usize) -> String;
    /// The name of an action.
    fn action(&self, action: usize) -> String;
}

/// Names that are only numbers.
pub struct Numbered;

impl Names for Numbered {
    fn state(&self, state: usize) -> String {
        state.to_string()
    }

    fn action(&self, action: usize) -> String {
        action.to_string()
    }
}

/// A fixed policy over discrete actions.
#[derive(Clone, Debug)]
pub enum Given {
    /// Each legal action is as likely, of this many in all.
    Uniform(usize),
    /// The probability of each action in each member of a space.
    Table(Space, Arc<SparseRows>),
}

impl Given {
    /// Checks the policy in the setting `key` against the environment.
    pub fn new(key: &str, listed: &Listed, spec: &Spec, names: &dyn Names) -> Result<Self> {
        let refuse = |cause: String| Error::Input(format!("{key}: {cause}"));
        let actions = spec.actions.choices();
        let first_action = match spec.actions {
            Space::Discrete { start, .. } => start,
            _ => 0,
        };
        let (count, row): (usize, &dyn Fn(usize) -> Row) = match listed {
            _ if listed.is("uniform") => {
                return Ok(Self::Uniform(actions));
            }
            Listed::Word(word) => {
                return Err(refuse(format!(
                    "'{word}' is no policy; give \"uniform\", an action for each state, or a row \
                     of probabilities for each state"
                )));
            }
            Listed::Numbers(picks) => {
                (picks.len(), &|state| vec![(picks[state].saturating_sub(first_action), 1.0)])
            }
            Listed::Rows(rows) if actions > 1 && rows.iter().all(|row| is_one_whole(row)) => {
                let picks = Listed::Numbers(rows.iter().map(|row| row[0] as i64).collect());
                return Self::new(key, &picks, spec, names);
            }
            Listed::Rows(rows) => {
                // A model's row may hold only the state's own actions.
                let own = |state: usize| {
                    let legal = spec.legal.as_ref().filter(|legal| state < legal.states())?;
                    Some(legal.of(state)).filter(|own| own.len() == rows[state].len())
                };
                let misfits = |&state: &usize| rows[state].len() != actions && own(state).is_none();
                if let Some(state) = (0..rows.len()).find(misfits) {
                    let (found, state) = (rows[state].len(), names.state(state));
                    return Err(refuse(format!(
                        "state {state} has {found} probabilities for {actions} actions"
                    )));
                }
                (rows.len(), &move |state| {
                    let entry = |(at, &chance)| (nth(own(state), at) as i64, chance);
                    rows[state].iter().enumerate().map(entry).collect()
                })
            }
        };
        match spec.observations.count() {
            Some(states) if states == count => {}
            Some(states) => return Err(refuse(format!("it lists {count} states, not {states}"))),
            None => {
                let space = &spec.observations;
                return Err(refuse(format!(
                    "states cannot be listed for the observations {space}"
                )));
            }
        }
        let checked = (0..count).map(|state| {
            checked_row(row(state), spec, state, names)
                .map_err(|cause| refuse(format!("in state {} {cause}", names.state(state))))
        });
        let rows = SparseRows::from_rows(checked.collect::<Result<Vec<_>>>()?, actions);
        Ok(Self::Table(spec.observations.clone(), rows.expect("the rows were checked").into()))
    }

    /// Refuses a `behavior` that never takes an action of this policy, which it could not learn about.
    pub fn check_coverage(&self, behavior: &Self, spec: &Spec, names: &dyn Names) -> Result<()> {
        let Self::Table(_, rows) = behavior else { return Ok(()) };
        for state in 0..rows.pattern().states() {
            let legal = spec.legal.as_ref().map(|legal| legal.of(state));
            let missed = self.chances(state, legal).find(|&(action, _)| {
                rows.pattern().of(state).binary_search(&(action as u32)).is_err()
            });
            if let Some((action, _)) = missed {
                let (state, action) = (names.state(state), names.action(action));
                return Err(Error::Input(format!(
                    "behavior: in state {state} it never takes action {action}, which the policy does"
                )));
            }
        }
        Ok(())
    }

    /// Whether it depends on the state's number.
    pub fn is_tabular(&self) -> bool {
        matches!(self, Self::Table(..))
    }

    /// The state of `observation`, where that matters.
    pub fn state(&self, observation: &[f32]) -> usize {
        if let Self::Table(space, _) = self { space.index(observation) } else { 0 }
    }

    /// Each action that it may take in `state`, with its probability.
    pub fn chances(
        &self,
        state: usize,
        legal: Option<&[u32]>,
    ) -> impl Iterator<Item = (usize, f64)> {
        let (listed, count) = match self {
            Self::Table(_, rows) => (Some(rows.row(state)), 0),
            Self::Uniform(actions) => (None, legal.map_or(*actions, <[u32]>::len)),
        };
        let even = (0..count).map(move |at| (nth(legal, at), (count as f64).recip()));
        listed.into_iter().flatten().chain(even)
    }

    /// The probability of a legal `action`.
    #[inline]
    pub fn probability(&self, state: usize, legal: Option<&[u32]>, action: usize) -> f64 {
        match self {
            Self::Uniform(actions) => (legal.map_or(*actions, <[u32]>::len) as f64).recip(),
            Self::Table(_, rows) => {
                rows.row(state).find(|&(at, _)| at == action).map_or(0.0, |e| e.1)
            }
        }
    }

    /// Its likeliest action, or with `random` a draw.
    pub fn act(
        &self,
        observation: &[f32],
        legal: Option<&[u32]>,
        random: Option<&mut Random>,
    ) -> usize {
        let state = self.state(observation);
        if let Some(random) = random {
            return self.draw(state, legal, random);
        }
        let likelier =
            |top: (usize, f64), other: (_, f64)| if other.1 > top.1 { other } else { top };
        self.chances(state, legal).reduce(likelier).map_or(0, |(action, _)| action)
    }

    /// Draws an action.
    #[inline]
    pub fn draw(&self, state: usize, legal: Option<&[u32]>, random: &mut Random) -> usize {
        let mut chance: f64 = random.random();
        match self {
            Self::Uniform(actions) => {
                nth(legal, (chance * legal.map_or(*actions, <[u32]>::len) as f64) as usize)
            }
            Self::Table(_, rows) => rows.row(state).fold(0, |drawn, (action, probability)| {
                let reached = chance >= 0.0;
                chance -= probability;
                if reached { action } else { drawn }
            }),
        }
    }
}

fn is_one_whole(row: &[f64]) -> bool {
    matches!(row, [only] if only.fract() == 0.0)
}

#[inline]
fn nth(legal: Option<&[u32]>, place: usize) -> usize {
    legal.and_then(|legal| legal.get(place)).map_or(place, |&action| action as usize)
}

/// One state's actions and their probabilities, rescaled to sum to 1, or what is wrong with them.
fn checked_row(
    mut row: Row,
    spec: &Spec,
    state: usize,
    names: &dyn Names,
) -> std::result::Result<Vec<(usize, f64)>, String> {
    let legal = spec.legal.as_ref().map(|legal| legal.of(state));
    if legal.is_some_and(<[u32]>::is_empty) {
        return Ok(Vec::new());
    }
    row.retain(|&(_, probability)| probability != 0.0);
    for &(action, probability) in &row {
        if !(0..spec.actions.choices() as i64).contains(&action) {
            return Err(format!("it picks action {action}, which is not in {}", spec.actions));
        }
        let name = || names.action(action as usize);
        if !(0.0..=1.0).contains(&probability) {
            return Err(format!("the probability of action {} is {probability}", name()));
        }
        if legal.is_some_and(|legal| !legal.contains(&(action as u32))) {
            return Err(format!("it picks action {}, which is not available there", name()));
        }
    }
    let sum = row.iter().fold(0.0, |sum, &(_, probability)| sum + probability);
    if (sum - 1.0).abs() > ROUNDING {
        return Err(format!("the probabilities sum to {sum}, not 1"));
    }
    Ok(row.into_iter().map(|(action, probability)| (action as usize, probability / sum)).collect())
}
