//! A pendulum with a motor too weak to lift it in one swing.

use std::f64::consts::{PI, TAU};

use rand::RngExt;
use valiter_env::{Action, Environment, Random, Result, Space, Spec, Status, Step};

const TOP_SPEED: f64 = 8.0;
const TOP_TORQUE: f32 = 2.0;
const GRAVITY: f64 = 10.0;
const SECONDS: f64 = 0.05;

/// Each step costs the squared angle from upright, and a little for speed and torque.
#[derive(Clone, Debug)]
pub struct Pendulum {
    spec: Spec,
    /// The angle from upright and the angular velocity.
    state: [f64; 2],
    observation: [f32; 3],
}

impl Pendulum {
    /// Its id.
    pub const ID: &str = "Pendulum-v1";

    #[inline]
    fn enter(&mut self, state @ [angle, spin]: [f64; 2]) {
        let (sin, cos) = angle.sin_cos();
        (self.state, self.observation) = (state, [cos, sin, spin].map(|value| value as f32));
    }
}

impl Default for Pendulum {
    fn default() -> Self {
        let observations = Space::symmetric(&[1.0, 1.0, TOP_SPEED as f32]);
        let spec = Spec::new(Self::ID, observations, Space::symmetric(&[TOP_TORQUE]));
        Self { spec: spec.limited_to(200), state: [0.0; 2], observation: [1.0, 0.0, 0.0] }
    }
}

impl Environment for Pendulum {
    state_accessors!();

    #[inline]
    fn reset(&mut self, random: &mut Random) -> Result<()> {
        self.enter([random.random_range(-PI..PI), random.random_range(-1.0..1.0)]);
        Ok(())
    }

    #[inline]
    fn step(&mut self, action: Action<'_>, _: &mut Random) -> Result<Step> {
        let [angle, spin] = self.state;
        let torque = f64::from(action.row()[0].clamp(-TOP_TORQUE, TOP_TORQUE));
        let lean = (angle + PI).rem_euclid(TAU) - PI;
        let cost = lean * lean + 0.1 * spin * spin + 0.001 * torque * torque;
        // A uniform rod of unit mass and length has a moment of inertia of 1/3.
        let spin = spin + (1.5 * GRAVITY * angle.sin() + 3.0 * torque) * SECONDS;
        let spin = spin.clamp(-TOP_SPEED, TOP_SPEED);
        self.enter([angle + spin * SECONDS, spin]);
        Ok(Step { reward: -cost, status: Status::Running })
    }
}

impl_physical!(Pendulum);
