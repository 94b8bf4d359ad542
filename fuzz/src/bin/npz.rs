#![no_main]

use std::io::{Cursor, Read, Write};

use valiter_formats::{Format, ReadOptions};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

/// The same members with right checksums, so that a change reaches the arrays.
fn mended(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).ok()?;
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..archive.len() {
        let (mut member, mut contents) = (archive.by_index_raw(index).ok()?, Vec::new());
        member.read_to_end(&mut contents).ok()?;
        writer.start_file(member.name().ok()?, SimpleFileOptions::default()).ok()?;
        writer.write_all(&contents).ok()?;
    }
    Some(writer.finish().ok()?.into_inner())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for bytes in [bytes].into_iter().chain(mended(bytes).as_deref()) {
        valiter_fuzz::check(bytes, Format::Npz, ReadOptions::default());
    }
});
