//! Backups that use the structure of the rules.
//!
//! `circuit` turns the step into small matrices, and `plan` groups those into passes. A backup
//! takes the values backwards through the passes (`pipeline`, `pass`, `block`), adds the tables of
//! `rewards`, and takes the best action (`choose`).
//!
//! Nothing is checked while building. What is at fault becomes NaN, and a backup that meets one
//! under an allowed action has the plain rules explain it.

mod block;
mod choose;
mod circuit;
mod index;
mod matrix;
mod pass;
mod pipeline;
mod plan;
mod rewards;
mod shared;

use std::ops::Range;

use valiter_mdp::operator::NONE;
use valiter_mdp::{Result, Task, ranges};
use valiter_memory::prefetch;

use crate::kernel::{Backup, Kernel, Rounding};
use crate::outcomes::{offset, strides};
use crate::parts::{self, CHUNK};
use crate::program::Program;
use crate::{Id, explain};
use choose::Choose;
use circuit::Circuit;
use index::{Axis, Index, Layout, volume};
use pass::{Sides, Tile};
use pipeline::Pipeline;
use rewards::Rewards;
use shared::SharedSlice;

/// The spare entries after a table, so that a whole vector can be read from any place in it.
const SLACK: usize = 8;
/// The most entries in one matrix.
const MOST_ENTRIES: f64 = 4e8;
/// The analysis takes time in the square of the number of nodes.
const MOST_NODES: usize = 5000;

fn check_entries(entries: f64) -> Result<()> {
    if entries > MOST_ENTRIES {
        refuse!("the rules have too little structure");
    }
    Ok(())
}

pub struct Factored {
    program: Program,
    rewards: Rewards,
    transition: Expectation,
    /// The sweeps that one transition will serve for.
    uses: f64,
}

/// What takes values to their expectation after each state and action.
struct Expectation {
    pipeline: Pipeline,
    /// Where that is a small table, as it depends on only part of the state: the table, and where
    /// each state's row starts.
    table: Option<(Vec<f64>, Index)>,
    inputs: Inputs,
}

/// The nodes through which the stage enters a calculation, and their values when it was last done.
struct Inputs(Vec<(Id, f64)>);

impl Inputs {
    fn new(program: &Program, targets: impl IntoIterator<Item = Id>) -> Self {
        let targets: Vec<Id> = targets.into_iter().collect();
        let needed = program.needed(targets.clone());
        let read = needed.iter().flat_map(|&id| &program.nodes[id].1).chain(&targets);
        let staged =
            read.filter(|&&id| program.depends[id].stage && program.depends[id].is_uniform());
        Self(staged.map(|&id| (id, program.uniform[id])).collect())
    }

    fn have_changed(&self, program: &Program) -> bool {
        self.0.iter().any(|&(id, value)| program.uniform[id] != value)
    }
}

impl Factored {
    /// For about so many sweeps. Refuses rules that need a layer of more than `limit` entries, or
    /// more memory than there is.
    pub fn new(mut program: Program, uses: f64, limit: f64, task: &Task) -> Result<Self> {
        if program.nodes.len() > MOST_NODES {
            refuse!("the rules are too long to analyse");
        }
        let transition = Expectation::new(&program, uses, limit, task)?;
        // A table of rewards costs less than any other way to hold them.
        let pairs = program.rules.states().count() * program.rules.actions().count();
        let rewards = Rewards::new(&mut program, limit.max(pairs), task)?;
        Ok(Self { program, rewards, transition, uses })
    }
}

impl Expectation {
    fn new(program: &Program, uses: f64, limit: f64, task: &Task) -> Result<Self> {
        let mut circuit = Circuit::new(program, program.destination().collect(), limit, task)?;
        circuit.finish()?;
        let Circuit { sizes, groups, layers, .. } = circuit;
        let (mut source, strides) = (Layout::default(), strides(program));
        for group in groups {
            let mut offsets = vec![0; sizes[group.axis]];
            for (id, stride) in &strides {
                for (_, values) in group.columns.iter().filter(|column| column.0 == *id) {
                    offsets
                        .iter_mut()
                        .zip(values)
                        .for_each(|(sum, &it)| *sum += offset(it, *stride) as usize);
                }
            }
            source.offsets.push((group.axis, offsets));
        }
        let uniform = strides.iter().filter(|(id, _)| program.depends[*id].is_uniform());
        source.base =
            uniform.map(|&(id, stride)| offset(program.uniform[id], stride) as usize).sum();

        let variables: Vec<Axis> = (0..program.variables().count()).collect();
        let (states, actions) = variables.split_at(program.rules.states().0.len());
        let read = plan::tables(&layers, source.axes()).swap_remove(0);
        let own: Vec<Axis> =
            states.iter().filter(|axis| read.contains(axis)).chain(actions).copied().collect();
        let is_small = volume(&own, &sizes) <= (2.0 * volume(states, &sizes)).max(CHUNK as f64);
        let sides = Sides {
            source: &source,
            target: if is_small { &own } else { &variables },
            actions: (!is_small).then_some(actions),
        };
        let pipeline = Pipeline::new(layers, sides, &sizes, uses, task)?;
        let mut table = None;
        if is_small {
            table = Some((pipeline.room()?, Layout::dense(&own, &sizes).index(states, &sizes)));
        }
        Ok(Self { pipeline, table, inputs: Inputs::new(program, program.destination()) })
    }

    /// Hands the expectations of `values` to `visit`, which spends so many `cycles` on a state.
    fn visit<R: Send>(
        &mut self,
        values: &[f64],
        cycles: usize,
        task: &Task,
        visit: impl Fn(Tile) -> R + Sync,
    ) -> Result<Vec<R>> {
        let Some((expected, places)) = &mut self.table else {
            return self.pipeline.visit(values, task, visit);
        };
        self.pipeline.store(values, expected, task)?;
        parts::map(task, ranges(values.len(), (1 << 17) / cycles), |states| {
            let places = places.get(states.clone());
            visit(Tile { states: &Vec::from_iter(states), places: &places, expected })
        })
    }
}

impl Kernel for Factored {
    fn set_stage(&mut self, stage: usize, task: &Task) -> Result<()> {
        self.program.set_stage(stage);
        if self.transition.inputs.have_changed(&self.program) {
            self.transition = Expectation::new(&self.program, self.uses, f64::INFINITY, task)?;
        }
        self.rewards.update(&self.program, task)
    }

    fn backup(
        &mut self,
        step: Backup,
        next: &mut [f64],
        policy: &mut [u32],
        task: &Task,
    ) -> Result<()> {
        let (next, rewards) = (&SharedSlice::new(next), &self.rewards);
        let (actions, gamma) = (self.program.rules.actions().len(), step.gamma);
        let faults = if step.is_given {
            let visit = |tile: Tile| Choose { tile, rewards, actions, gamma, next }.given(policy);
            self.transition.visit(step.values, 8, task, visit)?
        } else {
            let policy = SharedSlice::new(policy);
            let visit = |tile: Tile| Choose { tile, rewards, actions, gamma, next }.best(&policy);
            self.transition.visit(step.values, 16 + actions, task, visit)?
        };
        faults
            .into_iter()
            .flatten()
            .min()
            .map_or(Ok(()), |state| Err(explain::state(&self.program, state)))
    }

    fn follow(
        &mut self,
        policy: &[u32],
        values: &[f64],
        next: &mut [f64],
        task: &Task,
    ) -> Result<()> {
        let mean = |expected: &[f64], place: usize, action: u32| {
            if action == NONE { 0.0 } else { expected[place + action as usize] }
        };
        if let Expectation { pipeline, table: Some((expected, places)), .. } = &mut self.transition
        {
            pipeline.store(values, expected, task)?;
            let parts = next.chunks_mut(CHUNK).zip(ranges(values.len(), CHUNK));
            let gather = |(next, states): (&mut [f64], Range<usize>)| {
                let chosen = places.get(states.clone()).into_iter().zip(&policy[states]);
                for (next, (place, &action)) in next.iter_mut().zip(chosen) {
                    *next = mean(expected, place, action);
                }
            };
            return parts::map(task, parts, gather).map(drop);
        }
        let next = SharedSlice::new(next);
        let visit = |Tile { states, places, expected }: Tile| {
            for (at, (&state, &place)) in states.iter().zip(places).enumerate() {
                if let Some(later) = choose::ahead(states, at) {
                    prefetch(policy.as_ptr().wrapping_add(later));
                    next.prefetch(later);
                }
                // SAFETY: each state is in one tile.
                unsafe { next.write(state, &[mean(expected, place, policy[state])]) };
            }
        };
        self.transition.pipeline.visit(values, task, visit).map(drop)
    }

    fn rounding(&self) -> Rounding {
        let roundings = self.transition.pipeline.roundings().max(self.rewards.roundings());
        Rounding::new(roundings + self.rewards.acting.len() + 4, self.rewards.gains())
    }

    fn follow_cost(&self) -> f64 {
        self.transition.pipeline.cost() + 12.0 * self.program.rules.states().count()
    }

    fn cost(&self) -> f64 {
        let (states, actions) =
            (self.program.rules.states().count(), self.program.rules.actions().count());
        let choosing = 40.0 + actions * (1 + self.rewards.acting.len()) as f64 / 2.0;
        self.transition.pipeline.cost() + states * choosing
    }
}
