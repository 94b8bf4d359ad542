//! Networks as arrays, laid out and named as in a PyTorch list of layers.

use valiter_nn::{Input, Network, Shape};

use crate::{Error, Numbers, Result, Stored, Tensor};

/// Each array's name, shape and places among the parameters.
fn arrays(name: &str, network: &Network) -> Vec<(String, Vec<usize>, Vec<usize>)> {
    let mut arrays = Vec::new();
    for (layer, shape) in network.shape().weight_shapes().enumerate() {
        let outputs = shape[0];
        let (weights, bias) = (network.weight_places(layer), network.bias_places(layer));
        arrays.push((format!("{name}.{layer}.weight"), shape, weights.collect()));
        arrays.push((format!("{name}.{layer}.bias"), vec![outputs], bias.collect()));
        for (part, places) in ["weight", "bias"].into_iter().zip(network.norm_places(layer)) {
            arrays.push((format!("{name}.{layer}.norm.{part}"), vec![outputs], places.collect()));
        }
    }
    let extras = network.extra_places();
    arrays.push((format!("{name}.log_std"), vec![extras.len()], extras.collect()));
    arrays.retain(|(_, _, places): &(_, _, Vec<usize>)| !places.is_empty());
    arrays
}

/// The arrays of `network`, whose names begin with `name`.
pub fn store_network(name: &str, network: &Network) -> Vec<Tensor> {
    let tensor = |(name, shape, places): (_, _, Vec<usize>)| {
        let numbers = places.iter().map(|&place| network.parameters()[place]).collect();
        Tensor { name, shape, numbers: Numbers::F32(numbers) }
    };
    arrays(name, network).into_iter().map(tensor).collect()
}

/// Gives `network` the parameters of the stored one called `name`, which must have its shape.
pub fn load_network(stored: &Stored, name: &str, network: &mut Network) -> Result<()> {
    for (name, shape, places) in arrays(name, network) {
        for (place, number) in places.into_iter().zip(stored.numbers(&name, &shape)?) {
            network.parameters_mut()[place] = number as f32;
        }
    }
    Ok(())
}

/// The stored network `name` of this `shape`, which must take `input` and give `outputs`.
pub fn restore_network(
    stored: &Stored,
    name: &str,
    shape: Shape,
    (input, outputs): (Input, usize),
) -> Result<Network> {
    let held: usize =
        stored.tensors.iter().map(|tensor| tensor.shape.iter().product::<usize>()).sum();
    let fits = (shape.input, shape.outputs) == (input, outputs) && shape.is_sound();
    if !fits || shape.weights().saturating_add(shape.extras) > held {
        return Err(Error::Input(format!("its network {name} does not fit its spaces and arrays")));
    }
    valiter_memory::check(8.0 * shape.units() as f64, || format!("its network {name}"))
        .map_err(Error::Input)?;
    let mut network = Network::zeros(shape);
    load_network(stored, name, &mut network).map(|()| network)
}
