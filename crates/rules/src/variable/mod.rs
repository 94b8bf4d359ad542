//! Variables, and the values that they take.

mod locator;
mod space;

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use valiter_mdp::Result;
use valiter_mdp::operator::vectors::serial_range;

use crate::Id;
pub(crate) use locator::{Locator, even_position};
pub use space::Space;

/// One coordinate of the state or of the action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    /// Its name. The parts of a vector are named `stock[0]`, `stock[1]` and so on.
    pub name: String,
    /// The values that it takes.
    pub domain: Domain,
    /// The node that stands for it.
    pub node: Id,
}

/// The values that a variable takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Domain {
    /// Evenly spaced whole numbers.
    #[allow(missing_docs)]
    Range { first: i64, step: i64, len: usize },
    /// These numbers and no others.
    Numbers(Vec<f64>),
    /// Rising numbers. A next value between two of them is split between them in proportion.
    Grid(Vec<f64>),
    /// Truth values, which the graph sees as 0 and 1.
    Flags(Vec<bool>),
    /// Names, which the graph sees as their positions.
    Labels(Vec<String>),
    /// Any number between two ends. A model that has one can be learned, not solved.
    /// [`f64::MAX`] stands for no end.
    #[allow(missing_docs)]
    Real { low: f64, high: f64 },
}

/// One value of a variable.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Number(f64),
    Flag(bool),
    Label(&'a str),
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => (number + 0.0).fmt(formatter),
            Self::Flag(flag) => formatter.pad(if *flag { "True" } else { "False" }),
            Self::Label(label) => label.fmt(formatter),
        }
    }
}

impl Domain {
    /// The whole numbers of `range`.
    pub fn range(range: std::ops::Range<i64>) -> Self {
        Self::Range { first: range.start, step: 1, len: range.count() }
    }

    /// Whether it is continuous.
    pub fn is_real(&self) -> bool {
        matches!(self, Self::Real { .. })
    }

    /// The least and the greatest value, as the graph sees them.
    pub(crate) fn ends(&self) -> (f64, f64) {
        match self {
            Self::Real { low, high } => (*low, *high),
            Self::Range { len, .. } => serial_range(&[self.number(0), self.number(len - 1)]),
            _ => serial_range(&Vec::from_iter((0..self.len()).map(|at| self.number(at)))),
        }
    }

    /// The value at a [place](Space::places), as the graph sees it.
    #[inline]
    pub(crate) fn at(&self, place: f64) -> f64 {
        if self.is_real() { place } else { self.number(place as usize) }
    }

    pub(crate) fn has_place(&self, place: f64) -> bool {
        match self {
            Self::Real { low, high } => (*low..=*high).contains(&place),
            _ => place.fract() == 0.0 && (0.0..self.len() as f64).contains(&place),
        }
    }

    /// How many values there are. Of real numbers only the lowest is listed.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        match self {
            Self::Range { len, .. } => *len,
            Self::Numbers(numbers) | Self::Grid(numbers) => numbers.len(),
            Self::Flags(flags) => flags.len(),
            Self::Labels(labels) => labels.len(),
            Self::Real { .. } => 1,
        }
    }

    /// The value at `position`.
    pub fn value(&self, position: usize) -> Value<'_> {
        match self {
            Self::Flags(flags) => Value::Flag(flags[position]),
            Self::Labels(labels) => Value::Label(&labels[position]),
            _ => Value::Number(self.number(position)),
        }
    }

    /// The value at `position`, as the graph sees it.
    #[inline]
    pub fn number(&self, position: usize) -> f64 {
        match self {
            Self::Range { first, step, .. } => *first as f64 + *step as f64 * position as f64,
            Self::Numbers(numbers) | Self::Grid(numbers) => numbers[position],
            Self::Flags(flags) => flags[position].into(),
            Self::Labels(_) => position as f64,
            Self::Real { low, .. } => *low,
        }
    }

    /// The first value and the step, where the graph sees evenly spaced whole numbers.
    pub(crate) fn spacing(&self) -> Option<(f64, f64)> {
        match self {
            Self::Range { first, step, .. } => Some((*first as f64, *step as f64)),
            Self::Labels(_) => Some((0.0, 1.0)),
            _ => None,
        }
    }

    /// Why these cannot be the values of a variable, if so.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        fn repeats<T: PartialOrd>(items: &[T]) -> bool {
            let mut sorted: Vec<&T> = items.iter().collect();
            sorted.sort_by(|a, b| a.partial_cmp(b).expect("none is NaN"));
            sorted.array_windows().any(|[a, b]| a == b)
        }
        let has_twins = match self {
            _ if self.len() == 0 => return Some("has no values"),
            Self::Range { len, .. }
                if self.number(0).abs().max(self.number(len - 1).abs()) >= 2_f64.powi(53) =>
            {
                return Some("has values beyond 2^53, where whole numbers are no longer exact");
            }
            Self::Numbers(all) | Self::Grid(all) if !all.iter().all(|x| x.is_finite()) => {
                return Some("has a value that is not finite");
            }
            Self::Grid(points) if !points.is_sorted_by(|a, b| a < b) => {
                return Some(
                    "is a grid whose points do not rise; sort them, or give them as a list",
                );
            }
            Self::Real { low, high } if low < high && low.is_finite() && high.is_finite() => false,
            Self::Real { .. } => return Some("needs a low end below its high end, both finite"),
            Self::Range { step, .. } => *step == 0,
            Self::Numbers(numbers) | Self::Grid(numbers) => repeats(numbers),
            Self::Flags(flags) => repeats(flags),
            Self::Labels(labels) => repeats(labels),
        };
        has_twins.then_some("has a value twice")
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (len, show) = (self.len(), |position| self.value(position).to_string());
        match self {
            Self::Real { low, high } => {
                let end = |end: f64| if end.abs() == f64::MAX { 2.0 * end } else { end };
                write!(formatter, "{} to {}", end(*low), end(*high))
            }
            Self::Range { step: 1, .. } | Self::Grid(_) => {
                write!(formatter, "{} to {}", show(0), show(len - 1))
            }
            _ if len > 8 => write!(formatter, "{}, {}, ..., {}", show(0), show(1), show(len - 1)),
            _ => formatter.write_str(&(0..len).map(show).collect::<Vec<_>>().join(", ")),
        }
    }
}

impl Variable {
    /// The position of the value that is written as `text`.
    pub fn find(&self, text: &str) -> Result<usize> {
        if self.domain.is_real() {
            refuse!("'{}' is real, so its values have no positions", self.name);
        }
        self.place(text).map(|place| place as usize)
    }

    fn place(&self, text: &str) -> Result<f64> {
        let Self { name, domain, .. } = self;
        let number = match text.to_lowercase().as_str() {
            "true" => 1.0,
            "false" => 0.0,
            other => other.parse().unwrap_or(f64::NAN),
        };
        let found = match domain {
            Domain::Labels(labels) => {
                labels.iter().position(|label| label == text).map(|at| at as f64)
            }
            _ => Some(Locator::new(domain).position(number)).filter(|position| !position.is_nan()),
        };
        match (found, domain) {
            (Some(position), _) => Ok(position),
            (_, Domain::Grid(points)) if number.is_finite() => {
                let distance = |point: &&f64| (*point - number).abs();
                let nearest = points.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
                let nearest = nearest.expect("a grid has points");
                refuse!("{text} is no point of the grid of '{name}'; the nearest is {nearest}")
            }
            _ => refuse!("'{name}' has no value {text}; it takes {domain}"),
        }
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match *self {
            Self::Number(number) if number as i64 as f64 == number => {
                serializer.serialize_i64(number as i64)
            }
            Self::Number(number) => serializer.serialize_f64(number),
            Self::Flag(flag) => serializer.serialize_bool(flag),
            Self::Label(label) => serializer.serialize_str(label),
        }
    }
}
