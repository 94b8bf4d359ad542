//! An exact answer as text, for the terminal, the page and a notebook alike.

use std::borrow::Cow;

use valiter_mdp::{Choice, Clock, Criterion, Mdp, Solution};
use valiter_problems::models::Grid;

use super::digits::{self, Column};
use super::uncertainty;

/// A solution or an evaluation, with the digits that each of its figures can have.
pub struct Digits<'a> {
    solution: &'a Solution,
    stages: usize,
    /// What the discount and the gain are for.
    unit: &'static str,
    /// Whether the model was counted from data, and so is not the truth.
    is_counted: bool,
    values: Column,
    gains: Column,
}

impl<'a> Digits<'a> {
    /// Takes a pass over the values.
    pub fn new(solution: &'a Solution) -> Self {
        let (values, gains) = (solution.values.iter(), solution.gain.iter().flatten());
        let values =
            Column::of(values.enumerate().map(|(row, &it)| (it, solution.value_bound(row))));
        let gains = Column::of(gains.enumerate().map(|(at, &it)| (it, solution.gain_bound(at))));
        Self { solution, stages: solution.stages(), unit: "step", is_counted: false, values, gains }
    }

    /// What its values are called.
    pub fn worth(&self) -> &'static str {
        match (&self.solution.gain, self.solution.minimize) {
            _ if self.solution.reach.is_some() => "chance",
            (Some(_), _) => "bias",
            (None, true) => "cost",
            (None, false) => "value",
        }
    }

    /// The value in a `row`, which counts on through the stages.
    pub fn value(&self, row: usize) -> String {
        self.values.show(self.solution.values[row], self.solution.value_bound(row))
    }

    /// A state's gain, under the average criterion.
    pub fn gain(&self, state: usize) -> Option<String> {
        let gain = self.solution.gain.as_ref()?[state];
        Some(self.gains.show(gain, self.solution.gain_bound(state)))
    }

    /// The same for the first stage of a longer `horizon`.
    pub fn over(self, horizon: Option<usize>) -> Self {
        Self { stages: horizon.unwrap_or(1), ..self }
    }

    /// What was asked.
    pub fn criterion(&self) -> String {
        let (Solution { gamma, minimize, weights, reach, temperature, .. }, unit) =
            (self.solution, self.unit);
        let mut kind = if *minimize { "cost" } else { "reward" }.to_owned();
        kind.extend(weights.iter().map(|(name, weight)| format!(" + {weight} × {name}")));
        let asked = match self.solution.criterion {
            Criterion::FiniteHorizon if reach.is_some() => {
                format!("chance of reaching the goal within {} steps", self.stages)
            }
            _ if reach.is_some() => "chance of reaching the goal".into(),
            Criterion::Discounted if unit != "step" => {
                format!("{kind} discounted by {gamma} per {unit}")
            }
            Criterion::Discounted => format!("{kind} discounted by {gamma}"),
            Criterion::Total => format!("total {kind}"),
            Criterion::Average => format!("average {kind} per {unit}"),
            Criterion::FiniteHorizon => {
                format!("{kind} over {} steps, discounted by {gamma}", self.stages)
            }
        };
        match temperature {
            Some(temperature) => format!("{asked}, at a temperature of {temperature}"),
            None if self.solution.limits.is_some() => {
                format!("{asked}, within limits from the start")
            }
            None if reach.is_some() && !self.solution.policy.is_empty() => {
                format!("{} {asked}", if *minimize { "least" } else { "greatest" })
            }
            None => asked,
        }
    }

    /// What data leave open, if the model was counted from them.
    pub fn uncertainty(&self) -> Vec<String> {
        uncertainty::lines(self.solution)
    }

    /// What is proved, unless nothing is finite.
    pub fn accuracy(&self) -> Option<String> {
        let &Solution { bound, method, ref gain, ref values, .. } = self.solution;
        let (name, figures, column) = match gain {
            Some(gain) => ("gain", gain, self.gains),
            None => ("value", values, self.values),
        };
        let finite = if figures.iter().all(|it| it.is_finite()) { "" } else { "finite " };
        let truth = if self.is_counted { "the counted model's" } else { "the truth" };
        let claim = match digits::rounded_up(bound) {
            _ if figures.iter().all(|it| it.is_infinite()) => return None,
            // One bound says little about states that differ by orders of magnitude.
            text if !column.is_proved_by(bound) => {
                format!("within {text} of {truth}, and within a unit of its last digit")
            }
            _ if bound < f64::EPSILON.powi(2) && column.is_plain() && !self.is_counted => {
                "exact to 30 places".into()
            }
            text => format!("within {text} of {truth}"),
        };
        Some(format!("every {finite}{name} is {claim} ({method})"))
    }
}

/// The same with its stored model, which gives the labels and compares the actions.
pub struct Shown<'a> {
    mdp: &'a Mdp,
    digits: Digits<'a>,
}

impl<'a> std::ops::Deref for Shown<'a> {
    type Target = Digits<'a>;

    fn deref(&self) -> &Digits<'a> {
        &self.digits
    }
}

impl<'a> Shown<'a> {
    /// Takes a pass over the values.
    pub fn new(mdp: &'a Mdp, solution: &'a Solution) -> Self {
        let unit = if mdp.clock() == Clock::Steps { "step" } else { "unit of time" };
        Self {
            mdp,
            digits: Digits { unit, is_counted: mdp.is_observed(), ..Digits::new(solution) },
        }
    }

    /// For each state at `stage`: the likeliest actions with their probabilities, if it draws among
    /// several. Empty unless the policy may.
    pub fn draws(&self, stage: usize) -> Vec<Option<String>> {
        const MOST_SHOWN: usize = 4;
        let (mdp, solution) = (self.mdp, self.solution);
        if !solution.randomises() {
            return Vec::new();
        }
        let (shares, bounds) = (
            solution.probabilities(mdp, stage).expect(super::FITS),
            solution.q_bounds(mdp, stage).expect(super::FITS),
        );
        let text = |state: usize| {
            let mut drawn = Vec::from_iter(mdp.pairs(state).filter(|&pair| shares[pair] > 0.0));
            drawn.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
            let named = drawn.iter().take(MOST_SHOWN).map(|&pair| {
                let blur =
                    solution.temperature.map_or(0.0, |it| (2.0 * bounds[pair] / it).exp_m1());
                let percent =
                    digits::significant(100.0 * shares[pair], 100.0 * shares[pair] * blur, 4);
                format!("{} {percent}%", mdp.actions().get(mdp.action(pair)))
            });
            let rest = (drawn.len() > MOST_SHOWN).then(|| "…".into());
            (drawn.len() > 1).then(|| Vec::from_iter(named.chain(rest)).join(", "))
        };
        (0..mdp.states().len()).map(text).collect()
    }

    /// What the next best action would lose.
    pub fn margin(&self, choice: &Choice) -> Option<String> {
        choice.next_best.map(|(_, cost)| self.values.show(cost, choice.next_best_bound))
    }

    /// The decision table's columns. Those that do not apply stay empty.
    pub fn header(&self) -> [&'static str; 10] {
        let worth = self.worth();
        [
            "stage",
            "state",
            "action",
            "observations",
            "chance best",
            "gain",
            worth,
            "tied actions",
            "next best",
            "would lose",
        ]
    }

    /// The decision table, stage after stage.
    pub fn rows(&self) -> impl Iterator<Item = [Cow<'a, str>; 10]> {
        let (mdp, solution) = (self.mdp, self.solution);
        let mut draws = (0..solution.stages()).flat_map(|stage| self.draws(stage));
        let (states, mut choices) = (mdp.states().len(), super::choices(mdp, solution));
        (0..solution.values.len()).map(move |row| {
            let (state, choice) = (row % states, choices.next().unwrap_or_default());
            let action = |action: usize| mdp.actions().get(action);
            let chosen = |&index: &i64| index.try_into().map_or("(terminal)".into(), action);
            let drawn = draws.next().flatten().map(Cow::from);
            let [seen, chance] = uncertainty::cells(mdp, solution, row).map(|it| it.map(Cow::from));
            let cells = [
                solution.horizon.map(|_| (row / states).to_string().into()),
                Some(mdp.states().get(state)),
                drawn.clone().or(solution.policy.get(row).map(chosen)),
                seen,
                chance,
                self.gain(state).map(Cow::from),
                Some(self.value(row).into()),
                drawn.is_none().then(|| super::tied_actions(mdp.actions(), &choice).into()),
                choice.next_best.map(|(next, _)| action(next)),
                self.margin(&choice).map(Cow::from),
            ];
            cells.map(Option::unwrap_or_default)
        })
    }

    /// The values at `stage` for a map, to at most so many `places`.
    pub fn cells(&self, stage: usize, places: u8) -> Vec<String> {
        let (column, states) = (self.values.cut_to(places), self.mdp.states().len());
        let cell = |row| column.show(self.solution.values[row], self.solution.value_bound(row));
        (stage * states..(stage + 1) * states).map(cell).collect()
    }

    /// Those on `grid`, and under them the best actions.
    pub fn draw(&self, grid: &Grid, stage: usize, places: u8) -> String {
        let values = grid.draw_values(&self.cells(stage, places));
        if self.solution.policy.is_empty() {
            return values;
        }
        let choices: Vec<_> = self.solution.choices(self.mdp, stage).expect(super::FITS).collect();
        values + "\n" + &grid.draw_arrows(|state| choices[state].tied.iter().copied())
    }

    /// What the start is worth; under the average criterion, its gain.
    pub fn start(&self) -> String {
        let start = self.mdp.start();
        digits::figure(self.solution.start_value(&start), self.solution.start_bound(&start))
    }
}
