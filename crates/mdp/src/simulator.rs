//! Any model as an environment.

mod alias;

use std::ops::Range;
use std::sync::Arc;

use valiter_env::{Action, Archive, Environment, Legal, Random, Space, Spec, Status, Step};

use alias::{Column, Dealer, draw};

use crate::error::{Result, refuse};
use crate::{Chain, Class, Mdp, Options, Outcome, Policy, memory};

/// Marks a next state at which the episode ends.
const ENDS: u32 = 1 << 31;

/// A model to learn from. Observations are state numbers, and costs become negative rewards.
///
/// An episode ends on a terminating transition, in a state without actions, and in a state that can
/// neither be left nor pay anything. The step into a terminal state also pays that state's worth.
/// Copies share their tables.
#[derive(Clone, Debug)]
pub struct Simulator {
    spec: Spec,
    legal: Arc<Legal>,
    outcomes: Arc<Lotteries>,
    start: Arc<Vec<Column>>,
    /// Whether the tables lie mostly outside the caches.
    is_large: bool,
    state: usize,
    observation: [f32; 1],
}

/// One lottery for each state-action pair.
#[derive(Debug)]
struct Lotteries {
    columns: Vec<Column>,
    /// The columns of each pair if all have as many, which saves a look-up in `first`; else 0.
    stride: usize,
    first: Vec<u32>,
    /// One for each pair or, if chance has a say in any, for each side of each column.
    rewards: Vec<f64>,
    random_rewards: bool,
}

impl Simulator {
    /// What a learner may know of `mdp`, which messages call `name`.
    pub fn spec_of(mdp: &Mdp, name: &str) -> Result<Spec> {
        mdp.check_is_homogeneous("learning").and_then(|()| mdp.check_has_reward())?;
        let (states, actions) = (mdp.states().len(), mdp.actions().len());
        if states.max(actions) > Space::MOST_CHOICES {
            refuse!(
                "{name} has {states} states and {actions} actions; learners take at most {} of each",
                Space::MOST_CHOICES
            );
        }
        let first = memory::collect(mdp.rows.first_pair.iter().copied());
        let listed = memory::collect((0..mdp.pair_count()).map(|pair| mdp.action(pair) as u32));
        let legal = Legal::new(first, listed, actions);
        let legal = Arc::new(legal.expect("a model keeps its pairs in order"));
        Ok(Spec {
            masked: (0..states).any(|state| (1..actions).contains(&mdp.pairs(state).len())),
            max_episode_steps: mdp.max_episode_steps,
            legal: Some(legal),
            costs: mdp.minimize,
            labels: Self::label_checksum(mdp),
            ..Spec::new(name, Space::discrete(states), Space::discrete(actions))
        })
    }

    /// The simulator of `mdp`, which messages call `name`. An episode's rewards add up to its
    /// undiscounted return.
    pub fn new(mdp: &Mdp, name: &str) -> Result<Self> {
        Self::discounting(mdp, name, 1.0)
    }

    /// The simulator for a learner that discounts by `gamma`. A terminal state's worth is paid one
    /// step early, and so times `gamma`: the learner's true values are then the model's.
    pub fn discounting(mdp: &Mdp, name: &str, gamma: f64) -> Result<Self> {
        check_finite(mdp, name)?;
        let spec = Self::spec_of(mdp, name)?;
        let legal = spec.legal.clone().expect("a model's actions are known");
        let usable =
            |&(state, chance): &(u32, f64)| chance > 0.0 && !legal.of(state as usize).is_empty();
        let (starts, weights): (Vec<_>, Vec<_>) = (0..).zip(mdp.start()).filter(usable).unzip();
        let mut dealer = Dealer::default();
        let start = dealer.deal(weights, 0).iter().map(|column| column.leading_to(|at| starts[at]));
        let start = memory::collect(start);
        if start.is_empty() {
            refuse!("every start state of {name} is terminal, so there is nothing to learn");
        }
        let (outcomes, state) = (Arc::new(Lotteries::new(mdp, gamma)), start[0].next[0] as usize);
        let is_large = size_of_val(&outcomes.columns[..]) > 8 << 20;
        Ok(Self {
            spec,
            legal,
            outcomes,
            start: start.into(),
            is_large,
            state,
            observation: [state as f32],
        })
    }

    /// What [`Spec::labels`] holds for `mdp`.
    pub fn label_checksum(mdp: &Mdp) -> Option<u32> {
        let labels = [mdp.states(), mdp.actions()];
        labels.iter().any(|labels| !labels.is_numbered()).then(|| {
            let mut sum = crc32fast::Hasher::new();
            for label in labels.iter().flat_map(|labels| labels.iter()) {
                sum.update(label.as_bytes());
                sum.update(b"\n");
            }
            sum.finalize()
        })
    }

    /// Whether acting by `policy` can leave a learner for good in some of the states, so that only a
    /// time limit would bring it back to the start.
    pub fn can_trap(mdp: &Mdp, policy: &Policy) -> Result<bool> {
        let classes = Chain::new(mdp, policy, &Options::default())?.classes()?;
        let (idle, start) = (idle_states(mdp), mdp.start());
        let starts = start.iter().filter(|&&chance| chance > 0.0).count();
        let holds_every_start = |class: &Class| {
            class.states.iter().filter(|&&state| start[state as usize] > 0.0).count() == starts
        };
        let ends = |class: &Class| idle[class.states[0] as usize];
        Ok(!(classes.iter().any(holds_every_start) || classes.iter().all(ends)))
    }

    /// Whether any transition of `mdp` ends an episode.
    pub fn can_end(mdp: &Mdp) -> bool {
        let idle = idle_states(mdp);
        let mut outcomes = (0..mdp.pair_count()).flat_map(|pair| mdp.outcomes(pair));
        outcomes.any(|outcome| outcome.terminated || idle[outcome.next as usize])
    }

    #[inline(always)]
    fn enter(&mut self, state: u32) {
        (self.state, self.observation) = (state as usize, [state as f32]);
        if self.is_large {
            self.outcomes.fetch(self.legal.pairs(self.state));
        }
    }

    #[cold]
    fn illegal(&self, action: usize) -> valiter_env::Error {
        let (state, name) = (self.state, &self.spec.name);
        valiter_env::Error::Invalid(format!(
            "action number {action} is not available in state number {state} of {name}"
        ))
    }
}

impl Environment for Simulator {
    #[inline]
    fn spec(&self) -> &Spec {
        &self.spec
    }

    #[inline(always)]
    fn reset(&mut self, random: &mut Random) -> valiter_env::Result<()> {
        self.enter(draw(&self.start, 0, self.start.len(), random).0);
        Ok(())
    }

    #[inline(always)]
    fn step(&mut self, action: Action<'_>, random: &mut Random) -> valiter_env::Result<Step> {
        let (pairs, action) = (self.legal.pairs(self.state), action.index());
        let offset = if self.spec.masked {
            self.legal.of(self.state).binary_search(&(action as u32)).unwrap_or(usize::MAX)
        } else {
            action
        };
        if offset >= pairs.len() {
            return Err(self.illegal(action));
        }
        let (next, reward) = self.outcomes.draw(pairs.start + offset, random);
        self.enter(next & !ENDS);
        Ok(Step { reward, status: Status::from_flags(next & ENDS != 0, false) })
    }

    #[inline(always)]
    fn observation(&self) -> &[f32] {
        &self.observation
    }

    #[inline(always)]
    fn state(&self) -> usize {
        self.state
    }

    #[inline(always)]
    fn legal(&self) -> Option<&[u32]> {
        self.spec.masked.then(|| self.legal.of(self.state))
    }

    #[inline(always)]
    fn is_always_finite(&self) -> bool {
        true
    }

    fn persist(&mut self, archive: &mut Archive<'_>) -> bool {
        let mut state = self.state as u32;
        archive.value(&mut state);
        if (state as usize) < self.legal.states() {
            self.enter(state);
        } else {
            archive.refuse("its state lies outside the model");
        }
        true
    }
}

/// Refuses a model in which a step can lose an infinite amount, which no mean of samples survives.
fn check_finite(mdp: &Mdp, name: &str) -> Result<()> {
    if mdp.terminal_values().iter().all(|&(_, worth)| worth.is_finite()) {
        return Ok(());
    }
    let outcomes = (0..mdp.pair_count()).flat_map(|pair| mdp.outcomes(pair));
    let mut entered = outcomes.filter(|it| !it.terminated).map(|it| it.next as usize);
    if let Some(state) = entered.find(|&state| mdp.terminal_value(state).is_infinite()) {
        let (worth, state) = (mdp.terminal_value(state), mdp.states().get(state));
        refuse!(
            "{name} can enter state '{state}', which has no action and is worth {worth}; a learner \
             needs a finite penalty there: give one with --terminal {state}=WORTH"
        );
    }
    Ok(())
}

/// For each state, whether it can neither be left nor pay anything.
fn idle_states(mdp: &Mdp) -> Vec<bool> {
    let idle = |state: usize| {
        let mut outcomes = mdp.pairs(state).flat_map(|pair| mdp.outcomes(pair));
        outcomes.all(|outcome| outcome.next as usize == state && outcome.reward == 0.0)
    };
    (0..mdp.states().len()).map(idle).collect()
}

impl Lotteries {
    fn new(mdp: &Mdp, gamma: f64) -> Self {
        let idle = idle_states(mdp);
        let (pairs, count) = (mdp.pair_count(), mdp.outcome_count());
        let longest = (0..pairs).map(|pair| mdp.outcomes(pair).len()).max().unwrap_or(0);
        let stride = if longest * pairs <= count + count / 2 { longest } else { 0 };

        let paid = |Outcome { next, reward, terminated, .. }: Outcome| match terminated {
            true => reward,
            false => reward + gamma * mdp.terminal_value(next as usize),
        };
        let varies = |pair: usize| {
            let mut rewards = mdp.outcomes(pair).map(paid);
            rewards.next().is_some_and(|first| rewards.any(|reward| reward != first))
        };
        let (random_rewards, room) = ((0..pairs).any(varies), count.max(stride * pairs));
        let signed = |reward: f64| if mdp.minimize { 0.0 - reward } else { reward };

        let (mut columns, mut first) = (memory::room(room), vec![0]);
        let mut rewards = memory::room(if random_rewards { 2 * room } else { pairs });
        let (mut dealer, mut outcomes) = (Dealer::default(), Vec::new());
        for pair in 0..pairs {
            outcomes.clear();
            outcomes.extend(mdp.outcomes(pair));
            let dealt = dealer.deal(outcomes.iter().map(|outcome| outcome.probability), stride);
            let next = |at: usize| {
                let Outcome { next, terminated, .. } = outcomes[at];
                if terminated || idle[next as usize] { next | ENDS } else { next }
            };
            columns.extend(dealt.iter().map(|column| column.leading_to(next)));
            if random_rewards {
                let sides = dealt.iter().flat_map(|column| column.next);
                rewards.extend(sides.map(|at| signed(paid(outcomes[at as usize]))));
            } else {
                rewards.push(signed(paid(outcomes[0])));
            }
            if stride == 0 {
                first.push(columns.len() as u32);
            }
        }
        Self { columns, stride, first, rewards, random_rewards }
    }

    /// Asks for the first columns of `pairs`, so that they arrive while the learner waits for its
    /// own row.
    #[inline(always)]
    fn fetch(&self, pairs: Range<usize>) {
        let place = |pair: usize| match self.stride {
            0 => self.first[pair] as usize,
            stride => pair * stride,
        };
        let columns = &self.columns[place(pairs.start)..place(pairs.end)];
        let bytes: *const u8 = columns.as_ptr().cast();
        for line in 0..4 {
            memory::prefetch(bytes.wrapping_add(size_of_val(columns).min(64 * line)));
        }
    }

    #[inline(always)]
    fn draw(&self, pair: usize, random: &mut Random) -> (u32, f64) {
        let (first, count) = match self.stride {
            1 => return (self.columns[pair].next[0], self.rewards[pair]),
            0 => (self.first[pair] as usize, (self.first[pair + 1] - self.first[pair]) as usize),
            stride => (pair * stride, stride),
        };
        let (next, side) = draw(&self.columns, first, count, random);
        (next, self.rewards[if self.random_rewards { side } else { pair }])
    }
}

#[cfg(test)]
mod tests {
    use valiter_env::Stream;

    use super::*;
    use crate::{Builder, Labels};

    fn model(states: usize, rows: &[(usize, usize, u32, f64, f64)]) -> Mdp {
        let mut builder = Builder::new(Labels::numbered(states), Labels::numbered(3));
        for &(state, action, next, probability, reward) in rows {
            builder.add(state, action, Outcome { next, probability, reward, terminated: false });
        }
        builder.build().unwrap()
    }

    #[test]
    fn rewards_are_drawn_and_costs_change_sign() {
        let mut mdp = model(1, &[(0, 2, 0, 0.25, 4.0), (0, 2, 0, 0.75, 8.0), (0, 0, 0, 1.0, 1.0)]);
        mdp.minimize = true;
        let mut simulator = Simulator::new(&mdp, "bet").unwrap();
        let mut random = Stream::Environment(0).of(0);
        let mut reward = || simulator.step(Action::Index(2), &mut random).unwrap().reward;
        let rewards: Vec<f64> = (0..40_000).map(|_| reward()).collect();
        assert!(rewards.iter().all(|reward| [-4.0, -8.0].contains(reward)));
        assert!((rewards.iter().sum::<f64>() / 40_000.0 + 7.0).abs() < 0.05);
        assert!(!Simulator::can_end(&mdp));
        assert_eq!(simulator.legal(), Some(&[0, 2][..]));
        let refusal = simulator.step(Action::Index(1), &mut random).unwrap_err().to_string();
        assert_eq!(refusal, "action number 1 is not available in state number 0 of bet");
    }

    #[test]
    fn the_step_into_a_terminal_state_pays_its_discounted_worth() {
        let mut mdp = model(3, &[(0, 0, 1, 0.5, 1.0), (0, 0, 2, 0.5, 1.0)]);
        mdp.set_terminal_values([(2, 120.0)]).unwrap();
        let mut simulator = Simulator::discounting(&mdp, "race", 0.5).unwrap();
        let mut random = Stream::Environment(0).of(0);
        for _ in 0..20 {
            simulator.reset(&mut random).unwrap();
            let step = simulator.step(Action::Index(0), &mut random).unwrap();
            assert_eq!(step.reward, [0.0, 1.0, 61.0][simulator.state()]);
        }
        mdp.set_terminal_values([(2, f64::NEG_INFINITY)]).unwrap();
        assert!(Simulator::new(&mdp, "race").unwrap_err().to_string().contains("--terminal 2="));
    }

    #[test]
    fn episodes_end_where_nothing_more_can_happen_and_never_start_in_a_terminal_state() {
        let mut mdp = model(3, &[(0, 0, 1, 1.0, 1.0), (0, 1, 2, 1.0, 1.0), (1, 0, 1, 1.0, 0.0)]);
        mdp.set_start(vec![0.1, 0.0, 0.9]).unwrap();
        let mut simulator = Simulator { is_large: true, ..Simulator::new(&mdp, "fork").unwrap() };
        let mut random = Stream::Environment(0).of(0);
        for action in [0, 1, 0, 1] {
            simulator.reset(&mut random).unwrap();
            assert_eq!(simulator.state(), 0);
            let step = simulator.step(Action::Index(action), &mut random).unwrap();
            assert_eq!((step.status, simulator.state()), (Status::Terminated, action + 1));
        }
        mdp.set_start(vec![0.0, 0.0, 1.0]).unwrap();
        assert!(Simulator::new(&mdp, "fork").unwrap_err().to_string().contains("terminal"));
    }
}
