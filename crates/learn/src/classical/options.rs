//! The settings that only the classical learners have.

use serde::{Deserialize, Serialize};
use toml::Value;

/// A setting that is a word, a whole number for each state, or a row of numbers for each state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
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

impl TryFrom<Value> for Listed {
    type Error = &'static str;

    /// True and false count as 1 and 0, and a list of real numbers as a single column.
    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let whole = |item: &Value| item.as_integer().or(item.as_bool().map(i64::from));
        let real = |item: &Value| item.as_float().or(whole(item).map(|whole| whole as f64));
        let row = |item: &Value| match item {
            Value::Array(items) => items.iter().map(real).collect(),
            single => real(single).map(|number| vec![number]),
        };
        let listed = match value {
            Value::String(word) => Some(Self::Word(word)),
            Value::Array(items) => match items.iter().map(whole).collect() {
                Some(numbers) => Some(Self::Numbers(numbers)),
                None => items.iter().map(row).collect::<Option<_>>().map(Self::Rows),
            },
            _ => None,
        };
        listed
            .ok_or("invalid value, expected a word, or a number or a row of numbers for each state")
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
