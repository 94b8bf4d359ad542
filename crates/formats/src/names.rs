//! Numbers the labels of a file as they are met.
//!
//! Reading a large table is mostly waiting for this table's cache misses. So it is an open table
//! with short labels inside their slots, which can be fetched for a whole batch of rows at once.
//! A general hash map cannot do that, and takes three misses in a row for each label.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::fast::RandomState;
use valiter_mdp::Labels;

use crate::error::quoted;
use crate::label;

/// The labels seen so far. Each has a number, in the order in which it was added.
pub struct Names {
    /// A power of two of them, at most half in use.
    slots: Vec<Slot>,
    hasher: RandomState,
    /// Every label, one after another, and where each starts.
    text: Vec<u8>,
    starts: Vec<usize>,
    /// For each label, the first line of its own and the first line that leads to it.
    lines: Vec<[u32; 2]>,
}

/// What a label is looked up by.
#[derive(Clone, Copy)]
pub struct Key {
    /// The label and, in the last byte, its length; or, if it is too long, its hash and [`LONG`].
    words: [u64; 2],
    hash: usize,
}

const LONG: u64 = 0xff << 56;

#[derive(Clone, Copy, Default)]
struct Slot {
    words: [u64; 2],
    /// 0 in an empty slot.
    number_after: u32,
    hash: u32,
}

/// Labels in their final order.
pub struct Sorted {
    pub labels: Labels,
    /// The final index of each number that [`Names`] gave out.
    pub indices: Vec<u32>,
    /// Each label that has no line of its own, and the first line that leads to it.
    pub mentions: Vec<(u32, u32)>,
}

impl Default for Names {
    fn default() -> Self {
        let (slots, hasher) = (vec![Slot::default(); 16], RandomState::default());
        Self { slots, hasher, text: Vec::new(), starts: vec![0], lines: Vec::new() }
    }
}

impl Names {
    const NEVER: u32 = u32::MAX;

    /// The key of the first `len` bytes of `text`. It is quickest if more bytes follow them.
    #[inline(always)]
    pub fn key(&self, text: &[u8], len: usize) -> Key {
        const MASKS: [u128; 16] = {
            let (mut masks, mut len) = ([0; 16], 0);
            while len < 16 {
                (masks[len], len) = ((1 << (8 * len)) - 1, len + 1);
            }
            masks
        };
        let words = match MASKS.get(len) {
            Some(mask) => {
                let bytes = u128::from_le_bytes(crate::padded(text)) & mask;
                [bytes as u64, (bytes >> 64) as u64 | (len as u64) << 56]
            }
            None => [self.hasher.hash_one(&text[..len]), LONG],
        };
        Key { words, hash: self.hasher.hash_one((words[0], words[1])) as u32 as usize }
    }

    /// Brings the slots of `keys` into the cache, many at a time.
    pub fn fetch(&self, keys: &[Key]) {
        if self.slots.len() > 1 << 14 {
            let slots = keys.iter().map(|key| &self.slots[key.hash & (self.slots.len() - 1)]);
            black_box(slots.fold(0, |all, slot| all ^ slot.words[0] ^ u64::from(slot.hash)));
        }
    }

    /// The number of `label`, or else the empty slot where it belongs.
    #[inline(always)]
    fn find(&self, Key { words, hash: mut place }: Key, label: &[u8]) -> Result<u32, usize> {
        loop {
            place &= self.slots.len() - 1;
            let slot = &self.slots[place];
            let Some(number) = slot.number_after.checked_sub(1) else { return Err(place) };
            if (slot.words[0] ^ words[0]) | (slot.words[1] ^ words[1]) == 0
                && (words[1] != LONG || self.label(number as usize) == label)
            {
                return Ok(number);
            }
            place += 1;
        }
    }

    /// The number of the label in `cell`, or the end of a sentence that says why it has none.
    /// A label that is new is recorded as met on `line`.
    pub fn number(&mut self, cell: &[u8], line: u32) -> Result<u32, String> {
        self.number_by(self.key(cell, cell.len()), cell, line)
    }

    /// As [`Names::number`], where the `key` of the cell is known.
    #[inline(always)]
    pub fn number_by(&mut self, key: Key, cell: &[u8], line: u32) -> Result<u32, String> {
        self.find(key, cell).or_else(|_| self.number_unseen(cell, line))
    }

    /// Records that the label `number` heads `line`.
    #[inline]
    pub fn heads(&mut self, number: u32, line: u32) {
        let first = &mut self.lines[number as usize][0];
        *first = line.min(*first);
    }

    #[inline(never)]
    fn number_unseen(&mut self, cell: &[u8], line: u32) -> Result<u32, String> {
        match str::from_utf8(cell).map(label::from_cell).as_deref().map(str::as_bytes) {
            Ok([]) => Err("is empty; every row needs it".into()),
            Ok(label) if label.contains(&0) => Err("has a zero byte, so it is not text".into()),
            Ok(label) => Ok(self.add(self.key(label, label.len()), label, [Self::NEVER, line])),
            Err(_) => Err(format!(
                "is {}, which is not UTF-8 text; in a spreadsheet, save it as \"CSV UTF-8\"",
                quoted(cell)
            )),
        }
    }

    fn add(&mut self, key: Key, label: &[u8], lines: [u32; 2]) -> u32 {
        let place = match self.find(key, label) {
            Err(place) => place,
            Ok(number) => {
                let first = &mut self.lines[number as usize];
                *first = [first[0].min(lines[0]), first[1].min(lines[1])];
                return number;
            }
        };
        self.text.extend_from_slice(label);
        self.starts.push(self.text.len());
        self.lines.push(lines);
        self.slots[place] =
            Slot { words: key.words, number_after: self.lines.len() as u32, hash: key.hash as u32 };
        if 2 * self.lines.len() > self.slots.len() {
            self.grow();
        }
        self.lines.len() as u32 - 1
    }

    fn grow(&mut self) {
        let len = 2 * self.slots.len();
        let old = std::mem::replace(&mut self.slots, valiter_mdp::room(len));
        self.slots.resize(len, Slot::default());
        for slot in old.into_iter().filter(|slot| slot.number_after > 0) {
            let mut place = slot.hash as usize & (len - 1);
            while self.slots[place].number_after > 0 {
                place = (place + 1) & (len - 1);
            }
            self.slots[place] = slot;
        }
    }

    #[inline]
    fn label(&self, number: usize) -> &[u8] {
        &self.text[self.starts[number]..self.starts[number + 1]]
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// The number, the text and the first line of each label that heads none, by that line.
    pub fn by_first_line(&self) -> Vec<(u32, &str, u32)> {
        let text =
            |at| str::from_utf8(self.label(at)).expect("labels are checked as they are added");
        let mut all =
            Vec::from_iter((0..self.len()).map(|at| (at as u32, text(at), self.lines[at][1])));
        all.sort_unstable_by_key(|label| label.2);
        all
    }

    /// Takes in the labels of `other`, and returns the number here of each.
    pub fn absorb(&mut self, other: Self) -> Vec<u32> {
        if self.lines.is_empty() {
            *self = other;
            return (0..self.lines.len() as u32).collect();
        }
        let mut numbers = Vec::with_capacity(other.lines.len());
        for batch in other.lines.chunks(512) {
            let theirs = numbers.len()..numbers.len() + batch.len();
            let key = |at: usize| self.key(&other.text[other.starts[at]..], other.label(at).len());
            let keys: Vec<Key> = theirs.clone().map(key).collect();
            self.fetch(&keys);
            numbers.extend(
                theirs.zip(keys).map(|(at, key)| self.add(key, other.label(at), other.lines[at])),
            );
        }
        numbers
    }

    /// Orders integers by size. Other labels keep the order of the file, those with rows first.
    pub fn sorted(self) -> Sorted {
        let text = str::from_utf8(&self.text).expect("labels are checked as they are added");
        let name = |number: usize| &text[self.starts[number]..self.starts[number + 1]];
        let numbers = 0..self.lines.len();
        let integers: Option<Vec<i64>> =
            numbers.clone().map(|at| label::integer(name(at))).collect();
        let key = |number: usize| match (&integers, self.lines[number]) {
            (Some(integers), _) => integers[number],
            (None, [Self::NEVER, met]) => (1 << 32) + i64::from(met),
            (None, [own, _]) => own.into(),
        };
        let mut order: Vec<_> = numbers.map(|number| (key(number), number as u32)).collect();
        order.sort_unstable_by_key(|entry| entry.0);
        let mut indices = vec![0; order.len()];
        (0..).zip(&order).for_each(|(index, &(_, number))| indices[number as usize] = index);
        let unheaded = indices.iter().zip(&self.lines).filter(|(_, lines)| lines[0] == Self::NEVER);
        let mut mentions: Vec<_> = unheaded.map(|(&index, lines)| (index, lines[1])).collect();
        mentions.sort_unstable();
        let labels = match integers.is_some() && (0..).zip(&order).all(|(at, key)| key.0 == at) {
            true => Labels::numbered(order.len()),
            false => {
                // In two passes, so that neither waits for one cache miss after another.
                let names: Vec<&str> = order.iter().map(|entry| name(entry.1 as usize)).collect();
                names.into_iter().collect()
            }
        };
        Sorted { labels, indices, mentions }
    }
}
