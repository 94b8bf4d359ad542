//! Some rows of a matrix, laid out to be applied to many lanes at once.
//!
//! Rows often share most of their terms: two shelves that hold the same total are left the same by
//! any large demand. Sorted, such rows form a prefix tree, and each shared partial sum is formed
//! once. Every row is still the plain sum of its terms, in one direction or the other.

use std::ops::Range;

use pulp::{Simd, WithSimd};
use valiter_parallel::arch;

use super::SLACK;
use super::index::Index;
use super::matrix::MatrixPart;
use crate::numbering::Numbering;
use crate::outcomes::value_at;

/// The most lanes that are summed at once, which the registers hold, and the fewest.
pub const WIDE: usize = 32;
const NARROW: usize = 8;

/// Marks a segment that ends in a partial sum, and not in a row.
const PARTIAL: u32 = 1 << 31;

/// In which direction rows are compared and summed, if they are to share terms.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    None,
    Forwards,
    Backwards,
}

/// Starts from the partial sum in the slot `from`, and adds the entries up to `end`.
struct Segment {
    from: u32,
    end: u32,
    /// A row, or [`PARTIAL`] plus a slot.
    to: u32,
}

#[derive(Default)]
pub struct Block {
    rows: usize,
    /// Where in the source each column that the block reads lies, in rising order.
    sources: Vec<usize>,
    columns: Vec<u32>,
    chances: Vec<f64>,
    /// Empty if each row is a copy of one column.
    segments: Vec<Segment>,
    /// The terms in the longest row.
    pub longest: usize,
}

impl Block {
    pub fn new(mut rows: MatrixPart, sharing: Sharing, sources: &Index, base: usize) -> Self {
        let len = rows.ends.len();
        let longest = (0..len).map(|row| rows.row(row).0.len()).max().unwrap_or(0);
        let mut block = Self { rows: len, longest, ..Self::default() };
        if longest == 1 {
            block.columns = rows.columns;
        } else if sharing == Sharing::None {
            let segment = |(to, &end)| Segment { from: 0, end, to };
            block.segments = (0..).zip(&rows.ends).map(segment).collect();
            (block.columns, block.chances) = (rows.columns, rows.chances);
        } else {
            if sharing == Sharing::Backwards {
                let mut start = 0;
                for end in rows.ends.iter().map(|&end| end as usize) {
                    rows.columns[start..end].reverse();
                    rows.chances[std::mem::replace(&mut start, end)..end].reverse();
                }
            }
            block.share(&rows);
        }
        let columns = block.columns.iter().map(|&column| column.into());
        let local = Numbering::of_keys(columns, sources.len() as u64);
        let source = |&entry: &u32| base + sources.at(block.columns[entry as usize] as usize);
        let mut sorted: Vec<(usize, usize)> = local.firsts.iter().map(source).zip(0..).collect();
        sorted.sort_unstable();
        let mut ranks = vec![0; sorted.len()];
        (0..).zip(&sorted).for_each(|(rank, column)| ranks[column.1] = rank);
        let columns = local.numbers.iter().map(|&number| ranks[number as usize]).collect();
        Self { sources: sorted.into_iter().map(|column| column.0).collect(), columns, ..block }
    }

    fn share(&mut self, rows: &MatrixPart) {
        let terms = |row: u32| {
            let (columns, chances) = rows.row(row as usize);
            columns.iter().zip(chances).map(|(&column, chance)| (column, chance.to_bits()))
        };
        let mut order: Vec<u32> = (0..rows.ends.len() as u32).collect();
        order.sort_unstable_by(|&a, &b| terms(a).cmp(terms(b)));
        let common =
            |&[a, b]: &[u32; 2]| terms(a).zip(terms(b)).take_while(|(a, b)| a == b).count();
        let shared: Vec<usize> = [0].into_iter().chain(order.array_windows().map(common)).collect();

        // From the last row back: the depths at which later rows go on from this one, rising.
        let (mut wanted, mut stops) = (Vec::new(), Vec::new());
        for (&row, &depth) in order.iter().zip(&shared).rev() {
            let own = wanted.partition_point(|&wanted| wanted <= depth);
            stops.push((terms(row).len(), row));
            stops.extend(wanted.drain(own..).rev().map(|depth| (depth, PARTIAL + depth as u32)));
            if wanted.last() != Some(&depth) {
                wanted.push(depth);
            }
        }
        for (&row, &(mut from)) in order.iter().zip(&shared) {
            let (columns, chances) = rows.row(row as usize);
            while let Some((depth, to)) = stops.pop() {
                self.columns.extend(&columns[from..depth]);
                self.chances.extend(&chances[from..depth]);
                self.segments.push(Segment {
                    from: from as u32,
                    end: self.columns.len() as u32,
                    to,
                });
                from = depth;
                if to == row {
                    break;
                }
            }
        }
    }

    /// The vector operations that it takes to apply the block.
    pub fn work(&self) -> usize {
        self.columns.len() + self.segments.len()
    }

    pub fn columns(&self) -> usize {
        self.sources.len()
    }

    /// Where each row lies in the source, if each is a copy of one column.
    pub fn copied(&self) -> Option<Vec<usize>> {
        let sources = self.columns.iter().map(|&column| self.sources[column as usize]);
        self.segments.is_empty().then(|| sources.collect())
    }

    /// Multiplies the block with the parts of `source` that start at each of `lanes`. The results
    /// have a row for each of the block's, and it returns how far apart those are.
    #[inline(never)]
    pub fn apply(&self, source: &[f64], lanes: &[usize], panel: &mut Panel) -> usize {
        let stride = if lanes.len() == 1 { 1 } else { lanes.len().next_multiple_of(NARROW) };
        let inputs = aligned(
            &mut panel.inputs,
            (self.sources.len() + self.longest + 2) * WIDE.min(stride) + SLACK,
        );
        let results = aligned(&mut panel.results, self.rows * stride + SLACK);
        let mut done = 0;
        while done < stride {
            let (block, lanes, inputs, results) =
                (self, &lanes[done..], &mut *inputs, &mut results[done..]);
            done += arch().dispatch(Strip { block, source, lanes, inputs, results, stride });
        }
        stride
    }

    /// Copies what the block reads into `inputs`, with `L` lanes side by side for each column.
    #[inline(always)]
    fn pack<const L: usize>(&self, source: &[f64], lanes: &[usize], inputs: &mut [f64]) {
        let count = runs(lanes).count();
        let gather = |lanes: &[usize], column: usize, values: &mut [f64]| {
            values
                .iter_mut()
                .zip(lanes)
                .for_each(|(value, lane)| *value = value_at(source, column + lane));
        };
        if count == 1 {
            for (values, &column) in inputs.as_chunks_mut::<L>().0.iter_mut().zip(&self.sources) {
                for ahead in (L..2 * L).step_by(NARROW).filter(|_| L > 1) {
                    valiter_memory::prefetch(
                        source.as_ptr().wrapping_add(column + lanes[0] + ahead),
                    );
                }
                match source.get(column + lanes[0]..).and_then(<[f64]>::first_chunk) {
                    Some(task) => *values = *task,
                    None => gather(lanes, column, values),
                }
            }
        } else if 3 * count <= lanes.len() {
            // Whole vectors are copied. What one brings beyond its run, the next overwrites.
            let starts: Vec<usize> = runs(lanes).flat_map(|task| task.step_by(NARROW)).collect();
            for (at, &column) in self.sources.iter().enumerate() {
                for &start in &starts {
                    let values = &mut inputs[at * L + start..][..NARROW];
                    match source
                        .get(column + lanes[start]..)
                        .and_then(<[f64]>::first_chunk::<NARROW>)
                    {
                        Some(task) => values.copy_from_slice(task),
                        None => gather(&lanes[start..], column, values),
                    }
                }
            }
        } else {
            // Neighbouring columns share lines of the cache, so each lane takes several at once.
            for (values, columns) in inputs.chunks_mut(NARROW * L).zip(self.sources.chunks(NARROW))
            {
                for (at, lane) in lanes.iter().enumerate() {
                    for (values, column) in values.as_chunks_mut::<L>().0.iter_mut().zip(columns) {
                        values[at] = value_at(source, column + lane);
                    }
                }
            }
        }
    }

    /// Sums `N` vectors of lanes at once.
    #[inline(always)]
    fn sum<S: Simd, const N: usize>(
        &self,
        simd: S,
        inputs: &mut [f64],
        results: &mut [f64],
        stride: usize,
    ) {
        let vectors = S::as_mut_simd_f64s(inputs).0.as_chunks_mut::<N>().0;
        let (inputs, partials) = vectors.split_at_mut(self.sources.len());
        let mut store = |row: usize, sums: [S::f64s; N]| {
            results[row * stride..][..N * S::F64_LANES]
                .copy_from_slice(bytemuck::cast_slice(&sums));
        };
        if self.segments.is_empty() {
            for (row, &column) in self.columns.iter().enumerate() {
                store(row, inputs[column as usize]);
            }
            return;
        }
        partials[0] = [simd.splat_f64s(0.0); N];
        let mut start = 0;
        for &Segment { from, end, to } in &self.segments {
            let (mut sums, entries) = (partials[from as usize], start..end as usize);
            start = end as usize;
            for (&column, &chance) in
                self.columns[entries.clone()].iter().zip(&self.chances[entries])
            {
                let (values, chance) = (&inputs[column as usize], simd.splat_f64s(chance));
                for at in 0..N {
                    sums[at] = simd.add_f64s(sums[at], simd.mul_f64s(chance, values[at]));
                }
            }
            match to.checked_sub(PARTIAL) {
                Some(slot) => partials[slot as usize] = sums,
                None => store(to as usize, sums),
            }
        }
    }
}

/// Applies a block to as many of the first `lanes` as suit the registers, and says how many.
struct Strip<'a> {
    block: &'a Block,
    source: &'a [f64],
    lanes: &'a [usize],
    inputs: &'a mut [f64],
    results: &'a mut [f64],
    stride: usize,
}

impl WithSimd for Strip<'_> {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let Self { block, source, lanes, inputs, results, stride } = self;
        macro_rules! apply {
            ($width:expr) => {{
                block.pack::<{ $width }>(source, &lanes[..lanes.len().min($width)], inputs);
                match S::F64_LANES {
                    8 => block.sum::<S, { $width / 8 }>(simd, inputs, results, stride),
                    4 => block.sum::<S, { $width / 4 }>(simd, inputs, results, stride),
                    2 => block.sum::<S, { $width / 2 }>(simd, inputs, results, stride),
                    _ => block.sum::<S, { $width }>(simd, inputs, results, stride),
                }
                $width
            }};
        }
        if stride == 1 {
            block.pack::<1>(source, lanes, inputs);
            block.sum::<_, 1>(pulp::Scalar::new(), inputs, results, stride);
            return 1;
        }
        match lanes.len().div_ceil(NARROW) {
            1 => apply!(NARROW),
            2 => apply!(2 * NARROW),
            3 => apply!(3 * NARROW),
            _ => apply!(WIDE),
        }
    }
}

/// Room for a block to work in.
#[derive(Default)]
pub struct Panel {
    inputs: Vec<Line>,
    results: Vec<Line>,
}

/// One line of the cache.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f64; NARROW]);

impl Panel {
    /// Those of the last [`Block::apply`], with [`SLACK`].
    pub fn results(&self) -> &[f64] {
        bytemuck::cast_slice(&self.results)
    }
}

fn aligned(lines: &mut Vec<Line>, len: usize) -> &mut [f64] {
    lines.resize(lines.len().max(len.div_ceil(NARROW)), Line([0.0; NARROW]));
    bytemuck::cast_slice_mut(lines)
}

/// The stretches in which `offsets` are consecutive.
#[inline(always)]
pub fn runs(offsets: &[usize]) -> impl Iterator<Item = Range<usize>> {
    let lengths = offsets.chunk_by(|one, next| one + 1 == *next).map(<[usize]>::len);
    lengths.scan(0, |end, len| Some(std::mem::replace(end, *end + len)..*end))
}
