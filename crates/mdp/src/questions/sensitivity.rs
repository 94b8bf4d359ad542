//! The weights of one measure at which the best decisions change, by parametric policy iteration.
//! Under one policy, each action's advantage is a line in the weight, and that policy stays best
//! until the first line crosses 0.

use std::collections::BTreeMap;

use super::{Figure, answer};
use crate::error::{Result, refuse};
use crate::solve::Accuracy;
use crate::task::Task;
use crate::{Criterion, Mdp, Options, Policy, Solution};

const MOST_BREAKPOINTS: usize = 100_000;
/// Policy iteration at one weight needs far fewer rounds than this.
const MOST_ROUNDS: usize = 1000;

/// How the best policy depends on the weight of one measure.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sensitivity {
    /// The measure's own name.
    pub measure: String,
    /// The least weight and the greatest.
    pub range: (f64, f64),
    /// The best action of each state at the least weight, stage after stage; -1 where it is terminal.
    pub policy: Vec<i64>,
    /// The weights inside the range at which a decision changes, rising.
    pub breakpoints: Vec<Breakpoint>,
    /// Before, between and after those: what the best policy earns from the start without this
    /// weight, and its total of the measure. These are the corners of the trade-off curve.
    pub totals: Vec<(Figure, Figure)>,
    /// The number of stages, under a horizon.
    pub horizon: Option<usize>,
}

/// A weight at which some decisions change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Breakpoint {
    /// The weight. Changes that its bound cannot tell apart share one breakpoint.
    pub weight: Figure,
    /// In the order of their stages and states.
    pub changes: Vec<Change>,
}

/// One decision that changes as the weight rises.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    /// The stage; 0 without a horizon.
    pub stage: usize,
    /// The state.
    pub state: usize,
    /// The best action below the weight.
    pub from: usize,
    /// The best action above it.
    pub to: usize,
}

/// Where an `action` overtakes the present one of a `row` of stages × states, and how steeply.
struct Crossing {
    row: usize,
    action: usize,
    weight: Figure,
    slope: f64,
}

/// Every weight of `measure` between `low` and `high` at which the best decision in some state
/// changes. Under total reward, it considers only the policies that end.
pub fn sensitivity(
    mdp: &Mdp,
    measure: &str,
    (low, high): (f64, f64),
    options: &Options,
) -> Result<Sensitivity> {
    if !(low < high && (high - low).is_finite()) {
        refuse!("the weights run from {low} to {high}; give two finite numbers, the lower first");
    }
    let measure = mdp.measure(measure)?;
    if options.reach.is_some() || options.temperature.is_some() || !options.limits.is_empty() {
        refuse!("sensitivity cannot be combined with reach, a temperature or limits");
    } else if options.log.apply(mdp.is_observed())? {
        refuse!("sensitivity is not available for a model from data");
    }
    let criterion = options.reweighted(mdp, true, &[(measure, low)]).resolve(mdp)?.criterion();
    let options = Options { must_end: criterion == Criterion::Total, tol: None, ..options.clone() };
    let first =
        answer(mdp, &[], &options.reweighted(mdp, true, &[(measure, low)]), Accuracy::Fine)?;
    let (start, states, task) = (mdp.start(), mdp.states().len(), Task::new(&options));
    let mut questions = [(true, 0.0), (false, 1.0)]
        .map(|(adds, weight)| options.reweighted(mdp, adds, &[(measure, weight)]).evaluating());

    let (mut actions, horizon) = (first.policy, first.horizon);
    let mut found =
        Sensitivity { measure: measure.into(), range: (low, high), horizon, ..Default::default() };
    // What the decisions that have changed at the present weight were before it.
    let (mut weight, mut earlier, mut rounds) =
        (Figure { value: low, bound: 0.0 }, BTreeMap::new(), 0);
    loop {
        task.set_share((weight.value - low) / (high - low));
        task.report()?;
        let policies = Policy::from_stages(mdp, &actions)?;
        let own = answer(mdp, &policies, &questions[0], Accuracy::Fine)?;
        let rate = answer(mdp, &policies, &questions[1], Accuracy::Fine)?;
        let totals = (Figure::at_start(&own, &start), Figure::at_start(&rate, &start));
        if !(totals.0.value + totals.1.value).is_finite() {
            refuse!(
                "at a weight of {:.6}, the start value is infinite or no best policy ends",
                weight.value
            );
        }
        let crossings = crossings(mdp, &actions, [&own, &rate], weight.value)?;
        let next = crossings.iter().map(|it| it.weight).min_by(|a, b| a.value.total_cmp(&b.value));
        let is_here =
            next.is_some_and(|next| next.value - next.bound <= weight.value + weight.bound);
        if !is_here {
            let change = |(row, from): (usize, i64)| Change {
                stage: row / states,
                state: row % states,
                from: from as usize,
                to: actions[row] as usize,
            };
            let changes = std::mem::take(&mut earlier).into_iter().map(change);
            let changes: Vec<Change> = changes.filter(|it| it.from != it.to).collect();
            if found.totals.is_empty() {
                found.policy.clone_from(&actions);
                found.totals.push(totals);
            } else if !changes.is_empty() {
                found.breakpoints.push(Breakpoint { weight, changes });
                found.totals.push(totals);
            }
            match next.filter(|next| next.value + next.bound < high) {
                Some(next) => (weight, rounds) = (next, 0),
                None => return Ok(found),
            }
        }
        rounds += 1;
        if found.breakpoints.len() == MOST_BREAKPOINTS || rounds == MOST_ROUNDS {
            refuse!(
                "too many decisions change up to a weight of {}; narrow the range",
                weight.value
            );
        }
        let reached = weight.value + weight.bound;
        let mut due: Vec<_> =
            crossings.iter().filter(|it| it.weight.value - it.weight.bound <= reached).collect();
        due.sort_by(|a, b| a.slope.total_cmp(&b.slope));
        for &Crossing { row, action, weight: own, .. } in due {
            earlier.entry(row).or_insert(actions[row]);
            actions[row] = action as i64;
            weight.bound = weight.bound.max(own.value - weight.value + own.bound);
        }
        if horizon.is_none() {
            (questions[0].initial_values, questions[1].initial_values) =
                (Some(own.values), Some(rate.values));
        }
    }
}

/// Each action that overtakes the one in `actions` at `weight` or above, given what those earn of
/// the objective and of the measure.
fn crossings(
    mdp: &Mdp,
    actions: &[i64],
    evaluations: [&Solution; 2],
    weight: f64,
) -> Result<Vec<Crossing>> {
    let (states, sign) = (mdp.states().len(), if evaluations[0].minimize { -1.0 } else { 1.0 });
    let mut found = Vec::new();
    for stage in 0..evaluations[0].stages() {
        let [own, measure] = evaluations.map(|it| it.q_with_bounds(mdp, stage));
        let qs = [own?, measure?];
        let gains = evaluations.map(|it| it.later_gains(mdp));
        for state in 0..states {
            let row = stage * states + state;
            let Some(taken) = mdp.pair(state, actions[row] as usize) else { continue };
            let over_taken = |pair: usize, (figures, bounds): &(Vec<f64>, Vec<f64>)| Figure {
                value: sign * (figures[pair] - figures[taken]),
                bound: bounds[pair] + bounds[taken],
            };
            for pair in mdp.pairs(state).filter(|&pair| pair != taken) {
                // What leads to another gain is judged by that, whatever its bias.
                let by_gain = gains.each_ref().map(|it| it.as_ref().map(|it| over_taken(pair, it)));
                let [level, slope] = match by_gain {
                    [Some(level), Some(slope)]
                        if [level, slope].iter().any(|it| it.value.abs() > it.bound) =>
                    {
                        [level, slope]
                    }
                    _ => qs.each_ref().map(|it| over_taken(pair, it)),
                };
                let error = |weight: f64| level.bound + weight.abs() * slope.bound;
                let weight = if slope.value > 100.0 * slope.bound {
                    let root = -level.value / slope.value;
                    Figure { value: root.max(weight), bound: 1.02 * error(root) / slope.value }
                } else if level.value + weight * slope.value > error(weight)
                    && slope.value >= -slope.bound
                {
                    Figure { value: weight, bound: 0.0 }
                } else {
                    continue;
                };
                if level.value.is_finite() && slope.value.is_finite() {
                    found.push(Crossing {
                        row,
                        action: mdp.action(pair),
                        weight,
                        slope: slope.value,
                    });
                }
            }
        }
    }
    Ok(found)
}
