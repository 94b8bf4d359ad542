//! Soft actor-critic (Haarnoja et al. 2018), with a learned temperature α.
//!
//! | | Minimises |
//! |---|---|
//! | The critics | the error from R + γ (min Q⁻(S', A') − α log π(A'\|S')), for A' ~ π |
//! | The actor, once in `policy_delay` updates | α log π(A\|S) − min Q(S, A), for A = tanh(μ + σε) and ε ~ N(0, 1) |
//! | log α | −log α × (log π(A\|S) + the target entropy) |

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use valiter_env::{Archive, Random};
use valiter_nn::kernels::{exp, ln};
use valiter_nn::{Aligned, Optimizer, Pass};
use valiter_parallel::join;

use super::Networks;
use super::policy::LOG_STD;
use crate::neural::{self, HALF_LOG_TAU};
use crate::off_policy::{Minibatch, Side};
use crate::settings::SacSettings;
use crate::{Figures, Result, Settings};

/// Keeps the logarithm of tanh's slope finite.
const FLOOR: f32 = 1e-6;

pub struct Sac {
    /// Actions at the observations, and at the successors.
    pub(super) draws: [Draws; 2],
    /// log α and its gradient, each padded as an optimiser needs.
    log_temperature: Aligned,
    slope: Aligned,
    /// None if α is fixed.
    optimizer: Option<Optimizer>,
    target_entropy: f32,
    settings: SacSettings,
    /// The sum of the entropies since the last report, and their count.
    entropies: [f64; 2],
}

/// A draw from the policy for each row of a minibatch.
#[derive(Clone)]
#[repr(align(128))]
pub(super) struct Draws {
    random: Random,
    actions: Vec<f32>,
    /// σε for each entry.
    offsets: Vec<f32>,
    /// log π for each row.
    logs: Vec<f32>,
    spare: Vec<f32>,
}

impl Draws {
    /// Draws from the actor's outputs in `pass`: the means, and then the log standard deviations.
    fn draw(&mut self, pass: &Pass) {
        let Self { random, actions, offsets, logs, spare } = self;
        let width = actions.len() / logs.len();
        let rows = offsets.chunks_exact_mut(width).zip(spare.chunks_exact_mut(width));
        for (((sigmas, noises), log), outputs) in rows.zip(logs.iter_mut()).zip(pass.outputs()) {
            *log = 0.0;
            for ((sigma, noise), output) in sigmas.iter_mut().zip(noises).zip(&outputs[width..]) {
                (*sigma, *noise) =
                    (output.clamp(LOG_STD[0], LOG_STD[1]), random.sample(StandardNormal));
                *log -= 0.5 * *noise * *noise + *sigma + HALF_LOG_TAU;
            }
        }
        exp(offsets);
        offsets.iter_mut().zip(&*spare).for_each(|(offset, noise)| *offset *= noise);
        let rows = actions.chunks_exact_mut(width).zip(offsets.chunks_exact(width));
        for ((actions, offsets), outputs) in rows.zip(pass.outputs()) {
            actions
                .iter_mut()
                .zip(offsets)
                .zip(outputs)
                .for_each(|((action, offset), mean)| *action = mean + offset);
        }
        valiter_nn::kernels::tanh(actions);
        spare
            .iter_mut()
            .zip(&*actions)
            .for_each(|(slope, action)| *slope = 1.0 - action * action + FLOOR);
        ln(spare);
        logs.iter_mut()
            .zip(spare.chunks_exact(width))
            .for_each(|(log, terms)| *log -= terms.iter().sum::<f32>());
    }
}

impl Sac {
    /// For actions of `width` entries.
    pub fn new(settings: &Settings, width: usize, random: &mut Random) -> Self {
        let (entries, logs) =
            (vec![0.0; settings.batch_size * width], vec![0.0; settings.batch_size]);
        let draws = [(); 2].map(|()| Draws {
            random: Random::from_rng(random),
            actions: entries.clone(),
            offsets: entries.clone(),
            logs: logs.clone(),
            spare: entries.clone(),
        });
        let mut log_temperature = Aligned::zeros(1);
        log_temperature[0] = settings.ent_coef.number().unwrap_or(1.0).ln() as f32;
        Self {
            draws,
            optimizer: settings.ent_coef.is_auto().then(|| neural::optimizer(settings, 1)),
            log_temperature,
            slope: Aligned::zeros(1),
            target_entropy: settings
                .target_entropy
                .number()
                .map_or(-(width as f32), |it| it as f32),
            settings: settings.into(),
            entropies: [0.0; 2],
        }
    }

    pub fn temperature(&self) -> f32 {
        self.log_temperature[0].exp()
    }

    /// Goes on from a stored policy's `temperature`, unless the settings fix another.
    pub fn start_at(&mut self, temperature: f64) {
        if self.optimizer.is_some() && temperature > 0.0 {
            self.log_temperature[0] = temperature.ln() as f32;
        }
    }

    /// Makes one update, and returns the critics' loss and the actor's, which is NaN if it waited.
    pub fn update(
        &mut self,
        networks: &mut Networks,
        minibatch: Minibatch<'_>,
    ) -> Result<[f32; 2]> {
        let (temperature, rows, count) =
            (self.temperature(), minibatch.picks.len(), networks.count);
        let (Networks { actor, ahead, critics, .. }, [here, there]) =
            (&mut *networks, &mut self.draws);
        let SacSettings { target_update_interval, policy_delay } = self.settings;
        let is_actors_turn = (count + 1).is_multiple_of(policy_delay);
        let draw = |side, pass: &mut Pass, draws: &mut Draws| {
            minibatch.encode(side, pass);
            if side == Side::Successors || is_actors_turn {
                actor.network.forward(pass, rows);
                draws.draw(pass);
            }
        };
        join(
            || draw(Side::Observations, &mut actor.pass, here),
            || draw(Side::Successors, ahead, there),
        );

        let bonus = |row: usize| -temperature * there.logs[row];
        let critic_loss =
            critics.fit((minibatch, count), &actor.pass, (ahead, &there.actions), bonus)?;
        if count.is_multiple_of(target_update_interval) {
            critics.refresh();
        }
        if !is_actors_turn {
            return Ok([critic_loss, f32::NAN]);
        }

        critics.differentiate_actions(critics.all.len(), (&actor.pass, &here.actions));
        let count = count / policy_delay;
        let (width, share, mut loss) = (here.actions.len() / rows, (rows as f32).recip(), 0.0);
        for (row, (outputs, deltas)) in actor.pass.ends().enumerate() {
            loss += share * (temperature * here.logs[row] - critics.values[row]);
            for entry in 0..width {
                let at = row * width + entry;
                let (action, offset) = (here.actions[at], here.offsets[at]);
                // By u = μ + σε, where log π = −ε²/2 − log σ − log tanh′(u) + a constant.
                let squash = 1.0 - action * action;
                let slope =
                    squash * (2.0 * temperature * action / (squash + FLOOR) - critics.slopes[at]);
                let is_free = (LOG_STD[0]..=LOG_STD[1]).contains(&outputs[width + entry]);
                deltas[entry] = share * slope;
                deltas[width + entry] =
                    if is_free { share * (slope * offset - temperature) } else { 0.0 };
            }
        }
        let entropy = -share * here.logs.iter().sum::<f32>();
        networks.step_actor(count, minibatch)?;

        self.entropies = [self.entropies[0] + f64::from(entropy), self.entropies[1] + 1.0];
        if let Some(optimizer) = &mut self.optimizer {
            self.slope[0] = entropy - self.target_entropy;
            optimizer.step(&mut self.log_temperature, &self.slope, minibatch.update(count));
        }
        Ok([critic_loss, loss])
    }

    pub fn report(&mut self) -> Figures {
        let [sum, count] = std::mem::take(&mut self.entropies);
        vec![("entropy", sum / count), ("ent_coef", self.temperature().into())]
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        self.draws.iter_mut().for_each(|draws| archive.random(&mut draws.random));
        archive.slice(&mut self.log_temperature);
        self.optimizer.iter_mut().flat_map(Optimizer::moments).for_each(|it| archive.slice(it));
        archive.value(&mut self.entropies);
    }
}
