//! Fork and join, for jobs as short as a few microseconds.
//!
//! A work-stealing library wakes its workers through the kernel and moves parts between caches at
//! will (`benchmarks/kernels` times rayon). Here helpers spin for a while after each job, and each
//! thread is dealt the same run of parts every time. A thread that is done takes parts from the end
//! of the others' runs, so a helper without a core costs little.

use std::any::Any;
use std::cell::{Cell, UnsafeCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;

/// How long a waiting thread keeps its core to itself.
const SPIN: Duration = Duration::from_micros(20);
/// How long a helper stays awake without work.
const AWAKE: Duration = Duration::from_micros(1000);
const MOST_THREADS: usize = 256;
/// The most parts of a job that lie on the stack.
const FEW_PARTS: usize = 32;

/// The calling thread and its helpers. Each starts when it is first dealt a part, and all end with
/// the pool, so a process may fork afterwards.
pub struct Pool {
    threads: Option<usize>,
    shared: OnceLock<Arc<Shared>>,
    installed: AtomicBool,
}

struct Shared {
    slots: Box<[Slot]>,
    helpers: Mutex<Vec<JoinHandle<()>>>,
    closed: AtomicBool,
    this: Weak<Self>,
}

/// What one thread has been dealt.
#[derive(Default)]
#[repr(align(128))]
struct Slot {
    /// The parts that nobody has claimed: the first in the low half, and the end in the high.
    parts: AtomicU64,
    /// Their job. It is alive, and stays here, for whoever has claimed one.
    job: AtomicPtr<Job<'static>>,
    helper: Padded<OnceLock<Option<Thread>>>,
}

#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

/// The slots that a thread may deal to. The first stands for that thread itself.
#[derive(Clone, Copy)]
struct Team {
    shared: *const Shared,
    first: usize,
    size: usize,
}

const ALONE: Team = Team { shared: std::ptr::null(), first: 0, size: 1 };

thread_local!(static TEAM: Cell<Team> = const { Cell::new(ALONE) });

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    team: Team,
    parts: usize,
    unfinished: Padded<AtomicUsize>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The cores that this process may use.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The threads that [`map`] would use here: 1 outside a pool, and within a part its share of them.
#[inline]
pub fn threads() -> usize {
    TEAM.get().size
}

/// Runs `work` with at most so many of the [`threads`], as a small job should.
#[inline]
pub fn at_most<R>(threads: usize, work: impl FnOnce() -> R) -> R {
    let team = TEAM.get();
    let outcome = Team { size: threads.clamp(1, team.size), ..team }.lead(work);
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

impl Pool {
    /// A pool of `threads` threads, or of one for each core. It costs nothing until it is used.
    pub fn new(threads: Option<usize>) -> Self {
        Self { threads, shared: OnceLock::new(), installed: AtomicBool::new(false) }
    }

    /// Its threads, with the caller.
    pub fn threads(&self) -> usize {
        self.shared().slots.len()
    }

    /// Runs `work` on this thread, with the pool behind its calls of [`map`] and [`join`]. A pool
    /// that is installed already adds no threads.
    pub fn install<R>(&self, work: impl FnOnce() -> R) -> R {
        if self.installed.swap(true, Acquire) {
            return work();
        }
        let team = Team { shared: self.shared(), first: 0, size: self.threads() };
        let outcome = team.lead(work);
        self.installed.store(false, Release);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// [`map`] on this pool.
    pub fn map<P: Send, R: Send>(
        &self,
        parts: impl IntoIterator<Item = P>,
        work: impl Fn(P) -> R + Sync,
    ) -> Vec<R> {
        self.install(|| map(parts, work))
    }

    fn shared(&self) -> &Shared {
        self.shared.get_or_init(|| {
            let threads = self.threads.unwrap_or_else(cores).clamp(1, MOST_THREADS);
            Arc::new_cyclic(|this| Shared {
                slots: (0..threads).map(|_| Slot::default()).collect(),
                helpers: Mutex::default(),
                closed: AtomicBool::new(false),
                this: this.clone(),
            })
        })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let Some(shared) = self.shared.get() else { return };
        shared.closed.store(true, Release);
        let helpers = std::mem::take(&mut *shared.helpers.lock().expect("nothing panics in it"));
        helpers.iter().for_each(|helper| helper.thread().unpark());
        helpers.into_iter().for_each(|helper| _ = helper.join());
    }
}

/// Does `work` on every part, on the [installed](Pool::install) pool, and returns the results in
/// order. With fewer parts than threads, the parts divide those among their own calls of `map`.
#[inline]
pub fn map<P: Send, R: Send>(
    parts: impl IntoIterator<Item = P>,
    work: impl Fn(P) -> R + Sync,
) -> Vec<R> {
    let mut results = Vec::new();
    fold(parts, work, (), |(), result| results.push(result));
    results
}

/// As [`map`], but folds the results in order. For a few parts it allocates nothing.
#[inline]
pub fn fold<P: Send, R: Send, T>(
    parts: impl IntoIterator<Item = P>,
    work: impl Fn(P) -> R + Sync,
    first: T,
    combine: impl FnMut(T, R) -> T,
) -> T {
    let parts = parts.into_iter();
    let most = parts.size_hint().1.unwrap_or(usize::MAX);
    if most < 2 || threads() == 1 {
        return parts.map(work).fold(first, combine);
    }
    let (mut few, mut many) = (ArrayVec::<_, FEW_PARTS>::new(), Vec::new());
    let parts = if most <= FEW_PARTS {
        few.extend(parts.map(Part::new));
        &mut few[..]
    } else {
        many.extend(parts.map(Part::new));
        &mut many[..]
    };
    let all = &*parts;
    // SAFETY: `run` gives out each index once.
    TEAM.get().run(all.len(), &move |index| unsafe { all[index].run(&work) });
    parts.iter_mut().filter_map(Part::result).fold(first, combine)
}

/// Runs two different functions as the parts of a [`map`].
#[inline]
pub fn join<A: Send, B: Send>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if threads() == 1 {
        return (first(), second());
    }
    let (mut first, mut second) = (Padded(Part::new(first)), Padded(Part::new(second)));
    // SAFETY: `run` gives out each index once.
    TEAM.get().run(2, &|index| unsafe {
        if index == 0 { first.0.run(|task| task()) } else { second.0.run(|task| task()) }
    });
    first.0.result().zip(second.0.result()).expect("both have run")
}

/// A part of a job, and then its result.
struct Part<P, R>(UnsafeCell<(Option<P>, Option<R>)>);

// SAFETY: only the thread that has claimed a part touches it.
unsafe impl<P: Send, R: Send> Sync for Part<P, R> {}

impl<P, R> Part<P, R> {
    fn new(part: P) -> Self {
        Self(UnsafeCell::new((Some(part), None)))
    }

    /// # Safety
    /// No other thread calls it on this part.
    unsafe fn run(&self, work: impl FnOnce(P) -> R) {
        // SAFETY: as the caller vouches.
        let (part, result) = unsafe { &mut *self.0.get() };
        *result = part.take().map(work);
    }

    fn result(&mut self) -> Option<R> {
        self.0.get_mut().1.take()
    }
}

impl Team {
    /// Runs `work` with this as the thread's team.
    fn lead<R>(self, work: impl FnOnce() -> R) -> thread::Result<R> {
        let outer = TEAM.replace(self);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        TEAM.set(outer);
        outcome
    }

    /// Calls `work` once with each index below `parts`, and returns when all calls have.
    fn run(self, parts: usize, work: &(dyn Fn(usize) + Sync)) {
        if parts < 2 {
            return (0..parts).for_each(work);
        }
        assert!(u32::try_from(parts).is_ok());
        // SAFETY: a team of several threads is current only within `install`, which borrows its pool.
        let shared = unsafe { &*self.shared };
        let unfinished = Padded(AtomicUsize::new(parts));
        let job = Job { work, team: self, parts, unfinished, panic: Mutex::default() };
        let hands = parts.min(self.size);
        let slots = (0..hands).map(|hand| self.first + hand * self.size / hands);
        for (hand, index) in slots.clone().enumerate() {
            // Part 0 is the caller's without a claim.
            let (first, end) = ((hand * parts / hands).max(1), (hand + 1) * parts / hands);
            if first < end {
                shared.slots[index].job.store((&raw const job).cast_mut().cast(), Relaxed);
                shared.slots[index].parts.store((end as u64) << 32 | first as u64, Release);
            }
        }
        slots.clone().skip(1).for_each(|index| shared.wake(index));
        // SAFETY: the job outlives the wait below, and nobody else was dealt this part.
        unsafe { Job::run(&job, 0) };
        slots.for_each(|index| _ = shared.drain(index, index == self.first));
        wait(|| job.unfinished.0.load(Acquire) == 0, thread::yield_now);
        if let Ok(Some(panic)) = job.panic.into_inner() {
            resume_unwind(panic);
        }
    }
}

impl Job<'_> {
    /// Does one part. A panic is kept for the caller, whose stack the other parts still use.
    ///
    /// # Safety
    /// The caller has claimed that part of the job. The job may be gone once this returns.
    unsafe fn run(job: *const Self, part: usize) {
        // SAFETY: the job lives until its last part is counted as finished.
        let Self { work, team, parts, unfinished, panic } = unsafe { &*job };
        let border = |part| team.first + part * team.size / parts;
        let own = Team { first: border(part), size: border(part + 1) - border(part), ..*team };
        if let Err(cause) = if own.size > 1 { own } else { ALONE }.lead(|| work(part)) {
            panic.lock().expect("nothing panics in it").get_or_insert(cause);
        }
        unfinished.0.fetch_sub(1, Release);
    }
}

impl Shared {
    /// Wakes or starts the helper of a slot. If it cannot start, the others take its parts.
    fn wake(&self, index: usize) {
        let start = || {
            let shared = self.this.upgrade()?;
            let helper = thread::Builder::new().spawn(move || shared.serve(index)).ok()?;
            let thread = helper.thread().clone();
            self.helpers.lock().ok()?.push(helper);
            Some(thread)
        };
        self.slots[index].helper.0.get_or_init(start).iter().for_each(Thread::unpark);
    }

    /// Does the parts in a slot, from the front if it is the thread's `own`. Returns the team, if
    /// they were of a job in which other slots may still hold parts that are worth taking.
    fn drain(&self, index: usize, own: bool) -> Option<Team> {
        let (slot, mut team) = (&self.slots[index], None);
        let claim =
            |parts| has_parts(parts).then(|| if own { parts + 1 } else { parts - (1 << 32) });
        while let Ok(parts) = slot.parts.fetch_update(AcqRel, Relaxed, claim) {
            let part = if own { parts as u32 } else { (parts >> 32) as u32 - 1 };
            let job = slot.job.load(Relaxed);
            // SAFETY: the claim made the part ours, and its job cannot end or leave the slot first.
            unsafe {
                team = ((*job).parts > (*job).team.size).then_some((*job).team);
                Job::run(job, part as usize);
            }
        }
        team
    }

    fn serve(&self, index: usize) {
        let is_closed = || self.closed.load(Acquire);
        while !is_closed() {
            wait(|| has_parts(self.slots[index].parts.load(Relaxed)) || is_closed(), thread::park);
            if let Some(Team { first, size, .. }) = self.drain(index, true) {
                let others = (first..index).rev().chain((index + 1..first + size).rev());
                others.for_each(|other| _ = self.drain(other, false));
            }
        }
    }
}

fn has_parts(parts: u64) -> bool {
    (parts as u32) < (parts >> 32) as u32
}

/// Spins until `ready`, then offers the core to others, and at last calls `rest` between looks.
fn wait(ready: impl Fn() -> bool, rest: fn()) {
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
            _ => rest(),
        }
    }
}
