//! What a reader should know of an answer from data, beyond its figures.

use super::Uncertainty;
use crate::{Mdp, Solution};

/// An action that was seen fewer times than this is named.
const FEW: u64 = 5;

const CONFOUNDING: &str = "the log is trusted to show all that lay behind each action. If those who \
    acted knew more than the state says, such as which units were about to fail, the advice and its \
    interval are biased, however long the log";

pub fn of(mdp: &Mdp, solution: &Solution, uncertainty: &Uncertainty) -> Vec<String> {
    let (states, mut notes) = (0..mdp.states().len(), Vec::new());
    let named = |states: &[usize]| {
        let shown =
            Vec::from_iter(states.iter().take(8).map(|&it| format!("'{}'", mdp.states().get(it))));
        let more = states.len() - shown.len();
        shown.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
    };
    let unjudged = Vec::from_iter(uncertainty.unjudged.iter().map(|&state| state as usize));
    if solution.policy.is_empty() && !unjudged.is_empty() {
        notes.push(format!(
            "the log cannot judge the policy in these states, as it never shows that action there, \
             and the figures rest on a guess: {}",
            named(&unjudged)
        ));
    }
    let thin =
        Vec::from_iter(states.filter(|&state| (1..FEW).contains(&uncertainty.observations[state])));
    if !thin.is_empty() {
        notes.push(format!(
            "the policy's action was seen fewer than {FEW} times in these states: {}",
            named(&thin)
        ));
    }
    if !solution.policy.is_empty()
        && let Ok(choices) = solution.choices(mdp, 0)
    {
        let samples = mdp.samples();
        let mut favoured = choices.enumerate().filter_map(|(state, choice)| {
            let (action, _) = choice.next_best.filter(|next| next.1 < 0.0)?;
            Some((state, action, samples[mdp.pair(state, action)?].count)).filter(|it| it.2 > 0.0)
        });
        if let Some((state, action, count)) = favoured.next() {
            let others = match favoured.count() {
                0 => String::new(),
                more => format!(", and likewise in {more} more of the states"),
            };
            notes.push(format!(
                "counting alone favours '{}' in '{}', but {count} observation{} to bet on{others}",
                mdp.actions().get(action),
                mdp.states().get(state),
                if count == 1.0 { " is too little" } else { "s are too few" }
            ));
        }
    }
    notes.extend(uncertainty.improvement.map(|_| CONFOUNDING.into()));
    notes
}
