//! The commands that learn.

use super::Interrupt;
use crate::Result;

/// What the program that runs the command line adds to it.
#[derive(Default)]
pub struct Host {}

#[derive(clap::Subcommand)]
pub(super) enum Command {}

impl Command {
    pub(super) fn run(self, _host: &Host, _interrupt: &Interrupt) -> Result<()> {
        match self {}
    }
}
