use rand::RngExt;

use super::*;
use crate::neural::testing::{check_slopes, noise, settings};

#[test]
fn the_gradients_are_the_slopes_of_the_losses_for_every_head() {
    let several = Space::MultiDiscrete { shape: vec![2], counts: vec![2, 21], starts: vec![0, 0] };
    let cases = [
        (Space::discrete(3), "v"),
        (Space::discrete(5), "q"),
        (several, "v"),
        (Space::MultiBinary { shape: vec![2] }, "v"),
        (Space::symmetric(&[2.0, 1.0]), "v"),
    ];
    for ((actions, critic), algorithm) in
        cases.iter().flat_map(|case| [(case, Algorithm::A2c), (case, Algorithm::Ppo)])
    {
        let critic = *critic;
        let settings = settings(toml::toml! {
            net_arch = [20] n_steps = 50 batch_size = 150 critic = critic gae_lambda = 0.8 clip_range = 0.2
            ent_coef = 0.3 vf_coef = 0.7 normalize_advantage = true discount_gradient = true
            ortho_init = true scale_actions = true
        });
        let mut learner = PolicyGradient::new(algorithm, noise(actions, 3), &settings).unwrap();
        let (network, mut random) = (&mut learner.actor.network, Stream::Weights.of(1));
        for place in network.weight_places(1).chain(network.extra_places()) {
            network.parameters_mut()[place] += random.random_range(-0.2..0.2);
        }
        while learner.epochs_due == 0 {
            learner.collect().unwrap();
        }
        // Some of PPO's ratios are clipped, and none is so near the edge that a step crosses it.
        let records = learner.collector.rollout.records.iter_mut();
        records
            .zip([-0.5, -0.1, 0.1, 0.5].iter().cycle())
            .for_each(|(record, shift)| record.log_probability += shift);
        let losses = |learner: &mut PolicyGradient| {
            learner.used = 0;
            let (actor, critic) = learner.differentiate();
            actor.loss - 0.3 * actor.entropy + 0.7 * critic.loss
        };
        let trainers: [fn(&mut PolicyGradient) -> &mut Trainer; 2] =
            [|learner| &mut learner.actor, |learner| &mut learner.critic.as_mut().unwrap().trainer];
        for trainer in trainers {
            losses(&mut learner);
            check_slopes(&trainer(&mut learner).gradient.clone(), |place, step| {
                trainer(&mut learner).network.parameters_mut()[place] += step;
                losses(&mut learner)
            });
        }
    }
}
