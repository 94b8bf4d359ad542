//! Refuses a small workbook that would take gigabytes, before any of it is parsed into cells.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use quick_xml::events::{BytesStart, Event};
use valiter_mdp::check_memory;
use zip::ZipArchive;

use crate::error::{Result, refuse};

/// Sheets of real data unpack to between 5 and 100 times their size.
const RATIO: u64 = 200;
const ALWAYS: u64 = 32 << 20;
const NEVER: u64 = 2 << 30;
/// What calamine takes for each cell of an OpenDocument sheet's rectangle.
const CELL_BYTES: u64 = 32;

/// The most that a workbook of `packed` bytes may unpack to.
pub fn limit(packed: usize) -> u64 {
    (RATIO * packed as u64).clamp(ALWAYS, NEVER)
}

pub fn check(size: u64, limit: u64) -> Result<()> {
    if size > limit {
        refuse!(
            "it unpacks to more than {} MB, the limit for a workbook of its size; save its sheets \
             as CSV",
            limit >> 20
        );
    }
    Ok(())
}

/// Checks the parts of a workbook that is a zip archive.
pub fn check_archive(bytes: &[u8]) -> Result<()> {
    let damaged = |cause: zip::result::ZipError| {
        crate::Error::Input(format!("this is no whole workbook ({cause})"))
    };
    let (mut archive, limit) =
        (ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?, limit(bytes.len()));
    let mut total = 0_u64;
    for index in 0..archive.len() {
        total = total.saturating_add(archive.by_index_raw(index).map_err(damaged)?.size());
    }
    check(total, limit)?;
    check_memory(2.0 * total as f64, || "this workbook".into())?;
    // The sizes that an archive states may be false.
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let size = part.size();
        if io::copy(&mut part.take(size + 1), &mut io::sink())? > size {
            refuse!("the workbook is damaged: it holds more than it claims");
        }
    }
    match archive.by_name("content.xml") {
        Ok(content) => check_repeats(BufReader::new(content), limit),
        Err(_) => Ok(()),
    }
}

/// OpenDocument writes a cell once, however many rows and columns repeat it.
fn check_repeats(content: impl BufRead, limit: u64) -> Result<()> {
    let count = |tag: &BytesStart, name| {
        let value = tag.try_get_attribute(name).ok().flatten();
        // A count that is spelled with escapes could be anything.
        value.map_or(1, |count| count.value.trim().parse::<u32>().unwrap_or(u32::MAX).into())
    };
    let (mut reader, mut buffer) = (quick_xml::Reader::from_reader(content), Vec::new());
    let [mut row, mut rows, mut column, mut columns, mut width, mut height] = [0_u64; 6];
    let (mut earlier, mut text) = (0_u64, 0_u64);
    loop {
        buffer.clear();
        let event = reader.read_event_into(&mut buffer);
        let mut length = 0;
        match event.or_else(|cause| refuse!("this is no whole workbook ({cause})"))? {
            Event::Eof => return Ok(()),
            Event::Text(words) => length = words.len() as u64,
            Event::CData(words) => length = words.len() as u64,
            Event::Start(tag) | Event::Empty(tag) => match tag.name().0 {
                "table:table" => {
                    earlier += width * height;
                    [row, rows, width, height] = [0; 4];
                }
                "table:table-row" => {
                    (row, rows) = (row + rows, count(&tag, "table:number-rows-repeated"));
                    (column, columns) = (0, 0);
                }
                "table:table-cell" | "table:covered-table-cell" => {
                    (column, columns) =
                        (column + columns, count(&tag, "table:number-columns-repeated"));
                    if tag.contains("value") || tag.contains("formula") {
                        (width, height, length) =
                            (width.max(column + columns), row + rows, tag.len() as u64 / 4);
                    }
                }
                "text:s" => length = count(&tag, "text:c"),
                _ => {}
            },
            _ => {}
        }
        text = text.saturating_add(length.saturating_mul(rows).saturating_mul(columns));
        let cells = earlier.saturating_add(width.saturating_mul(height));
        check(cells.saturating_mul(CELL_BYTES).max(text), limit)?;
    }
}
