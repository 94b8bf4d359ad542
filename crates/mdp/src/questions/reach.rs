//! The chance of reaching a goal. The graph settles the chances of 0 and 1, and the rest is a total
//! reward (Baier and Katoen, section 10.6).

use std::borrow::Cow;

use crate::criteria::total::Total;
use crate::criteria::{Aim, Answer, Guess};
use crate::engine::{Derived, NONE, Problem, Run};
use crate::error::{Result, refuse};
use crate::graph::{self, Reverse};
use crate::model::Rows;
use crate::{Labels, Mdp, memory};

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
    pub(crate) fn solve(&self, rows: &Rows, sign: f64, aim: Aim, run: &mut Run) -> Result<Answer> {
        let (states, (is_goal, stops)) = (rows.states(), self.marks(rows.states()));
        let goal: Vec<u32> = (0..rows.end()).filter(|&state| is_goal[state as usize]).collect();
        let reverse = Reverse::new(rows);
        let goes_on = |pair: usize| !stops[reverse.owner[pair] as usize];
        let first = |state| rows.pairs(state).next().map_or(NONE, |pair| pair as u32);
        let mut policy = memory::collect((0..states).map(first));

        let (may_reach, is_sure): (Vec<bool>, Vec<bool>) = if sign > 0.0 {
            let possible = reverse.layers(goal.iter().copied(), goes_on);
            let may_reach = (0..=states).map(|state| possible.reaches(state)).collect();
            let allowed = (0..rows.pair_count()).map(goes_on).collect();
            let (sure, is_safe) =
                graph::narrow_to_sure(rows, &reverse, &goal, possible, allowed, run)?;
            sure.steer(rows, |pair| is_safe[pair], &mut policy);
            (may_reach, (0..=states).map(|state| sure.reaches(state)).collect())
        } else {
            let forced = graph::unavoidable(rows, &reverse, goal, |pair, safe_pairs| {
                safe_pairs == 0 && goes_on(pair)
            });
            let free = (0..=rows.end()).filter(|&state| !forced.states[state as usize]);
            for state in free.clone().map(|state| state as usize).filter(|&state| state < states) {
                let safe = rows.pairs(state).find(|&pair| !forced.pairs[pair]);
                policy[state] = safe.map_or(policy[state], |pair| pair as u32);
            }
            let may_escape = reverse.layers(free, goes_on);
            (forced.states, (0..=states).map(|state| !may_escape.reaches(state)).collect())
        };
        drop(reverse);

        let values =
            memory::collect(is_sure.iter().map(|&is_sure| if is_sure { sign } else { 0.0 }));
        let mut answer = Answer { values, policy, ..Answer::default() };
        let open: Vec<usize> = (0..states).filter(|&s| may_reach[s] && !is_sure[s]).collect();
        if open.is_empty() {
            return Ok(answer);
        }
        // One more state stands for all that are sure to arrive, and pays the prize.
        let (won, end) = (open.len() as u32, open.len() as u32 + 1);
        let mut places = memory::collect(is_sure.iter().map(|&it| if it { won } else { end }));
        open.iter().zip(0..).for_each(|(&state, place)| places[state] = place);
        let (mut rest, nothing) = (Derived::sized_as(rows), memory::zeros(rows.pair_count()));
        let source = Problem::new(rows, &nothing, 1.0);
        for &state in &open {
            rows.pairs(state)
                .for_each(|pair| rest.copy(source, pair, |next| places[next as usize]));
            rest.rows.push_state();
        }
        rest.push([end].into_iter(), &[1.0], sign);
        rest.rows.push_state();
        rest.rows.ends = true;

        let weight = |state: usize| aim.start.get(state).map_or(1.0 / states as f64, |&it| it);
        let arrived = (0..states).filter(|&state| is_sure[state]).map(weight).sum();
        let start = Vec::from_iter(open.iter().map(|&state| weight(state)).chain([arrived]));
        let (labels, aim) = (Labels::numbered(end as usize), Aim { start: &start, ..aim });
        let total = Total { states: &labels, aim, must_end: true, optimises: true };
        let found = match sign > 0.0 {
            true => total.solve(rest.problem(source), Guess::default(), run)?,
            // Whoever could stay among these for ever would have a chance of 0.
            false => total.always_ending(rest.problem(source), run)?,
        };
        answer.own_errors = memory::zeros(states + 1);
        for (place, &state) in open.iter().enumerate() {
            answer.values[state] = sign * (sign * found.values[place]).clamp(0.0, 1.0);
            answer.policy[state] = rest.source_pair(found.policy[place]);
            answer.own_errors[state] = found.bound(place);
        }
        Ok(Answer { falls_short: found.falls_short, ..answer })
    }
}

impl Mdp {
    /// The states of the [set](Mdp::state_sets) that has this `name`.
    pub fn state_set(&self, name: &str) -> Option<&[u32]> {
        self.state_sets.iter().find(|set| set.0 == name).map(|set| &set.1[..])
    }
}
