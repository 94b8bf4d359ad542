//! `valiter.play`.

use std::num::NonZero;
use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use valiter::train::Play;
use valiter::train::animation::Gif;

use super::agent::PyAgent;
use super::host::{LIBRARY, foreign};
use super::run::{maker, table};
use crate::error::raise;

/// The arguments of `valiter.play`, where `None` stands for the default.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct PlayOptions {
    episodes: Option<i64>,
    seed: Option<u64>,
    deterministic: bool,
    mask: Option<bool>,
    max_episode_steps: Option<i64>,
    gif: Option<PathBuf>,
    gif_seconds: Option<f64>,
}

fn count(name: &str, given: Option<i64>) -> PyResult<Option<u64>> {
    let positive = |number| u64::try_from(number).ok().and_then(NonZero::new).map(NonZero::get);
    let refuse = || PyValueError::new_err(format!("{name} must be 1 or more"));
    given.map(|number| positive(number).ok_or_else(refuse)).transpose()
}

/// Lets `policy`, which was loaded from `origin` if at all, play in `environment` or in its own.
#[pyfunction]
pub fn play<'py>(
    policy: &Bound<'py, PyAgent>,
    origin: Option<PathBuf>,
    environment: Option<&Bound<'py, PyAny>>,
    kwargs: Option<&Bound<'py, PyDict>>,
    options: PlayOptions,
) -> PyResult<Bound<'py, PyDict>> {
    let py = policy.py();
    // A copy, as the environment may well ask the same agent for its opponent's moves.
    let mut agent = policy.get().copy(py)?;
    options.mask.iter().for_each(|&required| agent.require_masks(required));
    let own_limit =
        agent.spec().max_episode_steps.filter(|_| environment.is_none() && kwargs.is_none());
    let how = Play {
        episodes: count("episodes", options.episodes)?.unwrap_or(Play::EPISODES),
        seed: options.seed.unwrap_or_default(),
        deterministic: options.deterministic,
        limit: count("max_episode_steps", options.max_episode_steps)?.or(own_limit),
    };
    let seconds = options.gif_seconds.unwrap_or(Gif::SECONDS);
    let gif = options.gif.map(|path| Gif { path, seconds });
    let kwargs = kwargs.map(table).transpose()?;
    let problem = match (environment, environment.and_then(|it| it.extract().ok())) {
        (Some(object), None) => maker(object)?(&kwargs.unwrap_or_default()),
        (_, named) => py.detach(|| agent.problem(origin.as_deref(), named, kwargs, &LIBRARY)),
    };
    let problem = problem.map_err(raise)?;
    let score = py.detach(|| {
        let poll = &mut || Python::attach(|py| py.check_signals()).map_err(foreign);
        agent.play(&problem, how, gif.as_ref(), poll)
    });
    let (score, result) = (score.map_err(raise)?, PyDict::new(py));
    score.figures().try_for_each(|(name, figure)| result.set_item(name, figure))?;
    result.set_item("notes", score.notes())?;
    result.set_item("returns", score.returns)?;
    result.set_item("lengths", score.lengths)?;
    Ok(result)
}
