//! The commands that take a known model and give exact answers.

mod chain;
mod flags;
mod forecast;
mod logged;
mod question;
mod rules;
mod sensitivity;
mod show;

use std::path::{Path, PathBuf};

use valiter_mdp::{self as mdp, Chain, Mdp, Options, Policy, Solution};

use super::output;
use crate::results::{ByMeasure, Shown, digits};
use crate::source::{Model, Source};
use crate::train::{self, grading};
use crate::{Error, Result, report, results};
use flags::{Answering, ChoiceFlags, ForLogs};
use forecast::ForecastArgs;
use question::Question;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Find the best action in every state of a model, with a proven bound
    Solve {
        /// Start from this policy, such as an earlier --out
        #[arg(long, value_name = "FILE")]
        initial_policy: Option<String>,
        /// Also write an HTML page with the decisions, the sweeps and a grid's map
        #[arg(long, value_name = "FILE")]
        report: Option<PathBuf>,
        #[command(flatten)]
        choosing: ChoiceFlags,
        #[command(flatten)]
        request: Request,
    },
    /// Work out what a policy is worth in a model, with a proven bound
    Evaluate {
        /// A table of states and actions, a run's folder, 'uniform' or 'logged'; a reward process needs none
        #[arg(long, value_name = "FILE")]
        policy: Option<String>,
        /// Also give the average value and the average reward
        #[arg(long)]
        objectives: bool,
        #[command(flatten)]
        request: Request,
    },
    /// Find the weights of a measure at which the best decisions change
    Sensitivity(sensitivity::Arguments),
    /// Give the distribution over the states at each step
    Trace(ForecastArgs),
    /// Draw episodes, and give the quantiles of their returns
    Simulate {
        /// How many episodes to draw
        #[arg(long, value_name = "N", default_value_t = 10_000)]
        episodes: usize,
        /// The seed of the episodes
        #[arg(long, default_value_t = 0)]
        seed: u64,
        #[command(flatten)]
        ahead: ForecastArgs,
    },
    /// Show where a Markov chain, or a model under a policy, goes
    Chain(chain::Arguments),
}

/// A question, and how to give its answer.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Request {
    /// Write the result to a .csv, .tsv, .xlsx, .json or .npz file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long, conflicts_with = "record")]
    json: bool,
    /// Print every state, and not just the first 100
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Also print the q and the advantage of every action (for a policy, its gradient too)
    #[arg(long, conflicts_with = "json")]
    q: bool,
    #[command(flatten)]
    answering: Answering,
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    log: ForLogs,
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::Solve { initial_policy, report, choosing, request } => {
                request.solve(&choosing, initial_policy.as_deref(), report.as_deref())
            }
            Self::Evaluate { policy, objectives, request } => {
                request.evaluate(policy.as_deref(), objectives)
            }
            Self::Sensitivity(arguments) => arguments.run(),
            Self::Trace(ahead) => ahead.trace(),
            Self::Simulate { episodes, seed, ahead } => ahead.simulate(episodes, seed),
            Self::Chain(arguments) => arguments.run(),
        }
    }
}

/// The policy that `name` stands for: one, or one for each stage.
fn policies(name: Option<&str>, mdp: &Mdp) -> Result<Vec<Policy>> {
    name.map_or_else(|| Ok(vec![Policy::only(mdp)?]), |name| train::policies(name, mdp))
}

/// If `name` is a learned policy, how far it is from the optimum, given its `own` values. Those gain
/// its actions, which the user has no other way to see.
fn grades(name: &str, mdp: &Mdp, own: &mut Solution, options: &Options) -> Result<Figures> {
    let Some(table) = train::learned(name, mdp)? else { return Ok(Vec::new()) };
    let best = mdp::solve(mdp, options)?;
    own.policy = table.actions(mdp).unwrap_or_default().repeat(own.stages());
    let error = table.value_error(mdp, own, &best);
    let start = mdp.start();
    let figures = [
        (
            "regret",
            grading::regret(mdp, own, &best),
            own.start_bound(&start) + best.start_bound(&start),
        ),
        ("value_error", error, own.bound.max(best.bound)),
    ];
    Ok(figures.into_iter().filter(|figure| !figure.1.is_nan()).collect())
}

/// Each with its name, its value and its bound.
type Figures = Vec<(&'static str, f64, f64)>;

/// What is reported beside the values.
#[derive(Default)]
struct Extras {
    figures: Figures,
    by_measure: ByMeasure,
    gradient: Vec<f64>,
}

impl Extras {
    fn of_policy(
        mdp: &Mdp,
        policy: &Policy,
        found: &Solution,
        objectives: bool,
        q: bool,
    ) -> Result<Self> {
        let (mut extras, options) = (Self::default(), Options::default());
        if objectives || q && mdp.horizon().is_none() {
            let (chain, start) = (Chain::new(mdp, policy, &options)?, mdp.start());
            if objectives {
                let averages = chain.averages(&start, found)?;
                extras.figures = vec![
                    ("average_value", averages.value, averages.value_bound),
                    ("average_reward", averages.reward, averages.reward_bound),
                ];
            }
            // Where the policy has no gradient, the table goes without that column.
            extras.gradient =
                q.then(|| chain.gradient(&start, found).ok()).flatten().unwrap_or_default();
        }
        Ok(extras)
    }
}

impl Request {
    fn solve(
        &self,
        choosing: &ChoiceFlags,
        guess: Option<&str>,
        page: Option<&Path>,
    ) -> Result<()> {
        if let Some(page) = page {
            report::check_path(page).and_then(|()| results::check_folder(page))?;
        }
        let (source, options) = self.open(guess)?;
        let options = choosing.apply(options)?;
        if let (Source::Rules(rules), None, false) = (&source, guess, self.needs_matrix(&options)) {
            return self.answer_rules(rules, None, &options, page);
        }
        let (model, options) = self.question.stored(source, options)?;
        let guess = guess.map(|name| policies(Some(name), &model.mdp)).transpose()?;
        let options =
            Options { initial_policy: guess.and_then(|it| it.into_iter().next()), ..options };
        self.answer(&model, mdp::solve(&model.mdp, &options), |found| {
            let by_measure = ByMeasure::new(&model.mdp, found, &[], &options)?;
            drop(options);
            if let Some(path) = page {
                let (name, grid) = (&self.question.model, model.grid.as_ref());
                report::write_solution(path, name, &model.mdp, grid, found)?;
            }
            Ok(Extras { by_measure, ..Extras::default() })
        })
    }

    fn evaluate(&self, policy: Option<&str>, objectives: bool) -> Result<()> {
        let (source, options) = self.open(policy)?;
        let mut actions = None;
        if let Source::Rules(rules) = &source {
            let agent = policy.map(train::stored_agent).transpose()?.flatten();
            let agent = agent.filter(|agent| agent.spec().rules.is_some());
            if let (Some(agent), Err(cause)) = (&agent, rules.sizes_to_solve()) {
                return self.estimate(rules, agent, &options, cause);
            }
            actions = match policy {
                _ if let Some(agent) = agent => Some(agent.tabulate(rules, &options)?),
                Some(path) => crate::rules::read_policy(Path::new(path), rules, options.horizon)?,
                None => Some(rules.sizes()?).filter(|it| it.1 == 1).map(|it| vec![0; it.0]),
            };
            if actions.is_some() && !objectives && !self.needs_matrix(&options) {
                return self.answer_rules(rules, actions.as_deref(), &options, None);
            }
        }
        let policy = policy.filter(|_| actions.is_none());
        let (mut model, options) = self.question.stored(source, options)?;
        let stages = match actions {
            Some(actions) => Policy::from_stages(&model.mdp, &actions)?,
            None => logged::policies(policy, &mut model)?,
        };
        let mdp = &model.mdp;
        let mut found = mdp::evaluate_stages(mdp, &stages, &options);
        let grades = match (policy, &mut found) {
            (Some(name), Ok(found)) => grades(name, mdp, found, &options)?,
            _ => Vec::new(),
        };
        self.answer(&model, found, |found| {
            let by_measure = ByMeasure::new(mdp, found, &stages, &options)?;
            drop(options);
            let mut extras = Extras::of_policy(mdp, &stages[0], found, objectives, self.q)?;
            extras.figures.extend(grades);
            Ok(Extras { by_measure, ..extras })
        })
    }

    fn needs_matrix(&self, options: &Options) -> bool {
        self.q
            || options.record
            || Options { weights: Vec::new(), ..options.clone() }.transforms_model()
    }

    fn open(&self, policy: Option<&str>) -> Result<(Source, Options)> {
        self.out.iter().try_for_each(|out| self.question.check_output(out, policy))?;
        let (source, options) = self.question.open()?;
        Ok((source, self.log.apply(self.answering.apply(options)?)?))
    }

    fn answer(
        &self,
        model: &Model,
        found: mdp::Result<Solution>,
        extras: impl FnOnce(&Solution) -> Result<Extras>,
    ) -> Result<()> {
        let limit = if self.all { usize::MAX } else { 100 };
        let solution = match found {
            // A teacher who stops after a few sweeps wants to see them, and they claim nothing.
            Err(mdp::Error::Uncertified { message, best }) if !best.history.is_empty() => {
                output::print(|output| show::history(output, model, &best, limit))?;
                return Err(Error::Failed(message));
            }
            found => found?,
        };
        output::notes(&solution.notes);
        let (mdp, Extras { figures, by_measure, gradient }) = (&model.mdp, extras(&solution)?);
        let mut named = results::start_figures(mdp, &solution).to_vec();
        named.extend(figures.iter().map(|&(name, value, _)| (name, value)));
        let measured = by_measure.figures();
        named.extend(measured.iter().map(|(name, value)| (&name[..], *value)));
        if let Some(out) = &self.out {
            results::write(out, mdp, &solution, &named)?;
        }
        output::print(|output| {
            if self.json {
                return results::write_json(output, mdp, &solution, &named);
            }
            let shown = Shown::new(mdp, &solution);
            show::history(output, model, &solution, limit)?;
            show::values(output, model, &solution, &shown, limit)?;
            if self.q {
                show::pairs(output, mdp, &solution, &gradient, limit)?;
            }
            let line = |&(name, value, bound): &(&str, f64, f64)| {
                format!("{}: {}", name.replace('_', " "), digits::figure(value, bound))
            };
            let lines = Vec::from_iter(figures.iter().map(line).chain(by_measure.lines()));
            show::summary(output, &shown, (&shown.start(), mdp.given_start().is_some()), &lines)
        })
    }
}
