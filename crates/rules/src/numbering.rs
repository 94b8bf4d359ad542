//! Numbering the distinct rows of some columns, in the order in which they first appear.

use foldhash::{HashMap, HashMapExt};

use crate::vectorized;

#[derive(Default)]
pub struct Numbering {
    /// The number of each row.
    pub numbers: Vec<u32>,
    /// The first row with each number.
    pub firsts: Vec<u32>,
}

impl Numbering {
    /// Of `len` rows of values. All NaNs count as one value, and so do 0 and −0.
    pub fn of_columns<'a>(len: usize, columns: impl IntoIterator<Item = &'a [f64]>) -> Self {
        let mut keys = Keys::new(len);
        for column in columns {
            match whole_range(column) {
                Some((least, count)) => {
                    keys.append(count, column.iter().map(|x| (x - least) as u32))
                }
                None => {
                    let bits = |x: &f64| if x.is_nan() { u64::MAX } else { (x + 0.0).to_bits() };
                    let own = Self::of_keys(column.iter().map(bits), u64::MAX);
                    keys.append(own.len() as u64, own.numbers.into_iter());
                }
            }
        }
        keys.number()
    }

    /// Of the combinations of several numberings of `len` rows.
    pub fn joint<'a>(len: usize, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut keys = Keys::new(len);
        for part in parts {
            keys.append(part.len() as u64, part.numbers.iter().copied());
        }
        keys.number()
    }

    /// Of `keys` that lie below `limit`.
    pub fn of_keys(keys: impl ExactSizeIterator<Item = u64>, limit: u64) -> Self {
        let (mut firsts, len) = (Vec::new(), keys.len());
        let mut fresh = |row: usize| {
            firsts.push(row as u32);
            firsts.len() as u32
        };
        // Numbers are held from 1, so that a table of zeros has none.
        let numbers = if limit <= 8 * len as u64 + 1024 {
            let mut table = vec![0; limit as usize];
            let number = |(row, key)| {
                let known = &mut table[key as usize];
                if *known == 0 {
                    *known = fresh(row);
                }
                *known - 1
            };
            keys.enumerate().map(number).collect()
        } else {
            let mut table = HashMap::with_capacity(len.min(1 << 14));
            let number = |(row, key)| *table.entry(key).or_insert_with(|| fresh(row)) - 1;
            keys.enumerate().map(number).collect()
        };
        Self { numbers, firsts }
    }

    /// How many distinct rows there are.
    pub fn len(&self) -> usize {
        self.firsts.len()
    }
}

/// Each row's digits so far, as one number below `limit`.
struct Keys {
    keys: Vec<u64>,
    limit: u64,
}

impl Keys {
    fn new(len: usize) -> Self {
        Self { keys: valiter_memory::zeros(len), limit: 1 }
    }

    fn append(&mut self, base: u64, digits: impl Iterator<Item = u32>) {
        if self.limit.checked_mul(base).is_none() {
            let short = self.number();
            self.limit = short.len() as u64;
            self.keys = short.numbers.into_iter().map(u64::from).collect();
        }
        self.keys.iter_mut().zip(digits).for_each(|(key, it)| *key = *key * base + u64::from(it));
        self.limit *= base;
    }

    fn number(&self) -> Numbering {
        Numbering::of_keys(self.keys.iter().copied(), self.limit)
    }
}

/// The least entry and the length of the range, if all entries are smallish whole numbers.
fn whole_range(column: &[f64]) -> Option<(f64, u64)> {
    let is_whole = vectorized(
        #[inline(always)]
        || column.iter().fold(true, |all, x| all & (x.floor() == *x) & (x.abs() < 1e9)),
    );
    let (least, most) = is_whole.then(|| valiter_mdp::operator::vectors::serial_range(column))?;
    (least <= most).then_some((least, (most - least) as u64 + 1))
}
