//! Transition matrices: one for a chain, one with a row for each state and action, or one for each
//! action.

mod sides;

use foldhash::{HashMap, HashSet};
use valiter_mdp::{Builder, Mdp, Outcome, Sample, Transition};

pub use sides::Sides;
use sides::is_blank;

use crate::error::{Faults, Result, listed, quoted, refuse};
use crate::names::Names;
use crate::sheet::Grid;
use crate::table::alike;
use crate::{ReadOptions, label, log, rewards, terminal};

/// What the entries of a matrix are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// Each row sums to 1.
    Probabilities,
    /// Each row sums to 100.
    Percentages,
    /// How often each transition was seen.
    Counts,
}

impl Scale {
    /// The scale of a matrix whose rows have these `sums`, and whose entries may be all `whole`.
    pub fn of(sums: &[f64], whole: bool) -> Self {
        let count = |wanted: f64, slack: f64| {
            sums.iter().filter(|&&sum| (sum - wanted).abs() <= slack).count()
        };
        let filled = sums.len() - count(0.0, 0.0);
        match whole {
            false if count(100.0, 10.0) > count(1.0, 0.1) => Self::Percentages,
            false => Self::Probabilities,
            true if count(1.0, 0.0) == filled => Self::Probabilities,
            true if 2 * count(100.0, 0.0) > filled || count(100.0, 1.0) == filled => {
                Self::Percentages
            }
            true => Self::Counts,
        }
    }
}

/// One matrix of a model.
pub struct Matrix<'a> {
    /// Its sheet, which names its action if there are several.
    pub sheet: Option<&'a str>,
    pub grid: &'a Grid,
    pub sides: Sides,
}

/// The entries of a matrix, row by row.
struct Entries {
    numbers: Vec<f64>,
    rewards: Vec<f64>,
    sums: Vec<f64>,
    is_whole: bool,
    /// Whether its diagonal is negative, so that the other entries are rates.
    is_generator: bool,
}

impl Matrix<'_> {
    fn place(&self, line: u32) -> String {
        match self.sheet {
            Some(sheet) => format!("sheet {}, row {line}", quoted(sheet)),
            None => format!("line {line}"),
        }
    }

    fn entries(&self) -> Result<Entries> {
        let Self { grid, sides: Sides { columns, rows, reward, .. }, .. } = self;
        let mut entered = HashSet::default();
        if let Some((_, name)) = columns.iter().find(|(_, name)| !entered.insert(name)) {
            refuse!("two columns are both for the state {}", quoted(name));
        } else if columns.is_empty() || rows.is_empty() {
            refuse!("the matrix has no entries");
        }
        let (mut faults, mut lines) = (Faults::default(), HashMap::default());
        let (mut numbers, mut rewards, mut sums) = (Vec::new(), Vec::new(), Vec::new());
        valiter_mdp::check_size(0.0, rows.len() as f64 * columns.len() as f64 / 4.0)?;
        for row in rows {
            let (line, mut sum) = (grid.line(row.at), 0.0);
            if let Some(first) = lines.insert((&row.state, &row.action), line) {
                let both = if row.action.is_empty() { "" } else { " and action" };
                faults.add(line, format!("line {first} has this state{both} too"));
            }
            for (column, name) in columns {
                let cell = grid.cell(row.at, *column);
                let is_valid = |it: f64| it.is_finite() && (it >= 0.0 || *name == row.state);
                let number = if is_blank(cell) { Ok(0.0) } else { grid.notation.parse(cell) };
                let number = number.and_then(|number| match is_valid(number) {
                    true => Ok(number),
                    false => Err(format!("is {}; it must be 0 or more", quoted(cell))),
                });
                let refused =
                    |cause| faults.add(line, format!("the entry for {} {cause}", quoted(name)));
                sum += *numbers.push_mut(number.map_err(refused).unwrap_or(0.0));
            }
            let paid = reward.filter(|_| sum > 0.0).map(|(column, _)| grid.cell(row.at, column));
            let paid = paid.map_or(Ok(0.0), |cell| grid.notation.parse(cell));
            rewards.push(
                paid.map_err(|it| faults.add(line, format!("the reward {it}"))).unwrap_or(0.0),
            );
            sums.push(sum);
            if faults.is_full() {
                break;
            }
        }
        faults.finish("line")?;
        let is_generator = numbers.iter().any(|&number| number < 0.0);
        let is_whole = !is_generator && numbers.iter().all(|number| number % 1.0 == 0.0);
        Ok(Entries { numbers, rewards, sums, is_whole, is_generator })
    }

    /// A generator stands alone: it is a chain, and has nothing `else_given`.
    fn check_generator(&self, entries: &Entries, else_given: bool) -> Result<()> {
        let Sides { columns, rows, reward, .. } = &self.sides;
        let sizes = entries
            .numbers
            .chunks(columns.len())
            .map(|row| row.iter().map(|it| it.abs()).sum::<f64>());
        if let Some(at) = sizes.zip(&entries.sums).position(|(size, sum)| sum.abs() > 0.005 * size)
        {
            refuse!(
                "{}: the matrix has a negative entry, as rates do on their diagonal, but the row of \
                 {} does not sum to 0",
                self.place(self.grid.line(rows[at].at)),
                quoted(&rows[at].state)
            );
        } else if else_given || reward.is_some() || !rows[0].action.is_empty() {
            refuse!(
                "a matrix of rates is read only as a chain; for actions or rewards, write a table \
                 with the columns state, action, next_state, rate and cost_rate"
            );
        }
        Ok(())
    }

    /// Refuses rows that are far from a distribution, with the likely cause.
    fn check_sums(&self, entries: &Entries, total: f64) -> Result<()> {
        let is_off = |sum: f64| sum != 0.0 && (sum / total - 1.0).abs() > 0.011;
        let mut faults = Faults::default();
        for (row, &sum) in self.sides.rows.iter().zip(&entries.sums).filter(|it| is_off(*it.1)) {
            let (state, sum) = (quoted(&row.state), (sum * 1e10).round() / 1e10);
            faults.add(
                self.grid.line(row.at),
                format!("the row of {state} sums to {sum}, not {total}"),
            );
        }
        let width = self.sides.columns.len();
        let down = |column| entries.numbers.iter().skip(column).step_by(width).sum::<f64>();
        faults.finish("line").or_else(|error| {
            let advice = match Scale::of(&Vec::from_iter((0..width).map(down)), false) {
                _ if entries.is_whole => "\nIf the entries are counts, add --format log",
                scale if (0..width).all(|at| {
                    let total = if scale == Scale::Percentages { 100.0 } else { 1.0 };
                    down(at) == 0.0 || (down(at) / total - 1.0).abs() < 0.011
                }) => "\nIts columns sum as rows should; transpose it, so that each row is a state that is left",
                _ => "\nEntries are probabilities, percentages, or whole numbers that count transitions",
            };
            refuse!("{error}{advice}")
        })
    }
}

/// The model that `matrices` make. Several are one for each action.
pub fn read(matrices: &[Matrix], options: &ReadOptions) -> Result<Mdp> {
    let in_sheet = |matrix: &Matrix, error: crate::Error| error.in_sheet(matrix.sheet);
    let entries = matrices.iter().map(|it| it.entries().map_err(|error| in_sheet(it, error)));
    let entries = entries.collect::<Result<Vec<_>>>()?;
    check_related(matrices)?;
    let scales: Vec<_> = entries.iter().map(|it| Scale::of(&it.sums, it.is_whole)).collect();
    let are_counts = options.is_log() || scales.contains(&Scale::Counts);
    let (mut builder, mut numbering) = (Builder::default(), Numbering::default());
    let (mut notes, mut samples) = (Vec::new(), Vec::new());
    for ((matrix, entries), &scale) in matrices.iter().zip(&entries).zip(&scales) {
        let Sides { columns, rows, reward, .. } = &matrix.sides;
        let total = if scale == Scale::Percentages { 100.0 } else { 1.0 };
        builder.has_rates = entries.is_generator;
        if entries.is_generator {
            matrix.check_generator(
                entries,
                matrices.len() > 1 || are_counts || options.has_reward_table(),
            )?;
        } else if are_counts && !entries.is_whole {
            let place =
                matrix.sheet.map_or("the matrix".into(), |it| format!("sheet {}", quoted(it)));
            refuse!(
                "{place} has fractions, but the model is read as counts, which are whole numbers"
            );
        } else if !are_counts {
            matrix.check_sums(entries, total).map_err(|error| in_sheet(matrix, error))?;
        }
        if matrices.len() > 1 && !rows[0].action.is_empty() {
            refuse!(
                "several sheets hold matrices with actions of their own; pick one with --sheet NAME"
            );
        } else if reward.map(|it| it.1) != matrices[0].sides.reward.map(|it| it.1) {
            refuse!("the sheets differ in whether they have a column of rewards, or of costs");
        }
        let entered = columns.iter().map(|(_, name)| numbering.state(name, false));
        let entered = entered.collect::<Result<Vec<_>>>()?;
        for (at, row) in rows.iter().enumerate() {
            let (sum, line) = (entries.sums[at], matrix.grid.line(row.at));
            let state = numbering.state(&row.state, true)?;
            let action = matrix.sheet.filter(|_| matrices.len() > 1).unwrap_or(&row.action);
            let action = numbering.action(action)?;
            let total = if are_counts { sum } else { total };
            // The zeros of a rounded row may be rounded too.
            let is_kept = |number: f64| {
                number != 0.0
                    || sum > 0.5 * total
                        && !entries.is_generator
                        && (sum / total - 1.0).abs() > 1e-9
            };
            for (&next, &number) in entered.iter().zip(&entries.numbers[at * columns.len()..]) {
                if is_kept(number) {
                    let (probability, reward) = (number / total, entries.rewards[at]);
                    let outcome = Outcome { next, probability, reward, terminated: false };
                    builder.push(Transition { state, action, outcome, line });
                }
            }
            samples.push((state, action, sum));
        }
        notes.extend(matrix.sides.notes.iter().cloned());
        if !are_counts && scale == Scale::Percentages && entries.is_whole {
            notes.push(
                "the entries are read as percentages; if they are counts, add --format log".into(),
            );
        }
    }
    check_twins(matrices)?;
    // A slip in the label of a row looks the same.
    let mut told =
        HashSet::from_iter(matrices.iter().flat_map(|it| &it.sides.columns).map(|it| &it.1));
    let left = matrices.iter().flat_map(|it| &it.sides.rows).map(|row| &row.state);
    let left = listed(left.filter(|state| told.insert(state)));
    notes.extend(
        (!left.is_empty()).then(|| format!("states with no column are never entered: {left}")),
    );

    let (states, actions) = (numbering.states.sorted(), numbering.actions.sorted());
    let state = |number: u32| states.indices[number as usize];
    let action = |number: u32| *actions.indices.get(number as usize).unwrap_or(&0);
    builder.renumber(state, action);
    let counts: HashMap<_, _> =
        samples.iter().map(|it| ((state(it.0), action(it.1)), it.2)).collect();
    notes.extend(alike::note("actions", &actions.labels, &alike::pairs(&actions.labels)));
    let has_actions = !actions.labels.is_empty();
    builder.states = states.labels;
    builder.actions = if has_actions { actions.labels } else { [""].into_iter().collect() };
    builder.line_word = if matrices[0].sheet.is_some() { "row" } else { "line" };
    let own = matrices[0].sides.reward.map(|(_, is_cost)| is_cost);
    builder.minimize = rewards::settle(&mut builder, own, has_actions, options, &mut notes)?;
    let mut mdp = builder.build()?;
    mdp.lacks_reward = has_actions && own.is_none() && !options.has_reward_table();
    let mut told = HashSet::default();
    mdp.notes.extend(notes.into_iter().filter(|note| told.insert(note.clone())));
    if are_counts {
        let sample = |state, action| Sample { count: counts[&(state, action)], scatter: 0.0 };
        mdp.notes.push(
            "the entries are whole numbers, so they are read as counts of transitions".into(),
        );
        return log::observed(mdp, sample, &[], &options.terminal);
    }
    let named = terminal::named(&options.terminal);
    let rowless = (0..mdp.states().len())
        .filter(|&state| mdp.pairs(state).is_empty() && mdp.terminal_value(state) == 0.0);
    let rowless = rowless.map(|state| mdp.states().get(state)).filter(|it| !named.contains(&**it));
    let note = terminal::note(rowless);
    mdp.notes.extend(note);
    Ok(mdp)
}

/// Numbers labels in the order of their rows, through all sheets.
#[derive(Default)]
struct Numbering {
    states: Names,
    actions: Names,
    met: u32,
}

impl Numbering {
    fn state(&mut self, name: &str, has_row: bool) -> Result<u32> {
        self.met += 1;
        if name.contains('\u{fffd}') {
            refuse!(
                "{} is not UTF-8 text; in a spreadsheet, save it as \"CSV UTF-8\"",
                quoted(name)
            );
        }
        let number = self.states.number(label::to_cell(name.into()).as_bytes(), self.met);
        let number = number.or_else(|cause| refuse!("a state {cause}"))?;
        if has_row {
            self.states.heads(number, self.met);
        }
        Ok(number)
    }

    fn action(&mut self, name: &str) -> Result<u32> {
        if name.is_empty() {
            return Ok(0);
        }
        let number = self.actions.number(label::to_cell(name.into()).as_bytes(), self.met);
        number.or_else(|cause| refuse!("an action {cause}"))
    }
}

/// Refuses a sheet that shares no state with the others, as it is some other table of numbers.
fn check_related(matrices: &[Matrix]) -> Result<()> {
    let states = |matrix: &Matrix| -> HashSet<String> {
        let entered = matrix.sides.columns.iter().map(|column| &column.1);
        entered.chain(matrix.sides.rows.iter().map(|row| &row.state)).cloned().collect()
    };
    let all = Vec::from_iter(matrices.iter().filter(|_| matrices.len() > 1).map(states));
    let is_apart =
        |&at: &usize| (0..all.len()).all(|other| other == at || all[at].is_disjoint(&all[other]));
    match (0..all.len()).rfind(is_apart).and_then(|at| matrices[at].sheet) {
        Some(sheet) => refuse!(
            "the sheet {} has no state in common with the others; label its sides as they do, or \
             name the sheets to read with --sheet NAME",
            quoted(sheet)
        ),
        None => Ok(()),
    }
}

/// Refuses a label that stands on one side of a matrix only, and is another's but for a slip.
fn check_twins(matrices: &[Matrix]) -> Result<()> {
    let mut first: HashMap<String, &str> = HashMap::default();
    let mut proper = HashSet::default();
    for Matrix { sides, .. } in matrices {
        let left: HashSet<_> = sides.rows.iter().map(|row| &row.state).collect();
        let both: Vec<_> =
            sides.columns.iter().map(|it| &it.1).filter(|it| left.contains(it)).collect();
        let mut likenesses = HashMap::default();
        // Genotypes differ only in case, but then one matrix has each on both sides.
        for name in both {
            if let Some(other) = likenesses.insert(label::likeness(name), name) {
                proper.extend([other, name]);
            }
        }
    }
    for matrix @ Matrix { sides, grid, .. } in matrices {
        let left = sides.rows.iter().map(|row| (&row.state, row.at));
        for (name, row) in
            sides.columns.iter().map(|it| (&it.1, sides.rows[0].at.saturating_sub(1))).chain(left)
        {
            let other = *first.entry(label::likeness(name)).or_insert(name);
            if other != name && !proper.contains(name) {
                refuse!(
                    "{}: the state {} differs from the state {} only in case or spaces; write both \
                     alike, or rename one",
                    matrix.place(grid.line(row)),
                    quoted(name),
                    quoted(other)
                );
            }
        }
    }
    Ok(())
}
