//! The sets that observations and actions come from.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A set of observations or actions, as in Gymnasium.
///
/// A member travels as a flat row of `f32`: parts in order, arrays row by row, and each discrete
/// entry as its offset from `start`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Space {
    /// One of `count` whole numbers, from `start`.
    Discrete { count: usize, start: i64 },
    /// An array of real numbers, each between its bounds, which may be infinite.
    Box {
        shape: Vec<usize>,
        #[serde(with = "bounds")]
        low: Vec<f32>,
        #[serde(with = "bounds")]
        high: Vec<f32>,
    },
    /// A picture: an array of bytes from 0 to `high`, with 2 to 4 axes in the environment's order.
    Image { shape: Vec<usize>, high: u8 },
    /// An array of whole numbers, each with its own count and start.
    MultiDiscrete { shape: Vec<usize>, counts: Vec<usize>, starts: Vec<i64> },
    /// An array of zeros and ones.
    MultiBinary { shape: Vec<usize> },
    /// Parts by position.
    Tuple(Vec<Space>),
    /// Parts by name.
    Dict(Vec<(String, Space)>),
}

/// What one number in a flat row stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Entry {
    /// One of this many choices.
    Choice(usize),
    /// 0 or 1.
    Bit,
    /// A real number.
    Real { low: f32, high: f32 },
}

impl Entry {
    /// How many values it can take, unless it is a real number.
    pub fn count(self) -> Option<usize> {
        match self {
            Self::Choice(count) => Some(count),
            Self::Bit => Some(2),
            Self::Real { .. } => None,
        }
    }
}

impl Space {
    /// The most choices that one entry of a row can tell apart.
    pub const MOST_CHOICES: usize = 1 << f32::MANTISSA_DIGITS;

    /// How many axes an [`Image`](Self::Image) may have.
    pub const IMAGE_AXES: std::ops::RangeInclusive<usize> = 2..=4;

    /// The numbers from 0 to `count - 1`.
    pub fn discrete(count: usize) -> Self {
        Self::Discrete { count, start: 0 }
    }

    /// Vectors between `low` and `high`.
    pub fn bounded(low: &[f32], high: &[f32]) -> Self {
        assert_eq!(low.len(), high.len(), "each entry needs both bounds");
        Self::Box { shape: vec![low.len()], low: low.to_vec(), high: high.to_vec() }
    }

    /// Vectors between `-high` and `high`.
    pub fn symmetric(high: &[f32]) -> Self {
        Self::bounded(&high.iter().map(|bound| -bound).collect::<Vec<_>>(), high)
    }

    /// Says what is wrong with a space that came from outside, before anything relies on it.
    pub fn check(&self) -> Result<(), String> {
        let size =
            |shape: &[usize]| shape.iter().fold(1usize, |all, &side| all.saturating_mul(side));
        let counted = |count: usize| (1..=Self::MOST_CHOICES).contains(&count);
        let sound = match self {
            Self::Discrete { count, .. } => counted(*count),
            Self::Box { shape, low, high } => {
                counted(low.len()) && [size(shape), high.len()] == [low.len(); 2]
            }
            Self::MultiDiscrete { shape, counts, starts } => {
                [size(shape), starts.len()] == [counts.len(); 2]
                    && !counts.is_empty()
                    && counts.iter().copied().all(counted)
            }
            Self::Image { shape, high }
                if !Self::IMAGE_AXES.contains(&shape.len()) || *high == 0 =>
            {
                return Err(format!("{self} must have 2 to 4 axes, and bytes up to at least 1"));
            }
            Self::Image { shape, .. } | Self::MultiBinary { shape } => counted(size(shape)),
            Self::Tuple(parts) => {
                parts.iter().try_for_each(Self::check).map(|()| !parts.is_empty())?
            }
            Self::Dict(parts) => {
                parts.iter().try_for_each(|part| part.1.check()).map(|()| !parts.is_empty())?
            }
        };
        let most = Self::MOST_CHOICES;
        if sound {
            Ok(())
        } else {
            Err(format!("{self} must have from 1 to {most} entries, or choices in each"))
        }
    }

    /// The length of a member's flat row.
    pub fn width(&self) -> usize {
        match self {
            Self::Discrete { .. } => 1,
            Self::Box { low, .. } => low.len(),
            Self::MultiDiscrete { counts, .. } => counts.len(),
            Self::Image { shape, .. } | Self::MultiBinary { shape } => shape.iter().product(),
            Self::Tuple(parts) => parts.iter().map(Self::width).sum(),
            Self::Dict(parts) => parts.iter().map(|(_, part)| part.width()).sum(),
        }
    }

    /// What each number in a flat row stands for.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(self.width());
        self.visit(&mut |entry| entries.push(entry));
        entries
    }

    fn visit(&self, see: &mut impl FnMut(Entry)) {
        match self {
            Self::Discrete { count, .. } => see(Entry::Choice(*count)),
            Self::Box { low, high, .. } => {
                low.iter().zip(high).for_each(|(&low, &high)| see(Entry::Real { low, high }));
            }
            Self::Image { high, .. } => {
                (0..self.width()).for_each(|_| see(Entry::Real { low: 0.0, high: (*high).into() }));
            }
            Self::MultiDiscrete { counts, .. } => {
                counts.iter().for_each(|&n| see(Entry::Choice(n)))
            }
            Self::MultiBinary { .. } => (0..self.width()).for_each(|_| see(Entry::Bit)),
            Self::Tuple(parts) => parts.iter().for_each(|part| part.visit(see)),
            Self::Dict(parts) => parts.iter().for_each(|(_, part)| part.visit(see)),
        }
    }

    /// The number of members, if it is finite and fits a `usize`.
    pub fn count(&self) -> Option<usize> {
        self.entries().into_iter().try_fold(1usize, |all, entry| all.checked_mul(entry.count()?))
    }

    /// The place of `row` among the [`count`](Self::count) members, the last entry varying fastest.
    pub fn index(&self, row: &[f32]) -> usize {
        let (mut index, mut values) = (0, row.iter());
        self.visit(&mut |entry| {
            let value = values.next().map_or(0, |&value| value as usize);
            index = index * entry.count().unwrap_or(1) + value;
        });
        index
    }

    /// Whether `mask` leaves each discrete entry a choice.
    pub fn is_open(&self, mut mask: &[bool]) -> bool {
        let mut open = true;
        self.visit(&mut |entry| {
            let group = entry.count().map(|count| mask.split_off(..count).unwrap_or_default());
            open &= group.is_none_or(|group| group.contains(&true));
        });
        open
    }

    /// The number of discrete choices over all entries, which is the length of an action mask.
    pub fn choices(&self) -> usize {
        self.entries().into_iter().filter_map(Entry::count).sum()
    }
}

impl fmt::Display for Space {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Discrete { count, start: 0 } => write!(out, "Discrete({count})"),
            Self::Discrete { count, start } => write!(out, "Discrete({count}, start={start})"),
            Self::Box { shape, .. } => write!(out, "Box({shape:?})"),
            Self::Image { shape, .. } => write!(out, "Image({shape:?})"),
            Self::MultiDiscrete { counts, .. } => write!(out, "MultiDiscrete({counts:?})"),
            Self::MultiBinary { shape } => write!(out, "MultiBinary({shape:?})"),
            Self::Tuple(parts) => {
                let parts: Vec<_> = parts.iter().map(Self::to_string).collect();
                write!(out, "Tuple({})", parts.join(", "))
            }
            Self::Dict(parts) => {
                let parts: Vec<_> =
                    parts.iter().map(|(key, part)| format!("{key}: {part}")).collect();
                write!(out, "Dict({})", parts.join(", "))
            }
        }
    }
}

/// JSON has no infinity, so bounds are stored as text.
mod bounds {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bounds: &[f32], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(bounds.iter().map(|bound| format!("{bound:?}")))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<f32>, D::Error> {
        let texts = Vec::<String>::deserialize(input)?;
        texts.iter().map(|text| text.parse().map_err(D::Error::custom)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_of_a_finite_space_are_numbered_in_order() {
        let bits = Space::MultiBinary { shape: vec![1] };
        let space = Space::Tuple(vec![Space::discrete(3), Space::Dict(vec![("ace".into(), bits)])]);
        assert_eq!((space.width(), space.count(), space.choices()), (2, Some(6), 5));
        for index in 0..6 {
            assert_eq!(space.index(&[(index / 2) as f32, (index % 2) as f32]), index);
        }
    }

    #[test]
    fn real_and_vast_spaces_have_no_count() {
        assert_eq!(Space::symmetric(&[1.0]).count(), None);
        assert_eq!(Space::MultiBinary { shape: vec![200] }.count(), None);
    }
}
