use std::sync::atomic::AtomicBool;

use valiter_env::Space;

use super::*;
use crate::Learner;
use crate::neural::testing::{check_slopes, noise, settings};
use crate::settings::NoiseColor;

#[test]
fn the_gradients_are_the_slopes_of_the_losses() {
    for algorithm in [Algorithm::Sac, Algorithm::Td3] {
        // With no step size, an update leaves its gradients behind and changes nothing.
        let settings = settings(toml::toml! {
            net_arch = [20, 20] critic_net_arch = [30] n_steps = 2 batch_size = 40 buffer_size = 100
            learning_starts = 200 train_freq = 1 target_update_interval = 1 policy_delay = 1
            ent_coef = 0.3 target_policy_noise = 0.2 target_noise_clip = 0.3
        });
        let mut learner =
            Continuous::new(algorithm, noise(&Space::symmetric(&[2.0, 1.0]), 2), &settings)
                .unwrap();
        learner.advance(100, &AtomicBool::new(false)).unwrap();
        let picks: Vec<_> = (0..40).map(|slot| (slot, 0.5 + slot as f32 / 100.0)).collect();
        let (minibatch, method) = (learner.experience.minibatch(&picks), &mut learner.rule);
        // A change of the lower critic would be a kink in the loss, so one is made clearly lower.
        let second = &mut method.networks.critics.all[1].trainer.network;
        let bias = second.bias_places(1).start;
        second.parameters_mut()[bias] -= 3.0;
        let losses = |ActorCritics { networks, rule, .. }: &mut ActorCritics| match rule {
            SacOrTd3::Sac(sac) => {
                let draws = sac.draws.clone();
                let losses = sac.update(networks, minibatch).unwrap();
                sac.draws = draws;
                losses
            }
            SacOrTd3::Td3(td3) => {
                td3.random = Stream::Sampling.of(0);
                td3.update(networks, minibatch).unwrap()
            }
        };
        let trainer =
            |method: &mut ActorCritics, at: usize, change: &mut dyn FnMut(&mut Trainer)| match at {
                2 => change(&mut method.networks.actor),
                _ => change(&mut method.networks.critics.all[at].trainer),
            };
        for at in 0..3 {
            losses(method);
            let mut gradient = Vec::new();
            trainer(method, at, &mut |trainer| gradient = trainer.gradient.to_vec());
            check_slopes(&gradient, |place, step| {
                trainer(method, at, &mut |trainer| trainer.network.parameters_mut()[place] += step);
                if at == 2 { losses(method)[1] } else { 2.0 * losses(method)[0] }
            });
        }
    }
}

#[test]
fn pink_noise_is_standard_normal_and_remembers() {
    for (color, expected) in [(NoiseColor::White, 0.0), (NoiseColor::Pink, 0.418)] {
        let random = &mut Stream::Exploration.of(1);
        let (mut noise, mut draws) = (Noise::new(color, 20_000, random), vec![0.0; 20_000]);
        noise.draw(random, &mut draws);
        let first = draws.clone();
        (0..16).for_each(|_| noise.draw(random, &mut draws));
        let mean = |of: &dyn Fn(usize) -> f32| (0..20_000).map(of).sum::<f32>() / 2e4;
        assert!((mean(&|at| draws[at].powi(2)) - 1.0).abs() < 0.04);
        assert!((mean(&|at| draws[at] * first[at]) - expected).abs() < 0.03);
        assert!((mean(&|at| noise::uniform(draws[at]).powi(2)) - 1.0 / 3.0).abs() < 0.01);
    }
}
