//! What helps a user to type a command: examples, advice on unknown flags, and completions.

use std::ffi::OsString;

use clap::builder::PossibleValuesParser;
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, Command};
use clap_complete::Shell;
use valiter_learn::Algorithm;
use valiter_mdp::{Criterion, Method};

use super::output;
use crate::{Result, synonyms};

/// Each stands in the help of its command, and the first of each also in the overview. A test runs
/// them in this order, in a copy of `examples/`.
const EXAMPLES: &[&str] = &[
    "solve machine.csv --gamma 0.95 --out decisions.csv",
    "solve machine.csv --horizon 12 --start new",
    "solve forest:states=10 --criterion average --json",
    "solve corner-grid --method value-iteration --record",
    "solve cliff --report cliff.html",
    "solve maintenance.xlsx --unit pump --time month --gamma 0.98 --report pumps.html",
    "evaluate machine.csv --gamma 0.95 --policy decisions.csv",
    "evaluate maintenance.xlsx --unit pump --time month --gamma 0.98 --policy logged",
    "evaluate corner-grid --policy uniform --q",
    "solve van.csv --gamma 0.9 --start new --limit downtime=25",
    "solve retry.drn --reach delivered --horizon 3",
    "sensitivity van.csv downtime 0 2000 --gamma 0.9 --report van.html",
    "trace machine.csv --gamma 0.95 --start new --steps 12",
    "simulate machine.csv --horizon 24 --start new --out episodes.csv",
    "chain machine.csv --policy decisions.csv --hitting broken",
    "chain machine.csv --policy decisions.csv --start new --steps 12",
    "chain ratings.csv --start A --steps 5",
    "chain student --episodes 5",
    "train dqn CartPole-v1 --steps 5000 --out runs/cartpole",
    "train q-learning machine.csv --gamma 0.95",
    "train sarsa MountainCar-v0 --features tiles --steps 1e5",
    "train ppo gym:Acrobot-v1 --steps 2000 --eval-every 0 --net-arch 32,32",
    "train --config runs/cartpole/config.toml --seed 1",
    "resume runs/cartpole --steps 10000",
    "play runs/cartpole --episodes 20",
    "play runs/cartpole --env gym:CartPole-v1",
    "play runs/cartpole --gif cartpole.gif --gif-seconds 10",
    "export runs/cartpole --out policy.onnx",
    "sweep study.toml --out runs/study",
    "sweep study.toml --out runs/study --ray auto",
    "report runs/study --out report.html",
    "convert machine.csv machine.npz --gamma 0.95",
    "convert frozen-lake lake.csv",
    "list",
    "list gambler",
    "list ppo",
    "completions bash > ~/.local/share/bash-completion/completions/valiter",
    "completions zsh > ~/.zfunc/_valiter",
    "completions fish > ~/.config/fish/completions/valiter.fish",
];
const OVERVIEW: [&str; 4] = ["solve", "evaluate", "train", "list"];

/// `command` with examples at the end of each help.
pub fn with_examples(command: Command) -> Command {
    fn of(name: &str) -> impl Iterator<Item = String> {
        let own = EXAMPLES.iter().filter(move |line| line.split(' ').next() == Some(name));
        own.map(|line| format!("\n  valiter {line}"))
    }
    let first: String = OVERVIEW.into_iter().flat_map(|name| of(name).take(1)).collect();
    command.after_help(format!("Examples:{first}")).mut_subcommands(|command| {
        let examples: String = of(command.get_name()).collect();
        command.after_help(format!("Examples:{examples}"))
    })
}

/// Names our flag in an `error` about one that has another library's name.
pub fn advise(error: &mut clap::Error, command: &Command, arguments: &[OsString]) -> Option<()> {
    let flags = command.find_subcommand(arguments.get(1)?)?.get_arguments();
    let theirs = error.get(ContextKind::InvalidArg)?.to_string();
    let ours = synonyms::ours(&theirs, flags.filter_map(Arg::get_long))?;
    error.remove(ContextKind::Suggested);
    error.remove(ContextKind::Usage);
    error.insert(ContextKind::SuggestedArg, ContextValue::String(format!("--{ours}")));
    Some(())
}

/// Prints the script that completes `command` in `shell`.
pub fn completions(shell: Shell, command: Command) -> Result<()> {
    // Parsing also takes other spellings of these, so only completion lists them.
    let listed = |argument: Arg| {
        let names = match argument.get_id().as_str() {
            "algorithm" => Vec::from_iter(Algorithm::ALL.iter().map(|it| it.name())),
            "method" => Vec::from_iter(Method::ALL.iter().map(|it| it.name())),
            "criterion" => Vec::from_iter(Criterion::ALL.iter().map(|it| it.name())),
            _ => return argument,
        };
        argument.value_parser(PossibleValuesParser::new(names))
    };
    let (mut command, mut script) = (command.mut_subcommands(|it| it.mut_args(listed)), Vec::new());
    clap_complete::generate(shell, &mut command, "valiter", &mut script);
    output::print(|output| output.write_all(&script))
}

/// Reads a number, and says how to write one if `text` is none.
pub fn number(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().map_err(|_| "write a plain number with a point, such as 0.95 or 1e-6")
}
