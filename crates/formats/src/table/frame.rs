//! A transition table that is already in memory, column by column.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use valiter_mdp::{LIMIT, Mdp};

use super::collect::Collector;
use super::layout::Layout;
use super::remarks::Remarks;
use crate::ReadOptions;
use crate::error::{Faults, Result, quoted, refuse};
use crate::number::{Notation, shortest};
use crate::sheet::{Records, in_parallel, trimmed};

/// How many rows show how a table writes its numbers and its remarks.
const SAMPLE: usize = 4096;

/// One column of a data frame.
#[derive(Clone, Copy, Debug)]
pub enum Column<'a> {
    /// Floats; NaN is an empty cell.
    Floats(&'a [f64]),
    /// Integers.
    Integers(&'a [i64]),
    /// For each row an index into the texts; any other number is an empty cell.
    Coded(&'a [i64], &'a [String]),
    /// Arrow's layout: where each row's text starts and ends among the bytes.
    Text(&'a [i64], &'a [u8]),
}

impl<'a> Column<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Floats(numbers) => numbers.len(),
            Self::Integers(numbers) | Self::Coded(numbers, _) => numbers.len(),
            Self::Text(offsets, _) => offsets.len().saturating_sub(1),
        }
    }

    /// `None` if the column holds numbers.
    #[inline]
    fn text(self, row: usize) -> Option<&'a [u8]> {
        let text = match self {
            Self::Coded(codes, texts) => texts.get(codes[row] as usize).map(String::as_bytes),
            Self::Text(offsets, bytes) => {
                bytes.get(offsets[row] as usize..offsets[row + 1] as usize)
            }
            _ => return None,
        };
        Some(text.unwrap_or_default())
    }

    fn is_empty_at(self, row: usize) -> bool {
        match self {
            Self::Floats(numbers) => numbers[row].is_nan(),
            _ => self.text(row).is_some_and(<[u8]>::is_empty),
        }
    }

    #[inline]
    pub(crate) fn write(self, row: usize, text: &mut Vec<u8>) {
        match self {
            Self::Floats(numbers) if !numbers[row].is_nan() => {
                text.extend(shortest(numbers[row], &mut zmij::Buffer::new()).as_bytes());
            }
            Self::Integers(numbers) => {
                text.extend(itoa::Buffer::new().format(numbers[row]).as_bytes());
            }
            _ => text.extend(self.text(row).unwrap_or_default()),
        }
    }
}

/// Reads the table whose `columns` have `names`. Messages count its rows from 1.
pub fn read(names: &[String], columns: &[Column], options: &ReadOptions) -> Result<Mdp> {
    let has_numbers = |at: usize| {
        let first = (0..columns[at].len().min(SAMPLE)).find(|&row| !columns[at].is_empty_at(row));
        first.is_some_and(|row| columns[at].text(row).is_none_or(Notation::is_number))
    };
    let layout = Layout::new(names, options, has_numbers)?;
    let len = common_len(names, columns, layout.state)?;
    let notation = notation(columns, &layout.number_columns());

    let mut number_columns = layout.number_columns();
    number_columns.extend(layout.extras.iter().map(|extra| extra.0));
    let is_read =
        |it| !layout.unused.contains(&it) || layout.stack == Some(it) || layout.is_extra(it);
    let mut remarks = Remarks::default();
    let mut heads = [0, layout.state, layout.next_state]
        .into_iter()
        .flat_map(|at| (0..len.min(SAMPLE)).filter_map(move |row| columns[at].text(row)));
    if heads.any(|cell| cell.starts_with(b"#")) {
        let mut rows = Records::default();
        fill(&mut rows, columns, &number_columns, is_read, 0..len.min(SAMPLE));
        remarks.sample(&rows, &layout);
    }

    let add = |collector: &mut Collector, rows: &mut Records, faults: &mut Faults| {
        collector.add(&layout, &remarks, notation, rows, faults)
    };
    let collectors = fold(columns, len, &number_columns, is_read, add)?;
    super::build(collectors, &layout, &remarks, options, "row")
}

/// How the first rows write those of the `number_columns` that are text.
pub fn notation(columns: &[Column], number_columns: &[usize]) -> Notation {
    let sample = number_columns.iter().map(|&column| columns[column]);
    let sample =
        sample.flat_map(|it| (0..it.len().min(SAMPLE)).filter_map(move |row| it.text(row)));
    Notation::shown(sample).unwrap_or(Notation::POINT)
}

/// Shares the `len` rows among threads, each of which adds its batches to a state of its own.
pub fn fold<T: Default + Send>(
    columns: &[Column],
    len: usize,
    number_columns: &[usize],
    is_read: impl Fn(usize) -> bool + Sync,
    add: impl Fn(&mut T, &mut Records, &mut Faults) + Sync,
) -> Result<Vec<T>> {
    let taken = AtomicUsize::new(0);
    in_parallel(len > 20 * Records::BATCH, "row", |state| {
        let (mut rows, mut faults) = (Records::default(), Faults::default());
        while !faults.is_full() {
            let start = taken.fetch_add(Records::BATCH, Ordering::Relaxed);
            if start >= len {
                break;
            }
            fill(
                &mut rows,
                columns,
                number_columns,
                &is_read,
                start..len.min(start + Records::BATCH),
            );
            add(state, &mut rows, &mut faults);
        }
        Ok(faults)
    })
}

/// The number of rows of the column `state`, which all must have.
pub fn common_len(names: &[String], columns: &[Column], state: usize) -> Result<usize> {
    assert_eq!(names.len(), columns.len(), "each column needs a name");
    let len = columns[state].len();
    if let Some(other) = columns.iter().position(|column| column.len() != len) {
        let (state, name) = (quoted(&names[state]), quoted(&names[other]));
        refuse!("the column {state} has {len} rows, but {name} has {}", columns[other].len());
    }
    if len > LIMIT {
        refuse!("a table can have at most {LIMIT} rows");
    }
    Ok(len)
}

/// Copies the rows of `range` that are not empty, so that they are read just as a file's are.
pub fn fill(
    rows: &mut Records,
    columns: &[Column],
    number_columns: &[usize],
    is_read: impl Fn(usize) -> bool,
    range: Range<usize>,
) {
    rows.width = columns.len();
    rows.numbers.resize(columns.len(), Vec::new());
    let kept: Vec<usize> =
        range.filter(|&row| !columns.iter().all(|column| column.is_empty_at(row))).collect();
    rows.clear();
    rows.text.clear();
    rows.lines.extend(kept.iter().map(|&row| row as u32 + 1));
    rows.cells.resize(kept.len() * rows.width, (0, 0));
    for (index, &column) in columns.iter().enumerate() {
        let numbers = &mut rows.numbers[index];
        numbers.clear();
        match (column, number_columns.contains(&index)) {
            (Column::Floats(all), true) => numbers.extend(kept.iter().map(|&row| all[row])),
            (Column::Integers(all), true) => {
                numbers.extend(kept.iter().map(|&row| all[row] as f64))
            }
            _ if !is_read(index) => {}
            _ => {
                for (place, &row) in kept.iter().enumerate() {
                    let start = rows.text.len();
                    column.write(row, &mut rows.text);
                    rows.cells[place * rows.width + index] =
                        trimmed(&rows.text, start, rows.text.len());
                }
            }
        }
    }
}
