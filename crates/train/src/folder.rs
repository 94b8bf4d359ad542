//! A run's folder, which one process at a time may write.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

pub const CONFIG: &str = "config.toml";
pub const POLICY: &str = "policy.safetensors";
pub const LAST: &str = "last.safetensors";
pub const METRICS: &str = "metrics.csv";
pub const CHECKPOINT: &str = "checkpoint.bin";
/// A copy of the policy that the run started from, if it did.
pub const INIT: &str = "init.safetensors";
/// Only the runs of a sweep have one.
pub const RESULT: &str = "result.toml";
/// Why the run last failed, until it is taken up again.
pub const FAILURE: &str = "failure.txt";
/// All of a run's files. A copy that is made in this order can be resumed wherever it breaks off.
pub const FILES: [&str; 9] =
    [INIT, CONFIG, CHECKPOINT, POLICY, LAST, METRICS, super::tensorboard::FILE, FAILURE, RESULT];
const LOCK: &str = ".lock";

pub struct Folder {
    pub path: PathBuf,
    lock: File,
}

impl Folder {
    /// Makes the folder of a new run. With `overwrite`, an earlier run's files there are removed.
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        let folder = Self::claim(path)?;
        for file in FILES.map(|name| path.join(name)) {
            if file.symlink_metadata().is_err() {
                continue;
            }
            if !overwrite {
                return Err(Error::Input(format!(
                    "{} exists already; choose another folder, resume that run, or ask to overwrite it",
                    file.display()
                )));
            }
            fs::remove_file(file).map_err(|error| cannot_make(path, error))?;
        }
        Ok(folder)
    }

    /// Makes or opens a folder, whatever it holds.
    pub fn claim(path: &Path) -> Result<Self> {
        fs::create_dir_all(path).map_err(|error| cannot_make(path, error))?;
        Self::lock(path)
    }

    /// Opens the folder of an earlier run.
    pub fn open(path: &Path) -> Result<Self> {
        Self::check(path).and_then(|()| Self::lock(path))
    }

    /// Refuses a folder that holds no run.
    pub fn check(path: &Path) -> Result<()> {
        if !path.join(CONFIG).is_file() {
            return Err(Error::Input(format!(
                "{} is no run folder: it has no {CONFIG}",
                path.display()
            )));
        }
        Ok(())
    }

    fn lock(path: &Path) -> Result<Self> {
        let refuse =
            |cause: String| Error::Input(format!("cannot write to {}: {cause}", path.display()));
        // Windows cannot lock a file that is open only for appending.
        let lock = File::options().create(true).read(true).append(true).open(path.join(LOCK));
        let lock = lock.map_err(|error| refuse(error.to_string()))?;
        // Some network file systems have no locks; a run there goes ahead.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(refuse("another run is writing there".into()));
        }
        valiter_formats::remove_leftovers(path, &FILES);
        // Absolute, as the user's environment may change the working folder.
        let path = std::path::absolute(path).map_err(|error| refuse(error.to_string()))?;
        Ok(Self { path, lock })
    }

    /// Replaces a file, whole or not at all.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        write(&self.path.join(name), bytes)
    }

    /// Records why the run failed, or with `None` forgets that it did. A full disk must not hide the
    /// failure itself, so this cannot fail.
    pub fn set_failure(&self, failure: Option<&Error>) {
        match failure.filter(|error| !error.is_interruption()) {
            Some(error) => drop(self.write(FAILURE, format!("{error}\n").as_bytes())),
            None => drop(fs::remove_file(self.path.join(FAILURE))),
        }
    }

    pub fn append(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.path.join(name);
        let append = || File::options().append(true).open(&path)?.write_all(bytes);
        append().map_err(|error: io::Error| {
            Error::Failed(format!("cannot write {}: {error}", path.display()))
        })
    }
}

fn cannot_make(path: &Path, error: io::Error) -> Error {
    Error::Input(format!("cannot make the folder {}: {error}", path.display()))
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing is not enough while a forked child holds the file too.
        let _ = self.lock.unlock();
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    Ok(valiter_formats::write_atomically(path, |file| file.write_all(bytes))?)
}

/// A folder under `runs` that does not exist yet, named after an algorithm and an environment.
pub fn unused_folder(algorithm: &str, environment: &str) -> PathBuf {
    let last = environment.rsplit(['/', '\\']).next().unwrap_or(environment);
    let plain =
        last.chars().take(60).map(|letter| if letter.is_alphanumeric() { letter } else { '-' });
    let stem = format!("runs/{algorithm}-{}", plain.collect::<String>());
    let names = [stem.clone()].into_iter().chain((2u64..).map(|number| format!("{stem}-{number}")));
    names.map(PathBuf::from).find(|path| !path.exists()).expect("the numbers do not run out")
}
