//! A table of results as an Excel workbook.

use rust_xlsxwriter::{Format, Workbook, XlsxError};

use crate::error::{Result, refuse};
use crate::label;
use crate::sheet::split_rows;

const MOST_ROWS: usize = 1 << 20;

/// The `.xlsx` file that holds `table`, which is CSV as valiter writes it. The columns of states and
/// actions are text, whatever they look like, and no cell is a formula.
pub fn table_to_xlsx(table: &[u8]) -> Result<Vec<u8>> {
    if memchr::memchr_iter(b'\n', table).count() > MOST_ROWS {
        refuse!("a sheet can have at most {MOST_ROWS} rows; write a .csv file");
    }
    let write = || -> std::result::Result<_, XlsxError> {
        let (mut workbook, mut are_labels) = (Workbook::new(), Vec::new());
        let sheet = workbook.add_worksheet();
        let (bold, text) = (Format::new().set_bold(), Format::new().set_num_format("@"));
        for (row, cells) in (0..).zip(split_rows(table)) {
            for (column, cell) in (0..).zip(&cells) {
                let number = cell.parse().ok().filter(|number: &f64| number.is_finite());
                match number {
                    _ if row == 0 => {
                        are_labels.push(
                            cell == "state" || cell.ends_with("action") || cell == "tied_actions",
                        );
                        sheet.write_string_with_format(
                            row,
                            column,
                            label::from_cell(cell),
                            &bold,
                        )?
                    }
                    _ if cell.is_empty() => continue,
                    Some(number) if are_labels.get(usize::from(column)) == Some(&false) => {
                        sheet.write_number(row, column, number)?
                    }
                    _ => sheet.write_string_with_format(
                        row,
                        column,
                        label::from_cell(cell),
                        &text,
                    )?,
                };
            }
        }
        sheet.set_name("valiter")?.set_freeze_panes(1, 0)?.autofit();
        workbook.save_to_buffer()
    };
    write().or_else(|cause| refuse!("{cause}"))
}
