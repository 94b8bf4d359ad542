//! Average reward. For any potential h, every gain lies between the least and the greatest entry
//! of Th − h (Odoni). Where one gain serves all states, h is improved until those meet. Otherwise
//! each end component is solved alone, and what is left is the choice of where to settle.

use super::quotient::Quotient;
use super::{Answer, Guess, certify};
use crate::engine::{self, Derived, Iterate, NONE, Problem, ROUNDING, Run, largest};
use crate::graph::{self, EndComponents, Reverse};
use crate::model::Rows;
use crate::{Method, Result, chain};

/// A potential, and what it proves of the optimal gain and of the gain of `policy`.
pub struct Bracket {
    pub low: f64,
    pub high: f64,
    pub potential: Vec<f64>,
    pub policy: Vec<u32>,
}

/// The optimal gains, and the bias of the policy that earns them.
pub fn solve(problem: Problem, aim: f64, run: &mut Run) -> Result<(Answer, Vec<f64>)> {
    let (mut best, mut potential) = gains(problem, aim, run)?;
    if best.bound > aim && !run.is_exhausted() {
        // The best that can be done must not depend on what was asked, or it could not be asked for.
        (best, potential) = gains(problem, f64::MIN_POSITIVE, run)?;
    }
    let bias = run.aside(|run| {
        if potential.is_none() {
            prefer_higher_bias(problem, &mut best, aim, run)?;
        }
        bias(problem, &best, potential, aim, run)
    })?;
    Ok((best, bias))
}

/// Narrows the gain of the end component `part` of `source` until its sign is known, if it can be.
pub fn sign_of_gain(mut part: Derived, source: Problem, run: &mut Run) -> Result<Bracket> {
    part.rows.ends = false;
    let problem = Problem { mixture: None, ..part.problem(source) };
    let mut bracket = Bracket::new(problem);
    bracket.narrow(problem, 1e-6 * largest(problem.rewards), run)?;
    if bracket.low <= 0.0 && bracket.high >= 0.0 {
        bracket.narrow(problem, 0.0, run)?;
    }
    bracket.policy.iter_mut().for_each(|pair| *pair = part.source_pair(*pair));
    Ok(bracket)
}

/// The gain of each state, with the potential if one gain serves them all.
fn gains(problem: Problem, aim: f64, run: &mut Run) -> Result<(Answer, Option<Vec<f64>>)> {
    let rows = problem.rows;
    let can_end = rows.ends || (0..rows.states()).any(|state| rows.is_terminal(state));
    let mut bracket = Bracket::new(problem);
    // Most models have one gain, and a round or two shows that sooner than the graph does.
    while !can_end && run.method == Method::Auto && !run.is_exhausted() {
        let before = (bracket.high - bracket.low).min(largest(problem.rewards));
        bracket.round(problem, 2.0 * aim, bracket.blur(problem), FIRST_LEAK, run)?;
        match bracket.high - bracket.low {
            width if width <= 1.99 * aim => return Ok(bracket.into_answer()),
            width if width >= before / 20.0 => break,
            _ => {}
        }
    }
    let reverse = Reverse::new(rows);
    let ends = EndComponents::new(rows, &reverse, vec![true; rows.pair_count()], run)?;
    if !can_end && ends.len() == 1 {
        bracket.narrow(problem, 2.0 * aim, run)?;
        return Ok(bracket.into_answer());
    }

    let (places, mut staying) = (ends.places(), vec![NONE; rows.states()]);
    let (mut component_gains, mut bound) = (Vec::new(), 0.0_f64);
    for members in (0..ends.len()).map(|component| ends.members(component)) {
        let mut part = Derived::of_states(problem, members, &places, |pair| ends.inside[pair]);
        part.rows.ends = false;
        let inner = Problem { mixture: None, ..part.problem(problem) };
        let mut bracket = Bracket::new(inner);
        bracket.narrow(inner, aim, run)?;
        let (answer, _) = bracket.into_answer();
        let pairs = answer.policy.iter().map(|&pair| part.source_pair(pair));
        members.iter().zip(pairs).for_each(|(&state, pair)| staying[state as usize] = pair);
        component_gains.push(answer.values[0]);
        bound = bound.max(answer.bound);
    }
    let mut answer = settle(rows, &reverse, &ends, &component_gains, &staying, aim / 2.0, run)?;
    answer.bound += bound;
    Ok((answer, None))
}

/// Chooses where to settle, given the `gains` of the end components and the pairs for `staying`.
fn settle(
    rows: &Rows,
    reverse: &Reverse,
    ends: &EndComponents,
    gains: &[f64],
    staying: &[u32],
    aim: f64,
    run: &mut Run,
) -> Result<Answer> {
    // Wherever the best gain is within sure reach, the graph says so, however long that takes.
    let home = |state: usize| match ends.of[state] {
        NONE if state == rows.states() => rows.ends.then_some(0.0),
        NONE => rows.is_terminal(state).then_some(0.0),
        component => Some(gains[component as usize]),
    };
    let top = (0..=rows.states()).filter_map(home).fold(f64::MIN, f64::max);
    let shortfall =
        |state: &u32| home(*state as usize).map(|gain| top - gain).filter(|&by| by <= aim / 2.0);
    let goal: Vec<u32> = (0..=rows.end()).filter(|state| shortfall(state).is_some()).collect();
    let blur = goal.iter().filter_map(shortfall).fold(0.0, f64::max);
    let (sure, is_safe) = graph::almost_surely(rows, reverse, &goal, run)?;

    let nothing = vec![0.0; rows.pair_count()];
    let travel = Problem::new(rows, &nothing, 1.0);
    let quotient = Quotient::new(travel, ends, |component| Some(gains[component]));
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
    // A gain is for rows that sum to exactly 1, and on a long way their misses would add up.
    let slack = 2.0 * rows.defect * largest(gains);
    let settling = Problem { always_ends: true, slack, ..open.problem(travel) };
    let guess = Guess { policy: Some(settling.best_rewarded()), ..Guess::default() };
    let mut answer = certify::solve(settling, guess, aim / 2.0, 100.0, run)?;
    quotient.spread(&mut answer.values);
    answer.policy.iter_mut().for_each(|pair| *pair = open.source_pair(*pair));
    answer.policy = quotient.lift(reverse, &answer.policy, |state| staying[state]);
    sure.steer(rows, |pair| is_safe[pair], &mut answer.policy);
    answer.bound += blur;
    Ok(answer)
}

/// What each pair pays beyond the gain of its state.
fn surplus(rows: &Rows, rewards: &[f64], gain: &[f64]) -> Vec<f64> {
    let of_state =
        |state| rewards[rows.pairs(state)].iter().map(move |reward| reward - gain[state]);
    (0..rows.states()).flat_map(of_state).collect()
}

/// The gain ignores what is earned on the way to settling. Among the actions that keep the gain,
/// this picks those that earn most, unless the result cannot be shown to keep it.
fn prefer_higher_bias(problem: Problem, best: &mut Answer, aim: f64, run: &mut Run) -> Result<()> {
    let (rows, gain) = (problem.rows, &best.values);
    let blur = 2.0 * best.bound + problem.noise(largest(gain));
    let kept = Derived::keeping(problem, |state, pair| {
        pair as u32 == best.policy[state] || rows.expect(pair, gain) >= gain[state] - blur
    });
    if (0..rows.states()).all(|state| kept.rows.pairs(state).len() <= 1) {
        return Ok(());
    }
    let rewards = surplus(&kept.rows, &kept.rewards, gain);
    let inner = Problem::new(&kept.rows, &rewards, 1.0);
    let mut bracket = Bracket::new(inner);
    bracket.narrow(inner, aim.max(2.0 * blur), run)?;
    let policy: Vec<u32> = bracket.policy.iter().map(|&pair| kept.source_pair(pair)).collect();
    let process = Derived::following(problem, &policy);
    let (earned, _) = gains(process.problem(problem), aim / 16.0, run)?;
    let shortfall = gain.iter().zip(&earned.values).fold(0.0, |most, (g, e)| (g - e).max(most));
    let needed = (shortfall + earned.bound) / 2.0;
    if needed <= best.bound.max(aim) {
        (best.policy, best.bound) = (policy, best.bound.max(needed));
    }
    Ok(())
}

/// The bias of the policy of `best`: its potential, less that potential's own long-run average.
fn bias(
    problem: Problem,
    best: &Answer,
    potential: Option<Vec<f64>>,
    aim: f64,
    run: &mut Run,
) -> Result<Vec<f64>> {
    let process = Derived::following(problem, &best.policy);
    let (rows, fine) = (&process.rows, aim / 100.0);
    let mut rewards = process.rewards.clone();
    if potential.is_none() {
        let (earned, _) = gains(Problem::new(rows, &rewards, 1.0), fine / 4.0, run)?;
        rewards = surplus(rows, &rewards, &earned.values);
    }
    let followed = Problem::new(rows, &rewards, 1.0);
    let mut bracket = Bracket::new(followed);
    if let Some(potential) = potential {
        bracket.potential = potential;
        bracket.measure(followed, run)?;
    }
    bracket.narrow(followed, fine, run)?;

    let closed = chain::closed_sets(rows)?;
    let time = settling_time(rows, &closed, run)?;
    if time > SLOW {
        run.notes.push(format!(
            "the policy takes over {SLOW:e} steps to settle, so its bias (the values) may be far \
             off; the bound on the gain holds"
        ));
    } else if time * (bracket.high - bracket.low) > 10.0 * aim {
        // Rounding hides any further progress from the bracket, but not from the advantages.
        bracket.round(followed, aim / time, 0.0, FIRST_LEAK.min(1e-4 / time), run)?;
    }
    let mut bias = bracket.potential;
    if let ([class], false) = (&closed[..], rows.ends) {
        let shares =
            chain::stationary_of_class(followed, class, &mut vec![NONE; rows.states()], run)?;
        let centre: f64 =
            class.iter().zip(shares).map(|(&s, share)| share * bias[s as usize]).sum();
        bias.iter_mut().for_each(|height| *height -= centre);
        return Ok(bias);
    }
    let acting = (0..rows.states()).filter(|&state| !rows.is_terminal(state));
    let heights: Vec<f64> = acting.map(|state| bias[state]).collect();
    let (centre, _) = gains(Problem::new(rows, &heights, 1.0), aim / 4.0, run)?;
    bias.iter_mut().zip(centre.values).for_each(|(height, centre)| *height -= centre);
    Ok(bias)
}

/// A bias is its residual added up over the time to settle, so from this time on it is in doubt.
const SLOW: f64 = 1e8;

/// Roughly, the most steps that a chain takes to reach its `closed` sets or, if it has only one, to
/// forget where it began. That is how far the sums of an arbitrary reward drift apart.
fn settling_time(rows: &Rows, closed: &[Vec<u32>], run: &mut Run) -> Result<f64> {
    let count = rows.pair_count() as f64;
    let arbitrary = |pair: usize| (pair as f64 * 0.618).fract().midpoint(pair as f64 / count);
    let mut rewards: Vec<f64> = (0..rows.pair_count()).map(arbitrary).collect();
    if closed.len() > 1 || rows.ends {
        let settled = closed.iter().flatten().flat_map(|&state| rows.pairs(state as usize));
        settled.for_each(|pair| rewards[pair] = 0.0);
    }
    let probe = Problem::new(rows, &rewards, 1.0 - 1e-12);
    let mut sums = Iterate::new(probe.best_rewarded());
    engine::converge(probe, &mut sums, 1e-3, run)?;
    let sums = &sums.values[..rows.states() + usize::from(rows.ends)];
    Ok(sums.iter().fold(0.0, |most, sum| (sum - sums[sums.len() - 1]).abs().max(most)))
}

/// 1 − γ in the first round. A smaller one would cost digits, and a larger one rounds.
const FIRST_LEAK: f64 = 1e-7;

impl Bracket {
    fn new(problem: Problem) -> Self {
        let (policy, potential) = (problem.best_rewarded(), vec![0.0; problem.rows.states() + 1]);
        Self { low: f64::NEG_INFINITY, high: f64::INFINITY, potential, policy }
    }

    /// Improves the potential until the bracket is at most `width` wide, or stops narrowing.
    fn narrow(&mut self, problem: Problem, width: f64, run: &mut Run) -> Result<()> {
        let mut leak = FIRST_LEAK.max(1e3 * problem.rows.defect);
        let mut stalls = 0;
        while self.high - self.low > width * 0.995 && stalls < 2 && !run.is_exhausted() {
            let before = self.high - self.low;
            self.round(problem, width, self.blur(problem), leak, run)?;
            let after = self.high - self.low;
            if after <= 4.0 * self.noise(problem) {
                break;
            }
            let least_leak = 1e-14_f64.max(16.0 * problem.rows.defect);
            stalls += usize::from(after > before / 2.0 && leak == least_leak);
            if after > before / 100.0 {
                leak = (leak / 1e3).max(least_leak);
            }
        }
        Ok(())
    }

    /// Adds to the potential the slightly discounted value of its advantages. Unlike relative value
    /// iteration, this is untroubled by periods and by slow mixing.
    fn round(
        &mut self,
        problem: Problem,
        width: f64,
        blur: f64,
        leak: f64,
        run: &mut Run,
    ) -> Result<()> {
        let rows = problem.rows;
        let can_end = rows.ends || self.policy.contains(&NONE);
        let mut shaped = None;
        if self.high.is_finite() {
            let gain = if can_end { 0.0 } else { self.low.midpoint(self.high) };
            let (mut advantages, _) = problem.advantages(&self.potential, run);
            advantages.iter_mut().for_each(|advantage| *advantage -= gain);
            shaped = Some(advantages);
        }
        // Plain sweeps would oscillate on a cycle, unless each step may also stay put.
        let sweeps = matches!(run.method, Method::ValueIteration | Method::ModifiedPolicyIteration);
        let lazy = sweeps.then(|| lazy(rows));
        let rewards = shaped.as_deref().unwrap_or(problem.rewards);
        let discounted = Problem::new(lazy.as_ref().unwrap_or(rows), rewards, 1.0 - leak);
        let mut iterate = Iterate::new(self.policy.clone());
        iterate.is_warm = shaped.is_some();
        let target = (width / 2.0).max(blur);
        let floor = if width == 0.0 { 1e-13 * largest(rewards) } else { 0.0 };
        engine::converge(discounted, &mut iterate, target.max(floor), run)?;

        let steps = &iterate.values[..rows.states()];
        let level = if can_end { 0.0 } else { steps.iter().sum::<f64>() / steps.len() as f64 };
        let pace = if sweeps { 0.5 } else { 1.0 };
        self.potential.iter_mut().zip(steps).for_each(|(h, step)| *h += pace * (step - level));
        if shaped.is_none() {
            self.policy = iterate.policy;
        }
        self.measure(problem, run)
    }

    /// Sets the bracket from the potential. An action that stays within it is kept, for the
    /// discount that chose it preferred earning sooner, which the gain cannot see.
    fn measure(&mut self, problem: Problem, run: &mut Run) -> Result<()> {
        let mut iterate = Iterate::new(self.policy.clone());
        iterate.values = std::mem::take(&mut self.potential);
        let residual = problem.backup(&mut iterate, run)?;
        self.potential = iterate.values;
        let rounding = problem.noise(residual.size);
        for (state, (kept, best)) in self.policy.iter_mut().zip(iterate.policy).enumerate() {
            let surplus = || problem.q(*kept as usize, &self.potential) - self.potential[state];
            if *kept != best && surplus() < residual.low - rounding {
                *kept = best;
            }
        }
        let noise = self.noise(problem) + problem.noise(residual.magnitude());
        (self.low, self.high) = (residual.low - rounding - noise, residual.high + noise);
        Ok(())
    }

    /// A residual too small to show in the bracket.
    fn blur(&self, problem: Problem) -> f64 {
        problem.noise(largest(&self.potential)) / 4.0
    }

    /// The rounding of a backup, and the effect of rows that do not sum to exactly 1.
    fn noise(&self, problem: Problem) -> f64 {
        let size = largest(&self.potential);
        let gain = if self.high.is_finite() { self.high.abs().min(self.low.abs()) } else { 0.0 };
        problem.noise(size + gain) + problem.rows.defect * size + problem.slack
    }

    fn into_answer(self) -> (Answer, Option<Vec<f64>>) {
        let gain = self.low.midpoint(self.high);
        let bound = (self.high - self.low) / 2.0 * (1.0 + 1e-9) + 2.0 * ROUNDING * gain.abs();
        let mut values = vec![gain; self.policy.len()];
        values.push(0.0);
        (Answer { values, policy: self.policy, bound }, Some(self.potential))
    }
}

/// (I + P) / 2, which has the same gains, twice the bias, and no period.
fn lazy(rows: &Rows) -> Rows {
    let outcomes = rows.probabilities.len() + rows.pair_count();
    let mut lazy = Rows::like(rows, rows.states(), rows.pair_count(), outcomes);
    lazy.longest += 1;
    for state in 0..rows.states() {
        for (successors, probabilities) in rows.pairs(state).map(|pair| rows.row(pair)) {
            lazy.probabilities.extend(probabilities.iter().map(|probability| probability / 2.0));
            lazy.push_pair(successors.iter().copied().chain([state as u32]), &[0.5]);
        }
        lazy.push_state();
    }
    lazy
}
