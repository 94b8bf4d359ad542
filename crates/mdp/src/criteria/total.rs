//! Total reward. Iteration cannot tell a free loop or an infinite value, so analysis removes them
//! first, and leaves a shortest-path problem in which never ending is worth −∞.

use super::quotient::Quotient;
use super::{Aim, Answer, Guess, average, certify, interval};
use crate::engine::linear::Evaluator;
use crate::engine::{Baseline, Bellman, Derived};
use crate::error::{Result, refuse};
use crate::graph::{self, EndComponents, Reverse};
use crate::operator::{Iterate, NONE, ROUNDING, largest};
use crate::task::Task;
use crate::{Labels, Method};

/// A guess at how many steps an episode takes, where the graph has not been searched.
const STEPS: f64 = 1000.0;

/// The terms of one solve.
pub struct Total<'a> {
    pub states: &'a Labels,
    pub aim: Aim<'a>,
    pub must_end: bool,
    /// Whether the user has a choice of policy to make.
    pub optimises: bool,
}

/// The end components in which the sum has no upper limit, or no limit at all.
#[derive(Default)]
struct Loops {
    /// Their states, each with an action that keeps gaining.
    gaining: Vec<(u32, u32)>,
    /// The states of those whose rewards cancel, each with its potential.
    cancelling: Vec<(u32, f64)>,
    /// How far from 0 the gain of those may be.
    blur: f64,
}

impl Total<'_> {
    pub fn solve(&self, bellman: Bellman, guess: Guess, task: &mut Task) -> Result<Answer> {
        let rows = bellman.rows;
        let reverse = Reverse::new(rows);
        if graph::always_ends(rows, &reverse) {
            let bellman = Bellman { always_ends: true, ..bellman };
            // Where no step costs, a start that heads for the end is no better than any other.
            if bellman.rewards.iter().all(|&reward| reward >= 0.0) {
                return self.shortest_path(bellman, bellman.best_rewarded(), guess, STEPS, task);
            }
            return self.without_free_loops(bellman, &reverse, guess, task);
        }
        let free: Vec<bool> = bellman.rewards.iter().map(|&reward| reward == 0.0).collect();
        let free = free.contains(&true).then(|| EndComponents::new(rows, &reverse, free, task));
        let Some(free) = free.transpose()?.filter(|free| free.len() > 0) else {
            return self.without_free_loops(bellman, &reverse, guess, task);
        };

        // Arrays cannot mark a state as terminal, so a model without any ends where it is absorbed.
        let has_end = rows.ends || (0..rows.states()).any(|state| rows.is_terminal(state));
        let absorbs = |component| match free.members(component) {
            &[state] => rows.pairs(state as usize).all(|pair| free.inside[pair]),
            _ => false,
        };
        let may_stay = |component| !self.must_end || !has_end && absorbs(component);
        let quotient =
            Quotient::new(bellman, &free, |component| may_stay(component).then_some(0.0));
        let merged = &quotient.merged;
        let policy = guess.policy.map(|policy| merged.to_own(&policy));
        let (guess, inner) = (Guess { policy, ..guess }, merged.bellman(bellman));
        let start = quotient.gather(self.aim.start);
        let terms = Total { aim: Aim { start: &start, ..self.aim }, ..*self };
        let mut answer =
            terms.without_free_loops(inner, &Reverse::new(&merged.rows), guess, task)?;
        quotient.spread(&mut answer.own_errors);

        let stays = |&c: &usize| may_stay(c) && !absorbs(c) && quotient.stays(&answer.policy, c);
        if let Some(component) = (0..free.len()).find(stays) {
            let state = self.states.get(free.members(component)[0] as usize);
            task.notes.push(match self.optimises {
                true => format!(
                    "the optimal policy never ends from state '{state}', where looping for free is \
                     best; --must-end considers only the policies that end"
                ),
                false => format!("the policy never ends from state '{state}', and earns 0 there"),
            });
        }
        let inside = |state| rows.find_action(state, |pair| free.inside[pair]);
        let lift = |values: &mut [f64], policy: &mut Vec<u32>| {
            quotient.spread(values);
            *policy = quotient.lift(&reverse, policy, inside);
        };
        lift(&mut answer.values, &mut answer.policy);
        task.history.iter_mut().for_each(|(values, policy)| lift(values, policy));
        Ok(answer)
    }

    /// [`Total::solve`], where every policy is known to end and the rewards have one sign.
    pub fn always_ending(&self, bellman: Bellman, guess: Guess, task: &mut Task) -> Result<Answer> {
        let bellman = Bellman { always_ends: true, ..bellman };
        self.shortest_path(bellman, bellman.best_rewarded(), guess, STEPS, task)
    }

    fn without_free_loops(
        &self,
        bellman: Bellman,
        reverse: &Reverse,
        guess: Guess,
        task: &mut Task,
    ) -> Result<Answer> {
        let rows = bellman.rows;
        let loops = task.aside(|task| Loops::find(bellman, reverse, task))?;
        if let Some(&(state, _)) = loops.gaining.first().filter(|_| self.must_end) {
            refuse!(
                "state '{}' lies on a loop that gains on every lap, so no policy that ends is best: \
                 one more lap is always better; use a discount, a horizon or the average criterion",
                self.states.get(state as usize)
            );
        }
        if self.must_end && !loops.cancelling.is_empty() {
            return self.levelled(bellman, &loops, task);
        }
        let winners = loops.gaining.iter().map(|&(state, _)| state);
        let terminal = (0..=rows.end()).filter(|&state| rows.is_terminal(state as usize));
        let possible = reverse.layers(terminal.chain(winners.clone()), |_| true);
        let safe = graph::almost_surely(rows, reverse, &possible, task)?;
        let winning = reverse.layers(winners.clone(), |pair| safe.pairs[pair]);

        let undefined = |state: usize, cause: &str| {
            refuse!(
                "the total reward of state '{}' is undefined: {cause}; use the average criterion \
                 (--criterion average) or a discount",
                self.states.get(state)
            )
        };
        if let Some(&(state, _)) =
            loops.cancelling.iter().find(|(s, _)| !winning.reaches(*s as usize))
        {
            return undefined(state as usize, "it lies on a loop whose gains and losses cancel");
        }
        let gamblers = reverse.layers(winners, |_| true).order.into_iter();
        if let Some(state) = gamblers.map(|state| state as usize).find(|&s| !safe.states[s]) {
            return undefined(state, "it may gain for ever or lose for ever");
        }

        let mut policy = Vec::from_iter((0..rows.states()).map(|s| rows.find_action(s, |_| true)));
        safe.steer(&mut policy);
        winning.steer(rows, |pair| safe.pairs[pair], &mut policy);
        loops.gaining.iter().for_each(|&(state, action)| policy[state as usize] = action);
        let steps = 2.0 * possible.starts.len() as f64 + 20.0;
        if winning.order.is_empty() && !safe.states.contains(&false) {
            return self.shortest_path(bellman, policy, guess, steps, task);
        }

        let is_finite = |state: usize| safe.states[state] && !winning.reaches(state);
        let finite = Derived::keeping(bellman, |state, pair| is_finite(state) && safe.pairs[pair]);
        let guess = Guess { policy: guess.policy.map(|policy| finite.to_own(&policy)), ..guess };
        let mut answer = self.shortest_path(
            finite.bellman(bellman),
            finite.to_own(&policy),
            guess,
            steps,
            task,
        )?;
        let restore = |values: &mut [f64], chosen: &mut [u32]| {
            for (state, found) in finite.to_source(chosen).into_iter().enumerate() {
                (values[state], chosen[state]) = match (is_finite(state), winning.reaches(state)) {
                    (true, _) => (values[state], found),
                    (_, true) => (f64::INFINITY, policy[state]),
                    (_, false) => (f64::NEG_INFINITY, policy[state]),
                };
            }
        };
        restore(&mut answer.values, &mut answer.policy);
        task.history.iter_mut().for_each(|(values, policy)| restore(values, policy));
        Ok(answer)
    }

    /// Solves a model that `proper` ends, and in which never ending is worth −∞.
    fn shortest_path(
        &self,
        bellman: Bellman,
        proper: Vec<u32>,
        mut guess: Guess,
        steps: f64,
        task: &mut Task,
    ) -> Result<Answer> {
        let is_free = bellman.slack == 0.0 && bellman.rewards.iter().all(|&reward| reward == 0.0);
        if is_free && !task.recording {
            return Ok(Answer {
                values: vec![0.0; proper.len() + 1],
                policy: proper,
                ..Answer::default()
            });
        }
        for (state, value) in guess.values.iter_mut().flatten().enumerate() {
            *value = if bellman.rows.is_terminal(state) { 0.0 } else { *value };
        }
        match &mut guess.policy {
            Some(policy) => Evaluator::new(bellman, &proper).make_proper(policy)?,
            None => {
                let mut iterate = Iterate::new(proper.clone());
                if let Some(values) = &guess.values {
                    iterate.values.clone_from(values);
                    task.aside(|task| bellman.backup(&mut iterate, task))?;
                    Evaluator::new(bellman, &proper).make_proper(&mut iterate.policy)?;
                }
                guess.policy = Some(iterate.policy);
            }
        }
        let may_retry = guess.is_warm && task.method == Method::Auto && !task.recording;
        let mut answer = certify::solve(bellman, guess, self.aim, &mut { steps }, task)?;
        // Values that are too high can lead the search to a policy that all but never ends.
        if answer.falls_short && may_retry && !task.is_exhausted() {
            let guess = Guess { policy: Some(proper.clone()), ..Guess::default() };
            answer = certify::solve(bellman, guess, self.aim, &mut { steps }, task)?;
        }
        if answer.falls_short && !task.is_exhausted() {
            let known = interval::solve(bellman, proper, task)?;
            if (0..known.values.len()).all(|state| known.error_of(state) <= answer.error_of(state))
            {
                return Ok(known);
            }
        }
        Ok(answer)
    }

    /// Among the policies that end, a loop whose rewards cancel is as harmless as a free one.
    /// Measuring rewards against its potential makes it one, and shifts each value by a constant.
    fn levelled(&self, bellman: Bellman, loops: &Loops, task: &mut Task) -> Result<Answer> {
        let rows = bellman.rows;
        let mut potential = vec![0.0; rows.states() + 1];
        loops.cancelling.iter().for_each(|&(state, height)| potential[state as usize] = height);
        let heights = potential.clone().into();
        let plain = Bellman { mixture: None, ..bellman };
        let (mut rewards, _) = Baseline::new(plain, &heights).advantages(0.0, task);
        // A pair that meets no potential keeps its reward, with no rounding.
        let meets = |state: usize, pair: usize| {
            potential[state] != 0.0 || rows.entries(pair).any(|(next, _)| potential[next] != 0.0)
        };
        for state in 0..rows.states() {
            let apart = rows.pairs(state).filter(|&pair| !meets(state, pair));
            apart.for_each(|pair| rewards[pair] = bellman.rewards[pair]);
        }
        let mut moved: f64 = 0.0;
        for pair in loops.cancelling.iter().flat_map(|&(state, _)| rows.pairs(state as usize)) {
            if rewards[pair].abs() <= 1e3 * loops.blur {
                moved = moved.max(std::mem::take(&mut rewards[pair]).abs());
            }
        }
        task.recording = false;
        let inner = Self { aim: self.aim.part(0.5), ..*self };
        let mut answer = inner.solve(Bellman::new(rows, &rewards, 1.0), Guess::default(), task)?;
        answer.values.iter_mut().zip(&potential).for_each(|(value, height)| *value += height);

        let chain = Derived::following(bellman, &answer.policy);
        let ones = vec![1.0; chain.rewards.len()];
        let counter = Self { aim: Aim::within(1.0), must_end: false, ..*self };
        let counting = Bellman::new(&chain.rows, &ones, 1.0);
        let steps = task.aside(|task| counter.solve(counting, Guess::default(), task))?.values;
        let most_steps =
            steps.iter().filter(|it| it.is_finite()).fold(1.0, |most, it| it.max(most));
        let rounded = rows.chosen_pairs(&answer.policy).filter(|&(state, pair)| meets(state, pair));
        let size =
            rounded.fold(largest(&potential), |most, (_, pair)| rewards[pair].abs().max(most));
        answer.error += (moved + loops.blur + bellman.noise(2.0 * size)) * 2.0 * most_steps;
        // Adding the potential rounds a value a second time.
        answer.own_errors.resize(answer.values.len(), 0.0);
        for (error, value) in answer.own_errors.iter_mut().zip(&answer.values) {
            *error += if value.is_finite() { ROUNDING * value.abs() } else { 0.0 };
        }
        Ok(answer)
    }
}

impl Loops {
    /// Classifies the end components of a model that has no free loops.
    fn find(bellman: Bellman, reverse: &Reverse, task: &mut Task) -> Result<Self> {
        let (rows, mut loops) = (bellman.rows, Self::default());
        let pays = |pair: &usize| bellman.rewards[*pair] > 0.0;
        let may_recur =
            |pair: usize| rows.row(pair).0.iter().all(|&to| !rows.is_terminal(to as usize));
        if bellman.always_ends || !(0..rows.pair_count()).filter(pays).any(may_recur) {
            return Ok(loops);
        }
        let ends = EndComponents::new(rows, reverse, vec![true; rows.pair_count()], task)?;
        let paying = |&component: &usize| ends.pairs(rows, component).any(|pair| pays(&pair));
        let paying: Vec<usize> = (0..ends.len()).filter(paying).collect();
        if paying.is_empty() {
            return Ok(loops);
        }

        // A loop without costs gains, however rarely it pays: that takes no arithmetic.
        let costless = bellman.rewards.iter().map(|&reward| reward >= 0.0).collect();
        let costless = EndComponents::new(rows, reverse, costless, task)?;
        let payments = (0..costless.len()).filter_map(|c| costless.pairs(rows, c).find(pays));
        let mut policy = vec![NONE; rows.states()];
        for (state, pair) in payments.map(|pair| (reverse.owner[pair] as usize, pair)) {
            policy[state] = pair as u32 - rows.first_pair[state];
        }
        for allowed in [&costless.inside, &ends.inside] {
            let settled = (0..rows.end()).filter(|&state| policy[state as usize] != NONE);
            let layers = reverse.layers(settled, |pair| allowed[pair]);
            layers.steer(rows, |pair| allowed[pair], &mut policy);
        }

        let places = ends.places();
        for members in paying.into_iter().map(|component| ends.members(component)) {
            if policy[members[0] as usize] != NONE {
                loops.gaining.extend(members.iter().map(|&state| (state, policy[state as usize])));
                continue;
            }
            let part = Derived::of_states(bellman, members, &places, |pair| ends.inside[pair]);
            let slack = members.iter().map(|&state| bellman.reward_error(state as usize));
            let gain = average::sign_of_gain(part, slack.fold(0.0, f64::max), task)?;
            if gain.low > 0.0 {
                loops.gaining.extend(members.iter().copied().zip(gain.policy));
            } else if gain.high >= 0.0 {
                loops.cancelling.extend(members.iter().copied().zip(gain.potential));
                loops.blur = loops.blur.max(gain.high - gain.low);
            }
        }
        Ok(loops)
    }
}
