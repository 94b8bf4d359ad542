//! Rows and columns, from whatever holds them: tells a transition table, a matrix and a log apart.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::OnceLock;

use valiter_mdp::Mdp;

use crate::error::{Result, refuse};
use crate::matrix::{self, Matrix, Sides};
use crate::sheet::{Grid, Sheet};
use crate::table::layout::{self, Header, Role};
use crate::table::{self, Column, frame};
use crate::{Format, ReadOptions, log, text, unread, workbook};

/// Reads a Parquet or Arrow file, and hands its columns on. Only the Python package sets it.
#[doc(hidden)]
pub static READ_ARROW: OnceLock<ReadArrow> = OnceLock::new();
type ReadArrow = fn(&Path, &mut dyn FnMut(&[String], &[Column])) -> Result<()>;

/// What the names of a table's columns say that it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Transitions,
    Log,
    /// A matrix, or nothing that we read.
    Other,
}

impl Kind {
    pub fn of(names: &[String], options: &ReadOptions) -> Self {
        let header = Header::new(names, &options.for_labels());
        let has = |role| header.as_ref().is_ok_and(|header| header.get(role).is_some());
        let is_table = has(Role::State) && has(Role::NextState);
        let is_named =
            |(role, _): &(String, String)| ["probability", "rate"].contains(&&*layout::plain(role));
        let has_chances = has(Role::Probability) || options.columns.iter().any(is_named);
        match log::count_column(names, options) {
            _ if options.is_log() && log::fits(names, options) => Self::Log,
            Some(_) if is_table && !has_chances => Self::Log,
            _ if is_table && (has_chances || has(Role::Rate)) => Self::Transitions,
            _ => Self::Other,
        }
    }
}

/// Finds the header of `source`.
pub fn sheet<R: Read + Send>(source: R, options: &ReadOptions) -> Result<Sheet<R>> {
    Sheet::open(source, |name| layout::is_known(name, options) || log::is_known(name, options))
}

/// Reads delimited text.
pub fn read(source: impl Read + Send, options: &ReadOptions) -> Result<Mdp> {
    let sheet = sheet(source, options)?;
    match Kind::of(&sheet.header, options) {
        Kind::Transitions => table::read(sheet, options),
        Kind::Log => log::read(sheet, options),
        Kind::Other => {
            // The first rows tell a matrix from a long table that only lacks a column.
            let (head, names) = (sheet.head(), sheet.header.clone());
            if let Some(advice) = unread::contents(&head) {
                refuse!("{advice}");
            }
            let first_rows = Grid::read(&head[..]).ok();
            let may_be_matrix = |grid: &Grid| match Sides::find(grid, options) {
                Ok(None) => !sheet.is_whole() && grid.len() <= grid.width(grid.len() / 2),
                _ => true,
            };
            if first_rows.as_ref().is_some_and(|grid| grid.len() > 0 && may_be_matrix(grid)) {
                let grid = Grid::read(sheet.into_text())?;
                return match Sides::find(&grid, options)? {
                    Some(sides) => {
                        matrix::read(&[Matrix { sheet: None, grid: &grid, sides }], options)
                    }
                    None => {
                        refuse!("{}", unread::numbers(&grid).unwrap_or(unread::NO_TABLE.into()))
                    }
                };
            }
            match unread::table(&names, first_rows.as_ref(), options) {
                Some(advice) => refuse!("{advice}"),
                None if options.is_log() => log::read(sheet, options),
                None => table::read(sheet, options),
            }
        }
    }
}

/// Reads the transition table, matrix or log whose `columns` have `names`. Messages count its rows
/// from 1.
pub fn from_columns(names: &[String], columns: &[Column], options: &ReadOptions) -> Result<Mdp> {
    let kind = Kind::of(names, options);
    // An index without a name labels the rows of a matrix, and of nothing else.
    let index = names.iter().take_while(|name| name.is_empty() && kind != Kind::Other).count();
    let (names, columns) = (&names[index..], &columns[index..]);
    let mdp = match kind {
        Kind::Transitions => frame::read(names, columns, options),
        Kind::Log => log::from_columns(names, columns, options),
        Kind::Other => {
            // A matrix has few rows for each column.
            let is_wide = columns.first().is_some_and(|first| first.len() <= 1000 * columns.len());
            let text = if is_wide { to_text(names, columns)? } else { Vec::new() };
            let grid = Grid::read(&text[..])?;
            match Sides::find(&grid, options)? {
                Some(sides) => matrix::read(&[Matrix { sheet: None, grid: &grid, sides }], options),
                None if options.is_log() => log::from_columns(names, columns, options),
                None => match unread::table(names, Some(&grid), options) {
                    Some(advice) => refuse!("{advice}"),
                    None => frame::read(names, columns, options),
                },
            }
        }
    };
    options.finish(mdp?)
}

/// The `columns` under their `names`, as a CSV file holds them.
pub fn to_text(names: &[String], columns: &[Column]) -> Result<Vec<u8>> {
    let len = if columns.is_empty() { 0 } else { frame::common_len(names, columns, 0)? };
    let (mut text, mut cell) = (Vec::new(), Vec::new());
    names.iter().for_each(|name| push_cell(&mut text, name.as_bytes()));
    for row in 0..len {
        end_row(&mut text);
        for column in columns {
            cell.clear();
            column.write(row, &mut cell);
            push_cell(&mut text, &cell);
        }
    }
    end_row(&mut text);
    Ok(text)
}

/// Adds `cell` and a comma. A line break becomes a space, so that lines count as rows do.
pub fn push_cell(text: &mut Vec<u8>, cell: &[u8]) {
    if cell.iter().any(|byte| b"\",;|\t\r\n".contains(byte)) {
        text.push(b'"');
        for &byte in cell {
            match byte {
                b'"' => text.extend(b"\"\""),
                b'\r' | b'\n' => text.push(b' '),
                _ => text.push(byte),
            }
        }
        text.push(b'"');
    } else {
        text.extend(cell);
    }
    text.push(b',');
}

fn end_row(text: &mut Vec<u8>) {
    text.pop();
    text.push(b'\n');
}

/// Gives `work` the columns of the Parquet or Arrow file at `path`.
pub fn with_arrow<T>(path: &Path, work: impl Fn(&[String], &[Column]) -> Result<T>) -> Result<T> {
    let Some(read) = READ_ARROW.get() else {
        refuse!(
            "Parquet and Arrow files need the valiter command that pip installs; or save it as CSV"
        );
    };
    File::open(path)?;
    let mut outcome = None;
    read(path, &mut |names, columns| outcome = Some(work(names, columns)))?;
    outcome.expect("a reader that succeeds hands on its columns")
}

/// The one table in the file at `path`, as text.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    Ok(match Format::named_by(path) {
        Some(Format::Workbook) => {
            let mut sheets = workbook::sheets(&std::fs::read(path)?)?;
            sheets.retain(|sheet| !sheet.is_hidden);
            if sheets.len() != 1 {
                refuse!("it must have one sheet that is filled, and has {}", sheets.len());
            }
            Box::new(Cursor::new(sheets.remove(0).text))
        }
        Some(Format::Arrow) => Box::new(Cursor::new(with_arrow(path, to_text)?)),
        _ => Box::new(text(File::open(path)?)),
    })
}
