//! The `valiter` command.

use std::process::ExitCode;

use valiter::cli;

fn main() -> ExitCode {
    cli::main(std::env::args_os(), &Default::default(), None).into()
}
