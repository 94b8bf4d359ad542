//! Writes `.npz` files.

use std::io::{self, Seek, Write};

use valiter_mdp::Labels;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::MAGIC;

/// An `.npz` file being written. Each array is streamed, and stored without compression. An empty
/// shape makes a scalar.
pub struct NpzWriter<W: Write + Seek>(ZipWriter<W>);

impl<W: Write + Seek> NpzWriter<W> {
    /// A file without arrays.
    pub fn new(output: W) -> Self {
        Self(ZipWriter::new(output))
    }

    /// Adds an array of float64.
    pub fn floats(
        &mut self,
        name: &str,
        shape: &[usize],
        items: impl IntoIterator<Item = f64>,
    ) -> io::Result<()> {
        self.array(name, "<f8", shape, items.into_iter().map(f64::to_le_bytes))
    }

    /// Adds an array of int64.
    pub fn integers(
        &mut self,
        name: &str,
        shape: &[usize],
        items: impl IntoIterator<Item = i64>,
    ) -> io::Result<()> {
        self.array(name, "<i8", shape, items.into_iter().map(i64::to_le_bytes))
    }

    /// Adds an array of bool.
    pub fn flags(
        &mut self,
        name: &str,
        shape: &[usize],
        items: impl IntoIterator<Item = bool>,
    ) -> io::Result<()> {
        self.array(name, "|b1", shape, items.into_iter().map(|flag| [flag.into()]))
    }

    /// Adds a vector of uint8.
    pub fn bytes(&mut self, name: &str, items: &[u8]) -> io::Result<()> {
        self.array(name, "|u1", &[items.len()], items.iter().map(|&byte| [byte]))
    }

    /// Adds an array of text.
    pub fn texts(&mut self, name: &str, shape: &[usize], items: &Labels) -> io::Result<()> {
        let width = items.iter().map(|text| text.chars().count()).max().unwrap_or(0).max(1);
        let codes = items.iter().flat_map(|text| {
            let padded = text.chars().map(u32::from).chain(std::iter::repeat(0));
            padded.take(width).map(u32::to_le_bytes).collect::<Vec<_>>()
        });
        self.array(name, &format!("<U{width}"), shape, codes)
    }

    /// Completes the file.
    pub fn finish(self) -> io::Result<()> {
        Ok(self.0.finish().map(drop)?)
    }

    pub(super) fn array<const SIZE: usize>(
        &mut self,
        name: &str,
        dtype: &str,
        shape: &[usize],
        mut items: impl Iterator<Item = [u8; SIZE]>,
    ) -> io::Result<()> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        self.0.start_file(format!("{name}.npy"), options.large_file(true))?;
        let sides: String = shape.iter().map(|side| format!("{side},")).collect();
        let header =
            format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({sides}), }}");
        // Padded so that the data starts at a multiple of 64 bytes.
        let len = (header.len() + 11).next_multiple_of(64) - 10;
        let header = format!("{header:0$}\n", len - 1);
        self.0.write_all(
            &[MAGIC, &[1, 0], &(len as u16).to_le_bytes(), header.as_bytes()].concat(),
        )?;
        let mut chunk = Vec::new();
        loop {
            chunk.clear();
            items.by_ref().take(1 << 14).for_each(|item| chunk.push(item));
            if chunk.is_empty() {
                return Ok(());
            }
            self.0.write_all(chunk.as_flattened())?;
        }
    }
}
