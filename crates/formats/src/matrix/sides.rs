//! Finds a matrix among the cells of a table: which rows and columns stand for which states.

use foldhash::HashSet;

use crate::error::{Result, listed, quoted, refuse};
use crate::sheet::{Grid, is_number};
use crate::table::collect::same;
use crate::table::layout::{self, Header, Role, plain};
use crate::{ReadOptions, label};

/// The labels of the rows stand in one of so many first columns that are filled.
const LABEL_COLUMNS: usize = 3;
/// Words that tell the sides apart, as in `from_A` and `to_A`.
const SIDE_WORDS: [&str; 4] = ["from", "current", "to", "next"];
const TOTALS: [&str; 5] = ["all", "total", "totals", "sum", "grandtotal"];

/// Where a matrix stands in its grid.
#[derive(Default)]
pub struct Sides {
    /// Each column of numbers, and the state that it enters.
    pub columns: Vec<(usize, String)>,
    pub rows: Vec<Row>,
    /// A column of rewards, and whether they are costs.
    pub reward: Option<(usize, bool)>,
    pub notes: Vec<String>,
}

pub struct Row {
    pub at: usize,
    pub state: String,
    /// Empty if no column holds actions.
    pub action: String,
}

impl Sides {
    /// `None` if `grid` holds no matrix.
    pub fn find(grid: &Grid, options: &ReadOptions) -> Result<Option<Self>> {
        let Some(top) = grid.top() else { return Ok(None) };
        let mut names = grid.names(top);
        // R and pandas print no corner.
        let below = (top + 1..grid.len()).map(|row| grid.width(row)).max();
        if below == Some(names.len() + 1) && !names[0].is_empty() {
            names.insert(0, String::new());
        }
        for spelling in [spelled, without_side] {
            let found = Labelled::find(grid, top, &names, spelling, options)?;
            if let Some(labelled) = found {
                return labelled.sides(options).map(Some);
            }
        }
        Ok(by_position(grid, top, &names, options))
    }
}

/// The label in `cell`. pandas writes the integers of a column that had a gap as `1.0`.
fn spelled(cell: &[u8]) -> String {
    let text = String::from_utf8_lossy(cell);
    let name = label::from_cell(&text);
    name.strip_suffix(".0").filter(|it| label::integer(it).is_some()).unwrap_or(&name).into()
}

fn without_side(cell: &[u8]) -> String {
    let name = spelled(cell);
    match name.split_once([' ', '_', ':', '.']) {
        Some((word, rest)) if SIDE_WORDS.contains(&&*word.to_lowercase()) => rest.trim().into(),
        _ => name,
    }
}

/// Whether `cell` stands for 0.
pub fn is_blank(cell: &[u8]) -> bool {
    matches!(cell, b"" | b"-") || cell == "–".as_bytes() || cell == "—".as_bytes()
}

fn are_distinct(names: &[String]) -> bool {
    let mut seen = HashSet::default();
    names.iter().all(|name| !name.is_empty() && seen.insert(name))
}

/// A matrix with labels on both sides.
struct Labelled<'a> {
    grid: &'a Grid,
    top: usize,
    header: Header<'a>,
    spelling: fn(&[u8]) -> String,
    state: usize,
}

impl<'a> Labelled<'a> {
    /// Looks for the column whose cells are most often the names of later columns.
    fn find(
        grid: &'a Grid,
        top: usize,
        names: &'a [String],
        spelling: fn(&[u8]) -> String,
        options: &ReadOptions,
    ) -> Result<Option<Self>> {
        let body = top + 1..grid.len();
        let is_filled = |&at: &usize| body.clone().any(|row| !grid.cell(row, at).is_empty());
        let shared = |column: usize| {
            let (corner, later) = (names[column].as_bytes(), &names[column + 1..]);
            if later.iter().all(|name| name.is_empty() || is_number(name.as_bytes())) {
                // A first row of numbers may as well be the first state's.
                let numbers = later.iter().filter_map(|it| grid.notation.parse(it.as_bytes()).ok());
                let (sum, is_whole) =
                    (numbers.clone().sum::<f64>(), { numbers }.all(|x| x % 1.0 == 0.0));
                let is_row = !is_whole && (sum - 1.0).abs() < 0.02 || (sum - 100.0).abs() < 2.0;
                let has_gap = later.iter().skip(1).any(String::is_empty);
                if is_number(corner) || corner.is_empty() && (is_row || has_gap || later.len() < 2)
                {
                    return 0;
                }
            }
            let later: HashSet<_> = later.iter().map(|name| spelling(name.as_bytes())).collect();
            let labels = body.clone().map(|row| spelling(grid.cell(row, column)));
            labels.filter(|label| !label.is_empty() && later.contains(label)).count()
        };
        let columns = (0..names.len()).filter(is_filled).take(LABEL_COLUMNS);
        let found: Vec<_> = columns.map(|at| (at, shared(at))).filter(|it| it.1 > 0).collect();
        let Some(&(most, _)) = found.iter().rev().max_by_key(|it| it.1) else { return Ok(None) };
        // Only the columns before the states' own can have roles: a state may be called `done`.
        let leading = names.len().min(found[found.len() - 1].0 + LABEL_COLUMNS - 1);
        let header = Header::new(&names[..leading], &options.for_labels())?;
        let named = header.get(Role::State).filter(|&at| found.iter().any(|it| it.0 == at));
        let mut header = header;
        header.names = names;
        Ok(Some(Self { grid, top, header, spelling, state: named.unwrap_or(most) }))
    }

    fn label(&self, row: usize, column: usize) -> String {
        (self.spelling)(self.grid.cell(row, column))
    }

    fn sides(self, options: &ReadOptions) -> Result<Sides> {
        let Self { grid, state, ref header, .. } = self;
        let names: Vec<_> = header.names.iter().map(|it| (self.spelling)(it.as_bytes())).collect();
        let (mut body, mut taken): (Vec<_>, _) =
            ((self.top + 1..grid.len()).collect(), vec![state]);
        for (name, value) in &options.select {
            let column = header.find(name)?;
            body.retain(|&row| same(grid.cell(row, column), value.trim()));
            taken.push(column);
        }
        let mut sides = Sides::default();
        self.drop_remarks(&mut body, &names, &mut sides.notes);
        let left: HashSet<_> = body.iter().map(|&row| self.label(row, state)).collect();
        let is_free = |at: &usize| !taken.contains(at) && !left.contains(&names[*at]);
        let has_repeats = left.len() < body.len() || left.contains("");
        let is_labels = |&at: &usize| {
            let cells = body.iter().map(|&row| grid.cell(row, at));
            let distinct: HashSet<_> = cells.clone().collect();
            has_repeats && distinct.len() < body.len() && !{ cells }.any(is_blank) && is_free(&at)
        };
        let beside = [state.checked_sub(1), Some(state + 1).filter(|at| at + 1 < names.len())];
        let action = header.get(Role::Action).filter(is_free);
        let action = action.or_else(|| beside.into_iter().flatten().find(is_labels));
        let action = action.or_else(|| {
            // Each action may be open in just one state.
            let is_text = |&row: &usize| !is_number(grid.cell(row, state + 1));
            (has_repeats && body.iter().all(is_text)).then_some(state + 1)
        });

        let first = state.max(action.unwrap_or(0)) + 1;
        let ignored =
            header.unused().filter(|at| *at < first && is_free(at) && Some(*at) != action);
        let mut ignored: Vec<_> = ignored.map(|at| &header.names[at]).collect();
        let width = body.iter().map(|&row| grid.width(row)).max().unwrap_or(0).max(names.len());
        for at in (first..width).filter(|at| !taken.contains(at)) {
            let name = names.get(at).map_or("", String::as_str);
            let is_wanted = |wanted: &String| plain(wanted) == plain(name);
            match &*plain(name) {
                _ if name.is_empty() => {
                    if let Some(&row) = body.iter().find(|&&row| !is_blank(grid.cell(row, at))) {
                        let (line, cell) = (grid.line(row), quoted(grid.cell(row, at)));
                        refuse!("line {line}: {cell} stands in a column that names no state");
                    }
                }
                _ if left.contains(name) && !self.is_total(&body, first, at) => {
                    sides.columns.push((at, name.into()))
                }
                word if TOTALS.contains(&word) && self.is_total(&body, first, at) => {
                    ignored.push(&header.names[at])
                }
                word if ["reward", "rewards", "cost", "costs"].contains(&word)
                    || !options.has_reward_table() && options.reward.iter().any(is_wanted) =>
                {
                    if sides.reward.replace((at, word.starts_with("cost"))).is_some() {
                        refuse!("two columns hold rewards or costs; take one out");
                    }
                }
                _ if self.holds_only_words(&body, at) => ignored.push(&header.names[at]),
                _ => sides.columns.push((at, name.into())),
            }
        }
        if !ignored.is_empty() {
            sides.notes.push(format!("these columns were ignored: {}", listed(ignored)));
        }
        if let Some(&last) = body.last()
            && let name = self.label(last, state.min(action.unwrap_or(state)))
            && TOTALS.contains(&&*plain(&name))
            && sides.columns.iter().all(|column| column.1 != name)
        {
            sides.notes.push(format!("the row {} was taken for totals", quoted(name)));
            body.pop();
        }
        sides.rows = self.rows(&body, action)?;
        Ok(sides)
    }

    fn holds_only_words(&self, body: &[usize], at: usize) -> bool {
        let cells = body.iter().map(|&row| self.grid.cell(row, at));
        let mut filled = cells.filter(|cell| !is_blank(cell)).peekable();
        filled.peek().is_some() && !filled.any(is_number)
    }

    /// Whether the column `at` is called as totals are, and sums those from `first` up to it.
    fn is_total(&self, body: &[usize], first: usize, at: usize) -> bool {
        let number = |row, at| self.grid.notation.parse(self.grid.cell(row, at)).unwrap_or(0.0);
        let sums = |&row: &usize| {
            let sum: f64 = (first..at).map(|column| number(row, column)).sum();
            (sum - number(row, at)).abs() <= 0.02 * sum
        };
        TOTALS.contains(&&*plain(&self.header.names[at])) && body.iter().all(sums)
    }

    /// Below the last row that has a column too, a remark has words where numbers belong, or stands
    /// apart. Any other row there is of a state that is only left.
    fn drop_remarks(&self, body: &mut Vec<usize>, names: &[String], notes: &mut Vec<String>) {
        let (grid, names) = (self.grid, HashSet::from_iter(&names[self.state + 1..]));
        body.retain(|&row| {
            let label = self.label(row, self.state);
            let rest = label::uncommented(grid.cell(row, 0)).map(self.spelling);
            names.contains(&label) || !rest.is_some_and(|rest| names.contains(&rest))
        });
        let is_known = |&row: &usize| {
            let label = self.label(row, self.state);
            !label.is_empty() && names.contains(&label)
        };
        let known = body.iter().rposition(is_known).map_or(0, |at| at + 1);
        let entries = |row| grid.row(row).skip(self.state + 1).filter(|cell| !is_blank(cell));
        let is_remark = |&row: &usize| {
            let is_short = grid.width(row) < self.header.names.len();
            let is_words = !entries(row).any(is_number);
            is_short && (grid.follows_gap(row) || is_words)
                || is_words && grid.cell(row, self.state).is_empty()
        };
        let Some(start) = body[known..].iter().position(is_remark) else { return };
        let remarks: Vec<_> = body.extract_if(known + start.., |row| is_remark(row)).collect();
        if let Some(&row) = remarks.iter().find(|&&row| entries(row).any(is_number)) {
            let first = grid.row(row).find(|cell| !cell.is_empty()).unwrap_or_default();
            notes
                .push(format!("the row {} below the matrix was taken for a remark", quoted(first)));
        }
    }

    /// An empty label is the one above it, as where a spreadsheet merges cells.
    fn rows(&self, body: &[usize], action: Option<usize>) -> Result<Vec<Row>> {
        let mut rows: Vec<Row> = Vec::new();
        for &at in body {
            let state = self.label(at, self.state);
            let mut row = Row { at, state, action: String::new() };
            if let Some(column) = action {
                row.action = spelled(self.grid.cell(at, column));
                match rows.last() {
                    Some(above) if column < self.state && row.action.is_empty() => {
                        row.action.clone_from(&above.action)
                    }
                    Some(above) if column > self.state && row.state.is_empty() => {
                        row.state.clone_from(&above.state)
                    }
                    _ => {}
                }
            }
            if row.state.is_empty() || action.is_some() && row.action.is_empty() {
                let kind = if row.state.is_empty() { "state" } else { "action" };
                refuse!("line {}: the row names no {kind}", self.grid.line(at));
            }
            rows.push(row);
        }
        Ok(rows)
    }
}

/// A square matrix with labels on one side at most, which the other side follows.
fn by_position(grid: &Grid, top: usize, names: &[String], options: &ReadOptions) -> Option<Sides> {
    let holds_numbers = |row, first| {
        let mut cells = grid.row(row).skip(first).filter(|cell| !is_blank(cell)).peekable();
        cells.peek().is_some() && cells.all(is_number)
    };
    let square = |top: usize, first: usize, labels: Vec<String>, note: &str| {
        let (size, end) = (labels.len(), top + labels.len());
        let fits = end <= grid.len()
            && (top..end).all(|row| holds_numbers(row, first) && grid.width(row) <= first + size)
            && (end..grid.len()).all(|row| !holds_numbers(row, first))
            && are_distinct(&labels);
        let row =
            |(at, state): (usize, &String)| Row { at, state: state.clone(), action: "".into() };
        fits.then(|| Sides {
            rows: (top..).zip(&labels).map(row).collect(),
            notes: Vec::from_iter((!note.is_empty()).then(|| note.into())),
            columns: (first..).zip(labels).collect(),
            reward: None,
        })
    };
    let left = names.iter().position(|name| !name.is_empty())?;
    let labels: Vec<_> = names[left..].iter().map(|name| spelled(name.as_bytes())).collect();
    let size = (top..grid.len()).take_while(|&row| holds_numbers(row, left + 1)).count();
    let down = |top: usize, column: usize, size: usize| {
        Vec::from_iter((top..grid.len()).take(size).map(|row| spelled(grid.cell(row, column))))
    };
    let counts_from = |first: usize, labels: &[String]| {
        (first..).zip(labels).all(|(count, label)| *label == count.to_string())
    };
    let are_counts = |labels: &[String]| counts_from(0, labels) || counts_from(1, labels);
    let are_words = |labels: &[String]| labels.iter().all(|it| !is_number(it.as_bytes()));

    let has_header = labels.len() > 1
        && labels.iter().filter(|name| layout::is_known(name, options)).count() < 2
        && !crate::log::is_header(&labels)
        && (are_words(&labels) || labels.iter().all(|it| label::integer(it).is_some()));
    let has_index = |left: usize| are_counts(&down(top + 1, left - 1, labels.len()));
    let is_empty = |column| (top..grid.len()).all(|row| grid.cell(row, column).is_empty());
    let by_header = || {
        let note = "the rows have no labels, so they are taken in the order of the columns";
        let fits = has_header && (left == 0 || is_empty(left - 1) || has_index(left));
        fits.then(|| square(top + 1, left, labels.clone(), note))?
    };
    let by_rows = || {
        let note = "the columns have no labels, so they are taken in the order of the rows";
        let labels = down(top, left, size);
        (size > 1 && are_words(&labels)).then(|| square(top, left + 1, labels, note))?
    };
    let by_neither = || {
        let size = (top..grid.len()).take_while(|&row| holds_numbers(row, 0)).count();
        // More rows than columns is no matrix with empty columns, but a list.
        let is_full = size > 1 && (top..top + size).any(|row| grid.width(row) == size);
        is_full.then(|| square(top, 0, (0..size).map(|at| at.to_string()).collect(), ""))?
    };
    by_header().or_else(by_rows).or_else(by_neither)
}
