//! The flags for a model that was counted from a log.

use valiter_mdp::{LogOptions, Policy};

use crate::Result;
use crate::help;
use crate::source::Model;

#[derive(clap::Args)]
#[command(next_help_heading = "For a log or counts", about = None, long_about = None)]
pub struct Flags {
    /// How often an interval is to hold the truth [default: 0.9]
    #[arg(long, allow_negative_numbers = true, value_parser = help::number)]
    level: Option<f64>,
    /// How much an action pays for having been seen seldom; 0 is nothing [default: 1]
    #[arg(long, allow_negative_numbers = true, value_parser = help::number)]
    caution: Option<f64>,
    /// How many models to draw [default: 1000, and fewer for a large model]
    #[arg(long, value_name = "N")]
    draws: Option<usize>,
    /// The seed of those draws [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    /// Take the counted model to be the truth, as plain counting does
    #[arg(long)]
    as_exact: bool,
}

impl Flags {
    pub fn options(&self) -> LogOptions {
        let Self { level, caution, draws, seed, as_exact } = *self;
        LogOptions { level, caution, draws, seed, as_exact }
    }
}

/// The policy that `name` stands for. If it takes actions where the data never show them, `model`
/// gains those.
pub fn policies(name: Option<&str>, model: &mut Model) -> Result<Vec<Policy>> {
    super::policies(name, &model.mdp).or_else(|error| {
        if !model.mdp.is_observed() {
            return Err(error);
        }
        model.mdp = model.mdp.with_every_action()?;
        super::policies(name, &model.mdp)
    })
}
