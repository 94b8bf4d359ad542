//! Any model as an environment. Outcomes are drawn in constant time by Walker's alias method, with
//! the tables built as in Vose (1991).

use std::sync::Arc;

use rand::Rng;
use valiter_env::{Action, Archive, Environment, Legal, Random, Space, Spec, Status, Step};

use crate::error::{Result, refuse};
use crate::{Mdp, memory};

/// Marks a next state at which the episode ends.
const ENDS: u32 = 1 << 31;

/// A model to learn from. Observations are state numbers, and costs become negative rewards.
///
/// An episode ends on a terminating transition, in a state without actions, and in a state that can
/// neither be left nor pay anything. Copies share their tables.
#[derive(Clone, Debug)]
pub struct Simulator {
    spec: Spec,
    legal: Arc<Legal>,
    outcomes: Arc<Lotteries>,
    start: Arc<[Column]>,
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
}

/// One of a lottery's equally likely columns, split between two outcomes.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct Column {
    /// The first outcome's share of the column, out of 2^64.
    threshold: u64,
    next: [u32; 2],
    reward: [f64; 2],
}

impl Simulator {
    /// The simulator of `mdp`, which messages call `name`.
    pub fn new(mdp: &Mdp, name: &str) -> Result<Self> {
        let (states, actions) = (mdp.states().len(), mdp.actions().len());
        if states.max(actions) > Space::MOST_CHOICES {
            refuse!(
                "{name} has {states} states and {actions} actions; learners take at most {} of each",
                Space::MOST_CHOICES
            );
        }
        let first = (0..states).map(|state| mdp.pairs(state).start).chain([mdp.pair_count()]);
        let listed = (0..mdp.pair_count()).map(|pair| mdp.action(pair) as u32).collect();
        let legal = Legal::new(first.map(|pair| pair as u32).collect(), listed, actions);
        let legal = Arc::new(legal.expect("a model keeps its pairs in order"));
        let spec = Spec {
            masked: (0..states).any(|state| (1..actions).contains(&mdp.pairs(state).len())),
            max_episode_steps: mdp.max_episode_steps,
            legal: Some(legal.clone()),
            costs: mdp.minimize,
            labels: Self::label_checksum(mdp),
            ..Spec::new(name, Space::discrete(states), Space::discrete(actions))
        };

        let mut start = Vec::new();
        let starts = mdp.start().into_iter().enumerate();
        let starts = starts.filter(|&(state, chance)| chance > 0.0 && !legal.of(state).is_empty());
        Dealer::default().deal(starts.map(|(state, p)| (p, state as u32, 0.0)), 0, &mut start);
        if start.is_empty() {
            refuse!("every start state of {name} is terminal, so there is nothing to learn");
        }
        let (outcomes, state) = (Arc::new(Lotteries::new(mdp)), start[0].next[0] as usize);
        Ok(Self { spec, legal, outcomes, start: start.into(), state, observation: [state as f32] })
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

    /// Whether any transition of `mdp` ends an episode.
    pub fn can_end(mdp: &Mdp) -> bool {
        let idle = idle_states(mdp);
        let mut outcomes = (0..mdp.pair_count()).flat_map(|pair| mdp.outcomes(pair));
        outcomes.any(|outcome| outcome.terminated || idle[outcome.next as usize])
    }

    #[inline(always)]
    fn enter(&mut self, state: u32) {
        (self.state, self.observation) = (state as usize, [state as f32]);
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
        self.enter(draw(&self.start, random).0);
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

/// For each state, whether it can neither be left nor pay anything.
fn idle_states(mdp: &Mdp) -> Vec<bool> {
    let idle = |state: usize| {
        let mut outcomes = mdp.pairs(state).flat_map(|pair| mdp.outcomes(pair));
        outcomes.all(|outcome| outcome.next as usize == state && outcome.reward == 0.0)
    };
    (0..mdp.states().len()).map(idle).collect()
}

impl Lotteries {
    fn new(mdp: &Mdp) -> Self {
        let idle = idle_states(mdp);
        let (pairs, count) = (mdp.pair_count(), mdp.outcome_count());
        let longest = (0..pairs).map(|pair| mdp.outcomes(pair).len()).max().unwrap_or(0);
        let stride = if longest * pairs <= count + count / 2 { longest } else { 0 };

        let (mut columns, mut first) = (memory::room(count.max(stride * pairs)), vec![0]);
        let mut dealer = Dealer::default();
        for pair in 0..pairs {
            let outcomes = mdp.outcomes(pair).map(|outcome| {
                let ends = outcome.terminated || idle[outcome.next as usize];
                let reward = if mdp.minimize { 0.0 - outcome.reward } else { outcome.reward };
                (outcome.probability, outcome.next | if ends { ENDS } else { 0 }, reward)
            });
            dealer.deal(outcomes, stride, &mut columns);
            if stride == 0 {
                first.push(columns.len() as u32);
            }
        }
        Self { columns, stride, first }
    }

    #[inline(always)]
    fn draw(&self, pair: usize, random: &mut Random) -> (u32, f64) {
        match self.stride {
            0 => {
                let columns = self.first[pair] as usize..self.first[pair + 1] as usize;
                draw(&self.columns[columns], random)
            }
            1 => (self.columns[pair].next[0], self.columns[pair].reward[0]),
            stride => draw(&self.columns[pair * stride..][..stride], random),
        }
    }
}

/// One random number picks the column with its whole part and the side with its fraction.
#[inline(always)]
fn draw(columns: &[Column], random: &mut Random) -> (u32, f64) {
    let scaled = u128::from(random.next_u64()) * columns.len() as u128;
    let column = &columns[(scaled >> 64) as usize];
    let side = usize::from(scaled as u64 >= column.threshold);
    (column.next[side], column.reward[side])
}

/// Builds lotteries, reusing its memory.
#[derive(Default)]
struct Dealer {
    /// How many columns' worth of probability each outcome has left to place.
    shares: Vec<f64>,
    short: Vec<usize>,
    long: Vec<usize>,
}

impl Dealer {
    /// Appends at least `width` columns for the `outcomes`: weight, next state and reward.
    fn deal(
        &mut self,
        outcomes: impl Iterator<Item = (f64, u32, f64)>,
        width: usize,
        columns: &mut Vec<Column>,
    ) {
        let Self { shares, short, long } = self;
        let first = columns.len();
        shares.clear();
        for (weight, next, reward) in outcomes {
            shares.push(weight);
            columns.push(Column { threshold: u64::MAX, next: [next; 2], reward: [reward; 2] });
        }
        while shares.len() < width {
            shares.push(0.0);
            columns.push(columns[first]);
        }
        let columns = &mut columns[first..];
        let scale = shares.len() as f64 / shares.iter().sum::<f64>();
        short.clear();
        long.clear();
        for (index, share) in shares.iter_mut().enumerate() {
            *share *= scale;
            if *share < 1.0 { short.push(index) } else { long.push(index) }
        }
        // What rounding leaves unpaired is a whole column already.
        while let (Some(&donor), Some(index)) = (long.last(), short.pop()) {
            columns[index].threshold = (shares[index] * 2f64.powi(64)) as u64;
            columns[index].next[1] = columns[donor].next[0];
            columns[index].reward[1] = columns[donor].reward[0];
            shares[donor] -= 1.0 - shares[index];
            if shares[donor] < 1.0 {
                short.extend(long.pop());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use valiter_env::Stream;

    use super::*;
    use crate::{Builder, Labels, Outcome};

    fn model(states: usize, rows: &[(usize, usize, u32, f64, f64)]) -> Mdp {
        let mut builder = Builder::new(Labels::numbered(states), Labels::numbered(3));
        for &(state, action, next, probability, reward) in rows {
            builder.add(state, action, Outcome { next, probability, reward, terminated: false });
        }
        builder.build().unwrap()
    }

    #[test]
    fn the_columns_of_a_lottery_add_up_to_its_probabilities() {
        let (mut random, mut dealer) = (Stream::Sampling.of(0), Dealer::default());
        for _ in 0..500 {
            let (count, width) = (random.random_range(1..40), random.random_range(0..50));
            let weights: Vec<f64> = (0..count).map(|_| random.random::<f64>().powi(8)).collect();
            let mut columns = Vec::new();
            let outcomes = weights.iter().zip(0..).map(|(&weight, next)| (weight, next, 0.0));
            dealer.deal(outcomes, width, &mut columns);
            let mut found = vec![0.0; count];
            for column in &columns {
                let share = column.threshold as f64 / 2f64.powi(64);
                found[column.next[0] as usize] += share / columns.len() as f64;
                found[column.next[1] as usize] += (1.0 - share) / columns.len() as f64;
            }
            let total: f64 = weights.iter().sum();
            for (found, weight) in found.iter().zip(&weights) {
                assert!((found - weight / total).abs() < 1e-13, "{found} for {weight} of {total}");
            }
        }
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
    fn episodes_end_where_nothing_more_can_happen_and_never_start_in_a_terminal_state() {
        let mut mdp = model(3, &[(0, 0, 1, 1.0, 1.0), (0, 1, 2, 1.0, 1.0), (1, 0, 1, 1.0, 0.0)]);
        mdp.set_start(vec![0.1, 0.0, 0.9]).unwrap();
        let mut simulator = Simulator::new(&mdp, "fork").unwrap();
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
