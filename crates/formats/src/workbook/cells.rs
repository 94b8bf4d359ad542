//! The sheets of an Excel or OpenDocument workbook, each as the CSV text of its values.

use std::fmt::Display;
use std::io::Cursor;

use calamine::{Data, DataRef, Dimensions, Reader, SheetType, SheetVisible, Sheets};

use super::{Worksheet, size};
use crate::error::{Error, Result, refuse};
use crate::number::{Notation, shortest};
use crate::tabular::push_cell;
use crate::{label, unread};

type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;

/// Merged cells cost a second pass, so they are looked for only in a file that a person may have
/// laid out.
const LARGEST_WITH_MERGES: usize = 1 << 20;

/// The sheets that have any cell, from the contents of a file.
pub fn sheets(bytes: &[u8]) -> Result<Vec<Worksheet>> {
    if bytes.starts_with(b"PK") {
        size::check_archive(bytes)?;
    } else if !bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        let advice = "this is no workbook, whatever its name says; if it is text, add --format csv";
        refuse!("{}", unread::contents(bytes).unwrap_or(advice.into()));
    }
    let read = || {
        let Ok(mut workbook) = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)) else {
            refuse!("this is no whole workbook, or it is locked by a password");
        };
        let (mut sheets, mut written) = (Vec::new(), 0);
        for sheet in workbook.sheets_metadata().to_vec() {
            if sheet.typ == SheetType::WorkSheet {
                let limit = size::limit(bytes.len());
                let mut text = Text { limit, written, ..Text::default() };
                let has_merges = bytes.len() <= LARGEST_WITH_MERGES;
                let filled = fill(&mut text, &mut workbook, &sheet.name, has_merges);
                filled.map_err(|error| error.in_sheet(Some(&sheet.name)))?;
                let (text, is_hidden) = (text.finish()?, sheet.visible != SheetVisible::Visible);
                written += text.len() as u64;
                sheets.extend((!text.is_empty()).then_some(Worksheet {
                    name: sheet.name,
                    text,
                    is_hidden,
                }));
            }
        }
        Ok(sheets)
    };
    // calamine indexes the records of the old binary format by what they claim.
    std::panic::catch_unwind(read).unwrap_or_else(|_| refuse!("the workbook is damaged"))
}

fn damaged(cause: impl Display) -> Error {
    Error::Input(format!("it is damaged ({cause})"))
}

/// Excel's newer formats are read cell by cell, as one far cell would make their rectangle vast.
fn fill(text: &mut Text, workbook: &mut Workbook, name: &str, has_merges: bool) -> Result<()> {
    match workbook {
        Sheets::Xlsx(workbook) => {
            let merges = has_merges.then(|| workbook.merge_cells_by_sheet_name(name).ok());
            text.merges = merges.flatten().unwrap_or_default();
            let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
            while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
                match (cell.value, cell.formula) {
                    // A program that writes formulas leaves it to a spreadsheet to work them out.
                    (DataRef::Empty, Some(_)) => {
                        text.add(cell.pos, &Data::String(UNWORKED.into()))?
                    }
                    (value, _) => text.add(cell.pos, &value.into())?,
                }
            }
        }
        Sheets::Xlsb(workbook) => {
            let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
            while let Some(cell) = cells.next_cell().map_err(damaged)? {
                text.add(cell.get_position(), &cell.get_value().clone().into())?;
            }
        }
        _ => {
            let range = workbook.worksheet_range(name).map_err(damaged)?;
            let (top, left) = range.start().unwrap_or_default();
            for (row, column, value) in range.used_cells() {
                text.add((top + row as u32, left + column as u32), value)?;
            }
        }
    }
    Ok(())
}

const UNWORKED: &str = "a formula that no spreadsheet has worked out and saved";

/// The cells of one sheet, on their way to being text.
#[derive(Default)]
struct Text {
    /// The row, the column and the place in `spelled` of each.
    cells: Vec<(u32, u32, u32, u32)>,
    spelled: Vec<u8>,
    merges: Vec<Dimensions>,
    /// The numbers that have three decimals, and so could pass for thousands beside text as `0,5`.
    doubtful: Vec<usize>,
    has_comma: bool,
    /// Whether some text is like `1.200`. Between semicolons, nothing but other numbers settles that.
    has_point: bool,
    written: u64,
    limit: u64,
}

impl Text {
    fn add(&mut self, (row, column): (u32, u32), value: &Data) -> Result<()> {
        let buffer = &mut zmij::Buffer::new();
        let cell = match value {
            Data::Empty => return Ok(()),
            Data::String(text) if text.trim().is_empty() => return Ok(()),
            Data::String(text) if text.starts_with('\'') => label::to_cell(text.into()),
            Data::String(text) => {
                self.has_comma |= text.contains(',') && crate::sheet::is_number(text.as_bytes());
                self.has_point |= Notation::POINT.parse(text.as_bytes()).is_ok()
                    && Notation::usual(b';').parse(text.as_bytes()).is_err();
                text.into()
            }
            &Data::Float(number) => {
                let text = shortest(number, buffer);
                let is_doubtful =
                    number.abs() >= 1.0 && text.split_once('.').is_some_and(|it| it.1.len() == 3);
                self.doubtful.extend(is_doubtful.then_some(self.cells.len()));
                text.into()
            }
            Data::DateTime(moment) if moment.is_datetime() => {
                let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
                let time = format!(" {hour:02}:{minute:02}:{second:02}");
                let time = if time == " 00:00:00" { "" } else { &time };
                format!("{year:04}-{month:02}-{day:02}{time}").into()
            }
            other => other.to_string().into(),
        };
        let start = self.spelled.len() as u32;
        push_cell(&mut self.spelled, cell.as_bytes());
        self.cells.push((row, column, start, self.spelled.len() as u32 - 1));
        size::check(self.written + self.spelled.len() as u64, self.limit)
    }

    fn finish(mut self) -> Result<Vec<u8>> {
        for &at in self.doubtful.iter().filter(|_| self.has_comma || self.has_point) {
            let (_, _, start, end) = &mut self.cells[at];
            let longer = self.spelled.len() as u32;
            self.spelled.extend_from_within(*start as usize..*end as usize);
            self.spelled.push(b'0');
            (*start, *end) = (longer, self.spelled.len() as u32);
        }
        let place = |cell: &(u32, u32, u32, u32)| (cell.0, cell.1);
        self.cells.sort_by_key(place);
        // A label that is merged down a column stands for each of those rows.
        let (given, last_row) = (self.cells.len(), self.cells.last().map_or(0, |cell| cell.0));
        for Dimensions { start, end } in self.merges.iter().filter(|it| it.start.1 == it.end.1) {
            if let Ok(at) = self.cells[..given].binary_search_by_key(start, place) {
                let (_, column, from, to) = self.cells[at];
                self.cells
                    .extend((start.0..end.0.min(last_row)).map(|row| (row + 1, column, from, to)));
                size::check(16 * self.cells.len() as u64, self.limit)?;
            }
        }
        self.cells.sort_by_key(place);
        self.cells.dedup_by_key(|cell| place(cell));

        let columns = self.cells.iter().map(|cell| cell.1);
        let (left, right) = (columns.clone().min().unwrap_or(0), columns.max().unwrap_or(0));
        let (mut text, mut line) = (Vec::new(), 0);
        let separator = if self.has_point { b';' } else { b',' };
        for cells in self.cells.chunk_by(|one, other| one.0 == other.0) {
            let (row, mut column) = (cells[0].0, left);
            let spaces = u64::from(row - line) + u64::from(right - left);
            size::check(self.written + text.len() as u64 + spaces, self.limit)?;
            text.resize(text.len() + (row - line) as usize, b'\n');
            for &(_, at, start, end) in cells {
                text.resize(text.len() + (at - column) as usize, separator);
                text.extend(&self.spelled[start as usize..end as usize]);
                column = at;
            }
            // As in a spreadsheet's own CSV, so that a remark beside a table has a column.
            text.resize(
                text.len() + if cells.len() > 1 { (right - column) as usize } else { 0 },
                separator,
            );
            line = row;
        }
        text.extend((!text.is_empty()).then_some(b'\n'));
        Ok(text)
    }
}
