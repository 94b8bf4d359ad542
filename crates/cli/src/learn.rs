//! The commands that learn.

mod flags;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Interrupt, output};
use crate::report::page::number;
use crate::source::ModelOptions;
use crate::train::animation::Gif;
use crate::train::folder::{CONFIG, POLICY};
use crate::train::{self, Agent, Attachments, ConfigFile, Hooks, Host, Layout, Problem, Run};
use crate::{Error, Result};
use flags::Flags;
use valiter_study::report::Report;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Learn a policy from experience, and keep the run in a folder
    Train(Box<Train>),
    /// Take a run up at its last checkpoint, or extend a finished one with --steps
    Resume(Resume),
    /// Let a learned policy play some episodes, and report what it earns
    Play(Play),
    /// Write a policy as an ONNX model, from a batch `obs` to a batch `action`
    Export {
        /// A run's folder, a policy file, or a study's folder, of whose runs the best is taken
        run: PathBuf,
        /// The file to write
        #[arg(long, value_name = "FILE", default_value = "policy.onnx")]
        out: PathBuf,
        #[command(flatten)]
        masks: Masks,
        /// For a Dict or a Tuple, give each key an input or an output of its own, such as `obs.speed`
        #[arg(long)]
        per_key: bool,
        /// Print the result as one JSON object
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Train {
    /// Such as q-learning, dqn or ppo; `valiter list` shows all, and `valiter list ppo` its settings
    #[arg(required_unless_present = "config")]
    algorithm: Option<String>,
    /// A built-in environment or model, a model file, gym:ID, gym:module:ID, or gym:module:NAME for
    /// a class or a function
    #[arg(required_unless_present = "config")]
    environment: Option<String>,
    /// A TOML file of settings, such as an earlier run's config.toml; flags come before it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The run's folder [default: a new one under runs/]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Replace an earlier run in that folder
    #[arg(long, requires = "out")]
    overwrite: bool,
    #[command(flatten)]
    display: OutputFlags,
    #[command(flatten)]
    settings: Flags<false>,
    #[command(flatten)]
    model: ModelOptions,
}

#[derive(clap::Args)]
pub(super) struct Resume {
    /// The run's folder
    run: PathBuf,
    /// The environment, if it has moved or is a gym:module:ID
    #[arg(long)]
    env: Option<String>,
    #[command(flatten)]
    display: OutputFlags,
    #[command(flatten)]
    changes: Flags<true>,
}

#[derive(clap::Args)]
pub(super) struct Play {
    /// A run's folder, or a policy file
    run: PathBuf,
    /// Another environment than the one that it learned on
    #[arg(long)]
    env: Option<String>,
    /// Keyword arguments for the environment, in place of those that it learned with
    #[arg(long, value_name = "NAME=VALUE", num_args = 1..)]
    env_kwargs: Option<Vec<String>>,
    /// How many episodes
    #[arg(long, default_value_t = train::Play::EPISODES, value_parser = clap::value_parser!(u64).range(1..))]
    episodes: u64,
    /// The seed of the episodes
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Draw actions from the policy, in place of taking the best
    #[arg(long)]
    stochastic: bool,
    #[command(flatten)]
    masks: Masks,
    /// The time limit of an episode [default: the one that it learned under]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_episode_steps: Option<u64>,
    /// Also write an animation of the play
    #[arg(long, value_name = "FILE")]
    gif: Option<PathBuf>,
    /// The longest that the animation may last
    #[arg(long, value_name = "SECONDS", default_value_t = Gif::SECONDS, requires = "gif")]
    gif_seconds: f64,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(super) struct Masks {
    /// Act under an `action_mask`, even if the policy learned without
    #[arg(long, conflicts_with = "no_mask")]
    mask: bool,
    /// Allow every action, even if the policy learned with masks
    #[arg(long)]
    no_mask: bool,
}

impl Masks {
    fn apply(&self, mut agent: Agent) -> Agent {
        if self.mask || self.no_mask {
            agent.require_masks(self.mask);
        }
        agent
    }
}

#[derive(clap::Args)]
struct OutputFlags {
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    /// Show no progress
    #[arg(long, alias = "no-progress")]
    quiet: bool,
}

impl Command {
    pub(super) fn run(self, host: &Host, interrupt: &Interrupt) -> Result<()> {
        let outcome = match self {
            Self::Train(command) => command.run(host, interrupt),
            Self::Resume(command) => command.run(host, interrupt),
            Self::Play(command) => command.run(host),
            Self::Export { run, out, masks, per_key, json } => {
                interrupt.tidy_on_termination()?;
                let layout = if per_key { Layout::PerKey } else { Layout::Flat };
                masks.apply(best_in(run)?).export_as(&out, masks.mask, layout)?;
                output::wrote(out.display(), json!({"out": out.display().to_string()}), json)
            }
        };
        if let (Err(Error::Foreign(error)), Some(explain)) = (&outcome, host.explain) {
            explain(&**error);
        }
        outcome
    }
}

impl Train {
    fn run(self, host: &Host, interrupt: &Interrupt) -> Result<()> {
        let mut file =
            self.config.as_deref().map(ConfigFile::read).transpose()?.unwrap_or_default();
        if self.environment.is_some() || self.model != ModelOptions::default() {
            file.model = self.model;
        }
        file.environment = self.environment.or(file.environment);
        file.settings.extend(self.settings.0);
        let algorithm = self.algorithm.as_ref().or(file.algorithm.as_ref());
        let algorithm = algorithm.ok_or_else(|| {
            Error::Input("name an algorithm, such as ppo; a study goes to `valiter sweep`".into())
        })?;
        // Before the environment, which may be slow to open or stand in the algorithm's place.
        train::Config::find(algorithm)?;
        let mut run = Run::with(
            algorithm,
            file.problem(host)?,
            &file.settings,
            Attachments::default(),
            host,
        )?;
        let (algorithm, name) = (run.config().algorithm.name(), run.problem().name());
        let folder = self.out.unwrap_or_else(|| train::folder::unused_folder(algorithm, name));
        run.keep_in(&folder, self.overwrite)?;
        learn(run, &folder, &self.display, interrupt)
    }
}

impl Resume {
    fn run(self, host: &Host, interrupt: &Interrupt) -> Result<()> {
        let problem =
            self.env.map(|name| Problem::of_run(&self.run, Some(name), None, host)).transpose()?;
        let run = Run::resume(&self.run, problem, &self.changes.0, host)?;
        if run.steps() >= run.config().settings.steps {
            output::tell("note: the run is finished; a larger --steps extends it");
        }
        learn(run, &self.run, &self.display, interrupt)
    }
}

/// The policy at `path`, or if that is a folder of runs, the best of theirs.
fn best_in(path: PathBuf) -> Result<Agent> {
    if !path.is_dir() || path.join(POLICY).exists() || path.join(CONFIG).exists() {
        return Agent::load(path);
    }
    let report = Report::read(&[path])?;
    let (group, run, score) = report.winner()?;
    let (label, folder) = (&group.label, run.display());
    output::notes(&[format!("{label} has the best {score}, and its best run is {folder}")]);
    Agent::load(run)
}

fn learn(mut run: Run, folder: &Path, display: &OutputFlags, interrupt: &Interrupt) -> Result<()> {
    let tell = |run: &mut Run| output::notes(&std::mem::take(&mut run.notes));
    tell(&mut run);
    let mut poll = interrupt.defer()?;
    let outcome =
        run.learn(Hooks { progress: !display.quiet, poll: Some(&mut poll), ..Hooks::default() });
    // A run that diverged would only do so again.
    if run.is_saved() && !matches!(outcome, Ok(()) | Err(Error::Failed(_))) {
        let name = run.problem().source().map(|(name, _)| name);
        let name = name.filter(|name| ConfigFile::imports_module(name));
        let mut env = name.map_or_else(String::new, |name| format!(" --env {name}"));
        let held_out = &run.config().settings.eval_env;
        env.extend(ConfigFile::imports_module(held_out).then(|| format!(" --eval-env {held_out}")));
        run.notes.push(format!(
            "saved at step {}; go on with: valiter resume {}{env}",
            run.steps(),
            folder.display()
        ));
    }
    tell(&mut run);
    outcome?;
    let mut result = vec![
        ("algorithm", json!(run.config().algorithm.name())),
        ("environment", json!(run.problem().name())),
        ("steps", json!(run.steps())),
        ("seconds", json!(run.seconds())),
        ("policy_steps", json!(run.agent_steps())),
    ];
    result.extend(run.verdict().iter().map(|&(name, figure)| (name, number(figure))));
    result.push(("out", json!(folder.display().to_string())));
    print(result, display.json)
}

impl Play {
    fn run(self, host: &Host) -> Result<()> {
        let mut agent = self.masks.apply(Agent::load(&self.run)?);
        let own_limit = agent
            .spec()
            .max_episode_steps
            .filter(|_| self.env.is_none() && self.env_kwargs.is_none());
        let kwargs = self.env_kwargs.map(|words| flags::kwargs(&words)).transpose();
        let problem =
            agent.problem(Some(&self.run), self.env, kwargs.map_err(Error::Input)?, host)?;
        let gif = self.gif.map(|path| Gif { path, seconds: self.gif_seconds });
        let how = train::Play {
            episodes: self.episodes,
            seed: self.seed,
            deterministic: !self.stochastic,
            limit: self.max_episode_steps.or(own_limit),
        };
        let score = agent.play(&problem, how, gif.as_ref(), &mut || Ok(()))?;
        let with_flags = |note: String| note.replace("max_episode_steps", "--max-episode-steps");
        output::notes(&Vec::from_iter(score.notes().into_iter().map(with_flags)));
        let mut result =
            vec![("environment", json!(problem.name())), ("episodes", json!(score.returns.len()))];
        result.extend(score.figures().map(|(name, figure)| (name, json!(figure))));
        if self.json {
            result.extend([("returns", json!(score.returns)), ("lengths", json!(score.lengths))]);
        }
        print(result, self.json)
    }
}

fn print(result: Vec<(&str, Value)>, json: bool) -> Result<()> {
    let width = result.iter().map(|(name, _)| name.len() + 1).fold(14, usize::max);
    let line = |(name, value): (&str, Value)| {
        let text = match (&value, value.as_f64()) {
            (Value::String(text), _) => output::printable(text).into(),
            (_, Some(number)) if value.is_f64() && number != 0.0 && number.abs() < 1e-3 => {
                format!("{number:.2e}")
            }
            (_, Some(number)) if value.is_f64() => ((number * 1e4).round() / 1e4).to_string(),
            _ => value.to_string(),
        };
        format!("{name:<width$}{text}\n")
    };
    let text = if json {
        format!("{}\n", Value::from_iter(result))
    } else {
        result.into_iter().map(line).collect()
    };
    output::print(|out| out.write_all(text.as_bytes()))
}
