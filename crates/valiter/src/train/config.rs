//! A run's complete settings: the defaults, then the tuned ones or a preset, then the user's.

use std::path::Path;
use std::sync::LazyLock;

use toml::{Table, Value};
use valiter_learn::neural::Picture;
use valiter_learn::settings::Preset;
use valiter_learn::{Algorithm, Settings};
use valiter_mdp::did_you_mean;

use super::Problem;
use crate::source::ModelOptions;
use crate::{Error, Result};

static DEFAULTS: LazyLock<Value> =
    LazyLock::new(|| toml::from_str(include_str!("defaults.toml")).expect("valid TOML"));
static PIXELS: LazyLock<Table> =
    LazyLock::new(|| include_str!("pixels.toml").parse().expect("valid TOML"));
static SB3: LazyLock<Table> =
    LazyLock::new(|| include_str!("sb3.toml").parse().expect("valid TOML"));
static TUNED: LazyLock<Table> =
    LazyLock::new(|| include_str!("tuned.toml").parse().expect("valid TOML"));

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
        let algorithm = Self::find(algorithm)?;
        let mut config = Self { algorithm, settings: Settings::default(), table: Table::new() };
        config.apply(&Self::defaults(algorithm))?;
        if let Some(name) = given.keys().find(|name| !config.takes(name)) {
            return Err(config.unknown(name));
        }
        let mut given = Self::spell_out(algorithm, given.clone())?;
        if given.contains_key("convolutions") && given.contains_key("net_arch") {
            // Together they state every layer.
            given.entry("features_dim").or_insert(0.into());
        }
        given.get("preset").map(|preset| config.set("preset", preset)).transpose()?;
        let observations =
            if algorithm.is_classical() { None } else { problem.observations(&config.settings)? };
        let side = observations.as_ref().and_then(Picture::by_default).map(|it| it.side() as i64);
        config.apply(&for_images(&PIXELS, algorithm, side, problem))?;
        if config.settings.preset == Preset::Sb3 {
            let layers = given.get("convolutions").and_then(Value::as_array);
            let side = side.filter(|_| !layers.is_some_and(Vec::is_empty));
            let mut preset = sections(&SB3["plain"], algorithm);
            preset.extend(for_images(&SB3, algorithm, side, problem));
            // As if they were given, so that no default of ours replaces them.
            given = preset.into_iter().chain(given).collect();
        } else if let Some(tuned) = tuned(algorithm, problem) {
            config.apply(tuned)?;
        }
        if let Problem::Model { mdp, .. } = problem
            && let Some(gamma) = mdp.gamma
        {
            config.set("gamma", &gamma.into())?;
        }
        config.apply(&given)?;
        if config.settings.terminal_on_life_loss && !problem.is_atari() {
            let name = problem.name();
            return Err(Error::Input(format!(
                "terminal_on_life_loss needs an Atari game that is given by its id, not {name}"
            )));
        }
        super::tailoring::tailor(&mut config, problem, &given)?;
        for (name, count) in SPACINGS {
            if !config.table.contains_key(name) {
                config.set(name, &(config.settings.steps.div_ceil(count) as i64).into())?;
            }
        }
        Ok(config)
    }

    /// The settings that apply to `algorithm`, with the values for an environment that has no tuned
    /// ones. `log_every` and `eval_every` apply too, and follow from `steps`.
    pub fn defaults(algorithm: Algorithm) -> Table {
        sections(&DEFAULTS, algorithm)
    }

    /// Replaces the name of a network by the settings that it stands for.
    pub(crate) fn spell_out(algorithm: Algorithm, mut given: Table) -> Result<Table> {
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
    pub(crate) fn find(name: &str) -> Result<Algorithm> {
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

    fn takes(&self, name: &str) -> bool {
        self.table.contains_key(name) || Self::follows_steps(name)
    }

    /// Whether the setting `name` applies to every algorithm, with a default that `steps` decides.
    pub(crate) fn follows_steps(name: &str) -> bool {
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
    pub(crate) fn to_text(&self, problem: &Problem) -> String {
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

/// The settings that were tuned for exactly this problem, and not just for its name.
fn tuned(algorithm: Algorithm, problem: &Problem) -> Option<&'static Table> {
    let name = problem.name();
    let is_genuine = match problem {
        Problem::BuiltIn(_) => true,
        Problem::Model { .. } => problem.source() == Some((name.into(), ModelOptions::default())),
        Problem::Foreign(factory) => TUNED["recipes"].get(name)?.as_str()? == factory.recipe()?,
    };
    TUNED.get(algorithm.name())?.get(name)?.as_table().filter(|_| is_genuine)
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
        super::migrate(file.algorithm.as_deref().unwrap_or_default(), &mut file.settings);
        Ok(file)
    }

    /// Whether making the environment `name` would import a Python module.
    pub fn imports_module(name: &str) -> bool {
        match name.strip_prefix("gym:") {
            Some(id) => id.contains(':'),
            None => name.contains(':') && !crate::source::is_model(name),
        }
    }

    /// As [`ConfigFile::problem`], for a run's folder. That may come from someone else, so it
    /// cannot have a module imported.
    pub fn stored_problem(&self, host: &super::Host) -> Result<Problem> {
        match self.environment.as_deref().filter(|name| Self::imports_module(name)) {
            Some(name) => Err(Error::Input(format!(
                "this run's environment, {name}, imports a module; if you trust it, name it with \
                 --env (in Python, env=)"
            ))),
            None => self.problem(host),
        }
    }

    /// The environment that it names.
    pub fn problem(&self, host: &super::Host) -> Result<Problem> {
        match (&self.environment, &self.environment_object) {
            (Some(name), _) => Problem::named(name, &self.model, host),
            (None, Some(name)) => Err(Error::Input(format!(
                "this run's environment, {name}, was an object in a program; give it again, as env= \
                 in Python or with --env gym:MODULE:CLASS"
            ))),
            (None, None) => Err(Error::Input("name an environment, such as CartPole-v1".into())),
        }
    }
}
