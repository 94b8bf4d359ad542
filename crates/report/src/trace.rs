//! The chart of where a solution's policy leads: the chances of the likeliest states, step by step.

use serde_json::{Value, json};
use valiter_mdp::{Clock, Forecast, Mdp, Options, Solution};

use crate::results::uncertainty::caveat;

/// The steps that are traced without a horizon, and the most with one.
const STEPS: [usize; 2] = [50, 1000];
/// In a larger model, single states say little.
const MOST_STATES: usize = 10_000;
/// The most outcomes that a trace may visit, so that it adds little to the time of a page.
const MOST_WORK: usize = 10_000_000;
/// The states that get a line. The others share one.
const LINES: usize = 6;

/// What `web/solved.js` draws, unless the model is large or does not move in steps.
pub fn chart(mdp: &Mdp, solution: &Solution) -> Option<Value> {
    let (count, steps) = (mdp.states().len(), solution.horizon.unwrap_or(STEPS[0]).min(STEPS[1]));
    if count > MOST_STATES || steps * mdp.outcome_count() > MOST_WORK || mdp.clock() != Clock::Steps
    {
        return None;
    }
    let (policies, options) = (solution.policies(mdp).ok()?, Options::default());
    let trace = Forecast::new(mdp, &policies, solution, &options).ok()?.trace(Some(steps)).ok()?;
    let line = |states: &[usize]| {
        let chances = trace.chunks(count).map(|row| states.iter().map(|&at| row[at]).sum::<f64>());
        Vec::from_iter(chances.map(|chance| (1e4 * chance).round() / 1e4))
    };
    let visits =
        Vec::from_iter((0..count).map(|at| trace[at..].iter().step_by(count).sum::<f64>()));
    let mut states = Vec::from_iter((0..count).filter(|&at| visits[at] > 0.0));
    states.sort_by(|&one, &other| visits[other].total_cmp(&visits[one]));
    let (named, others) = states.split_at(LINES.min(states.len()));
    let lines = named.iter().map(|&at| (mdp.states().get(at), line(&[at])));
    let others = (!others.is_empty()).then(|| ("(all others)".into(), line(others)));
    Some(json!({"lines": Vec::from_iter(lines.chain(others)), "caveat": caveat(mdp)}))
}
