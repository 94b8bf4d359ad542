//! Time that passes unevenly, turned into steps (Puterman, chapter 11).

use std::sync::Arc;

use crate::error::{Result, refuse};
use crate::model::{Rows, excess};
use crate::{Clock, Mdp, Policy};

/// The expected discount over the time of `outcome`, and 1 less that, each to its last digits.
pub fn discount(clock: Clock, outcome: usize, gamma: f64) -> (f64, f64) {
    match clock {
        Clock::Steps => (gamma, 1.0 - gamma),
        Clock::Durations(times) => {
            (gamma.powf(times[outcome]), -(times[outcome] * gamma.ln()).exp_m1())
        }
        Clock::Rates(sojourns) => {
            let odds = -gamma.ln() * sojourns[outcome];
            (1.0 / (1.0 + odds), odds / (1.0 + odds))
        }
    }
}

/// The expected integral of γ^t over the time of `outcome`.
pub fn lasting(clock: Clock, outcome: usize, gamma: f64) -> f64 {
    match clock.times() {
        Some(_) if gamma < 1.0 => discount(clock, outcome, gamma).1 / -gamma.ln(),
        times => times.map_or(1.0, |times| times[outcome]),
    }
}

/// `model` with each outcome's discount under `clock` as a chance of ending, beyond the mildest
/// discount of all, which is returned too.
pub fn discounted(model: Mdp, clock: Clock, gamma: f64) -> Result<(Mdp, f64)> {
    if gamma == 0.0 {
        refuse!("gamma is per unit of time here, so it must be above 0");
    }
    let discounts = Vec::from_iter((0..model.outcome_count()).map(|at| discount(clock, at, gamma)));
    // Near 1, only what a discount takes away has enough digits.
    let least_lost = discounts.iter().fold(1.0, |least, it| it.1.min(least));
    let is_mild = least_lost < 1e-3;
    let common = match is_mild {
        true if least_lost < 1e-12 => 1.0,
        true => (1.0 - least_lost).next_up(),
        false => discounts.iter().fold(f64::MIN_POSITIVE, |most, it| it.0.max(most)),
    };
    let end = model.rows.end();
    let rewritten = rewritten(&model, |_, pair, row| {
        let mut ending = 0.0;
        for ((next, chance), outcome) in model.rows.entries(pair).zip(model.rows.outcomes(pair)) {
            let (kept, lost) = discounts[outcome];
            row.push((next as u32, chance * (kept / common)));
            ending += chance * if is_mild { lost - (1.0 - common) } else { common - kept } / common;
        }
        row.push((end, ending));
    });
    Ok((rewritten, common))
}

/// Schweitzer's transformation: the model whose gain per step is that of `model` per unit of time.
/// Also returns the same `policies` in it, and the time of one of its steps.
pub fn uniformised(model: &Mdp, policies: &[Policy]) -> Result<(Mdp, Vec<Policy>, f64)> {
    let means = Vec::from_iter((0..model.pair_count()).map(model.mean_times()));
    if let Some(pair) = means.iter().position(|&time| time < 1e-300) {
        refuse!(
            "{} takes no time, which the average criterion does not allow; join it to the \
             transition that follows",
            model.pair_name(pair)
        );
    }
    // A power of two scales the bias without rounding.
    let least = means.iter().copied().fold(f64::INFINITY, f64::min);
    let unit = f64::from_bits(least.to_bits() >> 52 << 52);
    let mut uniform = rewritten(model, |state, pair, row| {
        let moves = unit / means[pair];
        row.extend(model.rows.entries(pair).map(|(next, chance)| (next as u32, moves * chance)));
        row.push((state, 1.0 - moves));
    });
    uniform.rewards.iter_mut().zip(&means).for_each(|(reward, time)| *reward /= time);
    uniform.terminal_values.iter_mut().for_each(|it| it.1 /= unit);

    // An action's share of the steps is now its share of the time.
    let by_time = |policy: &Policy| {
        let mut weights = Vec::from_iter(policy.weights().iter().zip(&means).map(|(w, t)| w * t));
        for state in 0..model.states().len() {
            let total: f64 = weights[model.pairs(state)].iter().sum();
            weights[model.pairs(state)].iter_mut().for_each(|weight| *weight /= total);
        }
        Policy::new(&model.rows, weights)
    };
    Ok((uniform, policies.iter().map(by_time).collect(), unit))
}

/// `model` with the next states and the chances that `fill` lists for each state and pair.
fn rewritten(model: &Mdp, fill: impl Fn(u32, usize, &mut Vec<(u32, f64)>)) -> Mdp {
    let (old, mut copy) = (&model.rows, model.with_rewards(model.rewards.clone()));
    let (pairs, mut row) = (old.pair_count(), Vec::new());
    let mut rows = Rows::like(old, old.states(), pairs, old.probabilities.len() + pairs);
    copy.endings.clear();
    for state in 0..old.end() {
        for pair in old.pairs(state as usize) {
            fill(state, pair, &mut row);
            for (next, chance) in row.drain(..).filter(|it| it.1 > 0.0) {
                copy.endings
                    .extend((next == old.end()).then_some((rows.successors.len() as u32, state)));
                rows.successors.push(next);
                rows.probabilities.push(chance);
            }
            rows.first_outcome.push(rows.successors.len() as u32);
            rows.defect = rows.defect.max(1.001 * excess(rows.row(pair).1).abs());
        }
        rows.push_state();
    }
    (rows.ends, rows.longest) = (!copy.endings.is_empty(), old.longest + 1);
    copy.rows = Arc::new(rows);
    copy
}
