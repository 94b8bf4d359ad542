use std::sync::atomic::AtomicBool;

use super::*;
use crate::Learner;
use crate::neural::testing::{check_slopes, noise, settings};

#[test]
fn the_gradient_is_the_slope_of_the_loss_under_every_option() {
    for (option, widths) in
        (0..12).zip([vec![64, 64], vec![130, 130, 20], vec![150, 150]].iter().cycle())
    {
        let (double, dueling) = (option % 2 == 1, option / 2 % 2 == 1);
        let widths = widths.clone();
        let mut settings = settings(toml::toml! {
            net_arch = widths double = double dueling = dueling n_steps = 3 batch_size = 61
            replay = true target_network = true tau = 1.0 buffer_size = 100 gradient_steps = 4 learning_starts = 200 train_freq = 1 target_update_interval = 1
        });
        (settings.seed, settings.layer_norm) = (option, option >= 8);
        let mut dqn = Dqn::new(noise(&Space::discrete(3), 2), &settings).unwrap();
        dqn.advance(200, &AtomicBool::new(false)).unwrap();
        let picks: Vec<_> = (0..61).map(|slot| (slot, 0.5 + slot as f32 / 100.0)).collect();
        let network = &mut dqn.rule.online.network;
        // A flip of double DQN's choice would be a jump in the loss, so the choice is made clear.
        let bias = network.bias_places(settings.net_arch.len());
        network.parameters_mut()[bias][..3].copy_from_slice(&[0.0, 3.0, 6.0]);
        let target = Network::new(
            network.shape().clone(),
            valiter_nn::Initial::Uniform,
            &mut Stream::Weights.of(99),
        );
        dqn.rule.target = Some(target);
        let mut minibatch = dqn.experience.minibatch(&picks);
        minibatch.per_unit = 0.5;
        dqn.rule.differentiate(minibatch);
        check_slopes(&dqn.rule.online.gradient.clone(), |place, step| {
            dqn.rule.online.network.parameters_mut()[place] += step;
            dqn.rule.differentiate(minibatch).0
        });
    }
}

#[test]
fn an_n_step_transition_sums_the_one_step_ones_and_stops_at_an_end() {
    let memory = |n_steps: i64| {
        let settings = settings(toml::toml! {
            n_steps = n_steps batch_size = 1 replay = true buffer_size = 500 train_freq = 1
            target_update_interval = 1 learning_starts = 500
        });
        let mut dqn = Dqn::new(noise(&Space::discrete(40), 1), &settings).unwrap();
        dqn.advance(300, &AtomicBool::new(false)).unwrap();
        dqn.experience.replay
    };
    let (single, triple) = (memory(1), memory(3));
    for first in 0..290 {
        let goes_on = |slot: usize| single.get(slot).successor == single.get(slot + 1).observation;
        let last = (first..first + 2).find(|&slot| !goes_on(slot)).unwrap_or(first + 2);
        let (reward, discount) =
            (first..=last).map(|slot| single.get(slot)).fold((0.0, 1.0), |(sum, weight), step| {
                (sum + weight * step.reward, weight * step.discount)
            });
        let (ours, end) = (triple.get(first), single.get(last));
        assert_eq!((ours.reward, ours.discount, ours.successor), (reward, discount, end.successor));
        assert!(ours.legal(40).eq(end.legal(40)) && ours.legal(40).count() >= 39);
    }
}
