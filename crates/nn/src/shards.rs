//! How work is shared among threads, and the scratch memory of each.

use std::cell::RefCell;
use std::ops::Range;

use valiter_parallel::{map, threads, vectorized};

use crate::Aligned;
use crate::aligned::LINE;

/// The multiplications for which a thread is worth asking: about 3 µs, some times a hand-over.
const GRAIN: usize = 3 << 17;
/// The multiplications that take as long as to read or write a number outside a product.
pub const TOUCH: usize = 24;

/// Cuts `0..length` at multiples of `unit`, into a range for each thread that pays. An index costs
/// `cost` multiplications. Only work whose results do not depend on the cuts may be cut so.
#[inline]
pub fn cuts(
    length: usize,
    unit: usize,
    cost: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> {
    let parts = match length.saturating_mul(cost) / GRAIN {
        0 | 1 => 1,
        grains => grains.min(threads()).min(length.div_ceil(unit)),
    };
    let border = move |part| match part {
        0 => 0,
        _ if part == parts => length,
        _ => (part * length.div_ceil(unit) + parts / 2) / parts * unit,
    };
    (0..parts).map(move |part| border(part)..border(part + 1))
}

/// Does `work` on the [`cuts`] of the first `rows` rows of `values`, which hold `step` numbers each.
#[inline]
pub fn by_rows(
    mut values: &mut [f32],
    (rows, step): (usize, usize),
    cost: usize,
    work: impl Fn(Range<usize>, &mut [f32]) + Sync,
) {
    let parts = cuts(rows, 1, cost).map(|rows| (take(&mut values, rows.len() * step), rows));
    map(parts, |(values, rows)| work(rows, values));
}

/// Takes the first `count` of `values`, or all that are left.
#[inline]
pub fn take<'a>(values: &mut &'a mut [f32], count: usize) -> &'a mut [f32] {
    values.split_off_mut(..count.min(values.len())).unwrap_or_default()
}

/// Writes, or `adds`, the sum of what `work` adds to zeros for each shard of `size` of the `rows`.
pub fn sum_shards(
    sums: &mut [f32],
    adds: bool,
    (rows, size): (usize, usize),
    work: impl Fn(Range<usize>, &mut [f32]) + Sync,
) {
    thread_local!(static PARTIAL: RefCell<Vec<Aligned>> = RefCell::default());
    let (mut partial, length, at_once) = (PARTIAL.take(), sums.len(), threads());
    partial.resize_with(at_once, || Aligned::zeros(0));
    if !adds {
        sums.fill(0.0);
    }
    for wave in (0..rows).step_by(at_once * size) {
        let shards = (wave..rows).step_by(size).map(|first| first..rows.min(first + size));
        let count = shards.len().min(at_once);
        map(shards.zip(&mut partial), |(shard, partial)| {
            partial.at_least(length).fill(0.0);
            work(shard, &mut partial[..length]);
        });
        by_rows(sums, (length / LINE, LINE), count * LINE * TOUCH, |lines, sums| {
            partial[..count].iter().for_each(|terms| add(sums, &terms[lines.start * LINE..]));
        });
    }
    PARTIAL.set(partial);
}

pub fn add(sums: &mut [f32], terms: &[f32]) {
    vectorized(
        #[inline(always)]
        || sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term),
    );
}

/// Lends `work` this thread's scratch memory, which grows as it is asked to.
pub fn with_scratch(work: impl FnOnce(&mut [Aligned; 4])) {
    thread_local!(static SCRATCH: RefCell<[Aligned; 4]> = RefCell::new([0; 4].map(Aligned::zeros)));
    SCRATCH.with_borrow_mut(work);
}
