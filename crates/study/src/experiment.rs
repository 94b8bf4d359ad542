//! An experiment: one environment, algorithm and choice of settings, and the folder of its seeds.
//!
//! The folder's name carries a checksum of all that the study says about its runs. So sweeping again
//! finds the runs that it already has, and a changed study never mixes with the old one's results.

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use toml::Table;

use super::plan::Plan;
use crate::train::folder::CONFIG;
use crate::train::{
    Algorithm, Attachments, Config, ConfigFile, Host, MEASUREMENT_SETTINGS, Problem, Run, migrate,
};
use crate::{Error, Result};

/// One of a study's environments.
#[derive(Clone)]
pub(super) struct Task {
    pub problem: Problem,
    /// Its place among the study's.
    pub number: usize,
    /// What tables and reports call it.
    pub title: String,
    /// What tells it from other environments of its name.
    pub variant: String,
    /// Whether the variant will be the same in the next sweep.
    pub is_identified: bool,
}

impl Task {
    pub fn new(problem: Problem, number: usize, title: Option<String>) -> Self {
        let known = match &problem {
            Problem::Foreign(factory) => factory.fingerprint(),
            _ => Some(problem.identity()),
        };
        let unique = || {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            format!("unidentified {}-{}", now.as_micros(), number + 1)
        };
        let title = title.unwrap_or_else(|| problem.name().into());
        let (is_identified, variant) = (known.is_some(), known.unwrap_or_else(unique));
        Self { problem, number, title, variant, is_identified }
    }

    /// Whether it is a Gymnasium id that names no module, and so belongs to a library.
    fn is_plain_id(&self) -> bool {
        let Problem::Foreign(factory) = &self.problem else { return false };
        factory.source().is_some_and(|name| !ConfigFile::imports_module(&name))
    }
}

pub(super) struct Experiment {
    pub task: Task,
    pub algorithm: &'static str,
    pub settings: Table,
    pub attachments: Attachments,
    /// The settings that came from a grid.
    pub varied: Table,
    pub name: String,
    /// The name of its folder in sweeps that knew a library's environment by its id alone.
    name_by_id: Option<String>,
    /// The name of its folder where that of `name` holds runs under another release's defaults.
    name_by_defaults: String,
    /// Every setting that shapes its runs, given or not.
    complete: Table,
    config: String,
}

impl Experiment {
    /// Checks the settings as far as a run does before its first step.
    pub fn new(
        task: &Task,
        algorithm: Algorithm,
        (given, varied): (Table, Table),
        eval_env: Option<Problem>,
        host: &Host,
    ) -> Result<Self> {
        let Task { problem, title, variant, .. } = task;
        let (algorithm, settings) = (algorithm.name(), Config::spell_out(algorithm, given)?);
        if settings.contains_key("seed") {
            return Err(Error::Input("give the seeds at the top of the study, as seeds".into()));
        }
        let open = |settings: &Table| {
            let attachments = Attachments { init: None, eval_env: eval_env.clone() };
            Run::with(algorithm, problem.clone(), settings, attachments, host)
        };
        let mut run =
            open(&settings).map_err(|error| error.within(&format!("{algorithm} on {title}")))?;
        let mut attachments = run.attachments().clone();
        if let Some(only) = attachments.eval_env.iter().chain([problem]).find(|it| !it.can_reopen())
        {
            let name = only.name();
            return Err(Error::Input(format!(
                "{name} cannot be copied; give a function that makes it"
            )));
        }
        // The run's own forms are the same however a value was typed, and hold a policy file's contents.
        let complete = &run.config().table;
        let plain = |given: &Table| -> Table {
            given.keys().map(|name| (name.clone(), complete[name].clone())).collect()
        };
        let varied = Config::spell_out(run.config().algorithm, varied.clone()).map(|spelt| {
            if varied.get("net_arch").is_some_and(toml::Value::is_table) { spelt } else { varied }
        })?;
        let (mut settings, varied) = (plain(&settings), plain(&varied));
        let telling =
            settings.iter().filter(|(name, _)| !Run::RESOURCE_SETTINGS.contains(&name.as_str()));
        let mut telling: Vec<_> = telling.map(|(name, value)| format!("{name}={value}")).collect();
        telling.sort();
        // A name says too little: the file or the code behind it may have changed.
        telling.extend(
            attachments.init.iter().map(|init| format!("init {:08x}", crc32fast::hash(init))),
        );
        telling
            .extend(attachments.eval_env.iter().map(|it| Task::new(it.clone(), 0, None).variant));
        if run.config().settings.eval_env.is_empty() {
            // It follows from `eval_env_kwargs` alone, and each run makes it so again.
            attachments.eval_env = None;
        }
        if let Some(spacing) =
            grades_for_a_curve(&run).filter(|_| !settings.contains_key("eval_every"))
        {
            settings.insert("eval_every".into(), spacing.into());
            run = open(&settings)?;
        }

        let environment = problem.name().rsplit(['/', '\\']).next().unwrap_or_default();
        let parts = varied.iter().map(|(name, value)| format!(" {name}={value}"));
        let readable = format!("{algorithm} {environment}{}", parts.collect::<String>());
        let kept = |letter: char| letter.is_ascii_alphanumeric() || "=._".contains(letter);
        let words: Vec<_> = readable.split(|it| !kept(it)).filter(|it| !it.is_empty()).collect();
        let name = |variant: &str| {
            let whole = format!("{algorithm} {} {variant} {telling:?}", problem.name());
            format!("{:.100}-{:08x}", words.join("-"), crc32fast::hash(whole.as_bytes()))
        };
        let mut complete = run.config().table.clone();
        complete.retain(|name, _| {
            !Run::CHANGEABLE_ON_RESUME.contains(&name)
                && !MEASUREMENT_SETTINGS.contains(&name)
                && name != "eval_every"
        });
        Ok(Self {
            name: name(variant),
            name_by_defaults: name(&format!("{variant} {complete}")),
            complete,
            name_by_id: task.is_plain_id().then(|| name("not built in")),
            config: run.config().to_text(problem),
            task: task.clone(),
            algorithm,
            settings,
            attachments,
            varied,
        })
    }

    /// Whether another process can open its `eval_env` by name, if it has one.
    pub fn is_named(&self) -> bool {
        self.attachments.eval_env.iter().all(|problem| problem.source().is_some())
    }

    /// Its folder in `out`: one that holds its runs already, or else a new one.
    pub fn folder(&self, out: &Path) -> PathBuf {
        let (usual, other) = (out.join(&self.name), out.join(&self.name_by_defaults));
        let by_id = self.name_by_id.as_ref().map(|name| out.join(name));
        let known = [Some(other.clone()), by_id, Some(usual.clone())];
        let found = known.into_iter().flatten().find(|it| it.is_dir() && self.owns(it));
        found.unwrap_or(if usual.is_dir() { other } else { usual })
    }

    /// Whether nothing in `folder` shows its runs to be others than this experiment would make.
    fn owns(&self, folder: &Path) -> bool {
        let stored = match Plan::read(folder) {
            Some(plan) if plan.variant != self.task.variant => return false,
            Some(plan) => plan.config.parse().ok(),
            None => folder.read_dir().into_iter().flatten().flatten().find_map(|run| {
                std::fs::read_to_string(run.path().join(CONFIG)).ok()?.parse::<Table>().ok()
            }),
        };
        let mut stored = stored.unwrap_or_default();
        migrate(self.algorithm, &mut stored);
        self.complete.iter().all(|(name, value)| stored.get(name).is_none_or(|it| it == value))
    }

    pub fn plan(&self, seeds: &[i64]) -> Plan {
        let Task { title, variant, .. } = self.task.clone();
        Plan { title, variant, seeds: seeds.into(), config: self.config.clone() }
    }
}

/// A short run on its own is graded only once, but a sweep is there for its curves. On a small model
/// the grades take less time than writing the folder, and they change nothing that a table learns.
fn grades_for_a_curve(run: &Run) -> Option<i64> {
    const SMALL_OUTCOMES: usize = 5000;
    let Config { algorithm, settings, .. } = run.config();
    let Problem::Model { mdp, .. } = run.problem() else { return None };
    let is_cheap = settings.grade && mdp.outcome_count() <= SMALL_OUTCOMES;
    (is_cheap && algorithm.is_classical()).then(|| settings.steps.div_ceil(20) as i64)
}
