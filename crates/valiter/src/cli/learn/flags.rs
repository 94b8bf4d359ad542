//! A flag for each setting.

use clap::{Arg, ArgAction, ArgMatches, Command};
use toml::{Table, Value};
use valiter_learn::settings::Key;

use crate::train::{Run, Settings};

/// The settings given as flags: all of them, or those that a run may change when it is `RESUMED`.
pub struct Flags<const RESUMED: bool>(pub Table);

impl<const RESUMED: bool> Flags<RESUMED> {
    fn keys() -> impl Iterator<Item = &'static Key> {
        Settings::KEYS.iter().filter(|key| !RESUMED || Run::CHANGEABLE.contains(&key.name))
    }
}

impl<const RESUMED: bool> clap::Args for Flags<RESUMED> {
    fn augment_args(command: Command) -> Command {
        Self::keys().fold(command, |command, key| {
            let long = key.name.replace('_', "-");
            let flag = Arg::new(key.name).long(&long).help(key.help).help_heading("Settings");
            let flag =
                flag.value_name("VALUE").allow_negative_numbers(true).overrides_with(key.name);
            let flag = if long == key.name { flag } else { flag.alias(key.name) };
            if key.switch {
                let off =
                    Arg::new(format!("no-{}", key.name)).long(format!("no-{long}")).hide(true);
                let flag =
                    flag.num_args(0..=1).default_missing_value("true").value_name("true|false");
                command.arg(flag).arg(off.action(ArgAction::SetTrue).overrides_with(key.name))
            } else {
                let layers = ["net_arch", "convolutions"].contains(&key.name);
                command.arg(if layers { flag.num_args(0..) } else { flag })
            }
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const RESUMED: bool> clap::FromArgMatches for Flags<RESUMED> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |key: &Key| {
            if key.switch && matches.get_flag(&format!("no-{}", key.name)) {
                return Some(false.into());
            }
            let words: Vec<_> = matches
                .get_many::<String>(key.name)?
                .map(|word| word.trim_end_matches(','))
                .collect();
            Some(value(&words.join(",")))
        };
        Ok(Self(Self::keys().filter_map(|key| Some((key.name.into(), given(key)?))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

/// A TOML value, a number, a list without its brackets, or else a word.
fn value(text: &str) -> Value {
    let plain = text.to_lowercase();
    let number = || plain.parse::<f64>().map(Value::Float);
    let list = || format!("[{plain}]").parse();
    plain.parse().or_else(|_| number()).or_else(|_| list()).unwrap_or_else(|_| text.into())
}
