//! A model from what the user typed: a file, a built-in's `name:key=value,...`, or `shop.py:model`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use valiter_formats::{Format, ReadOptions};
use valiter_mdp::{Mdp, Options};
pub use valiter_problems::models::Model;
use valiter_problems::{envs, models};

use crate::rules::{self, Definition, Rules};
use crate::{Error, Result};

/// A model in the form that it was given in.
pub enum Source {
    /// As a matrix.
    Stored(Box<Model>),
    /// As rules.
    Rules(Rules),
}

impl Source {
    /// The model as a matrix. Of the `options`, only the threads and the watch are read.
    pub fn into_stored(self, options: &Options) -> Result<Model> {
        match self {
            Self::Stored(model) => Ok(*model),
            Self::Rules(rules) => Ok(rules.to_mdp(options)?.into()),
        }
    }
}

/// Runs a Python file, and returns its model of the given name. Only the Python package sets it.
#[doc(hidden)]
pub static PYTHON: OnceLock<RunPython> = OnceLock::new();
type RunPython = fn(&Path, &str) -> Result<Source>;

/// The flags that say how to read a model.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(next_help_heading = "Reading the model", about = None, long_about = None))]
#[serde(default, deny_unknown_fields)]
pub struct ModelOptions {
    /// The start state, or a distribution such as new=0.8,worn=0.2
    #[cfg_attr(feature = "clap", arg(long, value_name = "STATE", allow_hyphen_values = true))]
    pub start: Option<String>,
    /// End episodes at this state or DRN label, which may have a worth, as in won=120; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "LABEL", allow_negative_numbers = true))]
    pub terminal: Vec<String>,
    /// The column, or the DRN reward model, that holds the rewards
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub reward: Option<String>,
    /// A second table with rewards or costs: by state, by action, by both, or by transition
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE", alias = "rewards"))]
    pub reward_file: Option<PathBuf>,
    /// The table's own names for our columns, such as state=From,next_state=To,cost=Euros
    #[cfg_attr(feature = "clap", arg(long, value_name = "OURS=YOURS", value_delimiter = ','))]
    pub columns: Vec<String>,
    /// Read only the rows with this value, such as idoutcome=0; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN=VALUE"))]
    pub select: Vec<String>,
    /// Read a POMDP as if its states could be seen, which does not solve the POMDP
    #[cfg_attr(feature = "clap", arg(long))]
    pub underlying_mdp: bool,
    /// Read only this sheet of a workbook; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sheet: Vec<String>,
    /// In a log, the column that says whose row it is; that unit's next row holds the next state
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// In such a log, the column of numbers or dates that orders the rows
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The time of one step, such as 7 or month [default: the least between two rows of a unit]
    #[cfg_attr(feature = "clap", arg(long, value_name = "LENGTH"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_step: Option<String>,
    /// log, if each row is an observed step; or csv, xlsx, parquet, drn, tra, cassandra or npz, where
    /// the file's ending does not say
    #[cfg_attr(feature = "clap", arg(long))]
    pub format: Option<String>,
    /// Whether a table may lack rewards, as only the chance of reaching a goal will be asked
    #[cfg_attr(feature = "clap", arg(skip))]
    #[serde(skip)]
    pub needs_no_reward: bool,
}

impl ModelOptions {
    fn for_reading(&self) -> Result<ReadOptions> {
        let pairs = |flag: &str, items: &[String]| {
            items.iter().map(|item| key_and_value(flag, item)).collect::<Result<Vec<_>>>()
        };
        Ok(ReadOptions {
            format: self.format.as_deref().map(str::parse::<Format>).transpose()?,
            start: self.start.clone(),
            terminal: self.terminal.clone(),
            reward: self.reward.clone(),
            reward_file: self.reward_file.clone(),
            reward_sheet: None,
            sheet: self.sheet.clone(),
            unit: self.unit.clone(),
            time: self.time.clone(),
            time_step: self.time_step.clone(),
            columns: pairs("--columns", &self.columns)?,
            select: pairs("--select", &self.select)?,
            underlying_mdp: self.underlying_mdp,
            needs_no_reward: self.needs_no_reward,
        })
    }

    fn apply_to(&self, rules: Rules) -> Result<Rules> {
        if *self
            != (Self {
                start: self.start.clone(),
                needs_no_reward: self.needs_no_reward,
                ..Self::default()
            })
        {
            return Err(Error::Input(
                "of the flags for reading a model, only --start applies to rules".into(),
            ));
        }
        let Some(start) = &self.start else { return Ok(rules) };
        let found =
            rules.states().parse(start).map_err(|cause| Error::Input(format!("--start: {cause}")));
        Ok(Rules::new(Definition {
            start: vec![(found?, 1.0)],
            first: Vec::new(),
            ..rules.definition().clone()
        })?)
    }

    /// Refuses an `output` that would overwrite `source` or another file that it is read from.
    pub fn check_output(&self, source: &str, output: &Path) -> Result<()> {
        let source = script(source).map_or(source, |(path, _)| path);
        let parameters = if is_file(source) { Vec::new() } else { parameters(source)? };
        let map = parameters.iter().filter(|(key, _)| key == "file").map(|(_, map)| Path::new(map));
        let mut inputs = map.chain([Path::new(source)]).chain(self.reward_file.as_deref());
        Ok(inputs.try_for_each(|input| valiter_formats::check_not_input(output, input))?)
    }
}

/// Whether `source` is meant as a model: it is a file, looks like one, or names a built-in.
#[doc(hidden)]
pub fn is_model(source: &str) -> bool {
    let is_script = script(source).is_some_and(|(_, name)| !name.is_empty());
    is_script || is_file(source) || models::find(name(source)).is_some()
}

/// The model that `source` names. What the user should know about it is in its `notes`.
pub fn load(source: &str, options: &ModelOptions) -> Result<Mdp> {
    open(source, options).map(|model| model.mdp)
}

/// As [`load`], and with the map of a grid world.
pub fn open(source: &str, options: &ModelOptions) -> Result<Model> {
    find(source, options)?.into_stored(&Options::default())
}

/// As [`open`], but rules stay rules.
pub fn find(source: &str, options: &ModelOptions) -> Result<Source> {
    let found = match (script(source), PYTHON.get()) {
        (Some((path, name)), Some(run)) => run(Path::new(path), name)?,
        (Some(_), None) => {
            return Err(Error::Input(format!(
                "{source} needs Python: use the valiter command that pip installs, or save the \
                 model there with .save(\"model.npz\")"
            )));
        }
        (None, _) => match rules::read(Path::new(source))? {
            Some(rules) => Source::Rules(rules),
            None => return open_stored(source, options).map(Box::new).map(Source::Stored),
        },
    };
    match found {
        Source::Rules(rules) => options.apply_to(rules).map(Source::Rules),
        Source::Stored(model) => {
            let options = options.for_reading()?;
            options.check_apply_to(None)?;
            Ok(Source::Stored(Box::new(Model { mdp: options.finish(model.mdp)?, ..*model })))
        }
    }
}

/// The file and the name in `shop.py:model`. Without one, the name is empty.
#[doc(hidden)]
pub fn script(source: &str) -> Option<(&str, &str)> {
    let (path, name) =
        source.rsplit_once(':').filter(|_| !source.ends_with(".py")).unwrap_or((source, ""));
    path.ends_with(".py").then_some((path, name))
}

fn open_stored(source: &str, options: &ModelOptions) -> Result<Model> {
    let options = options.for_reading()?;
    if is_file(source) {
        return Ok(valiter_formats::read(Path::new(source), &options)?.into());
    }
    let Some(listing) = models::find(name(source)) else {
        return Err(Error::Input(unknown(source)));
    };
    options.check_apply_to(None)?;
    let Model { mdp, grid } = listing.build(&parameters(source)?)?;
    Ok(Model { mdp: options.finish(mdp)?, grid })
}

/// What to do about a `source` that is no model.
fn unknown(source: &str) -> String {
    if source.starts_with("gym:") {
        format!(
            "{source} is an environment; learn it with `valiter train`, or if it has a table of \
             transitions, read that in Python with MDP.from_gymnasium"
        )
    } else if envs::find(source).is_some() {
        format!("{source} has no table of transitions; learn it with `valiter train ppo {source}`")
    } else if Path::new(source).is_dir() {
        format!("'{source}' is a folder; name a model file, or one that `valiter list` shows")
    } else {
        format!("'{source}' is no file and no built-in model{}", models::suggestion(name(source)))
    }
}

/// A file comes before a built-in of the same name; a folder does not.
fn is_file(source: &str) -> bool {
    let path = Path::new(source);
    path.exists() && !path.is_dir()
        || models::find(name(source)).is_none() && Format::named_by(path).is_some()
}

fn name(source: &str) -> &str {
    source.split_once(':').map_or(source, |(name, _)| name)
}

fn parameters(source: &str) -> Result<Vec<(String, String)>> {
    let (name, items) = source.split_once(':').unwrap_or((source, ""));
    let pairs = items.split_terminator(',').map(|item| key_and_value(name, item));
    pairs
        .collect::<Result<_>>()
        .map_err(|cause| Error::Input(format!("{cause}; `valiter list {name}` shows the keys")))
}

fn key_and_value(place: &str, item: &str) -> Result<(String, String)> {
    match item.split_once('=') {
        Some((key, value)) => Ok((key.trim().into(), value.trim().into())),
        None => Err(Error::Input(format!("{place}: '{item}' is not of the form key=value"))),
    }
}
