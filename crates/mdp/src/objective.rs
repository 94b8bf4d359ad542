//! What a set of options asks for, once they are checked against each other and against a model.

use crate::error::{Result, refuse};
use crate::{Criterion, Labels, Mdp, Method, Options, Reach, check_discount};

/// What is to be maximised or evaluated, with all that defines it. A temperature makes the Bellman
/// equation the soft one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Objective<'a> {
    /// The expected sum of rewards, discounted by γ < 1.
    Discounted { gamma: f64, temperature: Option<f64> },
    /// The expected sum of all rewards, perhaps among only the policies that end.
    Total { must_end: bool },
    /// The chance of ever reaching a goal.
    Reach(&'a Reach),
    /// The long-run reward per step.
    Average,
    /// The expected discounted sum of so many rewards, and of the last state's final value.
    FiniteHorizon { stages: usize, gamma: f64, temperature: Option<f64>, last: Option<&'a [f64]> },
}

impl Objective<'_> {
    /// Its kind. A chance is a total reward.
    pub fn criterion(self) -> Criterion {
        match self {
            Self::Discounted { .. } => Criterion::Discounted,
            Self::Total { .. } | Self::Reach(_) => Criterion::Total,
            Self::Average => Criterion::Average,
            Self::FiniteHorizon { .. } => Criterion::FiniteHorizon,
        }
    }

    /// The discount; 1 where there is none.
    pub fn gamma(self) -> f64 {
        match self {
            Self::Discounted { gamma, .. } | Self::FiniteHorizon { gamma, .. } => gamma,
            _ => 1.0,
        }
    }

    pub(crate) fn temperature(self) -> Option<f64> {
        match self {
            Self::Discounted { temperature, .. } | Self::FiniteHorizon { temperature, .. } => {
                temperature
            }
            _ => None,
        }
    }
}

impl Options {
    /// Checks the settings against `mdp`, and returns what they ask for.
    pub fn resolve(&self, mdp: &Mdp) -> Result<Objective<'_>> {
        let own_gamma = if self.reach.is_some() { Some(1.0) } else { mdp.gamma };
        if let (Some(_), Some(Criterion::Average)) = (mdp.horizon(), self.criterion) {
            refuse!("a model with stages has a horizon, and so no average criterion");
        }
        let objective = self.checked(self.horizon.or(mdp.horizon()), mdp.states(), own_gamma)?;
        self.check_question(mdp, objective.criterion()).map(|()| objective)
    }

    /// Whether it asks for more than the best or the worth of the model's own reward.
    pub fn transforms_model(&self) -> bool {
        let has_measures = !self.weights.is_empty() || !self.limits.is_empty();
        has_measures || self.reach.is_some() || self.temperature.is_some()
    }

    /// As [`Options::resolve`], for any model with these `states` and its own `gamma`.
    pub fn resolve_for(&self, states: &Labels, gamma: Option<f64>) -> Result<Objective<'_>> {
        if self.transforms_model() {
            refuse!("weights, limits, reach and a temperature need the model's matrix");
        }
        self.log.apply(false).and_then(|_| self.checked(self.horizon, states, gamma))
    }

    fn checked(
        &self,
        horizon: Option<usize>,
        states: &Labels,
        gamma: Option<f64>,
    ) -> Result<Objective<'_>> {
        let objective = self.objective(horizon, gamma)?;
        let criterion = objective.criterion();
        if let Some(tol) = self.tol.filter(|tol| !(tol.is_finite() && *tol > 0.0)) {
            refuse!("tol is {tol}; it must be a positive number");
        }
        let counts = [
            ("threads", self.threads),
            ("horizon", self.horizon),
            ("max_sweeps", self.max_sweeps.map(|most| most.min(1) as usize)),
        ];
        if let Some((name, _)) = counts.into_iter().find(|(_, count)| *count == Some(0)) {
            refuse!("{name} is 0; it must be at least 1");
        }
        if self.must_end && criterion != Criterion::Total {
            refuse!("must_end applies only to total reward (gamma 1, no horizon)");
        }
        if self.final_values.is_some() && criterion != Criterion::FiniteHorizon {
            refuse!("final_values apply only under a horizon");
        }
        let sums = matches!(criterion, Criterion::Discounted | Criterion::Total);
        if self.record && !((self.method.is_textbook() || self.method == Method::Auto) && sums) {
            refuse!(
                "sweeps are recorded for discounted or total reward, with the method \
                 value-iteration, in-place or policy-iteration"
            );
        }
        if self.method == Method::InPlace && criterion == Criterion::Average {
            refuse!("in-place sweeps do not converge for average reward; use value-iteration");
        }
        let (labels, states) = (states, states.len());
        for (name, values) in [("initial", &self.initial_values), ("final", &self.final_values)] {
            if let Some(values) = values.as_ref().filter(|values| values.len() != states) {
                refuse!("there are {} {name} values for {states} states", values.len());
            }
        }
        if let Some(state) = self.final_values.iter().flatten().position(|v| v.is_nan()) {
            refuse!("the final value of state '{}' is not a number", labels.get(state));
        }
        Ok(objective)
    }

    fn objective(&self, horizon: Option<usize>, own_gamma: Option<f64>) -> Result<Objective<'_>> {
        use Criterion::{Average, Discounted, FiniteHorizon, Total};
        let (gamma, temperature) = (self.gamma.or(own_gamma), self.temperature);
        let total = Objective::Total { must_end: self.must_end };
        gamma.map_or(Ok(()), check_discount)?;
        match (self.criterion, horizon, gamma) {
            (Some(Average), Some(_), _) => refuse!("the average criterion has no horizon"),
            (Some(whole @ (Total | Average)), ..) if self.gamma.is_some_and(|g| g < 1.0) => {
                refuse!("the {} criterion has no discount; leave gamma out", whole.name())
            }
            (criterion, Some(stages), _) => {
                let gamma = gamma.filter(|_| criterion != Some(Total)).unwrap_or(1.0);
                let last = self.final_values.as_deref();
                Ok(Objective::FiniteHorizon { stages, gamma, temperature, last })
            }
            (Some(FiniteHorizon), None, _) => refuse!("give the horizon: the number of decisions"),
            (Some(Average), ..) => Ok(Objective::Average),
            (Some(Discounted), _, Some(1.0)) => refuse!("the discounted criterion needs gamma < 1"),
            (Some(Total), ..) | (_, _, Some(1.0)) => {
                Ok(self.reach.as_ref().map_or(total, Objective::Reach))
            }
            (_, _, Some(gamma)) => Ok(Objective::Discounted { gamma, temperature }),
            (_, _, None) => refuse!(
                "the model has no discount, so give one, as --gamma 0.95 (1 means total reward); or give a horizon, or the average criterion"
            ),
        }
    }
}
