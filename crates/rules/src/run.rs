//! The threads and the progress of one call.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use valiter_mdp::{Error, Options, Progress, Result, Team, Watch};

use crate::vectorized;

/// The parts that are done between two chances to stop; fewer where their results are large.
const ROUND: usize = 512;
const SHORT_ROUND: usize = 32;
/// The entries of a vector that one thread takes at a time.
pub const CHUNK: usize = 1 << 15;

pub struct Run {
    pub team: Team,
    watch: Option<Watch>,
    heard: Cell<Instant>,
    pub progress: Cell<Progress>,
}

impl Run {
    pub fn new(options: &Options) -> Self {
        Self {
            team: Team::new(options.threads),
            watch: options.watch.clone(),
            heard: Cell::new(Instant::now()),
            progress: Cell::new(Progress { sweeps: 0, error: f64::INFINITY, share: 0.0 }),
        }
    }

    /// Does `work` on every part, and returns the results in the order of the parts.
    pub fn map<P: Send, R: Send>(
        &self,
        parts: impl Iterator<Item = P>,
        work: impl Fn(P) -> R + Sync,
    ) -> Result<Vec<R>> {
        let (mut parts, mut results) = (parts.peekable(), Vec::new());
        while parts.peek().is_some() {
            results.extend(self.team.map(parts.by_ref().take(ROUND), &work));
            self.report()?;
        }
        Ok(results)
    }

    /// As [`Run::map`], but hands each result to `take`, in order, while the next few are made.
    pub fn stream<P: Send, R: Send>(
        &self,
        parts: impl Iterator<Item = P>,
        work: impl Fn(P) -> R + Sync,
        mut take: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        enum Job<'a, P, R, F> {
            Take(&'a mut F, Vec<R>),
            Work(P),
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let is_long = parts.size_hint().0 > SHORT_ROUND;
        let round = SHORT_ROUND * if is_long { cores().div_ceil(2) } else { 1 };
        let (mut parts, mut made) = (parts.peekable(), Vec::new());
        while parts.peek().is_some() {
            let jobs = [Job::Take(&mut take, made)].into_iter();
            let done = self.team.map(
                jobs.chain(parts.by_ref().take(round).map(Job::Work)),
                |job| match job {
                    Job::Take(take, made) => made.into_iter().try_for_each(take).map(|()| None),
                    Job::Work(part) => Ok(Some(work(part))),
                },
            );
            made = done.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
            self.report()?;
        }
        made.into_iter().try_for_each(take)
    }

    /// The least and the greatest finite entry.
    pub fn range(&self, numbers: &[f64]) -> Result<(f64, f64)> {
        self.map(numbers.chunks(CHUNK), range).map(span)
    }

    pub fn sweeps(&self) -> u64 {
        self.progress.get().sweeps
    }

    pub fn count_sweep(&self) {
        self.progress.update(|progress| Progress { sweeps: progress.sweeps + 1, ..progress });
    }

    pub fn estimate(&self, error: f64, share: f64) {
        self.progress.update(|progress| Progress { error, share, ..progress });
    }

    pub fn report(&self) -> Result<()> {
        let Some(watch) = &self.watch else { return Ok(()) };
        if self.heard.get().elapsed() >= Duration::from_millis(50) {
            self.heard.set(Instant::now());
            if !watch(self.progress.get()) {
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }
}

/// Cuts `0..len` into ranges of `size`, and a shorter last one.
pub fn ranges(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..len).step_by(size.max(1)).map(move |start| start..len.min(start + size.max(1)))
}

/// The least and the greatest finite entry; ∞ and −∞ if there is none.
pub fn range(numbers: &[f64]) -> (f64, f64) {
    const LANES: usize = 16;
    #[inline(always)]
    fn widen(low: &mut f64, high: &mut f64, number: f64) {
        // An infinity less itself is NaN, which no comparison lets in.
        #[allow(clippy::eq_op)]
        let number = number + (number - number);
        *low = if number < *low { number } else { *low };
        *high = if number > *high { number } else { *high };
    }
    let (blocks, rest) = numbers.as_chunks::<LANES>();
    let (lows, highs) = vectorized(
        #[inline(always)]
        || {
            let (mut lows, mut highs) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
            for block in blocks {
                for lane in 0..LANES {
                    widen(&mut lows[lane], &mut highs[lane], block[lane]);
                }
            }
            (lows, highs)
        },
    );
    let (mut low, mut high) = span(lows.into_iter().zip(highs));
    rest.iter().for_each(|&number| widen(&mut low, &mut high, number));
    (low, high)
}

/// The range that holds all `ranges`.
pub fn span(ranges: impl IntoIterator<Item = (f64, f64)>) -> (f64, f64) {
    let empty = (f64::INFINITY, f64::NEG_INFINITY);
    ranges.into_iter().fold(empty, |all, one| (all.0.min(one.0), all.1.max(one.1)))
}

/// The largest magnitude in a range, or 0 if it is empty.
pub fn magnitude((low, high): (f64, f64)) -> f64 {
    high.max(-low).max(0.0)
}
