//! Variables, the values that they take, and the numbering of their combinations.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use valiter_mdp::{Labels, Result, did_you_mean};

use crate::Id;

/// A computed value counts as a variable's own if it misses by no more than this share of the
/// distance to the next. That forgives rounding, as in 0.1 × 30.
pub(crate) const SNAP: f64 = 1e-9;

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
            Self::Range { len, .. } => crate::run::range(&[self.number(0), self.number(len - 1)]),
            _ => crate::run::range(&Vec::from_iter((0..self.len()).map(|at| self.number(at)))),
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

/// Finds computed numbers among the values of a variable. Positions are floats, and NaN for none.
#[derive(Clone)]
pub(crate) enum Locator {
    Even {
        first: f64,
        step: f64,
        len: f64,
    },
    /// A real number stands for itself.
    Between(f64, f64),
    /// `reaches` says by how much each point may be missed.
    Sorted {
        points: Vec<f64>,
        positions: Vec<f64>,
        reaches: Vec<f64>,
    },
}

impl Locator {
    pub fn new(domain: &Domain) -> Self {
        if let Some((first, step)) = domain.spacing() {
            return Self::Even { first, step, len: domain.len() as f64 };
        }
        if let Domain::Real { low, high } = *domain {
            return Self::Between(low, high);
        }
        let mut order: Vec<usize> = (0..domain.len()).collect();
        order.sort_by(|&a, &b| domain.number(a).total_cmp(&domain.number(b)));
        let (points, positions): (Vec<f64>, _) =
            order.iter().map(|&at| (domain.number(at), at as f64)).unzip();
        let reaches = (0..points.len()).map(|at| SNAP * gap(&points, at)).collect();
        Self::Sorted { points, positions, reaches }
    }

    #[inline(always)]
    pub fn position(&self, number: f64) -> f64 {
        match *self {
            Self::Even { first, step, len } => even_position(number, first, step, len),
            Self::Between(low, high) if (low..=high).contains(&number) => number,
            Self::Between(..) => f64::NAN,
            Self::Sorted { ref positions, .. } => match self.cell(number) {
                cell if self.share(number, cell) == 0.0 => positions[cell as usize],
                _ => f64::NAN,
            },
        }
    }

    /// The last of the sorted points that `number` reaches.
    pub fn cell(&self, number: f64) -> f64 {
        let Self::Sorted { points, reaches, .. } = self else { return f64::NAN };
        let above = points.partition_point(|&point| point <= number);
        let is_near = |at: usize| (number - points[at]).abs() <= reaches[at];
        match above {
            _ if above < points.len() && is_near(above) => above as f64,
            0 => f64::NAN,
            _ if above < points.len() || is_near(above - 1) => (above - 1) as f64,
            _ => f64::NAN,
        }
    }

    /// The share of `number` that goes to the point above its `cell`.
    pub fn share(&self, number: f64, cell: f64) -> f64 {
        let (Self::Sorted { points, reaches, .. }, false) = (self, cell.is_nan()) else {
            return f64::NAN;
        };
        let at = cell as usize;
        // A share that is only rounding must not open a way to a state that is worth −∞.
        match number - points[at] {
            beyond if beyond <= reaches[at] => 0.0,
            beyond => beyond / (points[at + 1] - points[at]),
        }
    }
}

/// The position of `number` among `len` evenly spaced ones, or NaN.
#[inline(always)]
pub(crate) fn even_position(number: f64, first: f64, step: f64, len: f64) -> f64 {
    let steps = (number - first) / step;
    let whole = steps.round_ties_even();
    let fits = ((steps - whole).abs() <= SNAP) & (whole >= 0.0) & (whole < len);
    if fits { whole + 0.0 } else { f64::NAN }
}

/// The distance from the point `at` to its nearest neighbour.
fn gap(points: &[f64], at: usize) -> f64 {
    let neighbours = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| points.get(at));
    neighbours.map(|point| (point - points[at]).abs()).reduce(f64::min).unwrap_or(points[at].abs())
}

/// All combinations of some variables, numbered with the last one changing fastest.
#[derive(Clone, Copy)]
pub struct Space<'a>(pub &'a [Variable]);

impl<'a> Space<'a> {
    /// How many there are. It is a float, as a model may have more states than can be numbered.
    pub fn count(self) -> f64 {
        let count =
            |domain: &Domain| if domain.is_real() { f64::INFINITY } else { domain.len() as f64 };
        self.0.iter().map(|variable| count(&variable.domain)).product()
    }

    /// Whether `other` has the same variables, in the same order.
    pub fn is_like(self, other: Space) -> bool {
        let (ours, theirs) = (self.0.iter(), other.0.iter());
        ours.map(|it| (&it.name, &it.domain)).eq(theirs.map(|it| (&it.name, &it.domain)))
    }

    /// How many there are, where [`Space::count`] is known to be small enough.
    pub(crate) fn len(self) -> usize {
        self.count() as usize
    }

    /// What one step of each variable adds to the number.
    pub(crate) fn strides(self) -> Vec<usize> {
        (0..self.0.len()).map(|at| Space(&self.0[at + 1..]).len()).collect()
    }

    /// The number of the combination with these `positions`.
    pub fn index(self, positions: &[usize]) -> usize {
        let digits = self.0.iter().zip(positions);
        digits.fold(0, |index, (variable, position)| index * variable.domain.len() + position)
    }

    /// The position of each variable in the combination `index`.
    pub fn positions(self, mut index: usize) -> Vec<usize> {
        let mut positions = vec![0; self.0.len()];
        for (position, variable) in positions.iter_mut().zip(self.0).rev() {
            (index, *position) = (index / variable.domain.len(), index % variable.domain.len());
        }
        positions
    }

    /// The value of each variable in the combination `index`.
    pub fn values(self, index: usize) -> impl Iterator<Item = Value<'a>> {
        self.0.iter().zip(self.positions(index)).map(|(variable, at)| variable.domain.value(at))
    }

    /// The combination `index` in words, such as `stock=3 weather=dry`.
    pub fn describe(self, index: usize) -> String {
        let named = self.0.iter().zip(self.values(index));
        named
            .map(|(variable, value)| format!("{}={value}", variable.name))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The positions of the values that are `given` as text, by the names of all the variables.
    pub fn find(self, given: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Vec<usize>> {
        self.each(given, Variable::find)
    }

    /// The same as places: a real variable's is its value, and any other's its position.
    pub fn places(self, given: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Vec<f64>> {
        self.each(given, Variable::place)
    }

    fn each<T: Copy>(
        self,
        given: &[(impl AsRef<str>, impl AsRef<str>)],
        find: impl Fn(&Variable, &str) -> Result<T>,
    ) -> Result<Vec<T>> {
        let names = || self.0.iter().map(|variable| variable.name.as_str());
        let mut positions = vec![None; self.0.len()];
        for (name, text) in given.iter().map(|(name, text)| (name.as_ref(), text.as_ref())) {
            let Some(at) = names().position(|known| known == name) else {
                refuse!("there is no variable '{name}'{}", did_you_mean(name, names()));
            };
            if positions[at].replace(find(&self.0[at], text)?).is_some() {
                refuse!("'{name}' is given twice");
            }
        }
        match names().zip(&positions).find(|(_, position)| position.is_none()) {
            Some((name, _)) => refuse!("give a value for '{name}' too"),
            None => Ok(positions.into_iter().flatten().collect()),
        }
    }

    /// The positions of the values in `text`, such as `stock=3 coming[0]=0 coming[1]=5` or
    /// `stock=3,coming=0,5`. One variable needs no name.
    pub fn parse(self, text: &str) -> Result<Vec<usize>> {
        let is_known = |name: &str| self.0.iter().any(|variable| variable.name == name);
        if let [only] = self.0
            && let found @ Ok(_) =
                only.find(text.strip_prefix(&format!("{}=", only.name)).unwrap_or(text))
        {
            return found.map(|position| vec![position]);
        }
        let mut items: Vec<(&str, String)> = Vec::new();
        for word in text.split_inclusive([' ', ',']) {
            match (word.split_once('='), items.last_mut(), self.0) {
                (Some((name, value)), ..) => items.push((name, value.into())),
                (None, Some((_, value)), _) => *value += word,
                (None, None, [only]) => items.push((&only.name, word.into())),
                (None, None, _) => {
                    refuse!("'{text}' must name the variables, as in '{}'", self.describe(0))
                }
            }
        }
        let mut given = Vec::new();
        for (name, value) in
            items.iter().map(|(name, value)| (*name, value.trim_end_matches([' ', ','])))
        {
            if is_known(name) || !is_known(&format!("{name}[0]")) {
                given.push((name.to_owned(), value));
            } else {
                let parts = value.trim_matches(['[', ']', '(', ')']).split(',').map(str::trim);
                given.extend(parts.enumerate().map(|(at, part)| (format!("{name}[{at}]"), part)));
            }
        }
        self.find(&given)
    }

    /// A name for each combination: its description or, for one variable, just its value.
    pub(crate) fn labels(self) -> Labels {
        let label = |index| match self.0 {
            [] => Cow::from(""),
            [only] => only.domain.value(index).to_string().into(),
            _ => self.describe(index).into(),
        };
        (0..self.len()).map(label).collect()
    }
}
