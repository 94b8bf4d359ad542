//! Twin delayed deep deterministic policy gradients (Fujimoto et al. 2018).
//!
//! | | Minimises |
//! |---|---|
//! | The critics | the error from R + γ min Q⁻(S', μ⁻(S') + ε), for clipped Gaussian noise ε |
//! | The actor, once in `policy_delay` updates | −Q₁(S, μ(S)); then all targets follow |

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use valiter_env::{Archive, Random};
use valiter_nn::kernels::tanh;
use valiter_nn::{Network, Pass};
use valiter_parallel::join;

use super::Networks;
use crate::off_policy::{Minibatch, Side};
use crate::settings::Td3Settings;
use crate::{Result, Settings};

pub struct Td3 {
    pub settings: Td3Settings,
    /// The actor's target network.
    pub target: Network,
    pub(super) random: Random,
    /// Actions at the observations, and at the successors.
    actions: [Vec<f32>; 2],
}

/// Writes the `actions` of `actor` for the inputs in `pass`.
fn choose(actor: &Network, pass: &mut Pass, actions: &mut [f32]) {
    let width = actor.shape().outputs;
    actor.forward(pass, actions.len() / width);
    for (action, outputs) in actions.chunks_exact_mut(width).zip(pass.outputs()) {
        valiter_env::copy(&outputs[..width], action);
    }
    tanh(actions);
}

impl Td3 {
    pub fn new(settings: &Settings, actor: &Network, random: &mut Random) -> Self {
        let actions = [(); 2].map(|()| vec![0.0; settings.batch_size * actor.shape().outputs]);
        Self {
            settings: settings.into(),
            target: actor.clone(),
            random: Random::from_rng(random),
            actions,
        }
    }

    /// Makes one update, and returns the critics' loss and the actor's, which is NaN if it waited.
    pub fn update(
        &mut self,
        networks: &mut Networks,
        minibatch: Minibatch<'_>,
    ) -> Result<[f32; 2]> {
        let Td3Settings { policy_delay, target_policy_noise, target_noise_clip, .. } =
            self.settings;
        let (spread, clip) = (target_policy_noise as f32, target_noise_clip as f32);
        let (count, Self { target, random, actions: [here, there], .. }) = (networks.count, self);
        let Networks { actor, ahead, critics, .. } = &mut *networks;
        let is_actors_turn = (count + 1).is_multiple_of(policy_delay);
        join(
            || {
                minibatch.encode(Side::Observations, &mut actor.pass);
                if is_actors_turn {
                    choose(&actor.network, &mut actor.pass, here);
                }
            },
            || {
                minibatch.encode(Side::Successors, ahead);
                choose(target, ahead, there);
                for action in there.iter_mut() {
                    let noise = spread * random.sample::<f32, _>(StandardNormal);
                    *action = (*action + noise.clamp(-clip, clip)).clamp(-1.0, 1.0);
                }
            },
        );

        let critic_loss = critics.fit((minibatch, count), &actor.pass, (ahead, there), |_| 0.0)?;
        if !is_actors_turn {
            return Ok([critic_loss, f32::NAN]);
        }

        critics.differentiate_actions(1, (&actor.pass, here));
        let share = (minibatch.picks.len() as f32).recip();
        let deltas = actor.pass.ends().flat_map(|(_, deltas)| deltas);
        for ((delta, action), slope) in deltas.zip(&*here).zip(&critics.slopes) {
            *delta = -share * slope * (1.0 - action * action);
        }
        let loss = -share * critics.values.iter().sum::<f32>();
        networks.step_actor(count / policy_delay, minibatch)?;
        target.move_towards(&networks.actor.network, networks.critics.refresh());
        Ok([critic_loss, loss])
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.random(&mut self.random);
        archive.slice(self.target.parameters_mut());
    }
}
