//! What an outcome may carry beside its reward: further measures, and the time that it takes.

use super::Mdp;
use super::draft::Draft;
use super::terminal::forbidding;
use crate::error::{Result, did_you_mean, refuse};

/// A further number that each outcome of a model has.
#[derive(Clone, Debug, PartialEq)]
pub enum Extra {
    /// Paid as the reward is, but counted apart. Where time passes unevenly, one whose name ends in
    /// `rate` is paid per unit of time.
    Measure(String),
    /// The part of the reward that is paid per unit of time.
    RewardRate,
    /// The time that the outcome takes. Its reward is paid at the start.
    Duration,
    /// The mean of an exponential time in the state, after which the reward is paid.
    MeanSojourn,
    /// The one stage at which the outcome holds, or NaN for every other.
    Stage,
}

impl Extra {
    /// What it is called.
    pub fn name(&self) -> &str {
        match self {
            Self::Measure(name) => name,
            Self::RewardRate => "reward_rate",
            Self::Duration => "duration",
            Self::MeanSojourn => "mean_sojourn",
            Self::Stage => "stage",
        }
    }
}

/// How time passes in a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock<'a> {
    /// Each step takes one unit.
    Steps,
    /// Each outcome takes its own time: a semi-Markov process.
    Durations(&'a [f64]),
    /// Continuous time, with the mean sojourn before each outcome.
    Rates(&'a [f64]),
}

impl<'a> Clock<'a> {
    /// The expected time of each outcome, unless the model goes by steps.
    pub fn times(self) -> Option<&'a [f64]> {
        match self {
            Self::Steps => None,
            Self::Durations(times) | Self::Rates(times) => Some(times),
        }
    }
}

impl Mdp {
    /// The further columns, each with a number for every outcome.
    pub fn extras(&self) -> &[(Extra, Vec<f64>)] {
        &self.extras
    }

    pub(crate) fn extra(&self, wanted: &Extra) -> Option<&[f64]> {
        self.extras.iter().find(|(extra, _)| extra == wanted).map(|(_, column)| &column[..])
    }

    /// How time passes.
    pub fn clock(&self) -> Clock<'_> {
        let rates = self.extra(&Extra::MeanSojourn).map(Clock::Rates);
        rates.or(self.extra(&Extra::Duration).map(Clock::Durations)).unwrap_or(Clock::Steps)
    }

    /// The name of the measure that is optimised, and then those of the others.
    pub fn measures(&self) -> Vec<&str> {
        let others = self.extras.iter().filter(|it| matches!(it.0, Extra::Measure(_)));
        let own = (!self.lacks_reward).then(|| self.reward_name());
        own.into_iter().chain(others.map(|it| it.0.name())).collect()
    }

    pub(crate) fn reward_name(&self) -> &str {
        let (usual, other) = if self.minimize { ("cost", "reward") } else { ("reward", "cost") };
        let is_taken = || self.extra(&Extra::Measure(usual.into())).is_some();
        self.reward_name.as_deref().unwrap_or_else(|| if is_taken() { other } else { usual })
    }

    /// The measure that the user calls `name`, in any letter case and with or without its unit.
    pub fn measure(&self, name: &str) -> Result<&str> {
        let plain =
            |name: &str| name.split(['(', '[']).next().unwrap_or(name).trim().to_lowercase();
        let all = self.measures();
        let alike: Vec<&str> = all.iter().copied().filter(|it| plain(it) == plain(name)).collect();
        match (all.iter().find(|&&own| own == name), &alike[..]) {
            (Some(&found), _) | (None, &[found]) => Ok(found),
            _ => {
                let about = |note: &&String| note.contains(&format!("'{name}' is no measure"));
                let cause = self.notes.iter().find(about).map(|note| format!("; {note}"));
                let advice = cause.unwrap_or_else(|| did_you_mean(name, &all));
                refuse!("there is no measure '{name}' among {}{advice}", all.join(", "))
            }
        }
    }

    /// Adds a measure that has one number for each pair.
    pub fn add_measure(&mut self, name: &str, by_pair: &[f64]) -> Result<()> {
        let pairs = self.pair_count();
        if self.measures().contains(&name) {
            refuse!("there is a measure '{name}' already");
        } else if self.horizon().is_some() {
            refuse!("a model with stages takes its measures from its table");
        } else if self.is_observed() {
            refuse!("a model from a log has no further measures");
        } else if by_pair.len() != pairs {
            refuse!("the measure '{name}' has {} numbers for {pairs} pairs", by_pair.len());
        } else if let Some(pair) = by_pair.iter().position(|number| !number.is_finite()) {
            refuse!("the measure '{name}' is {} in {}", by_pair[pair], self.pair_name(pair));
        }
        let each = |pair| std::iter::repeat_n(by_pair[pair], self.rows.outcomes(pair).len());
        self.extras.push((Extra::Measure(name.into()), (0..pairs).flat_map(each).collect()));
        Ok(())
    }

    /// Refuses a model of which no measure was picked to be its reward.
    pub(crate) fn check_has_reward(&self) -> Result<()> {
        if self.lacks_reward {
            let names = self.measures().iter().map(|it| format!("'{it}'")).collect::<Vec<_>>();
            if names.is_empty() {
                refuse!("the model was read without a reward, so it can answer only --reach STATE");
            }
            refuse!(
                "there are the reward models {}; pick one with --reward NAME",
                names.join(", ")
            );
        }
        Ok(())
    }

    /// Refuses to do `work` that takes the model to be the same at every step.
    pub(crate) fn check_is_homogeneous(&self, work: &str) -> Result<()> {
        if self.horizon().is_some() {
            refuse!("{work} is not available for a model with stages");
        } else if self.clock() != Clock::Steps {
            refuse!("{work} is not available for a model with durations or rates");
        }
        Ok(())
    }

    /// What gives the expected time of each pair.
    pub(crate) fn mean_times(&self) -> impl Fn(usize) -> f64 {
        let times = self.clock().times();
        move |pair| times.map_or(1.0, |times| self.mean(pair, |outcome| times[outcome]))
    }

    /// The mean of what `each` outcome of `pair` gives.
    pub(crate) fn mean(&self, pair: usize, each: impl Fn(usize) -> f64) -> f64 {
        let outcomes = self.rows.outcomes(pair);
        mean(&self.rows.probabilities[outcomes.clone()], outcomes.map(each))
    }
}

/// A number that is certain stays as it is, and a fair bet comes to exactly 0, or an endless run of
/// them would be infinite.
#[inline]
pub fn mean(chances: &[f64], numbers: impl Iterator<Item = f64>) -> f64 {
    let (mut first, mut varies, mut sum, mut size) = (None, false, 0.0, 0.0);
    for (chance, number) in chances.iter().zip(numbers) {
        varies |= *first.get_or_insert(number) != number;
        (sum, size) = (sum + chance * number, size + (chance * number).abs());
    }
    match first {
        Some(certain) if !varies => certain,
        _ if f64::abs(sum) <= 2.0 * f64::EPSILON * size => 0.0,
        _ => sum,
    }
}

impl Draft {
    /// Turns rates into the chances of the next jump, and keeps the mean sojourn before it.
    pub fn embed_rates(&mut self, place: impl Fn(usize) -> String) -> Result<()> {
        let mut sojourns = vec![1.0; self.probabilities.len()];
        for state in 0..self.states.len() {
            for pair in self.first_pair[state] as usize..self.first_pair[state + 1] as usize {
                let outcomes = self.outcomes(pair);
                let total: f64 =
                    self.probabilities[outcomes.clone()].iter().map(|r| r.max(0.0)).sum();
                for outcome in outcomes.clone() {
                    let rate = self.probabilities[outcome];
                    // A generator's diagonal only repeats the other rates, up to their rounding.
                    let is_diagonal = self.successors[outcome] as usize == state
                        && (rate + total).abs() <= 0.01 * total;
                    if !(rate.is_finite() && (rate >= 0.0 || is_diagonal)) {
                        refuse!(
                            "{}{}: the rate is {rate}; it must be 0 or more or, back to the same \
                             state, minus the sum of the others",
                            place(outcome),
                            self.name(pair)
                        );
                    }
                    self.probabilities[outcome] = if rate > 0.0 { rate / total } else { 0.0 };
                    sojourns[outcome] = if total > 0.0 { 1.0 / total } else { 1.0 };
                }
                // Never jumping is the same as jumping to the same state for nothing.
                if total == 0.0 && self.outcome_rewards[outcomes.start].is_finite() {
                    let first = outcomes.start;
                    (self.successors[first], self.probabilities[first]) = (state as u32, 1.0);
                    self.outcome_rewards[first] = 0.0;
                    self.terminated.get_mut(first).into_iter().for_each(|ends| *ends = false);
                    let per_jump = self.extras.iter_mut().filter(|it| !is_rate(&it.0));
                    per_jump.for_each(|(_, column)| column[first] = 0.0);
                }
            }
        }
        self.extras.push((Extra::MeanSojourn, sojourns));
        Ok(())
    }

    /// Checks the extras of the outcomes that can happen. A measure with a gap is left out, and the
    /// notes that are returned say so.
    pub fn check_extras(&mut self, place: impl Fn(usize) -> String) -> Result<Vec<String>> {
        let has = |wanted| self.extras.iter().any(|it| it.0 == wanted);
        let is_continuous = has(Extra::MeanSojourn);
        if has(Extra::RewardRate) && !is_continuous && !has(Extra::Duration) {
            self.extras.push((Extra::Duration, vec![1.0; self.probabilities.len()]));
        }
        let (mut notes, forbidding) = (Vec::new(), forbidding(self.minimize));
        for (extra, column) in std::mem::take(&mut self.extras) {
            let is_time = matches!(extra, Extra::Duration | Extra::MeanSojourn);
            let fault = |pair: usize| {
                let possible = self.outcomes(pair).filter(|&at| self.probabilities[at] > 0.0);
                let first = column[possible.clone().next()?];
                let cause = |at: usize| match column[at] {
                    number if number.is_nan() => Some((at, "is no number")),
                    number if number.is_infinite() => Some((at, "is not finite")),
                    number if is_time && number < 0.0 => Some((at, "is below 0")),
                    number if is_continuous && is_rate(&extra) && number != first => {
                        Some((at, "differs between its rows, though it is paid before the jump"))
                    }
                    _ => None,
                };
                let (at, cause) = possible.clone().find_map(cause)?;
                let is_forbidden = { possible }.any(|at| self.outcome_rewards[at] == forbidding);
                (!is_forbidden).then(|| (format!("{}{}", place(at), self.name(pair)), cause))
            };
            match ((0..self.pair_actions.len()).find_map(fault), &extra) {
                (None, _) => self.extras.push((extra, column)),
                (Some((place, cause)), Extra::Measure(name)) => {
                    notes.push(format!("'{name}' is no measure, as it {cause} at {place}"))
                }
                (Some((place, cause)), Extra::RewardRate) => {
                    refuse!("{place}: what is paid per unit of time {cause}")
                }
                (Some((place, cause)), _) => refuse!("{place}: the {} {cause}", extra.name()),
            }
        }
        Ok(notes)
    }
}

/// Whether `extra` is paid per unit of time, where that passes unevenly.
pub fn is_rate(extra: &Extra) -> bool {
    let name = extra.name().split(['(', '[']).next().unwrap_or_default().trim().to_lowercase();
    name.strip_suffix("rate").is_some_and(|rest| rest.ends_with(['_', ' ', '-']))
}
