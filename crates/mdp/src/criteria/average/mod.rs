//! Average reward. A search gives a policy and a ceiling on every optimal gain; the policy's own
//! gain is the floor. Where one gain serves all states the search is one [`Bracket`]. Otherwise each
//! end component is bracketed alone, and what is left is the choice of where to settle.

mod bracket;
mod process;
mod transient;

use super::aim::USEFUL;
use super::quotient::Quotient;
use super::{Aim, Answer, Guess, certify};
use crate::engine::{Derived, NONE, Problem, ROUNDING, Run, largest};
use crate::graph::{self, EndComponents, Reverse};
use crate::model::Rows;
use crate::{Method, Result, memory};
use bracket::{Bracket, NARROWEST};

/// A policy, and what is known of the optimal gains.
struct Search {
    policy: Vec<u32>,
    /// For each state, no less than its optimal gain, and how much less the policy may earn.
    ceilings: Vec<f64>,
    margins: Vec<f64>,
    /// If one gain serves all states.
    potential: Option<Vec<f64>>,
    falls_short: bool,
}

/// The optimal gains, and the bias of the policy that earns them.
pub fn solve(problem: Problem, aim: Aim, run: &mut Run) -> Result<(Answer, Answer)> {
    let mut within = |aim: Aim| match problem.has_choices() {
        true => optimize(problem, aim, run),
        false => process::gain_and_bias(problem, None, aim, run)
            .map(|(gain, bias)| (Answer { policy: problem.best_rewarded(), ..gain }, bias)),
    };
    let (mut gain, mut bias) = within(aim)?;
    // Gains of both signs cancel in the start value, which leaves it fewer digits than each has.
    let weight = |state: usize| match aim.start {
        [] => f64::from(!problem.rows.is_terminal(state)),
        start => start[state],
    };
    let weighted = |of: &dyn Fn(usize) -> f64| -> f64 {
        (0..problem.rows.states()).map(|state| weight(state) * of(state)).sum()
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

fn optimize(problem: Problem, aim: Aim, run: &mut Run) -> Result<(Answer, Answer)> {
    let search = search(problem, aim.part(1.8), run)?;
    let (mut gain, bias) = run.aside(|run| {
        let follow = |policy: Vec<u32>, run: &mut Run| {
            let chain = Derived::following(problem, &policy);
            let potential = search.potential.as_deref();
            let (gain, bias) = process::gain_and_bias(chain.problem(problem), potential, aim, run)?;
            Ok((Answer { policy, ..gain }, bias))
        };
        if let Some(policy) = prefer_higher_bias(problem, &search, aim, run)? {
            let found: (Answer, Answer) = follow(policy, run)?;
            let keeps_gain = |s: usize| {
                found.0.values[s] + found.0.bound(s) >= search.ceilings[s] - search.margins[s]
            };
            if (0..problem.rows.states()).all(keeps_gain) {
                return Ok(found);
            }
        }
        follow(search.policy.clone(), run)
    })?;
    // The policy is mostly the best, so its own gain is the answer unless the ceiling is too far off.
    for (state, ceiling) in search.ceilings.into_iter().enumerate() {
        let (earned, error) = (gain.values[state], gain.own_errors[state]);
        let allowed = if earned == 0.0 { aim.tol } else { aim.for_size(earned.abs()) };
        let is_near = ceiling - earned <= 0.9 * allowed;
        let figure = if is_near { earned } else { earned.midpoint(ceiling) };
        gain.values[state] = figure;
        gain.own_errors[state] = (ceiling - figure).max((figure - earned).abs() + error);
    }
    gain.falls_short |= search.falls_short;
    Ok((gain, bias))
}

/// What the end component `part` gains on each step, with a potential and the source's pairs. Its
/// range holds 0 if rounding, or the `slack` of its rewards, could account for the gain.
pub fn sign_of_gain(mut part: Derived, slack: f64, run: &mut Run) -> Result<Gain> {
    part.rows.ends = false;
    let problem = Problem::new(&part.rows, &part.rewards, 1.0);
    let mut bracket = Bracket::new(problem);
    bracket.narrow(Aim { tol: f64::INFINITY, share: 0.1, start: &[] }, run)?;
    let blur = 8.0 * problem.noise(largest(&bracket.recurrent_rewards()?)) + slack;
    if bracket.low <= blur && bracket.high >= -blur {
        bracket.narrow(Aim::within(blur), run)?;
    }
    Ok(Gain {
        low: bracket.low - blur,
        high: bracket.high + blur,
        potential: bracket.potential.rounded(),
        policy: bracket.policy.iter().map(|&pair| part.source_pair(pair)).collect(),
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

fn search(problem: Problem, aim: Aim, run: &mut Run) -> Result<Search> {
    let (rows, states) = (problem.rows, problem.rows.states());
    let can_end = rows.ends || (0..states).any(|state| rows.is_terminal(state));
    let mut bracket = Bracket::new(problem);
    let with_one_gain = |bracket: Bracket| {
        Ok(Search {
            falls_short: falls_short(&bracket, aim)?,
            ceilings: memory::collect(std::iter::repeat_n(bracket.ceiling(), states)),
            margins: Vec::new(),
            potential: Some(bracket.potential.rounded()),
            policy: bracket.policy,
        })
    };
    // Most models have one gain, and a round or two shows that sooner than the graph does.
    let is_likely = !can_end && run.method == Method::Auto && graph::seems_connected(rows);
    while is_likely && !run.is_exhausted() {
        let before = bracket.width().min(largest(problem.rewards));
        bracket.round(bracket.allowed(aim)?, run)?;
        match bracket.width() {
            width if width <= bracket.allowed(aim)? => return with_one_gain(bracket),
            width if width >= before / 20.0 => break,
            _ => {}
        }
    }
    let reverse = Reverse::new(rows);
    let ends = EndComponents::new(rows, &reverse, vec![true; rows.pair_count()], run)?;
    if !can_end && ends.len() == 1 {
        bracket.narrow(aim, run)?;
        return with_one_gain(bracket);
    }

    let (places, mut staying) = (ends.places(), vec![NONE; states]);
    let (mut gains, mut is_short, began) = (Vec::new(), false, run.sweeps);
    for members in (0..ends.len()).map(|component| ends.members(component)) {
        let mut part = Derived::of_states(problem, members, &places, |pair| ends.inside[pair]);
        part.rows.ends = false;
        let inner = part.problem(problem);
        let mut bracket = Bracket::new(inner);
        // Where the best reward is the same in every state, that is the gain.
        let best = part.rewards[bracket.policy[0] as usize];
        if bracket.policy.iter().all(|&pair| part.rewards[pair as usize] == best) {
            (bracket.low, bracket.high) = (best, best);
        } else if !run.alongside(began, |run| bracket.narrow(aim.part(0.1), run))? {
            is_short |= falls_short(&bracket, aim)?;
        }
        let pairs = bracket.policy.iter().map(|&pair| part.source_pair(pair));
        members.iter().zip(pairs).for_each(|(&state, pair)| staying[state as usize] = pair);
        gains.push((bracket.low, bracket.ceiling()));
    }
    let mut search = settle(rows, &reverse, &ends, &gains, &staying, aim.part(0.05), run)?;
    search.falls_short |= is_short;
    Ok(search)
}

/// Chooses where to settle, given the range of the `gains` of the end components and the pairs for
/// `staying` in them.
fn settle(
    rows: &Rows,
    reverse: &Reverse,
    ends: &EndComponents,
    gains: &[(f64, f64)],
    staying: &[u32],
    aim: Aim,
    run: &mut Run,
) -> Result<Search> {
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
    let goal: Vec<u32> = (0..=rows.end()).filter(is_top).collect();
    let (sure, is_safe) = graph::almost_surely(rows, reverse, &goal, run)?;

    let nothing = vec![0.0; rows.pair_count()];
    let travel = Problem::new(rows, &nothing, 1.0);
    let quotient = Quotient::new(travel, ends, |component| Some(gains[component].1));
    let merged = quotient.merged.problem(travel);
    let mut open = Derived::sized_as(merged.rows);
    for state in 0..rows.states() {
        match merged.rows.pairs(state) {
            pairs if sure.reaches(state) && !pairs.is_empty() => {
                open.push([rows.end()].into_iter(), &[1.0], top)
            }
            pairs => pairs.for_each(|pair| open.copy(merged, pair, |next| next)),
        }
        open.rows.push_state();
    }
    let settling = Problem { always_ends: true, ..open.problem(travel) };
    let guess = Guess { policy: Some(settling.best_rewarded()), ..Guess::default() };
    let start = quotient.gather(aim.start);
    let mut answer =
        certify::solve(settling, guess, Aim { start: &start, ..aim }, &mut 100.0, run)?;
    quotient.spread(&mut answer.values);
    quotient.spread(&mut answer.own_errors);
    answer.policy.iter_mut().for_each(|pair| *pair = open.source_pair(*pair));
    let mut policy = quotient.lift(reverse, &answer.policy, |state| staying[state]);
    sure.steer(rows, |pair| is_safe[pair], &mut policy);

    let limits = |state: usize| {
        let (gain, bound) = (answer.values[state], answer.bound(state));
        let own = (3.0 * aim.for_size(gain.abs())).max(2.0 * NARROWEST * gain.abs());
        match rows.is_terminal(state) {
            true => (0.0, 0.0),
            false => ((gain + bound).min(top), 3.0 * bound + own + 2.0 * blur),
        }
    };
    let (ceilings, margins) = (0..rows.states()).map(limits).unzip();
    Ok(Search { policy, ceilings, margins, potential: None, falls_short: answer.falls_short })
}

/// The gain ignores what is earned on the way to settling. Among the actions that seem to keep the
/// gain, this picks those that earn most, if there is a choice.
fn prefer_higher_bias(
    problem: Problem,
    search: &Search,
    aim: Aim,
    run: &mut Run,
) -> Result<Option<Vec<u32>>> {
    if search.potential.is_some() || search.falls_short {
        return Ok(None);
    }
    let (rows, gain) = (problem.rows, [&search.ceilings, &[0.0][..]].concat());
    let mut kept = Derived::keeping(problem, |state, pair| {
        let least = gain[state]
            - search.margins[state]
            - ROUNDING * rows.longest as f64 * gain[state].abs();
        pair as u32 == search.policy[state] || rows.expect(pair, &gain) >= least
    });
    for (state, gain) in search.ceilings.iter().enumerate() {
        kept.rewards[kept.rows.pairs(state)].iter_mut().for_each(|reward| *reward -= gain);
    }
    let surplus = kept.problem(problem);
    if !surplus.has_choices() {
        return Ok(None);
    }
    let mut bracket = Bracket::new(surplus);
    bracket.policy = (0..rows.states()).map(|s| kept.own_pair(s, search.policy[s])).collect();
    let width = bracket.allowed(aim)?.max(2.0 * largest(&search.margins));
    bracket.round(width, run)?;
    while bracket.width() > width {
        let before = bracket.width();
        bracket.round(width, run)?;
        if bracket.width() >= before / 2.0 {
            break;
        }
    }
    Ok(Some(bracket.policy.iter().map(|&pair| kept.source_pair(pair)).collect()))
}
