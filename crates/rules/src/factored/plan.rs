//! Variable elimination: in which order a circuit's layers are applied, and which are multiplied
//! out beforehand. The tables between the resulting passes are the post-decision states.

use std::ops::Range;

use super::MOST_ENTRIES;
use super::index::{Axis, volume};
use super::matrix::Factor;

/// Rough costs in processor cycles: of making one entry of a product; of applying an entry to a
/// vector of eight lanes; and of reading or writing one entry of a table.
const BUILD: f64 = 15.0;
const APPLY: f64 = 1.2;
const MOVE: f64 = 1.0;
/// What each entry, row and column costs anew for each group of lanes, however few those are.
const VISIT: f64 = 6.0;
/// A table of more entries than this leaves the cache, and each then costs so many cycles more.
const CACHED: f64 = 1e6;
const FETCH: f64 = 5.0;
/// A table of more entries than this, and than eight times the values, decides whether the model
/// fits in memory. It is avoided at almost any price.
const VAST: f64 = 1e8;
const HOLD: f64 = 500.0;
/// The share of a row's entries that is expected to be left once rows share their terms.
const SHARING: f64 = 0.3;

/// The cycles to apply a matrix along so many `lanes`.
pub fn pass_cost(rows: f64, columns: f64, entries: f64, lanes: f64) -> f64 {
    let lanes_at_once = (lanes / 32.0).ceil();
    entries * APPLY * (lanes / 8.0).ceil()
        + (rows + columns) * lanes * MOVE
        + (entries + rows + columns) * lanes_at_once * VISIT
}

/// What a layer, with all that feeds it, does.
#[derive(Clone, Copy)]
struct Lineage {
    /// The factor by which it makes the table grow, in the order of time.
    growth: f64,
    reads_variables: bool,
    is_random: bool,
}

impl Lineage {
    /// What shrinks the table comes first. What only renumbers it or only draws comes last, which
    /// puts it beside the layer that reads it.
    fn rank(self) -> (u8, u64) {
        let kind = match self.reads_variables {
            true if self.is_random || self.growth < 0.75 => 0,
            true => 1,
            false => 2,
        };
        (kind, self.growth.to_bits())
    }
}

/// Puts `layers` in depth-first order, so that those that belong together are neighbours.
pub fn order(layers: Vec<Factor>, sizes: &[usize]) -> Vec<Factor> {
    let maker = |axis: &Axis| layers.iter().position(|layer| layer.outputs.contains(axis));
    let (mut lineages, mut feeders) = (Vec::<Lineage>::new(), Vec::new());
    for layer in &layers {
        let mut own: Vec<usize> = layer.inputs.iter().filter_map(maker).collect();
        let reads_variables = own.len() < layer.inputs.len();
        own.sort_by_key(|&feeder| (lineages[feeder].rank(), feeder));
        own.dedup();
        let growth = volume(&layer.outputs, sizes) / volume(&layer.inputs, sizes);
        let alone = Lineage { growth, reads_variables, is_random: !layer.rows.is_certain() };
        lineages.push(own.iter().map(|&feeder| lineages[feeder]).fold(alone, |all, one| Lineage {
            growth: all.growth * one.growth,
            reads_variables: all.reads_variables || one.reads_variables,
            is_random: all.is_random || one.is_random,
        }));
        feeders.push(own);
    }
    let is_last = |layer: &usize| !feeders.iter().flatten().any(|feeder| feeder == layer);
    let mut lasts: Vec<usize> = (0..layers.len()).filter(is_last).collect();
    lasts.sort_by(|&a, &b| lineages[a].growth.total_cmp(&lineages[b].growth));

    fn visit(
        at: usize,
        feeders: &[Vec<usize>],
        waiting: &mut [Option<Factor>],
        done: &mut Vec<Factor>,
    ) {
        if let Some(layer) = waiting[at].take() {
            feeders[at].iter().for_each(|&feeder| visit(feeder, feeders, waiting, done));
            done.push(layer);
        }
    }
    let (mut waiting, mut done): (Vec<_>, _) = (layers.into_iter().map(Some).collect(), Vec::new());
    lasts.into_iter().for_each(|last| visit(last, &feeders, &mut waiting, &mut done));
    done
}

/// The axes of the table before each of `layers`, and after the last, where they are `last`.
pub fn tables(layers: &[Factor], last: Vec<Axis>) -> Vec<Vec<Axis>> {
    let mut tables = vec![last];
    for layer in layers.iter().rev() {
        let passing = tables[0].iter().filter(|axis| !layer.outputs.contains(axis));
        tables.insert(0, layer.inputs.iter().chain(passing).copied().collect());
    }
    tables
}

/// Cuts `layers` into the runs that are cheapest to build once and apply so many times.
pub fn cut(layers: &[Factor], last: Vec<Axis>, sizes: &[usize], uses: f64) -> Vec<Range<usize>> {
    let vast = VAST.max(8.0 * volume(&last, sizes));
    let tables = tables(layers, last);
    // The cheapest way through the first so many layers, and where its last run starts.
    let mut best = vec![(f64::INFINITY, 0); layers.len() + 1];
    best[0].0 = 0.0;
    for start in 0..layers.len() {
        let (mut width, mut building) = (1.0_f64, 0.0);
        for end in start + 1..=layers.len() {
            let only = |of: usize, not: usize| {
                volume(tables[of].iter().filter(|axis| !tables[not].contains(axis)), sizes)
            };
            let (rows, columns) = (only(start, end), only(end, start));
            let terms = width * layers[end - 1].width();
            if end > start + 1 && (rows * terms).max(columns) > MOST_ENTRIES {
                break;
            }
            (width, building) = (terms.min(columns), building + BUILD * rows * terms);
            let lanes = volume(&tables[start], sizes) / rows;
            let entries = rows * (1.0 + (width - 1.0) * SHARING);
            let fetching = match rows * lanes {
                table if start == 0 || table <= CACHED => 0.0,
                table => table * if table > vast { HOLD } else { FETCH },
            };
            let cost = best[start].0
                + building
                + uses * (pass_cost(rows, columns, entries, lanes) + fetching);
            if cost < best[end].0 {
                best[end] = (cost, start);
            }
        }
    }
    let (mut runs, mut end) = (Vec::new(), layers.len());
    while runs.is_empty() || end > 0 {
        runs.insert(0, best[end].1..end);
        end = best[end].1;
    }
    runs
}
