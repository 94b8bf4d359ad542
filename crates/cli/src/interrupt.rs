//! Ctrl-C in the shell.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::train::signals::SAME_REQUEST;
use crate::{Error, Result};

/// Ends the process with status 130 on Ctrl-C, unless a command has work to save first.
pub struct Interrupt {
    exit_at_once: Arc<AtomicBool>,
    requested: Arc<AtomicBool>,
    terminated: Arc<AtomicBool>,
    deferred: Arc<AtomicBool>,
}

impl Interrupt {
    pub fn install() -> Result<Self> {
        let refuse = |error| Error::Failed(format!("cannot listen for Ctrl-C: {error}"));
        let [heard, requested, terminated, deferred, exit_at_once] =
            [false, false, false, false, true].map(|it| Arc::new(AtomicBool::new(it)));
        flag::register(SIGINT, heard.clone()).map_err(refuse)?;
        let interrupt = Self {
            exit_at_once: exit_at_once.clone(),
            requested: requested.clone(),
            terminated: terminated.clone(),
            deferred: deferred.clone(),
        };
        // A thread answers, since a signal handler cannot wait its turn to remove files.
        let mut first_request = None;
        let answer = move || loop {
            std::thread::sleep(Duration::from_millis(5));
            if terminated.swap(false, Ordering::SeqCst) {
                let waited = first_request.get_or_insert_with(Instant::now).elapsed();
                if !deferred.load(Ordering::SeqCst) || waited > SAME_REQUEST {
                    valiter_formats::abandon_writes(|| low_level::exit(128 + SIGTERM));
                }
            }
            if heard.swap(false, Ordering::SeqCst) {
                // A second Ctrl-C does not wait for the save.
                if exit_at_once.swap(true, Ordering::SeqCst) {
                    valiter_formats::abandon_writes(|| low_level::exit(130));
                }
                requested.store(true, Ordering::SeqCst);
            }
        };
        std::thread::Builder::new().spawn(answer).map(|_| interrupt).map_err(refuse)
    }

    /// Lets a request to terminate clear unfinished files away too. It is not for a command that runs
    /// a user's code, whose forked children would keep the handler and lose the thread.
    pub fn tidy_on_termination(&self) -> Result<()> {
        on_termination(&self.terminated)
    }

    /// From now on the first Ctrl-C, and the first request to terminate, only make the returned
    /// function fail, which the caller polls.
    pub fn defer(&self) -> Result<impl FnMut() -> Result<()>> {
        self.deferred.store(true, Ordering::SeqCst);
        on_termination(&self.requested)?;
        on_termination(&self.terminated)?;
        self.exit_at_once.store(false, Ordering::SeqCst);
        Ok(|| if self.requested.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) })
    }
}

fn on_termination(set: &Arc<AtomicBool>) -> Result<()> {
    let refuse = |error| Error::Failed(format!("cannot listen for SIGTERM: {error}"));
    flag::register(SIGTERM, set.clone()).map(drop).map_err(refuse)
}
