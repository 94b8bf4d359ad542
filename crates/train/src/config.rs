//! A run's complete settings: the defaults, then a preset, then the user's.

use std::path::Path;
use std::sync::LazyLock;

use toml::{Table, Value};
use valiter_env::FrameStack;
use valiter_learn::neural::Picture;
use valiter_learn::settings::Preset;
use valiter_learn::{Algorithm, Settings};
use valiter_mdp::did_you_mean;

use super::problem::kwargs_in;
use super::{Attachments, Problem, adaptive_defaults, attachments};
use crate::source::{self, ModelOptions};
use crate::{Error, Result};

static DEFAULTS: LazyLock<Value> =
    LazyLock::new(|| toml::from_str(include_str!("defaults.toml")).expect("valid TOML"));
static PIXELS: LazyLock<Table> =
    LazyLock::new(|| include_str!("pixels.toml").parse().expect("valid TOML"));
static SB3: LazyLock<Table> =
    LazyLock::new(|| include_str!("sb3.toml").parse().expect("valid TOML"));

/// The network that `net_arch` can name, which is also a group of `pixels.toml`.
const NATURE: &str = "nature";

/// The rows of metrics, and the evaluations, in a run by default.
const SPACINGS: [(&str, u64); 2] = [("log_every", 100), ("eval_every", 20)];

/// An algorithm with every setting that applies to it.
#[derive(Clone, Debug)]
pub struct Config {
    /// The algorithm.
    pub algorithm: Algorithm,
    /// The settings, typed.
    pub settings: Settings,
    /// The same by name, as `config.toml` holds them.
    pub table: Table,
}

impl Config {
    /// Completes and checks the settings that the user has `given`.
    pub fn new(algorithm: &str, problem: &Problem, given: &Table) -> Result<Self> {
        Self::with(algorithm, problem, given, &Attachments::default())
    }

    /// The same for a run whose `attachments` are complete.
    pub(super) fn with(
        algorithm: &str,
        problem: &Problem,
        given: &Table,
        attachments: &Attachments,
    ) -> Result<Self> {
        let algorithm = Self::find(algorithm)?;
        let mut config = Self { algorithm, settings: Settings::default(), table: Table::new() };
        config.apply(&Self::defaults(algorithm))?;
        if let Some(name) = given.keys().find(|name| !config.takes(name)) {
            return Err(config.unknown(name));
        }
        let mut given = Self::spell_out(algorithm, given.clone())?;
        config.fit_vector(problem, &mut given)?;
        if given.contains_key("convolutions") && given.contains_key("net_arch") {
            // Together they state every layer.
            given.entry("features_dim").or_insert(0.into());
        }
        if let Some(mut agent) = attachments.agent()? {
            let mut inherited = attachments::settings_of(&mut agent)?;
            inherited.retain(|name, _| config.takes(name));
            if matches!(problem, Problem::Foreign(_)) && !agent.spec().dropped_keys.is_empty() {
                inherited.insert("drop_keys".into(), agent.spec().dropped_keys.clone().into());
            }
            given = inherited.into_iter().chain(given).collect();
        }
        for name in ["preset", "drop_keys", "frame_stack"] {
            given.get(name).map(|value| config.set(name, value)).transpose()?;
        }
        let spaces =
            if algorithm.is_classical() { None } else { problem.spaces(&config.settings)? };
        let (observations, actions) = spaces.unzip();
        let observations = observations.map(|frame| match config.settings.frame_stack {
            1 => frame,
            count => FrameStack { count, frame }.space(),
        });
        let side = observations.as_ref().and_then(Picture::default_side).map(|side| side as i64);
        config.apply(&for_images(&PIXELS, algorithm, side, problem))?;
        if config.settings.preset == Preset::Sb3 {
            let layers = given.get("convolutions").and_then(Value::as_array);
            let side = side.filter(|_| !layers.is_some_and(Vec::is_empty));
            let mut preset = sections(&SB3["plain"], algorithm);
            preset.extend(for_images(&SB3, algorithm, side, problem));
            // As if they were given, so that no default of ours replaces them.
            given = preset.into_iter().chain(given).collect();
        }
        let own_gamma = match problem {
            Problem::Model { mdp, .. } => mdp.gamma,
            Problem::Rules(own) => own.rules.definition().gamma.or(own.view.horizon.map(|_| 1.0)),
            _ => None,
        };
        if let Some(gamma) = own_gamma {
            config.set("gamma", &gamma.into())?;
        }
        config.apply(&given)?;
        config.check_applies(problem)?;
        // The numbers beside an image in a Dict are still normalised.
        let is_image = side.is_some() || !config.settings.convolutions.is_empty();
        if is_image && observations.as_ref().and_then(Picture::of).is_some() {
            config.set(
                "normalize_observations",
                given.get("normalize_observations").unwrap_or(&false.into()),
            )?;
        }
        if let (Some(observations), Some(actions)) = (&observations, &actions) {
            adaptive_defaults::fit_spaces(&mut config, [observations, actions], &given)?;
        }
        let evaluated = attachments.eval_env.as_ref().unwrap_or(problem);
        adaptive_defaults::adapt(&mut config, [problem, evaluated], &given)?;
        for (name, count) in SPACINGS {
            if !config.table.contains_key(name) {
                config.set(name, &(config.settings.steps.div_ceil(count) as i64).into())?;
            }
        }
        Ok(config)
    }

    /// Adds to the `given` settings what a vector environment decides itself.
    fn fit_vector(&self, problem: &Problem, given: &mut Table) -> Result<()> {
        let Some(copies) = problem.copies().filter(|_| self.takes("n_envs")) else { return Ok(()) };
        let mut asked = Settings { n_envs: copies, ..Settings::default() };
        given.iter().for_each(|(name, value)| _ = asked.set(name, value));
        let conflict = if asked.n_envs != copies {
            format!("has {copies} copies, and n_envs cannot change that")
        } else if asked.limit().is_some() {
            "keeps its own time limit; give max_episode_steps where it is made".into()
        } else if asked.processes.count(copies) > 0 {
            "steps its copies itself, so processes does not apply".into()
        } else {
            given.insert("n_envs".into(), (copies as i64).into());
            return Ok(());
        };
        Err(Error::Input(format!("the vector environment {} {conflict}", problem.name())))
    }

    /// Refuses the settings that would have no effect on `problem`, or a wrong one.
    fn check_applies(&self, problem: &Problem) -> Result<()> {
        let (settings, is_foreign) = (&self.settings, matches!(problem, Problem::Foreign(_)));
        let is_model = matches!(problem, Problem::Model { .. } | Problem::Rules(_));
        let refusals = [
            (
                settings.horizon > 0 && !matches!(problem, Problem::Rules(_)),
                "horizon needs a model given as rules",
            ),
            (
                settings.terminal_on_life_loss && !problem.is_atari(),
                "terminal_on_life_loss needs an Atari game that is given by its id",
            ),
            (
                settings.frame_stack > 1 && problem.is_atari(),
                "frame_stack needs an environment that does not stack 4 frames already",
            ),
            (
                settings.frame_stack > 1 && is_model,
                "frame_stack needs an environment that hides some of its state",
            ),
            (
                !settings.drop_keys.is_empty() && !is_foreign,
                "drop_keys needs a Gymnasium environment",
            ),
            (
                !settings.info_keys.is_empty() && !is_foreign,
                "info_keys needs a Gymnasium environment",
            ),
        ];
        match refusals.iter().find(|refusal| refusal.0) {
            Some((_, need)) => Err(Error::Input(format!("{need}, not {}", problem.name()))),
            None => Ok(()),
        }
    }

    /// The settings that apply to `algorithm`, with their values before any is fitted to the
    /// environment. `log_every` and `eval_every` apply too, and follow from `steps`.
    pub fn defaults(algorithm: Algorithm) -> Table {
        sections(&DEFAULTS, algorithm)
    }

    /// Replaces the name of a network, or the widths `pi` and `vf`, by the settings that they stand for.
    #[doc(hidden)]
    pub fn spell_out(algorithm: Algorithm, mut given: Table) -> Result<Table> {
        if let Some(Value::Table(widths)) = given.get("net_arch").cloned() {
            let has_critic = Self::defaults(algorithm).contains_key("critic_net_arch");
            let (Some(actor), Some(critic), 2, true) =
                (widths.get("pi"), widths.get("vf").or(widths.get("qf")), widths.len(), has_critic)
            else {
                return Err(Error::Input(
                    "net_arch must be a list of widths or, for an actor and a critic, a table of the \
                     two lists pi and vf (or qf)"
                        .into(),
                ));
            };
            given.insert("net_arch".into(), actor.clone());
            given.insert("critic_net_arch".into(), critic.clone());
        }
        let word =
            |name| given.get(name).and_then(Value::as_str).filter(|_| !algorithm.is_classical());
        match (word("net_arch"), word("convolutions")) {
            (None, None) => Ok(given),
            (Some(name), None) if name.eq_ignore_ascii_case(NATURE) => {
                given.remove("net_arch");
                Ok(sections(&PIXELS[NATURE], algorithm).into_iter().chain(given).collect())
            }
            (_, Some(word)) => Err(Error::Input(format!(
                "convolutions must be a list of [filters, kernel, stride], or [] for none, not \
                 \"{word}\"; net_arch \"{NATURE}\" is the Atari network"
            ))),
            (Some(word), _) => Err(Error::Input(format!(
                "net_arch must be a list of widths, such as [64, 64], or \"{NATURE}\", not \"{word}\""
            ))),
        }
    }

    /// The algorithm that users call `name`.
    #[doc(hidden)]
    pub fn find(name: &str) -> Result<Algorithm> {
        let plain = name.to_lowercase().replace('_', "-");
        Algorithm::ALL.iter().copied().find(|algorithm| algorithm.name() == plain).ok_or_else(
            || {
                let names: Vec<_> =
                    Algorithm::ALL.iter().map(|algorithm| algorithm.name()).collect();
                let (advice, names) = (did_you_mean(name, &names), names.join(", "));
                Error::Input(format!(
                    "unknown algorithm '{name}'{advice}\nThe algorithms are {names}"
                ))
            },
        )
    }

    pub(crate) fn takes(&self, name: &str) -> bool {
        self.table.contains_key(name) || Self::follows_steps(name)
    }

    /// Whether the setting `name` applies to every algorithm, with a default that `steps` decides.
    #[doc(hidden)]
    pub fn follows_steps(name: &str) -> bool {
        SPACINGS.iter().any(|&(spacing, _)| spacing == name)
    }

    fn unknown(&self, name: &str) -> Error {
        let takers =
            Algorithm::ALL.iter().filter(|&&other| Self::defaults(other).contains_key(name));
        let takers: Vec<_> = takers.map(|other| other.name()).collect();
        Error::Input(if takers.is_empty() {
            let names = Settings::KEYS.iter().map(|key| key.name).filter(|name| self.takes(name));
            let (advice, ours) = (crate::synonyms::advice(name, names), self.algorithm.name());
            match advice.is_empty() {
                true => {
                    format!("unknown setting '{name}'; `valiter list {ours}` shows its settings")
                }
                false => format!("unknown setting '{name}'{advice}"),
            }
        } else {
            let (ours, takers) = (self.algorithm.name(), takers.join(", "));
            format!("{name} is not a setting of {ours}; it applies to {takers}")
        })
    }

    /// Changes one setting.
    pub(super) fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let plain = self
            .settings
            .set(name, value)
            .map_err(|cause| Error::Input(format!("{name} {cause}")))?;
        self.table.insert(name.into(), plain);
        Ok(())
    }

    fn apply(&mut self, table: &Table) -> Result<()> {
        table.iter().try_for_each(|(name, value)| self.set(name, value))
    }

    /// The text of `config.toml`.
    #[doc(hidden)]
    pub fn to_text(&self, problem: &Problem) -> String {
        let mut head = Table::new();
        head.insert("algorithm".into(), self.algorithm.name().into());
        let mut rest = self.table.clone();
        match problem.source() {
            Some((name, options)) => {
                head.insert("environment".into(), name.into());
                if let (false, Ok(options)) =
                    (options == ModelOptions::default(), Value::try_from(options))
                {
                    rest.insert("model".into(), options);
                }
            }
            None => _ = head.insert("environment_object".into(), problem.name().into()),
        }
        format!("{head}\n{rest}")
    }
}

/// The settings in the groups of a `file` that an image with this shorter `side` reaches.
fn for_images(file: &Table, algorithm: Algorithm, side: Option<i64>, problem: &Problem) -> Table {
    let least = |group: &Value| group.get("side").and_then(Value::as_integer);
    let reached =
        |group: &&Value| least(group).zip(side).is_some_and(|(least, side)| side >= least);
    let mut groups: Vec<_> = file.values().filter(reached).collect();
    groups.sort_by_key(|group| least(group));
    groups.extend((side.is_some() && problem.is_atari()).then(|| &file["atari"]));
    groups.into_iter().flat_map(|group| sections(group, algorithm)).collect()
}

/// The settings in the sections of a `file` that serve `algorithm`.
fn sections(file: &Value, algorithm: Algorithm) -> Table {
    let serves =
        |heading: &str| heading == "all" || heading.split(' ').any(|name| name == algorithm.name());
    let all = file.as_table().into_iter().flatten();
    let mut sections: Vec<_> = all.filter(|(heading, _)| serves(heading)).collect();
    // The fewer algorithms a section serves, the later it counts.
    sections.sort_by_key(|(heading, _)| {
        (*heading != "all", std::cmp::Reverse(heading.split(' ').count()))
    });
    sections
        .into_iter()
        .filter_map(|(_, section)| section.as_table())
        .flat_map(Table::clone)
        .collect()
}

/// The parts of a config file.
#[derive(Debug, Default, serde::Deserialize)]
pub struct ConfigFile {
    /// The algorithm's name.
    pub algorithm: Option<String>,
    /// The environment, as [`Problem::named`] takes it.
    pub environment: Option<String>,
    /// The name of an environment that was an object in the user's program.
    pub environment_object: Option<String>,
    /// How to read the model, if the environment is one.
    #[serde(default)]
    pub model: ModelOptions,
    /// All the rest.
    #[serde(flatten)]
    pub settings: Table,
}

impl ConfigFile {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let refuse =
            |cause: &dyn std::fmt::Display| Error::Input(format!("{}: {cause}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| refuse(&error))?;
        let mut file: Self = toml::from_str(&text).map_err(|error| refuse(&error))?;
        if file.settings.get("init").and_then(Value::as_str) == Some(attachments::AGENT) {
            let copy = std::path::absolute(path.with_file_name(super::folder::INIT));
            file.settings
                .extend(copy.map(|copy| ("init".into(), copy.display().to_string().into())));
        }
        super::migrate(file.algorithm.as_deref().unwrap_or_default(), &mut file.settings);
        Ok(file)
    }

    /// Whether making the environment `name` would import a Python module.
    pub fn imports_module(name: &str) -> bool {
        match name.strip_prefix("gym:") {
            Some(id) => id.contains(':'),
            None => {
                name.contains(':') && (source::script(name).is_some() || !source::is_model(name))
            }
        }
    }

    /// The same with the text of its `kwargs`, which a wrapper of other libraries may take for ids.
    pub fn may_import(name: &str, kwargs: &str) -> bool {
        Self::imports_module(name) || kwargs.contains(':')
    }

    /// As [`ConfigFile::problem`], for a run's folder. That may come from someone else, so it
    /// cannot have a module imported.
    pub fn stored_problem(&self, host: &super::Host) -> Result<Problem> {
        let kwargs = kwargs_in(&self.settings, "env_kwargs")?.to_string();
        match self.environment.as_deref().filter(|name| Self::may_import(name, &kwargs)) {
            Some(name) => Err(Error::Input(format!(
                "this run's environment, {name}, imports a module, or may by its arguments; if you trust it, name it with \
                 --env (in Python, env=)"
            ))),
            None => self.problem(host),
        }
    }

    /// The environment that it names.
    pub fn problem(&self, host: &super::Host) -> Result<Problem> {
        match (&self.environment, &self.environment_object) {
            (Some(name), _) => Problem::named_with(
                name,
                &self.model,
                &kwargs_in(&self.settings, "env_kwargs")?,
                host,
            ),
            (None, Some(name)) => Err(Error::Input(format!(
                "this run's environment, {name}, was an object in a program; give it again, as env= \
                 in Python or with --env gym:MODULE:CLASS"
            ))),
            (None, None) => Err(Error::Input("name an environment, such as CartPole-v1".into())),
        }
    }
}
