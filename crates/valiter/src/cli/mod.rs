//! The command line, shared by the cargo binary and the Python package.

mod convert;
mod interrupt;
pub mod learn;
mod list;
mod output;
mod plan;
mod study;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use interrupt::Interrupt;

/// Solve a Markov decision process exactly, or learn it from experience.
#[derive(Parser)]
#[command(name = "valiter", bin_name = "valiter", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Plan(Box<plan::Command>),
    #[command(flatten)]
    Learn(learn::Command),
    #[command(flatten)]
    Study(study::Command),
    /// Write a model as a transition table or as npz
    Convert(convert::Arguments),
    /// List the built-in models, environments and algorithms
    List(list::Arguments),
}

/// Runs the command in `arguments`, whose first item is the program, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>, host: &learn::Host) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let outcome = Interrupt::install().and_then(|interrupt| match arguments.command {
        Command::Plan(command) => command.run(),
        Command::Convert(arguments) => arguments.run(),
        Command::List(arguments) => arguments.run(),
        Command::Study(command) => command.run(host, &interrupt),
        Command::Learn(command) => command.run(host, &interrupt),
    });
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            error.exit_code()
        },
        |()| 0,
    )
}
