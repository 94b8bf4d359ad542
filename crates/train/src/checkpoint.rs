//! `checkpoint.bin`: a mark, a version, the run's state as an [`Archive`], and a CRC-32 of it all.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use crc32fast::Hasher;
use valiter_env::Archive;

use crate::{Error, Result};

const MARK: [u8; 20] = *b"valiter checkpoint\r\n";

struct Checksummed<W>(W, Hasher);

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.0.write(bytes)?;
        self.1.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Replaces the file at `path` with what `persist` shows the archive.
pub fn write(path: &Path, persist: impl FnOnce(&mut Archive<'_>) -> Result<()>) -> Result<()> {
    Ok(valiter_formats::write_atomically(path, |file| {
        let mut summed = Checksummed(file, Hasher::new());
        summed.write_all(&MARK)?;
        summed.write_all(&Archive::VERSION.to_le_bytes())?;
        let mut archive = Archive::saving(&mut summed);
        persist(&mut archive).map_err(io::Error::other)?;
        archive.finish()?;
        summed.0.write_all(&summed.1.finalize().to_le_bytes())
    })?)
}

/// Checks the whole file, and only then lets `persist` read it.
pub fn read(path: &Path, persist: impl FnOnce(&mut Archive<'_>) -> Result<()>) -> Result<()> {
    let refuse =
        |error: io::Error| Error::Input(format!("cannot resume from {}: {error}", path.display()));
    let (version, mut body) = verified(path).map_err(refuse)?;
    let mut archive = Archive::restoring_version(&mut body, version);
    persist(&mut archive)?;
    archive.finish().map_err(refuse)?;
    if body.limit() == 0 {
        Ok(())
    } else {
        Err(refuse(io::Error::other("it belongs to another run")))
    }
}

/// The version, and the run's state.
fn verified(path: &Path) -> io::Result<(u32, io::Take<BufReader<File>>)> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    let damaged = || io::Error::other("it is damaged");
    let start = MARK.len() as u64 + 4;
    let length = file.get_ref().metadata()?.len().checked_sub(start + 4).ok_or_else(damaged)?;
    let (mut mark, mut version, mut sum) = ([0; MARK.len()], [0; 4], [0; 4]);
    file.read_exact(&mut mark)?;
    file.read_exact(&mut version)?;
    if mark == MARK && u32::from_le_bytes(version) > Archive::VERSION {
        return Err(io::Error::other("its format is newer than this valiter; upgrade valiter"));
    }
    file.rewind()?;
    let mut summed = Checksummed(io::sink(), Hasher::new());
    io::copy(&mut file.by_ref().take(start + length), &mut summed)?;
    file.read_exact(&mut sum)?;
    if mark != MARK || summed.1.finalize() != u32::from_le_bytes(sum) {
        return Err(damaged());
    }
    file.seek(io::SeekFrom::Start(start))?;
    Ok((u32::from_le_bytes(version), file.take(length)))
}
