//! The arrays inside a nested space, and the types that their numbers have outside valiter.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Space;

/// The name of a part of a Dict, or the position of a part of a Tuple.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[allow(missing_docs)]
pub enum Key<'a> {
    Name(&'a str),
    Position(usize),
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(out),
            Self::Position(position) => position.fmt(out),
        }
    }
}

/// A space within another.
#[derive(Clone, Debug)]
pub struct Part<'a> {
    /// The keys that lead to it, from the outermost.
    pub keys: Vec<Key<'a>>,
    /// Where its numbers lie in a flat row of the whole.
    pub columns: std::ops::Range<usize>,
    /// The part itself.
    pub space: &'a Space,
}

impl Space {
    /// Itself as its only part.
    pub fn whole(&self) -> Part<'_> {
        Part { keys: Vec::new(), columns: 0..self.width(), space: self }
    }

    /// The parts that are neither a Dict nor a Tuple, in the order of a flat row.
    pub fn leaves(&self) -> Vec<Part<'_>> {
        let parts: Vec<(Key, &Self)> = match self {
            Self::Tuple(parts) => (0..).map(Key::Position).zip(parts).collect(),
            Self::Dict(parts) => parts.iter().map(|(name, part)| (Key::Name(name), part)).collect(),
            _ => return vec![self.whole()],
        };
        let mut leaves: Vec<Part> = Vec::new();
        for (key, part) in parts {
            for Part { keys, columns, space } in part.leaves() {
                let start = leaves.last().map_or(0, |last| last.columns.end);
                let keys = [vec![key], keys].concat();
                leaves.push(Part { keys, columns: start..start + columns.len(), space });
            }
        }
        leaves
    }

    /// The first thing, other than a bound, in which `other` differs from it. The two are called
    /// by their `names`.
    pub fn difference(&self, other: &Self, [our, their]: [&str; 2]) -> Option<String> {
        let (ours, theirs) = (self.leaves(), other.leaves());
        let path = |part: &Part| Vec::from_iter(part.keys.iter().map(Key::to_string)).join(".");
        let lone = |these: &[Part], those: &[Part]| {
            let is_lone = |part: &&Part| those.iter().all(|it| it.keys != part.keys);
            these.iter().find(is_lone).map(path)
        };
        if [&ours, &theirs].iter().all(|leaves| !leaves[0].keys.is_empty()) {
            if let Some(key) = lone(&ours, &theirs) {
                return Some(format!("{our} has the key '{key}', and {their} has not"));
            }
            if let Some(key) = lone(&theirs, &ours) {
                return Some(format!("{their} has the key '{key}', and {our} has not"));
            }
        }
        let differs = |(one, other): &(&Part, &Part)| {
            one.keys != other.keys || one.space.to_string() != other.space.to_string()
        };
        let (one, another) = ours.iter().zip(&theirs).find(differs)?;
        Some(if one.keys == another.keys && !one.keys.is_empty() {
            format!("'{}' is {} in {our}, and {} in {their}", path(one), one.space, another.space)
        } else {
            format!("{our} has {self}, and {their} has {other}")
        })
    }
}

/// A type of number, by NumPy's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Dtype {
    Float16,
    Float32,
    Float64,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
}

impl Dtype {
    /// The type with this kind and size in NumPy's array interface. Wider floats take a `Float64`.
    pub fn of(kind: char, bytes: usize) -> Option<Self> {
        use Dtype::*;
        let sizes = match kind {
            'f' => [Float16, Float16, Float32, Float64],
            'i' => [Int8, Int16, Int32, Int64],
            'u' => [Uint8, Uint16, Uint32, Uint64],
            _ => return None,
        };
        Some(sizes[bytes.clamp(1, 8).ilog2() as usize])
    }

    /// The type that Gymnasium gives `space` by default.
    pub fn usual(space: &Space) -> Self {
        match space {
            Space::Discrete { .. } | Space::MultiDiscrete { .. } => Self::Int64,
            Space::MultiBinary { .. } => Self::Int8,
            Space::Image { .. } => Self::Uint8,
            Space::Box { .. } | Space::Tuple(_) | Space::Dict(_) => Self::Float32,
        }
    }
}

/// What a leaf of an action must be turned into, so that it belongs to its Gymnasium space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionType {
    /// The type of its numbers.
    pub dtype: Dtype,
    /// The entries whose bounds are one and the same number, which no `f32` equals.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixed: Vec<(usize, f64)>,
}

impl ActionType {
    /// That of a leaf with Gymnasium's default type.
    pub fn usual(space: &Space) -> Self {
        Self { dtype: Dtype::usual(space), fixed: Vec::new() }
    }

    /// Whether `types`, which came from outside, can be those of `actions`.
    pub fn fit(types: &[Self], actions: &Space) -> bool {
        let leaves = actions.leaves();
        let fits = |(own, leaf): (&Self, &Part)| {
            own.fixed.iter().all(|&(entry, _)| entry < leaf.columns.len())
        };
        types.is_empty() || types.len() == leaves.len() && types.iter().zip(&leaves).all(fits)
    }
}
