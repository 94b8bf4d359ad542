//! Finds the labels that a second file names among those of a model.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use foldhash::HashMap;
use valiter_mdp::{Labels, did_you_mean};

use crate::error::quoted;
use crate::label;

/// Looks up labels as a user types them or a spreadsheet saves them.
pub struct Finder<'a> {
    kind: &'a str,
    labels: &'a Labels,
    indices: OnceCell<HashMap<Cow<'a, str>, usize>>,
    /// What was found last. A file in the model's own order needs no table of `indices`.
    last: Cell<usize>,
}

impl<'a> Finder<'a> {
    /// Errors call each of `labels` a `kind`.
    pub fn new(kind: &'a str, labels: &'a Labels) -> Self {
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

    fn position(&self, cell: &[u8]) -> Option<usize> {
        let text = String::from_utf8_lossy(cell);
        let name = &*label::from_cell(&text);
        match self.labels.is_numbered() {
            true => label::likeness(name).parse().ok().filter(|&index| index < self.labels.len()),
            false => self.named(name).or_else(|| self.named(text.trim())),
        }
    }

    /// Whether `cell` holds one of the labels.
    pub(crate) fn has(&self, cell: &[u8]) -> bool {
        !cell.is_empty() && self.position(cell).is_some()
    }

    /// The index of another model's `label`, which no spreadsheet has changed.
    pub(crate) fn position_of(&self, label: &str) -> Option<usize> {
        match self.labels.is_numbered() {
            true => self.position(label.as_bytes()),
            false => self.named(&label::tidy(label)),
        }
    }

    /// The index of the label in `cell`, or a message.
    pub fn find(&self, cell: &[u8]) -> Result<usize, String> {
        self.position(cell).ok_or_else(|| {
            let text = String::from_utf8_lossy(cell);
            let name = &*label::from_cell(&text);
            let guess = match self.labels.is_numbered() {
                true => format!("; they are numbered from 0 to {}", self.labels.len().max(1) - 1),
                false if name.len() > 200 => String::new(),
                false => did_you_mean(name, self.labels.iter()),
            };
            format!("the model has no {} {}{guess}", self.kind, quoted(name))
        })
    }
}

/// Whether a row is commented out in one of its `cells`, in a file that names a model's labels.
pub(crate) fn is_commented_out(cells: [&[u8]; 2], states: &Finder, actions: &Finder) -> bool {
    let is_label = |cell| states.position(cell).or_else(|| actions.position(cell)).is_some();
    cells.into_iter().any(|cell| {
        label::uncommented(cell).is_some_and(|rest| {
            !is_label(cell) && (label::starts_as_remark(cell) || is_label(rest))
        })
    })
}
