//! A batch of rows, split into cells.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use crate::error::Faults;

/// As many as a spreadsheet can have.
const MOST_COLUMNS: usize = 1 << 14;

/// Some rows of a table, all equally wide. Few enough that a pass for each column stays in cache.
#[derive(Default)]
pub struct Rows {
    pub width: usize,
    pub text: Vec<u8>,
    /// Where each cell starts and ends in `text`, row by row.
    pub cells: Vec<(usize, usize)>,
    pub lines: Vec<u32>,
    /// For each column that came as numbers and not as text, those numbers.
    pub numbers: Vec<Vec<f64>>,
}

impl Rows {
    pub const BATCH: usize = 512;

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// A cell, without the spaces around it.
    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> &[u8] {
        let (start, end) = self.cells[row * self.width + column];
        self.text[start..end].trim_ascii()
    }

    pub fn clear(&mut self) {
        self.cells.clear();
        self.lines.clear();
    }
}

/// Splits one block of text into batches of rows.
pub struct Splitter {
    reader: Reader,
    ends: Vec<usize>,
    /// How much of the block has been split.
    pub done: usize,
    pub line: u32,
}

impl Splitter {
    pub fn new(separator: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Self { reader, ends: vec![0; MOST_COLUMNS], done: 0, line: 1 }
    }

    /// Appends the next row of `block` to `rows`, however wide it is. False if there is none.
    pub fn row(&mut self, block: &[u8], rows: &mut Rows) -> bool {
        while let Some(&byte @ (b'\r' | b'\n')) = block.get(self.done) {
            self.line += u32::from(byte == b'\n');
            self.done += 1;
        }
        if self.done == block.len() {
            return false;
        }
        // Cells take no more room than their source, so they can lie at its offset.
        rows.text.resize(rows.text.len().max(block.len()), 0);
        let (start, line) = (self.done, self.reader.line());
        rows.lines.push(self.line);
        let (mut before, mut written) = (start, start);
        loop {
            let (input, output) = (&block[self.done..], &mut rows.text[written..]);
            let (result, read, wrote, count) =
                self.reader.read_record(input, output, &mut self.ends);
            (self.done, written) = (self.done + read, written + wrote);
            let cell = |&end| (std::mem::replace(&mut before, start + end), start + end);
            rows.cells.extend(self.ends[..count].iter().map(cell));
            if result != ReadRecordResult::OutputEndsFull {
                self.line += (self.reader.line() - line) as u32;
                return true;
            }
        }
    }

    /// Fills `rows` with the next batch, leaving out empty rows and comments. False at the end.
    pub fn batch(&mut self, block: &[u8], rows: &mut Rows, faults: &mut Faults) -> bool {
        rows.clear();
        while rows.len() < Rows::BATCH && !faults.is_full() && self.row(block, rows) {
            let first = (rows.len() - 1) * rows.width;
            let text = |&(start, end): &(usize, usize)| rows.text[start..end].trim_ascii();
            let cells = &rows.cells[first..];
            let used = cells.iter().rposition(|cell| !text(cell).is_empty()).map_or(0, |at| at + 1);
            let is_remark = used == 1 && (cells.len() == 1 || text(&cells[0]).starts_with(b"#"));
            if (1..=rows.width).contains(&used) && !is_remark {
                rows.cells.resize(first + rows.width, (0, 0));
                continue;
            }
            let line = rows.lines.pop().unwrap_or_default();
            if used > 0 && !text(&cells[0]).starts_with(b"#") {
                faults.add(line, misshapen(text(&cells[0]), used, rows.width));
            }
            rows.cells.truncate(first);
        }
        rows.len() > 0
    }
}

#[cold]
fn misshapen(first: &[u8], cells: usize, width: usize) -> String {
    match cells {
        1 => format!(
            "the row has only one cell, {}; if it is a remark, start it with #",
            crate::error::quoted(first)
        ),
        _ => format!(
            "the row has {cells} cells and the header {width}; a label or number that holds the \
             separator must be in double quotes"
        ),
    }
}
