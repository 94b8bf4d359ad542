//! Delimited text as people save it: any separator, a title above the header, empty rows.

mod blocks;
mod grid;
mod rows;

use std::io::{Cursor, Read};
use std::sync::Mutex;

use blocks::{Blocks, whole_rows};
pub use grid::{Grid, is_number};
use rows::Splitter;
pub use rows::{Records, trimmed};

use valiter_parallel::{Pool, cores};

use crate::error::{Faults, Result, refuse};
use crate::number::Notation;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may stand.
const MOST_TITLE_ROWS: usize = 100;
/// Each thread keeps its own table of labels, so more would cost memory and gain little.
const MOST_THREADS: usize = 8;

/// As many as a spreadsheet can have.
const MOST_COLUMNS: usize = 1 << 14;
/// A row with this many known names is the header, whatever follows.
const SURE: usize = 4;

/// A row that may be the header, and where the text goes on after it.
struct Candidate {
    merit: (usize, usize),
    header: Vec<String>,
    separator: u8,
    done: usize,
    line: u32,
}

/// A table whose header has been found.
pub struct Sheet<R> {
    pub header: Vec<String>,
    /// The text up to the end of the header.
    top: Vec<u8>,
    blocks: Blocks<R>,
}

impl<R: Read + Send> Sheet<R> {
    /// Finds the separator and the header: those under which `is_known` accepts most names.
    pub fn open(source: R, is_known: impl Fn(&str) -> bool) -> Result<Self> {
        let mut blocks = Blocks::new(source)?;
        if blocks.pending.contains(&0) {
            let advice = "the file has a zero byte, so it is not text; in a spreadsheet, save it as \"CSV UTF-8\"";
            refuse!("{}", crate::unread::contents(&blocks.pending).unwrap_or(advice.into()));
        }
        let mut best: Option<Candidate> = None;
        'search: for separator in SEPARATORS {
            let (mut splitter, mut rows) = head(&blocks.pending, separator, 0);
            while rows.len() < MOST_TITLE_ROWS && splitter.row(&mut rows) {
                let name = |(start, end)| String::from_utf8_lossy(&rows.text[start..end]);
                let header: Vec<String> =
                    rows.cells.drain(..).map(|cell| name(cell).trim().to_owned()).collect();
                let mut known: Vec<_> = header.iter().filter(|name| is_known(name)).collect();
                known.dedup();
                let filled = header.iter().filter(|name| !name.is_empty()).count();
                // With no known name, the first wide row is the header, for the error to show.
                let merit = (if filled > 1 { known.len() } else { 0 }, filled.min(3));
                if filled > 0 && best.as_ref().is_none_or(|best| merit > best.merit) {
                    let Splitter { done, line, .. } = splitter;
                    best = Some(Candidate { merit, header, separator, done, line });
                }
                if merit.0 >= SURE {
                    break 'search;
                }
            }
        }
        let Some(Candidate { header, separator, done, line, .. }) = best else {
            let advice = crate::unread::contents(&blocks.pending);
            refuse!("{}", advice.as_deref().unwrap_or("the file has no header row"));
        };
        if header.len() > MOST_COLUMNS {
            refuse!("the header has {} columns; the limit is {MOST_COLUMNS}", header.len());
        }
        let top = blocks.pending.drain(..done).collect();
        (blocks.separator, blocks.line) = (separator, line);
        Ok(Self { header, top, blocks })
    }

    /// The first lines of the text, with those above the header.
    pub fn head(&self) -> Vec<u8> {
        let Blocks { pending, separator, .. } = &self.blocks;
        [&self.top[..], &pending[..whole_rows(pending, *separator)]].concat()
    }

    /// Whether those are all.
    pub fn is_whole(&self) -> bool {
        self.blocks.has_ended()
    }

    /// All of the text again.
    pub fn into_text(self) -> impl Read {
        Cursor::new(self.top).chain(self.blocks.into_rest())
    }

    /// The notation of the numbers in `columns`, going by the head of the file.
    pub fn notation(&self, columns: &[usize]) -> Notation {
        let separator = self.blocks.separator;
        let (mut splitter, mut rows) = head(&self.blocks.pending, separator, self.header.len());
        while splitter.batch(&mut rows, &mut Faults::default()) {
            let cells = (0..rows.len()).flat_map(|row| columns.iter().map(move |&at| (row, at)));
            if let Some(shown) = Notation::shown(cells.map(|(row, at)| rows.cell(row, at))) {
                return shown;
            }
        }
        Notation::usual(separator)
    }

    /// Whether the first cell of each column that is not empty, in the first rows, is a number.
    pub fn has_numbers(&self) -> Vec<bool> {
        let (separator, width) = (self.blocks.separator, self.header.len());
        let (mut splitter, mut rows) = head(&self.blocks.pending, separator, width);
        splitter.batch(&mut rows, &mut Faults::default());
        let cells =
            |column| (0..rows.len()).map(|row| rows.cell(row, column)).find(|it| !it.is_empty());
        (0..width).map(|column| cells(column).is_some_and(Notation::is_number)).collect()
    }

    /// Hands the rows at the head of the file to `visit`, if any of them may be commented out.
    pub fn sample_remarks(&self, mut visit: impl FnMut(&Records)) {
        let Blocks { pending, separator, .. } = &self.blocks;
        if memchr::memchr(b'#', pending).is_some() {
            let (mut splitter, mut rows) = head(pending, *separator, self.header.len());
            while splitter.batch(&mut rows, &mut Faults::default()) {
                visit(&rows);
            }
        }
    }

    /// Hands every row to `visit`, in order.
    pub fn for_each(self, mut visit: impl FnMut(&Records, usize, &mut Faults)) -> Result<()> {
        let width = self.header.len();
        let each = |rows: &mut Records, faults: &mut Faults| {
            (0..rows.len()).for_each(|row| visit(rows, row, faults));
        };
        drain(&Mutex::new(Some(self.blocks)), width, each)?.finish("line")
    }

    /// Shares the rows among threads, each of which adds its batches to a state of its own.
    pub fn fold<T: Default + Send>(
        self,
        add: impl Fn(&mut T, &mut Records, &mut Faults) + Sync,
    ) -> Result<Vec<T>> {
        let (width, is_large) = (self.header.len(), !self.blocks.has_ended());
        let blocks = Mutex::new(Some(self.blocks));
        in_parallel(is_large, "line", |state| {
            drain(&blocks, width, |rows, faults| add(state, rows, faults))
        })
    }
}

/// The cells of each row of a `table` that valiter wrote with commas.
#[cfg(feature = "workbooks")]
pub fn split_rows(table: &[u8]) -> impl Iterator<Item = Vec<String>> {
    let (mut splitter, mut rows) = head(table, b',', 0);
    std::iter::from_fn(move || {
        rows.clear();
        let text =
            |rows: &Records, (start, end)| String::from_utf8_lossy(&rows.text[start..end]).into();
        splitter.row(&mut rows).then(|| rows.cells.iter().map(|&cell| text(&rows, cell)).collect())
    })
}

/// Gets ready to split a copy of the whole rows in `text`.
fn head(text: &[u8], separator: u8, width: usize) -> (Splitter, Records) {
    let (mut splitter, text) = (Splitter::new(separator), &text[..whole_rows(text, separator)]);
    splitter.start(text, 1);
    (splitter, Records { width, text: text.to_vec(), ..Records::default() })
}

/// Splits blocks until there are none, or enough faults have been found.
fn drain<R: Read>(
    blocks: &Mutex<Option<Blocks<R>>>,
    width: usize,
    mut add: impl FnMut(&mut Records, &mut Faults),
) -> Result<Faults> {
    let mut splitter = None;
    let (mut rows, mut faults) = (Records { width, ..Records::default() }, Faults::default());
    loop {
        let mut guard = blocks.lock().expect("no reader panics");
        // Whoever stops early leaves the place empty, and so stops the others.
        let Some(mut source) = guard.take().filter(|_| !faults.is_full()) else { break };
        let Some(line) = source.next(&mut rows.text)? else { break };
        let splitter = splitter.get_or_insert_with(|| Splitter::new(source.separator));
        *guard = Some(source);
        drop(guard);
        splitter.start(&rows.text, line);
        while !faults.is_full() && splitter.batch(&mut rows, &mut faults) {
            add(&mut rows, &mut faults);
        }
    }
    Ok(faults)
}

/// Runs `work` on this thread and, if the job `is_large`, on others too, each with its own state.
pub fn in_parallel<T: Default + Send>(
    is_large: bool,
    line_word: &str,
    work: impl Fn(&mut T) -> Result<Faults> + Sync,
) -> Result<Vec<T>> {
    let threads = if is_large { cores().min(MOST_THREADS) } else { 1 };
    let run = |_| {
        let mut state = T::default();
        work(&mut state).map(|faults| (state, faults))
    };
    let results: Result<Vec<_>> =
        Pool::new(Some(threads)).map(0..threads, run).into_iter().collect();
    let (states, found): (Vec<_>, Vec<_>) = results?.into_iter().unzip();
    let mut faults = Faults::default();
    found.into_iter().for_each(|found| faults.absorb(found));
    faults.finish(line_word).map(|()| states)
}
