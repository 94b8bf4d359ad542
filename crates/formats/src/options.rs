//! What the user can say about a model beyond its file.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use valiter_mdp::{Labels, Mdp};

use crate::error::{Error, Result, quoted, refuse};
use crate::finder::Finder;
use crate::number::Notation;
use crate::terminal;

/// A kind of model file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// A transition table. Reading finds its separator, whatever that is.
    Csv,
    /// A transition table, written with tabs.
    Tsv,
    /// Storm's explicit format.
    Drn,
    /// Cassandra's `.MDP` and `.POMDP`.
    Cassandra,
    /// NumPy arrays.
    Npz,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "drn" => Self::Drn,
            "cassandra" | "mdp" | "pomdp" => Self::Cassandra,
            "npz" => Self::Npz,
            _ => refuse!("the format {} is none of csv, tsv, drn, cassandra and npz", quoted(name)),
        })
    }
}

impl Format {
    /// The format that the ending of `path` stands for, if any.
    pub fn named_by(path: &Path) -> Option<Self> {
        path.extension()?.to_str()?.parse().ok()
    }

    /// The format in which to read `path`: a table, unless its ending says otherwise.
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match ending.as_str() {
            "xlsx" | "xls" | "ods" | "parquet" | "feather" => refuse!(
                "save it as CSV, or in Python read it into a data frame and call MDP.from_table"
            ),
            "prism" | "nm" | "pm" | "jani" => refuse!("export it to DRN with Storm or stormpy"),
            "py" => refuse!("it is a program; name an environment in it as gym:MODULE:CLASS"),
            "gz" | "zip" | "bz2" | "xz" | "zst" => refuse!("unpack it first"),
            _ => Ok(Self::named_by(path).unwrap_or(Self::Csv)),
        }
    }
}

/// How to read a model. Messages name each field by its flag: `reward_file` as `--reward-file`.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The format, where the file's ending does not give it.
    pub format: Option<Format>,
    /// The start state or distribution, as [`parse_start`] reads it.
    pub start: Option<String>,
    /// The states, or in DRN the labels, at which episodes end: `NAME`, or `NAME=WORTH`.
    pub terminal: Vec<String>,
    /// The column of a table, or the reward model in DRN, that holds the rewards.
    pub reward: Option<String>,
    /// A second table, with the reward of each state and action.
    pub reward_file: Option<PathBuf>,
    /// Pairs of one of our column names and the table's own name for it.
    pub columns: Vec<(String, String)>,
    /// Pairs of a column and a value; only the rows that have them all are read.
    pub select: Vec<(String, String)>,
    /// Whether to read a POMDP as if its states could be seen.
    pub underlying_mdp: bool,
}

impl ReadOptions {
    /// Refuses the options that mean nothing for `format`, or with `None` for a model that has no
    /// file.
    pub fn check_apply_to(&self, format: Option<Format>) -> Result<()> {
        let is_table = matches!(format, Some(Format::Csv | Format::Tsv));
        let is_drn = format == Some(Format::Drn);
        let (flag, formats) = match () {
            _ if is_table => return Ok(()),
            _ if self.reward.is_some() && !is_drn => ("--reward", "tables and DRN files"),
            _ if self.reward_file.is_some() => ("--reward-file", "tables"),
            _ if !self.columns.is_empty() => ("--columns", "tables"),
            _ if !self.select.is_empty() => ("--select", "tables"),
            _ => return Ok(()),
        };
        refuse!("{flag} applies only to {formats}")
    }

    /// Gives `mdp` the terminal states and the start that these options name.
    pub fn finish(&self, mut mdp: Mdp) -> Result<Mdp> {
        if !self.terminal.is_empty() {
            terminal::apply(&mut mdp, &self.terminal)?;
        }
        if let Some(start) = &self.start {
            mdp.set_start(parse_start(start, &mdp)?)?;
        }
        Ok(mdp)
    }
}

/// The distribution that `text` describes: a state, `STATE=P,STATE=P`, one probability for each
/// state with commas between, or `uniform` over the states that are not terminal.
pub fn parse_start(text: &str, mdp: &Mdp) -> Result<Vec<f64>> {
    let mut start = vec![0.0; mdp.states().len()];
    if text.eq_ignore_ascii_case("uniform") && !mdp.states().iter().any(|name| name == text) {
        let acting = || (0..mdp.states().len()).filter(|&state| !mdp.pairs(state).is_empty());
        let share = 1.0 / acting().count() as f64;
        acting().for_each(|state| start[state] = share);
    } else {
        let shares = shares(text, mdp.states()).or_else(|cause| {
            match text.contains([',', ';', '=', ':']) {
                true => refuse!(
                    "--start: {cause}\nWrite a distribution as STATE=0.9,OTHER=0.1, or as {} \
                 probabilities with commas between",
                    start.len()
                ),
                false => refuse!("--start: {cause}"),
            }
        })?;
        shares.into_iter().for_each(|(state, share)| start[state] += share);
    }
    Ok(start)
}

fn shares(text: &str, labels: &Labels) -> std::result::Result<Vec<(usize, f64)>, String> {
    let states = Finder::new("state", labels);
    let number = |text: &str| {
        let number = Notation::POINT.parse(text.trim().as_bytes());
        number.map_err(|cause| format!("a probability {cause}"))
    };
    let unknown = match states.find(text.as_bytes()) {
        Ok(state) => return Ok(vec![(state, 1.0)]),
        Err(unknown) => unknown,
    };
    if !text.contains('=') {
        let numbers: Option<Vec<_>> = text.split(',').map(|text| number(text).ok()).collect();
        let numbers = numbers.filter(|numbers| numbers.len() == labels.len()).ok_or(unknown)?;
        return Ok(numbers.into_iter().enumerate().collect());
    }
    // Cut at `=` first, because a label may hold commas.
    let (mut shares, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (name, after) =
            rest.split_once('=').ok_or_else(|| format!("{} has no probability", quoted(rest)))?;
        let (share, after) = after.split_once(',').unwrap_or((after, ""));
        shares.push((states.find(name.as_bytes())?, number(share)?));
        rest = after;
    }
    Ok(shares)
}
