//! Writing a file so that it is there in full or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

/// The temporary files of the writes that this process has under way.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `write` on a temporary file beside `path`, then puts that file in its place. If anything
/// fails, what was at `path` stays. A link is followed, and a device or pipe is written directly.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let cause = |error: io::Error| format!("cannot write {}: {error}", path.display());
    let bad_path = |error| Error::Input(cause(error));
    let failed = |error| Error::Failed(cause(error));
    let fill = |file: &File| {
        let mut writer = BufWriter::with_capacity(1 << 16, file);
        write(&mut writer).and_then(|()| writer.flush()).map_err(failed)
    };

    let existing = fs::metadata(path).ok();
    if let Some(existing) = &existing {
        // Renaming would get past a read-only file's protection; opening it does not.
        let file = File::options().write(true).open(path).map_err(bad_path)?;
        if !existing.is_file() {
            return fill(&file);
        }
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(bad_path)?;
    let folder = target.parent().unwrap_or(&target);
    let mut listed = unfinished();
    // Made by `File`, so that it gets the usual permissions and not a temporary file's.
    let temporary = tempfile::Builder::new()
        .prefix(&prefix(&target))
        .make_in(folder, |name| File::create_new(name))
        .map_err(bad_path)?;
    let name = temporary.path().to_owned();
    listed.push(name.clone());
    drop(listed);
    let outcome = (|| {
        if let Some(existing) = existing {
            temporary.as_file().set_permissions(existing.permissions()).map_err(failed)?;
        }
        fill(temporary.as_file())?;
        temporary.as_file().sync_all().map_err(failed)?;
        temporary.persist(&target).map(drop).map_err(|error| failed(error.error))
    })();
    unfinished().retain(|other| *other != name);
    outcome
}

/// How the names of the temporary files for `target` begin.
fn prefix(target: &Path) -> String {
    format!(".valiter-{:.40}-", target.file_name().unwrap_or_default().to_string_lossy())
}

/// Removes the temporary files of all writes under way, and lets none go on before `exit` returns.
pub fn abandon_writes(exit: impl FnOnce()) {
    let listed = unfinished();
    listed.iter().for_each(|name| drop(fs::remove_file(name)));
    exit();
}

/// Removes what killed processes left of their writes to the files `names` in `folder`. Nobody
/// else may be writing those.
pub fn remove_leftovers(folder: &Path, names: &[&str]) {
    let prefixes: Vec<_> = names.iter().map(|name| prefix(name.as_ref())).collect();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if prefixes.iter().any(|it| entry.file_name().as_encoded_bytes().starts_with(it.as_bytes()))
        {
            drop(fs::remove_file(entry.path()));
        }
    }
}

/// Refuses an `output` that is the file `input`, by whatever path.
pub fn check_not_input(output: &Path, input: &Path) -> Result<()> {
    match (fs::canonicalize(output), fs::canonicalize(input)) {
        (Ok(one), Ok(other)) if one == other => Err(Error::Input(format!(
            "{} is the input, and would be overwritten; choose another name for the output",
            output.display()
        ))),
        _ => Ok(()),
    }
}
