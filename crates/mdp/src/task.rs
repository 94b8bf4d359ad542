//! What lasts through one call: its threads, its counters and its line to the caller.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::operator::Residual;
use crate::parts::LazyPool;
use crate::{Error, Method, Options, Progress, Result, Watch};

/// The values and the policy after one sweep.
pub type Snapshot = (Vec<f64>, Vec<u32>);

/// The most lines of an explanation. A model with many classes takes a solve for each.
const MOST_LINES: usize = 50;

pub struct Task {
    /// Its threads end with the call, so a process may fork afterwards.
    pub pool: LazyPool,
    /// The method that is asked for.
    pub method: Method,
    /// The furthest that `auto` has had to go.
    pub reached: Method,
    /// Whether a policy has been met that takes too long to end for its values to be worked out.
    pub is_endless: bool,
    /// Whether an elimination has been out of reach.
    pub is_too_large: bool,
    pub recording: bool,
    pub history: Vec<Snapshot>,
    pub notes: Vec<String>,
    /// The transitions that have been read, with all other work counted as so many.
    pub work: u64,
    next_report: u64,
    max_sweeps: u64,
    explanation: Option<Vec<String>>,
    progress: Cell<Progress>,
    first_span: f64,
    target: f64,
    watch: Option<Watch>,
    reported: Cell<Instant>,
}

impl Task {
    pub fn new(options: &Options) -> Self {
        Self {
            pool: LazyPool::new(options.threads),
            method: match options.method {
                Method::Auto if options.record => Method::ValueIteration,
                method => method,
            },
            reached: Method::ModifiedPolicyIteration,
            is_endless: false,
            is_too_large: false,
            recording: options.record,
            history: Vec::new(),
            notes: Vec::new(),
            work: 0,
            next_report: 1 << 18,
            max_sweeps: options.max_sweeps.unwrap_or(1_000_000),
            explanation: options.explain.then(Vec::new),
            progress: Cell::new(Progress { sweeps: 0, error: f64::INFINITY, share: 0.0 }),
            first_span: 0.0,
            target: 0.0,
            watch: options.watch.clone(),
            reported: Cell::new(Instant::now()),
        }
    }

    pub fn sweeps(&self) -> u64 {
        self.progress.get().sweeps
    }

    fn set_sweeps(&self, sweeps: u64) {
        self.progress.update(|progress| Progress { sweeps, ..progress });
    }

    pub fn count_sweep(&self) {
        self.set_sweeps(self.sweeps() + 1);
    }

    pub fn is_exhausted(&self) -> bool {
        self.sweeps() >= self.max_sweeps
    }

    /// Notes the share of the work that is done.
    pub fn set_share(&self, share: f64) {
        self.progress.update(|progress| Progress { share, ..progress });
    }

    /// Notes the present `error`, and how far a figure has fallen from its `first` to its `target`.
    pub fn estimate(&self, error: f64, [first, now, target]: [f64; 3]) {
        self.progress.update(|progress| Progress { error, ..progress });
        if self.watch.is_some() && first > target && target > 0.0 {
            self.set_share(((first / now).ln() / (first / target).ln()).clamp(0.0, 1.0));
        }
    }

    /// Does `work` that the answer needs but the user did not ask to see: by the fastest method,
    /// and without counting its sweeps.
    pub fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let saved = (self.method, self.reached, self.recording, self.max_sweeps);
        (self.method, self.recording, self.max_sweeps) = (Method::Auto, false, u64::MAX);
        let (sweeps, result) = (self.sweeps(), work(self));
        (self.method, self.reached, self.recording, self.max_sweeps) = saved;
        self.set_sweeps(sweeps);
        result
    }

    /// Does `work` on one of several independent parts, which began after so many sweeps. Their
    /// sweeps count as if they were made side by side.
    pub fn alongside<T>(&mut self, began: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        let most = self.sweeps();
        self.set_sweeps(began);
        let result = work(self);
        self.set_sweeps(self.sweeps().max(most));
        result
    }

    pub fn aim_at(&mut self, target: f64) {
        (self.target, self.first_span) = (target, 0.0);
    }

    /// Counts a sweep that left `residual`.
    pub fn swept(&mut self, residual: Residual, gamma: f64) {
        let span = residual.span();
        let error = if gamma < 1.0 { span * gamma / (1.0 - gamma) / 2.0 } else { span };
        self.count_sweep();
        self.first_span = self.first_span.max(span);
        self.estimate(error, [self.first_span, span, self.target]);
    }

    /// Counts work on `outcomes`, and now and then reports to the caller, who may stop the task.
    #[inline]
    pub fn worked(&mut self, outcomes: usize) -> Result<()> {
        self.work += outcomes as u64;
        // Even a call with nothing to count takes time.
        self.next_report = self.next_report.saturating_sub(outcomes as u64 + 16);
        if self.next_report > 0 {
            return Ok(());
        }
        self.next_report = 1 << 18;
        self.report()
    }

    pub fn report(&self) -> Result<()> {
        let due = |_: &&Watch| self.reported.get().elapsed() >= Duration::from_millis(50);
        if let Some(watch) = self.watch.as_ref().filter(due) {
            if !watch(self.progress.get()) {
                return Err(Error::Interrupted);
            }
            self.reported.set(Instant::now());
        }
        Ok(())
    }

    /// Adds a line to what [`Options::explain`] shows.
    pub fn explain(&mut self, line: impl FnOnce() -> String) {
        match &mut self.explanation {
            Some(lines) if lines.len() < MOST_LINES => lines.push(line()),
            Some(lines) if lines.len() == MOST_LINES => lines.push("and so on".into()),
            _ => {}
        }
    }

    /// Takes the notes, and after them any explanation, which ends with a `summary`.
    pub fn take_notes(&mut self, summary: impl FnOnce(&Self) -> String) -> Vec<String> {
        let lines = self.explanation.take().map(|lines| lines.into_iter().chain([summary(self)]));
        std::mem::take(&mut self.notes).into_iter().chain(lines.into_iter().flatten()).collect()
    }

    pub fn record(&mut self, values: &[f64], policy: &[u32]) -> Result<()> {
        const MOST_ENTRIES: usize = 100_000_000;
        if self.recording {
            if self.history.len() * values.len() > MOST_ENTRIES {
                crate::error::refuse!(
                    "the record would pass {MOST_ENTRIES} values; set max_sweeps or a larger tol"
                );
            }
            self.history.push((values.to_vec(), policy.to_vec()));
        }
        Ok(())
    }
}
