//! All the cells of a table whose columns have no fixed names, such as a matrix.

use std::io::Read;
use std::ops::Range;

use memchr::memchr;
use valiter_mdp::check_memory;

use super::blocks::{BLOCK, whole_rows};
use super::rows::{Records, Splitter};
use super::{MOST_COLUMNS, MOST_TITLE_ROWS};
use crate::error::{Result, refuse};
use crate::label;
use crate::number::Notation;

const LONGEST_TEXT: usize = 1 << 30;
/// A comma comes late, as it may be the decimal mark. A space stands for any run of white space.
const SEPARATORS: [u8; 5] = *b";\t|, ";

/// The rows that are neither empty nor remarks.
pub struct Grid {
    cells: Records,
    rows: Vec<Row>,
    pub notation: Notation,
}

struct Row {
    line: u32,
    /// Up to the last that is filled.
    cells: Range<usize>,
    follows_gap: bool,
}

impl Grid {
    /// Splits `source` at the separator that gives most numbers.
    pub fn read(source: impl Read) -> Result<Self> {
        let mut text = Vec::new();
        if source.take(LONGEST_TEXT as u64 + 1).read_to_end(&mut text)? > LONGEST_TEXT {
            refuse!("a matrix or a table of rewards can have at most 1 GB of text");
        }
        check_memory(12.0 * text.len() as f64, || "the cells of this file".into())?;
        if memchr(b'\n', &text).is_none() {
            text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        text.push(b'\n');
        let numbers = |separator| {
            let head = Self::split(text[..text.len().min(BLOCK)].to_vec(), separator);
            let rows = (0..head.len().min(MOST_TITLE_ROWS)).filter(|&row| head.width(row) > 1);
            rows.map(|row| head.row(row).filter(|cell| is_number(cell)).count()).sum::<usize>()
        };
        // Without any number, a comma is as good as another.
        let candidates =
            SEPARATORS.into_iter().rev().map(|separator| (numbers(separator), separator));
        let best = candidates.max_by_key(|it| it.0).filter(|it| it.0 > 0);
        let separator = best.map_or(b',', |it| it.1);
        let whole = whole_rows(&text, separator);
        if separator != b' ' && whole < text.len() {
            let line = 1 + text[..whole].iter().filter(|&&byte| byte == b'\n').count();
            refuse!("line {line}: a quote opens and never closes");
        }
        let grid = Self::split(text, separator);
        match (0..grid.len()).find(|&row| grid.width(row) > MOST_COLUMNS) {
            Some(row) => refuse!("line {}: the limit is {MOST_COLUMNS} columns", grid.line(row)),
            None => Ok(grid),
        }
    }

    fn split(text: Vec<u8>, separator: u8) -> Self {
        let (mut text, separator) = match separator {
            b' ' => (with_tabs(&text), b'\t'),
            _ => (text, separator),
        };
        text.truncate(whole_rows(&text, separator));
        let mut splitter = Splitter::new(separator);
        splitter.start(&text, 1);
        let (mut cells, mut rows) = (Records { text, ..Records::default() }, Vec::new());
        let (mut first, mut expected) = (0, 1);
        while splitter.row(&mut cells) {
            let (own, line) = (&cells.cells[first..], cells.lines.pop().unwrap_or_default());
            let mut used = own.iter().rposition(|(start, end)| start < end).map_or(0, |at| at + 1);
            let head = &cells.text[own[0].0..own[0].1];
            if label::starts_as_remark(head) || used == 1 && head.starts_with(b"#") {
                (used, expected) = (0, splitter.line);
            } else if used > 0 {
                rows.push(Row { line, cells: first..first + used, follows_gap: line > expected });
                expected = splitter.line;
            }
            first += used;
            cells.cells.truncate(first);
        }
        let mut grid = Self { cells, rows, notation: Notation::usual(separator) };
        // The first row may hold labels that only look like numbers.
        let sample = (1..grid.len()).flat_map(|row| grid.row(row).skip(1)).take(1 << 16);
        grid.notation = Notation::shown(sample).unwrap_or(grid.notation);
        grid
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn line(&self, row: usize) -> u32 {
        self.rows[row].line
    }

    /// Whether an empty row stands before it.
    pub fn follows_gap(&self, row: usize) -> bool {
        self.rows[row].follows_gap
    }

    /// The number of cells up to the last that is filled.
    pub fn width(&self, row: usize) -> usize {
        self.rows[row].cells.len()
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = &[u8]> + Clone {
        let cells = &self.cells.cells[self.rows[row].cells.clone()];
        cells.iter().map(|&(start, end)| &self.cells.text[start..end])
    }

    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> &[u8] {
        let cells = &self.cells.cells[self.rows[row].cells.clone()];
        cells.get(column).map_or(&[], |&(start, end)| &self.cells.text[start..end])
    }

    /// The cells of `row` as the names of columns.
    pub fn names(&self, row: usize) -> Vec<String> {
        self.row(row).map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect()
    }

    /// The first row that is no title: a header, or a row of numbers.
    pub fn top(&self) -> Option<usize> {
        let head = 0..self.len().min(MOST_TITLE_ROWS);
        let filled = |row| self.row(row).filter(|cell| !cell.is_empty()).count();
        let numbers = |row| self.row(row).filter(|cell| is_number(cell)).count();
        let widest = head.clone().filter(|&row| numbers(row) > 0).map(filled).max().unwrap_or(2);
        // A header may leave its corner empty, and so the places above two columns of labels.
        let is_wide = |row| filled(row) >= widest.saturating_sub(2).max(2);
        let is_title = |row: usize| {
            let is_above_header = row + 1 < self.len()
                && numbers(row + 1) == 0
                && filled(row + 1) + 1 >= filled(row)
                && self.width(row + 1) >= self.width(row)
                && is_wide(row + 1);
            numbers(row) < filled(row) && !is_wide(row) || is_above_header
        };
        head.into_iter().find(|&row| !is_title(row))
    }
}

/// Whether `cell` is a number in some notation.
pub fn is_number(cell: &[u8]) -> bool {
    cell.iter().any(u8::is_ascii_digit)
        && (Notation::POINT.parse(cell).is_ok() || Notation::usual(b';').parse(cell).is_ok())
}

/// `text` with one tab for each run of white space between its words.
fn with_tabs(text: &[u8]) -> Vec<u8> {
    let mut tabbed = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let mut is_quoted = false;
        let is_between = |&byte: &u8| {
            is_quoted ^= byte == b'"';
            !is_quoted && byte.is_ascii_whitespace()
        };
        if !line.starts_with(b"#") {
            let words = line.trim_ascii().split(is_between).filter(|word| !word.is_empty());
            words.for_each(|word| tabbed.extend(word.iter().chain(b"\t")));
        }
        tabbed.push(b'\n');
    }
    tabbed
}
