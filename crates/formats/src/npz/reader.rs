//! Reads the arrays of an `.npz` file, in any of NumPy's plain types.

use std::io::{Read, Seek, SeekFrom};

use valiter_mdp::check_memory;
use zip::ZipArchive;
use zip::read::ZipFile;

use super::MAGIC;
use crate::error::{Result, listed, quoted, refuse};

/// An `.npz` file being read. Each array must have one dimension, or none.
pub struct NpzReader<R> {
    archive: ZipArchive<R>,
    pub(super) names: Vec<String>,
}

/// One array, of which only the header has been read.
struct Array<'a, R: Read> {
    file: ZipFile<'a, R>,
    /// NumPy's letter for the kind of type.
    kind: char,
    /// The bytes of one item.
    size: usize,
    big_endian: bool,
    is_matrix: bool,
    len: usize,
}

impl<R: Read + Seek> NpzReader<R> {
    /// Opens the archive, if what it unpacks to can be held.
    pub fn new(mut source: R) -> Result<Self> {
        let packed = source.seek(SeekFrom::End(0))? as f64;
        let opened = ZipArchive::new(source);
        let mut archive = opened.or_else(|cause| refuse!("this is no whole npz file ({cause})"))?;
        let (mut names, mut bytes) = (Vec::new(), 0.0);
        for index in 0..archive.len() {
            let file = archive.by_index_raw(index).map_err(std::io::Error::from)?;
            names.extend(file.name().unwrap_or_default().strip_suffix(".npy").map(String::from));
            bytes += file.size() as f64;
        }
        // Deflate cannot do better than 1032 to 1.
        if bytes > 1032.0 * packed {
            refuse!("the file is damaged: it claims to hold far more than it can");
        }
        check_memory(4.0 * bytes, || "the model in this file".into())?;
        let mut reader = Self { archive, names };
        for name in reader.names.clone() {
            reader.open(&name)?;
        }
        Ok(reader)
    }

    /// Whether there is an array `name`.
    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|other| other == name)
    }

    fn open(&mut self, name: &str) -> Result<Array<'_, R>> {
        if !self.has(name) {
            refuse!("there is no array '{name}'; the file has {}", listed(&self.names));
        }
        let file = self.archive.by_name(&format!("{name}.npy")).map_err(std::io::Error::from)?;
        Array::new(file).or_else(|cause| refuse!("the array {} {cause}", quoted(name)))
    }

    /// The numbers of the array `name`, each passed through `convert`, which gives `None` unless it
    /// is what is `wanted`.
    pub fn numbers<T: Default>(
        &mut self,
        name: &str,
        wanted: &str,
        convert: impl Fn(f64) -> Option<T>,
    ) -> Result<Vec<T>> {
        let mut array = self.open(name)?;
        check_memory((array.len * size_of::<T>()) as f64, || format!("the array '{name}'"))?;
        let (mut items, mut stray) = (valiter_mdp::room(array.len), None);
        let mut convert = |number: f64| {
            convert(number).unwrap_or_else(|| {
                stray = Some(number);
                T::default()
            })
        };
        macro_rules! read_as {
            ($type:ty) => {
                array.chunks(size_of::<$type>(), |bytes| {
                    let numbers =
                        bytes.as_chunks().0.iter().map(|&item| <$type>::from_le_bytes(item));
                    items.extend(numbers.map(|number| convert(number as f64)));
                })?
            };
        }
        match (array.kind, array.size) {
            ('f', 8) => read_as!(f64),
            ('f', 4) => read_as!(f32),
            ('i', 8) => read_as!(i64),
            ('i', 4) => read_as!(i32),
            ('i', 2) => read_as!(i16),
            ('i', 1) => read_as!(i8),
            ('u', 8) => read_as!(u64),
            ('u', 4) => read_as!(u32),
            ('u', 2) => read_as!(u16),
            ('u' | 'b', 1) => read_as!(u8),
            _ => refuse!("the array '{name}' must hold integers, float32 or float64"),
        }
        match stray {
            Some(number) => refuse!("the array '{name}' holds {number}, which is not {wanted}"),
            None => Ok(items),
        }
    }

    /// The items of the array `name` as text, even if they are numbers.
    pub fn texts(&mut self, name: &str) -> Result<Vec<String>> {
        let mut array = self.open(name)?;
        let (size, mut texts) = (array.size, Vec::new());
        let character =
            |&code: &[u8; 4]| char::from_u32(u32::from_le_bytes(code)).unwrap_or('\u{fffd}');
        let unit = match array.kind {
            'U' => 4,
            'S' => 1,
            // A float64 has too few digits for these, and too many for a float32.
            'i' if size == 8 => return array.spelled(i64::from_le_bytes),
            'u' if size == 8 => return array.spelled(u64::from_le_bytes),
            'f' if size == 4 => return array.spelled(f32::from_le_bytes),
            _ => {
                drop(array);
                return self.numbers(name, "a label", |number| Some(number.to_string()));
            }
        };
        let decode = |item: &[u8]| -> String {
            let mut text = match unit {
                1 => String::from_utf8_lossy(item).into(),
                _ => String::from_iter(item.as_chunks().0.iter().map(character)),
            };
            text.truncate(text.trim_end_matches('\0').len());
            text
        };
        array.chunks(unit, |bytes| texts.extend(bytes.chunks(size).map(decode)))?;
        Ok(texts)
    }
}

impl<'a, R: Read> Array<'a, R> {
    /// Errors are the end of a sentence about the array.
    fn new(mut file: ZipFile<'a, R>) -> Result<Self> {
        let (mut lead, mut len, mut header) = ([0; 8], [0; 4], Vec::new());
        file.read_exact(&mut lead)?;
        let width = match lead.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            _ => refuse!("is not in NumPy's format"),
        };
        file.read_exact(&mut len[..width])?;
        file.by_ref().take(u32::from_le_bytes(len).min(1 << 16).into()).read_to_end(&mut header)?;
        let bytes = file.size().checked_sub((8 + width + header.len()) as u64);

        // The header is a Python dict: {'descr': '<f8', 'fortran_order': False, 'shape': (3,), }
        let header = String::from_utf8_lossy(&header).replace(' ', "").replace('"', "'");
        let field = |key: &str, end: char| Some(header.split_once(key)?.1.split_once(end)?.0);
        let mut letters = field("'descr':'", '\'').unwrap_or_default().chars();
        let (order, kind) = (letters.next(), letters.next().unwrap_or_default());
        if kind == 'O' || header.contains("'|O") {
            refuse!(
                "is pickled, and could run code; save it with a plain dtype, such as str or float"
            );
        }
        let size = letters.as_str().parse().map(|size: u32| size as usize);
        let size = size.map(|size| if kind == 'U' { 4 * size } else { size });
        let sides = field("'shape':(", ')').unwrap_or("?").split_terminator(',').map(str::parse);
        let (Ok(size @ 1..), Ok(sides)) =
            (size, sides.collect::<std::result::Result<Vec<u64>, _>>())
        else {
            refuse!("has a type or a shape that is not plain");
        };
        let len = sides.iter().fold(1, |len: u64, &side| len.saturating_mul(side));
        if bytes != Some(len.saturating_mul(size as u64)) {
            refuse!("is damaged: its shape does not fit its length");
        }
        let is_matrix = sides.iter().filter(|&&side| side > 1).count() > 1;
        let (len, big_endian) = (len as usize, order == Some('>'));
        Ok(Self { file, kind, is_matrix, size, big_endian, len })
    }

    /// Each item as text, after `decode` has made a number of it.
    fn spelled<const SIZE: usize, T: ToString>(
        &mut self,
        decode: fn([u8; SIZE]) -> T,
    ) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        let spell = |&item: &[u8; SIZE]| decode(item).to_string();
        self.chunks(SIZE, |bytes| texts.extend(bytes.as_chunks().0.iter().map(spell)))?;
        Ok(texts)
    }

    /// Hands over whole items, with each `unit` of bytes made little-endian.
    fn chunks(&mut self, unit: usize, mut take: impl FnMut(&[u8])) -> Result<()> {
        if self.is_matrix {
            refuse!("{} has several dimensions; it must have one", quoted(self.file.name_raw()));
        }
        let mut left = self.len * self.size;
        let mut buffer = vec![0; left.min((1_usize << 16).next_multiple_of(self.size))];
        while left > 0 {
            buffer.truncate(left);
            self.file.read_exact(&mut buffer)?;
            if self.big_endian {
                buffer.chunks_mut(unit).for_each(<[u8]>::reverse);
            }
            take(&buffer);
            left -= buffer.len();
        }
        // Reading past the end is what compares the checksum.
        Ok(self.file.read(&mut [0]).map(drop)?)
    }
}
