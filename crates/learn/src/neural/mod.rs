//! What the learners with networks share.

mod encoder;
mod gaussian;
mod head;
mod policy;
mod reward_scale;
mod softmax;
mod storage;
#[cfg(test)]
pub(crate) mod testing;

use valiter_env::{Batch, Environment, Stream};
use valiter_nn::Shape;

pub use encoder::{CLIP, Encoder};
pub use gaussian::action_units;
pub(crate) use head::Head;
pub(crate) use policy::{Actor, NeuralPolicy, Reading, Values, combine_dueling};
pub(crate) use reward_scale::RewardScale;
pub use storage::{restore_network, store_network};

use crate::{Error, Result, Settings};

/// The network that `settings` ask for, if this machine can train it on `rows` rows at a time.
pub fn shape(settings: &Settings, encoder: &Encoder, outputs: usize, rows: usize) -> Result<Shape> {
    let (hidden, activation) = (settings.net_arch.clone(), settings.activation);
    let shape = Shape { input: encoder.input(), hidden, activation, outputs, extras: 0 };
    let units = shape.input.width() + shape.hidden.iter().sum::<usize>() + outputs + 32;
    // Weights, gradient, two moments and two copies; values and deltas.
    let numbers = 6.0 * shape.weights() as f64 + 2.0 * rows as f64 * units as f64;
    ensure_room(numbers, "the network and its batch", "net_arch or batch_size")?;
    Ok(shape)
}

/// Refuses a job of so many `f32` numbers that the system will not promise the memory.
pub(crate) fn ensure_room(numbers: f64, what: &str, setting: &str) -> Result<()> {
    let mut probe = Vec::<f32>::new();
    let outcome = probe.try_reserve_exact(numbers as usize);
    std::hint::black_box(&probe);
    outcome.map_err(|_| {
        let size = numbers * 4e-9;
        Error::Input(format!("{what} would take {size:.1} GB, more than there is; lower {setting}"))
    })
}

/// The training copies, each on its own stream. `fallback` limits episodes that have no limit.
pub(crate) fn batch(
    environments: Vec<Box<dyn Environment>>,
    settings: &Settings,
    fallback: Option<u64>,
) -> Result<Batch> {
    let limit = settings.limit().or(environments[0].spec().max_episode_steps).or(fallback);
    Ok(Batch::new(environments, |copy| Stream::Environment(copy).of(settings.seed), limit)?)
}

/// Two threads if `settings` allow them and the work is `worthwhile`.
pub(crate) fn pair(settings: &Settings, worthwhile: bool) -> valiter_nn::Pair {
    valiter_nn::Pair::new(if worthwhile && settings.threads != 1 { 2 } else { 1 })
}

/// Stops the run if a gradient's sum of `squares` is not finite, before it spoils the weights.
#[inline]
pub(crate) fn ensure_finite(squares: f32, steps: u64, advice: &str) -> Result<()> {
    if squares.is_finite() {
        return Ok(());
    }
    Err(Error::Diverged(format!(
        "learning diverged at step {steps}: the gradient is no longer finite. {advice}"
    )))
}
