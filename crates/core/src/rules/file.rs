//! Rules as an `.npz` file: the text `rules` holds the graph as JSON, and `table_0`, `table_1` and
//! so on hold its arrays. Reading one runs no code.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use valiter_formats::{NpzReader, NpzWriter, write_atomically};
use valiter_rules::{Definition, Rules};

use crate::{Error, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Contents<T> {
    version: u32,
    definition: T,
}

/// The rules in the file at `path`, or nothing if it holds another kind of model.
pub fn read(path: &Path) -> Result<Option<Rules>> {
    let is_npz = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npz"));
    // The reader of stored models says what is wrong with any other file.
    let file = is_npz.then(|| File::open(path).ok()).flatten();
    let archive = file.and_then(|file| NpzReader::new(BufReader::new(file)).ok());
    let rules = archive.filter(|archive| archive.has("rules")).map(read_from).transpose();
    rules.map_err(|cause| Error::Input(format!("{}: {cause}", path.display())))
}

/// The rules in the contents of a file.
pub fn from_npz(bytes: &[u8]) -> Result<Rules> {
    read_from(NpzReader::new(Cursor::new(bytes))?)
}

fn read_from(mut archive: NpzReader<impl Read + Seek>) -> Result<Rules> {
    let damaged = |cause| Error::Input(format!("the rules are damaged: {cause}"));
    let text = archive.texts("rules")?.concat();
    let Contents::<serde::de::IgnoredAny> { version, .. } =
        serde_json::from_str(&text).map_err(damaged)?;
    if version != VERSION {
        return Err(Error::Input(format!(
            "the rules are of version {version}, and this valiter reads version {VERSION}; upgrade it"
        )));
    }
    let Contents::<Definition> { mut definition, .. } =
        serde_json::from_str(&text).map_err(damaged)?;
    for (at, table) in definition.tables.iter_mut().enumerate() {
        table.values = archive.numbers(&format!("table_{at}"), "a number", Some)?;
    }
    Ok(Rules::new(definition)?)
}

/// Writes `rules` atomically to `path`, which should end in `.npz`.
pub fn write(rules: &Rules, path: &Path) -> Result<()> {
    Ok(write_atomically(path, |file| write_to(rules, file))?)
}

/// The contents of the file that holds `rules`.
pub fn to_npz(rules: &Rules) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    write_to(rules, &mut bytes).expect("memory can be written to");
    bytes.into_inner()
}

fn write_to(rules: &Rules, output: impl Write + Seek) -> io::Result<()> {
    let (mut file, mut definition) = (NpzWriter::new(output), rules.definition().clone());
    for (at, table) in definition.tables.iter_mut().enumerate() {
        let values = std::mem::take(&mut table.values);
        file.floats(&format!("table_{at}"), &[values.len()], values)?;
    }
    let text = serde_json::to_string(&Contents { version: VERSION, definition })?;
    file.texts("rules", &[], &[text].into_iter().collect())?;
    file.finish()
}
