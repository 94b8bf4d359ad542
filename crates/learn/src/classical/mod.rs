//! Monte Carlo and temporal-difference learning, on tables, linear features or a network.
//!
//! The algorithms share one loop (`learner`) and one interface to their estimates ([`Estimator`]).
//! A [`Plan`] checks the settings and puts a learner together.

mod build;
mod credit;
mod double;
mod estimator;
mod features;
mod given;
mod learned;
mod learner;
mod linear;
mod network;
mod options;
mod prediction;
mod representation;
mod row;
pub(crate) mod storage;
mod table;
mod traces;
mod watch;
mod window;

use valiter_env::{Space, Spec};

pub use build::Plan;
pub use estimator::{Estimator, Tuning};
pub use features::{Encoder, Extent, Features, Fourier, Matrix, SparseRows, Tiles};
pub use given::{Given, Names, Numbered};
pub use learned::{Estimate, Layout};
pub use learner::endless;
pub use linear::Linear;
pub use options::{Listed, Trace};
pub use prediction::Prediction;
use representation::Representation;
use table::Table;

use crate::{Error, Result};

fn action_count(spec: &Spec) -> Result<usize> {
    match spec.actions {
        Space::Discrete { count, .. } => Ok(count),
        ref other => Err(Error::Input(format!(
            "this algorithm needs Discrete actions, but {} has {other}; try ppo",
            spec.name
        ))),
    }
}
