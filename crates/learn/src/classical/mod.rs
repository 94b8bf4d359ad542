//! Monte Carlo and temporal-difference learning, on tables, linear features or a network.
//!
//! The algorithms share one loop (`learner`) and one interface to their estimates ([`Approximator`]).
//! A [`Plan`] checks the settings and puts a learner together.

mod approximator;
mod build;
mod credit;
mod divergence;
mod double;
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
mod window;

use valiter_env::{Space, Spec};

pub use approximator::{Approximator, Tuning};
pub use build::Plan;
pub use features::{Extent, FeatureMap, Features, Fourier, Matrix, SparseRows, Tiles};
pub use given::{Given, Names, Numbered};
pub use learned::{Estimate, WeightLayout};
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
