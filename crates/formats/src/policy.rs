//! A policy as a table: one that `--out` wrote, or one that a person typed.

use std::io::Read;
use std::path::Path;

use valiter_mdp::{Labels, Mdp, Policy, check_memory};

use crate::error::{Faults, Result, listed, quoted, refuse};
use crate::finder::is_commented_out;
use crate::number::Notation;
use crate::sheet::{Records, Sheet};
use crate::table::frame::{self, Column};
use crate::table::layout::{self, Header, Role};
use crate::{Finder, ReadOptions, label, tabular, text};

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
        _ => tabular::open(path).and_then(|file| read_policy_from(file, mdp)),
    };
    policies.map_err(|error| error.in_file(path))
}

/// As [`read_policy`], from the contents of a file.
pub fn read_policy_from(source: impl Read + Send, mdp: &Mdp) -> Result<Vec<Policy>> {
    let options = ReadOptions::default();
    let sheet = Sheet::open(text(source), |name| layout::is_known(name, &options))?;
    let (mut table, form) = Table::new(&sheet.header, mdp, "line")?;
    table.notation = sheet.notation(&form.number_columns());
    let actions = Finder::new("action", mdp.actions());
    sheet.for_each(|rows, row, faults| table.read(&form, &actions, rows, row, faults))?;
    table.finish()
}

/// As [`read_policy`], from the `columns` of a data frame.
pub fn policy_from_columns(names: &[String], columns: &[Column], mdp: &Mdp) -> Result<Vec<Policy>> {
    let (mut table, form) = Table::new(names, mdp, "row")?;
    let (len, actions) =
        (frame::common_len(names, columns, table.state)?, Finder::new("action", mdp.actions()));
    let (mut rows, mut faults) = (Records::default(), Faults::default());
    for start in (0..len).step_by(Records::BATCH) {
        frame::fill(&mut rows, columns, &[], |_| true, start..len.min(start + Records::BATCH));
        (0..rows.len()).for_each(|row| table.read(&form, &actions, &rows, row, &mut faults));
    }
    faults.finish("row")?;
    table.finish()
}

/// The policies in `mdp` that do, label for label, what `policies` do in `source`.
pub fn transfer_policies(policies: &[Policy], source: &Mdp, mdp: &Mdp) -> Result<Vec<Policy>> {
    let matches = |kind, theirs: &Labels, ours: &Labels| -> Vec<Option<usize>> {
        let finder = Finder::new(kind, ours);
        match theirs == ours {
            true => (0..ours.len()).map(Some).collect(),
            false => theirs.iter().map(|name| finder.position_of(&name)).collect(),
        }
    };
    let states = matches("state", source.states(), mdp.states());
    let actions = matches("action", source.actions(), mdp.actions());
    let transfer = |policy: &Policy| {
        let (mut stage, weights) = (Stage::new(mdp), policy.weights());
        for (theirs, &state) in states.iter().enumerate() {
            for pair in source.pairs(theirs).filter(|&pair| weights[pair] > 0.0) {
                let unknown =
                    |kind, name: &str| format!("this model has no {kind} {}", quoted(name));
                if state.is_none() && mdp.is_observed() {
                    continue;
                }
                let state = state.ok_or_else(|| unknown("state", &source.states().get(theirs)))?;
                if !mdp.pairs(state).is_empty() {
                    let theirs = source.action(pair);
                    let action = actions[theirs]
                        .ok_or_else(|| unknown("action", &source.actions().get(theirs)))?;
                    stage.take(mdp, state, action, weights[pair])?;
                    stage.lines[state] = 1;
                }
            }
        }
        stage.finish(mdp)
    };
    let policies = policies.iter().map(transfer).collect::<Checked<_>>();
    policies.or_else(|cause| refuse!("the policy is of another model, and goes by label: {cause}"))
}

enum Form {
    /// One row for each state and action.
    Long { action: usize, probability: Option<usize> },
    /// One row for each state; pairs of a column and its action.
    Wide(Vec<(usize, usize)>),
}

impl Form {
    fn wide(header: &Header, actions: &Finder, stage: Option<usize>) -> Result<Self> {
        // An action may be called as a transition table's columns are, such as `next` or `done`.
        let unused: Vec<_> = header.unused().collect();
        let is_action = |at: usize| {
            actions.position_of(&header.names[at]).is_some() && !header.names[at].is_empty()
        };
        let columns = (0..header.names.len())
            .filter(|&at| ![stage, header.get(Role::State)].contains(&Some(at)));
        let columns = columns.filter(|&at| unused.binary_search(&at).is_ok() || is_action(at));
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

impl Stage {
    fn new(mdp: &Mdp) -> Self {
        Self { weights: vec![0.0; mdp.pair_count()], lines: vec![0; mdp.states().len()] }
    }

    fn take(&mut self, mdp: &Mdp, state: usize, action: usize, weight: f64) -> Checked<()> {
        match mdp.pair(state, action) {
            _ if weight == 0.0 => Ok(()),
            Some(pair) if weight > 0.0 => {
                self.weights[pair] += weight;
                Ok(())
            }
            Some(_) => Err(format!("the probability is {weight}; it must lie between 0 and 1")),
            None => Err(format!(
                "the action {} is not available in state {}; choose from {}",
                quoted(&*mdp.actions().get(action)),
                quoted(&*mdp.states().get(state)),
                listed(mdp.pairs(state).map(|pair| mdp.actions().get(mdp.action(pair))))
            )),
        }
    }

    fn finish(self, mdp: &Mdp) -> Checked<Policy> {
        let Self { mut weights, lines } = self;
        let unset = || (0..lines.len()).filter(|&state| lines[state] == 0 && !mdp.has_gap(state));
        let open = unset().filter(|&state| mdp.pairs(state).len() > 1);
        let open = listed(open.map(|state| mdp.states().get(state)));
        if !open.is_empty() {
            return Err(format!("the policy gives no action for these states: {open}"));
        }
        unset().for_each(|state| weights[mdp.pairs(state)].fill(1.0));
        Policy::from_pairs(mdp, weights).map_err(|cause| cause.to_string())
    }
}

struct Table<'a> {
    line_word: &'static str,
    mdp: &'a Mdp,
    state: usize,
    stage: Option<usize>,
    notation: Notation,
    states: Finder<'a>,
    stages: Vec<Option<Stage>>,
    /// The first row for a state that a model from data has not seen, and what is wrong with it.
    stray: Option<(u32, String)>,
}

impl<'a> Table<'a> {
    fn new(names: &[String], mdp: &'a Mdp, line_word: &'static str) -> Result<(Self, Form)> {
        let header = Header::new(names, &ReadOptions::default())?;
        let called = |name: &str| names.iter().position(|own| layout::plain(own) == name);
        let form = match header.get(Role::Action).or_else(|| called("policy")) {
            Some(action) => Form::Long { action, probability: header.get(Role::Probability) },
            None => Form::wide(&header, &Finder::new("action", mdp.actions()), called("stage"))?,
        };
        let table = Self {
            line_word,
            mdp,
            state: header.require(Role::State)?,
            stage: called("stage"),
            notation: Notation::POINT,
            states: Finder::new("state", mdp.states()),
            stages: Vec::new(),
            stray: None,
        };
        Ok((table, form))
    }

    fn read(
        &mut self,
        form: &Form,
        actions: &Finder,
        rows: &Records,
        row: usize,
        faults: &mut Faults,
    ) {
        let heads = [rows.cell(row, 0), rows.cell(row, self.state)];
        if !faults.is_full() && !is_commented_out(heads, &self.states, actions) {
            let added = self.add(form, actions, rows, row);
            added.unwrap_or_else(|cause| faults.add(rows.lines[row], cause));
        }
    }

    fn add(&mut self, form: &Form, actions: &Finder, rows: &Records, row: usize) -> Checked<()> {
        let (mdp, notation, cell) = (self.mdp, self.notation, |column| rows.cell(row, column));
        if mdp.is_observed() && !self.states.has(cell(self.state)) {
            let fault = || Some((rows.lines[row], self.states.find(cell(self.state)).err()?));
            self.stray = self.stray.take().or_else(fault);
            return Ok(());
        }
        let (state, line_word) = (self.states.find(cell(self.state))?, self.line_word);
        let stage = self.stage_in(self.stage.map_or(b"0", cell))?;
        let name = || quoted(&*mdp.states().get(state));
        let chance = |column, if_empty| match cell(column) {
            [] => Ok(if_empty),
            text => notation.parse(text).map_err(|cause| format!("the probability {cause}")),
        };
        match *form {
            _ if mdp.pairs(state).is_empty() => return Ok(()),
            Form::Long { action, .. } if cell(action).is_empty() => return Ok(()),
            Form::Long { probability: None, .. } if stage.lines[state] != 0 => {
                return Err(format!(
                    "{line_word} {} has the state {} too; to mix actions, add a probability column",
                    stage.lines[state],
                    name()
                ));
            }
            Form::Long { action, probability } => {
                let weight = probability.map_or(Ok(1.0), |column| chance(column, 1.0))?;
                stage.take(mdp, state, actions.find(cell(action))?, weight)?;
            }
            Form::Wide(ref columns) => {
                columns.iter().try_for_each(|&(column, action)| {
                    stage.take(mdp, state, action, chance(column, 0.0)?)
                })?;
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
        Ok(self.stages[index].get_or_insert_with(|| Stage::new(self.mdp)))
    }

    fn finish(self) -> Result<Vec<Policy>> {
        let mdp = self.mdp;
        // A rule may cover more than a log shows, but a state that it then leaves out was misspelled.
        let is_left_out = |stage: &Stage| {
            (0..stage.lines.len()).any(|it| stage.lines[it] == 0 && !mdp.pairs(it).is_empty())
        };
        if let Some((line, cause)) = &self.stray
            && (self.stages.is_empty() || self.stages.iter().flatten().any(is_left_out))
        {
            refuse!("{} {line}: {cause}", self.line_word);
        } else if self.stages.is_empty() {
            refuse!("the policy has no rows");
        }
        let finish = |(index, stage): (usize, Option<Stage>)| {
            let place = self.stage.map_or(String::new(), |_| format!("stage {index}: "));
            let Some(stage) = stage else { refuse!("{place}it has no rows") };
            stage.finish(mdp).or_else(|cause| refuse!("{place}{cause}"))
        };
        self.stages.into_iter().enumerate().map(finish).collect()
    }
}
