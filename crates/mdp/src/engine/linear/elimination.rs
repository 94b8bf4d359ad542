//! Sparse Gaussian elimination in the form of Grassmann, Taksar and Heyman (1985). Cutting out a
//! state sends those that led to it straight to where it leads. Each pivot is a sum of chances and
//! never a difference, so every result keeps its digits however long the process takes to end.
//!
//! Each front is eliminated in a dense matrix, and hands what remains to a later one (the multifrontal
//! method).

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, Par};

use super::fronts::{Front, Fronts};
use crate::engine::wide::{MOST_WORDS, Sum, WideValues, difference};
use crate::operator::ROUNDING;
use crate::task::Task;
use crate::{Result, graph, memory};

/// The multiplications that are affordable where nothing else will do: a few seconds, and more than
/// any 5,000 states need.
pub const MOST_WORK: f64 = 1e11;
/// The pivots whose updates make one matrix product.
const PANEL: usize = 32;
/// A smaller pivot may have lost terms to underflow.
const LEAST_PIVOT: f64 = 1e-280;

/// From a state, to a state, with a chance. Any number past the last state stands for leaving.
pub type Move = (u32, u32, f64);

pub struct Elimination {
    fronts: Fronts,
    /// For each front, its own states' rows, and then each later member's chances of moving to them.
    /// A row has an entry for each member and one for leaving. Right of the diagonal it holds where
    /// the state leads, in shares of its pivot.
    factors: Vec<f64>,
    /// The chance of moving from each place to a later one, or of leaving.
    pivots: Vec<f64>,
    /// No result that involves no cancellation is off by more than this share of itself.
    pub distortion: f64,
}

impl Elimination {
    /// Eliminates `size` states, unless that takes more than `most_work` or the chances underflow.
    /// Self-loops do not matter: a state stays put with whatever chance its other `moves` leave.
    /// The order of an `earlier` elimination is kept if it fits.
    pub fn new(
        size: usize,
        moves: impl Iterator<Item = Move> + Clone,
        most_work: f64,
        earlier: Option<Self>,
        task: &mut Task,
    ) -> Result<Option<Self>> {
        let moves = moves.filter(|(from, to, _)| from != to);
        let links =
            moves.clone().map(|(from, to, _)| (from, to)).filter(|it| (it.1 as usize) < size);
        let (fronts, factors) = match earlier.filter(|it| it.fronts.hold(size, links.clone())) {
            Some(Self { fronts, factors, .. }) => (fronts, factors),
            None => {
                let Some(fronts) = Fronts::new(size, links, most_work, task)? else {
                    task.is_too_large |= most_work == MOST_WORK;
                    return Ok(None);
                };
                let entries = fronts.list.last().map_or(0, |front| front.factors.end);
                (fronts, memory::zeros(entries))
            }
        };
        let placed = moves.map(|(from, to, chance)| {
            let (from, to) = (fronts.places[from as usize], fronts.places[size.min(to as usize)]);
            (fronts.homes[from.min(to) as usize], (from, to, chance))
        });
        let (starts, moves) = graph::grouped(fronts.list.len(), placed);
        // Each step changes each row that it touches by six roundings at most. A result is a ratio of
        // sums of products with one factor from each row, so that counts twice (O'Cinneide, 1993).
        let distortion = 16.0 * ROUNDING * (factors.len() + moves.len()) as f64;
        let mut found = Self { fronts, factors, pivots: vec![0.0; size], distortion };
        found
            .factorise(|index| &moves[starts[index] as usize..starts[index + 1] as usize], task)?;
        // Only a chain that is never left has a last pivot of 0.
        Ok(found.pivots[..size - 1].iter().all(|&pivot| pivot >= LEAST_PIVOT).then_some(found))
    }

    /// `moves` gives those that each front is the first to meet, by place.
    fn factorise<'a>(
        &mut self,
        moves: impl Fn(usize) -> &'a [Move],
        task: &mut Task,
    ) -> Result<()> {
        let (fronts, size) = (&self.fronts, self.pivots.len());
        let mut handed: Vec<Vec<(&Front, Vec<f64>)>> = vec![Vec::new(); fronts.list.len()];
        let (mut local, mut matrix, mut columns) = (vec![0; size + 1], Vec::new(), Vec::new());
        for (index, front) in fronts.list.iter().enumerate() {
            let (count, width) = (front.own.len(), fronts.members(front).len() + 1);
            fronts.members(front).iter().zip(0..).for_each(|(&it, at)| local[it as usize] = at);
            local[size] = width - 1;
            matrix.clear();
            matrix.resize((width - 1) * width, 0.0);
            for &(from, to, chance) in moves(index) {
                matrix[local[from as usize] * width + local[to as usize]] += chance;
            }
            for (child, rest) in std::mem::take(&mut handed[index]) {
                columns.clear();
                columns.extend(
                    fronts.later(child).iter().map(|&it| local[it as usize]).chain([width - 1]),
                );
                for (&row, entries) in columns.iter().zip(rest.chunks_exact(columns.len())) {
                    let row = &mut matrix[row * width..][..width];
                    columns.iter().zip(entries).for_each(|(&at, entry)| row[at] += entry);
                }
            }
            for first in (0..count).step_by(PANEL) {
                let panel = first..count.min(first + PANEL);
                task.worked(panel.len() * (width - first).pow(2) / 16)?;
                eliminate(&mut matrix, width, panel, &mut self.pivots[front.own.clone()]);
            }
            let (rows, inflows) = self.factors[front.factors.clone()].split_at_mut(count * width);
            rows.copy_from_slice(&matrix[..count * width]);
            let mut rest = Vec::with_capacity((width - 1 - count) * (width - count));
            for (row, inflows) in
                matrix.chunks_exact(width).skip(count).zip(inflows.chunks_exact_mut(count))
            {
                inflows.copy_from_slice(&row[..count]);
                rest.extend_from_slice(&row[count..]);
            }
            if let Some(&parent) = fronts.later(front).first() {
                handed[fronts.homes[parent as usize] as usize].push((front, rest));
            }
        }
        Ok(())
    }

    fn parts(&self) -> impl DoubleEndedIterator<Item = FrontFactors<'_>> {
        self.fronts.list.iter().map(|front| {
            let (own, members) = (front.own.clone(), self.fronts.members(front));
            let (rows, inflows) =
                self.factors[front.factors.clone()].split_at(own.len() * (members.len() + 1));
            FrontFactors { own, members, rows, inflows }
        })
    }

    /// What each state earns of `rewards` before it moves to a later one or leaves, by place.
    fn earnings(&self, rewards: &[f64]) -> Vec<f64> {
        let mut earned = self.by_place(rewards);
        for front in self.parts() {
            for (at, row) in front.own.clone().zip(front.rows()) {
                let earlier = dot(&row[..at - front.own.start], &earned[front.own.start..]);
                earned[at] = (earned[at] + earlier) / self.pivots[at];
            }
            for (&member, inflows) in
                front.later().iter().zip(front.inflows.chunks(front.own.len()))
            {
                earned[member as usize] += dot(inflows, &earned[front.own.start..]);
            }
        }
        earned
    }

    /// The x for which x = `rewards` + Px.
    pub fn values(&self, rewards: &[f64]) -> Vec<f64> {
        let (mut values, mut known) = (self.earnings(rewards), Vec::new());
        for front in self.parts().rev() {
            known.clear();
            known.extend(front.members.iter().map(|&member| values[member as usize]));
            for (at, row) in front.rows().enumerate().rev() {
                known[at] += dot(&row[at + 1..known.len()], &known[at + 1..]);
            }
            values[front.own.clone()].copy_from_slice(&known[..front.own.len()]);
        }
        self.by_state(&values)
    }

    /// As [`Elimination::values`], with one more entry for the end. Each value is measured from that
    /// of its likeliest successor, so the differences between neighbours keep their digits too.
    pub fn wide_values(&self, rewards: &[f64]) -> WideValues {
        let (earned, end) = (self.earnings(rewards), self.pivots.len() as u32);
        let mut values = vec![[0.0; MOST_WORDS]; self.pivots.len() + 1];
        for front in self.parts().rev() {
            for (at, row) in front.rows().enumerate().rev() {
                let later = front.members[at + 1..].iter().chain([&end]).zip(&row[at + 1..]);
                let later = later.filter(|(_, chance)| **chance > 0.0);
                let likeliest = later.clone().max_by(|a, b| a.1.total_cmp(b.1));
                let base = values[*likeliest.map_or(&end, |it| it.0) as usize];
                let rise = |(&next, chance): (&u32, &f64)| {
                    chance * difference(&values[next as usize], &base)
                };
                let mut value = Sum::new(0.0);
                value.words = base;
                value.add(0, later.map(rise).sum::<f64>() + earned[front.own.start + at]);
                value.value();
                values[front.own.start + at] = value.words;
            }
        }
        let mut values = self.by_state(&values);
        values.push([0.0; MOST_WORDS]);
        values.into()
    }

    /// The x for which x = `start` + Pᵀx.
    pub fn visits(&self, start: &[f64]) -> Vec<f64> {
        let mut visits = self.by_place(start);
        for front in self.parts() {
            for (at, row) in front.rows().enumerate() {
                let arriving = visits[front.own.start + at];
                for (&next, chance) in front.members.iter().zip(row).skip(at + 1) {
                    visits[next as usize] += arriving * chance;
                }
            }
        }
        for front in self.parts().rev() {
            for at in front.own.clone().rev() {
                let inflow: f64 = front.sources(at).map(|(from, p)| visits[from] * p).sum();
                visits[at] = (visits[at] + inflow) / self.pivots[at];
            }
        }
        self.by_state(&visits)
    }

    /// A multiple of the stationary distribution of an irreducible chain that is never left; nothing
    /// if chances too small for a float could change a share that is not.
    pub fn stationary(&self) -> Option<Vec<f64>> {
        let shares = self.stationary_with(0.0);
        if shares.iter().any(|&share| share < 1e-200) {
            let agree = |(a, b): (&f64, f64)| (a - b).abs() <= 1e-9 * a + 1e-290;
            shares.iter().zip(self.stationary_with(1e-305)).all(agree).then_some(())?;
        }
        Some(self.by_state(&shares))
    }

    /// The shares by place, the largest being 1, if every chance is larger by `floor`.
    fn stationary_with(&self, floor: f64) -> Vec<f64> {
        // The shares can span more than a float's range, so each has an exponent of its own.
        let power = |exponent: i32| f64::from_bits(((exponent.max(-1023) + 1023) as u64) << 52);
        let split = |x: f64| {
            let exponent = (x.max(f64::MIN_POSITIVE).to_bits() >> 52) as i32 - 1023;
            (x * power(-exponent), exponent)
        };
        let mut shares = vec![(1.0, 0); self.pivots.len()];
        for front in self.parts().rev() {
            for at in front.own.clone().rev().filter(|at| at + 1 < self.pivots.len()) {
                let sources =
                    front.sources(at).map(|(from, chance)| (shares[from], chance + floor));
                let flows = sources.filter(|(share, chance)| share.0 * chance > 0.0);
                let top = flows.clone().map(|(share, _)| share.1).max().unwrap_or(0);
                let flow: f64 = flows.map(|(share, p)| share.0 * p * power(share.1 - top)).sum();
                let (digits, exponent) = split(flow / self.pivots[at]);
                shares[at] = (digits, top + exponent);
            }
        }
        let top = shares.iter().filter(|share| share.0 > 0.0).map(|share| share.1).max();
        shares.iter().map(|share| share.0 * power((share.1 - top.unwrap_or(0)).min(0))).collect()
    }

    fn by_place(&self, entries: &[f64]) -> Vec<f64> {
        self.fronts.order.iter().map(|&state| entries[state as usize]).collect()
    }

    fn by_state<T: Copy>(&self, entries: &[T]) -> Vec<T> {
        let mut arranged = entries[..self.pivots.len()].to_vec();
        self.fronts
            .order
            .iter()
            .zip(entries)
            .for_each(|(&state, &it)| arranged[state as usize] = it);
        arranged
    }
}

/// One front's part of the factors.
struct FrontFactors<'a> {
    own: Range<usize>,
    members: &'a [u32],
    rows: &'a [f64],
    inflows: &'a [f64],
}

impl FrontFactors<'_> {
    fn later(&self) -> &[u32] {
        &self.members[self.own.len()..]
    }

    fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.rows.chunks_exact(self.members.len() + 1)
    }

    /// The states after the own one at `place`, each with its chance of moving there.
    fn sources(&self, place: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let at = place - self.own.start;
        let rows = self.rows().skip(at + 1).chain(self.inflows.chunks_exact(self.own.len()));
        self.members[at + 1..].iter().zip(rows).map(move |(&from, row)| (from as usize, row[at]))
    }
}

/// Σ a·b over the shorter of the two. Most are too short for vectors to pay.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Cuts the states of `panel` out of a dense `matrix` whose last column is for leaving.
fn eliminate(matrix: &mut [f64], width: usize, panel: Range<usize>, pivots: &mut [f64]) {
    // In a large front, the rows and columns beyond the panel wait for one matrix product.
    let end = if width - panel.end > 16 && panel.len() > 2 { panel.end } else { width };
    crate::vectorized(
        #[inline(always)]
        || {
            for state in panel.clone() {
                let own = &mut matrix[state * width..][state + 1..width];
                let mut pivot = Sum::<2>::new(0.0);
                own.iter().for_each(|&chance| pivot.add(0, chance));
                pivots[state] = pivot.value();
                let pivot = pivots[state].max(LEAST_PIVOT);
                own.iter_mut().for_each(|chance| *chance /= pivot);
                let (above, below) = matrix.split_at_mut((state + 1) * width);
                let own = &above[state * width..][state + 1..];
                for (row, entries) in (state + 1..).zip(below.chunks_exact_mut(width)) {
                    let (inflow, until) = (entries[state], if row < end { width } else { end });
                    if inflow > 0.0 {
                        let entries = entries[state + 1..until].iter_mut();
                        entries.zip(own).for_each(|(entry, chance)| *entry += inflow * chance);
                    }
                }
            }
        },
    );
    if end < width {
        let rest = MatMut::from_row_major_slice_mut(matrix, width - 1, width);
        let rest = rest.get_mut(panel.start.., panel.start..);
        let (_, onward, inflows, rest) = rest.split_at_mut(panel.len(), panel.len());
        matmul(rest, Accum::Add, inflows, onward, 1.0, Par::Seq);
    }
}
