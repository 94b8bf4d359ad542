//! A proof for shares that nearly balance, by backward error. Sending each state's imbalance along a
//! spanning tree balances them exactly, in a chain whose tree edges have slightly other chances. The
//! ratio of two shares is one of sums of products with at most one factor from each row (the Markov
//! chain tree theorem), so it moves by no more than those changes, added up and counted twice.

use super::flow::Flow;
use crate::engine::Sum;
use crate::model::Rows;
use crate::operator::{NONE, ROUNDING};

/// An edge of the tree, and the flow along it.
#[derive(Clone, Copy)]
struct Edge {
    ends: [u32; 2],
    flow: f64,
}

/// The most by which any of `shares` can be off, as a share of itself, from some one multiple of the
/// stationary distribution of the irreducible chain `rows`.
pub fn distortion(rows: &Rows, shares: &[f64]) -> f64 {
    let states = rows.states();
    let mut residuals = vec![Sum::<2>::new(0.0); states];
    Flow::new(rows, 1.0, []).subtract(shares, &mut residuals);
    let mut imbalances: Vec<f64> = residuals.iter_mut().map(Sum::value).collect();
    let rounding = |it: &Sum<2>| it.error() + states as f64 * ROUNDING * it.words[0].abs();
    let blur: f64 = residuals.iter().map(rounding).sum();

    // A leaf hands its imbalance over its only edge, which is then the exclusive or of those left.
    let (edges, mut links) = (heavy_tree(rows, shares), vec![(0_u32, 0_u32); states]);
    for (edge, index) in edges.iter().zip(0..) {
        for end in edge.ends.map(|end| end as usize) {
            links[end] = (links[end].0 + 1, links[end].1 ^ index);
        }
    }
    let mut change = if edges.len() + 1 == states { 0.0 } else { f64::INFINITY };
    for first in 0..states {
        let mut leaf = first;
        while let (1, index) = links[leaf] {
            let Edge { ends: [from, to], flow } = edges[index as usize];
            let other = (from ^ to) as usize ^ leaf;
            change += (imbalances[leaf].abs() + blur) / flow;
            imbalances[other] += imbalances[leaf];
            (links[leaf].0, links[other]) = (0, (links[other].0 - 1, links[other].1 ^ index));
            leaf = other;
        }
    }
    2.01 * change + 2.0 * rows.defect
}

/// Joins each set of states by its largest flow to another, until one set is left (Borůvka).
fn heavy_tree(rows: &Rows, shares: &[f64]) -> Vec<Edge> {
    fn root(parents: &mut [u32], mut set: u32) -> u32 {
        while parents[set as usize] != set {
            parents[set as usize] = parents[parents[set as usize] as usize];
            set = parents[set as usize];
        }
        set
    }
    let (mut sets, mut edges) = (Vec::from_iter(0..rows.end()), Vec::with_capacity(rows.states()));
    loop {
        let mut heaviest = vec![Edge { ends: [NONE; 2], flow: 1e-290 }; rows.states()];
        for ((state, &set), share) in (0..).zip(&sets).zip(shares) {
            let best = &mut heaviest[set as usize];
            for (next, chance) in rows.entries(state as usize) {
                if share * chance > best.flow && sets[next] != set {
                    *best = Edge { ends: [state, next as u32], flow: share * chance };
                }
            }
        }
        let before = edges.len();
        for edge in heaviest.into_iter().filter(|edge| edge.ends[0] != NONE) {
            let [from, to] = edge.ends.map(|end| root(&mut sets, end));
            if from != to {
                sets[from as usize] = to;
                edges.push(edge);
            }
        }
        if edges.len() == before || edges.len() + 1 == rows.states() {
            return edges;
        }
        (0..rows.end()).for_each(|state| sets[state as usize] = root(&mut sets, state));
    }
}
