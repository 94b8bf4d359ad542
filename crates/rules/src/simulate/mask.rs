//! Which actions a state allows, worked out for all of them at once.

use std::ops::Range;

use valiter_mdp::Result;

use crate::Id;
use crate::program::Program;

/// The most actions that a learner can be offered as one choice.
const MOST_FLAT: f64 = 1e6;

/// A choice is a combination of the action variables if it `is_flat`. Otherwise it is a value of
/// one of them, and each variable has a stretch of the choices.
#[derive(Clone)]
pub struct Mask {
    pub is_flat: bool,
    pub allowed: Vec<bool>,
    pub legal: Vec<u32>,
    /// The stretches in each of which one choice is made.
    pub heads: Vec<Range<usize>>,
    /// Each with the choices that it rules on.
    conditions: Vec<(Id, Range<usize>)>,
    /// The nodes that have one value for all choices, those of them that are read as columns, and
    /// the nodes that differ between choices.
    shared: Vec<Id>,
    spread: Vec<Id>,
    acting: Vec<Id>,
    columns: Vec<Vec<f64>>,
}

impl Mask {
    /// It is flat if that is `wanted`, or if a condition ties two variables together.
    pub fn new(program: &Program, wanted: bool) -> Result<Self> {
        let (actions, conditions) = (program.rules.actions(), program.conditions());
        let read = |condition: Id| {
            let needed = program.needed([condition]);
            Vec::from_iter((0..actions.0.len()).filter(|&at| needed.contains(&actions.0[at].node)))
        };
        let read: Vec<Vec<usize>> = conditions.iter().map(|&it| read(it)).collect();
        let is_real = actions.count().is_infinite();
        if is_real && read.iter().any(|own| !own.is_empty()) {
            refuse!("'allowed' cannot rule on real actions; clip the action in step instead");
        }
        let is_tied = read.iter().any(|own| own.len() > 1);
        let is_flat = !is_real && (wanted || is_tied || actions.0.len() < 2);
        let lens = match is_flat {
            true => vec![actions.count()],
            false => actions.0.iter().map(|it| it.domain.len() as f64).collect(),
        };
        if lens.iter().any(|&len| len > MOST_FLAT) {
            refuse!(
                "the learner would choose among {:.3e} actions at once, and the limit is a million. \
                 A policy gradient chooses each variable apart, if no condition in 'allowed' reads two",
                lens.into_iter().fold(0.0, f64::max)
            );
        }
        let stretch =
            |end: &mut usize, len: f64| Some(std::mem::replace(end, *end + len as usize)..*end);
        let heads: Vec<Range<usize>> = lens.into_iter().scan(0, stretch).collect();
        let choices = heads[heads.len() - 1].end;

        let varying = program.varying(conditions.clone());
        let (acting, shared): (Vec<Id>, _) =
            varying.iter().partition(|&&id| program.depends[id].action);
        let operands = acting.iter().flat_map(|&id| &program.nodes[id].1).chain(&conditions);
        let spread: Vec<Id> = operands.copied().filter(|&id| !program.depends[id].action).collect();
        let mut columns = vec![Vec::new(); program.nodes.len()];
        acting.iter().chain(&spread).for_each(|&id| columns[id] = vec![0.0; choices]);
        for (at, (variable, stride)) in actions.0.iter().zip(actions.strides()).enumerate() {
            let position = |choice: usize| match is_flat {
                true => choice / stride % variable.domain.len(),
                false if heads[at].contains(&choice) => choice - heads[at].start,
                false => 0,
            };
            columns[variable.node] =
                (0..choices).map(|it| variable.domain.number(position(it))).collect();
        }
        let ruled = |own: &Vec<usize>| {
            own.first().filter(|_| !is_flat).map_or(0..choices, |&at| heads[at].clone())
        };
        Ok(Self {
            conditions: conditions.into_iter().zip(read.iter().map(ruled)).collect(),
            allowed: vec![true; choices],
            legal: Vec::new(),
            is_flat,
            heads,
            shared,
            spread,
            acting,
            columns,
        })
    }

    /// Follows the state in `values`. Returns whether it allows an action, unless that is unknown.
    pub fn update(&mut self, program: &Program, values: &mut [f64], stage: usize) -> Option<bool> {
        if self.conditions.is_empty() {
            return Some(true);
        }
        program.sample(&self.shared, values, stage, None);
        self.spread.iter().for_each(|&id| self.columns[id].fill(values[id]));
        for &id in &self.acting {
            let (earlier, own) = self.columns.split_at_mut(id);
            let crate::Node(op, operands) = &program.nodes[id];
            program.apply(*op, &|at| &earlier[operands[at]], &mut own[0]);
        }
        self.allowed.fill(true);
        let mut has_nan = false;
        for (id, ruled) in &self.conditions {
            let holds = &self.columns[*id][ruled.clone()];
            for (allowed, holds) in self.allowed[ruled.clone()].iter_mut().zip(holds) {
                *allowed &= *holds != 0.0;
                has_nan |= holds.is_nan();
            }
        }
        if has_nan && self.unknown().is_some() {
            return None;
        }
        self.legal.clear();
        self.legal.extend((0..).zip(&self.allowed).filter(|it| *it.1).map(|it| it.0));
        Some(self.heads.iter().all(|head| self.allowed[head.clone()].contains(&true)))
    }

    /// A choice that no condition rules out, and on which one cannot be worked out.
    fn unknown(&self) -> Option<usize> {
        self.conditions.iter().find_map(|(id, ruled)| {
            ruled.clone().find(|&choice| self.allowed[choice] && self.columns[*id][choice].is_nan())
        })
    }

    /// The value of each node under the choice for which [`Mask::update`] failed.
    pub fn fault(&self, program: &Program, values: &[f64], stage: usize) -> Vec<f64> {
        let (mut values, choice) = (values.to_vec(), self.unknown().unwrap_or(0));
        for variable in program.rules.actions().0 {
            values[variable.node] = self.columns[variable.node][choice];
        }
        program.sample(&program.varying(program.allowed), &mut values, stage, None);
        program.allowed.iter().for_each(|&id| values[id] = f64::NAN);
        // No draw has been made.
        (0..values.len())
            .filter(|&id| program.nodes[id].0.is_draw())
            .for_each(|id| values[id] = f64::NAN);
        values
    }
}
