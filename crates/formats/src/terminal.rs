//! The terminal states that the user names, as `STATE` or `STATE=WORTH`.

use foldhash::HashSet;
use valiter_mdp::Mdp;

use crate::error::{Result, listed, quoted, refuse};
use crate::finder::Finder;
use crate::number::{Notation, shortest};

/// A state, and its worth if it was given one.
pub type End = (usize, Option<f64>);

/// The name and the worth in `item`, if it has the form `NAME=WORTH`.
pub(crate) fn split(item: &str) -> Option<(&str, f64)> {
    let (name, worth) = item.rsplit_once('=')?;
    Some((name.trim(), Notation::POINT.parse(worth.trim().as_bytes()).ok()?))
}

/// The names in `items`, with and without what may be a worth.
pub(crate) fn named(items: &[String]) -> HashSet<&str> {
    let items = items.iter().map(String::as_str);
    items.clone().chain(items.filter_map(|it| Some(split(it)?.0))).collect()
}

/// Ends the episodes of `mdp` at the states that `items` name.
pub(crate) fn apply(mdp: &mut Mdp, items: &[String]) -> Result<()> {
    let states = Finder::new("state", mdp.states());
    let end = |item: &String| find(item, &states).or_else(|cause| refuse!("--terminal: {cause}"));
    let ends = items.iter().map(end).collect::<Result<Vec<_>>>()?;
    end_at(mdp, &ends)
}

/// As [`Mdp::end_at`], but refuses to throw away the model's only rewards.
pub fn end_at(mdp: &mut Mdp, ends: &[End]) -> Result<()> {
    let unvalued = ends.iter().filter(|end| end.1.is_none() && end.0 < mdp.states().len());
    let mut rewards = unvalued
        .flat_map(|&(state, _)| mdp.rewards()[mdp.pairs(state)].iter().map(move |&it| (state, it)));
    let dropped = rewards.find(|&(_, reward)| reward != 0.0);
    mdp.end_at(ends)?;
    check_rewards_remain(mdp, dropped)
}

fn find(item: &str, states: &Finder) -> std::result::Result<End, String> {
    let named = item.rsplit_once('=').map(|(name, worth)| (states.find(name.as_bytes()), worth));
    match (states.find(item.as_bytes()), named) {
        (Ok(_), Some((Ok(_), _))) if split(item).is_some() => Err(format!(
            "{} is a state, and also a state with a worth; for the first, add =0",
            quoted(item)
        )),
        (Ok(state), _) => Ok((state, None)),
        (Err(_), Some((Ok(state), worth))) => {
            match Notation::POINT.parse(worth.trim().as_bytes()) {
                Ok(worth) => Ok((state, Some(worth))),
                Err(cause) => Err(format!("the worth {cause}")),
            }
        }
        (Err(_), Some((Err(cause), _))) if split(item).is_some() => Err(cause),
        (Err(cause), _) => Err(cause),
    }
}

/// Refuses a model that has no reward left, now that a terminal state's was `dropped`.
pub(crate) fn check_rewards_remain(mdp: &Mdp, dropped: Option<(usize, f64)>) -> Result<()> {
    let pays = || {
        let mut outcomes = (0..mdp.pair_count()).flat_map(|pair| mdp.outcomes(pair));
        outcomes.any(|it| it.reward != 0.0)
            || mdp.terminal_values().iter().any(|it| it.1.is_finite())
    };
    match dropped {
        Some((state, reward)) if !pays() => refuse!("{}", unpaid(&mdp.states().get(state), reward)),
        _ => Ok(()),
    }
}

/// What to do about a `reward` of the terminal `state`, which no action would ever pay.
pub fn unpaid(state: &str, reward: f64) -> String {
    let (reward, name) = (shortest(reward, &mut zmij::Buffer::new()).to_owned(), quoted(state));
    format!(
        "the reward {reward} of state {name} would never be paid, as that state is terminal; say \
         what it is worth, or 0, with --terminal {state}={reward}"
    )
}

/// The note on `states` that are terminal only for want of rows, if there are any.
pub fn note(states: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let names = listed(states);
    (!names.is_empty()).then(|| format!("states with no rows of their own are terminal: {names}"))
}
