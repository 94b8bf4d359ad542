//! Any table whose columns are known by their exact names.

use std::path::Path;

use crate::error::{Result, quoted, refuse};
use crate::sheet::Sheet;
use crate::{label, tabular};

/// Calls `visit` with each row of the table at `path`: its cell in each of the `needed` columns, and
/// then in each of the `optional` ones that it has. Each cell comes with its number, or NaN.
/// Returns false, and reads no row, if a needed column is missing.
pub fn read_columns(
    path: &Path,
    needed: &[&str],
    optional: &[&str],
    mut visit: impl FnMut(&[(&str, f64)]) -> std::result::Result<(), String>,
) -> Result<bool> {
    let mut read = || {
        let is_known = |name: &str| needed.contains(&name) || optional.contains(&name);
        let sheet = Sheet::open(tabular::open(path)?, is_known)?;
        let mut columns = Vec::new();
        for name in needed.iter().chain(optional) {
            let mut places = (0..sheet.header.len()).filter(|&at| sheet.header[at] == *name);
            match (places.next(), places.next()) {
                (Some(_), Some(_)) => refuse!("two columns are named {}", quoted(name)),
                (None, _) if needed.contains(name) => return Ok(false),
                (place, _) => columns.extend(place),
            }
        }
        let notation = sheet.notation(&columns);
        sheet.for_each(|rows, row, faults| {
            let cells = columns.iter().map(|&column| rows.cell(row, column));
            let texts: Vec<_> = cells.map(String::from_utf8_lossy).collect();
            let labels: Vec<_> = texts.iter().map(|cell| label::from_cell(cell)).collect();
            let number = |cell: &str| notation.parse(cell.as_bytes()).unwrap_or(f64::NAN);
            let cells: Vec<_> = labels.iter().map(|cell| (&**cell, number(cell))).collect();
            if let Err(cause) = visit(&cells) {
                faults.add(rows.lines[row], cause);
            }
        })?;
        Ok(true)
    };
    read().map_err(|error: crate::Error| error.in_file(path))
}
