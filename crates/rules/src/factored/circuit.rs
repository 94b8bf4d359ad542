//! A step as a circuit of small matrices.
//!
//! At any point of the graph, the nodes that are still needed fall into groups, and each group is
//! an axis whose positions are the distinct values that its nodes take together. At first each
//! variable is a group. A layer joins a few groups or makes a draw, computes all that then can be
//! computed, and numbers the distinct results. That is where draws that lead to the same place
//! merge, and a variable that is only copied never meets a layer at all.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use valiter_mdp::{Result, Task, check_memory, ranges};

use super::index::{Axis, volume};
use super::matrix::{Factor, MatrixPart};
use super::{SLACK, check_entries};
use crate::frame::{BATCH, Frame};
use crate::numbering::Numbering;
use crate::parts;
use crate::program::Program;
use crate::{Id, Op};

/// The rows of a layer that one thread takes at a time.
const PART: usize = 32 * BATCH;
/// Nodes get an axis of their own if that makes tables at most so many times as large.
const SPLIT: f64 = 2.0;

/// The value of each of some nodes, at each position of an axis.
pub type Columns = Vec<(Id, Vec<f64>)>;

pub struct Group {
    pub axis: Axis,
    pub columns: Columns,
    acts: bool,
    is_random: bool,
}

pub struct Circuit<'a> {
    program: &'a Program,
    task: &'a Task,
    targets: Vec<Id>,
    /// The nodes that have yet to be computed, in order.
    pending: Vec<Id>,
    /// The most entries in a layer.
    limit: f64,
    pub sizes: Vec<usize>,
    pub groups: Vec<Group>,
    pub layers: Vec<Factor>,
}

/// A layer that could come next.
struct Join {
    inputs: Vec<Axis>,
    draw: Option<Id>,
    acts: bool,
    is_random: bool,
    entries: f64,
}

impl<'a> Circuit<'a> {
    /// The circuit for `targets`, with no layers yet.
    pub fn new(program: &'a Program, targets: Vec<Id>, limit: f64, task: &'a Task) -> Result<Self> {
        let pending = program.needed(targets.clone());
        let sizes = program.variables().map(|variable| variable.domain.len()).collect();
        let (groups, layers) = (Vec::new(), Vec::new());
        let mut circuit = Self { program, task, targets, pending, limit, sizes, groups, layers };
        for (axis, variable) in program.variables().enumerate() {
            let Ok(at) = circuit.pending.binary_search(&variable.node) else { continue };
            circuit.pending.remove(at);
            check_entries(variable.domain.len() as f64)?;
            let values = (0..variable.domain.len()).map(|at| variable.domain.number(at)).collect();
            let (columns, acts) =
                (vec![(variable.node, values)], program.depends[variable.node].action);
            let mut group = Group { axis, columns, acts, is_random: false };
            group.columns = circuit.compute(std::slice::from_ref(&group), None)?.0;
            circuit.groups.push(group);
        }
        Ok(circuit)
    }

    /// Adds the layers that read only the state, and returns the axes that then stand for it.
    pub fn summarize_state(&mut self) -> Result<Vec<Axis>> {
        while let Some(join) = self.next_join().filter(|join| !join.acts && !join.is_random) {
            self.add_layer(join, false)?;
        }
        let mut axes: Vec<Axis> =
            self.groups.iter().filter(|it| !it.acts).map(|it| it.axis).collect();
        axes.sort_unstable();
        Ok(axes)
    }

    /// Adds layers until the groups hold nothing but the targets.
    pub fn finish(&mut self) -> Result<()> {
        while let Some(join) = self.next_join() {
            self.add_layer(join, false)?;
        }
        Ok(())
    }

    /// Adds layers until the one target is a table over some axes, and returns those and it.
    pub fn finish_as_table(&mut self) -> Result<(Vec<Axis>, Vec<f64>)> {
        while let Some(join) = self.next_join() {
            if let Some(table) = self.add_layer(join, true)? {
                return Ok(table);
            }
        }
        Ok(match self.groups.pop() {
            Some(mut group) => (vec![group.axis], group.columns.remove(0).1),
            None => (Vec::new(), vec![self.program.uniform[self.targets[0]]]),
        })
    }

    /// The smallest layer that can come next. Luck comes last, as whatever it joins stays larger.
    fn next_join(&self) -> Option<Join> {
        let mut homes: Vec<Option<&Group>> = vec![None; self.program.nodes.len()];
        for group in &self.groups {
            group.columns.iter().for_each(|(id, _)| homes[*id] = Some(group));
        }
        let join = |&id: &Id| {
            let operands = self.program.nodes[id].1.iter();
            let varying = operands.filter(|&&operand| !self.program.depends[operand].is_uniform());
            let mut groups: Vec<&Group> = varying.map(|&it| homes[it]).collect::<Option<_>>()?;
            groups.sort_by_key(|group| (group.acts, group.axis));
            groups.dedup_by_key(|group| group.axis);
            let inputs: Vec<Axis> = groups.iter().map(|group| group.axis).collect();
            let draw = self.program.nodes[id].0.is_draw().then_some(id);
            Some(Join {
                entries: volume(&inputs, &self.sizes) * self.program.width(id) as f64,
                acts: groups.iter().any(|group| group.acts),
                is_random: draw.is_some() || groups.iter().any(|group| group.is_random),
                inputs,
                draw,
            })
        };
        let rank =
            |join: &Join| (join.is_random, !join.is_random && join.acts, join.entries as u64);
        self.pending.iter().filter_map(join).min_by_key(rank)
    }

    /// If `may_end` and the layer would compute the last node, returns its table instead.
    fn add_layer(&mut self, join: Join, may_end: bool) -> Result<Option<(Vec<Axis>, Vec<f64>)>> {
        let Join { inputs, draw, acts, is_random, entries } = join;
        if entries > self.limit {
            refuse!("the rules have too little structure");
        }
        let mut joined: Vec<Group> =
            self.groups.extract_if(.., |it| inputs.contains(&it.axis)).collect();
        joined.sort_by_key(|group| (group.acts, group.axis));
        let (mut columns, mut rows) = self.compute(&joined, draw)?;
        if may_end && self.pending.is_empty() && draw.is_none() {
            return Ok(Some((inputs, columns.remove(0).1)));
        }
        let mut outputs = Vec::new();
        if hardly_repeat(&columns) {
            rows.columns = (0..columns[0].1.len() as u32).collect();
            outputs.push(self.sizes.len());
            let columns = std::mem::take(&mut columns);
            self.groups.push(Group { axis: self.sizes.len(), columns, acts, is_random });
            self.sizes.push(rows.columns.len());
        }
        for (numbering, ids) in self.split(&columns) {
            let distinct = |(id, column): &(Id, Vec<f64>)| {
                (*id, numbering.firsts.iter().map(|&row| column[row as usize]).collect())
            };
            let columns = columns.iter().filter(|it| ids.contains(&it.0)).map(distinct).collect();
            outputs.push(self.sizes.len());
            self.groups.push(Group { axis: self.sizes.len(), columns, acts, is_random });
            self.sizes.push(numbering.len());
            if rows.columns.is_empty() {
                rows.columns = numbering.numbers;
            } else {
                let digits = rows.columns.iter_mut().zip(&numbering.numbers);
                digits
                    .for_each(|(column, digit)| *column = *column * numbering.len() as u32 + digit);
            }
        }
        let roundings = draw.map_or(0, |draw| self.program.width(draw) + 6);
        self.layers.push(Factor { inputs, outputs, rows, roundings });
        Ok(None)
    }

    /// Runs all that `groups` and the `draw` make possible, on every combination of them. Returns
    /// the nodes that are needed afterwards, and the chances of the draw.
    fn compute(&mut self, groups: &[Group], draw: Option<Id>) -> Result<(Columns, MatrixPart)> {
        let (program, sizes) = (self.program, &self.sizes);
        let given: Vec<Id> = groups.iter().flat_map(|it| &it.columns).map(|it| it.0).collect();
        let mut known: Vec<bool> = program.depends.iter().map(|it| it.is_uniform()).collect();
        given.iter().chain(&draw).for_each(|&id| known[id] = true);
        self.pending.retain(|&id| Some(id) != draw);
        let is_ready = |&mut id: &mut Id| {
            let (op, operands) = (program.nodes[id].0, &program.nodes[id].1);
            known[id] |=
                !op.is_draw() && op != Op::Variable && operands.iter().all(|&it| known[it]);
            known[id]
        };
        let fresh: Vec<Id> = self.pending.extract_if(.., is_ready).collect();
        let mut is_needed = vec![false; program.nodes.len()];
        let read = self.pending.iter().flat_map(|&id| &program.nodes[id].1);
        read.chain(&self.targets).for_each(|&id| is_needed[id] = true);
        let made = given.iter().chain(&draw).chain(&fresh).copied();
        let kept: Vec<Id> = made.filter(|&id| is_needed[id]).collect();

        let len = volume(groups.iter().map(|group| &group.axis), sizes);
        let width = draw.map_or(1, |draw| program.width(draw));
        check_entries(len * width as f64)?;
        check_memory(len * width as f64 * 8.0 * (kept.len() + 4) as f64, || "a layer".into())?;
        let load = |frame: &mut Frame, rows: Range<usize>| {
            frame.len = rows.len();
            let mut stride = 1;
            for group in groups.iter().rev() {
                for (id, values) in &group.columns {
                    repeat(values, stride, rows.start, frame.column_mut(*id));
                }
                stride *= sizes[group.axis];
            }
        };
        let (mut columns, mut rows) = (vec![Vec::new(); kept.len()], MatrixPart::default());
        if let Some(draw) = draw {
            let work = |part: Range<usize>| {
                let (mut frame, mut rows) = (Frame::new(program), MatrixPart::default());
                load(&mut frame, part);
                frame.draw(draw, &given, &mut rows.ends, &mut rows.chances);
                frame.compute(&fresh);
                (kept.iter().map(|&id| frame.column(id).to_vec()).collect::<Vec<_>>(), rows)
            };
            parts::stream(
                self.task,
                ranges(len as usize, 4 * BATCH / width),
                work,
                |(values, part)| {
                    columns
                        .iter_mut()
                        .zip(values)
                        .for_each(|(column, values)| column.extend(values));
                    rows.append(&part);
                    Ok(())
                },
            )?;
        } else {
            columns.fill_with(|| valiter_memory::room(len as usize + SLACK));
            let rooms = columns.iter_mut().map(|it| &mut it.spare_capacity_mut()[..len as usize]);
            let mut pieces: Vec<_> = rooms.map(|room| room.chunks_mut(PART)).collect();
            let parts = ranges(len as usize, PART).map(|part| {
                (part, pieces.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>())
            });
            parts::map(self.task, parts, |(part, mut pieces)| {
                let mut frame = Frame::new(program);
                for batch in ranges(part.len(), BATCH) {
                    load(&mut frame, part.start + batch.start..part.start + batch.end);
                    frame.compute(&fresh);
                    for (piece, &id) in pieces.iter_mut().zip(&kept) {
                        piece[batch.clone()].write_copy_of_slice(frame.column(id));
                    }
                }
            })?;
            // SAFETY: the parts, and the batches of each, have just covered every column.
            columns.iter_mut().for_each(|column| unsafe { column.set_len(len as usize) });
        }
        Ok((kept.into_iter().zip(columns).collect(), rows))
    }

    /// Divides the nodes of `columns` among new axes. Nodes that never meet again, and whose values
    /// occur in about all combinations, go apart, so that later layers can pass one by.
    fn split(&self, columns: &Columns) -> Vec<(Numbering, Vec<Id>)> {
        let Some(len) = columns.first().map(|column| column.1.len()) else { return Vec::new() };
        let number = |ids: Vec<Id>| {
            let own = columns.iter().filter(|it| ids.contains(&it.0));
            (Numbering::of_columns(len, own.map(|it| &it.1[..])), ids)
        };
        let mut together: Vec<_> = self.classes(columns).into_iter().map(number).collect();
        if together.len() == 1 {
            return together;
        }
        let mut joint = Numbering::joint(len, together.iter().map(|class| &class.0));
        let (mut apart, most) = (Vec::new(), SPLIT * joint.len() as f64);
        let mut size_apart = 1.0;
        for at in (0..together.len()).rev() {
            let others = || together.iter().enumerate().filter(|it| it.0 != at).map(|it| &it.1.0);
            let size = size_apart * together[at].0.len() as f64;
            // The others have at least as many combinations as the largest of them has values.
            if others().map(Numbering::len).max().is_some_and(|least| size * least as f64 <= most) {
                let rest = Numbering::joint(len, others());
                if size * rest.len() as f64 <= most {
                    (joint, size_apart) = (rest, size);
                    apart.push(together.remove(at));
                }
            }
        }
        apart.push((joint, together.into_iter().flat_map(|class| class.1).collect()));
        apart
    }

    /// The nodes of `columns`, grouped by the connected part of the pending graph that reads them.
    /// Those that nothing reads any more come last, as one class.
    fn classes(&self, columns: &Columns) -> Vec<Vec<Id>> {
        let mut parents: Vec<Id> = (0..self.program.nodes.len()).collect();
        let root = |parents: &[Id], mut id: Id| {
            while parents[id] != id {
                id = parents[id];
            }
            id
        };
        for &id in &self.pending {
            let operands = self.program.nodes[id].1.iter();
            for &operand in operands.filter(|&&it| !self.program.depends[it].is_uniform()) {
                let old = root(&parents, operand);
                (parents[old], parents[operand]) = (id, id);
            }
        }
        let class = |id: Id| if parents[id] == id { usize::MAX } else { root(&parents, id) };
        let mut ids: Vec<Id> = columns.iter().map(|column| column.0).collect();
        ids.sort_by_key(|&id| class(id));
        ids.chunk_by(|&a, &b| class(a) == class(b)).map(<[Id]>::to_vec).collect()
    }
}

/// Whether a sample shows that most rows of `columns` differ, as amounts of money do, so that
/// numbering them would not pay. If each came one and a half times, about 64 would show up twice.
fn hardly_repeat(columns: &Columns) -> bool {
    let len = columns[0].1.len();
    if len < PART {
        return false;
    }
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut rows = Vec::from_iter((0..16 * len.isqrt()).map(|_| random.random_range(0..len)));
    rows.sort_unstable();
    rows.dedup();
    let sample = |(_, all): &(Id, Vec<f64>)| Vec::from_iter(rows.iter().map(|&row| all[row]));
    let sample: Vec<Vec<f64>> = columns.iter().map(sample).collect();
    let equal = Numbering::of_columns(rows.len(), sample.iter().map(Vec::as_slice));
    let mut counts = vec![0; equal.len()];
    equal.numbers.iter().for_each(|&number| counts[number as usize] += 1);
    2 * equal.len() > rows.len() && counts.iter().filter(|&&count| count > 1).count() < 64
}

/// Fills `out` from the place `start` of the endless sequence in which each of `values` comes
/// `stride` times in turn.
fn repeat(values: &[f64], stride: usize, start: usize, mut out: &mut [f64]) {
    let (mut at, mut done) = (start / stride % values.len(), start % stride);
    while !out.is_empty() {
        let len = out.len().min(if stride == 1 { values.len() - at } else { stride - done });
        let run = out.split_off_mut(..len).expect("the run fits");
        if stride == 1 {
            run.copy_from_slice(&values[at..at + len]);
        } else {
            run.fill(values[at]);
        }
        (at, done) = (if stride == 1 || at + 1 == values.len() { 0 } else { at + 1 }, 0);
    }
}
