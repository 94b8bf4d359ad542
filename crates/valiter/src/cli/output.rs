//! Standard output: aligned tables for people, and a quiet end when the reader has had enough.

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

/// Tells the user each of `notes` on standard error.
pub fn notes(notes: &[String]) {
    notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
}

/// `text` with its control characters spelled out, so that a label cannot steer the terminal.
pub fn printable(text: &str) -> String {
    let spell = |letter: char| match letter.is_control() {
        true => letter.escape_default().to_string(),
        false => letter.into(),
    };
    if text.contains(char::is_control) { text.chars().map(spell).collect() } else { text.into() }
}

/// Rows of text under a header. Columns of numbers are set flush right, and empty ones left out.
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(header: &[&str]) -> Self {
        Self(vec![header.iter().map(|name| printable(name)).collect()])
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0.push(cells.into_iter().map(|cell| printable(cell.as_ref())).collect());
    }

    pub fn write(&self, output: &mut dyn Write) -> io::Result<()> {
        let layout = |column: usize| {
            let cells = self.0.iter().filter_map(move |row| row.get(column));
            let mut filled = cells.clone().skip(1).filter(|cell| !cell.is_empty()).peekable();
            filled.peek()?;
            let is_numeric = filled.all(|cell| cell.parse::<f64>().is_ok());
            Some((column, cells.map(|cell| cell.width()).max()?, is_numeric))
        };
        let columns: Vec<_> = (0..self.0[0].len()).filter_map(layout).collect();
        for row in &self.0 {
            let mut line = String::new();
            for &(column, width, is_numeric) in &columns {
                let cell = row.get(column).map_or("", String::as_str);
                let padding = " ".repeat(width - cell.width());
                line.extend(if is_numeric {
                    [&padding, cell, "  "]
                } else {
                    [cell, &padding, "  "]
                });
            }
            writeln!(output, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// How many decimals show `values` to about six digits, and to none that `bound` leaves open.
pub fn decimals<'a>(values: impl IntoIterator<Item = &'a f64>, bound: f64) -> usize {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let size = finite.fold(0.0, |size, value| value.abs().max(size));
    let wanted = if size > 0.0 { (5.0 - size.log10().floor()).clamp(2.0, 12.0) } else { 2.0 };
    wanted.min((-bound.log10()).floor()).max(0.0) as usize
}

/// `value` to `decimals` places, with no sign on a zero.
pub fn number(value: f64, decimals: usize) -> String {
    match format!("{value:.decimals$}") {
        _ if value.is_nan() => "undefined".into(),
        zero if zero.parse() == Ok(0.0) => zero.replace('-', ""),
        text => text,
    }
}
