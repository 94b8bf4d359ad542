//! What lasts through one call: its threads, its counters and its line to the caller.

use std::time::{Duration, Instant};

use super::Residual;
use crate::team::Team;
use crate::{Error, Method, Options, Progress, Result, Watch};

/// The values and the chosen pairs after one sweep.
pub type Snapshot = (Vec<f64>, Vec<u32>);

pub struct Run {
    pub team: Team,
    /// The method that is asked for.
    pub method: Method,
    /// The furthest that `auto` has had to go.
    pub reached: Method,
    /// Whether a policy has been met that takes too long to end for its values to be worked out.
    pub is_endless: bool,
    /// Whether an elimination has been out of reach.
    pub is_too_large: bool,
    pub sweeps: u64,
    pub max_sweeps: u64,
    pub recording: bool,
    pub history: Vec<Snapshot>,
    pub notes: Vec<String>,
    pub progress: Progress,
    first_span: f64,
    target: f64,
    watch: Option<Watch>,
    unreported_work: usize,
    reported: Instant,
}

impl Run {
    pub fn new(options: &Options) -> Self {
        Self {
            team: Team::new(options.threads),
            method: match options.method {
                Method::Auto if options.record => Method::ValueIteration,
                method => method,
            },
            reached: Method::ModifiedPolicyIteration,
            is_endless: false,
            is_too_large: false,
            sweeps: 0,
            max_sweeps: options.max_sweeps.unwrap_or(1_000_000),
            recording: options.record,
            history: Vec::new(),
            notes: Vec::new(),
            progress: Progress { sweeps: 0, error: f64::INFINITY, share: 0.0 },
            first_span: 0.0,
            target: 0.0,
            watch: options.watch.clone(),
            unreported_work: 0,
            reported: Instant::now(),
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.sweeps >= self.max_sweeps
    }

    /// Does `work` that the answer needs but the user did not ask to see: by the fastest method,
    /// and without counting its sweeps.
    pub fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let saved = (self.method, self.reached, self.recording, self.sweeps, self.max_sweeps);
        (self.method, self.recording, self.max_sweeps) = (Method::Auto, false, u64::MAX);
        let result = work(self);
        (self.method, self.reached, self.recording, self.sweeps, self.max_sweeps) = saved;
        result
    }

    /// Does `work` on one of several independent parts, which began after so many sweeps. Their
    /// sweeps count as if they were made side by side.
    pub fn alongside<T>(&mut self, began: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        let most = std::mem::replace(&mut self.sweeps, began);
        let result = work(self);
        self.sweeps = self.sweeps.max(most);
        result
    }

    pub fn aim_at(&mut self, target: f64) {
        (self.target, self.first_span) = (target, 0.0);
    }

    /// Counts a sweep over `outcomes` that left `residual`.
    pub fn swept(&mut self, outcomes: usize, residual: Residual, gamma: f64) -> Result<()> {
        let span = residual.span();
        self.sweeps += 1;
        self.first_span = self.first_span.max(span);
        self.progress.error = if gamma < 1.0 { span * gamma / (1.0 - gamma) / 2.0 } else { span };
        if self.watch.is_some() && self.first_span > self.target && self.target > 0.0 {
            let share = (self.first_span / span).ln() / (self.first_span / self.target).ln();
            self.progress.share = share.clamp(0.0, 1.0);
        }
        self.worked(outcomes)
    }

    /// Counts work on `outcomes`, and now and then reports to the caller, who may stop the run.
    #[inline]
    pub fn worked(&mut self, outcomes: usize) -> Result<()> {
        self.unreported_work += outcomes + 16;
        if self.unreported_work < 1 << 18 { Ok(()) } else { self.report() }
    }

    pub fn report(&mut self) -> Result<()> {
        self.unreported_work = 0;
        let due = |_: &&Watch| self.reported.elapsed() >= Duration::from_millis(50);
        if let Some(watch) = self.watch.as_ref().filter(due) {
            if !watch(Progress { sweeps: self.sweeps, ..self.progress }) {
                return Err(Error::Interrupted);
            }
            self.reported = Instant::now();
        }
        Ok(())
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
