//! Networks of random shapes against a plain `f64` network and its finite differences.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use valiter_nn::{Activation, Initial, Input, Network, Pass, Shape};

fn plain(network: &Network, parameters: &[f64], input: &[f32]) -> Vec<f64> {
    let shape = network.shape();
    let mut values: Vec<f64> = match shape.input {
        Input::Dense(_) => input.iter().map(|&value| value.into()).collect(),
        Input::OneHot { size, .. } => (0..size)
            .map(|place| input.iter().filter(|&&one| one as usize == place).count() as f64)
            .collect(),
    };
    for (layer, (inputs, outputs)) in shape.layers().enumerate() {
        let mut sums = vec![0.0; outputs];
        sums.iter_mut().zip(network.bias_places(layer)).for_each(|(sum, at)| *sum = parameters[at]);
        for (index, place) in network.weight_places(layer).enumerate() {
            sums[index / inputs] += parameters[place] * values[index % inputs];
        }
        let activate = |sum: f64| match shape.activation {
            _ if layer == shape.hidden.len() => sum,
            Activation::Relu => sum.max(0.0),
            Activation::Tanh => sum.tanh(),
        };
        values = sums.into_iter().map(activate).collect();
    }
    values
}

#[test]
fn outputs_and_gradients_match_for_every_layout() {
    for seed in 0..120 {
        let random = &mut Random::seed_from_u64(seed);
        let size = random.random_range(1..40);
        let shape = Shape {
            input: [Input::Dense(size), Input::OneHot { size, active: 2 }][seed as usize / 2 % 2],
            hidden: (0..seed % 3).map(|_| random.random_range(1..140)).collect(),
            activation: [Activation::Relu, Activation::Tanh][seed as usize % 2],
            outputs: random.random_range(1..20),
            extras: 0,
        };
        let network = Network::new(shape.clone(), Initial::Uniform, random);
        let rows = random.random_range(1..20);
        let mut pass = Pass::new(&network, rows + 1);
        let mut batch = Vec::new();
        for row in 0..rows {
            pass.input(row).fill_with(|| match shape.input {
                Input::Dense(_) => random.random_range(-2.0..2.0),
                Input::OneHot { .. } => random.random_range(0..size) as f32,
            });
            pass.delta(row).fill_with(|| random.random_range(-1.0..1.0));
            batch.push((pass.input(row).to_vec(), pass.delta(row).to_vec()));
        }
        network.forward(&mut pass, rows);
        network.backward(&mut pass);
        let mut parameters: Vec<f64> = network.parameters().iter().map(|&w| w.into()).collect();
        for (row, (input, _)) in batch.iter().enumerate() {
            for (&ours, truth) in pass.output(row).iter().zip(plain(&network, &parameters, input)) {
                assert!((f64::from(ours) - truth).abs() < 1e-5, "{shape:?}");
            }
        }

        // Written in two halves, then added whole: twice the gradient.
        let mut gradient = vec![f32::NAN; parameters.len()];
        let (low, high) = gradient.split_at_mut(network.middle());
        network.gradient(&pass, 0, low, false);
        network.gradient(&pass, network.middle(), high, false);
        network.gradient(&pass, 0, &mut gradient, true);
        let loss = |parameters: &[f64]| -> f64 {
            let terms = batch
                .iter()
                .flat_map(|(x, delta)| plain(&network, parameters, x).into_iter().zip(delta));
            terms.map(|(output, &delta)| output * f64::from(delta)).sum()
        };
        let mut padding = gradient.clone();
        for layer in 0..=shape.hidden.len() {
            for places in [
                network.weight_places(layer).collect::<Vec<_>>(),
                network.bias_places(layer).collect(),
            ] {
                places.iter().for_each(|&place| padding[place] = 0.0);
                for &place in places.iter().rev().step_by(places.len() / 7 + 1) {
                    let before = loss(&parameters);
                    parameters[place] += 1e-8;
                    let slope = (loss(&parameters) - before) / 1e-8;
                    parameters[place] -= 1e-8;
                    let ours = f64::from(gradient[place]) / 2.0;
                    assert!((ours - slope).abs() < 1e-4, "{shape:?}: {ours} for {slope}");
                }
            }
        }
        assert!(padding.iter().all(|&slope| slope == 0.0), "{shape:?}");
    }
}

#[test]
fn orthogonal_weights_keep_lengths() {
    let shape = Shape {
        input: Input::Dense(5),
        hidden: vec![],
        activation: Activation::Relu,
        outputs: 70,
        extras: 0,
    };
    let initial = Initial::Orthogonal { last_gain: 2.0 };
    let network = Network::new(shape, initial, &mut Random::seed_from_u64(0));
    let mut pass = Pass::new(&network, 1);
    let outputs = network.outputs(&mut pass, &[1.0, -2.0, 0.0, 2.0, 4.0]);
    assert!((outputs.iter().map(|y| y * y).sum::<f32>().sqrt() - 10.0).abs() < 1e-4);
}
