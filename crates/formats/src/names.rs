//! Numbers the labels of a table as they are met.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use valiter_mdp::Labels;

use crate::error::quoted;
use crate::label;

/// The labels seen so far. Each has a number, in the order in which it was added.
#[derive(Default)]
pub struct Names {
    table: HashTable<Slot>,
    text: Vec<u8>,
    hasher: RandomState,
    /// For each label, the first line of its own and the first line that leads to it.
    lines: Vec<[u32; 2]>,
}

#[derive(Clone, Copy)]
struct Slot {
    start: usize,
    len: u32,
    number: u32,
}

impl Slot {
    #[inline]
    fn of(self, text: &[u8]) -> &[u8] {
        &text[self.start..][..self.len as usize]
    }
}

/// Labels in their final order.
pub struct Sorted {
    pub labels: Labels,
    /// The final index of each number that [`Names`] gave out.
    pub indices: Vec<u32>,
    /// For each label, the first line that leads to it, if it has no line of its own.
    pub mentions: Vec<(u32, u32)>,
}

impl Names {
    const NEVER: u32 = u32::MAX;

    /// The number of the label in `cell`, or the end of a sentence that says why it has none.
    /// A label that is new is recorded as met on `line`.
    #[inline]
    pub fn number(&mut self, cell: &[u8], line: u32) -> Result<u32, String> {
        let hash = self.hasher.hash_one(cell);
        match self.table.find(hash, |slot| slot.of(&self.text) == cell) {
            Some(slot) => Ok(slot.number),
            None => self.number_unseen(cell, line),
        }
    }

    /// Records that the label `number` heads `line`.
    #[inline]
    pub fn heads(&mut self, number: u32, line: u32) {
        let first = &mut self.lines[number as usize][0];
        *first = line.min(*first);
    }

    fn number_unseen(&mut self, cell: &[u8], line: u32) -> Result<u32, String> {
        match str::from_utf8(cell).map(label::from_cell) {
            Ok("") => Err("is empty".into()),
            Ok(label) => Ok(self.add(label.as_bytes(), [Self::NEVER, line])),
            Err(_) => Err(format!(
                "is {}, which is not UTF-8 text; in a spreadsheet, save it as \"CSV UTF-8\"",
                quoted(cell)
            )),
        }
    }

    fn add(&mut self, label: &[u8], lines: [u32; 2]) -> u32 {
        let Self { table, text, hasher, .. } = self;
        let hash = |slot: &Slot| hasher.hash_one(slot.of(text));
        let entry = table.entry(hasher.hash_one(label), |slot| slot.of(text) == label, hash);
        let new =
            Slot { start: text.len(), len: label.len() as u32, number: self.lines.len() as u32 };
        let number = entry.or_insert(new).get().number;
        match self.lines.get_mut(number as usize) {
            Some(first) => *first = [first[0].min(lines[0]), first[1].min(lines[1])],
            None => {
                text.extend_from_slice(label);
                self.lines.push(lines);
            }
        }
        number
    }

    /// The labels, by number.
    fn all(&self) -> Vec<&[u8]> {
        let mut labels = vec![&[][..]; self.lines.len()];
        self.table.iter().for_each(|slot| labels[slot.number as usize] = slot.of(&self.text));
        labels
    }

    /// Takes in the labels of `other`, and returns the number here of each.
    pub fn absorb(&mut self, other: Self) -> Vec<u32> {
        if self.lines.is_empty() {
            *self = other;
            return (0..self.lines.len() as u32).collect();
        }
        let labels = other.all().into_iter().zip(&other.lines);
        labels.map(|(label, &lines)| self.add(label, lines)).collect()
    }

    /// Orders integers by size. Other labels keep the order of the file, those with rows first.
    pub fn sorted(&self) -> Sorted {
        let text = |label| str::from_utf8(label).expect("labels are checked as they are added");
        let labels: Vec<&str> = self.all().into_iter().map(text).collect();
        let integers: Option<Vec<i64>> = labels.iter().map(|name| label::integer(name)).collect();
        let key = |number: usize| match (&integers, self.lines[number]) {
            (Some(integers), _) => integers[number],
            (None, [Self::NEVER, met]) => (1 << 32) + i64::from(met),
            (None, [own, _]) => own.into(),
        };
        let mut order: Vec<_> = (0..labels.len()).map(|number| (key(number), number)).collect();
        order.sort();
        let (mut indices, mut mentions) = (vec![0; order.len()], Vec::new());
        for (index, &(_, number)) in (0..).zip(&order) {
            indices[number] = index;
            if let [Self::NEVER, line] = self.lines[number] {
                mentions.push((index, line));
            }
        }
        let labels = match integers.is_some() && (0..).zip(&order).all(|(at, key)| key.0 == at) {
            true => Labels::numbered(order.len()),
            false => order.iter().map(|&(_, number)| labels[number]).collect(),
        };
        Sorted { labels, indices, mentions }
    }
}
