//! A policy as a table: one that `--out` wrote, or one that a person typed.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use valiter_mdp::{Mdp, Policy, check_memory};

use crate::error::{Result, listed, quoted, refuse};
use crate::number::Notation;
use crate::sheet::{Rows, Sheet};
use crate::table::layout::{self, Header, Role};
use crate::{Finder, ReadOptions, label, text};

/// Reads a policy for `mdp`: one for each stage if the table has a `stage` column, or else one.
///
/// The columns are `state`, `action` and optionally `probability`; or `state` and one column of
/// probabilities for each action. A state that leaves no choice may be left out.
pub fn read_policy(path: &Path, mdp: &Mdp) -> Result<Vec<Policy>> {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let policies = match ending.to_str() {
        Some("json" | "npz") => refuse!(
            "{}: a policy must be a CSV table; `solve --out FILE.csv` writes one",
            path.display()
        ),
        _ => File::open(path).map_err(Into::into).and_then(|file| read_policy_from(file, mdp)),
    };
    policies.map_err(|error| error.in_file(path))
}

/// As [`read_policy`], from the contents of a file.
pub fn read_policy_from(source: impl Read + Send, mdp: &Mdp) -> Result<Vec<Policy>> {
    let options = ReadOptions::default();
    let sheet = Sheet::open(text(source), |name| layout::is_known(name, &options))?;
    let header = Header::new(&sheet.header, &options)?;
    let called = |name: &str| sheet.header.iter().position(|own| layout::plain(own) == name);
    let actions = Finder::new("action", mdp.actions());
    let form = match header.get(Role::Action).or_else(|| called("policy")) {
        Some(action) => Form::Long { action, probability: header.get(Role::Probability) },
        None => Form::wide(&header, &actions, called("stage"))?,
    };
    let mut table = Table {
        mdp,
        state: header.require(Role::State)?,
        stage: called("stage"),
        notation: sheet.notation(&form.number_columns()),
        states: Finder::new("state", mdp.states()),
        stages: Vec::new(),
    };
    sheet.for_each(|rows, row, faults| {
        if !faults.is_full() {
            let added = table.add(&form, &actions, rows, row);
            added.unwrap_or_else(|cause| faults.add(rows.lines[row], cause));
        }
    })?;
    table.finish()
}

enum Form {
    /// One row for each state and action.
    Long { action: usize, probability: Option<usize> },
    /// One row for each state; pairs of a column and its action.
    Wide(Vec<(usize, usize)>),
}

impl Form {
    fn wide(header: &Header, actions: &Finder, stage: Option<usize>) -> Result<Self> {
        let columns = header.unused().filter(|&column| Some(column) != stage);
        let found = columns.map(|at| Ok((at, actions.find(header.names[at].as_bytes())?)));
        match found.collect::<std::result::Result<Vec<_>, String>>() {
            Ok(columns) if !columns.is_empty() => Ok(Self::Wide(columns)),
            _ => refuse!(
                "a policy needs the columns 'state' and 'action', or 'state' and one for each \
                 action; the header has {}",
                listed(header.names)
            ),
        }
    }

    fn number_columns(&self) -> Vec<usize> {
        match self {
            Self::Long { probability, .. } => probability.iter().copied().collect(),
            Self::Wide(columns) => columns.iter().map(|&(column, _)| column).collect(),
        }
    }
}

type Checked<T> = std::result::Result<T, String>;

struct Stage {
    weights: Vec<f64>,
    /// The first line of each state, or 0.
    lines: Vec<u32>,
}

struct Table<'a> {
    mdp: &'a Mdp,
    state: usize,
    stage: Option<usize>,
    notation: Notation,
    states: Finder<'a>,
    stages: Vec<Option<Stage>>,
}

impl Table<'_> {
    fn add(&mut self, form: &Form, actions: &Finder, rows: &Rows, row: usize) -> Checked<()> {
        let (mdp, notation, cell) = (self.mdp, self.notation, |column| rows.cell(row, column));
        let state = self.states.find(cell(self.state))?;
        let stage = self.stage_in(self.stage.map_or(b"0", cell))?;
        let name = || quoted(&*mdp.states().get(state));
        let chance = |column, if_empty| match cell(column) {
            [] => Ok(if_empty),
            text => notation.parse(text).map_err(|cause| format!("the probability {cause}")),
        };
        let mut take = |action: usize, weight: f64| match mdp.pair(state, action) {
            _ if weight == 0.0 => Ok(()),
            Some(pair) if weight > 0.0 => {
                stage.weights[pair] += weight;
                Ok(())
            }
            Some(_) => Err(format!("the probability is {weight}; it must lie between 0 and 1")),
            None => Err(format!(
                "the action {} is not available in state {}; choose from {}",
                quoted(&*mdp.actions().get(action)),
                name(),
                listed(mdp.pairs(state).map(|pair| mdp.actions().get(mdp.action(pair))))
            )),
        };
        match *form {
            _ if mdp.pairs(state).is_empty() => return Ok(()),
            Form::Long { action, .. } if cell(action).is_empty() => return Ok(()),
            Form::Long { probability: None, .. } if stage.lines[state] != 0 => {
                return Err(format!(
                    "line {} has the state {} too; to mix actions, add a probability column",
                    stage.lines[state],
                    name()
                ));
            }
            Form::Long { action, probability } => {
                let weight = probability.map_or(Ok(1.0), |column| chance(column, 1.0))?;
                take(actions.find(cell(action))?, weight)?;
            }
            Form::Wide(ref columns) => {
                columns
                    .iter()
                    .try_for_each(|&(column, action)| take(action, chance(column, 0.0)?))?;
            }
        }
        if stage.lines[state] == 0 {
            stage.lines[state] = rows.lines[row];
        }
        Ok(())
    }

    fn stage_in(&mut self, cell: &[u8]) -> Checked<&mut Stage> {
        let (pairs, states) = (self.mdp.pair_count(), self.mdp.states().len());
        let index = str::from_utf8(cell).ok().and_then(label::integer).filter(|&index| index >= 0);
        let index =
            index.ok_or_else(|| format!("the stage {} is no count", quoted(cell)))? as usize;
        if index >= self.stages.len() {
            let bytes = (index as f64 + 1.0) * (8 * pairs + 4 * states + 200) as f64;
            let fits = check_memory(bytes, || format!("a policy of {index} stages"));
            fits.map_err(|cause| cause.to_string())?;
            self.stages.resize_with(index + 1, || None);
        }
        let new = || Stage { weights: vec![0.0; pairs], lines: vec![0; states] };
        Ok(self.stages[index].get_or_insert_with(new))
    }

    fn finish(self) -> Result<Vec<Policy>> {
        let mdp = self.mdp;
        if self.stages.is_empty() {
            refuse!("the policy has no rows");
        }
        let finish = |(index, stage): (usize, Option<Stage>)| {
            let place = self.stage.map_or(String::new(), |_| format!("stage {index}: "));
            let Some(Stage { mut weights, lines }) = stage else {
                refuse!("{place}it has no rows")
            };
            let unset = || (0..lines.len()).filter(|&state| lines[state] == 0);
            let open = unset().filter(|&state| mdp.pairs(state).len() > 1);
            let open = listed(open.map(|state| mdp.states().get(state)));
            if !open.is_empty() {
                refuse!("{place}the policy gives no action for these states: {open}");
            }
            unset().for_each(|state| weights[mdp.pairs(state)].fill(1.0));
            Policy::from_pairs(mdp, weights).or_else(|cause| refuse!("{place}{cause}"))
        };
        self.stages.into_iter().enumerate().map(finish).collect()
    }
}
