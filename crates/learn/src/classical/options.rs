//! The settings that only the classical learners have.

use serde::{Deserialize, Serialize};

/// A setting that is a word, a whole number for each state, or a row of numbers for each state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a word, a list of whole numbers or a list of rows of numbers")]
#[allow(missing_docs)]
pub enum Listed {
    Word(String),
    Numbers(Vec<i64>),
    Rows(Vec<Vec<f64>>),
}

impl Listed {
    /// Whether it is `word`, in any letter case.
    pub fn is(&self, word: &str) -> bool {
        matches!(self, Self::Word(own) if own.eq_ignore_ascii_case(word))
    }

    /// Whether, as features, it makes each estimate a single weight.
    pub fn is_one_hot(&self) -> bool {
        self.is("table") || self.is("aggregation") || matches!(self, Self::Numbers(_))
    }
}

impl Default for Listed {
    fn default() -> Self {
        Self::Word(String::new())
    }
}

/// What a visit does to an eligibility trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trace {
    /// Replacing for tables and tiles, where it is the steadier, and accumulating otherwise.
    #[default]
    Auto,
    /// It adds the gradient.
    Accumulating,
    /// It sets the trace to the gradient.
    Replacing,
}
