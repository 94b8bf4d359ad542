//! Learning runs: their settings, their loop and their folder.
//!
//! ```
//! use valiter::train::{Hooks, Problem, Run, toml};
//!
//! let problem = Problem::named("CartPole-v1", &Default::default(), &Default::default())?;
//! let mut run = Run::new("ppo", problem, &toml::toml! { steps = 5000 })?;
//! run.learn(Hooks::default())?;
//! let action = run.agent()?.predict(&[0.0, 0.0, 0.1, 0.0])?;
//! assert!(action == [0.0] || action == [1.0]);
//! # Ok::<(), valiter::Error>(())
//! ```

mod agent;
mod checkpoint;
mod config;
pub(crate) mod folder;
pub mod grading;
mod judge;
mod learners;
mod metrics;
mod onnx;
mod policy_file;
mod problem;
mod progress;
mod run;
mod showing;
mod tailoring;
mod tensorboard;

pub use agent::{Agent, check_observation};
pub use config::{Config, ConfigFile};
pub use folder::unused_folder;
pub use judge::{Play, Score, play};
pub use metrics::Metrics;
pub use problem::{Factory, Host, Problem};
pub use run::{Hooks, Run};
pub use tailoring::as_setting;
pub use toml;
pub use valiter_learn::{Algorithm, Figures, Settings};

use crate::{Error, Result};

/// Asks whether to go on. An error, such as [`Error::Interrupted`], stops the work.
pub type Poll<'a> = &'a mut dyn FnMut() -> Result<()>;

impl From<valiter_env::Error> for Error {
    fn from(error: valiter_env::Error) -> Self {
        match error {
            valiter_env::Error::Invalid(message) => Self::Input(message),
            valiter_env::Error::Foreign(error) => Self::Foreign(error),
        }
    }
}

impl From<valiter_learn::Error> for Error {
    fn from(error: valiter_learn::Error) -> Self {
        match error {
            valiter_learn::Error::Input(message) => Self::Input(message),
            valiter_learn::Error::Diverged(message) => Self::Failed(message),
            valiter_learn::Error::Environment(error) => error.into(),
        }
    }
}
