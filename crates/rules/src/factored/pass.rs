//! One pass of variable elimination: a matrix applied along some axes of a table, for each
//! combination of the others. Those are its lanes. It works in tiles, of a block of rows by some
//! lanes, that stay in the cache.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Mutex;

use valiter_mdp::{Result, Task, ranges};

use super::block::{Block, Panel, Sharing, WIDE, runs};
use super::index::{Axis, Index, Layout, volume};
use super::matrix::Product;
use super::shared::SharedSlice;
use super::{SLACK, check_entries, plan};
use crate::parts;

/// The most rows in a block. More would share more terms, but leave the cache.
const BLOCK_ROWS: usize = 512;
const BLOCK_TERMS: f64 = 131072.0;
/// The entries in a tile, and the cycles of work that one thread takes at a time.
const TILE_ENTRIES: usize = 1 << 16;
const PART_CYCLES: f64 = 262144.0;

/// Some states, and for each where in `expected` the values of its actions start.
pub struct Tile<'a> {
    pub states: &'a [usize],
    pub places: &'a [usize],
    pub expected: &'a [f64],
}

pub struct Pass {
    blocks: Vec<Block>,
    block_rows: usize,
    lane_sources: Index,
    row_targets: Index,
    lane_targets: Index,
    /// How many actions there are among the rows and among the lanes. They change fastest there.
    row_actions: usize,
    lane_actions: usize,
    /// If the pass is small and only copies runs of entries: their targets, sources and lengths.
    copies: Option<Vec<[usize; 3]>>,
    pub roundings: usize,
    pub cost: f64,
    spare: Mutex<Vec<Scratch>>,
}

#[derive(Default)]
struct Scratch {
    panel: Panel,
    lane_sources: Vec<usize>,
    row_targets: Vec<usize>,
    lane_targets: Vec<usize>,
    expected: Vec<f64>,
    states: Vec<usize>,
    places: Vec<usize>,
}

/// The tables on either side of a pass.
pub struct Sides<'a> {
    pub source: &'a Layout,
    /// The axes of the result, in row order.
    pub target: &'a [Axis],
    /// The last of them, if the result is to be [visited](Pass::visit) and not stored.
    pub actions: Option<&'a [Axis]>,
}

impl Pass {
    /// A pass that will be applied about so many times.
    pub fn new(
        product: &Product,
        sides: Sides,
        sizes: &[usize],
        uses: f64,
        task: &Task,
    ) -> Result<Self> {
        let mut lanes = sides.target.to_vec();
        lanes.retain(|axis| !product.inputs.contains(axis));
        let actions = sides.actions.unwrap_or_default();
        if sides.actions.is_some() {
            // A visitor takes the states in any order, so they follow the source's.
            let states = lanes.iter().filter(|axis| !actions.contains(axis)).count();
            lanes[..states].sort_by_key(|&axis| Reverse(sides.source.stride(axis).wrapping_sub(1)));
        }
        let actions =
            |axes: &[Axis]| volume(actions.iter().filter(|it| axes.contains(it)), sizes) as usize;
        let (row_actions, lane_count) = (actions(&product.inputs), volume(&lanes, sizes));
        let block_rows = ((BLOCK_TERMS / product.width()) as usize).clamp(64, BLOCK_ROWS);
        let block_rows = block_rows.next_multiple_of(row_actions);
        let sources = sides.source.index(&product.outputs, sizes);
        let block = |rows: Range<usize>, sharing| {
            let (rows, terms) = product.rows(rows);
            (Block::new(rows, sharing, &sources, sides.source.base), terms)
        };
        let (parts, mut sharing) = (ranges(product.len(), block_rows), Sharing::None);
        if uses * lane_count >= 200.0
            && let Some(middle) = parts.clone().nth(parts.clone().count() / 2)
        {
            let work = |sharing: &Sharing| block(middle.clone(), *sharing).0.work();
            let all = [Sharing::None, Sharing::Backwards, Sharing::Forwards];
            sharing = all.into_iter().min_by_key(work).unwrap_or(sharing);
        }
        let (mut blocks, mut work, mut most_terms) = (Vec::new(), 0, 0);
        let keep = |(block, terms): (Block, usize)| {
            (work, most_terms) = (work + block.work(), most_terms.max(terms + block.longest));
            blocks.push(block);
            check_entries(work as f64)
        };
        parts::stream(task, parts, |rows| block(rows, sharing), keep)?;
        let columns = blocks.iter().map(Block::columns).sum::<usize>() as f64;
        let target = Layout::dense(sides.target, sizes);
        let pass = Self {
            cost: plan::pass_cost(product.len() as f64, columns, work as f64, lane_count),
            roundings: product.roundings(most_terms),
            lane_sources: sides.source.index(&lanes, sizes),
            row_targets: target.index(&product.inputs, sizes),
            lane_targets: target.index(&lanes, sizes),
            lane_actions: actions(&lanes),
            copies: None,
            spare: Mutex::default(),
            blocks,
            block_rows,
            row_actions,
        };
        Ok(Self { copies: (uses > 1.0).then(|| pass.as_copies()).flatten(), ..pass })
    }

    /// The entries in its result.
    pub fn len(&self) -> usize {
        self.row_targets.len() * self.lane_targets.len()
    }

    /// Writes the result to `target`.
    pub fn store(&self, source: &[f64], target: &mut [f64], task: &Task) -> Result<()> {
        if let Some(copies) = &self.copies {
            for &[to, from, len] in copies {
                match source.get(from..from + len) {
                    Some(values) => target[to..to + len].copy_from_slice(values),
                    None => target[to..to + len].fill(crate::outcomes::value_at(source, from)),
                }
            }
            return Ok(());
        }
        let (target, lanes) = (SharedSlice::new(target), self.lane_targets.len());
        let span =
            lanes.div_ceil(lanes.div_ceil(self.most_lanes())).next_multiple_of(WIDE).min(lanes);
        let blocks = PART_CYCLES / self.cost * (self.blocks.len() * lanes.div_ceil(span)) as f64;
        let parts = ranges(lanes, span).flat_map(|lanes| {
            ranges(self.blocks.len(), blocks as usize).map(move |blocks| (blocks, lanes.clone()))
        });
        let work = |(blocks, lanes): (Range<usize>, Range<usize>)| {
            self.with_scratch(|scratch| {
                for block in blocks {
                    let stride = self.multiply(block, lanes.clone(), source, scratch);
                    let Scratch { panel, row_targets, lane_targets, .. } = scratch;
                    scatter(panel.results(), stride, row_targets, lane_targets, |at, values| {
                        // SAFETY: each row and lane has a place of its own, and is in just one tile.
                        unsafe { target.write(at, values) }
                    });
                }
            })
        };
        parts::map(task, parts, work).map(drop)
    }

    /// Hands the result to `visit` piece by piece, without storing it. Its axes must be all the
    /// variables. Each state is in one tile.
    pub fn visit<R: Send>(
        &self,
        source: &[f64],
        task: &Task,
        visit: impl Fn(Tile) -> R + Sync,
    ) -> Result<Vec<R>> {
        let (lanes, actions) = (self.lane_targets.len(), self.row_actions * self.lane_actions);
        let (states, most) =
            (lanes / self.lane_actions, self.most_lanes().div_ceil(self.lane_actions));
        // Whole lines of the cache, where the states are neighbours.
        let span = if most < 16 || states <= most {
            states.div_ceil(states.div_ceil(most))
        } else {
            most / 8 * 8
        };
        let tiles = ranges(lanes, span * self.lane_actions)
            .flat_map(|lanes| (0..self.blocks.len()).map(move |block| (block, lanes.clone())));
        parts::map(task, tiles, |(block, lanes)| {
            self.with_scratch(|scratch| {
                let stride = self.multiply(block, lanes, source, scratch);
                let Scratch { panel, row_targets, lane_targets, expected, states, places, .. } =
                    scratch;
                // Where the rows hold actions, those of each state must first be brought together.
                let is_ready = self.row_actions == 1 || stride == 1;
                let by_lane = localize(lane_targets, self.lane_actions, actions, actions);
                let row_stride =
                    if is_ready { stride * self.row_actions } else { by_lane.len() * actions };
                let by_row = localize(row_targets, self.row_actions, actions, row_stride);
                if !is_ready {
                    expected.resize(expected.len().max(by_row.len() * row_stride + SLACK), 0.0);
                    scatter(panel.results(), stride, row_targets, lane_targets, |at, values| {
                        expected[at..at + values.len()].copy_from_slice(values)
                    });
                }
                // Neighbouring states are listed together, as their values share lines of the cache.
                let step = |side: &[(usize, usize)]| {
                    side.get(1).map_or(usize::MAX, |it| it.0.abs_diff(side[0].0))
                };
                let (outer, inner) = if step(&by_lane) < step(&by_row) {
                    (&by_row, &by_lane)
                } else {
                    (&by_lane, &by_row)
                };
                states.clear();
                places.clear();
                for (state, place) in outer {
                    states.extend(inner.iter().map(|inner| state + inner.0));
                    places.extend(inner.iter().map(|inner| place + inner.1));
                }
                visit(Tile {
                    states,
                    places,
                    expected: if is_ready { panel.results() } else { expected },
                })
            })
        })
    }

    fn most_lanes(&self) -> usize {
        (TILE_ENTRIES / self.block_rows.min(self.row_targets.len())).max(WIDE)
    }

    /// Works out one tile in `scratch`, with where its rows and lanes belong. Returns how far apart
    /// the rows of its results are.
    fn multiply(
        &self,
        block: usize,
        lanes: Range<usize>,
        source: &[f64],
        scratch: &mut Scratch,
    ) -> usize {
        let first = block * self.block_rows;
        let rows = first..self.row_targets.len().min(first + self.block_rows);
        self.row_targets.fill(rows, &mut scratch.row_targets);
        self.lane_targets.fill(lanes.clone(), &mut scratch.lane_targets);
        self.lane_sources.fill(lanes, &mut scratch.lane_sources);
        self.blocks[block].apply(source, &scratch.lane_sources, &mut scratch.panel)
    }

    fn as_copies(&self) -> Option<Vec<[usize; 3]>> {
        let rows = (self.len() <= TILE_ENTRIES).then(|| self.blocks.iter().map(Block::copied))?;
        let rows = rows.collect::<Option<Vec<_>>>()?.concat();
        let [sources, targets] =
            [&self.lane_sources, &self.lane_targets].map(|it| it.get(0..it.len()));
        let mut copies: Vec<[usize; 3]> = Vec::new();
        for (row_source, row_target) in
            rows.into_iter().zip(self.row_targets.get(0..self.row_targets.len()))
        {
            for (source, target) in sources.iter().zip(&targets) {
                let (to, from) = (row_target + target, row_source + source);
                match copies.last_mut() {
                    Some([first, start, len]) if (*first + *len, *start + *len) == (to, from) => {
                        *len += 1
                    }
                    _ => copies.push([to, from, 1]),
                }
            }
        }
        (4 * copies.len() <= self.len()).then_some(copies)
    }

    fn with_scratch<R>(&self, work: impl FnOnce(&mut Scratch) -> R) -> R {
        let spare = || self.spare.lock().expect("nothing panics under the lock");
        let mut scratch = spare().pop().unwrap_or_default();
        let result = work(&mut scratch);
        spare().push(scratch);
        result
    }
}

/// Takes `targets` in a table of all states by all `actions`, with `own` actions for each state,
/// and points them at a table of just their states, `stride` apart. Returns each state with its
/// place there.
fn localize(
    targets: &mut [usize],
    own: usize,
    actions: usize,
    stride: usize,
) -> Vec<(usize, usize)> {
    let localize = |(at, targets): (usize, &mut [usize])| {
        let first = targets[0];
        targets.iter_mut().for_each(|target| *target = *target - first + at * stride);
        (first / actions, at * stride)
    };
    targets.chunks_mut(own).enumerate().map(localize).collect()
}

/// Calls `write` with each stretch of `results`, whose rows are `stride` apart, and its target.
#[inline(always)]
fn scatter(
    results: &[f64],
    stride: usize,
    rows: &[usize],
    lanes: &[usize],
    mut write: impl FnMut(usize, &[f64]),
) {
    if let [lane] = lanes {
        return runs(rows).for_each(|task| write(rows[task.start] + lane, &results[task]));
    }
    let runs: Vec<Range<usize>> = runs(lanes).collect();
    for (row, results) in rows.iter().zip(results.chunks(stride)) {
        if 4 * runs.len() > lanes.len() {
            lanes.iter().zip(results).for_each(|(lane, &result)| write(row + lane, &[result]));
        } else {
            runs.iter().for_each(|task| write(row + lanes[task.start], &results[task.clone()]));
        }
    }
}
