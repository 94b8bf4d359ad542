#![no_main]

use std::io::{Cursor, Write};

use valiter_formats::{Format, ReadOptions};
use zip::write::{SimpleFileOptions, ZipWriter};

const BOOK: &str =
    r#"<workbook><sheets><sheet name="a" sheetId="1" r:id="a"/></sheets></workbook>"#;
const LINKS: &str = r#"<Relationships><Relationship Id="a" Target="worksheets/a.xml"
    Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/></Relationships>"#;
const ROOT: &str = r#"<Relationships><Relationship Id="a" Target="xl/workbook.xml"
    Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>"#;

// A checksum would stop nearly every change to a whole file, so XML is packed as the sheet of one.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let parts: &[(&str, &[u8])] = match bytes {
        [b'<', b'w', ..] => &[
            ("_rels/.rels", ROOT.as_bytes()),
            ("xl/workbook.xml", BOOK.as_bytes()),
            ("xl/_rels/workbook.xml.rels", LINKS.as_bytes()),
            ("xl/worksheets/a.xml", bytes),
        ],
        [b'<', ..] => &[
            ("mimetype", b"application/vnd.oasis.opendocument.spreadsheet"),
            ("META-INF/manifest.xml", b""),
            ("content.xml", bytes),
        ],
        _ => return valiter_fuzz::check(bytes, Format::Workbook, ReadOptions::default()),
    };
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in parts {
        let options =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(*name, options).unwrap();
        archive.write_all(contents).unwrap();
    }
    valiter_fuzz::check(
        archive.finish().unwrap().get_ref(),
        Format::Workbook,
        ReadOptions::default(),
    );
});
