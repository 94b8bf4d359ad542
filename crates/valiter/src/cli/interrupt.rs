//! Ctrl-C in the shell.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::{Error, Result};

/// Ends the process with status 130 on Ctrl-C, unless a command has work to save first.
pub struct Interrupt {
    exit_at_once: Arc<AtomicBool>,
    requested: Arc<AtomicBool>,
}

impl Interrupt {
    pub fn install() -> Result<Self> {
        let exit_at_once = Arc::new(AtomicBool::new(true));
        let requested = Arc::new(AtomicBool::new(false));
        flag::register_conditional_shutdown(SIGINT, 130, exit_at_once.clone())
            .and_then(|_| flag::register(SIGINT, requested.clone()))
            // A second Ctrl-C does not wait for the save.
            .and_then(|_| flag::register(SIGINT, exit_at_once.clone()))
            .map_err(|error| Error::Failed(format!("cannot listen for Ctrl-C: {error}")))?;
        Ok(Self { exit_at_once, requested })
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
