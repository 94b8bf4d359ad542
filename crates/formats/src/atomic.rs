//! Writing a file so that it is there in full or not at all.
//!
//! A writer holds a lock on its temporary file, so one that can be locked was left by a killed process.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

/// The temporary files of the writes that this process has under way.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// The folders that are too large to search for leftovers at every write, and have been once.
static SEARCHED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
const LARGE_FOLDER: usize = 200;

/// A temporary file's name: this, its target's name, a dash, random letters, and the suffix.
const PREFIX: &str = ".valiter-";
const RANDOM: usize = 6;
const SUFFIX: &str = ".partial";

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
    remove_abandoned(folder);
    let mut listed = unfinished();
    // Made by `File`, so that it gets the usual permissions and not a temporary file's.
    let temporary = tempfile::Builder::new()
        .prefix(&prefix(&target))
        .rand_bytes(RANDOM)
        .suffix(SUFFIX)
        .make_in(folder, create_locked)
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

fn create_locked(path: &Path) -> io::Result<File> {
    let file = File::create_new(path)?;
    // Another process may have taken it for a leftover meanwhile. This error asks for another name.
    if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !path.exists() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    Ok(file)
}

/// What comes before the random letters in `name`, if it is a temporary file's with this `suffix`.
fn prefix_in<'a>(name: &'a OsStr, suffix: &str) -> Option<&'a str> {
    let name = name.to_str()?.strip_suffix(suffix)?;
    let (prefix, random) = name.split_at_checked(name.len().checked_sub(RANDOM)?)?;
    let is_random = random.bytes().all(|letter| letter.is_ascii_alphanumeric());
    (is_random && prefix.strip_prefix(PREFIX)?.ends_with('-')).then_some(prefix)
}

/// Removes the temporary files in `folder` that no process is writing. Without locks, none goes.
fn remove_abandoned(folder: &Path) {
    let searched = || SEARCHED.lock().unwrap_or_else(PoisonError::into_inner);
    if searched().contains(folder) {
        return;
    }
    for (index, entry) in fs::read_dir(folder).into_iter().flatten().flatten().enumerate() {
        if index == LARGE_FOLDER {
            searched().insert(folder.into());
        }
        if prefix_in(&entry.file_name(), SUFFIX).is_some()
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::options().write(true).open(entry.path())
            && file.try_lock().is_ok()
        {
            drop(fs::remove_file(entry.path()));
        }
    }
}

/// How the names of the temporary files for `target` begin.
fn prefix(target: &Path) -> String {
    format!("{PREFIX}{:.40}-", target.file_name().unwrap_or_default().to_string_lossy())
}

/// Removes the temporary files of all writes under way, and lets none go on before `exit` returns.
pub fn abandon_writes(exit: impl FnOnce()) {
    let listed = unfinished();
    listed.iter().for_each(|name| drop(fs::remove_file(name)));
    exit();
}

/// Removes what killed processes left of their writes in `folder`. The first release's temporary files
/// have no suffix and no lock, and go if they are for the files `names`, which nobody may be writing.
pub fn remove_leftovers(folder: &Path, names: &[&str]) {
    remove_abandoned(folder);
    let prefixes: Vec<_> = names.iter().map(|name| prefix(name.as_ref())).collect();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if prefix_in(&entry.file_name(), "").is_some_and(|own| prefixes.iter().any(|it| it == own))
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
