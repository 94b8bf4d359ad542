//! `solve` and `evaluate` for a model given as rules, without its matrix.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;
use valiter_mdp::{Options, Solution};

use super::{Request, show};
use crate::output::{self, Table};
use crate::results::{Digits, digits, variables};
use crate::rules::{self, Rules};
use crate::train::Agent;
use crate::{Result, report};

/// With more stages × states than this, a horizon's stages are not all held in memory.
const MOST_HELD: f64 = 1e8;

impl Request {
    /// Solves `rules`, or evaluates `policy` in them.
    pub(super) fn answer_rules(
        &self,
        rules: &Rules,
        policy: Option<&[i64]>,
        options: &Options,
        page: Option<&Path>,
    ) -> Result<()> {
        let is_long = options
            .horizon
            .is_some_and(|stages| stages as f64 * rules.states().count() > MOST_HELD);
        let streams = is_long && policy.is_none() && !self.json && !self.all && page.is_none();
        let needs_bias = self.out.is_some() || self.json || page.is_some();
        let mut solution = match (&self.out, policy) {
            (Some(out), _) if streams => variables::stream(out, rules, options, |_| {})?,
            _ if streams => rules::solve_stages(rules, options, |_| Ok(())),
            _ if !needs_bias => rules::solve_relative(rules, policy, options),
            (_, Some(policy)) => rules::evaluate(rules, policy, options),
            (_, None) => rules::solve(rules, options),
        }?;
        if streams {
            solution.notes.push(
                "the horizon is long, so only stage 0 is shown; --out writes all, the last first"
                    .into(),
            );
        } else if let Some(out) = &self.out {
            variables::write(out, rules, &solution)?;
        }
        output::notes(&solution.notes);
        if let Some(path) = page {
            report::write_rules(path, &self.question.model, rules, &solution)?;
        }
        let limit = if self.all { usize::MAX } else { 100 };
        output::print(|output| match self.json {
            true => variables::write_json(output, rules, &solution),
            false => print(output, rules, &solution, options.horizon, limit),
        })
    }

    /// Estimates what `agent` earns in rules that cannot be solved, for this `cause`.
    pub(super) fn estimate(
        &self,
        rules: &Rules,
        agent: &Agent,
        options: &Options,
        cause: valiter_mdp::Error,
    ) -> Result<()> {
        if self.out.is_some() || self.needs_matrix(options) {
            return Err(cause.into());
        }
        let simulation = agent.simulate(rules, (None, 0), options)?;
        let ((mean, error), episodes) = (simulation.estimate(), simulation.returns.len());
        let facts = json!({"start_value": mean, "standard_error": error, "episodes": episodes});
        let summary = format!(
            "start value: about {mean:.5}, with a standard error of {error:.1e}, from {episodes} simulated episodes"
        );
        output::wrote(summary, facts, self.json)
    }
}

fn print(
    output: &mut dyn Write,
    rules: &Rules,
    solution: &Solution,
    horizon: Option<usize>,
    limit: usize,
) -> io::Result<()> {
    let (shown, states) = (Digits::new(solution), solution.first_values().len());
    let variables = rules.states().0.iter().chain(rules.actions().0);
    let names = variables.map(|variable| output::printable(&variable.name)).collect::<Vec<_>>();
    let header =
        ["stage"].into_iter().chain(names.iter().map(AsRef::as_ref)).chain(["gain", shown.worth()]);
    let mut table = Table::new(&Vec::from_iter(header));
    for row in 0..solution.values.len().min(limit) {
        let mut cells = vec![horizon.map_or(String::new(), |_| (row / states).to_string())];
        cells.extend(rules.states().values(row % states).map(|value| value.to_string()));
        match solution.policy.get(row).map(|&action| usize::try_from(action)) {
            Some(Ok(action)) => {
                cells.extend(rules.actions().values(action).map(|it| it.to_string()))
            }
            none => cells.resize(1 + names.len(), none.map_or("", |_| "(none)").into()),
        }
        // A bias that has no bound has no digit to show.
        let value = solution.value_bound(row).is_finite().then(|| shown.value(row));
        cells.extend([shown.gain(row % states), value].map(Option::unwrap_or_default));
        table.push(cells);
    }
    table.write(output)?;
    show::rest(output, solution.values.len(), limit)?;
    let (value, bound) = rules.start_value(solution);
    let start = digits::figure(value, bound);
    show::summary(output, &shown.over(horizon), (&start, !rules.definition().start.is_empty()), &[])
}
