//! A flag for each setting.

use clap::{Arg, ArgAction, ArgMatches, Command};
use toml::{Table, Value};
use valiter_learn::settings::Key;

use crate::train::{Run, Settings};

/// The settings given as flags: all of them, or those that a run may change when it is `RESUMED`.
pub struct Flags<const RESUMED: bool>(pub Table);

impl<const RESUMED: bool> Flags<RESUMED> {
    fn keys() -> impl Iterator<Item = &'static Key> {
        Settings::KEYS
            .iter()
            .filter(|key| !RESUMED || Run::CHANGEABLE_ON_RESUME.contains(&key.name))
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
                let layers = ["net_arch", "critic_net_arch", "convolutions"].contains(&key.name);
                let takes_several = layers || ["Table", "Names"].contains(&key.kind);
                command.arg(if takes_several { flag.num_args(0..) } else { flag })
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
                return Some(Ok(false.into()));
            }
            let words: Vec<_> = matches.get_many::<String>(key.name)?.cloned().collect();
            let joined = Vec::from_iter(words.iter().map(|it| it.trim_end_matches(','))).join(",");
            let names = joined.split(',').filter(|name| !name.is_empty());
            Some(match key.kind {
                "Table" => kwargs(&words).map(Value::Table),
                "Names" => Ok(literal(&joined)
                    .filter(Value::is_array)
                    .unwrap_or(Vec::from_iter(names).into())),
                "String" => Ok(joined.into()),
                _ => Ok(value(&joined)),
            })
        };
        let refuse = |cause| clap::Error::raw(clap::error::ErrorKind::ValueValidation, cause);
        let settings =
            Self::keys().filter_map(|key| Some(given(key)?.map(|it| (key.name.into(), it))));
        settings.collect::<Result<_, _>>().map(Self).map_err(refuse)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

/// Keyword arguments from `words`, each of which is NAME=VALUE or a whole table.
pub fn kwargs(words: &[String]) -> Result<Table, String> {
    let mut kwargs = Table::new();
    for word in words {
        let is_name = |name: &str| name.chars().all(|it| it.is_alphanumeric() || it == '_');
        if let Some(Value::Table(table)) = literal(word).or_else(|| literal(&format!("{{{word}}}")))
        {
            kwargs.extend(table);
            continue;
        }
        let Some((name, text)) = word.split_once('=').filter(|(name, _)| is_name(name)) else {
            return Err(format!("'{word}' is no keyword argument; write NAME=VALUE, as in size=5"));
        };
        let value = match text {
            "True" | "False" => (text == "True").into(),
            // What TOML cannot hold goes to Python as it was written.
            _ if text == "None" || text.starts_with('(') => toml::toml! { python = text }.into(),
            _ if text.contains(['=', '[', '{']) => {
                return Err(format!(
                    "cannot read '{word}'; put spaces between the arguments, and quotes around text"
                ));
            }
            _ => text.parse().map_or(text.into(), Value::Float),
        };
        kwargs.insert(name.into(), value);
    }
    Ok(kwargs)
}

/// A value in TOML or in JSON.
fn literal(text: &str) -> Option<Value> {
    text.parse().ok().or_else(|| serde_json::from_str(text).ok())
}

/// A TOML value, a number, a list without its brackets, or else a word.
fn value(text: &str) -> Value {
    let plain = text.to_lowercase();
    let number = || plain.parse::<f64>().map(Value::Float);
    let list = || format!("[{plain}]").parse();
    plain.parse().or_else(|_| number()).or_else(|_| list()).unwrap_or_else(|_| text.into())
}
