//! Policy iteration for processes that take too long to end for any 64-bit residual to prove much.
//! Each policy's equations are eliminated without a subtraction, and their solution is refined in
//! wide numbers.
//!
//! Every step pays a tiny bonus. Once no action gains half of it, the values are above their own
//! backup without the bonus, and so above the optimum. They exceed what the policy earns by the
//! bonus times its steps.

use crate::Result;
use crate::engine::linear::{Elimination, Evaluator, MOST_WORK};
use crate::engine::{Baseline, Bellman, WideValues};
use crate::operator::{NONE, largest};
use crate::task::Task;

/// A smaller share of the largest value is lost in the rounding of the widest numbers.
const PRECISION: f64 = 1e-108;
/// The visits over more steps than this could come from chances that have underflowed.
const LONGEST: f64 = 1e270;
/// Each refinement gains about 13 digits.
const MOST_REFINEMENTS: usize = 16;
const MOST_POLICIES: usize = 2000;

/// The optimal values when each step also ends with the chance `leak`, their error, and the most
/// steps that the improved `policy` takes. Nothing if the model is too large, or too slow even for this.
///
/// Without a discount or a leak, `policy` must be sure to end.
pub fn solve(
    bellman: Bellman,
    leak: f64,
    policy: &mut [u32],
    aim: f64,
    task: &mut Task,
) -> Result<Option<(WideValues, f64, f64)>> {
    let mut guard = Evaluator::new(
        Bellman { always_ends: bellman.always_ends || leak > 0.0, ..bellman },
        policy,
    );
    let (mut values, mut wanted) = (WideValues::from(vec![0.0; policy.len() + 1]), f64::INFINITY);
    for _ in 0..MOST_POLICIES {
        let Some(equations) = eliminate(bellman, leak, policy, task)? else { break };
        let of_pairs = |of: &dyn Fn(usize) -> f64| -> Vec<f64> {
            (0..policy.len())
                .map(|state| bellman.rows.chosen(policy, state).map_or(0.0, of))
                .collect()
        };
        let steps = equations.values(&of_pairs(&|_| 1.0));
        let size = largest(&equations.values(&of_pairs(&|pair| bellman.rewards[pair].abs())));
        let (most, floor) = (largest(&steps) * 1.01, (PRECISION * size).max(1e-295));
        if !steps.iter().all(|&steps| steps < LONGEST) {
            break;
        }
        // With nothing to choose, the elimination's own accuracy is a proof, however long the way.
        let share = equations.distortion
            + 2.0 * bellman.rows.defect * policy.len() as f64
            + bellman.mixture.map_or(0.0, |mixture| mixture.distortion());
        if leak == 0.0 && most * PRECISION > share && !bellman.has_choices() {
            let mut values = equations.values(&of_pairs(&|pair| bellman.rewards[pair]));
            values.push(0.0);
            return Ok(Some((values.into(), share * size + bellman.slack * most, most)));
        } else if most * PRECISION > 1e-3 {
            break;
        }
        // A bonus that only just suffices would reward the next policy for taking longer.
        wanted = wanted.min(aim / most / most.sqrt().max(2.0));
        let bonus = wanted.max(floor);
        // What is left of the residual adds up over the steps, and must not pass for an advantage.
        let fine = (bonus / most / 8.0).max(floor / 1e3);

        let mut residuals = vec![0.0; policy.len()];
        for _ in 0..MOST_REFINEMENTS {
            let baseline = Baseline { bellman, values: &values, leak, bonus };
            let will_do = |residual: f64, error| error <= (fine / 8.0).max(1e-14 * residual.abs());
            for (state, pair) in bellman.rows.chosen_pairs(policy) {
                let (residual, _) = baseline.advantage(state, pair, will_do);
                // Solving for mere rounding would add it up over the steps.
                residuals[state] = if residual.abs() > fine { residual } else { 0.0 };
            }
            if largest(&residuals) == 0.0 {
                break;
            }
            values.add(&equations.wide_values(&residuals));
            task.worked(64 * policy.len())?;
        }

        let evaluated = policy.to_vec();
        let is_proved = improve(Baseline { bellman, values: &values, leak, bonus }, policy);
        task.count_sweep();
        task.worked(16 * bellman.outcome_count())?;
        if is_proved {
            if leak == 0.0 {
                let mut earned: Vec<f64> = steps.iter().map(|steps| -bonus * steps).collect();
                earned.push(0.0);
                values.add(&earned.into());
            }
            return Ok(Some((values, bonus * most, most)));
        }
        let improved = policy.to_vec();
        guard.make_proper(policy)?;
        // The bonus has outweighed the cost of a loop.
        if improved != policy {
            wanted *= 1e-16;
        }
        if evaluated == policy && (bonus == floor || improved == policy) {
            break;
        }
    }
    Ok(None)
}

/// Takes each action that gains over half the bonus. Returns whether none can, and no chosen one
/// loses as much.
fn improve(baseline: Baseline, policy: &mut [u32]) -> bool {
    let (margin, mut is_proved) = (baseline.bonus / 2.0, true);
    for (state, choice) in policy.iter_mut().enumerate() {
        let (chosen, mut most) = (*choice, margin);
        for (action, pair) in (0..).zip(baseline.bellman.rows.pairs(state)) {
            let will_do = |gain: f64, error| error <= margin.max(gain.abs()) / 100.0;
            let (gain, error) = baseline.advantage(state, pair, will_do);
            is_proved &= (if action == chosen { gain.abs() } else { gain }) + error <= 1.5 * margin;
            if gain > most {
                (*choice, most, is_proved) = (action, gain, false);
            }
        }
    }
    is_proved
}

fn eliminate(
    bellman: Bellman,
    leak: f64,
    policy: &[u32],
    task: &mut Task,
) -> Result<Option<Elimination>> {
    let Bellman { rows, gamma, .. } = bellman;
    let moves = (0..rows.end()).flat_map(|state| {
        let pair = rows.chosen(policy, state as usize);
        let outcomes = pair.map(|pair| rows.entries(pair)).into_iter().flatten();
        let outcomes = outcomes.map(move |(next, chance)| {
            (state, if rows.is_terminal(next) { NONE } else { next as u32 }, gamma * chance)
        });
        outcomes.chain([(state, NONE, if pair.is_none() { 1.0 } else { (1.0 - gamma) + leak })])
    });
    Elimination::new(policy.len(), moves, MOST_WORK, None, task)
}
