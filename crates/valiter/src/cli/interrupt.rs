//! Ctrl-C in the shell.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::{Error, Result};

/// Ends the process with status 130 on Ctrl-C, unless a command has work to save first.
pub struct Interrupt {
    exit_at_once: Arc<AtomicBool>,
    requested: Arc<AtomicBool>,
}

impl Interrupt {
    pub fn install() -> Result<Self> {
        let refuse = |error| Error::Failed(format!("cannot listen for Ctrl-C: {error}"));
        let [heard, requested, exit_at_once] =
            [false, false, true].map(|it| Arc::new(AtomicBool::new(it)));
        flag::register(SIGINT, heard.clone()).map_err(refuse)?;
        let interrupt = Self { exit_at_once: exit_at_once.clone(), requested: requested.clone() };
        // A thread answers, since a signal handler cannot wait its turn to remove files.
        let answer = move || loop {
            std::thread::sleep(Duration::from_millis(5));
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

    /// From now on the first Ctrl-C only sets the returned flag, which the caller polls.
    pub fn defer(&self) -> &AtomicBool {
        self.exit_at_once.store(false, Ordering::SeqCst);
        &self.requested
    }

    /// As [`defer`](Self::defer), and a request to terminate sets the flag too.
    pub fn defer_with_termination(&self) -> Result<&AtomicBool> {
        flag::register(SIGTERM, self.requested.clone())
            .map_err(|error| Error::Failed(format!("cannot listen for SIGTERM: {error}")))?;
        Ok(self.defer())
    }
}
