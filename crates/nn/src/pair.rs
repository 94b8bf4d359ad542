//! Two threads that hand work over in well under a microsecond.
//!
//! An update takes tens of microseconds, less than a thread pool needs to wake a worker. So the
//! helper spins for a while after each job. A job that it has not begun by the time the caller is
//! free goes back to the caller, so a helper without a core costs little.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How long a waiting thread keeps its core to itself.
const SPIN: Duration = Duration::from_micros(20);
/// How long the helper stays awake without work.
const AWAKE: Duration = Duration::from_micros(1000);

/// The calling thread and perhaps one helper, which ends when this is dropped.
pub struct Pair {
    slot: Arc<Slot>,
    helper: Option<JoinHandle<()>>,
}

#[derive(Default)]
#[repr(align(128))]
struct Slot {
    /// A `&mut dyn FnMut()` on the caller's stack. Whoever swaps it out runs it.
    job: AtomicPtr<()>,
    done: AtomicBool,
    /// Only a hint: a helper that misses its call loses one job to the caller.
    asleep: AtomicBool,
    closed: AtomicBool,
}

type Job<'a> = &'a mut (dyn FnMut() + Send);

impl Pair {
    /// A pair with a helper, if `threads` and the machine both allow two threads.
    pub fn new(threads: usize) -> Self {
        let slot = Arc::new(Slot::default());
        let shared = slot.clone();
        let wanted = threads > 1 && thread::available_parallelism().is_ok_and(|n| n.get() > 1);
        let spawn = || thread::Builder::new().spawn(move || shared.serve()).ok();
        Self { slot, helper: wanted.then(spawn).flatten() }
    }

    /// Runs both functions, at the same time if the helper is free.
    pub fn join<A, B: Send>(
        &mut self,
        first: impl FnOnce() -> A,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let Some(helper) = &self.helper else { return (first(), second()) };
        let (mut second, mut theirs) = (Some(second), None);
        let mut run = || theirs = second.take().map(|work| catch_unwind(AssertUnwindSafe(work)));
        let mut job: Job<'_> = &mut run;
        let asleep = self.slot.asleep.load(Relaxed);
        self.slot.done.store(false, Relaxed);
        self.slot.job.store((&raw mut job).cast(), Release);
        if asleep {
            helper.thread().unpark();
        }
        // Unwinding must wait too, for the helper may be using this stack frame.
        let ours = catch_unwind(AssertUnwindSafe(first));
        if self.slot.job.load(Relaxed).is_null()
            || self.slot.job.swap(null_mut(), Acquire).is_null()
        {
            wait(|| self.slot.done.load(Acquire), thread::yield_now);
        } else {
            job();
        }
        match (ours, theirs.expect("one of the two threads ran the job")) {
            (Ok(ours), Ok(theirs)) => (ours, theirs),
            (Err(panic), _) | (_, Err(panic)) => resume_unwind(panic),
        }
    }
}

impl Slot {
    fn serve(&self) {
        let sleep = || {
            self.asleep.store(true, Relaxed);
            thread::park();
            self.asleep.store(false, Relaxed);
        };
        while !self.closed.load(Relaxed) {
            wait(|| !self.job.load(Relaxed).is_null() || self.closed.load(Relaxed), sleep);
            let job = self.job.swap(null_mut(), Acquire);
            if !job.is_null() {
                // SAFETY: the swap made the job ours alone, and `join` keeps it alive until `done`.
                unsafe { (*job.cast::<Job<'_>>())() };
                self.done.store(true, Release);
            }
        }
    }
}

/// Spins until `ready`, then offers the core to others, and at last calls `rest` between looks.
fn wait(ready: impl Fn() -> bool, rest: impl Fn()) {
    let mut began = None;
    loop {
        for _ in 0..16 {
            if ready() {
                return;
            }
            std::hint::spin_loop();
        }
        match began.get_or_insert_with(Instant::now).elapsed() {
            waited if waited < SPIN => {}
            waited if waited < AWAKE => thread::yield_now(),
            _ => {
                rest();
                began = None;
            }
        }
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        self.slot.closed.store(true, Relaxed);
        if let Some(helper) = self.helper.take() {
            helper.thread().unpark();
            let _ = helper.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_job_runs_once_and_a_panic_reaches_the_caller() {
        let (mut pair, mut counts) = (Pair::new(2), [0u64; 2]);
        for round in 0..20_000u64 {
            let [first, second] = &mut counts;
            let busy = || (0..round % 500).for_each(|step| _ = std::hint::black_box(step));
            pair.join(|| (busy(), *first += 1), || *second += round);
        }
        assert_eq!(counts, [20_000, 19_999 * 10_000]);
        let slow = || thread::sleep(Duration::from_millis(5));
        assert!(
            catch_unwind(AssertUnwindSafe(|| pair.join(slow, || panic!("on purpose")))).is_err()
        );
        assert_eq!(pair.join(|| 1, || 2), (1, 2));
    }
}
