//! Networks of random shapes against a plain `f64` network and its finite differences.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use valiter_nn::{
    Activation, Convolution, Image, Initial, Input, Network, Optimizer, OptimizerKind, Pass, Shape,
    Trainer, Update,
};
use valiter_parallel::Pool;

/// The entries of `image`, channel by channel, that a filter covers at each of its places.
fn windows(Convolution { kernel, stride, .. }: Convolution, image: Image) -> Vec<Vec<usize>> {
    let starts = |side: usize| (0..=side - kernel).step_by(stride);
    let corners = starts(image.height).flat_map(|y| starts(image.width).map(move |x| (y, x)));
    let covered = |(top, left): (usize, usize)| {
        let inside = |&entry: &usize| {
            (top..top + kernel).contains(&(entry / image.width % image.height))
                && (left..left + kernel).contains(&(entry % image.width))
        };
        (0..image.size()).filter(inside).collect()
    };
    corners.map(covered).collect()
}

fn random_shape(seed: u64, random: &mut Random) -> Shape {
    let size = random.random_range(1..40);
    let [channels, height, width] = [1..4, 1..11, 1..11].map(|range| random.random_range(range));
    let mut image = Image { channels, height, width };
    let seen =
        if seed % 36 < 18 { Input::Image(image) } else { Input::Mixed { image, numbers: size } };
    let input =
        [Input::Dense(size), Input::OneHot { size, active: 2 }, seen][seed as usize / 6 % 3];
    let count = if input.image().is_some() { random.random_range(0..4) } else { 0 };
    let convolution = |_| {
        let kernel = random.random_range(1..=image.height.min(image.width).min(4));
        let [filters, stride] = [1..36, 1..4].map(|range| random.random_range(range));
        let convolution = Convolution { filters, kernel, stride };
        image = convolution.of(image);
        convolution
    };
    Shape {
        input,
        convolutions: (0..count).map(convolution).collect(),
        hidden: (0..seed % 3).map(|_| random.random_range(1..140)).collect(),
        activation: [Activation::Relu, Activation::Tanh][seed as usize % 2],
        layer_norm: seed % 5 < 2,
        outputs: random.random_range(1..20),
        extras: 0,
    }
}

fn random_network(shape: &Shape, random: &mut Random) -> Network {
    let mut network = Network::new(shape.clone(), Initial::Uniform, random);
    for layer in 0..=shape.last() {
        for place in network.norm_places(layer).into_iter().flatten() {
            network.parameters_mut()[place] += random.random_range(-0.5..0.5);
        }
    }
    network
}

/// Fills the first `rows` inputs and deltas of `pass`, and returns them.
fn random_batch(
    shape: &Shape,
    pass: &mut Pass,
    rows: usize,
    random: &mut Random,
) -> Vec<(Vec<f32>, Vec<f32>)> {
    let fill = |row| {
        pass.input(row).fill_with(|| match shape.input {
            Input::OneHot { size, .. } => random.random_range(0..size) as f32,
            _ => random.random_range(-2.0..2.0),
        });
        pass.delta(row).fill_with(|| random.random_range(-1.0..1.0));
        (pass.input(row).to_vec(), pass.delta(row).to_vec())
    };
    (0..rows).map(fill).collect()
}

fn plain(network: &Network, parameters: &[f64], input: &[f32]) -> Vec<f64> {
    let shape = network.shape();
    let mut values: Vec<f64> = match shape.input {
        Input::OneHot { size, .. } => (0..size)
            .map(|place| input.iter().filter(|&&one| one as usize == place).count() as f64)
            .collect(),
        _ => input.iter().map(|&value| value.into()).collect(),
    };
    let beside = values.split_off(values.len() - shape.input.beside_image());
    for (layer, (inputs, outputs)) in shape.layers().enumerate() {
        if layer == shape.convolutions.len() {
            values.extend(&beside);
        }
        // A dense layer has one place, whose window is all of its input.
        let windows = match shape.convolutions.get(layer) {
            Some(&convolution) => windows(convolution, shape.images()[layer]),
            None => vec![(0..inputs).collect()],
        };
        let mut sums = vec![0.0; outputs * windows.len()];
        for (sums, at) in sums.chunks_mut(windows.len()).zip(network.bias_places(layer)) {
            sums.fill(parameters[at]);
        }
        for (index, at) in network.weight_places(layer).enumerate() {
            for (place, window) in windows.iter().enumerate() {
                sums[index / inputs * windows.len() + place] +=
                    parameters[at] * values[window[index % inputs]];
            }
        }
        let [gains, biases] = network.norm_places(layer);
        let mean = sums.iter().sum::<f64>() / outputs as f64;
        let variance = sums.iter().map(|sum| (sum - mean).powi(2)).sum::<f64>() / outputs as f64;
        for ((sum, gain), bias) in sums.iter_mut().zip(gains).zip(biases) {
            *sum = (*sum - mean) / (variance + 1e-5).sqrt() * parameters[gain] + parameters[bias];
        }
        let activate = |sum: f64| match shape.activation {
            _ if layer == shape.last() => sum,
            Activation::Relu => sum.max(0.0),
            Activation::Tanh => sum.tanh(),
        };
        values = sums.into_iter().map(activate).collect();
    }
    values
}

#[test]
fn the_gradient_of_the_last_inputs_matches_too() {
    for seed in 0..108 {
        let random = &mut Random::seed_from_u64(seed);
        let shape = Shape { activation: Activation::Tanh, ..random_shape(seed, random) };
        let shape = Shape { input: shape.input.followed_by(2), ..shape };
        let network = random_network(&shape, random);
        let (mut pass, mut slopes) = (Pass::new(&network, 3), [f32::NAN; 6]);
        let mut batch = random_batch(&shape, &mut pass, 3, random);
        for row in (0..3).filter(|row| seed >> row & 1 == 1) {
            pass.delta(row).fill(0.0);
            batch[row].1.fill(0.0);
        }
        network.forward(&mut pass, 3);
        network.input_gradient(&mut pass, 2, &mut slopes);
        let parameters: Vec<f64> = network.parameters().iter().map(|&w| w.into()).collect();
        for (at, &slope) in slopes.iter().enumerate() {
            let (input, deltas) = &batch[at / 2];
            let loss = |step: f32| -> f64 {
                let mut input = input.clone();
                input[shape.input.width() - 2 + at % 2] += step;
                let outputs = plain(&network, &parameters, &input);
                outputs.iter().zip(deltas).map(|(output, &delta)| output * f64::from(delta)).sum()
            };
            let truth = (loss(0.001) - loss(-0.001)) / 0.002;
            assert!((f64::from(slope) - truth).abs() < 1e-3, "{slope} for {truth} in {shape:?}");
        }
    }
}

#[test]
fn outputs_and_gradients_match_for_every_layout() {
    for seed in 0..216 {
        let random = &mut Random::seed_from_u64(seed);
        let shape = random_shape(seed, random);
        let network = random_network(&shape, random);
        let rows = random.random_range(1..20);
        let mut pass = Pass::new(&network, rows + 1);
        let batch = random_batch(&shape, &mut pass, rows, random);
        network.forward(&mut pass, rows);
        let mut parameters: Vec<f64> = network.parameters().iter().map(|&w| w.into()).collect();
        for (row, (input, _)) in batch.iter().enumerate() {
            for (&ours, truth) in pass.output(row).iter().zip(plain(&network, &parameters, input)) {
                assert!((f64::from(ours) - truth).abs() < 1e-5, "{shape:?}");
            }
        }

        // Written over an earlier one, then added: twice the gradient.
        let mut gradient = vec![0.0; parameters.len()];
        for adds in [true, false, true] {
            network.backward(&mut pass, &mut gradient, adds);
        }
        let loss = |parameters: &[f64]| -> f64 {
            let terms = batch
                .iter()
                .flat_map(|(x, delta)| plain(&network, parameters, x).into_iter().zip(delta));
            terms.map(|(output, &delta)| output * f64::from(delta)).sum()
        };
        let before = loss(&parameters);
        let mut padding = gradient.clone();
        for layer in 0..=shape.last() {
            for places in [
                network.weight_places(layer).collect::<Vec<_>>(),
                network.bias_places(layer).collect(),
                network.norm_places(layer).into_iter().flatten().collect(),
            ] {
                places.iter().for_each(|&place| padding[place] = 0.0);
                for &place in places.iter().rev().step_by(places.len() / 7 + 1) {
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
fn bf16_and_the_blocks_of_large_layers_change_only_the_rounding() {
    for seed in 0..180 {
        let random = &mut Random::seed_from_u64(seed);
        let mut shape = Shape { activation: Activation::Tanh, ..random_shape(seed, random) };
        if seed % 45 == 0 {
            shape.hidden = vec![501, 299, 110];
        }
        let network = random_network(&shape, random);
        let (mut pass, rows) = (Pass::new(&network, 40), random.random_range(1..6));
        let rows = if seed % 45 == 0 { rows + 33 } else { rows };
        let batch = random_batch(&shape, &mut pass, rows, random);
        let parameters: Vec<f64> = network.parameters().iter().map(|&w| w.into()).collect();
        let [exact, rounded] = [false, true].map(|bf16| {
            let (mut pass, mut gradient) =
                (pass.clone().with_bf16(bf16), vec![0.0; parameters.len()]);
            network.forward(&mut pass, rows);
            for (&ours, truth) in
                pass.output(0).iter().zip(plain(&network, &parameters, &batch[0].0))
            {
                assert!((f64::from(ours) - truth).abs() < if bf16 { 1e-2 } else { 1e-5 });
            }
            network.backward(&mut pass, &mut gradient, false);
            gradient
        });
        for layer in 0..=shape.last() {
            let norm = |of: &dyn Fn(usize) -> f32| {
                network.weight_places(layer).map(|at| of(at).powi(2)).sum::<f32>().sqrt()
            };
            assert!(
                norm(&|at| rounded[at] - exact[at]) < 0.02 * norm(&|at| exact[at]),
                "{shape:?}"
            );
        }
    }
}

#[test]
fn no_bit_depends_on_the_number_of_threads() {
    let image = Image { channels: 3, height: 30, width: 30 };
    let convolution = |filters, kernel, stride| Convolution { filters, kernel, stride };
    let convolutions = vec![convolution(20, 4, 2), convolution(32, 3, 1)];
    for (seed, (input, convolutions, hidden, rows)) in (0..).zip(
        [
            (Input::Dense(23), vec![], vec![256, 256], 301),
            (Input::Dense(131), vec![], vec![600, 300], 37),
            (Input::Mixed { image, numbers: 5 }, convolutions, vec![100], 33),
        ]
        .iter()
        .flat_map(|case| [case.clone(), case.clone()]),
    ) {
        let random = &mut Random::seed_from_u64(seed);
        let (activation, layer_norm) = (Activation::Tanh, seed % 2 == 0);
        let shape =
            Shape { input, convolutions, hidden, activation, layer_norm, outputs: 3, extras: 0 };
        let network = random_network(&shape, random);
        let mut pass = Pass::new(&network, rows).with_bf16(seed % 2 == 1);
        random_batch(&shape, &mut pass, rows, random);
        let [one, others @ ..] = [1, 2, 3, 16].map(|threads| {
            let optimizer = Optimizer::new(OptimizerKind::Adam, 1e-8, network.parameters().len());
            let mut trainer = Trainer::new(network.clone(), pass.clone(), optimizer);
            let mut slopes = vec![0.0; 2 * rows];
            Pool::new(Some(threads)).install(|| {
                trainer.network.forward(&mut trainer.pass, rows);
                let scale = trainer.backward().recip();
                trainer.step(Update { count: 0, rate: 0.1, scale });
                trainer.network.move_towards(&network, 0.5);
                trainer.network.forward(&mut trainer.pass, rows);
                trainer.network.input_gradient(&mut trainer.pass, 2, &mut slopes);
            });
            [&*trainer.gradient, trainer.network.parameters(), &slopes].concat()
        });
        assert!(others.iter().all(|other| *other == one), "{shape:?}");
    }
}

#[test]
fn orthogonal_weights_keep_lengths() {
    let shape = Shape {
        input: Input::Dense(5),
        convolutions: vec![],
        hidden: vec![],
        activation: Activation::Relu,
        layer_norm: false,
        outputs: 70,
        extras: 0,
    };
    let initial = Initial::Orthogonal { last_gain: 2.0 };
    let network = Network::new(shape, initial, &mut Random::seed_from_u64(0));
    let mut pass = Pass::new(&network, 1);
    let outputs = network.outputs(&mut pass, &[1.0, -2.0, 0.0, 2.0, 4.0]);
    assert!((outputs.iter().map(|y| y * y).sum::<f32>().sqrt() - 10.0).abs() < 1e-4);
}
