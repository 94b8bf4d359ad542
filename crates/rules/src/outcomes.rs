//! Every outcome of a state and an action, by running the rules on all combinations of the draws.

use std::ops::Range;

use valiter_mdp::Result;

use crate::frame::{BATCH, Frame, repeat_rows};
use crate::numbering::Numbering;
use crate::program::Program;
use crate::{Id, Op, explain, vectorized};

/// The place of a next state is its number, plus this for each variable that has no valid value ...
pub const FAULT: usize = 1 << 36;
/// ... plus this if the episode ends.
pub const END: usize = 1 << 50;

/// Equal outcomes are merged before a draw if a pair would otherwise come to more than this many.
const FEW_OUTCOMES: f64 = 256.0;
/// The most outcomes that are held at once.
const MOST_OUTCOMES: usize = 1 << 24;

/// The value at a `place`: 0 after the end, and NaN where the rules are at fault.
#[inline(always)]
pub fn value_at(values: &[f64], place: usize) -> f64 {
    match values.get(place) {
        Some(&value) => value,
        None if place >= END => 0.0,
        None => f64::NAN,
    }
}

/// What the value of a node of [`Program::destination`] adds to the place of the next state.
#[inline(always)]
pub fn offset(value: f64, stride: usize) -> f64 {
    match stride {
        _ if value.is_nan() => FAULT as f64,
        END if value != 0.0 => END as f64,
        _ => value * stride as f64,
    }
}

/// The nodes of [`Program::destination`], each with its stride.
pub fn strides(program: &Program) -> Vec<(Id, usize)> {
    program.destination().zip(program.rules.states().strides().into_iter().chain([END])).collect()
}

/// The order in which a step is worked out: each node as early as its draws permit.
pub struct Schedule {
    permission: Vec<Id>,
    phases: Vec<Phase>,
    strides: Vec<(Id, usize)>,
    /// The most outcomes that a pair can have, if none are merged.
    pub width: f64,
    /// The operations in a step.
    length: usize,
    /// The roundings in the chance of an outcome, if none are merged.
    pub roundings: usize,
}

/// A draw, or first the choice of the allowed pairs, and what can be computed after it.
struct Phase {
    draw: Option<Id>,
    /// The earlier nodes that are still needed.
    carried: Vec<Id>,
    nodes: Vec<Id>,
    /// The outcomes into which each row will branch from here on.
    width: f64,
}

impl Schedule {
    pub fn new(program: &Program) -> Self {
        let targets: Vec<Id> = program.outcome().collect();
        let (permission, needed) =
            (program.needed(program.allowed), program.needed(targets.clone()));
        let op = |id: Id| program.nodes[id].0;
        let draws: Vec<Id> = needed.iter().copied().filter(|&id| op(id).is_draw()).collect();
        // Phases count from 1, after the variables and the permission.
        let mut made = vec![0; program.nodes.len()];
        let mut last_use = made.clone();
        for &id in needed.iter().filter(|&&id| op(id) != Op::Variable) {
            if permission.binary_search(&id).is_err() {
                let operands = &program.nodes[id].1;
                let latest = operands.iter().map(|&operand| made[operand]).fold(1, usize::max);
                made[id] = draws.binary_search(&id).map_or(latest, |draw| draw + 2);
                operands.iter().for_each(|&it| last_use[it] = last_use[it].max(made[id]));
            }
        }
        targets.iter().for_each(|&target| last_use[target] = usize::MAX);
        let those =
            |keep: &dyn Fn(Id) -> bool| needed.iter().copied().filter(|&id| keep(id)).collect();
        let width = |draws: &[Id]| draws.iter().map(|&id| program.width(id) as f64).product();
        let phase = |phase: usize| Phase {
            draw: phase.checked_sub(2).map(|draw| draws[draw]),
            carried: those(&|id| made[id] < phase && last_use[id] >= phase),
            nodes: those(&|id| made[id] == phase && !op(id).is_draw()),
            width: width(&draws[phase.saturating_sub(2)..]),
        };
        Self {
            phases: (1..draws.len() + 2).map(phase).collect(),
            strides: strides(program),
            width: width(&draws),
            length: needed.len() + permission.len(),
            roundings: draws.iter().map(|&id| program.width(id) + 6).sum(),
            permission: permission.into_iter().filter(|&id| op(id) != Op::Variable).collect(),
        }
    }

    /// How often the outcomes of a pair can be summed: in merging, and once at the end.
    pub fn sums(&self) -> usize {
        self.phases.len().saturating_sub(1).max(1)
    }

    /// The outcomes of all pairs, if none are merged or forbidden.
    pub fn count(&self, program: &Program) -> f64 {
        program.rules.states().count() * program.rules.actions().count() * self.width
    }

    /// Roughly the processor cycles that it takes to list them.
    pub fn cost(&self, program: &Program) -> f64 {
        self.count(program) * (10.0 + self.length as f64 / 2.0)
    }

    /// The pairs that make a part of about half a millisecond.
    pub fn pairs_in_part(&self) -> usize {
        ((32.0 * BATCH as f64 / self.width) as usize).max(1)
    }
}

/// An allowed pair and its outcomes. A next state may repeat.
pub struct Pair<'a> {
    pub state: usize,
    pub action: usize,
    pub chances: &'a [f64],
    pub rewards: &'a [f64],
    pub places: &'a [usize],
    /// Where its outcomes lie, for [`Program::measures`].
    pub rows: (&'a Frame<'a>, Range<usize>),
}

pub struct Enumerator<'a> {
    program: &'a Program,
    schedule: &'a Schedule,
    pub frame: Frame<'a>,
    /// For each allowed pair: its place in the batch, and where its rows end.
    allowed: Vec<u32>,
    ends: Vec<u32>,
    /// For each row: its chance, and the place of its next state.
    chances: Vec<f64>,
    places: Vec<usize>,
    /// The most outcomes that were summed for one pair, in merging or afterwards.
    pub terms: usize,
    /// Whether the frame holds on to the outcome of every draw, to show an example.
    pub keeps_draws: bool,
    draw_ends: Vec<u32>,
    factors: Vec<f64>,
    spare: Vec<f64>,
}

impl<'a> Enumerator<'a> {
    pub fn new(program: &'a Program, schedule: &'a Schedule) -> Self {
        Self {
            program,
            schedule,
            frame: Frame::new(program),
            allowed: Vec::new(),
            ends: Vec::new(),
            chances: Vec::new(),
            places: Vec::new(),
            terms: 0,
            keeps_draws: false,
            draw_ends: Vec::new(),
            factors: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// Calls `each` with those of `pairs`, a state and an action each, that are allowed.
    pub fn visit(
        &mut self,
        mut pairs: impl Iterator<Item = (usize, usize)>,
        mut each: impl FnMut(Pair),
    ) -> Result<()> {
        let size = (BATCH as f64 / self.schedule.width).ceil() as usize;
        let mut batch = Vec::new();
        loop {
            batch.clear();
            batch.extend(pairs.by_ref().take(size.max(1)));
            if batch.is_empty() {
                return Ok(());
            }
            if let Some((state, action)) = self.run(&batch)? {
                return Err(explain::pair(self.program, self.schedule, state, action));
            }
            let rewards = self.frame.column(self.program.reward);
            let is_sound = vectorized(
                #[inline(always)]
                || {
                    let rows = rewards.iter().zip(&self.places);
                    rows.fold(true, |all, (reward, &place)| {
                        all & reward.is_finite() & !is_faulty(place)
                    })
                },
            );
            let (mut start, mut longest) = (0, 0);
            for (&pair, &end) in self.allowed.iter().zip(&self.ends) {
                let ((state, action), rows) = (batch[pair as usize], start..end as usize);
                (start, longest) = (rows.end, longest.max(rows.len()));
                if !is_sound && self.first_fault(rows.clone()).is_some() {
                    return Err(explain::pair(self.program, self.schedule, state, action));
                }
                let (chances, places) = (&self.chances[rows.clone()], &self.places[rows.clone()]);
                if is_sound || !rewards[rows.clone()].contains(&f64::NEG_INFINITY) {
                    let (rewards, rows) = (&rewards[rows.clone()], (&self.frame, rows));
                    each(Pair { state, action, chances, rewards, places, rows });
                }
            }
            self.terms = self.terms.max(longest);
        }
    }

    /// The first of one pair's `rows` that is at fault. A reward of −∞ forbids the action, which
    /// may then lead anywhere.
    pub fn first_fault(&self, rows: Range<usize>) -> Option<usize> {
        let rewards = self.frame.column(self.program.reward);
        let is_forbidden = rewards[rows.clone()].contains(&f64::NEG_INFINITY);
        let bad_reward =
            rows.clone().find(|&row| rewards[row].is_nan() || rewards[row] == f64::INFINITY);
        bad_reward
            .or_else(|| rows.into_iter().find(|&row| !is_forbidden && is_faulty(self.places[row])))
    }

    /// Fills the frame with the outcomes of the allowed pairs of `batch`, unless there is a pair of
    /// which it is not known whether it is allowed.
    pub fn run(&mut self, batch: &[(usize, usize)]) -> Result<Option<(usize, usize)>> {
        let (program, schedule) = (self.program, self.schedule);
        self.frame.len = batch.len();
        for (space, is_state) in [(program.rules.states(), true), (program.rules.actions(), false)]
        {
            self.spare.clear();
            self.spare.extend(
                batch.iter().map(|it| f64::from(if is_state { it.0 } else { it.1 } as u32)),
            );
            self.frame.decode(space, &mut self.spare);
        }
        self.allowed.clear();
        self.allowed.extend(0..batch.len() as u32);
        if let Some(allowed) = program.allowed {
            self.frame.compute(&schedule.permission);
            let allowed = self.frame.column_mut(allowed);
            if let Some(unknown) = allowed.iter().position(|it| it.is_nan()) {
                return Ok(Some(batch[unknown]));
            }
            self.allowed.retain(|&row| allowed[row as usize] != 0.0);
            self.frame.select(&self.allowed, &schedule.phases[0].carried);
        }
        self.ends.clear();
        self.ends.extend(1..=self.allowed.len() as u32);
        self.chances.clear();
        self.chances.resize(self.allowed.len(), 1.0);
        for (index, phase) in schedule.phases.iter().enumerate() {
            if let Some(draw) = phase.draw {
                let mut carried = phase.carried.clone();
                if self.keeps_draws {
                    let earlier = schedule.phases[..index].iter().filter_map(|phase| phase.draw);
                    carried.extend(earlier.filter(|id| !phase.carried.contains(id)));
                }
                if index > 1
                    && self.frame.len as f64 * phase.width > FEW_OUTCOMES * batch.len() as f64
                {
                    self.merge(&phase.carried, &carried);
                }
                self.branch(draw, &carried)?;
            }
            self.frame.compute(&phase.nodes);
        }
        self.frame.spread(program.outcome());
        self.locate();
        Ok(None)
    }

    /// Makes one row of those of a pair that agree on all `keys`.
    fn merge(&mut self, keys: &[Id], carried: &[Id]) {
        let mut pairs = Vec::from_iter(self.ends.iter().copied().map(f64::from));
        repeat_rows(&mut pairs, &self.ends, &mut self.spare);
        let columns = keys.iter().map(|&id| self.frame.column(id));
        let equal =
            Numbering::of_columns(self.frame.len, columns.chain([&pairs[..self.frame.len]]));
        let mut chances = vec![0.0; equal.len()];
        equal.numbers.iter().zip(&self.chances).for_each(|(&row, p)| chances[row as usize] += p);
        self.terms = self.terms.max(self.frame.len);
        self.chances = chances;
        for end in &mut self.ends {
            *end = equal.firsts.partition_point(|first| first < end) as u32;
        }
        self.frame.select(&equal.firsts, carried);
    }

    fn branch(&mut self, draw: Id, carried: &[Id]) -> Result<()> {
        if self.frame.len * self.program.width(draw) > MOST_OUTCOMES {
            refuse!(
                "one step has over {MOST_OUTCOMES} outcomes that differ, too many to list; give its \
                 draws fewer outcomes"
            );
        }
        self.frame.draw(draw, carried, &mut self.draw_ends, &mut self.factors);
        self.ends.iter_mut().for_each(|end| *end = self.draw_ends[*end as usize - 1]);
        repeat_rows(&mut self.chances, &self.draw_ends, &mut self.spare);
        let pairs = self.chances.iter_mut().zip(&self.factors);
        vectorized(
            #[inline(always)]
            || pairs.for_each(|(chance, factor)| *chance = product(*chance, *factor)),
        );
        Ok(())
    }

    fn locate(&mut self) {
        // Added to this, a whole number below it stands in the low bits of the sum.
        const BASE: f64 = (1_u64 << 52) as f64;
        self.places.clear();
        self.places.resize(self.frame.len, 0);
        let (frame, places) = (&self.frame, &mut self.places[..]);
        vectorized(
            #[inline(always)]
            || {
                for &(id, stride) in &self.schedule.strides {
                    for (place, &value) in places.iter_mut().zip(frame.column(id)) {
                        *place +=
                            ((offset(value, stride) + BASE).to_bits() - BASE.to_bits()) as usize;
                    }
                }
            },
        );
    }
}

/// The chance of two things, which must not underflow to something that cannot happen.
#[inline(always)]
pub fn product(one: f64, other: f64) -> f64 {
    if one * other > f64::MIN_POSITIVE { one * other } else { f64::MIN_POSITIVE }
}

#[inline(always)]
fn is_faulty(place: usize) -> bool {
    (FAULT..END).contains(&place)
}

/// Every pair of some `states`, in order.
pub fn pairs(states: Range<usize>, actions: usize) -> impl Iterator<Item = (usize, usize)> {
    states.flat_map(move |state| (0..actions).map(move |action| (state, action)))
}
