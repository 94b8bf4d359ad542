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
    team: Team,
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
        let mut results = Vec::new();
        self.in_rounds(ROUND, parts, work, |result| {
            results.push(result);
            Ok(())
        })?;
        Ok(results)
    }

    /// As [`Run::map`], but hands each result to `take` before many more are made.
    pub fn stream<P: Send, R: Send>(
        &self,
        parts: impl Iterator<Item = P>,
        work: impl Fn(P) -> R + Sync,
        take: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let cores = std::thread::available_parallelism;
        let is_long = parts.size_hint().0 > SHORT_ROUND;
        let round =
            SHORT_ROUND * if is_long { cores().map_or(1, usize::from).div_ceil(2) } else { 1 };
        self.in_rounds(round, parts, work, take)
    }

    fn in_rounds<P: Send, R: Send>(
        &self,
        round: usize,
        parts: impl Iterator<Item = P>,
        work: impl Fn(P) -> R + Sync,
        mut take: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let mut parts = parts.peekable();
        while parts.peek().is_some() {
            self.team.map(parts.by_ref().take(round), &work).into_iter().try_for_each(&mut take)?;
            self.report()?;
        }
        Ok(())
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

    fn report(&self) -> Result<()> {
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
