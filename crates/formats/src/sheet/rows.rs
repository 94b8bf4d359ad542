//! A batch of rows, split into cells.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use crate::error::{Faults, quoted};

/// Some rows of a table, all equally wide. Few enough that a pass for each column stays in cache.
#[derive(Default)]
pub struct Records {
    pub width: usize,
    pub text: Vec<u8>,
    /// Where each cell starts and ends in `text`, row by row, without the spaces around it.
    pub cells: Vec<(usize, usize)>,
    pub lines: Vec<u32>,
    /// For each column that came as numbers and not as text, those numbers.
    pub numbers: Vec<Vec<f64>>,
}

impl Records {
    pub const BATCH: usize = 256;

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> &[u8] {
        let (start, end) = self.cells[row * self.width + column];
        &self.text[start..end]
    }

    pub fn clear(&mut self) {
        self.cells.clear();
        self.lines.clear();
    }

    /// Drops the rows that are not to be kept.
    pub fn retain(&mut self, keep: impl Fn(&Self, usize) -> bool) {
        let kept: Vec<usize> = (0..self.len()).filter(|&row| keep(self, row)).collect();
        for (place, &row) in kept.iter().enumerate() {
            self.cells.copy_within(row * self.width..(row + 1) * self.width, place * self.width);
            self.lines[place] = self.lines[row];
            let columns = self.numbers.iter_mut().filter(|numbers| !numbers.is_empty());
            columns.for_each(|numbers| numbers[place] = numbers[row]);
        }
        self.cells.truncate(kept.len() * self.width);
        self.lines.truncate(kept.len());
    }
}

/// The part of `start..end` in `text` that is left without the spaces around it.
#[inline]
pub fn trimmed(text: &[u8], start: usize, end: usize) -> (usize, usize) {
    let cell = text[start..end].trim_ascii_start();
    (end - cell.len(), end - cell.len() + cell.trim_ascii_end().len())
}

/// Splits the text of [`Records`], which ends in a newline, into batches.
///
/// Plain rows are cut where they lie, at marks found 64 bytes at a time, which is several times
/// faster than `csv_core`. That reads every other row.
pub struct Splitter {
    separator: u8,
    /// Made when it is first needed, as that takes longer than reading a small file.
    reader: Option<Reader>,
    /// Where each separator and newline is, and how many of them lie behind.
    marks: Vec<u32>,
    passed: usize,
    /// How much of the text has been split.
    pub done: usize,
    pub line: u32,
}

impl Splitter {
    pub fn new(separator: u8) -> Self {
        Self { separator, reader: None, marks: Vec::new(), passed: 0, done: 0, line: 1 }
    }

    /// Starts on `text`, whose first line is `line`.
    pub fn start(&mut self, text: &[u8], line: u32) {
        (self.passed, self.done, self.line) = (0, 0, line);
        self.marks.clear();
        let (blocks, rest) = text.as_chunks::<64>();
        let last = crate::padded(rest);
        for (start, block) in (0..).step_by(64).zip(blocks.iter().chain([&last])) {
            let flags =
                block.map(|byte| u8::from(byte == self.separator) | u8::from(byte == b'\n'));
            // The product gathers the lowest bits of eight bytes in its highest byte.
            let gather = |eight: &[u8; 8]| {
                u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56
            };
            let mut bits =
                flags.as_chunks().0.iter().rfold(0, |bits, eight| bits << 8 | gather(eight));
            self.marks.extend((0..bits.count_ones()).map(|_| {
                let offset = bits.trailing_zeros();
                bits &= bits - 1;
                start + offset
            }));
        }
    }

    /// Appends the cells of the next row to `rows`, however many it has. False if there is none.
    #[inline]
    pub fn row(&mut self, rows: &mut Records) -> bool {
        while let Some(&byte @ (b'\r' | b'\n')) = rows.text.get(self.done) {
            self.line += u32::from(byte == b'\n');
            self.passed += usize::from(byte == b'\n');
            self.done += 1;
        }
        if self.done == rows.text.len() {
            return false;
        }
        rows.lines.push(self.line);
        let before = rows.cells.len();
        if !self.plain_row(&rows.text, &mut rows.cells) {
            rows.cells.truncate(before);
            self.any_row(rows);
        }
        true
    }

    /// False, unless the row has quotes only around cells that would not need them.
    #[inline]
    fn plain_row(&mut self, text: &[u8], cells: &mut Vec<(usize, usize)>) -> bool {
        let mut start = self.done;
        for (count, &end) in (1..).zip(&self.marks[self.passed..]) {
            let end = end as usize;
            cells.push(match text[start..end] {
                [first, .., last] if first > b'"' && last > b' ' => (start, end),
                [b'"', ref inner @ .., b'"'] | [b'"', ref inner @ .., b'"', b'\r']
                    if inner.iter().all(|&byte| byte != b'"') =>
                {
                    trimmed(text, start + 1, start + 1 + inner.len())
                }
                [b'"', ..] => return false,
                _ => trimmed(text, start, end),
            });
            start = end + 1;
            if text[end] == b'\n' {
                (self.passed, self.done, self.line) = (self.passed + count, start, self.line + 1);
                return true;
            }
        }
        false
    }

    #[inline(never)]
    fn any_row(&mut self, rows: &mut Records) {
        let new = || ReaderBuilder::new().delimiter(self.separator).build();
        let reader = self.reader.get_or_insert_with(new);
        let (start, line) = (self.done, reader.line());
        let (mut before, mut written) = (start, start);
        let (mut output, mut ends) = ([0; 256], [0; 16]);
        let result = loop {
            let input = &rows.text[self.done..];
            let (result, read, wrote, count) = reader.read_record(input, &mut output, &mut ends);
            // Cells take no more room than their source, so they can take its place.
            rows.text[written..][..wrote].copy_from_slice(&output[..wrote]);
            (self.done, written) = (self.done + read, written + wrote);
            for end in ends[..count].iter().map(|end| start + end) {
                rows.cells.push(trimmed(&rows.text, std::mem::replace(&mut before, end), end));
            }
            if matches!(result, ReadRecordResult::Record | ReadRecordResult::End) {
                break result;
            }
        };
        self.line += (reader.line() - line) as u32;
        if result == ReadRecordResult::End || self.done == rows.text.len() {
            reader.reset();
        }
        let behind = self.marks[self.passed..].iter().take_while(|&&at| (at as usize) < self.done);
        self.passed += behind.count();
    }

    /// Fills `rows` with the next batch, leaving out empty rows and remarks. False at the end.
    pub fn batch(&mut self, rows: &mut Records, faults: &mut Faults) -> bool {
        rows.clear();
        while rows.len() < Records::BATCH && self.row(rows) {
            let first = (rows.len() - 1) * rows.width;
            let cells = &rows.cells[first..];
            let used = cells.iter().rposition(|(start, end)| start < end).map_or(0, |at| at + 1);
            let head = || &rows.text[cells[0].0..cells[0].1];
            let is_remark = used == 1 && (cells.len() == 1 || head().starts_with(b"#"));
            if (1..=rows.width).contains(&used) && !is_remark {
                rows.cells.resize(first + rows.width, (0, 0));
                continue;
            }
            let line = rows.lines.pop().unwrap_or_default();
            if used > 0 && !head().starts_with(b"#") && !faults.is_full() {
                faults.add(line, misshapen(head(), used, rows.width));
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
            quoted(first)
        ),
        _ => format!(
            "the row has {cells} cells and the header {width}; a label or number that holds the \
             separator must be in double quotes"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sheet::blocks::whole_rows;

    #[test]
    fn every_short_text_splits_as_the_csv_crate_splits_it() {
        const LETTERS: &[u8] = b"a,\"\n ";
        let mut splitter = Splitter::new(b',');
        let (mut all, mut rows) = (Vec::new(), Records::default());
        for code in 0..LETTERS.len().pow(7) {
            let letter = |place| LETTERS[code / LETTERS.len().pow(place) % LETTERS.len()];
            let text: Vec<u8> = (0..7).map(letter).chain([b'\n']).collect();
            all.extend(&text[..whole_rows(&text, b',')]);
        }
        rows.text.clone_from(&all);
        splitter.start(&rows.text, 1);
        let mut reader = csv::ReaderBuilder::new();
        for record in reader.has_headers(false).flexible(true).from_reader(&all[..]).byte_records()
        {
            let record = record.unwrap();
            rows.clear();
            assert!(splitter.row(&mut rows));
            let cells = rows.cells.iter().map(|&(start, end)| &rows.text[start..end]);
            assert!(cells.eq(record.iter().map(<[u8]>::trim_ascii)), "{record:?}");
        }
        assert!(!splitter.row(&mut rows));
        assert_eq!(splitter.line as usize, all.split(|&byte| byte == b'\n').count());
    }
}
