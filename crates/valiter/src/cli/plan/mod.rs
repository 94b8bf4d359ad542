//! The commands that take a known model and give exact answers.

mod chain;
mod rules;
mod show;

use std::path::{Path, PathBuf};

use valiter_mdp::{self as mdp, Chain, Criterion, Mdp, Method, Options, Policy, Solution};

use super::{help, output};
use crate::results::Shown;
use crate::source::{self, Model, ModelOptions, Source};
use crate::train::{self, grading};
use crate::{Error, Result, report, results};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Find the best action in every state of a model, with a proven bound
    Solve {
        /// Under total reward, consider only the policies that end
        #[arg(long)]
        must_end: bool,
        /// Start from this policy, such as an earlier --out
        #[arg(long, value_name = "FILE")]
        initial_policy: Option<String>,
        /// Also write an HTML page with the decisions, the sweeps and a grid's map
        #[arg(long, value_name = "FILE")]
        report: Option<PathBuf>,
        #[command(flatten)]
        question: Question,
    },
    /// Work out what a policy is worth in a model, with a proven bound
    Evaluate {
        /// A table of states and actions, a run's folder or 'uniform'; a reward process needs none
        #[arg(long, value_name = "FILE")]
        policy: Option<String>,
        /// Also give the average value and the average reward
        #[arg(long)]
        objectives: bool,
        #[command(flatten)]
        question: Question,
    },
    /// Show where a Markov chain, or a model under a policy, goes
    Chain(chain::Arguments),
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Question {
    /// A model file, a built-in such as forest:states=3 (see valiter list), or shop.py:model
    model: String,
    /// The discount, from 0 to 1; 1 means total reward [default: the model's]
    #[arg(long, allow_negative_numbers = true, value_parser = help::number)]
    gamma: Option<f64>,
    /// discounted, total, average or finite-horizon [default: from --gamma and --horizon]
    #[arg(long)]
    criterion: Option<String>,
    /// The number of decisions, if it is finite
    #[arg(long, value_name = "N")]
    horizon: Option<usize>,
    /// Take the rewards as costs
    #[arg(long, alias = "minimise")]
    minimize: bool,
    /// The largest error to accept [default: 1e-6, or the best that rounding allows]
    #[arg(long, allow_negative_numbers = true, value_parser = help::number)]
    tol: Option<f64>,
    /// auto, value-iteration, in-place, policy-iteration, modified-policy-iteration, krylov or
    /// wavefront
    #[arg(long, default_value = "auto")]
    method: String,
    /// Give up after this many sweeps [default: 1000000]
    #[arg(long, value_name = "N")]
    max_sweeps: Option<u64>,
    /// The most threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Write the result to a .csv, .tsv, .xlsx, .json or .npz file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    /// Print every state, and not just the first 100
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Also print the q and the advantage of every action (for a policy, its gradient too)
    #[arg(long, conflicts_with = "json")]
    q: bool,
    /// Also print each sweep of value-iteration, in-place or policy-iteration
    #[arg(long, conflicts_with = "json")]
    record: bool,
    #[command(flatten)]
    reading: ModelOptions,
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::Solve { must_end, initial_policy, report, question } => {
                if let Some(page) = &report {
                    report::check_path(page).and_then(|()| results::check_folder(page))?;
                }
                if let (Some(out), Some(policy)) = (&question.out, &initial_policy) {
                    valiter_formats::check_not_input(out, Path::new(policy))?;
                }
                let (source, options) = question.open()?;
                if let (Source::Rules(rules), None) = (&source, &initial_policy)
                    && !question.needs_matrix()
                {
                    let options = Options { must_end, ..options };
                    return question.answer_rules(rules, None, &options, report.as_deref());
                }
                let model = stored(source, &options)?;
                let guess =
                    initial_policy.map(|name| policies(Some(&name), &model.mdp)).transpose()?;
                let initial_policy = guess.and_then(|stages| stages.into_iter().next());
                let found =
                    mdp::solve(&model.mdp, &Options { must_end, initial_policy, ..options });
                question.answer(&model, found, |found| {
                    if let Some(path) = report {
                        let (name, grid) = (&question.model, model.grid.as_ref());
                        report::write_solution(&path, name, &model.mdp, grid, found)?;
                    }
                    Ok(Extras::default())
                })
            }
            Self::Evaluate { policy, objectives, question } => {
                let (source, options) = question.open()?;
                if let (Some(out), Some(policy)) = (&question.out, &policy) {
                    valiter_formats::check_not_input(out, Path::new(policy))?;
                }
                let mut actions = None;
                if let Source::Rules(rules) = &source {
                    actions = match &policy {
                        Some(path) => {
                            crate::rules::read_policy(Path::new(path), rules, options.horizon)?
                        }
                        None => Some(rules.sizes()?).filter(|it| it.1 == 1).map(|it| vec![0; it.0]),
                    };
                    if actions.is_some() && !objectives && !question.needs_matrix() {
                        return question.answer_rules(rules, actions.as_deref(), &options, None);
                    }
                }
                let model = stored(source, &options)?;
                let stages = match actions {
                    Some(actions) => {
                        let rows = actions.chunks(model.mdp.states().len());
                        rows.map(|row| Policy::from_actions(&model.mdp, row))
                            .collect::<mdp::Result<_>>()?
                    }
                    None => policies(policy.as_deref(), &model.mdp)?,
                };
                let mut found = mdp::evaluate_stages(&model.mdp, &stages, &options);
                let grades = match (&policy, &mut found) {
                    (Some(name), Ok(found)) => grades(name, &model.mdp, found, &options)?,
                    _ => Vec::new(),
                };
                drop(options);
                question.answer(&model, found, |found| {
                    let mut extras =
                        Extras::of_policy(&model.mdp, &stages[0], found, objectives, question.q)?;
                    extras.figures.extend(grades);
                    Ok(extras)
                })
            }
            Self::Chain(arguments) => arguments.run(),
        }
    }
}

fn stored(source: Source, options: &Options) -> Result<Model> {
    let model = source.into_stored(options)?;
    output::notes(&model.mdp.notes);
    Ok(model)
}

/// The policy that `name` stands for: one, or one for each stage.
fn policies(name: Option<&str>, mdp: &Mdp) -> Result<Vec<Policy>> {
    name.map_or_else(|| Ok(vec![Policy::only(mdp)?]), |name| train::policies(name, mdp))
}

/// If `name` is a learned policy, how far it is from the optimum, given its `own` values. Those gain
/// its actions, which the user has no other way to see.
fn grades(name: &str, mdp: &Mdp, own: &mut Solution, options: &Options) -> Result<Figures> {
    let Some(conduct) = train::learned(name, mdp)? else { return Ok(Vec::new()) };
    let best = mdp::solve(mdp, options)?;
    own.policy = conduct.actions(mdp).unwrap_or_default().repeat(own.stages());
    let error = conduct.value_error(mdp, own, &best);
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
        if objectives || q {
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

impl Question {
    fn needs_matrix(&self) -> bool {
        self.q || self.record
    }

    fn open(&self) -> Result<(Source, Options)> {
        let options = Options {
            gamma: self.gamma,
            criterion: self.criterion.as_deref().map(str::parse::<Criterion>).transpose()?,
            horizon: self.horizon,
            minimize: self.minimize.then_some(true),
            tol: self.tol,
            method: self.method.parse::<Method>()?,
            record: self.record,
            max_sweeps: self.max_sweeps,
            threads: self.threads,
            ..Options::default()
        };
        if let Some(out) = &self.out {
            results::check_path(out)?;
            self.reading.check_output(&self.model, out)?;
        }
        let source = source::find(&self.model, &self.reading)?;
        Ok((source, Options { watch: Some(crate::watch(true, || true)), ..options }))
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
            Err(mdp::Error::Uncertified { message, best }) if self.record => {
                output::print(|output| show::history(output, model, &best, limit))?;
                return Err(Error::Failed(message));
            }
            found => found?,
        };
        output::notes(&solution.notes);
        let (mdp, Extras { figures, gradient }) = (&model.mdp, extras(&solution)?);
        let mut named = results::start_figures(mdp, &solution).to_vec();
        named.extend(figures.iter().map(|&(name, value, _)| (name, value)));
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
            show::summary(output, &shown, (&shown.start(), mdp.given_start().is_some()), &figures)
        })
    }
}
