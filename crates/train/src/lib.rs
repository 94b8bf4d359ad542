//! Learning runs: their settings, their loop and their folder.
//!
//! `valiter::train` is the short way. A [`Run`] adds hooks, a folder and the log.
//!
//! ```
//! use valiter_train::{Hooks, Run, toml};
//!
//! let mut run = Run::new("sarsa", "cliff".parse()?, &toml::toml! { steps = 5000 })?;
//! let mut until_halfway = |row: &[(&str, f64)]| Ok(row[0] != ("steps", 2500.0));
//! run.learn(Hooks { callback: Some(&mut until_halfway), ..Hooks::default() })?;
//! assert_eq!(run.steps(), 2500);
//! # Ok::<(), valiter_core::Error>(())
//! ```

#![deny(unsafe_code)]

mod adaptive_defaults;
mod agent;
pub mod animation;
mod attachments;
mod checkpoint;
mod config;
mod evaluation;
#[doc(hidden)]
pub mod folder;
#[doc(hidden)]
pub mod grading;
mod learners;
mod metrics;
mod migration;
mod named;
mod onnx;
mod playback;
mod playing;
mod policy_file;
mod problem;
mod progress;
mod run;
#[doc(hidden)]
pub mod signals;
mod simulated;
mod tensorboard;

pub use agent::Agent;
pub use attachments::Attachments;
pub use config::Config;
pub use metrics::Metrics;
pub use onnx::Layout;
pub use playing::{Play, Score};
pub use problem::{Factory, Host, Problem};
pub use run::{Hooks, Run};
pub use simulated::Simulated;
pub use toml;
pub use valiter_learn::{Algorithm, Figures, Settings};

// For the other crates of this workspace.
#[doc(hidden)]
pub use self::{
    adaptive_defaults::as_setting, agent::check_observation, config::ConfigFile, migration::*,
    named::*, problem::kwargs_in,
};
use valiter_core::{Error, Result, rules, source, synonyms};

/// Asks whether to go on. An error, such as [`Interrupted`](crate::Error::Interrupted), stops it.
pub type Poll<'a> = &'a mut dyn FnMut() -> Result<()>;
