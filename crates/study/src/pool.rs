//! Sharing a study's runs among the cores.

use std::io::Write;
use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::cluster::{self, Cluster};
use super::process::WorkerProcess;
use super::{NoOutcome, Outcome, Study, Trial};
use crate::train::folder::Folder;
use crate::train::{Host, Poll, Problem};
use crate::{Error, Result};

const TICK: Duration = Duration::from_millis(50);
const BETWEEN_LINES: Duration = Duration::from_secs(5);

/// How to carry a study out.
pub struct Sweeping<'a> {
    /// How many runs go on at once; 0 means one for each core.
    pub workers: usize,
    /// Show progress on standard error.
    pub progress: bool,
    /// Called about 20 times a second. After an error from it, the runs under way save and stop.
    pub poll: Poll<'a>,
    /// Provides the processes that Gymnasium environments need to run side by side.
    pub host: &'a Host,
    /// Where the runs go, if not to this machine; from this study's [`connect`](Study::connect).
    pub cluster: Option<&'a dyn Cluster>,
}

impl Study {
    /// Finishes every run that is missing from the folder `out`, and tells how each run of the study
    /// went. One that fails gives its message, also in its folder, and does not stop the others.
    pub fn sweep<'a>(
        &'a self,
        out: &'a Path,
        how: Sweeping<'_>,
    ) -> Result<Vec<(Trial<'a>, std::result::Result<Outcome, String>)>> {
        self.experiments.iter().try_for_each(|experiment| {
            experiment.plan(&self.seeds).write(&experiment.folder(out))
        })?;
        let trials: Vec<_> = self.trials(out).collect();
        let is_missing = |&at: &usize| {
            Outcome::read(&trials[at].folder).is_err_and(|fault| fault != NoOutcome::Newer)
        };
        let missing: Vec<_> = (0..trials.len()).filter(is_missing).collect();
        let mut failures = vec![None; trials.len()];
        for (at, failure) in run_all(&trials, &missing, how)? {
            failures[at] = Some(failure);
        }
        let outcome = |(trial, failure): (Trial<'a>, Option<String>)| {
            let found = Outcome::read(&trial.folder);
            (trial, found.map_err(|fault| failure.unwrap_or_else(|| fault.to_string())))
        };
        Ok(trials.into_iter().zip(failures).map(outcome).collect())
    }
}

/// Runs the `missing` ones of `trials`, and returns those that failed.
fn run_all(trials: &[Trial], missing: &[usize], how: Sweeping) -> Result<Vec<(usize, String)>> {
    let own_cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
    let (cluster, cores) = (how.cluster, how.cluster.map_or_else(own_cores, Cluster::cores));
    let workers = (if how.workers == 0 { cores } else { how.workers }).min(missing.len()).max(1);
    let (next, stop) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    let launch = how.host.worker.filter(|_| workers > 1);
    let host = how.host;
    let adopt = how.host.adopt.unwrap_or(|work| work());
    let mut progress = how.progress.then(|| SweepProgress::new(trials.len(), missing.len()));
    std::thread::scope(|scope| {
        let (sender, endings) = mpsc::channel();
        for sender in std::iter::repeat_n(sender, workers) {
            let mut work = move || {
                let (mut process, mut remote) = (None, None);
                let stopped = || stop.load(Ordering::Relaxed);
                let mut poll = || if stopped() { Err(Error::Interrupted) } else { Ok(()) };
                while let Some(&at) = missing.get(next.fetch_add(1, Ordering::Relaxed))
                    && !stopped()
                {
                    let (trial, threads) = (&trials[at], (cores / workers).max(1));
                    let (problem, job) = (&trial.experiment.task.problem, trial.job(threads));
                    let ending = match (cluster, problem, problem.source(), launch) {
                        (Some(cluster), ..) => {
                            cluster::finish_on(cluster, &mut remote, trial, host, &mut poll)
                        }
                        // Python environments hold one lock for their whole process.
                        (_, Problem::Foreign(_), Some((name, _)), Some(launch))
                            if trial.experiment.is_named() =>
                        {
                            WorkerProcess::finish(&mut process, launch, (name, job), &mut poll)
                        }
                        _ => job.finish(
                            problem,
                            trial.experiment.attachments.clone(),
                            host,
                            &mut poll,
                        ),
                    };
                    // The run may not have got far enough to record it, or not have lived to.
                    if let (Err(error), false) = (&ending, stopped()) {
                        Folder::claim(&trial.folder)
                            .iter()
                            .for_each(|it| it.set_failure(Some(error)));
                    }
                    let _ = sender.send((at, ending.err().map(|error| error.to_string())));
                }
            };
            scope.spawn(move || adopt(&mut work));
        }
        let mut failures = Vec::new();
        loop {
            match endings.recv_timeout(TICK) {
                Ok((at, failure)) => {
                    failures.extend(failure.map(|failure| (at, failure)));
                    progress.iter_mut().for_each(|progress| progress.count(failures.len()));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return (how.poll)().map(|()| failures),
            }
            (how.poll)().inspect_err(|_| stop.store(true, Ordering::Relaxed))?;
        }
    })
}

/// A bar in a terminal, and elsewhere a line now and then.
struct SweepProgress {
    bar: ProgressBar,
    printed: Instant,
}

impl SweepProgress {
    fn new(runs: usize, missing: usize) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} runs, {eta} left{msg}");
        let bar = ProgressBar::new(runs as u64).with_style(style.expect("a valid template"));
        bar.set_position((runs - missing) as u64);
        bar.reset_eta();
        Self { bar, printed: Instant::now() }
    }

    fn count(&mut self, failures: usize) {
        let failed = if failures > 0 { format!(", {failures} failed") } else { String::new() };
        self.bar.inc(1);
        if self.bar.is_hidden() && self.printed.elapsed() > BETWEEN_LINES {
            let (done, all) = (self.bar.position(), self.bar.length().unwrap_or(0));
            let _ = writeln!(std::io::stderr(), "{done}/{all} runs{failed}");
            self.printed = Instant::now();
        }
        self.bar.set_message(failed);
    }
}

impl Drop for SweepProgress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
