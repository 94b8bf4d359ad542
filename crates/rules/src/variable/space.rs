//! The numbering of the combinations of some variables, and their names.

use std::borrow::Cow;

use valiter_mdp::{Labels, Result, did_you_mean};

use super::{Domain, Value, Variable};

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
