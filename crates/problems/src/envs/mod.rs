//! Built-in environments. Those with a namesake in Gymnasium have its dynamics.

/// The methods of [`Environment`] that follow from the fields `spec`, `state` and `observation`, and
/// from a method `enter` that sets the last two.
macro_rules! state_accessors {
    () => {
        fn spec(&self) -> &Spec {
            &self.spec
        }

        #[inline(always)]
        fn observation(&self) -> &[f32] {
            &self.observation
        }

        fn persist(&mut self, archive: &mut valiter_env::Archive<'_>) -> bool {
            archive.value(&mut self.state);
            self.enter(self.state);
            true
        }
    };
}

/// [`Physical`], from the same.
macro_rules! impl_physical {
    ($environment:ty) => {
        impl super::Physical for $environment {
            fn physical_state(&self) -> &[f64] {
                &self.state
            }

            fn set_physical_state(&mut self, state: &[f64]) {
                self.enter(state.try_into().expect("the state has the environment's length"));
            }
        }
    };
}

mod acrobot;
mod cart_pole;
mod catch;
mod mountain_car;
mod pendulum;

pub use acrobot::Acrobot;
pub use cart_pole::CartPole;
pub use catch::Catch;
pub use mountain_car::MountainCar;
pub use pendulum::Pendulum;
use valiter_env::{Action, Archive, Environment, Random, Result, Spec, Step};

/// A built-in environment, whose whole state is a few numbers.
pub trait Physical: Environment {
    /// The state in full precision, in the order of Gymnasium's `env.unwrapped.state`.
    fn physical_state(&self) -> &[f64];

    /// Moves to a state.
    ///
    /// # Panics
    /// If it is not as long as [`physical_state`](Self::physical_state).
    fn set_physical_state(&mut self, state: &[f64]);
}

/// Any of them. Unlike a box, it can be compiled into a learner's loop.
#[allow(missing_docs, clippy::large_enum_variant)]
pub enum BuiltIn {
    Acrobot(Acrobot),
    CartPole(CartPole),
    MountainCar(MountainCar),
    Pendulum(Pendulum),
    Catch(Catch),
}

macro_rules! dispatch {
    ($any:expr, $method:ident($($argument:expr),*)) => {
        match $any {
            BuiltIn::Acrobot(one) => one.$method($($argument),*),
            BuiltIn::CartPole(one) => one.$method($($argument),*),
            BuiltIn::MountainCar(one) => one.$method($($argument),*),
            BuiltIn::Pendulum(one) => one.$method($($argument),*),
            BuiltIn::Catch(one) => one.$method($($argument),*),
        }
    };
}

impl Environment for BuiltIn {
    fn spec(&self) -> &Spec {
        dispatch!(self, spec())
    }

    fn reset(&mut self, random: &mut Random) -> Result<()> {
        dispatch!(self, reset(random))
    }

    #[inline(always)]
    fn step(&mut self, action: Action<'_>, random: &mut Random) -> Result<Step> {
        dispatch!(self, step(action, random))
    }

    #[inline(always)]
    fn observation(&self) -> &[f32] {
        dispatch!(self, observation())
    }

    #[inline(always)]
    fn is_always_finite(&self) -> bool {
        dispatch!(self, is_always_finite())
    }

    fn persist(&mut self, archive: &mut Archive<'_>) -> bool {
        dispatch!(self, persist(archive))
    }
}

impl Physical for BuiltIn {
    fn physical_state(&self) -> &[f64] {
        dispatch!(self, physical_state())
    }

    fn set_physical_state(&mut self, state: &[f64]) {
        dispatch!(self, set_physical_state(state))
    }
}

/// One entry of the [`CATALOGUE`].
#[derive(Clone, Copy, Debug)]
pub struct Listing {
    /// The id, as in Gymnasium.
    pub id: &'static str,
    /// What the task is, in one line.
    pub description: &'static str,
    /// Makes a copy.
    pub make: fn() -> BuiltIn,
}

/// Every built-in environment.
pub const CATALOGUE: &[Listing] = &[
    Listing {
        id: Acrobot::ID,
        description: "swing a two-link chain above a line with torque at its middle joint",
        make: || BuiltIn::Acrobot(Acrobot::default()),
    },
    Listing {
        id: CartPole::ID,
        description: "balance a pole by pushing its cart left or right",
        make: || BuiltIn::CartPole(CartPole::default()),
    },
    Listing {
        id: MountainCar::ID,
        description: "rock a weak car out of a valley",
        make: || BuiltIn::MountainCar(MountainCar::default()),
    },
    Listing {
        id: Pendulum::ID,
        description: "swing a pendulum upright and hold it, with a continuous torque",
        make: || BuiltIn::Pendulum(Pendulum::default()),
    },
    Listing {
        id: Catch::ID,
        description: "catch a falling ball with a paddle, from a screen of 10 by 10 pixels",
        make: || BuiltIn::Catch(Catch::default()),
    },
];

/// The catalogue's entry for `id`.
pub fn find(id: &str) -> Option<&'static Listing> {
    CATALOGUE.iter().find(|listing| listing.id == id)
}

/// A copy of the built-in environment `id`.
pub fn make(id: &str) -> Option<Box<dyn Environment>> {
    find(id).map(|listing| Box::new((listing.make)()) as Box<dyn Environment>)
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use valiter_env::{Action, Entry, Episodes, Space, Stream};

    use super::*;

    #[test]
    fn random_play_stays_within_each_observation_space() {
        for listing in CATALOGUE {
            let environment = make(listing.id).unwrap();
            let spec = environment.spec().clone();
            assert_eq!(spec.name, listing.id);
            let entries = spec.observations.entries();
            let mut episodes =
                Episodes::new(environment, Stream::Environment(0).of(1), None).unwrap();
            let mut random = Stream::Exploration.of(1);
            for _ in 0..5000 {
                let torque = [random.random_range(-2.0..2.0)];
                let action = match spec.actions {
                    Space::Discrete { count, .. } => Action::Index(random.random_range(0..count)),
                    _ => Action::Row(&torque),
                };
                let step = episodes.step(action).unwrap();
                for (entry, value) in entries.iter().zip(episodes.environment().observation()) {
                    let &Entry::Real { low, high } = entry else { panic!("{entry:?}") };
                    assert!((low..=high).contains(value), "{}: {value}", listing.id);
                }
                if step.status.is_over() {
                    episodes.restart().unwrap();
                }
            }
            assert!(episodes.take_tally().episodes >= 10, "{}", listing.id);
        }
    }
}
