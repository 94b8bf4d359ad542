//! The chance of reaching a goal. The graph settles the chances of 0 and 1, and the rest is a total
//! reward (Baier and Katoen, section 10.6).

use std::borrow::Cow;

use crate::criteria::total::Total;
use crate::criteria::{Aim, Answer, Guess};
use crate::engine::{Bellman, Derived};
use crate::error::{Result, refuse};
use crate::graph::{self, Reverse};
use crate::model::Rows;
use crate::operator::{NONE, ROUNDING, first_best};
use crate::task::Task;
use crate::{Labels, Mdp, Method, memory};

/// Asks for the chance of being in one of the `goal` states, now or later, without first being in
/// one to `avoid`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    /// The states to reach.
    pub goal: Vec<u32>,
    /// The states that end the attempt. One that is in the goal too counts as reached.
    pub avoid: Vec<u32>,
}

impl Reach {
    pub(crate) fn check(&self, mdp: &Mdp) -> Result<()> {
        let states = mdp.states().len();
        match self.goal.iter().chain(&self.avoid).find(|&&state| state as usize >= states) {
            Some(state) => refuse!("there is no state {state}; the model has {states}"),
            None if self.goal.is_empty() => refuse!("reach names no state"),
            None => Ok(()),
        }
    }

    /// Whether each state and the end is in the goal, and whether the attempt stops there.
    fn marks(&self, states: usize) -> (Vec<bool>, Vec<bool>) {
        let mut is_goal = vec![false; states + 1];
        self.goal.iter().for_each(|&state| is_goal[state as usize] = true);
        let mut stops = is_goal.clone();
        self.avoid.iter().for_each(|&state| stops[state as usize] = true);
        (is_goal, stops)
    }

    /// `mdp` in which the named states are terminal, and only those of the goal are worth anything.
    pub(crate) fn stopping(&self, mdp: &Mdp) -> Mdp {
        let (is_goal, stops) = self.marks(mdp.states().len());
        let mut model = mdp.copying(mdp, mdp.pairs_of(|state| !stops[state]));
        model.arrive_in(&is_goal);
        model.terminal_values =
            (0..).zip(is_goal).filter(|it| it.1).map(|it| (it.0, 1.0)).collect();
        model
    }

    /// `mdp` in which an outcome that ends the episode on its way into the goal arrives there.
    pub(crate) fn arriving<'a>(&self, mdp: &'a Mdp) -> Cow<'a, Mdp> {
        let mut model = Cow::Borrowed(mdp);
        if mdp.rows.ends {
            model.to_mut().arrive_in(&self.marks(mdp.states().len()).0);
        }
        model
    }

    /// The greatest chances in `rows` or, with a `sign` of −1, the least, negated.
    pub(crate) fn solve(
        &self,
        rows: &Rows,
        sign: f64,
        aim: Aim,
        task: &mut Task,
    ) -> Result<Answer> {
        let (is_goal, stops) = self.marks(rows.states());
        let first = |state| rows.find_action(state, |_| true);
        let answer = Answer {
            values: memory::collect(is_goal.iter().map(|&it| if it { sign } else { 0.0 })),
            policy: memory::collect((0..rows.states()).map(first)),
            ..Answer::default()
        };
        let mut chances = Reachability { rows, sign, is_goal, stops, answer };
        if !chances.in_one_pass(aim, task)? {
            let open = chances.settle_certain(task)?;
            // Often every cycle lies among the states that are certain.
            if !open.is_empty() && !chances.in_one_pass(aim, task)? {
                chances.solve_rest(&graph::postorder(rows, &open), aim, task)?;
            }
        }
        Ok(chances.answer)
    }
}

struct Reachability<'a> {
    rows: &'a Rows,
    sign: f64,
    is_goal: Vec<bool>,
    /// The states whose chance is known exactly.
    stops: Vec<bool>,
    answer: Answer,
}

impl Reachability<'_> {
    /// Works out each state after all that it leads to. It gives up at the first cycle.
    fn in_one_pass(&mut self, aim: Aim, task: &mut Task) -> Result<bool> {
        let Self { rows, stops, answer: Answer { values, policy, own_errors, .. }, .. } = self;
        // Nothing is subtracted, so relative roundings only add up.
        let share = 2.0 * ROUNDING * (rows.probabilities.len() + 2 * rows.states()) as f64;
        if task.method != Method::Auto || share >= aim.for_size(1.0) {
            return Ok(false);
        }
        let back_up = |members: &[u32]| {
            let state = members[0] as usize;
            let on_leaving = |pair| {
                let moves = rows.entries(pair).filter(|&(next, _)| next != state);
                let (sum, all) = moves
                    .fold((0.0, 0.0), |(sum, all), (next, p)| (sum + p * values[next], all + p));
                if all > 0.0 { sum / all } else { 0.0 }
            };
            if !stops[state] {
                (policy[state], values[state]) = first_best(rows.pairs(state), on_leaving);
            }
            task.worked(0)
        };
        let next =
            |state: usize| if stops[state] { &[] } else { rows.neighbours(state) }.iter().copied();
        if graph::components_up_to(1, rows.states(), graph::rises(rows), next, back_up)?.is_some() {
            return Ok(false);
        }
        let error = |(value, &is_exact): (&f64, &bool)| {
            if is_exact { 0.0 } else { share * value.abs() + f64::MIN_POSITIVE }
        };
        *own_errors = memory::collect(values.iter().zip(&*stops).map(error));
        task.explain(|| "one pass, as no cycle lies among the states that are in doubt".into());
        task.reached = Method::InPlace;
        Ok(true)
    }

    /// Gives the states whose chance is 0 or 1 their values and actions, and returns the others.
    fn settle_certain(&mut self, task: &mut Task) -> Result<Vec<u32>> {
        let Self { rows, sign, is_goal, stops, answer: Answer { values, policy, .. } } = self;
        let goal: Vec<u32> = (0..rows.end()).filter(|&state| is_goal[state as usize]).collect();
        let (reverse, mut open) = (Reverse::new(rows), Vec::new());
        let goes_on = |pair: usize| !stops[reverse.owner[pair] as usize];
        let mut settle = |state: usize, may_reach: bool, is_sure: bool| {
            values[state] = if is_sure { *sign } else { 0.0 };
            open.extend((may_reach && !is_sure).then_some(state as u32));
        };
        if *sign > 0.0 {
            let possible = reverse.layers(goal.iter().copied(), goes_on);
            let sure = graph::almost_surely(rows, &reverse, &possible, task)?;
            sure.steer(policy);
            (0..rows.states())
                .for_each(|state| settle(state, possible.reaches(state), sure.states[state]));
        } else {
            let is_forced = |pair, safe_pairs| safe_pairs == 0 && goes_on(pair);
            let forced = graph::unavoidable(rows, &reverse, goal, is_forced);
            let free = (0..=rows.end()).filter(|&state| !forced.states[state as usize]);
            let may_escape = reverse.layers(free, goes_on);
            for (state, choice) in policy.iter_mut().enumerate() {
                let safe = rows.find_action(state, |pair| !forced.pairs[pair]);
                *choice = if safe == NONE { *choice } else { safe };
                settle(state, forced.states[state], !may_escape.reaches(state));
            }
        }
        stops.fill(true);
        open.iter().for_each(|&state| stops[state as usize] = false);
        Ok(open)
    }

    /// Solves the `open` states as a model of their own, given the values of the others.
    fn solve_rest(&mut self, open: &[u32], aim: Aim, task: &mut Task) -> Result<()> {
        let (rows, sign, answer) = (self.rows, self.sign, &mut self.answer);

        // One more state stands for all that are sure to arrive, and pays the prize.
        let (won, end) = (open.len() as u32, open.len() as u32 + 1);
        let mut places =
            memory::collect(answer.values.iter().map(|&it| if it == sign { won } else { end }));
        open.iter().zip(0..).for_each(|(&state, place)| places[state as usize] = place);
        let count =
            |of: &dyn Fn(usize) -> usize| 1 + open.iter().map(|&it| of(it as usize)).sum::<usize>();
        let (pairs, outcomes) =
            (count(&|it| rows.pairs(it).len()), count(&|it| rows.neighbours(it).len()));
        let (mut rest, nothing) =
            (Derived::new(rows, end as usize, pairs, outcomes), vec![0.0; rows.pair_count()]);
        let source = Bellman::new(rows, &nothing, 1.0);
        for state in open.iter().map(|&state| state as usize) {
            rest.copy(source, state, rows.pairs(state), |next| places[next as usize]);
            rest.rows.push_state();
        }
        rest.push([end].into_iter(), &[1.0], sign);
        rest.rows.push_state();
        rest.rows.ends = true;

        let mut start = vec![0.0; end as usize + 1];
        for (state, &place) in places[..rows.states()].iter().enumerate() {
            start[place as usize] +=
                aim.start.get(state).map_or(1.0 / rows.states() as f64, |&it| it);
        }
        let (labels, aim) =
            (Labels::numbered(end as usize), Aim { start: &start[..end as usize], ..aim });
        let total = Total { states: &labels, aim, must_end: true, optimises: true };
        let bellman = rest.bellman(source);
        let guess = if task.method == Method::Auto {
            first_sweeps(bellman, task)?
        } else {
            Guess::default()
        };
        let found = match sign > 0.0 {
            true => total.solve(bellman, guess, task)?,
            // Whoever could stay among these for ever would have a chance of 0.
            false => total.always_ending(bellman, guess, task)?,
        };
        (answer.own_errors, answer.falls_short) =
            (memory::zeros(rows.states() + 1), found.falls_short);
        for (place, state) in open.iter().map(|&state| state as usize).enumerate() {
            answer.values[state] = sign * (sign * found.values[place]).clamp(0.0, 1.0);
            answer.policy[state] = found.policy[place];
            answer.own_errors[state] = found.bound(place);
        }
        Ok(())
    }
}

/// With a single prize, in the last state, a greedy first policy knows nothing. Sweeps in place
/// carry the prize to the other states, and go on while they converge fast.
fn first_sweeps(bellman: Bellman, task: &mut Task) -> Result<Guess> {
    let won = bellman.rows.states() - 1;
    let (mut values, mut last) = (vec![0.0; won + 2], f64::INFINITY);
    values[won] = bellman.rewards[bellman.rewards.len() - 1];
    for sweep in 0.. {
        let mut change = 0.0;
        for state in 0..won {
            let (_, value) = bellman.best(state, &values);
            change += (value - std::mem::replace(&mut values[state], value)).abs();
        }
        task.worked(bellman.outcome_count())?;
        if change < 1e-15 || sweep >= 2 && change > 0.6 * last {
            break;
        }
        last = change;
    }
    Ok(Guess { values: Some(values), policy: None, is_warm: true })
}

impl Mdp {
    /// The states of the [set](Mdp::state_sets) that has this `name`.
    pub fn state_set(&self, name: &str) -> Option<&[u32]> {
        self.state_sets.iter().find(|set| set.0 == name).map(|set| &set.1[..])
    }
}
