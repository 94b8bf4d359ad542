//! The flags that the solvers' [`Options`] declare.

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use valiter_mdp::declaration::{Declaration, Place, Scope};
use valiter_mdp::{Options, Reach};

use crate::{Error, Result, help};

/// Those of one [`Scope`].
pub struct Flags<const SCOPE: u8>(ArgMatches);

pub type Asking = Flags<{ Scope::Asking as u8 }>;
pub type ChoiceFlags = Flags<{ Scope::Choosing as u8 }>;
pub type Answering = Flags<{ Scope::Answering as u8 }>;
pub type ForLogs = Flags<{ Scope::Logs as u8 }>;

impl<const SCOPE: u8> Flags<SCOPE> {
    fn declared(options: &mut Options) -> impl Iterator<Item = Declaration<'_>> {
        let all =
            if SCOPE == Scope::Logs as u8 { options.log.declared() } else { options.declared() };
        all.into_iter().filter(|it| it.scope as u8 == SCOPE)
    }

    /// `options` with these flags. A goal gets no states, as only a model can look them up.
    pub fn apply(&self, mut options: Options) -> Result<Options> {
        let given = &self.0;
        for Declaration { name, field, .. } in Self::declared(&mut options) {
            let text = || given.get_one::<String>(name);
            match field {
                Place::Switch(field) => *field = given.get_flag(name),
                Place::Choice(field) => *field = given.get_flag(name).then_some(true),
                Place::Number(field) => *field = given.get_one(name).copied(),
                Place::Count(field) => *field = given.get_one(name).copied(),
                Place::Whole(field) => *field = given.get_one(name).copied(),
                Place::Criterion(field) => *field = text().map(|it| it.parse()).transpose()?,
                Place::Method(field) => *field = text().map_or(Ok(*field), |it| it.parse())?,
                Place::ByMeasure(field) => *field = by_measure(name, &self.texts(name))?,
                Place::Reach(field) => *field = text().map(|_| Reach::default()),
                Place::ByState(_) | Place::Policy(_) => {}
            }
        }
        Ok(options)
    }

    /// What was given to a flag that may be repeated.
    pub fn texts(&self, name: &str) -> Vec<String> {
        self.0.get_many(name).into_iter().flatten().cloned().collect()
    }
}

fn by_measure(name: &str, items: &[String]) -> Result<Vec<(String, f64)>> {
    let parse = |item: &String| {
        let (name, number) = item.rsplit_once('=').ok_or("write it as MEASURE=NUMBER")?;
        Ok((name.trim().to_owned(), help::number(number.trim())?))
    };
    let flag = name.trim_end_matches('s');
    let named =
        |item| parse(item).map_err(|cause: &str| Error::Input(format!("--{flag} {item}: {cause}")));
    items.iter().map(named).collect()
}

fn arguments(Declaration { name, lines, scope, value_name, field }: Declaration) -> Vec<Arg> {
    let help: String = lines.iter().copied().take_while(|line| !line.is_empty()).collect();
    let mut plain = Arg::new(name).long(name.replace('_', "-")).help(help.trim().to_owned());
    if scope == Scope::Logs {
        plain = plain.help_heading("For a log or counts");
    }
    let valued = plain.clone().value_name(value_name);
    vec![match field {
        Place::Switch(_) => plain.action(ArgAction::SetTrue),
        Place::Choice(_) => plain.action(ArgAction::SetTrue).alias(name.replace("ize", "ise")),
        Place::Number(_) => valued.allow_negative_numbers(true).value_parser(help::number),
        Place::Count(_) => valued.value_parser(value_parser!(usize)),
        Place::Whole(_) => valued.value_parser(value_parser!(u64)),
        Place::ByMeasure(_) => {
            valued.long(name.trim_end_matches('s')).alias(name).action(ArgAction::Append)
        }
        Place::Reach(_) => {
            let labels = valued.allow_negative_numbers(true).action(ArgAction::Append);
            let help =
                "With --reach, a state or DRN label that must not come first; may be repeated";
            let avoid = labels.clone().id("avoid").long("avoid").help(help).requires(name);
            return vec![labels, avoid];
        }
        _ => valued,
    }]
}

impl<const SCOPE: u8> clap::Args for Flags<SCOPE> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::declared(&mut Options::default()).flat_map(arguments))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const SCOPE: u8> clap::FromArgMatches for Flags<SCOPE> {
    fn from_arg_matches(matches: &ArgMatches) -> clap::error::Result<Self> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> clap::error::Result<()> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
