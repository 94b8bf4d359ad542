//! A study's runs on other machines, which share no disk with this one.
//!
//! A worker is sent an environment, a job and what the run's folder holds so far. It sends the folder
//! back after each checkpoint, so a run whose worker is lost goes on elsewhere as it would after a kill.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use valiter_formats::{Format, ReadOptions};

use super::Study;
use super::trial::{Job, Trial};
use crate::source::ModelOptions;
use crate::train::folder::{FILES, Folder};
use crate::train::{Attachments, Factory, Host, Poll, Problem, Simulated};
use crate::{Error, Result};

/// A run fails once it has lost this many workers with no checkpoint between them.
const MOST_LOSSES: usize = 3;

/// The files of a run's folder, by name.
pub type Files = Vec<(String, Vec<u8>)>;

/// Other machines, which have been sent the [`PackedEnvironment`] for each of a study's environments.
pub trait Cluster: Send + Sync {
    /// How many runs they can take at once.
    fn cores(&self) -> usize;

    /// One core's worker, until it is dropped.
    fn worker(&self) -> Result<Box<dyn Worker>>;
}

/// Joins the Ray cluster at an address, and sends it a study's environments.
pub type Connect = fn(&str, Vec<PackedEnvironment>) -> Result<Box<dyn Cluster>>;

/// A worker on another machine.
pub trait Worker {
    /// Has it call [`finish_job`] on the environment with this number, in a folder that holds `files`.
    fn start(&mut self, number: usize, job: &str, files: Files) -> Result<()>;

    /// Waits a moment, and tells how the job stands. After a `stop`, it saves and ends.
    fn poll(&mut self, stop: bool) -> Result<JobStatus>;
}

/// How a worker's job stands.
pub enum JobStatus {
    /// It goes on. The folder comes along if it has a new checkpoint.
    Working(Files),
    /// It is over, with a message if it failed.
    Ended(Files, Option<String>),
    /// The worker has gone, for this reason. The next start finds another.
    Lost(String),
}

/// An environment on its way to another machine.
pub struct PackedEnvironment {
    /// What it is.
    pub label: String,
    /// A model as npz, or what [`Factory::pack`] gave.
    pub contents: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
enum Label {
    /// With its keyword arguments, as TOML.
    Named(String, String),
    Model {
        name: String,
        source: Option<(String, Box<ModelOptions>)>,
        identity: String,
    },
    Rules(String, Option<(String, Box<ModelOptions>)>),
    Object,
}

fn failed(cause: impl ToString) -> Error {
    Error::Failed(cause.to_string())
}

impl PackedEnvironment {
    fn pack(problem: &Problem) -> Result<Self> {
        let (label, contents) = match (problem, problem.source()) {
            (Problem::Model { name, mdp, source, .. }, _) => {
                let (name, source, identity) = (name.clone(), source.clone(), problem.identity());
                (Label::Model { name, source, identity }, valiter_formats::to_npz(mdp))
            }
            (Problem::Rules(Simulated { name, rules, source, .. }), _) => {
                (Label::Rules(name.clone(), source.clone()), crate::rules::to_npz(rules))
            }
            (Problem::Foreign(factory), None) => (Label::Object, factory.pack()?),
            (_, source) => (
                Label::Named(source.unwrap_or_default().0, problem.kwargs().to_string()),
                Vec::new(),
            ),
        };
        Ok(Self { label: serde_json::to_string(&label).map_err(failed)?, contents })
    }

    /// The environment again. `object` undoes [`Factory::pack`].
    pub fn unpack(
        &self,
        host: &Host,
        object: impl FnOnce(&[u8]) -> Result<Arc<dyn Factory>>,
    ) -> Result<Problem> {
        match serde_json::from_str(&self.label).map_err(failed)? {
            Label::Named(name, kwargs) => Problem::named_with(
                &name,
                &ModelOptions::default(),
                &kwargs.parse().map_err(failed)?,
                host,
            ),
            Label::Rules(name, source) => {
                let rules = crate::rules::from_npz(&self.contents)?;
                Ok(Problem::Rules(Simulated { name, rules, source, view: Default::default() }))
            }
            Label::Object => object(&self.contents).map(Problem::Foreign),
            Label::Model { name, source, identity } => {
                let options = ReadOptions::default();
                let mdp = valiter_formats::read_bytes(&self.contents, Format::Npz, &options)?;
                let problem = Problem::Model { name, mdp: Arc::new(mdp), grid: None, source };
                let same = problem.identity() == identity;
                same.then_some(problem).ok_or_else(|| failed("the model changed on its way"))
            }
        }
    }
}

impl Study {
    /// Joins the Ray cluster at `address`, and sends it the study's environments.
    pub fn connect(&self, address: &str, ray: Option<Connect>) -> Result<Box<dyn Cluster>> {
        const PACKAGE: &str =
            "Ray needs the Python package: in valiter's clone, pip install '.[ray]'";
        let connect = ray.ok_or_else(|| Error::Input(PACKAGE.into()))?;
        if !self.experiments.iter().all(|experiment| experiment.is_named()) {
            return Err(Error::Input(
                "on a cluster, eval_env must be a name, such as gym:MODULE:FUNCTION".into(),
            ));
        }
        let packed = self.tasks.iter().map(|task| PackedEnvironment::pack(&task.problem));
        connect(address, packed.collect::<Result<_>>()?)
    }
}

/// A worker's side: starts or resumes `job` in `folder`.
pub fn finish_job(
    job: &str,
    problem: &Problem,
    folder: &Path,
    host: &Host,
    poll: Poll<'_>,
) -> Result<()> {
    let job: Job = toml::from_str(job).map_err(failed)?;
    Job { folder: folder.into(), ..job }.finish(problem, Attachments::default(), host, poll)
}

/// Has the worker in `slot`, or a new one, finish `trial`, and keeps the trial's folder up to date.
pub(super) fn finish_on(
    cluster: &dyn Cluster,
    slot: &mut Option<Box<dyn Worker>>,
    trial: &Trial<'_>,
    host: &Host,
    poll: Poll<'_>,
) -> Result<()> {
    let worker = match slot {
        Some(worker) => worker,
        None => slot.insert(cluster.worker()?),
    };
    if trial.experiment.attachments.init.is_some() {
        // The policy to start from travels in the run's folder.
        trial.job(1).open(
            &trial.experiment.task.problem,
            trial.experiment.attachments.clone(),
            host,
        )?;
    }
    let folder = Folder::claim(&trial.folder)?;
    folder.set_failure(None);
    let job =
        toml::to_string(&Job { folder: Default::default(), ..trial.job(1) }).map_err(failed)?;
    worker.start(trial.experiment.task.number, &job, read(&folder)?)?;
    let mut losses = 0;
    loop {
        let stop = poll().is_err();
        match worker.poll(stop)? {
            JobStatus::Working(files) if files.is_empty() => {}
            JobStatus::Working(files) => {
                write(&folder, &files)?;
                losses = 0;
            }
            JobStatus::Ended(files, failure) => {
                write(&folder, &files)?;
                return failure.map(Error::Failed).map_or(Ok(()), Err);
            }
            JobStatus::Lost(_) if stop => return Err(Error::Interrupted),
            JobStatus::Lost(cause) if losses + 1 == MOST_LOSSES => {
                return Err(failed(format!("it lost {MOST_LOSSES} workers in a row: {cause}")));
            }
            JobStatus::Lost(_) => {
                losses += 1;
                worker.start(trial.experiment.task.number, &job, read(&folder)?)?;
            }
        }
    }
}

fn read(folder: &Folder) -> Result<Files> {
    let present = FILES.into_iter().filter(|name| folder.path.join(name).exists());
    let read = |name: &str| match std::fs::read(folder.path.join(name)) {
        Ok(bytes) => Ok((name.into(), bytes)),
        Err(error) => Err(failed(format!("cannot read {name}: {error}"))),
    };
    present.map(read).collect()
}

/// Takes only the files that a run has, whatever else a worker sends.
fn write(folder: &Folder, files: &Files) -> Result<()> {
    let mut known = FILES.into_iter().filter_map(|name| files.iter().find(|file| file.0 == name));
    known.try_for_each(|(name, bytes)| folder.write(name, bytes))
}
