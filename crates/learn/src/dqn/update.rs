//! One gradient step of DQN, on one thread or two.
//!
//! How an update is cut in two depends on the sizes alone, so the threads change no result.

use valiter_env::Archive;
use valiter_nn::kernels::dot;
use valiter_nn::{Aligned, Network, Optimizer, Pair, Stretch, Update, clipping};

use super::loss::{Loss, Stage, stages};
use crate::off_policy::Minibatch;
use crate::{Result, Settings, neural};

/// Multiplications in a forward pass from which a second thread pays: for the targets, and for all.
const WORTH_HELP: usize = 1 << 18;
const WORTH_TWO: usize = 1 << 20;
const ADVICE: &str = "Function approximation, bootstrapping and off-policy data (the deadly triad) \
    can do this together; lower learning_rate, or refresh the target network less often";

/// The learning network, and the target network if there is one.
type Networks<'a> = (&'a Network, Option<&'a Network>);

pub struct Updater {
    halves: [Half; 2],
    cut: Cut,
    pair: Pair,
    pub count: u64,
}

enum Cut {
    /// The first half does it all.
    None,
    /// The second half computes the targets, whose network stands still and so stays in its cache.
    Targets,
    /// By rows on the way forward and back, and by parameters for the gradient and the step. Half
    /// the weights pass between the cores in each update.
    Rows,
    /// By the units of the last hidden layer, where the layers before it are cheap enough for both
    /// threads to repeat. Only the outputs pass between the cores, until the round is over.
    Units(Box<[Twin; 2]>),
}

/// What one thread works on.
#[repr(align(128))]
struct Half {
    loss: Loss,
    gradient: Aligned,
    optimizer: Optimizer,
    /// Where its parameters lie in the network.
    stretches: Vec<Stretch>,
}

#[repr(align(128))]
struct Twin {
    network: Network,
    target: Option<Network>,
    /// Its share of the outputs of each stage.
    outputs: Vec<f32>,
}

impl Updater {
    /// An updater that makes rounds of `updates` on batches of `rows`.
    pub fn new(network: &Network, settings: &Settings, rows: usize, updates: u64) -> Self {
        let (shape, length) = (network.shape(), network.parameters().len());
        let half = |network: &Network, rows, length, stretches| Half {
            loss: Loss::new(network, rows, settings),
            gradient: Aligned::zeros(length),
            optimizer: neural::optimizer(settings, length),
            stretches,
        };
        let range = |rows, whole, length| {
            half(network, rows, length, vec![Stretch { part: 0, whole, length }])
        };
        let two = rows > 1 && rows * shape.multiplications() >= WORTH_TWO;
        let dense = shape.convolutions.is_empty();
        let still = settings.target_network && !settings.double && settings.tau == 1.0;
        let helped = dense && !two && still && rows * shape.weights() >= WORTH_HELP;
        let has_twins =
            shape.hidden.last().is_some_and(|&units| units >= 32 && units >= 8 * shape.outputs);
        let (halves, cut) = if helped {
            ([range(rows, 0, length), range(rows, length, 0)], Cut::Targets)
        } else if !two {
            ([range(rows, 0, length), range(0, length, 0)], Cut::None)
        } else if dense && has_twins && updates >= 4 && 6 * network.trunk() <= length {
            let twins = [false, true].map(|second| network.twin(second));
            let halves = twins.each_ref().map(|(twin, stretches)| {
                half(twin, rows, twin.parameters().len(), stretches.clone())
            });
            let twins = twins.map(|(network, _)| Twin {
                target: settings.target_network.then(|| network.clone()),
                network,
                outputs: Vec::new(),
            });
            (halves, Cut::Units(Box::new(twins)))
        } else {
            let middle = network.middle();
            (
                [range(rows.div_ceil(2), 0, middle), range(rows / 2, middle, length - middle)],
                Cut::Rows,
            )
        };
        Self { halves, cut, pair: neural::pair(settings, two || helped), count: 0 }
    }

    /// Comes before a series of steps.
    pub fn begin(&mut self, network: &Network, target: Option<&Network>) {
        let Cut::Units(twins) = &mut self.cut else { return };
        both(&mut self.pair, &mut self.halves, twins.each_mut(), |half, twin| {
            let copies =
                [(network, &mut twin.network)].into_iter().chain(target.zip(twin.target.as_mut()));
            for (whole, part) in copies {
                half.stretches
                    .iter()
                    .for_each(|stretch| stretch.take(whole.parameters(), part.parameters_mut()));
            }
        });
    }

    /// Comes after a series of steps, which may not have reached `network` until then.
    pub fn end(&self, network: &mut Network) {
        let Cut::Units(twins) = &self.cut else { return };
        for (half, twin) in self.halves.iter().zip(&**twins) {
            half.stretches.iter().for_each(|stretch| {
                stretch.give(twin.network.parameters(), network.parameters_mut())
            });
        }
    }

    /// The TD errors of the last update, in the order of its picks. More may follow them.
    pub fn errors(&self) -> impl Iterator<Item = f32> {
        self.halves.iter().flat_map(|half| half.loss.errors.iter().copied())
    }

    /// Takes one step, and returns the loss before it. Successors are valued by the `target`, if any.
    pub fn step(
        &mut self,
        network: &mut Network,
        target: Option<&Network>,
        minibatch: Minibatch<'_>,
    ) -> Result<f32> {
        let (loss, squares) = self.differentiate((network, target), minibatch);
        neural::ensure_finite(squares, minibatch.steps, ADVICE)?;
        let update = Update {
            count: self.count,
            rate: minibatch.settings.learning_rate_at(minibatch.steps) as f32,
            scale: clipping(squares, minibatch.settings.max_grad_norm),
        };
        let parameters = match &mut self.cut {
            Cut::Units(twins) => twins.each_mut().map(|twin| twin.network.parameters_mut()),
            _ => network.parameters_mut().split_at_mut(self.halves[0].gradient.len()).into(),
        };
        let step = |half: &mut Half, parameters: &mut [f32]| {
            half.optimizer.step(parameters, &half.gradient, update)
        };
        match parameters {
            [all, []] => step(&mut self.halves[0], all),
            parts => _ = both(&mut self.pair, &mut self.halves, parts, step),
        }
        self.count += 1;
        Ok(loss)
    }

    /// Computes the gradient. Returns the loss and the gradient's sum of squares.
    pub fn differentiate(
        &mut self,
        networks: Networks<'_>,
        minibatch: Minibatch<'_>,
    ) -> (f32, f32) {
        let count = minibatch.picks.len();
        let (total, squares) = match &mut self.cut {
            Cut::None => self.by_rows(networks, minibatch, count),
            Cut::Targets => self.beside_targets(networks, minibatch),
            Cut::Rows => self.by_rows(networks, minibatch, count.div_ceil(2)),
            Cut::Units(twins) => by_units(&mut self.pair, &mut self.halves, twins, minibatch),
        };
        (total / count as f32, squares)
    }

    fn beside_targets(
        &mut self,
        (network, target): Networks<'_>,
        minibatch: Minibatch<'_>,
    ) -> (f32, f32) {
        let ([Half { loss, gradient, .. }, second], picks) = (&mut self.halves, minibatch.picks);
        let ahead = &mut second.loss;
        self.pair.join(
            // The way back is linear in each row's slope, so it need not wait for the targets.
            || {
                loss.forward(Stage::Error, (network, None), minibatch, picks);
                loss.assume_unit_slopes(minibatch);
                network.backward(&mut loss.pass);
            },
            move || {
                ahead.forward(Stage::Target, (network, target), minibatch, picks);
                ahead.read(Stage::Target, minibatch, picks);
            },
        );
        loss.errors.clone_from(&second.loss.errors);
        loss.read(Stage::Error, minibatch, picks);
        loss.pass.scale_hidden_deltas(&loss.slopes);
        network.gradient(&loss.pass, 0, gradient, false);
        (loss.total, dot(gradient, gradient))
    }

    fn by_rows(
        &mut self,
        (network, target): Networks<'_>,
        minibatch: Minibatch<'_>,
        cut: usize,
    ) -> (f32, f32) {
        let picks: [_; 2] = minibatch.picks.split_at(cut).into();
        let totals = both(&mut self.pair, &mut self.halves, picks, |Half { loss, .. }, picks| {
            if picks.is_empty() {
                return 0.0;
            }
            for &stage in stages(minibatch.settings) {
                loss.forward(stage, (network, target), minibatch, picks);
                loss.read(stage, minibatch, picks);
            }
            network.backward(&mut loss.pass);
            loss.total
        });
        let [first, second] = &mut self.halves;
        let passes =
            &[&first.loss.pass, &second.loss.pass][..if picks[1].is_empty() { 1 } else { 2 }];
        let share = |from, gradient: &mut [f32]| {
            for (index, pass) in passes.iter().enumerate() {
                network.gradient(pass, from, gradient, index > 0);
            }
            dot(gradient, gradient)
        };
        let middle = first.gradient.len();
        let squares = self
            .pair
            .join(|| share(0, &mut first.gradient), || share(middle, &mut second.gradient));
        (totals.0 + totals.1, squares.0 + squares.1)
    }

    /// Saves or restores the optimiser, laid out like `network` however the work is cut.
    pub fn persist(&mut self, network: &Network, archive: &mut Archive<'_>) {
        archive.value(&mut self.count);
        for moment in 0..2 {
            if self.halves.iter_mut().all(|half| half.optimizer.moments()[moment].is_empty()) {
                continue;
            }
            let mut whole = vec![0.0; network.parameters().len()];
            for Half { optimizer, stretches, .. } in &mut self.halves {
                stretches
                    .iter()
                    .for_each(|stretch| stretch.give(optimizer.moments()[moment], &mut whole));
            }
            archive.slice(&mut whole);
            for Half { optimizer, stretches, .. } in &mut self.halves {
                stretches
                    .iter()
                    .for_each(|stretch| stretch.take(&whole, optimizer.moments()[moment]));
            }
        }
    }

    #[cfg(test)]
    pub fn gradient(&self, network: &Network) -> Vec<f32> {
        let mut whole = vec![0.0; network.parameters().len()];
        for half in &self.halves {
            half.stretches.iter().for_each(|stretch| stretch.give(&half.gradient, &mut whole));
        }
        whole
    }
}

fn by_units(
    pair: &mut Pair,
    halves: &mut [Half; 2],
    twins: &mut [Twin; 2],
    minibatch: Minibatch<'_>,
) -> (f32, f32) {
    let (picks, trunk) = (minibatch.picks, twins[0].network.trunk());
    both(pair, halves, twins.each_mut(), |Half { loss, .. }, twin| {
        twin.outputs.clear();
        for &stage in stages(minibatch.settings) {
            loss.forward(stage, (&twin.network, twin.target.as_ref()), minibatch, picks);
            loss.pass
                .ends()
                .take(picks.len())
                .for_each(|(outputs, _)| twin.outputs.extend(outputs.iter().copied()));
        }
    });
    let squares = both(pair, halves, [0, 1], |Half { loss, gradient, .. }, index| {
        let mut sums =
            twins[0].outputs.iter().zip(&twins[1].outputs).map(|(first, second)| first + second);
        for &stage in stages(minibatch.settings) {
            for (outputs, _) in loss.pass.ends().take(picks.len()) {
                outputs.iter_mut().zip(&mut sums).for_each(|(output, sum)| *output = sum);
            }
            loss.read(stage, minibatch, picks);
        }
        let network = &twins[index].network;
        network.backward(&mut loss.pass);
        network.gradient(&loss.pass, 0, gradient, false);
        if index == 1 {
            gradient[network.bias_places(network.shape().last())].fill(0.0);
        }
        dot(&gradient[trunk..], &gradient[trunk..])
    });
    let total = halves[0].loss.total;
    let [first, second] = halves.each_mut().map(|half| &mut half.gradient[..trunk]);
    first.iter_mut().zip(&*second).for_each(|(first, second)| *first += second);
    second.copy_from_slice(first);
    (total, squares.0 + squares.1 + dot(first, first))
}

/// Does `work` on each half, with its own of the `arguments`.
fn both<A: Send, R: Send>(
    pair: &mut Pair,
    [first, second]: &mut [Half; 2],
    [ours, theirs]: [A; 2],
    work: impl Fn(&mut Half, A) -> R + Send + Copy,
) -> (R, R) {
    pair.join(|| work(first, ours), move || work(second, theirs))
}
