//! Threads for one call. They end with it, so a process may fork afterwards.

use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Outcomes in one part of a job: about 50 microseconds of work, several times a hand-over.
const PART: usize = 1 << 16;

/// Starting the helpers pays only once this many parts have come.
const FIRST_PARTS: usize = 16;
/// How often a thread that has run out of parts gives way before it sleeps.
const WAITS: usize = 300;

/// The calling thread and, once a job is large enough to need them, its helpers.
pub struct Team {
    threads: Option<usize>,
    parts_seen: Cell<usize>,
    helpers: OnceCell<Option<ThreadPool>>,
}

impl Team {
    /// A team of at most `threads` threads, or of one for each core.
    pub fn new(threads: Option<usize>) -> Self {
        Self { threads, parts_seen: Cell::new(0), helpers: OnceCell::new() }
    }

    /// Does `work` on every part, and returns the results in the order of the parts.
    pub fn map<P: Send, R: Send>(
        &self,
        parts: impl Iterator<Item = P>,
        work: impl Fn(P) -> R + Sync,
    ) -> Vec<R> {
        let parts: Vec<P> = parts.collect();
        self.parts_seen.set(self.parts_seen.get() + if parts.len() > 3 { parts.len() } else { 0 });
        let is_shared = parts.len() > 3 && self.parts_seen.get() > FIRST_PARTS;
        let Some(helpers) = is_shared.then(|| self.helpers()).flatten() else {
            return parts.into_iter().map(work).collect();
        };
        let mut results: Vec<Option<R>> = parts.iter().map(|_| None).collect();
        {
            let queue = Mutex::new(parts.into_iter().zip(&mut results));
            // The caller and the helpers start from opposite ends, so that on two cores a part
            // stays in the same cache from one sweep to the next.
            let take = |from_front: bool| {
                let mut queue = queue.lock().ok()?;
                if from_front { queue.next() } else { queue.next_back() }
            };
            let drain = |from_front| {
                while let Some((part, result)) = take(from_front) {
                    *result = Some(work(part));
                }
            };
            let busy = AtomicUsize::new(helpers.current_num_threads() + 1);
            let share = |from_front| {
                drain(from_front);
                // Waking a thread takes longer than the last part mostly does, so none sleeps yet.
                busy.fetch_sub(1, Ordering::Relaxed);
                for _ in (0..WAITS).take_while(|_| busy.load(Ordering::Relaxed) > 0) {
                    std::thread::yield_now();
                }
            };
            helpers.in_place_scope(|scope| {
                scope.spawn_broadcast(|_, _| share(false));
                share(true);
            });
        }
        results.into_iter().flatten().collect()
    }

    fn helpers(&self) -> Option<&ThreadPool> {
        let start = || {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let count = self.threads.map_or(cores, |threads| threads.min(cores)).checked_sub(1)?;
            (count > 0).then(|| ThreadPoolBuilder::new().num_threads(count).build().ok())?
        };
        self.helpers.get_or_init(start).as_ref()
    }
}

/// Cuts `0..len` into parts of about equal work, given the work that lies `before` each index.
/// The cuts depend on the model alone, so no result depends on the number of threads.
pub fn parts(len: usize, before: impl Fn(usize) -> usize) -> Vec<Range<usize>> {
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

/// Hands out consecutive pieces of a slice, one to each part of a job.
pub struct Pieces<'a, T>(pub &'a mut [T]);

impl<'a, T> Pieces<'a, T> {
    /// The next `len` items.
    pub fn take(&mut self, len: usize) -> &'a mut [T] {
        self.0.split_off_mut(..len).expect("the parts fit in the slice")
    }
}
