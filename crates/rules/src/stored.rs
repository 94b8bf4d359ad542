//! The rules written out as a stored [`Mdp`].

use std::ops::Range;

use valiter_mdp::{Labels, Mdp, Options, PairRows, PerEntry, Result, check_size};
use valiter_memory::room;

use crate::Rules;
use crate::outcomes::{END, Enumerator, FAULT, Pair, Schedule, pairs};
use crate::program::Program;
use crate::run::{Run, ranges};

/// A model with at most this many outcomes is listed in a few milliseconds.
pub const SMALL: f64 = 3e5;
/// Beyond this many outcomes, those that differ only in their reward are stored as one.
const MOST_WITH_REWARDS: f64 = 2e7;
/// Up to this many states get their names even if only a message may show one.
const FEW_STATES: usize = 50_000;
/// A row this short is not worth searching for repeats.
const SHORT: usize = 8;

impl Rules {
    /// The model as a stored matrix, on which every other call works. Of the `options`, only the
    /// threads and the watch are read.
    pub fn to_mdp(&self, options: &Options) -> Result<Mdp> {
        let program = Program::new(self, self.definition().minimize);
        let is_random = program.depends[program.reward].draw;
        let keeps_rewards = is_random && Size::of(&program, true)?.transitions <= MOST_WITH_REWARDS;
        let mut mdp = expand(&program, keeps_rewards, true, &Run::new(options))?;
        if is_random && !keeps_rewards {
            mdp.notes
                .push("the model is large, so a simulated step pays its expected reward".into());
        }
        Ok(mdp)
    }

    /// Runs every step of a small model, and reports the first that is at fault. A larger model,
    /// or one that changes with the stage, is checked as it is solved.
    pub fn check(&self) -> Result<()> {
        let program = Program::new(self, self.definition().minimize);
        let schedule = Schedule::new(&program);
        if schedule.count(&program) > SMALL || self.uses_stage() {
            return Ok(());
        }
        let (states, actions) = self.sizes()?;
        Enumerator::new(&program, &schedule).visit(pairs(0..states, actions), |_| {})
    }
}

/// What storing a model would take.
pub struct Size {
    states: f64,
    pub transitions: f64,
    /// Roughly the processor cycles to list them.
    pub cost: f64,
}

impl Size {
    pub fn of(program: &Program, keeps_rewards: bool) -> Result<Self> {
        if program.rules.uses_stage() {
            refuse!(
                "the rules change with the stage, so they have no one matrix; solve or evaluate \
                 them under a horizon"
            );
        }
        Self::sampled(program, keeps_rewards)
    }

    /// An estimate for the present stage, from a sample of the pairs.
    pub fn sampled(program: &Program, keeps_rewards: bool) -> Result<Self> {
        let ((states, actions), schedule) = (program.rules.sizes()?, Schedule::new(program));
        let (transitions, cost) = (schedule.count(program), schedule.cost(program));
        if transitions <= SMALL {
            return Ok(Self { states: states as f64, transitions, cost });
        }
        let samples = (SMALL / schedule.width).clamp(32.0, 512.0);
        // Multiples of irrational numbers fall evenly on the values of every variable.
        let spread =
            |at: usize, step: f64, len: usize| ((at as f64 * step).fract() * len as f64) as usize;
        let sample = (0..samples as usize).map(|at| {
            (spread(at, 0.754877666246693, states), spread(at, 0.569840290998053, actions))
        });
        let (mut rows, mut listed) = (Rows::new(program, keeps_rewards), 0);
        let mut enumerator = Enumerator::new(program, &schedule);
        for pair in sample {
            // A fault is left for the work itself, which names the first.
            let _ = enumerator.visit([pair].into_iter(), |pair| {
                listed += pair.places.len();
                rows.push(pair);
            });
        }
        let scale = states as f64 * actions as f64 / samples;
        Ok(Self {
            states: states as f64,
            transitions: rows.next.len() as f64 * scale,
            cost: cost / transitions * (listed as f64 + samples) * scale,
        })
    }

    pub fn check(&self) -> Result<()> {
        check_size(self.states, self.transitions.round())
    }
}

/// If it `keeps_rewards`, each outcome has its own; otherwise each pair has its mean.
pub fn expand(
    program: &Program,
    keeps_rewards: bool,
    names_states: bool,
    run: &Run,
) -> Result<Mdp> {
    let (rules, size) = (&program.rules, Size::of(program, keeps_rewards)?);
    size.check()?;
    let ((states, actions), schedule) = (rules.sizes()?, Schedule::new(program));
    let part = |states: Range<usize>| {
        let share = states.len() as f64 / size.states;
        let mut rows = Rows::new(program, keeps_rewards)
            .with_room(states.len() * actions, share * size.transitions);
        Enumerator::new(program, &schedule)
            .visit(pairs(states, actions), |pair| rows.push(pair))?;
        Ok(rows)
    };
    let mut expected = 1.1 * size.transitions + SMALL;
    let mut all = Rows::new(program, keeps_rewards).with_room(states * actions, size.transitions);
    run.stream(ranges(states, schedule.pairs_in_part() / actions), part, |rows: Result<Rows>| {
        all.append(rows?);
        run.estimate(f64::INFINITY, all.states.last().map_or(0.0, |&at| at as f64 / states as f64));
        // The sample may have missed where the outcomes are.
        if all.next.len() as f64 > expected {
            expected *= 2.0;
            check_size(states as f64, expected.round())?;
        }
        Ok(())
    })?;
    if all.states.is_empty() {
        refuse!("no action is allowed in any state");
    }

    let input = PairRows {
        state_count: states,
        states: &all.states,
        actions: &all.actions,
        rewards: &all.rewards,
        sparse: Some((&all.starts, &all.next)),
        probabilities: &all.chances,
    };
    let each = PerEntry {
        rewards: keeps_rewards.then_some(&all.outcome_rewards),
        terminated: all.can_end.then_some(&all.endings),
    };
    let mut mdp = Mdp::from_entries(input, each, program.minimize)?;
    let is_named = names_states || states <= FEW_STATES;
    let labels = if is_named { rules.states().labels() } else { Labels::numbered(states) };
    mdp.set_labels(labels, rules.actions().labels())?;
    (mdp.minimize, mdp.gamma) = (program.minimize, rules.definition().gamma);
    let stuck: Vec<usize> = (0..states).filter(|&state| mdp.pairs(state).is_empty()).collect();
    mdp.set_terminal_values(stuck.into_iter().map(|state| (state, all.sign * f64::NEG_INFINITY)))?;
    if !rules.definition().start.is_empty() {
        let mut start = vec![0.0; states];
        rules.start().into_iter().for_each(|(state, chance)| start[state] += chance);
        mdp.set_start(start)?;
    }
    Ok(mdp)
}

/// Pairs, and their outcomes as compressed rows.
#[derive(Default)]
struct Rows {
    keeps_rewards: bool,
    can_end: bool,
    /// −1 where the rewards are costs.
    sign: f64,
    states: Vec<i64>,
    actions: Vec<i64>,
    rewards: Vec<f64>,
    outcome_rewards: Vec<f64>,
    starts: Vec<u32>,
    next: Vec<u32>,
    chances: Vec<f64>,
    endings: Vec<bool>,
    /// The place, the reward and the chance of each outcome of one pair.
    row: Vec<(usize, f64, f64)>,
}

impl Rows {
    fn new(program: &Program, keeps_rewards: bool) -> Self {
        let sign = if program.minimize { -1.0 } else { 1.0 };
        let can_end = program.terminated.is_some();
        Self { keeps_rewards, can_end, sign, starts: vec![0], ..Self::default() }
    }

    /// With room for about so many transitions, of at most so many pairs.
    fn with_room(self, pairs: usize, transitions: f64) -> Self {
        let transitions = (1.1 * transitions) as usize;
        let pairs = pairs.min(transitions);
        let mut starts = room(pairs + 1);
        starts.push(0);
        let rewards = room(pairs);
        let (next, chances) = (room(transitions), room(transitions));
        Self { states: room(pairs), actions: room(pairs), rewards, starts, next, chances, ..self }
    }

    fn push(&mut self, Pair { state, action, chances, rewards, places }: Pair) {
        self.states.push(state as i64);
        self.actions.push(action as i64);
        self.rewards.push(self.sign * mean(chances, rewards) + 0.0);
        if places.len() <= SHORT && !self.can_end && !self.keeps_rewards {
            self.next.extend(places.iter().map(|&place| place as u32));
            self.chances.extend_from_slice(chances);
            return self.starts.push(self.next.len() as u32);
        }
        self.row.clear();
        for ((&place, &reward), &chance) in places.iter().zip(rewards).zip(chances) {
            // The state after the end need not be a valid one.
            let place = if place < END + FAULT { place } else { END + state };
            let reward = if self.keeps_rewards { self.sign * reward + 0.0 } else { 0.0 };
            match self.row.last_mut() {
                Some(last) if (last.0, last.1) == (place, reward) => last.2 += chance,
                _ => self.row.push((place, reward, chance)),
            }
        }
        if self.row.len() > 4 * SHORT {
            self.row.sort_by_key(|outcome| (outcome.0, outcome.1.to_bits()));
            self.row.dedup_by(|one, kept| {
                let is_same = (one.0, one.1) == (kept.0, kept.1);
                kept.2 += if is_same { one.2 } else { 0.0 };
                is_same
            });
        }
        self.next.extend(self.row.iter().map(|outcome| outcome.0 as u32));
        self.chances.extend(self.row.iter().map(|outcome| outcome.2));
        if self.keeps_rewards {
            self.outcome_rewards.extend(self.row.iter().map(|outcome| outcome.1));
        }
        if self.can_end {
            self.endings.extend(self.row.iter().map(|outcome| outcome.0 >= END));
        }
        self.starts.push(self.next.len() as u32);
    }

    fn append(&mut self, other: Self) {
        let before = self.next.len() as u32;
        self.starts.extend(other.starts[1..].iter().map(|start| before.wrapping_add(*start)));
        self.states.extend(other.states);
        self.actions.extend(other.actions);
        self.rewards.extend(other.rewards);
        self.outcome_rewards.extend(other.outcome_rewards);
        self.next.extend(other.next);
        self.chances.extend(other.chances);
        self.endings.extend(other.endings);
    }
}

/// A certain reward stays as it is, and a fair bet comes to exactly 0, as in any stored model.
fn mean(chances: &[f64], rewards: &[f64]) -> f64 {
    if rewards.iter().all(|&reward| reward == rewards[0]) {
        return rewards[0];
    }
    let terms = chances.iter().zip(rewards).map(|(chance, reward)| chance * reward);
    let (sum, size) =
        terms.fold((0.0, 0.0), |(sum, size), term: f64| (sum + term, size + term.abs()));
    if f64::abs(sum) <= 2.0 * f64::EPSILON * size { 0.0 } else { sum }
}
