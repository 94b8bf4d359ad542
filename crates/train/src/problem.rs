//! What a run learns on.

use std::sync::Arc;

use toml::{Table, Value};
use valiter_env::{Environment, Environments, Space, Spec};
use valiter_learn::Settings;
use valiter_learn::settings::Criterion;
use valiter_mdp::{Mdp, Simulator, did_you_mean};
use valiter_problems::envs;
use valiter_problems::models::Grid;

use super::simulated::{Simulated, checksum};
use crate::animation::Renderer;
use crate::rules::{Rules, View};
use crate::source::{self, ModelOptions, Source};
use crate::{Error, Result};

/// A source of copies of one environment.
#[derive(Clone)]
pub enum Problem {
    /// A built-in environment.
    BuiltIn(&'static envs::Listing),
    /// A known model, to simulate.
    Model {
        /// What messages call it.
        name: String,
        /// The model.
        mdp: Arc<Mdp>,
        /// Its map, if it is a grid world.
        grid: Option<Arc<Grid>>,
        /// Where to find it again, unless it was built in memory.
        source: Option<(String, Box<ModelOptions>)>,
    },
    /// A model given as rules, to simulate.
    Rules(Simulated),
    /// An environment of the caller's, such as a Gymnasium one.
    Foreign(Arc<dyn Factory>),
}

/// Makes copies of an environment that valiter does not hold itself.
pub trait Factory: Send + Sync {
    /// What messages call it.
    fn name(&self) -> &str;

    /// The text from which [`Problem::named`] makes it again, if there is one.
    fn source(&self) -> Option<String> {
        None
    }

    /// Whether it is an Atari game under the standard preprocessing, which has its own defaults.
    fn is_atari(&self) -> bool {
        false
    }

    /// What tells it from every other environment, in this process and in the next. Without one, a
    /// sweep reuses none of its runs.
    fn fingerprint(&self) -> Option<String> {
        None
    }

    /// What a cluster's workers make it from, where it has no [`source`](Self::source).
    fn pack(&self) -> Result<Vec<u8>> {
        Err(Error::Input(format!("{} cannot be sent to another machine", self.name())))
    }

    /// Its observations and actions, which the defaults depend on.
    fn spaces(&self, settings: &Settings) -> Result<(Space, Space)> {
        Ok(spaces_of(self.open(settings)?.spec()))
    }

    /// The time limit that its copies come with.
    fn own_limit(&self, settings: &Settings) -> Result<Option<u64>> {
        self.open(settings).map(|copy| copy.spec().own_limit.or(copy.spec().max_episode_steps))
    }

    /// A new copy.
    fn open(&self, settings: &Settings) -> Result<Box<dyn Environment>>;

    /// The keyword arguments that it was made with.
    fn kwargs(&self) -> Table {
        Table::new()
    }

    /// The same with other keyword arguments.
    fn with_kwargs(&self, _kwargs: &Table) -> Result<Arc<dyn Factory>> {
        Err(Error::Input(format!("{} takes no keyword arguments", self.name())))
    }

    /// What the user should know before a run on it.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// The number of its copies, if it is a vector environment that comes with them.
    fn copies(&self) -> Option<usize> {
        None
    }

    /// Whether it can be opened while it is in use. If not, a run is evaluated only once it is over.
    fn can_reopen(&self) -> bool {
        true
    }

    /// `count` new copies to learn on, which may be one vector environment.
    fn open_copies(&self, settings: &Settings, count: usize) -> Result<Environments> {
        (0..count).map(|_| self.open(settings)).collect::<Result<_>>().map(Environments::Single)
    }

    /// A new copy to play whole episodes in, or a small vector of them.
    fn open_to_play(&self, settings: &Settings) -> Result<Environments> {
        Ok(vec![self.open(settings)?].into())
    }

    /// A new copy, and its renderer if it can draw itself.
    fn open_with_renderer(
        &self,
        settings: &Settings,
    ) -> Result<(Box<dyn Environment>, Option<Renderer>)> {
        Ok((self.open(settings)?, None))
    }
}

fn spaces_of(spec: &Spec) -> (Space, Space) {
    (spec.observations.clone(), spec.actions.clone())
}

/// The factory behind [`Problem::custom`].
struct Custom<F>(String, F);

impl<E: Environment + 'static, F: Fn() -> E + Send + Sync> Factory for Custom<F> {
    fn name(&self) -> &str {
        &self.0
    }

    fn open(&self, _: &Settings) -> Result<Box<dyn Environment>> {
        Ok(Box::new(self.1()))
    }
}

impl From<Arc<Mdp>> for Problem {
    fn from(mdp: Arc<Mdp>) -> Self {
        Self::Model { name: "the model".into(), mdp, grid: None, source: None }
    }
}

impl From<Rules> for Problem {
    fn from(rules: Rules) -> Self {
        Self::Rules(Simulated {
            name: "the model".into(),
            rules,
            source: None,
            view: View::default(),
        })
    }
}

/// A built-in environment or model, or a model file.
impl std::str::FromStr for Problem {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::named(name, &ModelOptions::default(), &Host::default())
    }
}

/// What the program around valiter adds to it.
#[derive(Clone, Copy, Default)]
#[allow(clippy::type_complexity)]
pub struct Host {
    /// Looks up a Gymnasium id, and gives it keyword arguments.
    pub gymnasium: Option<fn(&str, &Table) -> Result<Arc<dyn Factory>>>,
    /// The command that runs valiter with all of these in another process.
    pub worker: Option<fn() -> Result<std::process::Command>>,
    /// Runs the whole work of a new thread that may call into the program's environments.
    pub adopt: Option<fn(&mut (dyn FnMut() + Send))>,
    /// Prints more about an [`Error::Foreign`], such as its traceback.
    pub explain: Option<fn(&(dyn std::error::Error + 'static))>,
}

impl Problem {
    /// Your own environment. `make` gives a new copy each time that it is called.
    pub fn custom<E: Environment + 'static>(make: impl Fn() -> E + Send + Sync + 'static) -> Self {
        Self::Foreign(Arc::new(Custom(make().spec().name.clone(), make)))
    }

    /// The built-in environment, model file, built-in model or Gymnasium id with this `name`, in
    /// that order. `gym:ID` goes straight to Gymnasium.
    pub fn named(name: &str, options: &ModelOptions, host: &Host) -> Result<Self> {
        Self::named_with(name, options, &Table::new(), host)
    }

    /// The same with keyword arguments, which make a built-in environment's name Gymnasium's.
    pub fn named_with(
        name: &str,
        options: &ModelOptions,
        kwargs: &Table,
        host: &Host,
    ) -> Result<Self> {
        let listing = envs::find(name);
        let namesake = listing.filter(|_| !kwargs.is_empty()).map(|listing| listing.id);
        let (id, listing) =
            (name.strip_prefix("gym:").or(namesake), listing.filter(|_| kwargs.is_empty()));
        if id.is_none() && listing.is_none() && source::is_model(name) {
            // A run may be resumed from another working folder.
            let whole =
                |path: &std::path::Path| path.canonicalize().ok().filter(|path| path.is_file());
            let place = whole(name.as_ref()).map_or(name.into(), |path| path.display().to_string());
            let reward_file = options.reward_file.as_deref().and_then(whole);
            let source = Some((place, Box::new(ModelOptions { reward_file, ..options.clone() })));
            let problem = match source::find(name, options)? {
                Source::Rules(rules) => Self::Rules(Simulated {
                    name: name.into(),
                    rules,
                    source,
                    view: View::default(),
                }),
                Source::Stored(model) => {
                    let (mdp, grid) = (Arc::new(model.mdp), model.grid.map(Arc::new));
                    Self::Model { name: name.into(), mdp, grid, source }
                }
            };
            return problem.with_kwargs(kwargs);
        }
        if *options != ModelOptions::default() {
            return Err(Error::Input(format!(
                "{name} is no model, so the flags for reading one do not apply"
            )));
        }
        let unknown = |more: &str| {
            let models = valiter_problems::models::CATALOGUE.iter().map(|model| model.name);
            let advice =
                did_you_mean(name, envs::CATALOGUE.iter().map(|listing| listing.id).chain(models));
            Error::Input(format!(
                "'{name}' is no file and no built-in environment or model{advice}\n{more}"
            ))
        };
        const PACKAGE: &str = "Gymnasium environments need the Python package: in valiter's clone, \
            pip install '.[gym]', or '.[atari]' for Atari games";
        match (listing, id, host.gymnasium) {
            (Some(listing), ..) => Ok(Self::BuiltIn(listing)),
            (_, Some(id), Some(find)) => find(id, kwargs).map(Self::Foreign),
            (_, Some(_), None) => Err(Error::Input(PACKAGE.into())),
            (_, None, Some(find)) => match find(name, kwargs) {
                Err(Error::Input(message)) => Err(unknown(&message)),
                found => found.map(Self::Foreign),
            },
            (_, None, None) => Err(unknown(PACKAGE)),
        }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        match self {
            Self::BuiltIn(listing) => listing.id,
            Self::Model { name, .. } | Self::Rules(Simulated { name, .. }) => name,
            Self::Foreign(factory) => factory.name(),
        }
    }

    /// See [`Factory::kwargs`].
    pub fn kwargs(&self) -> Table {
        if let Self::Foreign(factory) = self { factory.kwargs() } else { Table::new() }
    }

    /// The same with these keyword arguments.
    pub fn with_kwargs(&self, kwargs: &Table) -> Result<Self> {
        self.with_kwargs_in(kwargs, &Host::default())
    }

    #[doc(hidden)]
    pub fn with_kwargs_in(&self, kwargs: &Table, host: &Host) -> Result<Self> {
        match self {
            // As text, in which NaN equals itself.
            _ if kwargs.to_string() == self.kwargs().to_string() => Ok(self.clone()),
            Self::Foreign(factory) => factory.with_kwargs(kwargs).map(Self::Foreign),
            Self::BuiltIn(listing) => {
                Self::named_with(listing.id, &ModelOptions::default(), kwargs, host)
            }
            Self::Model { name, .. } | Self::Rules(Simulated { name, .. }) => {
                Err(Error::Input(format!(
                    "{name} is a model, and takes no keyword arguments; a built-in model's parameters \
                 follow its name, as in gambler:goal=20"
                )))
            }
        }
    }

    /// See [`Factory::copies`].
    pub(crate) fn copies(&self) -> Option<usize> {
        if let Self::Foreign(factory) = self { factory.copies() } else { None }
    }

    /// See [`Factory::can_reopen`].
    #[doc(hidden)]
    pub fn can_reopen(&self) -> bool {
        !matches!(self, Self::Foreign(factory) if !factory.can_reopen())
    }

    /// Its observations and actions, unless it is a model.
    pub(crate) fn spaces(&self, settings: &Settings) -> Result<Option<(Space, Space)>> {
        match self {
            Self::BuiltIn(listing) => Ok(Some(spaces_of((listing.make)().spec()))),
            Self::Model { .. } | Self::Rules(_) => Ok(None),
            Self::Foreign(factory) => factory.spaces(settings).map(Some),
        }
    }

    /// See [`Factory::own_limit`].
    pub(crate) fn own_limit(&self, settings: &Settings) -> Result<Option<u64>> {
        match self {
            Self::BuiltIn(listing) => Ok((listing.make)().spec().max_episode_steps),
            Self::Model { mdp, .. } => Ok(mdp.max_episode_steps),
            Self::Rules(own) => Ok(own.view.horizon.map(|stages| stages as u64)),
            Self::Foreign(factory) => factory.own_limit(settings),
        }
    }

    /// See [`Factory::is_atari`].
    pub fn is_atari(&self) -> bool {
        matches!(self, Self::Foreign(factory) if factory.is_atari())
    }

    /// The arguments from which [`named`](Self::named) makes it again, if there are any.
    pub fn source(&self) -> Option<(String, ModelOptions)> {
        match self {
            Self::BuiltIn(listing) => Some((listing.id.into(), ModelOptions::default())),
            Self::Model { source, .. } | Self::Rules(Simulated { source, .. }) => {
                source.clone().map(|(name, options)| (name, *options))
            }
            Self::Foreign(factory) => factory.source().map(|name| (name, ModelOptions::default())),
        }
    }

    /// What must stay the same for a run on it to go on.
    #[doc(hidden)]
    pub fn identity(&self) -> String {
        match self {
            Self::BuiltIn(listing) => listing.id.into(),
            Self::Foreign(_) => "not built in".into(),
            Self::Rules(own) => {
                format!("rules with the checksum {:08x}", checksum(own.rules.definition()))
            }
            Self::Model { mdp, .. } => {
                let mut sum = crc32fast::Hasher::new();
                let Mdp { minimize, gamma, max_episode_steps: limit, .. } = **mdp;
                let labels = Simulator::label_checksum(mdp);
                sum.update(format!("{minimize} {gamma:?} {limit:?} {labels:?}").as_bytes());
                sum.update(bytemuck::cast_slice(&mdp.start()));
                for &(state, value) in mdp.terminal_values() {
                    sum.update(bytemuck::cast_slice(&[f64::from(state), value]));
                }
                let (mut block, states) = (Vec::new(), mdp.states().len());
                for state in 0..states {
                    for pair in mdp.pairs(state) {
                        block.push([state as f64, mdp.action(pair) as f64, mdp.rewards()[pair]]);
                        block.extend(mdp.outcomes(pair).map(|it| {
                            let next = 2.0 * f64::from(it.next) + f64::from(it.terminated);
                            [next, it.probability, it.reward]
                        }));
                    }
                    if block.len() >= 1024 || state + 1 == states {
                        sum.update(bytemuck::cast_slice(&block));
                        block.clear();
                    }
                }
                format!("a model with the checksum {:08x}", sum.finalize())
            }
        }
    }

    /// `count` new single copies, to learn on.
    pub fn open(&self, settings: &Settings, count: usize) -> Result<Vec<Box<dyn Environment>>> {
        match self {
            Self::BuiltIn(listing) => {
                Ok((0..count).map(|_| Box::new((listing.make)()) as _).collect())
            }
            Self::Model { name, mdp, .. } => {
                let simulator = simulator(mdp, name, settings)?;
                Ok((0..count).map(|_| Box::new(simulator.clone()) as _).collect())
            }
            Self::Rules(own) => {
                let simulator = own.simulator()?;
                Ok((0..count).map(|_| Box::new(simulator.clone()) as _).collect())
            }
            Self::Foreign(factory) => (0..count).map(|_| factory.open(settings)).collect(),
        }
    }

    /// The same in whichever form steps them best, which may be one vector environment.
    pub fn open_copies(&self, settings: &Settings, count: usize) -> Result<Environments> {
        match self {
            Self::Foreign(factory) => factory.open_copies(settings, count),
            _ => self.open(settings, count).map(Environments::Single),
        }
    }

    /// One new copy, in this process, whose episodes are whole and whose rewards are undiscounted.
    pub(crate) fn open_one(&self, settings: &Settings) -> Result<Box<dyn Environment>> {
        match self {
            Self::BuiltIn(listing) => Ok(Box::new((listing.make)())),
            Self::Model { name, mdp, .. } => Ok(Box::new(Simulator::new(mdp, name)?)),
            Self::Rules(own) => Ok(Box::new(own.simulator()?)),
            Self::Foreign(factory) => factory.open(&whole_episodes(settings)),
        }
    }

    /// The same, or a small vector of such copies.
    pub(crate) fn open_to_play(&self, settings: &Settings) -> Result<Environments> {
        match self {
            Self::Foreign(factory) => factory.open_to_play(&whole_episodes(settings)),
            _ => Ok(vec![self.open_one(settings)?].into()),
        }
    }
}

fn whole_episodes(settings: &Settings) -> Settings {
    Settings { processes: Default::default(), terminal_on_life_loss: false, ..settings.clone() }
}

/// The keyword arguments that the setting `name` holds.
pub fn kwargs_in(settings: &Table, name: &str) -> Result<Table> {
    match settings.get(name) {
        None => Ok(Table::new()),
        Some(Value::Table(kwargs)) => Ok(kwargs.clone()),
        Some(other) => {
            Err(Error::Input(format!("{name} must be a table of names and values, not {other}")))
        }
    }
}

/// The simulator in which a learner with these `settings` finds the values of `mdp`.
pub(super) fn simulator(mdp: &Mdp, name: &str, settings: &Settings) -> Result<Simulator> {
    let gamma = if settings.criterion == Criterion::Average { 1.0 } else { settings.gamma };
    Ok(Simulator::discounting(mdp, name, gamma)?)
}
