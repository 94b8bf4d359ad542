//! Cutting work into parts for the threads.

use std::cell::Cell;
use std::ops::Range;

use valiter_parallel::Pool;

/// Outcomes in one part of a job: about 50 microseconds of work, several times a hand-over.
const PART: usize = 1 << 16;

/// A pool that stays unused until enough work has come to pay for starting its threads.
pub struct LazyPool {
    pool: Pool,
    /// The parts so far, in jobs of more than three.
    seen: Cell<usize>,
}

impl LazyPool {
    /// With so many `threads`, or one for each core.
    pub fn new(threads: Option<usize>) -> Self {
        Self { pool: Pool::new(threads), seen: Cell::new(0) }
    }

    /// Does `work` on every part, and returns the results in the order of the parts.
    pub fn map<P: Send, R: Send>(
        &self,
        parts: impl IntoIterator<Item = P>,
        work: impl Fn(P) -> R + Sync,
    ) -> Vec<R> {
        let parts = parts.into_iter();
        let (fewest, most) = parts.size_hint();
        self.seen
            .update(|seen| seen + Some(most.unwrap_or(fewest)).filter(|&it| it > 3).unwrap_or(0));
        if self.seen.get() > 16 { self.pool.map(parts, work) } else { parts.map(work).collect() }
    }
}

/// Cuts `0..len` into parts of about equal work, given the work that lies `before` each index.
/// The cuts depend on the model alone, so no result depends on the number of threads.
pub fn balanced(len: usize, before: impl Fn(usize) -> usize) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = 0;
    while start < len {
        let enough = before(start) + start + PART;
        let (mut low, mut high) = (start + 1, len);
        while low < high {
            let middle = low.midpoint(high);
            if before(middle) + middle < enough { low = middle + 1 } else { high = middle }
        }
        parts.push(start..low);
        start = low;
    }
    parts
}

/// Cuts `0..len` into ranges of `size`, and a shorter last one.
pub fn ranges(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..len).step_by(size.max(1)).map(move |start| start..len.min(start + size.max(1)))
}

/// Hands out consecutive pieces of a slice, one to each part of a job.
pub struct Pieces<'a, T>(pub &'a mut [T]);

impl<'a, T> Pieces<'a, T> {
    /// The next `len` items.
    pub fn take(&mut self, len: usize) -> &'a mut [T] {
        self.0.split_off_mut(..len).expect("the parts fit in the slice")
    }
}
