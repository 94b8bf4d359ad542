//! Standard output: aligned tables for people, and a quiet end when the reader has had enough.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use unicode_width::UnicodeWidthStr;

use crate::{Error, Result};

/// Lets `write` fill standard output. A pipe that closes early, as with `head`, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut output).and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes `line` to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn tell(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Reports that a file was written: on standard error, or as `facts` if the user asked for `json`.
pub fn wrote(summary: impl Display, facts: serde_json::Value, json: bool) -> Result<()> {
    if json {
        return print(|output| writeln!(output, "{facts}"));
    }
    tell(format_args!("wrote {summary}"));
    Ok(())
}

/// Tells the user each of `notes` on standard error.
pub fn notes(notes: &[String]) {
    notes.iter().for_each(|note| tell(format_args!("note: {}", printable(note))));
}

/// `text` with its control characters spelled out, so that a label cannot steer the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let spell = |letter: char| match letter.is_control() {
        true => letter.escape_default().to_string(),
        false => letter.into(),
    };
    if text.contains(char::is_control) { text.chars().map(spell).collect() } else { text.into() }
}

/// Rows of text under a header. Columns of numbers are set flush right, and empty ones left out.
pub struct Table {
    columns: Vec<ColumnLayout>,
    /// Every cell, with a line break after it. A million rows are printed without a string for each.
    cells: String,
}

struct ColumnLayout {
    width: usize,
    is_filled: bool,
    is_numeric: bool,
}

impl Table {
    pub fn new(header: &[&str]) -> Self {
        let names = || header.iter().map(|name| printable(name));
        let column = |name: Cow<str>| ColumnLayout {
            width: width(&name),
            is_filled: false,
            is_numeric: true,
        };
        Self {
            columns: names().map(column).collect(),
            cells: names().map(|name| name + "\n").collect(),
        }
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut cells = cells.into_iter();
        for column in &mut self.columns {
            if let Some(cell) = cells.next().filter(|cell| !cell.as_ref().is_empty()) {
                let cell = printable(cell.as_ref());
                column.width = column.width.max(width(&cell));
                column.is_numeric = column.is_numeric && is_number(&cell);
                column.is_filled = true;
                self.cells.push_str(&cell);
            }
            self.cells.push('\n');
        }
    }

    pub fn write(&self, output: &mut dyn Write) -> io::Result<()> {
        let (mut cells, mut line) = (self.cells.as_bytes(), Vec::new());
        while !cells.is_empty() {
            for column in &self.columns {
                let length = cells.iter().take_while(|&&byte| byte != b'\n').count();
                let start = self.cells.len() - cells.len();
                let cell = &self.cells[start..start + length];
                cells = &cells[length + 1..];
                if column.is_filled {
                    let (end, padding) = (line.len() + length, column.width - width(cell));
                    line.resize(line.len() + if column.is_numeric { padding } else { 0 }, b' ');
                    line.extend_from_slice(cell.as_bytes());
                    line.resize(end + padding + 2, b' ');
                }
            }
            line.truncate(line.trim_ascii_end().len());
            line.push(b'\n');
            output.write_all(&line)?;
            line.clear();
        }
        Ok(())
    }
}

fn is_number(cell: &str) -> bool {
    cell.parse::<f64>().is_ok() || cell == "undefined" || cell.contains(" ± ")
}

fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}
