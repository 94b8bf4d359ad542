//! The rules written out as a stored [`Mdp`].

use std::ops::Range;

use valiter_mdp::{
    Builder, Draft, Extra, Labels, Mdp, Options, Outcome, Result, Task, Transition, check_size,
    mean, ranges,
};
use valiter_memory::room;

use crate::outcomes::{END, Enumerator, FAULT, Pair, Schedule, pairs};
use crate::parts;
use crate::program::Program;
use crate::{Id, Rules};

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
    /// threads, the watch and, if the rules change with the stage, the horizon are read.
    pub fn to_mdp(&self, options: &Options) -> Result<Mdp> {
        let (mut program, task) =
            (Program::new(self, self.definition().minimize), Task::new(options));
        program.measures = self.definition().measures.iter().map(|measure| measure.1).collect();
        if let Some(stages) = options.horizon.filter(|_| self.uses_stage()) {
            return expand_stages(program, stages, &task);
        }
        let is_random = program.depends[program.reward].draw || !program.measures.is_empty();
        let keeps_rewards = is_random && Size::of(&program, true)?.transitions <= MOST_WITH_REWARDS;
        let mut mdp = expand(&program, keeps_rewards, true, &task)?;
        if is_random && !keeps_rewards {
            mdp.notes
                .push("the model is large, so a simulated step pays its expected reward".into());
        }
        Ok(mdp)
    }

    /// Runs every step of a small model, and reports the first that is at fault. A larger model,
    /// or one that changes with the stage, is checked as it is solved or simulated.
    pub fn check(&self) -> Result<()> {
        let program = Program::new(self, self.definition().minimize);
        let Ok((states, actions)) = self.sizes() else { return Ok(()) };
        let schedule = Schedule::new(&program);
        if schedule.count(&program) > SMALL || self.uses_stage() {
            return Ok(());
        }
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
            refuse!("the rules change with the stage, so they have no one matrix; give a horizon");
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
        let (mut rows, mut listed) = (Expanded::new(program, keeps_rewards, 0, 0.0), 0);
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
            transitions: rows.draft.successors.len() as f64 * scale,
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
    task: &Task,
) -> Result<Mdp> {
    let (rules, size) = (&program.rules, Size::of(program, keeps_rewards)?);
    size.check()?;
    let ((states, actions), schedule) = (rules.sizes()?, Schedule::new(program));
    let part = |own: Range<usize>| {
        let transitions = own.len() as f64 / size.states * size.transitions;
        let mut rows = Expanded::new(program, keeps_rewards, own.len() * actions, transitions);
        let mut counts = vec![0; own.len()];
        Enumerator::new(program, &schedule).visit(pairs(own.clone(), actions), |pair| {
            counts[pair.state - own.start] += 1;
            rows.push(pair);
        })?;
        Ok((counts, rows))
    };
    let mut expected = 1.1 * size.transitions + SMALL;
    let mut all = Expanded::new(program, keeps_rewards, states * actions, size.transitions);
    let mut first_pair = vec![0];
    let parts = ranges(states, schedule.pairs_in_part() / actions)
        .inspect(|own| task.set_share(own.start as f64 / size.states));
    parts::stream(task, parts, part, |part: Result<(Vec<u32>, Expanded)>| {
        let (counts, rows) = part?;
        for count in counts {
            first_pair.push(first_pair[first_pair.len() - 1] + count);
        }
        all.append(rows);
        // The sample may have missed where the outcomes are.
        if all.draft.successors.len() as f64 > expected {
            expected *= 2.0;
            check_size(size.states, expected.round())?;
        }
        Ok(())
    })?;
    if all.draft.rewards.is_empty() {
        refuse!("no action is allowed in any state");
    }

    let is_named = names_states || states <= FEW_STATES;
    let draft = Draft {
        states: if is_named { rules.states().labels() } else { Labels::numbered(states) },
        actions: rules.actions().labels(),
        minimize: program.minimize,
        first_pair,
        ..all.draft
    };
    let mut mdp = draft.finish(&task.pool)?;
    for ((name, _), column) in rules.definition().measures.iter().zip(&all.means) {
        if let Err(cause) = mdp.add_measure(name, column) {
            mdp.notes.push(format!("'{name}' is no measure, as {cause}"));
        }
    }
    let stuck: Vec<usize> = (0..states).filter(|&state| mdp.pairs(state).is_empty()).collect();
    mdp.set_terminal_values(stuck.into_iter().map(|state| (state, all.sign * f64::NEG_INFINITY)))?;
    complete(mdp, rules)
}

/// The model with a version of each pair for each of so many `stages`.
fn expand_stages(mut program: Program, stages: usize, task: &Task) -> Result<Mdp> {
    let (rules, schedule) = (program.rules.clone(), Schedule::new(&program));
    let ((states, actions), size) = (rules.sizes()?, Size::sampled(&program, true)?);
    // A builder holds each transition about twice.
    check_size(size.states, (2.0 * stages as f64 * size.transitions).round())?;
    let mut builder = Builder::new(rules.states().labels(), rules.actions().labels());
    (builder.minimize, builder.extras) =
        (program.minimize, extras(&program).chain([Extra::Stage]).collect());
    let sign = if program.minimize { -1.0 } else { 1.0 };
    for stage in 0..stages {
        program.set_stage(stage);
        let mut add =
            |state: usize, action: usize, outcome, measures: &mut dyn Iterator<Item = f64>| {
                let transition =
                    Transition { state: state as u32, action: action as u32, outcome, line: 0 };
                builder.push_with(transition, measures.chain([stage as f64]));
            };
        let mut is_stuck = vec![true; states];
        Enumerator::new(&program, &schedule).visit(pairs(0..states, actions), |pair| {
            is_stuck[pair.state] = false;
            for (at, row) in pair.rows.1.enumerate() {
                let place = landing(pair.places[at], pair.state);
                let (probability, reward) = (pair.chances[at], sign * pair.rewards[at] + 0.0);
                let outcome =
                    Outcome { next: place as u32, probability, reward, terminated: place >= END };
                add(
                    pair.state,
                    pair.action,
                    outcome,
                    &mut program.measures.iter().map(|&id| pair.rows.0.column(id)[row]),
                );
            }
        })?;
        // A state without any row would be terminal, and worth 0.
        for state in (0..states).filter(|&state| is_stuck[state]) {
            let outcome = Outcome {
                next: state as u32,
                probability: 1.0,
                reward: sign * f64::NEG_INFINITY,
                terminated: false,
            };
            add(state, 0, outcome, &mut program.measures.iter().map(|_| 0.0));
        }
        task.set_share(stage as f64 / stages as f64);
        task.report()?;
    }
    complete(builder.build()?, &rules)
}

fn extras(program: &Program) -> impl Iterator<Item = Extra> {
    let named = program.rules.definition().measures.iter().take(program.measures.len());
    named.map(|(name, _)| Extra::Measure(name.clone()))
}

/// The state after the end need not be a valid one, and is then the `state` before it.
fn landing(place: usize, state: usize) -> usize {
    if place < END + FAULT { place } else { END + state }
}

/// Gives `mdp` the discount and the start of `rules`.
fn complete(mut mdp: Mdp, rules: &Rules) -> Result<Mdp> {
    mdp.gamma = rules.definition().gamma;
    if !rules.definition().start.is_empty() {
        let mut start = vec![0.0; mdp.states().len()];
        rules.start().into_iter().for_each(|(state, chance)| start[state] += chance);
        mdp.set_start(start)?;
    }
    Ok(mdp)
}

/// Pairs, and their outcomes as compressed rows.
struct Expanded {
    keeps_rewards: bool,
    can_end: bool,
    /// −1 where the rewards are costs.
    sign: f64,
    measures: Vec<Id>,
    draft: Draft,
    /// Unless it `keeps_rewards`, the mean of each measure for each pair.
    means: Vec<Vec<f64>>,
    /// The place, the reward and the chance of each outcome of one pair.
    row: Vec<(usize, f64, f64)>,
}

impl Expanded {
    /// With room for about so many transitions, of at most so many pairs.
    fn new(program: &Program, keeps_rewards: bool, pairs: usize, transitions: f64) -> Self {
        let transitions = (1.1 * transitions) as usize;
        let pairs = pairs.min(transitions);
        let mut draft = Draft {
            pair_actions: room(pairs),
            rewards: room(pairs),
            first_outcome: room(pairs + 1),
            successors: room(transitions),
            probabilities: room(transitions),
            extras: extras(program).filter(|_| keeps_rewards).map(|it| (it, Vec::new())).collect(),
            ..Draft::default()
        };
        draft.first_outcome.push(0);
        let sign = if program.minimize { -1.0 } else { 1.0 };
        let (can_end, measures) = (program.terminated.is_some(), program.measures.clone());
        let means = vec![Vec::new(); if keeps_rewards { 0 } else { measures.len() }];
        Self { keeps_rewards, can_end, sign, measures, draft, means, row: Vec::new() }
    }

    #[inline]
    fn push(
        &mut self,
        Pair { state, action, chances, rewards, places, rows: (frame, rows) }: Pair,
    ) {
        let draft = &mut self.draft;
        draft.pair_actions.push(action as u32);
        draft.rewards.push(self.sign * mean(chances, rewards.iter().copied()) + 0.0);
        for (at, &id) in self.measures.iter().enumerate() {
            let each = frame.column(id)[rows.clone()].iter().copied();
            match self.keeps_rewards {
                true => draft.extras[at].1.extend(each),
                false => self.means[at].push(mean(chances, each)),
            }
        }
        // Outcomes that may differ in a measure stay apart.
        let merges = draft.extras.is_empty();
        if places.len() <= SHORT && !self.can_end && !self.keeps_rewards {
            draft.successors.extend(places.iter().map(|&place| place as u32));
            draft.probabilities.extend_from_slice(chances);
            return draft.first_outcome.push(draft.successors.len() as u32);
        }
        self.row.clear();
        for ((&place, &reward), &chance) in places.iter().zip(rewards).zip(chances) {
            let place = landing(place, state);
            let reward = if self.keeps_rewards { self.sign * reward + 0.0 } else { 0.0 };
            match self.row.last_mut() {
                Some(last) if merges && (last.0, last.1) == (place, reward) => last.2 += chance,
                _ => self.row.push((place, reward, chance)),
            }
        }
        if merges && self.row.len() > 4 * SHORT {
            self.row.sort_by_key(|outcome| (outcome.0, outcome.1.to_bits()));
            self.row.dedup_by(|one, kept| {
                let is_same = (one.0, one.1) == (kept.0, kept.1);
                kept.2 += if is_same { one.2 } else { 0.0 };
                is_same
            });
        }
        draft.successors.extend(self.row.iter().map(|outcome| outcome.0 as u32));
        draft.probabilities.extend(self.row.iter().map(|outcome| outcome.2));
        if self.keeps_rewards {
            draft.outcome_rewards.extend(self.row.iter().map(|outcome| outcome.1));
        }
        if self.can_end {
            draft.terminated.extend(self.row.iter().map(|outcome| outcome.0 >= END));
        }
        draft.first_outcome.push(draft.successors.len() as u32);
    }

    fn append(&mut self, Self { draft: other, means, .. }: Self) {
        self.means.iter_mut().zip(means).for_each(|(all, more)| all.extend(more));
        let (all, before) = (&mut self.draft, other.first_outcome[1..].iter());
        let held = all.successors.len() as u32;
        all.first_outcome.extend(before.map(|count| held.wrapping_add(*count)));
        all.pair_actions.extend(other.pair_actions);
        all.rewards.extend(other.rewards);
        all.extras.iter_mut().zip(other.extras).for_each(|(all, more)| all.1.extend(more.1));
        all.outcome_rewards.extend(other.outcome_rewards);
        all.successors.extend(other.successors);
        all.probabilities.extend(other.probabilities);
        all.terminated.extend(other.terminated);
    }
}
