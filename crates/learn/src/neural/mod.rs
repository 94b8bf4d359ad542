//! What the learners with networks share.

mod channel_scales;
mod encoder;
mod gaussian;
mod head;
mod picture;
mod policy;
mod reward_scale;
mod softmax;
mod storage;
#[cfg(test)]
pub(crate) mod testing;
mod transfer;

use std::sync::Arc;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use valiter_env::{Archive, Batch, Copies, Environments, Random, Stream};
use valiter_nn::{Convolution, Initial, Input, Network, Optimizer, Pass, Shape, Trainer};
use valiter_parallel::Pool;

pub use encoder::{CLIP, Encoder};
pub(crate) use gaussian::HALF_LOG_TAU;
pub use gaussian::action_units;
pub(crate) use head::Head;
pub use picture::Picture;
pub(crate) use policy::{Actor, NeuralPolicy, ValueOutputs, Values, combine_dueling};
pub(crate) use reward_scale::RewardScale;
pub use storage::{load_network, restore_network, store_network};
pub(crate) use transfer::{Transfer, load_matching, load_values, network_settings, settings_of};

use crate::settings::CriticWidths;
use crate::{Error, Result, Settings};

/// The network that `settings` ask for, if this machine can train it on `rows` rows at a time.
pub fn shape(settings: &Settings, input: Input, outputs: usize, rows: usize) -> Result<Shape> {
    let features = Some(settings.features_dim).filter(|&width| width > 0);
    let hidden = features.into_iter().chain(settings.net_arch.iter().copied()).collect();
    let activation = settings.activation;
    let convolution =
        |sizes: &Vec<_>| Convolution { filters: sizes[0], kernel: sizes[1], stride: sizes[2] };
    let convolutions = settings.convolutions.iter().map(convolution).collect();
    let shape =
        Shape { input, convolutions, hidden, activation, layer_norm: false, outputs, extras: 0 };
    for (index, (layer, image)) in shape.convolutions.iter().zip(shape.images()).enumerate() {
        if layer.of(image).size() == 0 {
            return Err(Error::Input(format!(
                "layer {} of convolutions has a kernel of {}, but its image is only {} by {}; \
                 take smaller kernels or strides",
                index + 1,
                layer.kernel,
                image.height,
                image.width
            )));
        }
    }
    // Weights, gradient, two moments and two copies; values and deltas.
    let numbers = 6.0 * shape.weights() as f64 + 2.0 * rows as f64 * shape.units() as f64;
    ensure_room(
        4.0 * numbers,
        "the network with its batch",
        "net_arch, convolutions or batch_size",
    )?;
    Ok(shape)
}

/// The same for a critic, which may have widths of its own.
pub(crate) fn critic_shape(
    settings: &Settings,
    input: Input,
    outputs: usize,
    rows: usize,
) -> Result<Shape> {
    let CriticWidths::Own(widths) = &settings.critic_net_arch else {
        return shape(settings, input, outputs, rows);
    };
    shape(&Settings { net_arch: widths.clone(), ..settings.clone() }, input, outputs, rows)
}

/// Refuses `what` if there is no room for its `bytes`, and names the `setting` to lower.
pub(crate) fn ensure_room(bytes: f64, what: &str, setting: &str) -> Result<()> {
    valiter_memory::check(bytes, || what.into())
        .map_err(|cause| Error::Input(format!("{cause}; lower {setting}")))
}

/// Makes room for `more` items in `what`, whose size could not be known before the run.
#[cold]
pub(crate) fn grow<T>(items: &mut Vec<T>, more: usize, what: &str, setting: &str) -> Result<()> {
    let spared = valiter_memory::check((more * size_of::<T>()) as f64, String::new).is_ok();
    if spared && items.try_reserve_exact(more).is_ok() {
        return Ok(());
    }
    let size = size_of_val(&items[..]) as f64 / 1e9;
    Err(Error::Input(format!(
        "{what} has grown to {size:.1} GB, and there is no more; lower {setting}"
    )))
}

/// The training copies, each on its own stream. `fallback` limits episodes that have no limit.
pub(crate) fn batch(
    environments: Environments,
    settings: &Settings,
    fallback: Option<u64>,
) -> Result<Batch> {
    let spec = environments.spec();
    let fallback = fallback.filter(|_| spec.own_limit.is_none());
    let limit = settings.limit().or(spec.max_episode_steps).or(fallback);
    let random = |copy| Stream::Environment(copy).of(settings.seed);
    let vector = match environments {
        Environments::Single(copies) => Box::new(Copies::new(copies, random, limit)?),
        Environments::Vector(vector) => vector,
    };
    // The rows of a step and of its successor, as frames and as stacks.
    let row = 16 * vector.spec().observations.width() * settings.frame_stack;
    ensure_room(row as f64 * vector.copies() as f64, "a step", "frame_stack or n_envs")?;
    let mut batch = Batch::new(vector, settings.recent()).stacking(settings.frame_stack);
    batch.reset(Some(random(0).next_u64()))?;
    Ok(if settings.clip_rewards { batch.clipping_rewards() } else { batch })
}

/// A network with the first weights that `settings` ask for. `last_gain` is that of an orthogonal last
/// layer.
pub(crate) fn network(
    settings: &Settings,
    shape: Shape,
    last_gain: f32,
    random: &mut Random,
) -> Network {
    let initial =
        if settings.ortho_init { Initial::Orthogonal { last_gain } } else { Initial::Uniform };
    let mut network = Network::new(shape, initial, random);
    if let Shape { input: Input::OneHot { active, .. }, hidden, .. } = network.shape()
        && !hidden.is_empty()
        && settings.embedding_std > 0.0
    {
        let deviation = settings.embedding_std as f32 / (*active as f32).sqrt();
        for place in network.weight_places(0) {
            network.parameters_mut()[place] = deviation * random.sample::<f32, _>(StandardNormal);
        }
    }
    network
}

/// The optimiser that `settings` ask for, over `length` parameters.
pub(crate) fn optimizer(settings: &Settings, length: usize) -> Optimizer {
    Optimizer::new(settings.optimizer, settings.optimizer_epsilon as f32, length)
}

/// Room for `rows` rows in a `network` that learns.
pub(crate) fn pass(network: &Network, rows: usize, settings: &Settings) -> Pass {
    Pass::new(network, rows).with_bf16(settings.bf16)
}

/// A `network` with what it takes to train it on `rows` rows at a time.
pub(crate) fn trainer(network: Network, rows: usize, settings: &Settings) -> Trainer {
    let pass = pass(&network, rows, settings);
    let optimizer = optimizer(settings, network.parameters().len());
    Trainer::new(network, pass, optimizer)
}

/// Saves or restores a trainer's weights and optimiser, as the section of this `name`.
pub(crate) fn persist(trainer: &mut Trainer, name: &str, archive: &mut Archive<'_>) {
    archive.section(name, |archive| {
        archive.slice(trainer.network.parameters_mut());
        trainer.optimizer.moments().into_iter().for_each(|moments| archive.slice(moments));
    });
}

/// The threads that `settings` allow. They end with the learner.
pub(crate) fn pool(settings: &Settings) -> Arc<Pool> {
    Pool::new(Some(settings.threads).filter(|&threads| threads > 0)).into()
}

/// The threads that pay for an update of so many `multiplications`: one for about 5 µs.
pub(crate) fn threads_that_pay(multiplications: usize) -> usize {
    multiplications / 560_000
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
