//! What the user can say about a model beyond its file.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use valiter_mdp::{Labels, Mdp, did_you_mean};

use crate::error::{Error, Result, listed, quoted, refuse};
use crate::finder::Finder;
use crate::number::Notation;
use crate::table::layout::plain;
use crate::{terminal, unread};

/// A kind of model file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// A transition table or a matrix. Reading finds its separator, whatever that is.
    Csv,
    /// A transition table, written with tabs.
    Tsv,
    /// Storm's explicit format.
    Drn,
    /// Cassandra's `.MDP` and `.POMDP`.
    Cassandra,
    /// NumPy arrays.
    Npz,
    /// An Excel or OpenDocument workbook.
    Workbook,
    /// Parquet or Arrow, which only the Python package reads.
    Arrow,
    /// PRISM's and Storm's explicit files, by the name of the `.tra`.
    Explicit,
    /// Observed steps, in whatever table the file's ending names.
    Log,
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
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Self::Workbook,
            "parquet" | "feather" | "arrow" => Self::Arrow,
            "tra" => Self::Explicit,
            "log" => Self::Log,
            _ => refuse!(
                "the format {} is none of csv, log, xlsx, parquet, drn, tra, cassandra and npz",
                quoted(name)
            ),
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
        match unread::ending(&ending) {
            Some(advice) => refuse!("{advice}"),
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
    /// A second table, with rewards by state, by action, by both or by transition.
    pub reward_file: Option<PathBuf>,
    /// The name and the text of a sheet that serves as `reward_file`.
    #[doc(hidden)]
    pub reward_sheet: Option<(String, Vec<u8>)>,
    /// The sheets of a workbook to read. The default is all that are not hidden.
    pub sheet: Vec<String>,
    /// In a log, the column that says whose row it is. The unit's next row holds the next state.
    pub unit: Option<String>,
    /// In such a log, the column of numbers or dates that orders a unit's rows.
    pub time: Option<String>,
    /// How far apart those are for one step: a number, or a word such as `month`.
    pub time_step: Option<String>,
    /// Pairs of one of our column names and the table's own name for it.
    pub columns: Vec<(String, String)>,
    /// Pairs of a column and a value; only the rows that have them all are read.
    pub select: Vec<(String, String)>,
    /// Whether to read a POMDP as if its states could be seen.
    pub underlying_mdp: bool,
    /// Whether a table may lack rewards, as only the chance of reaching a goal will be asked.
    pub needs_no_reward: bool,
}

impl ReadOptions {
    /// Refuses the options that mean nothing for `format`, or with `None` for a model that has no
    /// file.
    pub fn check_apply_to(&self, format: Option<Format>) -> Result<()> {
        use Format::{Arrow, Csv, Drn, Explicit, Log, Tsv, Workbook};
        let is_table = matches!(format, Some(Csv | Tsv | Workbook | Arrow | Log));
        let (is_drn, is_explicit) =
            (matches!(format, Some(Drn | Explicit)), format == Some(Explicit));
        let (flag, formats) = match () {
            _ if !self.sheet.is_empty() && format != Some(Workbook) => ("--sheet", "workbooks"),
            _ if self.time_step.is_some() && !self.is_log() => ("--time-step", "logs"),
            _ if is_table => return Ok(()),
            _ if self.is_log() => ("reading a log", "tables"),
            _ if self.reward.is_some() && !is_drn => ("--reward", "tables and DRN files"),
            _ if self.reward_file.is_some() && !is_explicit => ("--reward-file", "tables"),
            _ if !self.columns.is_empty() => ("--columns", "tables"),
            _ if !self.select.is_empty() => ("--select", "tables"),
            _ => return Ok(()),
        };
        refuse!("{flag} applies only to {formats}")
    }

    /// Whether the user says that the rows are observations.
    pub(crate) fn is_log(&self) -> bool {
        self.format == Some(Format::Log) || self.unit.is_some() || self.time.is_some()
    }

    pub(crate) fn has_reward_table(&self) -> bool {
        self.reward_file.is_some() || self.reward_sheet.is_some()
    }

    /// Only what these options say of the columns of states and actions.
    pub(crate) fn for_labels(&self) -> Self {
        let is_kept =
            |it: &&(String, String)| ["state", "action", "nextstate"].contains(&&*plain(&it.0));
        Self { columns: self.columns.iter().filter(is_kept).cloned().collect(), ..Self::default() }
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

/// The states that `names` stand for: each is the name of a set, such as a DRN label; a state; or the
/// values of some of the states' variables, such as `stock=0`.
pub fn find_states(names: &[String], mdp: &Mdp) -> Result<Vec<u32>> {
    let (states, mut found) = (Finder::new("state", mdp.states()), Vec::new());
    for name in names {
        match (mdp.state_set(name), states.find(name.as_bytes())) {
            (Some(set), _) => found.extend(set),
            (None, Ok(state)) => found.push(state as u32),
            (None, Err(_)) if let some @ [_, ..] = &with_values(name, mdp.states())[..] => {
                found.extend(some)
            }
            (None, Err(cause)) if mdp.state_sets.is_empty() => refuse!("{cause}"),
            (None, Err(_)) => {
                let labels = || mdp.state_sets.iter().map(|set| &set.0);
                let guess = did_you_mean(name, labels());
                refuse!(
                    "no state has the label {}; the labels are {}{guess}",
                    quoted(name),
                    listed(labels())
                )
            }
        }
    }
    Ok(found)
}

/// The states whose labels, such as `stock=0 weather=dry`, have each of the values in `wanted`.
fn with_values(wanted: &str, states: &Labels) -> Vec<u32> {
    let has_all = |label: &str| {
        wanted
            .split(' ')
            .all(|value| value.contains('=') && label.split(' ').any(|own| own == value))
    };
    (0..).zip(states.iter()).filter(|it| has_all(&it.1)).map(|it| it.0).collect()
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
