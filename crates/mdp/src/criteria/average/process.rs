//! The gain g and the bias h of a reward process: g = Pg and g + h = r + Ph, where h has mean 0 under
//! each stationary distribution. The recurrent classes come first, and the transient states follow
//! from them by total reward.

use super::bracket::{Bracket, NARROWEST};
use super::transient::{STEPS, Transient};
use crate::chain::Shares;
use crate::criteria::Answer;
use crate::criteria::aim::{Aim, USEFUL};
use crate::engine::{Bellman, Derived, Sum, WideValues};
use crate::model::Rows;
use crate::operator::{ROUNDING, largest};
use crate::task::Task;
use crate::{Result, chain, memory};

/// `potential` is a guess at the bias.
pub fn gain_and_bias(
    process: Bellman,
    potential: Option<&[f64]>,
    aim: Aim,
    task: &mut Task,
) -> Result<(Answer, Answer)> {
    let (rows, states) = (process.rows, process.rows.states());
    let blank = || Answer {
        values: memory::zeros(states + 1),
        own_errors: memory::zeros(states + 1),
        ..Answer::default()
    };
    let (mut gain, mut bias) = (blank(), blank());
    // A small entry of the bias needs digits too, and in a small model they are cheap.
    let fine = Aim { start: &[], ..aim.part(if states <= chain::SMALL { 1e-4 } else { 0.5 }) };

    let closed = chain::closed_sets(rows, |state| rows.neighbours(state))?;
    let (mut is_recurrent, mut places) = (vec![false; states], memory::zeros(states + 1));
    let began = task.sweeps();
    for members in &closed {
        members.iter().for_each(|&state| is_recurrent[state as usize] = true);
        if rows.is_terminal(members[0] as usize) {
            continue;
        }
        let part = Derived::of_class(process, members, &mut places);
        let mut class = part.as_ref().map_or(process, |part| part.bellman(process));
        class.mixture.iter_mut().for_each(|mixture| mixture.part = Some((members, &places)));
        let guess =
            potential.map(|all| members.iter().map(|&s| all[s as usize]).chain([0.0]).collect());
        let found = task.alongside(began, |task| {
            RecurrentClass::solve(class, guess, states, aim.part(0.1), fine, task)
        })?;
        gain.falls_short |= found.falls_short;
        for (&state, (height, error)) in members.iter().zip(found.bias) {
            let state = state as usize;
            (gain.values[state], gain.own_errors[state]) = found.gain;
            (bias.values[state], bias.own_errors[state]) = (height, error);
        }
    }
    if is_recurrent.contains(&false) {
        let transient = Transient::new(process, &is_recurrent);
        if let ([class], false) = (&closed[..], rows.ends) {
            for entries in [&mut gain.values, &mut gain.own_errors] {
                let shared = entries[class[0] as usize];
                entries[..states].fill(shared);
            }
        } else {
            let slow = Aim { start: aim.start, ..fine.part(1.0 / STEPS) };
            transient.extend(&mut gain, |_| (0.0, 0.0), None::<fn(_) -> _>, slow, task)?;
            // No gain lies beyond the rewards, even if nothing else could be proved.
            let most = largest(process.rewards) + process.slack;
            gain.values.iter_mut().for_each(|gain| *gain = gain.clamp(-most, most));
            gain.own_errors.iter_mut().for_each(|error| *error = error.min(2.0 * most));
        }
        let surplus = |state: usize| {
            let pair = rows.pairs(state).start;
            let surplus = process.rewards[pair] - gain.values[state];
            (surplus, gain.bound(state) + ROUNDING * surplus.abs() + process.reward_error(state))
        };
        let guess = potential.zip(closed.first()).map(|(heights, class)| {
            let level = bias.values[class[0] as usize] - heights[class[0] as usize];
            move |state: usize| heights[state] + level
        });
        task.aside(|task| transient.extend(&mut bias, surplus, guess, fine, task))?;
    }
    let size = largest(&bias.values) + largest(process.rewards);
    bias.falls_short = largest(&bias.own_errors) > aim.tol.max(USEFUL * size);
    Ok((gain, bias))
}

/// What a recurrent class earns. Each figure comes with its error.
struct RecurrentClass {
    gain: (f64, f64),
    bias: Vec<(f64, f64)>,
    falls_short: bool,
}

impl RecurrentClass {
    /// The gain's error adds up on the way into the class too, which `states` steps are left for.
    fn solve(
        class: Bellman,
        guess: Option<Vec<f64>>,
        states: usize,
        for_gain: Aim,
        for_bias: Aim,
        task: &mut Task,
    ) -> Result<Self> {
        let (count, rewards) = (class.rows.states(), class.rewards);
        let (least, most) =
            rewards.iter().fold((rewards[0], rewards[0]), |(a, b), &r| (a.min(r), b.max(r)));
        if least == most && class.mixture.is_none() {
            return Ok(Self {
                gain: (most, 0.0),
                bias: vec![(0.0, 0.0); count],
                falls_short: false,
            });
        }
        let shares = task.aside(|task| chain::cheap_stationary(class.rows, task))?;
        // Without the shares, two more brackets stand in for them.
        let (pin, share) = match &shares {
            Some(shares) => {
                (shares.likeliest(), Aim::within(shares.values[shares.likeliest()] / 2.0))
            }
            None => (likely_state(class.rows), Aim { tol: 0.5, share: 1.0, start: &[] }),
        };
        let steps = task.aside(|task| steps_to(pin, share, class, task))?;

        // The residual adds up over the steps to the pinned state.
        let longest = Some(largest(&steps)).filter(|it| it.is_finite()).unwrap_or(0.0);
        let width = for_bias.for_size((most - least).max(ROUNDING * most.abs()))
            / 4.0
            / longest.max(states as f64);
        let mut bracket = match guess {
            Some(potential) => Bracket::warm(class, potential.into(), width, task)?,
            None => Bracket::new(class),
        };
        let finest = Aim { tol: for_gain.tol.min(width), ..for_gain };
        if task.method == crate::Method::Auto {
            bracket.narrow(finest, task)?;
        } else if bracket.narrow(for_gain, task)? {
            task.aside(|task| bracket.narrow(finest, task))?;
        }
        let (gain, width) = (bracket.low.midpoint(bracket.high), bracket.width());
        let falls_short = width > bracket.allowed(for_gain)?.max(USEFUL * gain.abs());

        let height = |state: usize| {
            let (height, error) = difference(&bracket.potential, state, pin);
            (height, error + if state == pin { 0.0 } else { width * steps[state] })
        };
        let mut bias: Vec<(f64, f64)> = (0..count).map(height).collect();
        let distortion = class.mixture.map_or(0.0, |mixture| mixture.distortion());
        let (centre, error) = match shares {
            Some(shares) => Shares { relative: shares.relative + distortion, ..shares }
                .mean(bias.iter().copied()),
            None => task.aside(|task| long_run_mean(&bias, distortion, class, for_bias, task))?,
        };
        bias.iter_mut().for_each(|entry| *entry = (entry.0 - centre, entry.1 + error));
        Ok(Self { gain: (gain, width / 2.0), bias, falls_short })
    }
}

/// The potential of `state` less that of `other`, and the error of that.
fn difference(potential: &WideValues, state: usize, other: usize) -> (f64, f64) {
    let mut sum = Sum::<4>::new(0.0);
    for (level, (own, other)) in potential.get(state).iter().zip(potential.get(other)).enumerate() {
        [*own, -other].into_iter().for_each(|word| sum.add(level.min(1), word));
    }
    let value = sum.value();
    (value, sum.error() + 1.01 * ROUNDING * value.abs())
}

/// The stationary mean of some figures, each given with its error, and the error of that. It is the
/// gain of a process that pays them.
fn long_run_mean(
    figures: &[(f64, f64)],
    distortion: f64,
    class: Bellman,
    aim: Aim,
    task: &mut Task,
) -> Result<(f64, f64)> {
    let (rewards, errors): (Vec<f64>, Vec<f64>) = figures.iter().copied().unzip();
    let (mut bracket, size) = (Bracket::new(class.with_rewards(&rewards)), largest(&rewards));
    bracket.narrow(Aim::within(aim.for_size(size).max(NARROWEST * size)), task)?;
    let error = bracket.width() / 2.0 + largest(&errors) + (distortion + ROUNDING) * size;
    Ok((bracket.low.midpoint(bracket.high), error))
}

/// Where the process is likeliest to be after a few steps.
fn likely_state(rows: &Rows) -> usize {
    let mut values = vec![1.0; rows.states()];
    for _ in 0..4 {
        let mut next = vec![0.0; values.len()];
        for (state, mass) in values.iter().enumerate() {
            rows.entries(state).for_each(|(to, chance)| next[to] += mass * chance);
        }
        values = next;
    }
    Shares { values, relative: 1.0, absolute: 0.0 }.likeliest()
}

/// No less than the expected steps from each state to `pin`. If visits to it are the only reward, a
/// potential rises by about its share of the time with every other step. `aim` is for that share.
fn steps_to(pin: usize, aim: Aim, class: Bellman, task: &mut Task) -> Result<Vec<f64>> {
    let mut visits = vec![0.0; class.rows.states()];
    visits[pin] = 1.0;
    let mut bracket = Bracket::new(class.with_rewards(&visits));
    bracket.narrow(aim, task)?;
    let steps = |state| {
        let (rise, error) = difference(&bracket.potential, pin, state);
        if bracket.low > 0.0 { 1.01 * (rise + error) / bracket.low } else { f64::INFINITY }
    };
    Ok((0..visits.len()).map(steps).collect())
}
