//! Finds the labels that a second file names among those of a model.

use std::borrow::Cow;

use foldhash::HashMap;
use valiter_mdp::{Labels, did_you_mean};

use crate::error::quoted;
use crate::label;

/// Looks up labels as a user types them or a spreadsheet saves them.
pub struct Finder<'a> {
    kind: &'static str,
    labels: &'a Labels,
    indices: HashMap<Cow<'a, str>, usize>,
}

impl<'a> Finder<'a> {
    /// Errors call each of `labels` a `kind`.
    pub fn new(kind: &'static str, labels: &'a Labels) -> Self {
        let named = if labels.is_numbered() { 0 } else { labels.len() };
        let trimmed = |name| match name {
            Cow::Borrowed(name) => label::tidy(name),
            number => number,
        };
        let indices = labels.iter().take(named).map(trimmed).zip(0..).collect();
        Self { kind, labels, indices }
    }

    /// The index of the label in `cell`, or a message.
    pub fn find(&self, cell: &[u8]) -> Result<usize, String> {
        let text = String::from_utf8_lossy(cell);
        let name = &*label::from_cell(&text);
        let index = match self.labels.is_numbered() {
            true => label::likeness(name).parse().ok().filter(|&index| index < self.labels.len()),
            false => self.indices.get(name).or_else(|| self.indices.get(text.trim())).copied(),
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
