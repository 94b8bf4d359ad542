//! Finds the labels that a second file names among those of a model.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use foldhash::HashMap;
use valiter_mdp::{Labels, did_you_mean};

use crate::error::quoted;
use crate::label;

/// Looks up labels as a user types them or a spreadsheet saves them.
pub struct Finder<'a> {
    kind: &'static str,
    labels: &'a Labels,
    indices: OnceCell<HashMap<Cow<'a, str>, usize>>,
    /// What was found last. A file in the model's own order needs no table of `indices`.
    last: Cell<usize>,
}

impl<'a> Finder<'a> {
    /// Errors call each of `labels` a `kind`.
    pub fn new(kind: &'static str, labels: &'a Labels) -> Self {
        Self { kind, labels, indices: OnceCell::new(), last: Cell::new(0) }
    }

    fn named(&self, name: &str) -> Option<usize> {
        let mut near = (self.last.get()..self.labels.len()).take(2);
        let found = near.find(|&index| self.labels.get(index) == name).or_else(|| {
            let tidy = |name| match name {
                Cow::Borrowed(name) => label::tidy(name),
                number => number,
            };
            let all = || self.labels.iter().map(tidy).zip(0..).collect();
            self.indices.get_or_init(all).get(name).copied()
        });
        found.inspect(|&index| self.last.set(index))
    }

    /// The index of the label in `cell`, or a message.
    pub fn find(&self, cell: &[u8]) -> Result<usize, String> {
        let text = String::from_utf8_lossy(cell);
        let name = &*label::from_cell(&text);
        let index = match self.labels.is_numbered() {
            true => label::likeness(name).parse().ok().filter(|&index| index < self.labels.len()),
            false => self.named(name).or_else(|| self.named(text.trim())),
        };
        index.ok_or_else(|| {
            let guess = match self.labels.is_numbered() {
                true => format!("; they are numbered from 0 to {}", self.labels.len() - 1),
                false if name.len() > 200 => String::new(),
                false => did_you_mean(name, self.labels.iter()),
            };
            format!("the model has no {} {}{guess}", self.kind, quoted(name))
        })
    }
}
