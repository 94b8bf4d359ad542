//! Average reward. A search gives a policy and an upper bound on every optimal gain; the policy's own
//! gain is the lower one. Where one gain serves all states the search is one [`Bracket`]. Otherwise each
//! end component is bracketed alone, and what is left is the choice of where to settle.

mod bracket;
mod process;
mod transient;

use super::aim::USEFUL;
use super::quotient::Quotient;
use super::{Aim, Answer, Guess, certify};
use crate::engine::{Bellman, Derived};
use crate::graph::{self, EndComponents, Reverse};
use crate::model::Rows;
use crate::operator::{NONE, ROUNDING, largest};
use crate::task::Task;
use crate::{Method, Result, memory};
use bracket::{Bracket, NARROWEST};

/// A policy, and what is known of the optimal gains.
struct GainSearch {
    policy: Vec<u32>,
    /// For each state, no less than its optimal gain, and how much less the policy may earn.
    uppers: Vec<f64>,
    margins: Vec<f64>,
    /// If one gain serves all states.
    potential: Option<Vec<f64>>,
    falls_short: bool,
}

/// The optimal gains, and the bias of the policy that earns them.
pub fn solve(bellman: Bellman, aim: Aim, task: &mut Task) -> Result<(Answer, Answer)> {
    let mut within = |aim: Aim| match bellman.has_choices() {
        true => optimize(bellman, aim, task),
        false => process::gain_and_bias(bellman, None, aim, task)
            .map(|(gain, bias)| (Answer { policy: bellman.best_rewarded(), ..gain }, bias)),
    };
    let (mut gain, mut bias) = within(aim)?;
    // Gains of both signs cancel in the start value, which leaves it fewer digits than each has.
    let weight = |state: usize| match aim.start {
        [] => f64::from(!bellman.rows.is_terminal(state)),
        start => start[state],
    };
    let weighted = |of: &dyn Fn(usize) -> f64| -> f64 {
        (0..bellman.rows.states()).map(|state| weight(state) * of(state)).sum()
    };
    let (start, error) = (weighted(&|s| gain.values[s]).abs(), weighted(&|s| gain.bound(s)));
    if start > error && error > aim.share * start && !gain.falls_short {
        let share = aim.share * (aim.share * start / error / 4.0);
        let finer = within(Aim { share, ..aim })?;
        if !finer.0.falls_short {
            (gain, bias) = finer;
        }
    }
    // What can be proved must not depend on luck, or an error's offer of it could not be taken up.
    for (error, gain) in gain.own_errors.iter_mut().zip(&gain.values) {
        *error = error.max(4.0 * NARROWEST * gain.abs());
    }
    Ok((gain, bias))
}

fn optimize(bellman: Bellman, aim: Aim, task: &mut Task) -> Result<(Answer, Answer)> {
    let search = search(bellman, aim.part(1.8), task)?;
    let (mut gain, bias) = task.aside(|task| {
        let follow = |policy: Vec<u32>, task: &mut Task| {
            let chain = Derived::following(bellman, &policy);
            let potential = search.potential.as_deref();
            let (gain, bias) =
                process::gain_and_bias(chain.bellman(bellman), potential, aim, task)?;
            Ok((Answer { policy, ..gain }, bias))
        };
        if let Some(policy) = prefer_higher_bias(bellman, &search, aim, task)? {
            let found: (Answer, Answer) = follow(policy, task)?;
            let keeps_gain = |s: usize| {
                found.0.values[s] + found.0.bound(s) >= search.uppers[s] - search.margins[s]
            };
            if (0..bellman.rows.states()).all(keeps_gain) {
                return Ok(found);
            }
        }
        follow(search.policy.clone(), task)
    })?;
    // The policy is mostly the best, so its own gain is the answer unless the upper bound is too far off.
    for (state, upper) in search.uppers.into_iter().enumerate() {
        let (earned, error) = (gain.values[state], gain.own_errors[state]);
        let allowed = if earned == 0.0 { aim.tol } else { aim.for_size(earned.abs()) };
        let is_near = upper - earned <= 0.9 * allowed;
        let figure = if is_near { earned } else { earned.midpoint(upper) };
        gain.values[state] = figure;
        gain.own_errors[state] = (upper - figure).max((figure - earned).abs() + error);
    }
    gain.falls_short |= search.falls_short;
    Ok((gain, bias))
}

/// What the end component `part` gains on each step, with a potential and the source's actions. Its
/// range holds 0 if rounding, or the `slack` of its rewards, could account for the gain.
pub fn sign_of_gain(mut part: Derived, slack: f64, task: &mut Task) -> Result<Gain> {
    part.rows.ends = false;
    let bellman = Bellman::new(&part.rows, &part.rewards, 1.0);
    let mut bracket = Bracket::new(bellman);
    bracket.narrow(Aim { tol: f64::INFINITY, share: 0.1, start: &[] }, task)?;
    let blur = 8.0 * bellman.noise(largest(&bracket.recurrent_rewards()?)) + slack;
    if bracket.low <= blur && bracket.high >= -blur {
        bracket.narrow(Aim::within(blur), task)?;
    }
    Ok(Gain {
        low: bracket.low - blur,
        high: bracket.high + blur,
        potential: bracket.potential.rounded(),
        policy: part.to_source(&bracket.policy),
    })
}

/// See [`sign_of_gain`].
pub struct Gain {
    pub low: f64,
    pub high: f64,
    pub potential: Vec<f64>,
    pub policy: Vec<u32>,
}

fn falls_short(bracket: &Bracket, aim: Aim) -> Result<bool> {
    Ok(bracket.width() > bracket.allowed(aim)?.max(USEFUL * bracket.high.abs()))
}

fn search(bellman: Bellman, aim: Aim, task: &mut Task) -> Result<GainSearch> {
    let (rows, states) = (bellman.rows, bellman.rows.states());
    let can_end = rows.ends || (0..states).any(|state| rows.is_terminal(state));
    let mut bracket = Bracket::new(bellman);
    let with_one_gain = |bracket: Bracket| {
        Ok(GainSearch {
            falls_short: falls_short(&bracket, aim)?,
            uppers: memory::collect(std::iter::repeat_n(bracket.upper(), states)),
            margins: Vec::new(),
            potential: Some(bracket.potential.rounded()),
            policy: bracket.policy,
        })
    };
    // Most models have one gain, and a round or two shows that sooner than the graph does.
    let is_likely = !can_end && task.method == Method::Auto && graph::seems_connected(rows);
    while is_likely && !task.is_exhausted() {
        let before = bracket.width().min(largest(bellman.rewards));
        bracket.round(bracket.allowed(aim)?, task)?;
        match bracket.width() {
            width if width <= bracket.allowed(aim)? => return with_one_gain(bracket),
            width if width >= before / 20.0 => break,
            _ => {}
        }
    }
    let reverse = Reverse::new(rows);
    let ends = EndComponents::new(rows, &reverse, vec![true; rows.pair_count()], task)?;
    if !can_end && ends.len() == 1 {
        bracket.narrow(aim, task)?;
        return with_one_gain(bracket);
    }

    let (places, mut staying) = (ends.places(), vec![NONE; states]);
    let (mut gains, mut is_short, began) = (Vec::new(), false, task.sweeps());
    for members in (0..ends.len()).map(|component| ends.members(component)) {
        let mut part = Derived::of_states(bellman, members, &places, |pair| ends.inside[pair]);
        part.rows.ends = false;
        let inner = part.bellman(bellman);
        let mut bracket = Bracket::new(inner);
        // Where the best reward is the same in every state, that is the gain.
        let best = part.rewards[bracket.policy[0] as usize];
        if inner.chosen_rewards(&bracket.policy).all(|reward| reward == best) {
            (bracket.low, bracket.high) = (best, best);
        } else if !task.alongside(began, |task| bracket.narrow(aim.part(0.1), task))? {
            is_short |= falls_short(&bracket, aim)?;
        }
        let actions = members.iter().zip(part.to_source(&bracket.policy));
        actions.for_each(|(&state, action)| staying[state as usize] = action);
        gains.push((bracket.low, bracket.upper()));
    }
    let mut search = settle(rows, &reverse, &ends, &gains, &staying, aim.part(0.05), task)?;
    search.falls_short |= is_short;
    Ok(search)
}

/// Chooses where to settle, given the range of the `gains` of the end components and the actions for
/// `staying` in them.
fn settle(
    rows: &Rows,
    reverse: &Reverse,
    ends: &EndComponents,
    gains: &[(f64, f64)],
    staying: &[u32],
    aim: Aim,
    task: &mut Task,
) -> Result<GainSearch> {
    // Wherever the best gain is within sure reach, the graph says so, however long that takes.
    let home = |state: usize| match ends.of[state] {
        NONE if state == rows.states() => rows.ends.then_some(0.0),
        NONE => rows.is_terminal(state).then_some(0.0),
        component => Some(gains[component as usize].1),
    };
    let top = (0..=rows.states()).filter_map(home).fold(f64::MIN, f64::max);
    let around_zero = gains.iter().filter(|(low, high)| *low <= 0.0 && *high >= 0.0);
    let blur = around_zero.map(|(low, high)| high - low).fold(0.0, f64::max);
    let is_top = |state: &u32| {
        home(*state as usize).is_some_and(|gain| top - gain <= aim.for_size(top.abs()).max(blur))
    };
    let possible = reverse.layers((0..=rows.end()).filter(is_top), |_| true);
    let sure = graph::almost_surely(rows, reverse, &possible, task)?;

    let nothing = vec![0.0; rows.pair_count()];
    let travel = Bellman::new(rows, &nothing, 1.0);
    let quotient = Quotient::new(travel, ends, |component| Some(gains[component].1));
    let merged = quotient.merged.bellman(travel);
    let mut open = Derived::sized_as(merged.rows);
    for state in 0..rows.states() {
        match merged.rows.pairs(state) {
            pairs if sure.states[state] && !pairs.is_empty() => {
                open.push([rows.end()].into_iter(), &[1.0], top)
            }
            pairs => open.copy(merged, state, pairs, |next| next),
        }
        open.rows.push_state();
    }
    let settling = Bellman { always_ends: true, ..open.bellman(travel) };
    let guess = Guess { policy: Some(settling.best_rewarded()), ..Guess::default() };
    let start = quotient.gather(aim.start);
    let mut answer =
        certify::solve(settling, guess, Aim { start: &start, ..aim }, &mut 100.0, task)?;
    quotient.spread(&mut answer.values);
    quotient.spread(&mut answer.own_errors);
    let mut policy =
        quotient.lift(reverse, &open.to_source(&answer.policy), |state| staying[state]);
    sure.steer(&mut policy);

    let limits = |state: usize| {
        let (gain, bound) = (answer.values[state], answer.bound(state));
        let own = (3.0 * aim.for_size(gain.abs())).max(2.0 * NARROWEST * gain.abs());
        match rows.is_terminal(state) {
            true => (0.0, 0.0),
            false => ((gain + bound).min(top), 3.0 * bound + own + 2.0 * blur),
        }
    };
    let (uppers, margins) = (0..rows.states()).map(limits).unzip();
    Ok(GainSearch { policy, uppers, margins, potential: None, falls_short: answer.falls_short })
}

/// The gain ignores what is earned on the way to settling. Among the actions that seem to keep the
/// gain, this picks those that earn most, if there is a choice.
fn prefer_higher_bias(
    bellman: Bellman,
    search: &GainSearch,
    aim: Aim,
    task: &mut Task,
) -> Result<Option<Vec<u32>>> {
    if search.potential.is_some() || search.falls_short {
        return Ok(None);
    }
    let (rows, gain) = (bellman.rows, [&search.uppers, &[0.0][..]].concat());
    let mut kept = Derived::keeping(bellman, |state, pair| {
        let least = gain[state]
            - search.margins[state]
            - ROUNDING * rows.longest as f64 * gain[state].abs();
        rows.chosen(&search.policy, state) == Some(pair) || rows.expect(pair, &gain) >= least
    });
    for (state, gain) in search.uppers.iter().enumerate() {
        kept.rewards[kept.rows.pairs(state)].iter_mut().for_each(|reward| *reward -= gain);
    }
    let surplus = kept.bellman(bellman);
    if !surplus.has_choices() {
        return Ok(None);
    }
    let mut bracket = Bracket::new(surplus);
    bracket.policy = kept.to_own(&search.policy);
    let width = bracket.allowed(aim)?.max(2.0 * largest(&search.margins));
    bracket.round(width, task)?;
    while bracket.width() > width {
        let before = bracket.width();
        bracket.round(width, task)?;
        if bracket.width() >= before / 2.0 {
            break;
        }
    }
    Ok(Some(kept.to_source(&bracket.policy)))
}
