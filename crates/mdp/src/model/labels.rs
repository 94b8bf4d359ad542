//! The names of states and actions.

use std::borrow::Cow;

use crate::error::{Result, did_you_mean, refuse};

/// One name for each index. Plain numbers take no memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    len: usize,
    text: String,
    /// Where each name ends in `text`; empty when the names are the indices themselves.
    ends: Vec<usize>,
}

impl Labels {
    /// The names `0`, `1`, ... up to `len - 1`.
    pub fn numbered(len: usize) -> Self {
        Self { len, ..Self::default() }
    }

    /// How many names there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether these came from [`Labels::numbered`].
    pub fn is_numbered(&self) -> bool {
        self.ends.is_empty()
    }

    /// The name of `index`.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Cow<'_, str> {
        if self.is_numbered() {
            return index.to_string().into();
        }
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.text[start..self.ends[index]].into()
    }

    /// Every name, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Cow<'_, str>> {
        (0..self.len).map(|index| self.get(index))
    }

    /// The index of `name`, by a linear search. The error calls it a `kind`, such as "state".
    pub fn find(&self, kind: &str, name: &str) -> Result<usize> {
        let found = if self.is_numbered() {
            name.parse().ok().filter(|&index| index < self.len)
        } else {
            self.iter().position(|label| label == name)
        };
        match found {
            Some(index) => Ok(index),
            None if self.is_numbered() => {
                refuse!("there is no {kind} '{name}'; the model numbers its {} from 0", self.len)
            }
            None => refuse!("there is no {kind} '{name}'{}", did_you_mean(name, self.iter())),
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Labels {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut labels = Self::default();
        for name in names {
            labels.text.push_str(name.as_ref());
            labels.ends.push(labels.text.len());
        }
        labels.len = labels.ends.len();
        labels
    }
}
