//! Off-policy actor-critics for continuous actions: [SAC](sac) and [TD3](td3).
//!
//! Both have an actor whose actions tanh keeps within ±1, and two critics Q(S, A), of whose targets
//! the lower counts. The actor climbs a critic by the gradient of that one's input.

mod critics;
mod noise;
mod policy;
mod sac;
mod td3;
#[cfg(test)]
mod tests;

use valiter_env::{Archive, Environments, Random, Stream};
use valiter_nn::{Pass, Shape, Trainer};

use crate::neural::{self, Encoder, load_matching, load_values};
use crate::off_policy::{Experience, Minibatch, OffPolicy, UpdateRule};
use crate::{Algorithm, Error, Figures, LearnedPolicy, Result, Settings, Stored};
use critics::Critics;
use noise::Noise;
pub use policy::SquashedPolicy;
use policy::{ActionNoise, Bounds, SquashedDescription};
use sac::Sac;
use td3::Td3;

const ADVICE: &str = "Lower learning_rate, or set normalize_rewards";

/// A SAC or TD3 learner.
pub type Continuous = OffPolicy<ActorCritics>;

/// An actor and its two critics, at work under one of the two rules.
pub struct ActorCritics {
    networks: Networks,
    rule: SacOrTd3,
    bounds: Bounds,
    noise: Noise,
    acting: Pass,
    /// Since the last report: the critics' losses and the actor's, each with their count.
    losses: [[f64; 2]; 2],
}

enum SacOrTd3 {
    Sac(Box<Sac>),
    Td3(Box<Td3>),
}

/// What both rules update.
struct Networks {
    /// Its pass holds a minibatch's observations, and `ahead` the successors.
    actor: Trainer,
    ahead: Pass,
    critics: Critics,
    /// The updates so far.
    count: u64,
}

impl Networks {
    /// Takes the actor's step number `count`, from the deltas in its pass.
    fn step_actor(&mut self, count: u64, minibatch: Minibatch<'_>) -> Result<()> {
        neural::ensure_finite(self.actor.backward(), minibatch.steps, ADVICE)?;
        self.actor.step(minibatch.update(count));
        Ok(())
    }
}

impl Continuous {
    /// A learner on these copies of an environment. `algorithm` is SAC or TD3.
    pub fn new(
        algorithm: Algorithm,
        environments: impl Into<Environments>,
        settings: &Settings,
    ) -> Result<Self> {
        let environments = environments.into();
        let spec = environments.spec().clone().stacking(settings.frame_stack);
        let bounds = Bounds::of(&spec.actions).ok_or_else(|| {
            let (name, actions) = (&spec.name, &spec.actions);
            let (found, others) = match actions.choices() {
                0 => (format!("{actions} without bounds"), "ppo"),
                _ => (actions.to_string(), "dqn or ppo"),
            };
            Error::Input(format!(
                "{} needs continuous actions between bounds, but those of {name} are {found}; try {others}",
                algorithm.name()
            ))
        })?;
        let encoder = Encoder::fitting(&spec.observations, settings)?.written_out();
        let batch = neural::batch(environments, settings, None)?;
        let (input, copies) = (encoder.input(), batch.copies());
        let (width, rows) = (spec.actions.width(), settings.batch_size);
        let is_sac = match algorithm {
            Algorithm::Sac => true,
            Algorithm::Td3 => false,
            other => return Err(Error::Input(format!("{} is neither sac nor td3", other.name()))),
        };
        let actor = neural::shape(
            settings,
            input,
            if is_sac { 2 * width } else { width },
            2 * rows + copies,
        )?;
        let critic = neural::critic_shape(settings, input.followed_by(width), 1, 4 * rows)?;
        let critic = Shape { layer_norm: settings.layer_norm, ..critic };
        let work = rows * (4 * actor.multiplications() + 11 * critic.multiplications());

        let random = &mut Stream::Weights.of(settings.seed);
        let actor = neural::network(settings, actor, 0.01, random);
        let critics = [(); 2].map(|()| neural::network(settings, critic.clone(), 1.0, random));
        let rule = match is_sac {
            true => SacOrTd3::Sac(Sac::new(settings, width, random).into()),
            false => SacOrTd3::Td3(Td3::new(settings, &actor, random).into()),
        };
        let rule = ActorCritics {
            rule,
            bounds,
            noise: Noise::new(settings.noise_color, copies * width, random),
            acting: neural::pass(&actor, copies, settings),
            losses: Default::default(),
            networks: Networks {
                ahead: neural::pass(&actor, rows, settings),
                actor: neural::trainer(actor, rows, settings),
                critics: Critics::new(critics, width, settings),
                count: 0,
            },
        };
        Ok(Self::of(Experience::new(batch, encoder, settings, true)?, rule, work, settings))
    }
}

impl ActorCritics {
    fn spread(&self) -> ActionNoise {
        match &self.rule {
            SacOrTd3::Sac(sac) => ActionNoise::Learned { temperature: sac.temperature().into() },
            SacOrTd3::Td3(td3) => ActionNoise::Fixed(td3.settings.noise_std as f32),
        }
    }
}

impl UpdateRule for ActorCritics {
    fn act(&mut self, experience: &Experience, random: &mut Random, actions: &mut [f32]) {
        self.noise.draw(random, actions);
        if experience.is_warming_up() {
            return actions.iter_mut().for_each(|normal| *normal = noise::uniform(*normal));
        }
        let (Experience { batch, encoder, .. }, copies) = (experience, experience.batch.copies());
        (0..copies).for_each(|copy| {
            encoder.encode(batch.current().observation(copy), self.acting.input(copy))
        });
        self.networks.actor.network.forward(&mut self.acting, copies);
        for (copy, action) in actions.chunks_exact_mut(actions.len() / copies).enumerate() {
            self.spread().act(self.acting.output(copy), action);
        }
    }

    fn to_environment(&self, actions: &mut [f32]) {
        self.bounds.to_environment(actions);
    }

    fn update(&mut self, minibatch: Minibatch<'_>) -> Result<()> {
        let losses = match &mut self.rule {
            SacOrTd3::Sac(sac) => sac.update(&mut self.networks, minibatch),
            SacOrTd3::Td3(td3) => td3.update(&mut self.networks, minibatch),
        }?;
        self.networks.count += 1;
        for ([sum, count], loss) in self.losses.iter_mut().zip(losses).filter(|it| !it.1.is_nan()) {
            (*sum, *count) = (*sum + f64::from(loss), *count + 1.0);
        }
        Ok(())
    }

    fn errors(&self) -> impl Iterator<Item = f32> {
        self.networks.critics.errors()
    }

    fn report(&mut self, _: &Experience) -> Figures {
        let [critic, actor] = std::mem::take(&mut self.losses).map(|[sum, count]| sum / count);
        let mut figures = vec![("policy_loss", actor), ("value_loss", critic)];
        if let SacOrTd3::Sac(sac) = &mut self.rule {
            figures.extend(sac.report());
        }
        figures
    }

    fn start_from(&mut self, stored: &Stored, experience: &mut Experience) -> Result<()> {
        let refuse = |cause: &str| Err(Error::Input(cause.into()));
        if stored.kind != SquashedPolicy::KIND {
            return refuse("sac and td3 can go on only with their own policies");
        }
        let SquashedDescription { actor: shape, critic, unit, spread } = stored.describe()?;
        let Networks { actor: Trainer { network: actor, .. }, critics, .. } = &mut self.networks;
        experience.encoder.start_from(stored)?;
        experience.scale.start_at(unit);
        let factor = unit / experience.scale.unit();
        match (&mut self.rule, spread) {
            (SacOrTd3::Sac(sac), ActionNoise::Learned { temperature }) => {
                load_matching(stored, ("actor", &shape), actor)?;
                sac.start_at(temperature * factor);
            }
            (SacOrTd3::Td3(td3), ActionNoise::Fixed(_)) => {
                load_matching(stored, ("actor", &shape), actor)?;
                td3.target.clone_from(actor);
            }
            _ => return refuse("sac and td3 cannot go on with each other's policies"),
        }
        for (name, own) in policy::CRITICS.into_iter().zip(&mut critics.all) {
            load_values(stored, (name, &critic), factor, &mut own.trainer.network)?;
            own.target.clone_from(&own.trainer.network);
        }
        Ok(())
    }

    fn policy(&self, Experience { encoder, scale, .. }: &Experience) -> Box<dyn LearnedPolicy> {
        let Networks { actor, critics, .. } = &self.networks;
        let [first, second] = [0, 1].map(|at| &critics.all[at].trainer.network);
        let networks = [&actor.network, first, second].map(|it| encoder.network_for_policy(it));
        let (unit, spread) = (scale.unit(), self.spread());
        Box::new(SquashedPolicy::new(
            encoder.for_policy(),
            networks,
            self.bounds.clone(),
            spread,
            unit,
        ))
    }

    fn persist(&mut self, archive: &mut Archive<'_>, streams: &mut [Random; 2]) {
        streams.iter_mut().for_each(|stream| archive.random(stream));
        archive.value(&mut self.losses);
        archive.value(&mut self.networks.count);
        archive.section("noise", |archive| self.noise.persist(archive));
        neural::persist(&mut self.networks.actor, "actor", archive);
        self.networks.critics.persist(archive);
        match &mut self.rule {
            SacOrTd3::Sac(sac) => archive.section("sac", |archive| sac.persist(archive)),
            SacOrTd3::Td3(td3) => archive.section("td3", |archive| td3.persist(archive)),
        }
    }
}
