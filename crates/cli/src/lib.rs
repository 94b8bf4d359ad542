//! The command line, shared by the cargo binary and the Python package.

#![forbid(unsafe_code)]

mod convert;
mod help;
mod interrupt;
mod learn;
mod list;
#[doc(hidden)]
pub mod output;
mod plan;
mod study;
mod watch;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use valiter_core::{Error, Result, results, rules, source, synonyms};
use valiter_report as report;
use valiter_study::Connect;
use valiter_train::{self as train, Host};

use interrupt::Interrupt;
pub use watch::watch;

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
    /// Print the script that lets a shell complete these commands
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command in `arguments`, whose first item is the program, and returns its exit status.
pub fn main(
    arguments: impl IntoIterator<Item = OsString>,
    host: &Host,
    ray: Option<Connect>,
) -> u8 {
    let (mut parser, words) =
        (help::with_examples(Arguments::command()), Vec::from_iter(arguments));
    let matches = parser.try_get_matches_from_mut(&words);
    let arguments = match matches.and_then(|matches| Arguments::from_arg_matches(&matches)) {
        Ok(arguments) => arguments,
        Err(mut error) => {
            help::advise(&mut error, &parser, &words);
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let outcome = Interrupt::install().and_then(|interrupt| match arguments.command {
        Command::Plan(command) => interrupt.tidy_on_termination().and_then(|()| command.run()),
        Command::Convert(arguments) => {
            interrupt.tidy_on_termination().and_then(|()| arguments.run())
        }
        Command::List(arguments) => arguments.run(),
        Command::Completions { shell } => help::completions(shell, Arguments::command()),
        Command::Study(command) => command.run(host, ray, &interrupt),
        Command::Learn(command) => command.run(host, &interrupt),
    });
    outcome.map_or_else(
        |error| {
            output::tell(format_args!("error: {error}"));
            error.exit_code()
        },
        |()| 0,
    )
}
