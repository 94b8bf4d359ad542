//! What settings may hold.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::Value;

/// How a number changes over a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// It stays.
    #[default]
    Constant,
    /// It falls to 0 along a line.
    Linear,
    /// It falls to 0 along half a cosine wave.
    Cosine,
}

impl Schedule {
    /// What is left of the number at `progress`, from 0 to 1.
    #[inline]
    pub fn factor(self, progress: f64) -> f64 {
        match self {
            Self::Constant => 1.0,
            Self::Linear => 1.0 - progress,
            Self::Cosine => 0.5 + 0.5 * (std::f64::consts::PI * progress).cos(),
        }
    }
}

/// REINFORCE's weight on ∇log π.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Estimator {
    /// The return of the whole episode.
    Trajectory,
    /// The return from this step on.
    ReturnToGo,
    /// The same less a learned value.
    #[default]
    Baseline,
}

/// What a critic learns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Critic {
    /// The values of states, by TD.
    #[default]
    V,
    /// The values of actions, by SARSA.
    Q,
}

/// What a policy maximises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Criterion {
    /// The discounted return.
    #[default]
    Discounted,
    /// The reward per step in the long run.
    Average,
}

/// Whose defaults fill in the settings that are not given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// Our own.
    #[default]
    Valiter,
    /// Those of Stable-Baselines3.
    Sb3,
}

/// What an image is divided by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ImageScale {
    /// Its space's bound.
    #[default]
    Bound,
    /// The largest value seen in each channel, where that is far below the bound.
    Seen,
}

/// What normalised rewards are divided by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RewardUnit {
    /// The root mean square of the discounted return.
    #[default]
    Rms,
    /// Its standard deviation, as in Stable-Baselines3's `VecNormalize`.
    Std,
}

/// What an error in an action's value costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// Half its square within ±1, and linearly more beyond.
    #[default]
    Huber,
    /// Half its square.
    Squared,
}

impl Loss {
    /// The error beyond which it grows linearly.
    #[inline]
    pub fn huber_delta(self) -> f32 {
        match self {
            Self::Huber => 1.0,
            Self::Squared => f32::INFINITY,
        }
    }
}

/// One number for all entries of an action, or one for each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "invalid value, expected a number or a list of numbers")]
#[allow(missing_docs)]
pub enum PerEntry {
    All(f64),
    Each(Vec<f64>),
    /// One for all, in half-widths of each entry's bounds.
    Relative {
        half_widths: f64,
    },
}

impl Default for PerEntry {
    fn default() -> Self {
        Self::Each(Vec::new())
    }
}

impl PerEntry {
    /// The numbers as they were given.
    pub fn numbers(&self) -> &[f64] {
        match self {
            Self::All(number) | Self::Relative { half_widths: number } => {
                std::slice::from_ref(number)
            }
            Self::Each(numbers) => numbers,
        }
    }
}

/// How the noise that explores is correlated in time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoiseColor {
    /// Not at all.
    #[default]
    White,
    /// Over a few steps and over hundreds alike.
    Pink,
}

/// A number, or the word auto. With auto_0.1 a number is learned, and begins at 0.1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "invalid value, expected a number or the word auto")]
#[allow(missing_docs)]
pub enum Auto {
    Number(f64),
    Word(String),
}

impl Default for Auto {
    fn default() -> Self {
        Self::Number(0.0)
    }
}

impl Auto {
    /// Whether it is left to the learner.
    pub fn is_auto(&self) -> bool {
        matches!(self, Self::Word(_))
    }

    /// The number, or the one to begin at.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Word(word) => word.strip_prefix("auto_")?.parse().ok(),
        }
    }
}

/// The widths of a critic's hidden layers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "invalid value, expected a list of widths or the word same")]
pub enum CriticWidths {
    /// Its own.
    Own(Vec<usize>),
    /// The actor's.
    Same(Same),
}

/// The word "same".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Same {
    Same,
}

impl Default for CriticWidths {
    fn default() -> Self {
        Self::Same(Same::Same)
    }
}

/// How many worker processes step the copies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "invalid value, expected true, false or a number of processes")]
pub enum Processes {
    /// One for each core, or none.
    PerCore(bool),
    /// So many.
    Count(usize),
}

impl Default for Processes {
    fn default() -> Self {
        Self::PerCore(false)
    }
}

impl Processes {
    /// How many of them so many `copies` get.
    pub fn count(self, copies: usize) -> usize {
        copies.min(match self {
            Self::PerCore(false) => 0,
            Self::PerCore(true) => std::thread::available_parallelism().map_or(1, usize::from),
            Self::Count(count) => count,
        })
    }
}

/// Says what a value must be, if it is not.
pub(super) type Rule<'a, T> = &'a dyn Fn(&T) -> Option<String>;

pub(super) fn any<T>(_: &T) -> Option<String> {
    None
}

pub(super) fn at_least_one(count: &u64) -> Option<String> {
    (*count == 0).then(|| "at least 1".into())
}

pub(super) fn up_to(most: u64) -> impl Fn(&usize) -> Option<String> {
    move |&count| (!(1..=most).contains(&(count as u64))).then(|| format!("from 1 to {most}"))
}

pub(super) fn fraction(number: &f64) -> Option<String> {
    (!(0.0..=1.0).contains(number)).then(|| "from 0 to 1".into())
}

pub(super) fn not_negative(number: &f64) -> Option<String> {
    (!(0.0..f64::INFINITY).contains(number)).then(|| "finite and not negative".into())
}

pub(super) fn positive(number: &f64) -> Option<String> {
    (number.is_nan() || *number <= 0.0).then(|| "above 0".into())
}

pub(super) fn weight_or_auto(weight: &Auto) -> Option<String> {
    match weight {
        Auto::Number(number) => not_negative(number),
        Auto::Word(word) if word == "auto" => None,
        Auto::Word(_) if weight.number().is_some_and(|first| first.is_normal() && first > 0.0) => {
            None
        }
        Auto::Word(_) => Some("a number, auto, or auto_ and a number above 0".into()),
    }
}

pub(super) fn number_or_auto(value: &Auto) -> Option<String> {
    let fits = match value {
        Auto::Number(number) => number.is_finite(),
        Auto::Word(word) => word == "auto",
    };
    (!fits).then(|| "a finite number or auto".into())
}

/// They become the names of columns in a CSV file.
#[allow(clippy::ptr_arg)]
pub(super) fn info_names(names: &Vec<String>) -> Option<String> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let is_plain = |(at, name): (usize, &String)| {
        name.starts_with(is_word)
            && name.chars().all(|letter| is_word(letter) || " -./:".contains(letter))
            && !names[..at].contains(name)
    };
    (names.len() > 256 || !names.iter().enumerate().all(is_plain))
        .then(|| "at most 256 distinct names of letters, digits and _-./:".into())
}

#[allow(clippy::ptr_arg)]
pub(super) fn layers(widths: &Vec<usize>) -> Option<String> {
    let fit = widths.len() <= 64 && widths.iter().all(|width| (1..=1 << 16).contains(width));
    (!fit).then(|| "at most 64 widths, each from 1 to 65536".into())
}

#[allow(clippy::ptr_arg)]
pub(super) fn filters(layers: &Vec<Vec<usize>>) -> Option<String> {
    let fits =
        |sizes: &Vec<usize>| sizes.len() == 3 && sizes.iter().all(|size| (1..=4096).contains(size));
    (layers.len() > 64 || !layers.iter().all(fits))
        .then(|| "a list of at most 64 [filters, kernel, stride], each from 1 to 4096".into())
}

/// Sets `field`, taking 1e6 for a whole number, 64 for [64], and a word in any letter case.
pub(super) fn read<T: Serialize + DeserializeOwned>(
    field: &mut T,
    value: &Value,
    rule: Rule<'_, T>,
) -> Result<Value, String> {
    let plain = match value {
        &Value::Float(number) if number as i64 as f64 == number => Value::Integer(number as i64),
        Value::String(word) => Value::String(word.to_lowercase().replace('_', "-")),
        other => other.clone(),
    };
    let forms = [plain.clone(), Value::Array(vec![value.clone()]), Value::Array(vec![plain])];
    let parsed = value.clone().try_into().or_else(|error: toml::de::Error| {
        forms.into_iter().find_map(|form| form.try_into().ok()).ok_or_else(|| {
            let cause = error.message().rsplit_once(", expected ").map_or("", |(_, cause)| cause);
            let expected = match cause {
                "u64" | "usize" => "a whole number that is not negative",
                "i64" => "a whole number",
                "f64" => "a number",
                "a boolean" => "true or false",
                "a map" => "a table of names and values",
                "a string" => "a name",
                "a sequence" => "a list",
                "" | "string only" | "string or table" => "a word",
                other => other,
            };
            format!("must be {expected}, not {value}")
        })
    })?;
    if let Some(expected) = rule(&parsed) {
        return Err(format!("must be {expected}, not {value}"));
    }
    *field = parsed;
    Value::try_from(&*field).map_err(|error| error.to_string())
}
