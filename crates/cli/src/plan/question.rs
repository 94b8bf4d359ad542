//! The flags that say what to ask of a model.

use std::path::Path;

use valiter_formats::find_states;
use valiter_mdp::{Criterion, Method, Options, Reach};

use crate::source::{self, Model, ModelOptions, Source};
use crate::{Error, Result, results};
use crate::{help, output};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Question {
    /// A model file, a built-in such as forest:states=3 (see valiter list), or shop.py:model
    pub model: String,
    /// The discount, from 0 to 1; 1 means total reward [default: the model's]
    #[arg(long, allow_negative_numbers = true, value_parser = help::number)]
    gamma: Option<f64>,
    /// discounted, total, average or finite-horizon [default: from --gamma and --horizon]
    #[arg(long)]
    criterion: Option<String>,
    /// The number of decisions, if it is finite
    #[arg(long, value_name = "N")]
    horizon: Option<usize>,
    /// Take the rewards as costs; with --reach, give the least chance
    #[arg(long, alias = "minimise")]
    minimize: bool,
    /// Add so much to the cost or reward for each unit of another measure; may be repeated
    #[arg(long, value_name = "MEASURE=W", alias = "weights")]
    weight: Vec<String>,
    /// Ask for the chance of reaching this state or DRN label; may be repeated
    #[arg(long, value_name = "LABEL", allow_negative_numbers = true)]
    reach: Vec<String>,
    /// With --reach, a state or DRN label that must not come first; may be repeated
    #[arg(long, value_name = "LABEL", allow_negative_numbers = true, requires = "reach")]
    avoid: Vec<String>,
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
    #[command(flatten)]
    reading: ModelOptions,
}

/// The flags that apply only where the policy is to be chosen.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ChoiceFlags {
    /// Under total reward, consider only the policies that end
    #[arg(long)]
    must_end: bool,
    /// Keep a measure's expected total, or its long-run average, at most so high; may be repeated
    #[arg(long, value_name = "MEASURE=MOST", alias = "limits")]
    limit: Vec<String>,
    /// Solve the soft Bellman equation, and give the probability of each action
    #[arg(long, value_name = "T", allow_negative_numbers = true, value_parser = help::number)]
    temperature: Option<f64>,
}

impl ChoiceFlags {
    pub fn apply(&self, options: Options) -> Result<Options> {
        let limits = by_measure("--limit", &self.limit)?;
        Ok(Options { must_end: self.must_end, limits, temperature: self.temperature, ..options })
    }
}

fn by_measure(flag: &str, items: &[String]) -> Result<Vec<(String, f64)>> {
    let parse = |item: &String| {
        let (name, number) = item.rsplit_once('=').ok_or("write it as MEASURE=NUMBER")?;
        Ok((name.trim().to_owned(), help::number(number.trim())?))
    };
    let named =
        |item| parse(item).map_err(|cause: &str| Error::Input(format!("{flag} {item}: {cause}")));
    items.iter().map(named).collect()
}

impl Question {
    /// Refuses an `out` that cannot be written, or that would overwrite the model or the `policy`.
    pub fn check_output(&self, out: &Path, policy: Option<&str>) -> Result<()> {
        results::check_path(out)?;
        self.reading.check_output(&self.model, out)?;
        Ok(policy.iter().try_for_each(|it| valiter_formats::check_not_input(out, Path::new(it)))?)
    }

    /// The options have a goal with no states yet, which [`Question::stored`] looks up.
    pub fn open(&self) -> Result<(Source, Options)> {
        let options = Options {
            gamma: self.gamma,
            criterion: self.criterion.as_deref().map(str::parse::<Criterion>).transpose()?,
            horizon: self.horizon,
            minimize: self.minimize.then_some(true),
            weights: by_measure("--weight", &self.weight)?,
            reach: (!self.reach.is_empty()).then(Reach::default),
            tol: self.tol,
            method: self.method.parse::<Method>()?,
            max_sweeps: self.max_sweeps,
            threads: self.threads,
            ..Options::default()
        };
        let reading =
            ModelOptions { needs_no_reward: options.reach.is_some(), ..self.reading.clone() };
        let source = source::find(&self.model, &reading)?;
        Ok((source, Options { watch: Some(crate::watch(true, || true)), ..options }))
    }

    pub fn stored(&self, source: Source, mut options: Options) -> Result<(Model, Options)> {
        let model = source.into_stored(&options)?;
        output::notes(&model.mdp.notes);
        if let Some(reach) = &mut options.reach {
            let find = |flag, names| {
                find_states(names, &model.mdp)
                    .map_err(|cause| Error::Input(format!("{flag}: {cause}")))
            };
            *reach =
                Reach { goal: find("--reach", &self.reach)?, avoid: find("--avoid", &self.avoid)? };
        }
        Ok((model, options))
    }
}
