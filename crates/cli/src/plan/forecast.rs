//! `valiter trace` and `valiter simulate`: what will happen under the best policy, or under a given one.

use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::json;
use valiter_formats::{label, shortest, write_atomically};
use valiter_mdp::{self as mdp, Clock, Forecast, Labels, Mdp, Simulation, Steps};

use super::flags::ChoiceFlags;
use super::policies;
use super::question::Question;
use crate::output::{self, Table};
use crate::results::digits::{self, Column};
use crate::{Result, results};

const QUANTILES: [f64; 9] = [0.0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1.0];

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ForecastArgs {
    /// A table of states and actions, a run's folder or 'uniform' [default: the best policy]
    #[arg(long, value_name = "FILE")]
    policy: Option<String>,
    /// How many steps to look ahead [default: the horizon]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// Write a row for each step to a .csv or .tsv file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choosing: ChoiceFlags,
    #[command(flatten)]
    question: Question,
}

type Writer<'a> = csv::Writer<&'a mut dyn Write>;

impl ForecastArgs {
    fn with<T>(&self, work: impl FnOnce(&Mdp, Forecast) -> Result<T>) -> Result<T> {
        if let Some(out) = &self.out {
            results::separator(out)?;
            self.question.check_output(out, self.policy.as_deref())?;
        }
        let (source, options) = self.question.open()?;
        let (model, options) = self.question.stored(source, self.choosing.apply(options)?)?;
        let (policies, answer) = match &self.policy {
            Some(name) => {
                let policies = policies(Some(name), &model.mdp)?;
                let answer = mdp::evaluate_stages(&model.mdp, &policies, &options)?;
                (policies, answer)
            }
            None => {
                let answer = mdp::solve(&model.mdp, &options)?;
                (answer.policies(&model.mdp)?, answer)
            }
        };
        output::notes(&answer.notes);
        output::notes(results::uncertainty::caveat(&model.mdp).as_slice());
        work(&model.mdp, Forecast::new(&model.mdp, &policies, &answer, &options)?)
    }

    fn write(&self, rows: impl FnOnce(&mut Writer) -> io::Result<()>) -> Result<()> {
        let Some(path) = &self.out else { return Ok(()) };
        let separator = results::separator(path)?;
        Ok(write_atomically(path, |file| {
            let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(file as _);
            rows(&mut writer).and_then(|()| writer.flush())
        })?)
    }

    pub fn trace(&self) -> Result<()> {
        self.with(|mdp, forecast| {
            let (states, shares) = (mdp.states(), forecast.trace(self.steps)?);
            let rows = Vec::from_iter(shares.chunks(states.len()));
            let step = if let Clock::Rates(_) = mdp.clock() { "time" } else { "step" };
            self.write(|writer| write_trace(writer, step, states, &rows))?;
            if !self.json {
                return print_trace(step, states, &rows);
            }
            let object = json!({"states": Vec::from_iter(states.iter()), "trace": rows});
            output::print(|output| writeln!(output, "{object}"))
        })
    }

    pub fn simulate(&self, episodes: usize, seed: u64) -> Result<()> {
        self.with(|mdp, forecast| {
            let found = forecast.simulate(episodes, self.steps, seed, self.out.is_some())?;
            self.write(|writer| write_steps(writer, mdp, &found))?;
            let ((mean, error), quantiles) = (found.mean(), found.quantiles(&QUANTILES)?);
            if self.json {
                let number =
                    |it: &f64| if it.is_infinite() { json!(it.to_string()) } else { json!(it) };
                let named = QUANTILES.iter().map(f64::to_string).zip(quantiles.iter().map(number));
                let object = json!({
                    "episodes": episodes,
                    "mean": number(&mean),
                    "standard_error": error,
                    "quantiles": serde_json::Map::from_iter(named),
                    "returns": Vec::from_iter(found.returns.iter().map(number)),
                });
                return output::print(|output| writeln!(output, "{object}"));
            }
            let (mut table, column) = (
                Table::new(&["share of episodes", "return at most"]),
                Column::of(quantiles.iter().map(|&it| (it, 0.0))),
            );
            for (share, quantile) in QUANTILES.into_iter().zip(quantiles) {
                let share =
                    if share == 0.0 { "the least".into() } else { format!("{}%", share * 100.0) };
                table.push([share, column.show(quantile, 0.0)]);
            }
            output::print(|output| {
                table.write(output)?;
                let (mean, error) =
                    (digits::significant(mean, 0.0, 6), digits::significant(error, 0.0, 2));
                writeln!(
                    output,
                    "\nmean of {episodes} episodes: {mean}, with a standard error of {error}"
                )
            })
        })
    }
}

fn write_trace(
    writer: &mut Writer,
    step: &str,
    states: &Labels,
    rows: &[&[f64]],
) -> io::Result<()> {
    writer.write_record([step, "state", "probability"])?;
    let buffer = &mut zmij::Buffer::new();
    for (step, row) in rows.iter().enumerate() {
        for (state, &share) in row.iter().enumerate().filter(|it| *it.1 > 0.0) {
            let state = label::to_cell(states.get(state));
            writer.write_record([&step.to_string(), &*state, shortest(share, buffer)])?;
        }
    }
    Ok(())
}

/// Prints what a terminal has room for.
fn print_trace(step: &str, states: &Labels, rows: &[&[f64]]) -> Result<()> {
    const MOST_STEPS: usize = 101;
    const MOST_STATES: usize = 12;
    const CUT: &str =
        "these are the first steps and the likeliest states; --out or --json gives all";
    let mut shown = Vec::from_iter(0..states.len());
    let masses: Vec<f64> = shown.iter().map(|&at| rows.iter().map(|row| row[at]).sum()).collect();
    shown.sort_by(|&a, &b| masses[b].total_cmp(&masses[a]));
    shown.truncate(MOST_STATES);
    shown.sort_unstable();

    let names = Vec::from_iter(shown.iter().map(|&state| states.get(state)));
    let header = Vec::from_iter([step].into_iter().chain(names.iter().map(AsRef::as_ref)));
    let (mut table, column) = (Table::new(&header), Column::of([(1.0, 0.0)].into_iter()).cut_to(4));
    for (step, row) in rows.iter().enumerate().take(MOST_STEPS) {
        let cells = shown.iter().map(|&at| column.show(row[at], Forecast::trace_bound(row[at])));
        table.push([step.to_string()].into_iter().chain(cells));
    }
    let is_cut = shown.len() < states.len() || rows.len() > MOST_STEPS;
    output::print(|output| {
        table.write(output)?;
        if is_cut { writeln!(output, "{CUT}") } else { Ok(()) }
    })
}

fn write_steps(writer: &mut Writer, mdp: &Mdp, found: &Simulation) -> io::Result<()> {
    let Some(Steps { states, actions, next_states, times, measures }) = &found.steps else {
        return Ok(());
    };
    let is_timed = mdp.clock() != Clock::Steps;
    let own = ["episode", "step"].into_iter().chain(is_timed.then_some("time"));
    let names = mdp.measures().into_iter().map(|name| label::to_cell(name.into()).into_owned());
    writer.write_record(
        own.chain(["state", "action", "next_state"]).map(String::from).chain(names),
    )?;
    let steps = found
        .lengths
        .iter()
        .enumerate()
        .flat_map(|(episode, &len)| (0..len).map(move |step| (episode, step)));
    let buffer = &mut zmij::Buffer::new();
    for (row, (episode, step)) in steps.enumerate() {
        let counts = [episode as f64, step.into()].into_iter().chain(is_timed.then(|| times[row]));
        counts.into_iter().try_for_each(|count| writer.write_field(shortest(count, buffer)))?;
        for (labels, column) in
            [(mdp.states(), states), (mdp.actions(), actions), (mdp.states(), next_states)]
        {
            writer.write_field(&*label::to_cell(labels.get(column[row] as usize)))?;
        }
        measures.iter().try_for_each(|column| writer.write_field(shortest(column[row], buffer)))?;
        writer.write_record(None::<&[u8]>)?;
    }
    Ok(())
}
